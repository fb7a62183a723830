"""From a public function's arguments to its formula's result: one route per kind of prediction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows, locate
from gpueval.inputs.arrays import numbers, per_row, require_same_shape, squeezed
from gpueval.inputs.labels import Labels
from gpueval.inputs.targets import Choice, declared, read_scored, with_binary_labels
from gpueval.inputs.task import Task
from gpueval.summaries.of_labels import paired
from gpueval.summaries.source import Batch, Summaries

Formula = Callable[..., Any]
BINARY_TASK = Task("binary")


def presented(backend: Backend, result: Any) -> Any:
    """Scalars as Python floats, and arrays in the caller's library."""
    if isinstance(result, tuple):
        return tuple([presented(backend, part) for part in result])
    if isinstance(result, dict):
        return {key: presented(backend, part) for key, part in result.items()}
    if getattr(result, "ndim", 0):
        return backend.hand_back(result)
    return result if result is None or isinstance(result, str) else float(result)


@np.errstate(all="ignore")  # formulas divide first, and then deal with what was undefined
def applied(formula: Formula, backend: Backend, summaries: Summaries, options: dict[str, Any]) -> Any:
    return presented(backend, formula(summaries, **options))


def of_labels(formula: Formula, y_true: Any, y_pred: Any, weight: Any, /, **options: Any) -> Any:
    with locate(y_pred, y_true, weight) as backend:
        return applied(formula, backend, paired(backend, y_true, y_pred, weight), options)


def of_values(formula: Formula, y_true: Any, y_pred: Any, weight: Any, /, **options: Any) -> Any:
    with locate(y_pred, y_true, weight) as backend:
        y_true = squeezed("y_true", numbers(backend, "y_true", y_true))
        y_pred = squeezed("y_pred", numbers(backend, "y_pred", y_pred))
        require_same_shape(("y_true", "y_pred"), y_true, y_pred)
        rows = Rows(y_true, y_pred, per_row(backend, "sample_weight", weight, y_true))
        task = Task("regression", y_true.shape[1] if y_true.ndim == 2 else 1)
        return applied(formula, backend, Batch(backend, rows, task), options)


def of_binary_rows(
    formula: Formula, backend: Backend, truth: Labels, rows: Rows, pos_label: Any, choose: Choice, /, **options: Any
) -> Any:
    def run(rows: Rows, classes: list[Any]) -> Any:
        return applied(formula, backend, Batch(backend, rows, BINARY_TASK, classes), options)

    return with_binary_labels(backend, truth, rows, pos_label, choose, run)


def of_binary(
    formula: Formula, y_true: Any, y_score: Any, weight: Any, pos_label: Any, /, absent: bool = False, **options: Any
) -> Any:
    """One score a row, for the class `pos_label` against the rest. scikit-learn's curves allow it to be `absent`."""
    with locate(y_score, y_true, weight) as backend:
        truth, rows = read_scored(backend, y_true, y_score, weight)
        return of_binary_rows(formula, backend, truth, rows, pos_label, declared(pos_label, absent=absent), **options)
