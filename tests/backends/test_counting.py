"""Large blocks of labels, which NumPy counts in narrow integers and by several routes."""

import numpy as np
import pytest
import sklearn.metrics

import gpueval
from gpueval import metrics as m
from gpueval.backends import HOST

N = 300_001  # a long block, and a short one of odd length


def labels(k, dtype, n=N, first=0):
    random = np.random.default_rng(k)
    y = random.integers(0, k, n)
    p = np.where(random.random(n) < 0.7, y, random.integers(0, k, n))
    matrix = np.bincount(y * k + p, minlength=k * k).reshape(k, k)
    return (y + first).astype(dtype), (p + first).astype(dtype), matrix


@pytest.mark.parametrize("n", [N, 200_001, 9001])
@pytest.mark.parametrize(
    ("k", "dtype"),
    [
        (2, bool),
        (2, "f2"),
        (3, "i1"),
        (10, "i8"),
        (15, "u1"),
        (16, "i1"),
        (63, "f4"),
        (64, "u2"),
        (255, "u1"),
        (256, "u1"),
    ],
)
def test_counts_in_every_width(k, dtype, n):
    y, p, matrix = labels(k, dtype, n)
    f1 = np.mean(2 * matrix.diagonal() / (matrix.sum(0) + matrix.sum(1)))
    assert np.array_equal(m.confusion_matrix(y, p), matrix)
    assert m.accuracy_score(y, p) == matrix.trace() / n
    assert m.f1_score(y, p, average="macro") == pytest.approx(f1, rel=1e-12)
    for name, expected in (("confusion_matrix", matrix), ("f1_macro", f1)):
        evaluator = gpueval.Evaluator([name], task="multiclass", num_classes=k)
        evaluator.update(y.astype(int), p.astype(int), mask=np.ones(n, bool))
        assert evaluator.count == n
        assert evaluator.compute()[name] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("first", [-5, 1, 120, 70_000])
def test_classes_that_do_not_start_at_zero(first):
    y, p, matrix = labels(10, np.int32, first=first)
    assert np.array_equal(m.confusion_matrix(y, p), matrix)


@pytest.mark.parametrize("rare", [2, 257, -255])
def test_a_rare_class_among_labels_that_look_binary(rare):
    y, p, _ = labels(2, np.int64)
    y[-2] = rare
    assert np.array_equal(m.confusion_matrix(y, p), sklearn.metrics.confusion_matrix(y, p))


@pytest.mark.parametrize("width", [2, 63, 64])
def test_multilabel_scores(width):
    random = np.random.default_rng(0)
    y, score = random.random((5001, width)) < 0.3, random.random((5001, width))
    found = gpueval.evaluate(y, score, task="multilabel", metrics=["recall_macro"])["recall_macro"]
    assert found == pytest.approx(np.mean((y & (score >= 0.5)).sum(0) / y.sum(0)), rel=1e-12)


@pytest.mark.parametrize("dtypes", [("int64", "int64"), ("int64", "float32"), ("float64", "int64")])
@pytest.mark.parametrize("large", [2**24, 2**53])
def test_accuracy_tells_large_labels_apart(on, dtypes, large):
    y, p = ([3, 4, large + (dtype == "int64") * (side + 1)] for side, dtype in enumerate(dtypes))
    assert m.accuracy_score(on(y, dtypes[0]), on(p, dtypes[1]), normalize=False) == 2


def test_every_float16_is_widened_exactly():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)[::-1].copy()
    with np.errstate(invalid="ignore"):
        assert HOST.widen_half(halves).tobytes() == halves.astype(np.float32).tobytes()
