"""Classes to stratify by, and how many rows each one is due."""

from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.checks import listed, warn
from gpueval.inputs.labels import Encoded

_WORTH_A_COUNTER = 128  # rows per code
_FEW_ROWS = 20  # too few to tell a continuous variable from a discrete one


def _count(xp: Any, rows: Rows) -> list[tuple[Array, None]]:
    return [(xp.astype(rows.y_true, xp.int64, copy=False), None)]


def count_codes(backend: Backend, codes: Array, size: int) -> np.ndarray:
    """How often each of 0..size-1 occurs, on the host."""
    if codes.shape[0] < _WORTH_A_COUNTER * size or codes.shape[0] < _WORTH_A_COUNTER**2:
        return backend.to_host(backend.bincount(codes, size))
    counter = backend.counter(size)
    counter.stage(_count, Rows(codes))()
    return counter.read().astype(np.int64)


class Strata(NamedTuple):
    """Each row's class (or group) as a code on the backend, with the classes and their row counts on the host."""

    name: str
    codes: Array
    classes: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, backend: Backend, name: str, encoded: Encoded) -> "Strata":
        return cls(name, *encoded, count_codes(backend, encoded.codes, len(encoded.classes)))

    @property
    def starts(self) -> np.ndarray:
        """Where each class begins, once the rows are gathered class by class."""
        return self.counts.cumsum() - self.counts

    def warn_of_absent(self, absent: np.ndarray, place: str, remedy: str) -> None:
        """Name the classes that the mask `absent` says get no row in `place`."""
        if not absent.any():
            return
        n = self.codes.shape[0]
        if n > _FEW_ROWS and 2 * np.count_nonzero(self.counts == 1) > n:
            raise ValueError(f"Most values of {self.name} occur only once. If it is continuous, bin it first.")
        warn(
            f"These classes of {self.name} get no row in {place}: {listed(self.classes[absent])}. {remedy}", UserWarning
        )


def _shares(counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The whole part of each exact quota, and the classes that have a remainder: the largest first, then the lowest."""
    total = int(counts.sum())
    scaled = (counts if size * total < 1 << 63 else counts.astype(object)) * size
    whole, remainders = (scaled // total).astype(np.int64), (scaled % total).astype(np.int64)
    return whole, np.argsort(-remainders, kind="stable")[: np.count_nonzero(remainders)]


def quotas(counts: np.ndarray, size: int, least: int = 0) -> np.ndarray:
    """`size` rows shared in proportion to `counts`, by largest remainders. Classes due under `least` get `least`."""
    if least:
        # Raising the smallest class leaves less for the others, which may push the next one under too.
        by_count = np.argsort(counts, kind="stable")
        ascending = counts[by_count].astype(object)
        rows_left, size_left = ascending[::-1].cumsum()[::-1], size - least * np.arange(len(counts))
        raised = int(np.argmax(size_left * ascending >= least * rows_left))
        result, free = np.full(len(counts), least), np.sort(by_count[raised:])
        result[free] = quotas(counts[free], size - least * raised)
        return result
    result, queue = _shares(counts, size)
    result[queue[: size - result.sum()]] += 1
    return result


def paired_quotas(counts: np.ndarray, n_train: int, n_test: int) -> tuple[np.ndarray, np.ndarray]:
    """Quotas for two disjoint sets, each within one row of the exact quota."""
    (train, train_queue), (test, test_queue) = _shares(counts, n_train), _shares(counts, n_test)
    train_short, test_short = n_train - train.sum(), n_test - test.sum()
    # A class with one row to spare can round up on one side only. The test set must leave enough of those.
    contested = np.zeros(len(counts), bool)
    contested[train_queue] = (counts - train - test)[train_queue] == 1
    wanted = contested[test_queue]
    test[test_queue[~wanted | (wanted.cumsum() <= len(train_queue) - train_short)][:test_short]] += 1
    train[train_queue[(train + test < counts)[train_queue]][:train_short]] += 1
    return train, test
