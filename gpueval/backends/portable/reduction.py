"""Reduce the terms of rows to a table of totals: for all the rows of a block, or for each of their groups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.rows import Array
from gpueval.backends.totals import mean_and_spread

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend


class _Reduction:
    """Subclasses say how the rows are summed, and set `mass` and `rows`, the first two slots."""

    mass: Array
    rows: Array

    def __init__(self, backend: Backend, weight: Array) -> None:
        self.backend, self.xp, self.weight = backend, backend.ops, weight

    def total(self, x: Array) -> Array:
        raise NotImplementedError

    def products(self, a: Array, b: Array) -> Array:
        return self.total(a * b)

    def greatest(self, x: Array) -> Array:
        raise NotImplementedError

    def typical(self, x: Array) -> Array:
        """One of the values that count; 0 where none does."""
        return self.xp.where(self.mass > 0, self.greatest(x), 0.0)

    def at_rows(self, totals: Array) -> Array:
        """Each row's own entry of a result."""
        return totals

    def slots(self, kinds: Sequence[str], terms: Sequence[Array]) -> list[Array]:
        slots, remaining = [self.mass, self.rows], iter(zip(kinds, terms, strict=True))
        for kind, term in remaining:
            if kind == "spread":
                slots += self._spread(term)[0]
            elif kind == "covariance":
                (first, a, mean_a), (second, b, mean_b) = (self._spread(next(remaining)[1]) for _ in range(2))
                slots += [self.products(a, b) - self.mass * mean_a * mean_b, *first, *second]
            elif kind == "squares":
                slots.append(self.products(term, term))
            else:
                slots.append(self.total(term) if kind == "sum" else self.greatest(term))
        return slots

    def _spread(self, term: Array) -> tuple[list[Array], Array, Array]:
        """Its slots; and the term's distances from a point near its mean, with the mean of those."""
        pivot, mass = self.typical(term), self.mass
        if self.weight is not None:  # A row of little weight can lie far from all that matter.
            mass = self.xp.where(mass > 0, mass, 1.0)
            pivot = pivot + self.total(term - self.at_rows(pivot)) / mass
        shifted = term - self.at_rows(pivot)
        mean, spread, is_precise = mean_and_spread(mass, self.total(shifted), self.products(shifted, shifted))
        if self.xp.known_all(is_precise):
            return [pivot, mean, spread], shifted, mean
        centred = shifted - self.at_rows(mean)
        return [pivot, mean, self.products(centred, centred)], centred, 0.0


class OfBlock(_Reduction):
    """Every row counts."""

    def __init__(self, backend: Backend, n: int, weight: Array) -> None:
        self.backend, self.xp, self.weight = backend, backend.ops, weight
        self.mass, self.rows = n if weight is None else self.xp.sum(weight, axis=0), n

    def total(self, x: Array) -> Array:
        return self.xp.sum(x, axis=0) if self.weight is None else self.xp.sum_of_products(x, self.weight)

    def products(self, a: Array, b: Array) -> Array:
        return self.xp.sum_of_products(a, b if self.weight is None else b * self.weight)

    def greatest(self, x: Array) -> Array:
        return self.xp.max(x, axis=0)

    def typical(self, x: Array) -> Array:
        return x[0, ...]


class OfCells(_Reduction):
    """Each column has weights of its own. A cell with no weight is absent, whatever its term."""

    def __init__(self, backend: Backend, weight: Array) -> None:
        super().__init__(backend, weight)
        self.present = weight > 0
        self.mass, self.rows = self.xp.sum(weight, axis=0), self.xp.sum(self.xp.wide(self.present), axis=0)

    def total(self, x: Array) -> Array:
        return self.xp.sum_of_products(self.xp.where(self.present, x, 0.0), self.weight)

    def greatest(self, x: Array) -> Array:
        return self.xp.max(self.xp.where(self.present, x, -self.xp.inf), axis=0)


class _OfGroups(_Reduction):
    def __init__(self, backend: Backend, weight: Array, group: Array, n_groups: int) -> None:
        super().__init__(backend, weight)
        self.group, self.n_groups = group, n_groups
        self.mass = backend.bincount(group, n_groups, weight)
        self.rows = self.xp.wide(backend.bincount(group, n_groups))

    def total(self, x: Array) -> Array:
        return self.backend.bincount(self.group, self.n_groups, x * self.weight)

    def greatest(self, x: Array) -> Array:
        return self.backend.binmax(self.group, self.n_groups, x)

    def at_rows(self, totals: Array) -> Array:
        return self.backend.take(totals, self.group)


def totals_of_block(
    backend: Backend, kinds: Sequence[str], shape: tuple[int, ...], n: int, terms: Sequence[Array], weight: Array
) -> np.ndarray:
    """The host table of `n` rows, from what the program of a `Totals` gave for them."""
    by_cell = weight is not None and weight.ndim == 2 and weight.shape[1] > 1
    slots = (OfCells(backend, weight) if by_cell else OfBlock(backend, n, weight)).slots(kinds, terms)
    if not shape:
        return np.array([*map(float, slots)])
    table = np.empty((len(slots), *shape))
    for slot, value in enumerate(slots):
        table[slot] = value if value is n else backend.to_host(value)
    return table


def totals_of_groups(
    backend: Backend, kinds: Sequence[str], terms: Sequence[Array], weight: Array, group: Array, n_groups: int
) -> np.ndarray:
    """A host table with a column for each group. The terms, their float64 weights and their groups are vectors."""
    return backend.to_host(backend.xp.stack(_OfGroups(backend, weight, group, n_groups).slots(kinds, terms)))
