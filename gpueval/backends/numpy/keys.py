"""Unsigned keys that hold a score and, in the low bit, its label.

The label's bit is found in one of two ways. Scores that are never negative give up their sign bit. Signed scores
give up the top bit of the exponent, if no magnitude is extreme; float32 scores that are, move to float64.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.numpy.ops import greatest, least
from gpueval.backends.numpy.threads import each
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


def keys_of(backend: NumpyBackend, rows: Rows) -> tuple[np.ndarray, Unsigned] | None:
    """Each row's key in the narrowest layout that fits every score, and that layout; None if none does."""
    scores = rows.y_pred
    if scores.dtype.kind in "iu" and scores.itemsize == 8 and max(map(abs, backend.extent(scores))) > 2**53:
        return None
    for layout in _NARROW_LAYOUTS if scores.itemsize < 4 or scores.dtype == np.float32 else _WIDE_LAYOUTS:
        if (keys := _keys(backend, rows, layout)) is not None:
            return keys, layout
    return None
