"""`evaluate`: from users' arguments to a report."""

from typing import Any

from gpueval.checks import require_option
from gpueval.inputs.study import named_models
from gpueval.metrics.naming import Metric, resolve_all
from gpueval.plot.thinning import residual_grid
from gpueval.report.findings import Source
from gpueval.report.report import Report, contents_of
from gpueval.stats.job import Job, locate_all, read
from gpueval.summaries.reading import TASKS

# For each task, the metrics that need scores, and then those that do not.
_DEFAULTS = {
    "binary": (
        ["roc_auc", "average_precision", "ks", "log_loss", "brier_score", "ece"],
        ["accuracy", "precision", "recall", "f1", "mcc"],
    ),
    "multiclass": (
        ["roc_auc", "log_loss"],
        ["accuracy", "balanced_accuracy", "precision_macro", "recall_macro", "f1_macro", "mcc"],
    ),
    "multilabel": (["roc_auc", "average_precision", "log_loss"], ["f1_micro", "f1_macro", "accuracy", "hamming_loss"]),
    "regression": ([], ["rmse", "mae", "median_absolute_error", "r2", "explained_variance"]),
}


def default_metrics(task: str, hard: bool = False) -> dict[str, Metric]:
    """What a report holds unless it is told. `hard` says that the predictions are labels, not scores."""
    of_scores, others = _DEFAULTS[task]
    return resolve_all(others if hard else of_scores + others)


def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    task: str,
    metrics: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    from_logits: bool = False,
    threshold: float = 0.5,
    sample_weight: Any = None,
    by: Any = None,
    groups: Any = None,
) -> Report:
    """Evaluate."""
    require_option("task", task, TASKS)
    chosen, models = {} if metrics is None else resolve_all(metrics), named_models(y_pred)
    keys = {"by": by, "groups": groups}
    with locate_all(y_true, models, sample_weight, *keys.values()) as backend:
        inputs = {"labels": labels, "sample_weight": sample_weight, "keys": keys}
        study = read(backend, chosen, y_true, models, task=task, pos_label=pos_label, **inputs)
        job = Job(study, chosen or default_metrics(task, any(study.hard.values())), from_logits, threshold)
        sources = {
            name: Source(panel, job.summaries(name), None if by is None else job.by_group(name))
            for name, panel in job.panels.items()
        }
        contents = contents_of(sources, study.size, None if by is None else study.keys["by"].classes)
        if task == "regression" and len(study.classes) == 1:
            for name, findings in contents.models.items():
                findings.details["residuals"] = residual_grid(job.batch(name))
        return Report(contents, backend.hand_back)
