"""Metrics in the form that scikit-learn's `scoring=` takes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpueval.backends import Backend, locate
from gpueval.checks import listed
from gpueval.inputs.arrays import numbers
from gpueval.inputs.labels import classes_in, label_list, positions
from gpueval.inputs.reader import read
from gpueval.specs.calling import LABELS, apply
from gpueval.specs.models import Arguments, read_models
from gpueval.specs.naming import Metric, MetricLike, metric, resolve
from gpueval.typing import ArrayLike


class Scorer:
    """Called as `(estimator, X, y)`. Greater is always better, so losses are negated."""

    def __init__(self, metric: Metric) -> None:
        if metric.greater_is_better is None or metric.options.get("average", "") is None:
            raise ValueError(f"{metric.name} is not one number for which more or less is better, so it cannot score.")
        if isinstance(multioutput := metric.options.get("multioutput"), str) and multioutput == "raw_values":
            raise ValueError(f"{metric.name} with multioutput='raw_values' is not one number, so it cannot score.")
        if metric.spec.needs_groups:
            raise ValueError(f"{metric.name} needs groups, which a scorer is not given, so it cannot score.")
        self.metric, self.name = metric, metric.name

    def __repr__(self) -> str:
        return f"scorer({self.metric!r})"

    def __call__(self, estimator: object, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        return self.score(lambda method: getattr(estimator, method)(X), estimator, y, sample_weight)

    def score(self, predict: Callable[[str], Any], estimator: Any, y: Any, sample_weight: Any = None) -> float:
        """The score, where `predict(name)` gives the output of that method of the estimator."""
        spec, known = self.metric.spec, getattr(estimator, "classes_", None)
        shape: Any = np.shape(y[:1]) if isinstance(y, (list, tuple)) else getattr(y, "shape", ())
        multilabel = len(shape) == 2 and shape[1] > 1
        known = None if known is None or multilabel or spec.reads == "values" else label_list("classes_", known)
        if spec.reads in ("labels", "values"):
            return self._sign * self._of_predictions(y, predict("predict"), sample_weight, known)
        classes = known and _with_unseen(known, y)
        only_probabilities = spec.needs_class_probabilities and len(classes or ()) > 2
        methods = ["decision_function"] * (spec.reads == "scores" and not only_probabilities) + ["predict_proba"]
        if not (method := next((method for method in methods if hasattr(estimator, method)), None)):
            raise ValueError(f"{self.name} needs an estimator with {' or '.join(methods)}.")
        y_score, raw = predict(method), method == "decision_function"
        if isinstance(y_score, list) and multilabel:  # one (n, 2) array for each label
            y_score = np.stack([columns[:, -1] for columns in y_score], axis=1)
        with locate(y_score, y, sample_weight) as backend:
            y_score, task, pos_label = numbers(backend, method, y_score), "multilabel" if multilabel else None, None
            if known and classes:
                y_score, task, pos_label = self._for_classes(backend, y_score, known, classes, raw)
            given = Arguments(y, {None: (method, backend.hand_back(y_score))}, task, pos_label, classes, False, raw)
            return self._sign * self._value(self.metric, given._replace(sample_weight=sample_weight))

    def _for_classes(
        self, backend: Backend, scores: Any, known: list[Any], classes: list[Any], raw: bool
    ) -> tuple[Any, str, Any]:
        """The scores for `classes`, of which the estimator has seen the `known` ones; the task; and `pos_label`."""
        xp, wanted = backend.xp, self.metric.pos_label
        if scores.ndim == 1:  # it is for the last class
            scores = xp.stack([-scores if raw else 1 - scores, scores], axis=1)
        if classes != known:
            if raw:
                unseen = [label for label in classes if label not in known]
                raise ValueError(f"The estimator has no decision value for {listed(unseen)}, which it was not shown.")
            padded = xp.concat([scores, xp.zeros_like(scores[:, :1])], axis=1)
            scores = xp.take(padded, backend.asarray(positions(classes, known) % (len(known) + 1)), axis=1)
        if len(classes) != 2 or "binary" not in self.metric.spec.tasks:
            return scores, "multiclass", None
        if wanted is not None and wanted not in classes:
            raise ValueError(f"pos_label={wanted!r} is not among the estimator's classes, which are {classes}.")
        default = 1 if self.metric.spec.one_is_positive and 1 in classes else classes[-1]
        positive = default if wanted is None else wanted
        return scores[:, classes.index(positive)], "binary", positive

    def _of_predictions(self, y: Any, y_pred: Any, sample_weight: Any, known: list[Any] | None = None) -> float:
        """The metric of an estimator's predicted labels or values. `known` are the classes that it has seen."""
        given = Arguments(y, {None: ("y_pred", y_pred)}, sample_weight=sample_weight)
        if self.metric.spec.reads == "values":
            return self._value(self.metric, given if self.metric.needs_rows else given._replace(task="regression"))
        chosen, classes = self.metric, known and _with_unseen(known, y)
        if chosen.pos_label is not None:  # as in the metric's function, it is an option of the formula
            options = {"pos_label": chosen.pos_label} if "pos_label" in chosen.spec.options else {}
            chosen = Metric(chosen.name, chosen.spec, {**chosen.options, **options})
        with given.backend as backend:
            (predictions,) = read(backend, LABELS._replace(guess=False), y, {"y_pred": y_pred}, sample_weight, classes)
            two = predictions.task.kind == "multiclass" and predictions.task.width <= 2
            options = chosen.options_for("binary" if two else predictions.task.kind)
            if two and chosen.spec.one_is_positive and 1 in predictions.classes:
                options.setdefault("pos_label", 1)
            return apply(chosen.spec.formula, predictions, options)

    @staticmethod
    def _value(chosen: Metric, given: Arguments) -> float:
        with given.backend as backend:
            (predictions,) = read_models(backend, {"": chosen}, given).values()
            return apply(chosen.spec.formula, predictions, chosen.options_for(predictions.task.kind))

    # What scikit-learn asks of a scorer, in its searches and in `TunedThresholdClassifierCV`

    @property
    def _sign(self) -> int:
        return 1 if self.metric.greater_is_better else -1

    @property
    def _kwargs(self) -> dict[str, Any]:
        return {} if self.metric.pos_label is None else {"pos_label": self.metric.pos_label}

    def _score_func(self, y_true: Any, y_pred: Any, *, sample_weight: Any = None, pos_label: Any = None) -> float:
        if self.metric.spec.reads != "labels":
            raise ValueError(f"A threshold is tuned for a metric of predicted labels, which {self.name} is not.")
        return self._of_predictions(y_true, y_pred, sample_weight)

    def _accept_sample_weight(self) -> bool:
        return True

    def get_metadata_routing(self) -> Any:
        """With scikit-learn's routing on, weights that are passed to a search reach the score."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=True)
        return request


def _with_unseen(known: list[Any], y: Any) -> list[Any]:
    """An estimator's classes; or, in ascending order, those and any more that `y` has."""
    found = classes_in("y", y)
    return known if (positions(found, known) >= 0).all() else sorted({*known, *found})


def scorer(name: MetricLike, **options: object) -> Scorer:
    """A metric for `scoring=`, in scikit-learn or here.

    Args:
        name: A metric's name, or `gpueval.metric(...)`. The name of a loss may begin with "neg_".
        **options: The metric's options, and `pos_label`. A plain function needs `greater_is_better`.

    Returns:
        A function of `(estimator, X, y, sample_weight=None)`. Greater is better, so a loss is negated. A class that
        the estimator was not shown has probability 0.

    Examples:
        >>> class Constant:
        ...     def predict(self, X):
        ...         return [1.0 for _ in X]
        >>> scorer("mse")(Constant(), [[0], [0]], [1, 3])
        -2.0
    """
    if not isinstance(name, str):
        if callable(name):
            return Scorer(metric(name, **options))
        if options:
            raise ValueError("Give the options to gpueval.metric, not beside it.")
        return Scorer(resolve(name))
    made = Scorer(metric(name.removeprefix("neg_"), **options))
    if name.startswith("neg_") and made.metric.greater_is_better:
        raise ValueError(f"{made.name} is not a loss, so it has no 'neg_' form.")
    made.name = name
    return made
