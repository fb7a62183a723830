"""How well each row's own scores rank its labels or documents."""

import math
from typing import Any

from gpueval.backends import Rows
from gpueval.checks import FINITE, LARGEST, Check, require_count, require_number
from gpueval.inputs.predictions import Expected
from gpueval.inputs.task import MULTILABEL
from gpueval.metrics.places import discounted_gains, share
from gpueval.specs.calling import compute
from gpueval.specs.spec import NOT_NEGATIVE, SHARE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array, ArrayLike

_RELEVANCE = Check("NDCG needs finite relevances that are not negative", 0, LARGEST)
_ROWS_OF_SCORES = Expected(MULTILABEL, "scores", ("y_true", "y_score"))


def _scores(reading: Reading) -> Array:
    if reading.cells is not None:
        raise ValueError("A metric that ranks each row's labels cannot leave out single cells, only whole rows.")
    return reading.score


def _in_order(xp: Any, score: Array, values: Array) -> tuple[Array, Array, Array]:
    """Each row's `values`, best score first; and for each place, the first place of its tie and one past the last."""
    n, k = score.shape
    order = xp.flip(xp.argsort(xp.comparable(score), axis=-1, stable=False), axis=-1)
    row_start = xp.arange(0, n * k, k, dtype=xp.int64, device=xp.device)[:, None]
    score, values = (xp.lookup(xp.reshape(x, (-1,)), order + row_start) for x in (xp.comparable(score), values))
    edge = xp.ones((n, 1), dtype=xp.bool, device=xp.device)
    starts = xp.reshape(xp.concat([edge, score[:, 1:] != score[:, :-1]], axis=1), (-1,))
    if xp.all(starts):
        return values, xp.columns(score) + 0 * row_start, xp.columns(score) + 1 + 0 * row_start
    bounds = xp.nonzero(xp.concat([starts, edge[0, :]]))[0]
    tie = xp.reshape(xp.cumulative_sum(xp.astype(starts, xp.int64)), (n, k))
    return values, xp.lookup(bounds, tie - 1) - row_start, xp.lookup(bounds, tie) - row_start


def _ranks(xp: Any, reading: Reading) -> tuple[Array, Array, Array]:
    """In order: 0/1 relevance, and how many labels and how many relevant ones score at least as high."""
    relevant, _, rank = _in_order(xp, _scores(reading), reading.label)
    n, k = relevant.shape
    running = xp.cumulative_sum(xp.reshape(relevant, (-1,)), include_initial=True)
    row_start = xp.arange(0, n * k, k, dtype=xp.int64, device=xp.device)[:, None]
    return (
        xp.wide(relevant),
        xp.wide(rank),
        xp.wide(xp.lookup(running, rank + row_start) - xp.lookup(running, row_start)),
    )


def row_precision(xp: Any, reading: Reading) -> Array:
    relevant, rank, found = _ranks(xp, reading)
    count = xp.sum(relevant, axis=-1)
    return xp.where(count > 0, xp.sum(relevant * found / rank, axis=-1) / count, 1.0)


def row_disorder(xp: Any, reading: Reading) -> Array:
    relevant, rank, found = _ranks(xp, reading)
    count = xp.sum(relevant, axis=-1)
    return xp.sum(relevant * (rank - found), axis=-1) / xp.clip(count * (reading.task.width - count), 1.0, None)


def row_coverage(xp: Any, reading: Reading) -> Array:
    score, relevant = xp.wide(_scores(reading)), reading.y_true
    worst = -xp.max(xp.where(relevant > 0, -score, -xp.inf), axis=-1)
    return xp.sum(xp.wide(score >= worst[:, None]), axis=-1) * xp.max(relevant, axis=-1)


def row_gain(xp: Any, reading: Reading, k: int | None, normalized: bool) -> Array:
    """Discounted gain in natural logs. Tied documents share the mean discount of their places."""
    rows = Rows(reading.raw_true, _scores(reading), names=reading.names)
    xp.require(reading.names[0], _RELEVANCE if normalized else FINITE, reading.raw_true)
    if not normalized:
        return xp.backend.place_sums(rows, discounted_gains(k)[:1])[0]
    return share(xp, *xp.backend.place_sums(rows, discounted_gains(k)))


def _mean(summaries: Summaries, function: Any, *arguments: Any) -> Any:
    if summaries.task.width < 2 and function is not row_precision:
        raise ValueError("y_true must have a column for each of several labels, but it has one.")
    return summaries.moments(Term(function, arguments, per_row=True))[0].overall


@declare("label_ranking_average_precision", "scores", MULTILABEL, "maximize", SHARE)
def ranking_precision(summaries: Summaries) -> Any:
    return _mean(summaries, row_precision)


@declare("label_ranking_loss", "scores", MULTILABEL, "minimize", SHARE)
def ranking_loss(summaries: Summaries) -> Any:
    return _mean(summaries, row_disorder)


@declare("coverage_error", "scores", MULTILABEL, "minimize", NOT_NEGATIVE)
def coverage(summaries: Summaries) -> Any:
    return _mean(summaries, row_coverage)


@declare("dcg", "scores", MULTILABEL, "maximize")
def dcg(summaries: Summaries, k: int | None = None, log_base: float = 2) -> Any:
    scale = math.log(require_number("log_base", log_base, 5e-324))
    return _mean(summaries, row_gain, k if k is None else require_count("k", k), False) * scale


@declare("ndcg", "scores", MULTILABEL, "maximize", SHARE)
def ndcg(summaries: Summaries, k: int | None = None) -> Any:
    return _mean(summaries, row_gain, k if k is None else require_count("k", k), True)


def label_ranking_average_precision_score(
    y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None
) -> float:
    """The mean over rows of the average precision of the row's labels; 1 for a row with none.

    Args:
        y_true: 0 and 1, shape (n, k): which labels each row has.
        y_score: Each label's score, in the same shape, on any scale.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in (0, 1].

    Examples:
        >>> label_ranking_average_precision_score([[0, 1, 0]], [[0.9, 0.5, 0.1]])
        0.5
    """
    return compute(ranking_precision, _ROWS_OF_SCORES, y_true, y_score, sample_weight)


def label_ranking_loss(y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean over rows of the share of (relevant, irrelevant) pairs that are tied or the wrong way round.

    Args:
        y_true: 0 and 1, shape (n, k): which labels each row has.
        y_score: Each label's score, in the same shape, on any scale.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float in [0, 1].

    Examples:
        >>> label_ranking_loss([[0, 1, 0]], [[0.9, 0.5, 0.1]])
        0.5
    """
    return compute(ranking_loss, _ROWS_OF_SCORES, y_true, y_score, sample_weight)


def coverage_error(y_true: ArrayLike, y_score: ArrayLike, *, sample_weight: ArrayLike | None = None) -> float:
    """The mean number of top-scoring labels that it takes to include all of a row's true ones.

    Args:
        y_true: 0 and 1, shape (n, k): which labels each row has.
        y_score: Each label's score, in the same shape, on any scale.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.

    Returns:
        A float, which at best is the mean number of true labels.

    Examples:
        >>> coverage_error([[0, 1, 0]], [[0.9, 0.5, 0.1]])
        2.0
    """
    return compute(coverage, _ROWS_OF_SCORES, y_true, y_score, sample_weight)


def dcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    log_base: float = 2,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """The mean over rows of the relevances in score order, the i-th of the first `k` divided by log(i + 1).

    Args:
        y_true: Each document's relevance, with a row for each query, shape (n, k).
        y_score: Each document's score, in the same shape.
        k: How many of the best-scored documents count. By default, all.
        log_base: The base of the logarithm in the discount.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        ignore_ties: Has no effect: tied documents always share their places' mean discount.

    Returns:
        A float.

    Examples:
        >>> round(dcg_score([[3, 0, 2]], [[0.9, 0.5, 0.1]]), 6)
        4.0
    """
    return compute(dcg, _ROWS_OF_SCORES, y_true, y_score, sample_weight, k=k, log_base=log_base)


def ndcg_score(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    sample_weight: ArrayLike | None = None,
    ignore_ties: bool = False,
) -> float:
    """The mean over rows of `dcg_score` as a share of the best possible; 0 for a row with nothing relevant.

    Args:
        y_true: Each document's relevance, with a row for each query, shape (n, k).
        y_score: Each document's score, in the same shape.
        k: How many of the best-scored documents count. By default, all.
        sample_weight: Each row's weight, shape (n,). A row of zero weight is left out.
        ignore_ties: Has no effect: tied documents always share their places' mean discount.

    Returns:
        A float in [0, 1].

    Examples:
        >>> round(ndcg_score([[0, 0, 1]], [[0.9, 0.5, 0.1]]), 6)
        0.5
    """
    return compute(ndcg, _ROWS_OF_SCORES, y_true, y_score, sample_weight, k=k)
