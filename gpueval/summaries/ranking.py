"""The summary of scores: each column's scores in order, with their positive and negative mass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.ordered import Mass, Ordered
from gpueval.backends.portable.ranking import end_to_end
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.reading import Reading

Columns = int | slice
_FEWEST_TOGETHER = 32  # columns. Fewer are so long that each is as quick to rank alone.


class Ranking:
    """The scores of each column in order, made when they are first asked for.

    `rows(j)` gives column j's scores, with their labels, weights and groups. With `n_groups`, every column is ranked
    within each group, and results have a first axis of groups.

    Given the `length` of a column, short ones are sorted together. Then `rows` also takes a slice of the columns, and
    gives either a matrix or, where their lengths differ, what `end_to_end` makes of one.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Callable[[Columns], Rows],
        task: Task,
        classes: Sequence[Any],
        *,
        integer_mass: bool = False,
        n_groups: int | None = None,
        length: int | None = None,
    ) -> None:
        self.backend, self.rows, self.task, self.classes = backend, rows, task, classes
        self.integer_mass, self.n_groups, self.length = integer_mass, n_groups, length
        self.ignored: int | None = None  # a class that averages leave out

    def order(self, rows: Rows) -> Ordered:
        """The ranking of rows that have one score each."""
        if self.n_groups is not None:
            return self.backend.rank_groups(rows, self.n_groups)
        ungrouped = rows if rows.group is None else rows._replace(group=None)
        return self.backend.rank(ungrouped, integer_mass=self.integer_mass)

    @once
    def only(self) -> Ordered:
        """The one column of a binary task."""
        return self.order(self.rows(0))

    @once
    def columns(self) -> list[Ordered]:
        """Each column by itself, as curves need."""
        if self.task.columns == 1:
            return [self.only]
        return self.backend.each(lambda j: self.order(self.rows(j)), range(self.task.columns))

    @once
    def _batches(self) -> list[tuple[int, Ordered]] | None:
        """Runs of columns, each with its width, as the segments of one ranking. None if columns are ranked apart."""
        backend, columns = self.backend, self.task.columns
        if columns == 1 or not self.length or (most := backend.sort_values // self.length) < _FEWEST_TOGETHER:
            return None

        def ranked(start: int) -> tuple[int, Ordered]:
            width = min(most, columns - start)
            rows, n_groups = self.rows(slice(start, start + width)), self.n_groups
            if rows.y_pred.ndim == 1:
                return width, backend.rank_groups(rows, (n_groups or 1) * width)
            return width, backend.rank_groups(rows if n_groups else rows._replace(group=None), n_groups or 1)

        return backend.each(ranked, range(0, columns, most))

    @once
    def pooled(self) -> Ordered:
        """Every column's scores in one ranking."""
        columns = self.task.columns
        if columns == 1 or not self.length:
            return self.order(joined(self.backend, [self.rows(j) for j in range(columns)]))
        rows = self.rows(slice(0, columns))
        rows = rows if rows.y_pred.ndim == 1 else end_to_end(self.backend, rows, segments=self.n_groups is not None)
        return self.order(rows if self.n_groups is None else rows._replace(group=rows.group // columns))

    @once
    def within_groups(self) -> Ordered:
        """The one column of a binary task, ranked within each of the groups that came with the rows."""
        rows = self.rows(0)
        if self.n_groups is not None or (rows.group is None and rows.y_true.shape[0]):
            raise ValueError("The group AUC needs groups=, and cannot itself be broken down by group.")
        if rows.group is None:
            return self.backend.rank_groups(rows, 1)
        least, greatest = self.backend.extent(rows.group)
        if least >= 0 and greatest < rows.group.shape[0]:  # the ids can number the segments, of which some are empty
            return self.backend.rank_groups(rows, greatest + 1)
        codes, keys = self.backend.factorize(rows.group)
        return self.backend.rank_groups(rows._replace(group=codes), keys.shape[0])

    def each(self, formula: Callable[[Ordered], Mass]) -> np.ndarray:
        """A formula of every column, along the last axis."""
        if self._batches is None:
            return np.moveaxis(np.array(self.backend.each(formula, self.columns)), 0, -1)
        leading = () if self.n_groups is None else (self.n_groups,)
        parts = self.backend.each(lambda batch: formula(batch[1]).reshape(*leading, batch[0]), self._batches)
        return np.concatenate(parts, axis=-1)

    def _class_cells(self) -> tuple[Array, Array]:
        """The place of each row of "pairs" in `class_mass`, and its weight."""
        rows, xp = self.rows(0), self.backend.xp
        cell = (
            rows.y_true if self.n_groups is None or rows.group is None else rows.group * self.task.width + rows.y_true
        )
        return xp.astype(cell, xp.int64, copy=False), rows.weight

    def class_mass(self) -> np.ndarray:
        """From a ranking of "pairs": the mass of each class, along the last axis."""
        shape = (self.task.width,) if self.n_groups is None else (self.n_groups, self.task.width)
        cell, weight = self._class_cells()
        mass = self.backend.to_host(self.backend.bincount(cell, math.prod(shape), weight))
        return mass.astype(np.float64).reshape(shape)

    def against_rest(self, class_mass: np.ndarray | None = None) -> "Ranking":
        """From a ranking of "pairs": that of each class against the rest. Weights are divided by any `class_mass`."""
        cell, weight = self._class_cells()
        if class_mass is not None:
            own_class = self.backend.take(self.backend.asarray(class_mass.ravel()), cell)
            weight = (1.0 if weight is None else weight) / own_class

        def rows(columns: Columns) -> Rows:
            found = self.rows(columns)
            return found._replace(y_true=_labels_for(found.y_true, columns), weight=weight)

        return Ranking(self.backend, rows, self.task, self.classes, n_groups=self.n_groups, length=self.length)


def _labels_for(codes: Array, columns: Columns) -> Array:
    """Class codes as the labels of one column, or of a matrix that begins with the first of several."""
    if isinstance(columns, int):
        return codes == columns
    return codes - columns.start if columns.start else codes


def column_of(rows: Rows, columns: Columns, *, codes: bool = False) -> Rows:
    """One or several of the rows' columns. Class codes become those columns' labels, unless `codes` are wanted."""
    label, score, weight = rows[:3]
    if score.ndim == 1:
        return rows
    label = label[:, columns] if label.ndim > 1 else label if codes else _labels_for(label, columns)
    if weight is not None and weight.ndim > 1:
        weight = weight[:, columns if weight.shape[1] > 1 else 0]
    return rows._replace(y_true=label, y_pred=score[:, columns], weight=weight)


def joined(backend: Backend, pieces: Sequence[Rows]) -> Rows:
    """Pieces with the same columns and at most one weight a row, from the host or the backend, end to end."""
    xp = backend.xp
    pieces = [piece._replace(**_moved(backend, piece)) for piece in pieces]
    if len(pieces) == 1:
        return pieces[0]
    if not pieces:
        none = xp.zeros(0, dtype=xp.float64, device=backend.device)
        return Rows(xp.astype(none, xp.bool), none)
    labels, scores, weights, _, groups = list(zip(*pieces, strict=True))[:5]
    if any(score.dtype != scores[0].dtype for score in scores):
        scores = tuple(backend.ops.wide(backend.widen_half(score)) for score in scores)
    weight = None
    if any(weight is not None for weight in weights):
        weight = xp.concat(
            [
                xp.ones(score.shape[0], dtype=xp.float64, device=backend.device) if weight is None else weight
                for score, weight in zip(scores, weights, strict=True)
            ]
        )
    group = None if groups[0] is None else xp.concat(groups)
    return Rows(xp.concat(labels), xp.concat(scores), weight, group=group, names=pieces[0].names)


def _moved(backend: Backend, piece: Rows) -> dict[str, Array]:
    fields = ("y_true", "y_pred", "weight", "group")
    return {name: backend.asarray(x) for name in fields if isinstance(x := getattr(piece, name), np.ndarray)}


@dataclass(frozen=True)
class RankingRecipe:
    """A row program that gives (label, score), and the weight and the group where there are any.

    What is ranked is the `source`: "scores"; "pairs", the same with each row's class code or target as its label;
    or, in a regression, "errors" or "targets", which are all labelled positive.
    """

    task: Task
    source: str = "scores"

    def label_and_score(self, xp: Any, reading: Reading) -> tuple[Array, Array]:
        if self.source in ("errors", "targets"):
            value = xp.abs(reading.error) if self.source == "errors" else reading.y_true
            return value == value, value
        if self.task.kind == "regression":
            return reading.y_true, reading.y_pred
        if self.task.kind != "multiclass":
            return xp.astype(reading.label, xp.bool), reading.score
        return reading.label, reading.ranked_score

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        reading = Reading(xp, rows, self.task)
        label, score = self.label_and_score(xp, reading)
        weight = reading.weight if reading.cells is None else reading.weight_for(score)
        group = None if rows.group is None else xp.astype(rows.group, xp.int64)
        return tuple(values for values in (label, score, weight, group) if values is not None)

    def as_rows(self, values: Sequence[Array], *, grouped: bool) -> Rows:
        """The program's output, with its parts named."""
        label, score, *rest = values
        group = rest.pop() if grouped else None
        return Rows(label, score, rest[0] if rest else None, group=group)


def ranking_of(
    backend: Backend, rows: Rows, task: Task, classes: Sequence[Any], source: str, n_groups: int | None = None
) -> Ranking:
    """The ranking of rows that are all at hand; with `n_groups`, one within each of their groups."""
    softmax = task.from_logits and task.kind == "multiclass"
    # Scores that are ranked as they are get checked by the sort. One-vs-one replaces weights, so it checks them here.
    if softmax or not (source == "scores" or (source == "pairs" and task.kind != "regression" and rows.weight is None)):
        recipe = RankingRecipe(task, source)
        rows = recipe.as_rows(backend.map(recipe, rows), grouped=rows.group is not None)
    elif rows.y_true.ndim < rows.y_pred.ndim:  # a narrow code could not hold its distance from every column
        rows = rows._replace(y_true=backend.xp.astype(rows.y_true, backend.xp.int64, copy=False))

    def columns(wanted: Columns) -> Rows:
        return column_of(rows, wanted, codes=source == "pairs")

    return Ranking(backend, columns, task, classes, n_groups=n_groups, length=rows.y_true.shape[0])


def mean_over_row_rankings(backend: Backend, rows: Rows, task: Task, formula: Callable[[Ordered], Mass]) -> float:
    """The mean over multilabel rows of a formula of the ranking of each row's own scores."""
    label, score, *weight = backend.map(RankingRecipe(task), rows)
    values = formula(backend.rank_groups(Rows(label.T, score.T), 1))
    counted = ~np.isnan(values) * (backend.to_host(weight[0]) if weight else 1.0)
    return np.sum(np.where(counted > 0, values * counted, 0.0)) / np.sum(counted)
