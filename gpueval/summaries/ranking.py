"""The summary of scores: each column's scores in order, with their positive and negative mass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import Array, Backend, Rows
from gpueval.backends.ordered import Ordered
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.reading import Reading


class Ranking:
    """`rows(j)` gives column j's scores, with their labels, weights and groups. Each column is sorted at most once.

    With `n_groups`, every column is ranked within each group, and results have a first axis of groups.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Callable[[int], Rows],
        task: Task,
        classes: Sequence[Any],
        *,
        integer_mass: bool = False,
        n_groups: int | None = None,
    ) -> None:
        self.backend, self.rows, self.task, self.classes = backend, rows, task, classes
        self.integer_mass, self.n_groups = integer_mass, n_groups
        self.ignored: int | None = None  # a class that averages leave out

    def order(self, rows: Rows) -> Ordered:
        if self.n_groups is not None:
            return self.backend.rank_groups(rows, self.n_groups)
        return self.backend.rank(rows._replace(group=None), integer_mass=self.integer_mass)

    @once
    def only(self) -> Ordered:
        """The one column of a binary task."""
        return self.order(self.rows(0))

    @once
    def columns(self) -> list[Ordered]:
        if self.task.columns == 1:
            return [self.only]
        return self.backend.each(lambda j: self.order(self.rows(j)), range(self.task.columns))

    @once
    def pooled(self) -> Ordered:
        """Every column's scores in one ranking."""
        return self.order(joined(self.backend, [self.rows(j) for j in range(self.task.columns)]))

    @once
    def within_groups(self) -> Ordered:
        """The one column of a binary task, ranked within each of the groups that came with the rows."""
        rows = self.rows(0)
        if self.n_groups is not None or (rows.group is None and rows.y_true.shape[0]):
            raise ValueError("The group AUC needs groups=, and cannot itself be broken down by group.")
        if rows.group is None:
            return self.backend.rank_groups(rows, 1)
        codes, keys = self.backend.factorize(rows.group)
        return self.backend.rank_groups(rows._replace(group=codes), keys.shape[0])

    def each(self, formula: Callable[[Ordered], Any]) -> np.ndarray:
        """A formula of every column, along the last axis."""
        return np.moveaxis(np.array(self.backend.each(formula, self.columns)), 0, -1)


def column_of(rows: Rows, j: int, *, codes: bool = False) -> Rows:
    """Column j of rows that have several scores. A class code becomes 1 for class j, unless `codes` are wanted."""
    label, score, weight = rows[:3]
    if score.ndim == 1:
        return rows
    label = label[:, j] if label.ndim > 1 else label if codes else label == j
    weight = weight[:, j if weight.shape[1] > 1 else 0] if weight is not None and weight.ndim > 1 else weight
    return rows._replace(y_true=label, y_pred=score[:, j], weight=weight)


def joined(backend: Backend, pieces: Sequence[Rows]) -> Rows:
    """Single-column pieces, from the host or the backend, end to end."""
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
                xp.ones(score.shape, dtype=xp.float64, device=backend.device) if weight is None else weight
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

    What is ranked is the `source`: "scores"; "pairs", the same with each row's class code as its label; or, in a
    regression, "errors" or "targets", which are all labelled positive.
    """

    task: Task
    source: str = "scores"

    def label_and_score(self, xp: Any, reading: Reading) -> tuple[Array, Array]:
        if self.source in ("errors", "targets"):
            value = xp.abs(reading.error) if self.source == "errors" else reading.y_true
            return value == value, value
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
    if source != "scores" or (task.from_logits and task.kind == "multiclass"):
        recipe = RankingRecipe(task, source)  # otherwise the sort checks the rows as it reads them
        rows = recipe.as_rows(backend.map(recipe, rows), grouped=rows.group is not None)
    return Ranking(backend, lambda j: column_of(rows, j, codes=source == "pairs"), task, classes, n_groups=n_groups)


def mean_over_row_rankings(backend: Backend, rows: Rows, task: Task, formula: Callable[[Ordered], Any]) -> Any:
    """The mean over multilabel rows of a formula of the ranking of each row's own scores."""
    xp = backend.xp
    label, score, *weight = backend.map(RankingRecipe(task), rows)
    row = xp.arange(label.shape[0] * label.shape[1], device=backend.device) // label.shape[1]
    cells = Rows(xp.reshape(label, (-1,)), xp.reshape(score, (-1,)), group=row)
    values = backend.asarray(formula(backend.rank_groups(cells, label.shape[0])))
    counted = xp.astype(~xp.isnan(values), xp.float64) * (weight[0] if weight else 1.0)
    return backend.to_host(xp.sum(xp.where(counted > 0, values * counted, 0.0)) / xp.sum(counted))
