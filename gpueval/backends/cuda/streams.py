"""Order work between streams, and keep other libraries' arrays alive while a stream may still read them."""

import os
import threading
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import cupy
from cupy.cuda import runtime

from gpueval.backends.rows import Array

Stream = Any  # A `cupy.cuda.Stream`.

# These pointers mean another stream in each thread. The null pointer does so only if CuPy has been told to.
_PER_THREAD = {runtime.streamPerThread}
if os.environ.get("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "0") != "0":
    _PER_THREAD.add(0)

_held: list[tuple[cupy.cuda.Event, list[Array]]] = []
_held_lock = threading.RLock()  # A finalizer may open a block of its own at any point.


class _Handle:
    def __init__(self, pointer: int) -> None:
        self.pointer = pointer

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.pointer


@lru_cache(maxsize=256)
def external_stream(gpu: int, pointer: int) -> Stream:
    """Another library's stream on that GPU."""
    return cupy.cuda.Stream.from_external(_Handle(pointer))


def identity(stream: Stream) -> Hashable:
    """A value that is equal, across threads, only for one and the same stream."""
    return threading.current_thread() if stream.ptr in _PER_THREAD else stream.ptr


def for_any_thread(stream: Stream) -> Stream:
    """What any thread can order work with. The legacy default stream and the per-thread ones wait for each other."""
    return cupy.cuda.Stream.null if stream.ptr in _PER_THREAD else stream


def is_capturing(stream: Stream) -> bool:
    return stream.ptr != 0 and stream.is_capturing()  # The default stream cannot capture, and may not be asked.


def mark(stream: Stream) -> cupy.cuda.Event:
    """An event that follows the work now on `stream`, which is of the current GPU."""
    return stream.record(cupy.cuda.Event(disable_timing=True))


def hold(arrays: list[Array], stream: Stream) -> None:
    """Keep `arrays` until the work that is now on `stream` is done. JAX would reuse their memory at once."""
    if not stream.done:
        with _held_lock:
            _held.append((mark(stream), arrays))


def is_holding() -> bool:
    return bool(_held)


def release_held(stream: Stream, *, wait: bool = False) -> None:
    """Let go of the arrays whose work is done, or with `wait`, of all. `stream` is the current one."""
    if _held and not is_capturing(stream):  # Asking about an event would spoil a capture.
        with _held_lock:
            for event, _ in _held if wait else ():
                event.synchronize()
            _held[:] = [entry for entry in _held if not entry[0].done]
