"""From a metric function's arguments to its formula's result."""

from typing import Any

import numpy as np

from gpueval.backends import Backend, locate
from gpueval.checks import BadValue
from gpueval.inputs.headings import in_column_order
from gpueval.inputs.layouts import read_one
from gpueval.inputs.predictions import Expected, Predictions
from gpueval.inputs.task import BINARY, MULTICLASS, MULTILABEL, REGRESSION
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.plan import Formula

# What most functions take. Those that follow other rules of scikit-learn's have their own.
LABELS = Expected(MULTICLASS + MULTILABEL, "labels", guess=True, sparse=True)
ONE_LABEL_A_ROW = Expected(MULTICLASS, "labels", guess=True)
BINARY_SCORES = Expected(BINARY, "scores", ("y_true", "y_score"), guess=True)
VALUES = Expected(REGRESSION, "scores")


def compute(
    formula: Formula,
    expected: Expected,
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    classes: Any = None,
    positive: Any = None,
    /,
    **options: Any,
) -> Any:
    """Read the arguments, and apply the formula with its `options`. The reader gets `classes` and `positive`."""
    with locate(y_pred, y_true, sample_weight) as backend:
        return apply(formula, read_one(backend, expected, y_true, y_pred, sample_weight, classes, positive), options)


@np.errstate(all="ignore")  # formulas divide first, and then deal with what was undefined
def apply(formula: Formula, predictions: Predictions, options: dict[str, Any]) -> Any:
    if predictions.task.outputs:
        options = in_column_order(options, predictions.task.outputs)
    try:
        return presented(predictions.backend, formula(InMemory(predictions), **options))
    except BadValue as error:
        if not (predictions.without_guess and error.check.integer):
            raise
    # Assuming the usual classes saves a pass over the labels, which on a GPU is also a wait. Here they were others.
    return apply(formula, predictions.without_guess(), options)


def presented(backend: Backend, result: Any) -> Any:
    """Scalars as Python floats, and arrays in the caller's library."""
    if isinstance(result, tuple):
        return tuple([presented(backend, part) for part in result])
    if isinstance(result, dict):
        return {key: presented(backend, part) for key, part in result.items()}
    if getattr(result, "ndim", 0):
        return backend.hand_back(result)
    return result if result is None or isinstance(result, (str, list)) else float(result)
