"""The estimate of a metric that no family serves, from its values on resamples of the rows."""

import math

import numpy as np

from gpueval.backends.ordered import Mass
from gpueval.once import once
from gpueval.stats.ends import Ends, outer, unseen
from gpueval.stats.estimate import Estimate, Sample
from gpueval.stats.percentiles import FEW_CLUSTERS, Percentiles
from gpueval.stats.ranks import class_masses
from gpueval.stats.spread import Spread


class Bootstrapped(Estimate):
    """The outer ends of the percentiles, of the same less their bias, and of the room that unseen rows need."""

    method = "widened bootstrap"
    paired_method = "bootstrap t"

    def __init__(self, sample: Sample, key: str, value: object, drawn: np.ndarray, units: int) -> None:
        super().__init__(sample, key, value)
        self.drawn, self.units = drawn, units
        if self.metric.spec.interval == "extreme":
            self.caveat = "no resample can go beyond the most extreme row"
        elif 0 < sample.clusters < FEW_CLUSTERS:
            self.caveat = "too few clusters"

    @property
    def paired_caveat(self) -> str:
        return self.caveat

    @once
    def _rows(self) -> Mass:
        """About how many rows each value rests on: those of the rarer class, where it is of classes."""
        sample, recipes = self.sample, self.sample.metrics.plan_of(self.key).recipes
        if self.metric.spec.needs_groups:
            return self.units
        if "scores" in recipes:
            sizes = sample.effective(class_masses).min(axis=0)
        elif "confusion" in recipes:
            sizes = sample.effective(lambda summaries: summaries.confusion().actual)
        else:
            return sample.size
        if sizes.shape == np.shape(self.value):
            return sizes
        # Each class's value may be biased, and their average no less, so it rests on no more rows than they do.
        return sizes.sum() if self.metric.options.get("average") == "micro" else 1 / np.mean(1 / sizes[sizes > 0])

    def ends(self) -> tuple[Ends, Mass]:
        _, low, high, std_error, _ = Percentiles(self.key, self.level, self.units).interval(
            np.asarray(self.value), self.drawn
        )
        defined = np.isfinite(self.drawn)
        bias = np.where(defined, self.drawn - self.value, 0).sum(axis=0) / defined.sum(axis=0)
        several = [(low, high), (low - 2 * bias, high - 2 * bias)]
        if math.isfinite(self.bounds[1] - self.bounds[0]):
            several.append(unseen(self.value, self._rows, self.level, self.bounds))
        return outer(*several), std_error

    def paired_spreads(self, other: "Bootstrapped") -> list[Spread]:
        """That of the difference of each of the metric's elements."""
        changes = (self.drawn - other.drawn).reshape(len(self.drawn), -1).T
        sizes, spreads = np.broadcast_to(np.clip(self._rows, 2, self.units), np.shape(self.value)).flat, []
        for values, size in zip((x[np.isfinite(x)] for x in changes), sizes, strict=True):
            variance = np.var(values - values[0], ddof=1) if len(values) > 1 else math.nan
            spreads.append(Spread(math.sqrt(variance * size / (size - 1)), size - 1, size))
        return spreads
