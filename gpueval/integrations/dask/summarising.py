"""What a worker does with a partition: read it as the client decided, and summarise it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.inputs.labels import renumber
from gpueval.inputs.predictions import Expected
from gpueval.integrations.dask.partitions import Partition
from gpueval.integrations.dask.survey import backend_of, places_among, weighted_rows
from gpueval.specs.models import Arguments, read_as
from gpueval.summaries.accumulation import Accumulation
from gpueval.summaries.plan import Plan
from gpueval.summaries.ranges.runs import Run, run_of
from gpueval.summaries.ranking import RankingRecipe, column_of
from gpueval.summaries.table_stream import State


class RunName(NamedTuple):
    source: str  # what is ranked
    key: str | None  # the argument whose groups it is ranked within
    column: int


@dataclass(frozen=True)
class Summariser:
    """For one model: the state of `plan`, and a sorted run for each column of `ranked` and each way of grouping."""

    argument: str
    labels: Any  # as the caller gave them
    plan: Plan
    keys: dict[str, np.ndarray]  # all the groups of "by" and of "groups", where those are given
    bins: int | None = None
    ranked: tuple[RankingRecipe, ...] = ()
    strides: tuple[int, int] = (1, 1)  # rows for each mark, in runs with no groups and with groups
    tables_by: str = "by"  # the argument whose groups the state of `plan` keeps apart

    def run_names(self) -> list[RunName]:
        columns = range(self.plan.task.columns)
        return [RunName(one.source, key, j) for one in self.ranked for key in (None, *self.keys) for j in columns]

    def __call__(self, partition: Partition) -> list[Any]:
        """The state, each run's marks, and then the runs."""
        accumulation, runs = Accumulation(self.plan, bins=self.bins), {name: Run([]) for name in self.run_names()}
        with backend_of(partition) as backend:
            if len(partition["y_true"]) and ((kept := weighted_rows(backend, partition)) is None or kept.shape[0]):
                rows, codes = self.read(backend, partition)
                accumulation.add(backend, rows._replace(group=codes.get(self.tables_by)), self.plan.task.hard)
                for recipe in self.ranked:
                    runs |= _runs(backend, recipe, rows, codes)
            marks = [run.marks(self.strides[name.key is not None]) for name, run in runs.items()]
            return [accumulation.export(), marks, *runs.values()]

    def read(self, backend: Backend, partition: Partition) -> tuple[Rows, dict[str, Any]]:
        task, classes = self.plan.task, list(self.plan.classes)
        listed = task.kind == "multiclass" or (task.kind == "binary" and classes != [0, 1])
        given = Arguments(
            partition["y_true"],
            {None: (self.argument, partition[self.argument])},
            pos_label=classes[1] if listed and task.kind == "binary" else None,
            labels=classes if listed else self.labels,
            sample_weight=partition.get("sample_weight"),
            **{name: partition[name] for name in self.keys},
        )
        expected = Expected(
            (task.kind,), "either" if task.kind == "multiclass" else "labels" if task.hard else "scores"
        )
        predictions = read_as(backend, expected, given)[None]
        codes = {}
        for name, (own_codes, own_keys) in predictions.keys.items():
            renumbered = renumber(backend, own_codes, places_among(self.keys[name], name, own_keys))
            codes[name] = backend.xp.astype(renumbered, backend.xp.int64, copy=False)
        return predictions.rows._replace(group=None), codes

    def merged(self, states: list[State]) -> State:
        return self.accumulated(states).export()

    def accumulated(self, states: list[State]) -> Accumulation:
        accumulation = Accumulation(self.plan, bins=self.bins)
        for state in states:
            accumulation.absorb(state)
        return accumulation


def _runs(backend: Backend, recipe: RankingRecipe, rows: Rows, codes: dict[str, Any]) -> dict[RunName, Run]:
    """The checks and the scores' arithmetic run where the rows are; the sort, like the shuffle, is on the host."""
    checked = recipe.as_rows([backend.to_host(x) for x in backend.map(recipe, rows)], grouped=False)
    groups = {None: None} | {key: backend.to_host(own) for key, own in codes.items()}
    return {
        RunName(recipe.source, key, j): run_of(column_of(checked, j)._replace(group=group))
        for key, group in groups.items()
        for j in range(recipe.task.columns)
    }
