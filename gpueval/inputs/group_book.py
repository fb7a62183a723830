"""Group keys as int64 ids that mean the same in every batch."""

from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend
from gpueval.inputs.arrays import host_array, is_device_array, numbers
from gpueval.inputs.labels import encode_groups

_FIRST_NAMED = -(2**63)
_LEAST_INTEGER = -(2**62)


class GroupBook:
    """An integer is its own id, so a device never has to be asked for it. Other keys count up from the least int64."""

    def __init__(self) -> None:
        self.named: dict[Any, int] = {}

    def id_of(self, key: Any) -> int:
        if isinstance(key, (int, float)) and _LEAST_INTEGER <= key < 2**63 and key == int(key):
            return int(key)
        return self.named.setdefault(key, _FIRST_NAMED + len(self.named))

    def ids(self, backend: Backend, groups: Any) -> Array:
        """Each row's id, on the backend. Missing keys form one group."""
        if is_device_array(groups) or (type(groups) is np.ndarray and groups.dtype.kind in "biuf"):
            groups = numbers(backend, "groups", groups)
            if backend.kind(groups) != "f":
                return groups
            if backend.defers:
                raise ValueError(f"groups on a GPU must be integers, but their dtype is {groups.dtype}.")
            groups = backend.to_host(backend.widen_half(groups))
        shape = None
        if isinstance(groups, (np.ndarray, list, tuple)):
            groups = host_array("groups", groups)
            shape, groups = groups.shape, groups.ravel()
        codes, keys = encode_groups(HOST, "groups", groups, allow_missing=True)
        ids = (
            keys.astype(np.int64) if keys.dtype.kind in "biu" else np.array([self.id_of(key) for key in keys.tolist()])
        )
        return backend.asarray(ids.take(codes).reshape(shape or -1))

    def keys(self, ids: np.ndarray) -> list[Any]:
        names = list(self.named)
        return [names[id - _FIRST_NAMED] if id < _FIRST_NAMED + len(names) else id for id in ids.tolist()]

    def adopted(self, ids: np.ndarray, names: list[Any]) -> np.ndarray:
        """`ids` from a book whose named keys were `names`, as this book's ids."""
        if not names:
            return ids
        named, ids = ids < _FIRST_NAMED + len(names), ids.copy()
        ids[named] = np.array([self.id_of(name) for name in names])[ids[named] - _FIRST_NAMED]
        return ids
