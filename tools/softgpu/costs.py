"""Count what a piece of work asks of the software device."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tools.softgpu.loading import start

_WARP = 32
# These are the fields of `Counters` in src/common.h, in order.
_COUNTERS = ["launches", "library_calls", "waits", "bytes_downloaded", "bytes_uploaded"]
_COUNTERS += ["warp_instructions", "float64_instructions", "bytes_moved"]


class Cost(NamedTuple):
    launches: int  # Kernels, and calls of libraries such as the sort, each of which counts as one.
    waits: int  # Times that the host waited for work that was not yet done.
    bytes_downloaded: int
    bytes_uploaded: int
    allocations: int  # Requests to CuPy's memory pool.
    scratch_bytes: int  # The most that those requests held at once.
    instructions: int  # PTX instructions, for all 32 threads of each warp that ran one. Libraries' are left out.
    float64_instructions: int  # Those of them that compute or convert in float64.
    bytes_moved: int  # Global memory that kernels read or wrote. Libraries' traffic is left out.


def cost_of(work: Callable[[], object]) -> Cost:
    """Run `work`, with the current device idle before it."""
    import cupy

    class Scratch(cupy.cuda.MemoryHook):
        def __init__(self) -> None:
            self.held: dict[int, int] = {}
            self.allocations = self.most = 0

        def malloc_postprocess(self, *, mem_ptr: int, mem_size: int, **_: int) -> None:
            self.held[mem_ptr] = mem_size
            self.allocations, self.most = self.allocations + 1, max(self.most, sum(self.held.values()))

        def free_postprocess(self, *, mem_ptr: int, **_: int) -> None:
            self.held.pop(mem_ptr, None)

    cupy.cuda.runtime.deviceSynchronize()
    before = _read_counters()
    with Scratch() as scratch:
        work()
    waits = _read_counters()["waits"]
    cupy.cuda.runtime.deviceSynchronize()  # This runs the kernels that are still queued, and is not the work's wait.
    used = {name: count - before[name] for name, count in (_read_counters() | {"waits": waits}).items()}
    return Cost(
        launches=used["launches"] + used["library_calls"],
        waits=used["waits"],
        bytes_downloaded=used["bytes_downloaded"],
        bytes_uploaded=used["bytes_uploaded"],
        allocations=scratch.allocations,
        scratch_bytes=scratch.most,
        instructions=_WARP * used["warp_instructions"],
        float64_instructions=_WARP * used["float64_instructions"],
        bytes_moved=used["bytes_moved"],
    )


def _read_counters() -> dict[str, int]:
    return dict(zip(_COUNTERS, (ctypes.c_uint64 * len(_COUNTERS)).in_dll(start(), "softgpu_counters"), strict=True))


@contextmanager
def not_executing() -> Iterator[None]:
    """Kernels that are launched in this block do nothing, so that its time is the host's alone."""
    start().softgpu_set_executing(0)
    try:
        yield
    finally:
        start().softgpu_set_executing(1)
