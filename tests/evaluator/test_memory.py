"""Bounded state: ties, 16-bit scores, `bins` and `capacity`."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.special

import gpueval
from gpueval import Evaluator
from gpueval import metrics as m


def test_small_probabilities_are_told_apart_on_the_grid(on):
    evaluator = Evaluator("roc_auc", task="binary", bins=65536)
    evaluator.update(on([0, 0, 1, 1]), on([0.001, 0.002, 0.003, 0.004], "float32"))
    assert evaluator.compute() == {"roc_auc": 1, "roc_auc_error": 0}


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.parametrize("extra", [None, "sample_weight", "groups"])
def test_the_bound_holds_and_shrinks(on, task, from_logits, extra):
    random = np.random.default_rng(0)
    metrics = ["roc_auc", "gini", "average_precision"]
    if task == "binary":
        y = random.integers(0, 2, 300)
        logits = np.append(random.normal(y[4:], 2), [-np.inf, np.inf, 30, -30])[::-1].copy()
        y, scores = y[::-1].copy(), logits if from_logits else scipy.special.expit(logits)
        metrics += ["ks", gpueval.metric("tpr_at_fpr", fpr=0.2), gpueval.metric("roc_auc_ovr", max_fpr=0.3)]
    else:
        y, logits = random.integers(0, 3, 300), random.normal(0, 3, (300, 3))
        scores = logits if from_logits else scipy.special.softmax(logits, axis=1)
    options = {extra: on(random.integers(1, 5, 300))} if extra else {}

    def results(bins):
        evaluator = Evaluator(metrics, task=task, num_classes=y.max() + 1, from_logits=from_logits, bins=bins)
        evaluator.update(on(y), on(scores), **options)
        return evaluator.compute()

    exact = results(None)
    for bins, widest in [(2, 1), (50, 0.4), (20_000, 0.02)]:
        binned = results(bins)
        for key, value in exact.items():
            assert abs(binned[key] - value) <= binned[f"{key}_error"] + 1e-12
            assert bins == 2 or binned[f"{key}_error"] < widest


def test_bins_need_the_scale(on):
    evaluator = Evaluator("roc_auc", task="binary", bins=100)
    with pytest.raises(ValueError, match="from_logits"):
        evaluator.update(on([0, 1]), on([-3.0, 2.0]))
        evaluator.compute()


def test_capacity(on):
    evaluator = Evaluator(["roc_auc", "accuracy"], task="binary", capacity=3)
    evaluator.update(on([0, 1, 1, 0, 1]), on([0.1, 0.9, 0.2, 0.3, 0.5]), mask=on([True, True, True, False, False]))
    assert evaluator.compute() == {"roc_auc": 1, "accuracy": 2 / 3}
    with pytest.raises(ValueError, match="capacity=3"):
        evaluator.update(on([0]), on([0.6]))
        evaluator.compute()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_and_wider_scores_mix_exactly(on, dtype):
    evaluator = Evaluator(["roc_auc", "average_precision"], task="binary")
    y, scores = [0, 1, 1, 0, 1, 0], [-0.0, 0.0, 0.5, 0.5, 0.5 + 2**-20, -2]
    evaluator.update(on(y[:3]), on(scores[:3], dtype))
    evaluator.update(on(y[3:]), on(scores[3:], "float32"))
    assert evaluator.compute() == {
        "roc_auc": 7 / 9,
        "average_precision": pytest.approx(m.average_precision_score(y, scores)),
    }


def peak_bytes(evaluator, batch, times):
    tracemalloc.start()
    for _ in range(times):
        evaluator.update(**batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.parametrize("kind", ["float16", "tied", "weighted", "grouped"])
def test_ties_stay_in_bounded_memory(kind):
    random = np.random.default_rng(0)
    y, scores = random.integers(0, 2, 200_000), random.normal(size=200_000)
    batch = {"y_true": y, "y_pred": scores.astype(np.float16) if kind == "float16" else scores.round(2)}
    batch |= {"weighted": {"sample_weight": y + 0.5}, "grouped": {"groups": np.arange(len(y)) % 3}}.get(kind, {})
    evaluator = Evaluator("roc_auc", task="binary")
    evaluator.update(**batch)
    assert peak_bytes(evaluator, batch, 9) * 1.5 > peak_bytes(evaluator, batch, 30)
    assert len(pickle.dumps(evaluator.state_dict())) < 1e6
    assert evaluator.count == 40 * len(y)
    expected = m.roc_auc_score(y, batch["y_pred"])
    assert evaluator.compute()["roc_auc"] == (pytest.approx(expected, rel=1e-12) if kind == "weighted" else expected)


def test_no_temporary_is_the_size_of_the_logits():
    import ml_dtypes

    logits, tokens = np.zeros((4, 257, 30_000), ml_dtypes.bfloat16), np.zeros((4, 256), int)
    evaluator = Evaluator(
        ["accuracy", "perplexity"], task="multiclass", num_classes=30_000, class_axis=-1, from_logits=True
    )
    gpueval.set_num_threads(1)
    evaluator.update(tokens[:1, :1], logits[:1, :1])
    tracemalloc.start()
    evaluator.update(tokens, logits[:, :-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gpueval.set_num_threads(None)
    assert peak < logits.nbytes / 5
    assert evaluator.compute() == {"accuracy": 1, "perplexity": pytest.approx(30_000)}
