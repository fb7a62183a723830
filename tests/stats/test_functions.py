"""`confidence_interval` and `compare` as users call them."""

import math

import numpy as np
import pytest
from scipy.stats import binomtest

import gpueval
from gpueval import UndefinedMetricWarning, compare, confidence_interval, metrics
from tests.metrics.examples import data

Y, SCORE, LABELS, WEIGHT, _ = data("binary", n=200)
OTHER = data("binary", n=200, seed=1)[1]
QUICK = {"n_resamples": 50, "random_state": 0}
BOOTSTRAP = QUICK | {"method": "bootstrap"}


@pytest.mark.parametrize(
    ("name", "method"),
    [("roc_auc", "delong"), ("accuracy", "mcnemar"), ("f1", "auto"), ("log_loss", "auto"), ("ks", "auto")],
)
def test_identical_models_do_not_differ(on, name, method):
    found = compare(name, on(Y), on(SCORE), on(SCORE), method=method, **QUICK)
    assert (found.difference, found.statistic, found.p_value) == (0, 0, 1)
    assert found.low <= 0 <= found.high


@pytest.mark.parametrize(("name", "method"), [("gini", "auto"), ("zero_one_loss", "mcnemar"), ("brier", "auto")])
def test_the_difference_is_a_minus_b(name, method):
    ab, ba = (compare(name, Y, *pair, method=method, **QUICK) for pair in ((SCORE, OTHER), (OTHER, SCORE)))
    a, b = (confidence_interval(name, Y, score, **QUICK).estimate for score in (SCORE, OTHER))
    assert ab.difference == pytest.approx(a - b)
    assert ab.low < ab.difference < ab.high
    assert ab[:5] == pytest.approx((-ba.difference, -ba.high, -ba.low, -ba.statistic, ba.p_value))
    assert ab.p_value < 0.05


def test_mcnemar_is_the_exact_binomial_test(on):
    y_true, a, b = np.array([[2, 2, 2], [1, 1, 0], [0, 2, 0], [0, 1, 2]]).T
    frequency = np.array([70, 18, 7, 5])
    found = compare("accuracy", *(on(x.repeat(frequency)) for x in (y_true, a, b)), method="mcnemar")
    reach = 1.959963984540054 * math.sqrt((19 / 102 + 8 / 102 - (11 / 102) ** 2) / 102)
    assert found[:5] == pytest.approx((0.11, 11 / 102 - reach, 11 / 102 + reach, 11 / 5, binomtest(7, 25).pvalue))
    options = {"method": "mcnemar", "sample_weight": on(frequency), "weight_type": "frequency"}
    assert compare("accuracy", on(y_true), on(a), on(b), **options) == found


@pytest.mark.parametrize("name", ["f1", "average_precision", "log_loss"])
def test_frequencies_equal_repeated_rows(on, name):
    found = confidence_interval(name, on(Y), on(SCORE), sample_weight=on(WEIGHT), weight_type="frequency", **QUICK)
    assert found[:4] == pytest.approx(confidence_interval(name, Y.repeat(WEIGHT), SCORE.repeat(WEIGHT), **QUICK)[:4])


def test_the_kind_of_weight_decides_the_standard_error():
    plain = confidence_interval("brier", Y, SCORE, random_state=0).std_error
    sampling, frequency = (
        confidence_interval("brier", Y, SCORE, sample_weight=[64] * 200, weight_type=kind, random_state=0).std_error
        for kind in ("sampling", "frequency")
    )
    assert sampling == pytest.approx(plain)
    assert frequency == pytest.approx(plain / 8, rel=0.1)


def test_copies_of_a_row_in_one_cluster_add_nothing(on):
    found = confidence_interval(
        "gini", on(Y.repeat(3)), on(SCORE.repeat(3)), clusters=on(np.arange(600) // 3), **BOOTSTRAP
    )
    assert found[:4] == pytest.approx(confidence_interval("gini", Y, SCORE, method="bootstrap", **QUICK)[:4])


def test_a_resample_with_no_predicted_positive_has_no_precision():
    y_true, y_pred = [1] * 20 + [0] * 20, [1] + [0] * 39
    with pytest.warns(UserWarning, match="no width"), pytest.warns(UndefinedMetricWarning, match=r"in 3\d\d of 1,000"):
        assert confidence_interval("precision", y_true, y_pred, method="bootstrap")[:3] == (1, 1, 1)
    assert (
        confidence_interval(gpueval.metric("precision", zero_division=0), y_true, y_pred, method="bootstrap").low == 0
    )


def test_one_class_gives_nan_and_few_clusters_a_warning():
    with pytest.warns(UndefinedMetricWarning, match="only one class"):
        assert np.isnan(confidence_interval("roc_auc", [1, 1, 1], [0.2, 0.5, 0.7], method="bootstrap")[:4]).all()
    with pytest.warns(UserWarning, match="only 4 clusters"):
        confidence_interval("roc_auc", Y, SCORE, clusters=np.arange(200) % 4, **BOOTSTRAP)


def test_the_task_follows_from_the_metric_and_the_shapes():
    y_true, scores, predicted, *_ = data("multiclass")
    names, (tags, tag_scores, tagged, *_) = np.array(["z", "b", "c", "d"]), data("multilabel")
    cubic = gpueval.mean_metric(lambda xp, y_true, y_pred: xp.abs(y_true - y_pred) ** 3, greater_is_better=False)
    for metric, arrays, options, expected in [
        ("accuracy", (names[Y], names[LABELS]), {}, np.mean(Y == LABELS)),
        ("accuracy", (y_true * 1.0, predicted * 1.0), {}, np.mean(y_true == predicted)),
        ("f1", (names[Y], names[LABELS]), {"pos_label": "z"}, metrics.f1_score(Y, LABELS, pos_label=0)),
        (gpueval.metric("recall", pos_label=0), (Y, LABELS), {}, metrics.recall_score(Y, LABELS, pos_label=0)),
        ("recall", (2 * Y - 1, SCORE), {"threshold": 0.25}, metrics.recall_score(Y, SCORE >= 0.25)),
        ("log_loss", (names[y_true], scores), {"labels": names}, metrics.log_loss(y_true, scores)),
        ("log_loss", (y_true, np.log(scores)), {"from_logits": True}, metrics.log_loss(y_true, scores)),
        ("f1_macro", (tags, tag_scores), {}, metrics.f1_score(tags, tagged, average="macro")),
        ("mse", (Y, SCORE), {}, np.mean((Y - SCORE) ** 2)),
        (cubic, (Y, SCORE), {}, np.mean(np.abs(Y - SCORE) ** 3)),
    ]:
        found = confidence_interval(metric, *arrays, **options, **QUICK)
        assert found.estimate == pytest.approx(expected)
        assert found.low < expected < found.high


def test_a_metric_with_several_values_gives_arrays(on):
    y_true, scores, predicted, *_ = data("multiclass", n=200)
    found = confidence_interval("recall_per_class", on(y_true), on(scores), **BOOTSTRAP)
    expected = np.ndarray if type(on).__name__.startswith("Jax") else type(on([0.5]))  # 32-bit JAX has no float64
    assert type(found.low) is expected
    np.testing.assert_allclose(on.host(found.estimate), metrics.recall_score(y_true, predicted, average=None))
    one = confidence_interval(gpueval.metric("recall_macro", labels=[2]), y_true, scores, **BOOTSTRAP)
    assert [on.host(x)[2] for x in found[:4]] == pytest.approx(one[:4])


def test_progress_shows_only_on_request(capsys):
    confidence_interval("brier", Y, SCORE, **QUICK)
    assert not capsys.readouterr().err
    confidence_interval("brier", Y, SCORE, progress=True, **BOOTSTRAP)
    assert "50/50" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("roc_auc", {"level": 95}, "level must be a number"),
        ("roc_auc", {"level": 1}, "level must lie between"),
        ("roc_auc", {"n_resamples": 1}, "n_resamples must be"),
        ("roc_auc", {"n_resamples": 10**9}, "n_resamples must be at most"),
        ("roc_auc", {"method": "bca"}, "method must be one of"),
        ("f1", {"method": "delong"}, "method='delong' is for"),
        ("roc_auc", {"method": "delong", "clusters": np.arange(200)}, "no clusters"),
        ("f1", {"method": "mcnemar"}, "method='mcnemar' is for"),
        ("accuracy", {"method": "mcnemar", "sample_weight": WEIGHT, "weight_type": "sampling"}, "no sampling weights"),
        ("roc_auc", {"sample_weight": WEIGHT}, "sample_weight and weight_type go together"),
        ("roc_auc", {"sample_weight": WEIGHT / 2, "weight_type": "frequency"}, "whole numbers"),
        ("roc_auc", {"sample_weight": WEIGHT * 1e12, "weight_type": "frequency"}, r"at most 2\*\*40"),
        ("roc_auc", {"sample_weight": WEIGHT - 2, "weight_type": "sampling"}, "sample_weight contains -1"),
        ("roc_auc", {"sample_weight": np.eye(200)[0], "weight_type": "sampling"}, "at least two rows"),
        ("roc_auc", {"clusters": ["a"] * 200}, "at least two clusters"),
        ("roc_auc", {"clusters": ["a", None] * 100}, "clusters contains NaN or a missing value"),
        ("roc_auc", {"clusters": [1, 2]}, r"clusters has shape \(2,\)"),
        (gpueval.metric("f1", pos_label=0), {"pos_label": 1}, "one positive class"),
        ("group_auc", {}, "group_auc needs groups"),
        ("mse", {"task": "binary"}, "is a metric for regression"),
    ],
)
def test_bad_options_are_refused(name, options, message):
    with pytest.raises(ValueError, match=message):
        compare(name, Y, SCORE, OTHER, **options)


@pytest.mark.parametrize(
    ("name", "method"), [("roc_auc", "auto"), ("accuracy", "mcnemar"), ("f1", "auto"), ("ks", "auto")]
)
def test_a_bad_value_names_its_model(on, name, method):
    with pytest.raises(ValueError, match="y_pred_a contains NaN"):
        compare(name, on(Y), on(np.append(SCORE[1:], np.nan)), on(OTHER), method=method)
