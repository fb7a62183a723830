"""The AUC and its relatives."""

from functools import partial
from typing import Any, Final, Literal, overload

import numpy as np

from gpueval.backends import locate
from gpueval.checks import FINITE, quietly, require_number, require_option, warn
from gpueval.inputs.arrays import mismatch, numbers, vector
from gpueval.inputs.groups import arrays_in, encode_groups
from gpueval.inputs.reader import read
from gpueval.inputs.task import BINARY, CLASSIFICATION, MULTILABEL
from gpueval.metrics import bounds
from gpueval.metrics.areas import (
    Area,
    area_under_precision,
    area_under_roc,
    highest_tpr,
    one_against_one,
    over_columns,
    partial_area_under_roc,
    widest_gap,
)
from gpueval.metrics.averaging import weighted_mean
from gpueval.specs.calling import BINARY_SCORES, apply, compute
from gpueval.specs.spec import CORRELATION, SHARE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, GroupsLike, Label, RankingAverage

_BOTH: Final = ("negatives", "positives")
_AUC = BINARY_SCORES._replace(tasks=CLASSIFICATION, positive="greater", every_class=True)
_AUC_OF_ONE_CLASS = _AUC._replace(
    tasks=BINARY + MULTILABEL,
    advice="That is the positive class's column. To use them all, choose multi_class='ovr' or 'ovo'.",
)
_ANY_SCORES = BINARY_SCORES._replace(tasks=CLASSIFICATION, raw_scores=True)


@declare(
    "roc_auc",
    "scores",
    CLASSIFICATION,
    "maximize",
    SHARE,
    error_bound=bounds.roc_auc_bound,
    interval="auc",
    needs_class_probabilities=True,
    ignores_runs_of=_BOTH,
)
def roc_auc(
    summaries: Summaries, average: str | None = "macro", max_fpr: float | None = None, multi_class: str = "ovr"
) -> Any:
    if max_fpr is None or max_fpr == 1:
        area: Area = area_under_roc
    elif summaries.task.kind == "multiclass" or not require_number("max_fpr", max_fpr, 0, 1):
        raise ValueError(f"max_fpr must be above 0, and is for binary and multilabel input only; got {max_fpr}.")
    else:
        area = partial(partial_area_under_roc, max_fpr=max_fpr)
    if multi_class != "ovr":
        require_option("multi_class", multi_class, ("ovr", "ovo"))
        if summaries.task.kind == "multiclass":
            return one_against_one(summaries.ranking("pairs"), average)
    return over_columns(summaries, area, average)


@declare(
    "gini",
    "scores",
    CLASSIFICATION,
    "maximize",
    CORRELATION,
    error_bound=bounds.gini_bound,
    interval="auc",
    needs_class_probabilities=True,
    ignores_runs_of=_BOTH,
)
def gini(summaries: Summaries, average: str | None = "macro") -> Any:
    return 2 * roc_auc(summaries, average) - 1


def precision_of_true_class(xp: Any, reading: Reading) -> Array:
    """The average precision of a multiclass row, whose one positive is its class."""
    score = xp.comparable(reading.scaled)
    return 1.0 / xp.sum(xp.wide(score >= xp.pick(score, reading.label)[:, None]), axis=-1)


@declare(
    "average_precision",
    "scores",
    CLASSIFICATION,
    "maximize",
    SHARE,
    error_bound=bounds.average_precision_bound,
    interval="average precision",
    one_is_positive=True,
    ignores_runs_of=("negatives",),
)
def average_precision(summaries: Summaries, average: str | None = "macro") -> Any:
    if average == "samples" and summaries.task.kind == "multiclass":
        return summaries.moments(Term(precision_of_true_class))[0].overall
    return over_columns(summaries, area_under_precision, average)


@declare("ks", "scores", BINARY, "maximize", SHARE, error_bound=bounds.ks_bound, interval="ks", ignores_runs_of=_BOTH)
def ks(summaries: Summaries) -> Any:
    return widest_gap(summaries.ranking().only)


@declare("tpr_at_fpr", "scores", BINARY, "maximize", SHARE, error_bound=bounds.tpr_within_bound, ignores_runs_of=_BOTH)
def tpr_within(summaries: Summaries, fpr: float) -> Any:
    return highest_tpr(summaries.ranking().only, require_number("fpr", fpr, 0, 1))


@declare("group_auc", "scores", BINARY, "maximize", SHARE, needs_groups=True)
def group_auc(summaries: Summaries, group_weight: str = "rows") -> Any:
    require_option("group_weight", group_weight, ("rows", "uniform", "positives"))
    ordered = summaries.ranking().within_groups
    with quietly():
        values = area_under_roc(ordered)
    weights = {"rows": ordered.positives + ordered.negatives, "uniform": 1.0, "positives": ordered.positives}
    if np.isnan(values).all():
        warn("The group AUC is undefined when no group has both classes, and is given as NaN.")
    return weighted_mean(np, values, weights[group_weight])


@overload
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: RankingAverage = ...,
    sample_weight: ArrayLike | None = ...,
    max_fpr: float | None = ...,
    multi_class: Literal["raise", "ovr", "ovo"] = ...,
    labels: ArrayLike | None = ...,
    pos_label: Label | None = ...,
) -> float: ...
@overload
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: None,
    sample_weight: ArrayLike | None = ...,
    max_fpr: float | None = ...,
    multi_class: Literal["raise", "ovr", "ovo"] = ...,
    labels: ArrayLike | None = ...,
    pos_label: Label | None = ...,
) -> Array: ...
def roc_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: RankingAverage | None = "macro",
    sample_weight: ArrayLike | None = None,
    max_fpr: float | None = None,
    multi_class: Literal["raise", "ovr", "ovo"] = "raise",
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float | Array:
    """The chance that a positive row outscores a negative one, with ties counted as half.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label.
        y_score: The positive class's score, shape (n,); a score for each label; or each class's probability, shape (n,
            k), with rows that sum to 1.
        average: How several columns are combined: "macro" for their mean; "weighted" for their mean by positive mass;
            "micro" to rank all cells together; "samples" for the mean over rows; None for a value for each.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        max_fpr: Give the area up to this false positive rate, rescaled so that chance is 0.5.
        multi_class: With a column for each class, "ovr" sets each class against the rest, and "ovo" against each other.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        pos_label: The class that one score a row is for. By default, the greater label.

    Returns:
        A float in [0, 1], which is NaN if only one class occurs; or with `average=None`, an array with a value for each
        column.

    Examples:
        >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
        0.75
    """
    expected = _AUC_OF_ONE_CLASS
    options: dict[str, object] = {"average": average, "max_fpr": max_fpr}
    if multi_class != "raise":
        require_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
        expected, options["multi_class"] = _AUC, multi_class
    return compute(roc_auc, expected, y_true, y_score, sample_weight, labels, pos_label, **options)


@overload
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: RankingAverage = ...,
    pos_label: Label | None = ...,
    sample_weight: ArrayLike | None = ...,
) -> float: ...
@overload
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: None,
    pos_label: Label | None = ...,
    sample_weight: ArrayLike | None = ...,
) -> Array: ...
def average_precision_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: RankingAverage | None = "macro",
    pos_label: Label | None = 1,
    sample_weight: ArrayLike | None = None,
) -> float | Array:
    """The mean over the positive rows of the precision at each one's score. Nothing is interpolated.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label.
        y_score: The positive class's score, shape (n,); or a score for each label or class, which is ranked as it is.
        average: How several columns are combined: "macro" for their mean; "weighted" for their mean by positive mass;
            "micro" to rank all cells together; "samples" for the mean over rows; None for a value for each.
        pos_label: The class that one score a row is for.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1], which is NaN if no row is positive; or with `average=None`, an array with a value for each
        column.

    Examples:
        >>> average_precision_score([0, 1, 0, 1], [0.7, 0.2, 0.4, 0.9])
        0.75
    """
    return compute(average_precision, _ANY_SCORES, y_true, y_score, sample_weight, None, pos_label, average=average)


def gini_score(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> float:
    """Twice the AUC less one: 0 by chance and 1 at best.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [-1, 1]; NaN if only one class occurs.

    Examples:
        >>> gini_score(["good", "bad", "good", "bad"], [0.1, 0.4, 0.6, 0.9], pos_label="bad")
        0.5
    """
    return compute(gini, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label)


def ks_score(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> float:
    """The Kolmogorov-Smirnov distance between the two classes' scores: the greatest |tpr - fpr|.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1]; NaN if only one class occurs.

    Examples:
        >>> ks_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
        0.5
    """
    return compute(ks, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label)


def tpr_at_fpr(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    fpr: float,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The highest true positive rate of any threshold whose false positive rate is at most `fpr`.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        fpr: The greatest false positive rate allowed, in [0, 1].
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1]; NaN if only one class occurs.

    Examples:
        >>> tpr_at_fpr([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], fpr=0.25)
        0.5
    """
    return compute(tpr_within, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label, fpr=fpr)


def group_auc_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    groups: GroupsLike,
    group_weight: Literal["rows", "positives", "uniform"] = "rows",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of the AUCs within the groups that have both classes, weighted by "rows", "positives" or "uniform".

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        groups: Each row's group, such as its user: one column, or several.
        group_weight: Whether a group counts by its mass, by its positive mass, or once.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1]; NaN if no group has both classes.

    Examples:
        >>> group_auc_score([0, 1, 0, 1], [0.1, 0.2, 0.9, 0.8], groups=["ann", "ann", "bo", "bo"])
        0.5
    """
    with locate(y_score, y_true, sample_weight, *arrays_in(groups)) as backend:
        group = encode_groups(backend, "groups", groups).codes
        (found,) = read(
            backend, BINARY_SCORES, y_true, {"y_score": y_score}, sample_weight, None, pos_label, group=group
        )
        return apply(group_auc, found, {"group_weight": group_weight})


def auc(x: ArrayLike, y: ArrayLike) -> float:
    """The area under the straight lines through the points (x, y), where x only rises or only falls.

    Args:
        x: The points along the first axis, shape (n,).
        y: Their heights, in the same shape.

    Returns:
        The area.

    Examples:
        >>> auc([0, 0.5, 1], [0, 1, 1])
        0.75
    """
    with locate(x, y) as backend:
        x, y = vector("x", numbers(backend, "x", x)), vector("y", numbers(backend, "y", y))
        if x.shape != y.shape:
            raise mismatch(("x", "y"), x, y)
        if x.shape[0] < 2:
            raise ValueError("An area needs at least two points, but x has one.")
        xp = backend.xp

        def segments(span: slice) -> list[float]:
            across, up = (backend.ops.wide(backend.widen_half(z[span.start : span.stop + 1])) for z in (x, y))
            width = across[1:] - across[:-1]
            return [float(xp.sum(width * (up[1:] + up[:-1]))), float(xp.max(width)), -float(xp.min(width))]

        parts = np.array(backend.each(segments, backend.spans(x.shape[0] - 1)))
        twice_area, (rise, fall) = parts[:, 0].sum(), parts[:, 1:].max(axis=0)
        if not np.isfinite(twice_area):
            backend.ops.require("x", FINITE, backend.widen_half(x))
            backend.ops.require("y", FINITE, backend.widen_half(y))
    if rise > 0 and fall > 0:
        raise ValueError("x must only rise or only fall, but it does both.")
    return float(twice_area * (-0.5 if fall > 0 else 0.5))
