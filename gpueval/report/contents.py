"""The data behind a report. Groups stay in arrays, so that a million of them cost no Python objects."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpueval.inputs.groups import group_order
from gpueval.inputs.labels import plain_label
from gpueval.inputs.task import Task
from gpueval.report.findings import Findings

MOST_SHOWN = 20  # groups or classes in a table


def largest(sizes: np.ndarray) -> list[int]:
    """The places of those that a table shows: all in their own order if they fit, otherwise the largest first."""
    if len(sizes) <= MOST_SHOWN:
        return list(range(len(sizes)))
    large = np.flatnonzero(sizes >= np.partition(sizes, -MOST_SHOWN)[-MOST_SHOWN])
    return large[np.argsort(-sizes[large], kind="stable")[:MOST_SHOWN]].tolist()


@dataclass
class Grouping:
    names: np.ndarray
    sizes: np.ndarray
    values: dict[Any, dict[str, Any]]  # by model and key, with a first axis of groups
    uncertain: dict[int, dict[Any, Findings]] = field(default_factory=dict)  # the groups that have intervals

    def name(self, place: int) -> Any:
        return plain_label(self.names[place])

    def sorted(self) -> "Grouping":
        """In the order of the names, with None last, rather than that in which a stream met them."""
        keys = list(map(group_order, self.names))
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        values = {name: {key: _entry(x, order) for key, x in found.items()} for name, found in self.values.items()}
        return Grouping(self.names[order], self.sizes[order], values)


def _entry(values: Any, place: Any) -> Any:
    if isinstance(values, tuple):
        return tuple(_entry(part, place) for part in values)
    entry = values[place]
    return entry.copy() if entry.ndim else float(entry)


@dataclass
class Contents:
    task: Task  # the first model's
    thresholds: dict[Any, Any]  # of the models that have scores
    classes: list[Any]
    rows: int | None  # unknown for a group
    size: float  # the rows' weight
    weighted: bool
    better: dict[str, bool | None]  # for each key, is greater better?
    aliases: dict[str, str]  # the key of each metric's repr
    own_order: set[str]  # the keys of metrics that list their own classes
    models: dict[Any, Findings]  # a lone model's name is None
    grouping: Grouping | None = None
    level: float | None = None  # of the intervals
    n_resamples: int = 0

    @property
    def first(self) -> Findings:
        return next(iter(self.models.values()))

    @property
    def keys(self) -> list[str]:
        return list(self.first.values)

    @property
    def scalars(self) -> list[str]:
        return [key for key, value in self.first.values.items() if isinstance(value, float)]

    def differences(self) -> dict[Any, dict[str, float]]:
        baseline, keys = self.first.values, [key for key in self.scalars if key in self.better]
        later = list(self.models.items())[1:]
        return {name: {key: one.values[key] - baseline[key] for key in keys} for name, one in later}

    def of_model(self, name: Any) -> "Contents":
        def alone(models: dict[Any, Findings]) -> dict[Any, Findings]:
            return {None: replace(models[name], comparisons={})}

        if grouping := self.grouping:
            uncertain = {place: alone(models) for place, models in grouping.uncertain.items()}
            grouping = replace(grouping, values={None: grouping.values[name]}, uncertain=uncertain)
        thresholds = {None: self.thresholds[name]} if name in self.thresholds else {}
        return replace(self, models=alone(self.models), grouping=grouping, thresholds=thresholds)

    def of_group(self, place: int) -> "Contents":
        grouping: Any = self.grouping
        models = grouping.uncertain.get(place) or {
            name: Findings({key: _entry(column, place) for key, column in values.items()})
            for name, values in grouping.values.items()
        }
        return replace(self, rows=None, size=float(grouping.sizes[place]), models=models, grouping=None)
