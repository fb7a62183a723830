"""Intervals and tests from resampled values.

The percentiles of m units' resamples are too close together by the gap between a normal and a t distribution, which
matters with few rows or clusters. So the tails are moved out by that gap (Hesterberg's expanded percentiles).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.checks import warn
from gpueval.specs.naming import Metric
from gpueval.stats.results import Comparison, Interval

_ROUNDING = 1e-12  # a difference this small beside the values is a tie

# Some metrics are distances in [0, 1]. Noise inflates them, and a resample's noise does so again: percentiles never
# reach a true 0. If the resamples overstate the estimate by b, they overstate the truth by about 2b where it is large,
# and by up to sqrt(2) / (sqrt(2) - 1) = 3.4b where it is 0. So one end moves back by b, and the other by 4b.
_FURTHER = 3


def normal_reach(level: float) -> float:
    """The standard errors on each side of a normal interval."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - level) / 2)


def quotient(difference: float, std_error: float) -> float:
    """A test statistic, which is 0 for identical models."""
    if std_error == 0:
        return math.copysign(math.inf, difference) if difference else 0.0
    return difference / std_error


class Percentiles(NamedTuple):
    """How to read one metric's resamples, each of which drew `units` independent things."""

    key: str
    metric: Metric
    level: float
    units: int

    def interval(self, estimate: np.ndarray, samples: np.ndarray) -> Interval:
        def fields(value: float, values: np.ndarray) -> tuple[float, ...]:
            low, high, std_error = self._spread(values, self._shifts([estimate], [samples]))
            return (max(low, 0), min(high, 1), std_error) if self._is_inflated else (low, high, std_error)

        return Interval._make([*self._each_element(estimate, samples, fields, 3), "bootstrap"])

    def comparison(self, estimates: list[np.ndarray], samples: list[np.ndarray]) -> Comparison:
        """The first model minus the second."""

        def fields(difference: float, values: np.ndarray) -> tuple[float, ...]:
            low, high, std_error = self._spread(values, shifts := self._shifts(estimates, samples))
            return low, high, quotient(difference, std_error), self._p_value(values, shifts)

        with np.errstate(invalid="ignore"):
            pairs = [np.where(np.abs(a - b) < _ROUNDING * np.abs(a), 0.0, a - b) for a, b in (estimates, samples)]
        return Comparison._make([*self._each_element(pairs[0], pairs[1], fields, 4), "bootstrap"])

    @property
    def _is_inflated(self) -> bool:
        return self.metric.spec.interval == "distance"

    def _shifts(self, estimates: list[np.ndarray], samples: list[np.ndarray]) -> list[float]:
        """What comes off the upper end, and then off the lower, for one model or for the first minus the second."""
        if not self._is_inflated:
            return [0.0, 0.0]
        excesses = [(drawn - value)[np.isfinite(drawn)] for value, drawn in zip(estimates, samples, strict=True)]
        a, b, *_ = [max(float(excess.mean()), 0) if len(excess) else 0.0 for excess in excesses] + [0.0]
        unshared = math.copysign(math.sqrt(abs(a * a - b * b)), a - b)  # noise adds in squares
        return sorted([a - b, a - b + _FURTHER * unshared])

    def _spread(self, values: np.ndarray, shifts: list[float]) -> tuple[float, float, float]:
        from scipy.special import ndtr, stdtrit

        m, (off_high, off_low) = self.units, shifts
        tail = ndtr(stdtrit(m - 1, (1 - self.level) / 2) * math.sqrt(m / (m - 1)))
        low, high = np.quantile(values, [tail, 1 - tail], method="weibull").tolist()
        return low - off_low, high - off_high, float(np.std(values - values[0], ddof=1))

    def _p_value(self, values: np.ndarray, shifts: list[float]) -> float:
        """The least 1 - level at which the interval leaves out 0."""
        from scipy.special import ndtri, stdtr

        m, (off_high, off_low) = self.units, shifts
        tail = (min(np.count_nonzero(values <= off_low), np.count_nonzero(values >= off_high)) + 1) / (len(values) + 1)
        return float(2 * stdtr(m - 1, ndtri(min(tail, 0.5)) / math.sqrt(m / (m - 1))))

    def _each_element(
        self, estimate: np.ndarray, samples: np.ndarray, fields: Callable[[float, np.ndarray], Any], count: int
    ) -> list[Any]:
        """The estimate and `count` more `fields` of its defined samples: floats, or arrays of the metric's shape."""
        found, defined = np.full((count, estimate.size), np.nan), np.isfinite(samples).reshape(len(samples), -1)
        usable = np.isfinite(estimate).ravel()
        for j in np.flatnonzero(usable & (defined.sum(axis=0) > 1)):
            found[:, j] = fields(float(estimate.flat[j]), samples.reshape(defined.shape)[defined[:, j], j])
        if dropped := np.count_nonzero(~defined[:, usable].all(axis=1)):
            warn(f"{self.key} is undefined in {dropped:,} of {len(samples):,} resamples, which were dropped.")
        return [x.reshape(estimate.shape) if estimate.ndim else float(x.item()) for x in (estimate, *found)]
