"""Numbers as users hold them, and their shapes."""

import sys
from array import array as typed_array
from contextlib import suppress
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, locate
from gpueval.backends.locate import FINDERS


def library_of(x: Any) -> str:
    """The top-level package of the type of `x`, or of the pandas type that it extends."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, (pandas.Series, pandas.DataFrame, pandas.Index)):
        return "pandas"
    return type(x).__module__.partition(".")[0]


def is_sparse(x: Any) -> bool:
    return type(x) is not np.ndarray and "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def is_device_array(x: Any) -> bool:
    """Is `x` an array of a library other than NumPy? `locate` must have seen it."""
    return FINDERS.get(type(x)) is not None and not hasattr(x, "__dask_graph__")


def host_array(name: str, x: Any) -> np.ndarray:
    """A list, a column or a frame as a NumPy array of any dtype: a view where that is possible."""
    if x is None or isinstance(x, (str, bytes, dict, set)):
        raise ValueError(f"{name} must be an array, a list or a column; got {type(x).__name__}.")
    if is_sparse(x):
        return x.toarray()
    if isinstance(x, np.ndarray) and hasattr(x, "mask") and np.any(x.mask):
        return np.where(x.mask, np.array(None), np.asarray(x))
    if type(x) is list and x and type(x[0]) is float:
        with suppress(TypeError, OverflowError):  # knowing the dtype saves NumPy's pass to discover it
            return np.asarray(typed_array("d", x))
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} is not a rectangular array of values: {error}") from error
    if isinstance(x, (list, tuple)) and array.dtype.kind in "US":
        return np.array(x, dtype=object)  # NumPy would turn a number or a NaN among strings into text
    return array


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def objects_to_numbers(name: str, x: np.ndarray) -> np.ndarray:
    """Python objects as integers if all are, otherwise as float64 with NaN for a missing value."""
    values = x.ravel().tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, (str, bytes)) for kind in kinds):
        raise ValueError(f"{name} must hold numbers, but it holds text.")
    try:
        if (
            all(issubclass(kind, (int, np.integer, np.bool_)) for kind in kinds)
            and max(map(abs, values), default=0) < 2**63
        ):
            return x.astype(bool if kinds <= {bool, np.bool_} else np.int64)
        return np.array([np.nan if is_missing(value) else value for value in values], np.float64).reshape(x.shape)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from error


def numbers(backend: Backend, name: str, x: Any) -> Array:
    """`x` as a boolean, integer or float array on the backend. Its values are checked later, by the pass over them."""
    if type(x) is not np.ndarray and not is_device_array(x):
        x = host_array(name, x)
    if type(x) is np.ndarray:
        kind = x.dtype.kind
        if kind == "O":
            x = objects_to_numbers(name, x)
        elif kind in "USTMm":
            raise ValueError(f"{name} must hold numbers, but its dtype is {x.dtype}.")
        elif kind == "f" and x.itemsize > 8:
            x = x.astype(np.float64)
    array = backend.asarray(x)
    if backend.kind(array) == "?":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    return array


def option_array(name: str, x: Any) -> np.ndarray:
    """A small numeric option, from any library or device, as float64 on the host."""
    with locate(x) as backend:
        return backend.to_host(backend.widen_half(numbers(backend, name, x))).astype(np.float64)


def squeezed(name: str, x: Array) -> Array:
    """A non-empty vector or matrix. An (n, 1) column is a vector."""
    shape = x.shape
    if not 1 <= len(shape) <= 2:
        raise ValueError(f"{name} must have one or two axes; got shape {tuple(shape)}.")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {tuple(shape)}.")
    return x[:, 0] if len(shape) == 2 and shape[1] == 1 else x


def vector(name: str, x: Array) -> Array:
    x = squeezed(name, x)
    if x.ndim != 1:
        raise ValueError(f"{name} must have one value per row; got shape {tuple(x.shape)}.")
    return x


def mismatch(names: tuple[str, str], first: Array, second: Array) -> ValueError:
    return ValueError(f"{names[0]} has shape {tuple(first.shape)}, but {names[1]} has shape {tuple(second.shape)}.")


def require_same_shape(names: tuple[str, str], first: Array, second: Array) -> None:
    if first.shape != second.shape:
        raise mismatch(names, first, second)


def per_row(backend: Backend, name: str, x: Any, y_true: Array) -> Array:
    """An optional vector of numbers with one for each row of `y_true`."""
    if x is None:
        return None
    x = vector(name, numbers(backend, name, x))
    if x.shape[0] != y_true.shape[0]:
        raise mismatch(("y_true", name), y_true, x)
    return x


def with_absent_rows(backend: Backend, values: Array, present: Array, fill: float) -> Array:
    """The `values` of the `present` rows, back among all the rows, with `fill` in the others."""
    xp, places = backend.xp, backend.xp.astype(present, backend.xp.int64)
    padded = xp.concat([xp.full(1, fill, dtype=values.dtype, device=backend.device), values])
    return backend.take(padded, backend.cumulative(places) * places)


def no_rows() -> ValueError:
    return ValueError("No rows are left to evaluate: every sample_weight is zero, or every row is masked or ignored.")
