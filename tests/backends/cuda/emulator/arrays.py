"""Device arrays that are NumPy arrays inside, and as strict as CuPy's outside.

They refuse to become NumPy arrays or to mix with them, take float32 subnormals for zero, and count in `counts` what
would allocate or wait on a GPU.
"""

import collections
import importlib
import operator
import threading
from types import SimpleNamespace

import array_api_compat.numpy
import numpy as np

counts = collections.Counter()  # of "launches", "allocations", "read_backs" and "bytes_read"
DEVICE = SimpleNamespace(id=0)

_WAITING = {"nonzero", "bincount", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "repeat"}
_ONLY_MOVING = {"take", "take_along_axis", "concat", "stack", "where", "copy", "ascontiguousarray", "flip", "repeat"}
_ONLY_MOVING |= {"reshape", "view", "ravel", "broadcast_to", "permute_dims", "moveaxis", "expand_dims", "squeeze"}
_ONLY_MOVING |= {"getitem", "setitem", "asarray", "matrix_transpose", "swapaxes", "transpose", "zeros_like", "fill"}
_ON_DTYPES = {"isdtype", "finfo", "iinfo", "result_type", "can_cast", "__array_namespace_info__"}
_METHODS = {"all", "any", "argmax", "argsort", "astype", "copy", "cumsum", "fill", "max", "min", "ravel", "reshape"}
_METHODS |= {"squeeze", "sum", "swapaxes", "transpose", "view"}
_TINY = np.finfo(np.float32).tiny


class Blocks(threading.local):
    """How many `with backend:` blocks this thread is in. Outside them, a torch caller's work is on the wrong stream."""

    depth = 0
    required = False


def require_block(what):
    assert blocks.depth or not Blocks.required, f"{what} ran outside `with backend:`"


blocks = Blocks()


def read_back(array):
    require_block("A read-back")
    counts.update(read_backs=1, bytes_read=array.nbytes)
    return array


class DeviceArray:
    __array_ufunc__ = None
    device = DEVICE

    def __init__(self, memory):
        self.memory = memory

    dtype, shape, strides, ndim, size, itemsize, nbytes, flags = (
        property(operator.attrgetter(f"memory.{name}"))
        for name in ("dtype", "shape", "strides", "ndim", "size", "itemsize", "nbytes", "flags")
    )
    data = property(lambda self: SimpleNamespace(ptr=self.memory.__array_interface__["data"][0]))
    T = property(lambda self: DeviceArray(self.memory.T))
    mT = property(lambda self: DeviceArray(self.memory.mT))

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __repr__(self):
        return f"DeviceArray({self.memory!r})"

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __getitem__(self, index):
        return _call("getitem", operator.getitem, (self, _device_index(index)), {})

    def __setitem__(self, index, values):
        _call("setitem", operator.setitem, (self, _device_index(index), values), {})

    def get(self):
        return read_back(self.memory).copy()

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


def _device_index(index):
    """CuPy uploads a host index, and waits to learn how many rows a mask selects."""
    parts = index if isinstance(index, tuple) else (index,)
    parts = tuple(DeviceArray(np.asarray(part)) if isinstance(part, (np.ndarray, list)) else part for part in parts)
    counts["read_backs"] += any(isinstance(part, DeviceArray) and part.dtype == bool for part in parts)
    return parts


def _unwrap(x, name, seen):
    if isinstance(x, DeviceArray):
        seen.append(memory := x.memory)
        if name in _ONLY_MOVING:
            return memory
        if memory.dtype.kind == "V":
            raise TypeError(f"CuPy cannot be relied on for {name} of {memory.dtype}")
        return np.where(abs(memory) < _TINY, memory * 0, memory) if memory.dtype == np.float32 else memory
    if hasattr(x, "__dlpack__") and not isinstance(x, np.generic):
        raise TypeError(f"Unsupported type {type(x)} in {name}")
    return type(x)(_unwrap(item, name, seen) for item in x) if type(x) in (list, tuple) else x


def _wrap(result, seen):
    if isinstance(result, (tuple, list)):
        items = [_wrap(item, seen) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    if not isinstance(result, (np.ndarray, np.generic, int)):
        return result
    result = np.asarray(result)  # CuPy has no scalars, only arrays with no axes
    if result.size and not any(np.may_share_memory(result, array) for array in seen):
        require_block("An operation")
        counts["allocations"] += 1
    return DeviceArray(result)


def _call(name, function, arguments, options):
    seen = []
    assert options.pop("device", None) in (None, DEVICE)
    counts["read_backs"] += name in _WAITING
    with np.errstate(all="ignore"):
        options = {key: _unwrap(value, name, seen) for key, value in options.items()}
        return _wrap(function(*_unwrap(arguments, name, seen), **options), seen)


def _on_device(name, function):
    return lambda *arguments, **options: _call(name, function, arguments, options)


def _in_place(name):
    def update(self, other):
        np.copyto(self.memory, getattr(self, f"__{name}__")(other).memory)
        return self

    return update


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
    "matmul",
):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(DeviceArray, _method, _on_device(_name, getattr(np.ndarray, _method)))
    setattr(DeviceArray, f"__i{_name}__", _in_place(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(DeviceArray, f"__{_name}__", _on_device(_name, getattr(np.ndarray, f"__{_name}__")))
for _name in _METHODS:
    setattr(DeviceArray, _name, _on_device(_name, getattr(np.ndarray, _name)))
DeviceArray.__hash__ = None


class Namespace:
    """`array_api_compat.cupy`, for device arrays."""

    __name__ = "emulated_cupy"

    def __getattr__(self, name):
        getattr(importlib.import_module("array_api_compat.cupy"), name)  # CuPy must have it too
        found = getattr(array_api_compat.numpy, name)
        if callable(found) and not isinstance(found, type):
            found = _on_dtypes(found) if name in _ON_DTYPES else _on_device(name, found)
        setattr(self, name, found)
        return found

    def asarray(self, x, **options):
        if not isinstance(x, DeviceArray):
            x = _wrap(np.array(x), [])
        return _call("asarray", np.asarray, (x,), options)

    def empty(self, shape, **options):
        """Not zeros, so that reading what was never written shows."""
        array = self.zeros(shape, **options)
        array.memory.reshape(-1).view(np.uint8)[:] = 1 if array.dtype == bool else 0xA5
        return array


def _on_dtypes(function):
    return lambda *arguments: function(*(x.dtype if isinstance(x, DeviceArray) else x for x in arguments))
