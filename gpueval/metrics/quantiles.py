"""Regression metrics about quantiles: pinball loss and the median error."""

from typing import Any, Literal, overload

import numpy as np

from gpueval.backends.ordered import Ordered, Steps
from gpueval.checks import require_number
from gpueval.inputs.task import REGRESSION
from gpueval.metrics.averaging import over_outputs
from gpueval.metrics.explained import explained
from gpueval.specs.calling import VALUES, compute
from gpueval.specs.spec import AT_MOST_ONE, NOT_NEGATIVE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, OutputAverage

_ROUNDING = 1e-12  # weights that sum to one half, up to this, split the rows exactly


def _tilted(xp: Any, error: Array, alpha: float) -> Array:
    return xp.maximum(alpha * error, (alpha - 1) * error)


def tilted_error(xp: Any, reading: Reading, alpha: float) -> Array:
    return _tilted(xp, reading.error, alpha)


@declare("mean_pinball_loss", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def pinball(summaries: Summaries, alpha: float = 0.5, multioutput: Any = "uniform_average") -> Any:
    (loss,) = summaries.moments(Term(tilted_error, (require_number("alpha", alpha, 0, 1),)))
    return over_outputs(loss.mean, multioutput)


@declare("d2_pinball", "values", REGRESSION, "maximize", AT_MOST_ONE)
def d2_pinball(
    summaries: Summaries, alpha: float = 0.5, multioutput: Any = "uniform_average", force_finite: bool = True
) -> Any:
    alpha = require_number("alpha", alpha, 0, 1)

    def least_loss(targets: Ordered) -> Any:
        quantile = targets.score_at(targets.positives * (1 - alpha))

        def loss(xp: Any, steps: Steps) -> Array:
            return (steps.tp - steps.tp_before) * _tilted(xp, steps.score - steps.beside(quantile), alpha)

        return targets.sum(loss)

    (loss,) = summaries.moments(Term(tilted_error, (alpha,)))
    return over_outputs(explained(loss, summaries.ranking("targets").each(least_loss), force_finite), multioutput)


@declare("d2_absolute_error", "values", REGRESSION, "maximize", AT_MOST_ONE)
def d2_absolute(summaries: Summaries, multioutput: Any = "uniform_average", force_finite: bool = True) -> Any:
    return d2_pinball(summaries, 0.5, multioutput, force_finite)


def _median(ordered: Ordered) -> Any:
    above, below = (ordered.score_at(ordered.positives * 0.5 * (1 + way * _ROUNDING)) for way in (-1, 1))
    return 0.5 * above + 0.5 * below


@declare("median_absolute_error", "values", REGRESSION, "minimize", NOT_NEGATIVE, interval="median")
def median_error(summaries: Summaries, multioutput: Any = "uniform_average") -> Any:
    medians = summaries.ranking("errors").each(_median)
    return over_outputs(np.where(medians >= 0, medians, np.nan), multioutput)  # a group with no rows gives -inf


@overload
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    alpha: float = ...,
    multioutput: OutputAverage = ...,
) -> float: ...
@overload
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    alpha: float = ...,
    multioutput: Literal["raw_values"],
) -> Array: ...
def mean_pinball_loss(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The loss that the `alpha` quantile minimises: `alpha` times an error from below, or 1 - `alpha` from above.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        alpha: The quantile that is predicted, in [0, 1].
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> mean_pinball_loss([2, 2], [0, 2], alpha=0.75)
        0.75
    """
    return compute(pinball, VALUES, y_true, y_pred, sample_weight, alpha=alpha, multioutput=multioutput)


@overload
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    alpha: float = ...,
    multioutput: OutputAverage = ...,
) -> float: ...
@overload
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = ...,
    alpha: float = ...,
    multioutput: Literal["raw_values"],
) -> Array: ...
def d2_pinball_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    alpha: float = 0.5,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The share of the pinball loss of predicting the `alpha` quantile that the predictions remove.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        alpha: The quantile that is predicted, in [0, 1].
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 1 at best, and negative where a constant would do better; or with "raw_values", an array with a
        value for each output.

    Examples:
        >>> d2_pinball_score([1, 2, 3], [1, 2, 2], alpha=0.25)
        0.6666666666666667
    """
    return compute(d2_pinball, VALUES, y_true, y_pred, sample_weight, alpha=alpha, multioutput=multioutput)


@overload
def d2_absolute_error_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: OutputAverage = ...
) -> float: ...
@overload
def d2_absolute_error_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = ..., multioutput: Literal["raw_values"]
) -> Array: ...
def d2_absolute_error_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
) -> float | Array:
    """The share of the absolute error of predicting the median that the predictions remove.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".

    Returns:
        A float that is 1 at best, and negative where a constant would do better; or with "raw_values", an array with a
        value for each output.

    Examples:
        >>> d2_absolute_error_score([1, 2, 3], [1, 2, 2])
        0.5
    """
    return compute(d2_absolute, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)


@overload
def median_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: OutputAverage = ..., sample_weight: ArrayLike | None = ...
) -> float: ...
@overload
def median_absolute_error(
    y_true: ArrayLike, y_pred: ArrayLike, *, multioutput: Literal["raw_values"], sample_weight: ArrayLike | None = ...
) -> Array: ...
def median_absolute_error(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    multioutput: OutputAverage | Literal["raw_values"] = "uniform_average",
    sample_weight: ArrayLike | None = None,
) -> float | Array:
    """The median of the absolute errors: midway between two, where they split the weight exactly.

    Args:
        y_true: The true values, shape (n,), or (n, k) for several outputs.
        y_pred: The predicted values, in the same shape.
        multioutput: "uniform_average" for the mean over the outputs, a weight for each, or "raw_values".
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float that is 0 at best; or with "raw_values", an array with a value for each output.

    Examples:
        >>> median_absolute_error([0, 0, 0], [1, 2, 90])
        2.0
    """
    return compute(median_error, VALUES, y_true, y_pred, sample_weight, multioutput=multioutput)
