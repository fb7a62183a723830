"""The `threshold` argument: one number, one for each label, or either of those for each model."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gpueval.checks import listed, require_number
from gpueval.inputs.arrays import library_of, option_array
from gpueval.inputs.headings import column_order, has_names
from gpueval.inputs.task import Task


def require_one_scale(from_logits: bool, raw_scores: bool) -> None:
    if from_logits and raw_scores:
        raise ValueError("Scores are either from_logits or raw_scores, but both are true.")


def _checked(task: Task, threshold: Any) -> float:
    """Infinity is allowed on every scale, because `best_threshold` gives it where predicting no positive is best."""
    if (number := require_number("threshold", threshold)) == math.inf or task.raw_scores:
        return number
    return require_number("threshold", threshold, 0, 1)


def with_threshold(task: Task, threshold: Any, names: Sequence[Any]) -> Task:
    """The task with one model's threshold. `names` are the labels, for thresholds that come with names."""
    if threshold is None:
        return task._replace(threshold=None if task.raw_scores else 0.5)
    if not isinstance(threshold, (Mapping, Sequence)) and not getattr(threshold, "ndim", 0):
        return task._replace(threshold=_checked(task, threshold))
    if task.kind != "multilabel":
        raise ValueError("threshold must be one number here: only a multilabel task has one for each label.")
    keys = list(threshold.keys()) if isinstance(threshold, Mapping) or library_of(threshold) == "pandas" else None
    values = option_array("threshold", list(threshold.values()) if isinstance(threshold, Mapping) else threshold)
    if values.shape != (task.width,):
        raise ValueError(f"threshold has shape {values.shape}, but there are {task.width} labels.")
    if keys and (order := column_order("threshold", keys, names)):
        values = values[order]
    elif isinstance(threshold, Mapping) or has_names(threshold):
        raise ValueError(f"threshold names {listed(keys)}, but the labels are {listed(names)}. Pass a list instead.")
    return task._replace(threshold=tuple(_checked(task, x) for x in values.tolist()))


def thresholds_by_model(threshold: Any, models: Mapping[Any, bool]) -> dict[Any, Any]:
    """Each model's threshold. `models` says for each name whether it has scores, and so needs one."""
    if None in models or not isinstance(threshold, Mapping):
        return dict.fromkeys(models, threshold)
    if threshold.keys() - models.keys() or any(needs and name not in threshold for name, needs in models.items()):
        raise ValueError(f"threshold names the models {listed(list(threshold))}, but they are {listed(list(models))}.")
    return {name: threshold.get(name) for name in models}
