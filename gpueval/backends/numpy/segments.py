"""Many rankings in one vector of sorted keys, whose steps are made for a block of whole segments at a time."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpueval.backends.numpy.keys import KEY_OPS, SortedKeys
from gpueval.backends.numpy.packed import mixed_ties
from gpueval.backends.numpy.threads import each
from gpueval.backends.ordered import Mass, Ordered, Steps, StepTerm, unit_for

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend


class _Block(NamedTuple):
    """Whole segments, none of them empty."""

    span: slice  # of the keys
    segments: np.ndarray
    edges: np.ndarray  # where in the span each starts, and where the last one stops


class PackedSegments(Ordered):
    """Keys that ascend within each segment, with or without weights."""

    def __init__(self, backend: NumpyBackend, found: SortedKeys) -> None:
        assert found.edges is not None
        self.backend, self.layout, self.keys, self.weight, self.edges = backend, *found[:3], found.edges
        self.lengths = np.diff(self.edges)
        filled = self.lengths.nonzero()[0]
        edges = np.append(self.edges[filled], len(self.keys))
        cuts = {*edges.searchsorted(range(0, len(self.keys), backend.block_rows // 2)).tolist(), len(filled)}
        self.blocks = [
            _Block(slice(edges[start], edges[stop]), filled[start:stop], edges[start : stop + 1] - edges[start])
            for start, stop in pairwise(sorted(cuts))
        ]
        self.positives = self._by_segment(lambda block: self._mass(block, 1), 0.0)
        if self.weight is None:
            self.negatives = self.lengths - self.positives
        else:
            self.negatives = self._by_segment(lambda block: self._mass(block, 0), 0.0)

    def _by_segment(self, function: Callable[[_Block], np.ndarray], empty: float) -> np.ndarray:
        """Join the values that `function` gives for the segments of each block."""
        values = np.full(len(self.lengths), empty)
        for block, own in zip(self.blocks, each(function, self.blocks), strict=True):
            values[block.segments] = own
        return values

    def _mass(self, block: _Block, label: int) -> np.ndarray:
        chosen = (self.keys[block.span] if label else ~self.keys[block.span]) & 1
        if self.weight is None:
            return np.add.reduceat(chosen, block.edges[:-1], dtype=np.int64)
        return np.add.reduceat(chosen.astype(bool) * self.weight[block.span], block.edges[:-1])

    def _steps(self, block: _Block) -> tuple[Steps, np.ndarray]:
        """The block's steps, and where each segment's begin. Both are best first, so from the last segment."""
        keys = self.keys[block.span][::-1].copy()
        edges, is_edge = len(keys) - block.edges[::-1], np.empty(len(keys) + 1, bool)
        np.greater(keys[1:] ^ keys[:-1], 1, out=is_edge[1:-1])
        is_edge[edges] = True
        step_edges = is_edge.nonzero()[0]
        first = step_edges.searchsorted(edges)
        counts, stops, labels = np.diff(first), step_edges[1:], keys & 1
        start = edges[:-1].repeat(counts)
        if self.weight is None:
            found = np.zeros(len(keys) + 1, np.int64)
            np.cumsum(labels, out=found[1:])
            tp = np.subtract(found.take(stops), found.take(start), dtype=np.float64)
            fp = (stops - start) - tp
        else:
            weight = self.weight[block.span][::-1]
            positive = weight * labels.astype(bool)

            def running(part: np.ndarray, totals: np.ndarray) -> np.ndarray:
                totals = totals[block.segments[::-1]]
                unit = unit_for(totals)  # on a common scale, a heavy segment cannot round away the next
                (scaled,) = self.backend.range_sums(part * unit.repeat(np.diff(edges)), start, stops)
                # The totals were added up in another order, and each segment must end on its own exactly.
                complete, totals = scaled >= scaled[first[1:] - 1].repeat(counts), totals.repeat(counts)
                return np.where(complete, totals, np.minimum(scaled / unit.repeat(counts), totals))

            tp, fp = running(positive, self.positives), running(weight - positive, self.negatives)
        before = np.empty((2, len(tp)))
        before[0, 1:], before[1, 1:] = tp[:-1], fp[:-1]
        before[:, first[:-1]] = 0

        def beside(value: Mass) -> Mass:
            return np.asarray(value)[block.segments[::-1]].repeat(counts) if np.ndim(value) else value

        score = self.layout.decode(KEY_OPS, keys if len(stops) == len(keys) else keys.take(step_edges[:-1]))
        return Steps(score, tp, fp, before[0], before[1], beside), first[:-1]

    def _reduced(self, term: StepTerm, reduce: np.ufunc, empty: float) -> np.ndarray:
        def of_block(block: _Block) -> np.ndarray:
            steps, first = self._steps(block)
            return reduce.reduceat(term(np, steps), first)[::-1]

        return self._by_segment(of_block, empty)

    def sums(self, *terms: StepTerm) -> list[Mass]:
        return [self._reduced(term, np.add, 0.0) for term in terms]

    def max(self, term: StepTerm) -> np.ndarray:
        return self._reduced(term, np.maximum, -np.inf)

    def twice_wins(self) -> np.ndarray:
        return super().twice_wins() if self.weight is not None else self._by_segment(self._twice_wins, 0.0)

    def _twice_wins(self, block: _Block) -> np.ndarray:
        """From the sum of the positives' places, as for one ranking."""
        keys, starts = self.keys[block.span], block.edges[:-1]
        positives = self.positives[block.segments].astype(np.int64)
        places = (keys & 1) * np.arange(len(keys), dtype=np.uint32 if len(keys) < 2**32 else np.uint64)
        wins = np.add.reduceat(places, starts, dtype=np.int64) - positives * starts - positives * (positives - 1) // 2
        change = keys[1:] ^ keys[:-1]
        change[starts[1:] - 1] = 2  # no tie reaches into the next segment
        if not (change == 1).any():
            return 2 * wins
        start, first, stop = mixed_ties(change)
        tied = np.append(0, ((first - start) * (stop - first)).cumsum())
        return 2 * wins - np.diff(tied[start.searchsorted(block.edges)])

    def score_at(self, mass: Mass) -> np.ndarray:
        if self.weight is not None:
            return super().score_at(mass)
        rank = np.maximum(np.ceil(mass), 1)
        reached = rank <= self.lengths
        keys = self.keys.take(np.where(reached, self.edges[1:] - rank, 0).astype(np.int64))
        return np.where(reached, self.layout.decode(KEY_OPS, keys), -np.inf)
