"""K-fold splitters: plain, stratified and repeated."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gpueval.backends.random import seed_of
from gpueval.checks import require_count
from gpueval.model_selection.fold_assignment import fold_at_each_place, random_folds, run_lengths
from gpueval.model_selection.options import require_flag
from gpueval.model_selection.shuffling import CHOOSE, keys_of
from gpueval.model_selection.splitter import Data, Split, Splitter, range_joiner, require_enough, split_by_fold
from gpueval.typing import ArrayLike, Seed


class Folds(Splitter):
    """The options of every K-fold splitter."""

    n_repeats = 1

    def __init__(self, n_splits: int = 5, *, shuffle: bool = False, random_state: Seed = None) -> None:
        self.n_splits, self.shuffle = require_count("n_splits", n_splits, 2), require_flag("shuffle", shuffle)
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect without shuffle=True.")
        self.random_state = random_state

    def get_n_splits(
        self, X: ArrayLike | None = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> int:
        """How many splits `split` yields.

        Args:
            X: As for `split`. Only splitters that leave out rows need it.
            y: As for `split`.
            groups: As for `split`. Only splitters that leave out groups need it.

        Returns:
            The number of splits.
        """
        return self.n_splits * self.n_repeats

    def _keys(self) -> Iterator[int]:
        """The generator key of each repeat."""
        return keys_of(seed_of(self.random_state), CHOOSE, self.n_repeats)


class KFold(Folds):
    """Cut the rows into `n_splits` folds, and test on each in turn. Unshuffled folds are runs of consecutive rows.

    Args:
        n_splits: The number of folds, at least 2.
        shuffle: Whether the folds are drawn at random.
        random_state: With `shuffle`, an integer gives the same folds on every library and device.

    Examples:
        >>> [test.tolist() for train, test in KFold(3).split(range(7))]
        [[0, 1, 2], [3, 4], [5, 6]]
    """

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, n, k = data.backend, data.n, self.n_splits
        require_enough("n_splits", k, k, n, "rows")
        if self.shuffle:
            for folds in random_folds(backend, self._keys(), n, k):
                yield from split_by_fold(backend, folds, range(k))
            return
        size, longer = divmod(n, k)
        join = range_joiner(backend, n)
        for start, stop in pairwise(fold * size + min(fold, longer) for fold in range(k + 1)):
            yield join([(0, start), (stop, n)]), join([(start, stop)])


class StratifiedKFold(Folds):
    """K folds that each hold their share of every class of `y`, to within one row.

    Args:
        n_splits: The number of folds, at least 2.
        shuffle: Whether the folds are drawn at random.
        random_state: With `shuffle`, an integer gives the same folds on every library and device.

    Examples:
        >>> [test.tolist() for train, test in StratifiedKFold(2).split(range(6), list("aaaabb"))]
        [[0, 1, 4], [2, 3, 5]]
    """

    _needs_y = True

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, k = data.backend, self.n_splits
        require_enough("n_splits", k, k, data.n, "rows")
        strata = data.classes()
        counts, starts = strata.counts, strata.starts
        require_enough("n_splits", k, k, int(counts.max()), "rows in the largest class of y")
        strata.warn_of_absent(counts < k, "some test folds", f"They have fewer rows than n_splits={k}.")
        if self.shuffle:
            for folds in random_folds(backend, self._keys(), data.n, k, strata):
                yield from split_by_fold(backend, folds, range(k))
            return
        # scikit-learn deals the classes in the order of their first rows.
        order = backend.argsort(strata.codes)
        by_first_row = backend.to_host(backend.take(order, backend.asarray(starts))).argsort()
        turns = np.empty_like(starts)
        turns[by_first_row] = counts[by_first_row].cumsum() - counts[by_first_row]
        folds = backend.unsort(fold_at_each_place(backend, run_lengths(turns, counts, k)), order)
        del order, strata
        yield from split_by_fold(backend, folds, range(k))


class _Repeated(Folds):
    def __init__(self, *, n_splits: int = 5, n_repeats: int = 10, random_state: Seed = None) -> None:
        super().__init__(n_splits, shuffle=True, random_state=random_state)
        self.n_repeats = require_count("n_repeats", n_repeats)


class RepeatedKFold(_Repeated, KFold):
    """Shuffled `KFold`, `n_repeats` times over, with a new shuffle each time.

    Args:
        n_splits: The number of folds, at least 2.
        n_repeats: How many times the folds are drawn.
        random_state: An integer gives the same folds on every library and device.

    Examples:
        >>> len(list(RepeatedKFold(n_splits=2, n_repeats=3, random_state=0).split(range(6))))
        6
    """


class RepeatedStratifiedKFold(_Repeated, StratifiedKFold):
    """Shuffled `StratifiedKFold`, `n_repeats` times over, with a new shuffle each time.

    Args:
        n_splits: The number of folds, at least 2.
        n_repeats: How many times the folds are drawn.
        random_state: An integer gives the same folds on every library and device.

    Examples:
        >>> cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=0)
        >>> len(list(cv.split(range(6), list("aaaabb"))))
        6
    """
