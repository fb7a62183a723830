"""Intervals from summaries alone equal those that `evaluate` gets from the rows."""

import pickle

import numpy as np
import pytest

import gpueval
from gpueval import Evaluator
from tests.metrics.examples import WIDTHS, data


def on_dask():
    return pytest.importorskip("dask.array"), pytest.importorskip("gpueval.integrations.dask")


pytestmark = pytest.mark.filterwarnings("ignore:Some intervals")
METRICS = {
    "binary": ["roc_auc", "gini", "ks", "log_loss", "brier", "ece", "accuracy", "recall", "f1", "mcc"],
    "multiclass": ["accuracy", "f1_macro", "mcc", "log_loss", "perplexity", "top2_accuracy", "ece"],
    "multilabel": ["accuracy", gpueval.metric("f1_samples", zero_division=1)],
    "regression": ["rmse", "mae", "median_absolute_error", "harmonic_squared_error"],
}


def rows_of(task):
    y_true, y_pred, _, weight, _ = data(task, n=300)
    if task == "regression" and y_true.ndim > 1:
        y_true, y_pred = y_true[:, 0], y_pred[:, 0]
    return y_true, y_pred, weight, np.arange(300) * 7 % 3


def assert_same(found, expected):
    for mine, theirs in [(found, expected), *((found.groups[x], expected.groups[x]) for x in expected.groups)]:
        assert list(mine.intervals) == list(theirs.intervals) != []
        for key, interval in theirs.intervals.items():
            assert mine.intervals[key][:4] == pytest.approx(interval[:4], rel=1e-7), key
            assert mine.intervals[key].method == interval.method


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", METRICS)
def test_batches_give_the_intervals_of_all_the_rows(on, task, weighted):
    y_true, y_pred, weight, groups = rows_of(task)
    options = {"task": task, "confidence": 0.9, "weight_type": "frequency" if weighted else None}
    width = WIDTHS[task] if task.startswith("multi") else None
    first, second = (Evaluator(METRICS[task], num_classes=width, **options) for _ in "12")
    for evaluator, part in [(first, slice(0, 100)), (second, slice(100, 130)), (first, slice(130, 300))]:
        own = on(weight[part]) if weighted else None
        evaluator.update(on(y_true[part]), on(y_pred[part]), sample_weight=own, groups=on(groups[part]))
    expected = gpueval.evaluate(
        y_true, y_pred, metrics=METRICS[task], sample_weight=weight if weighted else None, by=groups, **options
    )
    assert_same(first.merge(pickle.loads(pickle.dumps(second))).report(), expected)


@pytest.mark.parametrize("task", METRICS)
def test_partitions_give_the_intervals_of_all_the_rows(task):
    da, dask = on_dask()
    y_true, y_pred, _, by = rows = rows_of(task)
    options = {"task": task, "metrics": METRICS[task], "confidence": 0.9}
    lazy = [da.from_array(x, chunks=(110, *x.shape[1:])) for x in rows]
    assert_same(dask.evaluate(*lazy[:2], by=lazy[3], **options), gpueval.evaluate(y_true, y_pred, by=by, **options))


def test_average_precision_has_an_interval_overall_but_not_by_group():
    y_true, y_pred, _, groups = rows_of("binary")
    evaluator = Evaluator(["average_precision"], task="binary", confidence=0.95, means=["loss"])
    evaluator.update(y_true, y_pred, groups=groups, means={"loss": 1.0})
    with pytest.warns(UserWarning, match="In groups, the intervals of 'average_precision'"):
        found = evaluator.report().intervals
    assert found == {
        "average_precision": pytest.approx(gpueval.confidence_interval("average_precision", y_true, y_pred))
    }


def test_bins_widen_an_interval_by_their_error():
    y_true, y_pred, *_ = rows_of("binary")
    evaluator = Evaluator(["roc_auc"], task="binary", confidence=0.95, bins=64)
    evaluator.update(y_true, y_pred)
    found, exact = evaluator.report().intervals["roc_auc"], gpueval.confidence_interval("roc_auc", y_true, y_pred)
    assert found.low < exact.low < exact.high < found.high


@pytest.mark.parametrize(
    ("task", "name"),
    [("regression", "r2"), ("regression", "max_error"), ("multiclass", "roc_auc"), ("multilabel", "f1_macro")],
)
def test_what_needs_the_rows_is_refused_by_name(task, name):
    message = f"intervals of '{name}' need all the rows"
    with pytest.raises(ValueError, match=message):
        Evaluator([name], task=task, num_classes=None if task == "regression" else 3, confidence=0.95)
    da, dask = on_dask()
    with pytest.raises(ValueError, match=message):
        dask.evaluate(*map(da.from_array, rows_of(task)[:2]), task=task, metrics=[name], confidence=0.95)


def test_a_default_report_of_dask_says_what_it_leaves_out():
    da, dask = on_dask()
    y_true, y_pred = map(da.from_array, rows_of("regression")[:2])
    with pytest.warns(UserWarning, match="Paired tests need"), pytest.warns(UserWarning, match="'r2', 'explained_var"):
        report = dask.evaluate(y_true, {"a": y_pred, "b": y_pred + 1}, task="regression", confidence=0.95)
    assert list(report.intervals) == ["rmse", "mae", "median_absolute_error"] and not report.comparisons
    assert "b - a" in repr(report)


def test_weights_must_be_frequencies_and_states_must_have_been_kept_for_intervals():
    evaluator = Evaluator(["mae"], task="regression", confidence=0.95)
    with pytest.raises(ValueError, match="sample_weight and weight_type go together"):
        evaluator.update([1.0, 2.0], [2.0, 2.0], sample_weight=[1, 2])
    with pytest.raises(ValueError, match="'sampling' needs all the rows"):
        Evaluator(["mae"], task="regression", confidence=0.95, weight_type="sampling")
    with pytest.raises(ValueError, match="differ in confidence"):
        evaluator.merge(Evaluator(["mae"], task="regression"))
