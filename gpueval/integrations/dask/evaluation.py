"""`evaluate`: from Dask collections to a report."""

import inspect
from typing import Any, Literal

import gpueval
from gpueval.backends import HOST
from gpueval.backends.caller import CallerContext
from gpueval.checks import noting_warnings, require_option, warn
from gpueval.inputs.groups import category_orders
from gpueval.inputs.task import ALL_TASKS
from gpueval.integrations.dask.partitions import Partitions
from gpueval.integrations.dask.parts import releasing
from gpueval.integrations.dask.summaries import OnePass, PassPerRequest
from gpueval.integrations.dask.survey import survey
from gpueval.report.evaluation import add_residuals, chosen_metrics, default_metrics
from gpueval.report.findings import Summarised, with_confusions
from gpueval.report.report import Report, contents_of
from gpueval.report.uncertainty import add_from_summaries
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import Arguments, first_of, named_models, read_models
from gpueval.specs.naming import MetricsLike
from gpueval.stats.streamed import lacking_rows, plan_intervals, streamed_design
from gpueval.typing import ArrayLike, GroupsLike, Label, Models, TaskKind, Threshold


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
    bins: int | None = None,
    confidence: float | None = None,
    weight_type: Literal["frequency"] | None = None,
    **others: object,
) -> Report:
    """The report of `gpueval.evaluate`, with its options, for Dask arrays and dataframe columns.

    It runs on the current Dask scheduler, and no task holds all the rows. Ranking is exact, by a shuffle on the score.
    One-vs-one AUC, Spearman's correlation and plain functions are refused, as are multilabel ranking metrics averaged
    over samples. The collections are computed more than once, so persist any that are costly.

    Args:
        y_true: A Dask array, column or dataframe of labels or target values.
        y_pred: One model's predictions, or `{name: predictions}`, as Dask collections. Floats are scores or values.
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
        bins: Count scores on a grid of this many bins, with no shuffle. Each ranking result `key` then comes with
            `key_error`, a guaranteed bound.
        confidence: A level, such as 0.95, for the intervals that summaries can give: those of counts, means and binary
            ranking metrics. Any other metric that you name is refused. There are no paired tests.
        weight_type: With weights, intervals need "frequency", which says that a row stands for that many observations.
        **others: `gpueval.evaluate`'s other options, which are refused unless they have their default values.

    Returns:
        The report.

    Examples:
        >>> import dask.array as da
        >>> y_true = da.from_array([0, 1, 0, 1], chunks=2)
        >>> y_score = da.from_array([0.1, 0.4, 0.6, 0.9], chunks=3)
        >>> evaluate(y_true, y_score, task="binary")["roc_auc"]
        0.75
    """
    require_option("task", task, ALL_TASKS)
    chosen, named = chosen_metrics(task, metrics), named_models(y_pred)
    _refuse_what_needs_one_machine(task, chosen, others)
    if design := streamed_design(confidence, weight_type):
        design.require_weight_type(sample_weight is not None)
    optional = {"sample_weight": sample_weight, "by": by, "groups": groups}
    collections = {
        "y_true": y_true,
        **dict(named.values()),
        **{name: x for name, x in optional.items() if x is not None},
    }
    partitions = Partitions(collections)
    CallerContext()  # waits for the caller's GPU streams, which Dask's threads know nothing of
    found = survey(partitions, task)
    # A miniature with every label settles the classes, and meets every check of the options, as the whole would.
    small = {name: x if name in optional else _like(collections[name], x) for name, x in found.miniature().items()}
    given = Arguments(
        small["y_true"],
        {name: (argument, small[argument]) for name, (argument, _) in named.items()},
        task,
        pos_label,
        labels,
        from_logits,
        raw_scores,
        threshold,
        small.get("sample_weight"),
        groups=small.get("groups"),
    )
    models, summarised = read_models(HOST, chosen, given), {}
    with releasing(), noting_warnings() as warnings:
        for name, model in models.items():
            own = with_confusions(MetricSet.of(chosen or default_metrics(models), model, bins), default=not chosen)
            if paired := "pairs" in own.plan.recipes and [x for x in own.metrics if "pairs" in own.plan_of(x).recipes]:
                raise ValueError(f"{paired[0]} needs all the rows on one machine, so it cannot be distributed.")
            keys = plan_intervals(own, own.metrics, refuse=bool(chosen)) if design else []
            made = OnePass(partitions, found, named[name][0], labels, own.plan, bins)
            summarised[name] = Summarised(own, made.summaries(), None if by is None else made.by_group("by"))
        contents = contents_of(summarised, found.rows, found.values.get("by"), category_orders(by))
        contents.warnings, contents.headings = warnings, first_of(models).headings
        if metrics is None:
            add_residuals(
                contents, lambda name: PassPerRequest(partitions, found, named[name][0], summarised[name].metrics.plan)
            )
        if design:
            add_from_summaries(contents, keys, summarised, design)
            if lacking := [key for key in contents.scalars if key in own.metrics and key not in keys]:
                warn(f"{lacking_rows(lacking)} They are left out.", UserWarning)
            if len(models) > 1:
                warn("Paired tests need all the rows at hand, so the report has no comparisons.", UserWarning)
    return Report(contents)


def _refuse_what_needs_one_machine(task: str, metrics: Metrics, others: dict[str, Any]) -> None:
    in_memory = inspect.signature(gpueval.evaluate).parameters
    for name, value in others.items():
        if name not in in_memory:
            raise TypeError(f"evaluate() got an unexpected keyword argument {name!r}")
        if type(value) is not type(in_memory[name].default) or value != in_memory[name].default:
            raise ValueError(f"{name} cannot be distributed. Give a sample of the rows to gpueval.evaluate.")
    for metric in metrics.values():
        if metric.needs_rows:
            raise ValueError(f"{metric.name} is a plain function, which needs all the rows on one machine.")
        if task == "multiclass" and metric.option("multi_class", task) == "ovo":
            raise ValueError(f"{metric.name} with multi_class='ovo' cannot be distributed. Use one-vs-rest.")
        if metric.spec.reads == "scores" and task == "multilabel" and metric.option("average", task) == "samples":
            raise ValueError(f"{metric.name} with average='samples' cannot be distributed.")


def _like(collection: Any, values: Any) -> Any:
    """The values with the collection's ordered categories, or its headings, which may name classes or outputs."""
    is_ordered = getattr(getattr(collection, "dtype", None), "ordered", False)
    if not (is_ordered or (values.ndim > 1 and hasattr(collection, "columns"))):
        return values
    import pandas

    if is_ordered:
        return pandas.Series(values, dtype=collection.cat.as_known().dtype)
    return pandas.DataFrame(values, columns=collection.columns)
