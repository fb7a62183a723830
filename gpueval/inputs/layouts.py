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
from gpueval.inputs.predictions import NO_KEYS, Argument, Expected, Predictions
from gpueval.inputs.reader import convert, lined_up
from gpueval.inputs.task import Task

_MOST_LAYOUTS = 4096
_SIZES = (0, 1, FEW_ROWS)
_BOTH_NUMPY = (np.ndarray, np.ndarray)
_made = tuple.__new__  # a named tuple from all of its fields, in a third of its constructor's time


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


def _layout(y_true: Any, other: Any) -> tuple[Any, ...] | None:
    """None unless both are arrays, with as many rows as each other.

    The reader tells apart only no rows, one, a few and many. So a new batch size is seldom a new layout.
    """
    kinds = type(y_true), type(other)
    if kinds != _BOTH_NUMPY and not (_is_array(y_true) and _is_array(other)):
        return None
    shape, others = y_true.shape, other.shape
    if not (shape and others and shape[0] == others[0]):
        return None
    tails = len(shape) + len(others) > 2 and (shape[1:], others[1:])
    return kinds, y_true.dtype, other.dtype, bisect_left(_SIZES, shape[0]), tails


def _is_array(x: Any) -> bool:
    return type(x) is np.ndarray or (is_device_array(x) and not getattr(x, "is_nested", False))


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
    if not (layout := _layout(y_true, y_pred)):
        y_true = _as_array(expected, expected.names[0], y_true, True)
        y_pred = _as_array(expected, expected.names[1], y_pred, False)
        layout = _layout(y_true, y_pred)
    key = known = None
    if layout and labels is group is None and pos_label in (None, 1):
        weights, masks = weight is None or _layout(y_true, weight), mask is None or _layout(y_true, mask)
        if weights and masks:
            known = _known.get(key := (expected, layout, weights, masks, pos_label is None))
    if known is None:
        models = {expected.names[1]: y_pred}
        if not (call := lined_up(backend, expected, y_true, models, weight, labels, pos_label, mask, group, headings)):
            return None  # type: ignore[return-value]
        (found,) = with_classes(call)
        if key and call.by_layout:
            _remember(key, call, found, y_true, y_pred, weight, mask)
        return found

    true_is_column, predicted_is_column, rest, _, _, task, classes, is_range, guessed = known
    y_true, y_pred = backend.asarray(y_true), backend.asarray(y_pred)
    arrays = (
        y_true[..., 0] if true_is_column else y_true,
        y_pred[..., 0] if predicted_is_column else y_pred,
        None if weight is None else backend.asarray(weight),
        None if mask is None else backend.asarray(mask),
    )
    rows = _made(Rows, arrays + rest)
    if task is None:
        return known.with_classes(backend, expected, rows, pos_label, True)
    retry = partial(_Known.with_classes, known, backend, expected, rows, pos_label, False) if guessed else None
    return _made(Predictions, (backend, task, classes, rows, headings, is_range, retry, False, NO_KEYS))


def _remember(key: Hashable, call: Call, found: Predictions, y_true: Any, y_pred: Any, weight: Any, mask: Any) -> None:
    """Only rows that are the caller's own arrays, less any last axis of length 1, can be made again."""
    (rows,) = call.rows
    pairs = (rows.y_true.shape, y_true.shape), (rows.y_pred.shape, y_pred.shape)
    on_host = [x for x in (y_true, y_pred, weight, mask) if type(x) is np.ndarray]
    if (
        all(x.dtype.kind in "biuf" and x.itemsize <= 8 for x in on_host)  # which a backend takes as they are
        and all(given in (own, (*own, 1)) for own, given in pairs)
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
