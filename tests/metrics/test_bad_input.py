"""Bad input gets an error that names the argument and the cause."""

import numpy as np
import pytest

from gpueval import metrics as m

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize(
    ("function", "first", "second", "options", "message"),
    [
        (m.roc_auc_score, [0.2, 0.9], [0, 1], {}, "y_true contains 0.[29], which is not a class label. Were scores"),
        (m.accuracy_score, [0, 1], [0.2, 1], {}, "y_pred contains 0.2, which is not a class label"),
        (m.accuracy_score, [0, 1], [[0.2, 0.8], [1, 0]], {}, r"shape \(2,\).*shape \(2, 2\).*not scores"),
        (m.accuracy_score, [0, INF], [0, 1], {}, "y_true contains inf"),
        (m.accuracy_score, [[0, 2], [1, 0]], [[0, 1], [1, 0]], {}, "y_true contains 2, but the labels must be 0 or 1"),
        (m.accuracy_score, ["a", "b"], [0, 1], {}, "different kinds of label"),
        (m.accuracy_score, [], [], {}, "y_true is empty"),
        (m.f1_score, [0, 1, 2], [0, 1, 1], {}, "choose an average"),
        (m.f1_score, [0, 1], [0, 1], {"average": "mean"}, "average must be one of"),
        (m.f1_score, [0, 1], [0, 1], {"average": None, "labels": ["0"]}, "not of the same kind"),
        (m.f1_score, [0, 1], [0, 1], {"average": None, "labels": [1, 1]}, "none twice"),
        (m.confusion_matrix, [0, 1], [0, 1], {"normalize": "rows"}, "normalize must be one of"),
        (m.roc_auc_score, [1, 1, 0, 0], [NAN] * 4, {}, "y_score contains NaN"),
        (
            m.roc_auc_score,
            [1, 0, 1, 0],
            [0.9, 0.7, 0.4, 0.1],
            {"sample_weight": [2, 1, -1, 1]},
            "sample_weight contains -1",
        ),
        (m.roc_auc_score, [0, 1], [0.1, 0.2], {"sample_weight": [1, INF]}, "sample_weight contains inf"),
        (m.roc_auc_score, [0, 1], [0.1, 0.2], {"sample_weight": [1]}, r"sample_weight has shape \(1,\)"),
        (m.roc_auc_score, [0, 1, 1], [0.1, 0.2], {}, r"y_true has shape \(3,\), but y_score has shape \(2,\)"),
        (m.roc_auc_score, [0, 1, 2], [0.1, 0.2, 0.3], {}, "two classes here, but it has 3"),
        (m.roc_auc_score, [0, 1], [[0.9, 0.1], [0.2, 0.8]], {}, "positive class's column"),
        (m.roc_auc_score, [0, 1, 2], np.eye(3) * 2, {"multi_class": "ovr"}, "sum to 1"),
        (m.roc_auc_score, [0, 1], [0.1, 0.2], {"max_fpr": 0}, "max_fpr"),
        (m.roc_curve, [0, 1], ["0.1", "0.2"], {}, "y_score must hold numbers"),
        (m.log_loss, [0, 1], [0.5, 1.5], {}, r"y_proba contains 1.5, but probabilities must lie in \[0, 1\]"),
        (m.log_loss, [1, 1], [0.5, 0.5], {}, "one class only"),
        (m.log_loss, [0, 1], np.full((2, 4), 0.25), {}, "4 columns, but y_true has 2 classes"),
        (m.log_loss, [0, 5], np.eye(2), {"labels": [0, 1]}, "holds 5, which labels does not list"),
        (m.mean_squared_error, [0, 1], [0, INF], {}, "y_pred contains inf"),
        (m.mean_squared_error, [0, 1], [[0, 1], [0, 1]], {}, r"shape \(2,\), but y_pred has shape \(2, 2\)"),
        (m.mean_squared_error, [[0, 1]], [0, 1], {}, r"shape \(1, 2\)"),
        (m.mean_squared_error, np.ones((2, 2, 2)), np.ones((2, 2, 2)), {}, "one or two axes"),
        (m.mean_squared_error, [0, 1], [1j, 0], {}, "y_pred must hold real numbers"),
        (m.r2_score, [1e-200, 2e-200], [2e-200, 1e-200], {}, "squares do not fit"),
        (m.r2_score, [1e200, -1e200], [1e200, 0], {}, "squares do not fit"),
        (m.mean_squared_log_error, [0, 1], [-1, 0], {}, "y_pred contains -1"),
        (m.mean_poisson_deviance, [0, 1], [0, 1], {}, "y_pred contains 0"),
        (m.weighted_accuracy_score, [0, 1], [0, 2], {"class_weight": {0: 1, 1: 1}}, "2 is missing"),
        (m.weighted_accuracy_score, [0, 1], [0, 1], {"class_weight": [1, -1]}, "class_weight must be finite"),
        (m.misclassification_cost, [0, 1], [0, 1], {"cost_matrix": np.ones((3, 3))}, "there are 2 classes"),
        (m.misclassification_cost, ["a", "b"], ["a", "a"], {"cost_matrix": {("B", "a"): 1}}, "names 'B'"),
        (m.best_threshold, [0, 1], [0.1, 0.2], {"metric": "roc_auc"}, "binary counts"),
        (m.best_threshold, [0, 1], [0.1, 0.2], {"cost_matrix": np.eye(2)}, "go together"),
        (m.gains_table, [0, 1], [0.1, 0.2], {"bins": 10**9}, "at most"),
        (m.tpr_at_fpr, [0, 1], [0.1, 0.2], {"fpr": 5}, "fpr must be a number"),
        (m.group_auc_score, [0, 1], [0.1, 0.2], {"groups": ["a", None]}, "groups contains NaN or a missing"),
        (m.auc, [0, 1], [0, NAN], {}, "y contains NaN"),
    ],
)
def test_refused(on, function, first, second, options, message):
    second = second if np.iscomplexobj(second) else on(second)
    with pytest.raises(ValueError, match=message):
        function(on(first), second, **options)


def test_the_first_bad_value_is_found_in_any_block(on):
    values = np.zeros(5000)
    values[-1] = NAN
    for function in (m.roc_auc_score, m.accuracy_score, m.mean_absolute_error):
        with pytest.raises(ValueError, match="contains NaN"):
            function(on(np.arange(5000) % 2), on(values))
