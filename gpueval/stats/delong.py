"""DeLong's variance of a binary AUC, and of the difference of two on the same rows.

A row's placement is the share of the other class that it is rightly ordered against. Its influence is the placement
less the AUC, scaled so that the variance is the sum of the squares; for a difference, of the squared differences.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.ordered import Ordered, Steps
from gpueval.metrics.areas import area_under_roc
from gpueval.once import once
from gpueval.stats.percentiles import normal_reach, quotient
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.resampled import sort_rows


def _around(value: float, std_error: float, level: float) -> np.ndarray:
    reach = normal_reach(level) * std_error
    return np.array([value, value - reach, value + reach])


def _last_stop(backend: Backend, is_last: Array, span: slice) -> int:
    """Where the last tie that ends within `span` stops; 0 if none does. Pieces cut there split no tie."""
    xp = backend.xp
    back = int(xp.argmax(xp.astype(xp.flip(is_last[span]), xp.int8)))
    return span.stop - back if is_last[span.stop - back - 1] else 0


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
        backend, xp, weight = self.backend, self.backend.xp, self.rows.weight
        order, positive, is_last = sort_rows(backend, self.rows)
        weight = None if weight is None else xp.astype(backend.take(weight, order), xp.int64)
        stops = backend.each(lambda span: _last_stop(backend, is_last, span), backend.spans(order.shape[0]))
        spans = [slice(*pair) for pair in pairwise(sorted({0, *stops}))]

        def found(span: slice) -> Array:
            labels = xp.astype(positive[span], xp.int64)
            return labels if weight is None else labels * weight[span]

        def masses(span: slice) -> tuple[int, int]:
            return int(xp.sum(found(span))), span.stop - span.start if weight is None else int(xp.sum(weight[span]))

        above = np.cumsum([(0, 0), *backend.each(masses, spans)], axis=0).tolist()

        def of_span(i: int) -> tuple[Array]:
            span, zero = spans[i], xp.zeros(1, dtype=xp.int64, device=backend.device)
            ends = xp.nonzero(is_last[span])[0]
            seen = ends + 1 if weight is None else xp.take(backend.cumulative(weight[span]), ends)
            tp, seen = (xp.concat([zero, x]) for x in (xp.take(backend.cumulative(found(span)), ends), seen))
            tp, seen = (
                xp.astype(x[1:] + x[:-1], xp.float64) + 2 * y for x, y in zip((tp, seen), above[i], strict=True)
            )
            both = xp.concat([self._of_negative(tp), self._of_positive(seen - tp)])
            closes = xp.astype(is_last[span], xp.int64)
            step = backend.cumulative(closes) - closes
            return (xp.take(both, step + xp.astype(positive[span], xp.int64) * ends.shape[0]),)

        return backend.unsort(backend.collect(of_span, range(len(spans)), order.shape[0])[0], order)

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
