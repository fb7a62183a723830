"""Counts and logs that are updated in place."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from gpueval.backends.numpy.ops import greatest, least
from gpueval.backends.numpy.threads import each, get_num_threads
from gpueval.backends.portable.accumulators import Counter, Log
from gpueval.backends.portable.blocks import Index, load_block
from gpueval.backends.rows import Commit, Program, Rows

_MOST_CELLS_PER_THREAD = 1 << 21
_MANY = 1 << 12  # values, from which it pays to choose a way of counting them
_LANES, _MOST_IN_LANES = 4, 1 << 18  # the sums that `weigh` keeps for each cell; and the rows, which are a block's
_FEW_BYTES = 8  # Comparing so many bytes for each value takes less time than scattering it.


def _count_into(mass: np.ndarray, cell: np.ndarray) -> None:
    """Add 1 at each of many cells. A scatter is slow and holds the GIL, so it is avoided or shortened if it can be."""
    low, high = least(cell), greatest(cell)
    if (high - low) * cell.itemsize <= _FEW_BYTES:
        counts = [np.count_nonzero(cell == value) for value in range(low, high)]
        mass[low : high + 1] += [*counts, len(cell) - sum(counts)]
    elif cell.itemsize == 1 and len(cell) > 512 * high:  # Two neighbouring bytes are counted as one number.
        even = len(cell) - len(cell) % 2
        table = _counts(cell[:even].view(np.uint16), 256 * (high + 1)).reshape(-1, 256)[:, : high + 1]
        mass[: high + 1] += table.sum(axis=0) + table.sum(axis=1)
        mass[cell[even:]] += 1
    else:
        mass[: high + 1] += _counts(cell, high + 1)


def _counts(cell: np.ndarray, size: int) -> np.ndarray:
    """In integers, because adding floats to the same cell again and again takes four times as long."""
    counts = np.zeros(size, np.int64)
    np.add.at(counts, cell.astype(np.intp, copy=False), 1)
    return counts


def weigh(cell: np.ndarray, weight: np.ndarray, size: int) -> np.ndarray:
    """Each cell's sum of weights. Rows take turns among several sums, so that none waits for the previous row's."""
    if not (_MANY <= len(cell) <= _MOST_IN_LANES and size * _LANES <= 256):
        return np.bincount(cell, weight, size)
    spread = cell.astype(np.uint8, copy=False) * np.uint8(_LANES) + _lanes()[: len(cell)]
    return np.bincount(spread, weight, size * _LANES).reshape(size, _LANES).sum(axis=1)


@cache
def _lanes() -> np.ndarray:
    return np.resize(np.arange(_LANES, dtype=np.uint8), _MOST_IN_LANES)


def _scatter(mass: np.ndarray, pairs: Sequence[tuple[np.ndarray, np.ndarray | None]]) -> None:
    for cell, weight in pairs:
        if cell.ndim > 1:
            cell, weight = cell.ravel(), None if weight is None else np.broadcast_to(weight, cell.shape).ravel()
        if weight is None and cell.size >= _MANY and cell.size >= 8 * mass.size:
            _count_into(mass, np.ascontiguousarray(cell))
        elif weight is None:
            np.add.at(mass, cell, 1.0)
        elif mass.size <= cell.size:  # A subtotal for each block keeps rounding from building up.
            mass += weigh(cell, weight, mass.size)
        else:
            np.add.at(mass, cell, weight)


class NumpyCounter(Counter):
    def clear(self) -> None:
        self.mass = np.zeros(self.size)

    @np.errstate(all="ignore")
    def stage(self, program: Program, rows: Rows) -> Commit:
        backend, indices = self.backend, self.backend.block_indices(rows)
        if len(indices) <= 1:
            block = load_block(backend.ops, backend, rows, *indices) if indices else None
            pairs = program(backend.ops, block) if block and len(block.y_true) else ()
            return lambda: _scatter(self.mass, pairs)

        def count(share: Sequence[Index | None]) -> np.ndarray:
            mass = np.zeros(self.size)
            for block in backend.blocks(rows, share):
                _scatter(mass, program(backend.ops, block))
            return mass

        # Each thread takes the same blocks on every run, so that weighted sums repeat to the last bit.
        shares = min(get_num_threads(), len(indices) // 2) if self.size <= _MOST_CELLS_PER_THREAD else 1
        masses = each(count, [indices[start::shares] for start in range(shares)], least=2)

        def commit() -> None:
            for mass in masses:
                self.mass += mass

        return commit

    def read(self) -> np.ndarray:
        return self.mass


class NumpyLog(Log):
    def clear(self) -> None:
        self.size = 0
        self.buffers: tuple[np.ndarray, ...] = ()

    def stage(self, program: Program, rows: Rows) -> Commit:
        part = self.backend.map(program, rows)
        size = self._size_with(len(part[0]) if part else 0)
        if part and (not self.buffers or size > len(self.buffers[0])):
            room = self.capacity or 4 * size  # Pages that are never written take no memory.
            grown = tuple(np.empty((room, *values.shape[1:]), values.dtype) for values in part)
            for new, old in zip(grown, self.read(), strict=False):
                new[: self.size] = old
            self.buffers = grown
        for buffer, values in zip(self.buffers, part, strict=False):
            buffer[self.size : size] = values  # These rows are not in the log until the commit raises its size.
        return lambda: setattr(self, "size", size)

    def read(self) -> tuple[np.ndarray, ...]:
        return tuple(buffer[: self.size] for buffer in self.buffers) if self.size else ()
