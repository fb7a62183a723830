"""Losses of predicted probabilities, and what they gain over always predicting the base rates."""

import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gpueval.checks import require_option
from gpueval.inputs.predictions import Expected
from gpueval.inputs.task import BINARY, CLASSIFICATION, MULTILABEL, SINGLE_LABEL, Task
from gpueval.metrics.averaging import ratio, weighted_mean
from gpueval.specs.calling import compute
from gpueval.specs.spec import AT_MOST_ONE, NOT_NEGATIVE, declare
from gpueval.summaries.counts import ClassMass
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.scores import binary_logit_loss
from gpueval.summaries.source import Summaries, predicted_rate
from gpueval.typing import Array, ArrayLike, Label

_EPSILON = sys.float_info.epsilon


def surprise(xp: Any, reading: Reading) -> Array:
    """Minus the log of the probability given to the truth."""
    multiclass = reading.task.kind == "multiclass"
    if reading.task.from_logits and multiclass:
        return reading.class_scores.logit_loss(reading.label)
    if reading.task.from_logits:
        return binary_logit_loss(xp, reading.score, reading.y_true)
    if multiclass:
        given = xp.wide(xp.pick(reading.scaled, reading.label))
    else:
        given = xp.abs(reading.y_true - 1.0 + reading.probability)
    return -xp.log(xp.clip(given, _EPSILON, 1 - _EPSILON))


def probability_error(xp: Any, reading: Reading) -> Array:
    """The squared distance of the probabilities from the truth."""
    if reading.task.kind != "multiclass":
        return xp.square(reading.y_true - reading.probability)
    return xp.sum(xp.square(reading.probability - xp.wide(reading.is_true_class)), axis=-1)


SURPRISE, PROBABILITY_ERROR = Term(surprise), Term(probability_error)
# scikit-learn's log losses need both classes to be known. Its Brier scores need `pos_label` for text instead.
_LOG_LOSS = Expected(SINGLE_LABEL, "scores", ("y_true", "y_proba"), positive="greater of both", every_class=True)
_BRIER = _LOG_LOSS._replace(positive="greater number", guess=True)


def _base_rates(summaries: Summaries, moment: Moment) -> np.ndarray:
    mass = summaries.counts(ClassMass(summaries.task))
    return mass / moment.weight


def _null_log_loss(rates: np.ndarray) -> np.ndarray:
    loss = -(rates * np.log(np.clip(rates, _EPSILON, 1 - _EPSILON))).sum(axis=-1)
    return np.where((rates > 0).sum(axis=-1) > 1, loss, 0.0)


@declare("log_loss", "probabilities", CLASSIFICATION, "minimize", NOT_NEGATIVE)
def cross_entropy(summaries: Summaries, normalize: bool = True) -> Any:
    (moment,) = summaries.moments(SURPRISE)
    return moment.overall if normalize else moment.value.sum(axis=-1)


@declare("perplexity", "probabilities", SINGLE_LABEL, "minimize", (1.0, math.inf))
def perplexity(summaries: Summaries) -> Any:
    return np.exp(cross_entropy(summaries))


def _is_halved(task: Task, scale_by_half: Any) -> bool:
    return task.kind != "multiclass" or task.width == 2 if isinstance(scale_by_half, str) else scale_by_half


def _brier_range(mass: float, task: Task, scale_by_half: Any = "auto") -> tuple[float, float]:
    return 0.0, 1.0 if _is_halved(task, scale_by_half) else 2.0


@declare(
    "brier_score_loss",
    "probabilities",
    CLASSIFICATION,
    "minimize",
    (0.0, 2.0),
    aliases=("brier", "brier_score"),
    bounds_given=_brier_range,
)
def brier(summaries: Summaries, scale_by_half: Any = "auto") -> Any:
    if not isinstance(scale_by_half, (bool, np.bool_)):
        require_option("scale_by_half", scale_by_half, ("auto",))
    task = summaries.task
    both_classes = summaries.moments(PROBABILITY_ERROR)[0].overall * (1 if task.kind == "multiclass" else 2)
    return both_classes / 2 if _is_halved(task, scale_by_half) else both_classes


def _is_positive(xp: Any, reading: Reading) -> Array:
    return reading.y_true


def _over_heads(
    summaries: Summaries, term: Term, null: Callable[[np.ndarray], np.ndarray], average: str | None, message: str
) -> Any:
    """The term's mean over `null` of the base rates; in a multilabel task, for each head and then averaged."""
    require_option("average", average, ("macro", "micro", "weighted", None))
    if summaries.task.kind != "multilabel":
        (moment,) = summaries.moments(term)
        return ratio(moment.overall, null(_base_rates(summaries, moment)), message)
    moment, positive = summaries.moments(term, Term(_is_positive))
    mean, rate = (x.overall if average == "micro" else x.mean for x in (moment, positive))
    values = ratio(mean, null(np.stack([1 - rate, rate], axis=-1)), message)
    if average in ("micro", None):
        return values
    return weighted_mean(np, values, positive.value if average == "weighted" else np.ones_like(values))


@declare("normalized_entropy", "probabilities", BINARY + MULTILABEL, "minimize", NOT_NEGATIVE)
def entropy_ratio(summaries: Summaries, average: str | None = "macro") -> Any:
    message = "With only one class, the base rate has no loss to compare with: NaN is given."
    return _over_heads(summaries, SURPRISE, _null_log_loss, average, message)


@declare("d2_log_loss", "probabilities", SINGLE_LABEL, "maximize", AT_MOST_ONE)
def d2_log_loss(summaries: Summaries) -> Any:
    return 1 - entropy_ratio(summaries)


@declare("d2_brier", "probabilities", SINGLE_LABEL, "maximize", AT_MOST_ONE)
def d2_brier(summaries: Summaries) -> Any:
    (moment,) = summaries.moments(PROBABILITY_ERROR)
    rates = _base_rates(summaries, moment)
    null = np.where((rates > 0).sum(axis=-1) > 1, (rates * (1 - rates)).sum(axis=-1), 0.0)
    loss = moment.overall * (1 if summaries.task.kind == "multiclass" else 2)
    return 1 - ratio(loss, null, "With only one class, the base rate has no loss to compare with: NaN is given.")


@declare("calibration_ratio", "probabilities", BINARY + MULTILABEL, None, NOT_NEGATIVE)
def rate_ratio(summaries: Summaries, average: str | None = "macro") -> Any:
    message = "The calibration ratio is undefined when no row is positive, and is given as NaN."
    return _over_heads(summaries, Term(predicted_rate), lambda rates: rates[..., 1], average, message)


def log_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float:
    """The mean, or without `normalize` the sum, of minus the log of the probability given to the true class.

    Probabilities are clipped at float64's epsilon, whatever their dtype.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_proba: The positive class's probability, shape (n,); or each class's, shape (n, k), with rows that sum to 1.
        normalize: If false, the sum over the rows in place of their mean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        pos_label: The class that one probability a row is for. By default, the greater label.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> round(log_loss(["z", "a"], [[0.9, 0.1], [0.2, 0.8]], labels=["z", "a"]), 4)
        0.1643
    """
    return compute(cross_entropy, _LOG_LOSS, y_true, y_proba, sample_weight, labels, pos_label, normalize=normalize)


def brier_score_loss(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
) -> float:
    """The mean squared distance of the probabilities from the truth, summed over the classes; halved for two.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_proba: The positive class's probability, shape (n,); or each class's, shape (n, k), with rows that sum to 1.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        pos_label: The class that one probability a row is for. By default the greater label, but text needs it.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        scale_by_half: Whether to halve the result, which brings it into [0, 1]. "auto" does so for two classes.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> brier_score_loss([0, 1], [0.5, 1.0])
        0.125
    """
    return compute(brier, _BRIER, y_true, y_proba, sample_weight, labels, pos_label, scale_by_half=scale_by_half)


def d2_log_loss_score(
    y_true: ArrayLike, y_proba: ArrayLike, *, sample_weight: ArrayLike | None = None, labels: ArrayLike | None = None
) -> float:
    """The share of the base rates' log loss that the predictions remove.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_proba: The positive class's probability, shape (n,); or each class's, shape (n, k), with rows that sum to 1.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.

    Returns:
        A float that is 1 at best, and 0 for the base rates; NaN if only one class occurs.

    Examples:
        >>> d2_log_loss_score([0, 1], [0.5, 0.5])
        0.0
    """
    return compute(d2_log_loss, _LOG_LOSS, y_true, y_proba, sample_weight, labels, None)


def d2_brier_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_label: Label | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """The share of the base rates' Brier score that the predictions remove.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_proba: The positive class's probability, shape (n,); or each class's, shape (n, k), with rows that sum to 1.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        pos_label: The class that one probability a row is for. By default the greater label, but text needs it.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.

    Returns:
        A float that is 1 at best, and 0 for the base rates; NaN if only one class occurs.

    Examples:
        >>> d2_brier_score([0, 1], [0.25, 0.75])
        0.75
    """
    return compute(d2_brier, _BRIER, y_true, y_proba, sample_weight, labels, pos_label)


def perplexity_score(
    y_true: ArrayLike,
    y_proba: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    pos_label: Label | None = None,
) -> float:
    """The exponential of `log_loss`: as if the model hesitated evenly among this many classes.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_proba: The positive class's probability, shape (n,); or each class's, shape (n, k), with rows that sum to 1.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        pos_label: The class that one probability a row is for. By default, the greater label.

    Returns:
        A float that is 1 at best.

    Examples:
        >>> round(perplexity_score([0, 3], [[0.25] * 4] * 2, labels=range(4)), 6)
        4.0
    """
    return compute(perplexity, _LOG_LOSS, y_true, y_proba, sample_weight, labels, pos_label)
