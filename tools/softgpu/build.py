"""Compile the software device into one library that stands in for both the CUDA runtime and the CUDA driver."""

import hashlib
import os
import platform
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SOURCES = Path(__file__).parent / "src"
CACHE = Path(os.environ.get("SOFTGPU_CACHE") or Path.home() / ".cache" / "softgpu")
RUNTIME, DRIVER = "libcudart.so.13", "libcuda.so.1"
PROCESSOR_FLAGS = {"x86_64": ["-march=x86-64-v3"], "aarch64": []}

_FLAGS = ["-std=c++20", "-O2", "-ftree-vectorize", "-fPIC", "-fvisibility=hidden"]
# The interpreter sets the processor's rounding mode, wraps integers, and reads one register as many types.
_FLAGS += ["-ffp-contract=off", "-frounding-math", "-fno-math-errno", "-fwrapv", "-fno-strict-aliasing"]

# CUDA's headers include this file, which comes only with its compiler.
_HOST_DEFINES = """
#define __host__
#define __device__
#define __device_builtin__
#define __cudart_builtin__
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__ __align__
"""


def built() -> Path:
    """The folder of the libraries. They are compiled only if the cache does not have them for today's source."""
    inputs = [Path(__file__), *sorted(SOURCES.rglob("*.*")), _cuda_wheel() / "include/driver_types.h"]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    folder = CACHE / f"{platform.machine()}-{digest[:16]}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            libraries = compile_libraries(Path(work), os.environ.get("CXX", "g++"), platform.machine())
            with suppress(OSError):  # Another process has finished the same build first.
                libraries.rename(folder)
    return folder


def compile_libraries(work: Path, compiler: str, processor: str) -> Path:
    """Compile in the empty folder `work`, and return the folder in it that holds the two libraries."""

    def run(*arguments: str | Path) -> None:
        subprocess.run([compiler, *arguments], cwd=work, check=True)

    headers = _cuda_wheel() / "include"
    (work / "crt").mkdir()
    (work / "crt/host_defines.h").write_text(_HOST_DEFINES)
    (work / "unsupported.cpp").write_text(_unsupported_calls())
    version = re.findall(r"#define CUDA_VERSION (\d+)", (headers / "cuda.h").read_text())[0]
    flags = [
        *_FLAGS,
        *PROCESSOR_FLAGS[processor],
        "-I.",
        f"-I{SOURCES}",
        f"-isystem{headers}",
        f"-DCUDA_VERSION={version}",
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = {f"{number}.o": source for number, source in enumerate(SOURCES.rglob("*.cpp"))}
        list(pool.map(lambda name: run(*flags, "-c", objects[name], "-o", name), objects))

    (libraries := work / "lib").mkdir()
    link = f"-Wl,-soname,{RUNTIME},--default-symver,-Bsymbolic"
    run("-shared", "-fPIC", *objects, "unsupported.cpp", link, "-o", libraries / RUNTIME)
    # The driver's library is empty, since a symbol is also found in the library that it depends on.
    link = f"-Wl,-soname,{DRIVER},-rpath,$ORIGIN,--no-as-needed"
    run("-shared", link, libraries / RUNTIME, "-o", libraries / DRIVER)
    return libraries


def _cuda_wheel() -> Path:
    """NVIDIA's runtime wheel, which CuPy needs too. CUDA's types and the names of its calls come from there."""
    import nvidia.cu13

    return Path(next(iter(nvidia.cu13.__path__)))


def _unsupported_calls() -> str:
    """C++ that gives every call of the runtime and the driver a weak definition, which fails and prints its name."""
    list_symbols = ["nm", "-D", "--defined-only", "--without-symbol-versions", _cuda_wheel() / "lib" / RUNTIME]
    names = re.findall(r" T (\w+)", subprocess.check_output(list_symbols, text=True))
    names += re.findall(r"CUresult CUDAAPI (cu\w+)", (_cuda_wheel() / "include/cuda.h").read_text())
    definitions = [
        f'__attribute__((weak)) int {name}() {{ return softgpu_unsupported("{name}"); }}' for name in {*names}
    ]
    return "\n".join(['extern "C" {', "int softgpu_unsupported(const char*);", *definitions, "}"])
