"""Curves over every threshold. A row is predicted positive when its score is at least the threshold."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gpueval.backends.ordered import ROUNDING, StepTable
from gpueval.checks import warn
from gpueval.inputs.task import BINARY
from gpueval.metrics.gains import gains
from gpueval.metrics.matrices import binary_costs
from gpueval.specs.calling import BINARY_SCORES, compute
from gpueval.specs.spec import declare
from gpueval.summaries.scores import sigmoid
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike, CostMatrix, Label

Curve = Callable[[Array, Array, Array], tuple[Array, ...]]  # of (score, tp, fp)
Bend = Callable[[Array, Array], Array]  # of (tp, fp) at consecutive points: which inner ones are worth keeping
Masses = TypeVar("Masses", Array, np.ndarray)
_AGAINST_THE_REST = BINARY_SCORES._replace(positive="against the rest")


def turns(tp: Array, fp: Array) -> Array:
    """Where the next step differs from the last, by more than the rounding of a sum of weights."""

    def changes(mass: Array) -> Array:
        step = mass[1:] - mass[:-1]
        moves = step > 0
        return (moves[1:] != moves[:-1]) | (abs(step[1:] - step[:-1]) > ROUNDING * mass[2:])

    return changes(tp) | changes(fp)


def finds(tp: Array, fp: Array) -> Array:
    """Where the last step or the next finds a positive."""
    return tp[2:] != tp[:-2]


def points(table: StepTable, curve: Curve, *, origin: bool = True, keep: Bend | None = None) -> tuple[Array, ...]:
    """`curve` at each step, best first, after the `origin` where nothing is positive. `keep` thins the inner steps."""
    backend, xp, last = table.backend, table.backend.xp, table.score.shape[0] - 1
    pieces = [slice(int(not origin), last + 1)]
    inner = [slice(span.start + 2, span.stop + 2) for span in backend.spans(last - 2)]
    if inner and (keep or len(inner) > 1):
        pieces = [slice(int(not origin), 2), *inner, slice(last, last + 1)]

    def piece(span: slice) -> tuple[Array, ...]:
        columns = [table.score[span], table.tp[span], table.fp[span]]
        if keep and span.start >= 2 and span.stop <= last:
            around = slice(span.start - 1, span.stop + 1)
            kept = xp.nonzero(keep(table.tp[around], table.fp[around]))[0]
            columns = [xp.take(column, kept) for column in columns]
        return curve(*columns)

    return backend.collect(piece, pieces, last + 1)


def _table(summaries: Summaries, *, negatives: bool = True) -> tuple[StepTable, float, float]:
    """The steps and the two classes' masses, with a warning if a rate over them will be NaN."""
    table = summaries.ranking().only.table()
    if not table.positives:
        warn("No row is positive, so rates over the positives are undefined, and are given as NaN.")
    elif negatives and not table.negatives:
        warn("No row is negative, so rates over the negatives are undefined, and are given as NaN.")
    return table, float(table.positives), float(table.negatives)


def _reversed(table: StepTable, columns: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(table.backend.xp.flip(column) for column in columns)


def _counts(summaries: Summaries) -> tuple[Array, ...]:
    table = summaries.ranking().only.table()
    tn, fn = points(table, lambda _, tp, fp: (float(table.negatives) - fp, float(table.positives) - tp), origin=False)
    return tn, table.fp[1:], fn, table.tp[1:], table.score[1:]


def _thresholds_for_logits(xp: Any, score: Array) -> Array:
    """Probabilities that, as `threshold`, make these logits positive. A plain sigmoid can round above that."""
    is_exact = (score == 0) | xp.isinf(score)
    probability = sigmoid(xp, score)
    return xp.where(is_exact, probability, probability * (1 - 2.0**-50))


@declare("roc_curve", "scores", BINARY, None, result="curve")
def _roc(summaries: Summaries, drop_intermediate: bool = True) -> tuple[Array, ...]:
    table, p, n = _table(summaries)
    xp, keep = table.backend.xp, turns if drop_intermediate else None
    fpr, tpr, score = points(table, lambda score, tp, fp: (fp / n, tp / p, score), keep=keep)
    if summaries.task.from_logits:  # The origin's threshold is infinite on either scale.
        score = xp.concat([score[:1], _thresholds_for_logits(xp, score[1:])])
    return fpr, tpr, score


@declare("precision_recall_curve", "scores", BINARY, None, result="curve")
def _precision_recall(summaries: Summaries, drop_intermediate: bool = False) -> tuple[Array, ...]:
    table, p, _ = _table(summaries, negatives=False)

    def curve(score: Array, tp: Array, fp: Array) -> tuple[Array, ...]:
        selected = tp + fp
        return table.backend.xp.where(selected == 0, 1.0, tp / selected), tp / p, score

    precision, recall, score = points(table, curve, keep=finds if drop_intermediate else None)
    if summaries.task.from_logits:
        score = _thresholds_for_logits(table.backend.xp, score)
    return _reversed(table, (precision, recall, score[1:]))


def _det(summaries: Summaries, drop: bool) -> tuple[Array, ...]:
    table = summaries.ranking().only.table()
    backend, xp, p, n = table.backend, table.backend.xp, float(table.positives), float(table.negatives)
    if not (p and n):
        raise ValueError("A DET curve needs both classes, but only one occurs in y_true.")
    # From the last point with no false positive to the first with no false negative.
    start = int(xp.searchsorted(table.fp, table.fp[:1], side="right")[0]) - 1
    stop = int(xp.searchsorted(table.tp, table.tp[-1:])[0]) + 1
    start = min(start, stop - 1)

    def curve(span: slice) -> tuple[Array, ...]:
        score, tp, fp = (column[start:stop][span] for column in (table.score, table.tp, table.fp))
        return fp / n, (p - tp) / p, score

    columns = backend.collect(curve, backend.spans(stop - start), stop - start)
    if drop and stop - start > 2:
        ends = xp.ones(1, dtype=xp.bool, device=backend.device)
        kept = xp.nonzero(xp.concat([ends, finds(table.tp[start:stop], table.fp[start:stop]), ends]))[0]
        columns = tuple(backend.take(column, kept) for column in columns)
    return _reversed(table, columns)


def _gain(summaries: Summaries) -> tuple[Array, ...]:
    table, p, n = _table(summaries, negatives=False)
    return points(table, lambda score, tp, fp: ((tp + fp) / (p + n), tp / p, score))


def _lift(summaries: Summaries) -> tuple[Array, ...]:
    table, p, n = _table(summaries, negatives=False)
    return points(
        table, lambda score, tp, fp: ((tp + fp) / (p + n), tp / p / ((tp + fp) / (p + n)), score), origin=False
    )


def _ks(summaries: Summaries) -> tuple[Array, ...]:
    fpr, tpr, score = _roc(summaries, drop_intermediate=False)
    return tpr, fpr, score


def cost_at(costs: np.ndarray, tp: Masses, fp: Masses, positives: float, negatives: float) -> Masses:
    """The total cost where `tp` and `fp` are predicted positive. `costs` has the negative class first."""
    (of_tn, of_fp), (of_fn, of_tp) = costs.tolist()
    return of_tn * (negatives - fp) + of_fp * fp + of_fn * (positives - tp) + of_tp * tp


def _cost(summaries: Summaries, cost_matrix: Any) -> tuple[Array, ...]:
    table = summaries.ranking().only.table()
    costs, p, n = binary_costs(cost_matrix, summaries.classes), float(table.positives), float(table.negatives)
    return points(table, lambda score, tp, fp: (cost_at(costs, tp, fp, p, n), score))


def confusion_matrix_at_thresholds(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array, Array, Array, Array]:
    """(tn, fp, fn, tp, thresholds) at each distinct score, from the highest.

    Args:
        y_true: The true labels, shape (n,). All classes but the positive one are negative.
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Five arrays, with an entry for each distinct score.

    Examples:
        >>> tn, fp, fn, tp, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [0.2, 0.2, 0.7])
        >>> tp, thresholds
        (array([1., 2.]), array([0.7, 0.2]))
    """
    return compute(_counts, _AGAINST_THE_REST, y_true, y_score, sample_weight, None, pos_label)


def roc_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = True,
) -> tuple[Array, Array, Array]:
    """(fpr, tpr, thresholds), from (0, 0) at an infinite threshold. `drop_intermediate` thins straight stretches.

    Args:
        y_true: The true labels, shape (n,). All classes but the positive one are negative.
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        drop_intermediate: Whether to leave out points that do not change how the curve is drawn.

    Returns:
        Three arrays of one length.

    Examples:
        >>> roc_curve([0, 1, 1], [0.2, 0.2, 0.7])
        (array([0., 0., 1.]), array([0. , 0.5, 1. ]), array([inf, 0.7, 0.2]))
    """
    return compute(
        _roc, _AGAINST_THE_REST, y_true, y_score, sample_weight, None, pos_label, drop_intermediate=drop_intermediate
    )


def precision_recall_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """(precision, recall, thresholds), from the lowest threshold. The last point, (1, 0), has no threshold.

    Args:
        y_true: The true labels, shape (n,). All classes but the positive one are negative.
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        drop_intermediate: Whether to leave out points that do not change how the curve is drawn.

    Returns:
        Three arrays, of which the thresholds are one shorter.

    Examples:
        >>> precision_recall_curve([0, 1], [0.2, 0.7])
        (array([0.5, 1. , 1. ]), array([1., 1., 0.]), array([0.2, 0.7]))
    """
    return compute(
        _precision_recall,
        _AGAINST_THE_REST,
        y_true,
        y_score,
        sample_weight,
        None,
        pos_label,
        drop_intermediate=drop_intermediate,
    )


def det_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
    drop_intermediate: bool = False,
) -> tuple[Array, Array, Array]:
    """(fpr, fnr, thresholds) from the lowest threshold, over the stretch where the two errors trade off.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        drop_intermediate: Whether to leave out points that do not change how the curve is drawn.

    Returns:
        Three arrays of one length.

    Examples:
        >>> det_curve([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
        (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]), array([0.4, 0.6, 0.9]))
    """
    return compute(_det, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label, drop=drop_intermediate)


def gain_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """(fraction selected, fraction of the positives found, thresholds), from (0, 0) at an infinite threshold.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Three arrays, with an entry for each distinct score after the first point.

    Examples:
        >>> gain_curve([0, 1], [0.2, 0.7])
        (array([0. , 0.5, 1. ]), array([0., 1., 1.]), array([inf, 0.7, 0.2]))
    """
    return compute(_gain, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label)


def lift_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """(fraction selected, lift, thresholds). Lift is the selected rows' rate of positives over the overall rate.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Three arrays, with an entry for each distinct score, from the highest.

    Examples:
        >>> lift_curve([0, 1], [0.2, 0.7])
        (array([0.5, 1. ]), array([2., 1.]), array([0.7, 0.2]))
    """
    return compute(_lift, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label)


def ks_curve(
    y_true: ArrayLike, y_score: ArrayLike, *, pos_label: Label | None = None, sample_weight: ArrayLike | None = None
) -> tuple[Array, Array, Array]:
    """(tpr, fpr, thresholds) at every distinct score, from (0, 0) at an infinite threshold.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Three arrays, with an entry for each distinct score after the first point.

    Examples:
        >>> ks_curve([0, 1], [0.2, 0.7])
        (array([0., 1., 1.]), array([0., 0., 1.]), array([inf, 0.7, 0.2]))
    """
    return compute(_ks, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label)


def cost_curve(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    cost_matrix: CostMatrix,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> tuple[Array, Array]:
    """(total cost, thresholds), from an infinite threshold that predicts no positive.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        cost_matrix: [[tn, fp], [fn, tp]]; or a mapping `{(true, predicted): cost}`, which is required when the positive
            label does not sort last.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        Two arrays, with an entry for each distinct score after the first point.

    Examples:
        >>> cost_curve([0, 1], [0.2, 0.7], cost_matrix=[[0, 1], [5, 0]])
        (array([5., 0., 1.]), array([inf, 0.7, 0.2]))
    """
    return compute(_cost, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label, cost_matrix=cost_matrix)


def gains_table(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    bins: int = 10,
    pos_label: Label | None = None,
    sample_weight: ArrayLike | None = None,
) -> dict[str, Array]:
    """A dict of columns for `bins` bins of equal mass, best scores first. A tie across an edge is shared pro rata.

    Args:
        y_true: The true labels, of two classes, shape (n,).
        y_score: Each row's score for the positive class, on any scale.
        bins: The number of bins.
        pos_label: The positive class, which is required unless the labels are {0, 1}, {-1, 1} or boolean.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        The columns min_score, max_score, mean_score, count, positives, event_rate, lift, cumulative_gain,
        cumulative_lift and ks, each with an entry for each bin.

    Examples:
        >>> gains_table([1, 1, 0, 1], [0.9, 0.8, 0.3, 0.1], bins=2)["positives"]
        array([2., 1.])
    """
    return compute(gains, BINARY_SCORES, y_true, y_score, sample_weight, None, pos_label, bins=bins)
