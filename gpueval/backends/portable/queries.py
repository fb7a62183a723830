"""Sums over each query's places: from a matrix with a row for each query, or from items that name their query."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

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
_ITEMS_A_PLACE = 8  # With fewer, selecting saves nothing over sorting each row.
_MOST_SLOTS = 512
_LONG_ROW = 1024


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
        xp, depth = self.backend.ops, depths(sums, self.longest)
        parts = {order: self.places(order, depth[order]) for order in depth}
        columns = [xp.wide(self.size), xp.wide(self.relevant)]
        for one in sums:
            totals = [total(one.at(xp, place, depth[one.order])) for place, total in parts[one.order]]
            columns.append(sum(totals[1:], totals[0]) if totals else xp.zeros_like(columns[0]))
        return xp.stack(columns).T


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
            return [places.of_items(backend, self.query, self.size, self.score, self.gain, depth)]
        gain = backend.take(self.gain, self.hits)
        return [places.of_items(backend, self.hit_query, self.relevant, _as_floats(backend, gain), gain, depth)]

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
    def __init__(self, backend: Backend, block: Rows, checked: bool) -> None:
        xp, gain, score = backend.ops, block.y_true, block.y_pred
        self.backend, self.cells, (self.n, self.longest) = backend, block.cells, score.shape
        if self.cells is not None:
            gain = xp.where(self.cells, gain, xp.zeros_like(gain[:1, :1]))
        self.gain, self.score = _as_numbers(backend, gain), _as_floats(backend, score)
        if self.cells is not None:
            self.score = xp.where(self.cells, self.score, -xp.inf)
        if not checked:
            xp.require(block.names[0], RELEVANCE, gain)
            xp.require(block.names[1], NOT_NAN, self.score)

    @once
    def size(self) -> Array:
        xp = self.backend.ops
        if self.cells is None:
            return xp.full(self.n, self.longest, dtype=xp.int64, device=xp.device)
        return self._count(self.cells)

    @once
    def has_gain(self) -> Array:
        return self.gain != 0

    @once
    def relevant(self) -> Array:
        return self._count(self.has_gain)

    def _count(self, chosen: Array) -> Array:
        xp = self.backend.ops
        if isinstance(chosen, np.ndarray) and self.longest >= _LONG_ROW:  # Given an axis, NumPy is far slower.
            return np.array([np.count_nonzero(row) for row in chosen])
        return xp.astype(xp.count_nonzero(chosen, axis=1), xp.int64, copy=False)

    def _items(self, chosen: Array, *matrices: Array) -> list[Array]:
        """The row of each chosen cell, and its value in each of the matrices."""
        backend, xp = self.backend, self.backend.ops
        index = backend.nonzero(xp.reshape(chosen, (-1,)))
        return [index // self.longest, *(backend.take(xp.reshape(x, (-1,)), index) for x in matrices)]

    def _level_with(self, bar: Array) -> Array:
        level = self.score == bar
        return level if self.cells is None else level & self.cells

    def places(self, order: Order, depth: int) -> list[Places]:
        backend, xp = self.backend, self.backend.ops
        if order == "first":
            return [self._first(depth)]
        if self.longest >= _ITEMS_A_PLACE * depth and self.n * self.longest >= _LEAST_TO_SELECT:
            return self._best_by_score(depth) if order == "scores" else self._best_by_gain(depth)
        if order == "ideal":
            best = xp.flip(xp.sort(self.gain, axis=-1, stable=False)[:, self.longest - depth :], axis=-1)
            return [places.in_matrix(backend, depth, tied=1.0, tie_gain=xp.wide(best))]
        if self.cells is None:
            return [places.of_rows(backend, self.score, self.gain, depth)]
        return self._sorted(self.cells, self.score, depth)[0]

    def _first(self, depth: int) -> Places:
        backend, xp = self.backend, self.backend.ops
        query, score = self._items(self.has_gain, self.score)
        best = xp.astype(backend.binmax(query, self.n, xp.wide(score)), score.dtype)
        relevant = backend.bincount(backend.take(query, backend.nonzero(score == backend.take(best, query))), self.n)
        above, tied = self._count(self.score > best[:, None]), self._count(self._level_with(best[:, None]))
        return places.of_first_tie(backend, above, tied, relevant, depth)

    def _floor(self, values: Array, depth: int) -> Array:
        """For each row, a value that at least `depth` of its items reach, and that few more exceed.

        The columns are dealt into slots, and it is the greatest value in the slot that ranks `depth`-th by that.
        """
        xp = self.backend.ops
        slots = max(2 * depth, min(self.longest // _ITEMS_A_PLACE, _MOST_SLOTS))
        dealt = xp.reshape(values[:, : self.longest - self.longest % slots], (self.n, -1, slots))
        return xp.sort(xp.max(dealt, axis=1), axis=-1, stable=False)[:, slots - depth, None]

    def _sorted(self, chosen: Array, by: Array, depth: int) -> tuple[list[Places], Array, Array]:
        """The places of the chosen cells; and how many of those each row has, and how many relevant ones."""
        backend = self.backend
        query, score, gain = self._items(chosen, by, self.gain)
        size = backend.bincount(query, self.n)
        relevant = backend.bincount(backend.take(query, backend.nonzero(gain != 0)), self.n)
        if not backend.ops.any(relevant > 0):
            return [], size, relevant
        return [places.of_items(backend, query, size, _as_floats(backend, score), gain, depth)], size, relevant

    def _best_by_score(self, depth: int) -> list[Places]:
        """The few items above the floor are sorted. Any number may tie with it, so those are only counted."""
        backend, xp, floor = self.backend, self.backend.ops, self._floor(self.score, depth)
        parts, above, relevant_above = self._sorted(self.score > floor, self.score, depth)
        level = self._level_with(floor)
        query, gain = self._items(level & self.has_gain, self.gain)
        if not query.shape[0]:
            return parts
        tied, relevant, total = self._count(level), *(backend.bincount(query, self.n, x) for x in (None, xp.wide(gain)))
        above, tied, relevant, total = (xp.wide(x)[:, None] for x in (above, tied, relevant, total))
        earlier = xp.wide(places.numbers_to(backend, depth)) - above
        inside = xp.wide((earlier >= 0.0) & (earlier < tied))
        known = {"tied": xp.clip(tied, 1.0, None), "tie_gain": total * inside, "tie_relevant": relevant * inside}
        above_it = xp.wide(relevant_above)[:, None]
        return [*parts, places.in_matrix(backend, depth, earlier=earlier, relevant_above=above_it, **known)]

    def _best_by_gain(self, depth: int) -> list[Places]:
        backend, xp, floor = self.backend, self.backend.ops, self._floor(self.gain, depth)
        parts, above, _ = self._sorted(self.gain > floor, self.gain, depth)
        gain = xp.wide(floor) * xp.wide(places.numbers_to(backend, depth) >= above[:, None])
        return [*parts, places.in_matrix(backend, depth, tied=1.0, tie_gain=gain)]


def rank_items(backend: Backend, rows: Rows, n_queries: int, sums: Sequence[PlaceSum]) -> Array:
    """As `Backend.rank_rows`, from checked items in any order whose `group` is their query: 0..n_queries-1."""
    return _Items(backend, rows, n_queries).table(sums)


def rank_rows(backend: Backend, rows: Rows, sums: Sequence[PlaceSum], ignored: int | None, checked: bool) -> Rows:
    xp, (n, width) = backend.ops, rows.y_pred.shape
    most = max(_LARGER_BLOCKS * backend.block_values // width, 1)

    def of_block(index: Index | None) -> tuple[Array, ...]:
        own = rows
        if hasattr(rows.y_true, "indptr"):  # Sparse relevances are dense only a block at a time.
            span = index or (slice(None), ...)
            others = {name: x[span] for name in Rows._fields[1:ROW_ARRAYS] if (x := getattr(rows, name)) is not None}
            own, index = rows._replace(y_true=backend.asarray(rows.y_true[span[0]].toarray()), **others), None
        block = load_block(xp, backend, own, index)
        if not block.y_true.shape[0]:
            return ()
        cells = presence(xp, mask=block.cells, y_true=block.y_true, ignore=ignored)
        table = _Matrix(backend, block._replace(cells=cells), checked).table(sums)
        return tuple(x for x in (table, block.weight, block.group) if x is not None)

    if not (found := list(backend.collect(of_block, [None] if n <= most else block_indices((n,), most), n))):
        return Rows(xp.zeros((0, FIRST_SUM + len(sums)), dtype=xp.float64, device=xp.device))
    table, weight, group = (x if x is None else found.pop(0) for x in (rows.y_true, rows.weight, rows.group))
    return Rows(table, None, weight, group=group)
