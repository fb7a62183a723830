"""`evaluate`: from users' arguments to a report."""

from collections.abc import Callable
from typing import Any, Literal

from gpueval.checks import noting_warnings, require_option
from gpueval.inputs.groups import category_orders
from gpueval.inputs.task import ALL_TASKS
from gpueval.plot.thinning import residual_grid
from gpueval.report.contents import Contents
from gpueval.report.findings import Summarised, with_confusions
from gpueval.report.report import Report, contents_of
from gpueval.report.uncertainty import add_from_rows
from gpueval.specs.metric_set import Metrics, MetricSet, has_scale
from gpueval.specs.models import Arguments, ByModel, first_of, named_models, read_models
from gpueval.specs.naming import MetricsLike, resolve_all
from gpueval.stats.design import Design
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.source import Summaries
from gpueval.typing import ArrayLike, GroupsLike, Label, Models, Seed, TaskKind, Threshold, WeightType

# For each task, the metrics that need scores, and then those that do not.
_DEFAULTS = {
    "binary": (
        ["roc_auc", "average_precision", "ks", "log_loss", "brier_score", "ece"],
        ["accuracy", "precision", "recall", "f1", "mcc"],
    ),
    "multiclass": (
        ["roc_auc", "log_loss", "ece"],
        ["accuracy", "balanced_accuracy", "precision_macro", "recall_macro", "f1_macro", "mcc"],
    ),
    "multilabel": (["roc_auc", "average_precision", "log_loss"], ["f1_micro", "f1_macro", "accuracy", "hamming_loss"]),
    "regression": ([], ["rmse", "mae", "median_absolute_error", "r2", "explained_variance"]),
}
_RANKING_DEFAULTS = ["ndcg@10", "recall@10", "precision@10", "hit_rate@10", "mrr", "map@100"]


def chosen_metrics(task: str, metrics: MetricsLike | None) -> Metrics:
    """Empty if the predictions must be read before the defaults are known."""
    if metrics is None:
        return resolve_all(_RANKING_DEFAULTS) if task == "ranking" else {}
    return resolve_all(metrics)


def default_metrics(models: ByModel) -> Metrics:
    """What a report holds unless it is told: those of the task's metrics that every model's predictions allow."""
    of_scores, others = _DEFAULTS[first_of(models).task.kind]
    metrics = resolve_all(others if any(model.task.hard for model in models.values()) else of_scores + others)
    return {key: x for key, x in metrics.items() if all(has_scale(x, model.task) for model in models.values())}


def add_residuals(contents: Contents, summaries_of: Callable[[Any], Summaries]) -> None:
    """Give a default report of one output its chart of residuals. That costs two more passes over the rows."""
    if contents.task.kind == "regression" and contents.task.width == 1:
        for name, findings in contents.models.items():
            findings.details["residuals"] = residual_grid(summaries_of(name))


def evaluate(
    y_true: ArrayLike,
    y_pred: Models,
    *,
    task: TaskKind,
    metrics: MetricsLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    from_logits: bool = False,
    raw_scores: bool = False,
    threshold: Threshold | None = None,
    sample_weight: ArrayLike | None = None,
    by: GroupsLike | None = None,
    groups: GroupsLike | None = None,
    confidence: float | None = None,
    method: Literal["auto", "delong", "bootstrap"] = "auto",
    n_resamples: int = 1000,
    clusters: GroupsLike | None = None,
    weight_type: WeightType | None = None,
    random_state: Seed = None,
    progress: bool | None = None,
) -> Report:
    """Many metrics of one model, or of several side by side, overall and by group, from one summary of each kind.

    Args:
        y_true: Labels of any kind, shape (n,); 0 and 1 with a column for each label; or target values.
        y_pred: One model's predictions, or `{name: predictions}`, where the first is the baseline. Floats are scores or
            values. Integers and text are labels, but integers are scores if no metric reads labels.
        task: "binary", "multiclass", "multilabel", "regression" or "ranking".
        metrics: A list of names or `gpueval.metric(...)`, or a mapping from key to one. Each task has a default set.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        labels: The classes in the order of the results, or the names of the label columns. Score columns follow that
            order, unless a frame names them. By default, the classes ascend.
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own. They are then ranked as they are, `threshold` is on that
            scale, and metrics that need probabilities are refused.
        threshold: From where a binary or multilabel score is positive: one number, one for each label, or `{model:
            threshold}`. It is a probability, also with logits, and 0.5 by default. Raw scores have no default.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        by: Each row's group, to break the results down by. A frame or a mapping gives several columns, whose groups are
            tuples. A missing value is None.
        groups: The groups of a metric that has its own, such as "group_auc"; or each flat row's query.
        confidence: A level, such as 0.95, for intervals and paired tests: overall, and in the 20 largest groups.
        method: "auto" for the method of each metric's family. Or "delong" for a binary AUC or Gini, or "bootstrap" for
            plain percentiles.
        n_resamples: How many resamples a method that needs them draws. Those on which a metric is undefined are
            dropped, with a warning.
        clusters: Each row's user, patient or the like, where rows are not independent.
        weight_type: With weights, intervals need "frequency" if a row stands for that many observations, or "sampling"
            if it is one that counts for more.
        random_state: An integer gives the same resamples on every backend, and in every release. By default it is 0.
        progress: Whether to show a progress bar. By default, a terminal or a notebook gets one after two seconds.

    Returns:
        The report: a mapping from each metric's key to its value, which also prints as tables and saves as a page.

    Examples:
        >>> y_true, y_score = ["ok", "bad", "ok", "bad"], [0.1, 0.8, 0.7, 0.6]
        >>> report = evaluate(y_true, y_score, task="binary", pos_label="bad", by=["DE", "DE", "FR", "FR"])
        >>> report["roc_auc"], report.groups["DE"]["roc_auc"]
        (0.75, 1.0)
    """
    require_option("task", task, ALL_TASKS)
    require_option("method", method, ("auto", "delong", "bootstrap"))
    design = None
    if confidence is not None:
        design = Design(confidence, method, n_resamples, weight_type, random_state, progress, "confidence")
    elif clusters is not None:
        raise ValueError("clusters changes only the intervals, so it needs confidence. To break results down, use by.")
    chosen = chosen_metrics(task, metrics)
    given = Arguments(
        y_true,
        named_models(y_pred),
        task,
        pos_label,
        labels,
        from_logits,
        raw_scores,
        threshold,
        sample_weight,
        by,
        groups,
        clusters,
    )
    with given.backend as backend, noting_warnings() as warnings:
        models = read_models(backend, chosen, given)
        first, wanted, summarised = first_of(models), chosen or default_metrics(models), {}
        if design:
            design.require_fit(first)
        for name, model in models.items():
            own, rows = with_confusions(MetricSet.of(wanted, model), default=not chosen), InMemory(model)
            summarised[name] = Summarised(
                own, rows.planned(own.plan), None if by is None else rows.by_group(own.plan, "by")
            )
        names = None if by is None else first.keys["by"].classes
        contents = contents_of(summarised, first.size, names, category_orders(by))
        contents.warnings, contents.headings = warnings, first_of(models).headings
        if metrics is None:
            add_residuals(contents, lambda name: InMemory(models[name]))
        if design:
            add_from_rows(contents, wanted, summarised, models, design)
        return Report(contents, backend.hand_back)
