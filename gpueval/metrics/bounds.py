"""Guaranteed error bounds for ranking metrics of binned scores.

The scores of one bin are one step. Each bound is the furthest that any order within the steps could take the metric.
"""

from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Ordered, Steps, in_range
from gpueval.metrics.areas import highest_tpr, over_columns, per_pair, precision_at, widest_gap
from gpueval.metrics.averaging import ratio
from gpueval.summaries.source import Summaries


def _tied_share(ordered: Ordered) -> Any:
    ordered = in_range(ordered)
    tied = ordered.sum(lambda xp, steps: (steps.tp - steps.tp_before) * (steps.fp - steps.fp_before))
    return per_pair(ordered, 0.5 * tied, "The AUC")


def roc_auc_bound(
    summaries: Summaries, average: str | None = "macro", max_fpr: float | None = None, multi_class: str = "ovr"
) -> Any:
    if multi_class == "ovo" and summaries.task.kind == "multiclass":
        raise ValueError("One-vs-one AUC has no error bound, so it cannot be used with bins.")
    reach = 1 if max_fpr is None else max_fpr * (2 - max_fpr)  # what McClish's rescaling divides an area by
    return over_columns(summaries, _tied_share, average) / reach


def gini_bound(summaries: Summaries, average: str | None = "macro") -> Any:
    return 2 * roc_auc_bound(summaries, average)


def _precision_doubt(ordered: Ordered) -> Any:
    def doubt(xp: Any, steps: Steps) -> Array:
        given = precision_at(xp, steps.tp, steps.fp)
        best = precision_at(xp, steps.tp, steps.fp_before)
        worst = xp.where(steps.fp > 0, precision_at(xp, steps.tp_before, steps.fp), 1.0)
        return (steps.tp - steps.tp_before) * xp.maximum(best - given, given - worst)

    return ratio(ordered.sum(doubt), ordered.positives, None)


def average_precision_bound(summaries: Summaries, average: str | None = "macro") -> Any:
    return over_columns(summaries, _precision_doubt, average)


def ks_bound(summaries: Summaries) -> Any:
    ordered = summaries.ranking().only
    return np.maximum(widest_gap(ordered, corners=True) - widest_gap(ordered), 0)


def tpr_within_bound(summaries: Summaries, fpr: float) -> Any:
    ordered = summaries.ranking().only
    return highest_tpr(ordered, fpr, optimistic=True) - highest_tpr(ordered, fpr)
