"""Every model's metrics on the same resamples, a bounded number at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.checks import quietly
from gpueval.metrics.naming import Metric
from gpueval.metrics.panel import Panel
from gpueval.stats.draws import Draws
from gpueval.stats.job import Job, option_of
from gpueval.summaries.resampled import Resampled
from gpueval.summaries.source import Batch

Samples = dict[Any, dict[str, np.ndarray]]  # by model and key, with a first axis of resamples
_CHUNKS_PER_WAVE = 32
_MOST_IN_CHUNK = 1 << 25  # values in each of a chunk's few arrays, so that a small GPU has room
# These see only where the labels change along a ranking. Average precision also sees each positive.
_BY_RUNS = {"roc_auc", "gini", "ks", "tpr_at_fpr"}


def as_array(value: Any) -> np.ndarray:
    return np.stack(value, axis=-1) if isinstance(value, tuple) else np.asarray(value, np.float64)


def _strict(metric: Metric, task: str) -> Metric:
    """The metric without its stand-in for 0/0, unless the user chose one. Within an average, that is its definition."""
    options = dict(metric.options)
    if (
        option_of(metric, "average", task) in ("binary", "micro", None)
        and option_of(metric, "zero_division", task) == "warn"
    ):
        options["zero_division"] = np.nan
    if option_of(metric, "force_finite", task) is True:
        options.setdefault("force_finite", False)
    return replace(metric, options=options)


def _sorts_again(metric: Metric, task: str) -> bool:
    return metric.table_name == "group_auc" or (task == "multiclass" and metric.options.get("multi_class") == "ovo")


def _merged_runs(metrics: dict[str, Metric]) -> tuple[bool, ...]:
    ranking = {
        metric.table_name
        for metric in metrics.values()
        if metric.row.reads in ("scores", "values") or metric.options.get("strategy") == "quantile"
    }
    return (False, True) if ranking <= _BY_RUNS else (False,) if ranking <= {*_BY_RUNS, "average_precision"} else ()


class _Model:
    def __init__(self, job: Job, name: Any, rows: Rows, unit: Array) -> None:
        task, self.classes, kind = job.panels[name].task, job.study.classes, job.study.task
        self.backend, self.rows, self.unit = job.backend, rows, unit
        metrics = {key: _strict(metric, kind) for key, metric in job.metrics.items()}
        again = {key: metrics.pop(key) for key in list(metrics) if _sorts_again(metrics[key], kind)}
        self.panel, self.again = Panel(metrics, task, self.classes), Panel(again, task, self.classes)
        self.resampled = Resampled(self.panel.plan, job.backend, rows._replace(group=None), unit, _merged_runs(metrics))
        self.nested = rows.group is not None and unit is not None and self._groups_are_within_clusters()

    def _groups_are_within_clusters(self) -> bool:
        backend, xp, group = self.backend, self.backend.xp, self.rows.group
        unit = backend.ops.wide(self.unit)
        return bool(xp.all(backend.take(backend.binmax(group, self.rows.shape[0], unit), group) == unit))

    def _drawn(self, count: Array) -> Rows:
        backend, xp, rows = self.backend, self.backend.xp, self.rows
        if not self.nested:
            return rows._replace(weight=count if rows.weight is None else count * backend.ops.wide(rows.weight))
        # Each copy of a cluster brings groups of its own, as another cluster would.
        count = xp.astype(count, xp.int64)
        stops = backend.cumulative(count)
        place = backend.ranges([0], [int(stops[-1])])
        index = xp.searchsorted(stops, place, side="right")
        y_true, y_pred, weight, _, group = (None if x is None else backend.take(x, index) for x in rows[:5])
        return Rows(y_true, y_pred, weight, group=group + (backend.take(stops, index) - place) * rows.shape[0])

    def __call__(self, counts: Array) -> dict[str, np.ndarray]:
        found = {key: as_array(value) for key, value in self.panel.results(self.resampled(counts)).items()}
        if self.again.metrics:
            of_rows = self.resampled.of_rows(counts)
            drawn = (self._drawn(of_rows[i, :]) for i in range(counts.shape[0]))
            results = [self.again.results(Batch(self.backend, x, self.again.task, self.classes)) for x in drawn]
            found |= {key: np.array([result[key] for result in results]) for key in self.again.metrics}
        return found


def resample(
    job: Job, seed: int, n_resamples: int, *, frequencies: bool, advance: Callable[[int], Any]
) -> tuple[Samples, int]:
    """The samples, and how many independent things each drew. `frequencies` says that the weights count rows."""
    backend, study, xp = job.backend, job.study, job.backend.xp
    rows, unit = {name: job.rows(name) for name in study.models}, None
    if "clusters" in study.keys:
        codes, names = study.keys["clusters"]
        draws, unit = Draws(backend, seed, len(names)), xp.astype(codes, xp.int64, copy=False)
    else:
        draws = Draws(backend, seed, study.size, study.first.weight if frequencies else None)
        rows = {name: x._replace(weight=None) if frequencies else x for name, x in rows.items()}
    rows = {name: x if x.weight is None else x._replace(weight=backend.ops.wide(x.weight)) for name, x in rows.items()}
    models = {name: _Model(job, name, x, unit) for name, x in rows.items()}

    def of_chunk(resamples: range) -> Samples:
        counts = draws(resamples)
        with quietly():
            return {name: model(counts) for name, model in models.items()}

    cells = [np.prod(getattr(recipe, "shape", 1)) for x in job.panels.values() for recipe in x.plan.recipes.values()]
    step = max(
        min(backend.block_values, _MOST_IN_CHUNK) // int(max(draws.cost, study.size * study.first.width, *cells)), 1
    )
    chunks = [range(start, min(start + step, n_resamples)) for start in range(0, n_resamples, step)]
    # The first chunk runs alone, because it makes the sorts that the others share.
    waves = [chunks[:1], *(chunks[i : i + _CHUNKS_PER_WAVE] for i in range(1, len(chunks), _CHUNKS_PER_WAVE))]
    parts = []
    for wave in waves:
        parts += backend.each(of_chunk, wave)
        advance(sum(map(len, wave)))
    samples = {name: {key: np.concatenate([x[name][key] for x in parts]) for key in job.metrics} for name in models}
    return samples, draws.individuals
