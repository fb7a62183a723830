"""A JAX array with any sharding, as one whose rows are divided among the devices."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from gpueval.backends.portable.backend import Backend
from gpueval.backends.rows import Array
from gpueval.backends.sharded.array import Shard, Sharded, assembled

Bounds = tuple[tuple[int, int], ...]  # Where a block starts and stops along each axis.


def by_rows(x: Any, devices: Mapping[Any, Backend], backend_of: Callable[[Any], Backend]) -> Array:
    """Devices that hold the same rows share them out. They exchange blocks only if another axis is divided too."""
    if not (x.is_fully_addressable or x.is_fully_replicated):
        raise ValueError(
            "Part of this JAX array belongs to another process. Give each process's own rows to an Evaluator with "
            "sync=False, and merge the evaluators."
        )
    home = next(iter(devices.values()))
    if not x.ndim or not x.size:
        return home.asarray(x.addressable_data(0) if x.size else np.empty(x.shape, x.dtype))
    holders: dict[tuple[int, int], list[tuple[Bounds, Any]]] = {}
    for block in x.addressable_shards:
        bounds = tuple(index.indices(length)[:2] for index, length in zip(block.index, x.shape, strict=True))
        holders.setdefault(bounds[0], []).append((bounds[1:], block))

    shards = []
    for (start, stop), blocks in sorted(holders.items()):
        cuts = [(stop - start) * part // len(blocks) for part in range(len(blocks) + 1)]
        for (bounds, own), (first, last) in zip(blocks, pairwise(cuts), strict=True):
            if first < last:
                backend = devices.get(own.device, home)
                pieces = [
                    (
                        (slice(None), *(slice(*axis) for axis in where)),
                        _rows_of(block, first, last, backend_of, backend),
                    )
                    for where, block in (dict(blocks) | {bounds: own}).items()  # Its own replica needs no copy.
                ]
                shards.append(Shard(backend, assembled(backend, (last - first, *x.shape[1:]), pieces)))
    return Sharded(home, shards)


def _rows_of(block: Any, first: int, last: int, backend_of: Callable[[Any], Backend], target: Backend) -> Array:
    with backend_of(block.device) as source:
        return target.asarray(source.asarray(block.data)[first:last])
