"""Choose a method for each metric, and run it for every model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.random import seed_of
from gpueval.checks import quietly, require_count, require_number, require_option, warn
from gpueval.inputs.predictions import Predictions
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import ByModel, first_of
from gpueval.specs.naming import Metric
from gpueval.stats import delong
from gpueval.stats.bootstrap import as_array, resample
from gpueval.stats.label_patterns import collapsed
from gpueval.stats.multinomial import MOST_DRAWS
from gpueval.stats.percentiles import Percentiles
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.source import Summaries

_MOST_RESAMPLES = 10_000_000
_MOST_SAMPLES = 1 << 27  # resampled values of one metric, which take 1 GB
_FEW_CLUSTERS = 10


@dataclass
class Design:
    """How the rows were sampled, and what is asked of them."""

    level: float
    method: str = "auto"
    n_resamples: int = 1000
    weight_type: str | None = None
    random_state: Any = None
    progress: bool = False
    level_name: str = "level"

    def __post_init__(self) -> None:
        if isinstance(self.level, bool) or require_number(self.level_name, self.level, 0, 1) in (0, 1):
            raise ValueError(f"{self.level_name} must lie between 0 and 1, as 0.95 does; got {self.level!r}.")
        if require_count("n_resamples", self.n_resamples, 2) > _MOST_RESAMPLES:
            raise ValueError(f"n_resamples must be at most {_MOST_RESAMPLES:,}; got {self.n_resamples}.")
        require_option("weight_type", self.weight_type, ("sampling", "frequency", None))
        self.level, self.n_resamples, self.seed = float(self.level), int(self.n_resamples), seed_of(self.random_state)

    def require_fit(self, model: Predictions) -> None:
        weight = model.rows.weight
        if (weight is None) != (self.weight_type is None):
            raise ValueError(
                "sample_weight and weight_type go together: weight_type='frequency' says that a row stands for that "
                "many identical observations, and 'sampling' that it is one observation which counts for more."
            )
        if self.units(model) < 2:
            what = "clusters, but clusters" if "clusters" in model.keys else "rows, but y_true"
            raise ValueError(f"An interval or a test needs at least two {what} has one.")

    def units(self, model: Predictions) -> int:
        """How many independent observations there are."""
        weight, individuals = model.rows.weight, model.size
        if self.weight_type == "frequency":
            totals = model.backend.totals(("max",))
            totals.stage(_fraction, Rows(weight, weight=weight))()
            individuals, _, fraction = totals.read().tolist()
            if fraction or individuals > MOST_DRAWS:
                raise ValueError("Frequencies in sample_weight must be whole numbers that sum to at most 2**40.")
        return len(model.keys["clusters"].classes) if "clusters" in model.keys else int(individuals)

    def has_plain_rows(self, model: Predictions) -> bool:
        """Are the observations independent, and of equal weight?"""
        return "clusters" not in model.keys and self.weight_type != "sampling"


def _fraction(xp: Any, rows: Rows) -> tuple[list[Array], Array]:
    return [rows.weight - xp.floor(rows.weight)], rows.weight


@dataclass
class Inference:
    """By model and key: its interval, and for each model after the first, its value minus the first's."""

    intervals: dict[Any, dict[str, Interval]] = field(default_factory=dict)
    comparisons: dict[Any, dict[str, Comparison]] = field(default_factory=dict)
    doubtful: bool = False  # was there too little data to trust them all?


def _is_auc(metric: Metric, kind: str) -> bool:
    return kind == "binary" and metric.spec.interval == "auc" and metric.options.get("max_fpr") in (None, 1)


def infer(
    metrics: Metrics,
    models: ByModel,
    design: Design,
    *,
    intervals: bool = True,
    known: Mapping[Any, Summaries] | None = None,
) -> Inference:
    """`known` holds each model's summaries, if the caller has them already and has heard their warnings."""
    first, found = first_of(models), Inference()
    kind, plain = first.task.kind, design.has_plain_rows(first)
    by_delong = {key: x for key, x in metrics.items() if _is_auc(x, kind) and plain and design.method != "bootstrap"}
    rest = {key: x for key, x in metrics.items() if key not in by_delong}
    if rest and design.method == "delong":
        raise ValueError(
            "method='delong' is for the whole binary roc_auc or gini, with no clusters and no sampling weights. "
            "Use method='bootstrap'."
        )
    of_counts = {key: x for key, x in rest.items() if plain and x.spec.reads == "labels" and kind != "multilabel"}
    of_rows = {key: x for key, x in rest.items() if key not in of_counts}
    if "clusters" in first.keys and (count := design.units(first)) < _FEW_CLUSTERS:
        found.doubtful = True
        warn(f"There are only {count} clusters, so intervals may be too narrow.", UserWarning)
    if by_delong:
        _delong(by_delong, models, design, known, intervals, found)
    with _progress(design, bool(of_counts) + bool(of_rows)) as advance:
        if of_counts:
            _bootstrap(of_counts, collapsed(models), design, known, intervals, found, advance)
        if of_rows:
            _bootstrap(of_rows, models, design, known, intervals, found, advance)
    results: Any
    for results in (*found.intervals.values(), *found.comparisons.values()):
        results |= {key: results.pop(key) for key in metrics}  # in the caller's order
    return found


@contextmanager
def _progress(design: Design, runs: int) -> Iterator[Callable[[int], Any]]:
    if not (design.progress and runs):
        yield lambda done: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=design.n_resamples * runs, unit="resample") as bar:
        yield bar.update


def _bootstrap(
    metrics: Metrics,
    models: ByModel,
    design: Design,
    known: Any,
    intervals: bool,
    found: Inference,
    advance: Callable[[int], Any],
) -> None:
    values = {}
    for name, model in models.items():
        chosen = MetricSet.of(metrics, model)
        with quietly() if known else nullcontext():
            values[name] = chosen.results(known[name] if known else InMemory(model).planned(chosen.plan))
    for key, value in values[name].items():
        if np.size(value) * design.n_resamples > _MOST_SAMPLES:
            raise ValueError(
                f"{key} has {np.size(value):,} values, too many to keep for {design.n_resamples:,} resamples. "
                "Choose some classes with its option labels, or lower n_resamples."
            )
    frequencies = design.weight_type != "sampling" and first_of(models).rows.weight is not None
    samples, units = resample(
        metrics, models, design.seed, design.n_resamples, frequencies=frequencies, advance=advance
    )
    first = next(iter(samples))
    for name in samples:
        for key, metric in metrics.items():
            reader = Percentiles(key, metric, design.level, units)
            estimates, drawn = ([as_array(x[model][key]) for model in (name, first)] for x in (values, samples))
            found.doubtful |= bool(np.isfinite(estimates[0]).all() and not np.isfinite(drawn[0]).all())
            if intervals:
                found.intervals.setdefault(name, {})[key] = reader.interval(estimates[0], drawn[0])
            if name != first:
                with quietly() if intervals else nullcontext():  # the intervals have counted what was dropped
                    found.comparisons.setdefault(name, {})[key] = reader.comparison(estimates, drawn)


def _delong(metrics: Metrics, models: ByModel, design: Design, known: Any, intervals: bool, found: Inference) -> None:
    with quietly() if known else nullcontext():
        rankings = {name: (known[name] if known else InMemory(x)).ranking().only for name, x in models.items()}
        areas = {
            name: delong.Area(ordered, models[name].rows._replace(group=None)) for name, ordered in rankings.items()
        }
    first = next(iter(areas.values()))
    if min(first.p, first.n) == 1:
        found.doubtful = True
        warn("DeLong's variance needs two rows of each class, but one class has a single row: it is given as NaN.")
    for name, area in areas.items():
        for key, metric in metrics.items():
            gini = metric.spec.bounds[0] < 0  # the AUC, stretched over -1..1
            if intervals:
                found.intervals.setdefault(name, {})[key] = area.interval(design.level, gini)
            if area is not first:
                found.comparisons.setdefault(name, {})[key] = area.minus(first, design.level, gini)
