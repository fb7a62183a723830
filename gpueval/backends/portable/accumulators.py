"""State that batches are added to: counts, totals and a log of rows.

`stage(program, rows)` does the work and returns the commit. A bad value raises `BadValue`: from `stage`, or from
`read` on a backend that `defers`.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.portable.blocks import load_block
from gpueval.backends.portable.ops import Ops
from gpueval.backends.portable.reduction import totals_of_block
from gpueval.backends.rows import Array, Commit, Program, Rows
from gpueval.backends.totals import empty_totals, merge_totals

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend

_MOST_UNMERGED = 256  # Totals are merged in bulk, which is cheaper than one batch at a time.


class Counter:
    """Mass per cell, in float64: exact for counts up to 2**53.

    The program returns a list of (cell, weight) pairs: integer cells known to be in range, and a float64 weight
    that broadcasts against them, or None for 1.
    """

    def __init__(self, backend: Backend, size: int) -> None:
        self.backend, self.size = backend, size
        self.clear()

    def clear(self) -> None:
        self.mass = self.backend.xp.zeros(self.size, dtype=self.backend.xp.float64, device=self.backend.device)

    @np.errstate(all="ignore")
    def stage(self, program: Program, rows: Rows) -> Commit:
        xp, mass = self.backend.xp, self.mass
        for block in self.backend.blocks(rows):
            for cell, weight in program(self.backend.ops, block):
                if weight is not None:
                    weight = xp.reshape(xp.broadcast_to(weight, cell.shape), (-1,))
                mass = mass + xp.astype(self.backend.bincount(xp.reshape(cell, (-1,)), self.size, weight), xp.float64)
        return lambda: setattr(self, "mass", mass)

    def read(self) -> np.ndarray:
        """The masses on the host. The array may be the state itself."""
        return self.backend.to_host(self.mass)


class Totals:
    """Sums, maxima and spreads of terms, laid out as `gpueval.backends.totals` says.

    The program returns (terms, weight): float64 values, one per kind, each of shape (rows, *shape), where `shape`
    is () or (columns,); and a float64 weight that broadcasts against them, or None. A weight per column may be 0.
    """

    def __init__(self, backend: Backend, kinds: tuple[str, ...], shape: tuple[int, ...]) -> None:
        self.backend, self.kinds, self.shape = backend, kinds, shape
        self.parts: list[np.ndarray] = []

    def clear(self) -> None:
        self.parts = []

    @np.errstate(all="ignore")
    def stage(self, program: Program, rows: Rows) -> Commit:
        backend = self.backend
        if len(indices := backend.block_indices(rows)) == 1:
            block = load_block(backend.ops, backend, rows, *indices)
            parts = [self._reduce(program, backend.ops, block)] if block.y_true.shape[0] else []
        else:
            parts = []
            for wave in backend.waves(partial(self._reduce, program), rows):
                self._extend(parts, wave)
        return lambda: self._extend(self.parts, parts)

    def _reduce(self, program: Program, xp: Ops, block: Rows) -> np.ndarray:
        return totals_of_block(self.backend, self.kinds, self.shape, block.y_true.shape[0], *program(xp, block))

    def _extend(self, parts: list[np.ndarray], more: list[np.ndarray]) -> None:
        parts += more
        if len(parts) > _MOST_UNMERGED:
            parts[:] = [merge_totals(self.kinds, parts)]

    def read(self) -> np.ndarray:
        return merge_totals(self.kinds, self.parts) if self.parts else empty_totals(self.kinds, self.shape)


class Log:
    """A copy of each present row's values, in no promised order.

    The program returns a tuple of arrays of shape (rows,) or (rows, columns), alike in every batch. More rows than
    a `capacity` are refused with `over_capacity`.
    """

    def __init__(self, backend: Backend, capacity: int | None) -> None:
        self.backend, self.capacity = backend, capacity
        self.clear()

    def clear(self) -> None:
        self.size = 0
        self.parts: list[tuple[Array, ...]] = []

    def stage(self, program: Program, rows: Rows) -> Commit:
        xp = self.backend.xp
        part = tuple(xp.asarray(values, copy=True) for values in self.backend.map(program, rows))
        size = self._size_with(part[0].shape[0] if part else 0)

        def commit() -> None:
            if size > self.size:
                self.parts.append(part)
                self.size = size

        return commit

    def _size_with(self, added: int) -> int:
        if self.capacity is not None and self.size + added > self.capacity:
            raise over_capacity(self.capacity)
        return self.size + added

    def read(self) -> tuple[Array, ...]:
        """The logged arrays, on the backend; () if there are no rows. They may be views of the state."""
        if len(self.parts) > 1:
            self.parts = [tuple(self.backend.xp.concat(column) for column in zip(*self.parts, strict=True))]
        return self.parts[0] if self.parts else ()


def over_capacity(capacity: int) -> ValueError:
    return ValueError(f"More rows were added than capacity={capacity} allows. Raise it, or leave it unset.")
