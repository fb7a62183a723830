"""Worked examples, and inputs on which other libraries go wrong. The expected values come from exact arithmetic."""

import math

import numpy as np
import pytest
from pytest import approx

from gpueval import UndefinedMetricWarning
from gpueval import metrics as m


def test_worked_classification(on):
    t, y = [1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2], [1, 2, 2, 2, 2, 2, 2, 2, 1, 2, 2, 1]
    right, scores = on(np.equal(t, y)), on([0.6, 0.55, 0.65, 0.6, 0.7, 0.65, 0.9, 0.75, 0.55, 0.65, 0.8, 0.45])
    t, y = on(t), on(y)
    matrix = on.host(m.confusion_matrix(t, y))
    assert (matrix.tolist(), matrix.dtype) == ([[1, 3], [2, 6]], np.int64)
    assert m.accuracy_score(t, y) == 7 / 12
    assert m.weighted_accuracy_score(t, y, class_weight=[4, 1]) == approx(1 / 3)
    assert m.weighted_accuracy_score(t, y, class_weight={2: 4, 1: 1}) == approx(5 / 6)
    assert m.weighted_accuracy_score(t, y, class_weight=[4, 1], labels=[2, 1]) == approx(5 / 6)
    assert (m.precision_score(t, y), m.recall_score(t, y), m.f1_score(t, y)) == (1 / 3, 1 / 4, 2 / 7)
    assert m.specificity_score(t, y) == 3 / 4
    assert m.misclassification_cost(t, y, cost_matrix=[[0, 10], [3, 0]]) == 36
    assert m.misclassification_cost(t, y, cost_matrix={(1, 2): 10, (2, 1): 3}, normalize=True) == 3
    assert m.misclassification_cost(t, y, cost_matrix=on([[0, 3, 9], [10, 0, 9], [9, 9, 9]]), labels=[2, 1, 7]) == 36
    assert m.roc_auc_score(right, scores) == 13 / 14
    assert m.gini_score(right, scores) == approx(6 / 7)


def test_worked_regression(on):
    t = on([0, 0.5, 1, 1.5, 2, 2.5, 3, 2, 3, 2.5, 1.5, 3])
    y = on([-0.5, 0.6, 1.4, 1.2, 1.9, 2.6, 3.1, 2.4, 2.9, 2.5, 1.3, 2.8])
    assert m.sum_squared_error(t, y) == approx(0.79, rel=1e-12)
    assert m.mean_squared_error(t, y) == approx(0.0658333333333333, rel=1e-12)
    assert m.root_mean_squared_error(t, y) == approx(0.2565800719723442, rel=1e-12)
    assert m.harmonic_squared_error(t, y) == approx(0.04026414607314724, rel=1e-12)
    assert m.reverse_harmonic_squared_error(t, y) == approx(0.20973585392685276, rel=1e-12)
    assert m.harmonic_squared_error(t, y, tol=0) == 0


@pytest.mark.parametrize(
    ("y", "scores", "dtype", "expected"),
    [
        ([0, 0, 1, 1], [20, 21, 22, 23], "float32", 1),
        ([1, 0, 1, 0], [np.inf, np.inf, 1, 0], "float32", 0.625),
        ([1, 0, 1, 0], [np.inf, np.inf, -1, -np.inf], "float64", 0.625),
        ([0, 0, 1, 1], [1e-40, 2e-40, 3e-40, 4e-40], "float32", 1),
        ([0, 0, 1, 1], [-2e-40, -1e-40, 0, 1e-40], "float32", 1),
        ([0, 0, 1, 1], [-1e308, -5e-324, 5e-324, 1e308], "float64", 1),
        ([0, 0, 1, 1], [1e-40, 2e-40, 3e-40, 4e-40], "bfloat16", 1),
        ([1, 0], [0.0, -0.0], "float32", 0.5),
        ([1, 0, 0], [0.0, -0.0, -1], "float64", 0.75),
        ([0, 1, 0, 1], [2**62, 2**62 + 2, 2**62 + 1, 2**62 + 3], "int64", 1),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_ties_are_equal_values_and_nothing_else(on, y, scores, dtype, expected, weighted):
    weight = on(np.full(len(y), 0.5)) if weighted else None
    assert m.roc_auc_score(on(y), on(scores, dtype), sample_weight=weight) == expected


@pytest.mark.parametrize(
    ("function", "y"),
    [
        (m.roc_auc_score, [1, 1, 1]),
        (m.gini_score, [0, 0, 0]),
        (m.ks_score, [1, 1, 1]),
        (m.average_precision_score, [0, 0, 0]),
        (m.normalized_entropy, [0, 0, 0]),
        (m.calibration_ratio, [0, 0, 0]),
        (m.d2_brier_score, [1, 1, 1]),
    ],
)
def test_one_class_is_undefined(on, function, y):
    with pytest.warns(UndefinedMetricWarning) as caught:
        assert math.isnan(function(on(y), on([0.2, 0.5, 0.7], "float32")))
    assert caught[0].filename == __file__


def test_scikit_learn_warning_filters_still_match():
    from sklearn.exceptions import UndefinedMetricWarning as Theirs

    with pytest.warns(Theirs):
        m.precision_score([0, 1], [0, 0])


def test_recall_with_no_positives_is_undefined(on):
    with pytest.warns(UndefinedMetricWarning):
        recall = m.precision_recall_curve(on([0, 0]), on([0.2, 0.5]))[1]
    assert np.isnan(on.host(recall)).all()


def test_the_positive_class_is_never_guessed(on):
    y, bad = ["bad", "good", "good", "bad"], on([0.9, 0.2, 0.5, 0.4])
    with pytest.raises(ValueError, match="pos_label"):
        m.gini_score(y, bad)
    with pytest.raises(ValueError, match="pos_label"):
        m.ks_score(on([1, 2, 2, 1]), bad)
    with pytest.raises(ValueError, match="not among"):
        m.gini_score(y, bad, pos_label="Bad")
    assert m.gini_score(y, bad, pos_label="bad") == 0.5
    assert m.roc_auc_score(y, bad, pos_label="bad") == 0.75
    assert m.log_loss(y, bad, pos_label="bad") == approx(-math.log(0.9 * 0.8 * 0.5 * 0.4) / 4)


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_an_absent_class_is_left_out_of_a_macro_auc(on, multi_class):
    scores = on([[0.7, 0.2, 0.1], [0.6, 0.2, 0.2], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3]])
    with pytest.warns(UndefinedMetricWarning, match="'c'"):
        assert m.roc_auc_score(list("aabb"), scores, multi_class=multi_class, labels=list("abc")) == 1


@pytest.mark.parametrize(
    ("function", "y", "p", "dtype", "expected"),
    [
        (m.r2_score, 20000 + np.arange(5), 20001 + np.arange(5), "float32", 0.5),
        (m.r2_score, 1e15 + np.arange(500) % 5, 1e15 + 1 + np.arange(500) % 5, "float64", 0.5),
        (m.r2_score, [0.001, 0.002, 0.003, 0.004], [0.004, 0.003, 0.002, 0.001], "float64", -3),
        (m.r2_score, [0.1] * 3, [1.1] * 3, "float64", 0),
        (m.r2_score, [0.1] * 300, [1.1] * 300, "float64", 0),
        (m.harmonic_squared_error, [0, 0], [1e-10, 1e-10], "float64", 1e-20),
        (m.mean_squared_error, [10, 200], [42, 100], "uint8", 5512),
        (m.mean_squared_error, [0, 0], [300, 0], "float16", 45000),
        (m.mean_absolute_error, [0, 0], [2.0**-140, 0], "float32", 2.0**-141),
    ],
)
def test_arithmetic_is_wide_and_does_not_cancel(on, function, y, p, dtype, expected):
    assert function(on(y, dtype), on(p, dtype)) == approx(expected, rel=1e-12, abs=0)


def test_counts_are_not_in_the_labels_dtype(on):
    ones = on(np.ones(300), "uint8")
    assert on.host(m.confusion_matrix(ones, ones, labels=[0, 1])).tolist() == [[0, 0], [0, 300]]
    wide = on([0, 255, 17], "uint8")
    assert on.host(m.confusion_matrix(wide, wide)).tolist() == np.eye(3).tolist()
    signed = on([-128, 127, 127], "int8")
    assert on.host(m.confusion_matrix(signed, signed)).tolist() == [[1, 0], [0, 2]]


def test_matthews_does_not_overflow_or_cancel(on):
    y, p = on([0, 0, 1, 1]), on([0, 1, 0, 1])
    assert m.matthews_corrcoef(y, p, sample_weight=on(np.array([3, 1, 1, 3]) * 10**12)) == approx(0.5)
    assert m.matthews_corrcoef(y, p, sample_weight=on([1e18, 1, 1, 3])) == approx(0.75)


def test_clipping_does_not_depend_on_the_dtype(on):
    assert m.log_loss(on([1, 0]), on([2**-40, 0.5], "float32")) == approx(20.5 * math.log(2))


def test_a_column_of_weights_is_a_vector(on):
    assert m.mean_squared_error(on([0, 0, 0]), on([1, 2, 3]), sample_weight=on([[1], [0], [0]])) == 1


def test_labels_set_the_order_of_the_columns(on):
    scores = on([[0.9, 0.1], [0.2, 0.8]])
    assert m.log_loss(["z", "a"], scores, labels=["z", "a"]) == approx(-math.log(0.72) / 2)
    assert m.top_k_accuracy_score(["z", "a"], scores, labels=["z", "a"], k=1) == 1
    assert m.hinge_loss(["z", "a"], scores, labels=["z", "a"]) == approx(0.3)


def test_the_lowest_of_tied_classes_wins(on):
    tied = on(np.ones((4, 4)))
    assert m.top_k_accuracy_score(on([0, 1, 1, 3]), tied, k=2, labels=range(4)) == 0.75


def test_rows_of_zero_weight_are_absent_but_name_a_class(on):
    weight = on([1, 1, 0, 0])
    assert m.roc_auc_score(on([0, 1, np.nan, 1]), on([0.1, 0.9, 0.5, np.nan]), sample_weight=weight) == 1
    assert m.r2_score(on([0, 1, np.nan, 1]), on([0, 1, 0, np.inf]), sample_weight=weight) == 1
    matrix = m.confusion_matrix(on([0, 1, 2, np.nan]), on([0, 1, 0, 0]), sample_weight=weight)
    assert on.host(matrix).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]]
    assert m.accuracy_score(["a", "b", None, "c"], ["a", "c", "a", None], sample_weight=weight) == 0.5


def test_many_classes_cost_no_square(on):
    on.monkeypatch.setattr(type(on.backend), "block_rows", 20_000)
    y = np.arange(60_000) * 1000
    p = np.where(np.arange(60_000) % 2, y, 0)
    assert m.recall_score(on(y), on(p), average="macro") == approx(30_001 / 60_000)
    assert m.cohen_kappa_score(on(y), on(y[::-1]), weights="quadratic") == approx(-1)
    assert on.host(m.confusion_matrix(on(y), on(p), labels=[0, 1000])).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="ids"):
        m.confusion_matrix(on(y), on(p))


def test_a_class_that_a_sample_would_miss(on):
    y = np.zeros(70_001, np.int64)
    y[[1, 3]] = [-4, 90]
    assert on.host(m.confusion_matrix(on(y), on(y))).diagonal().tolist() == [1, 69_999, 1]
