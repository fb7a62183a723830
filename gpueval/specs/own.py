"""Metrics that users write."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gpueval.backends import Array
from gpueval.inputs.task import TASKS
from gpueval.specs.naming import Metric
from gpueval.specs.spec import MetricSpec
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

UsersTerm = Callable[[Any, Any, Any], Any]  # of a namespace, and of two of its arrays


def users_term(xp: Any, reading: Reading, term: UsersTerm) -> Array:
    kind = reading.task.kind
    y_true = reading.label if kind == "multiclass" else reading.y_true
    values = xp.wide(xp.call(term, y_true, reading.y_pred if kind == "regression" else xp.wide(reading.score)))
    if values.ndim != y_true.ndim:
        raise ValueError("The term of a mean_metric must give one value for each value of y_true.")
    return values


def _users_mean(summaries: Summaries, _term: UsersTerm) -> Any:
    return summaries.moments(Term(users_term, (_term,)))[0].overall


def mean_metric(term: UsersTerm, *, greater_is_better: bool, name: str | None = None) -> Metric:
    """The weighted mean of a term of your own, for wherever a metric's name goes.

    Args:
        term: `term(xp, y_true, y_pred)`, a pure function of each row that is written with the Array API namespace
            `xp`. Its arguments are float64, except that multiclass labels are int64 codes. Scores arrive as they
            were passed.
        greater_is_better: Whether a greater value is a better model, for scorers and verdicts.
        name: Its key in results. By default, the name of `term`.

    Returns:
        The metric.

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
    key: str = name or getattr(term, "__name__", "<lambda>").replace("<lambda>", "mean_metric")
    spec = MetricSpec(f"mean_metric:{key}", partial(_users_mean, _term=term), "values", TASKS, greater_is_better)
    return Metric(key, spec, remake=partial(mean_metric, term, greater_is_better=greater_is_better, name=key))
