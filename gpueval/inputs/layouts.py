"""One model's predictions, read quickly when the call is like an earlier one.

Often the reader decides from the arrays' layout alone: their types, shapes and dtypes. What it decided is remembered
for that layout, which matters to a training loop with small batches. No array and no value is kept.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Backend, Rows
from gpueval.inputs.arrays import is_device_array
from gpueval.inputs.calls import Call, with_classes
from gpueval.inputs.classes import FEW_ROWS
from gpueval.inputs.predictions import Argument, Expected, Predictions
from gpueval.inputs.reader import convert, lined_up
from gpueval.inputs.task import Task

_MOST_LAYOUTS = 4096
_SIZES = (0, 1, FEW_ROWS)


class _Known(NamedTuple):
    """How the arguments of one layout line up; and their task and classes, unless the labels decide those."""

    true_is_column: bool
    predicted_is_column: bool
    rest: tuple[Any, ...]  # the fields of the rows after the mask
    kind: str
    hard: bool
    task: Task | None = None
    classes: Sequence[Any] = ()
    is_range: bool = False
    guessed: bool = False

    def with_classes(
        self, backend: Backend, expected: Expected, rows: Rows, pos_label: Any, guess: bool
    ) -> Predictions:
        truth, model = Argument(rows.names[0], rows.y_true), Argument(rows.names[1], rows.y_pred)
        call = Call(backend, expected, self.kind, truth, [model], [rows], [self.hard], None, pos_label, None, True)
        return with_classes(call, guess)[0]


_known: dict[Hashable, _Known] = {}


def _layout(x: Any, y_true: Any) -> tuple[Any, ...] | None:
    """None unless `x` is an array of numbers that a backend takes as it is, with as many rows as `y_true`.

    The reader tells apart only no rows, one, a few and many. So a new batch size is seldom a new layout.
    """
    if type(x) is np.ndarray:
        is_plain = x.dtype.kind in "biuf" and x.itemsize <= 8
    else:
        is_plain = is_device_array(x) and not getattr(x, "is_nested", False)
    if not (is_plain and (shape := x.shape) and (x is y_true or shape[0] == y_true.shape[0])):
        return None
    return type(x), x.dtype, bisect_left(_SIZES, shape[0]), len(shape) > 1 and shape[1:]


def _as_array(expected: Expected, name: str, x: Any, is_truth: bool) -> Any:
    """A list or a column of numbers as an array, which has a layout. One of other labels is not converted twice."""
    if type(x).__name__ not in ("list", "Series"):
        return x
    argument = convert(HOST, expected, name, x, is_truth)
    return argument.values if argument.names is argument.headings is None and not argument.order else argument


def read_one(
    backend: Backend,
    expected: Expected,
    y_true: Any,
    y_pred: Any,
    weight: Any = None,
    labels: Any = None,
    pos_label: Any = None,
    mask: Any = None,
    group: Any = None,
    headings: list[Any] | None = None,
) -> Predictions:
    """As `read`. An empty batch gives None."""
    truth = _layout(y_true, y_true)
    if not (predicted := truth and _layout(y_pred, y_true)):
        y_true = _as_array(expected, expected.names[0], y_true, True)
        y_pred = _as_array(expected, expected.names[1], y_pred, False)
        predicted = (truth := _layout(y_true, y_true)) and _layout(y_pred, y_true)
    key = known = None
    if predicted and labels is group is None and pos_label in (None, 1):
        weights, masks = weight is None or _layout(weight, y_true), mask is None or _layout(mask, y_true)
        if weights and masks:
            known = _known.get(key := (expected, truth, predicted, weights, masks, pos_label is None))
    if known is None:
        models = {expected.names[1]: y_pred}
        if not (call := lined_up(backend, expected, y_true, models, weight, labels, pos_label, mask, group, headings)):
            return None  # type: ignore[return-value]
        (found,) = with_classes(call)
        if key and call.by_layout:
            _remember(key, call, found, y_true, y_pred, weight, mask)
        return found

    y_true, y_pred = backend.asarray(y_true), backend.asarray(y_pred)
    rows = Rows._make(
        (
            y_true[..., 0] if known.true_is_column else y_true,
            y_pred[..., 0] if known.predicted_is_column else y_pred,
            None if weight is None else backend.asarray(weight),
            None if mask is None else backend.asarray(mask),
            *known.rest,
        )
    )
    if known.task is None:
        return known.with_classes(backend, expected, rows, pos_label, True)
    retry = partial(known.with_classes, backend, expected, rows, pos_label, False) if known.guessed else None
    return Predictions(backend, known.task, known.classes, rows, headings, known.is_range, retry)


def _remember(key: Hashable, call: Call, found: Predictions, y_true: Any, y_pred: Any, weight: Any, mask: Any) -> None:
    """Only rows that are the caller's own arrays, less any last axis of length 1, can be made again."""
    (rows,) = call.rows
    pairs = (rows.y_true.shape, y_true.shape), (rows.y_pred.shape, y_pred.shape)
    if (
        all(given in (own, (*own, 1)) for own, given in pairs)
        and all(
            x is None or (own is not None and x.shape == own.shape)
            for x, own in ((weight, rows.weight), (mask, rows.mask))
        )
        and call.expected.class_axis in (None, -1, y_pred.ndim - 1)
    ):
        if len(_known) >= _MOST_LAYOUTS:
            _known.clear()
        true_is_column, predicted_is_column = (own != given for own, given in pairs)
        known = _Known(true_is_column, predicted_is_column, rows[4:], call.kind, call.hard[0])
        if found.by_layout:
            guessed = found.without_guess is not None
            known = known._replace(task=found.task, classes=found.classes, is_range=found.is_range, guessed=guessed)
        _known[key] = known
