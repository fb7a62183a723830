"""Batches of a ranking task, added into totals over queries."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.backends.portable.accumulators import Log, over_capacity
from gpueval.backends.rows import Commit
from gpueval.summaries.changes import Changes
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.queries import as_items, checked_items, is_flat, queries_of_items
from gpueval.summaries.ranking import joined
from gpueval.summaries.table_stream import State, TableStream

_ITEM_ARRAYS = {"item.relevance": "y_true", "item.score": "y_pred", "item.weight": "weight", "item.query": "group"}
_NO_ITEMS = Rows(np.empty(0), np.empty(0), group=np.empty(0, np.int64))


def _kept_items(xp: Any, rows: Rows) -> tuple[Array, ...]:
    gain, *others = checked_items(xp, rows)
    return (xp.wide(gain), *others)


def _changed(items: Rows, change: Callable[[Array], Array]) -> Rows:
    return items._replace(
        **{name: change(x) for name in _ITEM_ARRAYS.values() if (x := getattr(items, name)) is not None}
    )


def to_host(backend: Backend, items: Rows) -> Rows:
    return _changed(items, backend.to_host)


def items_at(items: Rows, index: np.ndarray) -> Rows:
    return _changed(items, lambda x: x[index])


class QueryStream(TableStream):
    """A matrix holds whole queries, so it is added at once. Flat rows are kept, as any query may yet get more."""

    recipe: MomentsRecipe

    def __init__(self, recipe: MomentsRecipe, capacity: int | None, changes: Changes) -> None:
        self.item_logs: dict[Hashable, Log] = {}
        self.backend: Backend = HOST  # where the items will be ranked
        super().__init__(recipe, capacity, changes)

    def clear(self) -> None:
        super().clear()
        for log in self.item_logs.values():
            with log.backend:
                log.clear()
        self.absorbed: list[Rows] = []

    def stage(self, backend: Backend, rows: Rows, hard: bool = False) -> Commit:
        if not is_flat(rows):
            return self.stage_queries(backend, backend.rank_rows(rows, self.recipe.task.sums))
        if backend.place != HOST.place:
            self.backend = backend
        kind = (backend.place, rows.y_pred.dtype, rows.weight is None)
        log = self.item_logs.get(kind) or self.item_logs.setdefault(kind, backend.log(self.capacity))
        return log.stage(_kept_items, rows)

    def stage_queries(self, backend: Backend, queries: Rows) -> Commit:
        """As `stage`, for rows that have been ranked already."""
        return super().stage(backend, queries)

    def _pieces(self, backend: Backend) -> list[Rows]:
        """The flat rows, each piece on `backend` or on the host."""
        pieces = []
        for log in self.item_logs.values():
            with log.backend as own:
                if values := log.read():
                    pieces.append(as_items(values) if own.place == backend.place else to_host(own, as_items(values)))
        if self.capacity and sum(piece.y_true.shape[0] for piece in pieces) > self.capacity:
            raise over_capacity(self.capacity)
        return pieces + self.absorbed

    def items(self) -> Rows:
        """Every flat row, on the host."""
        return joined(HOST, self._pieces(HOST) or [_NO_ITEMS])

    def count(self) -> int:
        return super().count() + sum(piece.y_true.shape[0] for piece in self._pieces(self.backend))

    def table(self) -> np.ndarray:
        return self.table_with(self._pieces(self.backend))

    def table_with(self, pieces: list[Rows]) -> np.ndarray:
        """The table of the matrices' queries and of these flat rows, which must hold whole queries."""
        if not (pieces := [piece for piece in pieces if piece.y_true.shape[0]]):
            return super().table()
        with self.backend as backend:
            items = joined(backend, pieces)
            codes, ids = backend.factorize(items.group)
            queries = queries_of_items(backend, self.recipe.task, items._replace(group=codes), ids.shape[0])
            return self.recipe.merge([super().table(), self.recipe.count(backend, queries)])

    def export(self) -> State:
        items, state = self.items(), super().export()
        arrays = {name: getattr(items, field) for name, field in _ITEM_ARRAYS.items()}
        state |= {name: np.empty(0) if x is None else np.array(x) for name, x in arrays.items()}
        return state | {"rows": np.array(state["rows"] + len(items.y_true))}

    def fits(self, state: State) -> bool:
        if not (
            _ITEM_ARRAYS.keys() <= state.keys() and super().fits({x: state[x] for x in state if x not in _ITEM_ARRAYS})
        ):
            return False
        gain, score, weight, query = (state[name].shape for name in _ITEM_ARRAYS)
        return gain == score == query and weight in (query, (0,))

    def absorb(self, state: State) -> None:
        gain, score, weight, query = (state[name] for name in _ITEM_ARRAYS)
        super().absorb(state | {"rows": state["rows"] - len(query)})
        if len(query):
            self.absorbed.append(Rows(gain, score, weight if len(weight) else None, group=query))
