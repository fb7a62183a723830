"""Places of ranked lists, from items that are in order or from counts of items."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.backends.places import Place
from gpueval.backends.rows import Array
from gpueval.once import once

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend


class Places(NamedTuple):
    """Some places of each query, and what adds up a value at each into one for each query."""

    place: Place
    total: Callable[[Array], Array]


def numbers_to(backend: Backend, n: int) -> Array:
    return backend.xp.arange(n, dtype=backend.xp.int64, device=backend.device)


def _mark_ties(backend: Backend, changes: Array) -> Array:
    """Each item's tie as a number, from where an item differs from the one before; None if no items tie."""
    xp = backend.ops
    if xp.count_nonzero(changes) == math.prod(changes.shape):
        return None
    edge = xp.ones((*changes.shape[:-1], 1), dtype=xp.bool, device=xp.device)
    return backend.cumulative(xp.astype(xp.reshape(xp.concat([edge, changes], axis=-1), (-1,)), xp.int64)) - 1


class _InOrder(Place):
    """Lists end to end, each best first. The places are the items at `index`, whose lists begin at `start`."""

    def __init__(self, backend: Backend, gains: Array, ties: Array, **known: Array) -> None:
        super().__init__(**known)
        self.backend, self.xp, self.gains, self.ties = backend, backend.ops, gains, ties

    start: Array

    @once
    def index(self) -> Array:
        return self.start + self.xp.astype(self.rank, self.xp.int64) - 1

    @once
    def _tie(self) -> Array:
        return self.xp.lookup(self.ties, self.index)

    @once
    def _sizes(self) -> Array:
        return self.backend.bincount(self.ties, int(self.ties[-1]) + 1)

    @once
    def _tie_start(self) -> Array:
        if self.ties is None:
            return self.index
        return self.xp.lookup(self.backend.cumulative(self._sizes) - self._sizes, self._tie)

    def _in_tie(self, values: Array) -> Array:
        if self.ties is None:
            return self.xp.wide(self.xp.lookup(values, self.index))
        return self.xp.lookup(self.backend.bincount(self.ties, self._sizes.shape[0], self.xp.wide(values)), self._tie)

    @once
    def tied(self) -> Array:
        if self.ties is None:
            return self.xp.ones_like(self.rank)
        return self.xp.lookup(self.xp.wide(self._sizes), self._tie)

    @once
    def earlier(self) -> Array:
        return self.xp.wide(self.index - self._tie_start)

    @once
    def tie_gain(self) -> Array:
        return self._in_tie(self.gains)

    @once
    def tie_relevant(self) -> Array:
        return self._in_tie(self.gains > 0)

    @once
    def relevant_above(self) -> Array:
        xp = self.xp
        is_relevant = xp.astype(self.gains > 0, xp.int64)
        before = self.backend.cumulative(is_relevant) - is_relevant
        return xp.wide(xp.lookup(before, self._tie_start) - xp.lookup(before, self.start))


def in_matrix(backend: Backend, depth: int, **known: Array) -> Places:
    """The first `depth` places of every query, of which `known` has the rest."""
    return Places(Place(rank=_ranks(backend, depth), **known), lambda values: backend.ops.sum(values, axis=-1))


def _ranks(backend: Backend, depth: int) -> Array:
    return backend.xp.arange(1, depth + 1, dtype=backend.xp.float64, device=backend.device)


def of_rows(backend: Backend, score: Array, gain: Array, depth: int) -> Places:
    """By sorting each whole row of a matrix."""
    xp, (n, width) = backend.ops, score.shape
    start = xp.arange(0, n * width, width, dtype=xp.int64, device=xp.device)[:, None]
    order = xp.argsort(-score, axis=-1, stable=False) + start
    score, gain = xp.lookup(xp.reshape(score, (-1,)), order), xp.lookup(xp.reshape(gain, (-1,)), order)
    ties = _mark_ties(backend, score[:, 1:] != score[:, :-1])
    known = {"gain": xp.wide(gain[:, :depth])} if ties is None else {"_tie": xp.reshape(ties, (n, width))[:, :depth]}
    place = _InOrder(backend, xp.reshape(gain, (-1,)), ties, rank=_ranks(backend, depth), start=start, **known)
    return Places(place, lambda values: xp.sum(values, axis=-1))


def _best_first(backend: Backend, query: Array, score: Array) -> Array:
    """The order of items by query, and then by descending score."""
    if isinstance(score, np.ndarray) and score.dtype == np.float32:  # Both fit in one key, which saves a sort.
        bits = (0 - score).view(np.int32)  # Unlike negation, this gives one zero for both signs.
        return backend.argsort((query << 32) + (bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    order = backend.argsort(-score)
    return backend.take(order, backend.argsort(backend.take(query, order)))


def of_items(backend: Backend, query: Array, size: Array, score: Array, gain: Array, depth: int) -> Places:
    """By sorting items that come in any order. `size` is how many each query has, and there is at least one item."""
    xp, take = backend.ops, backend.take
    order = _best_first(backend, query, score)
    score, gain, query = take(score, order), take(gain, order), take(query, order)
    ties = _mark_ties(backend, (score[1:] != score[:-1]) | (query[1:] != query[:-1]))
    index = backend.nonzero(gain != 0)
    if ties is not None:
        index = backend.nonzero(take(backend.bincount(take(ties, index), int(ties[-1]) + 1) > 0, ties))
    starts = backend.cumulative(size) - size
    index = take(index, backend.nonzero(index - take(starts, take(query, index)) < depth))
    query = take(query, index)
    start = take(starts, query)
    place = _InOrder(backend, gain, ties, rank=xp.wide(index - start + 1), start=start, index=index)
    return Places(place, lambda values: backend.bincount(query, size.shape[0], values))


def of_last_tie(
    backend: Backend, above: Array, relevant_above: Array, tied: Array, relevant: Array, gain: Array, depth: int
) -> Places:
    """The places of one tie in each query, from the counts of the items above it and in it, and its total gain."""
    xp = backend.ops
    above, relevant_above, tied, relevant, gain = (
        xp.wide(x)[:, None] for x in (above, relevant_above, tied, relevant, gain)
    )
    earlier = _ranks(backend, depth) - 1.0 - above
    inside = xp.wide((earlier >= 0.0) & (earlier < tied))
    known = {"tied": xp.clip(tied, 1.0, None), "tie_gain": gain * inside, "tie_relevant": relevant * inside}
    return in_matrix(backend, depth, earlier=earlier, relevant_above=relevant_above, **known)


def of_first_tie(backend: Backend, above: Array, tied: Array, relevant: Array, depth: int) -> Places:
    """Where each query's first relevant item may be, from three counts for the best tie that has one."""
    xp, take, n = backend.ops, backend.take, above.shape[0]
    count = xp.minimum(tied - relevant + 1, depth - above) * xp.astype((relevant > 0) & (above < depth), xp.int64)
    if int(xp.max(count)) <= 1:
        chance = xp.wide(count * relevant) / xp.wide(tied + 1 - count)
        return Places(Place(rank=xp.wide(above + 1), relevant=chance), lambda values: values)
    stops = backend.cumulative(count)
    index = numbers_to(backend, int(stops[-1]))
    query = backend.repeat(backend.to_host(numbers_to(backend, n)), backend.to_host(count))
    start = take(stops - count, query)
    chance = xp.wide(take(relevant, query)) / xp.wide(take(tied, query) - (index - start))  # if none came earlier
    (missed,) = backend.range_sums(xp.log1p(-xp.where(chance < 1.0, chance, 0.0)), start, index)
    rank = xp.wide(take(above, query) + (index - start) + 1)
    place = Place(rank=rank, relevant=chance * xp.exp(missed))
    return Places(place, lambda values: backend.bincount(query, n, values))
