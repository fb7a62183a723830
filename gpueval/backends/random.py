"""The counter-based generator: SplitMix64 in wrapping int64 arithmetic, so that every backend gets the same bits.

Stored results depend on these bits. They never change.

`random_bits` and `below` use operators alone, so they run on Python integers, on arrays and inside a kernel.
"""

import os
from typing import Any

import numpy as np

from gpueval.backends.portable.backend import Backend
from gpueval.backends.rows import Array

_LOW_HALF = (1 << 32) - 1


def _signed(x: int) -> int:
    return (x + (1 << 63)) % (1 << 64) - (1 << 63)


_GAMMA, _FIRST, _SECOND = map(_signed, (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))


def seed_of(random_state: Any) -> int:
    """A seed in 0..2**64-1: the integer itself, one draw from a NumPy generator, or fresh entropy for None.

    Examples:
        >>> seed_of(7)
        7
    """
    if random_state is None:
        return int.from_bytes(os.urandom(8))
    if not isinstance(random_state, bool) and isinstance(random_state, (int, np.integer)):
        if 0 <= int(random_state) < 1 << 64:
            return int(random_state)
    elif isinstance(random_state, (np.random.Generator, np.random.RandomState)):
        return int.from_bytes(random_state.bytes(8), "little")
    raise ValueError(
        "random_state must be None, an integer in 0..2**64-1, or a NumPy Generator or RandomState; "
        f"got {random_state!r}."
    )


def top_bits(x: Array, count: int) -> Array:
    """The first `count` (under 64) bits of each int64, as a number that is not negative."""
    x = x >> (64 - count)
    x &= (1 << count) - 1
    return x


def random_bits(key: Array | int, counter: Array | int) -> Any:
    """Output number `counter` (from 0) of SplitMix64 started at `key`, as int64. The two broadcast.

    Under one key, distinct counters give distinct bits.

    Examples:
        >>> hex(random_bits(0, 0) % 2**64)
        '0xe220a8397b1dcdaf'
    """
    z = counter * _GAMMA + (_signed(key + _GAMMA) if isinstance(key, int) else key + _GAMMA)
    z ^= top_bits(z, 34)
    z *= _FIRST
    z ^= top_bits(z, 37)
    z *= _SECOND
    z ^= top_bits(z, 33)
    return _signed(z) if isinstance(z, int) else z


def stream_key(seed: int, stream: Array | int) -> Any:
    """The key of one of a seed's independent streams; for an int64 array of streams, an array of keys."""
    return random_bits(random_bits(seed, 0), stream)


def below(bits: Array, n: Array | int) -> Array:
    """Uniform integers in 0..n-1 from random bits: floor(unsigned bits * n / 2**64), for n under 2**63."""
    high, low = top_bits(bits, 32), bits & _LOW_HALF
    if isinstance(n, int) and n < 1 << 31:  # No product overflows, and the upper half of n adds nothing.
        low *= n
        low >>= 32
        high *= n
        high += low
        high >>= 32
        return high
    n_high, n_low = n >> 32, n & _LOW_HALF
    middle = high * n_low + top_bits(low * n_low, 32)
    return high * n_high + top_bits(middle, 32) + top_bits(low * n_high + (middle & _LOW_HALF), 32)


def _bits_at(counter: Array, key: Array | int) -> Array:
    return random_bits(key, counter)


def _integers_at(counter: Array, key: Array | int, n: Array | int) -> Array:
    return below(random_bits(key, counter), n)


def draw(backend: Backend, key: int, counters: slice, n: int | None = None) -> Array:
    """`random_bits` for a non-empty range of counters, on the backend; with `n`, as integers in 0..n-1.

    Examples:
        >>> from gpueval.backends import HOST
        >>> draw(HOST, stream_key(7, 0), slice(0, 5), 10).shape
        (5,)
    """
    xp, device = backend.xp, backend.device

    def of_span(span: slice) -> tuple[Array, ...]:
        counter = xp.arange(counters.start + span.start, counters.start + span.stop, dtype=xp.int64, device=device)
        return (backend.apply(_bits_at, counter, key) if n is None else backend.apply(_integers_at, counter, key, n),)

    count = counters.stop - counters.start
    return backend.collect(of_span, backend.spans(count), count)[0]
