"""The primitives that a GPU does its own way. The rest are the portable ones, on CuPy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpueval.backends.cuda.accumulators import CudaCounter, CudaLog, CudaTotals
from gpueval.backends.cuda.launch import prepare
from gpueval.backends.cuda.queries import rank_rows
from gpueval.backends.cuda.ranking import rank_keys
from gpueval.backends.cuda.sources import BLOCK, assemble
from gpueval.backends.cuda.state import State
from gpueval.backends.cuda.templates import Write
from gpueval.backends.cuda.tracer import Tracer, comparable_dtype
from gpueval.backends.interop import is_8_bit_float, to_numpy
from gpueval.backends.ordered import Ordered
from gpueval.backends.places import FIRST_SUM, PlaceSum
from gpueval.backends.portable.backend import Backend, HalfBins
from gpueval.backends.portable.ops import Ops
from gpueval.backends.rows import Array, Program, Rows

if TYPE_CHECKING:
    from gpueval.backends.cuda.driver import Driver

_KINDS = {"b": "b", "i": "i", "u": "i", "f": "f"}
_WRITE_AND_FLAG = Write(flag_present=True)
_MOST_COUNTS_TO_READ = 1 << 18


class CudaOps(Ops):
    """For programs that run unfused. CuPy's own conversions and comparisons take float32 subnormals for zero."""

    def __init__(self, backend: CudaBackend) -> None:
        super().__init__(backend.driver.xp, backend.driver.device)
        self.backend = backend

    def wide(self, x: Array) -> Array:
        narrow = self.backend.kind(x) == "f" and x.itemsize < 8
        return self.backend.elementwise(_wide, x) if narrow else super().wide(x)

    def comparable(self, x: Array) -> Array:
        return self.wide(x) if self.backend.kind(x) == "f" else x.astype(comparable_dtype(x.dtype), copy=False)

    def best(self, argument: str, scores: Array) -> Array:
        return super().best(argument, self.comparable(scores))


class CudaBackend(Backend):
    name = "cuda"
    defers = True
    block_rows = 1 << 24
    block_values = 1 << 26
    sort_values = 1 << 27

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        super().__init__(driver.xp, driver.device, CudaOps(self))
        self.place = ("cuda", driver.number)

    def __enter__(self) -> Self:
        self.driver.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self.driver.__exit__()

    def is_capturing(self) -> bool:
        return self.driver.is_capturing()

    # Arrays in and out

    def asarray(self, x: Any) -> Array:
        driver = self.driver
        if not driver.is_current():
            with driver:
                return self.asarray(x)
        if (array := driver.borrow(x)) is not None:
            return array
        host = to_numpy(x)
        if is_8_bit_float(host.dtype):
            host = host.astype(np.float32)
        return driver.upload(np.asarray(host, host.dtype.newbyteorder("=") if not host.dtype.isnative else None, "C"))

    def hand_back(self, x: Array) -> Array:
        with self.driver as driver:
            if (array := driver.borrow(x)) is not None:
                return driver.hand_back(array)
            host = to_numpy(x)
            return driver.hand_back(host) if host.dtype.kind in "biuf" else host

    def to_host(self, x: Array) -> np.ndarray:
        with self.driver as driver:
            return to_numpy(x) if (array := driver.borrow(x)) is None else driver.download(array)

    def kind(self, x: Array) -> str:
        return _KINDS.get(x.dtype.kind) or ("f" if x.dtype.type.__name__ == "bfloat16" else "?")

    def widen_half(self, x: Array) -> Array:
        return self.elementwise(_as_loaded, x) if x.itemsize == 2 and self.kind(x) == "f" else x

    def half_bins(self, x: Array) -> HalfBins | None:
        return _half_bins(x.dtype) if x.itemsize == 2 and self.kind(x) == "f" else None

    # Passes that run a row program

    def counter(self, size: int) -> CudaCounter:
        return CudaCounter(self, size)

    def totals(self, kinds: tuple[str, ...], shape: tuple[int, ...] = ()) -> CudaTotals:
        return CudaTotals(self, kinds, shape)

    def log(self, capacity: int | None = None) -> CudaLog:
        return CudaLog(self, capacity)

    def map(self, program: Program, rows: Rows) -> tuple[Array, ...]:
        if 0 in rows.y_true.shape:
            return ()
        sparse = rows.mask is not None or rows.weight is not None or rows.ignore is not None
        with self.driver as driver:
            launch = prepare(driver, _WRITE_AND_FLAG, program, rows)
            if launch is None:
                return super().map(program, rows)
            state = State(driver, 0) if launch.checks else None
            faults, cursor = (state.faults(launch.checks), state.cursor) if state else (None, None)
            if state and faults is None:
                return super().map(program, rows)
            outputs = [self.xp.empty((launch.rows, *shape), dtype=dtype) for dtype, shape in launch.outputs]
            if sparse:
                outputs[-1].fill(0)
            launch.bind(driver, launch.blocks(driver.most_blocks), (faults, cursor, launch.rows, 0), outputs)(rows)
            if state:
                state.read()  # raises if a check has failed
            if sparse:
                kept = self.xp.nonzero(outputs.pop())[0]
                if kept.shape[0] < launch.rows:
                    return tuple(self.take(output, kept) for output in outputs) if kept.shape[0] else ()
            return tuple(outputs)

    def elementwise(self, program: Program, x: Array) -> Array:
        """A program's one result for each element of `x`, in its shape."""
        if not x.size:
            return self.elementwise(program, self.xp.zeros(1, dtype=x.dtype))[:0].reshape(x.shape)
        return self.map(program, Rows(x, axes=x.ndim) if x.ndim else Rows(x.reshape(1)))[0].reshape(x.shape)

    def apply(self, function: Callable[..., Array], x: Array, *numbers: int) -> Array:
        # As constants of the program, each new set of numbers would be traced again.
        return self.map(_Applied(function), Rows(x, table=self.asarray(np.array(numbers, np.int64))))[0]

    def rank(self, rows: Rows, *, integer_mass: bool = False) -> Ordered:
        with self:
            return rank_keys(self, rows, None, integer_mass) or super().rank(rows, integer_mass=integer_mass)

    def rank_groups(self, rows: Rows, n_groups: int) -> Ordered:
        with self:
            return rank_keys(self, rows, n_groups) or super().rank_groups(rows, n_groups)

    def rank_rows(self, rows: Rows, sums: tuple[PlaceSum, ...]) -> Rows:
        with self:
            return rank_rows(self, rows, sums)

    def place_sums(self, block: Rows, sums: tuple[PlaceSum, ...]) -> list[Array]:
        return list(self.rank_rows(block, sums).y_true.T[FIRST_SUM : FIRST_SUM + len(sums)])

    # Passes over plain vectors

    def extent(self, x: Array) -> tuple[Any, Any]:
        totals = self.totals(("max", "max"))
        totals.stage(_both_ends, Rows(x, axes=x.ndim))()
        negated_least, greatest = totals.read()[2:].tolist()
        if self.kind(x) == "f":
            return 0.0 - negated_least, greatest
        if max(negated_least, greatest) >= 2**53:  # float64 may have rounded them
            return int(x.min()), int(x.max())
        return -int(negated_least), int(greatest)

    def argsort(self, keys: Array) -> Array:
        return self.driver.argsort(self.elementwise(_as_ordered_integers, keys) if self.kind(keys) == "f" else keys)

    def sort(self, keys: Array) -> Array:
        keys = self.xp.ascontiguousarray(keys)
        self.driver.sort(keys)
        return keys

    def unsort(self, values: Array, order: Array) -> Array:
        unsorted = self.xp.empty(values.shape, dtype=values.dtype)
        unsorted[order] = values
        return unsorted

    def take(self, x: Array, index: Array) -> Array:
        if x.dtype.kind == "V":  # CuPy has few kernels for bfloat16
            return super().take(x.view(np.uint16), index).view(x.dtype)
        return super().take(x, index)

    def factorize(self, x: Array) -> tuple[Array, Array]:
        xp, n = self.xp, x.shape[0]
        if n and self.kind(x) != "f":
            low, high = self.extent(x)
            if high - low <= n and high < 2**63:  # a table of the values seen needs no sort
                shifted = x.astype(np.int64, copy=False) - low if low else x.astype(np.int64, copy=False)
                counter = self.counter(high - low + 1)
                counter.stage(_cell_and_weight, Rows(shifted))()
                # A short table is read whole, which spares the launches and the wait of `nonzero`.
                seen = (counter.read() if counter.size <= _MOST_COUNTS_TO_READ else counter.mass) > 0
                values = seen.nonzero()[0] + low
                if values.shape != seen.shape:
                    shifted = self.take(self.asarray(seen.cumsum() - 1), shifted)
                return shifted, values.astype(comparable_dtype(x.dtype), copy=False)
        order = self.argsort(x)
        ordered, starts = self.ops.comparable(self.take(x, order)), xp.ones(n, dtype=bool)
        starts[1:] = ordered[1:] != ordered[:-1]
        return self.unsort(self.cumulative(starts.astype(np.int64)) - 1, order), ordered[starts]

    def cumulative(self, x: Array) -> Array:
        return super().cumulative(x) if self.kind(x) == "f" else x.cumsum()

    def _running(self, x: Array) -> Array:
        return self.xp.concat([self.xp.zeros(1, dtype=x.dtype), x.cumsum()])  # given an axis, CuPy does not use CUB

    def bincount(self, index: Array, size: int, weight: Array = None) -> Array:
        counter = self.counter(size)
        counter.stage(_cell_and_weight, Rows(index, weight))()
        return counter.mass.astype(np.int64) if weight is None else counter.mass

    def binmax(self, index: Array, size: int, values: Array) -> Array:
        xp, driver, n, size = self.xp, self.driver, index.shape[0], int(size)
        keys, greatest = xp.zeros(size, dtype=np.uint64), xp.empty(size, dtype=np.float64)
        index, values = xp.ascontiguousarray(index, dtype=np.int64), xp.ascontiguousarray(self.ops.wide(values))
        passes = {"raise_bins": (n, (index, values, n, keys, size)), "read_bins": (size, (keys, size, greatest))}
        for name, (length, arguments) in passes.items():
            kernel = driver.kernel(assemble("", "binmax.cu"), name)
            driver.launch(kernel, min(length // BLOCK + 1, driver.most_blocks), arguments)
        return greatest


@dataclass(frozen=True)
class _Applied:
    """The row program of `CudaBackend.apply`."""

    function: Callable[..., Array]

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        x, count = rows.y_true, rows.table.shape[0]
        return (self.function(x, *[xp.lookup(rows.table, xp.full_like(x, place)) for place in range(count)]),)


@cache
def _half_bins(dtype: np.dtype) -> HalfBins:
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << 16, dtype=np.uint16).view(dtype).astype(np.float64)
    values.flags.writeable = False
    return HalfBins(values, Tracer.half_bits)


def _as_loaded(xp: Any, rows: Rows) -> tuple[Array]:
    return (rows.y_true,)


def _wide(xp: Any, rows: Rows) -> tuple[Array]:
    return (xp.wide(rows.y_true),)


def _as_ordered_integers(xp: Any, rows: Rows) -> tuple[Array]:
    x = rows.y_true
    size = xp.bits(x) & (2 ** (8 * x.dtype.itemsize - 1) - 1)
    return (xp.astype(xp.where(x < 0, -size, size), f"i{x.dtype.itemsize}"),)


def _both_ends(xp: Any, rows: Rows) -> tuple[list[Array], None]:
    return [-xp.wide(rows.y_true), xp.wide(rows.y_true)], None


def _cell_and_weight(xp: Any, rows: Rows) -> list[tuple[Array, Array]]:
    return [(rows.y_true, rows.y_pred)]
