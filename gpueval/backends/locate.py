"""Choose the backend from where the caller's arrays are."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, cast

import array_api_compat
import numpy as np

from gpueval.backends.interop import numpy_to_jax, numpy_to_torch
from gpueval.backends.numpy.backend import NumpyBackend
from gpueval.backends.portable.backend import Backend
from gpueval.backends.sharded.backend import ShardedBackend
from gpueval.checks import warn

HOST = NumpyBackend()
_OLDEST_CUPY = (14, 1)  # Before it, a sort that runs out of memory returns wrong data, and so does a very long cumsum.

# For each type of argument seen, how to find the backend of one of its values; None for plain host data.
FINDERS: dict[type, Callable[[Any], Backend] | None] = {np.ndarray: None, type(None): None}


def locate(*arguments: Any) -> Backend:
    """The backend for a call. Devices outrank the host, and several outrank one; otherwise the first array decides."""
    chosen: Backend = HOST
    for argument in arguments:
        kind = type(argument)
        finder = FINDERS[kind] if kind in FINDERS else finder_of(argument)  # which spares most calls
        if finder is None or (found := finder(argument)) is chosen:
            continue
        if chosen is HOST or _rank(found) > _rank(chosen):
            chosen = found
        elif found.place != chosen.place and _rank(found) == _rank(chosen) == (True, False):
            raise ValueError(f"The arrays are on two different devices, {chosen.place} and {found.place}.")
    return chosen


def _rank(backend: Backend | ShardedBackend) -> tuple[bool, bool]:
    """Whether the backend works outside host memory, and whether on several devices."""
    if isinstance(backend, ShardedBackend):
        return backend.home.place != HOST.place, True
    return backend.place != HOST.place, False


def finder_of(argument: Any) -> Callable[[Any], Backend] | None:
    kind = type(argument)
    return FINDERS[kind] if kind in FINDERS else FINDERS.setdefault(kind, _new_finder(argument))


def _new_finder(argument: Any) -> Callable[[Any], Backend] | None:
    if hasattr(argument, "__dask_graph__"):
        return unless_lazy
    if array_api_compat.is_torch_array(argument):
        return lambda tensor: _for_torch(tensor.device)
    if array_api_compat.is_cupy_array(argument):
        return _for_cupy
    if "jax" in sys.modules and isinstance(argument, sys.modules["jax"].core.Tracer):
        return _refuse_tracer
    if array_api_compat.is_jax_array(argument):
        return _for_jax
    if hasattr(argument, "__array_namespace__") and not isinstance(argument, (np.ndarray, np.generic)):
        return lambda array: portable(array_api_compat.array_namespace(array), array.device)
    return None


def _refuse_tracer(tracer: object) -> Backend:
    raise ValueError(
        "This needs concrete values: call it outside jax.jit, jax.grad and jax.vmap. "
        "Inside them, use gpueval.integrations.jax.MetricState."
    )


def unless_lazy(collection: Any) -> Backend:
    if collection.__dask_graph__() is not None:  # None is an xarray that is in memory
        raise ValueError(
            "A Dask collection would have to be gathered onto this machine. "
            "Use gpueval.integrations.dask.evaluate, or call .compute() on it first."
        )
    return HOST


@cache
def portable(xp: Any, device: Any) -> Backend:
    if not {"float64", "int64"} <= xp.__array_namespace_info__().dtypes(device=device).keys():
        return HOST
    return Backend(xp, device)


@cache
def _has_cupy() -> bool:
    """Is there a CuPy that the CUDA backend can use?"""
    if not find_spec("cupy"):
        return False
    import cupy

    return tuple(map(int, cupy.__version__.split(".")[:2])) >= _OLDEST_CUPY


def _for_cupy(array: Any) -> Backend:
    if not _has_cupy():
        needed = ".".join(map(str, _OLDEST_CUPY))
        raise ValueError(f"CuPy arrays need CuPy {needed} or later, but this is {sys.modules['cupy'].__version__}.")
    return _cuda("cupy", array.device.id)


@cache
def _for_torch(device: Any) -> Backend:
    if device.type in ("cpu", "mps"):  # MPS has no float64
        return NumpyBackend(partial(numpy_to_torch, device=device))
    if device.type == "cuda" and sys.modules["torch"].version.cuda and _has_cupy():
        return _cuda("torch", device.index)
    from array_api_compat import torch as xp

    return portable(xp, device)


def _for_jax(array: Any) -> Backend:
    device, *others = array.devices()
    return _for_jax_devices(frozenset(array.sharding.addressable_devices)) if others else _for_jax_device(device)


@cache
def _for_jax_devices(devices: frozenset[Any]) -> Backend:
    members = {device: _for_jax_device(device) for device in sorted(devices, key=lambda device: device.id)}
    return cast(Backend, ShardedBackend(members, _for_jax_device))


@cache
def _for_jax_device(device: Any) -> Backend:
    if device.platform == "gpu" and "cuda" in str(device):
        if _has_cupy():
            return _cuda("jax", device.local_hardware_id)
        warn(f"JAX arrays on {device} are copied to the host. Install gpueval's CUDA extra to avoid that.", UserWarning)
    return NumpyBackend(
        partial(numpy_to_jax, device=device)
    )  # JAX lacks 64-bit types by default and flushes subnormals.


@cache
def _cuda(library: str, device: int) -> Backend:
    from gpueval.backends.cuda import cuda_backend

    return cuda_backend(library, device)
