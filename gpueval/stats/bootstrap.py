"""Every model's metrics on the same resamples, a bounded number at a time."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.checks import quietly
from gpueval.inputs.arrays import is_sparse, numbers
from gpueval.inputs.predictions import Predictions
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.specs.models import ByModel, first_of
from gpueval.specs.naming import Metric
from gpueval.stats.draws import Draws
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.resampled import Resampled

Samples = dict[Any, dict[str, np.ndarray]]  # by model and key, with a first axis of resamples
_CHUNKS_PER_WAVE = 32
_MOST_IN_CHUNK = 1 << 25  # values in each of a chunk's few arrays, so that a small GPU has room


def as_array(value: Any) -> np.ndarray:
    return np.stack(value, axis=-1) if isinstance(value, tuple) else np.asarray(value, np.float64)


def _strict(metric: Metric, kind: str) -> Metric:
    """The metric without its stand-in for 0/0, unless the user chose one. Within an average, that is its definition."""
    options = dict(metric.options)
    if metric.option("average", kind) in ("binary", "micro", None) and metric.option("zero_division", kind) == "warn":
        options["zero_division"] = np.nan
    if metric.option("force_finite", kind) is True:
        options.setdefault("force_finite", False)
    return replace(metric, options=options)


def _merged_runs(metrics: MetricSet) -> tuple[bool, ...]:
    """The classes whose runs every metric ignores, with True for the positives."""
    specs = [metric.spec for key, metric in metrics.metrics.items() if metrics.plan_of(key).ranks]
    runs = {False: "negatives", True: "positives"}
    return tuple(label for label, name in runs.items() if all(name in spec.ignores_runs_of for spec in specs))


class _Model:
    def __init__(self, metrics: Metrics, predictions: Predictions, unit: Array, weighted: bool) -> None:
        backend, task, classes, rows = predictions[:4]
        self.predictions, self.backend, self.rows, self.unit = predictions, backend, rows, unit
        strict = {key: _strict(metric, task.kind) for key, metric in metrics.items()}
        plan_of = MetricSet(strict, task, classes).plan_of
        # One sort cannot serve every resample where the groups, or the weights of pairs of classes, change with it.
        again = {
            key: x
            for key, x in strict.items()
            if x.spec.needs_groups or x.needs_rows or "pairs" in plan_of(key).recipes
        }
        self.shared = MetricSet({key: x for key, x in strict.items() if key not in again}, task, classes)
        self.again = MetricSet(again, task, classes)
        self.resampled = Resampled(
            self.shared.plan, backend, rows._replace(group=None), unit, _merged_runs(self.shared)
        )
        self.nested = bool(again) and rows.group is not None and unit is not None and self._groups_are_within_clusters()
        # A plain function need not take weights, unless the caller gave some.
        self.repeats_rows = self.nested or (not weighted and any(x.needs_rows for x in again.values()))

    def _groups_are_within_clusters(self) -> bool:
        backend, xp, group = self.backend, self.backend.xp, self.rows.group
        unit = backend.ops.wide(self.unit)
        return bool(xp.all(backend.take(backend.binmax(group, self.rows.shape[0], unit), group) == unit))

    def _drawn(self, count: Array) -> Rows:
        backend, xp, rows = self.backend, self.backend.xp, self.rows
        if not self.repeats_rows:
            return rows._replace(weight=count if rows.weight is None else count * backend.ops.wide(rows.weight))
        count = xp.astype(count, xp.int64)
        stops = backend.cumulative(count)
        place = backend.ranges([0], [int(stops[-1])])
        index = xp.searchsorted(stops, place, side="right")
        y_true, y_pred, weight, _, group = (None if x is None else backend.take(x, index) for x in rows[:5])
        if self.nested:  # Each copy of a cluster brings groups of its own, as another cluster would.
            group = group + (backend.take(stops, index) - place) * rows.shape[0]
        return Rows(y_true, y_pred, weight, group=group)

    def __call__(self, counts: Array) -> dict[str, np.ndarray]:
        found = {key: as_array(value) for key, value in self.shared.results(self.resampled(counts)).items()}
        if self.again.metrics:
            of_rows = self.resampled.of_rows(counts)
            drawn = (self._drawn(of_rows[i, :]) for i in range(counts.shape[0]))
            results = [self.again.results(InMemory(self.predictions._replace(rows=x))) for x in drawn]
            found |= {key: np.array([result[key] for result in results]) for key in self.again.metrics}
        return found


def as_dense(model: Predictions, keeps_weights: bool) -> Predictions:
    """The rows as dense arrays, with float64 weights or none."""
    backend, rows = model.backend, model.rows
    if is_sparse(rows.y_true):
        rows = rows._replace(
            y_true=numbers(backend, "y_true", rows.y_true), y_pred=numbers(backend, "y_pred", rows.y_pred)
        )
    weight = backend.ops.wide(rows.weight) if keeps_weights and rows.weight is not None else None
    return model._replace(rows=rows._replace(weight=weight))


def resample(
    metrics: Metrics,
    by_model: ByModel,
    seed: int,
    n_resamples: int,
    *,
    frequencies: bool,
    advance: Callable[[int], Any],
) -> tuple[Samples, int]:
    """The samples, and how many independent things each drew. `frequencies` says that the weights count rows."""
    first, unit = first_of(by_model), None
    backend, xp = first.backend, first.backend.xp
    if "clusters" in first.keys:
        codes, names = first.keys["clusters"]
        draws, unit = Draws(backend, seed, len(names)), xp.astype(codes, xp.int64, copy=False)
    else:
        draws = Draws(backend, seed, first.size, first.rows.weight if frequencies else None)
    keeps_weights, weighted = unit is not None or not frequencies, first.rows.weight is not None
    models = {name: _Model(metrics, as_dense(x, keeps_weights), unit, weighted) for name, x in by_model.items()}

    def of_chunk(resamples: range) -> Samples:
        counts = draws(resamples)
        with quietly():
            return {name: model(counts) for name, model in models.items()}

    cells = [np.prod(getattr(recipe, "shape", 1)) for x in models.values() for recipe in x.shared.plan.recipes.values()]
    step = max(
        min(backend.block_values, _MOST_IN_CHUNK) // int(max(draws.cost, first.size * first.rows.width, *cells)), 1
    )
    chunks = [range(start, min(start + step, n_resamples)) for start in range(0, n_resamples, step)]
    # The first chunk runs alone, because it makes the sorts that the others share.
    waves = [chunks[:1], *(chunks[i : i + _CHUNKS_PER_WAVE] for i in range(1, len(chunks), _CHUNKS_PER_WAVE))]
    parts = []
    for wave in waves:
        parts += backend.each(of_chunk, wave)
        advance(sum(map(len, wave)))
    samples = {name: {key: np.concatenate([x[name][key] for x in parts]) for key in metrics} for name in models}
    return samples, draws.individuals
