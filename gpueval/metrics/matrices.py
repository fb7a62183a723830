"""Confusion matrices, and the cost of one."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from gpueval.checks import listed, require_option, warn
from gpueval.inputs.arrays import option_array
from gpueval.inputs.headings import column_order, headings_of
from gpueval.inputs.labels import classes_in, label_list, positions
from gpueval.inputs.predictions import Expected
from gpueval.inputs.task import CLASSIFICATION, SINGLE_LABEL
from gpueval.metrics.averaging import among, chosen_columns, counts_of, ratio, require_listed
from gpueval.specs.calling import LABELS, ONE_LABEL_A_ROW, compute
from gpueval.specs.spec import NOT_NEGATIVE, declare
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.counts import require_room
from gpueval.summaries.plan import Formula
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, CostMatrix, Normalize

_AXES = {"true": -1, "pred": -2, "all": (-2, -1)}
_PAIRS = ONE_LABEL_A_ROW._replace(all_pairs=True, advice="For several, use multilabel_confusion_matrix.")


@declare("confusion_matrix", "labels", CLASSIFICATION, None, NOT_NEGATIVE)
def matrix(summaries: Summaries, labels: Any = None, normalize: str | None = None) -> Array:
    if summaries.task.kind == "multilabel":
        if labels is not None or normalize is not None:
            raise ValueError("A confusion matrix with labels or normalize needs one label a row.")
        return per_class_matrices(summaries)
    confusion = summaries.confusion(matrix=True)
    xp, cells = confusion.xp, (confusion if labels is None else among(confusion, labels)).matrix
    if cells.shape[-1] == 1:
        warn("Only one label occurs, so the confusion matrix is 1 x 1. Pass labels to list them all.", UserWarning)
    if normalize is None:
        return confusion.as_counted(cells)
    require_option("normalize", normalize, (*_AXES, None))
    return ratio(cells, xp.sum(cells, axis=_AXES[normalize], keepdims=True), None, 0.0, xp)


def _two_by_two(xp: Any, counts: Counts) -> Array:
    tp, fp, fn, tn = counts
    return xp.reshape(xp.stack([tn, fp, fn, tp], axis=-1), (*tp.shape, 2, 2))


@declare("multilabel_confusion_matrix", "labels", CLASSIFICATION, None, NOT_NEGATIVE)
def per_class_matrices(summaries: Summaries, labels: Any = None) -> Array:
    confusion = summaries.confusion()
    counts = confusion.counts if labels is None else counts_of(confusion, labels)
    return confusion.as_counted(_two_by_two(confusion.xp, counts))


def _per_row_matrices(summaries: Summaries, labels: Any) -> Array:
    if summaries.task.kind != "multilabel":
        raise ValueError("samplewise=True is for multilabel input only.")
    xp, counts = summaries.row_counts(chosen_columns(summaries, labels))
    cells = _two_by_two(xp, counts)
    return xp.astype(cells, xp.int64) if summaries.confusion().integer_mass else cells


def of_listed_classes(
    formula: Formula, expected: Expected, y_true: Any, y_pred: Any, weight: Any, labels: Any, **options: Any
) -> Any:
    """`compute` for a formula of the matrix of `labels`. It is a slip if none of them is a true label."""
    labels = label_list("labels", labels)
    require_room(len(labels) ** 2, f"A confusion matrix of {len(labels):,} classes")

    def checked(summaries: Summaries) -> Any:
        counts = counts_of(summaries.confusion(matrix=True), labels)
        name = expected.names[0]
        if not (counts.tp + counts.fn).any() and set(labels).isdisjoint(classes_in(name, y_true, weight)):
            raise ValueError(f"None of the labels {listed(labels)} occurs in {name}.")
        return formula(summaries, labels=labels, **options)

    return compute(checked, expected._replace(all_pairs=True), y_true, y_pred, weight, labels)


def _as_mapping(cost_matrix: Any, classes: Sequence[Any]) -> Any:
    """A frame whose columns are named by class as a mapping. Its rows are named by its index, or else alike."""
    headings = headings_of(cost_matrix)
    if headings is None or headings.automatic or not (columns := column_order("cost_matrix", headings.names, classes)):
        return cost_matrix
    costs, index = option_array("cost_matrix", cost_matrix), getattr(cost_matrix, "index", None)
    if costs.shape[0] != costs.shape[1]:
        raise ValueError(f"cost_matrix must be square; got shape {costs.shape}.")
    named = index is not None and type(index).__name__ != "RangeIndex"
    rows = (named and column_order("cost_matrix.T", list(index), classes)) or columns  # type: ignore[arg-type]
    return dict(zip(product(classes, classes), costs[np.ix_(rows, columns)].ravel().tolist(), strict=True))


def cost_table(cost_matrix: Any, classes: Sequence[Any], *, complete: bool) -> np.ndarray:
    """The cost of each (true, predicted) pair of `classes`. Unless those are `complete`, a mapping may name more."""
    k, cost_matrix = len(classes), _as_mapping(cost_matrix, classes)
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
    (negative, positive), cost_matrix = classes, _as_mapping(cost_matrix, classes)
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
        return cost_table(cost_matrix, confusion.classes, complete=not summaries.task.observed)
    labels = label_list("labels", labels)
    require_listed(confusion, labels, "labels")
    places = positions(list(confusion.classes), labels)  # an unlisted class has no mass, so any cost will do
    return cost_table(cost_matrix, labels, complete=True)[np.ix_(places, places)]


@declare("misclassification_cost", "labels", SINGLE_LABEL, "minimize")
def cost(summaries: Summaries, cost_matrix: Any, labels: Any = None, normalize: bool = False) -> Array:
    confusion = summaries.confusion(matrix=True)
    xp, costs = confusion.xp, _costs_in_order(summaries, confusion, cost_matrix, labels)
    total = xp.sum(confusion.matrix * xp.asarray(costs, device=confusion.matrix.device), axis=(-2, -1))
    return total / confusion.total if normalize else total


def confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: Normalize | None = None,
) -> Array:
    """The mass of each true class (rows) and predicted class (columns), for at most 25,000 classes.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        labels: The classes to take, in order. By default, those that occur, ascending.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        normalize: Divide by the sum over each "true" class, each "pred" class, or "all".

    Returns:
        A k x k array: int64, unless it is normalized or the weights are floats.

    Examples:
        >>> confusion_matrix(["cat", "cat", "dog"], ["cat", "dog", "dog"])
        array([[1, 1],
               [0, 1]])
    """
    if labels is None:
        return compute(matrix, _PAIRS, y_true, y_pred, sample_weight, normalize=normalize)
    return of_listed_classes(matrix, _PAIRS, y_true, y_pred, sample_weight, labels, normalize=normalize)


def multilabel_confusion_matrix(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    samplewise: bool = False,
) -> Array:
    """A matrix [[tn, fp], [fn, tp]] for each class against the rest, or with `samplewise` for each multilabel row.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes or column numbers to take, in order. By default, all.
        samplewise: Whether to give a matrix for each multilabel row, rather than for each class.

    Returns:
        An array of shape (k, 2, 2), or (n, 2, 2): int64, unless the weights are floats.

    Examples:
        >>> multilabel_confusion_matrix([0, 1, 2], [0, 2, 2], labels=[2]).tolist()
        [[[1, 1], [0, 1]]]
    """
    formula = _per_row_matrices if samplewise else per_class_matrices
    return compute(formula, LABELS, y_true, y_pred, sample_weight, labels=labels)


def misclassification_cost(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    cost_matrix: CostMatrix,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: bool = False,
) -> float:
    """The total cost of the predictions, or with `normalize` the cost per row.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        cost_matrix: A matrix in label order, with a row for each true class; or a mapping `{(true, predicted): cost}`,
            in which the pairs left out cost nothing.
        labels: The classes, in the order of `cost_matrix`. By default, those that occur, ascending.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        normalize: Whether to divide by the number of rows, or by their total weight.

    Returns:
        A float.

    Examples:
        >>> costs = {("bad", "ok"): 50, ("ok", "bad"): 1}
        >>> misclassification_cost(["ok", "bad", "bad"], ["bad", "ok", "bad"], cost_matrix=costs)
        51.0
    """
    return compute(
        cost, _PAIRS, y_true, y_pred, sample_weight, cost_matrix=cost_matrix, labels=labels, normalize=normalize
    )
