"""The backend for every array in host memory."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from gpueval.backends.interop import to_numpy
from gpueval.backends.numpy import indexing, sorting, threads
from gpueval.backends.numpy.accumulators import NumpyCounter, NumpyLog, weigh
from gpueval.backends.numpy.factorize import factorize
from gpueval.backends.numpy.keys import sorted_keys
from gpueval.backends.numpy.ops import NumpyOps, greatest, least
from gpueval.backends.numpy.packed import Packed, WeightedPacked
from gpueval.backends.numpy.segments import PackedSegments
from gpueval.backends.ordered import Ordered
from gpueval.backends.portable.backend import FEW_RANGES, Backend
from gpueval.backends.rows import Array, Program, Rows

_KINDS = {"b": "b", "i": "i", "u": "i", "f": "f"}
_PARTS_PER_WAVE = 16
_FEW_BINS = 1 << 12  # of which a table for each span takes little room
_MANY_HALVES = 1 << 16  # from which looking a float16 up is twice as quick as NumPy's conversion


@cache
def _every_half() -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


class NumpyBackend(Backend):
    name = "numpy"
    block_rows = 1 << 18
    block_values = 1 << 18
    sort_values = 1 << 18
    each = staticmethod(threads.each)

    def __init__(self, to_caller: Callable[[np.ndarray], Array] = np.asarray) -> None:
        super().__init__(np, "cpu", NumpyOps())
        self.place, self.to_caller = "host", to_caller

    def __enter__(self) -> Self:
        threads.keep_freed_blocks()
        return self

    def asarray(self, x: Any) -> np.ndarray:
        x = x if type(x) is np.ndarray else to_numpy(x)
        return x if x.dtype.isnative else x.astype(x.dtype.newbyteorder())

    def hand_back(self, x: np.ndarray) -> Array:
        return self.to_caller(x)

    def to_host(self, x: Any) -> np.ndarray:
        return np.asarray(x)

    def kind(self, x: np.ndarray) -> str:
        return _KINDS.get(x.dtype.kind) or ("f" if "float" in x.dtype.name else "?")

    def widen_half(self, x: np.ndarray) -> np.ndarray:
        if x.itemsize >= 4 or x.dtype.kind not in "fV":
            return x
        if x.dtype.kind == "V" and x.itemsize == 2:  # bfloat16 is the top half of a float32
            bits = x.view(np.uint16).astype(np.uint32)
            bits <<= 16
            return bits.view(np.float32)
        if x.size >= _MANY_HALVES and x.dtype == np.float16 and x.flags.c_contiguous:
            return _every_half().take(x.view(np.uint16))
        return x.astype(np.float32)

    def spans(self, n: int) -> list[slice]:
        step = self.block_rows // 2  # a row program makes more calls a block, so it gains more from a long one
        return [slice(start, min(start + step, n)) for start in range(0, n, step)]

    def collect(self, function: Callable[[Any], Any], items: Sequence[Any], most: int) -> tuple[Array, ...]:
        if len(items) <= 2:
            return super().collect(function, items, most)
        # Written into one allocation a wave at a time, so that the parts stay in the cache and reuse their memory.
        joined: tuple[np.ndarray, ...] = ()
        filled, wave_size = 0, _PARTS_PER_WAVE * threads.get_num_threads()

        def store(job: tuple[int, tuple[np.ndarray, ...]]) -> None:
            for out, values in zip(joined, job[1], strict=True):
                out[job[0] : job[0] + len(values)] = values

        for start in range(0, len(items), wave_size):
            jobs = []
            for part in filter(None, self.each(function, items[start : start + wave_size])):
                joined = joined or tuple(np.empty((most, *values.shape[1:]), values.dtype) for values in part)
                jobs.append((filled, part))
                filled += len(part[0])
            self.each(store, jobs)
        return tuple(out[:filled].copy() if 2 * filled < most else out[:filled] for out in joined)

    def counter(self, size: int) -> NumpyCounter:
        return NumpyCounter(self, size)

    def log(self, capacity: int | None = None) -> NumpyLog:
        return NumpyLog(self, capacity)

    def map(self, program: Program, rows: Rows) -> tuple[Array, ...]:
        indices = self.block_indices(rows)
        if len(indices) == 1:
            return self.each(self._run(program, rows), indices)[0]
        return super().map(program, rows)

    def rank(self, rows: Rows, *, integer_mass: bool = False) -> Ordered:
        if (found := sorted_keys(self, rows)) is None:
            return super().rank(rows, integer_mass=integer_mass)
        return Packed(self, found) if found.weight is None else WeightedPacked(self, found, integer_mass)

    def rank_groups(self, rows: Rows, n_groups: int) -> Ordered:
        found = sorted_keys(self, rows, n_groups)
        return super().rank_groups(rows, n_groups) if found is None else PackedSegments(self, found)

    def extent(self, x: np.ndarray) -> tuple[Any, Any]:
        if len(x) <= self.block_rows:
            x = self.widen_half(x)
            return least(x) + 0, greatest(x) + 0  # adding zero turns a bool into an int
        lows, highs = zip(*self.each(lambda span: self.extent(x[span]), self.spans(len(x))), strict=True)
        return (min(lows), max(highs)) if all(low == low for low in lows) else (np.nan, np.nan)

    def argsort(self, keys: np.ndarray) -> np.ndarray:
        if sorting.worth_packing(keys):
            return sorting.argsort(self, keys)
        return keys.argsort(kind="stable")

    def take(self, x: np.ndarray, index: np.ndarray) -> np.ndarray:
        if len(index) <= self.block_rows or not x.flags.c_contiguous:
            return x.take(index, axis=0) if x.flags.c_contiguous else x[index]
        out = np.empty((len(index), *x.shape[1:]), x.dtype)
        self.each(lambda span: x.take(index[span], axis=0, out=out[span], mode="wrap"), self.spans(len(index)))
        return out

    def sort(self, keys: np.ndarray) -> np.ndarray:
        sorting.sort_in_place(keys)
        return keys

    def unsort(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        out = np.empty_like(values)
        self.each(lambda span: out.__setitem__(order[span], values[span]), self.spans(len(order)))
        return out

    def nonzero(self, mask: np.ndarray) -> np.ndarray:
        return mask.nonzero()[0] if len(mask) <= 4 * self.block_rows else indexing.nonzero(mask, self.spans(len(mask)))

    def repeat(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return values.repeat(counts)

    def ranges(self, starts: Any, counts: Any) -> np.ndarray:
        if len(starts) == 1 and counts[0] <= 32 * self.block_rows:  # too few to share among threads
            return np.arange(starts[0], starts[0] + counts[0], dtype=np.int64)
        if len(starts) <= FEW_RANGES and sum(counts) > self.block_rows:
            return indexing.ranges(starts, counts, self.block_rows)
        return super().ranges(starts, counts)

    def factorize(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return factorize(self, self.widen_half(x))

    def cumulative(self, x: np.ndarray) -> np.ndarray:
        if x.dtype.kind != "f" or len(x) <= self.block_rows:
            return x.cumsum()
        out, spans = np.empty(len(x)), self.spans(len(x))
        offsets = np.cumsum(self.each(lambda span: np.cumsum(x[span], out=out[span])[-1], spans))
        self.each(lambda job: np.add(out[job[0]], job[1], out=out[job[0]]), list(zip(spans[1:], offsets, strict=False)))
        return out

    def bincount(self, index: np.ndarray, size: int, weight: Array = None) -> np.ndarray:
        def of_span(span: slice) -> np.ndarray:
            if weight is None:
                return np.bincount(index[span], None, size).astype(np.int64, copy=False)
            return weigh(index[span], weight[span], size).astype(np.float64, copy=False)

        if len(index) > self.block_rows and size <= _FEW_BINS:
            return np.add.reduce(self.each(of_span, self.spans(len(index))))
        if weight is not None and size <= self.block_rows < len(index):  # Subtotals keep rounding from building up.
            return sum(map(of_span, self.spans(len(index))), np.zeros(size))
        return of_span(slice(None))

    def binmax(self, index: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
        out = np.full(size, -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(out, index, values)
        return out
