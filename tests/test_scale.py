"""Inputs that are small, but whose tables would be huge: they take memory in proportion to their rows."""

import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
import scipy.sparse

import gpueval
from gpueval import Evaluator, evaluate
from gpueval.model_selection import StratifiedKFold
from gpueval.summaries import by_group
from gpueval.summaries.counts import CountRecipe
from tests.metrics.examples import WIDTHS, data, variants


@contextmanager
def within(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


def test_many_classes_in_many_groups():
    n, random = 400_000, np.random.default_rng(0)
    y_true, groups = random.integers(0, 64, n), np.arange(n) // 2
    y_pred = np.where(random.random(n) < 0.7, y_true, (y_true + 1) % 64)
    evaluator, right = Evaluator("accuracy", task="multiclass", num_classes=64), (y_true == y_pred).reshape(-1, 2)
    with within(150):  # a matrix for each group would take 6,500
        evaluator.update(y_true, y_pred, groups=groups)
        assert evaluator.compute() == {"accuracy": right.mean()}
        assert sum(array.nbytes for array in evaluator._local().rows.export().values()) < 25 * n
        reports = [evaluator.report(), evaluate(y_true, y_pred, task="multiclass", metrics="accuracy", by=groups)]
    for report in reports:
        np.testing.assert_array_equal(report.to_pandas().value[1:], right.mean(axis=1))


@pytest.mark.parametrize("task", WIDTHS)
def test_groups_taken_a_few_at_a_time_give_the_same(task, monkeypatch):
    y_true, scores, _, weight, _ = data(task)
    metrics = {key: metric for key, metric in variants(task).items() if not metric.spec.needs_groups}
    options = {"task": task, "metrics": metrics, "sample_weight": weight, "by": np.arange(90) // 30}
    expected = evaluate(y_true, scores, **options).to_pandas().value
    monkeypatch.setattr(by_group, "_CELLS_AT_ONCE", 2)
    np.testing.assert_allclose(evaluate(y_true, scores, **options).to_pandas().value, expected, rtol=1e-12, atol=1e-15)


def test_counting_the_rows_does_not_touch_the_groups(on, monkeypatch):
    monkeypatch.delattr(CountRecipe, "by_group")
    evaluator = Evaluator("accuracy", task="binary")
    for step in range(3):
        evaluator.update(on([0, 1]), on([1, 1]), groups=on([2 * step, 2 * step + 1]), mask=on([True, step > 0]))
        assert evaluator.count == 2 * step + 1


@pytest.mark.parametrize("dtype", [int, float])
def test_sparse_labels_stay_sparse(dtype):
    y_true = scipy.sparse.eye_array(100_000, format="csr", dtype=dtype)
    y_pred, evaluator = (
        y_true[np.arange(100_000) // 2 * 2],
        Evaluator("f1_micro", task="multilabel", num_classes=100_000),
    )
    with within(200):
        report = evaluate(y_true, y_pred, task="multilabel", by=np.arange(100_000) % 2)
        evaluator.update(y_true, y_pred)
    assert (report["f1_micro"], report["accuracy"], evaluator.compute()["f1_micro"]) == (0.5, 0.5, 0.5)
    assert [group["f1_macro"] for group in report.groups.values()] == [1, 0]
    with within(50), pytest.raises(ValueError, match="sparse, and would take"):
        evaluate(y_true, y_pred, task="multilabel", metrics="roc_auc")


def test_sparse_labels_give_what_dense_ones_do():
    y_true, _, y_pred, weight, groups = data("multilabel")
    metrics = {key: metric for key, metric in variants("multilabel").items() if metric.spec.reads == "labels"}
    metrics["some"] = gpueval.metric("f1_samples", labels=[2, 0], zero_division=1)
    options = {"task": "multilabel", "metrics": metrics, "sample_weight": weight - 1, "by": groups}
    expected, sparse = evaluate(y_true, y_pred, **options).to_pandas().value, scipy.sparse.csc_matrix(y_true)
    evaluator = Evaluator(metrics, task="multilabel", num_classes=3)
    for rows in (slice(40), slice(40, None)):
        evaluator.update(sparse[rows], y_pred[rows], sample_weight=weight[rows] - 1, groups=groups[rows])
    for report in (evaluate(sparse, y_pred, **options), evaluator.report()):
        np.testing.assert_allclose(report.to_pandas().value, expected, rtol=1e-12)
    assert evaluator.count == np.count_nonzero(weight - 1)
    intervals = [
        gpueval.confidence_interval("f1_macro", x, y_pred, n_resamples=20, random_state=0) for x in (sparse, y_true)
    ]
    assert intervals[0] == intervals[1]


def test_tables_too_large_to_hold_are_refused_at_once():
    y = np.append(np.arange(100_000).repeat(2), [0] * 100_000)
    with within(100), pytest.warns(UserWarning, match="get no row"), pytest.raises(ValueError, match="over the limit"):
        next(StratifiedKFold(100_000).split(y, y))
    y = np.arange(5000) % 1000
    with within(200), pytest.raises(ValueError, match="too many to keep"):
        gpueval.confidence_interval("confusion_matrix", y, y)
