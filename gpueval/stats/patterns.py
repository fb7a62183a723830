"""Rows that have the same true and predicted labels, counted together in one pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.inputs.task import Task
from gpueval.stats.job import Job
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


def collapsed(job: Job) -> Job:
    """One row on the host for each pattern that occurs, with its frequency as its weight; `job` if there are too many.

    The task has one label a row, and the metrics read labels alone.
    """
    study, backend = job.study, job.backend
    shape = (len(study.classes),) * (len(study.models) + 1)
    if len(study.classes) ** len(shape) > _MOST_PATTERNS:
        return job
    (*earlier, last), pattern = study.models, None
    for name in earlier:
        (pattern,) = backend.map(_Extended(job.panels[name].task), study.models[name]._replace(group=pattern))
    counter = backend.counter(int(np.prod(shape)))
    counter.stage(_Counted(job.panels[last].task), study.models[last]._replace(group=pattern))()
    mass = counter.read()
    occurring = np.flatnonzero(mass)
    label, *decisions = np.unravel_index(occurring, shape)
    models = {name: Rows(label, x, mass[occurring]) for name, x in zip(study.models, decisions, strict=True)}
    return job.on(study._replace(backend=HOST, models=models, hard=dict.fromkeys(models, True), keys={}))
