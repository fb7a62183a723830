"""Average precision, the KS statistic and the median, from a ranking."""

import math

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import ROUNDING, Marks, Mass, Ordered, Steps
from gpueval.backends.portable.ops import Ops
from gpueval.inputs.predictions import Predictions
from gpueval.once import once
from gpueval.stats import spread
from gpueval.stats.ends import Ends, bounded_mean, reach, wilson
from gpueval.stats.estimate import Estimate
from gpueval.stats.spread import Spread, welch_df
from gpueval.summaries.source import Summaries

_RECALLS = 1024  # at which the precision curve is read. With no more positives than this, the influences are exact.


def class_masses(summaries: Summaries) -> np.ndarray:
    """The positive and the negative mass of each column."""
    ranking = summaries.ranking()
    if summaries.task.kind == "binary":
        return np.array([[ranking.only.positives], [ranking.only.negatives]], np.float64)
    return np.array([ranking.each(lambda x: x.positives), ranking.each(lambda x: x.negatives)], np.float64)


class TwoSamples(Estimate):
    """A metric that compares the scores of the positives with those of the negatives."""

    @once
    def ordered(self) -> Ordered:
        return self.sample.summaries.ranking().only

    @once
    def sizes(self) -> np.ndarray:
        """The effective numbers of positives and of negatives, in each column."""
        return self.sample.effective(class_masses)

    def spread_of(self, rows: Predictions, influences: Array) -> Spread:
        found = super().spread_of(rows, influences)
        if self.sample.clusters or self.sample.task.kind != "binary":
            return found
        parts = spread.by_class(rows, influences)
        df = min(found.df, welch_df(parts, self.sizes[:, 0].tolist()))
        # The influences allow for the estimate of each class's mean already.
        return found._replace(df=df, std_error=found.std_error * math.sqrt(1 - 1 / found.units))

    @once
    def corrections(self) -> np.ndarray:
        """What makes each class's sum of squared influences an unbiased variance."""
        return np.where(self.sizes > 1, np.sqrt(self.sizes / (self.sizes - 1)), 1.0)

    def by_label(self, rows: Predictions, table: np.ndarray, place: Array) -> Array:
        """For each row, the entry at its `place` among the positives' values or the negatives', which `table` holds."""
        backend, xp = rows.backend, rows.backend.xp
        cell = xp.astype(place, xp.int64) * 2 + xp.astype(rows.rows.y_true, xp.int64)
        return backend.take(backend.asarray((table * self.corrections)[::-1].T.ravel()), cell)


def _scores(rows: Predictions) -> Array:
    return rows.backend.ops.wide(rows.backend.widen_half(rows.rows.y_pred))


class AveragePrecision(TwoSamples):
    """The mean over the positives of their precision. A row also moves the precision of every positive below it."""

    method = "delta"

    @once
    def _curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Descending scores; and for each class, the influence and the mass of the rows down to each, and below."""
        total = float(self.ordered.positives)
        steps = self.ordered.cut(Marks(tp=np.arange(1, _RECALLS + 1) * (total * (1 - ROUNDING) / _RECALLS))).steps
        mass = np.diff([steps.tp, steps.fp], prepend=0, append=[[total], [self.ordered.negatives]])
        precision, rate = steps.tp / (steps.tp + steps.fp), mass[0, :-1] / (steps.tp + steps.fp)
        gained, lost = ((rate * x)[::-1].cumsum()[::-1] for x in (1 - precision, precision))
        influence = np.pad([precision + gained - self.value, -lost], ((0, 0), (0, 1))) / total
        return steps.score, influence, mass

    def influences(self, rows: Predictions) -> Array:
        backend, (score, influence, _) = rows.backend, self._curve
        return self.by_label(rows, influence, backend.xp.searchsorted(backend.asarray(-score), -_scores(rows)))

    def ends(self) -> tuple[Ends, Mass]:
        if self.sample.is_plain:
            _, influence, mass = self._curve
            std_error = math.sqrt((np.square(influence * self.corrections) * mass).sum())
        else:
            std_error = self.spread.std_error
        t = reach(self.level, min(self.sample.df, max(self.sizes.min() - 1, 1)))
        # An unseen row counts against the positives' mass, with the weight of a row of either class.
        heaviest = (class_masses(self.sample.summaries) / self.sizes)[self.sizes > 0].max()
        rows = self.ordered.positives / heaviest / self.design_effect
        return bounded_mean(self.value, std_error, t, rows, self.level, self.bounds), std_error


class Ks(TwoSamples):
    """Noise inflates the widest gap, so Smirnov's bound gives the lower end. The upper is Newcombe's for one gap."""

    method = "smirnov-newcombe"

    def _at_widest(self, field: str, sign: float = 1.0) -> float:
        """A field of the last step at which the gap is widest. `sign` is that of its change from step to step."""
        p, n, least = float(self.ordered.positives), float(self.ordered.negatives), float(self.value) - ROUNDING

        def term(xp: Ops, steps: Steps) -> Array:
            return xp.where(xp.abs(steps.tp / p - steps.fp / n) >= least, sign * getattr(steps, field), -xp.inf)

        return sign * float(self.ordered.max(term))

    @once
    def _rates(self) -> np.ndarray:
        """The share of the positives, and of the negatives, that reach the best threshold."""
        return np.clip(
            [self._at_widest("tp") / self.ordered.positives, self._at_widest("fp") / self.ordered.negatives], 0, 1
        )

    def influences(self, rows: Predictions) -> Array:
        tpr, fpr = self._rates
        table = np.array(
            [np.array([-tpr, 1 - tpr]) / self.ordered.positives, np.array([fpr, fpr - 1]) / self.ordered.negatives]
        )
        return self.by_label(rows, table if tpr >= fpr else -table, _scores(rows) >= self._at_widest("score", -1.0))

    def paired_spread(self, other: Estimate, rows: Predictions, other_rows: Predictions) -> Spread:
        """Each best threshold was fitted to these rows, which can hide all their disagreement. One row's is assumed."""
        found = super().paired_spread(other, rows, other_rows)
        return found._replace(std_error=max(found.std_error, 1 / self.sizes.min())) if found.std_error else found

    def ends(self) -> tuple[Ends, Mass]:
        rates, sizes = self._rates, self.sizes[:, 0] / self.design_effect
        lows, highs = wilson(rates, sizes, reach(self.level))
        greater = int(rates[1] > rates[0])
        above = math.hypot(highs[greater] - rates[greater], rates[1 - greater] - lows[1 - greater])
        below = math.sqrt(-math.log((1 - self.level) / 2) / 2 * (1 / sizes).sum())
        std_error = math.sqrt((rates * (1 - rates) / sizes).sum()) if self.sample.is_plain else self.spread.std_error
        return (self.value - below, self.value + above), std_error


class Median(Estimate):
    """The order statistics between which the median lies; with weights or clusters, by Woodruff's (1952) method."""

    method = "order statistics"

    def _between(self, rows: float) -> tuple[float, float, float]:
        """The two errors, and the share of the rows between them."""
        ordered = self.sample.summaries.ranking("errors").only
        rank = math.floor((rows + 1 - reach(self.level) * math.sqrt(rows)) / 2)
        tail = (max(rank, 1) - 0.5) / max(rows, 2)
        low, high = (float(ordered.score_at(ordered.positives * share)) for share in (1 - tail, tail))
        if rank < 1 and rows < self.sample.size:
            self.caveat = "too few clusters"
        elif rank < 1:
            self.caveat = "too few rows"
        return low, high, 1 - 2 * tail

    @once
    def _slope(self) -> float:
        """The change in the error for each share of the rows, near the median."""
        low, high, share = self._between(self.sample.size)
        return (high - low) / share

    def influences(self, rows: Predictions) -> Array:
        xp, errors = rows.backend.xp, self.sample.summaries.ranking("errors").rows(0).y_pred
        return xp.reshape(xp.sign(errors - float(self.value)), (-1,)) * (0.5 * self._slope / self.sample.mass)

    def spread_of(self, rows: Predictions, influences: Array) -> Spread:
        """The slope is itself estimated, from about as many rows as the root of their number."""
        found = super().spread_of(rows, influences)
        return found._replace(df=min(found.df, math.sqrt(self.sample.size)))

    def ends(self) -> tuple[Ends, Mass]:
        std_error = 0.5 * self._slope / math.sqrt(self.sample.size) if self.sample.is_plain else self.spread.std_error
        return self._between(self.sample.size / self.design_effect)[:2], std_error
