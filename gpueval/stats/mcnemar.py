"""McNemar's test of two models' accuracy, which looks only at the rows that one of them gets right."""

import math
from dataclasses import dataclass
from typing import Any

from gpueval.backends import Array, Rows
from gpueval.inputs.task import Task
from gpueval.specs.models import ByModel, first_of
from gpueval.specs.naming import Metric
from gpueval.stats.bootstrap import as_dense
from gpueval.stats.ends import reach
from gpueval.stats.paired import one_sided, quotient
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


def has_mcnemar(metric: Metric) -> bool:
    return metric.spec.interval == "accuracy" and metric.spec.reads == "labels"


def mcnemar(metric: Metric, models: ByModel, level: float, alternative: str = "two-sided") -> Comparison:
    """The second model minus the first: the exact test, and Bonett and Price's two-sided interval at `level`."""
    from scipy.special import betainc

    backend, weight = first_of(models).backend, first_of(models).rows.weight
    first, second = (backend.map(_IsRight(x.task), as_dense(x, False).rows)[0] for x in models.values())
    counter = backend.counter(4)
    counter.stage(_outcome, Rows(first, second, weight))()
    neither, gained, lost, both = counter.read().tolist()
    if not metric.greater_is_better:
        gained, lost = lost, gained
    n = neither + gained + lost + both
    centre, discordant = (gained - lost) / (n + 2), (gained + lost + 2) / (n + 2)
    margin, difference = reach(level) * math.sqrt((discordant - centre**2) / (n + 2)), (gained - lost) / n
    greater, less = (float(betainc(x, y + 1, 0.5)) if x else 1.0 for x, y in ((gained, lost), (lost, gained)))
    p_value = {"greater": greater, "less": less}.get(
        alternative, 1.0 if gained == lost else min(2 * greater, 2 * less, 1.0)
    )
    unit = 1 if metric.options.get("normalize", True) else n
    shares = (difference, max(min(centre - margin, difference), -1), min(max(centre + margin, difference), 1))
    statistic = quotient(gained - lost, math.sqrt(gained + lost))
    found = Comparison._make([*(share * unit for share in shares), statistic, p_value, "mcnemar"])
    return one_sided(found, alternative, float(unit))._replace(p_value=p_value)
