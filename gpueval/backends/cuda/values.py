"""Stand-ins for arrays, which record the elementwise arithmetic done to them as C++ expressions."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np

BOOL, INT64, UINT64, FLOAT32, FLOAT64 = map(np.dtype, (bool, np.int64, np.uint64, np.float32, np.float64))
ROWS: Any = object()  # stands in a shape for the number of rows, which a kernel is not compiled for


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

    __array_ufunc__ = None  # so that a NumPy scalar on the left defers to us
    constant: Any = None  # a Python number, passed to the kernel as a parameter
    stored: tuple[np.dtype, str] | None = None  # for an input: its dtype in memory, and the code for its bits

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
        same.stored = self.stored
        return same

    def __getitem__(self, index: Any) -> Value:
        first, second = (slice(None) if part is ... else part for part in index)
        if self.ndim == 1 and not self.varies and (first, second) == (slice(None), None):
            return self.reshaped((*self.shape, 1))
        if self.ndim == 1 and self.shape != (ROWS,) and (first, second) == (None, slice(None)):
            return self.reshaped((1, *self.shape))
        if self.ndim == 2 and first == slice(None) and type(second) is int:
            return Pick(self, lift(range(self.shape[1])[second], INT64))
        raise Untraceable(f"indexing with {index}")

    def __bool__(self) -> bool:
        raise Untraceable("branching on a value")


class Pick(Value):
    """A value with columns, at one column of each row."""

    def __init__(self, source: Value, column: Value) -> None:
        if source.ndim != 2 or column.ndim > 1 or column.varies:
            raise Untraceable("picking other than one column of each row")
        super().__init__(source.dtype, (ROWS,), "", source, column)


class Reduction(Value):
    """`Sum`, `Max`, `Min` or `First` of block.cuh, over each row's columns. `code` is what one column adds."""

    def __init__(self, reducer: str, held_as: str, start: str, code: str, source: Value) -> None:
        super().__init__(source.dtype, (ROWS,), code, source)
        self.reducer, self.held_as, self.start = reducer, held_as, start
        self.stage += 1


class ColumnConstants(Value):
    """A NumPy array with one number for each column. The numbers become part of the kernel's text."""

    def __init__(self, numbers: np.ndarray, dtype: np.dtype) -> None:
        if numbers.ndim > 2 or numbers.size != numbers.shape[-1]:
            raise Untraceable("a constant that differs from row to row")
        super().__init__(dtype, numbers.shape, "from_bits({})" if dtype.kind == "f" else "{}")
        self.words = numbers.astype(dtype).astype(FLOAT64 if dtype.kind == "f" else INT64).ravel().view(UINT64)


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
    if dtype == FLOAT32 and not np.can_cast(x.dtype, dtype):
        return Value(dtype, x.shape, "from_float32(to_float32((double){}))", x)
    if dtype == UINT64 and x.dtype.kind == "f":
        raise Untraceable("a float as uint64")
    code = "to_integer({})" if x.dtype.kind == "f" and dtype.kind in "iu" else "{}"
    return Value(dtype, x.shape, _wrapped(code, dtype), x)


def _wrapped(code: str, dtype: np.dtype) -> str:
    return f"({stored_type(dtype) if dtype.kind in 'iu' else c_type(dtype)})({code})"


def broadcast(*shapes: tuple[Any, ...]) -> tuple[Any, ...]:
    axes = [set(lengths) - {1} or {1} for lengths in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(lengths) > 1 for lengths in axes):
        raise Untraceable("shapes that do not broadcast")
    return tuple(lengths.pop() for lengths in reversed(axes))


def promote(*operands: Any) -> np.dtype:
    if not all(isinstance(x, (Value, int, float, np.number, np.bool_, np.ndarray)) for x in operands):
        raise Untraceable("an operand that is neither a number nor a NumPy array")
    return np.result_type(*(x.dtype if isinstance(x, Value) else x for x in operands))


def elementwise(code: str, *, real: bool = False, test: bool = False) -> Callable[..., Value]:
    """A function of values and numbers. It computes in floats if `real`, and gives booleans if it is a `test`."""

    def apply(*operands: Any) -> Value:
        dtype = promote(*operands)
        dtype = FLOAT64 if real and dtype.kind != "f" else dtype
        values = [lift(x, INT64 if dtype == BOOL else dtype) for x in operands]
        shape = broadcast(*(value.shape for value in values))
        if test:
            return Value(BOOL, shape, code, *values)
        return Value(dtype, shape, code if dtype.kind == "f" or dtype.itemsize == 8 else _wrapped(code, dtype), *values)

    return apply


def _bitwise(code: str) -> Callable[..., Value]:
    def apply(*operands: Any) -> Value:
        if promote(*operands).kind == "f":
            raise Untraceable("a bitwise operation on floats")
        return elementwise(code)(*operands)

    return apply


def _rounding(name: str) -> Callable[[Value], Value]:
    return lambda x: elementwise(name + "({})")(x) if x.dtype.kind == "f" else x


def power(base: Any, exponent: Any) -> Value:
    if type(exponent) is int and exponent == 2:
        return FUNCTIONS["square"](base)
    return elementwise("power({}, {})")(base, exponent)


def where(condition: Value, yes: Any, no: Any) -> Value:
    dtype = promote(yes, no)
    values = lift(condition, BOOL), lift(yes, dtype), lift(no, dtype)
    return Value(dtype, broadcast(*(value.shape for value in values)), "{} ? {} : {}", *values)


_ARITHMETIC = {
    "add": "plus({}, {})", "subtract": "minus({}, {})", "multiply": "times({}, {})", "square": "times({0}, {0})",
    "floor_divide": "quotient({}, {})", "remainder": "modulo({}, {})", "negative": "negated({})", "positive": "{}",
    "abs": "magnitude({})", "sign": "sign_of({})", "maximum": "greatest({}, {})", "minimum": "least({}, {})",
}  # fmt: skip
_BITWISE = {
    "bitwise_and": "{} & {}", "bitwise_or": "{} | {}", "bitwise_xor": "{} ^ {}",
    "bitwise_left_shift": "shift_left({}, {})", "bitwise_right_shift": "shift_right({}, {})",
}  # fmt: skip
_TESTS = {
    "equal": "{} == {}", "not_equal": "{} != {}", "less": "{} < {}", "less_equal": "{} <= {}", "greater": "{} > {}",
    "greater_equal": "{} >= {}", "logical_and": "{} != 0 && {} != 0", "logical_or": "{} != 0 || {} != 0",
    "logical_xor": "({} != 0) != ({} != 0)", "logical_not": "{} == 0",
}  # fmt: skip
_REAL_TESTS = {
    "isnan": "{0} != {0}", "isinf": "fabs({}) == infinity()", "isfinite": "fabs({}) < infinity()",
    "signbit": "bits_of({}) >= SIGN_BIT",
}  # fmt: skip
_REAL = {"divide": "{} / {}", "reciprocal": "1.0 / {}", "logaddexp": "log_add_exp({}, {})"}
_REAL |= {name: name + "({}, {})" for name in ("atan2", "copysign", "hypot")}
_REAL |= {name: name + "({})" for name in ("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt")}
_REAL |= {name: name + "({})" for base in ("sin", "cos", "tan") for name in (base, f"a{base}", f"{base}h", f"a{base}h")}

# The Array API's elementwise functions, by name.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: elementwise(code) for name, code in _ARITHMETIC.items()},
    **{name: _bitwise(code) for name, code in _BITWISE.items()},
    **{name: elementwise(code, test=True) for name, code in _TESTS.items()},
    **{name: elementwise(code, real=True, test=True) for name, code in _REAL_TESTS.items()},
    **{name: elementwise(code, real=True) for name, code in _REAL.items()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "round": _rounding("rint"),
    "bitwise_invert": lambda x: _bitwise("!{}" if x.dtype == BOOL else "~{}")(x),
    "pow": power,
    "where": where,
}

_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide",
    "mod": "remainder", "pow": "pow", "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift",
}  # fmt: skip
_UNREFLECTED = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "neg": "negative", "pos": "positive", "abs": "abs", "invert": "bitwise_invert",
}  # fmt: skip
for _operator, _name in (_OPERATORS | _UNREFLECTED).items():
    setattr(Value, f"__{_operator}__", FUNCTIONS[_name])
for _operator, _name in _OPERATORS.items():
    setattr(Value, f"__r{_operator}__", lambda self, other, function=FUNCTIONS[_name]: function(other, self))
