import threading
from collections import defaultdict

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


@pytest.fixture
def forgetful_streams(on_cupy, monkeypatch):
    """As in CuPy 14.1 and 14.2, the end of `with stream:` goes back to the enclosing block's, whatever `use` chose."""
    from cupy import cuda

    stacks = defaultdict(lambda: [cuda.Stream.null])

    def stack():
        return stacks[threading.current_thread(), cuda.runtime.getDevice()]

    def enter(stream):
        stack().append(stream)
        return stream.use()

    def leave(stream, *error):
        stack().pop()
        stack()[-1].use()

    monkeypatch.setattr(cuda.Stream, "__enter__", enter)
    monkeypatch.setattr(cuda.Stream, "__exit__", leave)
