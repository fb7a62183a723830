"""Calibration of the top class, given bin edges, and several heads."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from pytest import approx
from scipy.special import softmax

import gpueval
from gpueval import metrics as m

RANDOM = np.random.default_rng(0)
LOGITS, WEIGHT = RANDOM.normal(size=(200, 5)) * 2, RANDOM.integers(0, 4, 200) / 3
Y, P = (LOGITS + RANDOM.gumbel(size=(200, 5)) * 2).argmax(axis=1), softmax(LOGITS, axis=1)
EDGES = [0, 0.35, 0.5, 0.9, 1]


def by_loop(hit, confidence, edges, weight):
    """Each bin's (share of the mass, observed rate, mean probability)."""
    bins = [weight * ((confidence > low) | (low == 0)) * (confidence <= high) for low, high in pairwise(edges)]
    rows = [(w.sum() / weight.sum(), hit @ w / w.sum(), confidence @ w / w.sum()) for w in bins if w.any()]
    return np.transpose(rows)


def ece(*arguments):
    share, observed, mean = by_loop(*arguments)
    return share @ abs(observed - mean)


TOP = P.argmax(axis=1) == Y, P.max(axis=1)


@pytest.mark.parametrize("edges", [None, EDGES, [0, 1], np.linspace(0, 1, 90) ** 2], ids=lambda x: np.size(x))
@pytest.mark.parametrize("from_logits", [False, True])
def test_the_top_class(on, edges, from_logits):
    arrays = on(Y), on(LOGITS + 500 if from_logits else P)
    options = {"bin_edges": edges, "from_logits": from_logits, "sample_weight": on(WEIGHT)}
    given = (*TOP, np.arange(11) / 10 if edges is None else edges, WEIGHT)
    assert m.expected_calibration_error(*arrays, **options) == approx(ece(*given))
    assert np.array([on.host(x) for x in m.calibration_curve(*arrays, **options)]) == approx(by_loop(*given)[1:])


def test_torchmetrics_agrees():
    torch, theirs = pytest.importorskip("torch"), pytest.importorskip("torchmetrics.functional")
    expected = theirs.calibration_error(torch.tensor(P), torch.tensor(Y), "multiclass", num_classes=5)
    assert m.expected_calibration_error(Y, P, n_bins=15) == approx(float(expected), rel=1e-5)


def test_named_classes_and_a_probability_on_an_edge():
    names = np.array(list("vwxyz"))
    frame = pd.DataFrame(P, columns=names).iloc[:, ::-1]
    assert m.expected_calibration_error(names[Y], frame) == approx(m.expected_calibration_error(Y, P))
    assert m.calibration_curve([0, 1, 1], [0, 0.35, 0.36], bin_edges=EDGES)[0].tolist() == [0.5, 1]


def test_a_stream_keeps_bins_with_different_edges_apart(on):
    choices = {"given": EDGES, "other": [0, 0.3, 0.6, 0.8, 1], "even": [0, 0.25, 0.5, 0.75, 1]}
    metrics = {key: gpueval.metric("ece", bin_edges=edges) for key, edges in choices.items()}
    metrics["even"] = gpueval.metric("ece", n_bins=4)
    stream, loaded = (gpueval.Evaluator(metrics, task="multiclass", num_classes=5, from_logits=True) for _ in "ab")
    for rows in (slice(0, 30), slice(30, None)):
        stream.update(on(Y[rows]), on(LOGITS[rows]))
    loaded.load_state_dict(stream.state_dict())
    assert loaded.compute() == approx({key: ece(*TOP, edges, np.ones(200)) for key, edges in choices.items()})


def test_given_edges_cost_a_gpu_no_wait(on_cupy, cost_of):
    stream = gpueval.Evaluator(gpueval.metric("ece", bin_edges=EDGES), task="multiclass", num_classes=5)
    batch = on_cupy(Y), on_cupy(P)
    stream.update(*batch)
    cost = cost_of(lambda: stream.update(*batch))
    assert (cost.launches, cost.waits) == (1, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bin_edges": [0.1, 1]}, "ascend from 0 to 1"),
        ({"bin_edges": [0, 0.5, 0.5, 1]}, "ascend from 0 to 1"),
        ({"bin_edges": EDGES, "n_bins": 4}, "give it alone"),
        ({"strategy": "quantile"}, "quantile"),
    ],
)
def test_bins_that_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        m.expected_calibration_error(Y, P, **options)


def test_the_chart_of_the_top_class(tmp_path):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    ax = gpueval.plot.calibration(Y, LOGITS, from_logits=True, bin_edges=EDGES, ax=figure.subplots())
    assert approx(by_loop(*TOP, EDGES, np.ones(200))[:0:-1]) == ax.lines[0].get_xydata().T
    report = gpueval.evaluate(Y, P, task="multiclass")
    assert report["ece"] == approx(m.expected_calibration_error(Y, P))
    report.save(tmp_path / "report.html")
    assert "Calibration of the top class" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_several_heads_with_missing_labels(on):
    y, known = (RANDOM.random(P.shape) < P) * 1, RANDOM.random(P.shape) < 0.7
    names = ["normalized_entropy_per_class", "calibration_ratio_per_class", "normalized_entropy"]
    stream = gpueval.Evaluator(names, task="multilabel", num_classes=5, ignore_index=-1)
    stream.update(on(np.where(known, y, -1)), on(P), sample_weight=on(WEIGHT))
    entropies, ratios = [], []
    for label, p, weight in zip(y.T, P.T, known.T * WEIGHT, strict=True):
        rate = np.average(label, weights=weight)
        losses = [sk.log_loss(label, x, sample_weight=weight) for x in (p, np.full(200, rate))]
        entropies.append(losses[0] / losses[1])
        ratios.append(np.average(p, weights=weight) / rate)
    for found, expected in zip(stream.compute().values(), [entropies, ratios, np.mean(entropies)], strict=True):
        assert on.host(found) == approx(expected)


@pytest.mark.parametrize("function", [m.normalized_entropy, m.calibration_ratio])
def test_averages_over_heads(function):
    y = (np.random.default_rng(1).random(P.shape) < P) * np.array([1, 1, 1, 1, 0])
    each = [function(y[:, j], P[:, j]) for j in range(4)]
    assert function(y, P, average="micro") == approx(function(y.ravel(), P.ravel()))
    with pytest.warns(gpueval.UndefinedMetricWarning):
        found = function(y, P), function(y, P, average="weighted")
    assert found == approx((np.mean(each), np.average(each, weights=y.sum(axis=0)[:4])))


def test_a_multilabel_task_of_one_head(on):
    y, p, names = Y == 0, P[:, 0], ["normalized_entropy", "calibration_ratio", "log_loss", "brier"]
    stream = gpueval.Evaluator(names, task="multilabel", num_classes=1, ignore_index=-1)
    stream.update(on(np.r_[y, -1][:, None]), on(np.r_[p, 0.5][:, None]))
    assert stream.compute() == approx(dict(gpueval.evaluate(y, p, task="binary", metrics=names)))


def test_npv_and_the_clinical_names():
    predicted = P.argmax(axis=1)
    (tn, _), (fn, _) = sk.multilabel_confusion_matrix(Y, predicted).transpose(1, 2, 0)
    assert m.npv_score(Y, predicted, average=None) == approx(tn / (tn + fn))
    report = gpueval.evaluate(Y == 0, predicted == 0, task="binary", metrics=["npv", "ppv", "sensitivity"])
    precision, recall, *_ = sk.precision_recall_fscore_support(Y == 0, predicted == 0)
    assert dict(report) == approx({"npv": precision[0], "ppv": precision[1], "sensitivity": recall[1]})
