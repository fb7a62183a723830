"""One model's predictions, read quickly when the call is like an earlier one.

Often the reader decides from the arrays' layout alone: their types, shapes and dtypes. What it decided is remembered
for that layout, which matters to a training loop with small batches. No array and no value is kept.
"""

from bisect import bisect_left
from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.inputs.arrays import is_device_array
from gpueval.inputs.classes import FEW_ROWS
from gpueval.inputs.predictions import Expected, Predictions
from gpueval.inputs.reader import read

_MOST_LAYOUTS = 4096
_SIZES = (0, 1, FEW_ROWS)
_known: dict[Hashable, tuple[Any, ...]] = {}


def _layout(x: Any, y_true: Any) -> Hashable:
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


def _read(backend: Backend, expected: Expected, y_true: Any, y_pred: Any, *more: Any, **options: Any) -> Any:
    found = read(backend, expected, y_true, {expected.names[1]: y_pred}, *more, **options)
    return found[0] if found else None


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
    predicted = truth and _layout(y_pred, y_true)
    key = (expected, truth, predicted, weight is None or (truth and _layout(weight, y_true)), pos_label is None)
    if None in key or not (labels is mask is group is None) or pos_label not in (None, 1):
        return _read(
            backend, expected, y_true, y_pred, weight, labels, pos_label, mask=mask, group=group, headings=headings
        )
    if (known := _known.get(key)) is None:
        found = _read(backend, expected, y_true, y_pred, weight, None, pos_label, headings=headings)
        if found and found.by_layout:
            _remember(key, expected, found, y_true, y_pred, weight)
        return found
    task, classes, is_range, guessed, true_is_column, predicted_is_column, rest = known
    retry = partial(_read, backend, expected, y_true, y_pred, weight, None, pos_label, guess=False) if guessed else None
    y_true, y_pred = backend.asarray(y_true), backend.asarray(y_pred)
    y_true, y_pred = y_true[..., 0] if true_is_column else y_true, y_pred[..., 0] if predicted_is_column else y_pred
    rows = Rows._make((y_true, y_pred, None if weight is None else backend.asarray(weight), *rest))
    return Predictions(backend, task, classes, rows, headings, is_range, retry)


def _remember(key: Hashable, expected: Expected, found: Predictions, y_true: Any, y_pred: Any, weight: Any) -> None:
    """Only rows that are the caller's own arrays, less any last axis of length 1, can be made again."""
    rows, pairs = found.rows, [(found.rows.y_true.shape, y_true.shape), (found.rows.y_pred.shape, y_pred.shape)]
    alike = all(given in (own, (*own, 1)) for own, given in pairs) and (
        weight is None or weight.shape == rows.weight.shape
    )
    if alike and expected.class_axis in (None, -1, y_pred.ndim - 1):
        if len(_known) >= _MOST_LAYOUTS:
            _known.clear()
        guessed, are_columns = found.without_guess is not None, [own != given for own, given in pairs]
        _known[key] = found.task, found.classes, found.is_range, guessed, *are_columns, rows[3:]
