"""Unweighted ranking from one sort of keys that hold the score and, in the low bit, the label.

The label's bit is found in one of two ways. Scores that are never negative give up their sign bit. Signed scores
give up the top bit of the exponent, if no magnitude is extreme; float32 scores that are, move to float64.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.numpy.ops import greatest, least
from gpueval.backends.numpy.sorting import sort_in_place
from gpueval.backends.numpy.threads import each
from gpueval.backends.ordered import Ordered, Steps, StepTerm, Table
from gpueval.backends.rows import Rows
from gpueval.checks import BINARY, NOT_NAN

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend


class Unsigned:
    """Keys for scores that are never negative."""

    def __init__(self, real: type) -> None:
        self.real = np.dtype(real)
        self.key = np.dtype(f"u{self.real.itemsize}")

    def encode(self, score: np.ndarray, out: np.ndarray) -> bool:
        """Write keys that ascend with the score and have a clear low bit; False if the scores do not fit."""
        if not least(score) >= 0:
            return False
        bits = score.view(self.key)
        np.add(bits, bits, out=out)  # drops the sign, so -0.0 ties with 0.0
        return True

    def decode(self, keys: np.ndarray) -> np.ndarray:
        return (keys >> 1).view(self.real).astype(np.float64, copy=False)


class Signed(Unsigned):
    """Keys for scores that are zero, infinite, or of a magnitude in the middle half of the exponents."""

    def __init__(self, real: type) -> None:
        super().__init__(real)
        self.signed, self.top = np.dtype(f"i{self.real.itemsize}"), 8 * self.real.itemsize - 1
        self.floor, self.zero = 1 << (self.top - 2), 1 << (self.top - 1)
        self.infinity = int(np.array(np.inf, real).view(self.signed))

    def encode(self, score: np.ndarray, out: np.ndarray) -> bool:
        bits, ceiling = score.view(self.signed), self.floor + self.zero - 1
        size = bits & ((1 << self.top) - 1)
        if least((size - 1).view(self.key)) < self.floor:  # zero wraps round, and passes
            return False
        if greatest(size) >= ceiling and ((size >= ceiling) & (size != self.infinity)).any():
            return False
        size.clip(self.signed.type(self.floor), self.signed.type(ceiling), out=size)
        size -= self.floor
        size *= (bits >> self.top) | 1
        size += self.zero
        np.left_shift(size.view(self.key), 1, out=out)
        return True

    def decode(self, keys: np.ndarray) -> np.ndarray:
        offset = (keys >> 1).view(self.signed) - self.zero
        size = np.abs(offset)
        score = (size + self.floor).view(self.real).astype(np.float64)
        score[size == self.zero - 1] = np.inf
        return score * np.sign(offset)


_WIDE_LAYOUTS = (Unsigned(np.float64), Signed(np.float64))
_NARROW_LAYOUTS = (Unsigned(np.float32), Signed(np.float32), _WIDE_LAYOUTS[1])


def _keys(backend: NumpyBackend, rows: Rows, layout: Unsigned) -> np.ndarray | None:
    """Each row's checked key, or None if some score does not fit the layout."""
    keys, fits = np.empty(len(rows.y_pred), layout.key), True

    def pack(span: slice) -> None:
        nonlocal fits
        if fits:
            label, out = backend.widen_half(rows.y_true[span]), keys[span]
            score = np.ascontiguousarray(backend.widen_half(rows.y_pred[span]), layout.real)
            if layout.encode(score, out):
                backend.ops.require(rows.names[0], BINARY, label)
                out |= label.astype(layout.key)
            else:
                backend.ops.require(rows.names[1], NOT_NAN, score)
                fits = False

    if len(keys) <= backend.block_rows:
        pack(slice(None))
    else:
        each(pack, backend.spans(len(keys)))
    return keys if fits else None


def rank_packed(backend: NumpyBackend, rows: Rows) -> Packed | None:
    """None if the scores fit no layout."""
    scores = rows.y_pred
    if scores.dtype.kind in "iu" and scores.itemsize == 8 and max(map(abs, backend.extent(scores))) > 2**53:
        return None
    for layout in _NARROW_LAYOUTS if scores.itemsize < 4 or scores.dtype == np.float32 else _WIDE_LAYOUTS:
        if (keys := _keys(backend, rows, layout)) is not None:
            sort_in_place(keys)
            return Packed(backend, keys, layout)
    return None


class Packed(Ordered):
    """Ascending keys. Among equal scores the negatives come first."""

    whole = True

    def __init__(self, backend: NumpyBackend, keys: np.ndarray, layout: Unsigned) -> None:
        self.backend, self.keys, self.layout = backend, keys, layout
        self.blocks = self._cut(keys, backend.block_rows)  # best first
        self.block_positives = each(self._count_positives, self.blocks) if len(self.blocks) > 1 else None
        self.positives = sum(self.block_positives) if self.block_positives else self._count_positives(keys)
        self.negatives = len(keys) - self.positives

    @staticmethod
    def _cut(keys: np.ndarray, size: int) -> list[np.ndarray]:
        """Blocks that split no tie: each is at most `size` long, or holds a single score."""
        if len(keys) <= size:
            return [keys]
        marks = keys[size::size] | 1
        cuts = np.union1d(keys.searchsorted(marks - 1), keys.searchsorted(marks, "right"))
        return [block for block in np.split(keys, cuts)[::-1] if len(block)]

    @staticmethod
    def _count_positives(block: np.ndarray) -> int:
        if _one_score(block):
            return len(block) - int(block.searchsorted(block[0] | 1))
        return int(np.count_nonzero(block & 1))

    @cached_property
    def _placed(self) -> list[tuple[np.ndarray, int, int, int]]:
        """Each block with its positives, and the positives and negatives above it."""
        placed, tp, fp = [], 0, 0
        for block, positives in zip(self.blocks, self.block_positives or [self.positives], strict=True):
            placed.append((block, positives, tp, fp))
            tp, fp = tp + positives, fp + len(block) - positives
        return placed

    def twice_wins(self) -> int:
        if len(self.blocks) == 1:
            return _twice_wins_within(self.keys, self.positives)
        return sum(each(lambda p: _twice_wins_within(p[0], p[1]) + 2 * p[2] * (len(p[0]) - p[1]), self._placed))

    def score_at(self, mass: Any) -> Any:
        rank = max(math.ceil(mass), 1)
        return self.layout.decode(self.keys[-rank:][:1])[0] if rank <= len(self.keys) else -math.inf

    def _steps(self, block: np.ndarray, positives: int, tp_above: int, fp_above: int) -> Steps:
        if _one_score(block):
            block, ends, found = block[:1], np.array([len(block) - 1]), np.array([positives])
        else:
            block, is_end = block[::-1].copy(), np.ones(len(block), bool)
            np.greater(block[1:] ^ block[:-1], 1, out=is_end[:-1])
            ends, found = is_end.nonzero()[0], (block & 1).cumsum(dtype=block.dtype)
            if len(ends) < len(block):
                block, found = block.take(ends), found.take(ends)
        tp, fp = np.zeros((2, len(ends) + 1))
        tp[1:], fp[1:], fp[0] = found, ends, -1
        fp -= tp
        fp += fp_above + 1
        tp += tp_above
        return Steps(self.layout.decode(block), tp[1:], fp[1:], tp[:-1], fp[:-1])

    def map(self, function: StepTerm) -> list[Any]:
        return each(lambda placed: function(np, self._steps(*placed)), self._placed)

    def table(self) -> Table:
        def columns(placed: Any) -> tuple[np.ndarray, ...]:
            return self._steps(*placed)[:3] if placed else (np.array([np.inf]), np.zeros(1), np.zeros(1))

        arrays = self.backend.collect(columns, [None, *self._placed], len(self.keys) + 1)
        return Table(self.backend, *arrays, whole=True)


def _one_score(block: np.ndarray) -> bool:
    return block.item(0) >> 1 == block.item(-1) >> 1


def _twice_wins_within(block: np.ndarray, positives: int) -> int:
    """Rank sums count a tie as a win when its negatives come first, and as a loss when they come last."""
    n = len(block)
    if _one_score(block):
        return positives * (n - positives)
    labels = (block & 1).astype(bool)
    wins = int(np.add.reduce(labels.nonzero()[0])) - positives * (positives - 1) // 2
    mixed = ((block[1:] ^ block[:-1]) == 1).nonzero()[0]  # a negative, then a positive with the same score
    if not len(mixed):
        return 2 * wins
    if len(mixed) * 32 < n:
        tied = block[mixed]
        before, after = mixed + 1 - block.searchsorted(tied), block.searchsorted(tied + 1, "right") - mixed - 1
        return 2 * wins - int(before @ after)
    flipped, negatives = block ^ 1, n - positives
    flipped.sort()
    not_wins = int(np.add.reduce((flipped & 1).astype(bool).nonzero()[0])) - negatives * (negatives - 1) // 2
    return wins + positives * negatives - not_wins
