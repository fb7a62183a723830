"""Ways to hold test data: each is one array library on one backend.

`GPUEVAL_TEST_BACKENDS`, a comma-separated list of names, chooses among them.
"""

import os
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import Backend, locate
from gpueval.backends.cuda.backend import CudaBackend
from gpueval.backends.locate import FINDERS, portable
from gpueval.backends.numpy.backend import NumpyBackend
from tests import device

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

        with np.errstate(all="ignore"):
            array = jax.device_put(values, jax.devices(self.platform)[0])
        return array if np.array_equal(np.asarray(array), values, equal_nan=values.dtype.kind == "f") else values


class JaxSharded(Jax):
    """Divided among several CPU devices along the first axis whose length allows it, or else replicated."""

    def convert(self, values):
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        if isinstance(array := super().convert(values), np.ndarray):
            return array
        ways = [(axis, count) for axis, length in enumerate(array.shape) for count in (4, 3, 2) if length % count == 0]
        axis, count = ways[0] if ways else (None, 3)
        spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, "devices")
        return jax.device_put(array, NamedSharding(Mesh(jax.devices("cpu")[:count], "devices"), spec))


class Cupy(Placement):
    """CuPy arrays on the default stream. Its other methods do what each GPU library spells in its own way."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        if not device.IS_REAL:
            device.check_launches(monkeypatch)

    def convert(self, values):
        import cupy

        if values.dtype == ml_dtypes.bfloat16:
            return cupy.asarray(values.view(np.uint16)).view(values.dtype)
        return cupy.asarray(values)

    def host(self, result):
        return result.get() if hasattr(result, "get") else np.asarray(result)

    def late(self, values):
        """An array that holds zeros until the work that is now queued on the current stream has run."""
        import cupy

        array = self(np.zeros_like(values))
        cupy.cuda.get_current_stream().synchronize()
        array[...] = self(values)
        return array

    def side_stream(self):
        """A context whose work goes on a new stream, which no other stream waits for."""
        import cupy

        return cupy.cuda.Stream(non_blocking=True)

    def gpu(self, number):
        """A context whose new arrays go on that GPU."""
        import cupy

        return cupy.cuda.Device(number)

    def captured(self, work):
        """Record `work` into a CUDA graph, and return the function that replays it on the current stream."""
        with self.side_stream() as stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        return graph.launch


class CupySideStream(Cupy):
    """CuPy on a stream that the default one does not wait for, with small blocks for the unfused passes."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        self.side_stream().use()
        monkeypatch.setattr(CudaBackend, "block_rows", 1000)


class CupyNoPool(Cupy):
    """Each array is an allocation of its own, so that a kernel faults if it overruns one or uses one that was freed."""

    def __init__(self, monkeypatch):
        import cupy

        super().__init__(monkeypatch)
        cupy.cuda.set_allocator(None)


class CupySecondGpu(Cupy):
    """CuPy arrays on a GPU that is not the current one, so that any work outside `with backend:` fails."""

    def convert(self, values):
        with self.gpu(1):
            return super().convert(values)


class TorchCuda(Torch):
    """CUDA tensors, with the methods of `Cupy`."""

    device = "cuda"

    def late(self, values):
        import torch

        ready = TorchCuda.convert(self, np.array(values))
        array = TorchCuda.convert(self, np.zeros_like(values))
        torch.cuda._sleep(1_000_000)
        return array.copy_(ready)

    def side_stream(self):
        import torch

        return torch.cuda.stream(torch.cuda.Stream())

    def gpu(self, number):
        import torch

        return torch.cuda.device(number)

    def captured(self, work):
        import torch

        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            work()
        return graph.replay


class TorchSideStream(TorchCuda):
    """Each array reaches its memory late, on a stream that the default one does not wait for."""

    def __init__(self, monkeypatch):
        import torch

        super().__init__(monkeypatch)
        torch.cuda.set_stream(torch.cuda.Stream())

    def convert(self, values):
        return self.late(values)


class JaxGpu(Jax):
    platform = "gpu"


ON_HOST = {"numpy": Placement, "small-blocks": SmallBlocks, "portable-torch": PortableTorch}
if find_spec("array_api_strict"):
    ON_HOST["strict"] = Strict
ON_GPU = {"cupy": Cupy, "cupy-side-stream": CupySideStream, "cupy-second-gpu": CupySecondGpu}
ON_GPU["cupy-no-pool"] = CupyNoPool
# These need CUDA builds of torch and JAX, so they run only when they are named.
ON_GPU |= {"torch-cuda": TorchCuda, "torch-side-stream": TorchSideStream, "jax-gpu": JaxGpu}
# These share their passes with another placement, so only the tests of inputs and results ask for them.
OTHER_LIBRARIES = {"torch": Torch, "jax": Jax}

# The tests of the kernels run on these as well.
FOR_KERNELS = {}

if chosen := os.environ.get("GPUEVAL_TEST_BACKENDS"):
    known = ON_HOST | ON_GPU | OTHER_LIBRARIES | {"jax-sharded": JaxSharded}
    PLACEMENTS = {name: known[name] for name in chosen.split(",")}
else:
    PLACEMENTS = ON_HOST | {name: ON_GPU[name] for name in ("cupy", "cupy-side-stream")}
    OTHER_LIBRARIES["cupy-second-gpu"] = CupySecondGpu
    FOR_KERNELS["cupy-no-pool"] = CupyNoPool


def as_parameters(placements):
    """The placements as pytest's parameters. Those that need a CUDA device are skipped where there is none."""
    return [
        pytest.param(placement, id=name, marks=[device.required] if name in ON_GPU else [])
        for name, placement in placements.items()
    ]


every_library = pytest.mark.parametrize("place", as_parameters(PLACEMENTS | OTHER_LIBRARIES))
