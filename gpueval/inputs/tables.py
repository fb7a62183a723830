"""Data that is only counted and cut into rows: arrays of any library, lists, frames and sparse matrices."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import array_api_compat
import numpy as np

from gpueval.backends import HOST, Array, Backend, locate
from gpueval.inputs.arrays import host_array, is_device_array, is_sparse, library_of, numbers, vector


def count_rows(name: str, x: Any) -> int:
    shape = getattr(x, "shape", None)
    if isinstance(shape, tuple) and shape:
        if not isinstance(shape[0], int):
            locate(x)  # which says what to do with a lazy collection
        return int(shape[0])
    if shape is None and hasattr(x, "__len__") and not isinstance(x, (str, bytes, Mapping, Set)):
        return len(x)
    raise ValueError(f"{name} must be an array, a list, a frame or a sparse matrix of rows; got {type(x).__name__}.")


def shared_row_count(tables: dict[str, Any]) -> int:
    """The number of rows in each of the named `tables` that is not None."""
    first, n = None, 0
    for name, x in tables.items():
        if x is not None:
            count = len(x) if type(x) is np.ndarray and x.ndim else count_rows(name, x)
            if first is None:
                first, n = name, count
            elif count != n:
                raise ValueError(f"{first} has {n} rows, but {name} has {count}.")
    if first is None:
        raise ValueError(f"There are no rows to count: {next(iter(tables), 'an array')} must be given.")
    return n


def has_rows(x: Any, n: int) -> bool:
    """Does `x` hold one entry for each of `n` rows?"""
    shape = getattr(x, "shape", None)
    if isinstance(shape, tuple):
        return shape[:1] == (n,)
    return (isinstance(x, (list, tuple, range)) or library_of(x) == "pyarrow") and len(x) == n


def columns_of(name: str, x: Any) -> list[Any]:
    """The columns of a matrix or a frame, each with its own dtype; or a vector alone."""
    if isinstance(x, (list, tuple)) and x and isinstance(x[0], (list, tuple, np.ndarray)):
        rows, x = x, host_array(name, x)
        if x.dtype.kind == "f" and not isinstance(rows[0], np.ndarray):  # floats beside ids would round them
            x = np.array(rows, object)
    if len(getattr(x, "shape", ())) != 2 or not x.shape[1]:
        return [x]
    library = library_of(x)
    if library == "pyarrow":
        return x.columns
    if library == "pandas":
        return [column for _, column in x.items()]
    x = host_array(name, x) if is_sparse(x) or isinstance(x, np.matrix) else x
    return [x[:, column] for column in range(x.shape[1])]


def deliver(index: Array, source: Backend, target: Backend) -> Array:
    """An array of `source` in the library, and on the device, that `target` serves."""
    if target is source:
        return source.hand_back(index)
    with target:
        return target.hand_back(index if target.place == source.place else source.to_host(index))


def take_rows(x: Any, index: Array) -> Any:
    """The rows of `x` at `index`, in a container of the same kind; a sparse matrix comes back as CSR.

    `index` is an int64 vector of any library, known to be in range.
    """
    if x is None:
        return None
    source, target = locate(index), locate(x)
    if source is not target:
        with source:
            index = deliver(source.asarray(index), source, target)
    if type(x) is np.ndarray:
        return HOST.take(x, index)
    if is_device_array(x):
        return _take_on_device(x, index)
    if is_sparse(x):
        return x.tocsr()[index]
    library = library_of(x)
    if library in ("pandas", "pyarrow"):
        return x.take(index)
    if library == "polars" or hasattr(x, "__array__"):
        return x[index]
    return list(map(x.__getitem__, index.tolist()))


def _take_on_device(x: Array, index: Array) -> Array:
    """By the library's own means, so that the dtype and any autograd graph are kept."""
    if array_api_compat.is_torch_array(x):
        return x.index_select(0, index)
    if array_api_compat.is_cupy_array(x):
        with locate(x) as backend:
            return backend.take(x, index)
    if array_api_compat.is_jax_array(x):
        return x.take(index, axis=0)
    xp = array_api_compat.array_namespace(x)
    return xp.take(x, xp.asarray(index, device=x.device), axis=0)


def take_square(x: Any, rows: Array, columns: Array) -> Any:
    """Some rows and columns of a matrix of distances or kernel values."""
    shape = tuple(getattr(x, "shape", ()))
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"X must be a square matrix for an estimator that takes pairwise values; got shape {shape}.")
    if library_of(x) == "polars":
        x = x.to_numpy()
    return take_rows(take_rows(x, rows).T, columns).T


def join_rows(parts: Sequence[Any]) -> Any:
    """Arrays stacked by rows, in their own library; frames and lists become a NumPy array."""
    if is_sparse(parts[0]):
        from scipy.sparse import vstack

        return vstack(parts, format="csr")
    with locate(*parts) as backend:
        if not is_device_array(parts[0]):
            return np.concatenate([np.asarray(part) for part in parts])
        return backend.hand_back(backend.xp.concat([backend.asarray(part) for part in parts]))


def row_numbers(backend: Backend, name: str, x: Any, n: int) -> Array:
    """A user's choice among `n` rows, by number or by mask, as checked int64 numbers on the backend."""
    locate(x)
    index = vector(name, numbers(backend, name, x))
    if backend.kind(index) == "b" and index.shape[0] == n:
        index = vector(name, backend.nonzero(index))
    if backend.kind(index) != "i":
        raise ValueError(f"{name} must be row numbers, or a mask of all {n} rows; got {index.shape[0]} {index.dtype}.")
    low, high = backend.extent(index)
    if low < -n or high >= n:
        raise ValueError(f"{name} contains row {low if low < -n else high}, but there are {n} rows.")
    index = backend.xp.astype(index, backend.xp.int64, copy=False)
    return index % n if low < 0 else index
