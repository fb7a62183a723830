"""Metrics of predicted labels, from their counts."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpueval.backends.ordered import Mass
from gpueval.inputs.predictions import Predictions
from gpueval.metrics.averaging import positions
from gpueval.once import once
from gpueval.stats.bootstrap import as_array
from gpueval.stats.ends import Bounds, Ends, clopper_pearson, reach
from gpueval.stats.estimate import Estimate
from gpueval.stats.linear import chunks, table_of
from gpueval.stats.means import OfTables
from gpueval.stats.spread import Spread
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.source import Summaries

_CHEAP_CELLS = 1 << 15  # small tables are drawn until they fill this many cells, which steadies their percentiles
_MOST_SHARED = 1 << 21  # drawn cells that are kept for a sample's other metrics
_MANY_CLASSES, _MANY_ROWS, _DRAWS_IF_NORMAL = 64, 500, 100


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


class _Drawn(OfCounts):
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


class Dirichlet(_Drawn):
    """A function of one 2 x 2 table, or of one for each class: draws of its cells, each plus Jeffreys' half a row."""

    method = "dirichlet"

    def ends(self) -> tuple[Ends, Mass]:
        summaries = self.sample.summaries
        mass, variance = (np.array(x.summaries.confusion().counts) for x in (self.sample, self.sample.squared))
        variance = variance * self.design_effect
        # Counts lie in the order tp, fp, fn, tn. Half a row weighs what the rows of its true class typically do.
        row = (variance + variance[[2, 3, 0, 1]]) / (mass + mass[[2, 3, 0, 1]])
        row = np.where(row > 0, row, variance.sum(axis=0) / mass.sum(axis=0))
        total, mass, variance = mass.sum(axis=0), mass + row / 2, variance + row * row / 2
        is_binary, values = summaries.task.width == 2 and summaries.task.kind != "multilabel", []
        for random, count in self._chunks(4 if is_binary else mass.size):
            shape, scale = (
                (x[:, None, 1:] if is_binary else x[:, None]) for x in (mass * mass / variance, variance / mass)
            )
            drawn = random.standard_gamma(shape, (4, count, shape.shape[-1])) * scale
            drawn = np.concatenate([drawn[::-1], drawn], axis=-1) if is_binary else drawn
            changed = _Changed(summaries, drawn * (total / drawn.sum(axis=0)))
            if is_binary:
                changed.changed.matrix = np.stack(changed.changed.counts)[[3, 1, 2, 0], :, 1].T.reshape(-1, 2, 2)
            values.append(as_array(self.formula(changed)))
        return self._percentiles(np.concatenate(values))


class Cells(_Drawn):
    """A function of the counts of many classes: Poisson's bootstrap of the cells, less its bias.

    An average of many small classes' ratios is biased, and a resample's is biased once more. Errors that were never
    seen could not be drawn, so each resample also gets, on average, one right and one wrong row of the classes at hand.
    """

    method = "bias-corrected bootstrap"

    def independent_variance(self) -> float:
        if self.sample.task.kind != "multilabel":
            return super().independent_variance()
        return float((self.tables.slopes["confusion"] ** 2 * self._variance).sum())

    @once
    def _variance(self) -> np.ndarray:
        return table_of(self.sample.squared, "confusion", self.tables.recipes["confusion"])

    @once
    def _prior(self) -> np.ndarray:
        confusion, labels = self.sample.summaries.confusion(), self.metric.options.get("labels")
        occurs = (confusion.occurs if confusion.multilabel else confusion.actual > 0) * 1.0
        listed = occurs
        if labels is not None:
            listed = occurs * np.isin(np.arange(len(occurs)), positions(list(labels), confusion.classes))
        share = listed / max(listed.sum(), 1)
        if confusion.multilabel:
            return share[:, None, None] * np.array([[1, 0.5], [0.5, 1]])
        if not self.tables.recipes["confusion"].matrix:  # type: ignore[union-attr]
            return np.array([share] * 4)
        wrong = np.maximum(np.outer(share, occurs), np.outer(occurs, share)) / max(occurs.sum() - 1, 1)
        return np.where(np.eye(len(share)), share, wrong)

    def _draw(self, random: "np.random.Generator", rows: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
        """Tables, along a first axis, with a Poisson number of rows in each cell."""
        drawn, cells = np.zeros((count, rows.size)), np.flatnonzero(rows)
        if rows.sum() < len(cells):  # it is quicker to place the few rows
            table = np.arange(count).repeat(random.poisson(rows.sum(), count))
            np.add.at(drawn, (table, random.choice(rows.size, len(table), p=rows.ravel() / rows.sum())), 1)
        else:
            drawn[:, cells] = random.poisson(rows.flat[cells], (count, len(cells)))
        return drawn.reshape(count, *rows.shape) * weight

    def _rescaled(self, drawn: np.ndarray) -> np.ndarray:
        """The tables along the last axis, each brought back to the sample's own total."""
        table, recipe = self.tables.tables["confusion"], self.tables.recipes["confusion"]
        if self.sample.task.kind == "multilabel" or recipe.matrix:  # type: ignore[union-attr]
            total = drawn.reshape(len(drawn), -1).sum(axis=1) / table.sum()
        else:  # each error is of one class and for another, so the two tallies of errors have one total
            errors = drawn[:, 1].sum(axis=1) / drawn[:, 3].sum(axis=1)
            drawn[:, 3] *= np.nan_to_num(errors, posinf=0)[:, None]
            total = drawn[:, :2].sum(axis=(1, 2)) / table[:2].sum()
        return np.moveaxis(drawn, 0, -1) / total

    @once
    def _is_normal(self) -> bool:
        """Is it of so many classes and errors that its mean and spread, from far fewer resamples, say all?"""
        tp, _, fn, _ = self.sample.summaries.confusion().counts
        rarer = min(tp.sum(), fn.sum()) / self.sample.mass * self.sample.size / self.design_effect
        is_of_all = not np.ndim(self.value) and self.metric.options.get("labels") is None
        return bool(is_of_all and np.count_nonzero(tp + fn) > _MANY_CLASSES and rarer > _MANY_ROWS)

    @once
    def _draws(self) -> tuple[np.ndarray, Mass]:
        """The values of the resamples, and their bias without the added rows."""
        mass, sample = self.tables.tables["confusion"], self.sample
        effect = 1.0 if sample.task.kind == "multilabel" else self.design_effect
        weight = effect * np.where(mass > 0, self._variance / mass, sample.mass / sample.size)

        def tables() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for random, count in self._chunks(mass.size, _DRAWS_IF_NORMAL if self._is_normal else None):
                drawn = self._draw(random, mass / weight, weight, count)
                yield self._rescaled(drawn + self._draw(random, self._prior, weight, count)), self._rescaled(drawn)

        both: Iterable[tuple[np.ndarray, np.ndarray]] = tables()
        if mass.size * (_DRAWS_IF_NORMAL if self._is_normal else sample.design.n_resamples) <= _MOST_SHARED:
            key = (mass.shape, effect, self._prior.tobytes())
            both = sample.drawn_tables[key] = sample.drawn_tables.get(key) or list(both)
        widened, plain = zip(*([self.tables.values("confusion", x) for x in pair] for pair in both), strict=True)
        excess = np.concatenate(plain) - self.value
        return np.concatenate(widened), np.where(np.isfinite(excess), excess, 0).mean(axis=0)

    @property
    def bias(self) -> Bounds:
        return self._draws[1], self._draws[1]

    def ends(self) -> tuple[Ends, Mass]:
        values, bias = self._draws
        (low, high), std_error = self._percentiles(values)
        if self._is_normal:
            margin = reach(self.level, len(values) - 1) * values.std(ddof=1) * np.sqrt(1 + 1 / len(values))
            low, high = values.mean() - margin, values.mean() + margin
        stretch = 1.0
        if self.sample.task.kind == "multilabel" and not np.ndim(self.value):  # a row's labels go together
            stretch = np.sqrt(self.variance_ratio()) * reach(self.level, self.spread.units - 1) / reach(self.level)
        elif not np.ndim(self.value):  # resamples vary less by one row in each class, as any sample about its mean
            size, classes = self.sample.size, np.count_nonzero(self.sample.summaries.confusion().actual)
            stretch = np.sqrt(size / max(size - classes, size / 2))
        low, high = (self.value - bias + stretch * (end - self.value - bias) for end in (low, high))
        return (low, high), stretch * std_error
