"""The ranks of targets and predictions, reduced to the sums that their correlation needs."""

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.portable.ranking import present_rows
from gpueval.summaries.ranking import Ranking

_TRUE = np.ones(1, bool)


def rank_sums(ranking: Ranking) -> np.ndarray:
    """From the "pairs" of a regression: the covariance of the ranks, and the spreads of each side's.

    These are along the first axis, and the outputs along the last. A row of weight w ranks as w tied rows do.
    """
    sums = [_of_output(ranking.backend, ranking.rows(j), ranking.n_groups) for j in range(ranking.task.columns)]
    return sums[0][..., None] if len(sums) == 1 else np.stack(sums, axis=-1)


def _of_output(backend: Backend, rows: Rows, n_groups: int | None) -> np.ndarray:
    xp, take = backend.xp, backend.take
    rows = rows._replace(group=None) if n_groups is None else rows
    rows = rows if rows.weight is None else present_rows(backend, rows)
    if not (n := rows.y_true.shape[0]):
        return np.zeros(3 if n_groups is None else (3, n_groups))
    weight, group = rows.weight, None if rows.group is None else xp.astype(rows.group, xp.int64, copy=False)

    if weight is not None:  # As shares, so that no cube overflows, and a heavy group cannot round away a light one.
        mass = xp.sum(weight) if n_groups is None else take(backend.bincount(group, n_groups, weight), group)
        weight = weight / mass
    order, true_ranks = _ranked(backend, rows.y_true, weight, group, n_groups)
    weight, group = (None if x is None else take(x, order) for x in (weight, group))
    order, ranks = _ranked(backend, take(rows.y_pred, order), weight, group, n_groups)
    true_ranks, weight = take(true_ranks, order), None if weight is None else take(weight, order)
    true_weighted, weighted = (x if weight is None else x * weight for x in (true_ranks, ranks))
    pairs = (true_ranks, weighted), (true_ranks, true_weighted), (ranks, weighted)
    if n_groups is not None:
        return np.array([backend.to_host(backend.bincount(group, n_groups, a * b)) for a, b in pairs])

    def of_span(span: slice) -> np.ndarray:
        return np.array([float(backend.ops.sum_of_products(a[span], b[span])) for a, b in pairs])

    return sum(backend.each(of_span, backend.spans(n)), np.zeros(3))


def _ranked(backend: Backend, values: Array, weight: Array, group: Array, n_groups: int | None) -> tuple[Array, Array]:
    """The order of the rows by group and value; and in that order, each one's mean rank less its group's.

    A group whose values all tie has ranks of exactly zero.
    """
    xp, take, n = backend.xp, backend.take, values.shape[0]
    order = backend.argsort(values)
    if group is not None:
        order = take(order, backend.argsort(take(group, order)))
        group = take(group, order)
    values, edge = take(values, order), backend.asarray(_TRUE)
    changes = values[1:] != values[:-1]
    starts_tie = xp.concat([edge, changes if group is None else changes | (group[1:] != group[:-1]), edge])
    tie_edges, running = backend.nonzero(starts_tie), None
    if weight is not None:
        running = xp.concat([xp.zeros_like(weight[:1]), backend.cumulative(take(weight, order))])

    def twice_the_middles(edges: Array) -> Array:
        """Of the runs of rows between these edges."""
        mass = xp.astype(edges, xp.float64) if running is None else take(running, edges)
        return mass[1:] + mass[:-1]

    if n_groups is None:
        centre = n if running is None else running[-1]
    else:
        group_edges = xp.searchsorted(group, backend.ranges([0], [n_groups + 1]))
        centre = take(twice_the_middles(group_edges), take(group, tie_edges[:-1]))
    ranks = twice_the_middles(tie_edges) - centre
    if ranks.shape[0] == n:
        return order, ranks
    return order, take(ranks, backend.cumulative(xp.astype(starts_tie[:-1], xp.int64)) - 1)
