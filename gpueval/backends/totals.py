"""The layout and the merge of float64 totals, shared by every backend.

A table of totals has one row per slot. Slot 0 is the weight and slot 1 the number of rows; each term follows.
A "sum", a sum of "squares" or a "max" takes one slot. A "spread" takes three: a pivot (a value near its own), the
mean's distance from the pivot, and the sum of squared distances from the mean. So a constant has exactly no spread.
A "covariance" takes one, and must be followed by two spreads: it is the sum of the products of their distances from
their means. The values of its own term are not used.
"""

from collections.abc import Iterator, Sequence
from types import ModuleType

import numpy as np

from gpueval.backends.portable.ops import Ops
from gpueval.backends.rows import Array

SLOTS = {"sum": 1, "squares": 1, "max": 1, "spread": 3, "covariance": 1}


def slots(kinds: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Each term's kind and first slot."""
    slot = 2
    for kind in kinds:
        yield kind, slot
        slot += SLOTS[kind]


def empty_totals(kinds: Sequence[str], shape: tuple[int, ...] = ()) -> np.ndarray:
    table = np.zeros((2 + sum(SLOTS[kind] for kind in kinds), *shape))
    for kind, slot in slots(kinds):
        if kind == "max":
            table[slot] = -np.inf
    return table


def mean_and_spread(mass: Array, total: Array, squares: Array) -> tuple[Array, Array, Array]:
    """From the weighted sum and sum of squares of distances from a pivot: their mean, and their spread about it.

    The last result is false where the pivot is such an outlier that the spread has lost more than two digits.
    """
    mean = total / mass
    spread = squares - mass * mean * mean
    return mean, spread, 100 * spread >= squares


def merge_totals(kinds: Sequence[str], tables: Sequence[Array] | Array, xp: Ops | ModuleType = np) -> Array:
    """The table of all the rows of several tables. kernels/totals.cu does the same for two at a time.

    It writes to no array, so that JAX can trace it.
    """
    if len(tables) == 1:
        return tables[0]
    parts = xp.asarray(tables)
    weights = parts[:, 0]
    with np.errstate(all="ignore"):
        merged = list(parts.sum(axis=0))
        for kind, slot in slots(kinds):
            if kind == "max":
                merged[slot] = parts[:, slot].max(axis=0)
            elif kind == "spread":
                merged[slot], merged[slot + 1], gaps = _common_mean(xp, parts, slot)
                merged[slot + 2] = merged[slot + 2] + (weights * gaps**2).sum(axis=0)
            elif kind == "covariance":
                first, second = (_common_mean(xp, parts, slot + step)[2] for step in (1, 1 + SLOTS["spread"]))
                merged[slot] = merged[slot] + (weights * (first * second)).sum(axis=0)
    return xp.asarray(merged)


def _common_mean(xp: Ops | ModuleType, parts: Array, slot: int) -> tuple[Array, Array, Array]:
    """Of the spread at `slot`: the heaviest part's pivot, the mean's distance from it, and each part's from that."""
    weights, mass = parts[:, 0], parts[:, 0].sum(axis=0)
    pivot = xp.take_along_axis(parts[:, slot], xp.argmax(weights, axis=0, keepdims=True), axis=0)[0]
    means = xp.where(weights > 0, (parts[:, slot] - pivot) + parts[:, slot + 1], 0)
    mean = (weights * means).sum(axis=0) / xp.where(mass > 0, mass, 1)
    return pivot, mean, means - mean
