"""From a ranking task's items to one row for each query, which is then summarised, grouped and resampled as any row.

Such rows hold the table of `backends.places` as `y_true`. A GPU checks nothing while it makes the table, and adds
columns with each query's suspect relevance, score and mask, for the pass that reads them to refuse.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.places import COUNTS, RELEVANCE, Count, Place, PlaceSum
from gpueval.backends.portable.blocks import load_block
from gpueval.backends.portable.queries import rank_items
from gpueval.checks import MASK, NOT_NAN
from gpueval.inputs.arrays import no_rows
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.summaries.plan import Formula, Plan
from gpueval.summaries.reading import Reading

Quantity = PlaceSum | Count  # of one query
_CHECKS = (RELEVANCE, NOT_NAN, MASK)


def with_sums(task: Task, formulas: Iterable[Formula]) -> Task:
    """The ranking task with the sums that the formulas need, which their terms have among their arguments."""
    recipes = Plan(task, (), formulas).recipes.values()
    arguments = [x for recipe in recipes for term in getattr(recipe, "terms", ()) for x in term.arguments]
    return task._replace(sums=tuple(dict.fromkeys(x for x in arguments if isinstance(x, PlaceSum))))


def of_query(xp: Any, reading: Reading, quantity: Quantity) -> Array:
    """The quantity for each row, in a row program of a ranking or a multiclass task."""
    if reading.task.kind == "multiclass":
        return _of_true_class(xp, reading, quantity)
    table, columns = reading.raw_true, (*COUNTS, *reading.task.sums)
    for suspect in range(table.shape[1] - len(columns)):
        xp.require((*reading.names, "mask")[suspect], _CHECKS[suspect], table[:, len(columns) + suspect])
    return table[:, columns.index(quantity)]


@lru_cache(maxsize=32)
def _from_each_place(one: PlaceSum, width: int) -> np.ndarray:
    """The terms of a lone relevant item at each place, summed from that place to the last."""
    ones = np.ones(width)
    place = Place(rank=ones.cumsum(), tied=ones, earlier=0.0, tie_gain=1.0, tie_relevant=1.0, relevant_above=0.0)
    return one.at(np, place, width)[::-1].cumsum()[::-1].copy()


def _of_true_class(xp: Any, reading: Reading, quantity: Quantity) -> Array:
    """The true class is the one relevant item, so two counts place it, and it is as likely at each place of its tie."""
    width, (above, through) = reading.task.width, _place_of_true_class(xp, reading)
    if isinstance(quantity, str):
        return xp.zeros_like(above, dtype=xp.float64) + (float(width) if quantity == "size" else 1.0)
    if quantity.order == "ideal":
        return xp.zeros_like(above, dtype=xp.float64) + float(_from_each_place(quantity, 1)[0])
    constants = xp.asarray(_from_each_place(quantity, width), device=xp.device)
    onward = xp.broadcast_to(
        xp.zeros_like(xp.columns(reading.score), dtype=xp.float64) + constants, reading.score.shape
    )
    after = xp.where(through < width, xp.pick(onward, xp.where(through < width, through, above)), 0.0)
    return (xp.pick(onward, above) - after) / xp.wide(through - above)


def _place_of_true_class(xp: Any, reading: Reading) -> tuple[Array, Array]:
    """How many classes score higher than the true one, and how many at least as high. Every term shares them."""
    if (place := vars(reading).get("_place")) is None:
        score = xp.comparable(reading.score)
        own = xp.pick(score, reading.label)[:, None]
        counts = (xp.astype(xp.count_nonzero(x, axis=-1), xp.int64) for x in (score > own, score >= own))
        place = vars(reading)["_place"] = tuple(counts)
    return place


def is_flat(rows: Rows) -> bool:
    """Are the rows of a ranking task items, rather than queries? Items say which query they belong to."""
    if rows.y_true.ndim == 1 and rows.group is None:
        raise ValueError(
            f"{rows.names[0]} has one value a row, so groups must say which query each row belongs to. "
            "Otherwise, pass matrices with a row for each query and a column for each item."
        )
    return rows.y_true.ndim == 1


def checked_items(xp: Any, rows: Rows) -> tuple[Array, ...]:
    """A row program that gives each item's relevance, score, query and any weight."""
    xp.require(rows.names[0], RELEVANCE, rows.y_true)
    xp.require(rows.names[1], NOT_NAN, rows.y_pred)
    values = rows.y_true, rows.y_pred, xp.astype(rows.group, xp.int64, copy=False)
    return values if rows.weight is None else (*values, rows.weight)


def as_items(values: Sequence[Array]) -> Rows:
    """The output of `checked_items`, with its parts named."""
    gain, score, query, *weight = values
    return Rows(gain, score, weight[0] if weight else None, group=query)


def _same_in_each(backend: Backend, name: str, values: Array, query: Array, n_queries: int) -> Array:
    """Each query's value, as float64; 0 if it has no items."""
    xp, values = backend.ops, backend.ops.wide(values)
    greatest = backend.binmax(query, n_queries, values)
    if not xp.all(backend.take(greatest, query) == values):
        raise ValueError(f"{name} is for whole queries, so it must be the same in all the rows of a query.")
    return xp.clip(greatest, 0.0, None)


def queries_of_items(backend: Backend, task: Task, items: Rows, n_queries: int) -> Rows:
    """From checked items, whose groups are numbered from 0."""
    query, weight = items.group, items.weight
    weight = None if weight is None else _same_in_each(backend, "sample_weight", weight, query, n_queries)
    return Rows(rank_items(backend, items, n_queries, task.sums), weight=weight)


def by_query(predictions: Predictions, task: Task) -> Predictions:
    """The predictions with a row for each query. `task` has the sums that are wanted."""
    backend, rows, keys = predictions.backend, predictions.rows, dict(predictions.keys)
    if not is_flat(rows):
        if rows.group is not None:
            raise ValueError("groups is the query of flat rows, but each row of a matrix is a query of its own.")
        queries = backend.rank_rows(rows, task.sums)
    else:
        present, n = load_block(backend.ops, backend, rows, None), len(keys.pop("groups").classes)
        if not present.y_true.shape[0]:
            raise no_rows()
        items = as_items(checked_items(backend.ops, present))
        queries = queries_of_items(backend, task, items, n)
        for name, key in keys.items():
            codes = _same_in_each(backend, name, key.codes, items.group, n)
            keys[name] = key._replace(codes=backend.xp.astype(codes, backend.xp.int64))
    return predictions._replace(task=task, rows=queries._replace(names=rows.names), keys=keys)
