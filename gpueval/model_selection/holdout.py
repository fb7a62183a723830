"""Random training and test sets, each drawn afresh."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, locate
from gpueval.backends.random import seed_of
from gpueval.checks import require_count
from gpueval.inputs.groups import encode_groups
from gpueval.inputs.tables import shared_row_count, take_rows
from gpueval.model_selection.options import holdout_sizes, require_flag
from gpueval.model_selection.shuffling import (
    CHOOSE,
    MIX_TEST,
    MIX_TRAIN,
    keys_of,
    permutation_by_class,
    permutations,
    shuffled,
)
from gpueval.model_selection.splitter import Data, GroupSplitter, Split, Splitter, fold_numbers
from gpueval.model_selection.strata import Strata, paired_quotas
from gpueval.typing import ArrayLike, Seed

Size = int | float | None


class _Holdout(Splitter):
    def __init__(
        self, n_splits: int = 10, *, test_size: Size = None, train_size: Size = None, random_state: Seed = None
    ) -> None:
        self.n_splits = require_count("n_splits", n_splits)
        self.test_size, self.train_size, self.random_state = test_size, train_size, random_state

    def _permutations(self, backend: Backend, n: int) -> Iterator[Array]:
        return permutations(backend, keys_of(seed_of(self.random_state), CHOOSE, self.n_splits), n)


class ShuffleSplit(_Holdout):
    """`n_splits` independent random splits, with the rows of each set in random order.

    Args:
        n_splits: The number of splits.
        test_size: A count or a fraction of the rows. By default, those not trained on, or else a tenth.
        train_size: A count or a fraction of the rows. By default, those not tested on.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.

    Examples:
        >>> [(len(train), len(test)) for train, test in ShuffleSplit(2, test_size=0.3).split(range(10))]
        [(7, 3), (7, 3)]
    """

    def _splits(self, data: Data) -> Iterator[Split]:
        n_train, n_test = holdout_sizes(data.n, self.train_size, self.test_size, 0.1)
        for order in self._permutations(data.backend, data.n):
            yield order[n_test : n_test + n_train], order[:n_test]


class StratifiedShuffleSplit(_Holdout):
    """As `ShuffleSplit`, with each class's share of both sets held to within one row.

    If `y` has several columns, each combination of values is a class.

    Args:
        n_splits: The number of splits.
        test_size: A count or a fraction of the rows. By default, those not trained on, or else a tenth.
        train_size: A count or a fraction of the rows. By default, those not tested on.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.

    Examples:
        >>> y = np.array([0] * 15 + [1] * 5)
        >>> [np.bincount(y[test]).tolist() for train, test in StratifiedShuffleSplit(2, test_size=4).split(y, y)]
        [[3, 1], [3, 1]]
    """

    _needs_y = True
    _y_name = "y"

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, sizes = data.backend, holdout_sizes(data.n, self.train_size, self.test_size, 0.1)
        strata = Strata.of(backend, self._y_name, encode_groups(backend, self._y_name, data.y))
        train_counts, test_counts = paired_quotas(strata.counts, *sizes)
        strata.warn_of_absent(test_counts == 0, "the test set", "They are too rare for its size.")
        strata.warn_of_absent(train_counts == 0, "the training set", "They are too rare for its size.")
        starts, seed = strata.starts, seed_of(self.random_state)
        streams = (keys_of(seed, use, self.n_splits) for use in (CHOOSE, MIX_TEST, MIX_TRAIN))
        for key, test_key, train_key in zip(*streams, strict=True):
            order = permutation_by_class(backend, key, strata.codes)
            test = backend.take(order, backend.ranges(starts, test_counts))
            train = backend.take(order, backend.ranges(starts + test_counts, train_counts))
            del order
            train, test = shuffled(backend, train_key, train), shuffled(backend, test_key, test)
            yield train, test


class GroupShuffleSplit(GroupSplitter, _Holdout):
    """`n_splits` independent random splits of the groups. The sizes count groups; by default a fifth are tested.

    Args:
        n_splits: The number of splits.
        test_size: A count or a fraction of the groups. By default, those not trained on, or else a fifth.
        train_size: A count or a fraction of the groups. By default, those not tested on.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.

    Examples:
        >>> [len(test) for train, test in GroupShuffleSplit(2, test_size=1).split(range(6), groups=list("aabbcc"))]
        [2, 2]
    """

    def __init__(
        self, n_splits: int = 5, *, test_size: Size = None, train_size: Size = None, random_state: Seed = None
    ) -> None:
        super().__init__(n_splits, test_size=test_size, train_size=train_size, random_state=random_state)

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, (codes, groups) = data.backend, data.grouping()
        n_train, n_test = holdout_sizes(len(groups), self.train_size, self.test_size, 0.2, "groups")
        sides = backend.repeat(fold_numbers(3), np.array([n_test, n_train, len(groups) - n_test - n_train]))
        for order in self._permutations(backend, len(groups)):
            side = backend.take(backend.unsort(sides, order), codes)
            yield backend.nonzero(side == 1), backend.nonzero(side == 0)


def train_test_split(
    *arrays: ArrayLike,
    test_size: Size = None,
    train_size: Size = None,
    random_state: Seed = None,
    shuffle: bool = True,
    stratify: ArrayLike | None = None,
) -> list[Any]:
    """The training rows and the test rows of each array, list, frame or sparse matrix, in that order.

    Args:
        *arrays: Data with equal numbers of rows. Each part keeps its library, dtype and device.
        test_size: A count or a fraction; by default, the rows not trained on, or else a quarter.
        train_size: A count or a fraction; by default, the rows not tested on.
        random_state: An integer gives the same rows on every library and device. A NumPy generator supplies a seed.
        shuffle: If false, the first rows are the training set and the next are the test set.
        stratify: A discrete value for each row, or several columns of them, whose shares both sets keep.

    Returns:
        The first array's training rows, then its test rows, and so on for the others.

    Examples:
        >>> train_test_split(list("abcd"), [1, 2, 3, 4], shuffle=False)
        [['a', 'b', 'c'], ['d'], [1, 2, 3], [4]]
    """
    if not arrays:
        raise ValueError("train_test_split needs at least one array.")
    n = shared_row_count({f"arrays[{place}]": x for place, x in enumerate(arrays)} | {"stratify": stratify})
    n_train, n_test = holdout_sizes(n, train_size, test_size, 0.25)
    if require_flag("shuffle", shuffle):
        kind = ShuffleSplit if stratify is None else _StratifiedOnce
        splitter = kind(1, test_size=n_test, train_size=n_train, random_state=random_state)
        split = next(splitter.split(next(x for x in arrays if x is not None), stratify))
    elif stratify is None:
        with locate(arrays[0]) as backend:
            rows = backend.hand_back(backend.ranges([0], [n_train + n_test]))
        split = rows[:n_train], rows[n_train:]
    else:
        raise ValueError("stratify needs shuffle=True.")
    return [take_rows(x, index) for x in arrays for index in split]


class _StratifiedOnce(StratifiedShuffleSplit):
    _y_name = "stratify"
