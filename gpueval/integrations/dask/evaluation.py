"""`evaluate`: from Dask collections to a report."""

import inspect
from typing import Any

import gpueval
from gpueval.backends import HOST
from gpueval.backends.caller import CallerContext
from gpueval.checks import require_option
from gpueval.inputs.task import TASKS
from gpueval.integrations.dask.partitions import Partitions
from gpueval.integrations.dask.parts import releasing
from gpueval.integrations.dask.summaries import OnePass, PassPerRequest
from gpueval.integrations.dask.survey import survey
from gpueval.report.evaluation import add_residuals, default_metrics
from gpueval.report.findings import Summarised
from gpueval.report.report import Report, contents_of
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import Arguments, named_models, read_models
from gpueval.specs.naming import resolve_all


def evaluate(
    y_true: Any,
    y_pred: Any,
    *,
    task: str,
    metrics: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    from_logits: bool = False,
    raw_scores: bool = False,
    threshold: Any = None,
    sample_weight: Any = None,
    by: Any = None,
    groups: Any = None,
    bins: int | None = None,
    **others: Any,
) -> Report:
    """The report of `gpueval.evaluate`, with its options, for Dask arrays and dataframe columns.

    It runs on the current Dask scheduler, and no task holds all the rows. Ranking is exact, by a shuffle on the score.
    With `bins` there is no shuffle: scores are counted on a grid, and each ranking result `key` comes with
    `key_error`, a guaranteed bound. `confidence` and its options are refused, as are one-vs-one AUC and ranking
    metrics averaged over samples. The collections are computed more than once, so persist any that are costly.

    Examples:
        >>> import dask.array as da
        >>> y_true = da.from_array([0, 1, 0, 1], chunks=2)
        >>> y_score = da.from_array([0.1, 0.4, 0.6, 0.9], chunks=3)
        >>> evaluate(y_true, y_score, task="binary")["roc_auc"]
        0.75
    """
    require_option("task", task, TASKS)
    chosen, named = {} if metrics is None else resolve_all(metrics), named_models(y_pred)
    _refuse_what_needs_one_machine(task, chosen, others)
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
    small = {name: _like(collections[name], values) for name, values in found.miniature().items()}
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
    with releasing():
        for name, model in models.items():
            own = MetricSet.of(chosen or default_metrics(models), model, bins)
            made = OnePass(partitions, found, named[name][0], labels, own.plan, bins)
            summarised[name] = Summarised(own, made.summaries(), None if by is None else made.by_group("by"))
        contents = contents_of(summarised, found.rows, found.values.get("by"))
        if metrics is None:
            add_residuals(
                contents, lambda name: PassPerRequest(partitions, found, named[name][0], summarised[name].metrics.plan)
            )
    return Report(contents)


def _refuse_what_needs_one_machine(task: str, metrics: Metrics, others: dict[str, Any]) -> None:
    in_memory = inspect.signature(gpueval.evaluate).parameters
    for name, value in others.items():
        if name not in in_memory:
            raise TypeError(f"evaluate() got an unexpected keyword argument {name!r}")
        if type(value) is not type(in_memory[name].default) or value != in_memory[name].default:
            raise ValueError(f"{name} cannot be distributed. For intervals, give a sample of rows to gpueval.evaluate.")
    for metric in metrics.values():
        if task == "multiclass" and metric.option("multi_class", task) == "ovo":
            raise ValueError(f"{metric.name} with multi_class='ovo' cannot be distributed. Use one-vs-rest.")
        if metric.spec.reads == "scores" and task == "multilabel" and metric.option("average", task) == "samples":
            raise ValueError(f"{metric.name} with average='samples' cannot be distributed.")


def _like(collection: Any, values: Any) -> Any:
    """The values with the collection's headings, which may name classes, labels or outputs."""
    if values.ndim == 1 or not hasattr(collection, "columns"):
        return values
    import pandas

    return pandas.DataFrame(values, columns=collection.columns)
