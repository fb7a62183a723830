"""Every call to the GPU: choosing its stream, compiling and launching kernels, and moving arrays in and out."""

import sys
import threading
from collections.abc import Hashable
from functools import cache
from typing import Any, Self

import cupy
import ml_dtypes
import numpy as np
from cupy.cuda import runtime

from gpueval.backends.cuda import namespace, streams, tensors
from gpueval.backends.cuda.sources import BLOCK, BLOCKS_PER_PROCESSOR, COMPILE_OPTIONS
from gpueval.backends.cuda.streams import Stream
from gpueval.backends.interop import numpy_to_jax, numpy_to_torch
from gpueval.backends.rows import Array

_DLPACK_CUDA = 2


class _Block:
    """A `with driver:` block that made its GPU current. Blocks for the same GPU inside it only add to `depth`."""

    def __init__(self, driver: "Driver", outer: "list[_Block]") -> None:
        self.driver, self.depth, self.previous = driver, 1, runtime.getDevice()
        self.cupy_stream = cupy.cuda.get_current_stream(driver.number)  # The caller's, as is the allocator.
        self.cupy_allocator: Any = outer[0].cupy_allocator if outer else cupy.cuda.get_allocator()
        self.contexts: tuple[Any, ...] = ()
        self.followed: dict[int, Stream] = {}  # Other streams of the caller's, which must wait for the block's work.
        self.borrowed: list[Array] = []  # Arrays of those streams, whose memory must not be reused until they wait.
        self.exported: list[Array] = []  # JAX's arrays, whose memory must not be reused until the work is done.


class _Open(threading.local):
    def __init__(self) -> None:
        self.blocks: list[_Block] = []


_open = _Open()


class Driver:
    """One GPU, for callers that hold CuPy arrays. Work goes on CuPy's current stream.

    `with driver:` makes the GPU current. When blocks for one GPU nest, the outermost decides the stream. An array of
    another library is ready on that library's current stream, so the block and that stream wait for each other.
    """

    xp: Any = namespace

    def __init__(self, number: int) -> None:
        self.number, self.device = number, cupy.cuda.Device(number)
        processors = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, number)
        self.most_blocks = BLOCKS_PER_PROCESSOR * processors

    def __enter__(self) -> Self:
        blocks = _open.blocks
        if blocks and blocks[-1].driver.number == self.number:
            blocks[-1].depth += 1
            return self
        block = _Block(self, blocks)
        if block.previous != self.number:
            runtime.setDevice(self.number)
        if blocks or type(self) is TorchDriver:  # Otherwise CuPy is as the caller left it.
            stream, allocator = self._caller_contexts(block)
            block.contexts = (stream, allocator) if blocks or stream.ptr != block.cupy_stream.ptr else (allocator,)
            for context in block.contexts:
                context.__enter__()
        blocks.append(block)
        return self

    def __exit__(self, *error: object) -> None:
        block = _open.blocks[-1]
        if block.depth > 1:
            block.depth -= 1
            return
        try:
            if block.followed or block.exported or streams.is_holding():
                self._finish(block)
        finally:
            _open.blocks.pop()
            for context in block.contexts:
                context.__exit__(None, None, None)
            if block.previous != self.number:
                runtime.setDevice(block.previous)

    def is_current(self) -> bool:
        """Is this thread inside a `with` block for this GPU? Asking costs less than opening another."""
        blocks = _open.blocks
        return bool(blocks) and blocks[-1].driver.number == self.number

    def _caller_contexts(self, block: _Block) -> tuple[Any, ...]:
        """What selects the stream and the allocator of this driver's library."""
        return block.cupy_stream, cupy.cuda.using_allocator(block.cupy_allocator)

    def _finish(self, block: _Block) -> None:
        stream = self.stream()
        for theirs in block.followed.values():
            self.order(stream, theirs)
        if block.exported:
            outermost = next(other for other in _open.blocks if other.driver.number == self.number)
            if outermost is block:
                streams.hold(block.exported, stream)
            else:
                outermost.exported += block.exported
        streams.release_held(stream)

    # Kernels and streams

    def kernel(self, source: str, name: str) -> Any:
        return _compile(self.number, source, name)

    def launch(self, kernel: Any, blocks: int, arguments: tuple[Any, ...], shared_bytes: int = 0) -> None:
        """CuPy passes an array as its pointer, None as a null pointer and an int as 64 bits."""
        kernel((blocks,), (BLOCK,), arguments, shared_bytes)

    def sort(self, keys: Array) -> None:
        keys.sort()

    def argsort(self, keys: Array) -> Array:
        return keys.argsort()  # This sort is always stable.

    def stream(self) -> Stream:
        return cupy.cuda.get_current_stream(self.number)

    def stream_identity(self) -> Hashable:
        return streams.identity(cupy.cuda.get_current_stream(self.number))

    def shared_stream(self) -> Stream:
        """The current stream, or what stands for it in other threads."""
        return streams.for_any_thread(self.stream())

    def release_batches(self) -> None:
        """Wait for the kernels that still read JAX's arrays, and let those go."""
        streams.release_held(self.stream(), wait=True)

    def is_capturing(self) -> bool:
        if self.is_current():
            return streams.is_capturing(self.stream())
        with self:
            return self.is_capturing()

    def order(self, first: Stream, then: Stream) -> None:
        """Make the stream `then` wait for the work that is now on `first`. A capture cannot wait for outside work."""
        with self:
            if not any(map(streams.is_capturing, (first, then, self.stream()))):
                then.wait_event(streams.mark(first))

    def wait_for_device(self) -> None:
        self._refuse_in_capture("Reading a result on the host")
        self.device.synchronize()

    def _follow(self, theirs: Stream) -> bool:
        """Order the block's work after `theirs` now, and before it when the block ends. False if it is the block's."""
        ours = self.stream()
        if theirs.ptr == ours.ptr:
            return False
        if streams.is_capturing(theirs) and not streams.is_capturing(ours):
            raise ValueError(
                "One library's stream is being captured in a CUDA graph, but the work goes on another's. "
                "Pass the predictions in the library that captures, or make its stream current in both."
            )
        self.order(theirs, ours)
        _open.blocks[-1].followed[theirs.ptr] = theirs
        return True

    def _refuse_in_capture(self, action: str, advice: str = "") -> None:
        if streams.is_capturing(self.stream()):
            raise ValueError(f"{action} cannot be captured in a CUDA graph. {advice}".strip())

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
        block = _open.blocks[-1]
        if type(block.driver) is TorchDriver and not tensors.is_of_torch(x) and self._follow(block.cupy_stream):
            block.borrowed.append(x)
        return x

    def _borrow_tensor(self, x: Any) -> Array:
        view, block = tensors.as_cupy(x, self.number), _open.blocks[-1]
        if type(block.driver) is not TorchDriver and self._follow(tensors.current_stream(self.number)):
            block.borrowed.append(view)
        return view

    def _borrow_exported(self, x: Any) -> Array:
        """JAX does not show its stream, but DLPack makes ours wait for it."""
        self._refuse_in_capture("Reading a JAX array")
        if x.dtype.kind == "V" and not _is_bfloat16(x):  # These are the 8-bit floats.
            x = x.astype(np.float32)
        _open.blocks[-1].exported.append(view := cupy.from_dlpack(x))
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
        block = _open.blocks[-1]
        if is_own and type(block.driver) is type(self):
            return x
        stream, allocator = self._caller_contexts(block)
        with stream, allocator:
            own = cupy.empty(x.shape, x.dtype)
        self._follow(stream)
        own[...] = x
        return own


class TorchDriver(Driver):
    """Work goes on torch's current stream, and memory comes from torch, so that two pools do not compete."""

    def _caller_contexts(self, block: _Block) -> tuple[Any, ...]:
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
        return jax.numpy.array(jax.dlpack.from_dlpack(x.copy())).block_until_ready()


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
