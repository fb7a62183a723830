"""A formula of tables as a function of their cells: its values at other tables, and from those each row's influence."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gpueval.backends import Array
from gpueval.backends.totals import SLOTS, slots
from gpueval.inputs.predictions import Predictions
from gpueval.once import once
from gpueval.stats.bootstrap import as_array, as_dense
from gpueval.stats.estimate import Sample
from gpueval.summaries.confusion import ConfusionRecipe
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.plan import Planned, TableRecipe

_MOST_FOR_MATRIX = 16  # classes. Beyond this, four tallies a class stand in for a matrix that no formula asks for.
_CELLS_AT_ONCE = 1 << 19
_STEP = 1e-5  # of a central difference, relative. Its error and its rounding are then both about 1e-10.


def chunks(count: int, cells: int) -> list[slice]:
    """Runs of `count` tables of this many cells, which each take a few megabytes."""
    step = max(_CELLS_AT_ONCE // cells, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def table_of(sample: Sample, key: str, recipe: TableRecipe) -> np.ndarray:
    """The table of a recipe, which may be only a part of the one that the sample's plan has under `key`."""
    shared = sample.summaries.plan.recipes[key]
    if isinstance(recipe, ConfusionRecipe):
        confusion = sample.summaries.confusion()
        tp, fp, fn, tn = confusion.counts
        if confusion.multilabel:
            return np.stack([tn, fp, fn, tp], axis=-1).reshape(recipe.shape)
        return np.asarray(confusion.matrix if recipe.matrix else [tp, fn, tp, fp], np.float64)
    if not isinstance(recipe, MomentsRecipe) or not isinstance(shared, MomentsRecipe):
        return sample.table(shared)
    first = dict(zip(shared.terms, (slot for _, slot in slots(shared.kinds)), strict=True))
    return sample.table(shared)[[0, 1, *(first[x] + i for x in recipe.terms for i in range(SLOTS[x.kind]))]]


class Tables:
    """The tables that one of a sample's formulas reads. With `tallies`, those stand in for even a small matrix."""

    def __init__(self, sample: Sample, key: str, *, tallies: bool = False) -> None:
        self.sample, self.formula = sample, sample.metrics.formulas[key]
        self.plan = copy.copy(sample.metrics.plan_of(key))
        self.recipes: dict[str, TableRecipe] = dict(self.plan.recipes)  # type: ignore[arg-type]
        if "confusion" in self.recipes:
            is_matrix = self.plan.asks_for_matrix or (sample.task.width <= _MOST_FOR_MATRIX and not tallies)
            self.recipes["confusion"] = ConfusionRecipe(sample.task, is_matrix)
        self.plan.recipes = dict(self.recipes)
        self.tables = {name: table_of(sample, name, recipe) for name, recipe in self.recipes.items()}

    def values(self, name: str, several: np.ndarray) -> np.ndarray:
        """The formula's values with each of `several`, which lie along the last axis, in place of the table `name`."""
        tables = {
            recipe: several if key == name else np.broadcast_to(table[..., None], (*table.shape, several.shape[-1]))
            for (key, recipe), table in zip(self.recipes.items(), self.tables.values(), strict=True)
        }
        summaries = self.sample.summaries
        return as_array(
            self.formula(
                Planned(self.plan, tables.__getitem__, summaries.ranked, integer_mass=False, ignored=summaries.ignored)
            )
        )

    def _moved(self, name: str, steps: np.ndarray) -> np.ndarray:
        """The formula's value with each cell in turn moved by its step; NaN where that is 0."""
        table, cells, found = self.tables[name], np.flatnonzero(steps), np.full(steps.shape, np.nan)
        for chunk in chunks(len(cells), table.size):
            chosen = cells[chunk]
            several = table.reshape(1, -1).repeat(len(chosen), axis=0)
            several[np.arange(len(chosen)), chosen] += steps.flat[chosen]
            found.flat[chosen] = self.values(name, several.T.reshape(*table.shape, -1))
        return found

    def _slopes(self, name: str) -> np.ndarray:
        recipe, table, sample = self.recipes[name], self.tables[name], self.sample
        if isinstance(recipe, CountRecipe):
            # A whole row is taken away, as by the jackknife. A derivative understates the variance of small classes.
            row = sample.mass / sample.rows.size if sample.sampling and sample.rows else 1.0
            steps = np.where(table > 0, -np.minimum(table, row), row * (table.size <= _MOST_FOR_MATRIX**2))
            if isinstance(recipe, ConfusionRecipe) and recipe.is_tallies:
                steps[2] = 0  # No formula reads the second tally of the right rows.
            return (self._moved(name, steps) - self.values(name, table[..., None])[0]) / steps
        steps = _STEP * np.abs(table)
        steps[1] = 0  # the number of rows
        for kind, slot in slots(recipe.kinds):
            if kind == "spread":
                steps[slot], steps[slot + 1] = 0, _STEP * np.sqrt(table[slot + 2] / table[0])
            elif kind in ("sum", "covariance"):  # values of both signs can cancel
                steps[slot] = np.where(table[slot] == 0, _STEP * table[0], steps[slot])
        return (self._moved(name, steps) - self._moved(name, -steps)) / (2 * steps)

    @once
    def slopes(self) -> dict[str, np.ndarray]:
        """The change in the formula for each unit that is added to each cell."""
        return {name: np.nan_to_num(self._slopes(name), posinf=0, neginf=0) for name in self.tables}

    def influences(self, rows: Predictions) -> Array:
        return _total([influences(x, self.tables[name], self.slopes[name], rows) for name, x in self.recipes.items()])


def influences(recipe: TableRecipe, table: np.ndarray, slope: np.ndarray, rows: Predictions) -> Array:
    """What each row adds to the cells of a table, times their slopes."""
    backend, recipe = rows.backend, replace(recipe, task=rows.task)
    values = backend.map(recipe.per_row, as_dense(rows, False).rows._replace(group=None))
    if isinstance(recipe, MomentsRecipe):
        found = _of_terms(recipe, table, slope, values, backend.asarray)
    else:
        flat = backend.asarray(slope.ravel())
        found = _total([backend.ops.lookup(flat, cell) * x for cell, x in zip(values[::2], values[1::2], strict=True)])
    return found if found.ndim == 1 else backend.xp.sum(found, axis=1)


def _total(parts: list[Array]) -> Array:
    return sum(parts[1:], parts[0])


def _of_terms(
    recipe: MomentsRecipe,
    table: np.ndarray,
    slope: np.ndarray,
    values: tuple[Array, ...],
    to_backend: Callable[[np.ndarray], Array],
) -> Array:
    def beside(x: np.ndarray) -> Array:
        return to_backend(x) if recipe.columns else float(x)

    placed = list(slots(recipe.kinds))
    terms = [
        term - beside(table[slot] + table[slot + 1]) if kind == "spread" else term
        for (kind, slot), term in zip(placed, values[1:], strict=True)
    ]
    parts = [beside(slope[0])]
    for j, ((kind, slot), term) in enumerate(zip(placed, terms, strict=True)):
        if kind == "spread":
            parts.append(term * (term * beside(slope[slot + 2]) + beside(slope[slot + 1] / table[0])))
        else:
            parts.append((terms[j + 1] * terms[j + 2] if kind == "covariance" else term) * beside(slope[slot]))
    return _total(parts)
