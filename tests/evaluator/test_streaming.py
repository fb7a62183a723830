"""For every metric of the table, any batching and any merge order equals the one-shot function."""

import pickle

import numpy as np
import pytest
import scipy.special

from gpueval import Evaluator
from tests.metrics.examples import WIDTHS, data, one_shot, variants
from tests.placements import Placement

NUMPY = Placement(None)


def evaluator(task, metrics, **options):
    return Evaluator(metrics, task=task, num_classes=WIDTHS[task], **options)


def streamable(task, weighted=False, grouped=False):
    left_out = {"max_error"} if weighted else set()  # its function takes no weights
    left_out |= set() if grouped else {"group_auc"}
    return {key: metric for key, metric in variants(task).items() if metric.spec.name not in left_out}


def assert_equal_to_functions(on, results, task, metrics, arrays, in_float32=()):
    for key, metric in metrics.items():
        expected, found = one_shot(NUMPY, metric, task, *arrays), on.host(results[key])
        np.testing.assert_allclose(found, expected, rtol=1e-6 if key in in_float32 else 1e-10, atol=1e-12, err_msg=key)
        if arrays[3] is None and key in ("roc_auc", "confusion_matrix"):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("extras", ["plain", "weights and padding", "groups"])
def test_batches_and_merges(on, task, extras):
    y_true, scores, labels, weight, groups = data(task)
    weight = weight / 4 if "weights" in extras else None
    metrics = streamable(task, weight is not None, extras == "groups")
    parts = [evaluator(task, metrics) for _ in range(3)]
    for turn, rows in enumerate(np.split(np.random.default_rng(2).permutation(len(y_true)), [1, 1, 30, 37])):
        batch = {"y_true": y_true[rows], "y_pred": scores[rows]}
        if extras == "groups":
            batch["groups"] = groups[rows]
        if weight is not None:
            padding = {"y_true": -5, "y_pred": np.nan, "sample_weight": -1, "mask": False}
            batch |= {"sample_weight": weight[rows], "mask": np.ones(len(rows), bool)}
            batch = {name: np.insert(values, 0, padding[name], axis=0) for name, values in batch.items()}
        parts[turn % 3].update(**{name: on(values) for name, values in batch.items()})
    whole = parts[1].merge(pickle.loads(pickle.dumps(parts[2])).merge(parts[0]))
    assert whole.count == len(y_true)
    for _ in range(2):
        assert_equal_to_functions(on, whole.compute(), task, metrics, (y_true, scores, labels, weight, groups))


@pytest.mark.parametrize("task", WIDTHS)
def test_each_group_equals_its_own_rows(on, task):
    arrays, metrics = data(task), streamable(task, weighted=True)
    y_true, scores, _, weight, groups = arrays
    stream = evaluator(task, metrics)
    for rows in (slice(0, 41), slice(41, None)):
        stream.update(on(y_true[rows]), on(scores[rows]), sample_weight=on(weight[rows]), groups=on(groups[rows]))
    for group, report in stream.report().groups.items():
        assert_equal_to_functions(on, report, task, metrics, [array[groups == group] for array in arrays])
    assert group == 7


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_logits_equal_their_probabilities(on, task):
    y_true, scores, _, _, groups = data(task)
    logits = np.random.default_rng(3).normal(0, 2, scores.shape).astype(np.float32)
    scores = (
        scipy.special.softmax(logits.astype(float), axis=1)
        if task == "multiclass"
        else scipy.special.expit(logits.astype(float))
    )
    labels = scores.argmax(axis=1) if task == "multiclass" else (scores >= 0.3).astype(int)
    metrics = {key: metric for key, metric in streamable(task).items() if key != "hinge_loss"}
    stream = evaluator(task, metrics, from_logits=True, threshold=0.3)
    stream.update(on(y_true), on(logits))
    in_float32 = ("log_loss", "perplexity", "d2_log_loss") if task == "multiclass" else ()
    assert_equal_to_functions(on, stream.compute(), task, metrics, (y_true, scores, labels, None, groups), in_float32)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_predicted_labels(on, task):
    y_true, scores, labels, _, groups = data(task)
    metrics = {key: metric for key, metric in streamable(task).items() if metric.spec.reads == "labels"}
    stream = evaluator(task, metrics)
    stream.update(on(y_true[:40]), on(labels[:40]))
    stream.update(on(y_true[40:]), on(scores[40:]))
    assert_equal_to_functions(on, stream.compute(), task, metrics, (y_true, scores, labels, None, groups))


def test_several_outputs(on):
    y_true, y_pred = (np.stack([values, values[::-1] * 2], axis=1) for values in data("regression")[:2])
    metrics = {
        key: metric
        for key, metric in streamable("regression").items()
        if "multioutput" in metric.spec.formula.__code__.co_varnames
    }
    stream, other = Evaluator(metrics, task="regression"), Evaluator(metrics, task="regression")
    stream.update(on(y_true[:7]), on(y_pred[:7]))
    other.update(on(y_true[7:]), on(y_pred[7:]))
    results = Evaluator(metrics, task="regression").merge(stream).merge(other).compute()
    assert_equal_to_functions(NUMPY, results, "regression", metrics, (y_true, y_pred, y_pred, None, None))
    with pytest.raises(ValueError, match="1 outputs, but earlier ones had 2"):
        stream.update(on(y_true[:, 0]), on(y_pred[:, 0]))
