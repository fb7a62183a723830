"""Splitters whose test sets are set by time, or by the caller."""

from collections.abc import Iterator
from typing import Any

from gpueval.backends import locate
from gpueval.checks import require_count
from gpueval.inputs.arrays import numbers
from gpueval.inputs.labels import Labels, encode_classes
from gpueval.inputs.tables import shared_row_count
from gpueval.model_selection.splitter import Data, Split, Splitter, code_dtype, split_by_fold
from gpueval.typing import ArrayLike


class TimeSeriesSplit(Splitter):
    """Test on each of the last `n_splits` runs of rows, and train on the rows before it. Rows are in time order.

    Args:
        n_splits: The number of test sets.
        max_train_size: Train on at most this many of the latest rows.
        test_size: The rows in each test set; by default, `n // (n_splits + 1)`.
        gap: The rows left out between a training set and its test set.

    Examples:
        >>> [(train.tolist(), test.tolist()) for train, test in TimeSeriesSplit(2, gap=1).split(range(6))]
        [([0], [2, 3]), ([0, 1, 2], [4, 5])]
    """

    shuffle = False  # scikit-learn's successive halving asks, to learn that the splits never change

    def __init__(
        self, n_splits: int = 5, *, max_train_size: int | None = None, test_size: int | None = None, gap: int = 0
    ) -> None:
        self.n_splits, self.gap = require_count("n_splits", n_splits, 2), require_count("gap", gap, 0)
        self.max_train_size = None if max_train_size is None else require_count("max_train_size", max_train_size)
        self.test_size = None if test_size is None else require_count("test_size", test_size)

    def _splits(self, data: Data) -> Iterator[Split]:
        n, k = data.n, self.n_splits
        size = self.test_size or max(n // (k + 1), 1)
        first_test, most = n - k * size, self.max_train_size or n
        if first_test <= self.gap:
            raise ValueError(
                f"n_splits={k} tests of {size} rows and gap={self.gap} leave none of {n} rows to train on."
            )
        skipped = max(first_test - self.gap - most, 0)
        rows = data.backend.ranges((skipped,), (n - skipped,))
        for start in range(first_test - skipped, n - skipped, size):
            end = start - self.gap
            yield rows[end - most if end > most else 0 : end], rows[start : start + size]


class PredefinedSplit(Splitter):
    """Test on the folds that `test_fold` gives the rows, in ascending order. Rows marked -1 are always trained on.

    Args:
        test_fold: Each row's fold, as an integer.

    Examples:
        >>> [(train.tolist(), test.tolist()) for train, test in PredefinedSplit([1, -1, 0, 1]).split()]
        [([0, 1, 3], [2]), ([1, 2], [0, 3])]
    """

    def __init__(self, test_fold: ArrayLike) -> None:
        with locate(test_fold) as backend:
            xp = backend.xp
            codes, folds = encode_classes(backend, "test_fold", Labels(numbers(backend, "test_fold", test_fold)))
            if len(folds) < 2:
                raise ValueError(f"test_fold is {folds[0]} in every row, which leaves one side of the split empty.")
            self._codes = backend.hand_back(xp.astype(codes, getattr(xp, code_dtype(len(folds)))))
        self.test_fold, self.unique_folds = test_fold, folds[folds != -1]
        self._tested = (folds != -1).nonzero()[0]
        self.n_splits = len(self._tested)

    def _read(self, X: Any, y: Any, groups: Any) -> Data:
        n = shared_row_count({"test_fold": self._codes, "X": X, "y": y})
        return Data(locate(X, self._codes), n, y, groups)

    def _splits(self, data: Data) -> Iterator[Split]:
        codes = numbers(data.backend, "test_fold", self._codes)
        yield from split_by_fold(data.backend, codes, map(int, self._tested))
