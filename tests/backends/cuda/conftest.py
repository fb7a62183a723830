import pytest

from tests.placements import ON_GPU, PLACEMENTS, CudaOnHost

CUDA_PLACEMENTS = [name for name in PLACEMENTS if name == "cuda-on-host" or name in ON_GPU]


@pytest.fixture(params=CUDA_PLACEMENTS)
def cuda(request, monkeypatch):
    """As the `on` fixture, for the CUDA backend alone: emulated, or on a GPU."""
    return PLACEMENTS[request.param](monkeypatch)


@pytest.fixture
def emulated(monkeypatch):
    if "cuda-on-host" not in PLACEMENTS:
        pytest.skip("the cuda-on-host backend is not selected")
    return CudaOnHost(monkeypatch)
