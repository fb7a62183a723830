"""Row-program operations, by NumPy's quickest route."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends.portable.ops import Ops
from gpueval.checks import BINARY, FINITE, NOT_NAN, BadValue, Check

_UNSIGNED = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_LIMITS = {"?": (0, 1)} | {code: (np.iinfo(code).min, np.iinfo(code).max) for code in np.typecodes["AllInteger"]}
_FEW_COLUMNS = 32  # NumPy pays for each row of a short last axis, so such blocks are stored column by column.
_MANY_ROWS = 1024  # From here on, transposing a block costs less than that.
_LONG_ROW = 1 << 12  # values, from which a call for each row counts sooner than one sum in 16 bits
_SIMD_ROW = 256  # bytes, from which `argmax` of a row uses SIMD
_DOT = 128  # Dot products are this short because BLAS starts threads for a long one, and NumPy frees the GIL for many.
_SMALL = 1 << 13  # values, up to which setting a call up outweighs its loop: `argmin`, say, is quicker than `min`
_ONES = np.ones(8, np.float32)  # a float32 sum of this many terms is right to 4e-7 in any order
_LEAST_PLAIN_SUM = 1e-20  # above this, the exponentials that underflow in float32 are too small to matter


def least(x: np.ndarray) -> Any:
    """The least value as a Python number, or NaN if there is one."""
    return x.item(x.argmin()) if x.size <= _SMALL else np.minimum.reduce(x, None).item()


def greatest(x: np.ndarray) -> Any:
    return x.item(x.argmax()) if x.size <= _SMALL else np.maximum.reduce(x, None).item()


def _has_short_rows(x: np.ndarray) -> bool:
    """Is it a large matrix whose rows are so short that starting a reduction costs more than finishing it?"""
    return x.ndim == 2 and x.size > _SMALL and x.shape[1] <= 256 and x.flags.c_contiguous


def _row_sums(terms: np.ndarray) -> np.ndarray:
    """Float64 sums of float32 rows. Widening is the slow part, so a few terms at a time are first added in float32."""
    n, k = terms.shape
    if k < _FEW_COLUMNS * len(_ONES) or not terms.flags.c_contiguous:
        return np.add.reduce(terms, 1, np.float64)
    even = k - k % len(_ONES)
    sums = np.einsum("ij->i", _ONES @ terms[:, :even].reshape(n, len(_ONES), -1), dtype=np.float64)
    return sums if even == k else sums + np.add.reduce(terms[:, even:], 1, np.float64)


class NumpyOps(Ops):
    all = staticmethod(lambda x, axis=None, **options: np.logical_and.reduce(x, axis, **options))
    astype = staticmethod(lambda x, dtype, copy=True: x.astype(dtype, copy=copy))

    def __init__(self) -> None:
        super().__init__(np, "cpu")

    def sum(self, x: np.ndarray, axis: Any = None, **options: Any) -> Any:
        if axis in (1, -1) and not options and _has_short_rows(x) and x.dtype == np.float64:
            return np.einsum("ij->i", x)
        return np.add.reduce(x, axis, **options)

    def max(self, x: np.ndarray, axis: Any = None, **options: Any) -> Any:
        if axis in (1, -1) and not options and _has_short_rows(x) and x.strides[0] >= _SIMD_ROW:
            return self.pick(x, x.argmax(1))
        return np.maximum.reduce(x, axis, **options)

    def clip(self, x: np.ndarray, min: Any = None, max: Any = None) -> np.ndarray:
        if max is None and min is not None:
            return np.maximum(x, min)
        return x.clip(min, max) if type(x) is np.ndarray else np.clip(x, min, max)

    def count_nonzero(self, x: np.ndarray, axis: int | None = None, **options: bool) -> Any:
        """Given an axis, NumPy's own widens every value to 64 bits."""
        if axis not in (1, -1) or x.ndim != 2 or x.dtype != bool or options:
            return np.count_nonzero(x, axis, **options)
        if x.shape[1] >= _LONG_ROW:
            return np.array([np.count_nonzero(row) for row in x], np.int64)
        return np.add.reduce(x, 1, np.uint16).astype(np.int64)

    def known_all(self, holds: np.ndarray) -> bool:
        return bool(holds.all() if holds.ndim else holds)

    def call(self, term: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
        return term(self, *arrays)

    def require(self, argument: str, check: Check, x: np.ndarray) -> None:
        kind, (_, low, high, integer) = x.dtype.kind, check
        if not x.size:
            return
        if kind == "f":
            if check is FINITE:
                passed = 0 not in np.isfinite(x).tobytes() if x.size <= _SMALL else np.isfinite(x).all()
            elif check is BINARY:
                passed = np.count_nonzero(x == 0) + np.count_nonzero(x == 1) == x.size
            else:
                passed = least(x) >= low and (high == math.inf or greatest(x) <= high)
                passed = passed and not (integer and (np.floor(x) != x).any())
        elif (limits := _LIMITS[x.dtype.char])[0] >= low and limits[1] <= high:
            passed = True
        elif low == 0 and high < 1 << (8 * x.itemsize - 1):  # A negative integer reads as a huge unsigned one.
            passed = greatest(x.view(_UNSIGNED[x.itemsize])) <= high
        else:
            passed = least(x) >= low and greatest(x) <= high
        if not passed:
            if kind != "f":
                raise BadValue(argument, check, least(x) if least(x) < low else greatest(x))
            super().require(argument, check, x)

    def codes(self, argument: str, check: Check, x: np.ndarray, most: int | None = None) -> np.ndarray:
        self.require(argument, check, x)
        if x.size <= _SMALL or most is None or most >= 1 << 16:
            return x.astype(np.int64, copy=False)
        return x.astype(np.min_scalar_type(most), copy=False)

    def wide(self, x: np.ndarray) -> np.ndarray:
        if x.ndim == 2 and x.shape[1] <= _FEW_COLUMNS:
            return x.astype(np.float64, order="F", copy=False)
        return x.astype(np.float64, copy=False)

    def comparable(self, x: np.ndarray) -> np.ndarray:
        return x if x.dtype.kind == "f" or x.dtype == np.uint64 else x.astype(np.int64, copy=False)

    def sum_of_products(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        if a.ndim > 1 or b.ndim > 1:
            return np.einsum("i...,i...", a, b)
        if len(a) <= _SMALL:
            return a.dot(b)
        even = len(a) - len(a) % _DOT
        return np.vecdot(a[:even].reshape(-1, _DOT), b[:even].reshape(-1, _DOT)).sum() + a[even:].dot(b[even:])

    def best(self, argument: str, scores: np.ndarray) -> np.ndarray:
        n, k = scores.shape
        if n >= _MANY_ROWS and k < 256 and (k * scores.itemsize < _SIMD_ROW or scores.strides[0] < scores.strides[1]):
            by_class = scores.T if scores.strides[0] == scores.itemsize else np.ascontiguousarray(scores.T)
            top = by_class.max(axis=0)
            self.require(argument, NOT_NAN, top)
            # Numbering the columns backwards makes the greatest number among the top scores the lowest column.
            countdown = (by_class == top).view(np.uint8) * np.arange(k, 0, -1, dtype=np.uint8)[:, None]
            return (k - countdown.max(axis=0)).astype(np.int64)
        column = scores.argmax(1)  # It takes NaN for the greatest, so checking the chosen scores is enough.
        self.require(argument, NOT_NAN, scores if k <= _FEW_COLUMNS else self.pick(scores, column))
        return column

    def exp_sum(self, scores: np.ndarray, left_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if scores.dtype != np.float32:
            return super().exp_sum(scores, left_out)
        # Most rows need no offset, which saves the passes that find it and subtract it.
        terms = np.exp(scores, order="F" if scores.shape[1] <= _FEW_COLUMNS else "K")
        terms[np.arange(len(terms)), left_out] = 0
        offset, total = np.zeros(len(terms)), _row_sums(terms)
        if not (least(total) > _LEAST_PLAIN_SUM and greatest(total) < math.inf):
            (again,) = (~((total > _LEAST_PLAIN_SUM) & (total < math.inf))).nonzero()
            offset[again], total[again] = super().exp_sum(scores[again], left_out[again])
        return offset, total

    def pick(self, x: np.ndarray, column: np.ndarray) -> np.ndarray:
        n, k = x.shape
        if x.flags.c_contiguous:
            return x.take(np.arange(0, n * k, k) + column)
        return x.T.take(column * n + np.arange(n)) if x.flags.f_contiguous else x[np.arange(n), column]

    def lookup(self, table: np.ndarray, index: np.ndarray) -> np.ndarray:
        return table.take(index)
