"""Stand-ins for arrays, which record what is done to them as C++ expressions. functions.py gives them operators."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

import numpy as np

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, (bool, np.int64, np.uint64, np.float32, np.float64))
ROWS: Any = object()  # In a shape, this stands for the number of rows, which is not known until the launch.


class Untraceable(TypeError):
    """The program does something that has no form in a kernel."""


def c_type(dtype: np.dtype) -> str:
    """The type that kernels compute a dtype in."""
    return "bool" if dtype.kind == "b" else "u64" if dtype == UINT64 else "i64" if dtype.kind in "iu" else "double"


def stored_type(dtype: np.dtype) -> str:
    """The type that kernels load and store a dtype as. Narrow floats are only bits."""
    return "double" if dtype == FLOAT64 else f"{'i' if dtype.kind == 'i' else 'u'}{8 * dtype.itemsize}"


class Value:
    """One number per row, or one per row and column.

    `code` is a C++ expression with a `{}` for each operand. `stage` is how many loops over the columns must finish
    before the value is known.
    """

    constant: Any = None  # If it is a Python number: that number, which the kernel takes as a parameter.
    stored: Value | None = None  # If it is an input: its bits as they are in memory.
    single: Value | None = None  # If it is exactly a float32: those bits, which can be compared without float64.

    def __init__(self, dtype: np.dtype, shape: tuple[Any, ...], code: str, *operands: Value) -> None:
        self.dtype, self.shape, self.code, self.operands = dtype, shape, code, operands
        self.stage: int = max((operand.stage for operand in operands), default=0)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def varies(self) -> bool:
        """Does it differ from column to column?"""
        return bool(self.shape) and self.shape[-1] not in (ROWS, 1)

    def reshaped(self, shape: tuple[Any, ...]) -> Value:
        same = Value(self.dtype, shape, "{}", self)
        same.stored, same.single = self.stored, None if self.single is None else self.single.reshaped(shape)
        return same

    def __getitem__(self, index: Any) -> Value:
        first, second = (slice(None) if part is ... else part for part in index)
        if self.ndim == 1 and not self.varies and (first, second) == (slice(None), None):
            return self.reshaped((*self.shape, 1))
        if self.ndim == 1 and self.shape != (ROWS,) and (first, second) == (None, slice(None)):
            return self.reshaped((1, *self.shape))
        if self.ndim == 2 and first == slice(None) and type(second) is int:
            return pick(self, lift(range(self.shape[1])[second], INT64))
        raise Untraceable(f"indexing with {index}")

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise Untraceable("a function that needs the numbers themselves")

    def __bool__(self) -> bool:
        raise Untraceable("branching on a value")


class Pick(Value):
    """A value with columns, at one column of each row."""

    def __init__(self, source: Value, column: Value) -> None:
        if source.ndim != 2 or column.ndim > 1 or column.varies:
            raise Untraceable("picking other than one column of each row")
        super().__init__(source.dtype, (ROWS,), "", source, column)


class Reduction(Value):
    """A struct of columns.cuh, which is fed `source` at each column of a row.

    `start` is its first member, as C++ with a `{}` for each of `parameters`.
    """

    def __init__(self, struct: str, source: Value, start: str, *parameters: Value) -> None:
        super().__init__(source.dtype, (ROWS,), start, source, *parameters)
        self.struct = struct
        self.stage += 1


class ColumnConstants(Value):
    """A NumPy array with one number for each column. The numbers become part of the kernel's text."""

    def __init__(self, numbers: np.ndarray, dtype: np.dtype) -> None:
        if numbers.ndim > 2 or numbers.size != numbers.shape[-1]:
            raise Untraceable("a constant that differs from row to row")
        super().__init__(dtype, numbers.shape, "from_bits({})" if dtype.kind == "f" else "{}")
        self.words = numbers.astype(dtype).astype(FLOAT64 if dtype.kind == "f" else INT64).ravel().view(UINT64)


def from_single(bits: Value, dtype: np.dtype = FLOAT32) -> Value:
    """The float32 that has these bits. It is converted to a double only if something computes with it."""
    value = Value(dtype, bits.shape, "from_float32({})", bits)
    value.single = bits
    return value


def pick(source: Value, column: Value) -> Value:
    return Pick(source, column) if source.single is None else from_single(Pick(source.single, column), source.dtype)


def lift(x: Any, dtype: np.dtype) -> Value:
    """A number or a NumPy array as a constant of `dtype`; or a value in `dtype`, which must be at least as wide."""
    if isinstance(x, Value):
        if c_type(x.dtype) == c_type(dtype):
            return x
        return Value(dtype, x.shape, f"({c_type(dtype)}){{}}", x)
    if np.size(x) != 1:
        return ColumnConstants(x, dtype)
    value, x = Value(dtype, np.shape(x), ""), np.asarray(x).item()
    value.constant = float(x) if dtype.kind == "f" else int(np.uint64(x) if dtype == UINT64 else np.int64(x))
    return value


def convert(x: Value, dtype: Any) -> Value:
    """As NumPy's `astype`."""
    dtype = np.dtype(dtype)
    if dtype == x.dtype:
        return x
    if dtype.kind not in "biu" and dtype not in (FLOAT32, FLOAT64):
        raise Untraceable(f"the dtype {dtype}")
    if dtype.kind == "f" and x.single is not None:
        return from_single(x.single, dtype)
    if dtype == FLOAT32 and not np.can_cast(x.dtype, dtype):
        return from_single(Value(INT64, x.shape, "to_float32((double){})", x))
    if dtype == UINT64 and x.dtype.kind == "f":
        raise Untraceable("a float as uint64")
    code = "to_integer({})" if x.dtype.kind == "f" and dtype.kind in "iu" else "{}"
    return Value(dtype, x.shape, wrapped(code, dtype), x)


def wrapped(code: str, dtype: np.dtype) -> str:
    """The C++ for `code` cut down to `dtype`, so that a narrow integer overflows as it does in NumPy."""
    return f"({stored_type(dtype) if dtype.kind in 'iu' else c_type(dtype)})({code})"


def broadcast(*shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    axes = [set(lengths) - {1} or {1} for lengths in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(lengths) > 1 for lengths in axes):
        raise Untraceable("shapes that do not broadcast")
    return tuple(lengths.pop() for lengths in reversed(axes))
