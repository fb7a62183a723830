"""The first pass: a few values that stand for each argument, so that the client can read them as if they were all."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpueval.backends import Array, Backend, locate
from gpueval.backends.numpy.sorting import distinct
from gpueval.backends.portable.blocks import presence
from gpueval.inputs.arrays import no_rows, numbers, squeezed, vector
from gpueval.inputs.groups import arrays_in, encode_groups, group_order
from gpueval.inputs.labels import Labels, as_objects, encode_classes, plain_labels, read_labels
from gpueval.integrations.dask.partitions import KEYS, Partition, Partitions

_FEW = 16  # distinct predictions: enough to tell scores from the labels of two classes
_HEAD = 4096


class Survey(NamedTuple):
    rows: int  # that have some weight
    values: dict[str, np.ndarray]  # of those rows: every label and group key, and a few of the other values
    weightless: dict[str, np.ndarray]  # the labels of all rows, where a class may be found only in those of no weight

    def miniature(self) -> dict[str, np.ndarray]:
        """Arguments of one length, which the reader takes as it would take all the rows."""
        values = {name: x for name, x in self.values.items() if name not in KEYS}
        weighted, weightless = max(map(len, values.values())), max(map(len, self.weightless.values()), default=0)
        small = {}
        for name, x in values.items():
            more = np.zeros(1) if name == "sample_weight" else self.weightless.get(name, x)
            small[name] = _joined([np.resize(y, (n, *x.shape[1:])) for y, n in ((x, weighted), (more, weightless))])
        return small | {name: np.zeros(weighted + weightless) for name in KEYS if name in self.values}


def survey(partitions: Partitions, task: str) -> Survey:
    parts = partitions.map("survey", partial(_of_partition, task))
    found = parts.reduced("merge-surveys", partial(_merged, task)) if parts.keys else Survey(0, {}, {})
    if not found.rows:
        raise no_rows() if "sample_weight" in found.values else ValueError("y_true is empty: no partition has a row.")
    return found


def backend_of(partition: Partition) -> Backend:
    return locate(*(array for x in partition.values() for array in arrays_in(x)))


def weighted_rows(backend: Backend, partition: Partition) -> Array:
    """Where the rows of non-zero weight are; None if there are no weights."""
    if "sample_weight" not in partition:
        return None
    weight = vector("sample_weight", numbers(backend, "sample_weight", partition["sample_weight"]))
    return backend.nonzero(presence(backend.ops, weight=backend.widen_half(weight)))


def _most(task: str, name: str, ndim: int) -> int | None:
    """How many values of an argument the client needs; None for all."""
    if name in KEYS:
        return None
    if ndim > 1 or task in ("multilabel", "regression", "ranking") or name == "sample_weight":
        return 1
    return _FEW if task == "binary" and name != "y_true" else None


def _of_partition(task: str, partition: Partition) -> Survey:
    found = Survey(len(partition["y_true"]), {}, {})
    if not found.rows:
        return found
    with backend_of(partition) as backend:
        if (kept := weighted_rows(backend, partition)) is not None:
            found.values["sample_weight"] = np.ones(1)
            if kept.shape[0] == found.rows:
                kept = None
            else:
                found = found._replace(rows=kept.shape[0])
        for name, x in partition.items():
            if name in KEYS and found.rows:
                codes, keys = encode_groups(backend, name, x, allow_missing=name == "by")
                used = slice(None) if kept is None else backend.to_host(backend.factorize(backend.take(codes, kept))[1])
                found.values[name] = keys[used]
            elif name not in (*KEYS, "sample_weight"):
                values, names = (
                    Labels(numbers(backend, name, x)) if task == "regression" else read_labels(backend, name, x)
                )
                values = squeezed(name, values)
                if kept is not None and task == "multiclass" and values.ndim == 1:
                    weight = numbers(backend, "sample_weight", partition["sample_weight"])
                    seen = encode_classes(backend, name, Labels(values, names), vector("sample_weight", weight)).classes
                    found.weightless.update({name: seen} if len(seen) else {})
                if found.rows:
                    found.values[name] = _values(
                        backend, task, name, values if kept is None else backend.take(values, kept), names
                    )
    return found


def _values(backend: Backend, task: str, name: str, values: Array, names: np.ndarray | None) -> np.ndarray:
    most = None if names is not None and values.ndim == 1 else _most(task, name, values.ndim)
    if most == 1:
        first = backend.to_host(backend.widen_half(values[:1]))
        return first if names is None else np.resize(names, first.shape)
    if most:
        head = np.unique(backend.to_host(backend.widen_half(values[:_HEAD])))
        return (head if len(head) > 2 else np.unique(backend.to_host(backend.widen_half(values))))[:most]
    if names is None and backend.kind(values) != "f" and (ends := backend.extent(values))[1] - ends[0] <= 1:
        return np.unique(np.array(ends, values.dtype))
    classes = encode_classes(backend, name, Labels(values)).classes
    return classes if names is None else names[classes.astype(np.int64)]


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """The parts end to end. Labels of different kinds become objects, which rounds none of them."""
    if parts[0].ndim > 1 or len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    return as_objects([label for part in parts for label in plain_labels(part)])


def _distinct(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return as_objects(sorted(set(plain_labels(values)), key=group_order))
    return distinct(values) if values.dtype.kind in "iu" and values.ndim == 1 else np.unique(values)


def _merged(task: str, surveys: list[Survey]) -> Survey:
    def merged(each: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        found = {}
        for name in dict.fromkeys(name for one in each for name in one):
            parts = [one[name] for one in each if name in one]
            if len({part.shape[1:] for part in parts}) > 1:
                raise ValueError(f"The partitions of {name} differ in their number of columns.")
            most = _most(task, name, parts[0].ndim)
            found[name] = (parts[0] if most == 1 else _distinct(_joined(parts)))[:most]
        return found

    rows, values, weightless = zip(*surveys, strict=True)
    return Survey(sum(rows), merged(list(values)), merged(list(weightless)))


def places_among(known: np.ndarray, name: str, keys: np.ndarray) -> np.ndarray:
    """Where a partition's group `keys` are among the survey's."""
    if known.dtype.kind == keys.dtype.kind != "O":
        places = known.searchsorted(keys).clip(None, len(known) - 1)
        places[known[places] != keys] = -1
    else:
        place_of = {key: place for place, key in enumerate(plain_labels(known))}
        places = np.array([place_of.get(key, -1) for key in plain_labels(keys)])
    if (places < 0).any():
        raise ValueError(f"{name} changed between two passes over it. Persist it, or give its random numbers a seed.")
    return places
