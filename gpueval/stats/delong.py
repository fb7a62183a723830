"""DeLong's variance of a binary AUC, and of the difference of two on the same rows.

A row's placement is the share of the other class that it is rightly ordered against. Its influence is the placement
less the AUC, over the mass of its own class.
"""

import math

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.ordered import Ordered, Steps
from gpueval.backends.portable.ops import Ops
from gpueval.inputs.predictions import Predictions
from gpueval.metrics.areas import area_under_roc
from gpueval.stats.ends import reach
from gpueval.stats.paired import quotient
from gpueval.stats.results import Comparison, Interval


class Area:
    """One ranking's AUC. The influences of its positives and of its negatives are multiplied by the two `scales`."""

    def __init__(self, ordered: Ordered, scales: np.ndarray) -> None:
        self.ordered, self.auc = ordered, float(area_under_roc(ordered))
        self.p, self.n = float(ordered.positives), float(ordered.negatives)
        self.scales = (0.5 * scales / self.p / self.n).tolist()

    # The influence of a positive and of a negative row at each step. A tied pair is half in the right order.

    def _of_positive(self, xp: Ops, steps: Steps) -> Array:
        return (2 * self.n * (1 - self.auc) - (steps.fp + steps.fp_before)) * self.scales[0]

    def _of_negative(self, xp: Ops, steps: Steps) -> Array:
        return ((steps.tp + steps.tp_before) - 2 * self.p * self.auc) * self.scales[1]

    def variances(self) -> list[float]:
        """The sums of the positives' and of the negatives' squared influences, for weights that are frequencies."""
        found = self.ordered.sums(
            lambda xp, steps: self._of_positive(xp, steps) ** 2 * (steps.tp - steps.tp_before),
            lambda xp, steps: self._of_negative(xp, steps) ** 2 * (steps.fp - steps.fp_before),
        )
        return [*map(float, found)]

    def influences(self, rows: Rows) -> Array:
        """That of each of the rows that were ranked, in their own order."""
        return self.ordered.of_rows(rows._replace(group=None), self._of_negative, self._of_positive)


def _difference(xp: Ops, rows: Rows) -> tuple[list[Array], Array]:
    return [rows.y_true - rows.y_pred], rows.weight


class DeLong(Area):
    """The normal interval and the z-test of DeLong, DeLong and Clarke-Pearson (1988)."""

    def __init__(self, ordered: Ordered, model: Predictions, level: float) -> None:
        sizes = np.array([ordered.positives, ordered.negatives], np.float64)
        super().__init__(ordered, np.sqrt(sizes / np.where(sizes > 1, sizes - 1, np.nan)))
        self.model, self.z = model, reach(level)

    def _around(self, value: float, std_error: float) -> np.ndarray:
        return (
            value + self.z * np.array([0, -std_error, std_error])
            if std_error >= 0
            else np.array([value, np.nan, np.nan])
        )

    def interval(self, low: float) -> Interval:
        """That of the AUC stretched over low..1."""
        std_error = math.sqrt(sum(self.variances())) if min(self.p, self.n) > 1 else math.nan
        ends = low + (1 - low) * self._around(self.auc, std_error).clip(0, 1)
        return Interval._make([*ends.tolist(), std_error * (1 - low), "delong"])

    def minus(self, other: "DeLong", low: float) -> Comparison:
        difference, std_error = self.auc - other.auc, math.nan
        if min(self.p, self.n) > 1:
            own, totals = self.model.rows, self.model.backend.totals(("squares",))
            totals.stage(_difference, Rows(self.influences(own), other.influences(other.model.rows), own.weight))()
            std_error = math.sqrt(totals.read()[2])
        ends, z = self._around(difference, std_error).clip(-1, 1) * (1 - low), quotient(difference, std_error)
        return Comparison._make([*ends.tolist(), z, math.erfc(abs(z) / math.sqrt(2)), "delong"])
