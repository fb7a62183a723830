"""Order any scores, with weights or segments, by argsort, gather and cumulative sum: the definition of a ranking."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from gpueval.backends.ordered import Segments, Steps, StepTable, turned, unit_for
from gpueval.backends.rows import Array, Rows
from gpueval.checks import BINARY, NOT_NAN

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend


def end_to_end(backend: Backend, rows: Rows, *, segments: bool = True) -> Rows:
    """Rows with several scores each, as one row for each score, whose group is its segment in `rank_groups`."""
    xp, shape = backend.xp, rows.y_pred.shape
    column = xp.arange(shape[1], dtype=xp.int64, device=backend.device)

    def flat(x: Array) -> Array:
        return None if x is None else xp.reshape(xp.broadcast_to(x if x.ndim == 2 else x[:, None], shape), (-1,))

    def beside_columns(x: Array) -> Array:
        return xp.astype(x, xp.int64, copy=False)[:, None]

    label = rows.y_true if rows.y_true.ndim == 2 else beside_columns(rows.y_true) == column
    segment = column[None, :] if rows.group is None else beside_columns(rows.group) * shape[1] + column
    arrays = label, rows.y_pred, rows.weight, rows.mask, segment if segments else None
    return Rows(*map(flat, arrays))._replace(names=rows.names)


def _as_they_are(xp: Any, rows: Rows) -> tuple[Array, ...]:
    return tuple(x for x in (rows.y_true, rows.y_pred, rows.weight, rows.group) if x is not None)


def present_rows(backend: Backend, rows: Rows) -> Rows:
    """The rows that are not absent, along one axis, with their weights checked and widened."""
    if not (arrays := list(backend.map(_as_they_are, rows))):
        none = backend.xp.zeros(0, dtype=backend.xp.float64, device=backend.device)
        return Rows(none, none)
    group = None if rows.group is None else arrays.pop()
    return Rows(*arrays)._replace(group=group, names=rows.names)


def _sortable(xp: Any, rows: Rows) -> tuple[Array, ...]:
    """A key that ascends from the best score, and the mass with the label as its sign: one gather instead of two."""
    sign = xp.wide(xp.codes(rows.names[0], BINARY, rows.y_true)) * 2.0 - 1.0
    xp.require(rows.names[1], NOT_NAN, rows.y_pred)
    key = turned(xp, xp.comparable(rows.y_pred))
    mass = sign if rows.weight is None else sign * rows.weight
    return (key, mass) if rows.group is None else (key, mass, rows.group)


def _score(xp: Any, key: Array) -> Array:
    return xp.astype(turned(xp, key), xp.float64, copy=False)


def _split(xp: Any, mass: Array) -> tuple[Array, Array]:
    positive = mass * xp.astype(mass > 0, xp.float64)
    return positive, positive - mass


def _run_ends(backend: Backend, *keys: Array) -> Array:
    """Where any of `keys` is about to change, and the last place."""
    xp, changes = backend.xp, keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        changes = changes | (key[1:] != key[:-1])
    return xp.nonzero(xp.concat([changes, xp.ones(1, dtype=xp.bool, device=backend.device)]))[0]


def rank(backend: Backend, rows: Rows, *, integer_mass: bool) -> StepTable:
    xp, columns = backend.xp, backend.map(_sortable, rows)
    origin = tuple(xp.full(1, value, dtype=xp.float64, device=backend.device) for value in (math.inf, 0.0, 0.0))
    if not columns:
        return StepTable(backend, *origin, integer_mass=integer_mass)
    order, n = backend.argsort(columns[0]), columns[0].shape[0]

    def gather(span: slice) -> tuple[Array, ...]:
        return xp.take(columns[0], order[span]), *_split(xp, xp.take(columns[1], order[span]))

    key, positive, negative = backend.collect(gather, backend.spans(n), n)
    columns = order = ()  # free them before the next n-sized arrays
    tp, fp = backend.cumulative(positive), backend.cumulative(negative)

    def steps(span: slice | None) -> tuple[Array, ...]:
        if span is None:
            return origin
        ends = _run_ends(backend, key[span.start : min(span.stop + 1, n)])
        if span.stop < n:
            ends = ends[:-1]  # the extra row was only there to be compared with
        return _score(xp, xp.take(key[span], ends)), xp.take(tp[span], ends), xp.take(fp[span], ends)

    return StepTable(backend, *backend.collect(steps, [None, *backend.spans(n)], n + 1), integer_mass=integer_mass)


def rank_groups(backend: Backend, rows: Rows, n_groups: int) -> Segments:
    if rows.y_pred.ndim > rows.axes:
        rows, n_groups = end_to_end(backend, rows), n_groups * rows.width
    xp, take, columns = backend.xp, backend.take, backend.map(_sortable, rows)
    if not columns:
        none = xp.zeros(0, dtype=xp.float64, device=backend.device)
        return Segments(backend, Steps(none, none, none, none, none), xp.astype(none, xp.int64), n_groups)
    order = backend.argsort(columns[0])
    order = take(order, backend.argsort(take(columns[2], order)))
    key, mass, group_of_row = (take(column, order) for column in columns)
    ends, group_of_row = _run_ends(backend, key, group_of_row), xp.astype(group_of_row, xp.int64, copy=False)
    group = take(group_of_row, ends)
    rows_through = ends + 1
    rows_before = xp.concat([xp.zeros(1, dtype=ends.dtype, device=backend.device), rows_through[:-1]])
    steps_in_group = backend.bincount(group, n_groups)
    group_start = take(rows_before, take(backend.cumulative(steps_in_group) - steps_in_group, group))

    def running(part: Array) -> list[Array]:
        if rows.weight is None:
            return backend.range_sums(part, group_start, rows_through, rows_before, integer_mass=True)
        # One sum runs through all the segments. On a common scale, a heavy one cannot round away the next.
        unit = backend.asarray(unit_for(backend.to_host(backend.bincount(group_of_row, n_groups, part))))
        sums = backend.range_sums(part * take(unit, group_of_row), group_start, rows_through, rows_before)
        return [scaled / take(unit, group) for scaled in sums]

    (tp, tp_before), (fp, fp_before) = map(running, _split(xp, mass))
    return Segments(backend, Steps(_score(xp, take(key, ends)), tp, fp, tp_before, fp_before), group, n_groups)
