"""Sorting on threads. NumPy's SIMD `sort` is ten times quicker than its `argsort`, so rows ride under their keys."""

from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.numpy.threads import each, get_num_threads

if TYPE_CHECKING:
    from gpueval.backends.numpy.backend import NumpyBackend

_LEAST_TO_SHARE = 1 << 18
_LEAST_TO_PACK = 1 << 11
_SAMPLE, _LONG_TIE = 512, 16  # A tie is long if it has more than one in so many of the keys.
_SIGN = np.uint64(1 << 63)


def _halves(keys: np.ndarray) -> list[np.ndarray]:
    """The lower and the upper half; or all the keys, if a long tie would make `partition` slower than a whole sort."""
    sample = np.sort(keys[:: len(keys) // _SAMPLE + 1])
    run = len(sample) // _LONG_TIE + 1
    if (sample[run:] == sample[:-run]).any():
        return [keys]
    keys.partition(middle := len(keys) // 2)
    return [keys[:middle], keys[middle:]]


def sort_in_place(keys: np.ndarray) -> None:
    if len(keys) < _LEAST_TO_SHARE:
        keys.sort()
        return
    pieces = [keys]
    for _ in range((get_num_threads() - 1).bit_length()):
        pieces = [half for halves in each(_halves, pieces, least=2) for half in halves]
    each(np.ndarray.sort, pieces, least=2)


def distinct(*arrays: np.ndarray) -> np.ndarray:
    """The ascending values of some vectors. `np.unique` hashes integers, which for many takes 100 times as long."""
    values = np.concatenate(arrays or [np.empty(0, np.int64)])
    sort_in_place(values)
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]


def _unsigned(x: np.ndarray) -> np.ndarray:
    """New uint64 values in the order of `x`."""
    if x.dtype.kind == "f":
        bits = (x + x.dtype.type(0)).view(f"i{x.itemsize}")  # adding zero turns -0.0 into 0.0
        bits ^= (bits >> (8 * x.itemsize - 1)) & np.iinfo(bits.dtype).max
        x = bits
    return x.copy() if x.dtype == np.uint64 else x.astype(np.int64, copy=False).view(np.uint64) ^ _SIGN


def argsort(backend: "NumpyBackend", x: np.ndarray) -> np.ndarray:
    """A stable order. Low bits of the values may be dropped to make room for the rows, and then settle any doubts."""
    n, spans = len(x), backend.spans(len(x))
    low, high = _unsigned(np.array(backend.extent(x), x.dtype))
    row_bits = (n - 1).bit_length()
    dropped = max(int(high - low).bit_length() + row_bits - 64, 0)
    packed = np.empty(n, np.uint64)

    def pack(span: slice) -> None:
        key = _unsigned(x[span])
        key -= low
        if dropped:
            key >>= dropped
        key <<= row_bits
        np.bitwise_or(key, np.arange(span.start, span.stop, dtype=np.uint64), out=packed[span])

    def find_doubts(span: slice) -> None:
        window = packed[span.start : span.stop + 1]
        np.less(window[1:] ^ window[:-1], 1 << row_bits, out=like_previous[span.start + 1 : span.start + len(window)])

    def unpack(span: slice) -> None:
        packed[span] &= (1 << row_bits) - 1

    each(pack, spans)
    sort_in_place(packed)
    if not dropped:
        each(unpack, spans)
        return packed.view(np.int64)
    like_previous = np.zeros(n + 1, bool)  # Is a place's shortened key that of the one before?
    each(find_doubts, spans)
    each(unpack, spans)
    order, places = packed.view(np.int64), backend.nonzero(like_previous[:-1] | like_previous[1:])
    rows = backend.take(order, places)
    values = backend.take(x, rows)
    if (values[1:] < values[:-1]).any():
        run = (~like_previous.take(places)).cumsum(dtype=np.uint64)
        rest = (_unsigned(values) - low) & np.uint64((1 << dropped) - 1)
        order[places] = backend.take(rows, backend.argsort((run << np.uint64(dropped)) | rest))
    return order


def worth_packing(x: np.ndarray) -> bool:
    return len(x) >= _LEAST_TO_PACK and x.itemsize <= 8
