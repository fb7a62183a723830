"""What cross-validation asks of an estimator, by scikit-learn's conventions but without importing it."""

import copy
from typing import Any


def clone(estimator: Any) -> Any:
    """A copy to fit: rebuilt from its parameters if it declares them, otherwise a deep copy."""
    if isinstance(estimator, type):
        return estimator
    if hasattr(estimator, "__sklearn_clone__"):
        return estimator.__sklearn_clone__()
    if hasattr(estimator, "get_params") and hasattr(estimator, "fit"):
        return type(estimator)(**clone(dict(estimator.get_params(deep=False))))
    if type(estimator) is dict:
        return {name: clone(value) for name, value in estimator.items()}
    if type(estimator) in (list, tuple):
        return type(estimator)(map(clone, estimator))
    return copy.deepcopy(estimator)


def require_estimator(name: str, estimator: Any) -> None:
    if isinstance(estimator, type):
        raise ValueError(f"{name} must be an instance, such as {estimator.__name__}(), not the class.")
    if not hasattr(estimator, "fit"):
        raise ValueError(f"{name} must have a fit method; got {type(estimator).__name__}.")


def is_classifier(estimator: Any) -> bool:
    """As it declares itself; or if it does not, whether it gives scores for classes."""
    if hasattr(estimator, "__sklearn_tags__"):
        return estimator.__sklearn_tags__().estimator_type == "classifier"
    if hasattr(estimator, "_estimator_type"):
        return estimator._estimator_type == "classifier"
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def is_pairwise(estimator: Any) -> bool:
    """Does its X hold a value for each pair of rows, as a precomputed kernel does?"""
    return hasattr(estimator, "__sklearn_tags__") and estimator.__sklearn_tags__().input_tags.pairwise
