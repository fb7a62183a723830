"""Confusion matrices, and the cost of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpueval.backends import Array, locate
from gpueval.checks import listed, require_option, warn
from gpueval.inputs.arrays import option_array
from gpueval.inputs.labels import label_list, positions
from gpueval.metrics.averaging import counts_of, ratio, require_listed, require_single_label
from gpueval.metrics.calling import applied, of_labels
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.counts import require_room
from gpueval.summaries.of_indicators import IndicatorPair
from gpueval.summaries.of_labels import LabelPair, paired
from gpueval.summaries.source import Summaries

_AXES = {"true": -1, "pred": -2, "all": (-2, -1)}


def matrix(summaries: Summaries, labels: Any = None, normalize: str | None = None) -> Array:
    if summaries.task.kind == "multilabel" and labels is normalize is None:
        return per_class_matrices(summaries)
    require_single_label(summaries, "A confusion matrix with labels or normalize")
    confusion = summaries.confusion(matrix=True)
    xp, cells = confusion.xp, confusion.matrix
    if labels is not None:
        places = positions(label_list("labels", labels), list(confusion.classes))
        if isinstance(summaries, LabelPair) and not confusion.actual[places[places >= 0]].any():
            summaries.require_one_of(labels)
        index, found = (xp.asarray(x, device=cells.device) for x in (np.maximum(places, 0), (places >= 0) * 1.0))
        cells = xp.take(xp.take(cells, index, axis=-2), index, axis=-1) * found * found[:, None]
    if cells.shape[-1] == 1:
        warn("Only one label occurs, so the confusion matrix is 1 x 1. Pass labels to list them all.", UserWarning)
    if normalize is None:
        return confusion.as_counted(cells)
    require_option("normalize", normalize, (*_AXES, None))
    return ratio(cells, xp.sum(cells, axis=_AXES[normalize], keepdims=True), None, 0.0, xp)


def _two_by_two(xp: Any, counts: Counts) -> Array:
    tp, fp, fn, tn = counts
    return xp.reshape(xp.stack([tn, fp, fn, tp], axis=-1), (*tp.shape, 2, 2))


def per_class_matrices(summaries: Summaries, labels: Any = None) -> Array:
    confusion = summaries.confusion()
    counts = confusion.counts if labels is None else counts_of(confusion, labels)
    return confusion.as_counted(_two_by_two(confusion.xp, counts))


def _per_row_matrices(pair: Summaries, labels: Any) -> Array:
    if not isinstance(pair, IndicatorPair):
        raise ValueError("samplewise=True is for multilabel input only.")
    xp, counts = (pair if labels is None else pair.with_columns(labels)).row_counts()
    cells = _two_by_two(xp, counts)
    return xp.astype(cells, xp.int64) if pair.integer_mass else cells


def cost_table(cost_matrix: Any, classes: Sequence[Any], *, complete: bool) -> np.ndarray:
    """The cost of each (true, predicted) pair of `classes`. Unless those are `complete`, a mapping may name more."""
    k = len(classes)
    if isinstance(cost_matrix, Mapping):
        if not all(isinstance(key, tuple) and len(key) == 2 for key in cost_matrix):
            raise ValueError("The keys of cost_matrix must be pairs (true label, predicted label).")
        named, known = {label for pair in cost_matrix for label in pair}, set(classes)
        if named - known and (complete or known - named):  # some class goes unnamed, so this is likely a slip
            raise ValueError(f"cost_matrix names {listed(list(named - known))}, but the labels are {listed(classes)}.")
        places, costs = {label: place for place, label in enumerate(classes)}, np.zeros((k + 1, k + 1))
        for (true, predicted), cost in cost_matrix.items():
            costs[places.get(true, k), places.get(predicted, k)] = cost
        costs = costs[:k, :k]
    elif (costs := option_array("cost_matrix", cost_matrix)).shape != (k, k):
        raise ValueError(f"cost_matrix has shape {costs.shape}, but there are {k} classes. Pass labels to list them.")
    if not np.isfinite(costs).all():
        raise ValueError("cost_matrix contains NaN or an infinite value.")
    return costs


def binary_costs(cost_matrix: Any, classes: Sequence[Any]) -> np.ndarray:
    """The costs for [negative, positive]. A matrix could be read two ways if that is not their sorted order."""
    negative, positive = classes
    if not isinstance(cost_matrix, Mapping):
        if negative is not None and not negative < positive:
            raise ValueError(
                f"The positive label {positive!r} does not sort last, so the order of cost_matrix is ambiguous. "
                "Pass a mapping {(true label, predicted label): cost}."
            )
    elif negative is None:  # no one label is the negative class, so the mapping's other label stands for it
        negative = next((label for pair in cost_matrix for label in pair if label != positive), None)
    return cost_table(cost_matrix, [negative, positive], complete=True)


def _costs_in_order(summaries: Summaries, confusion: Confusion, cost_matrix: Any, labels: Any) -> np.ndarray:
    if labels is None:
        if summaries.task.kind == "binary":
            return binary_costs(cost_matrix, confusion.classes)
        return cost_table(cost_matrix, confusion.classes, complete=not confusion.listed)
    labels = label_list("labels", labels)
    require_listed(confusion, labels, "labels")
    places = positions(list(confusion.classes), labels)  # an unlisted class has no mass, so any cost will do
    return cost_table(cost_matrix, labels, complete=True)[np.ix_(places, places)]


def cost(summaries: Summaries, cost_matrix: Any, labels: Any = None, normalize: bool = False) -> Array:
    require_single_label(summaries, "The misclassification cost")
    confusion = summaries.confusion(matrix=True)
    xp, costs = confusion.xp, _costs_in_order(summaries, confusion, cost_matrix, labels)
    total = xp.sum(confusion.matrix * xp.asarray(costs, device=confusion.matrix.device), axis=(-2, -1))
    return total / confusion.total if normalize else total


def confusion_matrix(
    y_true: Any, y_pred: Any, *, labels: Any = None, sample_weight: Any = None, normalize: str | None = None
) -> Any:
    """The mass of each true class (rows) and predicted class (columns), for at most 25,000 classes.

    `labels` picks the classes and their order. `normalize` divides by the sums over "true", "pred" or "all".

    Examples:
        >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
        array([[1, 1],
               [0, 1]])
    """
    with locate(y_pred, y_true, sample_weight) as backend:
        pair = paired(backend, y_true, y_pred, sample_weight)
        if not isinstance(pair, LabelPair):
            raise ValueError("y_true has several columns: use multilabel_confusion_matrix, or pass one label a row.")
        if labels is not None:
            pair.only = labels = label_list("labels", labels)
            require_room(len(labels) ** 2, f"A confusion matrix of {len(labels):,} classes")
        return applied(matrix, backend, pair, {"labels": labels, "normalize": normalize})


def multilabel_confusion_matrix(
    y_true: Any, y_pred: Any, *, sample_weight: Any = None, labels: Any = None, samplewise: bool = False
) -> Any:
    """A matrix [[tn, fp], [fn, tp]] for each class against the rest, or with `samplewise` for each multilabel row.

    Examples:
        >>> multilabel_confusion_matrix([0, 1, 2], [0, 2, 2], labels=[2]).tolist()
        [[[1, 1], [0, 1]]]
    """
    formula = _per_row_matrices if samplewise else per_class_matrices
    return of_labels(formula, y_true, y_pred, sample_weight, labels=labels)


def misclassification_cost(
    y_true: Any,
    y_pred: Any,
    *,
    cost_matrix: Any,
    labels: Any = None,
    sample_weight: Any = None,
    normalize: bool = False,
) -> float:
    """The total cost of the predictions, or with `normalize` the cost per row.

    `cost_matrix` is a matrix in label order (rows true), or a mapping `{(true, predicted): cost}` in which the pairs
    left out cost nothing.

    Examples:
        >>> costs = {("bad", "ok"): 50, ("ok", "bad"): 1}
        >>> misclassification_cost(["ok", "bad", "bad"], ["bad", "ok", "bad"], cost_matrix=costs)
        51.0
    """
    return of_labels(cost, y_true, y_pred, sample_weight, cost_matrix=cost_matrix, labels=labels, normalize=normalize)
