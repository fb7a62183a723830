"""Ways to hold test data: each is one array library on one backend.

`GPUEVAL_TEST_BACKENDS`, a comma-separated list of names, chooses among them.
"""

import os
from importlib.util import find_spec

import array_api_compat
import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import Backend, locate
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.locate import FINDERS, portable
from gpueval.backends.numpy.backend import NumpyBackend
from tests.backends.cuda.emulator.arrays import Blocks, DeviceArray
from tests.backends.cuda.emulator.driver import HostDriver, HostTorchDriver

DTYPE_NAMES = {"bfloat16": ml_dtypes.bfloat16}


class Placement:
    """NumPy arrays. Subclasses override `convert` and `host`."""

    def __init__(self, monkeypatch):
        self.monkeypatch = monkeypatch

    def __call__(self, values, dtype=None):
        if values is None:
            return None
        values = np.array(values, DTYPE_NAMES.get(dtype, dtype))
        return values if values.dtype.kind in "OUS" else self.convert(values)

    def convert(self, values):
        return values

    def host(self, result):
        """A result as a NumPy array."""
        return np.asarray(result)

    @property
    def backend(self):
        return locate(self([0.0]))


class SmallBlocks(Placement):
    """NumPy with blocks so small that ties cross them and the threads run."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        monkeypatch.setattr(NumpyBackend, "block_rows", 16)
        monkeypatch.setattr(NumpyBackend, "block_values", 64)
        monkeypatch.setattr("gpueval.backends.numpy.sorting._LEAST_TO_SHARE", 32)
        monkeypatch.setattr("gpueval.backends.numpy.sorting._LEAST_TO_PACK", 4)
        monkeypatch.setattr("gpueval.backends.numpy.ops._MANY_ROWS", 2)
        monkeypatch.setenv("GPUEVAL_NUM_THREADS", "3")


class Torch(Placement):
    device = "cpu"

    def convert(self, values):
        import torch

        if values.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16).to(self.device)
        return torch.from_numpy(values).to(self.device)

    def host(self, result):
        return result.cpu().numpy() if hasattr(result, "cpu") else np.asarray(result)


class PortableTorch(Torch):
    """CPU tensors sent down the path that a CUDA tensor takes without CuPy."""

    def __init__(self, monkeypatch):
        import torch
        from array_api_compat import torch as xp

        super().__init__(monkeypatch)
        monkeypatch.setitem(FINDERS, torch.Tensor, lambda tensor: portable(xp, tensor.device))
        monkeypatch.setattr(Backend, "block_rows", 100)


class Strict(Placement):
    """array-api-strict on a device that refuses to be read as a NumPy array."""

    def convert(self, values):
        import array_api_strict as xp

        if values.dtype.kind in "fV" and values.itemsize == 2:
            values = values.astype(np.float32)
        return xp.asarray(values, device=xp.Device("device1"))

    def host(self, result):
        import array_api_strict as xp

        return np.asarray(result.to_device(xp.Device("CPU_DEVICE")) if hasattr(result, "_array") else result)


class Jax(Placement):
    """JAX in its default 32-bit mode. Values that it would narrow stay NumPy arrays."""

    platform = "cpu"

    def convert(self, values):
        import jax

        with np.errstate(over="ignore"):
            array = jax.device_put(values, jax.devices(self.platform)[0])
        return array if np.array_equal(np.asarray(array), values, equal_nan=values.dtype.kind == "f") else values


class CudaOnHost(Placement):
    """The CUDA backend, with its kernels run by `tests.backends.cuda.emulator`."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        is_cupy_array = array_api_compat.is_cupy_array
        monkeypatch.setattr(array_api_compat, "is_cupy_array", lambda x: type(x) is DeviceArray or is_cupy_array(x))
        monkeypatch.setattr(CudaBackend, "block_rows", 1000)

    def convert(self, values):
        return DeviceArray(values)

    def host(self, result):
        return result.memory if isinstance(result, DeviceArray) else np.asarray(result)


class CudaOnHostTorch(Torch):
    """As `CudaOnHost`, for a caller who holds tensors. All device work must be inside `with backend:`."""

    def __init__(self, monkeypatch):
        import torch

        super().__init__(monkeypatch)
        monkeypatch.setitem(FINDERS, torch.Tensor, lambda tensor: EMULATED_FOR_TORCH)
        monkeypatch.setattr(Blocks, "required", True)


EMULATED, EMULATED_FOR_TORCH = CudaBackend(HostDriver()), CudaBackend(HostTorchDriver())
FINDERS[DeviceArray] = lambda array: EMULATED


class Cupy(Placement):
    def convert(self, values):
        import cupy

        if values.dtype == ml_dtypes.bfloat16:
            return cupy.asarray(values.view(np.uint16)).view(values.dtype)
        return cupy.asarray(values)

    def host(self, result):
        return result.get() if hasattr(result, "get") else np.asarray(result)


class TorchCuda(Torch):
    device = "cuda"


class TorchSideStream(TorchCuda):
    """Each array reaches its memory late, on a stream that the default one does not wait for."""

    def __init__(self, monkeypatch):
        import torch

        super().__init__(monkeypatch)
        torch.cuda.set_stream(torch.cuda.Stream())

    def convert(self, values):
        import torch

        ready = super().convert(values)
        late = torch.zeros_like(ready)
        torch.cuda._sleep(1_000_000)
        return late.copy_(ready)


class CupySideStream(Cupy):
    def __init__(self, monkeypatch):
        import cupy

        super().__init__(monkeypatch)
        cupy.cuda.Stream(non_blocking=True).use()


class JaxGpu(Jax):
    platform = "gpu"


PLACEMENTS = {
    "numpy": Placement,
    "small-blocks": SmallBlocks,
    "portable-torch": PortableTorch,
    "cuda-on-host": CudaOnHost,
}
if find_spec("array_api_strict"):
    PLACEMENTS["strict"] = Strict
# These share their passes with one of the above, so only the tests of inputs and results ask for them.
HOST_LIBRARIES = {"torch": Torch, "jax": Jax, "cuda-on-host-torch": CudaOnHostTorch}
# These need a GPU, and run only when they are named. A side stream stays current after its test.
ON_GPU = {"cupy": Cupy, "torch-cuda": TorchCuda, "jax-gpu": JaxGpu}
ON_GPU |= {"cupy-side-stream": CupySideStream, "torch-side-stream": TorchSideStream}

if chosen := os.environ.get("GPUEVAL_TEST_BACKENDS"):
    PLACEMENTS = {name: (PLACEMENTS | HOST_LIBRARIES | ON_GPU)[name] for name in chosen.split(",")}

every_library = pytest.mark.parametrize(
    "place", (PLACEMENTS | HOST_LIBRARIES).values(), ids=list(PLACEMENTS | HOST_LIBRARIES)
)
