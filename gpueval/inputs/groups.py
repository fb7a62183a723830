"""Group keys, of one column or several, as integers."""

from collections.abc import Mapping
from datetime import datetime
from numbers import Number
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend
from gpueval.checks import INTEGER, BadValue
from gpueval.inputs.arrays import host_array, is_device_array, library_of, numbers, on_host, vector
from gpueval.inputs.headings import headings_of
from gpueval.inputs.labels import Encoded, Labels, as_objects, encode, plain_label, plain_labels, read_labels
from gpueval.inputs.tables import columns_of, shared_row_count
from gpueval.typing import Label

Orders = tuple[dict[Label, int], ...]  # for each column of groups, the place of each of its ordered categories
_FIRST_NAMED = -(2**63)
_LEAST_INTEGER = _FIRST_NAMED + 2**32  # the ids below it are kept for keys that are not integers


def arrays_in(groups: Any) -> tuple[Any, ...]:
    """The arrays of an argument that may be a mapping of columns, for `locate`."""
    return tuple(groups.values()) if isinstance(groups, Mapping) else (groups,)


def _encode_column(backend: Backend, name: str, x: Any, allow_missing: bool) -> Encoded:
    labels = read_labels(backend, name, x)
    values, usable = backend.widen_half(vector(name, labels.values)), None
    if backend.kind(values) == "f" and backend.xp.any(missing := backend.xp.isnan(values)):
        if not allow_missing:
            raise BadValue(name, INTEGER, np.nan)
        usable = ~missing
    codes, keys = encode(backend, Labels(values, labels.names), usable)
    return Encoded(codes, keys if usable is None else as_objects([*plain_labels(keys), None]))


def encode_groups(backend: Backend, name: str, x: Any, *, allow_missing: bool = False) -> Encoded:
    """A discrete variable as codes. With several columns, each combination that occurs is a group, named by a tuple.

    With `allow_missing`, a missing value is named None, and comes last.
    """
    xp, columns = backend.xp, list(x.values()) if isinstance(x, Mapping) else columns_of(name, x)
    if len(columns) == 1:
        return _encode_column(backend, name, columns[0], allow_missing)
    shared_row_count({f"column {place} of {name}": column for place, column in enumerate(columns)} or {name: None})
    (codes, keys), *others = (_encode_column(backend, name, column, allow_missing) for column in columns)
    parts = [keys]
    for own_codes, keys in others:
        codes, pairs = backend.factorize(xp.astype(codes, xp.int64) * len(keys) + xp.astype(own_codes, xp.int64))
        earlier, latest = np.divmod(backend.to_host(pairs), len(keys))
        parts = [*(part[earlier] for part in parts), keys[latest]]
    return Encoded(codes, as_objects(list(zip(*map(plain_labels, parts), strict=True))))


def group_order(key: Label) -> tuple[Any, ...]:
    """Sorts keys of any kinds: as `encode_groups` does where it can, and otherwise by kind."""
    if isinstance(key, tuple):
        return (False, "tuple", tuple(map(group_order, key)))
    if isinstance(key, (np.datetime64, np.timedelta64)):  # among Python's own times, to the microsecond
        return (*group_order(key.astype(f"{key.dtype.kind}8[us]").item()), key)
    kind = "" if isinstance(key, Number) else "time" if isinstance(key, datetime) else type(key).__name__
    return (key is None, kind, key)


def ordered_categories(column: Any) -> list[Any]:
    """The categories of a column whose dtype declares their order, or else none."""
    if library_of(column) == "pyarrow" and getattr(getattr(column, "type", None), "ordered", False):
        return (column.combine_chunks() if hasattr(column, "chunks") else column).dictionary.to_pylist()
    dtype: Any = getattr(column, "dtype", None)
    is_ordered = getattr(dtype, "ordered", False) if library_of(dtype) == "pandas" else type(dtype).__name__ == "Enum"
    if is_ordered and library_of(column) == "dask":  # A column that is read from files may not know its categories yet.
        dtype = column.cat.as_known().dtype
    return dtype.categories.to_list() if is_ordered else []


def category_orders(groups: Any) -> Orders:
    columns = arrays_in(groups)
    if hasattr(groups, "columns") and len(groups.shape) == 2:
        columns = tuple(dict(groups.items()).values() if library_of(groups) == "dask" else columns_of("groups", groups))
    return tuple({plain_label(x): place for place, x in enumerate(ordered_categories(one))} for one in columns)


def sort_key(key: Label, orders: Orders) -> tuple[Any, ...]:
    """Sorts groups for a report: by the declared order of each column that has one, and otherwise by value."""
    parts = key if isinstance(key, tuple) and len(key) == len(orders) > 1 else (key,)
    return tuple(
        (places.get(part, len(places)), group_order(part)) for part, places in zip(parts, orders or ({},), strict=False)
    )


class GroupIds:
    """An int64 for each group key, which means the same in every batch of a stream.

    An integer is its own id, so that a device never has to be asked for it. Other keys count up from the least int64.
    """

    def __init__(self) -> None:
        self.named: dict[Label, int] = {}
        self.orders: Orders = ()  # of the latest batch
        self.columns: list[Any] = []  # the names of the columns of groups, as the first batch that had any gave them

    def _id_of(self, key: Any) -> int:
        is_number = isinstance(key, Number) and not isinstance(key, np.timedelta64)
        if is_number and _LEAST_INTEGER <= key < 2**63 and key == int(key):
            return int(key)
        return self.named.setdefault(key, _FIRST_NAMED + len(self.named))

    def _is_reordered(self, columns: list[Any]) -> bool:
        """Are these the stream's columns, in another order? The first that it is given become its own."""
        self.columns = self.columns or columns
        return columns != self.columns and set(columns) == set(self.columns)

    def _in_first_order(self, groups: Any) -> Any:
        """Named columns in the order of an earlier batch that had the same names. Other groups stay as they are."""
        headings = headings_of(groups)
        names = list(groups) if isinstance(groups, Mapping) else headings.names if headings else []
        return {name: groups[name] for name in self.columns} if self._is_reordered(names) else groups

    def ids(self, backend: Backend, groups: Any) -> Array:
        """Each row's id, on the backend. Missing keys form one group."""
        if is_device_array(groups):
            groups = numbers(backend, "groups", groups)
            if backend.kind(groups) == "f" and backend.defers:
                raise ValueError(f"groups on a GPU must be integers, but their dtype is {groups.dtype}.")
            if backend.place != HOST.place and backend.kind(groups) != "f" and "uint64" not in str(groups.dtype):
                return groups
            groups = backend.to_host(backend.widen_half(groups))
        if type(groups) is np.ndarray and _are_ids(groups):
            return backend.asarray(groups)
        shape, groups = None, self._in_first_order(groups)
        if isinstance(groups, Mapping):
            groups = {name: on_host("groups", x) if is_device_array(x) else x for name, x in groups.items()}
        elif library_of(groups) in ("numpy", "builtins") and len(shape := host_array("groups", groups).shape) > 1:
            groups = np.ravel(groups if isinstance(groups, np.ndarray) else np.array(groups, object))
        codes, keys = encode_groups(HOST, "groups", groups, allow_missing=True)
        self.orders = category_orders(groups)
        ids = keys if _are_ids(keys) else np.array([self._id_of(key) for key in plain_labels(keys)])
        return backend.asarray(ids.astype(np.int64).take(codes).reshape(shape or -1))

    def keys(self, ids: np.ndarray) -> list[Label] | np.ndarray:
        """The keys of ascending `ids`. Integers stay an array, which is in their order."""
        if not (names := list(self.named)):
            return ids
        return [names[id - _FIRST_NAMED] if id < _FIRST_NAMED + len(names) else id for id in ids.tolist()]

    def adopted(self, ids: np.ndarray, names: list[Any], columns: list[Any]) -> np.ndarray:
        """The `ids` of another stream, whose named keys were `names`, made of these `columns`, as this one's."""
        if not names:
            return ids
        if self._is_reordered(columns):
            places = [*map(columns.index, self.columns)]
            names = [tuple(name[place] for place in places) if isinstance(name, tuple) else name for name in names]
        named, ids = ids < _FIRST_NAMED + len(names), ids.copy()
        ids[named] = np.array([self._id_of(name) for name in names])[ids[named] - _FIRST_NAMED]
        return ids


def _are_ids(keys: np.ndarray) -> bool:
    if keys.dtype.kind not in "biu" or keys.itemsize < 8 or not keys.size:
        return keys.dtype.kind in "biu"
    return keys.min() >= _LEAST_INTEGER if keys.dtype.kind == "i" else keys.max() < 2**63
