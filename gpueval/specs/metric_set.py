"""Several named metrics that are computed together."""

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpueval.checks import listed, quietly, require_count
from gpueval.inputs.headings import column_order, has_names, in_column_order
from gpueval.inputs.predictions import Expected, Predictions
from gpueval.inputs.task import Task
from gpueval.inputs.thresholds import require_one_scale
from gpueval.specs.naming import Metric
from gpueval.specs.spec import ResultKind
from gpueval.summaries.counts import require_room
from gpueval.summaries.plan import Formula, Plan
from gpueval.summaries.queries import with_sums
from gpueval.summaries.source import Summaries

Metrics = Mapping[str, Metric]  # by their keys in the results
_MOST_BINS = 1 << 24  # beyond this, float64 cannot tell the grid's edges apart near a probability of 1


def expected_by(metrics: Metrics, tasks: tuple[str, ...], from_logits: bool, raw_scores: bool) -> Expected:
    """What the reader can tell from the metrics: integers are scores, for instance, if none of them reads labels."""
    require_one_scale(from_logits, raw_scores)
    reads = {metric.spec.reads for metric in metrics.values()}
    return Expected(
        tasks,
        "scores" if reads and reads <= {"scores", "probabilities"} else "either",
        from_logits=bool(from_logits),
        raw_scores=bool(raw_scores),
        sparse=reads <= {"labels"} and not raw_scores,
        one_hot="probabilities" in reads,
    )


class MetricSet:
    """The formulas of `metrics` in one task, with their options filled in, and the plan of what they need."""

    def __init__(self, metrics: Metrics, task: Task, classes: Sequence[Any], bins: int | None = None) -> None:
        self.metrics, self.task, self.classes = metrics, task, classes
        self.formulas: dict[str, Formula] = {
            key: partial(metric.spec.formula, **in_column_order(metric.options_for(task.kind), task.outputs))
            for key, metric in metrics.items()
        }
        if task.kind == "ranking" and not task.sums:
            self.task = task = with_sums(task, self.formulas.values())
        self._require_scale()
        self.error_bounds: dict[str, Formula] = {} if bins is None else self._error_bounds(bins)
        # In the order of the keys, so that the layout of the state does not depend on the order of the list.
        self.plan = Plan(task, classes, [*(self.formulas[key] for key in sorted(metrics)), *self.error_bounds.values()])
        self._needs_scores = [x.name for x in metrics.values() if x.spec.reads in ("scores", "probabilities")]
        self._needs_groups = [x.name for x in metrics.values() if x.spec.needs_groups]

    @classmethod
    def of(cls, metrics: Metrics, predictions: Predictions, bins: int | None = None) -> "MetricSet":
        """The set for one model's rows, which it checks."""
        found = cls(metrics, predictions.task, predictions.classes, bins)
        found.require_fit(predictions)
        return found

    def require_fit(self, predictions: Predictions) -> None:
        if predictions.task.hard and self._needs_scores:
            argument = predictions.rows.names[1]
            raise ValueError(f"{self._needs_scores[0]} needs float scores, but {argument} holds predicted labels.")
        if self._needs_groups and predictions.rows.group is None:
            raise ValueError(f"{self._needs_groups[0]} needs groups.")
        if predictions.headings and self.task.kind == "regression" and not self.task.outputs:
            self._require_order(predictions.headings)

    def _require_order(self, outputs: list[Any]) -> None:
        """A stream fixes its options before it sees a frame, so it cannot match them to the columns by name."""
        for metric in self.metrics.values():
            for name, x in metric.options.items():
                if has_names(x) and (order := column_order(name, list(x.index), outputs)) and order != sorted(order):
                    raise ValueError(f"{name} must be in the order of the columns, which is {listed(outputs)}.")

    def _require_scale(self) -> None:
        task = self.task
        if task.kind == "regression" and (task.from_logits or task.raw_scores):
            raise ValueError(f"{'from_logits' if task.from_logits else 'raw_scores'} has no meaning for a regression.")
        for metric in self.metrics.values():
            if not has_scale(metric, task):
                needs = "probabilities" if metric.spec.reads == "probabilities" else "a threshold on their scale"
                raise ValueError(f"The scores are raw_scores, but {metric.name} needs {needs}.")

    def _error_bounds(self, bins: int) -> dict[str, Formula]:
        require_count("bins", bins, 2, _MOST_BINS)
        bounds: dict[str, Formula] = {}
        for key, metric in self.metrics.items():
            if self.plan_of(key).ranks:
                if metric.spec.error_bound is None:
                    raise ValueError(f"{metric.name} has no error bound, so it cannot be used with bins.")
                if self.task.raw_scores:
                    raise ValueError("bins is a grid of probabilities or logits, so it cannot hold raw_scores.")
                if f"{key}_error" in self.metrics:
                    raise ValueError(f"With bins, the key {key + '_error'!r} is needed for the error bound of {key!r}.")
                bounds[key] = partial(metric.spec.error_bound, **metric.options_for(self.task.kind))
        require_room(2 * bins * self.task.columns * bool(bounds), f"{self.task.columns:,} histograms")
        return bounds

    def only(self, *results: ResultKind) -> "MetricSet":
        """The same plan, with only the metrics that give these kinds of result."""
        some = copy.copy(self)
        some.metrics = {key: metric for key, metric in self.metrics.items() if metric.spec.result in results}
        some.formulas = {key: self.formulas[key] for key in some.metrics}
        return some

    def plan_of(self, key: str) -> Plan:
        """What one metric needs."""
        return Plan(self.task, self.classes, [self.formulas[key]])

    def results(self, summaries: Summaries) -> dict[str, Any]:
        """Each metric's value, and its error bound under `key_error`, as floats or new NumPy arrays."""
        results = {}
        with np.errstate(all="ignore"):
            for key, formula in self.formulas.items():
                results[key] = _owned(formula(summaries))
                if key in self.error_bounds:
                    with quietly():
                        results[f"{key}_error"] = _owned(self.error_bounds[key](summaries))
        return results


def require_values(metrics: Metrics) -> None:
    for metric in metrics.values():
        if metric.spec.result != "values":
            raise ValueError(
                f"{metric.name} gives a {metric.spec.result}, which has no place in a report or an interval. "
                f"Call gpueval.metrics.{metric.spec.name}, or an Evaluator's compute."
            )


def has_scale(metric: Metric, task: Task) -> bool:
    """Can the metric be read from scores on the task's scale?"""
    if task.hard or not task.raw_scores:
        return True
    lacks_threshold = metric.spec.reads == "labels" and task.threshold is None and task.kind != "multiclass"
    return metric.spec.reads != "probabilities" and not lacks_threshold


def _owned(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_owned, value))
    if isinstance(value, dict):
        return {name: _owned(column) for name, column in value.items()}
    return (
        float(value)
        if not getattr(value, "ndim", 0)
        else value
        if getattr(value, "base", None) is None
        else value.copy()
    )
