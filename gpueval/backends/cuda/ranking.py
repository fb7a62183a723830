"""Unweighted ranking: one sort of keys that hold the score and the label, then the passes of kernels/ranking.cu.

The label's bit is found as in `numpy.keys`. Signed scores give up the top bit of the exponent, if no magnitude is
extreme; scores that are never negative can give up their sign instead; float32 scores that fit neither move to float64.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.cuda.sources import BLOCK, assemble
from gpueval.backends.cuda.values import FLOAT32, FLOAT64
from gpueval.backends.ordered import Ordered, StepTable, StepTerm
from gpueval.backends.rows import Array, Rows
from gpueval.checks import BINARY, NOT_NAN, BadValue, Check

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend
    from gpueval.backends.cuda.driver import Driver

_FITS = Check("the score does not fit this layout of keys", 1, 1)


@dataclass(frozen=True)
class KeyLayout:
    """Two row programs: from scores to keys that ascend from the best score, and back."""

    real: np.dtype
    signed: bool

    @property
    def _limits(self) -> tuple[int, int, int, int]:
        """The bits of a magnitude; those of infinity; and the bounds of the magnitudes that a signed key holds."""
        top = 8 * self.real.itemsize - 1
        infinity = int(np.array(np.inf, self.real).view(f"i{self.real.itemsize}"))
        return (1 << top) - 1, infinity, 1 << (top - 2), (3 << (top - 2)) - 1

    def encode(self, xp: Any, rows: Rows) -> tuple[Array]:
        label, score = xp.codes(rows.names[0], BINARY, rows.y_true), rows.y_pred
        xp.require(rows.names[1], NOT_NAN, score)
        mask, infinity, floor, ceiling = self._limits
        size = xp.bits(xp.astype(score, self.real)) & mask  # without the sign, -0.0 ties with 0.0
        if self.signed:
            fits = (size == 0) | (size == infinity) | ((size > floor) & (size < ceiling))
            size = xp.clip(size, floor, ceiling) - floor
            code = xp.where(score < 0, size, -size) + 2 * floor
        else:
            fits, code = score >= 0, mask - size
        if score.dtype.kind in "iu" and score.dtype.itemsize == 8:
            fits = fits & (xp.abs(xp.wide(score)) < 2.0**53)
        xp.require("", _FITS, fits)
        return (xp.astype(code << 1 | label, f"u{self.real.itemsize}"),)

    def decode(self, xp: Any, rows: Rows) -> tuple[Array]:
        mask, infinity, floor, ceiling = self._limits
        code = xp.astype(rows.y_true >> 1, xp.int64)
        if not self.signed:
            return (xp.wide(xp.from_bits(mask - code, self.real)),)
        size = xp.abs(code - 2 * floor) + floor
        size = xp.where(size == floor, 0, xp.where(size == ceiling, infinity, size))
        score = xp.wide(xp.from_bits(size, self.real))
        return (xp.where(code > 2 * floor, -score, score),)


_WIDE_LAYOUTS = (KeyLayout(FLOAT64, signed=True), KeyLayout(FLOAT64, signed=False))
_NARROW_LAYOUTS = (KeyLayout(FLOAT32, signed=True), KeyLayout(FLOAT32, signed=False), _WIDE_LAYOUTS[0])


def rank_packed(backend: CudaBackend, rows: Rows) -> Packed | None:
    """None if there is no row, or the scores fit no layout."""
    dtype = rows.y_pred.dtype
    for layout in _NARROW_LAYOUTS if dtype.itemsize < 4 or dtype == FLOAT32 else _WIDE_LAYOUTS:
        try:
            keys = backend.map(layout.encode, rows, in_order=False)
        except BadValue as bad:
            if bad.check != _FITS:
                raise
            continue
        if not keys:
            return None
        backend.driver.sort(keys[0])
        return Packed(backend, keys[0], layout)
    return None


@cache
def _kernel(driver: Driver, name: str, key_bytes: int) -> Any:
    return driver.kernel(assemble(f"typedef u{8 * key_bytes} Key;", "ranking.cu"), name)


class Packed(Ordered):
    """Sorted keys. The area under the curve needs only their tallies; the table is built when it is asked for."""

    integer_mass = True
    backend: CudaBackend

    def __init__(self, backend: CudaBackend, keys: Array, layout: KeyLayout) -> None:
        self.backend, self.keys, self.layout = backend, keys, layout
        n = keys.shape[0]
        self.share = BLOCK * max(-(-n // (BLOCK * backend.driver.most_blocks)), 4)
        self.blocks = -(-n // self.share)
        tallies = backend.xp.empty((self.blocks, 4), dtype=np.uint64)
        self._launch("tally_keys", tallies)
        self.tallies = backend.to_host(tallies)
        self.positives, self.steps, self.positions, self.tied = map(sum, self.tallies.T.tolist())
        self.negatives = n - self.positives

    def _launch(self, name: str, *arrays: Array) -> None:
        driver, keys = self.backend.driver, self.keys
        driver.launch(_kernel(driver, name, keys.itemsize), self.blocks, (keys, keys.shape[0], self.share, *arrays))

    def twice_wins(self) -> int:
        """What comes before a negative is the other negatives before it, and the positives that beat it."""
        return 2 * self.positions - self.negatives * (self.negatives - 1) + self.tied

    def map(self, function: StepTerm) -> list[Any]:
        return self._table.map(function)

    def table(self) -> StepTable:
        return self._table

    @cached_property
    def _table(self) -> StepTable:
        with self.backend as backend:
            counts = self.tallies[:, :2].astype(np.int64)
            keys, tp, fp = (backend.xp.zeros(self.steps + 1, dtype=t) for t in (self.keys.dtype, FLOAT64, FLOAT64))
            self._launch("write_steps", backend.asarray(counts.cumsum(axis=0) - counts), keys, tp, fp)
            (score,) = backend.map(self.layout.decode, Rows(keys))
            score[:1].fill(np.inf)
            return StepTable(backend, score, tp, fp, integer_mass=True)
