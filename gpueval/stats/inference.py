"""Choose a method for each metric, and run it for every model of a job."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.random import seed_of
from gpueval.checks import quietly, require_count, require_number, require_option, warn
from gpueval.metrics.naming import Metric
from gpueval.stats import delong
from gpueval.stats.bootstrap import as_array, resample
from gpueval.stats.job import Job
from gpueval.stats.multinomial import MOST_DRAWS
from gpueval.stats.patterns import collapsed
from gpueval.stats.percentiles import Percentiles
from gpueval.stats.results import Comparison, Interval
from gpueval.summaries.source import Summaries

_MOST_RESAMPLES = 10_000_000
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

    def require_fit(self, job: Job) -> None:
        study, weight = job.study, job.study.first.weight
        if (weight is None) != (self.weight_type is None):
            raise ValueError(
                "sample_weight and weight_type go together: weight_type='frequency' says that a row stands for that "
                "many identical observations, and 'sampling' that it is one observation which counts for more."
            )
        if self.units(job) < 2:
            what = "clusters, but clusters" if "clusters" in study.keys else "rows, but y_true"
            raise ValueError(f"An interval or a test needs at least two {what} has one.")

    def units(self, job: Job) -> int:
        """How many independent observations there are."""
        study, weight, individuals = job.study, job.study.first.weight, job.study.size
        if self.weight_type == "frequency":
            totals = job.backend.totals(("max",))
            totals.stage(_fraction, Rows(weight, weight=weight))()
            individuals, _, fraction = totals.read().tolist()
            if fraction or individuals > MOST_DRAWS:
                raise ValueError("Frequencies in sample_weight must be whole numbers that sum to at most 2**40.")
        return len(study.keys["clusters"].classes) if "clusters" in study.keys else int(individuals)

    def has_plain_rows(self, job: Job) -> bool:
        """Are the observations independent, and of equal weight?"""
        return "clusters" not in job.study.keys and self.weight_type != "sampling"


def _fraction(xp: Any, rows: Rows) -> tuple[list[Array], Array]:
    return [rows.weight - xp.floor(rows.weight)], rows.weight


@dataclass
class Inference:
    """By model and key: its interval, and for each model after the first, its value minus the first's."""

    intervals: dict[Any, dict[str, Interval]] = field(default_factory=dict)
    comparisons: dict[Any, dict[str, Comparison]] = field(default_factory=dict)
    doubtful: bool = False  # was there too little data to trust them all?


def _is_auc(metric: Metric, task: str) -> bool:
    return task == "binary" and metric.table_name in ("roc_auc", "gini") and metric.options.get("max_fpr") in (None, 1)


def infer(
    job: Job, design: Design, *, intervals: bool = True, known: Mapping[Any, Summaries] | None = None
) -> Inference:
    """`known` holds each model's summaries, if the caller has them already and has heard their warnings."""
    task, plain, found = job.study.task, design.has_plain_rows(job), Inference()
    by_delong = [
        key for key, one in job.metrics.items() if _is_auc(one, task) and plain and design.method != "bootstrap"
    ]
    rest = [key for key in job.metrics if key not in by_delong]
    if rest and design.method == "delong":
        raise ValueError(
            "method='delong' is for the whole binary roc_auc or gini, with no clusters and no sampling weights. "
            "Use method='bootstrap'."
        )
    of_counts = [key for key in rest if plain and job.metrics[key].row.reads == "labels" and task != "multilabel"]
    of_rows = [key for key in rest if key not in of_counts]
    if "clusters" in job.study.keys and (count := design.units(job)) < _FEW_CLUSTERS:
        found.doubtful = True
        warn(f"There are only {count} clusters, so intervals may be too narrow.", UserWarning)
    if by_delong:
        _delong(job.only(by_delong), design, known, intervals, found)
    with _progress(design, bool(of_counts) + bool(of_rows)) as advance:
        if of_counts:
            _bootstrap(collapsed(job.only(of_counts)), design, known, intervals, found, advance)
        if of_rows:
            _bootstrap(job.only(of_rows), design, known, intervals, found, advance)
    results: Any
    for results in (*found.intervals.values(), *found.comparisons.values()):
        results |= {key: results.pop(key) for key in job.metrics}  # in the caller's order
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
    job: Job, design: Design, known: Any, intervals: bool, found: Inference, advance: Callable[[int], Any]
) -> None:
    with quietly() if known else nullcontext():
        values = {
            name: panel.results(known[name] if known else job.summaries(name)) for name, panel in job.panels.items()
        }
    frequencies = design.weight_type != "sampling" and job.study.first.weight is not None
    samples, units = resample(job, design.seed, design.n_resamples, frequencies=frequencies, advance=advance)
    first = next(iter(samples))
    for name in samples:
        for key, metric in job.metrics.items():
            reader = Percentiles(key, metric, design.level, units)
            estimates, drawn = ([as_array(x[model][key]) for model in (name, first)] for x in (values, samples))
            found.doubtful |= bool(np.isfinite(estimates[0]).all() and not np.isfinite(drawn[0]).all())
            if intervals:
                found.intervals.setdefault(name, {})[key] = reader.interval(estimates[0], drawn[0])
            if name != first:
                with quietly() if intervals else nullcontext():  # the intervals have counted what was dropped
                    found.comparisons.setdefault(name, {})[key] = reader.comparison(estimates, drawn)


def _delong(job: Job, design: Design, known: Any, intervals: bool, found: Inference) -> None:
    with quietly() if known else nullcontext():
        rankings = {name: (known[name] if known else job.batch(name)).ranking().only for name in job.panels}
        areas = {name: delong.Area(ordered, job.rows(name)) for name, ordered in rankings.items()}
    first = next(iter(areas.values()))
    if min(first.p, first.n) == 1:
        found.doubtful = True
        warn("DeLong's variance needs two rows of each class, but one class has a single row: it is given as NaN.")
    for name, area in areas.items():
        for key, metric in job.metrics.items():
            gini = metric.table_name == "gini"
            if intervals:
                found.intervals.setdefault(name, {})[key] = area.interval(design.level, gini)
            if area is not first:
                found.comparisons.setdefault(name, {})[key] = area.minus(first, design.level, gini)
