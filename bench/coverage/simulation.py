"""One case's simulation."""

import warnings
from typing import NamedTuple

import numpy as np

import gpueval
from bench.coverage.populations import Population
from gpueval.specs.naming import MetricLike


class Outcome(NamedTuple):
    coverage: float
    width: float  # the mean
    flagged: float  # the share of results that say that they are unreliable
    silent_misses: float  # the share that miss the truth without saying so
    significant: float  # the share of tests with p < 0.05


class Case(NamedTuple):
    name: str
    metric: MetricLike
    population: Population
    rows: int
    paired: bool = False  # is it of the difference between the two models?
    truth: float | None = None  # by default, the value on a large sample
    quick: bool = False  # do the tests run it?

    def true_value(self, values: int = 2_000_000) -> float:
        if self.truth is not None:
            return self.truth
        y_true, a, b, options = self.population(np.random.default_rng(1), self.rows * max(values // self.cells, 50))
        options = {name: x for name, x in options.items() if name not in ("clusters", "weight_type")}
        task = options.pop("task", None) or (
            "multilabel" if y_true.ndim > 1 else "multiclass" if a.ndim > 1 else "binary"
        )
        report = gpueval.evaluate(
            y_true, {"b": b, "a": a} if self.paired else a, task=task, metrics={"x": self.metric}, **options
        )
        return report.differences["a"]["x"] if self.paired else report["x"]

    @property
    def cells(self) -> int:
        return self.population(np.random.default_rng(0), self.rows).a.size

    def simulate(self, runs: int, method: str = "auto", truth_from: int = 2_000_000) -> Outcome:
        """`truth_from` is the number of predictions that the true value is taken from."""
        random, found = np.random.default_rng(0), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            truth = self.true_value(truth_from)
            for _ in range(runs):
                y_true, a, b, options = self.population(random, self.rows)
                function, models = (gpueval.compare, (a, b)) if self.paired else (gpueval.confidence_interval, (a,))
                found.append(function(self.metric, y_true, *models, method=method, **options))
        found = [x for x in found if not np.isnan(x.low)]  # the metric is undefined on those samples
        holds = np.array([x.low - 1e-12 <= truth <= x.high + 1e-12 for x in found])
        flagged = np.array([not x.reliable for x in found])
        significant = np.mean([self.paired and x.p_value < 0.05 for x in found])
        width = np.mean([x.high - x.low for x in found])
        return Outcome(holds.mean(), width, flagged.mean(), (~holds & ~flagged).mean(), significant)
