"""Everything that touches the GPU's driver, or a library that does."""

import collections
import sys
import threading
from functools import cache, lru_cache
from typing import Any, Self

import cupy
import ml_dtypes
import numpy as np
from cupy.cuda import runtime

from gpueval.backends.cuda import namespace
from gpueval.backends.cuda.sources import BLOCK, BLOCKS_PER_PROCESSOR, COMPILE_OPTIONS
from gpueval.backends.interop import numpy_to_jax, numpy_to_torch
from gpueval.backends.rows import Array


class _Open(threading.local):
    """This thread's open `with` blocks: the driver in charge of each, and how to undo it; None if it is nested."""

    def __init__(self) -> None:
        self.blocks: list[tuple[Driver, Any]] = []
        self.borrowed: list[Array] = []  # from JAX, since the outermost block began


_open = _Open()
_in_flight: collections.deque[tuple[Any, list[Array]]] = collections.deque()  # JAX arrays, each until its event
_in_flight_lock = threading.RLock()  # a finalizer may open a block of its own at any point


class Driver:
    """One GPU, for callers that hold CuPy arrays. Work goes on CuPy's current stream.

    `with driver:` makes the GPU current. When blocks for one GPU nest, the outermost decides the stream.
    """

    xp: Any = namespace

    def __init__(self, number: int) -> None:
        self.number, self.device = number, cupy.cuda.Device(number)
        processors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, number)
        self.most_blocks = BLOCKS_PER_PROCESSOR * processors

    def __enter__(self) -> Self:
        blocks = _open.blocks
        if blocks and blocks[-1][0].number == self.number:
            blocks.append((blocks[-1][0], None))
            return self
        previous = runtime.getDevice()
        if previous != self.number:
            runtime.setDevice(self.number)
        contexts = self._caller_contexts()
        for context in contexts:
            context.__enter__()
        blocks.append((self, (previous, contexts)))
        return self

    def __exit__(self, *error: object) -> None:
        if (undo := _open.blocks.pop()[1]) is None:
            return
        previous, contexts = undo
        try:
            if _open.borrowed:
                self._keep_borrowed()
        finally:
            for context in contexts:
                context.__exit__(None, None, None)
            if previous != self.number:
                runtime.setDevice(previous)

    def _caller_contexts(self) -> tuple[Any, ...]:
        return ()

    # Kernels and streams

    def kernel(self, source: str, name: str) -> Any:
        return _compile(self.number, source, name)

    def launch(self, kernel: Any, blocks: int, arguments: tuple[Any, ...]) -> None:
        """CuPy passes an array as its pointer, None as a null pointer and an int as 64 bits."""
        kernel((blocks,), (BLOCK,), arguments)

    def sort(self, keys: Array) -> None:
        keys.sort()

    def argsort(self, keys: Array) -> Array:
        return keys.argsort()  # always stable

    def stream(self) -> Any:
        return cupy.cuda.get_current_stream(self.number)

    def is_capturing(self) -> bool:
        with self:
            return _is_capturing(self.stream())

    def order(self, first: Any, then: Any) -> None:
        """Make the stream `then` wait for the work that is now on `first`. A capture cannot wait for outside work."""
        with self:
            if not (_is_capturing(first) or _is_capturing(then) or _is_capturing(self.stream())):
                then.wait_event(first.record(cupy.cuda.Event(disable_timing=True)))

    def wait_for_device(self) -> None:
        self.device.synchronize()

    # Arrays in and out

    def upload(self, host: np.ndarray) -> Array:
        if host.size and cupy.cuda.pinned_memory.is_memory_pinned(host.ctypes.data):
            host = host.copy()  # CuPy would read pinned memory later, when its owner may have changed it
        return cupy.asarray(host.view(np.uint16)).view(host.dtype) if _is_bfloat16(host) else cupy.asarray(host)

    def download(self, x: Array) -> np.ndarray:
        return x.view(np.uint16).get().view(x.dtype) if _is_bfloat16(x) else x.get()

    def borrow(self, x: Any) -> Array:
        """A view of any library's array on this GPU, ready on the current stream; None if it is not on a GPU."""
        if isinstance(x, cupy.ndarray):
            return x
        if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
            return self._borrow_tensor(x) if x.is_cuda else None
        if (jax := sys.modules.get("jax")) and isinstance(x, jax.Array):
            return self._borrow_jax(x) if [device.platform for device in x.devices()] == ["gpu"] else None
        return None

    def hand_back(self, x: Array) -> Array:
        return self.upload(np.asarray(x, order="C")) if isinstance(x, np.ndarray) else x

    def _borrow_tensor(self, tensor: Any) -> Array:
        tensor = tensor.detach() if tensor.requires_grad else tensor
        if (dtype := _torch_dtypes().get(tensor.dtype)) is None:  # the 8-bit floats
            tensor, dtype = tensor.float(), np.dtype(np.float32)
        shape, size = tensor.shape, dtype.itemsize
        if tensor.is_contiguous():
            strides, span = None, tensor.nbytes
        else:
            strides = tuple([stride * size for stride in tensor.stride()])
            span = size + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        memory = cupy.cuda.UnownedMemory(tensor.data_ptr(), span, tensor, self.number)
        if not isinstance(_open.blocks[-1][0], TorchDriver):
            self._follow_torch()
        return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)

    def _follow_torch(self) -> None:
        """A tensor is ready on torch's current stream."""
        if (theirs := _torch_stream(self.number)).ptr != self.stream().ptr:
            self.order(theirs, self.stream())

    def _borrow_jax(self, x: Any) -> Array:
        if x.dtype.kind == "V" and not _is_bfloat16(x):  # the 8-bit floats
            x = x.astype(np.float32)
        array = cupy.from_dlpack(x)  # which makes the current stream wait for JAX's
        _open.borrowed.append(array)
        return array

    def _keep_borrowed(self) -> None:
        """JAX reuses freed memory at once, on its own stream. So hold its arrays until our kernels have read them."""
        borrowed, _open.borrowed = _open.borrowed, _open.borrowed[:] if _open.blocks else []
        stream = self.stream()
        with _in_flight_lock:
            if not stream.done:
                _in_flight.append((stream.record(cupy.cuda.Event(disable_timing=True)), borrowed))
            while _in_flight and _in_flight[0][0].done:
                _in_flight.popleft()


class TorchDriver(Driver):
    """Work goes on torch's current stream, and memory comes from torch, so that two pools do not compete."""

    def _caller_contexts(self) -> tuple[Any, ...]:
        return _torch_stream(self.number), cupy.cuda.using_allocator(self._allocate)

    def _allocate(self, size: int) -> Any:
        torch = sys.modules["torch"]
        owner = torch.empty(size, dtype=torch.uint8, device=torch.device("cuda", self.number))
        return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(owner.data_ptr(), size, owner, self.number), 0)

    def hand_back(self, x: Array) -> Array:
        torch = sys.modules["torch"]
        if isinstance(x, np.ndarray):
            return numpy_to_torch(x, torch.device("cuda", self.number))
        return torch.from_dlpack(x if min(x.strides, default=0) >= 0 else x.copy())  # torch has no negative strides


class JaxDriver(Driver):
    """JAX does not show its stream. Work goes on CuPy's, and DLPack orders the two."""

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
        return jax.numpy.array(jax.dlpack.from_dlpack(x.copy())).block_until_ready()


DRIVERS = {"cupy": Driver, "torch": TorchDriver, "jax": JaxDriver}


@cache
def _compile(number: int, source: str, name: str) -> Any:
    """The loaded function: compiling now means that a commit cannot fail, and calling it skips RawKernel's look-up."""
    with Driver(number):
        return cupy.RawKernel(source, name, COMPILE_OPTIONS).kernel


def _is_bfloat16(x: Array) -> bool:
    return x.dtype == ml_dtypes.bfloat16


def _is_capturing(stream: Any) -> bool:
    return stream.ptr != 0 and stream.is_capturing()  # the default stream cannot capture, and may not be asked


@cache
def _torch_dtypes() -> dict[Any, np.dtype]:
    names = ["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
    names += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    return {getattr(sys.modules["torch"], name): np.dtype(name) for name in names}


class _StreamHandle:
    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@lru_cache(maxsize=256)
def _external_stream(number: int, pointer: int) -> Any:
    return cupy.cuda.Stream.from_external(_StreamHandle(pointer))


def _torch_stream(number: int) -> Any:
    # The call that torch.compile's generated code makes. torch.cuda.current_stream builds an object each time.
    return _external_stream(number, sys.modules["torch"]._C._cuda_getCurrentRawStream(number))
