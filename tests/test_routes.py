"""The same data through every route, for every metric: all give one value, or all refuse."""

import inspect
import warnings
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gpueval
from tests.metrics.examples import SPEC_LIST, WIDTHS, function_of, variants

N, REFUSED = 40, "refused"
RETRIEVAL = [spec.name for spec in SPEC_LIST if "ranking" in spec.tasks]
LABEL_KINDS = [
    np.arange(4),
    np.arange(4.0),
    np.array(["ant", "bee", "cat", "dog"]),
    np.array([-1, 1, 40, 7000]),
    np.array([2**63 + 1, 2**63 + 2, 2**63 + 3, 2**63 + 4], np.uint64),
]


class Case:
    """One data set, as codes and as users hold it. It has what the other tests avoid."""

    def __init__(self, task, seed, spoiled=False):
        random, self.task, self.k = np.random.default_rng([seed, WIDTHS[task]]), task, WIDTHS[task]
        k, self.named = self.k, task in ("multiclass", "multilabel") and seed % 2 == 1
        self.classes = LABEL_KINDS[seed % 5][:k].tolist() if task in ("binary", "multiclass") else list(range(k))
        self.dtype, self.order = LABEL_KINDS[seed % 5].dtype, np.roll(np.arange(k), 1 + seed % (k - 1 or 1))
        if task == "binary" and seed % 4 > 1:
            self.classes.reverse()  # so that the positive class sorts first
        self.weight = random.integers(0, 4, N) / 2 if seed % 3 else None
        if task == "regression":
            self.codes = random.integers(4, 40, N) / 4
            self.scores = self.decisions = self.codes + random.integers(-3, 4, N) / 8
        elif task == "multiclass":
            absent = seed % k if seed % 3 != 1 else None
            present = np.array([code for code in range(k) if code != absent])
            self.codes, self.scores = random.choice(present, N), np.zeros((N, k))
            self.scores[:, present] = random.multinomial(8, np.ones(len(present)) / len(present), N) / 8
            if self.weight is not None and absent is not None:
                self.codes[0], self.weight[0] = absent, 0
            self.decisions = self.scores.argmax(axis=1)
        else:
            self.scores = random.integers(1, 16, (N, k) if task == "multilabel" else N) / 16
            if task == "multilabel" and seed % 3 != 1:
                self.scores[:, 1] = 0
            self.codes = (random.random(self.scores.shape) < self.scores).astype(int)
            self.decisions = (self.scores >= 0.5).astype(int)
        if spoiled:
            self.scores = self.scores * 3 if task == "multiclass" else np.where(self.scores > 0.7, np.nan, self.scores)

    def held(self, x, shuffled=False):
        """Codes as labels; and columns in a frame that names them, perhaps in another order."""
        if x.ndim == 1:
            return np.array(self.classes, self.dtype)[x] if x.dtype.kind == "i" else x
        if not self.named:
            return x
        frame = pd.DataFrame(x, columns=list(map(str, self.classes) if self.task == "multiclass" else "abc"))
        return frame.iloc[:, self.order] if shuffled else frame

    def metric(self, metric, classes):
        """The metric, with its options for each class given by that class's label."""
        options = dict(metric.options)
        if "class_weight" in options:
            options["class_weight"] = dict(zip(classes, options["class_weight"], strict=True))
        if "cost_matrix" in options:
            options["cost_matrix"] = dict(zip(product(classes, classes), options["cost_matrix"].flat, strict=True))
        return gpueval.metric(metric.name, **options)

    def arguments(self, metrics):
        """For `evaluate` and its like."""
        declared = {"binary": {"pos_label": self.classes[-1]}, "multiclass": {"labels": self.classes}}
        return {
            "y_true": self.held(self.codes),
            "y_pred": self.held(self.scores, shuffled=True),
            "task": self.task,
            "metrics": {key: self.metric(metric, self.classes) for key, metric in metrics.items()},
            "sample_weight": self.weight,
            **declared.get(self.task, {}),
        }


def by_function(case, metric):
    spec, task = metric.spec, case.task
    function, options = function_of(spec), dict(case.metric(metric, case.classes).options)
    accepted = inspect.signature(function).parameters
    has_no_function = task == "multilabel" and spec.name in ("log_loss", "brier_score_loss", "confusion_matrix")
    if has_no_function or (spec.name == "gini" and task != "binary"):
        return None
    if case.weight is not None:
        if "sample_weight" not in accepted:
            return None
        options["sample_weight"] = case.weight
    averaged = options.get("average", "binary") is not None and "zero_division" in accepted
    if "labels" in accepted and not averaged and task != "multilabel":
        options["labels"] = sorted(case.classes) if task == "binary" and spec.reads != "labels" else case.classes
    y_pred = case.held(case.decisions if spec.reads == "labels" else case.scores, shuffled=True)
    if task == "binary" and "pos_label" in accepted:
        options["pos_label"] = case.classes[1]
    elif task == "binary" and spec.reads != "labels" and case.classes != sorted(case.classes):
        return None  # its one score a row is always for the greater label
    if spec.name == "average_precision" and task == "multiclass" and len(set(case.codes)) < case.k and not case.named:
        return None  # it has no `labels`
    if spec.name in RETRIEVAL:  # its class is the number of a column
        return function(case.codes, case.scores, **options)
    if "multi_class" in accepted:
        options.setdefault("multi_class", "ovr")
    return function(case.held(case.codes), y_pred, **options)


def by_evaluator(case, metrics):
    evaluator = gpueval.Evaluator(metrics, task=case.task, num_classes=case.k)
    y_true, y_pred = case.codes, case.scores
    if case.named:
        y_true, y_pred = case.held(y_true) if y_true.ndim == 2 else y_true, case.held(y_pred, shuffled=True)
        y_pred = y_pred.set_axis(case.order, axis=1) if case.task == "multiclass" else y_pred
    for rows in (slice(0, 7), slice(7, None)):
        evaluator.update(y_true[rows], y_pred[rows], sample_weight=None if case.weight is None else case.weight[rows])
    return evaluator.compute()


def by_evaluate(case, metrics):
    return gpueval.evaluate(**case.arguments(metrics))


def from_predicted_labels(case, metrics):
    metrics = {key: metric for key, metric in metrics.items() if metric.spec.reads == "labels"}
    y_pred = case.held(case.decisions, shuffled=True)
    if not metrics or (case.task == "binary" and case.dtype.kind == "f" and case.classes[1] == 0):
        return {}  # floats 0 and 1 could then be scores, and are refused
    return gpueval.evaluate(**case.arguments(metrics) | {"y_pred": y_pred})


def as_one_group(case, metrics):
    """Beside another group, whose id differs only in a bit that float64 lacks."""
    arguments = case.arguments(metrics)
    for name, turn in (("y_true", -1), ("y_pred", 1), ("sample_weight", 1)):
        if (x := arguments[name]) is not None:
            arguments[name] = (pd.concat if hasattr(x, "columns") else np.concatenate)([x[::turn], x])
    return gpueval.evaluate(**arguments, by=[2**60 + 2] * (N - 1) + [None] + [2**60 + 1] * N).groups[2**60 + 1]


def by_interval(case, metric):
    arguments = case.arguments({"": metric})
    options = {"n_resamples": 2, "weight_type": None if case.weight is None else "sampling"}
    return gpueval.confidence_interval(arguments.pop("metrics")[""], **arguments, **options).estimate


def by_scorer(case, metric):
    if metric.greater_is_better is None or metric.options.get("average", "") is None:
        return None
    scores, classes = case.scores, case.classes
    if case.task == "binary":
        scores = np.stack([1 - scores, scores], axis=1)[:, np.argsort(classes)]
    model = SimpleNamespace(predict=lambda X: case.held(case.decisions), predict_proba=lambda X: scores)
    if case.task != "regression":
        model.classes_ = sorted(classes)
    options = case.metric(metric, classes).options | ({"pos_label": classes[1]} if case.task == "binary" else {})
    score = gpueval.scorer(metric.name, **options)(model, None, case.held(case.codes), case.weight)
    return score if metric.greater_is_better else -score


def by_dask(case, metrics):
    dask, array, frame = (pytest.importorskip(name) for name in ("dask", "dask.array", "dask.dataframe"))
    from gpueval.integrations.dask import evaluate

    def chunked(x):
        if isinstance(x, pd.DataFrame):
            return frame.from_pandas(x, npartitions=3)
        return array.from_array(x, chunks=(17, -1)[: x.ndim]) if isinstance(x, np.ndarray) else x

    metrics = {key: x for key, x in metrics.items() if x.spec.name != "spearman_corrcoef"}
    if not (metrics := {key: x for key, x in metrics.items() if x.options.get("multi_class") != "ovo"}):
        return {}
    with dask.config.set(scheduler="synchronous"):
        return evaluate(**{name: chunked(x) for name, x in case.arguments(metrics).items()})


def outcome(route, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        try:
            return route(*arguments)
        except ValueError:
            return REFUSED


def outcomes(case, metrics, together):
    """Each metric's outcome on each route that has it."""
    found = {key: {} for key in metrics}
    for route in (by_function, by_interval, by_scorer):
        for key, metric in metrics.items():
            found[key][route.__name__] = outcome(route, case, metric)
    for route in (by_evaluator, by_evaluate, from_predicted_labels, as_one_group, by_dask):
        for some in [metrics] if together else [{key: metric} for key, metric in metrics.items()]:
            results = outcome(route, case, some)
            for key in some:
                found[key][route.__name__] = results if results is REFUSED else results.get(key)
    return {key: {route: x for route, x in routes.items() if x is not None} for key, routes in found.items()}


def ungrouped(task):
    return {key: metric for key, metric in variants(task).items() if not metric.spec.needs_groups}


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("seed", range(10))
def test_every_route_gives_one_value(task, seed):
    for key, routes in outcomes(Case(task, seed), ungrouped(task), together=True).items():
        assert len(routes) >= 5, key
        assert not [route for route, value in routes.items() if value is REFUSED], key
        for route, value in routes.items():
            np.testing.assert_allclose(value, routes["by_evaluator"], 1e-9, 1e-12, err_msg=f"{key}, {route}")


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_route_refuses_bad_scores(task, seed):
    case, metrics = Case(task, seed, spoiled=True), ungrouped(task)
    case.decisions = case.scores if task == "regression" else case.decisions
    # Rescaling a multiclass row changes neither which class is on top, nor what the function of precision is given.
    unscaled = ("top_k_accuracy", "hinge_loss", "average_precision", *RETRIEVAL) if task == "multiclass" else ()
    metrics = {x.name: x for x in metrics.values() if x.spec.reads != "labels" and x.name not in unscaled}
    for key, routes in outcomes(case, metrics, together=False).items():
        assert len(routes) >= 4, key
        assert all(value is REFUSED for value in routes.values()), (key, routes)
