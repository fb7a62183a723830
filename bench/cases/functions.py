"""Every public function beside scikit-learn, at two sizes."""

from functools import partial

import numpy as np

from bench import data
from bench.case import Case, Contenders
from gpueval import metrics as m
from gpueval.specs.spec import SPECS

OF_LABELS = ("classification_report", "precision_recall_fscore_support")
RETRIEVAL = [spec.name for spec in SPECS.values() if "ranking" in spec.tasks]
OPTIONS = {"fbeta_score": {"beta": 2}}
REQUIRED = {
    "cost_curve": {"cost_matrix": [[0, 1], [5, 0]]},
    "misclassification_cost": {"cost_matrix": 1 - np.eye(10)},
    "tpr_at_fpr": {"fpr": 0.1},
    "weighted_accuracy_score": {"class_weight": range(1, 11)},
    **{name: {"k": 3} for name in RETRIEVAL},
}


def arguments(name: str, n: int) -> tuple[tuple, dict]:
    spec, options = SPECS.get(name.removesuffix("_score")), dict(OPTIONS.get(name, {}))
    if name == "auc":
        return (np.linspace(0, 1, n), data.weights(n)), options
    if name in OF_LABELS or (spec and spec.reads == "labels"):
        averaged = "average" in getattr(m, name).__kwdefaults__
        classes = 2 if name == "class_likelihood_ratios" else 10
        return data.labels(n, classes), options | ({"average": "macro"} if averaged else {})
    if spec and spec.tasks == ("regression",):
        return data.values(n, np.float64), options | ({"power": 1.5} if "tweedie" in name else {})
    if spec and "binary" not in spec.tasks:
        y, scores = data.class_scores(n, 5)
        return (y if spec.tasks == ("multiclass",) else y[:, None] == np.arange(5), scores), options
    return data.binary(n, np.float64), options


# The functions that scikit-learn lacks are timed beside the one of its own that does the nearest work.
NEAREST = {
    "best_threshold": "precision_recall_curve",
    "calibration_ratio": "brier_score_loss",
    "expected_calibration_error": "calibration_curve",
    "misclassification_cost": "confusion_matrix",
    "npv_score": "precision_score",
    "specificity_score": "recall_score",
    "weighted_accuracy_score": "balanced_accuracy_score",
    **dict.fromkeys(
        ["cost_curve", "gain_curve", "gains_table", "ks_curve", "ks_score", "lift_curve", "tpr_at_fpr"], "roc_curve"
    ),
    **dict.fromkeys(["concordance_corrcoef", "pearson_corrcoef", "spearman_corrcoef"], "r2_score"),
    **dict.fromkeys(RETRIEVAL, "ndcg_score"),
    **dict.fromkeys(["gini_score", "group_auc_score"], "roc_auc_score"),
    **dict.fromkeys(["normalized_entropy", "perplexity_score"], "log_loss"),
    **dict.fromkeys(
        ["harmonic_squared_error", "reverse_harmonic_squared_error", "sum_squared_error"], "mean_squared_error"
    ),
}


def build(name: str, n: int) -> Contenders:
    import sklearn.calibration
    import sklearn.metrics

    given, options = arguments(name, n)
    own = REQUIRED.get(name, {}) | ({"groups": np.arange(n) // 100} if name == "group_auc_score" else {})
    their_name = NEAREST.get(name, name)
    theirs = getattr(sklearn.calibration if their_name == "calibration_curve" else sklearn.metrics, their_name)
    ours, theirs = partial(getattr(m, name), **options, **own), partial(theirs, **options)
    if name == "metric_at_thresholds":  # scikit-learn makes a pass for each threshold, so there are only a few here
        given = (given[0], given[1].round(1))
        ours, theirs = partial(ours, metric_func=m.f1_score), partial(theirs, metric_func=sklearn.metrics.f1_score)
    return {
        "gpueval": partial(ours, *given),
        f"scikit-learn{f' {their_name}' * (name in NEAREST)}": partial(theirs, *given),
    }


CASES = [
    Case(f"{name}, {data.size(n)}", partial(build, name, n), None if name in NEAREST else 1, suite="functions")
    for n in (10**3, 10**6)
    for name in m.__all__
]
