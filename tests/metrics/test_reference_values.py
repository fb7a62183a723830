"""Values computed by R's ROCR, pROC and yardstick on public data."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gpueval import metrics as m


@pytest.fixture
def load(reference_data):
    references = pd.read_csv(reference_data / "reference_values.csv")

    def load(name):
        values = references[references.file == name]
        return pd.read_csv(reference_data / name), dict(zip(values.metric, values.value, strict=True))

    return load


def assert_match(found, expected, suffix=""):
    assert found == approx({name: expected[name + suffix] for name in found}, rel=1e-10)


def unstandardised(area, max_fpr):
    return max_fpr**2 / 2 + (2 * area - 1) * (max_fpr - max_fpr**2 / 2)


def test_rocr(on, load):
    data, expected = load("rocr_simple.csv")
    y, score = on(data.labels), on(data.predictions)
    found = {"auc": m.roc_auc_score(y, score), "max(tpr-fpr)": m.ks_score(y, score)}
    found |= {f"raw_pauc fpr<={x}": unstandardised(m.roc_auc_score(y, score, max_fpr=x), x) for x in (0.01, 0.1)}
    assert_match(found, expected)


@pytest.mark.parametrize("marker", ["s100b", "ndka", "wfns"])
def test_proc(on, load, marker):
    data, expected = load("asah.csv")
    areas = {"auc": None, "mcclish_pauc fpr<=0.1": 0.1, "mcclish_pauc fpr<=0.2": 0.2}
    found = {
        f"{marker} {name}": m.roc_auc_score(data.outcome, on(data[marker]), pos_label="Poor", max_fpr=max_fpr)
        for name, max_fpr in areas.items()
    }
    assert_match(found, expected)


def of_labels(y, p, options, ratio_options, suffix):
    return {
        "accuracy": m.accuracy_score(y, p, **options),
        "kap": m.cohen_kappa_score(y, p, **options),
        "mcc": m.matthews_corrcoef(y, p, **options),
        f"precision{suffix}": m.precision_score(y, p, **options, **ratio_options),
        f"recall{suffix}": m.recall_score(y, p, **options, **ratio_options),
        f"f_meas{suffix}": m.f1_score(y, p, **options, **ratio_options),
    }


@pytest.mark.parametrize("suffix", ["", " weighted"])
def test_yardstick_two_classes(on, load, suffix):
    data, expected = load("two_class_example.csv")
    weights = {"sample_weight": on(data.weight) if suffix else None}
    arguments, options = (data.truth, on(data.Class1)), {"pos_label": "Class1", **weights}
    precision, recall, _ = m.precision_recall_curve(*arguments, **options)
    found = of_labels(data.truth, data.predicted, weights, {"pos_label": "Class1"}, "") | {
        "roc_auc": m.roc_auc_score(*arguments, **options),
        "pr_auc": m.auc(recall, precision),
        "average_precision": m.average_precision_score(*arguments, **options),
        "gain_capture": m.gini_score(*arguments, **options),
        "mn_log_loss": m.log_loss(*arguments, **options),
    }
    if not suffix:
        found["brier_class"] = m.brier_score_loss(*arguments, **options)
    assert_match(found, expected, suffix)


def test_yardstick_gain_and_lift(on, load):
    data, curve = load("two_class_example.csv")[0], load("two_class_example_gain_lift.csv")[0]
    selected, found, _ = map(on.host, m.gain_curve(data.truth, on(data.Class1), pos_label="Class1"))
    np.testing.assert_allclose([100 * selected, 100 * found], [curve.percent_tested, curve.percent_found], rtol=1e-12)
    lift = m.lift_curve(data.truth, on(data.Class1), pos_label="Class1")[1]
    np.testing.assert_allclose(on.host(lift), curve.lift[1:], rtol=1e-12)


@pytest.mark.parametrize("suffix", ["", " weighted"])
def test_yardstick_four_classes(on, load, suffix):
    data, expected = load("hpc_cv.csv")
    labels, weights = ["VF", "F", "M", "L"], {"sample_weight": on(data.weight) if suffix else None}
    arguments, in_order = (data.obs, on(data[labels])), (data.obs, on(data[sorted(labels)]))
    found = of_labels(data.obs, data.pred, weights, {"average": "macro"}, " macro") | {
        "roc_auc macro": m.roc_auc_score(*arguments, labels=labels, multi_class="ovr", **weights),
        "average_precision macro": m.average_precision_score(*in_order, **weights),
        "mn_log_loss": m.log_loss(*arguments, labels=labels, **weights),
        "roc_auc macro_weighted": m.roc_auc_score(*in_order, multi_class="ovr", average="weighted", **weights),
        "average_precision macro_weighted": m.average_precision_score(*in_order, average="weighted", **weights),
    }
    if not suffix:
        found["brier_class"] = m.brier_score_loss(*arguments, labels=labels, scale_by_half=True)
        found["roc_auc hand_till"] = m.roc_auc_score(*arguments, labels=labels, multi_class="ovo")
    assert_match(found, expected, suffix)


@pytest.mark.parametrize("suffix", ["", " weighted"])
def test_yardstick_regression(on, load, suffix):
    data, expected = load("solubility_test.csv")
    functions = {"rmse": m.root_mean_squared_error, "rsq_trad": m.r2_score, "mae": m.mean_absolute_error}
    arguments, weight = (on(data.solubility), on(data.prediction)), on(data.weight) if suffix else None
    assert_match({name: f(*arguments, sample_weight=weight) for name, f in functions.items()}, expected, suffix)
