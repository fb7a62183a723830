"""Precision, recall, specificity, NPV, the F-scores and Jaccard. `class_ratios` has their formulas."""

from collections.abc import Collection
from typing import Literal, TypedDict, Unpack, overload

from gpueval.metrics.class_ratios import (
    PRECISION,
    RECALL,
    f1,
    f_ratio,
    fbeta,
    jaccard,
    npv,
    precision,
    recall,
    several_ratios,
    specificity,
)
from gpueval.specs.calling import LABELS, compute
from gpueval.typing import Array, ArrayLike, Average, Label, ZeroDivision


class _Options(TypedDict, total=False):
    labels: ArrayLike | None
    pos_label: Label | None
    sample_weight: ArrayLike | None
    zero_division: ZeroDivision


class _AllOptions(_Options, total=False):
    beta: float
    warn_for: Collection[Literal["precision", "recall", "f-score"]]


@overload
def precision_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def precision_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def precision_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The share of predicted positives that are positive: tp / (tp + fp).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> precision_score([1, 0, 1, 1], [1, 1, 0, 0])
        0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(precision, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def recall_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def recall_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def recall_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The share of positives that are found: tp / (tp + fn).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> recall_score(["a", "b", "b", "c"], ["a", "b", "c", "a"], average=None)
        array([1. , 0.5, 0. ])
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(recall, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def specificity_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def specificity_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def specificity_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The share of negatives that are predicted negative: tn / (tn + fp).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
        0.75
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(specificity, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def npv_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def npv_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def npv_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The negative predictive value, the share of predicted negatives that are negative: tn / (tn + fn).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> npv_score([0, 0, 0, 1, 1], [0, 0, 0, 0, 1])
        0.75
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(npv, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def f1_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]) -> float: ...
@overload
def f1_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def f1_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The harmonic mean of precision and recall, also called Dice: 2 tp / (2 tp + fp + fn).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> f1_score(["spam", "spam", "ham"], ["spam", "ham", "spam"], pos_label="spam")
        0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(f1, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def fbeta_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, beta: float, average: None, **options: Unpack[_Options]
) -> Array: ...
def fbeta_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """The F-score that counts recall `beta` times as much as precision.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        beta: How many times as much recall counts as precision.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> fbeta_score([1, 1, 1, 1], [1, 0, 0, 0], beta=0.5)
        0.625
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(fbeta, LABELS, y_true, y_pred, sample_weight, beta=beta, **options)


@overload
def jaccard_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average = ..., **options: Unpack[_Options]
) -> float: ...
@overload
def jaccard_score(y_true: ArrayLike, y_pred: ArrayLike, *, average: None, **options: Unpack[_Options]) -> Array: ...
def jaccard_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = "binary",
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Array:
    """Intersection over union: tp / (tp + fp + fn).

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        A float in [0, 1]; or with `average=None`, an array with a value for each class, in the order of `labels` or
        ascending.

    Examples:
        >>> jaccard_score([0, 1, 1, 2], [0, 1, 2, 2], average="micro")
        0.6
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return compute(jaccard, LABELS, y_true, y_pred, sample_weight, **options)


@overload
def precision_recall_fscore_support(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: None = ..., **options: Unpack[_AllOptions]
) -> tuple[Array, Array, Array, Array]: ...
@overload
def precision_recall_fscore_support(
    y_true: ArrayLike, y_pred: ArrayLike, *, average: Average, **options: Unpack[_AllOptions]
) -> tuple[float, float, float, None]: ...
def precision_recall_fscore_support(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    beta: float = 1.0,
    labels: ArrayLike | None = None,
    pos_label: Label | None = 1,
    average: Average | None = None,
    warn_for: Collection[Literal["precision", "recall", "f-score"]] = ("precision", "recall", "f-score"),
    sample_weight: ArrayLike | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Array, Array, Array, Array] | tuple[float, float, float, None]:
    """Precision, recall, F-score and each class's true mass (None once averaged), from one pass.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        beta: How many times as much recall counts as precision.
        labels: The classes to take, in order. By default, averages take those that have some weight in `y_true` or
            `y_pred`.
        pos_label: The class that `average="binary"` is for.
        average: "binary" for the class `pos_label` alone; "micro" to sum the counts over the classes; "macro" for the
            mean over the classes; "weighted" for their mean by true mass; "samples" for the mean over multilabel rows;
            None for a value for each class.
        warn_for: The scores whose 0/0 gives a warning.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        zero_division: The value of 0/0: "warn" for 0 with a warning, 0, 1, or NaN, which averages leave out.

    Returns:
        (precision, recall, F-score, support): four arrays with a value for each class; or with an `average`, three
        floats and None.

    Examples:
        >>> precision_recall_fscore_support([1, 1, 0, 0], [1, 0, 1, 0], average="binary")
        (0.5, 0.5, 0.5, None)
    """
    ratios = [
        (of, 0 if zero_division == "warn" and of.name not in warn_for else zero_division)
        for of in (PRECISION, RECALL, f_ratio(beta))
    ]
    options: dict[str, object] = {"ratios": ratios, "labels": labels, "pos_label": pos_label, "average": average}
    return compute(several_ratios, LABELS, y_true, y_pred, sample_weight, **options)
