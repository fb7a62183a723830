"""Where the true class's score stands among a row's scores: top-k accuracy and hinge loss."""

from typing import Any

from gpueval.checks import require_count, warn
from gpueval.inputs.predictions import Expected
from gpueval.inputs.task import MULTICLASS, SINGLE_LABEL
from gpueval.specs.calling import compute
from gpueval.specs.spec import NOT_NEGATIVE, SHARE, declare, share_or_total
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike

_CLASS_SCORES = Expected(SINGLE_LABEL, "scores", ("y_true", "y_score"), positive="greater of both", every_class=True)
_DECISIONS = _CLASS_SCORES._replace(names=("y_true", "pred_decision"))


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


@declare("top_k_accuracy", "scores", MULTICLASS, "maximize", SHARE, interval="accuracy", bounds_given=share_or_total)
def top_k(summaries: Summaries, k: int = 2, normalize: bool = True, _even: float = 0.5) -> Any:
    if require_count("k", k) >= summaries.task.width:
        warn(f"With k={k} and {summaries.task.width} classes, every row is right, so top-k accuracy says nothing.")
    (moment,) = summaries.moments(Term(in_top, (int(k), _even)))
    return moment.overall if normalize else moment.value[..., 0]


@declare("hinge_loss", "scores", SINGLE_LABEL, "minimize", NOT_NEGATIVE)
def hinge(summaries: Summaries) -> Any:
    return summaries.moments(Term(shortfall))[0].overall


def _outside_unit_range(xp: Any, reading: Reading) -> Array:
    return xp.wide((xp.wide(reading.score) < 0) | (xp.wide(reading.score) > 1))


def _top_k_of_any_width(summaries: Summaries, **options: Any) -> Any:
    """scikit-learn takes one score a row for a probability, unless some score cannot be one."""
    is_margin = summaries.task.kind == "binary" and summaries.moments(Term(_outside_unit_range))[0].value.any()
    return top_k(summaries, _even=0.0 if is_margin else 0.5, **options)


def top_k_accuracy_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: ArrayLike | None = None,
    labels: ArrayLike | None = None,
) -> float:
    """The share of rows whose true class is among the `k` highest scores. Among tied classes the first column wins.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        y_score: A score for each class, shape (n, k). Or one score a row for the greater of two labels, which wins
            above 0.5, or above 0 if any score is outside [0, 1].
        k: How many of the highest scores count.
        normalize: If false, the number of such rows, or their total weight, in place of their share.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.

    Returns:
        A float in [0, 1], or a total.

    Examples:
        >>> top_k_accuracy_score([0, 1, 2], [[5, 3, 2], [5, 3, 2], [5, 3, 2]], k=2, normalize=False)
        2.0
    """
    return compute(_top_k_of_any_width, _CLASS_SCORES, y_true, y_score, sample_weight, labels, k=k, normalize=normalize)


def hinge_loss(
    y_true: ArrayLike,
    pred_decision: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The mean of max(0, 1 - margin). With a column per class, the margin is over the best wrong class.

    Args:
        y_true: The true labels, shape (n,); or one-hot, shape (n, k).
        pred_decision: The greater label's decision value, shape (n,); or each class's, shape (n, k).
        labels: The classes, if some may not occur. Score columns follow their order, unless a frame names them. By
            default they are those of `y_true`, in ascending order.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float that is 0 at best.

    Examples:
        >>> hinge_loss([-1, 1], [-2.0, 0.5])
        0.25
    """
    return compute(hinge, _DECISIONS, y_true, pred_decision, sample_weight, labels)
