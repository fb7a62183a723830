"""Passes that run shard by shard. What needs all the rows in one place, such as a sort, runs on the first device."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import array_api_compat
import numpy as np

from gpueval.backends.interop import numpy_to_jax
from gpueval.backends.portable.backend import Backend, HalfBins
from gpueval.backends.rows import Array, Program, Rows
from gpueval.backends.sharded.accumulators import ShardedCounter, ShardedLog, ShardedTotals, joined
from gpueval.backends.sharded.array import Sharded, gather, split
from gpueval.backends.sharded.reading import by_rows


class _Gathering:
    """Stands for an object whose functions take only plain arrays, and gathers their sharded arguments."""

    def __init__(self, plain: Any) -> None:
        self._plain = plain

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._plain, name)
        if isinstance(value, type) or not callable(value):
            return value
        return lambda *arguments, **options: value(*gather(arguments), **{k: gather(x) for k, x in options.items()})


class _Namespace(_Gathering):
    """The functions that line up a batch's axes leave the rows where they are."""

    def moveaxis(self, x: Array, source: int, destination: int) -> Array:
        if isinstance(x, Sharded) and source % x.ndim and destination % x.ndim:
            return x.each(lambda member, array: member.xp.moveaxis(array, source, destination))
        return self._plain.moveaxis(gather(x), source, destination)

    def broadcast_to(self, x: Array, shape: tuple[int, ...]) -> Array:
        if isinstance(x, Sharded) and (x.ndim, x.shape[0]) == (len(shape), shape[0]):
            return x.each(lambda member, array: member.xp.broadcast_to(array, (array.shape[0], *shape[1:])))
        return self._plain.broadcast_to(gather(x), shape)

    def astype(self, x: Array, dtype: Any, **options: Any) -> Array:
        if isinstance(x, Sharded):
            return x.each(lambda member, array: member.xp.astype(array, dtype, **options))
        return self._plain.astype(x, dtype, **options)


class ShardedBackend(_Gathering):
    """Has the methods of `Backend`. `devices` gives the backend of each device, and the first of them is `home`."""

    def __init__(self, devices: Mapping[Any, Backend], backend_of: Callable[[Any], Backend]) -> None:
        self.devices, self.backend_of, self.members = devices, backend_of, list(devices.values())
        self.home = self.members[0]
        super().__init__(self.home)
        self.xp, self.ops = _Namespace(self.home.xp), _Gathering(self.home.ops)
        self.place = tuple(map(str, devices))

    def __enter__(self) -> Self:
        for member in reversed(self.members):  # Each device keeps the arrays that it borrows until its block ends.
            member.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        for member in self.members:
            member.__exit__()

    # Arrays in and out

    def asarray(self, x: Any) -> Array:
        if isinstance(x, Sharded):
            return x
        if array_api_compat.is_jax_array(x) and len(x.devices()) > 1:
            return by_rows(x, self.devices, self.backend_of)
        return self.home.asarray(x)

    def hand_back(self, x: Array) -> Array:
        """JAX would refuse to use a result that is tied to one device together with an array on several."""
        return numpy_to_jax(self.home.to_host(gather(x)), None)

    def kind(self, x: Array) -> str:
        return self.home.kind(_first_shard(x))

    def half_bins(self, x: Array) -> HalfBins | None:
        return self._plain.half_bins(_first_shard(x))

    def widen_half(self, x: Array) -> Array:
        if isinstance(x, Sharded):
            return x.each(lambda member, array: member.widen_half(array))
        return self.home.widen_half(x)

    # Passes

    def counter(self, size: int) -> ShardedCounter:
        return ShardedCounter(self, size)

    def totals(self, kinds: tuple[str, ...], shape: tuple[int, ...] = ()) -> ShardedTotals:
        return ShardedTotals(self, kinds, shape)

    def log(self, capacity: int | None = None) -> ShardedLog:
        return ShardedLog(self, capacity)

    def map(self, program: Program, rows: Rows) -> tuple[Array, ...]:
        parts = []
        for member, own in split(rows, self.home):
            with member:
                parts.append((member, member.map(program, own)))
        return joined(self.home, parts)

    def extent(self, x: Array) -> tuple[Any, Any]:
        ends: list[float] = []
        for member, own in split(Rows(x), self.home):
            with member:
                ends += member.extent(own.y_true)
        return (min(ends), max(ends)) if all(end == end for end in ends) else (np.nan, np.nan)


def _first_shard(x: Array) -> Array:
    return x.shards[0].array if isinstance(x, Sharded) else x
