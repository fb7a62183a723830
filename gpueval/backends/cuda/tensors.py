"""Torch's CUDA tensors, memory and current stream, as CuPy objects."""

import sys
from functools import cache
from typing import Any

import cupy
import ml_dtypes
import numpy as np

from gpueval.backends.cuda.streams import Stream, external_stream
from gpueval.backends.interop import plain_tensor
from gpueval.backends.rows import Array


class _TorchMemory(cupy.cuda.UnownedMemory):
    """A tensor's memory, which keeps the tensor alive."""


def is_of_torch(x: Array) -> bool:
    return type(x.data.mem) is _TorchMemory


def current_stream(gpu: int) -> Stream:
    # This is the call that torch.compile's generated code makes. torch.cuda.current_stream builds an object each time.
    return external_stream(gpu, sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu))


def as_cupy(tensor: Any, gpu: int) -> Array:
    """A view of a tensor on that GPU. It holds the memory, and not the autograd graph."""
    tensor = plain_tensor(tensor)
    if (dtype := _dtypes().get(tensor.dtype)) is None:  # These are the 8-bit floats.
        tensor, dtype = tensor.float(), np.dtype(np.float32)
    shape, size = tensor.shape, dtype.itemsize
    if tensor.is_contiguous():
        strides, span = None, tensor.nbytes
    else:
        strides = tuple([stride * size for stride in tensor.stride()])
        span = size + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return cupy.ndarray(shape, dtype, _pointer(tensor, span, gpu), strides)


def allocate(size: int, gpu: int) -> cupy.cuda.MemoryPointer:
    torch = sys.modules["torch"]
    try:
        return _pointer(torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", gpu)), size, gpu)
    except torch.cuda.OutOfMemoryError as error:
        raise _out_of_memory()(*error.args) from None


def _pointer(tensor: Any, size: int, gpu: int) -> cupy.cuda.MemoryPointer:
    return cupy.cuda.MemoryPointer(_TorchMemory(tensor.data_ptr(), size, tensor, gpu), 0)


@cache
def _out_of_memory() -> type[MemoryError]:
    """An error of both kinds: CuPy's sort notices only a `MemoryError`, and torch's callers catch only torch's."""
    return type("OutOfMemoryError", (sys.modules["torch"].cuda.OutOfMemoryError, MemoryError), {})


@cache
def _dtypes() -> dict[Any, np.dtype]:
    names = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
    names += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    dtypes = [*map(np.dtype, names), np.dtype(ml_dtypes.bfloat16)]
    return {getattr(sys.modules["torch"], dtype.name): dtype for dtype in dtypes}
