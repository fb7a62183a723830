"""K-fold splitters that keep each group in one fold. Both place the groups greedily, one after another."""

import heapq
import math
from collections.abc import Iterator

import numpy as np

from gpueval.backends import HOST
from gpueval.model_selection.fold_assignment import random_folds
from gpueval.model_selection.kfold import Folds
from gpueval.model_selection.shuffling import permutation
from gpueval.model_selection.splitter import Data, GroupSplitter, Split, code_dtype, require_enough, split_by_fold
from gpueval.model_selection.strata import count_codes
from gpueval.typing import Seed

_MOST_CELLS = 1 << 28


class GroupKFold(GroupSplitter, Folds):
    """K folds of whole groups.

    Unshuffled, the folds get nearly equal numbers of rows; shuffled, nearly equal numbers of groups.

    Args:
        n_splits: The number of folds, at least 2.
        shuffle: Whether the folds are drawn at random.
        random_state: With `shuffle`, an integer gives the same folds on every library and device.

    Examples:
        >>> [test.tolist() for train, test in GroupKFold(2).split(range(6), groups=list("aaabbc"))]
        [[0, 1, 2], [3, 4, 5]]
    """

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, k = data.backend, self.n_splits
        codes, groups = data.grouping()
        require_enough("n_splits", k, k, len(groups), "groups")
        if self.shuffle:
            fold_of_group = next(random_folds(backend, self._keys(), len(groups), k))
        else:
            fold_of_group = backend.asarray(_balance_rows(count_codes(backend, codes, len(groups)), k))
        yield from split_by_fold(backend, backend.take(fold_of_group, codes), range(k))


def _balance_rows(sizes: np.ndarray, k: int) -> np.ndarray:
    """Each group's fold: the largest group goes first, and always to the fold with the fewest rows."""
    order = HOST.argsort(sizes)[::-1]
    loads = list(range(k))  # a heap of rows * k + fold
    lightest = [heapq.heapreplace(loads, loads[0] + step) for step in (sizes[order] * k).tolist()]
    return HOST.unsort((np.array(lightest) % k).astype(code_dtype(k)), order)


class StratifiedGroupKFold(GroupSplitter, Folds):
    """K folds of whole groups, with the classes of `y` spread as evenly as a greedy choice can. No fold is empty.

    Shuffling only reorders groups whose class counts are equally uneven. Groups times classes is at most 2**28.

    Args:
        n_splits: The number of folds, at least 2.
        shuffle: Whether the folds are drawn at random.
        random_state: With `shuffle`, an integer gives the same folds on every library and device.

    Examples:
        >>> y, groups = [0, 0, 1, 1, 0, 0, 1, 1], list("aabbccdd")
        >>> [test.tolist() for train, test in StratifiedGroupKFold(2).split(y, y, groups)]
        [[0, 1, 6, 7], [2, 3, 4, 5]]
    """

    _needs_y = True

    def __init__(self, n_splits: int = 5, shuffle: bool = False, random_state: Seed = None) -> None:
        super().__init__(n_splits, shuffle=shuffle, random_state=random_state)

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, xp, k = data.backend, data.backend.xp, self.n_splits
        strata, (codes, groups) = data.classes(), data.grouping()
        n_groups, n_classes = len(groups), len(strata.classes)
        require_enough("n_splits", k, k, n_groups, "groups")
        require_enough("n_splits", k, k, int(strata.counts.max()), "rows in the largest class of y")
        if n_groups * n_classes > _MOST_CELLS:
            raise ValueError(f"{n_groups} groups times {n_classes} classes of y is over the limit of 2**28.")
        cells = xp.astype(codes, xp.int64, copy=False) * n_classes + xp.astype(strata.codes, xp.int64, copy=False)
        table = count_codes(backend, cells, n_groups * n_classes).reshape(n_groups, n_classes)
        order = permutation(HOST, next(self._keys()), n_groups) if self.shuffle else np.arange(n_groups)
        order = order[np.argsort(-table.std(axis=1)[order], kind="stable")]
        fold_of_group, held = _balance_classes(table, order, k)
        strata.warn_of_absent((held == 0).any(axis=0), "some test folds", "They lie in too few groups.")
        yield from split_by_fold(backend, backend.take(backend.asarray(fold_of_group), codes), range(k))


def _balance_classes(table: np.ndarray, order: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's fold, and the rows per fold and class. `table` has the rows per group and class.

    A group goes where it leaves the least mean, over the classes, of the standard deviation of the folds' shares.
    Near-ties turn on the last bit, so the sums run in the order that scikit-learn's do.
    """
    totals, n_classes, diagonal = table.sum(axis=0), table.shape[1], np.arange(k)
    held, rows_held = np.zeros((k, n_classes)), [0] * k
    spreads = np.zeros((k, n_classes))  # for each fold that the group might join, each class's deviation
    fold_of_group = np.empty(len(table), code_dtype(k))
    for placed, group in enumerate(order.tolist()):
        counts = table[group]
        touched = counts.nonzero()[0]
        if len(touched) == 1 < n_classes:
            touched = touched.repeat(2)  # NumPy would sum a lone column pairwise
        before, total = held.take(touched, axis=1), totals[touched]
        shares = np.empty((k, k, len(touched)))
        shares[:] = before / total
        shares[diagonal, diagonal] = (before + counts[touched]) / total
        spreads[:, touched] = shares.std(axis=1)
        fold = _evenest((spreads.sum(axis=1) / n_classes).tolist(), rows_held)
        if rows_held[fold] and rows_held.count(0) == len(order) - placed:  # every group left must fill an empty fold
            fold = rows_held.index(0)
        fold_of_group[group], spreads[:] = fold, spreads[fold]
        held[fold] += counts
        rows_held[fold] += int(counts.sum())
    return fold_of_group, held


def _evenest(costs: list[float], rows_held: list[int]) -> int:
    """The cheapest fold; among those that cost about the same, one with fewer rows."""
    best, least = 0, math.inf
    for fold, cost in enumerate(costs):
        if cost < least or (cost - least <= 1e-8 + 1e-5 * least and rows_held[fold] < rows_held[best]):
            best, least = fold, cost
    return best
