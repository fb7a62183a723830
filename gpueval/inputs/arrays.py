"""Numbers as users hold them, and their shapes."""

import math
import sys
from array import array as typed_array
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend, locate
from gpueval.backends.locate import finder_of, unless_lazy

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this
_MOST_DENSE_BYTES = 4 << 30


def library_of(x: Any) -> str:
    """The top-level package of the type of `x`, or of the pandas type that it extends."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(x, (pandas.Series, pandas.DataFrame, pandas.Index)):
        return "pandas"
    return type(x).__module__.partition(".")[0]


def is_sparse(x: Any) -> bool:
    return type(x) is not np.ndarray and "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def is_device_array(x: Any) -> bool:
    """Is `x` an array of a library other than NumPy?"""
    return finder_of(x) not in (None, unless_lazy)


def host_array(name: str, x: Any) -> np.ndarray:
    """A list, a column or a frame as a NumPy array of any dtype: a view where that is possible."""
    if x is None or isinstance(x, (str, bytes, dict, set)):
        raise ValueError(f"{name} must be an array, a list or a column; got {type(x).__name__}.")
    if isinstance(x, (list, tuple)):
        return _of_list(name, x)
    if is_sparse(x):
        return _densified(name, x)
    if isinstance(x, np.ndarray) and hasattr(x, "mask") and np.any(x.mask):
        return np.where(x.mask, np.array(None), np.asarray(x))
    library = library_of(x)
    if library == "pandas" and getattr(x, "ndim", 0) == 1 and isinstance(x.dtype, np.dtype) and x.dtype.kind in "biuf":
        return x.values  # which is quicker than `np.asarray`
    if library == "polars" and "Int128" in str(getattr(x, "dtypes", None) or getattr(x, "dtype", "")):
        raise ValueError(f"{name} has 128-bit integers, which NumPy cannot hold. Cast them to Int64 or String.")
    array = _rectangular(name, x)
    if array.dtype == object and array.size == len(array) > 0 and isinstance(array.flat[0], (list, np.ndarray)):
        return _of_list(name, array.ravel().tolist())  # a column of lists
    return array


def _rectangular(name: str, x: Any) -> np.ndarray:
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{name} is not a rectangular array of values: {error}") from error
    if not array.ndim and array.dtype == object:
        raise ValueError(f"{name} must be an array, a list or a column; got {type(x).__name__}.")
    return array


def _is_tensor(x: Any) -> bool:
    return hasattr(x, "__dlpack__") and not isinstance(x, (np.ndarray, np.generic))


def _of_list(name: str, items: Sequence[Any]) -> np.ndarray:
    first = items[0] if items else None
    if type(first) in (float, int):
        with suppress(TypeError, OverflowError):  # knowing the dtype saves NumPy's pass to discover it
            return np.asarray(typed_array(np.dtype(type(first)).char, items))
    elif _is_tensor(first):
        return _stacked(name, items)
    elif isinstance(first, (list, tuple)) and first and _is_tensor(first[0]):
        items = [_of_list(name, row) for row in items]
    array = _rectangular(name, items)
    # NumPy turns a number or a NaN among strings into text.
    return np.array(items, dtype=object) if array.dtype.kind in "US" else array


def _stacked(name: str, arrays: Sequence[Any]) -> np.ndarray:
    """A list of tensors. They are joined where they are, so that a device is waited for only once."""
    with locate(*arrays) as backend:
        parts = [backend.widen_half(backend.asarray(array)) for array in arrays]
        if len({tuple(part.shape) for part in parts}) > 1:
            raise ValueError(f"{name} is not a rectangular array of values: its items differ in shape.")
        return backend.to_host(backend.xp.stack(parts))


def _densified(name: str, matrix: Any) -> np.ndarray:
    if matrix.format in ("csr", "csc") and matrix.has_canonical_format and (matrix.data == 1).all():
        matrix = matrix.astype(np.float32 if matrix.dtype.kind == "f" else np.int8)
    if (size := math.prod(matrix.shape) * matrix.dtype.itemsize) > _MOST_DENSE_BYTES:
        raise ValueError(
            f"{name} is sparse, and would take {size / 2**30:,.0f} GiB as a dense array. "
            "Only predicted multilabel labels and a ranking task's relevances stay sparse."
        )
    return matrix.toarray()


def canonical_csr(x: Any) -> Any:
    """A sparse or dense matrix as CSR, with one entry at most for each cell."""
    from scipy.sparse import csr_array

    matrix = csr_array(x if is_sparse(x) else np.asarray(x))
    # SciPy takes these on trust, and a kernel would write outside its memory.
    for column in (matrix.indices.min(), matrix.indices.max()) if matrix.nnz else ():
        if not 0 <= column < matrix.shape[-1]:
            raise ValueError(f"A sparse matrix has {matrix.shape[-1]} columns, but holds a value in column {column}.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def sparse_indicator(x: Any) -> Any:
    """A sparse or dense matrix as CSR; None if it holds anything but 0 and 1."""
    matrix = canonical_csr(x)
    return matrix if ((matrix.data == 0) | (matrix.data == 1)).all() else None


def on_host(name: str, x: Any) -> np.ndarray:
    """A small argument from any library or device, as a NumPy array of its own dtype."""
    with locate(x) as backend:
        return backend.to_host(backend.widen_half(backend.asarray(x))) if is_device_array(x) else host_array(name, x)


def is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or value != value


def objects_to_numbers(name: str, x: np.ndarray) -> np.ndarray:
    """Python objects as integers if all are, otherwise as float64 with NaN for a missing value."""
    values = x.ravel().tolist()
    kinds = set(map(type, values))
    if any(issubclass(kind, (str, bytes)) for kind in kinds):
        raise ValueError(f"{name} must hold numbers, but it holds text.")
    try:
        integers = all(issubclass(kind, (int, np.integer, np.bool_)) for kind in kinds)
        if integers and max(map(abs, values), default=0) < 2**63:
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
    return numbers(HOST, name, on_host(name, x)).astype(np.float64)


def squeezed(name: str, x: Array) -> Array:
    """A non-empty vector or matrix. An (n, 1) column is a vector."""
    shape = x.shape
    if not 1 <= len(shape) <= 2:
        raise ValueError(f"{name} must have one or two axes; got shape {tuple(shape)}.")
    if 0 in shape:
        raise ValueError(f"{name} is empty: its shape is {tuple(shape)}.")
    return x[:, 0] if len(shape) == 2 and shape[1] == 1 else x


def reordered(backend: Backend, x: Array, order: list[int] | None) -> Array:
    """A matrix with its columns in this order."""
    if order is None or order == list(range(x.shape[1])):
        return x
    return x[:, order] if is_sparse(x) else backend.xp.take(x, backend.asarray(np.array(order)), axis=1)


def vector(name: str, x: Array) -> Array:
    x = squeezed(name, x)
    if x.ndim != 1:
        raise ValueError(f"{name} must have one value per row; got shape {tuple(x.shape)}.")
    return x


def mismatch(names: tuple[str, str], first: Array, second: Array, hint: str = "") -> ValueError:
    shapes = f"{names[0]} has shape {tuple(first.shape)}, but {names[1]} has shape {tuple(second.shape)}."
    if first.shape == second.shape:
        shapes = f"{names[0]} and {names[1]} both have shape {tuple(first.shape)}."
    return ValueError(f"{shapes} {hint}".strip())


def require_countable(backend: Backend, weight: Array) -> None:
    """Integer weights give integer counts, which float64 must hold exactly."""
    if backend.extent(weight)[1] * math.prod(weight.shape) > EXACT_INTEGERS:
        xp = backend.xp
        may_overflow = float(xp.sum(backend.ops.wide(weight))) > 2 * EXACT_INTEGERS
        if may_overflow or int(xp.sum(xp.astype(weight, xp.int64))) > EXACT_INTEGERS:
            raise ValueError("The integers in sample_weight sum to more than 2**53. Pass them as floats.")


def with_absent_rows(backend: Backend, values: Array, present: Array, fill: float) -> Array:
    """The `values` of the `present` rows, back among all the rows, with `fill` in the others."""
    xp, places = backend.xp, backend.xp.astype(present, backend.xp.int64)
    padded = xp.concat([xp.full(1, fill, dtype=values.dtype, device=backend.device), values])
    return backend.take(padded, backend.cumulative(places) * places)


def no_rows() -> ValueError:
    return ValueError("No rows are left to evaluate: every sample_weight is zero, or every row is masked or ignored.")
