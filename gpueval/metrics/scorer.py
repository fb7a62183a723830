"""Metrics in the form that scikit-learn's `scoring=` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.inputs.labels import label_list
from gpueval.metrics.naming import Metric, metric, parameters, resolve

_METHODS = {
    "labels": ("predict",),
    "values": ("predict",),
    "scores": ("decision_function", "predict_proba"),
    "probabilities": ("predict_proba",),
}


class Scorer:
    """Called as `(estimator, X, y)`. Greater is always better, so losses are negated."""

    def __init__(self, metric: Metric) -> None:
        if metric.greater_is_better is None or metric.options.get("average", "") is None:
            raise ValueError(f"{metric.name} is not one number for which more or less is better, so it cannot score.")
        self.metric, self.name = metric, metric.name

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self.score(lambda method: getattr(estimator, method)(X), estimator, y, sample_weight)

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches ask this before they pass weights on."""
        return "sample_weight" in parameters(self.metric.row.function)

    def get_metadata_routing(self) -> Any:
        """With scikit-learn's routing on, weights that are passed to a search reach the score."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._accept_sample_weight())
        return request

    def score(self, predict: Callable[[str], Any], estimator: Any, y: Any, sample_weight: Any = None) -> float:
        """The score, where `predict(name)` gives the output of that method of the estimator."""
        row, pos_label = self.metric.row, self.metric.pos_label
        classes = getattr(estimator, "classes_", None)
        multilabel = len(getattr(y, "shape", ())) == 2 and y.shape[1] > 1
        classes = None if classes is None or multilabel else label_list("classes_", classes)
        task = "multilabel" if multilabel else "multiclass" if classes and len(classes) > 2 else "binary"
        options = self.metric.options_for(row.tasks[0] if row.reads == "values" or task not in row.tasks else task)
        accepted, method = parameters(row.function), self._method(estimator, task)
        y_pred = predict(method)
        if method != "predict":
            if isinstance(y_pred, list) and multilabel:  # one (n, 2) array for each label
                y_pred = np.stack([columns[:, -1] for columns in y_pred], axis=1)
            if classes and "labels" in accepted:
                options.setdefault("labels", classes)
            if task == "binary" and classes:
                y_pred, pos_label = self._for_positive(y_pred, classes, method)
            elif "multi_class" in accepted:
                options.setdefault("multi_class", "ovr")
        if pos_label is not None and "pos_label" in accepted:
            options["pos_label"] = pos_label
        if sample_weight is not None:
            options["sample_weight"] = sample_weight
        if multilabel and row.reads == "probabilities":  # each label is a binary task of its own
            pairs = zip(np.asarray(y).T, y_pred.T, strict=True)
            value = float(np.mean([row.function(*pair, **options | {"pos_label": 1}) for pair in pairs]))
        else:
            value = row.function(y, y_pred, **options)
        return value if row.greater_is_better else -value

    def _method(self, estimator: Any, task: str) -> str:
        methods = _METHODS[self.metric.row.reads]
        if self.metric.table_name == "roc_auc" and task == "multiclass":
            methods = _METHODS["probabilities"]
        if found := next((method for method in methods if hasattr(estimator, method)), None):
            return found
        raise ValueError(f"{self.name} needs an estimator with {' or '.join(methods)}.")

    def _for_positive(self, y_pred: Any, classes: list[Any], method: str) -> tuple[Any, Any]:
        """The scores of one class, and that class. An estimator's single score is for the last of its classes."""
        wanted, accepted = self.metric.pos_label, parameters(self.metric.row.function)
        if wanted is not None and wanted not in classes:
            raise ValueError(f"pos_label={wanted!r} is not among the estimator's classes, which are {classes}.")
        positive = classes[-1] if wanted is None or "pos_label" not in accepted else wanted
        if len(getattr(y_pred, "shape", ())) == 2 and y_pred.shape[1] == 2:
            return y_pred[:, classes.index(positive)], positive
        if positive == classes[-1]:
            return y_pred, positive
        return (-y_pred if method == "decision_function" else 1 - y_pred), positive


def scorer(name: str | Metric, **options: Any) -> Scorer:
    """A metric for `scoring=`, in scikit-learn or here. Losses are negated, and their names may begin with "neg_".

    Examples:
        >>> class Constant:
        ...     def predict(self, X):
        ...         return [1.0 for _ in X]
        >>> scorer("mse")(Constant(), [[0], [0]], [1, 3])
        -2.0
    """
    if not isinstance(name, str):
        if options:
            raise ValueError("Give the options to gpueval.metric, not beside it.")
        return Scorer(resolve(name))
    made = Scorer(metric(name.removeprefix("neg_"), **options))
    if name.startswith("neg_") and made.metric.greater_is_better:
        raise ValueError(f"{made.name} is not a loss, so it has no 'neg_' form.")
    made.name = name
    return made
