"""What goes into the reader, and what comes out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.inputs.arrays import is_sparse
from gpueval.inputs.headings import Headings
from gpueval.inputs.labels import Encoded
from gpueval.inputs.task import Task

# Which class is positive when `pos_label` is not given. Under every rule it is 1 among {0, 1} and {-1, 1}.
PositiveRule = Literal[
    "stated",  # other labels need `pos_label`
    "against the rest",  # the same; and `pos_label` may be one of many classes, or none of them
    "greater",  # the greater label
    "greater of both",  # the same, but one class alone could be either, and is refused
    "greater number",  # the same, but text needs `pos_label`
]
NO_KEYS: Mapping[str, Encoded] = MappingProxyType({})


class Expected(NamedTuple):
    """What an entry point knows of its arguments before it sees them. The reader finds out the rest."""

    tasks: tuple[str, ...]  # if there are several, the arguments' shapes and values decide
    y_pred: Literal["labels", "scores", "either"] = "either"  # "either" takes floats for scores
    names: tuple[str, str] = ("y_true", "y_pred")  # what errors call the first two arguments
    from_logits: bool = False
    raw_scores: bool = False
    positive: PositiveRule = "stated"
    advice: str = ""  # ends an error about shapes

    # Shortcuts and limits
    guess: bool = False  # may the classes be assumed, for the first pass over the rows to confirm?
    sparse: bool = False  # may sparse labels stay sparse?
    one_hot: bool = False  # is a `y_true` with a single 1 in each row multiclass, rather than multilabel?
    every_class: bool = False  # must each score column's class occur in `y_true`, unless it is named?
    all_pairs: bool = False  # is every pair of classes counted? Then `labels` picks some, and the rest are merged.

    # A batch of a stream has the codes 0..k-1 as its labels, so its classes need not be looked for. It may have
    # any number of axes.
    is_batch: bool = False
    class_axis: int | None = None
    ignore: int | None = None


class Argument(NamedTuple):
    """`y_true` or one model's predictions, on the backend."""

    name: str
    values: Array
    names: np.ndarray | None = None  # if `values` are codes of labels that are not plain numbers
    headings: Headings | None = None
    order: Sequence[Any] = ()  # the labels, if their dtype is one of ordered categories
    zero_or_one: bool = False  # have the values been found to lie in 0..1?


class Predictions(NamedTuple):
    """One model's rows, with labels as codes. Their values are checked by the pass that summarises them."""

    backend: Backend
    task: Task
    classes: Sequence[Any]  # each code's class, which is [negative, positive] in a binary task; or each column's
    rows: Rows
    headings: list[Any] | None = None  # the names of the label or output columns, if a frame gave any
    is_range: bool = False  # are `classes` a range of integers around the labels, of which some may not occur?
    without_guess: Callable[[], Predictions] | None = None  # the same rows, if a label shows `classes` to be wrong
    by_layout: bool = False  # did the arguments' shapes and dtypes alone decide all this?
    keys: Mapping[str, Encoded] = NO_KEYS  # the rows' "by", "groups" and "clusters"

    @property
    def size(self) -> int:
        return int(self.rows.y_true.shape[0])

    def subset(self, index: Array) -> Predictions:
        """The rows at `index`, with only the groups that they have."""
        backend, keys = self.backend, {}
        for name, (codes, groups) in self.keys.items():
            codes, used = backend.factorize(backend.take(codes, index))
            keys[name] = Encoded(codes, groups[backend.to_host(used)])
        y_true, y_pred, weight = (
            None if x is None else x[index] if is_sparse(x) else backend.take(x, index) for x in self.rows[:3]
        )
        rows = self.rows._replace(y_true=y_true, y_pred=y_pred, weight=weight, group=None)
        return self._replace(rows=rows).with_keys(keys)

    def with_keys(self, keys: Mapping[str, Encoded]) -> Predictions:
        """Metrics that have groups of their own find those of "groups" in the rows."""
        group = keys["groups"].codes if "groups" in keys else None
        return self._replace(rows=self.rows._replace(group=group), keys=keys)
