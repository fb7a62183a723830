"""`evaluate`: from users' arguments to a report."""

from dataclasses import replace
from typing import Any

from gpueval.checks import listed, quietly, require_option, warn
from gpueval.inputs.study import named_models
from gpueval.inputs.task import TASKS
from gpueval.metrics.naming import Metric, resolve_all
from gpueval.plot.thinning import residual_grid
from gpueval.report.contents import Contents, largest
from gpueval.report.findings import Findings, Source
from gpueval.report.report import Report, contents_of
from gpueval.stats.inference import Design, Inference, infer
from gpueval.stats.job import Job, locate_all, read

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
    confidence: float | None = None,
    method: str = "auto",
    n_resamples: int = 1000,
    clusters: Any = None,
    weight_type: str | None = None,
    random_state: Any = None,
    progress: bool = False,
) -> Report:
    """Many metrics of one model, or of several side by side, overall and by group, from one summary of each kind.

    Args:
        y_true: Labels of any kind, a 0/1 matrix, or target values.
        y_pred: One model's predictions, or `{name: predictions}`, where the first is the baseline. Floats are scores
            or values. Integers and text are labels, unless every metric only ranks.
        task: "binary", "multiclass", "multilabel" or "regression".
        metrics: A list of names or `gpueval.metric(...)`, or a mapping from key to one. Each task has a default set.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        labels: The class of each score column. By default, a frame's columns if they are classes, or else sorted.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        threshold: The probability from which a binary or multilabel score is positive, also with logits.
        sample_weight: Each row's weight.
        by: Each row's group, to break the results down by. Missing values form their own group, None.
        groups: The groups of "group_auc".
        confidence: A level, such as 0.95, for intervals and paired tests: overall, and in the 20 largest groups.
        method: As in `confidence_interval`, like the options after it. They all need `confidence`.
        n_resamples: The bootstrap's resamples.
        clusters: Each row's user, patient or the like, where rows are not independent.
        weight_type: "frequency" or "sampling", which intervals need if there are weights.
        random_state: The bootstrap's seed.
        progress: Whether the bootstrap shows a progress bar.

    Examples:
        >>> y_true, y_score = ["ok", "bad", "ok", "bad"], [0.1, 0.8, 0.7, 0.6]
        >>> report = evaluate(y_true, y_score, task="binary", pos_label="bad", by=["DE", "DE", "FR", "FR"])
        >>> report["roc_auc"], report.groups["DE"]["roc_auc"]
        (0.75, 1.0)
    """
    require_option("task", task, TASKS)
    require_option("method", method, ("auto", "delong", "bootstrap"))
    design = None
    if confidence is not None:
        design = Design(confidence, method, n_resamples, weight_type, random_state, progress, "confidence")
    elif clusters is not None:
        raise ValueError("clusters changes only the intervals, so it needs confidence. To break results down, use by.")
    chosen, models = {} if metrics is None else resolve_all(metrics), named_models(y_pred)
    keys = {"by": by, "groups": groups, "clusters": clusters}
    with locate_all(y_true, models, sample_weight, *keys.values()) as backend:
        inputs = {"labels": labels, "sample_weight": sample_weight, "keys": keys}
        study = read(backend, chosen, y_true, models, task=task, pos_label=pos_label, **inputs)
        job = Job(study, chosen or default_metrics(task, any(study.hard.values())), from_logits, threshold)
        if design:
            design.require_fit(job)
        sources = {
            name: Source(panel, job.summaries(name), None if by is None else job.by_group(name))
            for name, panel in job.panels.items()
        }
        contents = contents_of(sources, study.size, None if by is None else study.keys["by"].classes)
        if task == "regression" and len(study.classes) == 1 and metrics is None:  # it costs two more passes
            for name, findings in contents.models.items():
                findings.details["residuals"] = residual_grid(job.batch(name))
        if design and contents.scalars:
            contents.level, contents.n_resamples = design.level, design.n_resamples
            known = {name: source.summaries for name, source in sources.items()}
            _add(contents.models, infer(job.only(contents.scalars), design, known=known))
            _add_to_groups(contents, job, design)
        return Report(contents, backend.hand_back)


def _add(models: dict[Any, Findings], found: Inference) -> None:
    for name, findings in models.items():
        findings.intervals, findings.comparisons = found.intervals[name], found.comparisons.get(name, {})


def _add_to_groups(contents: Contents, job: Job, design: Design) -> None:
    """Each group that the tables show is a study of its own. One with too few rows or clusters gets no intervals."""
    if not (grouping := contents.grouping) or not contents.of_group(0).scalars:
        return
    doubtful, silent = [], replace(design, progress=False, random_state=design.seed)
    for place in largest(grouping.sizes):
        group, study = (
            contents.of_group(place),
            job.study.subset(job.backend.nonzero(job.study.keys["by"].codes == place)),
        )
        part = job.on(study).only(group.scalars)
        if design.units(part) > 1:
            with quietly():
                _add(group.models, found := infer(part, silent))
            grouping.uncertain[place] = group.models
        if place not in grouping.uncertain or found.doubtful:
            doubtful.append(grouping.name(place))
    if doubtful:
        warn(f"The groups {listed(doubtful)} have too little data for some intervals, which are missing or too narrow.")
