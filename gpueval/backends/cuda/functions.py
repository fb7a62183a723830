"""The Array API's elementwise functions and Python's operators, for stand-in values."""

from collections.abc import Callable

import numpy as np

from gpueval.backends.cuda.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Untraceable,
    Value,
    broadcast,
    from_single,
    lift,
    wrapped,
)

Operand = Value | np.ndarray | np.generic | float


def promote(*operands: Operand) -> np.dtype:
    if not all(isinstance(x, (Value, int, float, np.number, np.bool_, np.ndarray)) for x in operands):
        raise Untraceable("an operand that is neither a number nor a NumPy array")
    return np.result_type(*(x.dtype if isinstance(x, Value) else x for x in operands))


def elementwise(code: str, *, real: bool = False, test: bool = False) -> Callable[..., Value]:
    """A function of values and numbers. It computes in floats if `real`, and gives booleans if it is a `test`."""

    def apply(*operands: Operand) -> Value:
        dtype = promote(*operands)
        dtype = FLOAT64 if real and dtype.kind != "f" else dtype
        values = [lift(x, INT64 if dtype == BOOL else dtype) for x in operands]
        shape = broadcast(*(value.shape for value in values))
        if test:
            return Value(BOOL, shape, code, *values)
        return Value(dtype, shape, code if dtype.kind == "f" or dtype.itemsize == 8 else wrapped(code, dtype), *values)

    return apply


def score_key(x: Value) -> Value:
    """An integer that orders as the float `x` does. numbers.cuh defines it."""
    return Value(INT64, x.shape, *(("score_key({})", x) if x.single is None else ("score_key((u32){})", x.single)))


def _float32_key(x: Operand, *, round_up: bool) -> Value:
    """The `score_key` of a narrow float, or of the float32 next to a constant."""
    if isinstance(x, Value):
        return score_key(x)
    exact = np.asarray(x, FLOAT64)
    with np.errstate(over="ignore"):
        nearest = exact.astype(FLOAT32)
    size = np.abs(nearest).view(np.int32).astype(INT64)
    key = np.where(nearest < 0, -size, size) - (1 << 23)
    return lift(key + (nearest < exact) if round_up else key - (nearest > exact), INT64)


def _have_float32_keys(*operands: Operand) -> bool:
    values = [x for x in operands if isinstance(x, Value)]
    return bool(values) and all(x.single is not None for x in values)


def _ordering(*, strict: bool) -> Callable[[Operand, Operand], Value]:
    """`less` or `less_equal`. Narrow floats are compared with each other, and with constants, by their keys."""
    in_general = elementwise("{} < {}" if strict else "{} <= {}", test=True)
    by_keys = elementwise("key_less({}, {})" if strict else "key_less_equal({}, {})", test=True)

    def compare(a: Operand, b: Operand) -> Value:
        if not _have_float32_keys(a, b):
            return in_general(a, b)
        return by_keys(_float32_key(a, round_up=not strict), _float32_key(b, round_up=strict))

    return compare


less, less_equal = _ordering(strict=True), _ordering(strict=False)


def equal(a: Operand, b: Operand) -> Value:
    if _have_float32_keys(a, b):
        return FUNCTIONS["logical_and"](less_equal(a, b), less_equal(b, a))
    if type(b) is int and b < 0 and promote(a) == UINT64:  # NumPy compares these, though no dtype holds both.
        b = float(b)
    return elementwise("{} == {}", test=True)(a, b)


def _bitwise(code: str) -> Callable[..., Value]:
    def apply(*operands: Operand) -> Value:
        if promote(*operands).kind == "f":
            raise Untraceable("a bitwise operation on floats")
        return elementwise(code)(*operands)

    return apply


def _rounding(name: str) -> Callable[[Value], Value]:
    return lambda x: elementwise(name + "({})")(x) if x.dtype.kind == "f" else x


def power(base: Operand, exponent: Operand) -> Value:
    if type(exponent) is int and exponent == 2:
        return FUNCTIONS["square"](base)
    return elementwise("power({}, {})")(base, exponent)


def where(condition: Value, yes: Operand, no: Operand) -> Value:
    dtype = promote(yes, no)
    if isinstance(yes, Value) and isinstance(no, Value) and yes.single is not None and no.single is not None:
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


def _apply_ufunc(_: Value, ufunc: np.ufunc, method: str, *operands: Operand, **options: object) -> Value:
    """NumPy comes here for its own elementwise functions, and for an operator with its array on the left."""
    if method != "__call__" or options or ufunc not in _OF_UFUNC:
        raise Untraceable(f"the ufunc {ufunc.__name__}")
    return _OF_UFUNC[ufunc](*operands)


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
Value.__array_ufunc__ = _apply_ufunc  # type: ignore[attr-defined]
