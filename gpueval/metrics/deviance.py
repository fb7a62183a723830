"""Tweedie deviances: squared error at power 0, Poisson at 1 and gamma at 2."""

import sys
from typing import Any

import numpy as np

from gpueval.checks import FINITE, LARGEST, Check, require_number
from gpueval.inputs.task import REGRESSION
from gpueval.metrics.averaging import require_one_output
from gpueval.metrics.errors import SQUARED_ERROR
from gpueval.metrics.explained import TARGET_SPREAD, explained, r2, target
from gpueval.specs.calling import VALUES, compute
from gpueval.specs.spec import AT_MOST_ONE, NOT_NEGATIVE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike

_POSITIVE = Check("this deviance needs finite values above 0", 5e-324, LARGEST)
_NOT_NEGATIVE = Check("this deviance needs finite values that are not negative", 0, LARGEST)


def _unit_deviance(xp: Any, y: Array, mean: Array, power: float) -> Array:
    if power == 1:
        return 2.0 * (y * xp.log(xp.clip(y / mean, sys.float_info.min, None)) + (mean - y))
    if power == 2:
        return 2.0 * ((y / mean - 1.0) - xp.log(y / mean))
    best = xp.clip(y, 0.0, None) ** (2 - power) / ((1 - power) * (2 - power))
    return 2.0 * (best + mean ** (1 - power) * (mean / (2 - power) - y / (1 - power)))


def deviance(xp: Any, reading: Reading, power: float) -> Array:
    xp.require(reading.names[0], FINITE if power < 0 else _NOT_NEGATIVE if power < 2 else _POSITIVE, reading.raw_true)
    xp.require(reading.names[1], _POSITIVE, reading.raw_pred)
    return _unit_deviance(xp, xp.wide(reading.raw_true), xp.wide(reading.raw_pred), power)


def _term(summaries: Summaries, power: float) -> Term:
    require_one_output(summaries, "A Tweedie deviance")
    if 0 < require_number("power", power, -LARGEST, LARGEST) < 1:
        raise ValueError(f"No Tweedie distribution has a power between 0 and 1; got {power}.")
    return Term(deviance, (float(power),)) if power else SQUARED_ERROR


@declare("mean_tweedie_deviance", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def tweedie(summaries: Summaries, power: float = 0) -> Any:
    return summaries.moments(_term(summaries, power))[0].overall


@declare("mean_poisson_deviance", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def poisson(summaries: Summaries) -> Any:
    return tweedie(summaries, 1)


@declare("mean_gamma_deviance", "values", REGRESSION, "minimize", NOT_NEGATIVE)
def gamma(summaries: Summaries) -> Any:
    return tweedie(summaries, 2)


@declare("d2_tweedie", "values", REGRESSION, "maximize", AT_MOST_ONE)
def d2_tweedie(summaries: Summaries, power: float = 0, force_finite: bool = True) -> Any:
    term = _term(summaries, power)
    if not power:
        return r2(summaries, force_finite=force_finite)
    loss, total, spread = summaries.moments(term, Term(target), TARGET_SPREAD)
    null = summaries.sum_about(total.overall, _unit_deviance, float(power))
    return explained(loss, np.where(spread.value > 0, null, 0.0), force_finite)[..., 0]


def mean_tweedie_deviance(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, power: float = 0
) -> float:
    """The mean deviance of the Tweedie distribution with this `power`, for one output.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        power: 0 for the normal distribution, 1 for Poisson, 2 for gamma; or any other that is not between 0 and 1.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> mean_tweedie_deviance([1, 2], [2, 4], power=0)
        2.5
    """
    return compute(tweedie, VALUES, y_true, y_pred, sample_weight, power=power)


def mean_poisson_deviance(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean Poisson deviance, for counts and positive predictions.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> mean_poisson_deviance([0, 2], [1, 2])
        1.0
    """
    return compute(poisson, VALUES, y_true, y_pred, sample_weight)


def mean_gamma_deviance(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean gamma deviance, for positive values. It depends on their ratios alone.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> round(mean_gamma_deviance([200], [100]), 4)
        0.6137
    """
    return compute(gamma, VALUES, y_true, y_pred, sample_weight)


def d2_tweedie_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, power: float = 0
) -> float:
    """The share of the Tweedie deviance of predicting the mean that the predictions remove.

    Args:
        y_true: The true values, shape (n,).
        y_pred: The predicted values, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        power: 0 for the normal distribution, 1 for Poisson, 2 for gamma; or any other that is not between 0 and 1.

    Returns:
        A float that is 1 at best, and negative where a constant would do better.

    Examples:
        >>> d2_tweedie_score([1, 2, 3], [2, 2, 2], power=1)
        0.0
    """
    return compute(d2_tweedie, VALUES, y_true, y_pred, sample_weight, power=power)
