"""Losses of predicted probabilities, and what they gain over always predicting the base rates."""

import math
import sys
from typing import Any

import numpy as np

from gpueval.backends import Array, locate
from gpueval.checks import require_option, warn
from gpueval.inputs.labels import label_list
from gpueval.inputs.targets import column_codes, declared, declared_or_greatest, read_scored, resolution, two_of
from gpueval.inputs.task import Task
from gpueval.metrics.averaging import ratio
from gpueval.metrics.calling import Formula, applied, of_binary, of_binary_rows
from gpueval.summaries.counts import ClassMass
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.scores import binary_logit_loss
from gpueval.summaries.source import Batch, Summaries

_EPSILON = sys.float_info.epsilon


def surprise(xp: Any, reading: Reading) -> Array:
    """Minus the log of the probability given to the truth."""
    multiclass = reading.task.kind == "multiclass"
    if reading.task.from_logits and multiclass:
        return reading.class_scores.logit_loss(reading.label)
    if reading.task.from_logits:
        return binary_logit_loss(xp, reading.score, reading.y_true)
    if multiclass and reading.label.ndim > 1:
        return -xp.sum(reading.y_true * xp.log(xp.clip(reading.probability, _EPSILON, 1 - _EPSILON)), axis=-1)
    given = (
        xp.wide(xp.pick(reading.scaled, reading.label))
        if multiclass
        else xp.abs(reading.y_true - 1.0 + reading.probability)
    )
    return -xp.log(xp.clip(given, _EPSILON, 1 - _EPSILON))


def probability_error(xp: Any, reading: Reading) -> Array:
    """The squared distance of the probabilities from the truth."""
    if reading.task.kind != "multiclass":
        return xp.square(reading.y_true - reading.probability)
    return xp.sum(xp.square(reading.probability - xp.wide(reading.is_true_class)), axis=-1)


def row_sum_error(xp: Any, reading: Reading) -> Array:
    return xp.abs(xp.sum(xp.wide(reading.score), axis=-1) - 1.0)


def predicted_rate(xp: Any, reading: Reading) -> Array:
    return reading.probability


SURPRISE, PROBABILITY_ERROR, ROW_SUM_ERROR = Term(surprise), Term(probability_error), Term(row_sum_error, kind="max")


def _base_rates(summaries: Summaries, moment: Moment) -> np.ndarray:
    mass = summaries.counts(ClassMass(summaries.task))
    return mass / moment.weight


def _null_log_loss(rates: np.ndarray) -> np.ndarray:
    loss = -(rates * np.log(np.clip(rates, _EPSILON, 1 - _EPSILON))).sum(axis=-1)
    return np.where((rates > 0).sum(axis=-1) > 1, loss, 0.0)


def cross_entropy(summaries: Summaries, normalize: bool = True) -> Any:
    (moment,) = summaries.moments(SURPRISE)
    return moment.overall if normalize else moment.value.sum(axis=-1)


def perplexity(summaries: Summaries) -> Any:
    return np.exp(cross_entropy(summaries))


def brier(summaries: Summaries, scale_by_half: Any = "auto") -> Any:
    if not isinstance(scale_by_half, (bool, np.bool_)):
        require_option("scale_by_half", scale_by_half, ("auto",))
    task = summaries.task
    both_classes = summaries.moments(PROBABILITY_ERROR)[0].overall * (1 if task.kind == "multiclass" else 2)
    halve = task.kind != "multiclass" or task.width == 2 if isinstance(scale_by_half, str) else scale_by_half
    return both_classes / 2 if halve else both_classes


def entropy_ratio(summaries: Summaries) -> Any:
    (moment,) = summaries.moments(SURPRISE)
    null = _null_log_loss(_base_rates(summaries, moment))
    return ratio(moment.overall, null, "With only one class, the base rate has no loss to compare with: NaN is given.")


def d2_log_loss(summaries: Summaries) -> Any:
    return 1 - entropy_ratio(summaries)


def d2_brier(summaries: Summaries) -> Any:
    (moment,) = summaries.moments(PROBABILITY_ERROR)
    rates = _base_rates(summaries, moment)
    null = np.where((rates > 0).sum(axis=-1) > 1, (rates * (1 - rates)).sum(axis=-1), 0.0)
    loss = moment.overall * (1 if summaries.task.kind == "multiclass" else 2)
    return 1 - ratio(loss, null, "With only one class, the base rate has no loss to compare with: NaN is given.")


def rate_ratio(summaries: Summaries) -> Any:
    (moment,) = summaries.moments(Term(predicted_rate))
    message = "The calibration ratio is undefined when no row is positive, and is given as NaN."
    return ratio(moment.overall, _base_rates(summaries, moment)[..., 1], message)


def of_probabilities(
    formula: Formula, y_true: Any, y_proba: Any, weight: Any, labels: Any, pos_label: Any, /, **options: Any
) -> Any:
    """scikit-learn's Brier scores need `pos_label` for text; its log losses instead need both classes to be known."""
    with locate(y_proba, y_true, weight) as backend:
        truth, rows = read_scored(backend, y_true, y_proba, weight, "y_proba", labels)
        if rows.y_pred.ndim == 1:
            choose = declared_or_greatest(pos_label)
            if labels is not None:
                pos_label, choose = two_of(backend, truth, rows, label_list("labels", labels), pos_label)
            elif pos_label is None and formula in (brier, d2_brier):
                choose = declared(None) if truth.names is not None else _one_or_greatest
            elif pos_label is None and len(set(backend.extent(rows.y_true))) == 1:
                raise ValueError("y_true has one class only. Pass labels or pos_label to say whether it is positive.")
            return of_binary_rows(formula, backend, truth, rows, pos_label, choose, **options)
        classes: Any = range(rows.y_pred.shape[1])
        if rows.y_true.ndim == 1:
            rows, classes = column_codes(backend, truth, rows, labels)
        batch = Batch(backend, rows, Task("multiclass", len(classes)), classes)
        result = applied(formula, backend, batch, options)
        if batch.moments(ROW_SUM_ERROR)[0].value[0] > math.sqrt(resolution(rows.y_pred)):
            warn("The rows of y_proba do not sum to 1. Are they probabilities?", UserWarning)
        return result


def _one_or_greatest(classes: list[Any]) -> Any:
    return 1 if classes == [-1] else declared_or_greatest(None)(classes)


def log_loss(
    y_true: Any,
    y_proba: Any,
    *,
    normalize: bool = True,
    sample_weight: Any = None,
    labels: Any = None,
    pos_label: Any = None,
) -> float:
    """The mean, or without `normalize` the sum, of minus the log of the probability given to the true class.

    One probability a row is for `pos_label`, by default the greater label. With a column per class, `labels` gives
    the columns' order. Probabilities are clipped at float64's epsilon, whatever their dtype.

    Examples:
        >>> round(log_loss(["z", "a"], [[0.9, 0.1], [0.2, 0.8]], labels=["z", "a"]), 4)
        0.1643
    """
    return of_probabilities(cross_entropy, y_true, y_proba, sample_weight, labels, pos_label, normalize=normalize)


def brier_score_loss(
    y_true: Any,
    y_proba: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    labels: Any = None,
    scale_by_half: Any = "auto",
) -> float:
    """The mean squared distance of the probabilities from the truth, summed over the classes; halved for two.

    Examples:
        >>> brier_score_loss([0, 1], [0.5, 1.0])
        0.125
    """
    return of_probabilities(brier, y_true, y_proba, sample_weight, labels, pos_label, scale_by_half=scale_by_half)


def d2_log_loss_score(y_true: Any, y_proba: Any, *, sample_weight: Any = None, labels: Any = None) -> float:
    """The share of the base rates' log loss that the predictions remove.

    Examples:
        >>> d2_log_loss_score([0, 1], [0.5, 0.5])
        0.0
    """
    return of_probabilities(d2_log_loss, y_true, y_proba, sample_weight, labels, None)


def d2_brier_score(
    y_true: Any, y_proba: Any, *, sample_weight: Any = None, pos_label: Any = None, labels: Any = None
) -> float:
    """The share of the base rates' Brier score that the predictions remove.

    Examples:
        >>> d2_brier_score([0, 1], [0.25, 0.75])
        0.75
    """
    return of_probabilities(d2_brier, y_true, y_proba, sample_weight, labels, pos_label)


def normalized_entropy(y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """Binary log loss over that of always predicting the base rate. Below 1 is better than that.

    Examples:
        >>> normalized_entropy([0, 1], [0.5, 0.5])
        1.0
    """
    return of_binary(entropy_ratio, y_true, y_score, sample_weight, pos_label)


def calibration_ratio(y_true: Any, y_score: Any, *, pos_label: Any = None, sample_weight: Any = None) -> float:
    """The predicted mass of positives over the actual one. 1 is calibrated on the whole.

    Examples:
        >>> calibration_ratio([0, 1], [0.5, 1.0])
        1.5
    """
    return of_binary(rate_ratio, y_true, y_score, sample_weight, pos_label)


def perplexity_score(
    y_true: Any, y_proba: Any, *, sample_weight: Any = None, labels: Any = None, pos_label: Any = None
) -> float:
    """The exponential of `log_loss`: as if the model hesitated evenly among this many classes.

    Examples:
        >>> round(perplexity_score([0, 3], [[0.25] * 4] * 2, labels=range(4)), 6)
        4.0
    """
    return of_probabilities(perplexity, y_true, y_proba, sample_weight, labels, pos_label)
