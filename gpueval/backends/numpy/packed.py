"""Rankings held as sorted keys, whose steps are made a block at a time and never stored."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from itertools import count, pairwise, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpueval.backends.numpy.keys import KEY_OPS, SortedKeys, keys_in
from gpueval.backends.numpy.threads import each
from gpueval.backends.ordered import Mass, Ordered, Result, Steps, StepTable, StepTerm
from gpueval.backends.rows import Rows

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend

_MOST_IN_BLOCK = (1 << 17) - 1  # so that a block has fewer than 2**32 (positive, negative) pairs
_FEW = 1 << 11  # keys, below which the cost of a NumPy call outweighs that of its loop
_SHORT_TIE = 12  # keys. Up to here, a comparison for each distance costs less than finding where the ties are.
_TILE = (256, 8)  # small enough that BLAS starts no threads for its product
_ONE = {size: np.array(1, f"u{size}") for size in (4, 8)}  # a Python number is converted anew by every call


class Block(NamedTuple):
    """Neighbouring keys that make up whole steps, with the positive and negative mass in them and above them."""

    span: slice
    positives: Mass
    negatives: Mass
    tp_above: Mass
    fp_above: Mass


class Packed(Ordered):
    """Ascending keys of unweighted rows. Among equal scores the negatives come first."""

    integer_mass = True
    backend: NumpyBackend

    def __init__(self, backend: NumpyBackend, found: SortedKeys) -> None:
        self.backend, self.keys, self.layout = backend, found.keys, found.layout
        size = min(backend.block_rows, _MOST_IN_BLOCK)
        if len(self.keys) <= size:
            self.positives, self.negatives = self._masses(whole := slice(0, len(self.keys)))
            self.blocks = [Block(whole, self.positives, self.negatives, 0, 0)]
            return
        spans, self.blocks, tp, fp = _spans(self.keys, size), [], 0, 0
        for span, (positives, negatives) in zip(spans, each(self._masses, spans), strict=True):
            self.blocks.append(Block(span, positives, negatives, tp, fp))
            tp, fp = tp + positives, fp + negatives
        self.positives, self.negatives = tp, fp

    def _masses(self, span: slice) -> tuple[Mass, Mass]:
        keys = self.keys[span]
        if len(keys) > _MOST_IN_BLOCK:  # It is a single score.
            negatives = int(keys.searchsorted(keys[0] | 1))
            return len(keys) - negatives, negatives
        labels = keys & _ONE[keys.itemsize]
        positives = int(np.count_nonzero(labels) if len(keys) < _FEW else np.add.reduce(labels, dtype=keys.dtype))
        return positives, len(keys) - positives

    def _running(
        self, block: Block, labels: np.ndarray, ends: np.ndarray | None, tp: np.ndarray, fp: np.ndarray
    ) -> None:
        """Write the block's own masses down to each of `ends` (None for every row). `labels` runs best first."""
        found = labels.cumsum(dtype=labels.dtype)
        tp[:] = found if ends is None else found.take(ends)
        np.subtract(_places(np.float64)[1 : len(tp) + 1] if ends is None else ends + 1, tp, out=fp)

    def _steps(self, block: Block) -> Steps:
        keys = self.keys[block.span]
        if _one_score(keys):
            keys, masses = keys[:1], np.array([[0.0, block.positives], [0.0, block.negatives]])
        else:
            keys, is_end = keys[::-1].copy(), np.ones(len(keys), bool)
            np.greater(keys[1:] ^ keys[:-1], 1, out=is_end[:-1])
            labels, ends = (
                keys & _ONE[keys.itemsize],
                None if np.count_nonzero(is_end) == len(keys) else is_end.nonzero()[0],
            )
            keys = keys if ends is None else keys.take(ends)
            masses = np.empty((2, len(keys) + 1))
            masses[:, 0] = 0
            self._running(block, labels, ends, masses[0, 1:], masses[1, 1:])
        tp, fp = masses
        if block.span.stop < len(self.keys):
            tp += block.tp_above
            fp += block.fp_above
        return Steps(self.layout.decode(KEY_OPS, keys), tp[1:], fp[1:], tp[:-1], fp[:-1])

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return each(lambda block: function(self.backend.ops, self._steps(block)), self.blocks)

    def table(self) -> StepTable:
        def columns(block: Block | None) -> tuple[np.ndarray, ...]:
            return self._steps(block)[:3] if block else (np.array([np.inf]), np.zeros(1), np.zeros(1))

        arrays = self.backend.collect(columns, [None, *self.blocks], len(self.keys) + 1)
        return StepTable(self.backend, *arrays, integer_mass=self.integer_mass)

    def of_rows(self, rows: Rows, negative: StepTerm, positive: StepTerm) -> np.ndarray:
        order, values = self.backend.argsort(keys_in(self.backend, rows, self.layout)), np.empty(len(self.keys))

        def write(block: Block) -> None:
            keys, steps = self.keys[block.span][::-1], self._steps(block)
            cells = np.zeros(len(keys), np.int64)
            np.cumsum((keys[1:] ^ keys[:-1]) > 1, out=cells[1:])
            cells += (keys & 1).astype(np.int64) * len(steps.tp)
            values[order[block.span][::-1]] = np.concatenate([negative(np, steps), positive(np, steps)]).take(cells)

        each(write, self.blocks)
        return values

    def _twice_wins_within(self, block: Block) -> Mass:
        return _twice_wins(self.keys[block.span], block.positives)

    def twice_wins(self) -> Mass:
        if len(self.blocks) == 1:
            return self._twice_wins_within(self.blocks[0])
        return sum(each(lambda x: self._twice_wins_within(x) + 2 * x.tp_above * x.negatives, self.blocks))

    def score_at(self, mass: Mass) -> Mass:
        rank = max(math.ceil(mass), 1)
        return self.layout.decode(KEY_OPS, self.keys[-rank:][:1])[0] if rank <= len(self.keys) else -math.inf


class WeightedPacked(Packed):
    """Ascending keys with a weight beside each."""

    def __init__(self, backend: NumpyBackend, found: SortedKeys, integer_mass: bool) -> None:
        assert found.weight is not None
        self.weight, self.integer_mass = found.weight, integer_mass
        super().__init__(backend, found)

    def _twice_wins_within(self, block: Block) -> Mass:
        """Each positive is first counted as beating every negative below it, and then the ties are taken off."""
        keys, weight = self.keys[block.span], self.weight[block.span]
        if _one_score(keys):
            return block.positives * block.negatives
        positive = weight * _is_positive(keys)
        wins, change = _mass_of_pairs(weight - positive, positive), keys[1:] ^ keys[:-1]
        if not np.count_nonzero(change == _ONE[keys.itemsize]):
            return 2 * wins
        edges = np.stack(mixed_ties(change), axis=1).ravel()
        masses = np.add.reduceat(weight[: edges[-1]], edges[:-1])
        return 2 * wins - self.backend.ops.sum_of_products(masses[::3], masses[1::3])

    def twice_wins(self) -> Mass:
        return Ordered.twice_wins(self) if self._wins_need_integers() else super().twice_wins()

    def score_at(self, mass: Mass) -> Mass:
        for block in self.blocks:
            if (block.tp_above + block.positives) + (block.fp_above + block.negatives) >= mass:
                steps = self._steps(block)
                return steps.score[(steps.tp + steps.fp >= mass).argmax()]
        return -math.inf

    def _masses(self, span: slice) -> tuple[Mass, Mass]:
        keys, weight = self.keys[span], self.weight[span]
        if _one_score(keys):
            negatives = keys.searchsorted(keys[0] | 1)
            return float(weight[negatives:].sum()), float(weight[:negatives].sum())
        positive = weight * _is_positive(keys)
        return float(np.add.reduce(positive)), float(np.add.reduce(np.subtract(weight, positive, out=positive)))

    def _running(
        self, block: Block, labels: np.ndarray, ends: np.ndarray | None, tp: np.ndarray, fp: np.ndarray
    ) -> None:
        # As the two halves of complex numbers, both sums cost one pass of NumPy's slow sequential cumsum.
        weight, both = self.weight[block.span][::-1], np.empty(len(labels), np.complex128)
        np.subtract(weight, np.multiply(weight, labels.astype(bool), out=both.real), out=both.imag)
        both = both.cumsum(out=both) if ends is None else both.cumsum(out=both).take(ends)
        for out, running, total in ((tp, both.real, block.positives), (fp, both.imag, block.negatives)):
            running.clip(None, total, out=out)  # rounding must not make the blocks overlap or leave a gap
            out[out.searchsorted(out[-1]) :] = total


def _spans(keys: np.ndarray, size: int) -> list[slice]:
    """Blocks that split no tie, best first: each is at most `size` long, or holds a single score."""
    marks = keys[size::size] | 1
    cuts = sorted({0, len(keys), *keys.searchsorted(marks - 1).tolist(), *keys.searchsorted(marks, "right").tolist()})
    return [slice(start, stop) for start, stop in pairwise(cuts)][::-1]


def _one_score(keys: np.ndarray) -> bool:
    return keys.item(0) >> 1 == keys.item(-1) >> 1


def _is_positive(keys: np.ndarray) -> np.ndarray:
    return (keys & _ONE[keys.itemsize]).astype(bool)


def _mass_of_pairs(lower: np.ndarray, upper: np.ndarray) -> float:
    """The sum of `lower[i] * upper[j]` over all i <= j.

    `cumsum` takes one value at a time. So the pairs within each few places come from a matrix product, and only the
    totals of those places are left to it.
    """
    if not (tiled := len(lower) - len(lower) % math.prod(_TILE)):
        return float(upper.dot(lower.cumsum()))
    low, up, ones = lower[:tiled].reshape(-1, *_TILE), upper[:tiled].reshape(-1, *_TILE), np.ones(_TILE[1])
    near = np.triu(np.add.reduce(low.mT @ up)).sum()
    # Each total of `lower` is put one place later, so that it is not paired again with its own places.
    return float(near) + _mass_of_pairs(
        np.concatenate([[0.0], (low @ ones).ravel(), lower[tiled:]]),
        np.concatenate([(up @ ones).ravel(), [0.0], upper[tiled:]]),
    )


@cache
def _places(dtype: np.dtype | type) -> np.ndarray:
    return np.arange(_MOST_IN_BLOCK + 1, dtype=dtype)


def _twice_wins(keys: np.ndarray, positives: int) -> int:
    """Twice the pairs won within ascending keys, plus those tied.

    A positive's place is the number of keys below it: other positives, and the negatives that it beats or ties with.
    """
    n = len(keys)
    if _one_score(keys):
        return positives * (n - positives)
    one = _ONE[keys.itemsize]
    labels, places = keys & one, _places(keys.dtype)[:n]
    total = labels.dot(places) if n < _FEW else np.add.reduce(np.multiply(labels, places, out=labels), dtype=keys.dtype)
    wins = (int(total) - positives * (positives - 1) // 2) % 2**32  # The sum of the places may have wrapped round.
    return 2 * wins - _tied_pairs(keys, keys ^ one)


def _tied_pairs(keys: np.ndarray, opposite: np.ndarray) -> int:
    """How many (negative, positive) pairs share a score. `opposite` is each key with the other label."""
    is_mixed = keys[1:] == opposite[:-1]
    if not (ties := int(np.count_nonzero(is_mixed))):
        return 0

    def apart(distance: int) -> int:
        return int(np.count_nonzero(keys[distance:] == opposite[:-distance]))

    if not apart(_SHORT_TIE):  # Once a distance has no pair, no greater one has.
        return ties + sum(takewhile(bool, map(apart, count(2))))
    if ties * 64 < len(keys) or len(keys) < _FEW:
        first = is_mixed.nonzero()[0] + 1
        start, stop = keys.searchsorted(opposite.take(first)), keys.searchsorted(keys.take(first), "right")
    else:
        start, first, stop = mixed_ties(keys[1:] ^ keys[:-1])
    return int((first - start).dot(stop - first))


def mixed_ties(change: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each tie with both labels starts, has its first positive, and stops. `change` is each key xor the next."""
    is_edge = np.ones(len(change) + 2, bool)
    np.not_equal(change, 0, out=is_edge[1:-1])
    edges = is_edge.nonzero()[0]  # of the runs of equal keys
    run = (change.take(edges[1:-1] - 1) == 1).nonzero()[0]
    return edges.take(run), edges[1:].take(run), edges[2:].take(run)
