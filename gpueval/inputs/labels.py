"""Labels and group keys of any ordinary kind, as numbers on the backend."""

from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows, locate
from gpueval.checks import INTEGER, BadValue, listed
from gpueval.inputs.arrays import (
    host_array,
    is_device_array,
    is_missing,
    library_of,
    numbers,
    objects_to_numbers,
    vector,
    with_absent_rows,
)

_MISSING = np.array([None])


class Labels(NamedTuple):
    """Numeric labels as they are; or for text, codes into the ascending `names`, with NaN for a missing one."""

    values: Array
    names: np.ndarray | None = None


class Encoded(NamedTuple):
    """Integer `codes` on the backend, which index the ascending, distinct `classes` on the host."""

    codes: Array
    classes: np.ndarray


def _dictionary(name: str, x: Any) -> tuple[np.ndarray, np.ndarray | None]:
    """Host data as (numbers, None), or as (codes, values in any order), with -1 for a missing value."""
    library = library_of(x)
    if library == "pandas" and getattr(x, "ndim", 0) == 1 and x.dtype.kind == "O":
        codes, values = x.factorize()
        return codes, np.asarray(values, dtype=object)
    if library == "polars" and str(getattr(x, "dtype", "")).startswith(("String", "Categorical", "Enum")):
        import polars

        values = x.unique().drop_nulls().cast(polars.String)
        codes = x.cast(polars.Enum(values)).to_physical().cast(polars.Int32).fill_null(-1)
        return codes.to_numpy(), values.to_numpy()
    if library == "pyarrow" and ("string" in str(getattr(x, "type", "")) or hasattr(x, "dictionary")):
        x = (x.combine_chunks() if hasattr(x, "chunks") else x).dictionary_encode()
        return x.indices.cast("int64").fill_null(-1).to_numpy(), np.array(x.dictionary.to_pylist(), dtype=object)
    text_list = isinstance(x, list) and x and isinstance(x[0], str)
    array = np.array(x, dtype=object) if text_list else host_array(name, x)
    if array.dtype.kind in "OT":
        items = array.ravel().tolist()
        try:
            places = {value: place for place, value in enumerate(dict.fromkeys(items))}
        except TypeError as error:
            raise ValueError(f"{name} must hold one label per row: {error}") from error
        codes = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
        return codes.reshape(array.shape), np.fromiter(places, object, len(places))
    if array.dtype.kind in "USMm":
        codes, values = HOST.factorize(array.ravel())
        return codes.reshape(array.shape), values
    return array, None


def read_labels(backend: Backend, name: str, x: Any) -> Labels:
    if is_device_array(x) or (type(x) is np.ndarray and x.dtype.kind in "biuf"):
        return Labels(numbers(backend, name, x))
    codes, values = _dictionary(name, x)
    if values is None:
        return Labels(numbers(backend, name, codes))
    present = np.array([not is_missing(value) for value in values], bool)
    if values.dtype == object and all(isinstance(value, (Number, np.bool_)) for value in values[present]):
        values = objects_to_numbers(name, np.append(values, _MISSING) if (codes < 0).any() else values)
        return Labels(backend.asarray(values[codes]))
    try:
        names, places = np.unique(values[present], return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of different kinds: {listed(values[present])}.") from error
    complete = present.all() and (not codes.size or codes.min() >= 0)
    recode = np.zeros(len(values), np.min_scalar_type(-len(values))) if complete else np.full(len(values) + 1, np.nan)
    recode[: len(values)][present] = places
    return Labels(backend.asarray(recode.take(codes)), names)


def read_label_pair(backend: Backend, names: tuple[str, str], first: Any, second: Any) -> tuple[Labels, Labels]:
    """Two sets of labels whose codes, if they are text, index the same names."""
    a, b = read_labels(backend, names[0], first), read_labels(backend, names[1], second)
    if a.names is None and b.names is None:
        return a, b
    mixed = ValueError(f"{names[0]} and {names[1]} hold different kinds of label, such as text and numbers.")
    if a.names is None or b.names is None:
        raise mixed
    try:
        union = np.union1d(a.names.astype(object), b.names.astype(object))
    except TypeError as error:
        raise mixed from error
    return (
        Labels(renumber(backend, a.values, union.searchsorted(a.names)), union),
        Labels(renumber(backend, b.values, union.searchsorted(b.names)), union),
    )


def renumber(backend: Backend, codes: Array, new_codes: np.ndarray) -> Array:
    """`new_codes[codes]`. NaN stays NaN."""
    if np.array_equal(new_codes, np.arange(len(new_codes))):
        return codes
    xp, flat = backend.xp, backend.xp.reshape(codes, (-1,))
    if backend.kind(flat) == "f":
        flat, new_codes = xp.where(xp.isnan(flat), float(len(new_codes)), flat), np.append(new_codes, np.nan)
    return xp.reshape(backend.take(backend.asarray(new_codes), xp.astype(flat, xp.int64, copy=False)), codes.shape)


def _factorize(backend: Backend, labels: Labels, usable: Array) -> Encoded:
    """Rows that are not `usable` get the code after the last class."""
    values = labels.values
    if usable is None:
        codes, distinct = backend.factorize(values)
    else:
        kept, distinct = backend.factorize(values[usable])
        codes = with_absent_rows(backend, kept, usable, distinct.shape[0])
    classes = backend.to_host(distinct)
    if labels.names is not None:
        return Encoded(codes, labels.names[classes.astype(np.int64)])
    return Encoded(codes, classes.astype(bool) if backend.kind(values) == "b" else classes)


def _require_whole(xp: Any, rows: Rows) -> tuple[list[Array], None]:
    xp.require(rows.names[0], INTEGER, rows.y_true)
    return [], None


def encode_classes(backend: Backend, name: str, labels: Labels, weight: Array = None) -> Encoded:
    """Class labels as codes. Missing and fractional ones are refused, except in rows of zero weight."""
    values, usable, xp = vector(name, labels.values), None, backend.xp
    if backend.kind(values) == "f":
        check = backend.totals(())
        check.stage(_require_whole, Rows(values, weight=weight, names=(name, "")))()
        check.read()
        values = backend.widen_half(values)
        if weight is not None and not xp.all(whole := xp.isfinite(values) & (xp.floor(values) == values)):
            usable = whole
    return _factorize(backend, Labels(values, labels.names), usable)


def encode_groups(backend: Backend, name: str, x: Any, *, allow_missing: bool = False) -> Encoded:
    """Any discrete variable as codes. With `allow_missing`, missing values form a last group, named None."""
    labels = read_labels(backend, name, x)
    values, usable = backend.widen_half(vector(name, labels.values)), None
    if backend.kind(values) == "f" and backend.xp.any(missing := backend.xp.isnan(values)):
        if not allow_missing:
            raise BadValue(name, INTEGER, np.nan)
        usable = ~missing
    codes, groups = _factorize(backend, Labels(values, labels.names), usable)
    if groups.dtype.str.endswith("[ns]") and not (groups.view(np.int64) % 1000).any():
        groups = groups.astype(f"{groups.dtype.kind}8[us]")  # as Python objects, nanosecond times would be integers
    return Encoded(codes, groups if usable is None else np.append(groups.astype(object), _MISSING))


def label_list(name: str, labels: Any) -> list[Any]:
    """A `labels=` argument as distinct Python values."""
    if isinstance(labels, (list, tuple, range)):
        values = [label.item() if hasattr(label, "item") else label for label in labels]
    else:
        with locate(labels) as backend:
            array = backend.to_host(backend.asarray(labels)) if is_device_array(labels) else host_array(name, labels)
        values = array.ravel().tolist()
    if not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must name at least one label, and none twice; got {values}.")
    return values


def positions(wanted: list[Any], classes: np.ndarray | list[Any]) -> np.ndarray:
    """Where each wanted label is among `classes`, or -1."""
    classes = classes.tolist() if isinstance(classes, np.ndarray) else classes
    if classes and wanted and isinstance(wanted[0], str) != isinstance(classes[0], str):
        raise ValueError(f"The labels {listed(wanted)} are not of the same kind as {listed(classes)}.")
    places = {label: place for place, label in enumerate(classes)}
    return np.array([places.get(label, -1) for label in wanted], np.int64)
