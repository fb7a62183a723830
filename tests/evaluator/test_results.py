"""Means, curves, thresholds and flat results from a stream."""

import json
import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import gpueval
from gpueval import Evaluator
from tests.metrics.examples import WIDTHS, data

CURVES = ["roc_curve", "precision_recall_curve", "calibration_curve", "gains_table"]


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("window", [None, 2])
def test_a_scalar_counts_for_each_row_and_a_vector_has_a_value_for_each(on, task, window):
    y_true, scores, _, weight, _ = data(task)
    each, mask = np.arange(90.0) ** 2, np.arange(90) % 5 > 0
    metric = "mae" if task == "regression" else "accuracy"
    stream = Evaluator(metric, task=task, num_classes=WIDTHS[task], means=["loss", "a.b"], window=window)
    for span, loss in ((slice(0, 20), on(2.0)), (slice(20, 90), 5)):
        stream = pickle.loads(pickle.dumps(stream))
        means = {"a.b": on(np.where(mask, each, np.nan)[span]), "loss": loss}
        stream.update(
            on(y_true[span]), on(scores[span]), sample_weight=on(weight[span]), mask=on(mask[span]), means=means
        )
    results = stream.compute()
    assert list(results) == [metric, "loss", "a.b"]
    assert results["loss"] == pytest.approx(np.average(np.where(np.arange(90) < 20, 2, 5), weights=weight * mask))
    assert results["a.b"] == pytest.approx(np.average(each, weights=weight * mask))


def test_a_mean_counts_the_rows_that_the_metrics_count(on):
    tokens = Evaluator("accuracy", task="multiclass", num_classes=3, ignore_index=-100, means="loss")
    tokens.update(on([[0, 1, -100], [2, -100, -100]]), on([[0, 0, 0]] * 2), means={"loss": on([1.0, 4.0])})
    tokens.update(on([[-100]]), on([[0]]), means={"loss": on(np.nan)})
    assert tokens.compute()["loss"] == 2
    cells = Evaluator("hamming_loss", task="multilabel", num_classes=2, ignore_index=-1, means="loss")
    cells.update(on([[0, 1], [-1, 1], [-1, -1]]), on([[0, 1]] * 3), means={"loss": on([-1.0, -5.0, np.nan])})
    assert cells.compute()["loss"] == -3


def test_means_go_with_sparse_labels_groups_and_merges():
    from scipy.sparse import csr_array

    first, second = (Evaluator("f1_micro", task="multilabel", num_classes=2, means=["loss"]) for _ in range(2))
    first.update(csr_array(np.eye(2, dtype=int)), csr_array(np.eye(2, dtype=int)), groups=["a", "b"], means={"loss": 1})
    second.update([[0, 1]], [[0, 1]], groups=["b"], means={"loss": [4]})
    report = first.merge(second).report()
    assert (report["loss"], report.groups["a"]["loss"], report.groups["b"]["loss"]) == (2, 1, 2.5)
    assert "loss" in str(report)
    with pytest.raises(ValueError, match="differ in metrics"):
        first.merge(Evaluator("f1_micro", task="multilabel", num_classes=2))


@pytest.mark.parametrize(
    ("means", "message"),
    [
        (None, "a value for each of"),
        (0.5, "a value for each of"),
        ({"loss": 1, "other": 2}, "other"),
        ({"loss": [1, 2, 3]}, r"means\['loss'\] has shape"),
        ({"loss": np.nan}, r"means\['loss'\]"),
        ({"loss": "low"}, r"means\['loss'\]"),
    ],
)
def test_bad_means_change_nothing(means, message):
    stream = Evaluator("accuracy", task="binary", means=["loss"])
    stream.update([0], [0], means={"loss": 3})
    with pytest.raises(ValueError, match=message):
        stream.update([0, 0], [1, 1], means=means)
    assert stream.compute() == {"accuracy": 1, "loss": 3}


def test_means_must_be_named_once_and_beforehand():
    with pytest.raises(ValueError, match="names none"):
        Evaluator("f1", task="binary").update([0], [0], means={"loss": 1})
    for means in (["f1"], ["loss", "loss"], [1], 1):
        with pytest.raises(ValueError, match="means"):
            Evaluator("f1", task="binary", means=means)


@pytest.mark.parametrize("from_logits", [False, True])
def test_curves_are_their_functions(on, from_logits):
    y_true = data("binary")[0]
    logits = np.random.default_rng(0).integers(-20, 20, 90) / 8 + y_true + 1 / 64
    probabilities = expit(logits)
    stream = Evaluator([*CURVES, "best_threshold"], task="binary", from_logits=from_logits, window=2)
    for span in (slice(0, 9), slice(0, 30), slice(30, 90)):
        stream.update(on(y_true[span]), on((logits if from_logits else probabilities)[span]))
    results = stream.compute()
    stream.reset()
    for oracle in (sk.roc_curve, sk.precision_recall_curve):
        for ours, theirs in zip(results[oracle.__name__], oracle(y_true, probabilities), strict=True):
            np.testing.assert_allclose(on.host(ours), theirs, 1e-6)
    expected = calibration_curve(y_true, probabilities, n_bins=10)
    np.testing.assert_allclose([on.host(x) for x in results["calibration_curve"]], expected, 1e-6)
    for name, column in gpueval.metrics.gains_table(y_true, probabilities).items():
        np.testing.assert_allclose(on.host(results["gains_table"][name]), column, 1e-6, 1e-12)
    best = max((sk.f1_score(y_true, probabilities >= cut), cut) for cut in np.unique(probabilities))
    assert results["best_threshold"] == pytest.approx(best[::-1])


@pytest.mark.parametrize("scale", [{"from_logits": True}, {"raw_scores": True}])
def test_each_threshold_gives_its_point_back(scale):
    random = np.random.default_rng(0)
    y_true, scores = random.integers(0, 2, 60), np.append(random.normal(0, 6, 59), 0).astype(np.float32)
    whole = gpueval.metric("roc_curve", drop_intermediate=False)
    stream = Evaluator([whole, "precision_recall_curve", "best_threshold"], task="binary", **scale)
    stream.update(y_true, scores)
    results = stream.compute()

    def at(threshold):
        return gpueval.evaluate(
            y_true, scores, task="binary", metrics=["recall", "specificity", "f1"], threshold=threshold, **scale
        )

    for fpr, tpr, threshold in list(zip(*results["roc_curve"], strict=True))[1:]:
        assert (1 - at(threshold)["specificity"], at(threshold)["recall"]) == pytest.approx((fpr, tpr))
    np.testing.assert_array_equal(results["precision_recall_curve"][2], results["roc_curve"][2][:0:-1])
    assert at(results["best_threshold"][0])["f1"] == pytest.approx(results["best_threshold"][1])


@pytest.mark.parametrize("name", [*CURVES, "best_threshold"])
def test_reports_intervals_and_scorers_refuse_curves_by_name(name):
    y_true, scores = data("binary")[:2]
    alone, beside = Evaluator(name, task="binary"), Evaluator([name, "f1"], task="binary")
    for stream in (alone, beside):
        stream.update(y_true, scores, groups=y_true)
    assert list(beside.report()) == ["f1"]
    for call in (
        alone.report,
        lambda: gpueval.evaluate(y_true, scores, task="binary", metrics=[name]),
        lambda: gpueval.confidence_interval(name, y_true, scores),
        lambda: gpueval.scorer(name),
        lambda: Evaluator(name, task="multilabel", num_classes=3),
    ):
        with pytest.raises(ValueError, match=name):
            call()


def test_flat_results_are_floats_without_curves(on):
    best = gpueval.metric("best_threshold", metric=gpueval.metric("fbeta", beta=2))
    stream = Evaluator(["f1", "recall_per_class", "confusion_matrix", best, *CURVES], task="binary", means=["loss"])
    stream.update(on([0, 0, 1]), on([0.25, 0.5, 0.75]), means={"loss": 2})
    stream.load_state_dict(stream.state_dict())
    flat = stream.compute(flat=True, prefix="val_")
    expected = {"f1": 2 / 3, "recall_per_class_0": 0.5, "recall_per_class_1": 1, "loss": 2}
    expected |= {"confusion_matrix_0_0": 1, "confusion_matrix_0_1": 1, "confusion_matrix_1_0": 0}
    expected |= {"confusion_matrix_1_1": 1, "best_threshold_0": 0.75, "best_threshold_1": 1}
    assert json.loads(json.dumps(flat)) == {f"val_{key}": value for key, value in expected.items()}
    assert set(map(type, flat.values())) == {float}


def test_flat_keys_cannot_collide():
    stream = Evaluator({"recall": "recall_per_class", "recall_1": "f1"}, task="binary")
    stream.update([0, 1], [0, 1])
    with pytest.raises(ValueError, match="recall_1"):
        stream.compute(flat=True, reset=True)
    assert stream.count == 2


def test_no_update_waits_for_a_gpu(on_cupy, cost_of):
    y_true, scores = map(on_cupy, data("binary")[:2])
    stream = Evaluator([*CURVES, "best_threshold"], task="binary", means=["loss", "each", "rate"])
    means = {"loss": scores[0], "each": scores, "rate": 0.1}
    assert not cost_of(lambda: [stream.update(y_true, scores, means=means) for _ in range(3)]).waits
