"""Raw scores, and thresholds by model and by label."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn

import gpueval
from gpueval import Evaluator, evaluate

RANDOM = np.random.default_rng(0)
Y, LABELS = RANDOM.integers(0, 2, 60), RANDOM.integers(0, 2, (60, 3))
MARKER, SCORES = RANDOM.integers(300, 800, 60) + 80 * Y, RANDOM.random((60, 3))


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_raw_scores_are_ranked_as_given_and_cut_on_their_own_scale(on, dtype):
    options = {"task": "binary", "raw_scores": True, "threshold": 600}
    expected = {"roc_auc": sklearn.roc_auc_score(Y, MARKER), "f1": sklearn.f1_score(Y, MARKER >= 600)}
    report, evaluator = evaluate(on(Y), on(MARKER, dtype), **options), Evaluator(list(expected), **options)
    evaluator.update(on(Y), on(MARKER, dtype))
    assert {key: report[key] for key in expected} == evaluator.compute() == pytest.approx(expected)
    assert gpueval.confidence_interval("f1", on(Y), on(MARKER, dtype), **options).estimate == pytest.approx(
        expected["f1"]
    )
    assert "log_loss" not in report
    assert "threshold 600" in str(report)


def test_booleans_are_labels_beside_raw_scores(on):
    models = {"rule": on([False, True]), "marker": on([3, 9])}
    report = evaluate(on([0, 1]), models, task="binary", raw_scores=True, threshold=5, metrics="accuracy")
    assert report["accuracy"] == {"rule": 1, "marker": 1}


def test_raw_scores_have_no_default_threshold():
    assert list(evaluate(Y, MARKER, task="binary", raw_scores=True)) == ["roc_auc", "average_precision", "ks"]


def test_raw_class_scores_are_not_normalised(on):
    y, scores = np.arange(60) % 3, SCORES * [1, 10, -100]
    expected = np.mean([sklearn.roc_auc_score(y == j, scores[:, j]) for j in range(3)])
    assert evaluate(on(y), on(scores), task="multiclass", raw_scores=True, metrics="roc_auc")[
        "roc_auc"
    ] == pytest.approx(expected)


@pytest.mark.parametrize("from_logits", [False, True])
def test_a_threshold_for_each_label(on, from_logits):
    cuts, scores = [0.2, 0.5, 0.9], np.log(SCORES / (1 - SCORES)) if from_logits else SCORES
    expected = sklearn.recall_score(LABELS, np.greater_equal(SCORES, cuts), average=None)
    options = {"task": "multilabel", "from_logits": from_logits, "threshold": cuts}
    evaluator, resumed = (Evaluator("recall_per_class", num_classes=3, **options) for _ in range(2))
    evaluator.update(on(LABELS), on(scores))
    resumed.load_state_dict(evaluator.state_dict())
    for results in (resumed.compute(), evaluate(on(LABELS), on(scores), metrics="recall_per_class", **options)):
        np.testing.assert_allclose(on.host(results["recall_per_class"]), expected)


@pytest.mark.parametrize("hold", [dict, pd.Series])
def test_thresholds_with_names_are_matched_by_name(hold):
    y_true, cuts = pd.DataFrame(LABELS, columns=list("abc")), hold({"c": 0.9, "a": 0.2, "b": 0.5})
    report = evaluate(y_true, SCORES, task="multilabel", threshold=cuts, metrics="f1_macro")
    assert report["f1_macro"] == pytest.approx(
        sklearn.f1_score(LABELS, np.greater_equal(SCORES, [0.2, 0.5, 0.9]), average="macro")
    )


def test_a_stream_cannot_match_thresholds_by_name():
    with pytest.raises(ValueError, match="Pass a list"):
        gpueval.Evaluator("f1_macro", task="multilabel", num_classes=2, threshold=pd.Series({"b": 0.2, "a": 0.7}))


def test_a_threshold_for_each_model(on):
    models = {"old": on(SCORES[:, 0]), "new": on(SCORES[:, 1]), "rule": on(LABELS[:, 0])}
    report = evaluate(on(Y), models, task="binary", threshold={"new": 0.7, "old": 0.2}, confidence=0.9, n_resamples=9)
    decisions = {"old": SCORES[:, 0] >= 0.2, "new": SCORES[:, 1] >= 0.7, "rule": LABELS[:, 0]}
    assert report["f1"] == pytest.approx({name: sklearn.f1_score(Y, x) for name, x in decisions.items()})
    assert report.intervals["f1"]["new"].estimate == report["f1"]["new"]
    assert "thresholds 0.2 for old and 0.7 for new" in str(report)
    assert "threshold 0.7" in str(report.models["new"])
    test = gpueval.compare("f1", on(Y), models["new"], models["old"], threshold={"a": 0.7, "b": 0.2}, n_resamples=9)
    assert test.difference == pytest.approx(report.differences["new"]["f1"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raw_scores": True, "metrics": "log_loss"}, "log_loss needs probabilities"),
        ({"raw_scores": True, "metrics": "f1"}, "f1 needs a threshold"),
        ({"raw_scores": True, "from_logits": True}, "both are true"),
        ({"raw_scores": True, "task": "regression"}, "no meaning for a regression"),
        ({"threshold": 11}, r"threshold must be a number in \[0, 1\]"),
        ({"threshold": [0.2, 0.5]}, "only a multilabel task"),
        ({"threshold": {"a": 0.5}, "y_pred": {"a": SCORES[:, 0], "b": SCORES[:, 1]}}, "threshold names the models 'a'"),
        ({"threshold": [0.2, 0.5], "task": "multilabel", "y_true": LABELS, "y_pred": SCORES}, "there are 3 labels"),
    ],
)
def test_scales_and_thresholds_that_do_not_fit(options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(**{"y_true": Y, "y_pred": SCORES[:, 0], "task": "binary"} | options)


def test_raw_scores_have_no_grid():
    with pytest.raises(ValueError, match="cannot hold raw_scores"):
        Evaluator("roc_auc", task="binary", raw_scores=True, bins=100)


def test_the_threshold_that_predicts_no_positive_can_be_passed_back(on):
    y_true, y_score = on(np.array([0, 0, 1, 0])), on(np.array([1.0, 0.9, 0.1, 0.5]))
    threshold, value = gpueval.metrics.best_threshold(y_true, y_score, metric="accuracy")
    assert (threshold, value) == (np.inf, 0.75)
    evaluator = gpueval.Evaluator(["accuracy"], task="binary", threshold=threshold)
    evaluator.update(y_true, y_score)
    evaluator.load_state_dict(evaluator.state_dict())
    report = gpueval.evaluate(y_true, y_score, task="binary", metrics=["accuracy"], threshold=threshold)
    assert evaluator.compute() == dict(report) == {"accuracy": value}
