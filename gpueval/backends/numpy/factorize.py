"""Codes for distinct values, without sorting the rows where that can be avoided."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.numpy.sorting import distinct

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend

Factorized = tuple[np.ndarray, np.ndarray]
_SAMPLE = 4096
_FEW_DISTINCT = 64


def factorize(backend: NumpyBackend, x: np.ndarray) -> Factorized:
    kind, found = x.dtype.kind, None
    if kind in "biu" and len(x):
        found = _by_table(backend, x)
    if kind in "US" and len(x) > _SAMPLE // 8:
        found = _by_hash(backend, x)
    if kind in "iuf" and len(x) > 4 * _SAMPLE:
        found = found or _by_sample(backend, x)
    return found or _by_sorting(backend, x)


def _by_table(backend: NumpyBackend, x: np.ndarray) -> Factorized | None:
    """For integers that lie close together."""
    low, high = backend.extent(x)
    if high - low > 4 * len(x) or high >= 2**63:
        return None
    shifted = x.astype(np.int64, copy=False) - low if low else x.astype(np.int64, copy=False)
    seen = np.zeros(high - low + 1, bool)
    first, *others = backend.spans(len(x))
    seen[shifted[first]] = True
    if not seen.all():
        backend.each(lambda span: seen.__setitem__(shifted[span], True), others)
    values = (seen.nonzero()[0] + low).astype(x.dtype)
    return shifted if len(values) == len(seen) else backend.take(seen.cumsum() - 1, shifted), values


def _by_sample(backend: NumpyBackend, x: np.ndarray) -> Factorized | None:
    """For a few values, all of which a sample finds. Comparing with each beats a binary search, which mispredicts."""
    values = distinct(x[:: len(x) // _SAMPLE + 1])
    if len(values) > _FEW_DISTINCT:
        return None

    def search(span: slice) -> tuple[np.ndarray, ...]:
        block, below = x[span], np.zeros(span.stop - span.start, np.uint8)
        for value in values[1:]:
            below += (block >= value).view(np.uint8)
        codes = below.astype(np.int64)
        return (codes,) if (values.take(codes) == block).all() else ()

    found = backend.collect(search, backend.spans(len(x)), len(x))
    return (found[0], values) if found and len(found[0]) == len(x) else None


def _by_hash(backend: NumpyBackend, x: np.ndarray) -> Factorized | None:
    """For fixed-width text. None if two different texts share a hash."""
    spans, letter = backend.spans(len(x)), np.uint32 if x.dtype.kind == "U" else np.uint8
    factors = np.full(x.itemsize // np.dtype(letter).itemsize, 0x9E3779B1, np.uint32).cumprod(dtype=np.uint32)

    def letters(text: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(text).view(letter).reshape(len(text), -1)

    (hashes,) = backend.collect(lambda span: (np.einsum("ij,j", letters(x[span]), factors),), spans, len(x))
    codes, seen = factorize(backend, hashes)
    example = np.empty(len(seen), np.int64)
    example[codes] = np.arange(len(x))
    texts = x[example]
    if not all(backend.each(lambda span: (letters(texts.take(codes[span])) == letters(x[span])).all(), spans)):
        return None
    order = texts.argsort()
    return backend.take(order.argsort(), codes), texts[order]


def _by_sorting(backend: NumpyBackend, x: np.ndarray) -> Factorized:
    order = backend.argsort(x) if x.dtype.kind in "biuf" else x.argsort()
    ordered, starts = backend.take(x, order), np.ones(len(x), bool)
    starts[1:] = ordered[1:] != ordered[:-1]
    return backend.unsort(starts.cumsum() - 1, order), ordered.compress(starts)
