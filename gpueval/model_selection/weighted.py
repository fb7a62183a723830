"""Weighted draws that come out the same on every device.

Sums are of integers, which any order of addition gets right. Floats meet only +, -, * and /, which IEEE 754 rounds
one way, and as separate array operations: a fused kernel could contract two of them into one.
"""

import math
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend
from gpueval.backends.random import draw, top_bits
from gpueval.checks import WEIGHT, BadValue
from gpueval.inputs.arrays import numbers, vector
from gpueval.model_selection.shuffling import draws_in_runs

_LN2 = float.fromhex("0x1.62e42fefa39efp-1")
_SERIES = [2 / (2 * term + 1) for term in reversed(range(12))]
_POWERS = np.ldexp(1.0, np.arange(-53, 1))
_TOP_EXPONENT = 900  # room above for dividing by a short wait, and far more below


def read_weights(backend: Backend, weights: Any) -> tuple[Array, Array]:
    """The weights that are not zero, in float64; and their rows, or None if those are all the rows."""
    weights = backend.ops.wide(backend.widen_half(vector("weights", numbers(backend, "weights", weights))))
    low, high = backend.extent(weights)
    if not WEIGHT.low <= low <= high <= WEIGHT.high:
        raise BadValue("weights", WEIGHT, high if low >= 0 else low)
    if not high:
        raise ValueError("weights are all zero, so no row can be drawn.")
    if low:
        return weights, None
    rows = backend.nonzero(weights > 0)
    return backend.take(weights, rows), rows


def exponential_waits(backend: Backend, bits: Array) -> Array:
    """-ln(u) for a uniform u in (0, 1), by a series: `log` differs in its last bit between libraries."""
    xp, powers = backend.xp, backend.asarray(_POWERS)
    u = backend.ops.wide(top_bits(bits, 53) | 1) * 2.0**-53
    above = xp.searchsorted(powers, u, side="right")
    mantissa = u / backend.take(powers, above)
    s = (1.0 - mantissa) / (1.0 + mantissa)
    square = s * s
    series = square * _SERIES[0]
    for coefficient in _SERIES[1:-1]:
        series += coefficient
        series *= square
    return backend.ops.wide(53 - above) * _LN2 + (series + _SERIES[-1]) * s


def race(backend: Backend, key: int, weights: Array) -> Array:
    """Every row, in the order of drawing by weight without replacement (Efraimidis and Spirakis)."""
    n, shift = weights.shape[0], _TOP_EXPONENT - math.frexp(backend.extent(weights)[1])[1]
    first, second = 2.0 ** (shift // 2), -(2.0 ** (shift - shift // 2))  # one factor might overflow

    def lateness(span: slice) -> tuple[Array]:
        return (weights[span] * first * second / exponential_waits(backend, draw(backend, key, span)),)

    return backend.argsort(backend.collect(lateness, backend.spans(n), n)[0])


def draw_by_weight(backend: Backend, key: int, weights: Array, counts: np.ndarray, sizes: np.ndarray) -> Array:
    """Places in `weights`, with replacement: `sizes[c]` of them within the c-th run of `counts[c]` places."""
    xp, n = backend.xp, weights.shape[0]
    last = backend.asarray(counts.cumsum() - 1)

    def per_run(values: np.ndarray) -> Array:
        return backend.asarray(values) if len(values) == 1 else backend.repeat(values, counts)

    def running_tickets(scale: Any) -> tuple[Array, np.ndarray]:
        running = backend.cumulative(xp.astype(relative * scale, xp.int64))
        return running, np.diff(backend.to_host(backend.take(running, last)), prepend=0)

    if len(counts) == 1:
        heaviest = np.array(backend.extent(weights)[1:])
    else:
        heaviest = backend.to_host(backend.binmax(backend.repeat(np.arange(len(counts)), counts), len(counts), weights))
    relative = weights / per_run(heaviest)
    # A rough total first, so that the tickets can fill 62 bits however skewed the weights are.
    rough_scale = 2.0 ** (62 - n.bit_length())
    _, rough = running_tickets(rough_scale)
    running, totals = running_tickets(per_run(float(2**62 // len(counts)) / (rough + counts) * rough_scale))
    tickets = draws_in_runs(backend, key, totals, sizes)
    order = backend.argsort(tickets)  # searches in order stay in the cache
    places = xp.searchsorted(running, backend.take(tickets, order), side="right")
    return backend.unsort(xp.astype(places, xp.int64, copy=False), order)
