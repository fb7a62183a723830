"""Let a task reuse its temporaries' memory.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_ set. glibc then stops adapting: it maps and unmaps every array over
128 kB, and a pass in cache-sized blocks spends as long on page faults as on its work.
"""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_TRIM, _MMAP = -1, -3  # glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
_DURING = {_TRIM: 32 << 20, _MMAP: 2 << 20}  # results are larger, so spilling one still gives its memory back
_DEFAULT_MMAP = 128 << 10
_FIRST_ENVIRONMENT = Path("/proc/self/environ")
_lock, _tasks = threading.Lock(), 0


@cache
def _trim_threshold() -> int | None:
    """What this process was started with. `os.environ` will not do: starting a cluster changes the client's too."""
    if platform.libc_ver()[0] != "glibc" or not _FIRST_ENVIRONMENT.exists():
        return None
    settings = dict(entry.partition(b"=")[::2] for entry in _FIRST_ENVIRONMENT.read_bytes().split(b"\0"))
    trim = settings.get(b"MALLOC_TRIM_THRESHOLD_", b"")
    return int(trim) if trim.isdigit() and b"MALLOC_MMAP_THRESHOLD_" not in settings else None


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Raise the thresholds while any of our tasks runs, and then put the worker's own back."""
    if (trim := _trim_threshold()) is None:
        yield
        return
    _count(+1, trim)
    try:
        yield
    finally:
        _count(-1, trim)


def _count(change: int, trim: int) -> None:
    global _tasks
    with _lock:
        _tasks += change
        for parameter, value in (_DURING if _tasks else {_TRIM: trim, _MMAP: _DEFAULT_MMAP}).items():
            ctypes.CDLL(None).mallopt(parameter, min(value, 2**31 - 1))
