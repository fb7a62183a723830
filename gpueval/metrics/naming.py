"""Metrics by name, with their options."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from gpueval.backends import Array
from gpueval.inputs.task import TASKS
from gpueval.metrics.calling import Formula, of_values
from gpueval.metrics.table import TABLE, Row
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

_SHORT_NAMES = {
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "mcc": "matthews_corrcoef",
    "brier": "brier_score_loss",
    "brier_score": "brier_score_loss",
    "ece": "expected_calibration_error",
    "iou": "jaccard",
    "dice": "f1",
}
_SUFFIXES: dict[str, dict[str, Any]] = {
    **{average: {"average": average} for average in ("macro", "micro", "weighted", "samples")},
    "per_class": {"average": None},
    "ovr": {"multi_class": "ovr"},
    "ovo": {"multi_class": "ovo"},
}


@dataclass(frozen=True, eq=False)
class Metric:
    """A row of the metric table with chosen options. `name` is its key in results, unless a mapping gives another."""

    name: str
    table_name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    pos_label: Any = None
    own_row: Row | None = None  # for a user's own metric

    @property
    def row(self) -> Row:
        return self.own_row or TABLE[self.table_name]

    @property
    def greater_is_better(self) -> bool | None:
        return self.row.greater_is_better

    def options_for(self, task: str) -> dict[str, Any]:
        """The formula's options. Plain "iou" and "dice" are means over the classes, unless the task is binary."""
        if task not in self.row.tasks:
            raise ValueError(f"{self.name} is a metric for {' or '.join(self.row.tasks)} tasks, not for {task}.")
        by_class = self.name in ("iou", "dice") and task != "binary"
        return {"average": "macro", **self.options} if by_class else dict(self.options)

    def __repr__(self) -> str:
        options = {**self.options, **({} if self.pos_label is None else {"pos_label": self.pos_label})}
        return f"metric({self.table_name!r}{''.join(f', {name}={value!r}' for name, value in options.items())})"


@cache
def parameters(function: Formula) -> dict[str, bool]:
    """The names of a function's public parameters after the first, and whether each is required."""
    found = list(inspect.signature(function).parameters.values())[1:]
    return {p.name: p.default is p.empty for p in found if not p.name.startswith("_")}


def _parse(name: str) -> tuple[str, dict[str, Any]] | None:
    if top := re.fullmatch(r"top_?(\d+)_accuracy", name):
        return "top_k_accuracy", {"k": int(top[1])}
    if (plain := _SHORT_NAMES.get(name, name)) in TABLE:
        return plain, {}
    for suffix, options in _SUFFIXES.items():
        stem = _parse(name.removesuffix(f"_{suffix}")) if name.endswith(f"_{suffix}") else None
        if stem and options.keys() <= parameters(TABLE[stem[0]].formula).keys() - stem[1].keys():
            return stem[0], stem[1] | options
    return None


def _unknown(name: str) -> ValueError:
    from difflib import get_close_matches

    stems = [*TABLE, *_SHORT_NAMES, "top5_accuracy"]
    names = stems + [longer for stem in stems for suffix in _SUFFIXES if _parse(longer := f"{stem}_{suffix}")]
    nearest = get_close_matches(name.lower().removesuffix("_score"), names, n=4, cutoff=0.4)
    return ValueError(f"No metric is named {name!r}. The nearest are: {', '.join(nearest or stems[:4])}.")


def metric(name: str, **options: Any) -> Metric:
    """A named metric with options, for wherever a name goes. The options are those of its function.

    Examples:
        >>> metric("fbeta_macro", beta=2)
        metric('fbeta', average='macro', beta=2)
    """
    if not (parsed := _parse(str(name))):
        raise _unknown(str(name))
    table_name, implied = parsed
    pos_label, allowed = options.pop("pos_label", None), parameters(TABLE[table_name].formula)
    for option in options:
        if option in implied and implied[option] != options[option]:
            raise ValueError(f"{name} already means {option}={implied[option]!r}.")
        if option not in allowed:
            raise ValueError(f"{name} has no option {option!r}; it has: {', '.join(allowed) or 'none'}.")
    if missing := [option for option, required in allowed.items() if required and option not in options]:
        raise ValueError(f"{name} needs the option {missing[0]}: write gpueval.metric({name!r}, {missing[0]}=...).")
    return Metric(name, table_name, implied | options, pos_label)


def users_term(xp: Any, reading: Reading, term: Callable[..., Array]) -> Array:
    task = reading.task
    y_true = reading.label if task.kind == "multiclass" else reading.y_true
    values = xp.wide(xp.call(term, y_true, reading.y_pred if task.kind == "regression" else xp.wide(reading.score)))
    if values.ndim != y_true.ndim:
        raise ValueError("The term of a mean_metric must give one value for each value of y_true.")
    return values


def _users_mean(summaries: Summaries, _term: Callable[..., Array]) -> Any:
    return summaries.moments(Term(users_term, (_term,)))[0].overall


def _users_function(term: Callable[..., Array], y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    return of_values(_users_mean, y_true, y_pred, sample_weight, _term=term)


def mean_metric(term: Callable[..., Array], *, greater_is_better: bool, name: str | None = None) -> Metric:
    """The weighted mean of your own `term(xp, y_true, y_pred)`, a pure function of each row written with `xp`.

    Its arguments are float64, except that multiclass labels are int64 codes. Scores arrive as they were passed.

    Examples:
        >>> from gpueval import Evaluator
        >>> cubic = mean_metric(lambda xp, y_true, y_pred: xp.abs(y_true - y_pred) ** 3, greater_is_better=False)
        >>> evaluator = Evaluator({"cubic": cubic}, task="regression")
        >>> evaluator.update([0, 0], [2, 0])
        >>> evaluator.compute()
        {'cubic': 4.0}
    """
    if not callable(term):
        raise ValueError(f"term must be a function of (xp, y_true, y_pred); got {term!r}.")
    name = name or getattr(term, "__name__", "<lambda>").replace("<lambda>", "mean_metric")
    row = Row(partial(_users_function, term), partial(_users_mean, _term=term), "values", TASKS, greater_is_better)
    return Metric(name, f"mean_metric:{name}", own_row=row)


def resolve(name: str | Metric) -> Metric:
    if isinstance(name, Metric):
        return name
    if not isinstance(name, str):
        raise ValueError(f"A metric is a name, gpueval.metric(...) or gpueval.mean_metric(...); got {name!r}.")
    return metric(name)


def resolve_all(metrics: str | Metric | Iterable[str | Metric] | Mapping[str, str | Metric]) -> dict[str, Metric]:
    """Each metric under its key in the results."""
    if isinstance(metrics, Mapping):
        resolved = {key: resolve(name) for key, name in metrics.items()}
    else:
        listing = [resolve(name) for name in ([metrics] if isinstance(metrics, (str, Metric)) else metrics)]
        resolved = {one.name: one for one in listing}
        if len(resolved) < len(listing):
            raise ValueError("Two metrics have the same name. Pass a mapping, to give each a key of its own.")
    if not resolved or not all(isinstance(key, str) for key in resolved):
        raise ValueError("metrics must hold at least one metric, and its keys must be strings.")
    return resolved
