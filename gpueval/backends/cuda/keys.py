"""From rows to their sorted keys. Unless they are very many, failed checks are read only with the first result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from gpueval.backends.cuda.launch import prepare
from gpueval.backends.cuda.state import State
from gpueval.backends.cuda.templates import Write
from gpueval.backends.cuda.values import INT64, ROWS, Value
from gpueval.backends.keys import Layout, Packing
from gpueval.backends.rows import Array, Program, Rows
from gpueval.checks import BINARY, NOT_NAN

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend

_WRITE = Write()
_LONG_SORT = 1 << 23  # keys, from which a wait costs far less than sorting rows that have failed a check


class SortedKeys(NamedTuple):
    """Keys that ascend within each segment, with what lies beside each. A row of no weight has a key of all ones."""

    layout: Layout
    keys: Array
    weights: Array = None  # float64
    segments: Array = None  # int32
    rows: Array = None  # the int64 number of each key's row


def _place() -> Array:
    """The number of the row that a program is writing."""
    return Value(INT64, (ROWS,), "sink.row")


@dataclass(frozen=True)
class _Keys:
    """A row program over cells, `width` to a row: each one's word; or with no `packing`, its key and any segment."""

    layout: Layout
    packing: Packing | None
    width: int
    class_codes: bool  # is a cell positive where the label is its column?
    segmented: bool
    cells_per_number: int | None  # None where rows need no number

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        row = _place() // self.width if self.width > 1 else _place()
        column = _place() - row * self.width
        label = rows.y_true == column if self.class_codes else xp.codes(rows.names[0], BINARY, rows.y_true)
        xp.require(rows.names[1], NOT_NAN, rows.y_pred)
        key, segment = self.layout.encode(xp, rows.y_pred) | xp.astype(label, self.layout.key), None
        if self.segmented:
            segment = column if rows.group is None else xp.astype(rows.group, xp.int64) * self.width + column
        if self.packing is None:
            return (key,) if segment is None else (key, xp.astype(segment, xp.int32))
        number = None if self.cells_per_number is None else _place() if self.cells_per_number == 1 else row
        return (self.packing.join(xp, segment, key, number),)


@dataclass(frozen=True)
class _Split:
    """A row program over sorted words, whose table holds any weights: the key, and the `wanted` fields beside it."""

    packing: Packing
    wanted: tuple[str, ...]

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        word, packing = rows.y_true, self.packing
        number = packing.number(xp, word)
        weights = None if rows.table is None else xp.wide(xp.lookup(rows.table, number))
        fields = {"weights": weights, "segments": packing.segment(xp, word), "rows": number}
        return packing.key(xp, word), *(fields[name] for name in self.wanted)


@dataclass(frozen=True)
class _SegmentAndPlace:
    """A row program over an order, whose table holds the segments: words that sort it by segment, stably."""

    place_bits: int

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        return (xp.astype(xp.lookup(rows.table, rows.y_true), xp.int64) << self.place_bits | _place(),)

    def split(self, xp: Any, rows: Rows) -> tuple[Array, Array]:
        """A row program over those words, whose table is the order: the segments, and the new order."""
        word = rows.y_true
        return xp.astype(word >> self.place_bits, xp.int32), xp.lookup(rows.table, word & (1 << self.place_bits) - 1)


@dataclass(frozen=True)
class _Weights:
    """A row program over an order of cells, whose table holds the weights."""

    cells_per_weight: int

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        return (xp.wide(xp.lookup(rows.table, rows.y_true // self.cells_per_weight)),)


def sorted_keys(
    backend: CudaBackend, rows: Rows, layout: Layout, state: State, n_segments: int | None, *, numbered: bool = False
) -> SortedKeys:
    """The rows of `Backend.rank`, or with `n_segments` of `rank_groups`, with no mask. Checks report to `state`."""
    xp, driver, width, weight = backend.xp, backend.driver, rows.width, rows.weight
    wanted = ("weights",) * (weight is not None) + ("segments",) * (n_segments is not None) + ("rows",) * numbered
    weights = None if weight is None else weight.reshape(-1)
    n_numbers = rows.y_pred.size if numbered else None if weights is None else weights.size
    cells_per_number = None if n_numbers is None else rows.y_pred.size // n_numbers
    packing = Packing.of(layout, n_segments or 1, n_numbers or 1) if wanted else None
    class_codes = rows.y_true.ndim < rows.y_pred.ndim
    program = _Keys(layout, packing, width, class_codes, n_segments is not None, cells_per_number)
    if rows.y_pred.ndim == 2:
        fields = {name: x for name in ("y_true", "weight", "group") if (x := getattr(rows, name)) is not None}
        views = {
            name: xp.broadcast_to(x if x.ndim == 2 else x[:, None], rows.y_pred.shape) for name, x in fields.items()
        }
        rows = rows._replace(axes=2, **views)
    keys, *segments = _written(backend, program, rows, state, blank=bool(wanted))
    if keys.size >= _LONG_SORT:
        state.read()
    if packing is not None:
        driver.sort(keys)
        keys, *beside = _written(backend, _Split(packing, wanted), Rows(keys, table=weights), state)
        return SortedKeys(layout, keys, **dict(zip(wanted, beside, strict=True)))
    if not wanted:
        driver.sort(keys)
        return SortedKeys(layout, keys)

    # The keys are too long to share a word, so they are argsorted, and their order is then sorted by segment.
    order, segment = driver.argsort(keys), None
    if segments:
        by_segment = _SegmentAndPlace((keys.size - 1).bit_length())
        (words,) = _written(backend, by_segment, Rows(order, table=segments.pop()), state)
        driver.sort(words)
        segment, order = _written(backend, by_segment.split, Rows(words, table=order), state)
        del words
    if cells_per_number and weights is not None:
        (weights,) = _written(backend, _Weights(cells_per_number), Rows(order, table=weights), state)
    return SortedKeys(layout, backend.take(keys, order), weights, segment, order if numbered else None)


def _written(backend: CudaBackend, program: Program, rows: Rows, state: State, *, blank: bool = False) -> list[Array]:
    """Each row's results in its own place. With `blank`, those of an absent or a refused row are all ones."""
    driver = backend.driver
    launch = prepare(driver, _WRITE, program, rows)
    assert launch is not None
    outputs = [backend.xp.empty(launch.rows, dtype=dtype) for dtype, _ in launch.outputs]
    for output in outputs if blank else ():
        output.data.memset_async(0xFF, output.nbytes)
    members = state.faults(launch.checks), state.cursor, launch.rows, 0
    launch.bind(driver, launch.blocks(driver.most_blocks), members, outputs)(rows)
    return outputs
