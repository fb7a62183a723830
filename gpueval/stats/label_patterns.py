"""Rows that have the same true and predicted labels, counted together in one pass."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.specs.models import ByModel, first_of
from gpueval.summaries.reading import Reading

_MOST_PATTERNS = 1 << 22


@dataclass(frozen=True)
class _Extended:
    """The pattern so far, which starts as the true label, with one more model's decision as its last digit."""

    task: Task

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array]:
        reading = Reading(xp, rows, self.task)
        return ((reading.label if rows.group is None else rows.group) * self.task.width + reading.decision,)


@dataclass(frozen=True)
class _Counted(_Extended):
    def __call__(self, xp: Any, rows: Rows) -> Any:
        return [(super().__call__(xp, rows)[0], rows.weight)]


def _masses(models: ByModel, size: int) -> np.ndarray:
    *earlier, last = models.values()
    pattern = None
    for model in earlier:
        (pattern,) = last.backend.map(_Extended(model.task), model.rows._replace(group=pattern))
    counter = last.backend.counter(size)
    counter.stage(_Counted(last.task), last.rows._replace(group=pattern))()
    return counter.read()


def collapsed(models: ByModel, matrix: np.ndarray | None) -> ByModel:
    """One row on the host for each pattern that occurs, with its frequency as its weight; `models` if too many could.

    The task has one label a row, and the metrics read labels alone. A lone model's patterns are the cells of its
    confusion `matrix`, if that has been counted.
    """
    shape = (first_of(models).task.width,) * (len(models) + 1)
    if math.prod(shape) > _MOST_PATTERNS:
        return models
    mass = matrix.ravel() if len(models) == 1 and matrix is not None else _masses(models, math.prod(shape))
    occurring = np.flatnonzero(mass)
    label, *decisions = np.unravel_index(occurring, shape)
    return {
        name: Predictions(HOST, model.task._replace(hard=True), model.classes, Rows(label, decision, mass[occurring]))
        for (name, model), decision in zip(models.items(), decisions, strict=True)
    }
