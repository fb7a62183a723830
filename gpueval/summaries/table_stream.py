"""Batches added into a summary of fixed size: counts or moments, overall or by group."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.portable.accumulators import Log
from gpueval.backends.rows import Commit
from gpueval.summaries.counts import CountRecipe, Pairs
from gpueval.summaries.moments import MomentsRecipe

TableRecipe = CountRecipe | MomentsRecipe
State = dict[str, np.ndarray]
_MOST_LOGGED = 1 << 20  # values that wait in a log before they are folded into their groups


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
    recipe: TableRecipe

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        return (xp.astype(rows.group, xp.int64), *self.recipe.per_row(xp, rows))


class TableStream:
    """Ungrouped batches go straight into the backend's accumulator. Grouped ones are logged and folded in later,
    because a device cannot be asked which groups it has seen without waiting for it.
    """

    def __init__(self, recipe: TableRecipe, capacity: int | None = None) -> None:
        self.recipe, self.capacity = recipe, capacity
        self.size = math.prod(recipe.shape) if isinstance(recipe, CountRecipe) else None
        self.accumulators: dict[Hashable, Any] = {}
        self.logs: dict[Hashable, Log] = {}
        self.programs: dict[tuple[bool, str], Any] = {}
        self.clear()

    def clear(self) -> None:
        for store in (*self.accumulators.values(), *self.logs.values()):
            with store.backend:
                store.clear()
        self.rows = 0  # those that no accumulator or log counts
        self.held: np.ndarray | None = None  # the ungrouped table of what was merged in
        self.keys, self.grouped = np.empty(0, np.int64), self.recipe.empty(0)

    def _program(self, hard: bool, variant: str) -> Any:
        if (hard, variant) not in self.programs:
            recipe: Any = replace(self.recipe, task=self.recipe.task._replace(hard=hard))
            wrapper = {"counting": _CountingRows, "grouped": _WithGroups}.get(variant)
            self.programs[hard, variant] = wrapper(recipe) if wrapper else recipe
        return self.programs[hard, variant]

    def stage(self, backend: Backend, rows: Rows, hard: bool = False) -> Commit:
        if rows.group is not None:
            log = self.logs.get(backend.place) or self.logs.setdefault(backend.place, backend.log(self.capacity))
            if not backend.defers and log.size * rows.width > max(_MOST_LOGGED, self.grouped.size):
                self._fold(log)
            return log.stage(self._program(hard, "grouped"), rows)
        accumulator = self.accumulators.get(backend.place) or self._open(backend)
        if self.size is None:
            return accumulator.stage(self._program(hard, "plain"), rows)
        if backend.defers or rows.weight is not None or rows.mask is not None or rows.ignore is not None:
            return accumulator.stage(self._program(hard, "counting"), rows)
        add = accumulator.stage(self._program(hard, "plain"), rows)

        def commit() -> None:
            add()
            self.rows += math.prod(rows.shape)

        return commit

    def _open(self, backend: Backend) -> Any:
        recipe: Any = self.recipe
        opened = backend.totals(recipe.kinds, recipe.columns) if self.size is None else backend.counter(self.size + 1)
        return self.accumulators.setdefault(backend.place, opened)

    def _fold(self, log: Log) -> None:
        with log.backend as backend:
            if values := log.read():
                group, keys = backend.factorize(values[0])
                with np.errstate(all="ignore"):
                    table = self.recipe.by_group(backend, values[1:], group, keys.shape[0])
                self._add_groups(backend.to_host(keys), table)
                self.rows += group.shape[0]
            log.clear()

    def _add_groups(self, keys: np.ndarray, table: np.ndarray) -> None:
        if len(self.keys):
            union = np.union1d(self.keys, keys)
            spread = [self._spread(self.keys, self.grouped, union), self._spread(keys, table, union)]
            keys, table = union, self.recipe.merge(spread)
        self.keys, self.grouped = keys, table

    def _spread(self, keys: np.ndarray, table: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if np.array_equal(keys, wanted):
            return table
        spread = self.recipe.empty(len(wanted))
        spread[..., wanted.searchsorted(keys)] = table
        return spread

    def _ungrouped(self) -> tuple[list[np.ndarray], int]:
        """The tables of the ungrouped rows, and the number of all rows."""
        for log in self.logs.values():
            self._fold(log)
        tables, rows = [] if self.held is None else [self.held], self.rows
        for accumulator in self.accumulators.values():
            with accumulator.backend:
                table = accumulator.read()
            rows += int(table[1].max() if self.size is None else table[-1])
            tables.append(table if isinstance(self.recipe, MomentsRecipe) else table[:-1].reshape(self.recipe.shape))
        return tables, rows

    def count(self) -> int:
        return self._ungrouped()[1]

    def group_keys(self) -> np.ndarray:
        for log in self.logs.values():
            self._fold(log)
        return self.keys

    def table(self, keys: np.ndarray | None = None) -> np.ndarray:
        """The table of all rows; or one per group of `keys`, which ascend and include `group_keys()`."""
        tables, _ = self._ungrouped()
        if keys is not None:
            return self._spread(self.keys, self.grouped, keys)
        if len(self.keys):
            tables.append(self.recipe.merge(np.moveaxis(self.grouped, -1, 0)))
        return self.recipe.merge(tables) if tables else self.recipe.empty()

    def export(self) -> State:
        tables, rows = self._ungrouped()
        table = np.array(self.recipe.merge(tables)) if tables else self.recipe.empty()
        return {"rows": np.array(rows), "table": table, "group": self.keys.copy(), "grouped": self.grouped.copy()}

    def fits(self, state: State) -> bool:
        shape = self.grouped.shape[:-1]
        return state.keys() == {"rows", "table", "group", "grouped"} and (
            state["table"].shape,
            state["grouped"].shape,
        ) == (shape, (*shape, state["group"].size))

    def absorb(self, state: State) -> None:
        self.held = state["table"] if self.held is None else self.recipe.merge([self.held, state["table"]])
        self.rows += int(state["rows"])
        if state["group"].size:
            order = state["group"].argsort()
            self._add_groups(state["group"][order], state["grouped"][..., order])
