"""A plan's summaries under many resamples. The rows are read and sorted once; a resample is a count for each unit.

A unit is a row, or a cluster of rows.
"""

import math
from collections.abc import Callable

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.ordered import Ordered, StepTable, sort_rows
from gpueval.backends.totals import mean_and_spread
from gpueval.once import once
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.plan import Plan, Planned, TableRecipe
from gpueval.summaries.ranking import Ranking, RankingRecipe, joined, ranking_of

_CONSTANT = 1e-12  # a spread this far below its sum of squares is what rounding leaves of a constant


class _Column:
    """One ranking, as each class's units in order. Where only a label in `merged` occurs, steps are joined."""

    def __init__(self, backend: Backend, rows: Rows, merged: tuple[bool, ...]) -> None:
        xp, take, (order, positive, is_last) = backend.xp, backend.take, sort_rows(backend, rows)
        zero, ends = backend.asarray(np.zeros(1, np.int64)), backend.nonzero(is_last)
        tp = xp.concat([zero, take(backend.cumulative(xp.astype(positive, xp.int64)), ends)])
        through = {True: tp, False: xp.concat([zero, ends + 1]) - tp}
        score = backend.ops.wide(backend.widen_half(take(rows.y_pred, take(order, ends))))
        score, kept = xp.concat([backend.asarray(np.array([np.inf])), score]), None
        if merged and ends.shape[0] > 1:
            grows = [through[not label][2:] != through[not label][:-2] for label in merged]
            kept = backend.nonzero(xp.concat([zero == 0, grows[0] & grows[-1], zero == 0]))
        self.backend, self.score, self.sides = backend, score if kept is None else take(score, kept), []
        for label, stops in through.items():
            members = xp.concat([zero, take(order, backend.nonzero(positive if label else ~positive))])
            unit, weight = (None if x is None else take(x, members) for x in (rows.group, rows.weight))
            self.sides.append((unit, weight, stops if kept is None else take(stops, kept)))

    def __call__(self, counts: Array) -> StepTable:
        xp, masses = self.backend.xp, []
        for unit, weight, stops in self.sides:
            mass = xp.take(counts, unit, axis=1)
            mass[:, 0] = 0  # the point before the first step
            running = xp.cumulative_sum(mass if weight is None else xp.astype(mass, xp.float64) * weight, axis=1)
            masses.append(xp.astype(xp.take(running, stops, axis=1), xp.float64, copy=False))
        return StepTable(self.backend, self.score, *masses)


class _Columns:
    """The sorts of a ranking, each made when it is first asked for."""

    def __init__(self, ranking: Ranking, unit: Array, merged: tuple[bool, ...]) -> None:
        self.ranking, self.merged = ranking, merged
        self.rows = [ranking.rows(j)._replace(group=unit) for j in range(ranking.task.columns)]

    @once
    def apart(self) -> list[_Column]:
        return self.ranking.backend.each(lambda rows: _Column(self.ranking.backend, rows, self.merged), self.rows)

    @once
    def pooled(self) -> _Column:
        return _Column(self.ranking.backend, joined(self.ranking.backend, self.rows), self.merged)


class _ResampledRanking(Ranking):
    def __init__(self, sorts: _Columns, counts: Array) -> None:
        super().__init__(sorts.ranking.backend, sorts.ranking.rows, sorts.ranking.task, sorts.ranking.classes)
        self.sorts, self.counts = sorts, counts

    @once
    def only(self) -> Ordered:
        return self.columns[0]

    @once
    def columns(self) -> list[Ordered]:
        return [column(self.counts) for column in self.sorts.apart]

    @once
    def pooled(self) -> Ordered:
        return self.sorts.pooled(self.counts)


def _counted(backend: Backend, recipe: CountRecipe, rows: Rows) -> Callable[[Array], np.ndarray]:
    xp, size = backend.xp, math.prod(recipe.shape)
    values = [xp.reshape(x, (x.shape[0], -1)) for x in backend.map(recipe.per_row, rows)]

    def table(counts: Array) -> np.ndarray:
        n, total = counts.shape[0], np.zeros(counts.shape[0] * size)
        first = backend.asarray(np.arange(n)[:, None, None] * size)
        for cell, weight in zip(values[::2], values[1::2], strict=True):
            key, mass = xp.reshape(first + cell, (-1,)), xp.reshape(counts[:, :, None] * weight, (-1,))
            total += backend.to_host(backend.bincount(key, total.size, mass))
        return total.reshape(n, size).T.reshape(*recipe.shape, n)

    return table


def _totalled(backend: Backend, recipe: MomentsRecipe, rows: Rows) -> Callable[[Array], np.ndarray]:
    xp = backend.xp
    weight, *terms = (xp.reshape(x, (x.shape[0], -1)) for x in backend.map(recipe.per_row, rows))
    summed, pivots = [weight, xp.ones_like(weight)], []

    def mean_of(term: Array) -> Array:
        return xp.sum(term * weight, axis=0) / xp.sum(weight, axis=0)

    for place, (kind, term) in enumerate(zip(recipe.kinds, terms, strict=True)):
        if kind == "spread":
            pivots.append(mean_of(term))
            summed += [(term - pivots[-1]) * weight, (term - pivots[-1]) ** 2 * weight]
        elif kind == "covariance":
            first, second = (x - mean_of(x) for x in terms[place + 1 : place + 3])
            summed += [first * second * weight, first * weight, second * weight]
        elif kind in ("sum", "squares"):
            summed.append(term * weight)
    design, width = xp.concat([part.T for part in summed]), weight.shape[1]
    maxima = [term for kind, term in zip(recipe.kinds, terms, strict=True) if kind == "max"]

    def table(counts: Array) -> np.ndarray:
        n = counts.shape[0]
        mass, drawn, *rest = backend.to_host(xp.matmul(design, counts.T)).reshape(-1, width, n)
        slots, sums, pivot, greatest = [mass, drawn], iter(rest), iter(pivots), iter(maxima)
        for kind in recipe.kinds:
            if kind in ("sum", "squares"):
                slots.append(next(sums))
            elif kind == "covariance":
                slots.append(next(sums) - next(sums) / mass * next(sums))
            elif kind == "max":
                present = xp.where(counts[:, :, None] > 0, next(greatest), -xp.inf)
                slots.append(backend.to_host(xp.max(present, axis=1)).T)
            else:
                total, squares = next(sums), next(sums)
                mean, spread, _ = mean_and_spread(mass, total, squares)
                slots += [
                    backend.to_host(next(pivot))[:, None] + 0 * mean,
                    mean,
                    spread * (spread > _CONSTANT * squares),
                ]
        return np.stack(slots).reshape(-1, *recipe.columns, n)

    return table


class Resampled:
    """`unit` gives each row's cluster, or is None.

    A run is a stretch of a ranking that holds one class alone. `merged` lists the classes (True for the positives)
    whose runs can each be treated as one tie without changing any formula, which makes the rankings shorter.
    """

    def __init__(self, plan: Plan, backend: Backend, rows: Rows, unit: Array, merged: tuple[bool, ...] = ()) -> None:
        self.plan, self.backend, self.unit, self.sorts = plan, backend, unit, {}
        self.tables: dict[TableRecipe, Callable[[Array], np.ndarray]] = {}
        for key, recipe in plan.recipes.items():
            if isinstance(recipe, RankingRecipe):
                ranking = ranking_of(backend, rows, plan.task, plan.classes, key)
                units = backend.ranges([0], [rows.shape[0]]) if unit is None else unit
                self.sorts[key] = _Columns(ranking, units, merged)
            elif isinstance(recipe, MomentsRecipe):
                self.tables[recipe] = _totalled(backend, recipe, rows)
            else:
                self.tables[recipe] = _counted(backend, recipe, rows)

    def __call__(self, counts: Array) -> Planned:
        """The summaries for int64 `counts`, which has an axis of resamples and then one of units."""
        of_rows = self.of_rows(counts) if self.tables else None
        return Planned(
            self.plan,
            lambda recipe: self.tables[recipe](of_rows),
            lambda key: _ResampledRanking(self.sorts[key], counts),
            integer_mass=False,
        )

    def of_rows(self, counts: Array) -> Array:
        """How often each row is drawn, as float64."""
        xp = self.backend.xp
        return xp.astype(counts if self.unit is None else xp.take(counts, self.unit, axis=1), xp.float64)
