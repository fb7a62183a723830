"""Recipes for summaries that are a fixed table of masses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.inputs.task import Task
from gpueval.summaries.reading import Reading

Pairs = list[tuple[Array, Array]]


@dataclass(frozen=True)
class CountRecipe:
    """A row program that adds each row to some cells. A table has the cells first, then any axis of groups."""

    task: Task

    @property
    def key(self) -> str:
        """Its name in a plan, and so in stored states."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        """(cell, weight) pairs, as `Backend.counter` takes them."""
        raise NotImplementedError

    def __call__(self, xp: Any, rows: Rows) -> Pairs:
        return self.pairs(xp, Reading(xp, rows, self.task))

    def count(self, backend: Backend, rows: Rows) -> np.ndarray:
        """The masses of one batch."""
        counter = backend.counter(math.prod(self.shape))
        counter.stage(self, rows)()
        return counter.read().reshape(self.shape)

    def per_row(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        """Cells and weights in turn, all the same shape: what `by_group` needs to know of each row."""
        values = []
        for cell, weight in self(xp, rows):
            ones = xp.wide(xp.ones_like(cell))
            values += [cell, ones if weight is None else ones * weight]
        return tuple(values)

    def by_group(self, backend: Backend, values: Sequence[Array], group: Array, n_groups: int) -> np.ndarray:
        xp, size = backend.xp, math.prod(self.shape)
        require_room(size * n_groups, f"{n_groups:,} groups of {size:,} counts")
        table = np.zeros(size * n_groups)
        for cell, weight in zip(values[::2], values[1::2], strict=True):
            key = cell * n_groups + (group if cell.ndim == 1 else group[:, None])
            table += backend.to_host(backend.bincount(xp.reshape(key, (-1,)), table.size, xp.reshape(weight, (-1,))))
        return table.reshape(*self.shape, n_groups)

    def empty(self, *groups: int) -> np.ndarray:
        return np.zeros((*self.shape, *groups))

    def merge(self, tables: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return tables[0] if len(tables) == 1 else np.sum(tables, axis=0)

    def summary(self, table: np.ndarray, classes: Sequence[Any], integer_mass: bool) -> Any:
        """What formulas are given. Any axis of groups comes first in it."""
        return np.moveaxis(table, -1, 0) if table.ndim > len(self.shape) else table


MOST_CELLS = 25_000**2


def require_room(cells: int, what: str) -> None:
    if cells > MOST_CELLS:
        raise ValueError(
            f"{what} would take {cells * 8 / 1e9:,.0f} GB, over the limit of {MOST_CELLS * 8 / 1e9:.0f} GB. "
            "Were ids or scores passed as labels?"
        )


@dataclass(frozen=True)
class ClassMass(CountRecipe):
    """The mass of each true class."""

    key = "class_mass"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.task.width,)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        label = reading.label
        if label.ndim == 1:
            return [(label, reading.weight)]
        weight = reading.weight_for(label)
        return [(xp.columns(label) + 0 * label, reading.y_true if weight is None else reading.y_true * weight)]


@dataclass(frozen=True)
class CalibrationBins(CountRecipe):
    """Mass, positive mass and the sum of probabilities in each bin. A probability on an edge is in the lower bin."""

    n_bins: int
    edges: tuple[float, ...] | None = None  # the inner edges, if they are not evenly spaced

    @property
    def key(self) -> str:
        return f"calibration_{self.n_bins}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.n_bins)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        p, y, weight, n_bins = reading.probability, reading.y_true, reading.weight, self.n_bins
        if self.edges is None:
            nearest = xp.floor(p * n_bins + 0.5)  # the nearest edge is then compared with exactly
            place = xp.astype(nearest - xp.wide(p <= nearest * (1 / n_bins)), xp.int64)
            place = xp.clip(place, 0, n_bins - 1)
        else:
            place = xp.searchsorted(xp.asarray(self.edges, dtype=xp.float64, device=xp.device), p)
        if weight is not None:
            y, p = y * weight, p * weight
        return [(place, weight), (place + n_bins, y), (place + 2 * n_bins, p)]
