"""Other libraries' arrays as plain memory and as NumPy arrays, and back."""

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


def is_8_bit_float(dtype: np.dtype) -> bool:
    """These are ml_dtypes' types, most of which NumPy does not know to be floats."""
    return dtype.itemsize == 1 and dtype.kind in "fV"


def plain_tensor(tensor: Any) -> Any:
    """A tensor whose values are just what its memory holds, with no autograd graph. Refuses one that has no values."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor:
        tensor = _unwrapped(torch, tensor)
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor.is_nested or not _has_memory(tensor):
        raise ValueError(_why_unreadable(torch, tensor))
    if tensor.is_quantized:
        return tensor.dequantize()
    return tensor.resolve_conj().resolve_neg() if tensor.is_neg() or tensor.is_conj() else tensor


def _unwrapped(torch: Any, tensor: Any) -> Any:
    """A subclass that only adds methods has plain memory. One that takes over torch's operators may hold anything."""
    kind = type(tensor)
    if kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__:
        return tensor.as_subclass(torch.Tensor)
    if kind.__name__ == "AsyncCollectiveTensor":
        return plain_tensor(tensor.trigger_wait())
    if kind.__name__ != "DTensor":
        raise ValueError(f"A {kind.__name__} does not hold its values in plain memory. Convert it to a torch.Tensor.")
    if not all(placement.is_replicate() for placement in tensor.placements):
        raise ValueError(
            f"This rank holds only a part of a DTensor with the placements {tensor.placements}. Pass .full_tensor() "
            "on every rank; or, if it is split by rows, pass .to_local() to an Evaluator that has sync=True."
        )
    return plain_tensor(tensor.to_local())


def _has_memory(tensor: Any) -> bool:
    try:
        return tensor.data_ptr() != 0 or not tensor.numel()
    except RuntimeError:
        return False


def _why_unreadable(torch: Any, tensor: Any) -> str:
    if tensor.is_nested:
        return "A nested tensor is not rectangular. Pad it and pass a mask, or join its rows."
    if tensor.layout is not torch.strided:  # Its dense form may be far too large for memory.
        return f"A tensor with the layout {tensor.layout} is not dense. Call .to_dense(), or pass a SciPy matrix."
    return (
        "This tensor has no values in memory: it is a meta tensor, its storage was freed, or it belongs to a "
        "transform such as torch.vmap or torch.func.grad. Call gpueval outside any transform."
    )


def _torch_to_numpy(torch: Any, tensor: Any) -> np.ndarray:
    if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.dtype is not torch.bfloat16:
        try:  # Torch itself refuses nearly all that is not plain, and does so sooner than it can be asked.
            if tensor.data_ptr():
                return (tensor.detach() if tensor.requires_grad else tensor).numpy()
        except (RuntimeError, TypeError):
            pass
    tensor = plain_tensor(tensor)
    dtype = tensor.dtype
    if dtype is torch.bfloat16:
        import ml_dtypes

        return tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    if dtype.is_floating_point and dtype.itemsize == 1:
        tensor = tensor.float()
    return tensor.numpy(force=True)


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
