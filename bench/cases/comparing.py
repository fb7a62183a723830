"""Intervals, paired tests, groups and the report."""

from functools import partial

import numpy as np

import gpueval
from bench.case import Case


def scored(n: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels, 30% positive, and two models' float32 probabilities."""
    rng = np.random.default_rng(seed)
    y = (rng.random(n) < 0.3).astype(np.int64)
    shared = 1.2 * y - 1.3 + 0.8 * rng.standard_normal(n)
    a, b = (1 / (1 + np.exp(-shared - noise * rng.standard_normal(n))) for noise in (0.6, 0.7))
    return y, a.astype(np.float32), b.astype(np.float32)


def bootstrap_auc():
    import rapidstats

    y, score, _ = scored(100_000)
    return {
        "gpueval": lambda: gpueval.confidence_interval("roc_auc", y, score, method="bootstrap", random_state=0).low,
        "rapidstats": lambda: rapidstats.Bootstrap(1000, method="percentile", seed=0).roc_auc(y == 1, score)[0],
    }


def auc_by_group(n_groups: int):
    def build():
        import polars
        import polars_ds

        y, score, _ = scored(2_000_000)
        by = np.random.default_rng(1).integers(0, n_groups, len(y))
        frame = polars.DataFrame({"y": y, "score": score, "by": by})
        calls = {"gpueval": lambda: gpueval.evaluate(y, score, task="binary", metrics=["roc_auc"], by=by)}
        if n_groups <= 10_000:  # it would take minutes on more
            calls["polars-ds"] = lambda: frame.group_by("by").agg(polars_ds.query_roc_auc("y", "score"))
        return calls

    return build


def bootstrap_counts():
    y, score, _ = scored(10_000_000)
    predicted = (score >= 0.5).astype(np.int64)
    return {
        "gpueval": lambda: gpueval.confidence_interval("f1", y, predicted, method="bootstrap"),
        "our f1_score": lambda: gpueval.metrics.f1_score(y, predicted),
    }


def delong():
    y, score, _ = scored(10_000_000)
    return {
        "gpueval": lambda: gpueval.confidence_interval("roc_auc", y, score, method="delong").estimate,
        "our roc_auc_score": lambda: gpueval.metrics.roc_auc_score(y, score),
    }


def paired_delong():
    y, a, b = scored(10_000_000)
    return {
        "gpueval": lambda: gpueval.compare("roc_auc", y, a, b, method="delong").difference,
        "our roc_auc_score twice": lambda: gpueval.metrics.roc_auc_score(y, a) - gpueval.metrics.roc_auc_score(y, b),
    }


def binary_report():
    from sklearn import calibration, metrics

    y, score, _ = scored(10_000_000)

    def the_same_numbers():
        fpr, tpr, _ = metrics.roc_curve(y, score)
        predicted = score >= 0.5
        of_scores = (metrics.average_precision_score, metrics.log_loss, metrics.brier_score_loss)
        of_labels = (metrics.accuracy_score, metrics.matthews_corrcoef, metrics.confusion_matrix)
        return [
            metrics.auc(fpr, tpr),
            np.abs(tpr - fpr).max(),
            *(metric(y, score) for metric in of_scores),
            calibration.calibration_curve(y, score, n_bins=10),
            *(metric(y, predicted) for metric in of_labels),
            metrics.precision_recall_fscore_support(y, predicted, average="binary"),
        ]

    return {"gpueval": lambda: gpueval.evaluate(y, score, task="binary"), "scikit-learn": the_same_numbers}


def report_with_intervals(task: str, n_models: int):
    def build():
        rng, n = np.random.default_rng(0), 1_000_000
        y, *models = scored(n)
        if task == "multiclass":
            y = rng.integers(0, 10, n)
            models = 2 * np.eye(10, dtype=np.float32)[y] + rng.standard_normal((2, n, 10), np.float32)
        elif task == "regression":
            y = rng.standard_normal(n)
            models = y + rng.standard_normal((2, n))
        y_pred = dict(zip("ab"[:n_models], models, strict=False))
        report = partial(gpueval.evaluate, y, y_pred, task=task, from_logits=task == "multiclass")
        return {"gpueval": partial(report, confidence=0.95), "ours without intervals": report}

    return build


CASES = [
    *(
        Case(f"evaluate with intervals, {task}, {what}, 1e6", report_with_intervals(task, n_models), goal=1 / 10)
        for task in ("binary", "multiclass", "regression")
        for n_models, what in [(1, "one model"), (2, "two models")]
    ),
    Case("bootstrap AUC, 1e5 rows x 1000 resamples", bootstrap_auc, goal=8, agree=True),
    Case("bootstrap F1, 1e7 rows x 1000 resamples", bootstrap_counts, goal=1 / 2),
    Case("DeLong interval, 1e7", delong, goal=1 / 3, agree=True),
    Case("DeLong paired test, 1e7", paired_delong, goal=1 / 3, agree=True),
    Case("evaluate, AUC by 1e4 groups, 2e6", auc_by_group(10_000), goal=20),
    Case("evaluate, AUC by 1e6 groups, 2e6", auc_by_group(1_000_000)),
    Case("evaluate, default binary report, 1e7", binary_report, goal=30),
]
