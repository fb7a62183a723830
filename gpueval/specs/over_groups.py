"""Any metric within each group, and then its mean over the groups."""

from functools import partial
from typing import Any

import numpy as np

from gpueval.checks import quietly, warn
from gpueval.specs.naming import Metric, MetricLike, resolve
from gpueval.specs.spec import MetricSpec
from gpueval.summaries.source import Summaries

# These options stand a number in for an undefined value. Unless the user chose one, they are set to give none.
_NO_STAND_IN = {"zero_division": np.nan, "replace_undefined_by": np.nan, "force_finite": False}


def _mean(summaries: Summaries, metric: Metric, **_shaping: object) -> Any:
    chosen = {name: x for name, x in metric.options_for(summaries.task.kind).items() if str(x) != "warn"}
    options = {name: x for name, x in _NO_STAND_IN.items() if name in metric.spec.options} | chosen

    def where_defined(values: np.ndarray) -> np.ndarray:
        defined = np.isfinite(values) if "force_finite" in options else ~np.isnan(values)
        if not defined.any(axis=0).all():
            warn(f"{metric.name} is undefined in every group, so its mean over the groups is given as NaN.")
        return np.where(defined, values, 0).sum(axis=0) / defined.sum(axis=0)

    with quietly():
        found = summaries.each_group(partial(metric.spec.formula, **options))
    return tuple(map(where_defined, found)) if isinstance(found, tuple) else where_defined(found)


def mean_over_groups(metric: MetricLike, *, name: str | None = None) -> Metric:
    """A metric within each of the `groups`, and then the mean over those where it is defined: Dice by image, say.

    Each group counts once, whatever its size. A 0/0 is left out rather than counted as 0, whether it is a group's or
    that of one class within a group, unless the metric sets `zero_division`.

    Args:
        metric: Any metric, or its name.
        name: Its key in results. By default, "mean_" and the metric's own.

    Returns:
        The metric, for wherever a name goes and `groups` can be given.

    Examples:
        >>> from gpueval import Evaluator
        >>> evaluator = Evaluator([mean_over_groups("dice")], task="binary")
        >>> evaluator.update([[1, 1], [1, 0], [0, 0]], [[1, 1], [0, 1], [0, 0]], groups=[7, 8, 9])
        >>> evaluator.compute()
        {'mean_dice': 0.5}
    """
    inner = resolve(metric)
    own, key = inner.spec, name or f"mean_{inner.name}"
    if own.needs_groups or own.result != "values":
        raise ValueError(f"{inner.name} has no value within a group, so it has no mean over groups.")
    tasks = tuple(task for task in own.tasks if task != "ranking")  # There, groups are the queries.
    spec = MetricSpec("mean_over_groups", _mean, own.reads, tasks, own.greater_is_better, own.bounds, needs_groups=True)
    remake = partial(mean_over_groups, inner, name=key)
    # Reports and evaluators read these options to learn what a result's entries are.
    shaping = {name: x for name, x in inner.options.items() if name in ("labels", "multioutput")}
    return Metric(key, spec, {"metric": inner, **shaping}, inner.pos_label, remake, needs_rows=inner.needs_rows)
