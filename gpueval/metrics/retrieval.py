"""How well each query's scores put its relevant items first."""

from functools import lru_cache, partial
from typing import Any, Literal

from gpueval.backends import locate
from gpueval.inputs.groups import arrays_in, encode_groups
from gpueval.inputs.layouts import read_one
from gpueval.inputs.predictions import Expected
from gpueval.inputs.task import Task
from gpueval.metrics import places
from gpueval.specs.calling import apply
from gpueval.summaries.plan import Formula
from gpueval.summaries.queries import by_query, with_sums
from gpueval.typing import ArrayLike, GroupsLike

# As in a batch of a stream, a class is the number of its column, so not every class has to occur.
_QUERIES = Expected(places.TASKS, "scores", ("y_true", "y_score"), raw_scores=True, is_batch=True)


@lru_cache(maxsize=256)
def _task_of(formula: Formula, k: int | None, empty: str) -> Task:
    return with_sums(Task("ranking", 1), [partial(formula, k=k, empty=empty)])


def _compute(formula: Formula, y_true: Any, y_score: Any, groups: Any, mask: Any, weight: Any, **options: Any) -> float:
    with locate(y_score, y_true, weight, mask, *arrays_in(groups)) as backend:
        keys = {} if groups is None else {"groups": encode_groups(backend, "groups", groups)}
        group = keys["groups"].codes if keys else None
        found = read_one(backend, _QUERIES, y_true, y_score, weight, mask=mask, group=group)
        if found is None:
            raise ValueError("y_true is empty.")
        if found.task.kind == "ranking":
            found = by_query(
                found._replace(keys=keys), _task_of(formula, places.checked_k(options["k"]), str(options["empty"]))
            )
        elif keys:
            raise ValueError("groups is the query of flat rows, but each row of class scores is a query of its own.")
        return apply(formula, found, options)


def precision_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The mean over queries of the share of the first `k` places that hold a relevant item.

    It divides by `k` even where a query has fewer items.

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> precision_at_k([[1, 0, 1, 0]], [[0.9, 0.8, 0.3, 0.1]], k=2)
        0.5
    """
    return _compute(places.precision, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)


def recall_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The mean over queries of the share of the relevant items that are in the first `k` places.

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> recall_at_k([[1, 0, 1, 0]], [[0.9, 0.8, 0.3, 0.1]], k=2)
        0.5
    """
    return _compute(places.recall, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)


def hit_rate_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The share of queries that have a relevant item in their first `k` places.

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> hit_rate_at_k([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]], k=2)
        0.5
    """
    return _compute(places.hit_rate, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)


def ndcg_at_k(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The mean over queries of the discounted gain of the first `k` places, as a share of the best possible.

    The item at rank i gains its relevance divided by log2(i + 1).

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> ndcg_at_k([[0, 0, 2]], [[0.9, 0.5, 0.1]], k=3)
        0.5
    """
    return _compute(places.ndcg, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)


def mean_reciprocal_rank(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The mean over queries of 1 / the rank of the first relevant item, or of 0 if that is beyond `k`.

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> mean_reciprocal_rank([0, 1, 1, 0], [0.9, 0.5, 0.7, 0.1], groups=["a", "a", "b", "b"])
        0.75
    """
    return _compute(places.reciprocal_rank, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)


def mean_average_precision(
    y_true: ArrayLike,
    y_score: ArrayLike,
    *,
    k: int | None = None,
    groups: GroupsLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    empty: Literal["skip", "zero"] = "skip",
) -> float:
    """The mean over queries of the mean precision at the rank of each relevant item.

    A relevant item beyond `k` counts as a precision of 0.

    Args:
        y_true: Relevance, where above 0 is relevant: a queries x items matrix, which may be sparse, or flat rows. Or
            each query's one relevant column.
        y_score: Each item's score, on any scale. Tied items get the mean over their orders.
        k: How many of the best-scored items count; None for all.
        groups: Each flat row's query. Rows may come in any order.
        mask: True for the items to keep, or for the rows of a matrix.
        sample_weight: Each query's weight, which flat rows repeat. A row of zero weight is left out.
        empty: Whether a query with nothing relevant is left out, or counts as 0.

    Returns:
        A float in [0, 1].

    Examples:
        >>> mean_average_precision([[1, 0, 0, 1]], [[0.9, 0.8, 0.3, 0.1]])
        0.75
    """
    return _compute(places.average_precision, y_true, y_score, groups, mask, sample_weight, k=k, empty=empty)
