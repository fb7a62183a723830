"""Rows with one label, group and score rank as a single row that has their total weight. This finds such ties."""

from gpueval.backends import Array, Backend, Rows


def sorted_by_label(backend: Backend, rows: Rows) -> dict[bool, Rows]:
    """For each label that occurs in one column's checked rows, its rows in ascending order of group, then score."""
    xp, take, found = backend.xp, backend.take, {}
    positive, score = xp.astype(rows.y_true, xp.bool, copy=False), backend.widen_half(rows.y_pred)
    for label in (False, True):
        index = backend.nonzero(positive if label else ~positive)
        if not index.shape[0]:
            continue
        own = backend.ops.comparable(take(score, index))
        if rows.weight is None and rows.group is None:
            found[label] = Rows(None, backend.sort(own))
            continue
        order = backend.argsort(own)
        if rows.group is not None:
            order = take(order, backend.argsort(take(take(rows.group, index), order)))
        index = take(index, order)
        weight, group = (None if x is None else take(x, index) for x in (rows.weight, rows.group))
        found[label] = Rows(None, take(own, order), weight, group=group)
    return found


def merged_ties(backend: Backend, rows: Rows) -> Rows:
    """One weighted row for each tie among rows from `sorted_by_label`, in the same order."""
    xp, score, group = backend.xp, rows.y_pred, rows.group
    changes = score[1:] != score[:-1]
    if group is not None:
        changes = changes | (group[1:] != group[:-1])
    edge = xp.ones(1, dtype=xp.bool, device=backend.device)
    is_edge = xp.concat([edge, changes, edge])
    edges = backend.nonzero(is_edge)
    starts = edges[:-1]
    if rows.weight is None:
        mass: Array = xp.astype(edges[1:] - starts, xp.float64)
    else:
        tie = backend.cumulative(xp.astype(is_edge[:-1], xp.int64)) - 1
        mass = backend.bincount(tie, starts.shape[0], rows.weight)
    return Rows(None, backend.take(score, starts), mass, group=None if group is None else backend.take(group, starts))
