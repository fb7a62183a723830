"""Recipes for summaries that are a fixed table of masses."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.reading import Reading

Pairs = list[tuple[Array, Array]]
_SMALL_TABLE = 1 << 16
_FEW_EDGES = 64  # Up to this many are compared with one by one, which a kernel can do.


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

    @once
    def size(self) -> int:
        return math.prod(self.shape)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        """(cell, weight) pairs, as `Backend.counter` takes them."""
        raise NotImplementedError

    def __call__(self, xp: Any, rows: Rows) -> Pairs:
        return self.pairs(xp, Reading(xp, rows, self.task))

    def count(self, backend: Backend, rows: Rows) -> np.ndarray:
        """The masses of one batch."""
        counter = backend.counter(self.size)
        counter.stage(self, rows)()
        return counter.read().reshape(self.shape)

    def per_row(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        """Cells and weights in turn, all the same shape: what `by_group` needs to know of each row."""
        values = []
        for cell, weight in self(xp, rows):
            ones = xp.wide(xp.ones_like(cell))
            values += [xp.astype(cell, xp.int64, copy=False), ones if weight is None else ones * weight]
        return tuple(values)

    def by_group(self, backend: Backend, values: Sequence[Array], group: Array, n_groups: int) -> GroupCounts:
        """From the `per_row` values, and each row's group in 0..n_groups-1."""
        xp, size, found = backend.xp, self.size, self.no_groups()
        for cell, weight in zip(values[::2], values[1::2], strict=True):
            key = xp.reshape(cell + size * (group if cell.ndim == 1 else group[:, None]), (-1,))
            found = found.merged(self, GroupCounts.of_keys(backend, key, xp.reshape(weight, (-1,)), n_groups, size))
        return found

    def no_groups(self) -> GroupCounts:
        return GroupCounts(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))

    def empty(self) -> np.ndarray:
        return np.zeros(self.shape)

    def merge(self, tables: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return tables[0] if len(tables) == 1 else np.sum(tables, axis=0)

    def summary(self, table: np.ndarray, classes: Sequence[Any], integer_mass: bool) -> Any:
        """What formulas are given. Any axis of groups comes first in it."""
        return np.moveaxis(table, -1, 0) if table.ndim > len(self.shape) else table


class GroupCounts(NamedTuple):
    """A table of counts for each group. Only occupied cells are held, so memory is in proportion to the rows."""

    group: np.ndarray  # ascending
    cell: np.ndarray
    mass: np.ndarray

    @staticmethod
    def of_table(table: np.ndarray) -> GroupCounts:
        """From a table with a row of cells for each group."""
        group, cell = np.nonzero(table)
        return GroupCounts(group, cell, table[group, cell])

    @staticmethod
    def of_keys(backend: Backend, key: Array, weight: Array, n_groups: int, size: int) -> GroupCounts:
        """From each value's `group * size + cell`."""
        if n_groups * size <= max(key.shape[0], _SMALL_TABLE):
            return GroupCounts.of_table(
                backend.to_host(backend.bincount(key, n_groups * size, weight)).reshape(-1, size)
            )
        codes, occupied = backend.factorize(key)
        mass = backend.to_host(backend.bincount(codes, occupied.shape[0], weight))
        return GroupCounts(*np.divmod(backend.to_host(occupied), size), mass)

    def merged(self, recipe: CountRecipe, other: GroupCounts) -> GroupCounts:
        if not len(self.group) and (other.group[1:] >= other.group[:-1]).all():
            return other
        group, cell, mass = map(np.concatenate, zip(self, other, strict=True))
        (codes, ids), size = HOST.factorize(group), recipe.size
        found = GroupCounts.of_keys(HOST, codes * size + cell, mass, len(ids), size)
        return found._replace(group=ids[found.group])

    def overall(self, recipe: CountRecipe) -> np.ndarray:
        return HOST.bincount(self.cell, recipe.size, self.mass).reshape(recipe.shape)

    def among(self, ids: np.ndarray) -> GroupCounts:
        """Those of a run of the ascending `ids`, which are numbered by their places in it."""
        span = slice(self.group.searchsorted(ids[0]), self.group.searchsorted(ids[-1], "right"))
        return GroupCounts(ids.searchsorted(self.group[span]), self.cell[span], self.mass[span])

    def table(self, recipe: CountRecipe, n_groups: int) -> np.ndarray:
        """Every cell of the groups 0..n_groups-1."""
        cells = HOST.bincount(self.cell * n_groups + self.group, recipe.size * n_groups, self.mass)
        return cells.reshape(*recipe.shape, n_groups)

    def fits(self, recipe: CountRecipe) -> bool:
        in_range = ((self.cell >= 0) & (self.cell < recipe.size)).all()
        return self.group.shape == self.cell.shape == self.mass.shape and bool(in_range)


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
        return [(reading.label, reading.weight)]


@dataclass(frozen=True)
class CalibrationBins(CountRecipe):
    """Mass, positive mass and the sum of probabilities in each bin. A probability on an edge is in the lower bin.

    In a multiclass task the probability is the top class's, and a row is positive if that class is right.
    """

    n_bins: int
    edges: tuple[float, ...] | None = None  # the inner edges, if they are not evenly spaced

    @property
    def key(self) -> str:
        edges = "" if self.edges is None else f"_{zlib.crc32(repr(self.edges).encode()):08x}"
        return f"calibration_{self.n_bins}{edges}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (3, self.n_bins)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        weight, n_bins = reading.weight, self.n_bins
        if self.task.kind == "multiclass":
            p, y = reading.top_probability, xp.wide(reading.label == reading.decision)
        else:
            p, y = reading.probability, reading.y_true
        if self.edges is None:
            nearest = xp.floor(p * n_bins + 0.5)  # the nearest edge is then compared with exactly
            place = xp.astype(nearest - xp.wide(p <= nearest * (1 / n_bins)), xp.int64)
            place = xp.clip(place, 0, n_bins - 1)
        elif n_bins <= _FEW_EDGES:
            place = sum((xp.astype(p > edge, xp.int64) for edge in self.edges), xp.zeros_like(reading.label))
        else:
            place = xp.searchsorted(xp.asarray(self.edges, dtype=xp.float64, device=xp.device), p)
        if weight is not None:
            y, p = y * weight, p * weight
        return [(place, weight), (place + n_bins, y), (place + 2 * n_bins, p)]
