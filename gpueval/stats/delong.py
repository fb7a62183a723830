"""DeLong's variance of a binary AUC, and of the difference of two on the same rows.

A row's placement is the share of the other class that it is rightly ordered against. Its influence is the placement
less the AUC, scaled so that the variance is the sum of the squares; for a difference, of the squared differences.
"""

import math
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.ordered import Ordered, Steps
from gpueval.metrics.areas import area_under_roc
from gpueval.once import once
from gpueval.stats.percentiles import normal_reach, quotient
from gpueval.stats.results import Comparison, Interval


def _around(value: float, std_error: float, level: float) -> np.ndarray:
    reach = normal_reach(level) * std_error
    return np.array([value, value - reach, value + reach])


def _difference(xp: Any, rows: Rows) -> tuple[list[Array], Array]:
    return [rows.y_true - rows.y_pred], rows.weight


class Area:
    """One model's AUC, from the ranking of `rows`. Their weights, if any, are frequencies."""

    def __init__(self, ordered: Ordered, rows: Rows) -> None:
        self.ordered, self.backend, self.rows = ordered, ordered.backend, rows
        self.auc, self.p, self.n = float(area_under_roc(ordered)), float(ordered.positives), float(ordered.negatives)

    # The influence of a positive and of a negative row at each step. A tied pair is half in the right order.

    def _of_positive(self, xp: Any, steps: Steps) -> Array:
        scale = 0.5 / self.n / math.sqrt(self.p * (self.p - 1))
        return (2 * self.n * (1 - self.auc) - (steps.fp + steps.fp_before)) * scale

    def _of_negative(self, xp: Any, steps: Steps) -> Array:
        scale = 0.5 / self.p / math.sqrt(self.n * (self.n - 1))
        return ((steps.tp + steps.tp_before) - 2 * self.p * self.auc) * scale

    @once
    def variance(self) -> float:
        def squares(xp: Any, steps: Steps) -> Array:
            positives = self._of_positive(xp, steps) ** 2 * (steps.tp - steps.tp_before)
            return positives + self._of_negative(xp, steps) ** 2 * (steps.fp - steps.fp_before)

        return float(self.ordered.sum(squares)) if min(self.p, self.n) > 1 else math.nan

    @once
    def influences(self) -> Array:
        """Each row's, in the rows' own order."""
        return self.ordered.of_rows(self.rows._replace(group=None), self._of_negative, self._of_positive)

    def _paired_variance(self, other: "Area") -> float:
        if min(self.p, self.n) < 2:
            return math.nan
        totals = self.backend.totals(("squares",))
        totals.stage(_difference, Rows(self.influences, other.influences, self.rows.weight))()
        return float(totals.read()[2])

    def interval(self, level: float, gini: bool) -> Interval:
        std_error = math.sqrt(self.variance)
        ends = _around(self.auc, std_error, level).clip(0, 1)
        return Interval._make([*(2 * ends - 1 if gini else ends).tolist(), std_error * (1 + gini), "delong"])

    def minus(self, other: "Area", level: float, gini: bool) -> Comparison:
        difference, std_error = self.auc - other.auc, math.sqrt(self._paired_variance(other))
        ends, z = _around(difference, std_error, level).clip(-1, 1) * (1 + gini), quotient(difference, std_error)
        return Comparison._make([*ends.tolist(), z, math.erfc(abs(z) / math.sqrt(2)), "delong"])
