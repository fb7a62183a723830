"""Counts, totals and logs that have a part on each device."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.portable.accumulators import over_capacity
from gpueval.backends.portable.backend import Backend
from gpueval.backends.rows import Array, Commit, Program, Rows
from gpueval.backends.sharded.array import Shard, Sharded, split
from gpueval.backends.totals import merge_totals

if TYPE_CHECKING:
    from gpueval.backends.sharded.backend import ShardedBackend


class _InParts:
    def __init__(self, backend: "ShardedBackend", open_part: Callable[[Backend], Any]) -> None:
        self.backend = backend
        self.parts = {member: _inside(member, open_part, member) for member in backend.members}

    def clear(self) -> None:
        for member, part in self.parts.items():
            _inside(member, part.clear)

    def stage(self, program: Program, rows: Rows) -> Commit:
        """Every shard is staged before any is committed, so that a failure in one changes none."""
        commits = [
            (member, _inside(member, self.parts[member].stage, program, own))
            for member, own in split(rows, self.backend.home)
        ]

        def commit() -> None:
            for member, commit_part in commits:
                _inside(member, commit_part)

        return commit

    def _read_parts(self) -> dict[Backend, Any]:
        return {member: _inside(member, part.read) for member, part in self.parts.items()}


class ShardedCounter(_InParts):
    def __init__(self, backend: "ShardedBackend", size: int) -> None:
        super().__init__(backend, lambda member: member.counter(size))

    def read(self) -> np.ndarray:
        return np.sum(list(self._read_parts().values()), axis=0)


class ShardedTotals(_InParts):
    def __init__(self, backend: "ShardedBackend", kinds: tuple[str, ...], shape: tuple[int, ...]) -> None:
        super().__init__(backend, lambda member: member.totals(kinds, shape))
        self.kinds = kinds

    def read(self) -> np.ndarray:
        return merge_totals(self.kinds, list(self._read_parts().values()))


class ShardedLog(_InParts):
    """Any one part may get all the rows, so each has the whole capacity. `read` checks their total."""

    def __init__(self, backend: "ShardedBackend", capacity: int | None) -> None:
        super().__init__(backend, lambda member: member.log(capacity))
        self.capacity = capacity

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values())

    def read(self) -> tuple[Array, ...]:
        parts = self._read_parts()
        if self.capacity is not None and self.size > self.capacity:
            raise over_capacity(self.capacity)
        return joined(self.backend.home, list(parts.items()))


def joined(home: Backend, parts: list[tuple[Backend, tuple[Array, ...]]]) -> tuple[Array, ...]:
    """Each device's tuple of arrays, joined by rows on `home`. Empty tuples are skipped."""
    shards = [[Shard(member, array) for array in arrays] for member, arrays in parts if arrays]
    return tuple(Sharded(home, column).gathered for column in zip(*shards, strict=True))


def _inside(backend: Backend, function: Callable[..., Any], *arguments: Any) -> Any:
    with backend:
        return function(*arguments)
