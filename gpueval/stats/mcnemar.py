"""McNemar's test of two models' accuracy, which looks only at the rows that one of them gets right."""

import math
from dataclasses import dataclass
from typing import Any

from gpueval.backends import Array, Rows
from gpueval.inputs.task import Task
from gpueval.specs.models import ByModel, first_of
from gpueval.specs.naming import Metric
from gpueval.stats.percentiles import normal_reach, quotient
from gpueval.stats.results import Comparison
from gpueval.summaries.reading import Reading


@dataclass(frozen=True)
class _IsRight:
    task: Task

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        reading = Reading(xp, rows, self.task)
        if self.task.kind == "multilabel":
            return (reading.row_counts()[1] + reading.row_counts()[2] == 0,)
        return (reading.label == reading.decision,)


def _outcome(xp: Any, rows: Rows) -> list[tuple[Array, Array]]:
    return [(xp.astype(rows.y_true, xp.int64) * 2 + xp.astype(rows.y_pred, xp.int64), rows.weight)]


def mcnemar(metric: Metric, models: ByModel, level: float) -> Comparison:
    """The second model minus the first: the exact two-sided test, and Bonett and Price's interval."""
    from scipy.special import betainc

    backend, weight = first_of(models).backend, first_of(models).rows.weight
    first, second = (backend.map(_IsRight(model.task), model.rows)[0] for model in models.values())
    counter = backend.counter(4)
    counter.stage(_outcome, Rows(first, second, weight))()
    neither, gained, lost, both = counter.read().tolist()
    if not metric.greater_is_better:
        gained, lost = lost, gained
    n = neither + gained + lost + both
    centre, discordant = (gained - lost) / (n + 2), (gained + lost + 2) / (n + 2)
    reach = normal_reach(level) * math.sqrt((discordant - centre**2) / (n + 2))
    p_value = 1.0 if gained == lost else min(2 * float(betainc(max(gained, lost), min(gained, lost) + 1, 0.5)), 1.0)
    unit = 1 if metric.options.get("normalize", True) else n
    shares = ((gained - lost) / n, max(centre - reach, -1), min(centre + reach, 1))
    statistic = quotient(gained - lost, math.sqrt(gained + lost))
    return Comparison._make([*(share * unit for share in shares), statistic, p_value, "mcnemar"])
