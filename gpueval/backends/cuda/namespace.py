"""CuPy as an Array API namespace that needs no cuBLAS, which is a large download for the sake of one product."""

from typing import Any

import array_api_compat.cupy
import cupy

from gpueval.backends.rows import Array

_sum_of_products = cupy.ReductionKernel("T x, T y", "T total", "x * y", "a + b", "total = a", "0", "sum_of_products")


def matmul(x1: Array, x2: Array, /) -> Array:
    """The matrix product, in one launch and with no temporary. The operator `@` would call cuBLAS."""
    dtype = cupy.result_type(x1, x2)
    rows, columns = x1.astype(dtype, copy=False), x2.astype(dtype, copy=False)
    if x2.ndim > 1:
        columns = columns.swapaxes(-1, -2)
        if x1.ndim > 1:
            rows, columns = rows[..., :, None, :], columns[..., None, :, :]
    if rows.shape[-1] != columns.shape[-1]:
        raise ValueError(f"Matrices of shapes {x1.shape} and {x2.shape} cannot be multiplied.")
    return _sum_of_products(rows, columns, axis=-1)


def __getattr__(name: str) -> Any:
    return getattr(array_api_compat.cupy, name)
