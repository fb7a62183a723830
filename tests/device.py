"""The CUDA device that the tests run on: the software one, unless GPUEVAL_TEST_DEVICE is "real"."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tools import softgpu

ROOT = Path(__file__).parents[1]
IS_REAL = os.environ.get("GPUEVAL_TEST_DEVICE") == "real"
MISSING = None if IS_REAL else softgpu.obstacle()
MOST_PARAMETER_BYTES = 4096  # This is the limit under CUDA 12.0, and below compute capability 7.0.

required = pytest.mark.skipif(bool(MISSING), reason=str(MISSING))
software_required = pytest.mark.skipif(IS_REAL or bool(MISSING), reason=MISSING or "this is about the software device")
real_required = pytest.mark.skipif(not IS_REAL, reason="this needs a real GPU")


def _count():
    if not IS_REAL:
        return 0 if MISSING else 2
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


two_required = pytest.mark.skipif(_count() < 2, reason=MISSING or "this needs two GPUs")


def start(*, for_torch=False):
    if IS_REAL or MISSING:
        return
    softgpu.start()
    if for_torch:
        from tools.softgpu import torch_kernels

        torch_kernels.install()
    else:
        # Trainers would choose the device if torch were a CUDA build. Torch reads these, and the device ignores them.
        os.environ.update(CUDA_VISIBLE_DEVICES="", PYTORCH_NVML_BASED_CUDA_CHECK="1")


def run_alone(function, *, for_torch=False, **environment):
    """Call a function of a test module in a new process, which has not touched the device."""
    code = f"import tests.device as d; d.start(for_torch={for_torch}); import {function.__module__} as t; "
    command = [sys.executable, "-c", f"{code}t.{function.__name__}()"]
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)


def check_launches(monkeypatch):
    """Hold each launch to its kernel's signature. A driver cannot: it reads each parameter's bytes from a pointer."""
    from gpueval.backends.cuda.driver import Driver

    def launch(driver, kernel, blocks, arguments, shared_bytes=0, unchecked=Driver.launch):
        sizes = [argument.nbytes if isinstance(argument, np.generic) else 8 for argument in arguments]
        assert sizes == softgpu.parameter_sizes(kernel.ptr), "the arguments are not of the parameters' sizes"
        assert sum(sizes) <= MOST_PARAMETER_BYTES, "the parameters are too large"
        unchecked(driver, kernel, blocks, arguments, shared_bytes)

    monkeypatch.setattr(Driver, "launch", launch)


def settle():
    """Go back to the default streams and pool, and run what a test left queued, so that a fault fails that test."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.set_stream(torch.cuda.default_stream())
    if (cupy := sys.modules.get("cupy")) and not MISSING:
        cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)
        for number in range(cupy.cuda.runtime.getDeviceCount()):
            with cupy.cuda.Device(number) as gpu:
                cupy.cuda.Stream.null.use()
                gpu.synchronize()
