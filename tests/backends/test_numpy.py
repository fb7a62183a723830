"""What the NumPy backend promises of threads, forks and memory."""

import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import gpueval
from gpueval import metrics as m
from gpueval.backends import HOST

RANDOM = np.random.default_rng(0)
LABELS, SCORES = RANDOM.integers(0, 2, 600_000), RANDOM.random(600_000, np.float32)


def results(_=None):
    return m.roc_auc_score(LABELS, SCORES), m.f1_score(LABELS, SCORES > 0.5), m.r2_score(LABELS, SCORES)


@pytest.fixture(autouse=True)
def four_threads():
    gpueval.set_num_threads(4)
    yield
    gpueval.set_num_threads(None)


def test_the_thread_count_changes_no_result():
    expected = results()
    gpueval.set_num_threads(1)
    assert results() == expected
    assert set(HOST.each(lambda _: threading.current_thread(), range(50))) == {threading.current_thread()}


def test_the_environment_sets_the_default(monkeypatch):
    gpueval.set_num_threads(None)
    monkeypatch.delenv("GPUEVAL_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert gpueval.get_num_threads() == 5
    monkeypatch.setenv("GPUEVAL_NUM_THREADS", "3")
    assert gpueval.get_num_threads() == 3


def test_from_several_threads():
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(results, range(12))) == {results()}


def test_from_a_thread_that_outlives_the_main_one():
    code = """if True:
        import threading, numpy, gpueval
        def late():
            threading.main_thread().join()
            print(gpueval.metrics.mean_squared_error(numpy.zeros(10**6), numpy.ones(10**6)))
        gpueval.set_num_threads(2)
        threading.Thread(target=late).start()
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1.0\n"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    expected = results()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(results).get(timeout=60) == expected


def peak_bytes(function, n):
    y, scores = np.resize(LABELS, n), np.resize(SCORES, n)
    arguments = (
        (y, y[::-1]) if function in (m.confusion_matrix, m.f1_score) else (y, scores - (function is m.gini_score) * 0.5)
    )
    gpueval.set_num_threads(1)
    function(*arguments)
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize(
    ("function", "most"),
    [(m.roc_auc_score, 5), (m.gini_score, 5), (m.confusion_matrix, 0.05), (m.f1_score, 0.05), (m.r2_score, 0.05)],
)
def test_bytes_per_row(function, most):
    assert (peak_bytes(function, 4_000_000) - peak_bytes(function, 1_000_000)) / 3_000_000 < most


@pytest.mark.parametrize("dtype", ["U", "S", "int64", "float32"])
@pytest.mark.parametrize("distinct", [3, 3000])
@pytest.mark.parametrize("rare", [False, True])
def test_factorize(dtype, distinct, rare):
    values = RANDOM.integers(0, distinct, 40_000) * 99_991
    values[1] -= rare
    values = values.astype(dtype)[::-1]
    expected, expected_codes = np.unique(values, return_inverse=True)
    codes, found = HOST.factorize(values)
    assert (found.tolist(), codes.tolist()) == (expected.tolist(), expected_codes.tolist())


def test_texts_with_one_hash_stay_apart():
    by_hash = {}
    for text in RANDOM.integers(10**9, 10**10, 600_000).astype("U10").tolist():
        key = sum(ord(letter) * pow(0x9E3779B1, place + 1, 2**32) for place, letter in enumerate(text)) % 2**32
        if by_hash.setdefault(key, text) != text:
            break
    pair = sorted([by_hash[key], text])
    assert pair[0] != pair[1]
    assert HOST.factorize(np.array(pair * 1000))[1].tolist() == pair


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, np.int64, np.uint64])
def test_argsort_is_stable_over_the_whole_range(dtype):
    bits = RANDOM.integers(0, 256, 5000 * 8, np.uint8).view(dtype)[:5000]
    values = np.concatenate([bits, bits[:999], np.array([0, -0.0, 0, 1], dtype)])
    values = values[values == values]
    np.testing.assert_array_equal(HOST.argsort(values), values.argsort(kind="stable"))


def test_a_busy_pool_holds_on_to_nothing():
    """The caller does all the work itself, and the job that it offered to the pool stays in the queue."""
    gpueval.set_num_threads(2)
    started, release = threading.Barrier(3), threading.Event()
    busy = threading.Thread(target=HOST.each, args=(lambda item: item or (started.wait(), release.wait()), [0, 0, 1]))
    busy.start()
    try:
        started.wait(60)
        items = [np.ones(3) for _ in range(3)]
        references = [weakref.ref(x) for x in (*items, *HOST.each(partial(np.add, items[0]), items))]
        del items
        assert [reference() for reference in references] == [None] * 6
    finally:
        release.set()
        busy.join()


@pytest.mark.parametrize("weight_dtype", [None, "float32", "float64"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("n", "distinct"), [(900, 20), (900, 300), (2048, 10**6), (150_001, 50_000), (150_001, 15_000)]
)
def test_auc_with_ties_of_every_length(n, distinct, dtype, weight_dtype):
    random = np.random.default_rng(n)
    y, rank, weight = random.integers(0, 2, n), random.integers(0, distinct, n), random.integers(1, 9, n)
    weight = weight if weight_dtype else np.ones(n, int)
    positive, negative = (np.bincount(rank, weight * (y == label)) for label in (1, 0))
    expected = (positive * (negative.cumsum() - negative / 2)).sum() / (positive.sum() * negative.sum())
    weight = weight_dtype and weight.astype(weight_dtype)
    assert m.roc_auc_score(y, rank.astype(dtype), sample_weight=weight) == expected
