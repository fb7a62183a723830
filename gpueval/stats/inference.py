"""Choose a method for each metric, and run it for every model."""

from collections.abc import Hashable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field

import numpy as np

from gpueval.checks import quietly, warn
from gpueval.inputs.task import SINGLE_LABEL
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import ByModel, first_of
from gpueval.stats import paired
from gpueval.stats.bootstrap import Samples, as_array, resample
from gpueval.stats.delong import DeLong
from gpueval.stats.design import Design
from gpueval.stats.estimate import Estimate, Sample, mass_of_rows
from gpueval.stats.families import family_of, is_whole_auc
from gpueval.stats.label_patterns import collapsed
from gpueval.stats.mcnemar import has_mcnemar, mcnemar
from gpueval.stats.percentiles import FEW_CLUSTERS, Percentiles
from gpueval.stats.resampled import Bootstrapped
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.plan import Planned

_MOST_SAMPLES = 1 << 27  # resampled values of one metric, which take 1 GB


@dataclass
class Inference:
    """By model and key: its interval, and for each model after the first, its value minus the first's."""

    intervals: dict[Hashable, dict[str, Interval]] = field(default_factory=dict)
    comparisons: dict[Hashable, dict[str, Comparison]] = field(default_factory=dict)
    doubtful: bool = False  # was there too little data to trust them all?


class Study:
    """Several models' predictions of the same rows.

    `known` holds each model's summaries and values, if the caller has them already and has heard their warnings.
    """

    def __init__(
        self,
        metrics: Metrics,
        models: ByModel,
        design: Design,
        known: Mapping[Hashable, tuple[Planned, Mapping[str, object]]] | None = None,
    ) -> None:
        self.metrics, self.models, self.design, self.baseline = metrics, models, design, next(iter(models))
        self.samples: dict[Hashable, Sample] = {}
        self.values: dict[Hashable, Mapping[str, object]] = {}
        mass = mass_of_rows(first_of(models))
        for name, model in models.items():
            chosen = MetricSet.of(metrics, model)
            summaries = known[name][0] if known else InMemory(model).planned(chosen.plan)
            self.values[name] = known[name][1] if known else chosen.results(summaries)
            self.samples[name] = Sample(chosen, summaries, design, mass, model)
        self.first, self.later = self.samples[self.baseline], list(models)[1:]
        for key in metrics:
            if (size := as_array(self.values[self.baseline][key]).size) * design.n_resamples > _MOST_SAMPLES:
                raise ValueError(
                    f"{key} has {size:,} values, too many to keep for {design.n_resamples:,} resamples. "
                    "Choose some classes with its option labels, or lower n_resamples."
                )

    @np.errstate(all="ignore")
    def infer(self, *, intervals: bool = True, alternative: str = "two-sided") -> Inference:
        """One-sided tests take the design's level as that of a two-sided interval."""
        found = Inference({name: {} for name in self.models}, {name: {} for name in self.later})
        method, first = self.design.method, self.first
        exact = [key for key, x in self.metrics.items() if first.is_plain and has_mcnemar(x) and self.later]
        if method == "mcnemar" and len(exact) < len(self.metrics):
            raise ValueError(
                "method='mcnemar' is for accuracy or zero_one_loss, with no clusters and no sampling weights. "
                "Use method='auto'."
            )
        exact = exact if method in ("auto", "mcnemar") else []
        if method == "delong":
            self._by_delong(found, intervals)
        elif method == "bootstrap":
            self._by_percentiles(found, intervals)
        else:
            self._by_family(found, list(self.metrics) if intervals else [], [x for x in self.metrics if x not in exact])
        for name, tests in found.comparisons.items():
            for key, metric in self.metrics.items():
                if key in exact:
                    pair = {model: self.models[model] for model in (self.baseline, name)}
                    tests[key] = mcnemar(metric, pair, self.design.level, alternative)
                else:
                    low, high = first.bounds(key)
                    tests[key] = paired.one_sided(tests.pop(key), alternative, high - low)
        return found

    def _of_labels(self, key: str) -> bool:
        """Can rows with the same labels be taken together?"""
        metric = self.metrics[key]
        if metric.needs_rows or metric.spec.needs_groups:
            return False
        return self.first.is_plain and metric.spec.reads == "labels" and self.first.task.kind in SINGLE_LABEL

    def _collapsed(self) -> ByModel:
        return collapsed(self.models, self.first.summaries.confusion().matrix)

    def _by_family(self, found: Inference, alone: list[str], tested: list[str]) -> None:
        first, tested = self.first, tested if self.later else []

        def family(key: str, influences: bool) -> type[Estimate] | None:
            is_scalar = isinstance(self.values[self.baseline][key], float)
            return family_of(first.metrics, key, is_scalar, influences=influences)

        own = {key: family(key, not first.is_plain) for key in alone}
        shared = {key: family(key, True) for key in tested}
        drawn = self._resampled([key for key in self.metrics if None in (own.get(key, ...), shared.get(key, ...))])
        patterns = self._collapsed() if any(shared[key] and self._of_labels(key) for key in tested) else None

        def estimates(key: str, kind: type[Estimate] | None) -> dict[Hashable, Estimate]:
            return {
                name: kind(x, key, self.values[name][key])
                if kind
                else Bootstrapped(x, key, self.values[name][key], drawn[key][0][name][key], drawn[key][1])
                for name, x in self.samples.items()
            }

        with self.design.bar.stage(len(self.metrics), "metric") as advance:
            for key in self.metrics:
                made = {kind: estimates(key, kind) for kind in {x[key] for x in (own, shared) if key in x}}
                for name in self.models if key in own else ():
                    with quietly() if own[key] else nullcontext():  # the bootstrap tells of resamples that it drops
                        found.intervals[name][key] = made[own[key]][name].interval
                for name in self.later if key in shared else ():
                    rows = patterns if patterns and self._of_labels(key) else self.models
                    with quietly():
                        found.comparisons[name][key] = _minus(made[shared[key]], rows, name, self.baseline)
                advance(1)

    def _resampled(self, keys: list[str]) -> dict[str, tuple[Samples, int]]:
        """For each key, every model's values on the resamples, and how many independent things each drew."""
        design, found = self.design, dict[str, tuple[Samples, int]]()
        runs: dict[str, list[str]] = {}
        for key in keys:
            by_group = design.method == "auto" and self.metrics[key].spec.needs_groups and not self.first.clusters
            runs.setdefault("groups" if by_group else "labels" if self._of_labels(key) else "rows", []).append(key)
        with design.bar.stage(design.n_resamples * len(runs), "resample") as advance:
            for unit, run in runs.items():
                models = self._collapsed() if unit == "labels" else self.models
                if unit == "groups":  # a mean over users or queries varies with which of them were sampled
                    models = {
                        name: x._replace(keys={**x.keys, "clusters": x.keys["groups"]}) for name, x in models.items()
                    }
                frequencies = not self.first.sampling and first_of(models).rows.weight is not None
                metrics = {key: self.metrics[key] for key in run}
                drawn = resample(
                    metrics, models, design.seed, design.n_resamples, frequencies=frequencies, advance=advance
                )
                found |= dict.fromkeys(run, drawn)
        return found

    def _by_percentiles(self, found: Inference, intervals: bool) -> None:
        if 0 < self.first.clusters < FEW_CLUSTERS:
            found.doubtful = True
            warn(f"There are only {self.first.clusters} clusters, so intervals may be too narrow.", UserWarning)
        resampled = self._resampled(list(self.metrics))
        for name in self.models:
            for key in self.metrics:
                samples, units = resampled[key]
                reader, pair = Percentiles(key, self.design.level, units), (name, self.baseline)
                estimates, drawn = ([as_array(x[model][key]) for model in pair] for x in (self.values, samples))
                found.doubtful |= bool(np.isfinite(estimates[0]).all() and not np.isfinite(drawn[0]).all())
                if intervals:
                    found.intervals[name][key] = reader.interval(estimates[0], drawn[0])
                if name in self.later:
                    with quietly() if intervals else nullcontext():  # the intervals have counted what was dropped
                        found.comparisons[name][key] = reader.comparison(estimates, drawn)

    def _by_delong(self, found: Inference, intervals: bool) -> None:
        first = self.first
        if not (
            first.is_plain and first.task.kind == "binary" and all(is_whole_auc(first.metrics, x) for x in self.metrics)
        ):
            raise ValueError(
                "method='delong' is for the whole binary roc_auc or gini, with no clusters and no sampling weights. "
                "Use method='auto'."
            )
        with quietly():
            areas = {
                name: DeLong(x.summaries.ranking().only, self.models[name], self.design.level)
                for name, x in self.samples.items()
            }
        baseline = areas[self.baseline]
        if min(baseline.p, baseline.n) == 1:
            found.doubtful = True
            warn("DeLong's variance needs two rows of each class, but one class has a single row: it is given as NaN.")
        for name, area in areas.items():
            for key, metric in self.metrics.items():
                if intervals:
                    found.intervals[name][key] = area.interval(metric.spec.bounds[0])
                if name in self.later:
                    found.comparisons[name][key] = area.minus(baseline, metric.spec.bounds[0])


def _minus(estimates: dict[Hashable, Estimate], rows: ByModel, name: Hashable, baseline: Hashable) -> Comparison:
    a, b = estimates[name], estimates[baseline]
    if isinstance(a, Bootstrapped) and isinstance(b, Bootstrapped):
        return paired.comparison(a, b, a.paired_spreads(b))
    if not np.isfinite(a.value - b.value):
        return Comparison._make([float(a.value - b.value), *[np.nan] * 4, a.paired_method])
    return paired.comparison(a, b, [a.paired_spread(b, rows[name], rows[baseline])])
