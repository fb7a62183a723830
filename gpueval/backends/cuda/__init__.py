"""The backend for CuPy, torch and JAX arrays on an NVIDIA GPU. docs/cuda.md is its map."""

from gpueval.backends.cuda.backend import CudaBackend


def cuda_backend(library: str, device: int) -> CudaBackend:
    """The backend for arrays of `library`, which is "cupy", "torch" or "jax", on the GPU numbered `device`."""
    from gpueval.backends.cuda.driver import DRIVERS

    return CudaBackend(DRIVERS[library](device))
