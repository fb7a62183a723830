"""The summaries of rows that are all at hand: each request is one pass over them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.backends.ordered import Mass, Ordered
from gpueval.backends.portable.blocks import presence
from gpueval.inputs.arrays import is_sparse, no_rows, with_absent_rows
from gpueval.inputs.classes import FEW_CLASSES, like_y_true
from gpueval.inputs.decoding import as_given
from gpueval.inputs.labels import Encoded
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.summaries import sparse
from gpueval.summaries.by_group import ByGroup
from gpueval.summaries.confusion import Agreement, Confusion, ConfusionRecipe, Counts
from gpueval.summaries.counts import CalibrationBins, CountRecipe
from gpueval.summaries.moments import Moment, MomentsRecipe, Term
from gpueval.summaries.plan import Formula, Plan, Planned, TableRecipe
from gpueval.summaries.ranking import Ranking, mean_over_row_rankings, ranking_of
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

_CELLS_IN_CACHE = 1 << 14  # a larger matrix is slower to count than tallies are
_confusion_recipe = lru_cache(maxsize=64)(ConfusionRecipe)
_agreement = lru_cache(maxsize=64)(Agreement)


def _checked_scale(xp: Any, reading: Reading) -> Array:
    return xp.wide(xp.pick(reading.scaled, reading.label))


def _about(xp: Any, reading: Reading, centre: float, function: Callable[..., Array], *arguments: Any) -> Array:
    return function(xp, reading.y_true, centre + xp.zeros_like(reading.y_true), *arguments)


@dataclass(frozen=True)
class _RowCounts:
    task: Task
    chosen: tuple[bool, ...] | None

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        counts = Reading(xp, rows, self.task).row_counts(self.chosen)
        return counts if rows.weight is None else tuple(mass * rows.weight for mass in counts)


class InMemory(Summaries):
    def __init__(self, predictions: Predictions) -> None:
        self.predictions = predictions
        self.confusions: dict[bool, Confusion] = {}
        self.backend, self.task, self.classes, self.rows = predictions[:4]

    def _table(self, recipe: TableRecipe) -> np.ndarray:
        rows = self.rows if self.rows.group is None else self.rows._replace(group=None)
        return sparse.table(recipe, rows) if is_sparse(rows.y_true) else recipe.count(self.backend, rows)

    def confusion(self, matrix: bool = False) -> Confusion:
        if matrix not in self.confusions:
            task, weight, classes = self.task, self.rows.weight, self.classes
            small = task.width**2 <= min(max(self.rows.y_true.shape[0] // 8, FEW_CLASSES**2), _CELLS_IN_CACHE)
            recipe = _confusion_recipe(task, matrix or small)
            table = self.counts(recipe)
            if self.predictions.is_range:
                table, codes = recipe.occurring(table)
                classes = like_y_true(self.backend, self.rows.y_true, (codes + task.first).tolist())
            self.confusions[matrix] = recipe.summary(table, classes, weight is None or self.backend.kind(weight) != "f")
            self.confusions[matrix].all_occur = self.predictions.is_range
        return self.confusions[matrix]

    def right_and_wrong(self) -> tuple[Array, Array]:
        if not self.predictions.is_range:
            return super().right_and_wrong()
        right, wrong = self.counts(_agreement(self.task))  # which spares telling the classes apart
        return right, wrong

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        table = self._table(recipe)
        if self.rows.weight is not None and not np.count_nonzero(table):
            raise no_rows()
        return table

    def moments(self, *terms: Term) -> list[Moment]:
        recipe = MomentsRecipe(self.task, terms)
        moments = recipe.summary(self._table(recipe))
        if not moments[0].rows.item(0):
            raise no_rows()
        return moments

    def ranking(self, source: str = "scores", n_groups: int | None = None) -> Ranking:
        task = self.task
        if task.kind == "multiclass" and not (task.from_logits or task.raw_scores):
            self.moments(Term(_checked_scale))  # the sort checks only for NaN
        else:
            self._require_weight()
        return ranking_of(self.backend, self.rows, task, self.classes, source, n_groups)

    def _require_weight(self) -> None:
        if self.rows.weight is not None and self.backend.extent(self.rows.weight) == (0, 0):
            raise no_rows()

    def sum_about(self, centre: Mass, function: Callable[..., Array], *arguments: Any) -> np.ndarray:
        return self.moments(Term(_about, (float(centre), function, *arguments)))[0].value

    def bins_between(self, edges: list[Mass]) -> np.ndarray:
        if self.task.from_logits:  # a sigmoid could round a score across its edge
            return super().bins_between(edges)
        return self.counts(CalibrationBins(self.task, len(edges) + 1, tuple(map(float, edges)) or None))

    def over_rows(self, formula: Callable[[Ordered], Mass]) -> float:
        self._require_weight()
        return mean_over_row_rankings(self.backend, self.rows, self.task, formula)

    def row_counts(self, chosen: tuple[bool, ...] | None) -> tuple[Any, Counts]:
        backend, rows = self.backend, self.rows
        self._require_weight()
        if is_sparse(rows.y_true):
            reading = sparse.SparseReading(rows)
            return np, Counts(*(reading.weight * mass for mass in reading.row_counts(chosen)))
        counts = backend.map(_RowCounts(self.task, chosen), rows)
        if counts[0].shape[0] < rows.shape[0]:
            present = presence(backend.ops, weight=rows.weight)
            counts = tuple(with_absent_rows(backend, mass, present, 0.0) for mass in counts)
        return backend.xp, Counts(*counts)

    def _present(self, predictions: Predictions) -> Predictions:
        """A resample gives the rows that it did not draw a weight of zero."""
        backend, weight = self.backend, self.rows.weight
        if weight is None:
            return predictions
        return predictions.subset(backend.nonzero(presence(backend.ops, weight=backend.widen_half(weight))))

    def each_group(self, formula: Formula) -> Any:
        if self.rows.group is None:
            return super().each_group(formula)
        codes, ids = self.backend.factorize(self.rows.group)
        grouped = self._present(self.predictions.with_keys({"groups": Encoded(codes, np.arange(ids.shape[0]))}))
        return InMemory(grouped).by_group(Plan(self.task, self.classes, [formula]), "groups").apply(formula)

    def of_rows(self, function: Callable[..., float]) -> float:
        return function(*as_given(self._present(self.predictions.with_keys({}))))

    def planned(self, plan: Plan) -> Planned:
        """The same, for several formulas that share their summaries: one pass for each of the plan's."""
        own: dict[str, Any] = {"each_group": self.each_group, "of_rows": self.of_rows}
        return Planned(plan, self._table, self.ranking, integer_mass=self.rows.weight is None, **own)

    def by_group(self, plan: Plan, key: str) -> ByGroup:
        """The plan's summaries in each group of one of the predictions' `keys`. No row may be absent."""
        backend, (codes, names) = self.backend, self.predictions.keys[key]
        rows, group = self.rows._replace(group=None), backend.xp.astype(codes, backend.xp.int64, copy=False)

        def table(recipe: TableRecipe) -> Any:
            if is_sparse(rows.y_true):
                return sparse.by_group(recipe, rows, group, len(names))
            cells = recipe.size if isinstance(recipe, CountRecipe) else self.task.width
            if backend.place != HOST.place or len(names) * cells > _CELLS_IN_CACHE:
                return recipe.by_group(backend, backend.map(recipe.per_row, rows), group, len(names))

            def of_block(xp: Any, block: Rows) -> Any:
                return recipe.by_group(backend, recipe.per_row(xp, block), block.group, len(names))

            parts = chain.from_iterable(backend.waves(of_block, rows._replace(group=group)))
            return reduce(lambda whole, part: whole.merged(recipe, part), parts)

        def ranked(source: str) -> Ranking:
            return ranking_of(backend, rows._replace(group=group), self.task, self.classes, source, len(names))

        def of_rows(function: Callable[..., float]) -> np.ndarray:
            order, stops = backend.argsort(group), backend.to_host(backend.bincount(group, len(names))).cumsum()
            ungrouped = self.predictions.with_keys({})
            parts = (ungrouped.subset(order[start:stop]) for start, stop in pairwise([0, *stops.tolist()]))
            return np.array([function(*as_given(part)) for part in parts])

        return ByGroup(plan, np.arange(len(names)), table, ranked, integer_mass=rows.weight is None, of_rows=of_rows)
