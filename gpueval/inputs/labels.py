"""Labels of any ordinary kind, as numbers on the backend. No label or id is ever rounded to a float."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows, locate
from gpueval.checks import INTEGER, BadValue, Check, listed
from gpueval.inputs.arrays import (
    EXACT_INTEGERS,
    host_array,
    is_device_array,
    is_missing,
    library_of,
    numbers,
    objects_to_numbers,
    on_host,
    vector,
    with_absent_rows,
)
from gpueval.typing import Label

_EITHER = Check("there are more than two labels", 1, 1)


class Labels(NamedTuple):
    """Numbers as they are. Other labels are codes into the ascending `names`, with NaN for a missing one."""

    values: Array
    names: np.ndarray | None = None  # each occurs in `values`


class Encoded(NamedTuple):
    """Integer `codes` on the backend, which index the ascending, distinct `classes` on the host."""

    codes: Array
    classes: np.ndarray


def plain_label(label: Any) -> Label:
    """A label as a Python value, the same however it was held. A time finer than a microsecond stays NumPy's."""
    if getattr(label, "nanosecond", 0) or getattr(label, "nanoseconds", 0):  # pandas' times and durations
        label = label if getattr(label, "tzinfo", None) else label.to_numpy()
    if isinstance(label, (np.datetime64, np.timedelta64)) and label.dtype.str.endswith("[ns]"):
        coarse = label.astype(f"{label.dtype.kind}8[us]")
        return coarse.item() if coarse == label or is_missing(label) else label
    return label.item() if hasattr(label, "item") else label


def plain_labels(labels: np.ndarray) -> list[Any]:
    return list(map(plain_label, labels)) if labels.dtype.kind in "OMm" else labels.tolist()


def as_objects(labels: Sequence[Any]) -> np.ndarray:
    return np.fromiter(labels, object, len(labels))


def _unrounded(name: str, x: Any) -> np.ndarray:
    """`x` on the host. NumPy makes floats of integers that have a gap or mixed signs, so large ones stay objects."""
    if isinstance(x, list) and x and isinstance(x[0], str):
        return as_objects(x)
    array = host_array(name, x)
    may_round = array.dtype == np.float64 and array.size == len(array) > 0 and not isinstance(x, np.ndarray)
    if not (may_round and np.fmax.reduce(np.abs(array), axis=None) >= EXACT_INTEGERS):
        return array
    library = library_of(x)
    if library in ("polars", "pyarrow"):
        column = x[:, 0] if library == "polars" and array.ndim == 2 else x.column(0) if array.ndim == 2 else x
        return as_objects(column.to_list() if library == "polars" else column.to_pylist()).reshape(array.shape)
    return np.array(x.astype(object) if library == "pandas" else x, dtype=object)


def _dictionary(name: str, x: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Host data as (numbers, None); or as (codes, the values that occur), with -1 for a missing value."""
    library = library_of(x)
    if library == "pandas" and getattr(x, "ndim", 0) == 1 and x.dtype.kind == "O":
        with suppress(TypeError):  # a column of lists
            codes, values = x.factorize()
            return codes, np.asarray(values.astype(object))
    if library == "polars" and str(getattr(x, "dtype", "")).startswith(("String", "Categorical", "Enum")):
        import polars

        values = x.unique().drop_nulls().cast(polars.String)
        codes = x.cast(polars.Enum(values)).to_physical().cast(polars.Int32).fill_null(-1)
        return codes.to_numpy(), values.to_numpy()
    if library == "pyarrow" and str(getattr(x, "type", "")).startswith(("string", "large_string", "dictionary")):
        x = (x.combine_chunks() if hasattr(x, "chunks") else x).dictionary_encode()
        used = x.indices.dictionary_encode()
        values = x.dictionary.take(used.dictionary).to_pylist()
        return used.indices.cast("int64").fill_null(-1).to_numpy(), as_objects(values)
    array = _unrounded(name, x)
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        try:
            places = {value: place for place, value in enumerate(dict.fromkeys(items))}
        except TypeError as error:
            raise ValueError(f"{name} must hold one label per row: {error}") from error
        codes = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
        return codes.reshape(array.shape), as_objects(list(places))
    if array.dtype.kind in "USMm":
        codes, values = HOST.factorize(array.ravel())
        return codes.reshape(array.shape), values
    return array, None


def _fit_a_dtype(values: np.ndarray, has_gaps: bool) -> bool:
    """Are these objects numbers that int64, or else float64, holds without merging any two?"""
    if not all(isinstance(value, (Number, np.bool_)) and not isinstance(value, np.timedelta64) for value in values):
        return False
    integers = not has_gaps and all(isinstance(value, (int, np.integer)) for value in values)
    return all(isinstance(value, float) or abs(value) < (2**63 if integers else EXACT_INTEGERS) for value in values)


def _ascending(values: np.ndarray) -> tuple[np.ndarray, np.ndarray | list[int]]:
    """The distinct values in order, and each value's place among them. Python sorts objects faster than NumPy does."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    items = values.tolist()
    places = {value: place for place, value in enumerate(sorted(set(items)))}
    return as_objects(list(places)), [places[item] for item in items]


def read_labels(backend: Backend, name: str, x: Any) -> Labels:
    if (type(x) is np.ndarray and x.dtype.kind in "biuf") or is_device_array(x):
        return Labels(numbers(backend, name, x))
    codes, values = _dictionary(name, x)
    if values is None:
        return Labels(numbers(backend, name, codes))
    if values.dtype.kind in "US":  # which are in order, and have no missing value
        return Labels(backend.asarray(codes), values)
    if type(x) is list and set(map(type, values)) == {str}:  # Text alone has no missing value and no number.
        names, places = _ascending(values)
        return Labels(backend.asarray(np.array(places).take(codes)), names)
    present = np.array([not is_missing(value) for value in values], bool)
    has_gaps = not present.all() or bool(codes.size and codes.min() < 0)
    if values.dtype == object and _fit_a_dtype(values[present], has_gaps):
        values = objects_to_numbers(name, np.append(values, np.array([None])) if has_gaps else values)
        return Labels(backend.asarray(values[codes]))
    try:
        names, places = _ascending(values[present])
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different kinds: {listed(values[present])}.") from error
    recode = np.full(len(values) + 1, np.nan) if has_gaps else np.zeros(len(values), np.int64)
    recode[: len(values)][present] = places
    return Labels(backend.asarray(recode.take(codes)), names)


def renumber(backend: Backend, codes: Array, new_codes: np.ndarray) -> Array:
    """`new_codes[codes]`, for a vector of integer codes."""
    if np.array_equal(new_codes, np.arange(len(new_codes))):
        return codes
    return backend.take(backend.asarray(new_codes), backend.xp.astype(codes, backend.xp.int64, copy=False))


def encode(backend: Backend, labels: Labels, usable: Array = None) -> Encoded:
    """A vector as codes. Rows that are not `usable` get the code after the last class."""
    values, names = labels
    if usable is not None:
        kept, distinct = backend.factorize(values[usable])
        codes = with_absent_rows(backend, kept, usable, distinct.shape[0])
    elif names is not None and backend.kind(values) == "i":
        return Encoded(backend.xp.astype(values, backend.xp.int64, copy=False), names)
    else:
        codes, distinct = backend.factorize(values)
    classes = backend.to_host(distinct)
    if names is not None:
        return Encoded(codes, names[classes.astype(np.int64)])
    return Encoded(codes, classes.astype(bool) if backend.kind(values) == "b" else classes)


def _require_integers(xp: Any, rows: Rows) -> tuple[list[Array], None]:
    xp.require(rows.names[0], INTEGER, rows.y_true)
    return [], None


def encode_classes(backend: Backend, name: str, labels: Labels, weight: Array = None) -> Encoded:
    """Class labels as codes. Missing and fractional ones are refused, except in rows of zero weight."""
    values, usable, xp = vector(name, labels.values), None, backend.xp
    if backend.kind(values) == "f":
        check = backend.totals(())
        check.stage(_require_integers, Rows(values, weight=weight, names=(name, "")))()
        check.read()
        values = backend.widen_half(values)
        if weight is not None and not xp.all(is_integer := xp.isfinite(values) & (xp.floor(values) == values)):
            usable = is_integer
    return encode(backend, Labels(values, labels.names), usable)


def classes_in(name: str, x: Any, weight: Any = None) -> list[Any]:
    """The ascending classes of a caller's vector of labels."""
    with locate(x, weight) as backend:
        weight = None if weight is None else vector("sample_weight", numbers(backend, "sample_weight", weight))
        return plain_labels(encode_classes(backend, name, read_labels(backend, name, x), weight).classes)


@dataclass(frozen=True)
class _IsHigher:
    low: float
    high: float

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        higher = rows.y_true == self.high
        xp.require("", _EITHER, higher | (rows.y_true == self.low))
        return (higher,)


def encode_two_classes(backend: Backend, labels: Labels) -> Encoded | None:
    """Exactly two classes as boolean codes, found without sorting or widening; None if there are more or fewer."""
    if labels.names is not None or backend.kind(labels.values) == "b":
        return None
    low, high = backend.extent(labels.values)
    if not (low < high and float(low).is_integer() and float(high).is_integer()):
        return None
    try:
        (higher,) = backend.map(_IsHigher(low, high), Rows(labels.values))
    except BadValue:
        return None
    return Encoded(higher, as_objects([low, high]))


def label_list(name: str, labels: Any) -> list[Any]:
    """A `labels=` argument as distinct Python values."""
    if isinstance(labels, (list, tuple, range)):
        values = list(map(plain_label, labels))
    else:
        values = plain_labels(on_host(name, labels).ravel())
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must name at least one label, and none twice; got {values}.")
    return values


def positions(wanted: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    """Where each wanted label is among `classes`, or -1."""
    if len(classes) and len(wanted) and isinstance(wanted[0], str) != isinstance(classes[0], str):
        raise ValueError(f"The labels {listed(wanted)} are not of the same kind as {listed(classes)}.")
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places.get(label, -1) for label in wanted], np.int64)
