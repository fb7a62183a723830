"""`evaluate`: from Dask collections to a report."""

import inspect
from typing import Any

import gpueval
from gpueval.backends import HOST
from gpueval.checks import require_option
from gpueval.inputs.study import named_models
from gpueval.inputs.task import TASKS
from gpueval.integrations.dask.partitions import Partitions
from gpueval.integrations.dask.summaries import OnePass, PassPerRequest
from gpueval.integrations.dask.survey import KEYS, Survey, survey
from gpueval.metrics.naming import resolve_all
from gpueval.metrics.panel import Panel
from gpueval.plot.thinning import residual_grid
from gpueval.report.evaluation import default_metrics
from gpueval.report.findings import Source
from gpueval.report.report import Report, contents_of
from gpueval.stats.job import Job, option_of, read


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
    chosen, models = {} if metrics is None else resolve_all(metrics), named_models(y_pred)
    _refuse_what_needs_one_machine(task, chosen, others)
    optional = {"sample_weight": sample_weight, "by": by, "groups": groups}
    given = {name: x for name, x in optional.items() if x is not None}
    partitions = Partitions({"y_true": y_true, **dict(models.values()), **given})
    found = survey(partitions, task)

    # A miniature with every label settles the classes, and meets every check of the options, as the whole would.
    small = {name: (argument, _miniature(found, argument, x)) for name, (argument, x) in models.items()}
    keys = {name: found.miniature(name) for name in KEYS if name in given}
    study = read(
        HOST, chosen, found.miniature("y_true"), small, task=task, pos_label=pos_label, labels=labels, keys=keys
    )
    job = Job(study, chosen or default_metrics(task, any(study.hard.values())), from_logits, threshold)

    sources = {}
    for name, (argument, _) in models.items():
        panel = Panel(job.metrics, job.panels[name].task, study.classes, bins=bins)
        made = OnePass(partitions, found, argument, panel.plan, bins)
        sources[name] = Source(panel, made.summaries(), None if by is None else made.summaries("by"))
    contents = contents_of(sources, found.rows, found.values.get("by"))
    if task == "regression" and len(study.classes) == 1 and metrics is None:
        for name, findings in contents.models.items():
            passes = PassPerRequest(partitions, found, models[name][0], sources[name].panel.plan)
            findings.details["residuals"] = residual_grid(passes)
    return Report(contents)


def _refuse_what_needs_one_machine(task: str, metrics: dict[str, Any], others: dict[str, Any]) -> None:
    in_memory = inspect.signature(gpueval.evaluate).parameters
    for name, value in others.items():
        if name not in in_memory:
            raise TypeError(f"evaluate() got an unexpected keyword argument {name!r}")
        if type(value) is not type(in_memory[name].default) or value != in_memory[name].default:
            raise ValueError(f"{name} cannot be distributed. For intervals, give a sample of rows to gpueval.evaluate.")
    for metric in metrics.values():
        if task == "multiclass" and option_of(metric, "multi_class", task) == "ovo":
            raise ValueError(f"{metric.name} with multi_class='ovo' cannot be distributed. Use one-vs-rest.")
        if metric.row.reads == "scores" and option_of(metric, "average", task) == "samples":
            raise ValueError(f"{metric.name} with average='samples' cannot be distributed.")


def _miniature(found: Survey, argument: str, collection: Any) -> Any:
    values = found.miniature(argument)
    if values.ndim == 1 or not hasattr(collection, "columns"):
        return values
    import pandas

    return pandas.DataFrame(values, columns=list(collection.columns))  # the headings may name the classes
