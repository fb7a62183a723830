"""Batches added into a `Ranking`."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.backends.numpy.sorting import distinct
from gpueval.backends.portable.accumulators import Log, over_capacity
from gpueval.backends.portable.ranking import end_to_end
from gpueval.backends.rows import Commit, Program
from gpueval.inputs.labels import renumber
from gpueval.inputs.task import Task
from gpueval.summaries.changes import Changes
from gpueval.summaries.histogram import GridRecipe, Histogram, grid_edges
from gpueval.summaries.ranking import Columns, Ranking, RankingRecipe, column_of, joined
from gpueval.summaries.table_stream import State, TableStream
from gpueval.summaries.ties import merged_ties, sorted_by_label

_FIRST_LOOK = 1 << 19  # scores kept before ties are looked for
_SAMPLE = 1 << 13
_LEAST_SAVING = 6  # a merged run of ties takes about this many times the room of a logged row
_MOST_HALF_COLUMNS = 512  # a histogram of 16-bit scores takes 1 MB a column


class _Counted(NamedTuple):
    """A histogram that is being filled, and the score of each of its bins."""

    recipe: Histogram
    stream: TableStream
    scores: np.ndarray


class _Edges(dict[Hashable, Array]):
    """A grid's edges in each place. Streams share them, so that a window uploads them once."""


_GRIDS: WeakValueDictionary[tuple[Task, int], _Edges] = WeakValueDictionary()


def _edges_by_place(task: Task, bins: int) -> _Edges:
    return _GRIDS.get((task, bins)) or _GRIDS.setdefault((task, bins), _Edges({HOST.place: grid_edges(task, bins)}))


def _length(pieces: Sequence[Rows]) -> int:
    return sum(piece.y_pred.shape[0] for piece in pieces)


def _one_a_row(xp: Any, rows: Rows) -> tuple[list[Array], None]:
    return [], None


def _by_column_on_host(backend: Backend, x: Array) -> Array:
    """A matrix is transposed on its device, in one step, so that each of its columns is contiguous on the host."""
    return None if x is None else backend.to_host(x.T).T if x.ndim == 2 else backend.to_host(x)


def _held_end_to_end(held: list[list[Rows]], keys: np.ndarray | None) -> Rows:
    """What `end_to_end` makes of a matrix, for columns that are each a list of pieces on the host."""
    rows = joined(HOST, [piece for column in held for piece in column])
    segment = np.arange(len(held)).repeat([*map(_length, held)])
    return rows._replace(group=segment if keys is None else keys.searchsorted(rows.group) * len(held) + segment)


def state_of_columns(columns: list[list[Rows]], count: int) -> State:
    """Each column's host pieces, which stand for `count` rows, end to end. `weight` and `group` may be empty."""
    rows = joined(HOST, [piece for column in columns for piece in column])
    state = {
        "label": np.array(rows.y_true),
        "score": np.array(rows.y_pred),
        "weight": np.empty(0) if rows.weight is None else np.array(rows.weight),
        "group": np.empty(0, np.int64) if rows.group is None else np.array(rows.group),
    }
    return state | {"rows": np.array(count), "sizes": np.array([*map(_length, columns)])}


class ScoreStream:
    """Keeps every score in a log, and holds down the memory that tied scores take.

    On the host, each time the logged rows double, their ties are merged into weighted rows if that saves room. A GPU
    must not be waited for, so there 16-bit scores are counted in a histogram, and other ties are merged by `export`.
    """

    def __init__(
        self, recipe: RankingRecipe, bins: int | None, capacity: int | None, changes: Changes, one_batch: bool = False
    ) -> None:
        self.recipe, self.task, self.bins, self.capacity = recipe, recipe.task, bins, capacity
        self.changes, self.one_batch = changes, one_batch
        self._program = GridRecipe(recipe.task, bins=bins) if bins else recipe
        self.backend: Backend = HOST  # where the ranking will be sorted
        self.edges = _edges_by_place(self.task, bins) if bins else {}
        self.logs: dict[Hashable, Log] = {}
        self.histograms: dict[Hashable, _Counted] = {}
        self.grouped = False
        self.clear()

    def clear(self) -> None:
        self._clear_logs()
        for counted in self.histograms.values():
            counted.stream.clear()
        self.rows = 0  # how many rows those in `held` stand for
        self.held: list[list[Rows]] = [[] for _ in range(self.task.columns)]  # host pieces of each column
        self.held_size = 0  # the mean length of a column in `held`
        self.first_look = self.next_look = max(_FIRST_LOOK // self.task.columns, 2 * _SAMPLE)

    def _clear_logs(self) -> None:
        for log in self.logs.values():
            with log.backend:
                log.clear()

    def program(self, hard: bool) -> Program:
        return self._program

    def stage(self, backend: Backend, rows: Rows, hard: bool = False) -> Commit:
        if backend.place != HOST.place:
            self.backend = backend
        if self.bins:
            if backend.place not in self.edges:
                self.edges[backend.place] = backend.asarray(self.edges[HOST.place])
            rows = rows._replace(table=self.edges[backend.place])
        if rows.group is None and (histogram := self._histogram(backend, rows)):
            return histogram.stage(backend, rows)
        kind = (backend.place, rows.y_pred.dtype, rows.weight is None, rows.cells is None, rows.group is None)
        log = self.logs.get(kind) or self.logs.setdefault(kind, backend.log(self.capacity))
        if not (backend.defers or self.capacity) and log.size + self.held_size > self.next_look:
            self._merge_ties()
        if self.capacity and not backend.defers:
            self._require_room(backend, rows, self.capacity)
        self.grouped = rows.group is not None
        return log.stage(self._program, rows)

    def _require_room(self, backend: Backend, rows: Rows, capacity: int) -> None:
        """Batches of different dtypes or weighting have a log each, and the capacity is for all of them together."""
        room = capacity - sum(log.size for log in self.logs.values() if not log.backend.defers)
        if math.prod(rows.shape) > room:
            present = backend.totals(())
            present.stage(_one_a_row, rows)()
            if present.read()[1] > room:
                raise over_capacity(capacity)

    def _histogram(self, backend: Backend, rows: Rows) -> TableStream | None:
        """The histogram that this batch goes into; None if it is to be logged."""
        if self.one_batch and math.prod(rows.shape) < (self.bins or 1 << 16):
            return None
        if self.bins:
            key, scores, place = None, self.edges[HOST.place], None
        elif (half := backend.half_bins(rows.y_pred)) and self._ranks_input():
            key, (scores, place) = rows.y_pred.dtype, half
        else:
            return None
        if key not in self.histograms:
            recipe = Histogram(self.task, len(scores), place)
            self.histograms[key] = _Counted(recipe, TableStream(recipe, None, self.changes), scores)
        return self.histograms[key].stream

    def _ranks_input(self) -> bool:
        """Are the scores ranked as they were passed, and in few enough columns for a histogram?"""
        softmax = self.task.kind == "multiclass" and self.task.from_logits
        return self.recipe.source == "scores" and not softmax and self.task.columns <= _MOST_HALF_COLUMNS

    def _logged(self) -> list[Rows]:
        """Each log's rows, on the backend that will sort them."""
        logged = []
        for log in self.logs.values():
            with log.backend as backend:
                if values := log.read():
                    if backend.place != self.backend.place:
                        between_gpus = backend.defers and self.backend.defers
                        values = tuple(map(self.backend.asarray if between_gpus else backend.to_host, values))
                    logged.append(self.recipe.as_rows(values, grouped=self.grouped))
        if self.capacity and _length(logged) + (0 if self.bins else self._counted()) > self.capacity:
            raise over_capacity(self.capacity)
        return logged

    def _counted(self) -> int:
        return sum(counted.stream.count() for counted in self.histograms.values())

    def _column(self, logged: list[Rows], columns: Columns) -> list[Rows]:
        return [column_of(rows, columns, codes=self.recipe.source == "pairs") for rows in logged]

    def _merge_ties(self) -> None:
        """Replace the rows by one weighted row per distinct (group, score, label), if that saves room."""
        logged = self._logged()
        rows = _length(logged)
        self.next_look = max(self.next_look, 2 * (rows + self.held_size))
        if self.recipe.source == "pairs" or not rows + self.held_size:
            return
        merged, room = [], 0
        with self.backend as backend:
            if not self._looks_tied(self._column(logged, 0) + self.held[0]):
                return
            for j, held in enumerate(self.held):
                pieces = self._column(logged, j) + held
                room += sum(piece.y_true.shape[0] * (1 if piece.weight is None else _LEAST_SAVING) for piece in pieces)
                weighted = [piece for piece in pieces if piece.weight is not None]
                if plain := [piece for piece in pieces if piece.weight is None]:  # apart, for their quicker sort
                    weighted.append(self._distinct(joined(backend, plain)))
                merged.append(self._distinct(joined(backend, weighted)))
        size = _length(merged)
        if size * _LEAST_SAVING <= room:
            with self.changes:
                self.held = [[piece] if len(piece.y_true) else [] for piece in merged]
                self.rows, self.held_size = self.rows + rows, size // len(merged)
                self.next_look = max(self.first_look, 4 * self.held_size)
                self._clear_logs()

    def _looks_tied(self, pieces: list[Rows]) -> bool:
        """Does a sample of the scores repeat itself so often that merging ties is likely to save room?"""
        backend, size = self.backend, _length(pieces)
        step = max(size // _SAMPLE, 1)
        sample = joined(backend, [Rows(piece.y_true[::step], piece.y_pred[::step]) for piece in pieces]).y_pred
        if not size or backend.kind(sample) != "f":  # merged scores are float64, which cannot hold every integer
            return False
        repeats = sample.shape[0] - backend.factorize(sample)[1].shape[0]
        return repeats >= sample.shape[0] * min(0.5, 2 * sample.shape[0] / size)

    def _distinct(self, rows: Rows) -> Rows:
        """One weighted row for each tie, on the host."""
        backend, pieces = self.backend, []
        for label, own in sorted_by_label(backend, rows).items():
            ties = merged_ties(backend, own)
            score, mass = backend.to_host(ties.y_pred).astype(np.float64), backend.to_host(ties.weight)
            group = None if ties.group is None else backend.to_host(ties.group)
            pieces.append(Rows(np.full(len(score), label), score, mass, group=group))
        return joined(HOST, pieces)

    def _on_host(self) -> list[list[Rows]]:
        """Each column's pieces that are in no log: the merged and absorbed rows, and the histograms' bins."""
        pieces = [list(held) for held in self.held]
        for recipe, stream, scores in self.histograms.values():
            for column, piece in zip(pieces, recipe.pieces(stream.table(), scores), strict=True):
                column += [piece] if len(piece.y_true) else []
        return pieces

    def count(self) -> int:
        return self.rows + self._counted() + _length(self._logged())

    def group_keys(self) -> np.ndarray:
        groups = [rows.group for rows in self._logged()] + [piece.group for held in self.held for piece in held]
        with self.backend as backend:
            keys = [backend.to_host(backend.factorize(backend.asarray(g))[1]) for g in groups if g is not None]
        return keys[0] if len(keys) == 1 else distinct(*keys)

    def ranking(self, classes: Sequence[Any], integer_mass: bool, keys: np.ndarray | None = None) -> Ranking:
        """The ranking of all rows; or one within each group of `keys`, which ascend and include `group_keys()`."""
        backend, logged, on_host = self.backend, self._logged(), self._on_host()

        def coded(rows: Rows) -> Rows:
            """The rows with their groups numbered as in `keys`."""
            if keys is None or rows.group is None:
                return rows
            codes, found = backend.factorize(rows.group)
            return rows._replace(group=renumber(backend, codes, keys.searchsorted(backend.to_host(found))))

        def rows(columns: Columns) -> Rows:
            pieces = self._column(logged, columns)
            if isinstance(columns, int):
                return coded(joined(backend, pieces + on_host[columns]))
            held = on_host[columns]
            if self.recipe.source == "pairs" and any(held):  # none of its rows is ever merged, so the columns line up
                whole = [joined(HOST, column) for column in held]
                pieces.append(whole[0]._replace(y_pred=np.stack([column.y_pred for column in whole], axis=1)))
            if self.recipe.source == "pairs" or (len(pieces) == 1 and not any(held)):
                return coded(joined(backend, pieces))
            pieces = [joined(backend, [piece._replace(group=None) if keys is None else piece]) for piece in pieces]
            flat = [end_to_end(backend, coded(piece)) for piece in pieces]
            return joined(backend, [*flat, _held_end_to_end(held, keys)] if any(held) else flat)

        n_groups, length = None if keys is None else len(keys), _length(logged) + max(map(_length, on_host))
        return Ranking(backend, rows, self.task, classes, integer_mass=integer_mass, n_groups=n_groups, length=length)

    def export(self) -> State:
        if not self.capacity:
            self._merge_ties()
        logged, on_host = self._logged(), self._on_host()
        with self.backend as backend:
            logged = [Rows(*(_by_column_on_host(backend, x) for x in rows[:5])) for rows in logged]
        return state_of_columns([self._column(logged, j) + held for j, held in enumerate(on_host)], self.count())

    def fits(self, state: State) -> bool:
        if state.keys() != {"rows", "sizes", "label", "score", "weight", "group"}:
            return False
        full = (int(state["sizes"].sum()),)
        return (
            state["sizes"].shape == (self.task.columns,)
            and state["label"].shape == state["score"].shape == full
            and {state["weight"].shape, state["group"].shape} <= {(0,), full}
        )

    def absorb(self, state: State) -> None:
        self.rows += int(state["rows"])
        stops = state["sizes"].cumsum()
        for held, start, stop in zip(self.held, stops - state["sizes"], stops, strict=True):
            label, score, weight, group = (
                state[name][start:stop] if state[name].size else None for name in ("label", "score", "weight", "group")
            )
            if stop > start:
                held.append(Rows(label, score, weight, group=group))
        self.held_size += -(-int(stops[-1]) // len(stops))
        if not self.capacity and self.held_size > self.next_look:
            self._merge_ties()
