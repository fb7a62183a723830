"""What the reader remembers of one call never changes the outcome of another."""

import itertools

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics

from gpueval import Evaluator, metrics
from gpueval.inputs import layouts

ROWS, TAILS = (3, 2, 1, 0, 4), ((), (1,), (2,), (3,), (3, 1), (3, 2))


def streamed(metric, **options):
    def call(y_true, y_pred, sample_weight):
        evaluator = Evaluator([metric], **options)
        evaluator.update(y_true, y_pred, sample_weight=sample_weight)
        return evaluator.compute()

    return call


def outcome(call, y_true, y_pred, weight):
    try:
        return repr(call(y_true, y_pred, sample_weight=weight))
    except ValueError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "call",
    [
        metrics.roc_auc_score,
        metrics.mean_squared_error,
        metrics.accuracy_score,
        metrics.log_loss,
        metrics.brier_score_loss,
        streamed("accuracy", task="binary"),
        streamed("accuracy", task="multiclass", num_classes=3),
        streamed("f1_macro", task="multilabel", num_classes=3),
    ],
)
def test_a_batch_of_another_size_is_read_as_if_it_were_the_first(call, monkeypatch):
    rng, remembered = np.random.default_rng(0), {}
    for true_tail, predicted_tail, weighted, n, extra in itertools.product(TAILS, TAILS, (False, True), ROWS, (0, 1)):
        y_true, y_pred = rng.integers(0, 2, (n, *true_tail)), rng.random((n + extra, *predicted_tail))
        given = y_true, y_pred / y_pred.sum(-1, keepdims=True), rng.random(n) if weighted else None
        monkeypatch.setattr(layouts, "_known", {})
        first = outcome(call, *given)
        monkeypatch.setattr(layouts, "_known", remembered)
        assert outcome(call, *given) == first
    assert remembered


@pytest.mark.parametrize("hold", [np.array, list, pd.Series])
@pytest.mark.parametrize("name", ["log_loss", "roc_auc_score"])
def test_the_classes_of_one_call_are_not_those_of_the_next(name, hold):
    scores = [0.1, 0.7, 0.4, 0.3]
    for y_true in ([0, 1, 1, 0], [7, 2, 2, 7], [-1, 1, -1, 1], ["b", "a", "a", "b"], [1, 0, 0, 0]):
        expected = getattr(sklearn.metrics, name)(y_true, scores)
        assert getattr(metrics, name)(hold(y_true), hold(scores)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("mask_shape", [(4,), (4, 1), (4, 3)])
@pytest.mark.parametrize("dtype", [bool, int])
def test_each_batch_has_its_own_mask(on, mask_shape, dtype):
    rng, evaluator, kept = np.random.default_rng(0), Evaluator(["hamming_loss"], task="multilabel", num_classes=3), []
    for _ in range(4):
        (y_true, y_pred), mask = rng.integers(0, 2, (2, 4, 3)), rng.integers(0, 2, mask_shape)
        evaluator.update(on(y_true), on(y_pred), mask=on(mask, dtype))
        kept += (y_true != y_pred)[np.broadcast_to(mask.reshape(4, -1) == 1, (4, 3))].tolist()
    assert evaluator.compute()["hamming_loss"] == pytest.approx(np.mean(kept))
