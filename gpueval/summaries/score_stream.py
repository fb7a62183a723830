"""Batches added into a `Ranking`."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.backends.ordered import Segments
from gpueval.backends.portable.accumulators import Log
from gpueval.backends.rows import Commit
from gpueval.inputs.labels import renumber
from gpueval.summaries.histogram import GridRecipe, Histogram, grid_edges
from gpueval.summaries.ranking import Ranking, RankingRecipe, column_of, joined
from gpueval.summaries.table_stream import State, TableStream

_FIRST_LOOK = 1 << 19  # scores kept before ties are looked for
_SAMPLE = 1 << 13
_LEAST_SAVING = 6  # a merged run of ties takes about this many times the room of a logged row
_MOST_HALF_COLUMNS = 512  # a histogram of 16-bit scores takes 1 MB a column


class ScoreStream:
    """Scores are logged as they come. Heavy ties are merged into weighted rows each time their number doubles,
    except on a device that must not be waited for: there 16-bit scores go into a histogram, and ties merge on `export`.
    """

    def __init__(self, recipe: RankingRecipe, bins: int | None = None, capacity: int | None = None) -> None:
        self.recipe, self.task, self.bins, self.capacity = recipe, recipe.task, bins, capacity
        self.program = GridRecipe(recipe.task, bins=bins) if bins else recipe
        self.backend: Backend = HOST  # where the ranking will be sorted
        self.edges: dict[Hashable, Array] = {HOST.place: grid_edges(self.task, bins)} if bins else {}
        self.logs: dict[Hashable, Log] = {}
        self.histograms: dict[Hashable, tuple[TableStream, np.ndarray]] = {}
        self.grouped = False
        self.clear()

    def clear(self) -> None:
        self._clear_logs()
        for histogram, _ in self.histograms.values():
            histogram.clear()
        self.rows = 0  # those in `held`
        self.held: list[list[Rows]] = [[] for _ in range(self.task.columns)]  # host pieces of each column
        self.held_size = 0  # the mean length of a column in `held`
        self.first_look = self.next_look = max(_FIRST_LOOK // self.task.columns, 2 * _SAMPLE)

    def _clear_logs(self) -> None:
        for log in self.logs.values():
            with log.backend:
                log.clear()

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
        self.grouped = rows.group is not None
        return log.stage(self.program, rows)

    def _histogram(self, backend: Any, rows: Rows) -> TableStream | None:
        key = None if self.bins else str(rows.y_pred.dtype)
        if not (self.bins or (backend.defers and "float16" in str(key) and self._ranks_input())):
            return None
        if key not in self.histograms:
            scores = self.edges[HOST.place] if self.bins else backend.half_values(rows.y_pred)
            self.histograms[key] = TableStream(Histogram(self.task, self.bins)), scores
        return self.histograms[key][0]

    def _ranks_input(self) -> bool:
        softmax = self.task.kind == "multiclass" and self.task.from_logits
        return self.recipe.source == "scores" and not softmax and self.task.columns <= _MOST_HALF_COLUMNS

    def _logged(self) -> list[Rows]:
        """Each log's rows, on the backend that will sort them."""
        logged = []
        for log in self.logs.values():
            with log.backend as backend:
                if values := log.read():
                    if backend.place != self.backend.place:
                        values = tuple(backend.to_host(x) for x in values)
                    logged.append(self.recipe.as_rows(values, grouped=self.grouped))
        return logged

    def _column(self, logged: list[Rows], j: int) -> list[Rows]:
        return [column_of(rows, j, codes=self.recipe.source == "pairs") for rows in logged]

    def _merge_ties(self) -> None:
        """Replace the rows by one weighted row per distinct (group, score, label), if that saves room."""
        logged = self._logged()
        rows = sum(piece.y_true.shape[0] for piece in logged)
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
        size = sum(len(piece.y_true) for piece in merged)
        if size * _LEAST_SAVING <= room:
            self.held, self.held_size = [[piece] if len(piece.y_true) else [] for piece in merged], size // len(merged)
            self.rows, self.next_look = self.rows + rows, max(self.first_look, 4 * self.held_size)
            self._clear_logs()

    def _looks_tied(self, pieces: list[Rows]) -> bool:
        """Do as many in a sample coincide as would if merging were worth it?"""
        backend, size = self.backend, sum(piece.y_pred.shape[0] for piece in pieces)
        step = max(size // _SAMPLE, 1)
        sample = joined(backend, [Rows(piece.y_true[::step], piece.y_pred[::step]) for piece in pieces]).y_pred
        if not size or backend.kind(sample) != "f":  # merged scores are float64, which cannot hold every integer
            return False
        repeats = sample.shape[0] - backend.factorize(sample)[1].shape[0]
        return repeats >= sample.shape[0] * min(0.5, 2 * sample.shape[0] / size)

    def _distinct(self, rows: Rows) -> Rows:
        backend, group = self.backend, None
        if rows.group is None:
            table = backend.rank(rows).table()
            steps = table.steps(slice(0, table.score.shape[0] - 1))
        else:
            codes, keys = backend.factorize(rows.group)
            segments: Segments = backend.rank_groups(rows._replace(group=codes), keys.shape[0])
            steps, group = segments.steps, backend.to_host(backend.take(keys, segments.group))
        mass = backend.to_host(backend.xp.stack([steps.fp - steps.fp_before, steps.tp - steps.tp_before]))
        label, step = np.nonzero(mass > 0)
        score = backend.to_host(steps.score)[step]
        return Rows(label == 1, score, mass[label, step], group=None if group is None else group[step])

    def _pieces(self) -> list[list[Rows]]:
        logged = self._logged()
        with self.backend:
            pieces = [self._column(logged, j) + held for j, held in enumerate(self.held)]
        for histogram, scores in self.histograms.values():
            recipe: Any = histogram.recipe
            for column, piece in zip(pieces, recipe.pieces(histogram.table(), scores), strict=True):
                column.append(piece)
        return [[piece for piece in column if piece.y_true.shape[0]] for column in pieces]

    def count(self) -> int:
        counted = sum(histogram.count() for histogram, _ in self.histograms.values())
        return self.rows + counted + sum(rows.y_true.shape[0] for rows in self._logged())

    def group_keys(self) -> np.ndarray:
        groups = [rows.group for rows in self._logged()] + [piece.group for held in self.held for piece in held]
        with self.backend as backend:
            keys = [backend.to_host(backend.factorize(backend.asarray(g))[1]) for g in groups if g is not None]
        return keys[0] if len(keys) == 1 else np.unique(np.concatenate([np.empty(0, np.int64), *keys]))

    def ranking(self, classes: Sequence[Any], integer_mass: bool, keys: np.ndarray | None = None) -> Ranking:
        """The ranking of all rows; or one within each group of `keys`, which ascend and include `group_keys()`."""
        pieces, backend = self._pieces(), self.backend

        def column(j: int) -> Rows:
            rows = joined(backend, pieces[j])
            if keys is None or rows.group is None:
                return rows
            codes, found = backend.factorize(rows.group)
            return rows._replace(group=renumber(backend, codes, keys.searchsorted(backend.to_host(found))))

        n_groups = None if keys is None else len(keys)
        return Ranking(backend, column, self.task, classes, integer_mass=integer_mass, n_groups=n_groups)

    def export(self) -> State:
        """The columns end to end. `weight` and `group` are empty where no row has one."""
        if not self.capacity:
            self._merge_ties()
        pieces = self._pieces()
        sizes = np.array([sum(piece.y_true.shape[0] for piece in column) for column in pieces])
        with self.backend as backend:
            rows = joined(backend, [piece for column in pieces for piece in column])
            arrays = {
                "label": rows.y_true,
                "score": rows.y_pred,
                "weight": np.empty(0) if rows.weight is None else rows.weight,
                "group": np.empty(0, np.int64) if rows.group is None else rows.group,
            }
            state = {name: np.array(backend.to_host(array)) for name, array in arrays.items()}
        return state | {"rows": np.array(self.count()), "sizes": sizes}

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
