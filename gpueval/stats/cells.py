"""Metrics of the counts of many classes or labels, by resampling the cells of their table."""

from collections.abc import Callable, Hashable, Iterable

import numpy as np

from gpueval.backends.ordered import Mass
from gpueval.metrics.averaging import positions
from gpueval.once import once
from gpueval.stats.counts import Drawn
from gpueval.stats.ends import Bounds, Ends, outer, reach
from gpueval.stats.estimate import Sample
from gpueval.stats.linear import Tables, table_of
from gpueval.summaries.confusion import ConfusionRecipe

_MOST_SHARED = 1 << 21  # drawn cells that are kept for a sample's other metrics
_MANY_CLASSES, _MANY_ROWS, _DRAWS_IF_NORMAL = 64, 500, 100
_FEW_ROWS, _SPARSE_SHARE = 5, 0.2  # Cochran's limits for a sparse table: of a cell, and of the share of small cells


class _Table:
    """A confusion table as so many `rows` in each cell, each of its cell's `weight`."""

    def __init__(self, sample: Sample, tables: Tables, design_effect: float) -> None:
        recipe, self.mass = tables.recipes["confusion"], tables.tables["confusion"]
        self.tables, self.is_multilabel = tables, sample.task.kind == "multilabel"
        self.is_tallies = isinstance(recipe, ConfusionRecipe) and recipe.is_tallies
        self.variance = table_of(sample.squared, "confusion", recipe)
        self.weight = design_effect * np.where(self.mass > 0, self.variance / self.mass, sample.mass / sample.size)
        self.rows = self.mass / self.weight
        if self.is_tallies:
            self.rows[2] = 0  # the right rows over again, which no formula reads

    def drawn(self, random: "np.random.Generator", rows: np.ndarray, count: int) -> np.ndarray:
        """Tables, along a first axis, with a Poisson number of rows in each cell."""
        drawn, cells = np.zeros((count, rows.size)), np.flatnonzero(rows)
        if rows.sum() < len(cells):  # it is quicker to place the few rows
            table = np.arange(count).repeat(random.poisson(rows.sum(), count))
            np.add.at(drawn, (table, random.choice(rows.size, len(table), p=rows.ravel() / rows.sum())), 1)
        else:
            drawn[:, cells] = random.poisson(rows.flat[cells], (count, len(cells)))
        return drawn.reshape(count, *rows.shape) * self.weight

    def rescaled(self, drawn: np.ndarray) -> np.ndarray:
        """The tables along the last axis, each brought back to the sample's own total."""
        if self.is_tallies:  # each error is of one class and for another, so the two tallies of errors have one total
            errors = drawn[:, 1].sum(axis=1) / drawn[:, 3].sum(axis=1)
            drawn[:, 3] *= np.nan_to_num(errors, posinf=0)[:, None]
            total = drawn[:, :2].sum(axis=(1, 2)) / self.mass[:2].sum()
        else:
            total = drawn.reshape(len(drawn), -1).sum(axis=1) / self.mass.sum()
        return np.moveaxis(drawn, 0, -1) / total

    def smoothed(self) -> np.ndarray:
        """Each class keeps its number of rows, but splits them as if it had one more of the average kind."""
        smoothed = self.rows.copy()
        by_kind = smoothed.reshape(-1, 4).T[1:] if self.is_multilabel else smoothed  # all but the true negatives
        size = by_kind.sum(axis=0)
        by_kind[:] = (by_kind + by_kind.sum(axis=1, keepdims=True) / size.sum()) * (size / (size + 1))
        return smoothed

    def right_and_wrong(self, chosen: np.ndarray) -> np.ndarray:
        """Two tables, in which each `chosen` class has one row that is right, and one that is wrong."""
        both = np.stack([self.rows] * 2)
        if self.is_multilabel:
            both[:, chosen, 0, 1], both[:, chosen, 1] = 0, [[[0, 1]], [[1, 0]]]
        else:
            both[:, :, chosen] = np.array([[1, 0, 0, 0], [0, 1, 0, 1]])[..., None]
        return both * self.weight

    def values(self, several: np.ndarray) -> np.ndarray:
        return self.tables.values("confusion", several)


def _mean_excess(values: np.ndarray, truth: Mass) -> Mass:
    return np.where(np.isfinite(values - truth), values - truth, 0).mean(axis=0)


class Cells(Drawn):
    """Poisson's bootstrap of the cells, less its bias.

    An average of many small classes' ratios is biased, and a resample's is biased once more. Errors that were never
    seen could not be drawn, so each resample also gets, on average, one right and one wrong row of the classes at hand.

    A class of one or two rows is all right or all wrong in most resamples, which hides its bias and its variance. So
    where there are small classes, the interval also holds that of a smoothed table. Even that may not hold where much
    of the metric rests on classes of a single row, so such a result is marked.
    """

    method = "bias-corrected bootstrap"

    def independent_variance(self) -> float:
        if self.sample.task.kind != "multilabel":
            return super().independent_variance()
        return float((self.tables.slopes["confusion"] ** 2 * self._table.variance).sum())

    @property
    def _effect(self) -> float:
        return 1.0 if self.sample.task.kind == "multilabel" else self.design_effect

    @once
    def _table(self) -> _Table:
        return _Table(self.sample, self.tables, self._effect)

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
        if self._table.is_tallies:
            return np.outer([1, 1, 0, 1], share)
        wrong = np.maximum(np.outer(share, occurs), np.outer(occurs, share)) / max(occurs.sum() - 1, 1)
        return np.where(np.eye(len(share)), share, wrong)

    @once
    def _is_normal(self) -> bool:
        """Is it of so many classes and errors that its mean and spread, from far fewer resamples, say all?"""
        tp, _, fn, _ = self.sample.summaries.confusion().counts
        rarer = min(tp.sum(), fn.sum()) / self.sample.mass * self.sample.size / self.design_effect
        is_of_all = not np.ndim(self.value) and self.metric.options.get("labels") is None
        return bool(is_of_all and np.count_nonzero(tp + fn) > _MANY_CLASSES and rarer > _MANY_ROWS)

    def _resampled(
        self, table: _Table, key: Hashable, draw: Callable[["np.random.Generator", int], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """The metric's values on each of the runs of tables that `draw` gives. `key` tells apart different draws."""
        sample, cells, draws = self.sample, table.mass.size, _DRAWS_IF_NORMAL if self._is_normal else None
        chunks: Iterable[list[np.ndarray]] = ([*map(table.rescaled, draw(*x))] for x in self._chunks(cells, draws))
        if cells * (draws or sample.design.n_resamples) <= _MOST_SHARED:
            key = (key, table.mass.shape, self._effect, draws)
            chunks = sample.drawn_tables[key] = sample.drawn_tables.get(key) or list(chunks)
        return [*map(np.concatenate, zip(*([*map(table.values, chunk)] for chunk in chunks), strict=True))]

    @once
    def _draws(self) -> tuple[np.ndarray, Mass]:
        """The values of the resamples, and their bias without the added rows."""
        table = self._table

        def draw(random: "np.random.Generator", count: int) -> list[np.ndarray]:
            drawn = table.drawn(random, table.rows, count)
            return [drawn + table.drawn(random, self._prior, count), drawn]

        widened, plain = self._resampled(table, self._prior.tobytes(), draw)
        return widened, _mean_excess(plain, self.value)

    @once
    def _smoothed(self) -> tuple[Mass, Mass] | None:
        """The bias and the standard error of samples from the smoothed table; None if no class is small."""
        confusion = self.sample.summaries.confusion()
        rows = self.sample.effective(lambda summaries: summaries.confusion().actual) / self._effect
        if np.ndim(self.value) or self.tables.plan.asks_for_matrix or not (confusion.occurs & (rows < _FEW_ROWS)).any():
            return None
        table = self._table
        if not (table.is_tallies or table.is_multilabel):
            table = _Table(self.sample, Tables(self.sample, self.key, tallies=True), self._effect)
        right, wrong = table.values(table.rescaled(table.right_and_wrong(confusion.occurs & (rows < 1.5))))
        if abs(right - wrong) > _SPARSE_SHARE * (self.bounds[1] - self.bounds[0]):
            self.caveat = "many classes have one row or none"
        smoothed = table.smoothed()
        (values,) = self._resampled(table, "smoothed", lambda random, count: [table.drawn(random, smoothed, count)])
        truth = table.values(table.rescaled((smoothed * table.weight)[None]))[0]
        return _mean_excess(values, truth), np.where(np.isfinite(values), values, truth).std()

    @property
    def bias(self) -> Bounds:
        return self._draws[1], self._draws[1]

    def ends(self) -> tuple[Ends, Mass]:
        values, bias = self._draws
        (low, high), std_error = self._percentiles(values)
        reached = reach(self.level)
        if self._is_normal:
            reached = reach(self.level, len(values) - 1) * np.sqrt((len(values) + 1) / (len(values) - 1))
            low, high = values.mean() - reached * std_error, values.mean() + reached * std_error
        stretch = together = 1.0
        if self.sample.task.kind == "multilabel" and not np.ndim(self.value):  # a row's labels go together
            together = np.sqrt(self.variance_ratio()) * reach(self.level, self.spread.units - 1) / reach(self.level)
        elif not np.ndim(self.value):  # resamples vary less by one row in each class, as any sample about its mean
            size, classes = self.sample.size, np.count_nonzero(self.sample.summaries.confusion().actual)
            stretch = np.sqrt(size / max(size - classes, size / 2))
        low, high = (self.value - bias + stretch * together * (end - self.value - bias) for end in (low, high))
        std_error = stretch * together * std_error
        if not self._smoothed:
            return (low, high), std_error
        centre, margin = self.value - self._smoothed[0], reached * together * self._smoothed[1]
        return outer((low, high), (centre - margin, centre + margin)), std_error
