"""Small host batches wait to be summarised together. Nothing that a caller can see may tell."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import sklearn.metrics

import gpueval
from gpueval import Evaluator
from tests.metrics.examples import WIDTHS, data, variants

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
READS = {
    "compute": lambda x: x,
    "state": lambda x: pickle.loads(pickle.dumps(x)),
    "merge": lambda x: Evaluator(["mse"], task="regression").merge(x),
    "copy": copy.deepcopy,
}


def fed(evaluator, y_true, y_pred, size=7):
    for start in range(0, len(y_true), size):
        evaluator.update(y_true[start : start + size], y_pred[start : start + size])
    return evaluator


@pytest.mark.parametrize("read", READS)
def test_every_way_of_reading_sees_the_latest_batch(read):
    y_true, y_pred = np.random.default_rng(0).normal(size=(2, 100))
    expected = sklearn.metrics.mean_squared_error(y_true, y_pred)
    evaluator = fed(Evaluator(["mse"], task="regression"), y_true, y_pred)
    assert evaluator._local().rows.backlog.batches
    assert READS[read](evaluator).compute()["mse"] == pytest.approx(expected, rel=1e-12)
    assert fed(evaluator, y_true, y_pred).count == 200
    assert fed(evaluator, y_true, y_pred).report()["mse"] == pytest.approx(expected, rel=1e-12)
    fed(evaluator, y_true, y_pred).reset()
    assert evaluator.count == 0


def test_a_caller_may_reuse_its_arrays_and_change_their_dtype():
    evaluator, random, seen = Evaluator(["mae"], task="regression"), np.random.default_rng(0), []
    buffers = [np.empty((2, 10), dtype)[:, ::2] for dtype in (np.float32, np.float32, np.int16, ">f8", np.float16)]
    for step in range(40):
        batch = buffers[step % 5]
        batch[:] = random.normal(0, 50, batch.shape)
        evaluator.update(*batch)
        seen.append(batch.astype(np.float64))
    assert evaluator.compute()["mae"] == pytest.approx(np.abs(np.diff(np.hstack(seen), axis=0)).mean(), rel=1e-12)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_a_late_batch_is_refused_just_as_a_first_one_is_and_changes_nothing(task):
    y_true, y_pred = (x[:28].astype(np.float64) for x in data(task, n=100)[:2])
    options, refused = {"task": task, "num_classes": WIDTHS[task] if task.startswith("multi") else None}, 0

    def outcome(evaluator, batch):
        try:
            evaluator.update(*batch)
        except ValueError as error:
            return str(error)

    for metric in variants(task).values():
        if metric.spec.needs_groups:
            continue
        late, count = fed(Evaluator([metric], **options), y_true, y_pred), 28
        for side in (0, 1):
            for bad in (np.nan, np.inf, -np.inf, -3.0, 0.25, 99.0):
                batch = [y_true[:7].copy(), y_pred[:7].copy()]
                batch[side].flat[3] = bad
                error = outcome(Evaluator([metric], **options), batch)
                assert outcome(late, batch) == error, (metric, side, bad)
                count, refused = count + 7 * (error is None), refused + (error is not None)
        assert late.count == count
    assert refused > 20


def test_one_array_as_both_arguments_does_not_confuse_their_checks():
    evaluator, labels = Evaluator(["accuracy"], task="binary"), np.array([0.0, 1.0])
    for _ in range(3):
        evaluator.update(labels, labels)
    with pytest.raises(ValueError, match=r"y_true contains 0\.5"):
        evaluator.update(np.array([0.5, 1.0]), labels)


def test_a_term_of_your_own_runs_within_update():
    def term(xp, y_true, y_pred):
        if (y_true == 1234.5).any():
            raise KeyError("mine")
        return y_true - y_pred

    metric = gpueval.mean_metric(term, greater_is_better=False)
    evaluator = fed(Evaluator({"own": metric}, task="regression"), np.ones(21), np.zeros(21))
    with pytest.raises(KeyError, match="mine"):
        evaluator.update(np.full(7, 1234.5), np.zeros(7))
    assert evaluator.compute() == {"own": 1.0}


@pytest.mark.parametrize(("size", "steps"), [(1, 40_000), (4000, 1000)])
def test_what_waits_takes_bounded_memory(size, steps):
    evaluator, batch = Evaluator(["mse"], task="regression"), np.ones(size)
    evaluator.update(batch, batch)
    tracemalloc.start()
    for _ in range(steps):
        evaluator.update(batch, batch)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3 << 20 and evaluator.count == size * (steps + 1)
