"""Precision, recall, specificity, the F-scores and Jaccard. `class_ratios` has their formulas."""

from typing import Any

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
from gpueval.specs.calling import LABELS, compute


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
    return compute(precision, LABELS, y_true, y_pred, sample_weight, **options)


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
    return compute(recall, LABELS, y_true, y_pred, sample_weight, **options)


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
    return compute(specificity, LABELS, y_true, y_pred, sample_weight, **options)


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
    return compute(f1, LABELS, y_true, y_pred, sample_weight, **options)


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
    return compute(fbeta, LABELS, y_true, y_pred, sample_weight, beta=beta, **options)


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
    return compute(jaccard, LABELS, y_true, y_pred, sample_weight, **options)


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
    return compute(several_ratios, LABELS, y_true, y_pred, sample_weight, **options)
