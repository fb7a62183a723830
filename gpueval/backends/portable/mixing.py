"""Let a user's term mix NumPy constants with another library's arrays, as it can with NumPy's own."""

import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

import array_api_compat
import numpy as np

from gpueval.backends.interop import to_numpy
from gpueval.backends.rows import Array


class Mixing:
    """Stands for a namespace or an array. NumPy arrays that are passed to it are first moved to `device`."""

    __array_priority__ = 1000  # A NumPy array on the left of an operator then leaves the work to this class.

    def __init__(self, wrapped: Any, namespace: ModuleType, device: object) -> None:
        self._wrapped, self._namespace, self._device = wrapped, namespace, device

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy looks for its protocols here, and must find only those of this class.
            raise AttributeError(name)
        found = getattr(self._wrapped, name)
        if callable(found) and not isinstance(found, type):
            return lambda *arguments, **options: self._call(found, *arguments, **options)
        return self.wrap(found)

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        """The values go to the host only where the term has NumPy itself read them, as in `costs[y_true]`."""
        return np.asarray(to_numpy(self._wrapped), dtype)

    def __matmul__(self, other: Array) -> "Mixing":
        return self._call(self._namespace.matmul, self, other)  # CuPy's own operator needs cuBLAS.

    def __rmatmul__(self, other: Array) -> "Mixing":
        return self._call(self._namespace.matmul, other, self)

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        options = {name: self.unwrap(value) for name, value in options.items()}
        return self.wrap(function(*map(self.unwrap, arguments), **options))

    def wrap(self, x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(self.wrap, x))
        is_wrapped = array_api_compat.is_array_api_obj(x) or isinstance(x, ModuleType)
        return Mixing(x, self._namespace, self._device) if is_wrapped else x

    def unwrap(self, x: Any) -> Array:
        if type(x) in (tuple, list):
            return type(x)(map(self.unwrap, x))
        if isinstance(x, (np.ndarray, np.floating)):
            return self._namespace.asarray(np.array(x), device=self._device)
        return x._wrapped if isinstance(x, Mixing) else x.item() if isinstance(x, np.generic) else x


def _forward(function: Callable[..., Any], *, reflected: bool = False) -> Callable[..., Any]:
    return lambda self, *others: self._call(function, *((*others, self) if reflected else (self, *others)))


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
for _name in (*_ARITHMETIC, *["eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert", "getitem", "setitem"]):
    setattr(Mixing, f"__{_name}__", _forward(getattr(operator, f"__{_name}__")))
for _name in _ARITHMETIC:
    setattr(Mixing, f"__r{_name}__", _forward(getattr(operator, f"__{_name}__"), reflected=True))
for _function in (bool, float, int, len):
    setattr(Mixing, f"__{_function.__name__}__", _forward(_function))
