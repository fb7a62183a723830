"""The first pass: a few values that stand for each argument, so that the client can read them as if they were all."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Array, Backend, locate
from gpueval.inputs.arrays import no_rows, numbers, squeezed, vector
from gpueval.inputs.labels import Labels, encode_classes, encode_groups, read_labels
from gpueval.integrations.dask.partitions import Partition, Partitions

KEYS = ("by", "groups")
_FEW = 16  # distinct predictions: enough to tell scores from the labels of two classes
_HEAD = 4096


class Survey(NamedTuple):
    """Of the rows that have weight: every label and group key, and a few of each argument's other values."""

    rows: int
    values: dict[str, np.ndarray]

    def miniature(self, name: str) -> np.ndarray:
        """The values of an argument, repeated to the length of the longest that is not a key."""
        rows = max(len(values) for other, values in self.values.items() if other not in KEYS)
        return np.resize(self.values[name], (rows, *self.values[name].shape[1:]))


def survey(partitions: Partitions, task: str) -> Survey:
    parts = partitions.map("survey", partial(_of_partition, task))
    found = parts.reduced("merge-surveys", partial(_merged, task)) if parts.keys else Survey(0, {})
    if not found.rows:
        raise no_rows() if "sample_weight" in found.values else ValueError("y_true is empty: no partition has a row.")
    return found


def weighted_rows(backend: Backend, partition: Partition) -> Array:
    """Where the rows of non-zero weight are; None if there are no weights."""
    if "sample_weight" not in partition:
        return None
    weight = vector("sample_weight", numbers(backend, "sample_weight", partition["sample_weight"]))
    return backend.nonzero(backend.ops.wide(backend.widen_half(weight)) != 0)


def _most(task: str, name: str, ndim: int) -> int | None:
    """How many values of an argument the client needs; None for all."""
    if name in KEYS:
        return None
    if ndim > 1 or task in ("multilabel", "regression"):
        return 1
    return _FEW if task == "binary" and name != "y_true" else None


def _of_partition(task: str, partition: Partition) -> Survey:
    if not (rows := len(partition["y_true"])):
        return Survey(0, {})
    with locate(*partition.values()) as backend:
        kept, values = weighted_rows(backend, partition), {}
        if kept is not None:
            rows, values["sample_weight"] = kept.shape[0], np.ones(1)
        for name, x in partition.items():
            if rows and name != "sample_weight":
                values[name] = _values(backend, task, name, x, kept)
    return Survey(rows, values)


def _values(backend: Backend, task: str, name: str, x: Any, kept: Array) -> np.ndarray:
    def present(values: Array) -> Array:
        return values if kept is None or kept.shape[0] == values.shape[0] else backend.take(values, kept)

    if name in KEYS:
        codes, keys = encode_groups(backend, name, x, allow_missing=name == "by")
        return keys if kept is None else keys[backend.to_host(backend.factorize(present(codes))[1])]
    values, names = Labels(numbers(backend, name, x)) if task == "regression" else read_labels(backend, name, x)
    values = present(squeezed(name, values))
    most = None if names is not None and values.ndim == 1 else _most(task, name, values.ndim)
    if most == 1:
        first = backend.to_host(backend.widen_half(values[:1]))
        return first if names is None else np.resize(names, first.shape)
    if most:
        head = np.unique(backend.to_host(backend.widen_half(values[:_HEAD])))
        return (head if len(head) > 2 else np.unique(backend.to_host(backend.widen_half(values))))[:most]
    if names is None and backend.kind(values) != "f" and (ends := backend.extent(values))[1] - ends[0] <= 1:
        return np.unique(np.array(ends, values.dtype))
    return encode_classes(backend, name, Labels(values, names)).classes


def _merged(task: str, surveys: list[Survey]) -> Survey:
    merged = {}
    for name in dict.fromkeys(name for one in surveys for name in one.values):
        parts = [one.values[name] for one in surveys if name in one.values]
        if len({part.shape[1:] for part in parts}) > 1:
            raise ValueError(f"The partitions of {name} differ in their number of columns.")
        values = np.concatenate(parts)
        most = _most(task, name, values.ndim)
        merged[name] = (values if most == 1 else encode_groups(HOST, name, values, allow_missing=True).classes)[:most]
    return Survey(sum(one.rows for one in surveys), merged)


def places_among(known: np.ndarray, name: str, keys: np.ndarray) -> np.ndarray:
    """Where a partition's group `keys` are among the survey's."""
    codes, union = encode_groups(HOST, name, np.concatenate([known, keys]), allow_missing=True)
    if len(union) != len(known):
        raise ValueError(f"{name} changed between two passes over it. Persist it, or give its random numbers a seed.")
    return codes[len(known) :]
