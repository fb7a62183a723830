"""Intervals and tests from resampled values.

The percentiles of m units' resamples are too close together by the gap between a normal and a t distribution, which
matters with few rows or clusters. So the tails are moved out by that gap (Hesterberg's expanded percentiles).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.checks import warn
from gpueval.stats.results import Comparison, Interval

_ROUNDING = 1e-12  # a difference this small beside the values is a tie


def normal_reach(level: float) -> float:
    """The standard errors on each side of a normal interval."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - level) / 2)


def quotient(difference: float, std_error: float) -> float:
    """A test statistic, which is 0 for identical models."""
    if std_error == 0:
        return math.copysign(math.inf, difference) if difference else 0.0
    return difference / std_error


def _spread(values: np.ndarray, level: float, units: int) -> tuple[float, float, float]:
    from scipy.special import ndtr, stdtrit

    tail = ndtr(stdtrit(units - 1, (1 - level) / 2) * math.sqrt(units / (units - 1)))
    low, high = np.quantile(values, [tail, 1 - tail], method="weibull").tolist()
    return low, high, float(np.std(values - values[0], ddof=1))


def _p_value(values: np.ndarray, units: int) -> float:
    """The least 1 - level at which the interval leaves out 0."""
    from scipy.special import ndtri, stdtr

    tail = (min(np.count_nonzero(values <= 0), np.count_nonzero(values >= 0)) + 1) / (len(values) + 1)
    return float(2 * stdtr(units - 1, ndtri(min(tail, 0.5)) / math.sqrt(units / (units - 1))))


def _each_element(
    key: str, estimate: np.ndarray, samples: np.ndarray, fields: Callable[[float, np.ndarray], Any], count: int
) -> list[Any]:
    """The estimate and `count` more `fields` of its defined samples: floats, or arrays of the metric's shape."""
    found, defined = np.full((count, estimate.size), np.nan), np.isfinite(samples).reshape(len(samples), -1)
    usable = np.isfinite(estimate).ravel()
    for j in np.flatnonzero(usable & (defined.sum(axis=0) > 1)):
        found[:, j] = fields(float(estimate.flat[j]), samples.reshape(defined.shape)[defined[:, j], j])
    if dropped := np.count_nonzero(~defined[:, usable].all(axis=1)):
        warn(f"{key} is undefined in {dropped:,} of {len(samples):,} resamples, which were dropped.")
    return [x.reshape(estimate.shape) if estimate.ndim else float(x.item()) for x in (estimate, *found)]


def interval(key: str, estimate: np.ndarray, samples: np.ndarray, level: float, units: int) -> Interval:
    fields = _each_element(key, estimate, samples, lambda _, values: _spread(values, level, units), 3)
    return Interval._make([*fields, "bootstrap"])


@np.errstate(invalid="ignore")
def comparison(
    key: str, estimates: list[np.ndarray], samples: list[np.ndarray], level: float, units: int
) -> Comparison:
    def fields(difference: float, values: np.ndarray) -> tuple[float, ...]:
        low, high, std_error = _spread(values, level, units)
        return low, high, quotient(difference, std_error), _p_value(values, units)

    def minus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(np.abs(a - b) < _ROUNDING * np.abs(a), 0.0, a - b)

    return Comparison._make([*_each_element(key, minus(*estimates), minus(*samples), fields, 4), "bootstrap"])
