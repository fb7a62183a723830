"""Metrics that users write as means over the rows."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import TASKS, Task
from gpueval.specs.elementwise import Elementwise, UsersFormula
from gpueval.specs.naming import Metric, key_of
from gpueval.specs.spec import MetricSpec
from gpueval.specs.terms import CheckedTerm, MixesRows, UsersTerm
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.moments import Term
from gpueval.summaries.source import Summaries


def _mean(summaries: Summaries, _term: CheckedTerm) -> Any:
    return summaries.moments(Term(_term))[0].overall


def _of_means(summaries: Summaries, _combine: Elementwise, _terms: list[CheckedTerm]) -> np.ndarray:
    values = _combine(*(moment.overall for moment in summaries.moments(*map(Term, _terms))))
    _combine.warn_if_undefined(values)
    return values


def _fingerprint(term: CheckedTerm, task: Task, outputs: int = 1) -> str:
    """A term has no lasting identity, so stored states know it by its mean on a few fixed rows."""
    task = task._replace(width=outputs, ignored_cell=None) if task.kind == "regression" else task
    y_pred = (np.arange(7 * task.columns) * 0.37 % 0.9 + 0.05).reshape((7, -1) if task.columns > 1 else 7)
    y_true = np.arange(7) % task.width if task.kind == "multiclass" else (y_pred * 13 % 1 > 0.5) * 1.0
    rows = Rows(y_true * 1.5 + y_pred[::-1] if task.kind == "regression" else y_true, y_pred)
    try:
        with np.errstate(all="ignore"):
            return f"{float(_mean(InMemory(Predictions(HOST, task, (), rows)), term)):.6g}"
    except MixesRows:  # With one output, the last axis is the rows.
        return _fingerprint(term, task, 3) if outputs == 1 else "unknown"
    except Exception:  # It works only on its own device, or with its own number of outputs.
        return "unknown"


def mean_metric(term: UsersTerm, *, greater_is_better: bool, name: str | None = None) -> Metric:
    """The weighted mean of a term of your own, for wherever a metric's name goes.

    Args:
        term: `term(xp, y_true, y_pred)`, a pure function of each row that is written with the Array API namespace
            `xp`. Its arguments are float64, except that multiclass labels are int64 codes. Scores arrive as they
            were passed. It gives a value for each value of `y_true`, or one for each row. A term that lets one row's
            value depend on another row is refused.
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
    key = name or key_of(term, "mean_metric")
    checked = CheckedTerm(term, key)
    spec = MetricSpec(f"mean_metric:{key}", partial(_mean, _term=checked), "values", TASKS, greater_is_better)
    remake = partial(mean_metric, term, greater_is_better=greater_is_better, name=key)
    return Metric(key, spec, remake=remake, fingerprint=partial(_fingerprint, checked))


def metric_of_means(
    function: UsersFormula, terms: Sequence[UsersTerm], *, greater_is_better: bool | None, name: str | None = None
) -> Metric:
    """A formula of the weighted means of several terms, for wherever a metric's name goes.

    Args:
        function: It takes the mean of each term, and gives a number.
        terms: Each is `term(xp, y_true, y_pred)`, as for `mean_metric`.
        greater_is_better: Whether a greater value is a better model, for scorers and verdicts; None if neither is.
        name: Its key in results. By default, the name of `function`.

    Returns:
        The metric.

    Examples:
        >>> from gpueval import evaluate
        >>> terms = [lambda xp, y, p: xp.abs(y - p), lambda xp, y, p: xp.abs(y)]
        >>> wape = metric_of_means(lambda error, size: error / size, terms, greater_is_better=False, name="wape")
        >>> evaluate([1, 7], [2, 8], task="regression", metrics=[wape])["wape"]
        0.25
    """
    if not isinstance(terms, Sequence) or not terms:
        raise ValueError(f"terms must be a list of functions of (xp, y_true, y_pred); got {terms!r}.")
    key = name or key_of(function, "metric_of_means")
    combine, checked = Elementwise(function, len(terms), key), [CheckedTerm(term, key) for term in terms]
    formula = partial(_of_means, _combine=combine, _terms=checked)
    return Metric(
        key,
        MetricSpec(f"metric_of_means:{key}", formula, "values", TASKS, greater_is_better),
        remake=partial(metric_of_means, function, list(terms), greater_is_better=greater_is_better, name=key),
        fingerprint=lambda task: " ".join([combine.fingerprint(), *(_fingerprint(term, task) for term in checked)]),
    )
