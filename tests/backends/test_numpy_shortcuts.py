"""The quicker routes that the NumPy backend takes for large arrays give what NumPy's plain calls do."""

import math

import numpy as np
import pytest
import sklearn.metrics

import gpueval
from gpueval.backends import HOST
from gpueval.backends.numpy.sorting import distinct
from gpueval.checks import BadValue

RANDOM, OPS = np.random.default_rng(0), HOST.ops


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("shape", [(1100, 9), (1100, 37), (1100, 64), (1100, 127), (200, 256), (5, 70_000)])
def test_reductions_of_each_row(shape, dtype, order):
    x = RANDOM.integers(-20, 20, shape).astype(dtype, order=order)  # which ties, and sums exactly
    assert np.array_equal(OPS.sum(x, axis=-1), x.sum(1))
    assert np.array_equal(OPS.best("y_pred", x), x.argmax(1))
    assert np.array_equal(OPS.count_nonzero(x > -20, axis=1), (x > -20).sum(1))
    if x.dtype.kind == "f":
        x[1, 3], x[2], x[3, -1] = np.nan, -np.inf, np.inf
        with pytest.raises(BadValue, match="y_pred contains NaN"):
            OPS.best("y_pred", x)
    assert np.array_equal(OPS.max(x, axis=-1), x.max(1), equal_nan=True)


@pytest.mark.parametrize("n", [0, 5, 4097, 600_001])
@pytest.mark.parametrize("size", [1, 4, 64, 65, 5000])
def test_counts_and_weights_of_few_and_of_many_bins(n, size):
    index, weight = (RANDOM.random(n) ** 4 * size).astype(np.int64), RANDOM.integers(0, 9, n) / 4
    for found, expected in [
        (HOST.bincount(index, size), np.bincount(index, None, size).astype(np.int64)),
        (HOST.bincount(index, size, weight), np.bincount(index, weight, size).astype(np.float64)),
    ]:
        assert found.dtype == expected.dtype and np.array_equal(found, expected)


@pytest.mark.parametrize("sizes", [(), (0,), (1, 0), (50, 300_000)])
def test_distinct_values(sizes):
    arrays = [RANDOM.integers(-40_000, 40_000, size) * 2**40 for size in sizes]
    before = [x.tolist() for x in arrays]
    assert distinct(*arrays).tolist() == sorted({value for x in before for value in x})
    assert [x.tolist() for x in arrays] == before


def test_a_few_groups_are_summarised_block_by_block():
    n = 600_000
    by = np.where(np.arange(n) > n - 9, 3, np.sort(RANDOM.integers(0, 3, n)))  # Most blocks lack some groups.
    y_true, weight = RANDOM.normal(1e6 * by, 1), RANDOM.random(n)
    y_pred = y_true + RANDOM.normal(0, 0.5, n)
    report = gpueval.evaluate(y_true, y_pred, task="regression", metrics=["r2"], by=by, sample_weight=weight)
    for group in range(4):
        own = by == group
        expected = sklearn.metrics.r2_score(y_true[own], y_pred[own], sample_weight=weight[own])
        assert math.isclose(report.groups[group]["r2"], expected, rel_tol=1e-9)


@pytest.mark.parametrize("threads", [2, 3, 8])
@pytest.mark.parametrize("tied", [0, 0.05, 0.5, 1])
def test_threads_sort_keys_with_and_without_long_ties(threads, tied, monkeypatch):
    monkeypatch.setattr("gpueval.backends.numpy.threads._limit", threads)
    keys = np.where(RANDOM.random(300_000) < tied, 7, RANDOM.integers(0, 2**32, 300_000)).astype(np.uint32)
    assert np.array_equal(HOST.sort(keys.copy()), np.sort(keys))


@pytest.mark.parametrize("n", [3000, 300_000])
@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint64])
@pytest.mark.parametrize(("clusters", "width"), [(1, 1), (3, 50), (3, 2**20), (100_000, 1), (100_000, 9)])
def test_values_that_differ_in_their_last_bits_alone_are_put_in_a_stable_order(n, dtype, clusters, width):
    bits = RANDOM.choice(RANDOM.integers(0, 2**62, clusters), n) + RANDOM.integers(0, width, n)
    bits[::2] |= np.int64(-(2**63))
    assert np.array_equal(HOST.argsort(bits.view(dtype)), bits.view(dtype).argsort(kind="stable"))


@pytest.mark.parametrize("n", [2**17 - 1, 2**17, 2**18 - 2])
@pytest.mark.parametrize("rate", [0.5, 0.99])
def test_the_pairs_of_a_full_block_do_not_overflow(n, rate):
    score, y_true = np.arange(n, dtype=np.float32), np.arange(n) >= (1 - rate) * n
    assert gpueval.metrics.roc_auc_score(y_true, score) == 1 and gpueval.metrics.roc_auc_score(~y_true, score) == 0
    y_true = RANDOM.random(n) < rate
    wins = int((~y_true).cumsum()[y_true].sum())
    assert gpueval.metrics.roc_auc_score(y_true, score) == wins / (int(y_true.sum()) * int((~y_true).sum()))
