"""Views of other libraries' host arrays as NumPy arrays, and back."""

import sys
from typing import Any

import array_api_compat
import numpy as np


def to_numpy(x: Any) -> np.ndarray:
    """Any library's array on the host: a view if it is there already."""
    if (torch := sys.modules.get("torch")) and isinstance(x, torch.Tensor):
        return _torch_to_numpy(torch, x)
    if isinstance(x, (np.ndarray, np.generic, int, float)):
        return np.asarray(x)
    if array_api_compat.is_cupy_array(x):
        return x.get()
    if array_api_compat.is_jax_array(x):
        return np.asarray(x)
    default_device = x.__array_namespace__().__array_namespace_info__().default_device()
    return np.from_dlpack(x.to_device(default_device), device="cpu")


def _torch_to_numpy(torch: Any, tensor: Any) -> np.ndarray:
    dtype = tensor.dtype
    if dtype is torch.bfloat16:
        import ml_dtypes

        return tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    if dtype.is_floating_point and dtype.itemsize == 1:
        tensor = tensor.float()
    return tensor.numpy(force=True) if tensor.requires_grad or not tensor.is_cpu else tensor.numpy()


def numpy_to_torch(x: np.ndarray, device: Any) -> Any:
    """`x` as a tensor, unless the device cannot hold its dtype."""
    if x.dtype.kind not in "biuf" or (device.type == "mps" and x.dtype == np.float64):
        return x
    return sys.modules["torch"].from_numpy(x if min(x.strides, default=0) >= 0 else x.copy()).to(device)


def numpy_to_jax(x: np.ndarray, device: Any) -> Any:
    """`x` as a JAX array, unless JAX would narrow it to 32 bits."""
    jax = sys.modules["jax"]
    if x.dtype.kind not in "biuf" or jax.dtypes.canonicalize_dtype(x.dtype) != x.dtype:
        return x
    return jax.device_put(x, device)
