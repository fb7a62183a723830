"""A traced program means what it means in NumPy."""

import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import HOST, Rows
from gpueval.backends.cuda.launch import prepare
from gpueval.backends.cuda.templates import Write
from tests.backends.cuda.compare import assert_same_map, device_array, placed

FLOATS = np.array([0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -7.25, 3.0, 40.0, np.inf, -np.inf, np.nan])
INTEGERS = np.array([0, 1, -1, 2, -2, 5, -7, 63, 64, 2**31, 2**63 - 1, -(2**63)])
UNARY = "abs negative positive square sign floor ceil trunc round isnan isinf isfinite logical_not"
BINARY = "add subtract multiply divide floor_divide remainder maximum minimum equal not_equal less less_equal greater"
BINARY += " greater_equal logical_and logical_or logical_xor"
REAL = (
    "exp expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh reciprocal signbit"
)


def every_pair(values):
    return Rows(np.repeat(values, len(values)), np.tile(values, len(values)))


def calling(unary, binary):
    def program(xp, rows):
        results = [getattr(xp, name)(rows.y_true) for name in unary.split()]
        return tuple(results + [getattr(xp, name)(rows.y_true, rows.y_pred) for name in binary.split()])

    return program


def test_float_functions(cuda):
    program = calling(f"{UNARY} {REAL}", f"{BINARY} pow atan2 hypot logaddexp")
    assert_same_map(cuda, program, every_pair(FLOATS))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.int8])
def test_integer_functions_wrap(cuda, dtype):
    bitwise = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
    program = calling(f"{UNARY} bitwise_invert", f"{BINARY} {bitwise}")
    assert_same_map(cuda, program, every_pair(INTEGERS.astype(dtype)))


def test_operators_with_python_numbers_and_booleans(cuda):
    def program(xp, rows):
        n, x = rows.y_true, rows.y_pred
        odd, high = n % 2 == 1, x > 1
        return (
            *(3 - n, 2**x, x**2, n**3, 7 // n, 1 / x, n * 0.5, -n >> 1, 1 << (n & 7), np.float64(2) * x, abs(x)),
            *(odd & high, odd | ~high, odd ^ True, odd + high, odd * 3, odd * x, xp.astype(odd, xp.float64)),
            *(xp.where(odd, n, 0), xp.where(high, -xp.inf, x), xp.where(odd, high, False), xp.clip(x, -1, 2.0)),
            *(xp.astype(x, xp.int64), xp.astype(x, xp.bool), xp.astype(n * 50, xp.uint8), xp.ones_like(x)),
        )

    assert_same_map(cuda, program, Rows(np.arange(-5, 6), FLOATS[:11]))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_sixteen_bit_float_widens_exactly(cuda, dtype):
    bits = np.arange(2**16, dtype=np.uint16)
    with cuda.backend as backend:
        x = device_array(cuda, bits.view(dtype))
        results = backend.map(lambda xp, rows: (xp.half_bits(rows.y_true), xp.wide(rows.y_true), rows.y_true), Rows(x))
        found_bits, wide, single = map(backend.to_host, results)
    np.testing.assert_array_equal(found_bits, bits)
    np.testing.assert_array_equal(wide, backend.half_bins(x).scores)
    with np.errstate(invalid="ignore"):  # Arm raises this flag when it widens a signalling NaN.
        np.testing.assert_array_equal(single, bits.view(dtype).astype(np.float32))
    assert backend.half_bins(results[2]) is None


def test_float32_converts_exactly_both_ways(cuda):
    single = np.random.default_rng(0).integers(0, 2**32, 4000, np.uint32).view(np.float32)
    single = np.concatenate(
        [single[np.isfinite(single)], np.float32([0, 1e-45, 3e-45, 1e-40, 1.1754942e-38, 3.4028235e38])]
    )
    with np.errstate(over="ignore"):
        halfway = (single.astype(float) + np.nextafter(single, np.float32(np.inf))) / 2
    double = np.concatenate([halfway, np.nextafter(halfway, 0), np.nextafter(halfway, np.inf), [1e300, 1e-300], FLOATS])

    def program(xp, rows):
        return xp.wide(rows.y_true), xp.astype(rows.y_pred, xp.float32)

    assert_same_map(cuda, program, Rows(np.resize(single, len(double)), double), rtol=0)


def across_columns(xp, rows):
    x, label = xp.wide(rows.y_pred), rows.y_true
    top = xp.max(x, axis=-1)
    shifted = x - top[:, None]
    log_softmax = shifted - xp.log(xp.sum(xp.exp(shifted), axis=-1))[:, None]
    own = xp.pick(x, label)[:, None]
    ahead = (x > own) | ((x == own) & (xp.columns(x) < label[:, None]))
    return (
        *(xp.best("y_pred", rows.y_pred), xp.pick(log_softmax, label), xp.sum(ahead, axis=-1), log_softmax),
        *(xp.any(x > 2, axis=-1), xp.all(x > -2, axis=-1), xp.min(x, axis=-1) / x.shape[-1], x[:, -1]),
        xp.lookup(rows.table, label),
    )


@pytest.mark.parametrize(("n", "columns"), [(700, 1), (700, 5), (30, 77), (5, 4100)])
def test_reductions_with_a_thread_a_warp_or_a_block_per_row(cuda, n, columns):
    rng = np.random.default_rng(columns)
    scores = rng.normal(size=(n, columns)).round(1).astype(np.float32)
    scores[0] = 0
    rows = Rows(rng.integers(0, columns, n), scores, mask=np.arange(n) % 4 != 2, table=rng.random(columns))
    assert_same_map(cuda, across_columns, rows)


def test_strided_and_broadcast_row_axes_are_read_in_place(cuda):
    rng = np.random.default_rng(0)
    arrays = rng.integers(0, 4, (3, 6, 7)), rng.normal(size=(3, 4, 6, 7)), np.array([True, False, True]), rng.random(8)

    def view(xp, labels, scores, mask, table):
        mask = xp.broadcast_to(mask[:, None, None], (3, 5, 4))
        scores = xp.moveaxis(scores, 1, -1)[:, :-1, ::-2]
        return Rows(labels[:, 1:, ::2], scores, mask=mask, axes=3, ignore=2, table=table[::2])

    with cuda.backend as backend:
        found = backend.map(across_columns, view(backend.xp, *(device_array(cuda, x) for x in arrays)))
        for values, expected in zip(found, HOST.map(across_columns, view(np, *arrays)), strict=True):
            np.testing.assert_allclose(backend.to_host(values), expected, rtol=1e-12)


def test_constants_and_shapes_do_not_recompile(cuda):
    def kernel(threshold, n, columns):
        rows = placed(cuda, Rows(np.zeros((n, columns))))
        program = lambda xp, rows: ((rows.y_true >= threshold) * rows.y_true.shape[-1] + 3,)  # noqa: E731
        return prepare(cuda.backend.driver, Write(), program, rows).kernel

    assert kernel(0.5, 10, 3) is kernel(0.25, 2000, 7)


def test_more_constants_than_a_kernel_may_have_parameters(on_cupy):
    def program(xp, rows):
        n, x = rows.y_true, rows.y_pred
        parts = [xp.where((n > -step) & True, x * (step / 7), -xp.inf if step == 255 else -0.5) for step in range(256)]
        while len(parts) > 1:
            parts = [a + b for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0], xp.astype(n, xp.uint64) ^ (2**64 - 2), n + -(2**63)

    assert_same_map(on_cupy, program, Rows(np.arange(-300, 9, 7), np.linspace(1, 2, 45)))


@pytest.mark.parametrize(
    "program",
    [
        lambda xp, rows: (xp.sort(xp.wide(rows.y_true), axis=-1),),
        lambda xp, rows: (xp.cumulative_sum(xp.wide(rows.y_true), axis=-1),),
        lambda xp, rows: (xp.reshape(xp.comparable(rows.y_true), (rows.y_true.shape[0], -1)) > 0,),
        lambda xp, rows: (xp.best("y_true", xp.flip(rows.y_true, axis=1)),),
    ],
)
def test_what_cannot_be_traced_runs_unfused_and_keeps_subnormals(cuda, program):
    rows = Rows(np.float32([[3e-40, 1e-40], [0, 2e-40], [1, 2]]), mask=np.array([True, True, False]))
    with cuda.backend as backend:
        assert prepare(backend.driver, Write(), program, placed(cuda, rows)) is None
        (found,) = backend.map(program, placed(cuda, rows))
        np.testing.assert_array_equal(backend.to_host(found), HOST.map(program, rows)[0])
