"""Single numbers from a ranking: the areas under its curves, and their averages."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import ROUNDING, Mass, Ordered, Steps, in_range
from gpueval.checks import listed, quietly, require_option, warn
from gpueval.metrics.averaging import ratio, weighted_mean
from gpueval.summaries.ranking import Ranking
from gpueval.summaries.source import Summaries

Area = Callable[[Ordered], Mass]
ONE_CLASS = " is undefined when only one class occurs, and is given as NaN."
NO_POSITIVES = " is undefined when no row is positive, and is given as NaN."


def _share(ordered: Ordered, part: Mass, whole: Mass, message: str) -> Mass:
    share = ratio(part, whole, message)
    return share if ordered.integer_mass else np.minimum(share, 1.0)  # sums of weights can round past the whole


def per_pair(ordered: Ordered, mass: Mass, name: str) -> Mass:
    """`mass` as a share of the (positive, negative) pairs."""
    return _share(ordered, mass, 1.0 * ordered.positives * ordered.negatives, name + ONE_CLASS)


def area_under_roc(ordered: Ordered) -> Mass:
    ordered = in_range(ordered)
    return per_pair(ordered, ordered.twice_wins() * 0.5, "The AUC")


def partial_area_under_roc(ordered: Ordered, max_fpr: float) -> Mass:
    """The area up to `max_fpr`, rescaled as McClish did so that chance is 0.5 and perfection 1."""
    ordered = in_range(ordered)
    most = max_fpr * ordered.negatives

    def trapezoid(xp: Any, steps: Steps) -> Array:
        full = steps.fp - steps.fp_before
        width = xp.clip(xp.minimum(full, steps.beside(most) - steps.fp_before), 0.0, None)
        return width * (steps.tp_before + 0.5 * (steps.tp - steps.tp_before) * width / xp.where(full > 0, full, 1.0))

    chance = 0.5 * max_fpr**2
    return 0.5 + 0.5 * (per_pair(ordered, ordered.sum(trapezoid), "The AUC") - chance) / (max_fpr - chance)


def precision_at(xp: Any, tp: Array, fp: Array) -> Array:
    return tp / xp.clip(tp + fp, 5e-324, None)  # a resample can leave its first steps empty


def area_under_precision(ordered: Ordered) -> Mass:
    area = ordered.sum(lambda xp, steps: (steps.tp - steps.tp_before) * precision_at(xp, steps.tp, steps.fp))
    return _share(ordered, area, ordered.positives, "Average precision" + NO_POSITIVES)


def widest_gap(ordered: Ordered, corners: bool = False) -> Mass:
    """The greatest |tpr - fpr| at any step. With `corners`, the greatest that any order of tied rows could give."""
    ordered = in_range(ordered)
    positives, negatives = ordered.positives, ordered.negatives

    def gap(xp: Any, steps: Steps) -> Array:
        p, n = steps.beside(positives), steps.beside(negatives)
        if corners:
            return xp.maximum(steps.tp * n - steps.fp_before * p, steps.fp * p - steps.tp_before * n)
        return xp.abs(steps.tp * n - steps.fp * p)

    return per_pair(ordered, ordered.max(gap), "The KS statistic")


def over_columns(summaries: Summaries, area: Area, average: str | None) -> Mass:
    require_option("average", average, ("macro", "weighted", "micro", "samples", None))
    if average == "samples" and summaries.task.kind == "multiclass":
        raise ValueError("average='samples' is for multilabel input only.")
    if summaries.task.kind == "binary":
        return area(summaries.ranking().only)
    if average == "samples":
        return summaries.over_rows(area)
    ranking = summaries.ranking()
    if average == "micro":
        return area(ranking.pooled)

    values = ranking.each(_without_warning(area))
    _warn_of_undefined(ranking, np.isnan(values), "have no value" if average is None else "are left out")
    if average is None:
        return values
    return weighted_mean(np, values, ranking.each(lambda ordered: ordered.positives) if average == "weighted" else 1.0)


def _without_warning(area: Area) -> Area:
    def quiet(ordered: Ordered) -> Mass:
        with quietly():  # which holds for one thread, so it must be entered by the one that takes this column
            return area(ordered)

    return quiet


def _warn_of_undefined(ranking: Ranking, undefined: np.ndarray, outcome: str) -> None:
    columns = np.flatnonzero(undefined.reshape(-1, undefined.shape[-1]).any(axis=0)).tolist()
    if names := [ranking.classes[j] for j in columns if j != ranking.ignored]:
        warn(f"The classes {listed(names)} lack positive or negative rows, so they {outcome}.")


def one_against_one(ranking: Ranking, average: str | None) -> Mass:
    """Hand and Till's mean over pairs of classes, with no loop over the pairs.

    If every class is given a mass of 1, then the pairs that a class wins against the rest are the sum of its AUCs
    against each other class.
    """
    require_option("average, for one-vs-one,", average, ("macro", "weighted"))
    mass = ranking.class_mass()
    _warn_of_undefined(ranking, mass == 0, "are left out")
    balanced = ranking.against_rest(mass)
    sums, classes = 0.5 * balanced.each(lambda ordered: ordered.twice_wins()), (mass > 0).sum(axis=-1)
    if average == "macro":
        total, count = sums.sum(axis=-1), 1.0 * classes * (classes - 1)
    else:  # A pair counts by the sum of its classes' shares. The other class's share is its weight in one-vs-rest.
        share = mass / mass.sum(axis=-1, keepdims=True)
        by_other = ranking.against_rest().each(_without_warning(area_under_roc)) * (1 - share)
        total, count = np.nansum(share * sums + by_other, axis=-1), 2.0 * (classes - 1).clip(0)
    return np.minimum(ratio(total, count, "The AUC" + ONE_CLASS), 1.0)


def highest_tpr(ordered: Ordered, fpr: float, optimistic: bool = False) -> Mass:
    """The greatest TPR at an FPR of at most `fpr`. If `optimistic`, tied positives come before their negatives."""
    ordered = in_range(ordered)
    negatives = ordered.negatives
    most = fpr * (1 + ROUNDING) * negatives

    def found(xp: Any, steps: Steps) -> Array:
        return xp.where((steps.fp_before if optimistic else steps.fp) <= steps.beside(most), steps.tp, 0.0)

    return per_pair(ordered, ordered.max(found) * negatives, "The TPR at an FPR")
