"""Several named metrics that are computed together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpueval.checks import quietly, require_count
from gpueval.inputs.task import Task
from gpueval.metrics.naming import Metric
from gpueval.summaries.counts import require_room
from gpueval.summaries.plan import Plan
from gpueval.summaries.source import Summaries

Bound = Callable[[Summaries], Any]  # a formula with its options filled in
_MOST_BINS = 1 << 24  # beyond this, float64 cannot tell the grid's edges apart near a probability of 1


class Panel:
    """The formulas of `metrics` under one setup, and their plan, which also serves any `extra` formulas."""

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        task: Task,
        classes: Sequence[Any],
        *,
        bins: int | None = None,
        extra: Iterable[Bound] = (),
    ) -> None:
        if task.kind == "regression" and task.from_logits:
            raise ValueError("from_logits has no meaning for a regression.")
        self.metrics, self.task = metrics, task
        self.formulas: dict[str, Bound] = {}
        self.error_bounds: dict[str, Bound] = {}
        for key, metric in metrics.items():
            options = metric.options_for(task.kind)
            self.formulas[key] = partial(metric.row.formula, **options)
            if bins is not None and Plan(task, classes, [self.formulas[key]]).ranks:
                if metric.row.bound is None:
                    raise ValueError(f"{metric.name} has no error bound, so it cannot be used with bins.")
                if f"{key}_error" in metrics:
                    raise ValueError(f"With bins, the key {key + '_error'!r} is needed for the error bound of {key!r}.")
                self.error_bounds[key] = partial(metric.row.bound, **options)
        if bins is not None:
            require_count("bins", bins, 2, _MOST_BINS)
            require_room(2 * bins * task.columns * bool(self.error_bounds), f"{task.columns:,} histograms")
        # In the order of the keys, so that the layout of the state does not depend on the order of the list.
        formulas = [self.formulas[key] for key in sorted(metrics)]
        self.plan = Plan(task, classes, [*formulas, *self.error_bounds.values(), *extra])
        self.needs_scores = [
            metric.name for metric in metrics.values() if metric.row.reads in ("scores", "probabilities")
        ]
        self.needs_groups = any(metric.table_name == "group_auc" for metric in metrics.values())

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


def _owned(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_owned, value))
    return float(value) if not np.ndim(value) else value if value.base is None else value.copy()
