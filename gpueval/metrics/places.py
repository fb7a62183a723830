"""The formulas of retrieval. Each is a mean over queries of a sum over the query's places, as a share of its best."""

from typing import Any

import numpy as np

from gpueval.backends.places import Place, PlaceSum
from gpueval.checks import require_count, require_option, warn
from gpueval.inputs.task import MULTICLASS, RANKING
from gpueval.specs.spec import SHARE, declare
from gpueval.summaries.moments import Term
from gpueval.summaries.queries import Quantity, of_query
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries
from gpueval.typing import Array

TASKS = MULTICLASS + RANKING

# Terms of a place


def _relevant(xp: Any, place: Place) -> Array:
    return place.relevant


def _reciprocal_rank(xp: Any, place: Place) -> Array:
    return place.relevant / place.rank


def _precision_if_relevant(xp: Any, place: Place) -> Array:
    return place.relevant * place.found(xp) / place.rank


def _discounted_gain(xp: Any, place: Place) -> Array:
    return place.gain / xp.log(place.rank + 1.0)


def discounted_gains(k: int | None) -> tuple[PlaceSum, PlaceSum]:
    """The DCG in natural logs, and the greatest that the query allows."""
    return PlaceSum(_discounted_gain, k), PlaceSum(_discounted_gain, k, "ideal")


# Terms of a query


def share(xp: Any, part: Array, whole: Array) -> Array:
    """0 where the whole is. Rounding never takes it above 1."""
    return xp.where(whole > 0.0, xp.minimum(part, whole) / whole, 0.0)


def query_share(xp: Any, reading: Reading, part: Quantity, whole: Quantity | float) -> Array:
    own = of_query(xp, reading, part)
    return share(xp, own, xp.zeros_like(own) + whole if isinstance(whole, float) else of_query(xp, reading, whole))


def query_has(xp: Any, reading: Reading, quantity: Quantity) -> Array:
    return xp.wide(of_query(xp, reading, quantity) > 0.0)


def _mean(summaries: Summaries, part: Quantity, whole: Quantity | float, empty: str) -> Any:
    """A query with nothing relevant has a share of 0, so leaving it out changes only the number of queries."""
    require_option("empty", empty, ("skip", "zero"))
    terms = Term(query_share, (part, whole)), Term(query_has, ("relevant" if empty == "skip" else "size",))
    total, queries = (moment.value[..., 0] for moment in summaries.moments(*terms))
    if not queries.all():
        warn("No query has a relevant item, so the mean over queries is undefined, and is given as NaN.")
    return total / np.where(queries > 0, queries, np.nan)


def checked_k(k: int | None) -> int | None:
    return None if k is None else require_count("k", k, most=2**53)


def _hits(k: int | None) -> Quantity:
    return "relevant" if k is None else PlaceSum(_relevant, checked_k(k))


@declare("precision_at_k", "scores", TASKS, "maximize", SHARE)
def precision(summaries: Summaries, k: int | None, empty: str = "skip") -> Any:
    return _mean(summaries, _hits(k), "size" if k is None else float(k), empty)


@declare("recall_at_k", "scores", TASKS, "maximize", SHARE)
def recall(summaries: Summaries, k: int | None, empty: str = "skip") -> Any:
    return _mean(summaries, _hits(k), "relevant", empty)


@declare("hit_rate_at_k", "scores", TASKS, "maximize", SHARE)
def hit_rate(summaries: Summaries, k: int | None, empty: str = "skip") -> Any:
    return _mean(summaries, PlaceSum(_relevant, checked_k(k), "first"), 1.0, empty)


@declare("ndcg_at_k", "scores", TASKS, "maximize", SHARE)
def ndcg(summaries: Summaries, k: int | None, empty: str = "skip") -> Any:
    return _mean(summaries, *discounted_gains(checked_k(k)), empty)


@declare("mean_reciprocal_rank", "scores", TASKS, "maximize", SHARE, aliases=("mrr",))
def reciprocal_rank(summaries: Summaries, k: int | None = None, empty: str = "skip") -> Any:
    return _mean(summaries, PlaceSum(_reciprocal_rank, checked_k(k), "first"), 1.0, empty)


@declare("mean_average_precision", "scores", TASKS, "maximize", SHARE, aliases=("map",))
def average_precision(summaries: Summaries, k: int | None = None, empty: str = "skip") -> Any:
    return _mean(summaries, PlaceSum(_precision_if_relevant, checked_k(k)), "relevant", empty)
