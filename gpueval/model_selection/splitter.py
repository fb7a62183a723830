"""What all splitters share: scikit-learn's protocol, and the way from a backend to the caller's library."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from gpueval.backends import HOST, Array, Backend, locate
from gpueval.checks import warn
from gpueval.inputs.groups import encode_groups
from gpueval.inputs.labels import Encoded, encode_classes, read_labels
from gpueval.inputs.tables import deliver, shared_row_count
from gpueval.model_selection.strata import Strata
from gpueval.typing import ArrayLike

Split = tuple[Array, Array]


class Data(NamedTuple):
    """What a splitter is given, and the backend that it works on."""

    backend: Backend
    n: int
    y: Any
    groups: Any

    def classes(self) -> Strata:
        labels = read_labels(self.backend, "y", self.y)
        return Strata.of(self.backend, "y", encode_classes(self.backend, "y", labels))

    def grouping(self) -> Encoded:
        return encode_groups(self.backend, "groups", self.groups)


class Splitter(ABC):
    """A source of (train, test) row numbers. Subclasses write the generator `_splits` on a backend's arrays."""

    n_splits: int
    _needs_y = False
    _needs_groups = False

    @abstractmethod
    def _splits(self, data: Data) -> Iterator[Split]: ...

    def split(
        self, X: ArrayLike | None = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Split]:
        """The row numbers of each training and test set, made one split at a time.

        Args:
            X: The data, whose rows are only counted.
            y: The classes, for a splitter that stratifies.
            groups: Each row's group, for a splitter that keeps groups whole.

        Returns:
            (train, test) pairs of int64 vectors, in the library and on the device of `X`: NumPy arrays for lists and
            frames.
        """
        if self._needs_y and y is None:
            raise ValueError(f"{type(self).__name__} needs y, the classes to stratify by.")
        if self._needs_groups:
            require_groups(self, groups)
        elif groups is not None:
            warn(f"{type(self).__name__} ignores groups, so a group can be on both sides of a split.", UserWarning)
        data = self._read(X, y, groups)
        if data.backend is HOST:
            return self._splits(data)
        return self._delivered(data, data.backend if X is None else locate(X))

    def _read(self, X: Any, y: Any, groups: Any) -> Data:
        return Data(locate(X, y, groups), shared_row_count({"X": X, "y": y, "groups": groups}), y, groups)

    def _delivered(self, data: Data, target: Backend) -> Iterator[Split]:
        backend, splits = data.backend, self._splits(data)
        while True:
            with backend:  # left before each yield, so that the caller's code runs in its own context
                if (split := next(splits, None)) is None:
                    return
                split = deliver(split[0], backend, target), deliver(split[1], backend, target)
            yield split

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
        return self.n_splits

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn, which alone calls this, whether `split` takes groups."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=type(self).__name__)
        if isinstance(self, GroupSplitter):
            request.split.add_request(param="groups", alias=self._groups_request)
        return request

    def __repr__(self) -> str:
        options = (f"{name}={getattr(self, name)!r}" for name in inspect.signature(type(self)).parameters)
        return f"{type(self).__name__}({', '.join(options)})"


class GroupSplitter(Splitter):
    """A splitter that keeps each group on one side."""

    _needs_groups = True
    _groups_request: bool | str | None = True

    def set_split_request(self, *, groups: bool | str | None) -> Self:
        """Under scikit-learn's metadata routing, take the groups from the metadata of this name.

        Args:
            groups: True for the metadata "groups", or the name of another.

        Returns:
            This splitter.
        """
        self._groups_request = groups
        return self


def require_groups(splitter: Splitter, groups: Any) -> None:
    if groups is None:
        raise ValueError(f"{type(splitter).__name__} needs groups.")


def require_enough(name: str, value: int, least: int, found: int, unit: str) -> None:
    if found < least:
        raise ValueError(f"{name}={value} needs at least {least} {unit}, but there are {found}.")


def code_dtype(count: int) -> str:
    """The narrowest dtype for the codes 0..count-1. They are read again for every split."""
    return "int8" if count <= 1 << 7 else "int16" if count <= 1 << 15 else "int64"


def fold_numbers(count: int) -> np.ndarray:
    return np.arange(count, dtype=code_dtype(count))


def split_by_mask(backend: Backend, is_test: Array) -> Split:
    return backend.nonzero(~is_test), backend.nonzero(is_test)


def split_by_fold(backend: Backend, fold_of_row: Array, folds: Iterable[int]) -> Iterator[Split]:
    return (split_by_mask(backend, fold_of_row == fold) for fold in folds)


def range_joiner(backend: Backend, n: int) -> Callable[[list[tuple[int, int]]], Array]:
    """A function that joins (start, stop) ranges of 0..n-1 into a new vector."""
    if n > backend.block_rows:
        return lambda ranges: backend.ranges([start for start, _ in ranges], [stop - start for start, stop in ranges])
    rows, concat = backend.ranges([0], [n]), backend.xp.concat  # few enough that copying is quickest
    return lambda ranges: concat([rows[start:stop] for start, stop in ranges])
