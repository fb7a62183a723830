"""Intervals and tests from resampled values.

The percentiles of m units' resamples are too close together by the gap between a normal and a t distribution, which
matters with few rows or clusters. So the tails are moved out by that gap (Hesterberg's expanded percentiles).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.checks import warn
from gpueval.stats.paired import ROUNDING, quotient
from gpueval.stats.results import Comparison, Interval

FEW_CLUSTERS = 10


class Percentiles(NamedTuple):
    """How to read one metric's resamples, each of which drew `units` independent things."""

    key: str
    level: float
    units: int

    def interval(self, estimate: np.ndarray, samples: np.ndarray) -> Interval:
        return Interval._make([*self._each_element(estimate, samples, lambda _, x: self._spread(x), 3), "bootstrap"])

    def comparison(self, estimates: list[np.ndarray], samples: list[np.ndarray]) -> Comparison:
        """The first model minus the second."""

        def fields(difference: float, values: np.ndarray) -> tuple[float, ...]:
            low, high, std_error = self._spread(values)
            return low, high, quotient(difference, std_error), self._p_value(values)

        with np.errstate(invalid="ignore"):
            pairs = [np.where(np.abs(a - b) < ROUNDING * np.abs(a), 0.0, a - b) for a, b in (estimates, samples)]
        return Comparison._make([*self._each_element(pairs[0], pairs[1], fields, 4), "bootstrap"])

    def _spread(self, values: np.ndarray) -> tuple[float, float, float]:
        from scipy.special import ndtr, stdtrit

        m = self.units
        tail = ndtr(stdtrit(m - 1, (1 - self.level) / 2) * math.sqrt(m / (m - 1)))
        low, high = np.quantile(values, [tail, 1 - tail], method="weibull").tolist()
        return low, high, float(np.std(values - values[0], ddof=1))

    def _p_value(self, values: np.ndarray) -> float:
        """The least 1 - level at which the interval leaves out 0."""
        from scipy.special import ndtri, stdtr

        m = self.units
        tail = (min(np.count_nonzero(values <= 0), np.count_nonzero(values >= 0)) + 1) / (len(values) + 1)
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
