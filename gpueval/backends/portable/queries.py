"""Sums over each query's places: from a matrix with a row for each query, or from items that name their query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpueval.backends.places import FIRST_SUM, RELEVANCE, Order, PlaceSum, depths
from gpueval.backends.portable import places
from gpueval.backends.portable.blocks import Index, block_indices, load_block, presence
from gpueval.backends.portable.places import Places
from gpueval.backends.rows import ROW_ARRAYS, Array, Rows
from gpueval.checks import NOT_NAN
from gpueval.once import once

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend

_LARGER_BLOCKS = 4  # A block takes a hundred calls, most of them on the few items that were selected.
_LEAST_TO_SELECT = 1 << 13  # values. Sorting fewer takes less time than the calls that select.
_ITEMS_A_PLACE = 4  # With fewer, selecting saves nothing over sorting each row.
_LEAST_TO_DEAL = 512  # columns
_MOST_SLOTS = 1024
_RARE = 64  # Relevant items are listed if no more than one in this many is.
_FEW_TIED = 16


def _as_floats(backend: Backend, score: Array) -> Array:
    """Floats in the order of the scores."""
    xp = backend.ops
    if backend.kind(score) == "f":
        return xp.comparable(score)
    if max(map(abs, backend.extent(score))) > 2**53:
        score = xp.reshape(backend.factorize(xp.reshape(score, (-1,)))[0], score.shape)
    return xp.astype(score, xp.float64)


def _as_numbers(backend: Backend, gain: Array) -> Array:
    xp = backend.ops
    if backend.kind(gain) == "b":
        return xp.astype(gain, xp.int8)
    return xp.comparable(gain) if backend.kind(gain) == "f" else gain


class _Lists:
    """Checked relevances and scores of some queries."""

    backend: Backend
    longest: int
    size: Array
    relevant: Array

    def places(self, order: Order, depth: int) -> list[Places]:
        """Between them, every place down to `depth` that has a gain."""
        raise NotImplementedError

    def table(self, sums: Sequence[PlaceSum]) -> Array:
        xp = self.backend.ops
        return xp.stack([xp.wide(self.size), xp.wide(self.relevant), *self.sums(sums)]).T

    def sums(self, sums: Sequence[PlaceSum]) -> list[Array]:
        xp, depth = self.backend.ops, depths(sums, self.longest)
        parts = {order: self.places(order, depth[order]) for order in depth}
        columns = []
        for one in sums:
            totals = [total(one.at(xp, place, depth[one.order])) for place, total in parts[one.order]]
            columns.append(sum(totals[1:], totals[0]) if totals else xp.zeros_like(xp.wide(self.size)))
        return columns


class _Items(_Lists):
    def __init__(self, backend: Backend, rows: Rows, n_queries: int) -> None:
        self.backend, self.n, self.query = backend, n_queries, rows.group
        self.gain, self.score = _as_numbers(backend, rows.y_true), _as_floats(backend, rows.y_pred)
        self.hits = backend.nonzero(self.gain > 0)
        self.hit_query, self.longest = backend.take(self.query, self.hits), self.query.shape[0]
        self.size, self.relevant = backend.bincount(self.query, n_queries), backend.bincount(self.hit_query, n_queries)

    def places(self, order: Order, depth: int) -> list[Places]:
        backend = self.backend
        if not self.hits.shape[0]:
            return []
        if order == "first":
            return [self._first(depth)]
        if order == "scores":
            return [self._best_by_score(depth)]
        gain = backend.take(self.gain, self.hits)
        return [places.of_items(backend, self.hit_query, self.relevant, _as_floats(backend, gain), gain, depth)]

    def _best_by_score(self, depth: int) -> Places:
        """Long lists are dealt into slots, and only the items that reach the top of the `depth`-th slot are sorted."""
        backend, xp, slots = self.backend, self.backend.ops, 2 * depth
        query, score, gain, size = self.query, self.score, self.gain, self.size
        if self.longest >= max(_LEAST_TO_SELECT, _ITEMS_A_PLACE * depth * self.n):

            def slot(span: slice) -> tuple[Array]:
                return (query[span] * slots + places.numbers_to(backend, span.stop - span.start) % slots,)

            (dealt,) = backend.collect(slot, backend.spans(self.longest), self.longest)
            tops = xp.reshape(backend.binmax(dealt, self.n * slots, xp.wide(score)), (self.n, slots))
            floor = xp.astype(xp.sort(tops, axis=-1, stable=False)[:, -depth], score.dtype)
            index = backend.nonzero(score >= backend.take(floor, query))
            query, score, gain = (backend.take(x, index) for x in (query, score, gain))
            size = backend.bincount(query, self.n)
        return places.of_items(backend, query, size, score, gain, depth)

    def _first(self, depth: int) -> Places:
        backend, xp, take = self.backend, self.backend.ops, self.backend.take
        hit_score = take(self.score, self.hits)
        best = xp.astype(backend.binmax(self.hit_query, self.n, xp.wide(hit_score)), self.score.dtype)

        def cells(span: slice) -> tuple[Array]:
            """Three cells for each query: below its best relevant item, level with it, and above it."""
            query, score = self.query[span], self.score[span]
            bar = take(best, query)
            return (3 * query + (xp.astype(score >= bar, xp.int8) + xp.astype(score > bar, xp.int8)),)

        counts = backend.bincount(backend.collect(cells, backend.spans(self.longest), self.longest)[0], 3 * self.n)
        hits = take(self.hit_query, backend.nonzero(hit_score == take(best, self.hit_query)))
        return places.of_first_tie(backend, counts[2::3], counts[1::3], backend.bincount(hits, self.n), depth)


class _Matrix(_Lists):
    """Most of its time goes to passes over the whole block, so what is rare is listed once and used from the list."""

    def __init__(self, backend: Backend, block: Rows) -> None:
        xp, gain, score = backend.ops, block.y_true, block.y_pred
        self.backend, self.cells, self.names, (self.n, self.longest) = backend, block.cells, block.names, score.shape
        self.gain, self.score = _as_numbers(backend, gain), _as_floats(backend, score)
        if self.cells is not None:
            self.gain = xp.where(self.cells, self.gain, xp.zeros_like(self.gain[:1, :1]))
            self.score = xp.where(self.cells, self.score, -xp.inf)

    def table(self, sums: Sequence[PlaceSum]) -> Array:
        """Unlike `sums`, this checks the values. Where items are selected, that pass checks the scores."""
        gains = self.gain if self.hits is None else self._at(self.hits, self.gain)
        self.backend.ops.require(self.names[0], RELEVANCE, gains)
        if not self._selects(depths(sums, self.longest).get("scores", self.longest)):
            self.backend.ops.require(self.names[1], NOT_NAN, self.score)
        return super().table(sums)

    @once
    def has_gain(self) -> Array:
        return self.gain != 0

    @once
    def hits(self) -> Array:
        """The relevant cells, if they are rare."""
        return self._listed(self.has_gain, self.longest // _RARE)

    @once
    def size(self) -> Array:
        xp = self.backend.ops
        if self.cells is None:
            return xp.full(self.n, self.longest, dtype=xp.int64, device=xp.device)
        return self._count(self.cells)

    @once
    def relevant(self) -> Array:
        return self._count(self.has_gain) if self.hits is None else self._in_rows(self.hits)

    # Cells, as booleans and as lists of their numbers

    def _count(self, chosen: Array) -> Array:
        xp = self.backend.ops
        return xp.astype(xp.count_nonzero(chosen, axis=1), xp.int64, copy=False)

    def _list(self, chosen: Array) -> Array:
        return self.backend.nonzero(self.backend.ops.reshape(chosen, (-1,)))

    def _listed(self, chosen: Array, most: int) -> Array:
        """The list, unless it would be longer than `most` for each row."""
        return self._list(chosen) if most and self.backend.ops.count_nonzero(chosen) <= most * self.n else None

    def _at(self, index: Array, matrix: Array) -> Array:
        return self.backend.take(self.backend.ops.reshape(matrix, (-1,)), index)

    def _in_rows(self, index: Array, values: Array = None) -> Array:
        return self.backend.bincount(index // self.longest, self.n, values)

    def _present(self, chosen: Array) -> Array:
        return chosen if self.cells is None else chosen & self.cells

    def _hits_among(self, chosen: Array) -> Array:
        if self.hits is None:
            return self._list(chosen & self.has_gain)
        return self.backend.take(self.hits, self.backend.nonzero(self._at(self.hits, chosen)))

    # Places

    def _selects(self, depth: int) -> bool:
        return self.longest >= _ITEMS_A_PLACE * depth and self.n * self.longest >= _LEAST_TO_SELECT

    def places(self, order: Order, depth: int) -> list[Places]:
        if order == "first":
            return [self._first(depth)]
        if order == "ideal":
            return self._best_by_gain(depth)
        if self._selects(depth):
            return self._best_by_score(depth)
        if self.cells is None:
            return [places.of_rows(self.backend, self.score, self.gain, depth)]
        return self._sorted(self._list(self.cells), self.score, depth)

    def _first(self, depth: int) -> Places:
        backend, xp = self.backend, self.backend.ops
        hits = self._list(self.has_gain) if self.hits is None else self.hits
        best = backend.binmax(hits // self.longest, self.n, xp.wide(self._at(hits, self.score)))
        best = xp.astype(best, self.score.dtype)[:, None]
        above, level = self._count(self.score > best), self._present(self.score == best)
        return places.of_first_tie(backend, above, self._count(level), self._in_rows(self._hits_among(level)), depth)

    def _tops(self, values: Array, depth: int) -> Array:
        """Ascending values from each row, whose `depth`-th greatest few other items exceed. A NaN is among them.

        A long row is dealt into slots, and only each slot's greatest is sorted.
        """
        xp = self.backend.ops
        slots = max(4 * depth, min(self.longest // _ITEMS_A_PLACE, _MOST_SLOTS))
        if self.longest >= max(_LEAST_TO_DEAL, 2 * slots):
            even = self.longest - self.longest % slots
            dealt = xp.max(xp.reshape(values[:, :even], (self.n, -1, slots)), axis=1)
            values = xp.concat([dealt, values[:, even:]], axis=1)
        return xp.sort(values, axis=-1, stable=False)

    def _sorted(self, index: Array, by: Array, depth: int) -> list[Places]:
        """The places of the listed cells."""
        if not index.shape[0]:
            return []
        backend, xp, size = self.backend, self.backend.ops, self._in_rows(index)
        score, gain = _as_floats(backend, self._at(index, by)), self._at(index, self.gain)
        if int(xp.max(size)) * self.n == index.shape[0]:
            score, gain = (xp.reshape(x, (self.n, -1)) for x in (score, gain))
            return [places.of_rows(backend, score, gain, min(depth, score.shape[1]))]
        return [places.of_items(backend, index // self.longest, size, score, gain, depth)]

    def _best_by_score(self, depth: int) -> list[Places]:
        """The items that reach a floor are sorted. If many tie with it, those are only counted."""
        backend, xp, tops = self.backend, self.backend.ops, self._tops(self.score, depth)
        xp.require(self.names[1], NOT_NAN, tops)
        floor = tops[:, -depth, None]
        if (index := self._listed(self._present(self.score >= floor), 2 * depth + _FEW_TIED)) is not None:
            return self._sorted(index, self.score, depth)
        higher, level = self._list(self.score > floor), self._present(self.score == floor)
        hits, is_hit = self._hits_among(level), xp.wide(self._at(higher, self.has_gain))
        counts = self._in_rows(higher), self._in_rows(higher, is_hit), self._count(level), self._in_rows(hits)
        gain = self._in_rows(hits, xp.wide(self._at(hits, self.gain)))
        return [*self._sorted(higher, self.score, depth), places.of_last_tie(backend, *counts, gain, depth)]

    def _best_by_gain(self, depth: int) -> list[Places]:
        backend, xp = self.backend, self.backend.ops
        if self.longest >= _LEAST_TO_DEAL and self.hits is not None:
            return self._sorted(self.hits, self.gain, depth)
        tops = self._tops(self.gain, depth)
        if tops.shape == self.gain.shape:
            best = xp.flip(tops[:, self.longest - depth :], axis=-1)
            return [places.in_matrix(backend, depth, gain=xp.wide(best))]
        higher = self._list(self.gain > (floor := tops[:, -depth, None]))
        gain = xp.wide(floor) * xp.wide(places.numbers_to(backend, depth) >= self._in_rows(higher)[:, None])
        return [*self._sorted(higher, self.gain, depth), places.in_matrix(backend, depth, gain=gain)]


def rank_items(backend: Backend, rows: Rows, n_queries: int, sums: Sequence[PlaceSum]) -> Array:
    """As `Backend.rank_rows`, from checked items in any order whose `group` is their query: 0..n_queries-1."""
    return _Items(backend, rows, n_queries).table(sums)


def place_sums(backend: Backend, block: Rows, sums: Sequence[PlaceSum]) -> list[Array]:
    return _Matrix(backend, block).sums(sums)


def rank_rows(backend: Backend, rows: Rows, sums: Sequence[PlaceSum]) -> Rows:
    xp, (n, width) = backend.ops, rows.y_pred.shape
    most = max(_LARGER_BLOCKS * backend.block_values // width, 1)

    def of_block(index: Index | None) -> tuple[Array, ...]:
        own = rows._replace(ignore=None)
        if hasattr(rows.y_true, "indptr"):  # Sparse relevances are dense only a block at a time.
            span = index or (slice(None), ...)
            others = {name: x[span] for name in Rows._fields[1:ROW_ARRAYS] if (x := getattr(rows, name)) is not None}
            own, index = own._replace(y_true=backend.asarray(rows.y_true[span[0]].toarray()), **others), None
        block = load_block(xp, backend, own, index)
        if not block.y_true.shape[0]:
            return ()
        cells = presence(xp, mask=block.cells, y_true=block.y_true, ignore=rows.ignore)
        table = _Matrix(backend, block._replace(cells=cells)).table(sums)
        return tuple(x for x in (table, block.weight, block.group) if x is not None)

    if not (found := list(backend.collect(of_block, [None] if n <= most else block_indices((n,), most), n))):
        return Rows(xp.zeros((0, FIRST_SUM + len(sums)), dtype=xp.float64, device=xp.device))
    table, weight, group = (x if x is None else found.pop(0) for x in (rows.y_true, rows.weight, rows.group))
    return Rows(table, None, weight, group=group)
