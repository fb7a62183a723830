"""One or several models' predictions of the same rows: where `evaluate`, the intervals and the plots all start."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gpueval.backends import Array, Backend, locate
from gpueval.backends.portable.blocks import presence
from gpueval.checks import WEIGHT, BadValue, listed, require_option
from gpueval.inputs.arrays import mismatch, no_rows
from gpueval.inputs.groups import arrays_in, encode_groups
from gpueval.inputs.predictions import Expected, Predictions
from gpueval.inputs.reader import read
from gpueval.inputs.task import ALL_TASKS, TASKS
from gpueval.inputs.thresholds import thresholds_by_model, with_threshold
from gpueval.specs.metric_set import Metrics, MetricSet, expected_by, require_values
from gpueval.summaries.queries import by_query

ByModel = dict[Any, Predictions]  # a lone model's name is None


class Arguments(NamedTuple):
    """The arguments that say what the rows are. `evaluate` documents them."""

    y_true: Any
    models: Mapping[Any, tuple[str, Any]]  # by each model's name: what errors call it, and its predictions
    task: str | None = None
    pos_label: Any = None
    labels: Any = None
    from_logits: bool = False
    raw_scores: bool = False
    threshold: Any = None
    sample_weight: Any = None
    by: Any = None
    groups: Any = None
    clusters: Any = None

    @property
    def keys(self) -> dict[str, Any]:
        return {name: x for name in ("by", "groups", "clusters") if (x := getattr(self, name)) is not None}

    @property
    def backend(self) -> Backend:
        keys = [array for x in self.keys.values() for array in arrays_in(x)]
        return locate(*(x for _, x in self.models.values()), self.y_true, self.sample_weight, *keys)


def named_models(y_pred: Any) -> dict[Any, tuple[str, Any]]:
    if not isinstance(y_pred, Mapping):
        return {None: ("y_pred", y_pred)}
    if not y_pred or None in y_pred:
        raise ValueError("A mapping y_pred must hold at least one model, and None is not a name.")
    return {name: (f"y_pred[{name!r}]", values) for name, values in y_pred.items()}


def first_of(models: ByModel) -> Predictions:
    return next(iter(models.values()))


def read_models(backend: Backend, metrics: Metrics, given: Arguments) -> ByModel:
    """The rows as `metrics` need them. Those of zero weight are taken out, so that all per-row arrays line up.

    A ranking task comes back with one row for each query.
    """
    require_values(metrics)
    positives = [x for x in (given.pos_label, *(one.pos_label for one in metrics.values())) if x is not None]
    if any(label != positives[0] for label in positives):
        raise ValueError(f"One call has one positive class, but pos_label is given as {listed(positives)}.")
    if given.task is not None:
        require_option("task", given.task, ALL_TASKS)
    known = ALL_TASKS if metrics else TASKS
    tasks = [given.task] if given.task else [x for x in known if all(x in one.spec.tasks for one in metrics.values())]
    expected = expected_by(metrics, tuple(tasks), given.from_logits, given.raw_scores)
    models = read_as(backend, expected, given._replace(pos_label=positives[0] if positives else None))
    if (task := first_of(models).task).kind == "ranking":
        task = MetricSet(metrics, task, ()).task
        return {name: by_query(model, task) for name, model in models.items()}
    if given.groups is not None and not any(one.spec.needs_groups for one in metrics.values()):
        raise ValueError(
            "groups is for a metric with groups of its own, such as group_auc. To break results down, use by."
        )
    return models


def read_as(backend: Backend, expected: Expected, given: Arguments) -> ByModel:
    y_preds = dict(given.models.values())
    found = read(backend, expected, given.y_true, y_preds, given.sample_weight, given.labels, given.pos_label)
    keys = {name: encode_groups(backend, name, x, allow_missing=name == "by") for name, x in given.keys.items()}
    for name, (codes, _) in keys.items():
        if codes.shape[0] != found[0].size:
            raise mismatch(("y_true", name), found[0].rows.y_true, codes)
    models = dict(zip(given.models, found, strict=True))
    thresholds = thresholds_by_model(given.threshold, {name: not one.task.hard for name, one in models.items()})
    present, classes = _present(backend, found[0].rows.weight), _with_a_negative(found[0])
    for name, one in models.items():
        task = with_threshold(one.task, thresholds[name], one.headings or classes)
        one = one._replace(task=task, classes=classes).with_keys(keys)
        models[name] = one if present is None else one.subset(present)
    return models


def _present(backend: Backend, weight: Array) -> Array:
    """The rows that have some weight; None if all have."""
    if weight is None:
        return None
    least, greatest = backend.extent(weight)
    if not (least >= WEIGHT.low and greatest <= WEIGHT.high):
        raise BadValue("sample_weight", WEIGHT, least if least < 0 else greatest)
    if not greatest:
        raise no_rows()
    return None if least else backend.nonzero(presence(backend.ops, weight=backend.widen_half(weight)))


def _with_a_negative(predictions: Predictions) -> list[Any]:
    """The classes, with a name for the negative one if no row has it."""
    first, *others = predictions.classes
    if first is None and predictions.task.kind == "binary":
        first = f"not {others[0]}" if isinstance(others[0], str) else int(others[0] == 0)
    return [first, *others]
