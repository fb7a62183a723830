"""The summary of per-row terms: their sums, maxima and spreads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.numpy.sorting import distinct
from gpueval.backends.portable.reduction import totals_of_groups
from gpueval.backends.totals import empty_totals, merge_totals, slots
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.reading import Reading


class Term(NamedTuple):
    """`function(xp, reading, *arguments)` gives a float64 value per row, or per column of each row."""

    function: Callable[..., Array]
    arguments: tuple[Any, ...] = ()
    kind: str = "sum"  # or "squares", "max", "spread" or "covariance"; `backends.totals` says what they are
    per_row: bool = False  # one value per row, even where the task has separate columns


class Moment(NamedTuple):
    """One term's totals. The last axis is the columns, 1 where there are none; any axis of groups comes first."""

    value: np.ndarray  # the sum, the maximum, or the sum of squared distances from the mean
    weight: np.ndarray
    rows: np.ndarray
    pivot: Any = 0.0  # of a spread: a value near its own
    offset: Any = 0.0  # and their mean's distance from it

    @property
    def mean(self) -> np.ndarray:
        return self.value / self.weight  # With no weight the sum is 0 too, which gives NaN.

    @property
    def overall(self) -> Any:
        """The mean over all columns together."""
        if self.value.shape[-1] == 1:
            return self.mean[..., 0][()]
        return self.value.sum(axis=-1) / self.weight.sum(axis=-1)


def has_columns(task: Task, term: Term) -> bool:
    return task.kind in ("regression", "multilabel") and task.width > 1 and not term.per_row


@dataclass(frozen=True)
class MomentsRecipe:
    """A row program for several terms at once. A table has the slots, then any columns, then any axis of groups."""

    task: Task
    terms: tuple[Term, ...]

    @once
    def kinds(self) -> tuple[str, ...]:
        return tuple([term.kind for term in self.terms])

    @once
    def columns(self) -> tuple[int, ...]:
        return (self.task.width,) if has_columns(self.task, self.terms[0]) else ()

    def __call__(self, xp: Any, rows: Rows) -> tuple[list[Array], Array]:
        reading = Reading(xp, rows, self.task)
        values = [term.function(xp, reading, *term.arguments) for term in self.terms]
        if self.task.width == 1:  # A task of one label has an axis for it, but its totals have none.
            values = [x[:, 0] if x.ndim == 2 else x for x in values]
        return values, reading.weight_for(values[0])

    def count(self, backend: Backend, rows: Rows) -> np.ndarray:
        """The table of one batch."""
        totals = backend.totals(self.kinds, self.columns)
        totals.stage(self, rows)()
        return totals.read()

    def per_row(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        """The weight, then each term, all the same shape: what `by_group` needs to know of each row."""
        values, weight = self(xp, rows)
        values = [x * x if kind == "squares" else x for kind, x in zip(self.kinds, values, strict=True)]
        ones = xp.ones_like(values[0])
        return (ones if weight is None else ones * weight, *values)

    def by_group(self, backend: Backend, values: Sequence[Array], group: Array, n_groups: int) -> GroupTotals:
        """From the `per_row` values, and each row's group in 0..n_groups-1."""
        xp, size = backend.xp, n_groups * (self.columns or (1,))[0]
        if self.columns:
            group = xp.reshape(backend.ops.columns(values[0]) * n_groups + group[:, None], (-1,))
            present = xp.nonzero(xp.reshape(values[0], (-1,)))[0]
            group, *values = (backend.take(xp.reshape(x, (-1,)), present) for x in (group, *values))
        kinds = ["sum" if kind == "squares" else kind for kind in self.kinds]  # `per_row` has squared those terms.
        table = totals_of_groups(backend, kinds, values[1:], values[0], group, size)
        return GroupTotals(np.arange(n_groups), table.reshape(-1, *self.columns, n_groups))

    def no_groups(self) -> GroupTotals:
        return GroupTotals(np.empty(0, np.int64), self.empty(0))

    def empty(self, *groups: int) -> np.ndarray:
        return empty_totals(self.kinds, (*self.columns, *groups))

    def merge(self, tables: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
        return merge_totals(self.kinds, tables)

    def summary(self, table: np.ndarray, classes: Any = None, integer_mass: bool = False) -> list[Moment]:
        """One `Moment` per term."""
        table = np.moveaxis(table, 1, -1) if self.columns else table[..., None]
        weight, rows = table[0], table[1]
        return [
            Moment(table[slot + 2], weight, rows, table[slot], table[slot + 1])
            if kind == "spread"
            else Moment(table[slot], weight, rows)
            for kind, slot in slots(self.kinds)
        ]


class GroupTotals(NamedTuple):
    """A table of totals for each group. Its methods are those of `GroupCounts`."""

    group: np.ndarray  # ascending
    grouped: np.ndarray  # with the groups along its last axis

    def merged(self, recipe: MomentsRecipe, other: GroupTotals) -> GroupTotals:
        ids = distinct(self.group, other.group)
        tables = [GroupTotals(ids.searchsorted(x.group), x.grouped).table(recipe, len(ids)) for x in (self, other)]
        return GroupTotals(ids, recipe.merge(tables if len(self.group) else tables[1:]))

    def overall(self, recipe: MomentsRecipe) -> np.ndarray:
        return recipe.merge(np.moveaxis(self.grouped, -1, 0))

    def among(self, ids: np.ndarray) -> GroupTotals:
        span = slice(self.group.searchsorted(ids[0]), self.group.searchsorted(ids[-1], "right"))
        return GroupTotals(ids.searchsorted(self.group[span]), self.grouped[..., span])

    def table(self, recipe: MomentsRecipe, n_groups: int) -> np.ndarray:
        table = recipe.empty(n_groups)
        table[..., self.group] = self.grouped
        return table

    def fits(self, recipe: MomentsRecipe) -> bool:
        return self.grouped.shape == (*recipe.empty().shape, *self.group.shape)
