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

    constant: Any = None  # a Python number, passed to the kernel as a parameter
    stored: Value | None = None  # for an input: its bits as they are in memory
    single: Value | None = None  # the bits of a float32 that equals it exactly, which can be compared without float64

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

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Value:
        """NumPy comes here for its own elementwise functions, and for an operator with its array on the left."""
        if method != "__call__" or options or ufunc not in _OF_UFUNC:
            raise Untraceable(f"the ufunc {ufunc.__name__}")
        return _OF_UFUNC[ufunc](*operands)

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


def _is_single(x: Any) -> bool:
    return isinstance(x, Value) and x.single is not None


def _key(x: Any, *, round_up: bool) -> Value | None:
    """`score_key` of numbers.cuh, of a narrow float or of a constant rounded to float32; None for any other value."""
    if isinstance(x, Value):
        return None if x.single is None else Value(INT64, x.shape, "score_key((u32){})", x.single)
    exact = np.asarray(x, FLOAT64)
    with np.errstate(over="ignore"):
        nearest = exact.astype(FLOAT32)
    size = np.abs(nearest).view(np.int32).astype(INT64)
    key = np.where(nearest < 0, -size, size) - (1 << 23)
    return lift(key + (nearest < exact) if round_up else key - (nearest > exact), INT64)


def _ordering(*, strict: bool) -> Callable[[Any, Any], Value]:
    """`less` or `less_equal`. Narrow floats are compared with each other, and with constants, by their keys."""
    in_general = elementwise("{} < {}" if strict else "{} <= {}", test=True)

    def compare(a: Any, b: Any) -> Value:
        result = in_general(a, b)
        if _is_single(a) or _is_single(b):
            left, right = _key(a, round_up=not strict), _key(b, round_up=strict)
            if left is not None and right is not None:
                return Value(
                    BOOL, result.shape, "key_less({}, {})" if strict else "key_less_equal({}, {})", left, right
                )
        return result

    return compare


less, less_equal = _ordering(strict=True), _ordering(strict=False)


def equal(a: Any, b: Any) -> Value:
    if _is_single(a) or _is_single(b):
        return FUNCTIONS["logical_and"](less_equal(a, b), less_equal(b, a))
    if type(b) is int and b < 0 and promote(a) == UINT64:  # NumPy compares these, though no dtype holds both.
        b = float(b)
    return elementwise("{} == {}", test=True)(a, b)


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
    if _is_single(yes) and _is_single(no):
        return from_single(where(condition, yes.single, no.single), dtype)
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
    "logical_and": "({} != 0) & ({} != 0)", "logical_or": "({} != 0) | ({} != 0)",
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
    "less": less,
    "less_equal": less_equal,
    "greater": lambda a, b: less(b, a),
    "greater_equal": lambda a, b: less_equal(b, a),
    "equal": equal,
    "not_equal": lambda a, b: FUNCTIONS["logical_not"](equal(a, b)),
    "round": _rounding("rint"),
    "bitwise_invert": lambda x: _bitwise("!{}" if x.dtype == BOOL else "~{}")(x),
    "pow": power,
    "where": where,
}
_OF_UFUNC = {getattr(np, name): function for name, function in FUNCTIONS.items()}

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
