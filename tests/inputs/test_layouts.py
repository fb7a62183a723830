"""What the reader remembers of one call never changes the outcome of another."""

import itertools

import numpy as np
import pytest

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
