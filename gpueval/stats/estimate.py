"""One model's sample, and one metric's estimate from it. Each family of metrics is a kind of `Estimate`."""

import math
from collections.abc import Callable, Hashable
from functools import cache
from typing import ClassVar

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Mass
from gpueval.inputs.predictions import Predictions
from gpueval.once import once
from gpueval.specs.metric_set import MetricSet
from gpueval.stats import spread
from gpueval.stats.bootstrap import as_array
from gpueval.stats.design import Design
from gpueval.stats.ends import Bounds, Ends, outer, reach
from gpueval.stats.results import Interval, with_caveat
from gpueval.stats.spread import Spread
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.plan import Planned
from gpueval.summaries.source import Summaries


class Sample:
    """`rows` are None for a stream or a cluster, which has only summaries. `mass` is their number, or total weight."""

    def __init__(
        self, metrics: MetricSet, summaries: Planned, design: Design, mass: float, rows: Predictions | None = None
    ) -> None:
        self.metrics, self.summaries, self.design, self.mass, self.rows = metrics, summaries, design, mass, rows
        self.task, self.table = summaries.task, cache(summaries.table)
        self.sampling = design.weight_type == "sampling"
        self.clusters = len(rows.keys["clusters"].classes) if rows and "clusters" in rows.keys else 0
        self.drawn_tables: dict[Hashable, list[list[np.ndarray]]] = {}  # which its metrics share
        self.is_plain = not (self.sampling or self.clusters)

    def bounds(self, key: str) -> Bounds:
        metric = self.metrics.metrics[key]
        given = metric.spec.bounds_given
        return given(self.mass, self.task, **metric.options_for(self.task.kind)) if given else metric.spec.bounds

    @property
    def squared(self) -> "Sample":
        """The sample whose masses are the variances of these: the sums of the squares of any sampling weights."""
        return self._with_squared_weights if self.sampling else self

    @once
    def _with_squared_weights(self) -> "Sample":
        assert self.rows is not None
        backend, _, _, rows = self.rows[:4]
        model = self.rows._replace(rows=rows._replace(weight=backend.ops.wide(rows.weight) ** 2))
        return Sample(self.metrics, InMemory(model).planned(self.summaries.plan), self.design, mass_of_rows(model))

    def effective(self, mass_of: Callable[[Summaries], Mass]) -> Mass:
        """Kish's effective number of the rows whose mass the formula gives."""
        mass = np.asarray(mass_of(self.summaries), np.float64)
        return np.nan_to_num(mass / mass_of(self.squared.summaries) * mass) if self.sampling else mass

    @once
    def size(self) -> float:
        """The same for all the rows."""
        return self.mass / self.squared.mass * self.mass

    @property
    def df(self) -> float:
        """The degrees of freedom that the design leaves to a method which would otherwise use the normal."""
        return self.clusters - 1 if self.clusters else math.inf


def mass_of_rows(model: Predictions) -> float:
    weight = model.rows.weight
    return model.size if weight is None else float(model.backend.xp.sum(model.backend.ops.wide(weight)))


class Estimate:
    method: str  # of its interval
    paired_method: ClassVar[str] = "paired t"
    caveat = ""  # why its interval cannot be trusted, once that has been made

    def __init__(self, sample: Sample, key: str, value: object) -> None:
        self.sample, self.key, self.level = sample, key, sample.design.level
        self.value: Mass = as_array(value)[()]
        self.metric, self.formula = sample.metrics.metrics[key], sample.metrics.formulas[key]
        self.bounds = sample.bounds(key)

    def ends(self) -> tuple[Ends, Mass]:
        """The family's interval, and the standard error."""
        raise NotImplementedError

    def influences(self, rows: Predictions) -> Array:
        """That of each of `rows`, which are the sample's, or the distinct ones among them."""
        raise NotImplementedError

    @property
    def bias(self) -> Bounds:
        """The least and the most by which the estimate is expected to exceed the truth."""
        return 0.0, 0.0

    @property
    def paired_caveat(self) -> str:
        """Why a difference from another model cannot be trusted."""
        return ""

    def spread_of(self, rows: Predictions, influences: Array) -> Spread:
        """That of this metric's influences, or of their differences between two models."""
        return spread.of_rows(rows, influences, self.sample.sampling)

    def paired_spread(self, other: "Estimate", rows: Predictions, other_rows: Predictions) -> Spread:
        return self.spread_of(rows, self.influences(rows) - other.influences(other_rows))

    @once
    def spread(self) -> Spread:
        assert self.sample.rows is not None
        return self.spread_of(self.sample.rows, self.influences(self.sample.rows))

    def independent_variance(self) -> float:
        rows = self.sample.rows
        assert rows is not None
        return spread.of_rows(rows, self.influences(rows), self.sample.sampling, clusters=False).std_error ** 2

    @once
    def design_effect(self) -> float:
        """How many rows tell as much as one independent row, by Korn and Graubard's (1998) rules."""
        if not self.sample.clusters:
            return 1.0
        return self.variance_ratio() * (reach(self.level, self.sample.df) / reach(self.level)) ** 2

    def variance_ratio(self) -> float:
        """The variance over what it would be if the rows were independent; at least 1."""
        if (independent := self.independent_variance()) > (1e-12 / self.sample.size) ** 2:
            return max(self.spread.std_error**2 / independent, 1.0)
        if self.sample.clusters:
            self.caveat = "the rows do not vary, so their likeness within clusters is unknown"
        return 1.0

    @once
    def interval(self) -> Interval:
        """It holds the estimate, and stays in the metric's range."""
        value = self.value
        if not np.isfinite(value).any() or (self.sample.mass <= 1 and not self.sample.sampling):
            low = high = std_error = value * np.nan
        else:
            (low, high), std_error = self.ends()
            known = np.where(np.isfinite(value) & ~np.isnan(low), 1.0, np.nan)
            low, high = (known * end for end in outer((value, value), np.clip((low, high), *self.bounds)))
            if np.all(low == high):
                self.caveat = self.caveat or "the rows do not vary"
        fields = [x if np.ndim(value) else float(x) for x in (value, low, high, std_error)]
        return Interval._make([*fields, with_caveat(self.method, self.caveat)])
