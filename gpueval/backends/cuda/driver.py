"""What each library's callers need of a GPU: compiling and launching kernels, and moving arrays in and out."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import cupy
import ml_dtypes
import numpy as np
from cupy.cuda import runtime

from gpueval.backends.caller import OnCupyStream
from gpueval.backends.cuda import namespace, streams, tensors
from gpueval.backends.cuda.scope import Block, Scope, current_block
from gpueval.backends.cuda.sources import BLOCK, BLOCKS_PER_PROCESSOR, COMPILE_OPTIONS
from gpueval.backends.cuda.streams import Stream
from gpueval.backends.interop import is_8_bit_float, numpy_to_jax, numpy_to_torch
from gpueval.backends.rows import Array

_DLPACK_CUDA = 2


class Driver(Scope):
    """One GPU, for callers that hold CuPy arrays. Work goes on CuPy's current stream."""

    xp: Any = namespace

    def __init__(self, number: int) -> None:
        super().__init__(number)
        processors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, number)
        self.most_blocks = BLOCKS_PER_PROCESSOR * processors

    # Kernels

    def kernel(self, source: str, name: str) -> Any:
        return _compile(self.number, source, name)

    def launch(self, kernel: Any, blocks: int, arguments: tuple[Any, ...], shared_bytes: int = 0) -> None:
        """CuPy passes an array as its pointer, None as a null pointer and an int as 64 bits."""
        kernel((blocks,), (BLOCK,), arguments, shared_bytes)

    def sort(self, keys: Array) -> None:
        keys.sort()

    def argsort(self, keys: Array) -> Array:
        return keys.argsort()  # This sort is always stable.

    # Arrays in and out

    def upload(self, host: np.ndarray) -> Array:
        self._refuse_in_capture("Reading host memory", "Put every argument on the GPU, labels and masks included.")
        if host.size and cupy.cuda.pinned_memory.is_memory_pinned(host.ctypes.data):
            host = host.copy()  # CuPy would read pinned memory later, when its owner may have changed it.
        return cupy.asarray(host.view(np.uint16)).view(host.dtype) if _is_bfloat16(host) else cupy.asarray(host)

    def download(self, x: Array) -> np.ndarray:
        self._refuse_in_capture("Reading a result on the host")
        return x.view(np.uint16).get().view(x.dtype) if _is_bfloat16(x) else x.get()

    def borrow(self, x: Any) -> Array:
        """Any library's GPU array, ready on the current stream: a view if it is on this GPU. None for host data."""
        if isinstance(x, cupy.ndarray):
            gpu, borrow = x.data.device_id, Driver._borrow_cupy
        elif (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
            gpu, borrow = x.get_device() if x.is_cuda else None, Driver._borrow_tensor
        else:
            gpu, borrow = _gpu_of(x), Driver._borrow_exported
        if gpu is None:
            return None
        if gpu in (self.number, -1):  # An empty CuPy array is on no GPU.
            return borrow(self, x)
        with Driver(gpu) as source:
            return self._copy_from(source, cupy.ascontiguousarray(borrow(source, x)).reshape(x.shape))

    def _borrow_cupy(self, x: Array) -> Array:
        block = current_block()
        if block.scope.is_torchs and not tensors.is_of_torch(x) and self._follow(block.cupy_stream):
            block.borrowed.append(x)
        return x

    def _borrow_tensor(self, x: Any) -> Array:
        view, block = tensors.as_cupy(x, self.number), current_block()
        if not block.scope.is_torchs and self._follow(tensors.current_stream(self.number)):
            block.borrowed.append(view)
        return view

    def _borrow_exported(self, x: Any) -> Array:
        """JAX does not show its stream, but DLPack makes ours wait for it."""
        self._refuse_in_capture("Reading a JAX array")
        if is_8_bit_float(x.dtype):
            x = x.astype(np.float32)
        current_block().exported.append(view := cupy.from_dlpack(x))
        return view

    def _copy_from(self, source: "Driver", x: Array) -> Array:
        """Copy a contiguous array from the current GPU, that of `source`. This needs no peer access."""
        ready = streams.mark(source.stream())
        with self:
            self._refuse_in_capture("Reading another GPU's memory")
            copy = cupy.empty_like(x)
            self.stream().wait_event(ready)
            copy.data.copy_from_device_async(x.data, x.nbytes)
            copied = streams.mark(self.stream())
        source.stream().wait_event(copied)
        return copy

    def hand_back(self, x: Array) -> Array:
        x = self.upload(np.asarray(x, order="C")) if isinstance(x, np.ndarray) else x
        return self._as_own(x, not tensors.is_of_torch(x))

    def _as_own(self, x: Array, is_own: bool) -> Array:
        """`x` in memory from this library's pool, and ready on its stream. No pool knows of another's stream."""
        block = current_block()
        if is_own and type(block.scope) is type(self):
            return x
        stream, allocator = self._caller_contexts(block)
        with OnCupyStream(stream), allocator:
            own = cupy.empty(x.shape, x.dtype)
        self._follow(stream)
        own[...] = x
        return own


class TorchDriver(Driver):
    """Work goes on torch's current stream, and memory comes from torch, so that two pools do not compete."""

    is_torchs = True

    def _select_gpu(self) -> int:
        return sys.modules["torch"].cuda._exchange_device(self.number)  # These are the halves of torch.cuda.device.

    def _return_to_gpu(self, previous: int) -> None:
        """CUDA would make a context there, of hundreds of megabytes. Torch puts that off until it is needed."""
        sys.modules["torch"].cuda._maybe_exchange_device(previous)

    def _caller_contexts(self, block: Block) -> tuple[Stream, AbstractContextManager[None]]:
        return tensors.current_stream(self.number), cupy.cuda.using_allocator(self._allocate)

    def _allocate(self, size: int) -> cupy.cuda.MemoryPointer:
        return tensors.allocate(size, self.number)

    def hand_back(self, x: Array) -> Array:
        torch = sys.modules["torch"]
        if isinstance(x, np.ndarray):
            return numpy_to_torch(x, torch.device("cuda", self.number))
        has_negative_strides = min(x.strides, default=0) < 0  # A tensor cannot have those.
        return torch.from_dlpack(self._as_own(x, tensors.is_of_torch(x) and not has_negative_strides))


class JaxDriver(Driver):
    """Work goes on CuPy's current stream, and DLPack orders that with JAX's."""

    def hand_back(self, x: Array) -> Array:
        jax = sys.modules["jax"]
        if isinstance(x, np.ndarray):
            device = next(
                device for device in jax.local_devices(backend="gpu") if device.local_hardware_id == self.number
            )
            return numpy_to_jax(x, device)
        if jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype:
            return self.download(x)
        # JAX takes only whole, aligned buffers. It gets a copy of its own, since our pool cannot see its stream.
        whole = x.copy()  # This name keeps it out of the pool until JAX has read it.
        return jax.numpy.array(jax.dlpack.from_dlpack(whole)).block_until_ready()


DRIVERS = {"cupy": Driver, "torch": TorchDriver, "jax": JaxDriver}


@cache
def _compile(number: int, source: str, name: str) -> Any:
    """The loaded function: compiling now means that a commit cannot fail, and calling it skips RawKernel's look-up."""
    with Driver(number):
        return cupy.RawKernel(source, name, COMPILE_OPTIONS).kernel


def _is_bfloat16(x: Array) -> bool:
    return x.dtype == ml_dtypes.bfloat16


def _gpu_of(x: Any) -> int | None:
    """The GPU that holds all of an array that DLPack can export, or None."""
    if not hasattr(x, "__dlpack_device__") or (hasattr(x, "devices") and len(x.devices()) > 1):
        return None
    kind, number = x.__dlpack_device__()
    return number if kind == _DLPACK_CUDA else None
