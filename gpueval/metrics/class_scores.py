"""Precision, recall, specificity, the F-scores and Jaccard.

The functions share their options. `average` is "binary" (the class `pos_label` alone), "micro" (counts summed over
the classes), "macro", "weighted" (by true mass), "samples" (over multilabel rows) or None (one value a class).
`labels` picks the classes and their order. `zero_division` is the value of 0/0: "warn" (0, with a warning), 0, 1, or
NaN, which averages leave out.
"""

from typing import Any

from gpueval.metrics.calling import of_labels
from gpueval.metrics.class_ratios import (
    PRECISION,
    RECALL,
    f1,
    f_ratio,
    fbeta,
    jaccard,
    precision,
    recall,
    several_ratios,
    specificity,
)


def precision_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of predicted positives that are positive: tp / (tp + fp).

    Examples:
        >>> precision_score([1, 0, 1, 1], [1, 1, 0, 0])
        0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(precision, y_true, y_pred, sample_weight, **options)


def recall_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of positives that are found: tp / (tp + fn).

    Examples:
        >>> recall_score(["a", "b", "b", "c"], ["a", "b", "c", "a"], average=None)
        array([1. , 0.5, 0. ])
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(recall, y_true, y_pred, sample_weight, **options)


def specificity_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The share of negatives that are predicted negative: tn / (tn + fp).

    Examples:
        >>> specificity_score([0, 0, 0, 0, 1], [0, 0, 0, 1, 1])
        0.75
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(specificity, y_true, y_pred, sample_weight, **options)


def f1_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The harmonic mean of precision and recall, also called Dice: 2 tp / (2 tp + fp + fn).

    Examples:
        >>> f1_score(["spam", "spam", "ham"], ["spam", "ham", "spam"], pos_label="spam")
        0.5
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(f1, y_true, y_pred, sample_weight, **options)


def fbeta_score(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """The F-score that counts recall `beta` times as much as precision.

    Examples:
        >>> fbeta_score([1, 1, 1, 1], [1, 0, 0, 0], beta=0.5)
        0.625
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(fbeta, y_true, y_pred, sample_weight, beta=beta, **options)


def jaccard_score(
    y_true: Any,
    y_pred: Any,
    *,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = "binary",
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> Any:
    """Intersection over union: tp / (tp + fp + fn).

    Examples:
        >>> jaccard_score([0, 1, 1, 2], [0, 1, 2, 2], average="micro")
        0.6
    """
    options = {"labels": labels, "pos_label": pos_label, "average": average, "zero_division": zero_division}
    return of_labels(jaccard, y_true, y_pred, sample_weight, **options)


def precision_recall_fscore_support(
    y_true: Any,
    y_pred: Any,
    *,
    beta: float = 1.0,
    labels: Any = None,
    pos_label: Any = 1,
    average: str | None = None,
    warn_for: Any = ("precision", "recall", "f-score"),
    sample_weight: Any = None,
    zero_division: Any = "warn",
) -> tuple[Any, Any, Any, Any]:
    """Precision, recall, F-score and each class's true mass (None once averaged), from one pass.

    Examples:
        >>> precision_recall_fscore_support([1, 1, 0, 0], [1, 0, 1, 0], average="binary")
        (0.5, 0.5, 0.5, None)
    """
    ratios = [
        (of, 0 if zero_division == "warn" and of.name not in warn_for else zero_division)
        for of in (PRECISION, RECALL, f_ratio(beta))
    ]
    options = {"ratios": ratios, "labels": labels, "pos_label": pos_label, "average": average}
    return of_labels(several_ratios, y_true, y_pred, sample_weight, **options)
