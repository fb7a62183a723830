"""Metrics of predicted labels, from their counts."""

from collections.abc import Iterator

import numpy as np

from gpueval.backends.ordered import Mass
from gpueval.inputs.predictions import Predictions
from gpueval.stats.bootstrap import as_array
from gpueval.stats.ends import Ends, clopper_pearson, outer, reach
from gpueval.stats.estimate import Estimate
from gpueval.stats.linear import chunks
from gpueval.stats.means import OfTables
from gpueval.stats.spread import Spread
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.source import Summaries

_CHEAP_CELLS = 1 << 15  # small tables are drawn until they fill this many cells, which steadies their percentiles


class _Changed(Summaries):
    """Other counts for each class, with a first axis of variants."""

    def __init__(self, like: Summaries, counts: np.ndarray) -> None:
        self.task, self.classes = like.task, like.classes
        self.changed = Confusion(self.classes, counts=Counts(*counts), multilabel=like.confusion().multilabel)

    def confusion(self, matrix: bool = False) -> Confusion:
        return self.changed


class OfCounts(OfTables):
    def paired_spread(self, other: Estimate, rows: Predictions, other_rows: Predictions) -> Spread:
        """As Bonett and Price (2012) do, add a row that only one model gets right, and one that only the other does."""
        found, sample = super().paired_spread(other, rows, other_rows), self.sample
        if "confusion" not in self.tables.slopes:
            return found
        flip = np.ptp(self.tables.slopes["confusion"]) + np.ptp(other.tables.slopes["confusion"])  # type: ignore[attr-defined]
        flip *= sample.mass / sample.size / sample.task.width  # with more classes, those rows are shared among them
        df = found.units - 1 if sample.task.width == 2 else found.df
        return Spread(np.hypot(found.std_error, np.sqrt(2) * flip), df, found.units)


class Proportion(OfCounts):
    """Successes among trials: all the rows, or for each class some of its counts."""

    @property
    def method(self) -> str:  # type: ignore[override]
        return "clopper-pearson" if self.sample.is_plain else "korn-graubard"

    def _trials(self, summaries: Summaries) -> Mass:
        """With m trials, h more successes and h more failures give values that are h / (m + h) apart."""
        counts = np.array(summaries.confusion().counts)
        more = counts.sum(axis=0).max()
        values = as_array(self.formula(_Changed(summaries, counts[:, None] + more * np.eye(4)[..., None])))
        return more / (np.fmax.reduce(values) - np.fmin.reduce(values)) - more

    def ends(self) -> tuple[Ends, Mass]:
        sample, whole = self.sample, self.bounds[1]
        share = np.clip(self.value / whole, 0, 1)
        trials = sample.size if self.metric.spec.interval == "accuracy" else sample.effective(self._trials)
        if sample.is_plain:
            trials = np.rint(trials)
            std_error = whole * np.sqrt(share * (1 - share) / trials)
        else:
            std_error = self.spread.std_error
            if sample.clusters and min(share, 1 - share) * min(sample.clusters, trials) < 1 - 1e-9:
                self.caveat = "too few clusters"  # to have shown one that is wrong, or right, throughout
            # The trials that would give this standard error, less what few clusters cost; but no more than there are.
            margin = std_error / whole * reach(self.level, sample.df) / reach(self.level)
            trials = np.fmin(trials / self.design_effect, share * (1 - share) / margin**2 or np.nan)
        low, high = clopper_pearson(share, trials, self.level)
        return (whole * low, whole * high), std_error


class Drawn(OfCounts):
    """An interval from tables that are drawn at random."""

    def _chunks(self, cells: int, draws: int | None = None) -> Iterator[tuple["np.random.Generator", int]]:
        design = self.sample.design
        random = np.random.default_rng(design.seed)
        for chunk in chunks(draws or max(design.n_resamples, _CHEAP_CELLS // cells), cells):
            yield random, chunk.stop - chunk.start

    def _percentiles(self, values: np.ndarray) -> tuple[Ends, Mass]:
        tail, finite = (1 - self.level) / 2, np.isfinite(values)
        if not finite.all():  # such draws tell nothing, so they are put in the middle
            values = np.where(finite, values, self.value)
        return tuple(np.quantile(values, [tail, 1 - tail], axis=0, method="weibull")), values.std(axis=0)


class Dirichlet(Drawn):
    """A function of one 2 x 2 table, or of one for each class, from draws of its cells.

    It has the outer ends of Jeffreys' interval, in which each cell gets half a row more, and of Rubin's (1981), in
    which none does. The first alone is too far from a perfect score after one or two errors.
    """

    method = "dirichlet"

    def ends(self) -> tuple[Ends, Mass]:
        summaries = self.sample.summaries
        mass, variance = (np.array(x.summaries.confusion().counts) for x in (self.sample, self.sample.squared))
        variance, total = variance * self.design_effect, mass.sum(axis=0)
        # Counts lie in the order tp, fp, fn, tn. Half a row weighs what the rows of its true class typically do.
        row = (variance + variance[[2, 3, 0, 1]]) / (mass + mass[[2, 3, 0, 1]])
        row = np.where(row > 0, row, variance.sum(axis=0) / total)
        own_row = np.where(mass > 0, variance / mass, row)
        is_binary = summaries.task.width == 2 and summaries.task.kind != "multilabel"
        rows, own_row, row = (x[:, None, 1:] if is_binary else x[:, None] for x in (mass / own_row, own_row, row))

        def values(drawn: np.ndarray) -> np.ndarray:
            drawn = np.concatenate([drawn[::-1], drawn], axis=-1) if is_binary else drawn
            changed = _Changed(summaries, drawn * (total / drawn.sum(axis=0)))
            if is_binary:
                changed.changed.matrix = np.stack(changed.changed.counts)[[3, 1, 2, 0], :, 1].T.reshape(-1, 2, 2)
            return as_array(self.formula(changed))

        jeffreys, rubin = [], []
        for random, count in self._chunks(rows.size):
            drawn = random.standard_gamma(rows, (4, count, rows.shape[-1])) * own_row
            rubin.append(values(drawn))
            jeffreys.append(values(drawn + np.square(random.standard_normal(drawn.shape)) * (row / 2)))  # Gamma(1/2)
        ends, std_error = self._percentiles(np.concatenate(jeffreys))
        return outer(ends, self._percentiles(np.concatenate(rubin))[0]), std_error
