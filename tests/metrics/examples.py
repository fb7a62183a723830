"""For each task, data; and every declared metric, with the options that it needs and its main variants."""

import inspect

import numpy as np

import gpueval
from gpueval.specs.spec import REQUIRED, SPECS

WIDTHS = {"binary": 2, "multiclass": 4, "multilabel": 3, "regression": 1}
SPEC_LIST = list(dict.fromkeys(SPECS.values()))


def function_of(spec):
    return getattr(gpueval.metrics, f"{spec.name}_score", None) or getattr(gpueval.metrics, spec.name)


def data(task, n=90, seed=0):
    """(y_true, y_pred as probabilities or values, y_pred as labels, whole weights, groups)."""
    random, k = np.random.default_rng(seed), WIDTHS[task]
    weight, groups = random.integers(1, 4, n), np.arange(n) % 2 * 7
    if task == "regression":
        y_true = random.integers(4, 40, n) / 4
        y_pred = y_true + random.integers(-3, 4, n) / 8
        return y_true, y_pred, y_pred, weight, groups
    if task == "multiclass":
        scores = (random.multinomial(28, np.full(k, 1 / k), n) + 1) / 32
        return np.arange(n) // 2 % k, scores, scores.argmax(axis=1), weight, groups
    shape = n if task == "binary" else (n, k)
    scores = random.integers(1, 32, shape) / 32
    return (random.random(shape) < scores).astype(int), scores, (scores >= 0.5).astype(int), weight, groups


def variants(task):
    """Each metric that the task has, by key."""
    k, found = WIDTHS[task], {}
    needed = {
        "k": 2,
        "beta": 2,
        "fpr": 0.3,
        "class_weight": [*range(1, k + 1)],
        "cost_matrix": np.arange(k * k).reshape(k, k),
    }
    more = {
        "cohen_kappa": [{"weights": "linear"}, {"weights": "quadratic"}],
        "roc_auc": [{"multi_class": "ovo"}] if task == "multiclass" else [{"max_fpr": 0.4}],
        "expected_calibration_error": [{"bin_edges": [0, 0.3, 0.5, 1]}]
        + [{"strategy": "quantile", "n_bins": 4}] * (k == 2),
        "d2_tweedie": [{"power": 1.5}],
        "d2_pinball": [{"alpha": 0.8}],
    }
    for spec in SPEC_LIST:
        if task in spec.tasks and spec.result == "values":
            name, accepted = spec.name, spec.options
            base = {option: needed[option] for option, default in accepted.items() if default is REQUIRED}
            base |= {"zero_division": 0} if "zero_division" in accepted else {}
            choices = [{}, *more.get(name, [])]
            if "average" in accepted and task != "binary" and name != "gini":
                averages = ["macro", "micro", "weighted", None] + ["samples"] * (
                    task == "multilabel" and spec.reads == "labels"
                )
                choices = [{"average": average} for average in averages] + choices[1:]
            found |= {f"{name}{options or ''}": gpueval.metric(name, **base, **options) for options in choices}
    return found


def one_shot(on, metric, task, y_true, scores, labels, weight, groups):
    """The metric by its public function."""
    name, function, options = metric.spec.name, function_of(metric.spec), dict(metric.options)
    y_pred, accepted = labels if metric.spec.reads == "labels" else scores, inspect.signature(function).parameters
    if task == "multilabel" and name in ("log_loss", "brier_score_loss"):  # a mean over the cells
        y_true, y_pred, weight = y_true.ravel(), y_pred.ravel(), None if weight is None else weight.repeat(WIDTHS[task])
    if task == "multilabel" and name == "confusion_matrix":
        function = gpueval.metrics.multilabel_confusion_matrix
    if name == "gini" and task != "binary":
        return 2 * one_shot(on, gpueval.metric("roc_auc"), task, y_true, scores, labels, weight, groups) - 1
    if "multi_class" in accepted:
        options.setdefault("multi_class", "ovr")
    if metric.spec.needs_groups:
        options["groups"] = on(groups)
    if "sample_weight" in accepted:
        options["sample_weight"] = on(weight)
    return on.host(function(on(y_true), on(y_pred), **options))
