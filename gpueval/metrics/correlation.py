"""How closely predictions move with their targets."""

from typing import Any, Literal, overload

import numpy as np

from gpueval.checks import warn
from gpueval.inputs.task import REGRESSION
from gpueval.metrics.averaging import over_outputs
from gpueval.metrics.explained import require_squares_to_fit
from gpueval.specs.calling import VALUES, compute
from gpueval.specs.spec import CORRELATION, declare
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.ranks import rank_sums
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, OutputAverage


def _target(xp: Any, reading: Reading) -> Array:
    return reading.y_true


def _prediction(xp: Any, reading: Reading) -> Array:
    return reading.y_pred


# No other metric has these terms, so a plan keeps them side by side, as a covariance requires.
_PAIRED = Term(_target, kind="covariance"), Term(_target, kind="spread"), Term(_prediction, kind="spread")


def _paired(summaries: Summaries) -> list[Moment]:
    _, of_true, of_predicted = moments = summaries.moments(*_PAIRED)
    require_squares_to_fit("y_true", of_true)
    require_squares_to_fit("y_pred", of_predicted)
    return moments


def _where_defined(name: str, values: np.ndarray, of_true: np.ndarray, of_predicted: np.ndarray) -> np.ndarray:
    """The values, but NaN where either spread is zero. Rounding cannot take them out of their range."""
    if not (varies := (of_true > 0) & (of_predicted > 0)).all():
        warn(f"The {name} correlation is undefined where y_true or y_pred is constant, and is given as NaN.")
        values = np.where(varies, values, np.nan)
    return np.minimum(np.maximum(values, -1.0), 1.0)


def _correlation(name: str, covariance: np.ndarray, of_true: np.ndarray, of_predicted: np.ndarray) -> np.ndarray:
    # The product of the spreads could overflow, and this form is exactly 1 for equal sides.
    values = covariance / of_true * (np.sqrt(of_true) / np.sqrt(of_predicted))
    return _where_defined(name, values, of_true, of_predicted)


@declare("pearson_corrcoef", "values", REGRESSION, "maximize", CORRELATION, aliases=("pearson",))
def pearson(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(_correlation("Pearson", *[moment.value for moment in _paired(summaries)]), multioutput)


@declare("spearman_corrcoef", "values", REGRESSION, "maximize", CORRELATION, aliases=("spearman",))
def spearman(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    return over_outputs(_correlation("Spearman", *rank_sums(summaries.ranking("pairs"))), multioutput)


@declare("concordance_corrcoef", "values", REGRESSION, "maximize", CORRELATION, aliases=("concordance",))
def concordance(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    covariance, of_true, of_predicted = _paired(summaries)
    bias = (of_true.pivot - of_predicted.pivot) + (of_true.offset - of_predicted.offset)
    values = 2 * covariance.value / (of_true.value + of_predicted.value + covariance.weight * bias * bias)
    return over_outputs(_where_defined("concordance", values, of_true.value, of_predicted.value), multioutput)


@overload
def pearson_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def pearson_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def pearson_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """Pearson's correlation: the covariance over the product of the standard deviations.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float in [-1, 1], which is NaN if either side is constant; or with "raw_values", an array with a value for
        each output.

    Examples:
        >>> pearson_corrcoef([1, 2, 3], [1, 3, 2])
        0.5
    """
    return compute(pearson, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def spearman_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def spearman_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def spearman_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """Spearman's correlation: Pearson's, of the ranks. Tied values share the mean of their ranks.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float in [-1, 1], which is NaN if either side is constant; or with "raw_values", an array with a value for
        each output.

    Examples:
        >>> spearman_corrcoef([1, 2, 3], [1, 10, 1000])
        1.0
    """
    return compute(spearman, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def concordance_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def concordance_corrcoef(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def concordance_corrcoef(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """Lin's concordance: Pearson's correlation, lowered by any difference in mean or in scale.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float in [-1, 1], which is NaN if either side is constant; or with "raw_values", an array with a value for
        each output.

    Examples:
        >>> concordance_corrcoef([1, 3], [3, 5])
        0.3333333333333333
    """
    return compute(concordance, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)
