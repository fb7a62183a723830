"""Metrics that users write: of counts, of means, and plain functions."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from pytest import approx
from sklearn.linear_model import LogisticRegression

import gpueval
from gpueval import Evaluator, evaluate, mean_metric, metric_of_counts, metric_of_means
from gpueval.model_selection import cross_val_score, cross_validate
from tests.metrics.examples import WIDTHS, data

OUTPUTS = np.random.default_rng(0).normal(size=(2, 30, 3))
RESAMPLING = {"method": "bootstrap", "n_resamples": 30, "random_state": 0}


def dice(tp, fp, fn, tn):
    return 2 * tp / (2 * tp + fp + fn)


def error(xp, y, p):
    return xp.abs(y - p)


def streamed(on, metric, task, y_true, y_pred, width=None, **arrays):
    stream = Evaluator({"own": metric}, task=task, num_classes=width)
    for rows in (slice(0, 1), slice(1, None)):
        stream.update(on(y_true[rows]), on(y_pred[rows]), **{name: on(x[rows]) for name, x in arrays.items()})
    return stream


def on_dask(*arrays, **options):
    array, dask = pytest.importorskip("dask.array"), pytest.importorskip("gpueval.integrations.dask")
    return dask.evaluate(*(array.from_array(x, chunks=(40, -1)[: x.ndim]) for x in arrays), **options)


# Counts


@pytest.mark.parametrize(
    "function",
    [
        dice,
        lambda tp, fp, fn, tn: math.fsum([tp, tp]) / (2 * tp + fp + fn) if tp else 0,
        lambda *x: 2 * x[0] / np.sum([x[0], *x[:3]]),
    ],
    ids=["arrays", "numbers only", "would sum over the classes"],
)
@pytest.mark.parametrize(
    ("task", "average"),
    [
        ("binary", "binary"),
        ("multiclass", None),
        ("multiclass", "weighted"),
        ("multilabel", "micro"),
        ("multilabel", "macro"),
    ],
)
def test_a_formula_of_counts(on, function, task, average):
    y, scores, labels, weight, groups = data(task)
    own = metric_of_counts(function, greater_is_better=True, average=average)
    report = streamed(on, own, task, y, scores, WIDTHS[task], sample_weight=weight, groups=groups).report()
    for found, rows in [(report, ...), (report.groups[7], groups == 7)]:
        expected = sk.f1_score(y[rows], labels[rows], average=average, sample_weight=weight[rows])
        assert on.host(found["own"]) == approx(expected)


def test_counts_go_wherever_a_name_goes(on):
    y, scores, labels, *_ = data("binary")
    own = metric_of_counts(dice, greater_is_better=True)
    assert gpueval.metrics.best_threshold(on(y), on(scores), metric=own) == gpueval.metrics.best_threshold(y, scores)
    found, expected = (gpueval.confidence_interval(x, on(y), on(labels), **RESAMPLING) for x in (own, "f1"))
    assert (found.estimate, found.std_error) == approx((expected.estimate, expected.std_error))
    assert on_dask(y, scores, task="binary", metrics=own)["dice"] == approx(sk.f1_score(y, labels))
    names = np.array(["z", "a"])[y]
    scoring = metric_of_counts(dice, greater_is_better=True, pos_label="a"), gpueval.metric("f1", pos_label="a")
    folds = cross_validate(LogisticRegression(), scores[:, None], names, cv=2, scoring=scoring)
    assert folds["test_dice"] == approx(folds["test_f1"])


def test_the_best_threshold_of_a_formula_that_can_be_infinite():
    odds = metric_of_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn), greater_is_better=True)
    assert gpueval.metrics.best_threshold([0, 1, 0, 1], [1, 2, 3, 4], metric=odds) == (4, math.inf)


def test_counts_that_give_no_value():
    own = metric_of_counts(lambda tp, fp, fn, tn: math.log(tp), greater_is_better=True, name="log_tp")
    with pytest.warns(gpueval.UndefinedMetricWarning, match="log_tp"):
        assert math.isnan(evaluate([0, 1], [0, 0], task="binary", metrics=own)["log_tp"])


# Means


def test_a_formula_of_means(on):
    y, p, _, weight, groups = data("regression")
    wape = metric_of_means(lambda e, size: e / size, [error, lambda xp, y, p: xp.abs(y)], greater_is_better=False)
    report = streamed(on, wape, "regression", y, p, sample_weight=weight, groups=groups).report()
    for found, w in [(report, weight), (report.groups[7], weight * (groups == 7))]:
        assert found["own"] == approx(abs(y - p) @ w / (abs(y) @ w))
    assert on_dask(y, p, task="regression", metrics={"own": wape})["own"] == approx(abs(y - p).sum() / y.sum())
    root = metric_of_means(math.sqrt, [lambda xp, y, p: (y - p) ** 2], greater_is_better=False)
    found, expected = (gpueval.confidence_interval(x, on(y), on(p), **RESAMPLING) for x in (root, "rmse"))
    assert (found.estimate, found.std_error) == approx((expected.estimate, expected.std_error))


@pytest.mark.parametrize("keepdims", [False, True])
def test_one_value_for_a_row_of_several_columns(on, keepdims):
    def distance(xp, y, p):
        return xp.sqrt(xp.sum((y - p) ** 2, axis=-1, keepdims=keepdims))

    own, weight = mean_metric(distance, greater_is_better=False), np.arange(30.0)
    expected = np.average(np.linalg.norm(OUTPUTS[0] - OUTPUTS[1], axis=1), weights=weight)
    assert streamed(on, own, "regression", *OUTPUTS, sample_weight=weight).compute()["own"] == approx(expected)
    with pytest.raises(ValueError, match="single columns cannot be left out"):
        streamed(on, own, "regression", *OUTPUTS, mask=OUTPUTS[0] > 0)


LOOKED_UP = np.arange(11.0)
MIXING = {
    "mean": lambda xp, y, p: xp.abs(y - p) / xp.mean(xp.abs(y)),
    "last axis": lambda xp, y, p: p - xp.max(p, axis=-1, keepdims=True),
    "sort": lambda xp, y, p: xp.abs(xp.sort(y) - xp.sort(p)),
    "first row": lambda xp, y, p: p - p[0],
    "number of rows": lambda xp, y, p: p / p.shape[0],
    "large values alone": lambda xp, y, p: xp.where(y > 1000, p / xp.sum(p), p),
    "one number": lambda xp, y, p: xp.sum(p),
    "not on made-up rows": lambda xp, y, p: LOOKED_UP[np.asarray(y).astype(int)] / xp.mean(p),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_term_that_mixes_rows_is_refused_on_every_route(on, name):
    y, p, *_ = data("regression")
    term = MIXING[name]
    for own in (mean_metric(term, greater_is_better=False), metric_of_means(abs, [term], greater_is_better=False)):
        stream, rows = Evaluator(own, task="regression"), 90 if name == "not on made-up rows" else 1
        with pytest.raises(ValueError, match=f"A term of {own.name}"):
            stream.update(on(y[:rows]), on(p[:rows]))
        assert stream.count == 0
        with pytest.raises(ValueError, match="A term of"):
            evaluate(on(y), on(p), task="regression", metrics=own, by=np.arange(90) % 2)
        with pytest.raises(ValueError, match="A term of"):
            gpueval.confidence_interval(own, on(y), on(p))
    with pytest.raises(ValueError, match="A term of"):
        on_dask(y, p, task="regression", metrics=own)


# Stored states


def test_an_evaluator_pickles_if_its_functions_do_and_otherwise_points_to_its_state():
    y, scores, *_ = data("binary")
    for own in (metric_of_counts(dice, greater_is_better=True), metric_of_means(abs, [error], greater_is_better=None)):
        stream = streamed(np.asarray, own, "binary", y, scores)
        assert pickle.loads(pickle.dumps(stream)).compute() == stream.compute()
    local = metric_of_counts(lambda *counts: dice(*counts), greater_is_better=True)
    for own in (local, gpueval.mean_over_groups(local), mean_metric(lambda *x: error(*x), greater_is_better=False)):
        stream = streamed(np.asarray, own, "binary", y, scores, groups=np.arange(90) % 2)
        with pytest.raises((pickle.PicklingError, AttributeError), match="state_dict"):
            pickle.dumps(stream)
        loaded = Evaluator({"own": own}, task="binary")
        loaded.load_state_dict(pickle.loads(pickle.dumps(stream.state_dict())))
        assert loaded.compute() == copy.deepcopy(stream).compute() == stream.compute()
    assert pickle.loads(pytest.importorskip("cloudpickle").dumps(stream)).compute() == stream.compute()


@pytest.mark.parametrize(
    ("task", "make"),
    [
        ("binary", lambda k: metric_of_counts(lambda tp, fp, fn, tn: tp / (tp + k * fp), greater_is_better=True)),
        ("binary", lambda k: metric_of_means(lambda e: e**k, [error], greater_is_better=False)),
        ("binary", lambda k: gpueval.mean_over_groups(mean_metric(lambda xp, y, p: p**k, greater_is_better=False))),
        ("regression", lambda k: mean_metric(lambda xp, y, p: xp.sum(p**k, axis=-1), greater_is_better=False)),
    ],
)
def test_states_tell_functions_apart(task, make):
    Evaluator(make(2), task=task).merge(Evaluator(make(2), task=task))
    with pytest.raises(ValueError, match="differ in metrics"):
        Evaluator(make(2), task=task).merge(Evaluator(make(3), task=task))


# Plain functions


@pytest.mark.parametrize("classes", [["b", "a", "c", "d"], [40, -1, 7000, 3], [2**63 + x for x in range(4)]], ids=str)
def test_a_plain_function_gets_the_callers_own_labels(classes):
    codes, _, predicted, _, groups = data("multiclass")
    y, p, seen = np.array(classes)[codes], np.array(classes)[predicted], []

    def share(y_true, y_pred):
        seen.append((y_true.tolist(), y_pred.tolist()))
        return np.mean((y_true == y_pred) & (y_true == classes[0]))

    report = evaluate(pd.Series(y), p, task="multiclass", metrics=[share, "accuracy"], by=groups)
    assert seen == [(y[rows].tolist(), p[rows].tolist()) for rows in (..., groups == 0, groups == 7)]
    assert report.groups[7]["share"] == share(y[groups == 7], p[groups == 7])
    assert gpueval.confidence_interval(share, y, p, n_resamples=20).estimate == report["share"] == share(y, p)


@pytest.mark.parametrize("dtype", [bool, float, int])
def test_labels_of_zero_and_one_keep_their_kind(on, dtype):
    def share(y_true, y_pred):
        assert on.host(y_true).dtype == on.host(y_pred).dtype == dtype
        return on.host(y_true).mean()

    assert evaluate(on([1, 1, 1, 0], dtype), on([1, 0, 0, 0]), task="binary", metrics=share)["share"] == 0.75


def test_a_plain_function_gets_scores_as_passed_and_weights_if_it_takes_them(on):
    y, scores, _, weight, _ = data("binary")

    def hinge(y_true, y_pred, sample_weight=None, margin=1):
        assert type(y_pred) is type(on(scores))
        y_true, y_pred, sample_weight = map(on.host, (y_true, y_pred, sample_weight))
        return np.average(np.maximum(margin - y_true * y_pred, 0), weights=sample_weight)

    options = {"task": "binary", "sample_weight": on(weight - 1), "from_logits": True, "pos_label": -1}
    found = evaluate(on(2 * y - 1), on(scores * 9), metrics=gpueval.metric(hinge, margin=2), **options)["hinge"]
    assert found == approx(np.average(np.maximum(2 - (2 * y - 1) * scores * 9, 0), weights=weight - 1))
    with pytest.raises(ValueError, match="takes no sample_weight"):
        evaluate(on(2 * y - 1), on(scores), metrics=lambda y_true, y_pred: 0.0, **options)


@pytest.mark.parametrize("design", ["rows", "clusters", "frequency", "sampling"])
def test_a_plain_function_is_resampled_as_a_named_metric_is(design):
    y, p, _, weight, _ = data("regression")
    options = {"rows": {}, "clusters": {"clusters": np.arange(90) // 3}}
    options = RESAMPLING | options.get(design, {"sample_weight": weight, "weight_type": design})
    own = sk.mean_absolute_error if "weight_type" in options else lambda y_true, y_pred: abs(y_true - y_pred).mean()
    found, expected = (gpueval.confidence_interval(x, y, p, **options) for x in (own, "mae"))
    assert (found.estimate, found.std_error) == approx((expected.estimate, expected.std_error))
    found, expected = (gpueval.compare(x, y, p, p.round(), **options) for x in (own, "mae"))
    assert (found.difference, found.p_value) == approx((expected.difference, expected.p_value))


def test_a_plain_function_has_an_interval_by_default_and_a_mean_over_groups():
    y, p, _, _, groups = data("regression")
    found, named = (
        gpueval.confidence_interval(x, y, p, random_state=0) for x in (lambda y, p: abs(y - p).mean(), "mae")
    )
    assert (found.low, found.high) == approx((named.low, named.high), rel=0.05)
    own = gpueval.mean_over_groups(sk.max_error)
    expected = np.mean([abs(y - p)[groups == g].max() for g in (0, 7)])
    assert evaluate(y, p, task="regression", metrics=own, groups=groups)["mean_max_error"] == expected


def test_a_plain_function_in_cross_validation():
    y, scores, *_ = data("binary")
    given = LogisticRegression(), scores[:, None], np.array(["no", "yes"])[y]

    def missed(y_true, y_pred, positive="yes"):
        return np.mean(y_pred[y_true == positive] != positive)

    recall = cross_val_score(*given, cv=3, scoring=gpueval.metric("recall", pos_label="yes"))
    assert cross_val_score(*given, cv=3, scoring=missed) == approx(1 - recall)
    assert cross_val_score(*given, cv=3, scoring=gpueval.scorer(missed, greater_is_better=False)) == approx(recall - 1)
    assert cross_val_score(*given, cv=3, scoring=lambda estimator, X, y=None: len(X)).tolist() == [30] * 3


def test_where_a_plain_function_is_refused():
    y, p, *_ = data("regression")
    with pytest.raises(ValueError, match="max_error is a plain function"):
        Evaluator([sk.max_error], task="regression")
    with pytest.raises(ValueError, match="max_error is a plain function"):
        on_dask(y, p, task="regression", metrics=[sk.max_error])
    with pytest.raises(ValueError, match="spearman needs all the rows"):
        on_dask(y, p, task="regression", metrics=["mae", "spearman"])
    for function, message in [(error, r"must take \(y_true, y_pred\)"), (np.subtract, "must give one number")]:
        with pytest.raises(ValueError, match=message):
            evaluate(y, p, task="regression", metrics=[function])
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        evaluate(y, p * np.nan, task="regression", metrics=lambda y_true, y_pred: 0.0)
