"""From rows that have been read, back to the caller's own labels."""

from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.inputs.labels import as_objects
from gpueval.inputs.predictions import Predictions


def as_given(predictions: Predictions) -> tuple[Any, Any, Any]:
    """Copies of (y_true, y_pred, weights), in the caller's library. Labels that are not numbers are in NumPy arrays."""
    backend, task, classes, rows = predictions[:4]
    xp = backend.xp

    def copied(x: Array) -> Any:
        return None if x is None else backend.hand_back(xp.asarray(backend.widen_half(x), copy=True))

    def labels(codes: Array) -> Any:
        index = xp.astype(codes, xp.int64) - task.first
        names = np.array(classes) if all(isinstance(x, int | float) for x in classes) else as_objects(classes)
        if names.dtype.kind in "bif" and names.tolist() == list(classes):
            return backend.hand_back(backend.take(backend.asarray(names), index))
        return as_objects(classes)[backend.to_host(index)]

    has_codes = task.kind in ("binary", "multiclass")
    y_true, y_pred = (labels if has_codes else copied), (labels if has_codes and task.hard else copied)
    return y_true(rows.y_true), y_pred(rows.y_pred), copied(rows.weight)
