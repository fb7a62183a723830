"""Put the software device in the place of CUDA, in this process."""

import ctypes
import os
import platform
import sys
from functools import cache
from importlib.metadata import distributions

from tools.softgpu.build import CACHE, DRIVER, PROCESSOR_FLAGS, RUNTIME, built

_OLDEST_CUPY = (14, 3)  # Earlier wheels have NVIDIA's runtime linked in, so it cannot be replaced.


def obstacle() -> str | None:
    """Why the device cannot run here, or None if it can."""
    if sys.platform != "linux" or platform.machine() not in PROCESSOR_FLAGS:
        return "the software device needs Linux on x86-64 or 64-bit Arm"
    releases = [tuple(map(int, wheel.version.split(".")[:2])) for wheel in distributions(name="cupy-cuda13x")]
    if not releases or releases[0] < _OLDEST_CUPY:
        return "the software device needs cupy-cuda13x {}.{} or later".format(*_OLDEST_CUPY)
    return None


@cache
def start() -> ctypes.CDLL:
    """Load the device, and return its library. Call this before importing CuPy or torch."""
    if reason := obstacle():
        raise RuntimeError(f"Cannot start: {reason}.")
    if "cupy" in sys.modules:
        raise RuntimeError("Start the software device before importing CuPy.")
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ["CUPY_CACHE_DIR"] = str(CACHE / "kernels")
    # A library that is loaded later finds these by their names, and prefers their symbols to its own.
    folder = built()
    library = ctypes.CDLL(str(folder / RUNTIME), ctypes.RTLD_GLOBAL)
    ctypes.CDLL(str(folder / DRIVER), ctypes.RTLD_GLOBAL)
    _redirect_bindings(library)
    return library


def _redirect_bindings(library: ctypes.CDLL) -> None:
    """CuPy calls CUDA through two tables in cuda.bindings, which has a runtime of its own. Point them at ours."""
    from cuda.bindings import cydriver, cyruntime

    set_pointer = ctypes.PyDLL(None).PyCapsule_SetPointer
    set_pointer.argtypes = ctypes.py_object, ctypes.c_void_p
    for name, capsule in (cyruntime.__pyx_capi__ | cydriver.__pyx_capi__).items():
        if hasattr(library, name):
            set_pointer(capsule, getattr(library, name))
