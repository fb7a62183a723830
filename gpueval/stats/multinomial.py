"""Multinomial draws whose cost does not depend on their size. Stored results depend on them: they never change."""

import numpy as np

from gpueval.backends.random import random_bits, top_bits

MOST_DRAWS = 1 << 40  # beyond this, a difference of log-factorials is too coarse in float64
_SMALL_MEAN = 10


def _uniform(keys: np.ndarray, counter: int) -> np.ndarray:
    return (top_bits(random_bits(keys, np.array([counter])), 52) + 0.5) * 2.0**-52


def _by_inversion(keys: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    found, active, k = np.zeros(len(n)), np.arange(len(n)), 0
    left, chance, odds = _uniform(keys, 0), np.exp(n * np.log1p(-p)), p / (1 - p)
    while len(active):
        going = np.flatnonzero((left > chance) & (chance > 0) & (n > k))
        active, left, chance, odds, n = (x[going] for x in (active, left - chance, chance, odds, n))
        k += 1
        found[active], chance = k, chance * odds * (n - k + 1) / k
    return found


def _by_rejection(keys: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Hörmann's transformed rejection (BTRS), with his constants."""
    from scipy.special import gammaln

    found, active, attempt = np.empty(len(n)), np.arange(len(n)), 0
    while len(active):
        sigma = np.sqrt(n * p * (1 - p))
        b = 1.15 + 2.53 * sigma
        a = -0.0873 + 0.0248 * b + 0.01 * p
        u, v = _uniform(keys, 2 * attempt) - 0.5, _uniform(keys, 2 * attempt + 1)
        margin = 0.5 - np.abs(u)
        found[active] = k = np.floor((2 * a / margin + b) * u + n * p + 0.5)
        doubtful = np.flatnonzero((margin < 0.07) | (v > 0.92 - 4.2 / b))
        height = (v * (2.83 + 5.1 / b) * sigma / (a / margin**2 + b))[doubtful]
        active, keys, n, p, k = (x[doubtful] for x in (active, keys, n, p, k))
        mode = np.floor((n + 1) * p)
        ways = gammaln(mode + 1) - gammaln(k + 1) + (gammaln(n - mode + 1) - gammaln(n - k + 1))
        refused = (k < 0) | (k > n) | (np.log(height) > ways + (k - mode) * np.log(p / (1 - p)))
        active, keys, n, p, attempt = active[refused], keys[refused], n[refused], p[refused], attempt + 1
    return found


def binomial(keys: np.ndarray, n: np.ndarray, p: np.ndarray) -> np.ndarray:
    """One draw for each int64 key, as float64. `p` is at most a half."""
    found, small = np.empty(len(n)), n * p < _SMALL_MEAN
    for chosen, sampler in ((small, _by_inversion), (~small, _by_rejection)):
        found[chosen] = sampler(keys[chosen], n[chosen], p[chosen])
    return found


class Multinomial:
    """Draws as many individuals as `frequencies` count, by splitting them down a binary tree of the cells."""

    def __init__(self, frequencies: np.ndarray) -> None:
        self.cells = len(frequencies)
        self.levels: list[tuple[np.ndarray, np.ndarray]] = []  # each pair's lesser share, and whether it comes first
        while len(frequencies) > 1:
            pairs = np.append(frequencies, [0.0] * (len(frequencies) % 2)).reshape(-1, 2)
            self.levels.insert(0, (pairs.min(axis=1) / pairs.sum(axis=1), pairs[:, 0] <= pairs[:, 1]))
            frequencies = pairs.sum(axis=1)
        self.total = float(frequencies[0])

    def __call__(self, keys: np.ndarray) -> np.ndarray:
        """A row of int64 counts for each key."""
        counts = np.full((len(keys), 1), self.total)
        for depth, (share, first_is_less) in enumerate(self.levels):
            counts, nodes = counts[:, : len(share)], random_bits(keys[:, None], np.arange(len(share)) + (1 << depth))
            less = binomial(nodes.ravel(), counts.ravel(), np.tile(share, len(keys))).reshape(counts.shape)
            first = np.where(first_is_less, less, counts - less)
            counts = np.stack([first, counts - first], axis=-1).reshape(len(keys), -1)
        return counts[:, : self.cells].astype(np.int64)
