"""Normalized entropy and the calibration ratio, of one head or several. `probability` has their formulas."""

from typing import Literal, TypedDict, Unpack, overload

from gpueval.inputs.task import BINARY, MULTILABEL
from gpueval.metrics.probability import entropy_ratio, rate_ratio
from gpueval.specs.calling import BINARY_SCORES, compute
from gpueval.typing import Array, ArrayLike, Label

_Average = Literal["macro", "micro", "weighted"]
_HEADS = BINARY_SCORES._replace(tasks=BINARY + MULTILABEL)


class _Options(TypedDict, total=False):
    pos_label: Label | None
    sample_weight: ArrayLike | None


@overload
def normalized_entropy(
    y_true: ArrayLike, y_score: ArrayLike, *, average: _Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def normalized_entropy(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Array: ...
def normalized_entropy(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: _Average | None = "macro",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float | Array:
    """Binary log loss over that of always predicting the base rate. Below 1 is better than that.

    Args:
        y_true: The true labels, of two classes, shape (n,); or 0 and 1 with a column for each head, shape (n, k).
        y_score: The probabilities of the positive class, in the same shape.
        average: With several heads: "macro" for the mean over those where it is defined; "weighted" for their mean by
            positive mass; "micro" to pool all the cells; None for a value for each head.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float that is 0 at best, and NaN if only one class occurs; or with several heads and `average=None`, an array.

    Examples:
        >>> normalized_entropy([0, 1], [0.5, 0.5])
        1.0
    """
    return compute(entropy_ratio, _HEADS, y_true, y_score, sample_weight, None, pos_label, average=average)


@overload
def calibration_ratio(
    y_true: ArrayLike, y_score: ArrayLike, *, average: _Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def calibration_ratio(
    y_true: ArrayLike, y_score: ArrayLike, *, average: None, **options: Unpack[_Options]
) -> Array: ...
def calibration_ratio(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    average: _Average | None = "macro",
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> float | Array:
    """The predicted mass of positives over the actual one. 1 is calibrated on the whole.

    Args:
        y_true: The true labels, of two classes, shape (n,); or 0 and 1 with a column for each head, shape (n, k).
        y_score: The probabilities of the positive class, in the same shape.
        average: With several heads: "macro" for the mean over those where it is defined; "weighted" for their mean by
            positive mass; "micro" to pool all the cells; None for a value for each head.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float, which is NaN if no row is positive; or with several heads and `average=None`, an array.

    Examples:
        >>> calibration_ratio([[0, 1], [1, 1]], [[0.5, 0.5], [1.0, 0.5]], average=None)
        array([1.5, 0.5])
    """
    return compute(rate_ratio, _HEADS, y_true, y_score, sample_weight, None, pos_label, average=average)
