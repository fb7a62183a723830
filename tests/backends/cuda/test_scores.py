"""Comparisons of scores give the host's results on the device, wherever the scores lie in memory."""

import operator

import ml_dtypes
import numpy as np
import pytest

from gpueval.backends import HOST, Rows
from gpueval.checks import FINITE, NOT_NAN, PROBABILITY, BadValue
from gpueval.summaries.scores import ClassScores, reaches
from tests.backends.cuda.compare import added, assert_same_map, assert_same_totals, device_array, placed

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def extremes(dtype):
    """Zeros, subnormals, ones, the greatest numbers and infinities, of both signs."""
    limits = ml_dtypes.finfo(dtype)
    tiny = float(limits.smallest_subnormal)
    sizes = np.array([0, tiny, 2 * tiny, float(limits.tiny), 1, 1 + float(limits.eps), float(limits.max), np.inf])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def nans(dtype):
    """The NaNs whose bits are next to each infinity's, and the furthest from them."""
    unsigned = np.dtype(f"u{np.dtype(dtype).itemsize}")
    all_ones = np.array([np.iinfo(unsigned).max >> 1, np.iinfo(unsigned).max], unsigned)
    return np.concatenate([np.array([np.inf, -np.inf], dtype).view(unsigned) + 1, all_ones]).view(dtype)


def shifted(on, values, by):
    """`values` on the device, starting `by` elements past an aligned address."""
    padded = np.concatenate([np.zeros(by, values.dtype), values.ravel()])
    return device_array(on, padded)[by:].reshape(values.shape)


def ranks(xp, rows):
    scores = ClassScores(xp, "y_pred", rows.y_pred, rows.y_pred.shape[-1])
    return xp.best("y_pred", rows.y_pred), scores.classes_ahead(rows.y_true)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_comparison_of_two_scores(cuda, dtype):
    values = np.concatenate([extremes(dtype), nans(dtype)])
    rows = Rows(np.repeat(values, len(values)), np.tile(values, len(values)))
    assert_same_map(cuda, lambda xp, rows: tuple(test(rows.y_true, rows.y_pred) for test in COMPARISONS), rows)


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_every_comparison_with_a_constant_that_is_not_rounded(cuda, dtype):
    values = np.concatenate([extremes(dtype), nans(dtype)])
    exact = extremes(dtype).astype(float)
    with np.errstate(over="ignore"):
        constants = [*exact, *np.nextafter(exact, np.inf), *np.nextafter(exact, -np.inf), 0.1, 1e300, np.nan]
    for constant in map(float, constants):

        def program(xp, rows, constant=constant):
            return tuple(test(xp.wide(rows.y_true), constant) for test in COMPARISONS)

        assert_same_map(cuda, program, Rows(values))


@pytest.mark.parametrize("columns", [1, 3, 70, 5000])
def test_each_column_has_its_own_threshold(cuda, columns):
    rng = np.random.default_rng(columns)
    thresholds = (*rng.random(columns - 1).round(1).tolist(), -np.inf)
    rows = Rows(rng.random((9, columns)).round(1).astype(np.float32))

    def decisions(xp, rows):
        return (reaches(xp, rows.y_true, thresholds),)

    assert_same_map(cuda, decisions, rows)
    assert_same_totals(cuda, ("sum",), (columns,), lambda xp, rows: ([xp.wide(*decisions(xp, rows))], None), rows)


@pytest.mark.parametrize("dtype", [*FLOATS, np.int8])
@pytest.mark.parametrize("columns", [2, 16, 31, 33, 301, 4099])
def test_the_top_classes_with_ties_and_extremes_in_any_layout(cuda, dtype, columns):
    rng = np.random.default_rng(columns)
    ascending = np.arange(-8, 8, dtype=dtype) if dtype is np.int8 else extremes(dtype)
    ascending = ascending[ascending.astype(float).argsort()]
    # Row i has the i + 1 lowest values, and its highest is rare, so that it turns up anywhere in the row.
    scores = np.array([ascending[np.maximum(i - rng.integers(0, columns, columns) // 2, 0)] for i in range(16)])
    scores[-1, :-1], scores[-1, -1] = ascending[-2], ascending[-1]
    label = rng.integers(0, columns, len(scores))
    expected = HOST.map(ranks, Rows(label, scores))
    with cuda.backend as backend:
        layouts = [shifted(cuda, scores, by) for by in (0, 1, 7)]
        layouts += [device_array(cuda, scores.T.copy()).T, device_array(cuda, scores[:, ::-1].copy())[:, ::-1]]
        for on_device in layouts:
            found = backend.map(ranks, Rows(device_array(cuda, label), on_device))
            np.testing.assert_array_equal([backend.to_host(values) for values in found], expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("columns", [19, 4099])
@pytest.mark.parametrize("view", ["best", "classes_ahead", "logit_loss"])
def test_any_nan_is_found_in_any_column(on_cupy, dtype, columns, view):
    def program(xp, rows):
        if view == "best":
            return (xp.best("y_pred", rows.y_pred),)
        return (getattr(ClassScores(xp, "y_pred", rows.y_pred, columns), view)(rows.y_true),)

    for nan, column in zip(nans(dtype), (0, 3, columns // 2, columns - 1), strict=True):
        scores = np.zeros((2, columns), dtype)
        scores[1, column] = nan
        with on_cupy.backend as backend, pytest.raises(BadValue, match="y_pred contains NaN"):
            backend.map(program, Rows(on_cupy([3, 3]), shifted(on_cupy, scores, 1)))


@pytest.mark.parametrize("dtype", FLOATS[:3])
@pytest.mark.parametrize("check", [NOT_NAN, FINITE, PROBABILITY])
def test_a_check_refuses_exactly_the_values_outside_its_range(on_cupy, dtype, check):
    def program(xp, rows):
        xp.require("y_true", check, rows.y_true)
        return (xp.sum(rows.y_true > 0, axis=-1),)

    for value in np.concatenate([extremes(dtype), nans(dtype)]):
        scores = np.zeros((1, 19), dtype)
        scores[0, 5] = value
        with on_cupy.backend as backend, np.errstate(invalid="ignore"):
            if check.low <= float(value) <= check.high:
                assert backend.map(program, placed(on_cupy, Rows(scores)))[0].tolist() == [float(value) > 0]
                continue
            with pytest.raises(BadValue) as raised:
                backend.map(program, placed(on_cupy, Rows(scores)))
            np.testing.assert_equal(raised.value.value, float(value))


@pytest.mark.parametrize("n", [1, 6, 4099])
def test_totals_of_vectors_are_the_same_to_the_bit_at_any_alignment(cuda, n):
    def program(xp, rows):
        return [xp.wide(rows.y_true) * xp.wide(rows.y_pred)], rows.weight

    rng = np.random.default_rng(n)
    rows = Rows(rng.integers(1, 9, n), rng.random(n, np.float32), rng.random(n).astype(np.float16), np.arange(n) != 2)
    with cuda.backend as backend:
        moved = [Rows(*(shifted(cuda, x, by) for x in rows[:4])) for by in (0, 1, 2)]
        found = [added(backend.totals(("sum",)), program, [each]).tolist() for each in moved]
    assert found[0] == found[1] == found[2] == pytest.approx(added(HOST.totals(("sum",)), program, [rows]), rel=1e-12)
