"""Batches added into a summary of fixed size: counts or moments, overall or by group."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.backends.numpy.sorting import distinct
from gpueval.backends.portable.accumulators import Counter, Log, Totals
from gpueval.backends.rows import Commit, Program
from gpueval.once import once
from gpueval.summaries import sparse
from gpueval.summaries.changes import Changes
from gpueval.summaries.counts import CountRecipe, GroupCounts, Pairs
from gpueval.summaries.moments import GroupTotals, MomentsRecipe
from gpueval.summaries.plan import TableRecipe

State = dict[str, np.ndarray]
_MOST_LOGGED = 1 << 20  # values that wait in a log before they are folded into their groups
_SMALL_TABLE = 1 << 10


@dataclass(frozen=True)
class _CountingRows:
    """A count recipe that also counts its rows, in one more cell."""

    recipe: CountRecipe

    def __call__(self, xp: Any, rows: Rows) -> Pairs:
        pairs = self.recipe(xp, rows)
        cell = pairs[0][0] if pairs[0][0].ndim == 1 else xp.max(pairs[0][0], axis=-1)
        return [*pairs, (xp.zeros_like(cell) + math.prod(self.recipe.shape), None)]


@dataclass(frozen=True)
class _WithGroups:
    """Each row's group and values. Rows that have no group, which only counts may lack, are all in group 0."""

    recipe: TableRecipe

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        values = self.recipe.per_row(xp, rows)
        if rows.group is not None:
            return (xp.astype(rows.group, xp.int64), *values)
        return (xp.zeros_like(values[0] if values[0].ndim == 1 else xp.max(values[0], axis=-1)), *values)


class TableStream:
    """Ungrouped batches go straight into the backend's accumulator. Grouped ones are logged and folded in later,
    because a device cannot be asked which groups it has seen without waiting for it.

    A stream of `one_batch` also logs a batch that is much smaller than its table, and keeps only the occupied cells.
    """

    def __init__(self, recipe: TableRecipe, capacity: int | None, changes: Changes, one_batch: bool = False) -> None:
        self.recipe, self.capacity, self.changes = recipe, capacity, changes
        self.size = math.prod(recipe.shape) if isinstance(recipe, CountRecipe) else None
        self.keeps_cells = one_batch and (self.size or 0) > _SMALL_TABLE  # rather than a table that is mostly empty
        self.accumulators: dict[Hashable, Counter | Totals] = {}
        self.logs: dict[Hashable, Log] = {}
        self.programs: dict[tuple[bool, str], Program] = {}
        self.clear()

    def clear(self) -> None:
        for store in (*self.accumulators.values(), *self.logs.values()):
            with store.backend:
                store.clear()
        self.rows = 0  # those that no accumulator or log counts
        self.held: np.ndarray | None = None  # the ungrouped table of what was merged in
        self.grouped: Any = self.recipe.no_groups()  # `GroupCounts` or `GroupTotals`, to go with the recipe
        self.as_one_group = False  # do the logs and `grouped` hold ungrouped rows, as group 0?

    def program(self, hard: bool, variant: Literal["plain", "counting", "grouped"] = "plain") -> Program:
        """The same object each time, so that a backend can tell at once that it has seen the program."""
        if (program := self.programs.get((hard, variant))) is None:
            program = recipe = replace(self.recipe, task=self.recipe.task._replace(hard=hard))
            if variant == "grouped":
                program = _WithGroups(recipe)
            elif variant == "counting" and isinstance(recipe, CountRecipe):
                program = _CountingRows(recipe)
            self.programs[hard, variant] = program
        return program

    def stage(self, backend: Backend, rows: Rows, hard: bool = False) -> Commit:
        if self.keeps_cells and rows.group is None:
            self.as_one_group = 4 * math.prod(rows.shape) < (self.size or 0)
        if rows.group is not None or self.as_one_group:
            log = self.logs.get(backend.place) or self.logs.setdefault(backend.place, backend.log(self.capacity))
            if not backend.defers and log.size * rows.width > max(_MOST_LOGGED, self.grouped[-1].size):
                self._fold(log)
            return log.stage(self.program(hard, "grouped"), rows)
        accumulator = self.accumulators.get(backend.place) or self._open(backend)
        if self.size is None:
            return accumulator.stage(self.program(hard), rows)
        if backend.defers or rows.weight is not None or rows.mask is not None or rows.ignore is not None:
            return accumulator.stage(self.program(hard, "counting"), rows)
        add = accumulator.stage(self.program(hard), rows)

        def commit() -> None:
            add()
            self.rows += math.prod(rows.y_true.shape[: rows.axes])

        return commit

    def _open(self, backend: Backend) -> Counter | Totals:
        recipe = self.recipe
        if isinstance(recipe, CountRecipe):  # One more cell counts the rows.
            return self.accumulators.setdefault(backend.place, backend.counter(math.prod(recipe.shape) + 1))
        return self.accumulators.setdefault(backend.place, backend.totals(recipe.kinds, recipe.columns))

    def stage_sparse(self, rows: Rows) -> Commit:
        """As `stage`, for labels in CSR matrices."""
        count = rows.y_true.shape[0] if rows.weight is None else int(np.count_nonzero(rows.weight))
        if rows.group is None:
            return partial(self._add, count, table=sparse.table(self.recipe, rows))
        codes, ids = HOST.factorize(rows.group.astype(np.int64))
        found = sparse.by_group(self.recipe, rows, codes, len(ids))
        return partial(self._add, count, grouped=found._replace(group=ids[found.group]))

    def _add(self, rows: int, table: np.ndarray | None = None, grouped: Any = None) -> None:
        if table is not None:
            self.held = table if self.held is None else self.recipe.merge([self.held, table])
        if grouped is not None and len(grouped.group):
            self.grouped = self.grouped.merged(self.recipe, grouped)
        self.rows += rows

    def _fold(self, log: Log) -> None:
        with log.backend as backend, np.errstate(all="ignore"):
            if values := log.read():
                codes, ids = backend.factorize(values[0])
                found = self.recipe.by_group(backend, values[1:], codes, ids.shape[0])
                found = found._replace(group=backend.to_host(ids)[found.group])
                with self.changes:
                    self._add(codes.shape[0], grouped=found)
                    log.clear()
            else:
                log.clear()

    def by_group(self) -> GroupCounts | GroupTotals:
        for log in self.logs.values():
            self._fold(log)
        return self.grouped

    def group_keys(self) -> np.ndarray:
        return distinct(self.by_group().group)

    def _ungrouped(self) -> tuple[list[np.ndarray], int]:
        """The tables of the rows that have no group, and the number of rows that are in no log."""
        tables, rows = [] if self.held is None else [self.held], self.rows
        for accumulator in self.accumulators.values():
            with accumulator.backend:
                table = accumulator.read()
            rows += int(table[1].max() if self.size is None else table[-1])
            tables.append(table if isinstance(self.recipe, MomentsRecipe) else table[:-1].reshape(self.recipe.shape))
        return tables, rows

    def _merged(self) -> tuple[np.ndarray, int]:
        """As `_ungrouped`, with the tables as one."""
        tables, rows = self._ungrouped()
        return self.recipe.merge(tables or [self.recipe.empty()]), rows

    def count(self) -> int:
        rows = self._ungrouped()[1]
        for log in self.logs.values():
            with log.backend:
                rows += values[0].shape[0] if (values := log.read()) else 0
        return rows

    def table(self) -> np.ndarray:
        """The table of all rows, whatever their groups."""
        grouped: Any = self.by_group()
        tables = self._ungrouped()[0] + ([grouped.overall(self.recipe)] if len(grouped.group) else [])
        return self.recipe.merge(tables) if tables else self.recipe.empty()

    def export(self) -> State:
        grouped = self.recipe.no_groups() if self.as_one_group else self.by_group()
        state = {name: array.copy() for name, array in grouped._asdict().items()}
        table, rows = (self.table(), self.count()) if self.as_one_group else self._merged()
        return state | {"rows": np.array(rows), "table": np.array(table)}

    def _grouped_in(self, state: State) -> Any:
        return self.grouped._make(state[name] for name in self.grouped._fields)

    def fits(self, state: State) -> bool:
        return (
            state.keys() == {"rows", "table", *self.grouped._fields}
            and state["table"].shape == self.recipe.empty().shape
            and self._grouped_in(state).fits(self.recipe)
        )

    def absorb(self, state: State) -> None:
        rows, grouped = int(state["rows"]), self._grouped_in(state)
        self.as_one_group = self.keeps_cells and not len(grouped.group)
        if self.as_one_group:
            self._add(rows, grouped=GroupCounts.of_table(state["table"].reshape(1, -1)))
        else:
            self._add(rows, None if self.keeps_cells else state["table"], grouped)

    @once
    def finished(self) -> tuple[np.ndarray, int]:
        """The table and the count of an ungrouped stream that will get no more batches. A device is read just once."""
        return self._merged()

    def absorb_finished(self, others: list["TableStream"]) -> None:
        tables, rows = zip(*(other.finished for other in others), strict=True)
        self._add(sum(rows), self.recipe.merge(tables))
