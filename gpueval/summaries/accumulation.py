"""Every summary of a plan, filled batch by batch and merged with others."""

import numpy as np

from gpueval.backends import HOST, Backend, Rows
from gpueval.backends.numpy.sorting import distinct
from gpueval.inputs.arrays import is_sparse
from gpueval.summaries.backlog import Backlog
from gpueval.summaries.by_group import ByGroup
from gpueval.summaries.changes import Changes, interrupted
from gpueval.summaries.moments import MomentsRecipe
from gpueval.summaries.plan import Plan, Planned, TableRecipe
from gpueval.summaries.query_stream import QueryStream
from gpueval.summaries.ranking import RankingRecipe
from gpueval.summaries.score_stream import ScoreStream
from gpueval.summaries.table_stream import State, TableStream


class Accumulation:
    """Rows' groups are any int64 ids. Give formulas `summaries()` inside `with accumulation.backend:`."""

    def __init__(
        self,
        plan: Plan,
        *,
        bins: int | None = None,
        capacity: int | None = None,
        ignored: int | None = None,
        one_batch: bool = False,
    ) -> None:
        """`one_batch` says that no more than one will be added, so that no table should be much larger than it is."""
        self.plan, self.bins, self.capacity, self.ignored, self.changes = plan, bins, capacity, ignored, Changes()
        self.backend: Backend = HOST  # of the latest batch, or of a device if any batch was on one
        self.tables: dict[str, TableStream] = {}
        self.scores: dict[str, ScoreStream] = {}
        for key, recipe in plan.recipes.items():
            if isinstance(recipe, RankingRecipe):
                self.scores[key] = ScoreStream(recipe, bins, capacity, self.changes, one_batch)
            elif plan.task.kind == "ranking" and key == "moments" and isinstance(recipe, MomentsRecipe):
                self.tables[key] = QueryStream(recipe, capacity, self.changes)
            else:
                self.tables[key] = TableStream(recipe, capacity, self.changes, one_batch)
        self.streams: dict[str, TableStream | ScoreStream] = {**self.tables, **self.scores}
        # Only adding rows shows that they exceed a capacity. Bins and queries take more than a program of the rows.
        may_wait = capacity is None and bins is None and plan.task.kind != "ranking" and not one_batch
        self.backlog = Backlog(self.streams.values()) if may_wait else None
        self.weighted = False
        self.grouped: bool | None = None  # unknown until there is a batch
        # A CUDA graph adds rows without running `add`, so what is known of them must outlast `clear`.
        self.replayed: tuple[bool, bool | None] = (False, None)

    def clear(self) -> None:
        for stream in self.streams.values():
            stream.clear()
        if self.backlog:
            self.backlog.clear()
        self.weighted, self.grouped = self.replayed

    def blank(self, one_batch: bool = False) -> "Accumulation":
        """An empty one of the same plan."""
        blank = Accumulation(
            self.plan, bins=self.bins, capacity=self.capacity, ignored=self.ignored, one_batch=one_batch
        )
        for key, stream in self.tables.items():
            blank.tables[key].programs = stream.programs
        return blank

    def add(self, backend: Backend, rows: Rows, hard: bool = False, supplied: dict[str, Rows] | None = None) -> None:
        """Add a batch, whose predictions are labels if `hard`. If it is refused, nothing has changed.

        `supplied` has the rows of any summaries that read other values than the predictions.
        """
        changes, backlog = self.changes, self.backlog
        if changes.unfinished:
            raise interrupted()
        if backlog and self.grouped is False and backend is self.backend and not supplied:
            if backlog.is_full:
                self._catch_up()
            if backlog.takes(rows, hard):
                return
        grouped = rows.group is not None
        if grouped and self.plan.task.kind == "ranking":
            grouped = rows.y_true.ndim > 1  # The groups of flat rows are their queries.
        if grouped is not self.grouped:
            self.require_alike(grouped)
        commits, sparse = [], hard and is_sparse(rows.y_true)
        for key, stream in self.streams.items():
            if supplied and key in supplied:
                commits.append(stream.stage(backend, supplied[key]))
            else:
                commits.append(self.tables[key].stage_sparse(rows) if sparse else stream.stage(backend, rows, hard))
        changes.unfinished = 1  # as `with changes` would, but sooner
        for commit in commits:
            commit()
        self.grouped = grouped
        if rows.weight is not None:
            self.weighted = True
        if (self.weighted or grouped) and backend.is_capturing():
            self.replayed = (self.weighted, grouped)
        if backend.place != HOST.place or self.backend.place == HOST.place:
            self.backend = backend
        changes.unfinished = 0

    def _catch_up(self) -> None:
        """Add the batches that wait. Whatever reads the streams calls this first."""
        if self.backlog and self.backlog.batches:
            rows, hard = self.backlog.joined()
            commits = [stream.stage(HOST, rows, hard) for stream in self.streams.values()]
            with self.changes:
                for commit in commits:
                    commit()
                self.backlog.clear()

    def sort_on(self, backend: Backend) -> None:
        """Rank absorbed rows on `backend`."""
        self.backend = backend
        for stream in self.streams.values():
            if isinstance(stream, (ScoreStream, QueryStream)):
                stream.backend = backend

    def require_alike(self, grouped: bool) -> None:
        if self.grouped is not None and grouped != self.grouped:
            raise ValueError("groups must be given for all rows or for none.")

    def count(self) -> int:
        self._catch_up()
        return max(stream.count() for stream in self.streams.values())

    def group_keys(self) -> np.ndarray:
        """The ascending ids of the groups that have rows."""
        keys = [stream.group_keys() for stream in self.streams.values()]
        return keys[0] if all(np.array_equal(keys[0], other) for other in keys) else distinct(*keys)

    def _stream_of(self, recipe: TableRecipe) -> TableStream:
        return next(stream for stream in self.tables.values() if stream.recipe == recipe)

    def summaries(self) -> Planned:
        """Those of all rows. They last until the next change."""
        self._catch_up()
        return Planned(
            self.plan,
            lambda recipe: self._stream_of(recipe).table(),
            lambda key: self.scores[key].ranking(self.plan.classes, not self.weighted),
            integer_mass=not self.weighted,
            ignored=self.ignored,
            each_group=lambda formula: self.by_group(self.group_keys()).apply(formula),
        )

    def by_group(self, ids: np.ndarray) -> ByGroup:
        """Those of each group in `ids`, which ascend and include `group_keys()`."""
        return ByGroup(
            self.plan,
            ids,
            lambda recipe: self._stream_of(recipe).by_group(),
            lambda key: self.scores[key].ranking(self.plan.classes, not self.weighted, ids),
            integer_mass=not self.weighted,
            ignored=self.ignored,
        )

    def export(self) -> State:
        """Everything, as new NumPy arrays. Those whose name ends in ".group" or ".query" hold group ids."""
        self._catch_up()
        state = {"weighted": np.array(self.weighted)}
        for key, stream in self.streams.items():
            state |= {f"{key}.{name}": array for name, array in stream.export().items()}
        return state

    def _parts(self, state: State) -> dict[str, State]:
        return {
            key: {name.partition(".")[2]: array for name, array in state.items() if name.partition(".")[0] == key}
            for key in self.streams
        }

    def fits(self, state: State) -> bool:
        """Does `state` have this plan's arrays, in their shapes?"""
        return "weighted" in state and all(self.streams[key].fits(part) for key, part in self._parts(state).items())

    def absorb(self, state: State) -> None:
        """Add what another accumulation of the same plan exported. The arrays are kept, but never written to."""
        parts = self._parts(state)
        if not any(part["rows"] for part in parts.values()):
            return
        grouped = any(part["group"].size for part in parts.values())
        self.require_alike(grouped)
        for key, part in parts.items():
            self.streams[key].absorb(part)
        self.weighted, self.grouped = self.weighted or bool(state["weighted"]), grouped

    @property
    def has_small_tables_alone(self) -> bool:
        is_small = (type(stream) is TableStream and not stream.keeps_cells for stream in self.streams.values())
        return not self.grouped and all(is_small)

    def absorb_tables(self, others: list["Accumulation"]) -> None:
        """As `absorb`, at once, for some that have small tables alone and will get no more batches."""
        for key, stream in self.tables.items():
            stream.absorb_finished([other.tables[key] for other in others])
        has_weights = any(x.weighted and any(one.finished[1] for one in x.tables.values()) for x in others)
        self.weighted, self.grouped = self.weighted or has_weights, False
