"""A plain `f(y_true, y_pred)` as a metric, for where all the rows are at hand."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from gpueval.backends import Array
from gpueval.inputs.task import TASKS
from gpueval.specs.spec import MetricSpec
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Summaries

PlainFunction = Callable[..., object]


def accepts(function: PlainFunction, *arguments: object, **options: object) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    except ValueError:  # A compiled function may have no signature to read.
        pass
    return True


def value_of(function: PlainFunction, name: str, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if weights and not accepts(function, y_true, y_pred, **weights):
        raise ValueError(f"There are weights, but the function {name} takes no sample_weight.")
    value: Any = function(y_true, y_pred, **weights)
    if getattr(value, "ndim", 0) or not hasattr(value, "__float__"):
        raise ValueError(f"The function {name} must give one number, but it gave a {type(value).__name__}.")
    return float(value)


def _zero_once_checked(xp: Any, reading: Reading) -> Array:
    y_pred = reading.y_pred if reading.task.kind == "regression" else reading.score
    return xp.zeros_like(reading.y_true if y_pred.ndim > reading.y_true.ndim else xp.wide(y_pred))


def _formula(summaries: Summaries, _function: Callable[..., float]) -> Any:
    summaries.moments(Term(_zero_once_checked))
    return summaries.of_rows(_function)


def spec_of(function: PlainFunction, name: str, greater_is_better: Any) -> MetricSpec:
    if not accepts(function, None, None):
        raise ValueError(f"As a metric, the function {name} must take (y_true, y_pred).")
    formula = partial(_formula, _function=partial(value_of, function, name))
    return MetricSpec(f"function:{name}", formula, "values", TASKS, greater_is_better)
