import pytest

from tests.placements import FOR_KERNELS, ON_GPU, PLACEMENTS, as_parameters


def _chosen(names):
    return as_parameters({name: placement for name, placement in PLACEMENTS.items() if name in names})


@pytest.fixture(params=_chosen(ON_GPU) + as_parameters(FOR_KERNELS))
def cuda(request, monkeypatch):
    """As the `on` fixture, for the CUDA backend alone."""
    return request.param(monkeypatch)


@pytest.fixture(params=_chosen(["cupy", "torch-cuda"]))
def caller(request, monkeypatch):
    """As `cuda`, for a test that chooses its own streams, GPUs and graphs through the placement's methods."""
    return request.param(monkeypatch)


@pytest.fixture(params=_chosen(["torch-cuda"]))
def on_torch(request, monkeypatch):
    """As `on_cupy`, for CUDA tensors. Its tests are skipped unless that placement has been named."""
    return request.param(monkeypatch)
