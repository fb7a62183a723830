"""Which method serves each metric, and what it needs."""

import numpy as np

from gpueval.checks import quietly
from gpueval.specs.metric_set import MetricSet
from gpueval.stats.auc import Auc
from gpueval.stats.calibration import Calibration
from gpueval.stats.cells import Cells
from gpueval.stats.counts import Dirichlet, Proportion
from gpueval.stats.estimate import Estimate
from gpueval.stats.means import Means, products_for
from gpueval.stats.ranks import AveragePrecision, Ks, Median
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.plan import Plan

_MOST_FOR_INFLUENCES = 2048  # classes or outputs. Their influences take time in proportion to the square of this.


def is_whole_auc(metrics: MetricSet, key: str) -> bool:
    metric = metrics.metrics[key]
    return metric.spec.interval == "auc" and metric.options.get("max_fpr") in (None, 1)


def family_of(metrics: MetricSet, key: str, is_scalar: bool, *, influences: bool) -> type[Estimate] | None:
    """None if the rows must be resampled. `influences` says that a paired test, or the design, needs those."""
    metric, task, plan = metrics.metrics[key], metrics.task, metrics.plan_of(key)
    declared, average, recipes = metric.spec.interval, metric.option("average", task.kind), plan.recipes
    if metric.spec.needs_groups or metric.needs_rows or not recipes or (influences and not is_scalar):
        return None
    if is_whole_auc(metrics, key) and "scores" in recipes and (task.kind == "binary" or average == "macro"):
        return Auc
    if declared == "calibration":
        return Calibration
    if plan.ranks:
        of_one_ranking = {"average precision": AveragePrecision, "ks": Ks, "median": Median}
        return of_one_ranking.get(declared or "") if task.columns == 1 and is_scalar else None
    if declared == "accuracy" or (declared == "proportion" and average in ("binary", None, ...)):
        return Proportion
    is_wide = task.width > _MOST_FOR_INFLUENCES and list(recipes) != ["moments"]
    if list(recipes) == ["confusion"]:
        is_binary = task.width == 2 and task.kind != "multilabel"
        if is_binary or (not is_scalar and not plan.asks_for_matrix):
            return Dirichlet
        return None if is_wide and (influences or task.kind == "multilabel") else Cells
    is_smooth = all(
        isinstance(x, CountRecipe) or (isinstance(x, MomentsRecipe) and "max" not in x.kinds) for x in recipes.values()
    )
    return Means if is_smooth and is_scalar and not is_wide else None


def is_one_number(metrics: MetricSet, key: str) -> bool:
    with quietly(), np.errstate(all="ignore"):
        value = metrics.formulas[key](Plan(metrics.task, metrics.classes, []))
    return not isinstance(value, (tuple, dict)) and not np.ndim(value)


def needs_rows(metrics: MetricSet, key: str) -> bool:
    """Is more than the summaries of a stream needed for the interval of this metric, which is one number?"""
    family = family_of(metrics, key, True, influences=False)
    if family is Means:
        return products_for(metrics.plan_of(key)) is None
    if family is Auc:
        return metrics.task.kind != "binary"
    return family is None or (family is Cells and metrics.task.kind == "multilabel")
