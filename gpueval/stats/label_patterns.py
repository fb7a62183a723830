"""Rows that have the same true and predicted labels, counted together in one pass."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.specs.models import ByModel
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


def collapsed(models: ByModel) -> ByModel:
    """One row on the host for each pattern that occurs, with its frequency as its weight; `models` if too many could.

    The task has one label a row, and the metrics read labels alone.
    """
    *earlier, last = models.values()
    backend, shape, pattern = last.backend, (last.task.width,) * (len(models) + 1), None
    if math.prod(shape) > _MOST_PATTERNS:
        return models
    for model in earlier:
        (pattern,) = backend.map(_Extended(model.task), model.rows._replace(group=pattern))
    counter = backend.counter(math.prod(shape))
    counter.stage(_Counted(last.task), last.rows._replace(group=pattern))()
    mass = counter.read()
    occurring = np.flatnonzero(mass)
    label, *decisions = np.unravel_index(occurring, shape)
    return {
        name: Predictions(HOST, model.task._replace(hard=True), model.classes, Rows(label, decision, mass[occurring]))
        for (name, model), decision in zip(models.items(), decisions, strict=True)
    }
