"""Random orders and draws of rows. Which rows a seed selects is a stored format: see docs/sampling.md."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from gpueval.backends import Array, Backend
from gpueval.backends.random import below, draw, random_bits, top_bits

# What a split's three streams are for. Stratified rows are chosen class by class, and then mixed.
CHOOSE, MIX_TEST, MIX_TRAIN = range(3)

_BATCH_ROWS, _BATCH_KEYS = 1 << 14, 32
_SPARSE = 4  # a sample of at most one row in this many is drawn without touching the others


def keys_of(seed: int, use: int, turns: int = 1) -> Iterator[int]:
    """The generator key for one use, in each split or repeat."""
    root = random_bits(seed, 0)  # what `stream_key` would work out again for every turn
    return (random_bits(root, 3 * turn + use) for turn in range(turns))


def _pack(bits: Array, rows: Array, row_bits: int) -> Array:
    """Each row under its random bits, so that only keys need to be sorted."""
    packed = top_bits(bits, 63 - row_bits)
    packed <<= row_bits
    packed |= rows
    return packed


def permutation(backend: Backend, key: int, n: int) -> Array:
    """0..n-1 in random order."""
    row_bits = (n - 1).bit_length()

    def pack(span: slice) -> tuple[Array]:
        return (_pack(draw(backend, key, span), backend.ranges([span.start], [span.stop - span.start]), row_bits),)

    order = backend.sort(backend.collect(pack, backend.spans(n), n)[0])
    order &= (1 << row_bits) - 1
    return order


def permutations(backend: Backend, keys: Iterator[int], n: int) -> Iterator[Array]:
    """`permutation` for each key. Short ones are made several at a time, as their cost is in the calls."""
    if n > _BATCH_ROWS // 2:
        yield from (permutation(backend, key, n) for key in keys)
        return
    rows, row_bits = backend.ranges([0], [n]), (n - 1).bit_length()
    while batch := list(islice(keys, min(_BATCH_ROWS // n, _BATCH_KEYS))):
        bits = random_bits(backend.asarray(np.array(batch)[:, None]), rows)
        orders = backend.xp.sort(_pack(bits, rows, row_bits), axis=-1, stable=False)
        orders &= (1 << row_bits) - 1
        yield from (orders[place, :] for place in range(len(batch)))


def shuffled(backend: Backend, key: int, rows: Array) -> Array:
    return backend.take(rows, permutation(backend, key, rows.shape[0]))


def class_keys(backend: Backend, bits: Array, codes: Array, n: int) -> Array:
    """Sort keys for some of `n` rows: the class, if there are `codes`, above the bits that `permutation` uses."""
    width = 63 - (n - 1).bit_length()  # there are no more classes than rows, so a code fits above these
    keys = top_bits(bits, width)
    if codes is not None:
        keys |= backend.xp.astype(codes, backend.xp.int64, copy=False) << width
    return keys


def permutation_by_class(backend: Backend, key: int, codes: Array) -> Array:
    """The rows of `permutation`, gathered class by class."""
    n = codes.shape[0]
    (keys,) = backend.collect(
        lambda span: (class_keys(backend, draw(backend, key, span), codes[span], n),), backend.spans(n), n
    )
    return backend.argsort(keys)


def draws_in_runs(backend: Backend, key: int, lengths: np.ndarray, sizes: np.ndarray) -> Array:
    """With replacement, `sizes[c]` numbers from the c-th of the consecutive runs that have these `lengths`."""
    count = int(sizes.sum())
    if len(lengths) == 1:
        return draw(backend, key, slice(0, count), int(lengths[0]))
    bounds, starts = backend.repeat(lengths, sizes), backend.repeat(lengths.cumsum() - lengths, sizes)

    def of_span(span: slice) -> tuple[Array]:
        return (below(draw(backend, key, span), bounds[span]) + starts[span],)

    return backend.collect(of_span, backend.spans(count), count)[0]


def distinct_rows(backend: Backend, key: int, n: int, size: int) -> Array:
    """`size` of 0..n-1 without replacement, in time and memory in proportion to `size`."""
    if size * _SPARSE > n:
        return permutation(backend, key, n)[:size]
    xp = backend.xp
    count = size + size * size // n + math.isqrt(size)  # nearly always enough to make up for the repeats
    while True:
        drawn = draw(backend, key, slice(0, count), n)
        order = backend.argsort(drawn)
        ascending = backend.take(drawn, order)
        is_first = xp.concat([ascending[:1] >= 0, ascending[1:] != ascending[:-1]])
        places = backend.nonzero(backend.unsort(is_first, order))
        if places.shape[0] >= size:
            return backend.take(drawn, places[:size])
        count *= 2
