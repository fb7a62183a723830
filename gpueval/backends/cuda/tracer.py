"""The namespace that a row program is run in to record it: `portable.ops.Ops`, on stand-in values."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.cuda.functions import FUNCTIONS, equal, score_key
from gpueval.backends.cuda.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    ROWS,
    UINT64,
    Reduction,
    Untraceable,
    Value,
    broadcast,
    c_type,
    convert,
    from_single,
    lift,
    pick,
    stored_type,
)
from gpueval.backends.portable.ops import exp_sum_in_two_passes
from gpueval.checks import FINITE, NOT_NAN, Check

_DTYPES = {name: np.dtype(name) for name in ("bool", "float32", "float64")}
_DTYPES |= {f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)}
_NAMES: dict[str, Any] = {"inf": math.inf, "nan": math.nan, "pi": math.pi, "e": math.e, "newaxis": None}
_NAMES |= {"isdtype": np.isdtype, "finfo": np.finfo, "iinfo": np.iinfo} | _DTYPES | FUNCTIONS

_LOWEST = {"i32": "(i32)0x80000000u", "double": "-infinity()", "i64": "(i64)SIGN_BIT", "u64": "0"}
_HIGHEST = {"double": "infinity()", "i64": "(i64)~SIGN_BIT", "u64": "~0ULL"}
_GREATEST_MAGNITUDE = {NOT_NAN: 0x7F800000, FINITE: 0x7F7FFFFF}  # These are the bits of float32s.


class Requirement(NamedTuple):
    """A check that a program asked for. Where `passes` is false, the kernel reports `value`."""

    argument: str
    check: Check
    passes: Value
    value: Value


class LookupTable(NamedTuple):
    """Stands in for `rows.table`, which a program may only pass to `lookup`."""

    dtype: np.dtype
    shape: tuple[int, ...]


def loaded(dtype: np.dtype, shape: tuple[Any, ...], code: str, *operands: Value) -> Value:
    """The value whose bits in memory `code` gives. Sixteen-bit floats arrive as float32."""
    if dtype.kind in "biu" or dtype == FLOAT64:
        stored = Value(dtype, shape, code, *operands)
        value = stored.reshaped(shape)
    else:
        stored = Value(np.dtype(f"u{dtype.itemsize}"), shape, code, *operands)
        value = from_single(Value(INT64, shape, "{}" if dtype == FLOAT32 else f"widen_{dtype.name}({{}})", stored))
    value.stored = stored
    return value


class Tracer:
    device = "cpu"  # A program's constants are NumPy arrays.

    def __init__(self) -> None:
        self.requirements: list[Requirement] = []

    def __getattr__(self, name: str) -> Any:
        if name not in _NAMES:
            raise Untraceable(f"xp.{name}")
        return _NAMES[name]

    # The Array API, beyond its elementwise functions

    def asarray(self, x: Any, dtype: Any = None, device: str | None = None) -> Value | np.ndarray:
        return convert(x, dtype or x.dtype) if isinstance(x, Value) else np.asarray(x, dtype)

    def astype(self, x: Value, dtype: Any, copy: bool = True) -> Value:
        return convert(x, dtype)

    def clip(self, x: Value, min: Any = None, max: Any = None) -> Value:
        clipped = x if min is None else self.maximum(x, min)
        return convert(clipped if max is None else self.minimum(clipped, max), x.dtype)

    def full_like(self, x: Value, fill_value: Any, dtype: Any = None) -> Value:
        dtype = x.dtype if dtype is None else np.dtype(dtype)
        if dtype == FLOAT32:
            return from_single(lift(np.float32(fill_value).view(np.uint32), INT64).reshaped(x.shape))
        return lift(fill_value, dtype).reshaped(x.shape)

    def zeros_like(self, x: Value, dtype: Any = None) -> Value:
        return self.full_like(x, 0, dtype)

    def ones_like(self, x: Value, dtype: Any = None) -> Value:
        return self.full_like(x, 1, dtype)

    def broadcast_to(self, x: Value, shape: tuple[Any, ...]) -> Value:
        return x.reshaped(broadcast(x.shape, shape))

    def sum(self, x: Value, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Value:
        widest = {"b": INT64, "i": INT64, "u": UINT64}.get(x.dtype.kind, x.dtype)
        return _reduce("Sum", convert(x, widest if dtype is None else dtype), axis, keepdims)

    def mean(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return self.divide(self.sum(x, axis, keepdims=keepdims), x.shape[-1])

    def count_nonzero(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return self.sum(convert(x, BOOL), axis, keepdims=keepdims)

    def max(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return _reduce("Max", x, axis, keepdims)

    def min(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return _reduce("Min", x, axis, keepdims)

    def any(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return _reduce("Max", convert(x, BOOL), axis, keepdims)

    def all(self, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
        return _reduce("Min", convert(x, BOOL), axis, keepdims)

    # The operations of `Ops`

    def call(self, term: Callable[..., Value], *arrays: Value) -> Value:
        return term(self, *arrays)

    def require(self, argument: str, check: Check, x: Value) -> None:
        if any(earlier.value is x and earlier[:2] == (argument, check) for earlier in self.requirements):
            return
        if x.single is not None and check in _GREATEST_MAGNITUDE:
            passes = Value(BOOL, x.shape, f"((u32){{}} & 0x7fffffffu) <= {_GREATEST_MAGNITUDE[check]:#x}u", x.single)
        elif x.dtype.kind == "f" or x.dtype == UINT64:
            passes = self._within(self.wide(x), float(check.low), float(check.high))
        else:
            low, high = math.ceil(max(check.low, -(2**63))), int(min(check.high, 2**63 - 1) // 1)
            passes = self._within(convert(x, INT64), low, high)
        if check.integer and x.dtype.kind == "f":
            whole = self.logical_or(equal(x, 0), equal(x, 1)) if _is_binary(check) else equal(self.floor(x), x)
            passes = self.logical_and(passes, whole)
        self.requirements.append(Requirement(argument, check, passes, x))

    def _within(self, x: Value, low: float, high: float) -> Value:
        return self.logical_and(self.less_equal(low, x), self.less_equal(x, high))

    def codes(self, argument: str, check: Check, x: Value, most: int | None = None) -> Value:
        self.require(argument, check, x)
        return convert(equal(x, 1) if x.single is not None and _is_binary(check) else x, INT64)

    def wide(self, x: Value) -> Value:
        return convert(x, FLOAT64)

    def comparable(self, x: Value) -> Value:
        return convert(x, comparable_dtype(x.dtype))

    def best(self, argument: str, scores: Value) -> Value:
        if not scores.varies:
            self.require(argument, NOT_NAN, scores)
            return lift(0, INT64).reshaped((ROWS,))
        key = score_key(scores) if scores.dtype.kind == "f" else scores
        number = "i32" if scores.single is not None else c_type(comparable_dtype(key.dtype))
        highest = Reduction(f"Highest<{number}>", key, _LOWEST[number])
        if scores.dtype.kind == "f":  # NaN has the highest key, so one test serves the whole row.
            passes = Value(BOOL, (ROWS,), "is_number({}.key)", highest)
            self.requirements.append(Requirement(argument, NOT_NAN, passes, lift(math.nan, FLOAT64)))
        return Value(INT64, (ROWS,), "{}.column", highest)

    def exp_sum(self, scores: Value, left_out: Value) -> tuple[Value, Value]:
        if scores.single is None or not scores.varies:
            return exp_sum_in_two_passes(self, self.wide(scores), left_out)
        summed = Reduction("ExpSum", scores.single, "{}", convert(left_out, INT64))
        return Value(FLOAT64, (ROWS,), "{}.final_offset()", summed), Value(FLOAT64, (ROWS,), "{}.total", summed)

    def pick(self, x: Value, column: Value) -> Value:
        return pick(x, convert(column, INT64))

    def columns(self, x: Value) -> Value:
        return Value(INT64, x.shape[-1:], "column" if x.varies else "0")

    def lookup(self, table: LookupTable, index: Value) -> Value:
        if not isinstance(table, LookupTable):
            raise Untraceable("a lookup in other than rows.table")
        address = "args.table + clamp_index({}, args.table_size) * args.table_step"
        return loaded(
            table.dtype, index.shape, f"*(const {stored_type(table.dtype)}*)({address})", convert(index, INT64)
        )

    # Only in kernels

    def half_bits(self, x: Value) -> Value:
        """The 16 bits of an input that is stored as float16 or bfloat16."""
        if x.stored is None or x.stored.dtype.itemsize != 2 or x.dtype != FLOAT32:
            raise Untraceable("half_bits of other than a 16-bit float input")
        return convert(x.stored.reshaped(x.shape), INT64)

    def bits(self, x: Value) -> Value:
        """The bits of a float32 or a float64, as int64."""
        if x.dtype == FLOAT64:
            return Value(INT64, x.shape, "(i64)bits_of({})", x)
        return Value(INT64, x.shape, "to_float32({})", x) if x.single is None else x.single

    def from_bits(self, bits: Value, dtype: np.dtype) -> Value:
        if dtype == FLOAT64:
            return Value(dtype, bits.shape, "from_bits({})", bits)
        return from_single(Value(INT64, bits.shape, "(u32){}", bits))


def comparable_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype that orders these values exactly. It is never float32, whose subnormals CuPy takes for zero."""
    return dtype if dtype == UINT64 else INT64 if dtype.kind in "biu" else FLOAT64


def _is_binary(check: Check) -> bool:
    return (check.low, check.high) == (0, 1)


def _reduce(reducer: str, x: Value, axis: Any, keepdims: bool) -> Value:
    if x.ndim != 2 or axis not in (1, -1):
        raise Untraceable("a reduction over the rows")
    source = lift(x, INT64) if x.dtype == BOOL else x
    number = c_type(source.dtype)
    start = {"Sum": "0", "Max": _LOWEST[number], "Min": _HIGHEST[number]}[reducer]
    folded = Reduction(f"Folded<{reducer}, {number}>", source, start)
    result = convert(Value(source.dtype, (ROWS,), "{}.value", folded), x.dtype) if x.varies else x
    return result.reshaped((ROWS, 1) if keepdims else (ROWS,))
