"""The AUC and its relatives."""

from functools import partial
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows, locate
from gpueval.checks import FINITE, quietly, require_number, require_option, warn
from gpueval.inputs.arrays import mismatch, numbers, require_same_shape, vector
from gpueval.inputs.labels import Labels, encode_groups
from gpueval.inputs.targets import column_codes, declared, declared_or_greatest, read_scored, resolution
from gpueval.inputs.task import Task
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
from gpueval.metrics.calling import applied, of_binary, of_binary_rows
from gpueval.metrics.probability import ROW_SUM_ERROR
from gpueval.summaries.source import Batch, Summaries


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


def gini(summaries: Summaries, average: str | None = "macro") -> Any:
    return 2 * roc_auc(summaries, average) - 1


def average_precision(summaries: Summaries, average: str | None = "macro") -> Any:
    return over_columns(summaries, area_under_precision, average)


def ks(summaries: Summaries) -> Any:
    return widest_gap(summaries.ranking().only)


def tpr_within(summaries: Summaries, fpr: float) -> Any:
    return highest_tpr(summaries.ranking().only, require_number("fpr", fpr, 0, 1))


def group_auc(summaries: Summaries, group_weight: str = "rows") -> Any:
    require_option("group_weight", group_weight, ("rows", "uniform", "positives"))
    ordered = summaries.ranking().within_groups
    with quietly():
        values = area_under_roc(ordered)
    weights = {"rows": ordered.positives + ordered.negatives, "uniform": 1.0, "positives": ordered.positives}
    if np.isnan(values).all():
        warn("The group AUC is undefined when no group has both classes, and is given as NaN.")
    return weighted_mean(np, values, weights[group_weight])


def columns_batch(backend: Backend, truth: Labels, rows: Rows, labels: Any) -> Batch:
    """Rows with several scores each: multilabel if `y_true` has as many columns, otherwise multiclass."""
    width = rows.y_pred.shape[1]
    if rows.y_true.ndim == 2:
        return Batch(backend, rows, Task("multilabel", width), range(width))
    rows, classes = column_codes(backend, truth, rows, labels)
    return Batch(backend, rows, Task("multiclass", width), classes)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: str | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: str = "raise",
    labels: Any = None,
    pos_label: Any = None,
) -> Any:
    """The chance that a positive row outscores a negative one, with ties counted as half.

    One score a row is for `pos_label`, by default the greater label. With a column per class, the scores must be
    probabilities, `labels` gives the columns' order, and `multi_class` is "ovr" (each class against the rest) or
    "ovo" (each pair). `max_fpr` gives the standardised area up to that false positive rate.

    Examples:
        >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
        0.75
    """
    if multi_class != "raise":
        require_option("multi_class", multi_class, ("raise", "ovr", "ovo"))
    with locate(y_score, y_true, sample_weight) as backend:
        truth, rows = read_scored(backend, y_true, y_score, sample_weight, columns=labels)
        options: dict[str, Any] = {"average": average, "max_fpr": max_fpr}
        if rows.y_pred.ndim == 1:
            return of_binary_rows(roc_auc, backend, truth, rows, pos_label, declared_or_greatest(pos_label), **options)
        if rows.y_true.ndim == 1 and multi_class == "raise":
            raise ValueError(
                f"y_score has shape {tuple(rows.y_pred.shape)}. Pass the positive class's column alone, "
                "or choose multi_class='ovr' or 'ovo'."
            )
        _require_default_positive(pos_label)
        batch = columns_batch(backend, truth, rows, labels)
        if batch.task.kind == "multiclass":
            options["multi_class"] = multi_class
            if not batch.moments(ROW_SUM_ERROR)[0].value[0] <= max(1e-5, 2 * resolution(rows.y_pred)):
                raise ValueError("Multiclass y_score must hold probabilities that sum to 1 in each row.")
        return applied(roc_auc, backend, batch, options)


def _require_default_positive(pos_label: Any) -> None:
    if pos_label not in (None, 1):
        raise ValueError(f"pos_label={pos_label!r} has no meaning when y_score has a column for each class.")


def average_precision_score(
    y_true: Any, y_score: Any, *, average: str | None = "macro", pos_label: Any = 1, sample_weight: Any = None
) -> Any:
    """The mean over the positive rows of the precision at each one's score. Nothing is interpolated.

    Examples:
        >>> average_precision_score([0, 1, 0, 1], [0.7, 0.2, 0.4, 0.9])
        0.75
    """
    with locate(y_score, y_true, sample_weight) as backend:
        truth, rows = read_scored(backend, y_true, y_score, sample_weight)
        if rows.y_pred.ndim == 1:
            choose = declared(pos_label, many=False)
            return of_binary_rows(average_precision, backend, truth, rows, pos_label, choose, average=average)
        _require_default_positive(pos_label)
        batch = columns_batch(backend, truth, rows, None)
        if average == "samples" and batch.task.kind == "multiclass":  # a row's one positive is its class
            columns = backend.ops.columns(rows.y_pred)
            indicator = backend.xp.astype(batch.rows.y_true, columns.dtype)[:, None] == columns
            batch = columns_batch(backend, truth, rows._replace(y_true=indicator), None)
        return applied(average_precision, backend, batch, {"average": average})


def gini_score(y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """Twice the AUC less one: 0 by chance and 1 at best.

    Examples:
        >>> gini_score(["good", "bad", "good", "bad"], [0.1, 0.4, 0.6, 0.9], pos_label="bad")
        0.5
    """
    return of_binary(gini, y_true, y_score, sample_weight, pos_label)


def ks_score(y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """The Kolmogorov-Smirnov distance between the two classes' scores: the greatest |tpr - fpr|.

    Examples:
        >>> ks_score([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
        0.5
    """
    return of_binary(ks, y_true, y_score, sample_weight, pos_label)


def tpr_at_fpr(y_true: Any, y_score: Any, *, fpr: float, pos_label: Any = None, sample_weight: Any = None) -> float:
    """The highest true positive rate of any threshold whose false positive rate is at most `fpr`.

    Examples:
        >>> tpr_at_fpr([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], fpr=0.25)
        0.5
    """
    return of_binary(tpr_within, y_true, y_score, sample_weight, pos_label, fpr=fpr)


def group_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    groups: Any,
    group_weight: str = "rows",
    pos_label: Any = None,
    sample_weight: Any = None,
) -> float:
    """The mean of the AUCs within the groups that have both classes, weighted by "rows", "positives" or "uniform".

    Examples:
        >>> group_auc_score([0, 1, 0, 1], [0.1, 0.2, 0.9, 0.8], groups=["ann", "ann", "bo", "bo"])
        0.5
    """
    with locate(y_score, y_true, sample_weight, groups) as backend:
        truth, rows = read_scored(backend, y_true, y_score, sample_weight)
        rows = rows._replace(group=encode_groups(backend, "groups", groups).codes)
        if rows.group.shape[0] != rows.y_true.shape[0]:
            raise mismatch(("y_true", "groups"), rows.y_true, rows.group)
        return of_binary_rows(
            group_auc, backend, truth, rows, pos_label, declared(pos_label), group_weight=group_weight
        )


def auc(x: Any, y: Any) -> float:
    """The area under the straight lines through the points (x, y), where x only rises or only falls.

    Examples:
        >>> auc([0, 0.5, 1], [0, 1, 1])
        0.75
    """
    with locate(x, y) as backend:
        x, y = vector("x", numbers(backend, "x", x)), vector("y", numbers(backend, "y", y))
        require_same_shape(("x", "y"), x, y)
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
