"""The share of the targets' variance that predictions explain."""

from typing import Any, Literal, overload

import numpy as np

from gpueval.checks import warn
from gpueval.inputs.task import REGRESSION
from gpueval.metrics.averaging import over_outputs
from gpueval.metrics.errors import SQUARED_ERROR, error
from gpueval.specs.calling import VALUES, compute
from gpueval.specs.spec import AT_MOST_ONE, declare
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, OutputAverage


def target(xp: Any, reading: Reading) -> Array:
    return reading.y_true


TARGET_SPREAD = Term(target, kind="spread")


def explained(loss: Moment, null: np.ndarray, force_finite: bool = True, least_rows: int = 2) -> np.ndarray:
    """For each output, the share of the `null` model's total loss that is removed."""
    share = 1 - loss.value / null
    if force_finite and np.count_nonzero(null) < null.size:
        share = np.where(null == 0, loss.value == 0, share)
    if np.count_nonzero(too_few := loss.rows < least_rows):
        warn("A share of explained loss is undefined for fewer than two rows, and is given as NaN.")
        return np.where(too_few, np.nan, share)
    return share


def require_squares_to_fit(name: str, spread: Moment) -> None:
    if np.count_nonzero((spread.value >= 1e-280) & (spread.value < np.inf)) == spread.value.size:
        return
    size = abs(spread.pivot) + abs(spread.offset)
    vanished = (spread.value < 1e-280) & (size > 0) & (size < 1e-140)
    if (vanished | (~np.isfinite(spread.value) & (spread.weight > 0))).any():
        raise ValueError(f"{name} is so large or so small that its squares do not fit in float64. Rescale it.")


def _of_variance(loss: Moment, spread: Moment, multioutput: Any, force_finite: bool, least_rows: int) -> Any:
    require_squares_to_fit("y_true", spread)
    return over_outputs(explained(loss, spread.value, force_finite, least_rows), multioutput, spread.value)


@declare("r2", "values", REGRESSION, "maximize", AT_MOST_ONE)
def r2(summaries: Summaries, multioutput: Any = "uniform_average", force_finite: bool = True) -> Any:
    spread, loss = summaries.moments(TARGET_SPREAD, SQUARED_ERROR)
    return _of_variance(loss, spread, multioutput, force_finite, least_rows=2)


@declare("explained_variance", "values", REGRESSION, "maximize", AT_MOST_ONE)
def explained_variance(summaries: Summaries, multioutput: Any = "uniform_average", force_finite: bool = True) -> Any:
    spread, loss = summaries.moments(TARGET_SPREAD, Term(error, kind="spread"))
    return _of_variance(loss, spread, multioutput, force_finite, least_rows=1)


@overload
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    multioutput: OutputAverage | Literal["variance_weighted"] = ...,
    force_finite: bool = ...,
) -> float: ...
@overload
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    multioutput: Literal["raw_values"],
    force_finite: bool = ...,
) -> Array: ...
def r2_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values", "variance_weighted"] = "uniform_average",
    force_finite: bool = True,
) -> float | Array:
    """The coefficient of determination: one less the squared error over that of predicting the mean.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, "variance_weighted" for their mean by variance, a
            weight for each, or "raw_values".
        force_finite: A constant target gives 1 if it is predicted perfectly, and otherwise 0. If false, NaN and -inf.

    Returns:
        A float that is 1 at best, and negative where a constant would do better; or with "raw_values", an array with a
        value for each output.

    Examples:
        >>> r2_score([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])
        0.5
    """
    return compute(r2, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput, force_finite=force_finite)


@overload
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    multioutput: OutputAverage | Literal["variance_weighted"] = ...,
    force_finite: bool = ...,
) -> float: ...
@overload
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    multioutput: Literal["raw_values"],
    force_finite: bool = ...,
) -> Array: ...
def explained_variance_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values", "variance_weighted"] = "uniform_average",
    force_finite: bool = True,
) -> float | Array:
    """As `r2_score`, but a constant offset in the predictions is not held against them.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, "variance_weighted" for their mean by variance, a
            weight for each, or "raw_values".
        force_finite: A constant target gives 1 if it is predicted perfectly, and otherwise 0. If false, NaN and -inf.

    Returns:
        A float that is 1 at best, and negative where a constant would do better; or with "raw_values", an array with a
        value for each output.

    Examples:
        >>> explained_variance_score([0, 1, 2, 3, 4], [1, 2, 3, 4, 5])
        1.0
    """
    return compute(
        explained_variance, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput, force_finite=force_finite
    )
