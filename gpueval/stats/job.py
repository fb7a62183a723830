"""Metrics, and the rows in memory that they are asked of: where `evaluate`, the intervals and the plots all start."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows, locate
from gpueval.checks import listed, require_number, require_option
from gpueval.inputs.study import Study, read_study
from gpueval.inputs.task import TASKS, Task
from gpueval.metrics.naming import Metric
from gpueval.metrics.panel import Panel
from gpueval.summaries.plan import Plan, Planned
from gpueval.summaries.ranking import Ranking
from gpueval.summaries.source import Batch

Models = Mapping[Any, tuple[str, Any]]  # each model's (argument, predictions) by its name


def locate_all(y_true: Any, models: Models, *others: Any) -> Backend:
    return locate(*(values for _, values in models.values()), y_true, *others)


def option_of(metric: Metric, name: str, task: str) -> Any:
    """The value that an option has, given or by default; `...` if the metric has no such option."""
    parameter = inspect.signature(metric.row.formula).parameters.get(name)
    return ... if parameter is None else metric.options_for(task).get(name, parameter.default)


def _needs_positive(metric: Metric) -> bool:
    return "multiclass" in metric.row.tasks and option_of(metric, "average", "multiclass") == "binary"


def read(
    backend: Backend,
    metrics: Mapping[str, Metric],
    y_true: Any,
    models: Models,
    *,
    task: str | None,
    pos_label: Any,
    **inputs: Any,
) -> Study:
    """The rows as `metrics` need them. With no `task`, the metrics and the shapes decide."""
    positives = [label for label in (pos_label, *(one.pos_label for one in metrics.values())) if label is not None]
    if any(label != positives[0] for label in positives):
        raise ValueError(f"One call has one positive class, but pos_label is given as {listed(positives)}.")
    if task is None:
        tasks = [name for name in TASKS if all(name in metric.row.tasks for metric in metrics.values())]
        tasks = [name for name in tasks if name != "multiclass" or not any(map(_needs_positive, metrics.values()))]
    else:
        require_option("task", task, TASKS)
        tasks = [task]
    ranked_only = bool(metrics) and all(metric.row.reads == "scores" for metric in metrics.values())
    pos_label = positives[0] if positives else None
    return read_study(backend, y_true, models, tasks=tasks, ranked_only=ranked_only, pos_label=pos_label, **inputs)


class Job:
    """A study with a panel of the same metrics for each of its models."""

    def __init__(self, study: Study, metrics: Mapping[str, Metric], from_logits: bool, threshold: float) -> None:
        self.study, self.backend, self.metrics = study, study.backend, metrics
        self.from_logits, self.threshold = bool(from_logits), require_number("threshold", threshold, 0, 1)
        for metric in metrics.values():
            if study.task == "multiclass" and _needs_positive(metric):
                raise ValueError(
                    f"{metric.name} of a multiclass task needs an average, as in '{metric.table_name}_macro'. "
                    "For one class of two, pass its score alone, with pos_label."
                )
        task = Task(study.task, len(study.classes), self.from_logits, self.threshold)
        self.panels = {
            name: Panel(metrics, task._replace(hard=hard), study.classes) for name, hard in study.hard.items()
        }
        for name, panel in self.panels.items():
            if study.hard[name] and panel.needs_scores:
                argument = study.models[name].names[1]
                raise ValueError(f"{panel.needs_scores[0]} needs float scores, but {argument} holds predicted labels.")
            if panel.needs_groups != ("groups" in study.keys):
                raise ValueError("groups and the metric group_auc go together. To break results down, use by.")

    def on(self, study: Study) -> "Job":
        """The same metrics of other rows."""
        return Job(study, self.metrics, self.from_logits, self.threshold)

    def only(self, keys: list[str]) -> "Job":
        """Some of the metrics, of the same rows."""
        metrics, study = {key: self.metrics[key] for key in keys}, self.study
        if all(metric.table_name != "group_auc" for metric in metrics.values()):
            study = study._replace(keys={name: key for name, key in study.keys.items() if name != "groups"})
        return Job(study, metrics, self.from_logits, self.threshold)

    def rows(self, name: Any) -> Rows:
        groups = self.study.keys.get("groups")
        return self.study.models[name]._replace(group=None if groups is None else groups.codes)

    def batch(self, name: Any) -> Batch:
        return Batch(self.backend, self.rows(name), self.panels[name].task, self.study.classes)

    def summaries(self, name: Any) -> Planned:
        return summaries_of(self.panels[name].plan, self.backend, self.rows(name))

    def by_group(self, name: Any) -> Planned:
        codes, names = self.study.keys["by"]
        rows = self.study.models[name]._replace(group=self.backend.xp.astype(codes, self.backend.xp.int64, copy=False))
        return summaries_of(self.panels[name].plan, self.backend, rows, len(names))


def summaries_of(plan: Plan, backend: Backend, rows: Rows, n_groups: int | None = None) -> Planned:
    """One pass for each summary of the plan: of all rows, or of each of `n_groups`, in which no row may be absent."""

    def table(key: str) -> np.ndarray:
        recipe: Any = plan.recipes[key]
        if n_groups is not None:
            values = backend.map(recipe.per_row, rows._replace(group=None))
            return recipe.by_group(backend, values, rows.group, n_groups)
        return recipe.count(backend, rows._replace(group=None))

    def ranked(source: str) -> Ranking:
        ranking = Batch(backend, rows, plan.task, plan.classes).ranking(source)
        ranking.n_groups = n_groups
        return ranking

    return Planned(plan, table, ranked, integer_mass=rows.weight is None)
