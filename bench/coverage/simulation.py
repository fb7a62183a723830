"""One case's simulation."""

import warnings
from typing import NamedTuple

import numpy as np

import gpueval
from bench.coverage.established import Method
from bench.coverage.populations import Population
from gpueval.specs.naming import MetricLike


class Outcome(NamedTuple):
    coverage: float
    width: float  # the mean
    flagged: float  # the share of results that say that they are unreliable
    silent_misses: float  # the share that miss the truth without saying so
    significant: float  # the share of tests with p < 0.05
    established: tuple[float, float] | None  # the coverage and the mean width of the method beside it


class Case(NamedTuple):
    name: str
    metric: MetricLike
    population: Population
    rows: int
    paired: bool = False  # is it of the difference between the two models?
    truth: float | None = None  # by default, the value on a large sample
    quick: bool = False  # do the tests run it?
    beside: Method | None = None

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
        random, found, others = np.random.default_rng(0), [], []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            truth = self.true_value(truth_from)
            for _ in range(runs):
                y_true, a, b, options = drawn = self.population(random, self.rows)
                function, models = (gpueval.compare, (a, b)) if self.paired else (gpueval.confidence_interval, (a,))
                result = function(self.metric, y_true, *models, method=method, **options)
                if not np.isnan(result.low):  # the metric is defined on this sample
                    found.append(result)
                    others += [self.beside(drawn)] if self.beside else []
        holds, width = _judged([(x.low, x.high) for x in found], truth)
        flagged = np.array([not x.reliable for x in found])
        significant = np.mean([self.paired and x.p_value < 0.05 for x in found])
        established = (np.mean((theirs := _judged(others, truth))[0]), theirs[1]) if others else None
        return Outcome(holds.mean(), width, flagged.mean(), (~holds & ~flagged).mean(), significant, established)


def _judged(intervals: list[tuple[float, float]], truth: float) -> tuple[np.ndarray, float]:
    """Which intervals hold the truth, and their mean width."""
    low, high = np.array(intervals).T
    return (low - 1e-12 <= truth) & (truth <= high + 1e-12), (high - low).mean()
