"""Compile a kernel's text twice: with g++ to run it, and with NVRTC to know that a GPU would take it.

Builds are kept in build/cuda-on-host, under a hash of all that went into them.
"""

import ctypes
import hashlib
import os
import re
import subprocess
import threading
from functools import cache
from pathlib import Path

from gpueval.backends.cuda.sources import COMPILE_OPTIONS

HERE = Path(__file__).parent
BUILDS = HERE.parents[3] / "build" / "cuda-on-host"
SANITIZERS = {
    "": [],
    "address": ["-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all", "-lubsan"],
    "thread": ["-g1", "-fsanitize=thread"],
}
SANITIZER = os.environ.get("GPUEVAL_TEST_SANITIZER", "")

# A conversion or a comparison that takes a float32 subnormal for zero. The float64 functions of CUDA's math library
# compare the upper halves of doubles as float32, so comparisons are found in the source instead.
FLUSHING_CONVERSION = re.compile(r"cvt(\.\w+)?\.ftz\.(f64\.f32|f32\.f64)")
FLOAT32_IN_SOURCE = re.compile(r"^[^/\n]*(\bfloat\b|\b\d+\.\d*f\b)", re.MULTILINE)


def nvrtc(source, architecture):
    """PTX for "compute_90" and the like, machine code for "sm_90": with the options that CuPy would use."""
    from cuda.bindings import nvrtc

    options = [option.encode() for option in (*COMPILE_OPTIONS, "-ftz=true", f"-arch={architecture}")]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])

    def fetch(what):
        buffer = b" " * getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer

    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, fetch("ProgramLog").decode()
        return fetch("CUBIN") if architecture.startswith("sm") else fetch("PTX").decode()
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def check_for_gpu(source):
    ptx = nvrtc(source, "compute_90")
    flushes = FLUSHING_CONVERSION.search(ptx) and "tanh(" not in source  # CUDA's tanh starts from a float32 estimate
    assert not flushes and not FLOAT32_IN_SOURCE.search(source), "float32 subnormals would be flushed"


def _build(text, flags, first=lambda: None):
    """A shared library. `first` runs before it is built, and not when it is found."""
    command = [
        "g++",
        "-x",
        "c++",
        "-",
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-pipe",
        "-fno-exceptions",
        "-ffp-contract=off",
        *flags,
    ]
    path = BUILDS / (hashlib.sha256(repr((text, command, COMPILE_OPTIONS)).encode()).hexdigest()[:24] + ".so")
    if not path.exists():
        first()
        BUILDS.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")  # others may build it too
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        built = subprocess.run(
            [*command, "-o", unfinished], input=text, text=True, capture_output=True, env=environment
        )
        assert built.returncode == 0, built.stderr
        unfinished.replace(path)
    return path


@cache
def scheduler():
    defines = {"": [], "address": ["-DWITH_ASAN"], "thread": ["-DWITH_TSAN"]}[SANITIZER]
    path = _build((HERE / "scheduler.cpp").read_text(), ["-O2", "-U_FORTIFY_SOURCE", *defines])
    library = ctypes.PyDLL(path, ctypes.RTLD_GLOBAL)  # keeps the GIL, so launches from several threads take turns
    library.launch.argtypes = [ctypes.c_void_p, ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_bool]
    library.launch.restype = ctypes.c_bool
    return library


def load_kernel(source, name):
    scheduler()
    text = "\n".join([(HERE / "cuda.h").read_text(), source, f"EXPORT_KERNEL({name})"])
    # Python has loaded the C and math libraries already, and linking to them would double the time of a build.
    flags = ["-O0", "-nostdlib", "-fno-gnu-unique", "-fno-threadsafe-statics", "-Wl,-Bsymbolic", *SANITIZERS[SANITIZER]]
    return ctypes.PyDLL(_build(text, flags, first=lambda: SANITIZER or check_for_gpu(source)))
