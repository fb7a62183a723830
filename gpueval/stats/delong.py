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
from gpueval.stats.percentiles import normal_reach, quotient
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.reading import once
from gpueval.summaries.resampled import sort_rows


def _around(value: float, std_error: float, level: float) -> np.ndarray:
    reach = normal_reach(level) * std_error
    return np.array([value, value - reach, value + reach])


class Area:
    """One model's AUC, from the ranking of `rows`. Their weights, if any, are frequencies."""

    def __init__(self, ordered: Ordered, rows: Rows) -> None:
        self.ordered, self.backend, self.rows = ordered, ordered.backend, rows
        self.auc, self.p, self.n = float(area_under_roc(ordered)), float(ordered.positives), float(ordered.negatives)

    # A row's influence, given the other class's mass above its score plus that at or above it.

    def _of_positive(self, negatives: Array) -> Array:
        return (2 * self.n * (1 - self.auc) - negatives) * (0.5 / self.n / math.sqrt(self.p * (self.p - 1)))

    def _of_negative(self, positives: Array) -> Array:
        return (positives - 2 * self.p * self.auc) * (0.5 / self.p / math.sqrt(self.n * (self.n - 1)))

    @once
    def variance(self) -> float:
        def squares(xp: Any, steps: Steps) -> Array:
            positives = self._of_positive(steps.fp + steps.fp_before) ** 2 * (steps.tp - steps.tp_before)
            return positives + self._of_negative(steps.tp + steps.tp_before) ** 2 * (steps.fp - steps.fp_before)

        return float(self.ordered.sum(squares)) if min(self.p, self.n) > 1 else math.nan

    @once
    def influences(self) -> Array:
        """Each row's, in the rows' own order."""
        backend, xp, rows = self.backend, self.backend.xp, self.rows
        order, positive, is_last = sort_rows(backend, rows)
        zero, ends = xp.zeros(1, dtype=xp.int64, device=backend.device), backend.nonzero(is_last)
        found, seen = xp.astype(positive, xp.int64), ends + 1
        if rows.weight is not None:
            weight = xp.astype(backend.take(rows.weight, order), xp.int64)
            found, seen = found * weight, backend.take(backend.cumulative(weight), ends)
        tp = xp.concat([zero, backend.take(backend.cumulative(found), ends)])
        fp = xp.concat([zero, seen]) - tp
        step = backend.cumulative(xp.concat([zero, xp.astype(is_last[:-1], xp.int64)]))

        def of_span(span: slice) -> tuple[Array]:
            here, after = step[span], step[span] + 1
            positives, negatives = (xp.astype(xp.take(x, here) + xp.take(x, after), xp.float64) for x in (tp, fp))
            return (xp.where(positive[span], self._of_positive(negatives), self._of_negative(positives)),)

        n = order.shape[0]
        return backend.unsort(backend.collect(of_span, backend.spans(n), n)[0], order)

    def _paired_variance(self, other: "Area") -> float:
        if min(self.p, self.n) < 2:
            return math.nan
        backend, weight, first, second = self.backend, self.rows.weight, self.influences, other.influences

        def of_span(span: slice) -> float:
            squares = (first[span] - second[span]) ** 2
            return float(backend.xp.sum(squares if weight is None else squares * backend.ops.wide(weight[span])))

        return math.fsum(backend.each(of_span, backend.spans(first.shape[0])))

    def interval(self, level: float, gini: bool) -> Interval:
        std_error = math.sqrt(self.variance)
        ends = _around(self.auc, std_error, level).clip(0, 1)
        return Interval._make([*(2 * ends - 1 if gini else ends).tolist(), std_error * (1 + gini), "delong"])

    def minus(self, other: "Area", level: float, gini: bool) -> Comparison:
        difference, std_error = self.auc - other.auc, math.sqrt(self._paired_variance(other))
        ends, z = _around(difference, std_error, level).clip(-1, 1) * (1 + gini), quotient(difference, std_error)
        return Comparison._make([*ends.tolist(), z, math.erfc(abs(z) / math.sqrt(2)), "delong"])
