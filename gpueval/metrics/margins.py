"""Where the true class's score stands among a row's scores: top-k accuracy and hinge loss."""

from typing import Any

from gpueval.backends import Array, Backend, Rows, locate
from gpueval.checks import require_count, warn
from gpueval.inputs.labels import Labels, label_list
from gpueval.inputs.targets import column_codes, declared_or_greatest, read_scored, two_of
from gpueval.inputs.task import Task
from gpueval.metrics.calling import Formula, applied, of_binary_rows
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Batch, Summaries


def in_top(xp: Any, reading: Reading, k: int, even: float) -> Array:
    """Among tied classes the lowest wins. One score a row is level with the other class's at `even`."""
    if reading.task.kind == "binary":
        right = (xp.wide(reading.score) > even) == (reading.label == 1)
        return xp.wide(right | (k > 1))
    return xp.wide(reading.class_scores.classes_ahead(reading.label) < k)


def shortfall(xp: Any, reading: Reading) -> Array:
    """How far the true class's margin over its best rival is below 1."""
    if reading.task.kind != "multiclass":
        margin = reading.y_pred * (2.0 * reading.y_true - 1.0)
    else:
        rival = xp.max(xp.where(reading.is_true_class, -xp.inf, reading.y_pred), axis=-1)
        margin = xp.pick(reading.y_pred, reading.label) - rival
    return xp.clip(1.0 - margin, 0.0, None)


def top_k(summaries: Summaries, k: int = 2, normalize: bool = True, _even: float = 0.5) -> Any:
    if require_count("k", k) >= summaries.task.width:
        warn(f"With k={k} and {summaries.task.width} classes, every row is right, so top-k accuracy says nothing.")
    (moment,) = summaries.moments(Term(in_top, (int(k), _even)))
    return moment.overall if normalize else moment.value[..., 0]


def hinge(summaries: Summaries) -> Any:
    return summaries.moments(Term(shortfall))[0].overall


def _of_class_scores(formula: Formula, backend: Backend, truth: Labels, rows: Rows, labels: Any, **options: Any) -> Any:
    if rows.y_pred.ndim == 2:
        rows, classes = column_codes(backend, truth, rows, labels)
        return applied(formula, backend, Batch(backend, rows, Task("multiclass", len(classes)), classes), options)
    pos_label, choose = None, declared_or_greatest(None)
    if labels is not None:
        pos_label, choose = two_of(backend, truth, rows, label_list("labels", labels), None)
    elif len(set(backend.extent(rows.y_true))) == 1:
        raise ValueError("y_true has one class only. Pass labels to say whether it is the positive one.")
    return of_binary_rows(formula, backend, truth, rows, pos_label, choose, **options)


def top_k_accuracy_score(
    y_true: Any, y_score: Any, *, k: int = 2, normalize: bool = True, sample_weight: Any = None, labels: Any = None
) -> float:
    """The share of rows whose true class is among the `k` highest scores. Among tied classes the first column wins.

    `labels` gives the columns' order. One score a row is for the greater label, which wins above 0.5, or above 0 if
    any score is outside [0, 1].

    Examples:
        >>> top_k_accuracy_score([0, 1, 2], [[5, 3, 2], [5, 3, 2], [5, 3, 2]], k=2, normalize=False)
        2.0
    """
    with locate(y_score, y_true, sample_weight) as backend:
        truth, rows = read_scored(backend, y_true, y_score, sample_weight, columns=labels)
        low, high = backend.extent(rows.y_pred) if rows.y_pred.ndim == 1 else (0, 1)
        even = 0.0 if low < 0 or high > 1 else 0.5
        return _of_class_scores(top_k, backend, truth, rows, labels, k=k, normalize=normalize, _even=even)


def hinge_loss(y_true: Any, pred_decision: Any, *, labels: Any = None, sample_weight: Any = None) -> float:
    """The mean of max(0, 1 - margin). With a column per class, the margin is over the best wrong class.

    Examples:
        >>> hinge_loss([-1, 1], [-2.0, 0.5])
        0.25
    """
    with locate(pred_decision, y_true, sample_weight) as backend:
        truth, rows = read_scored(backend, y_true, pred_decision, sample_weight, "pred_decision", labels)
        return _of_class_scores(hinge, backend, truth, rows, labels)
