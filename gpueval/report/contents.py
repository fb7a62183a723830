"""The data behind a report. Groups stay in arrays, so that a million of them cost no Python objects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpueval.inputs.groups import Orders, sort_key
from gpueval.inputs.labels import plain_label, plain_labels
from gpueval.inputs.task import Task
from gpueval.report.findings import MOST_SHOWN, Findings


@dataclass
class Grouping:
    names: np.ndarray
    sizes: np.ndarray
    values: dict[Any, dict[str, Any]]  # by model and key, with a first axis of groups
    positives: np.ndarray | None = None
    codes: np.ndarray | None = None  # each group's place before `sorted`, which is its code among the rows
    has_order: bool = False  # whether the names are ordered categories
    uncertain: dict[int, dict[Any, Findings]] = field(default_factory=dict)  # the groups that have intervals

    def name(self, place: int) -> Any:
        return plain_label(self.names[place])

    def code(self, place: int) -> int:
        return place if self.codes is None else int(self.codes[place])

    @property
    def shown(self) -> list[int]:
        """The places of the groups that tables show: all if they fit, and otherwise the largest."""
        if len(sizes := self.sizes) <= MOST_SHOWN:
            return list(range(len(sizes)))
        large = np.flatnonzero(sizes >= np.partition(sizes, -MOST_SHOWN)[-MOST_SHOWN])
        places = large[np.argsort(-sizes[large], kind="stable")[:MOST_SHOWN]].tolist()
        return sorted(places) if self.has_order else places

    def sorted(self, orders: Orders) -> "Grouping":
        """In the order of the categories or else of the names, with None last."""
        keys = [sort_key(name, orders) for name in plain_labels(self.names)]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        values = {name: {key: _entry(x, order) for key, x in found.items()} for name, found in self.values.items()}
        positives = None if self.positives is None else self.positives[order]
        return Grouping(self.names[order], self.sizes[order], values, positives, order, any(orders))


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
    positives: float | None = None  # the weight of a binary task's positive rows, where a summary holds it
    warnings: Sequence[str] = ()  # those raised while the report was made
    headings: list[Any] | None = None  # the names of a frame's columns
    grouping: Grouping | None = None
    level: float | None = None  # of the intervals
    n_resamples: int = 0
    n_tests: int = 0  # that the verdicts allow for

    @property
    def first(self) -> Findings:
        return next(iter(self.models.values()))

    @property
    def class_names(self) -> list[Any]:
        """What pages call the classes. Label columns that have only numbers go by their headings."""
        is_numbered = self.task.kind == "multilabel" and self.classes == list(range(len(self.classes)))
        return self.headings if self.headings and is_numbered else self.classes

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
            return {None: replace(models[name], comparisons={}, verdicts={})}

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
        size, positives = float(grouping.sizes[place]), grouping.positives
        positives = None if positives is None else float(positives[place])
        return replace(self, rows=None, size=size, positives=positives, warnings=(), models=models, grouping=None)
