"""Steps that many formulas share: undefined values, chosen classes, and averages over classes or outputs."""

import math
from typing import Any

import numpy as np

from gpueval.backends import Array
from gpueval.checks import listed, require_option, warn
from gpueval.inputs.arrays import option_array
from gpueval.inputs.labels import label_list, positions
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.source import Summaries


def ratio(numerator: Any, denominator: Any, message: str | None, fill: float = math.nan, xp: Any = np) -> Any:
    """The quotient; or, where the denominator is zero, `fill` and any `message` as a warning."""
    if isinstance(denominator, (int, float)):
        if denominator:
            return numerator / denominator
        undefined, quotient = True, numerator * math.nan
    else:
        undefined, quotient = denominator == 0, numerator / denominator
        if not (np.count_nonzero(undefined) if xp is np else xp.any(undefined)):
            return quotient
    if message:
        warn(message)
    return xp.where(undefined, float(fill), quotient)


def counts_of(confusion: Confusion, labels: Any) -> Counts:
    """The counts of the listed classes, in that order. A class that never occurs has only true negatives."""
    xp, places = confusion.xp, positions(label_list("labels", labels), list(confusion.classes))
    if confusion.multilabel and (places < 0).any():
        raise ValueError(f"labels must be column numbers in 0..{len(confusion.classes) - 1}; got {listed(labels)}.")
    index = xp.asarray(places % (len(confusion.classes) + 1), device=confusion.actual.device)
    none = xp.zeros_like(confusion.total)[..., None]
    absent = (none, none, none, confusion.total[..., None])
    padded = (xp.concat(pair, axis=-1) for pair in zip(confusion.counts, absent, strict=True))
    return Counts(*(xp.take(mass, index, axis=-1) for mass in padded))


def among(confusion: Confusion, labels: Any) -> Confusion:
    """The matrix of the listed classes, in that order, without the rows that have any other."""
    xp, labels = confusion.xp, label_list("labels", labels)
    places = positions(labels, list(confusion.classes))
    index, found = (xp.asarray(x, device=confusion.matrix.device) for x in (np.maximum(places, 0), (places >= 0) * 1.0))
    cells = xp.take(xp.take(confusion.matrix, index, axis=-2), index, axis=-1) * found * found[:, None]
    return Confusion(labels, matrix=cells, integer_mass=confusion.integer_mass, xp=xp)


def two_classes(summaries: Summaries, confusion: Confusion) -> list[Any]:
    """The classes, for a metric that takes two. Among more, those found only in rows of no weight do not count."""
    classes = list(confusion.classes)
    if len(classes) <= 2 or not summaries.task.observed:
        return classes
    return [classes[code] for code in np.flatnonzero(confusion.occurs.reshape(-1, len(classes)).any(axis=0))] or classes


def chosen_columns(summaries: Summaries, labels: Any) -> tuple[bool, ...] | None:
    """Which of a multilabel task's columns are listed; None for all."""
    if labels is None:
        return None
    places = positions(label_list("labels", labels), summaries.classes)
    if (places < 0).any():
        raise ValueError(f"labels must be column numbers in 0..{summaries.task.width - 1}; got {listed(labels)}.")
    return tuple(np.isin(np.arange(summaries.task.width), places).tolist())


def weighted_mean(xp: Any, values: Array, weights: Array) -> Array:
    """The mean along the last axis, without the NaN values; NaN if no weight is left."""
    weights = xp.where(xp.isnan(values), 0.0, weights)
    return xp.sum(xp.where(weights > 0, values * weights, 0.0), axis=-1) / xp.sum(weights, axis=-1)


def over_outputs(values: np.ndarray, multioutput: Any, variances: np.ndarray | None = None) -> np.ndarray:
    """Combine one value per output, along the last axis, as `multioutput` says."""
    if isinstance(multioutput, str) or multioutput is None:
        if multioutput == "uniform_average":
            return values[..., 0] if values.shape[-1] == 1 else values.mean(axis=-1)
        names = ("raw_values", "uniform_average") + (() if variances is None else ("variance_weighted",))
        require_option("multioutput", multioutput, names)
        if multioutput == "raw_values" or variances is None:
            return values
        weights = np.where(variances.any(axis=-1, keepdims=True), variances, 1)
    else:
        weights = option_array("multioutput", multioutput)
        if weights.shape != values.shape[-1:] or len(weights) == 1:
            raise ValueError(
                f"multioutput must give a weight to each of several outputs; there are {values.shape[-1]}."
            )
        require_weights("multioutput", weights)
    return (values * weights).sum(axis=-1) / weights.sum(axis=-1)


def require_weights(name: str, weights: np.ndarray) -> None:
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise ValueError(f"{name} must be finite, not negative and not all zero; got {listed(weights)}.")


def require_listed(confusion: Confusion, labels: list[Any], name: str) -> None:
    """Refuse a list that leaves out a class with some mass."""
    known = set(labels)
    unlisted = [label for label in confusion.classes if label not in known]
    if unlisted and confusion.xp.any(sum(counts_of(confusion, unlisted)[:3]) > 0):
        raise ValueError(f"{name} must cover every class, but {listed(unlisted)} is missing.")


def require_one_output(summaries: Summaries, name: str) -> None:
    if summaries.task.width > 1:
        raise ValueError(f"{name} is for one output, but there are {summaries.task.width}.")
