"""Agreement beyond chance: Matthews' correlation, Cohen's kappa and the likelihood ratios."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from gpueval.checks import require_number, require_option, warn
from gpueval.inputs.labels import label_list
from gpueval.inputs.task import BINARY, SINGLE_LABEL
from gpueval.metrics.averaging import among, counts_of, ratio, require_listed, two_classes
from gpueval.metrics.matrices import of_listed_classes
from gpueval.specs.calling import ONE_LABEL_A_ROW, compute
from gpueval.specs.spec import CORRELATION, NOT_NEGATIVE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike


@declare("matthews_corrcoef", "labels", SINGLE_LABEL, "maximize", CORRELATION, aliases=("mcc",))
def matthews(summaries: Summaries, replace_undefined_by: float = 0.0) -> Array:
    confusion = summaries.confusion()
    xp, total = confusion.xp, confusion.total[..., None]
    # Per class and as shares, so that nothing cancels or overflows.
    tp, fp, fn, tn = (mass / total for mass in confusion.counts)
    spreads = xp.sum((tp + fn) * (fp + tn), axis=-1) * xp.sum((tp + fp) * (fn + tn), axis=-1)
    return ratio(xp.sum(tp * tn - fp * fn, axis=-1), xp.sqrt(spreads), None, replace_undefined_by, xp)


def class_distance(xp: Any, reading: Reading, power: int) -> Array:
    distance = xp.abs(xp.wide(reading.label - reading.decision))
    return distance if power == 1 else distance * distance


def _chance_distance(first: np.ndarray, second: np.ndarray, power: int) -> np.ndarray:
    """The mean |i - j| ** power between independent draws from two distributions, in time linear in the classes."""
    if power == 1:
        below = [share.cumsum(axis=-1)[..., :-1] for share in (first, second)]
        above = [share[..., ::-1].cumsum(axis=-1)[..., ::-1][..., 1:] for share in (first, second)]
        return (below[0] * above[1] + below[1] * above[0]).sum(axis=-1)
    place = np.arange(first.shape[-1]) - first.argmax(axis=-1, keepdims=True)
    means = [(share * place).sum(axis=-1, keepdims=True) for share in (first, second)]
    spread = first * (place - means[0]) ** 2 + second * (place - means[1]) ** 2
    return spread.sum(axis=-1) + (means[0] - means[1])[..., 0] ** 2


@declare("cohen_kappa", "labels", SINGLE_LABEL, "maximize", CORRELATION)
def kappa(
    summaries: Summaries, weights: str | None = None, labels: Any = None, replace_undefined_by: float = math.nan
) -> Array:
    require_option("weights", weights, (None, "linear", "quadratic"))
    if replace_undefined_by == replace_undefined_by:
        require_number("replace_undefined_by", replace_undefined_by, -1, 1)
    if weights is not None and labels is None and summaries.task.order:
        labels = list(summaries.task.order)
        require_listed(summaries.confusion(matrix=True), labels, "The ordered categories")
    confusion = summaries.confusion() if labels is None else among(summaries.confusion(matrix=True), labels)
    xp, (_, _, fn, tn), total = confusion.xp, confusion.counts, confusion.total
    if weights is None or summaries.task.kind == "binary":
        observed = xp.sum(fn, axis=-1) / total
        chance = xp.sum(confusion.actual / total[..., None] * (fn + tn), axis=-1) / total
    else:
        power = 1 if weights == "linear" else 2
        if labels is None:
            observed = summaries.moments(Term(class_distance, (power,)))[0].mean[..., 0]
        else:
            place = np.arange(len(confusion.classes))
            observed = (confusion.matrix * abs(place[:, None] - place) ** power).sum(axis=(-2, -1)) / total
        chance = _chance_distance(confusion.actual / total[..., None], confusion.predicted / total[..., None], power)
    message = f"Cohen's kappa is undefined when fewer than two classes occur, and is given as {replace_undefined_by}."
    return ratio(chance - observed, xp.where(total > 0, chance, 0.0), message, replace_undefined_by, xp)


def _replacements(replace_undefined_by: Any) -> tuple[float, float]:
    if isinstance(replace_undefined_by, Mapping) and {"LR+", "LR-"} <= replace_undefined_by.keys():
        plus, minus = replace_undefined_by["LR+"], replace_undefined_by["LR-"]
    elif replace_undefined_by == 1 or replace_undefined_by != replace_undefined_by:
        plus = minus = replace_undefined_by
    else:
        raise ValueError("replace_undefined_by must be NaN, 1.0, or a mapping with the keys 'LR+' and 'LR-'.")
    return (
        plus if plus != plus else require_number("replace_undefined_by['LR+']", plus, 1),
        minus if minus != minus else require_number("replace_undefined_by['LR-']", minus, 0, 1),
    )


@declare("class_likelihood_ratios", "labels", BINARY, None, NOT_NEGATIVE)
def likelihood_ratios(
    summaries: Summaries, labels: Any = None, replace_undefined_by: Any = math.nan
) -> tuple[Any, Any]:
    fills, confusion = _replacements(replace_undefined_by), summaries.confusion()
    classes = two_classes(summaries, confusion)
    labels = classes if labels is None else label_list("labels", labels)
    if len({*labels, *classes}) != 2 or len(labels) != 2:
        raise ValueError("Likelihood ratios need exactly two classes; labels=[negative, positive] names them.")
    xp, (tp, fp, fn, tn) = confusion.xp, (mass[..., 0] for mass in counts_of(confusion, labels[1:]))
    if xp.any(tp + fn == 0):
        warn("The likelihood ratios are undefined when y_true has no positive row.")
    message = "The {} likelihood ratio is undefined with no {}, and is given as {}."
    plus = ratio(tp / (tp + fn) * (fp + tn), fp, message.format("positive", "false positives", fills[0]), fills[0], xp)
    minus = ratio(fn / (tp + fn) * (fp + tn), tn, message.format("negative", "true negatives", fills[1]), fills[1], xp)
    return plus, minus


def matthews_corrcoef(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The correlation between the true and the predicted class; 0 when either is constant.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [-1, 1].

    Examples:
        >>> matthews_corrcoef([1, 1, 0, 0], [0, 0, 1, 1])
        -1.0
    """
    return compute(matthews, ONE_LABEL_A_ROW, y_true, y_pred, sample_weight)


def cohen_kappa_score(
    y1: ArrayLike,
    y2: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float = math.nan,
) -> float:
    """One less the ratio of two raters' disagreement to that of chance.

    Args:
        y1: One rater's labels, shape (n,).
        y2: The other's, in the same shape.
        labels: The classes, in order. Rows with any other are left out. By default, the categories of an ordered
            dtype; or else the classes that occur, ascending.
        weights: Count a disagreement by the distance between the classes' places in that order, or by its square.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        replace_undefined_by: The result when fewer than two classes occur.

    Returns:
        A float in [-1, 1], which is 0 by chance.

    Examples:
        >>> cohen_kappa_score([0, 0, 1, 1], [0, 1, 1, 1])
        0.5
    """
    # Distances count the classes that occur, so they need more than a range that holds the labels.
    expected = ONE_LABEL_A_ROW._replace(names=("y1", "y2"), guess=weights is None or labels is not None)
    options = {"weights": weights, "replace_undefined_by": replace_undefined_by}
    if labels is None:
        return compute(kappa, expected, y1, y2, sample_weight, **options)
    return of_listed_classes(kappa, expected, y1, y2, sample_weight, labels, **options)


def class_likelihood_ratios(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    replace_undefined_by: float | Mapping[str, float] = math.nan,
) -> tuple[float, float]:
    """How much a positive and a negative prediction multiply the odds: tpr / fpr, and fnr / tnr.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        labels: [negative, positive]. By default the greater label is positive.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        replace_undefined_by: What a ratio with no denominator becomes: NaN, 1.0, or a mapping with the keys "LR+" and
            "LR-".

    Returns:
        (LR+, LR-).

    Examples:
        >>> class_likelihood_ratios([1, 1, 0, 0, 0, 0], [1, 1, 1, 0, 0, 0])
        (4.0, 0.0)
    """
    options = {"labels": labels, "replace_undefined_by": replace_undefined_by}
    return compute(likelihood_ratios, ONE_LABEL_A_ROW, y_true, y_pred, sample_weight, **options)
