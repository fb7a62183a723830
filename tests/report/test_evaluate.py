"""`evaluate` gives what the metrics' own functions give, overall and in each group."""

import datetime
import weakref

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn

import gpueval
from gpueval import UndefinedMetricWarning, evaluate, metrics
from gpueval.backends.numpy.backend import NumpyBackend
from tests.metrics.examples import WIDTHS, data, one_shot, variants
from tests.placements import Placement, every_library

NUMPY = Placement(None)
Y, SCORE, LABELS, WEIGHT, BY = data("binary", n=200)
OTHER = data("binary", n=200, seed=1)[1]


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("weighted", [False, True])
def test_every_metric_equals_its_function(on, task, weighted):
    y_true, scores, labels, weight, by = data(task)
    weight, chosen = (weight - 1) / 3 if weighted else None, variants(task)
    chosen.pop("group_auc", None)
    report = evaluate(on(y_true), on(scores), task=task, metrics=chosen, sample_weight=on(weight), by=on(by))
    assert list(report.groups) == [0, 7]
    for found, rows in ((report, by >= 0), (report.groups[7], by == 7)):
        rows = rows & (weight > 0) if weighted else rows
        arrays = [None if x is None else x[rows] for x in (y_true, scores, labels, weight, by)]
        assert found.size == pytest.approx(weight[rows].sum() if weighted else rows.sum())
        for key, metric in chosen.items():
            np.testing.assert_allclose(
                on.host(found[key]), one_shot(NUMPY, metric, task, *arrays), 1e-9, 1e-12, err_msg=key
            )


def test_the_default_binary_report_equals_scikit_learn_from_one_sort(monkeypatch):
    sorts, rank = [], NumpyBackend.rank
    monkeypatch.setattr(
        NumpyBackend,
        "rank",
        lambda self, rows, **options: sorts.append(len(rows.y_true)) or rank(self, rows, **options),
    )
    report = evaluate(Y, SCORE, task="binary")
    assert sum(sorts) == len(Y)
    for name in ("roc_auc_score", "average_precision_score", "log_loss", "brier_score_loss"):
        assert report[name.removesuffix("_score")] == pytest.approx(getattr(sklearn, name)(Y, SCORE))
    for name in ("accuracy_score", "precision_score", "recall_score", "f1_score", "matthews_corrcoef"):
        assert report[name.removesuffix("_score")] == pytest.approx(getattr(sklearn, name)(Y, LABELS))
    np.testing.assert_equal(report.gains, metrics.gains_table(Y, SCORE))
    assert list(evaluate(Y, LABELS, task="binary")) == ["accuracy", "precision", "recall", "f1", "mcc"]
    with pytest.raises(KeyError, match="has no 'gini'; it has: roc_auc, "):
        report["gini"]


def test_the_gains_table_cuts_the_sorted_rows_into_tenths(on):
    random = np.random.default_rng(0)
    y_true, score = random.random(3000) < 0.3, random.random(3000)
    gains = evaluate(on(y_true), on(score), task="binary", metrics=["ks"]).gains
    labels, scores = (x[np.argsort(-score)].reshape(10, -1) for x in (y_true, score))
    expected = [labels.sum(axis=1), scores[:, 0], scores.mean(axis=1), scores[:, -1]]
    found = [on.host(gains[name]) for name in ("positives", "max_score", "mean_score", "min_score")]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_folds_equal_yardstick(on, reference_data):
    rows, values = (pd.read_csv(reference_data / name) for name in ("hpc_cv.csv", "reference_values.csv"))
    expected, classes = values[values.metric.str.startswith("roc_auc hand_till Fold")], ["VF", "F", "M", "L"]
    options = {"task": "multiclass", "metrics": ["roc_auc_ovo"], "by": rows.Resample}
    for report in (
        evaluate(rows.obs, on(rows[classes]), labels=classes, **options),
        evaluate(rows.obs, rows[classes], **options),
    ):
        found = {f"roc_auc hand_till {fold}": group["roc_auc_ovo"] for fold, group in report.groups.items()}
        assert found == pytest.approx(dict(zip(expected.metric, expected.value, strict=True)), abs=1e-12)
        assert len(found) == 10


@pytest.mark.parametrize("task", WIDTHS)
def test_a_stream_gives_the_same_report(on, task):
    y_true, scores, _, weight, groups = data(task)
    by = np.where(np.arange(90) < 30, "z", np.where(groups, "a", None))
    evaluator = gpueval.Evaluator(list(evaluate(y_true, scores, task=task)), task=task, num_classes=WIDTHS[task])
    for rows in np.split(np.arange(90), 3):
        evaluator.update(on(y_true[rows]), on(scores[rows]), sample_weight=on(weight[rows]), groups=by[rows])
    streamed, whole = evaluator.report(), evaluate(y_true, scores, task=task, sample_weight=weight, by=by)
    pd.testing.assert_frame_equal(streamed.to_pandas(), whole.to_pandas(), rtol=1e-9)
    assert list(streamed.groups) == ["a", "z", None]
    assert [line[:20] for line in str(streamed).splitlines()] == [line[:20] for line in str(whole).splitlines()]
    assert dict(streamed) == pytest.approx(evaluator.compute())


def test_models_side_by_side_have_the_paired_tests_of_compare(on):
    options = {"n_resamples": 50, "random_state": 3}
    models, names = {"old": on(OTHER), "new": on(SCORE)}, ["roc_auc", "f1", "brier"]
    report = evaluate(on(Y), models, task="binary", metrics=names, by=on(BY), confidence=0.9, **options)
    for found, rows in ((report, BY >= 0), (report.groups[7], BY == 7)):
        for name in names:
            expected = gpueval.compare(name, Y[rows], SCORE[rows], OTHER[rows], level=0.9, **options)
            assert found.comparisons["new"][name] == pytest.approx(expected)
            assert found.differences["new"][name] == pytest.approx(expected.difference)
            assert found.intervals[name]["new"].estimate == pytest.approx(found[name]["new"])
        alone = gpueval.confidence_interval("brier", Y[rows], OTHER[rows], level=0.9, **options)
        assert found.models["old"].intervals["brier"] == pytest.approx(alone)


def test_groups_with_one_class_or_one_row_are_nan_and_named():
    y_true, score, by = [0, 1, 0, 1, 1, 1, 0], [0.1, 0.4, 0.5, 0.9, 0.3, 0.2, 0.6], list("aaaabbc")
    with pytest.warns(UndefinedMetricWarning) as caught:
        report = evaluate(y_true, score, task="binary", metrics=["roc_auc"], by=by, confidence=0.95)
    assert "in 2 of 3 groups: 'b', 'c'" in str(caught[0].message)
    assert "groups 'c' have too little data" in str(caught[1].message)
    np.testing.assert_equal([group["roc_auc"] for group in report.groups.values()], [0.75, np.nan, np.nan])
    assert report.groups["c"].intervals == {}
    assert "n/a" in str(report)


def test_group_auc_takes_groups_and_has_no_breakdown():
    groups = np.arange(200) // 20
    report = evaluate(
        Y, SCORE, task="binary", metrics=["group_auc", "ks"], groups=groups, by=BY, confidence=0.9, n_resamples=20
    )
    assert report["group_auc"] == pytest.approx(metrics.group_auc_score(Y, SCORE, groups=groups))
    assert list(report.groups[0].intervals) == ["ks"]
    assert len(report.to_pandas()) == 4


def test_very_many_groups_stay_in_arrays():
    n = 300_000
    by = np.append(np.arange(n) // 2, [17] * 5)
    report = evaluate(np.arange(n + 5) % 2, np.arange(n + 5) % 4 == 1, task="binary", metrics=["roc_auc"], by=by)
    assert (len(report.groups), report.groups[100_000]["roc_auc"], report.groups[100_001]["roc_auc"]) == (
        n // 2,
        1,
        0.5,
    )
    assert "The 20 largest of 150,000 groups" in str(report)
    assert str(report).split("roc_auc\n")[-1].split()[:2] == ["17", "7"]
    assert len(report.to_pandas()) == n // 2 + 1


DAY = datetime.datetime(2024, 5, 1)


@pytest.mark.parametrize(
    ("by", "names"),
    [
        (["x", None, "x", np.nan], ["x", None]),
        (pd.Series([3, None, 3, None], dtype="Int64"), [3, None]),
        (pd.Categorical(["x", "y", "x", "y"], ["unused", "y", "x"]), ["x", "y"]),
        (np.array([DAY, "NaT", DAY, "NaT"], "datetime64[ns]"), [DAY, None]),
        (np.array([True, False, True, False]), [True, False]),
    ],
)
def test_groups_of_any_kind(by, names):
    report = evaluate([0, 0, 0, 0], [1, 2, 1, 4], task="regression", metrics=["mae"], by=by)
    assert {name: group["mae"] for name, group in report.groups.items()} == dict(zip(names, (1, 3), strict=True))
    assert report.groups[by[0]]["mae"] == 1


def test_rows_of_no_weight_are_absent(on):
    y_true, score = ["bad", "good", None, "ugly"], on([0.9, 0.2, np.nan, 7.0])
    report = evaluate(y_true, score, task="binary", pos_label="bad", sample_weight=on([1, 2, 0, 0]), by=[5, 5, 6, 6])
    assert (report["roc_auc"], report["f1"], list(report.groups)) == (1, 1, [5])


def test_labels_and_predictions_of_any_kind():
    words, expected = np.array(["good", "bad"]), evaluate(Y, SCORE, task="binary")
    for y_true, pos_label in (
        (pd.Series(words[Y]), "bad"),
        (Y == 1, None),
        (2 * Y - 1, None),
        (1 - Y, 0),
        (5.0 - Y, 4),
    ):
        assert dict(evaluate(y_true, SCORE[:, None], task="binary", pos_label=pos_label)) == dict(expected)
    assert evaluate(words[Y], list(words[LABELS]), task="binary", pos_label="bad")["recall"] == expected["recall"]
    assert evaluate(Y, (SCORE * 32).astype(int), task="binary", metrics=["roc_auc"])["roc_auc"] == expected["roc_auc"]
    logits = evaluate(Y, np.log(SCORE / (1 - SCORE)), task="binary", from_logits=True)
    assert [logits[key] for key in ("ks", "log_loss", "f1")] == pytest.approx(
        [expected[key] for key in ("ks", "log_loss", "f1")]
    )
    assert (
        evaluate(["good"] * 2, [0.1, 0.7], task="binary", pos_label="bad", metrics=["specificity"])["specificity"]
        == 0.5
    )


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_frames_columns_name_the_classes(library):
    module, columns = pytest.importorskip(library), {"z": [0.9, 0.2], "a": [0.1, 0.8]}
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns)
    assert evaluate(["z", "a"], frame, task="multiclass")["log_loss"] == pytest.approx(0.164252, abs=1e-6)
    numbered = pd.DataFrame(np.asarray(frame))
    assert evaluate([1, 0], numbered, task="multiclass", labels=[1, 0])["accuracy"] == 1


def test_a_class_that_never_occurs_is_left_out_of_the_macro_auc(on):
    scores = on([[0.8, 0.1, 0.1], [0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.2, 0.6, 0.2]])
    with pytest.warns(UndefinedMetricWarning, match="classes 2 lack"):
        report = evaluate(on([0, 0, 1, 1]), scores, task="multiclass")
    assert (report["roc_auc"], report["f1_macro"]) == (1, 1)


@every_library
def test_arrays_come_back_in_the_callers_library_and_inputs_are_let_go(place, monkeypatch):
    on = place(monkeypatch)
    report = evaluate(Y, score := on(SCORE, "float32"), task="binary", metrics=["confusion_matrix", "ks"], by=BY)
    if not place.__name__.startswith("Jax"):  # which cannot hold int64
        assert type(report["confusion_matrix"]) is type(score)
    np.testing.assert_equal(on.host(report["confusion_matrix"]), sklearn.confusion_matrix(Y, LABELS))
    report, alive = (
        evaluate(Y, score := SCORE.copy(), task="binary", by=BY, confidence=0.9, n_resamples=9),
        weakref.ref(score),
    )
    del score
    assert alive() is None


THREE = np.full((3, 3), 1 / 3)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        (["bad", "good"], [0.9, 0.1], {}, "Pass pos_label"),
        ([1, 2], [0.9, 0.1], {}, "Pass pos_label"),
        (["bad", "good"], [0.9, 0.1], {"pos_label": "Bad"}, "not among the labels"),
        (["a", "b", "c"], [0.9, 0.1, 0.5], {"pos_label": "a"}, "must have two classes"),
        ([0, 1, 2], [0, 1, 1], {}, "as in 'f1_macro'"),
        (["a", "b"], [0, 1], {"pos_label": "a"}, "different kinds of label"),
        ([0.0, 1.0], [0.0, 1.0], {"pos_label": 0}, "could be labels or scores"),
        ([0, 0.5, 1], [0.1, 0.5, 0.9], {}, "not a class label"),
        ([0, 1], [300, 700], {}, "Pass scores as floats"),
        ([0, 1], [-1.5, 2.0], {}, "from_logits=True"),
        ([0, 1], [0, 1], {"metrics": ["roc_auc", "f1"]}, "roc_auc needs float scores"),
        ([0, 1], [[0.9, 0.1], [0.2, 0.8]], {}, "the positive class's score alone"),
        ([0, 1], {"a": [0.1, 0.9], "b": [0.1, np.nan]}, {}, r"y_pred\['b'\] contains NaN"),
        ([0, 1], {"a": [0.1, 0.9], "b": [0.1]}, {}, r"y_pred\['b'\] has shape \(1,\)"),
        ([0, 1], {}, {}, "at least one model"),
        ([], [], {}, "y_true is empty"),
        ([0, 1], [0.1, 0.9], {"by": [1]}, r"by has shape \(1,\)"),
        ([0, 1], [0.1, 0.9], {"sample_weight": [0, 0]}, "No rows are left"),
        ([0, 1], [0.1, 0.9], {"sample_weight": [1, np.nan]}, "sample_weight contains NaN"),
        ([0, 1], [0.1, 0.9], {"clusters": [1, 2]}, "needs confidence"),
        ([0, 1], [0.1, 0.9], {"confidence": True}, "confidence must lie between"),
        ([0, 1], [0.1, 0.9], {"confidence": 0.9, "sample_weight": [1, 2]}, "weight_type"),
        ([0, 1], [0.1, 0.9], {"task": "survival"}, "task must be one of"),
        ([0, 1], [0.1, 0.9], {"task": "multilabel"}, "a column for each label"),
        ([0, 1], [0.1, 0.9], {"task": "regression", "pos_label": 1}, "pos_label is for a binary task"),
        ([1, 2, 2], THREE, {"task": "multiclass"}, "Pass labels to name each column"),
        ([0, 1, 5], THREE, {"task": "multiclass", "labels": [0, 1, 2]}, "y_true holds 5"),
        (["a", "b"], ["a", "b"], {"task": "multiclass", "metrics": ["f1"]}, "needs an average"),
        (list("abc"), pd.DataFrame(THREE, columns=list("cax")), {"task": "multiclass"}, "match only some"),
    ],
)
def test_bad_or_ambiguous_input_is_refused(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate(y_true, y_pred, **{"task": "binary"} | options)
