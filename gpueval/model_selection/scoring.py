"""The `scoring` argument, and the scores of one fitted estimator on one set of rows."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, TypeAlias

from gpueval.model_selection.experiment import Params
from gpueval.specs.naming import MetricLike
from gpueval.specs.plain_function import accepts
from gpueval.specs.scorer import Scorer, scorer

Scoring: TypeAlias = MetricLike | Callable[..., object]
SINGLE = "score"  # the name of the one score, where `scoring` is not a collection


class _OwnScore:
    """The estimator's `score` method."""

    def __init__(self, estimator: Any) -> None:
        if not hasattr(estimator, "score"):
            raise ValueError(f"{type(estimator).__name__} has no score method, so scoring must name a metric.")
        self.template = estimator

    def __call__(self, estimator: Any, X: Any, y: Any, **params: Any) -> Any:
        return estimator.score(*((X,) if y is None else (X, y)), **params)

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import get_routing_for_object

        return get_routing_for_object(self.template)


class _Described:
    """An estimator, with the `classes_` that it may not declare."""

    def __init__(self, estimator: Any, classes: Any) -> None:
        self._estimator, self.classes_ = estimator, classes

    def __getattr__(self, name: str) -> Any:
        return getattr(self._estimator, name)


def one_scorer(scoring: Any, estimator: Any) -> Any:
    if scoring is None:
        return _OwnScore(estimator)
    if isinstance(scoring, (list, tuple, set, Mapping)):
        raise ValueError("scoring must be a single metric here. cross_validate takes several.")
    if not callable(scoring):
        return scorer(scoring)
    if inspect.isfunction(scoring) and str(scoring.__module__).startswith(("gpueval.metrics", "sklearn.metrics")):
        raise ValueError(f"scoring takes a metric's name or a scorer, not the function {scoring.__name__}.")
    return scorer(scoring, greater_is_better=True) if _is_plain_function(scoring) else scoring


def _is_plain_function(scoring: Callable[..., object]) -> bool:
    """Does it take (y_true, y_pred), rather than (estimator, X, y)? If it could take either, its names decide."""
    if not accepts(scoring, None, None, None):
        return accepts(scoring, None, None)
    return inspect.isfunction(scoring) and next(iter(inspect.signature(scoring).parameters)).startswith("y")


def named_scorers(scoring: Any, estimator: Any) -> dict[str, Any]:
    if isinstance(scoring, Mapping):
        named = [(name, one_scorer(each, estimator)) for name, each in scoring.items()]
    elif isinstance(scoring, (list, tuple, set)):
        named = [(getattr(made := one_scorer(each, estimator), "name", None), made) for each in scoring]
    else:
        return {SINGLE: one_scorer(scoring, estimator)}
    names = [name for name, _ in named]
    if not names or not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"scoring needs at least one metric, each with its own name (use a dict); got names {names}.")
    return dict(named)


def pending_scores(
    scorers: Mapping[str, Any], estimator: Any, classes: Any, X: Any, y: Any, params: Mapping[str, Params]
) -> Iterator[tuple[str, Any]]:
    """Each name, with a call that gives its score. Metrics share one prediction for each method of the estimator."""
    predict = cache(lambda method: getattr(estimator, method)(X))
    for name, each in scorers.items():
        call = (
            partial(each.score, predict, _Described(estimator, classes), y)
            if isinstance(each, Scorer)
            else partial(each, estimator, X, y)
        )
        yield name, partial(call, **params.get(name, {}))


def as_number(name: str, score: Any) -> float:
    if isinstance(score, (str, Mapping, list, tuple)) or any(length != 1 for length in getattr(score, "shape", ())):
        raise ValueError(f"scoring must give one number for each split, but {name!r} gave {type(score).__name__}.")
    return float(score.item() if hasattr(score, "item") else score)
