"""The fixtures that put test data on every backend and count what it costs a GPU, and the folder of reference data."""

import os
from pathlib import Path

import pytest

from gpueval.backends.cuda.sources import BLOCKS_PER_PROCESSOR
from tests import device
from tests.placements import PLACEMENTS, Cupy, TorchCuda, as_parameters
from tools import softgpu


def pytest_configure():
    os.environ["JAX_NUM_CPU_DEVICES"] = "4"
    device.start(for_torch=any(issubclass(placement, TorchCuda) for placement in PLACEMENTS.values()))


def pytest_terminal_summary(terminalreporter):
    if device.MISSING:
        terminalreporter.write_line(f"Every test of the CUDA backend was skipped: {device.MISSING}.", yellow=True)


@pytest.fixture(autouse=True)
def _idle_device():
    yield
    device.settle()


@pytest.fixture(params=as_parameters(PLACEMENTS))
def on(request, monkeypatch):
    """`on(values, dtype=None)` makes an array of one library on one backend; see `tests.placements`."""
    return request.param(monkeypatch)


@pytest.fixture(params=as_parameters({"cupy": Cupy}))
def on_cupy(request, monkeypatch):
    """As `on`, for CuPy arrays on the default stream alone."""
    return request.param(monkeypatch)


@pytest.fixture
def cost_of(on_cupy, monkeypatch):
    """`cost_of(work)` calls `work` and returns its `softgpu.Cost`, on a device with 16 processors."""
    if device.IS_REAL:
        pytest.skip("only the software device counts its work")
    monkeypatch.setattr(on_cupy.backend.driver, "most_blocks", 16 * BLOCKS_PER_PROCESSOR)
    return softgpu.cost_of


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("GPUEVAL_REFERENCE_DATA"):
        pytest.skip("GPUEVAL_REFERENCE_DATA does not name a folder of reference data")
    return Path(os.environ["GPUEVAL_REFERENCE_DATA"])
