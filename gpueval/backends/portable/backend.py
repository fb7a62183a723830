"""Every primitive that touches n-sized data, for any Array API library."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from array_api_compat import is_torch_array

from gpueval.backends.interop import plain_tensor, to_numpy
from gpueval.backends.ordered import Ordered
from gpueval.backends.places import PlaceSum
from gpueval.backends.portable import queries, ranking
from gpueval.backends.portable.accumulators import Counter, Log, Totals
from gpueval.backends.portable.blocks import Index, block_indices, load_block
from gpueval.backends.portable.ops import Ops
from gpueval.backends.rows import Array, Program, Rows

_BLOCKS_PER_WAVE = 256
FEW_RANGES = 8


class HalfBins(NamedTuple):
    scores: np.ndarray  # the float64 value of each bin
    place: Callable[[Any, Array], Array]  # in a row program, `place(xp, rows.y_pred)` is the bin of each score


class Backend:
    """One array library on one device. Use its arrays inside `with backend:`, which selects the caller's stream."""

    name = "portable"
    defers = False  # must `stage` leave bad values for `read` to report, rather than wait for the device?
    block_rows = 1 << 22
    block_values = 1 << 24
    sort_values = 1 << 22  # columns are ranked together until they hold this many scores

    def __init__(self, xp: Any, device: Any, ops: Ops | None = None) -> None:
        self.xp, self.device, self.ops = xp, device, ops or Ops(xp, device)
        self.ops.backend = self
        self.place: Hashable = (xp.__name__, str(device))  # backends with one place can share state

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        return None

    def is_capturing(self) -> bool:
        """Is work being recorded into a CUDA graph, to be replayed later without any Python?"""
        return False

    # Arrays in and out

    def asarray(self, x: Any) -> Array:
        """A caller's array, or a NumPy one, as an array of `xp` on this device."""
        x = plain_tensor(x) if is_torch_array(x) else x
        if type(x).__module__.partition(".")[0] not in self.xp.__name__.split(".") or x.device != self.device:
            host = to_numpy(x)
            if host.dtype.kind in "fV" and host.itemsize < 4:
                host = host.astype(np.float32)
            x = self.xp.asarray(np.array(host, order="C"), device=self.device)
        if str(x.dtype).endswith(("uint16", "uint32", "uint64")):  # torch has almost no operators on these
            x = self.xp.astype(x, self.xp.int64)
            if self.xp.any(x < 0):
                raise ValueError("Unsigned values of 2**63 and above are supported only in host memory.")
        return x

    def hand_back(self, x: Array) -> Array:
        """A result, held on the host or on this backend, in the caller's library and on the caller's device."""
        return self.asarray(x)

    def to_host(self, x: Array) -> np.ndarray:
        return to_numpy(x)

    def kind(self, x: Array) -> str:
        """The dtype's kind: "b" for bool, "i" for integers, "f" for real floats, otherwise "?"."""
        kinds = {"b": "bool", "i": "integral", "f": "real floating"}
        return next((letter for letter, kind in kinds.items() if self.xp.isdtype(x.dtype, kind)), "?")

    def widen_half(self, x: Array) -> Array:
        narrow = self.kind(x) == "f" and self.xp.finfo(x.dtype).bits < 32
        return self.xp.astype(x, self.xp.float32) if narrow else x

    def half_bins(self, x: Array) -> HalfBins | None:
        """A bin for each value of `x`, if it holds 16-bit floats and a stream should count rather than keep them."""
        return None

    # Work in pieces

    def spans(self, n: int) -> list[slice]:
        return [slice(start, min(start + self.block_rows, n)) for start in range(0, n, self.block_rows)]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """`function` of each item, perhaps in parallel, with floating-point warnings off."""
        with np.errstate(all="ignore"):
            return [function(item) for item in items]

    def collect(self, function: Callable[[Any], Any], items: Sequence[Any], most: int) -> tuple[Array, ...]:
        """Join the tuples of arrays that `function` gives for the items: at most `most` rows. Skips empty tuples."""
        parts = [part for part in self.each(function, items) if part]
        return parts[0] if len(parts) == 1 else tuple(self.xp.concat(column) for column in zip(*parts, strict=True))

    def block_indices(self, rows: Rows) -> Sequence[Index | None]:
        most = max(min(self.block_rows, self.block_values // rows.width), 1)
        if rows.axes == 1 and 0 < rows.y_true.shape[0] <= most:
            return (None,)
        return block_indices(rows.shape, most)

    def blocks(self, rows: Rows, indices: Sequence[Index | None] | None = None) -> Iterator[Rows]:
        for index in self.block_indices(rows) if indices is None else indices:
            block = load_block(self.ops, self, rows, index)
            if block.y_true.shape[0]:
                yield block

    def _run(self, program: Program, rows: Rows) -> Callable[[Index | None], Any]:
        def run(index: Index | None) -> Any:
            block = load_block(self.ops, self, rows, index)
            return program(self.ops, block) if block.y_true.shape[0] else ()

        return run

    def waves(self, program: Program, rows: Rows) -> Iterator[list[Any]]:
        """The program's result for each block that has rows, a bounded number at a time."""
        run, indices = self._run(program, rows), self.block_indices(rows)
        for start in range(0, len(indices), _BLOCKS_PER_WAVE):
            yield [result for result in self.each(run, indices[start : start + _BLOCKS_PER_WAVE]) if len(result)]

    # Passes that run a row program

    def counter(self, size: int) -> Counter:
        return Counter(self, size)

    def totals(self, kinds: tuple[str, ...], shape: tuple[int, ...] = ()) -> Totals:
        return Totals(self, kinds, shape)

    def log(self, capacity: int | None = None) -> Log:
        return Log(self, capacity)

    def map(self, program: Program, rows: Rows) -> tuple[Array, ...]:
        """The program's tuple of arrays for the present rows, in order; () if there are none. May alias the input."""
        return self.collect(self._run(program, rows), self.block_indices(rows), int(np.prod(rows.shape)))

    def rank(self, rows: Rows, *, integer_mass: bool = False) -> Ordered:
        """Order the scores `y_pred`, with 0/1 labels `y_true`. `integer_mass` says that the weights are counts."""
        return ranking.rank(self, rows, integer_mass=integer_mass or rows.weight is None)

    def rank_groups(self, rows: Rows, n_groups: int) -> Ordered:
        """As `rank`, within each segment: one for each of the groups 0..n_groups-1, which may be empty.

        If `y_pred` has columns, each group has a segment for each, and the rows need no groups if `n_groups` is 1.
        Then weights are per row or per score, and so are labels: a row's label is the number of its positive column.
        """
        return ranking.rank_groups(self, rows, n_groups)

    def rank_rows(self, rows: Rows, sums: tuple[PlaceSum, ...]) -> Rows:
        """Rank each row's own scores, less any `cells` that are masked or whose relevance `y_true` is `ignore`.

        `y_true` may be a CSR matrix. The result has the table of `places` there, and the rows' weights and groups.
        A backend that `defers` checks nothing, and adds columns for a suspect relevance, score and mask.
        """
        return queries.rank_rows(self, rows, sums)

    def place_sums(self, block: Rows, sums: tuple[PlaceSum, ...]) -> list[Array]:
        """Those sums alone, for a block of checked matrices, whose relevances may be negative if no sum is ideal."""
        return queries.place_sums(self, block, sums)

    # Passes over plain vectors

    def apply(self, function: Callable[..., Array], x: Array, *numbers: int) -> Array:
        """`function(x, *numbers)`, for an int64 vector and a function of operators alone. A GPU makes it one kernel."""
        return function(x, *numbers)

    def extent(self, x: Array) -> tuple[Any, Any]:
        """The least and greatest of a non-empty array, as Python numbers; NaN if it holds one."""
        x = self.ops.comparable(self.widen_half(x))
        least, greatest = self.to_host(self.xp.stack([self.xp.min(x), self.xp.max(x)])).tolist()
        return least, greatest

    def argsort(self, keys: Array) -> Array:
        """The stable ascending order of integers, or of floats with no NaN."""
        return self.xp.argsort(keys, stable=True)

    def take(self, x: Array, index: Array) -> Array:
        """Rows of `x`, for an index known to be in range."""
        return self.xp.take(x, index, axis=0)

    def sort(self, keys: Array) -> Array:
        """Integers, or floats with no NaN, in ascending order. They may be overwritten."""
        return self.xp.sort(keys, stable=False)

    def unsort(self, values: Array, order: Array) -> Array:
        """The vector that has `values[i]` at `order[i]`, where `order` is a permutation."""
        return self.take(values, self.argsort(order))

    def nonzero(self, mask: Array) -> Array:
        """Where a boolean vector is true, as int64."""
        return self.xp.astype(self.xp.nonzero(mask)[0], self.xp.int64, copy=False)

    def repeat(self, values: np.ndarray, counts: np.ndarray) -> Array:
        """Each of the host's `values`, as many times as its count."""
        ends = np.cumsum(counts)
        run = self.xp.searchsorted(self.asarray(ends), self.ranges([0], [int(ends[-1])]), side="right")
        return self.take(self.asarray(values), run)

    def ranges(self, starts: Any, counts: Any) -> Array:
        """`count` consecutive int64 values from each `start`, joined. Both are host sequences."""
        xp = self.xp
        if len(starts) > FEW_RANGES:
            ends = np.cumsum(counts)
            return self.repeat(starts - (ends - counts), np.asarray(counts)) + self.ranges([0], [int(ends[-1])])
        parts = [
            xp.arange(int(start), int(start + count), dtype=xp.int64, device=self.device)
            for start, count in zip(starts, counts, strict=True)
        ]
        return parts[0] if len(parts) == 1 else xp.concat(parts)

    def factorize(self, x: Array) -> tuple[Array, Array]:
        """Integer codes, and the ascending distinct values that they index, which may be on the host already.

        `x` is a vector with no NaN.
        """
        values, codes = self.xp.unique_inverse(self.ops.comparable(self.widen_half(x)))
        order = self.xp.argsort(values)  # the standard does not promise sorted values
        return self.take(self.xp.argsort(order), codes), self.take(values, order)

    def cumulative(self, x: Array) -> Array:
        """Running sums of an int64 or float64 vector, with rounding that does not build up."""
        if self.kind(x) != "f":
            return self._running(x)[1:]
        rounded, lost = self._compensated(x)
        return (rounded + lost)[1:]

    def range_sums(self, x: Array, start: Array, *stops: Array, integer_mass: bool = False) -> list[Array]:
        """For each `stop`, the sums of `x[start:stop]`: accurate even where far greater values come before."""
        if integer_mass:
            parts = [self.xp.astype(self._running(self.xp.astype(x, self.xp.int64)), self.xp.float64)]
        else:
            parts = list(self._compensated(x))
        bases = [self.take(part, start) for part in parts]
        sums = ([self.take(part, stop) - base for part, base in zip(parts, bases, strict=True)] for stop in stops)
        return [sum(pieces[1:], pieces[0]) for pieces in sums]

    def _running(self, x: Array) -> Array:
        return self.xp.cumulative_sum(x, include_initial=True)

    def _compensated(self, x: Array) -> tuple[Array, Array]:
        """Running sums from 0, and the running sums of what their rounding lost."""
        rounded = self._running(x)
        before, after = rounded[:-1], rounded[1:]
        exact = before + x
        took = exact - before
        return rounded, self._running((exact - after) + ((before - (exact - took)) + (x - took)))

    def bincount(self, index: Array, size: int, weight: Array = None) -> Array:
        """How often each of 0..size-1 occurs (int64), or the sum of its float64 weights."""
        xp = self.xp
        order = self.argsort(index)
        edges = self._edges(self.take(index, order), size)
        if weight is None:
            return xp.astype(edges[1:] - edges[:-1], xp.int64)
        # A tree of sums within each bin, so that a huge or non-finite weight cannot touch another bin.
        index, weight, reach = self.take(index, order), self.take(weight, order), 1
        longest = int(xp.max(edges[1:] - edges[:-1])) if size else 0
        while reach < longest:
            added = xp.where(index[reach:] == index[:-reach], weight[:-reach], 0.0)
            weight, reach = xp.concat([weight[:reach], weight[reach:] + added]), reach * 2
        return self._last_in_bins(weight, edges, 0.0)

    def binmax(self, index: Array, size: int, values: Array) -> Array:
        """The greatest float64 value at each of 0..size-1; -inf where there is none."""
        order = self.xp.argsort(values)
        order = self.take(order, self.argsort(self.take(index, order)))
        return self._last_in_bins(self.take(values, order), self._edges(self.take(index, order), size), -np.inf)

    def _edges(self, sorted_index: Array, size: int) -> Array:
        xp = self.xp
        bins = xp.arange(size + 1, dtype=xp.int64, device=self.device)
        return xp.searchsorted(xp.astype(sorted_index, xp.int64, copy=False), bins)

    def _last_in_bins(self, values: Array, edges: Array, empty: float) -> Array:
        xp = self.xp
        padded = xp.concat([xp.full(1, empty, dtype=xp.float64, device=self.device), values])
        return xp.where(edges[1:] > edges[:-1], self.take(padded, edges[1:]), empty)
