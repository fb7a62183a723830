"""How often the predicted label is right."""

from collections.abc import Mapping
from typing import Any

from gpueval.checks import listed, warn
from gpueval.inputs.arrays import library_of, option_array
from gpueval.inputs.labels import label_list
from gpueval.inputs.task import CLASSIFICATION, SINGLE_LABEL, Task
from gpueval.metrics.averaging import counts_of, ratio, require_listed, require_weights
from gpueval.specs.calling import LABELS, ONE_LABEL_A_ROW, compute
from gpueval.specs.spec import CORRELATION, NOT_NEGATIVE, SHARE, declare, share_or_total
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, Result


def row_is(xp: Any, reading: Reading, right: bool) -> Array:
    errors = reading.row_counts()[1] + reading.row_counts()[2]
    return xp.wide(errors == 0 if right else errors != 0)


def _share(summaries: Summaries, right: bool, normalize: bool) -> Result:
    if summaries.task.kind == "multilabel":
        (moment,) = summaries.moments(Term(row_is, (right,), per_row=True))
        return (moment.mean if normalize else moment.value)[..., 0]
    hits, misses = summaries.right_and_wrong()
    mass = hits if right else misses
    return mass / (hits + misses) if normalize else mass


def _adjusted_range(mass: float, task: Task, adjusted: bool = False) -> tuple[float, float]:
    return CORRELATION if adjusted else SHARE


@declare("accuracy", "labels", CLASSIFICATION, "maximize", SHARE, interval="accuracy", bounds_given=share_or_total)
def accuracy(summaries: Summaries, normalize: bool = True) -> Array:
    return _share(summaries, True, normalize)


@declare("zero_one_loss", "labels", CLASSIFICATION, "minimize", SHARE, interval="accuracy", bounds_given=share_or_total)
def zero_one(summaries: Summaries, normalize: bool = True) -> Array:
    return _share(summaries, False, normalize)


@declare("hamming_loss", "labels", CLASSIFICATION, "minimize", SHARE)
def hamming(summaries: Summaries) -> Array:
    if summaries.task.kind != "multilabel":
        return zero_one(summaries)
    tp, fp, fn, tn = (mass.sum(axis=-1) for mass in summaries.confusion().counts)
    return (fp + fn) / (tp + fp + fn + tn)


@declare("balanced_accuracy", "labels", SINGLE_LABEL, "maximize", SHARE, bounds_given=_adjusted_range)
def balanced_accuracy(summaries: Summaries, adjusted: bool = False) -> Array:
    confusion = summaries.confusion()
    xp, occurs = confusion.xp, confusion.actual > 0
    if summaries.task.observed and xp.any(confusion.occurs & ~occurs):
        warn("Some predicted classes never occur in y_true, and are left out of the average.", UserWarning)
    recalls = xp.sum(xp.where(occurs, confusion.counts.tp / confusion.actual, 0.0), axis=-1)
    n_classes = xp.sum(xp.astype(occurs, xp.float64), axis=-1)
    if not adjusted:
        return recalls / n_classes
    return ratio(recalls - 1, n_classes - 1, "Adjusted balanced accuracy is undefined for one class.", xp=xp)


@declare("weighted_accuracy", "labels", SINGLE_LABEL, "maximize", NOT_NEGATIVE)
def weighted_accuracy(summaries: Summaries, class_weight: Any, labels: Any = None) -> Array:
    confusion = summaries.confusion()
    if library_of(class_weight) == "pandas" and type(class_weight.index).__name__ != "RangeIndex":
        class_weight = class_weight.to_dict()
    if isinstance(class_weight, Mapping):
        labels = label_list("labels", list(class_weight) if labels is None else labels)
        if missing := [label for label in labels if label not in class_weight]:
            raise ValueError(f"class_weight has no weight for {listed(missing)}.")
        class_weight = [class_weight[label] for label in labels]
    if labels is None:  # A binary task lists its positive class last, which need not be the order of the weights.
        labels = sorted(confusion.classes) if summaries.task.kind == "binary" else list(confusion.classes)
    labels = label_list("labels", labels)
    require_listed(confusion, labels, "class_weight or labels")
    weights = option_array("class_weight", class_weight)
    if weights.shape != (len(labels),):
        raise ValueError(f"class_weight has shape {weights.shape}, but there are {len(labels)} classes.")
    require_weights("class_weight", weights)
    xp, right = confusion.xp, counts_of(confusion, labels).tp
    weights = xp.asarray(weights * len(labels) / weights.sum(), device=right.device)
    return xp.sum(right * weights, axis=-1) / confusion.total


def accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows that are right, or without `normalize` their mass. A multilabel row must be wholly right.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        normalize: If false, the number of such rows, or their total weight, in place of their share.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1], or a total.

    Examples:
        >>> accuracy_score(["cat", "dog", "dog", "owl"], ["cat", "dog", "owl", "owl"])
        0.75
    """
    return compute(accuracy, LABELS, y_true, y_pred, sample_weight, normalize=normalize)


def zero_one_loss(
    y_true: ArrayLike, y_pred: ArrayLike, *, normalize: bool = True, sample_weight: ArrayLike | None = None
) -> float:
    """The share of rows that are wrong, or without `normalize` their mass.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        normalize: If false, the number of such rows, or their total weight, in place of their share.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1], or a total.

    Examples:
        >>> zero_one_loss([0, 1, 2, 2], [0, 1, 1, 2])
        0.25
    """
    return compute(zero_one, LABELS, y_true, y_pred, sample_weight, normalize=normalize)


def hamming_loss(y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The share of single labels that are wrong.

    Args:
        y_true: The true labels, shape (n,); or 0 and 1 with a column for each label, dense or sparse.
        y_pred: The predicted labels, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1].

    Examples:
        >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
        0.25
    """
    return compute(hamming, LABELS, y_true, y_pred, sample_weight)


def balanced_accuracy_score(
    y_true: ArrayLike, y_pred: ArrayLike, *, sample_weight: ArrayLike | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes in `y_true`; `adjusted` rescales it so that chance is 0.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        adjusted: Whether to rescale the result so that chance is 0.

    Returns:
        A float that is 1 at best.

    Examples:
        >>> balanced_accuracy_score([0, 0, 0, 1], [0, 0, 0, 0])
        0.5
    """
    return compute(balanced_accuracy, ONE_LABEL_A_ROW, y_true, y_pred, sample_weight, adjusted=adjusted)


def weighted_accuracy_score(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    class_weight: ArrayLike | Mapping[Any, float],
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Accuracy in which a right row counts its class's weight, the weights being scaled to average 1.

    Args:
        y_true: The true labels, shape (n,): integers, booleans, strings or categories.
        y_pred: The predicted labels, in the same shape.
        class_weight: A weight for each class, in label order or as a mapping.
        labels: The classes, in the order of `class_weight`. By default, those that occur, ascending.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float. It can exceed 1, when a common class has a high weight: for a score in [0, 1] that treats the classes
        alike, use `balanced_accuracy_score`.

    Examples:
        >>> weighted_accuracy_score(["a", "a", "a", "b"], ["a", "a", "a", "a"], class_weight={"a": 3, "b": 1})
        1.125
    """
    return compute(
        weighted_accuracy, ONE_LABEL_A_ROW, y_true, y_pred, sample_weight, class_weight=class_weight, labels=labels
    )
