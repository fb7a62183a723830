"""Scores counted in a fixed number of bins, rather than kept."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.checks import NOT_NAN
from gpueval.inputs.task import Task
from gpueval.summaries.counts import CountRecipe, Pairs
from gpueval.summaries.ranking import RankingRecipe
from gpueval.summaries.reading import Reading
from gpueval.summaries.scores import sigmoid

_REACH = 20.0  # the grid covers the logits -20..20


def grid_edges(task: Task, bins: int) -> np.ndarray:
    """Each bin's least score, on the scale that is ranked: evenly spaced in the logit, with open end bins."""
    logits = np.linspace(-_REACH, _REACH, bins + 1)[:-1]
    logits[0] = -np.inf
    if not task.from_logits:
        return sigmoid(np, logits)
    return -np.logaddexp(0, -logits) if task.kind == "multiclass" else logits


def _grid_bin(xp: Any, reading: Reading, edges: Array, bins: int) -> Array:
    """Each score's bin. Arithmetic finds the nearest edge, and a comparison, which cannot round, picks its side."""
    if not reading.task.from_logits:
        score = reading.probability
        logit = xp.log(score / (1.0 - score))
    elif reading.task.kind == "multiclass":
        score = reading.ranked_score
        logit = score - xp.log(xp.abs(xp.expm1(score)))
    else:
        score = logit = xp.wide(reading.score)
    nearest = xp.astype(xp.clip((logit + _REACH) * (bins / (2 * _REACH)) + 0.5, 1.0, bins - 1.0), xp.int64)
    return nearest - xp.astype(score < xp.lookup(edges, nearest), xp.int64)


@dataclass(frozen=True)
class Histogram(CountRecipe):
    """Negative and positive mass per column and bin. The bins are the grid's, unless `place` gives each score's."""

    bins: int
    place: Callable[[Any, Array], Array] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.task.columns, self.bins, 2)

    def __call__(self, xp: Any, rows: Rows) -> Pairs:
        reading = Reading(xp, rows, self.task)
        if self.place is None:
            place = _grid_bin(xp, reading, rows.table, self.bins)
        else:
            xp.require(rows.names[1], NOT_NAN, reading.raw_pred)
            place = self.place(xp, rows.y_pred)  # a masked cell may hold any bits, since it gets no weight
        positive = xp.astype(reading.is_true_class, xp.int64) if self.task.kind == "multiclass" else reading.label
        if place.ndim > 1:
            place = place + xp.columns(place) * self.shape[1]
        return [(place * 2 + positive, reading.weight_for(place))]

    def pieces(self, table: np.ndarray, scores: np.ndarray) -> list[Rows]:
        """Each column's occupied cells, as weighted rows with their bin's score."""
        cells = [(column, np.flatnonzero(column)) for column in table.reshape(self.task.columns, -1)]
        return [Rows(occupied % 2 == 1, scores[occupied // 2], column[occupied]) for column, occupied in cells]


@dataclass(frozen=True)
class GridRecipe(RankingRecipe):
    """Rows with their scores rounded down to the grid, for where a histogram per group would be too large."""

    bins: int = 0

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        label, _, *rest = super().__call__(xp, rows)
        place = _grid_bin(xp, Reading(xp, rows, self.task), rows.table, self.bins)
        return (label, xp.lookup(rows.table, place), *rest)
