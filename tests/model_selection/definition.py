"""The definition in docs/sampling.md of which rows a seed selects, in plain Python and exact arithmetic."""

import math
from bisect import bisect_right
from fractions import Fraction
from itertools import accumulate, count


def bits(key, i):
    z = (key + (i + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def key(seed, stream):
    return bits(bits(seed, 0), stream)


def pick(key, i, n):
    return bits(key, i) * n >> 64


def shuffle(key, items):
    items = list(items)
    dropped = 1 + (len(items) - 1).bit_length()
    return [items[i] for i in sorted(range(len(items)), key=lambda i: bits(key, i) >> dropped)]


def by_class(rows, y):
    return [[row for row in rows if y[row] == label] for label in sorted(set(y))]


def quotas(counts, size):
    exact = [Fraction(size * each, sum(counts)) for each in counts]
    extra = sorted(range(len(counts)), key=lambda c: -(exact[c] % 1))[: size - sum(map(math.floor, exact))]
    return [math.floor(quota) + (c in extra) for c, quota in enumerate(exact)]


def race(key, weights):
    def speed(row):
        return weights[row] / -math.log((bits(key, row) >> 11 | 1) / 2**53)

    return sorted(range(len(weights)), key=speed, reverse=True)


def sample(seed, n, size, replace=False, stratify=None, weights=None):
    """Weights must be positive. With replacement they are used exactly, which tickets match to about 2**-50."""
    first, y = key(seed, 0), stratify or [0] * n
    if not (stratify or weights or replace) and 4 * size <= n:
        drawn = {}
        for i in count():
            drawn[pick(first, i, n)] = None
            if len(drawn) == size:
                return list(drawn)
    order = range(n) if replace else race(first, weights) if weights else shuffle(first, range(n))
    classes, chosen = by_class(order, y), []
    for rows, quota in zip(classes, quotas([len(rows) for rows in classes], size), strict=True):
        draws = range(len(chosen), len(chosen) + quota)
        if not replace:
            chosen += rows[:quota]
        else:
            ends = list(accumulate(Fraction(weights[row] if weights else 1) for row in rows))
            chosen += [rows[bisect_right(ends, bits(first, i) * ends[-1] / 2**64)] for i in draws]
    return shuffle(key(seed, 1), chosen) if stratify else chosen


def folds(seed, y, k, repeat=0):
    """The test rows of each fold."""
    tests, dealt = [[] for _ in range(k)], 0
    for rows in by_class(shuffle(key(seed, 3 * repeat), range(len(y))), y):
        for row, fold in zip(rows, sorted((dealt + i) % k for i in range(len(rows))), strict=True):
            tests[fold].append(row)
        dealt += len(rows)
    return [sorted(test) for test in tests]


def stratified_holdout(seed, y, n_test, turn=0):
    classes = by_class(shuffle(key(seed, 3 * turn), range(len(y))), y)
    cuts = list(zip(classes, quotas([len(rows) for rows in classes], n_test), strict=True))
    train = shuffle(key(seed, 3 * turn + 2), (row for rows, cut in cuts for row in rows[cut:]))
    return train, shuffle(key(seed, 3 * turn + 1), (row for rows, cut in cuts for row in rows[:cut]))
