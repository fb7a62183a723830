"""`best_threshold` with limits on other metrics, with logits, and from a stream."""

import math

import numpy as np
import pytest
import sklearn.metrics as sk
from pytest import approx

import gpueval
from gpueval.metrics import best_threshold


def sample(seed, n=40):
    random = np.random.default_rng(seed)
    noise = random.normal(size=n).round(1)
    return (noise + random.normal(size=n) > 0).astype(int), noise, random.integers(1, 4, n) / 10


@pytest.mark.parametrize("weighted", [False, True])
def test_at_least_keeps_the_thresholds_that_reach_every_value(on, weighted):
    y, score, weight = sample(4)
    options = {"sample_weight": weight if weighted else None}
    allowed = [
        (sk.precision_score(y, score >= cut, **options), cut)
        for cut in np.unique(score)
        if sk.recall_score(y, score >= cut, **options) >= 0.8 and sk.accuracy_score(y, score >= cut, **options) >= 0.6
    ]
    limits = {"recall": 0.8, "accuracy": 0.6}
    found = best_threshold(on(y), on(score), metric="precision", at_least=limits, **options)
    assert found == approx(max(allowed)[::-1])
    assert found != best_threshold(y, score, metric="precision", **options)


def test_weights_that_reach_a_value_exactly_do_so_whatever_their_rounding():
    y, score = np.ones(10, int), np.arange(10.0)
    for reached in range(1, 11):
        options = {"metric": "precision", "at_least": {"recall": reached / 10}, "sample_weight": np.full(10, 0.1)}
        assert best_threshold(y, score, **options)[0] == 10 - reached


def test_limits_that_nothing_reaches_or_that_make_no_sense():
    with pytest.warns(gpueval.UndefinedMetricWarning, match="at_least"):
        assert np.isnan(best_threshold([1, 0], [0.1, 0.9], at_least={"precision": 0.9})).all()
    for limits, message in [(0.9, "maps metrics"), ({"roc_auc": 0.5}, "binary counts"), ({"f1": "high"}, "number")]:
        with pytest.raises(ValueError, match=message):
            best_threshold([1, 0], [0.1, 0.9], at_least=limits)


def f1_at(y, logits, threshold):
    return gpueval.evaluate(y, logits, task="binary", metrics="f1", from_logits=True, threshold=threshold)["f1"]


@pytest.mark.parametrize(("centre", "scale"), [(0, 3), (0, 1e-16), (12, 1), (35, 2), (50, 5), (-740, 5), (0, 1e3)])
def test_the_probability_for_logits_gives_back_its_value_and_none_is_better(on, centre, scale):
    y, noise, _ = sample(1)
    logits = centre + scale * noise
    threshold, value = best_threshold(on(y), on(logits), from_logits=True)
    assert f1_at(on(y), on(logits), threshold) == approx(value, rel=1e-14)
    near = np.exp(-np.logaddexp(0, -logits))
    probabilities = np.unique(np.clip([near + steps * np.spacing(near) for steps in range(-8, 9)], 0, 1))
    cuts = [-math.inf, math.inf, *(math.log(p / (1 - p)) for p in probabilities if 0 < p < 1)]
    positive = logits >= np.array(cuts)[:, None]
    assert value == approx((2 * (positive * y).sum(axis=1) / (positive.sum(axis=1) + y.sum())).max())


@pytest.mark.parametrize("logits", [[-math.inf, 0, math.inf], [-math.inf] * 3, [math.inf] * 3, [40, 41, 42]])
@pytest.mark.parametrize("y", [[0, 0, 1], [1, 1, 0], [0, 0, 0]])
def test_infinite_logits_and_predicting_no_positive(logits, y):
    logits = np.array(logits, float)
    threshold, value = best_threshold(y, logits, metric="accuracy", from_logits=True)
    options = {"task": "binary", "metrics": "accuracy", "from_logits": True}
    values = [gpueval.evaluate(y, logits, threshold=p, **options)["accuracy"] for p in (threshold, 0, 0.2, 0.8, 1)]
    assert value == values[0] == max(values)


def test_logits_that_no_probability_separates_may_span_several_runs_of_steps():
    logits = np.linspace(30, 90, 400_000)
    y = logits > 70
    threshold, value = best_threshold(y, logits, from_logits=True)
    assert (threshold, value) == (1 - 2**-53, approx(f1_at(y, logits, threshold)))


def test_a_stream_gives_what_the_function_gives(on):
    y, logits, weight = sample(2)
    options = {"metric": "precision", "at_least": {"recall": 0.7}}
    metrics = {"plain": "best_threshold", "limited": gpueval.metric("best_threshold", **options)}
    stream, loaded = (gpueval.Evaluator(metrics, task="binary", from_logits=True) for _ in range(2))
    for rows in (slice(0, 9), slice(9, None)):
        stream.update(on(y[rows]), on(logits[rows]), sample_weight=on(weight[rows]))
    loaded.load_state_dict(stream.state_dict())
    for found in (stream.compute(), loaded.compute()):
        assert found["plain"] == approx(best_threshold(y, logits, from_logits=True, sample_weight=weight))
        assert found["limited"] == approx(best_threshold(y, logits, from_logits=True, sample_weight=weight, **options))


def test_an_interval_is_refused_by_name():
    with pytest.raises(ValueError, match="best_threshold"):
        gpueval.confidence_interval("best_threshold", *sample(3)[:2], raw_scores=True)
