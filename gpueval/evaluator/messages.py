"""Arrays and plain values as bytes for a tensor: a JSON outline, and then each array's own memory."""

import json
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

_ALIGNMENT = 8


def encoded(value: Any) -> list[np.ndarray]:
    """The bytes of lists, tuples and dicts of arrays, numbers and text, in pieces. Named tuples lose their names."""
    arrays: list[np.ndarray] = []

    def outline(x: Any) -> Any:
        if isinstance(x, (np.ndarray, np.generic)):
            arrays.append(np.ascontiguousarray(x).reshape(-1).view(np.uint8))
            return {"array": [dtype_to_descr(x.dtype), x.shape]}
        if isinstance(x, dict):
            return {"dict": [[key, outline(item)] for key, item in x.items()]}
        if isinstance(x, (list, tuple)):
            return {"tuple" if isinstance(x, tuple) else "list": [*map(outline, x)]}
        if x is None or isinstance(x, (int, float, str)):
            return x
        raise ValueError(f"{x!r}, of the type {type(x).__name__}, cannot be sent to other ranks. Use text or a number.")

    text = np.frombuffer(json.dumps(outline(value)).encode(), np.uint8)
    pieces = [np.array([len(text)], np.int64).view(np.uint8), text, *arrays]
    return [part for piece in pieces for part in (piece, np.zeros(-len(piece) % _ALIGNMENT, np.uint8))]


def decoded(data: np.ndarray) -> Any:
    """The value whose pieces begin `data`. Its arrays are views."""
    start = 0

    def take(size: int) -> np.ndarray:
        nonlocal start
        piece, start = data[start : start + size], start + size + -size % _ALIGNMENT
        return piece

    def restored(x: Any) -> Any:
        if not isinstance(x, dict):
            return x
        ((kind, items),) = x.items()
        if kind == "array":
            dtype = descr_to_dtype(items[0])
            return take(int(np.prod(items[1])) * dtype.itemsize).view(dtype).reshape(items[1])[()]
        if kind == "dict":
            return {key: restored(item) for key, item in items}
        return (tuple if kind == "tuple" else list)(map(restored, items))

    return restored(json.loads(take(int(take(8).view(np.int64)[0])).tobytes()))
