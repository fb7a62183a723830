"""Unsigned sort keys that ascend with the score, and hold the label in their low bit.

NumPy and CUDA both sort integers alone several times faster than they argsort, so all that a ranking needs of a row is
packed into one. This arithmetic is written as row programs are: NumPy runs it on arrays, and CUDA traces it.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.rows import Array
from gpueval.checks import Check

MISFIT = "the score does not fit this layout of keys"  # the cause of each check that a layout makes
_NOT_NEGATIVE, _TRUE = Check(MISFIT, 0, math.inf), Check(MISFIT, 1, math.inf)
_EXACT_AS_FLOAT = Check(MISFIT, 1 - 2**53, 2**53 - 1)
_WORD, _SEGMENT, _SHORT_KEY, _NUMBER = map(np.dtype, (np.uint64, np.int32, np.uint32, np.int64))


class Layout:
    """Keys as wide as the float `real`, for scores that are never negative: the label takes the place of the sign."""

    def __init__(self, real: type) -> None:
        self.real = np.dtype(real)
        self.key, self.integer = np.dtype(f"u{self.real.itemsize}"), np.dtype(f"i{self.real.itemsize}")

    def encode(self, xp: Any, score: Array) -> Array:
        """Keys with a clear low bit. No key has all its bits set. A check fails with `MISFIT` if a score has none."""
        if score.dtype != self.real:
            if score.dtype.kind in "iu" and score.dtype.itemsize == 8:
                xp.require("", _EXACT_AS_FLOAT, score)
            score = xp.astype(score, self.real)
        return self._encode(xp, score)

    def _encode(self, xp: Any, score: Array) -> Array:
        xp.require("", _NOT_NEGATIVE, score)
        bits = xp.astype(xp.bits(score), self.key)
        return bits + bits  # drops the sign, so -0.0 ties with 0.0

    def decode(self, xp: Any, keys: Array) -> Array:
        """The scores, as float64."""
        return xp.wide(xp.from_bits(keys >> 1, self.real))


class SignedLayout(Layout):
    """Keys for scores of either sign, which make room for the label by leaving out extreme magnitudes.

    For float32 those are finite magnitudes from 2**33 up, and negative scores from -2**-63 up to zero. So every
    probability fits, and so do logits and infinities.
    """

    def __init__(self, real: type) -> None:
        super().__init__(real)
        top = 8 * self.real.itemsize - 1
        sign = 1 << top
        # Magnitudes, as the bits of a float. Infinity is held as `ceiling`.
        floor, ceiling, infinity = sign // 4, sign // 8 * 5 - 1, int(np.array(np.inf, real).view(self.integer))
        self.not_tiny = Check(MISFIT, floor - sign, math.inf)

        def constant(number: int) -> np.ndarray:
            return np.array(number, self.integer)  # NumPy would convert a Python number anew in every call

        self.top, self.magnitude, self.ceiling, self.infinity = map(constant, (top, sign - 1, ceiling, infinity))
        self.zero = constant(ceiling - floor)  # the key of 0, without its label
        self.below_zero, self.up_to_infinity = constant(floor - sign), constant(infinity - ceiling)
        self.positive = constant(0), self.ceiling
        self.negative = np.array(sign + floor, self.key), np.array(sign + ceiling, self.key)

    def _encode(self, xp: Any, score: Array) -> Array:
        bits = xp.astype(xp.bits(score), self.integer)
        size = bits & self.magnitude
        xp.require("", _TRUE, (size < self.ceiling) | (size == self.infinity))
        xp.require("", self.not_tiny, bits - 1)  # -0.0 wraps round, and passes
        # Each clip is constant for the scores of the other sign.
        keys = xp.astype(xp.clip(bits, *self.positive), self.key)
        keys -= xp.clip(xp.astype(bits, self.key), *self.negative)
        keys += self.negative[1]
        keys += keys
        return keys

    def decode(self, xp: Any, keys: Array) -> Array:
        offset = xp.astype(keys >> 1, self.integer) - self.zero
        negative = offset >> self.top  # all ones, or none
        bits = xp.abs(offset) + (negative & self.below_zero)
        bits += ((bits & self.magnitude) == self.ceiling) * self.up_to_infinity
        return xp.wide(xp.from_bits(bits, self.real))


_NARROW, _WIDE = ((Layout(real), SignedLayout(real)) for real in (np.float32, np.float64))


@cache
def layouts_for(dtype: np.dtype, *, signed_first: bool = False) -> tuple[Layout, ...]:
    """The layouts to try, narrowest first. The unsigned one is the quicker to write, and the signed one fits more."""
    way = -1 if signed_first else 1
    return (*_NARROW[::way], _WIDE[1]) if dtype.itemsize < 4 or dtype == np.float32 else _WIDE[::way]


class Packing(NamedTuple):
    """One 64-bit word for a row: its segment, then its 32-bit key, then its number, by which its weight is found."""

    row_bits: int

    @classmethod
    def of(cls, layout: Layout, n_segments: int, n_numbers: int) -> "Packing | None":
        """None where the three do not fit in a word."""
        row_bits = (n_numbers - 1).bit_length()
        return cls(row_bits) if layout.key.itemsize == 4 and (n_segments - 1).bit_length() + row_bits <= 32 else None

    def join(self, xp: Any, segment: Array, key: Array, number: Array) -> Array:
        """`segment` and `number` are each an integer array, or None."""
        word = xp.astype(key, _WORD)
        if segment is not None:
            word |= xp.astype(segment, _WORD) << 32
        if number is not None:
            word <<= self.row_bits
            word |= xp.astype(number, _WORD)
        return word

    def segment(self, xp: Any, word: Array) -> Array:
        return xp.astype(word >> (self.row_bits + 32), _SEGMENT)

    def key(self, xp: Any, word: Array) -> Array:
        return xp.astype(word >> self.row_bits, _SHORT_KEY)

    def number(self, xp: Any, word: Array) -> Array:
        return xp.astype(word & ((1 << self.row_bits) - 1), _NUMBER)
