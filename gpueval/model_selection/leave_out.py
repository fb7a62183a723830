"""Splitters that test on every row or group, or on every combination of a few."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from operator import or_

from gpueval.backends import locate
from gpueval.checks import require_count
from gpueval.inputs.groups import encode_groups
from gpueval.inputs.tables import shared_row_count
from gpueval.model_selection.splitter import (
    Data,
    GroupSplitter,
    Split,
    Splitter,
    code_dtype,
    range_joiner,
    require_enough,
    require_groups,
    split_by_mask,
)
from gpueval.typing import ArrayLike


def _combinations(n: int, size: int) -> Iterator[list[int]]:
    """As `itertools.combinations(range(n), size)`, which would first make a Python integer of every row."""
    chosen = list(range(size))
    while True:
        yield chosen
        place = size - 1
        while chosen[place] == n - size + place:
            if (place := place - 1) < 0:
                return
        chosen = chosen[:place] + list(range(chosen[place] + 1, chosen[place] + 1 + size - place))


class LeavePOut(Splitter):
    """Test on every combination of `p` rows.

    Args:
        p: The number of rows in each test set.

    Examples:
        >>> [test.tolist() for train, test in LeavePOut(2).split(range(3))]
        [[0, 1], [0, 2], [1, 2]]
    """

    def __init__(self, p: int) -> None:
        self.p = require_count("p", p)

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
        return math.comb(shared_row_count({"X": X, "y": y}), self.p)

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, n = data.backend, data.n
        require_enough("p", self.p, self.p + 1, n, "rows")
        join = range_joiner(backend, n)
        for chosen in _combinations(n, self.p):
            train = join([(after + 1, before) for after, before in pairwise([-1, *chosen, n])])
            yield train, backend.xp.asarray(chosen, dtype=backend.xp.int64, device=backend.device)


class LeaveOneOut(LeavePOut):
    """Test on each row in turn.

    Examples:
        >>> [train.tolist() for train, test in LeaveOneOut().split(range(3))]
        [[1, 2], [0, 2], [0, 1]]
    """

    def __init__(self) -> None:
        super().__init__(1)


class LeavePGroupsOut(GroupSplitter):
    """Test on every combination of `n_groups` groups.

    Args:
        n_groups: The number of groups in each test set.

    Examples:
        >>> [test.tolist() for train, test in LeavePGroupsOut(2).split(range(4), groups=list("aabc"))]
        [[0, 1, 2], [0, 1, 3], [2, 3]]
    """

    def __init__(self, n_groups: int) -> None:
        self.n_groups = require_count("n_groups", n_groups)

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
        require_groups(self, groups)
        with locate(groups) as backend:
            return math.comb(len(encode_groups(backend, "groups", groups).classes), self.n_groups)

    def _splits(self, data: Data) -> Iterator[Split]:
        backend, xp = data.backend, data.backend.xp
        codes, groups = data.grouping()
        require_enough("n_groups", self.n_groups, self.n_groups + 1, len(groups), "groups")
        codes = xp.astype(codes, getattr(xp, code_dtype(len(groups))))
        for chosen in _combinations(len(groups), self.n_groups):
            yield split_by_mask(backend, reduce(or_, (codes == group for group in chosen)))


class LeaveOneGroupOut(LeavePGroupsOut):
    """Test on each group in turn, in ascending order.

    Examples:
        >>> [test.tolist() for train, test in LeaveOneGroupOut().split(range(4), groups=list("baab"))]
        [[1, 2], [0, 3]]
    """

    def __init__(self) -> None:
        super().__init__(1)
