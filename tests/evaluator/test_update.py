"""Known answers of streams; shapes, masks and refusals."""

import gc
import math
import weakref

import numpy as np
import pytest
import scipy.special
import sklearn.metrics
import torch
from pytest import approx

import gpueval
from gpueval import Evaluator, UndefinedMetricWarning


def fed(on, evaluator, *batches):
    for y_true, y_pred in batches:
        evaluator.update(on(y_true), on(y_pred, "float32" if np.asarray(y_pred).dtype.kind == "f" else None))
    return evaluator.compute()


def test_scores_are_never_rescaled_by_batch(on):
    batches = ([0, 0], [0.8, 0.9]), ([1, 1], [1.1, 1.2])
    assert fed(on, Evaluator(["roc_auc"], task="binary"), *batches) == {"roc_auc": 1}


def test_confident_logits_stay_distinct(on):
    logits = [20.0, 21, 60, 61]
    assert fed(on, Evaluator("roc_auc", task="binary", from_logits=True), ([0, 0, 0, 1], logits)) == {"roc_auc": 1}
    two = Evaluator("roc_auc", task="multiclass", num_classes=2, from_logits=True)
    assert fed(on, two, ([0, 0, 0, 1], [[0, logit] for logit in logits])) == {"roc_auc": 1}


def test_equal_logits_tie_in_any_order(on):
    rest = np.random.default_rng(0).normal(size=19)
    logits = [[0.5, *np.roll(rest, shift)] for shift in range(8)]
    evaluator = Evaluator("roc_auc_per_class", task="multiclass", num_classes=20, from_logits=True)
    with pytest.warns(UndefinedMetricWarning):
        results = fed(on, evaluator, ([0], logits[:1]), ([0, 1, 1, 0, 1, 1, 1], logits[1:]))
    assert on.host(results["roc_auc_per_class"])[0] == 0.5


def test_losses_from_logits_are_not_clipped(on):
    binary = Evaluator("log_loss", task="binary", from_logits=True)
    assert fed(on, binary, ([1, 0], [-1000.0, -np.inf])) == {"log_loss": 500}
    multiclass = Evaluator("log_loss", task="multiclass", num_classes=3, from_logits=True)
    assert fed(on, multiclass, ([1], [[1000.0, 0, -np.inf]])) == {"log_loss": 1000}


def test_absent_classes_are_left_out_of_means(on):
    labels = np.arange(12)
    evaluator = Evaluator(["iou", "dice", "recall_macro", "balanced_accuracy"], task="multiclass", num_classes=19)
    assert set(fed(on, evaluator, (labels, labels)).values()) == {1}
    scores = [[0.7, 0.2, 0.1], [0.6, 0.2, 0.2], [0.1, 0.8, 0.1], [0.2, 0.5, 0.3]]
    with pytest.warns(UndefinedMetricWarning, match="classes 2"):
        assert fed(on, Evaluator("roc_auc", task="multiclass", num_classes=3), ([0, 0, 1, 1], scores)) == {"roc_auc": 1}


@pytest.mark.parametrize("classes", [3, 100])
def test_the_ignored_class_is_not_averaged_in(on, classes):
    evaluator = Evaluator(["recall_macro", "precision_macro"], task="multiclass", num_classes=classes, ignore_index=0)
    assert fed(on, evaluator, ([0, 1, 1, 2, 2], [0, 1, 0, 2, 2])) == {"recall_macro": 0.75, "precision_macro": 1}
    assert evaluator.count == 4


def test_empty_and_wholly_ignored_batches(on):
    evaluator = Evaluator(["accuracy", "log_loss"], task="binary", ignore_index=-100)
    evaluator.update([], [])
    evaluator.update(on([-100]), on([np.nan]))
    with pytest.raises(ValueError, match="no rows"):
        evaluator.compute()
    assert fed(on, evaluator, (np.zeros(0, int), np.zeros(0)), ([1], [0.5])) == {"accuracy": 1, "log_loss": math.log(2)}


def test_a_reused_buffer_is_copied(on):
    evaluator, buffer = Evaluator("roc_auc", task="binary"), on([0.9, 0.1])
    evaluator.update(on([1, 0]), buffer)
    buffer[:] = on([0.3, 0.6])
    evaluator.update(on([1, 0]), buffer)
    assert evaluator.compute() == {"roc_auc": 0.75}


def test_results_are_not_views_of_the_state(on):
    evaluator = Evaluator("confusion_matrix", task="binary")
    evaluator.update(on([1, 0]), on([1, 1]), sample_weight=on([0.5, 1]))
    first = evaluator.compute()["confusion_matrix"]
    evaluator.update(on([1]), on([1]))
    assert on.host(first).tolist() == [[0, 1], [0, 0.5]]
    assert on.host(evaluator.compute(reset=True, prefix="val/")["val/confusion_matrix"]).tolist() == [[0, 1], [0, 1.5]]
    assert evaluator.count == 0
    assert on.host(fed(on, evaluator, ([0], [0]))["confusion_matrix"]).dtype == np.int64


def test_the_autograd_graph_is_freed():
    evaluator = Evaluator(["roc_auc", "f1", "log_loss"], task="binary")
    hidden = torch.tensor([0.2, 0.7], requires_grad=True)
    evaluator.update(torch.tensor([0, 1]), hidden * 1)
    reference = weakref.ref(hidden)
    del hidden
    gc.collect()
    assert reference() is None


def test_evaluators_share_nothing(on):
    batches = ([0, 1], [0.05, 0.95]), ([1, 1], [0.5, 0.5])
    results = [fed(on, Evaluator("accuracy", task="binary", threshold=threshold), *batches) for threshold in (0.3, 0.7)]
    assert results == [{"accuracy": 1}, {"accuracy": 0.5}]


def test_thresholds_compare_in_float64(on):
    assert fed(on, Evaluator("accuracy", task="binary", threshold=0.7), ([0], [0.7])) == {"accuracy": 1}
    assert fed(on, Evaluator("accuracy", task="binary", from_logits=True), ([1, 0], [0.0, -1e-40])) == {"accuracy": 1}


def test_the_lowest_of_tied_classes_wins(on):
    evaluator = Evaluator(["accuracy", "top2_accuracy"], task="multiclass", num_classes=4)
    assert fed(on, evaluator, ([1, 2, 3, 3] * 300, [[0.0, 1, 1, 1]] * 1200)) == {"accuracy": 0.25, "top2_accuracy": 0.5}


def test_segmentation(on):
    random = np.random.default_rng(0)
    logits, y = random.normal(size=(2, 5, 6, 7)).astype(np.float32), random.choice([0, 1, 2, 3, 4, 255], (2, 6, 7))
    evaluator = Evaluator(["iou", "dice"], task="multiclass", num_classes=5, class_axis=1, ignore_index=255)
    evaluator.update(on(y, "uint8"), on(logits))
    evaluator.update(on(y[:, None], "uint8"), on(logits), mask=on([True, False]))
    y, predicted = (np.concatenate([x, x[:1]]) for x in (y, logits.argmax(axis=1)))
    arguments = y[y != 255], predicted[y != 255]
    expected = [
        function(*arguments, average="macro") for function in (sklearn.metrics.jaccard_score, sklearn.metrics.f1_score)
    ]
    assert list(evaluator.compute().values()) == approx(expected)


def test_binary_segmentation(on):
    evaluator = Evaluator("dice", task="binary", class_axis=1)
    assert fed(on, evaluator, ([[[1, 0], [1, 1]]], [[[[0.9, 0.8], [0.1, 0.6]]]])) == {"dice": 2 / 3}


def test_shifted_bfloat16_tokens(on):
    random = np.random.default_rng(0)
    logits, tokens = random.integers(-40, 40, (3, 6, 70)) / 8, random.integers(0, 70, (3, 6))
    attention = random.integers(0, 2, (3, 5))
    evaluator = Evaluator(
        ["accuracy", "perplexity"], task="multiclass", num_classes=70, class_axis=-1, from_logits=True
    )
    evaluator.update(on(tokens)[:, 1:], on(logits, "bfloat16")[:, :-1, :], mask=on(attention))
    y, kept = tokens[:, 1:][attention == 1], logits[:, :-1][attention == 1]
    loss = -scipy.special.log_softmax(kept, axis=1)[np.arange(len(y)), y].mean()
    assert evaluator.compute() == approx({"accuracy": (kept.argmax(axis=1) == y).mean(), "perplexity": math.exp(loss)})


@pytest.mark.parametrize("by_mask", [False, True])
def test_single_multilabel_cells_are_left_out(on, by_mask):
    y, scores = (
        np.array([[1, -1], [0, 1], [-1, 0], [-1, -1], [1, 1]]),
        np.array([[8, 0], [6, 3], [0, 4], [0, 0], [7, 9]]) / 10,
    )
    metrics = ["accuracy", "hamming_loss", "roc_auc_per_class", "brier_score_loss"]
    evaluator = Evaluator(metrics, task="multilabel", num_classes=2, ignore_index=None if by_mask else -1)
    evaluator.update(on(y), on(np.where(y < 0, np.nan, scores)), mask=on(y >= 0) if by_mask else None)
    results = evaluator.compute()
    assert on.host(results.pop("roc_auc_per_class")).tolist() == [1, 0.5]
    assert results == approx({"accuracy": 3 / 4, "hamming_loss": 2 / 6, "brier_score_loss": 1.15 / 6})


def test_single_regression_cells_are_left_out(on):
    metrics = {name: gpueval.metric(name, multioutput="raw_values") for name in ("r2", "mae", "median_absolute_error")}
    evaluator, y = Evaluator(metrics, task="regression"), np.array([[1, np.nan], [2, 10], [3, 30], [np.nan, np.nan]])
    evaluator.update(on(y), on(y + np.array([1, 5])), mask=on(y == y))
    assert [on.host(values).tolist() for values in evaluator.compute().values()] == [[-0.5, 0.75], [1, 5], [1, 5]]


def test_a_term_of_your_own(on):
    cubic = gpueval.mean_metric(lambda xp, y_true, y_pred: xp.abs(y_true - y_pred) ** 3, greater_is_better=False)
    bias = gpueval.mean_metric(lambda xp, y_true, y_pred: y_pred - y_true, greater_is_better=False)
    evaluator = Evaluator({"cubic": cubic, "bias": bias}, task="regression")
    assert fed(on, evaluator, ([0, 0], [2.0, -1.0])) == {"cubic": 4.5, "bias": 0.5}


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([0, 2], [0.1, 0.2], {}, "y_true contains 2"),
        ([0, 1], [0.1, np.nan], {}, "y_pred contains NaN"),
        ([0, 1], [0.1, 1.5], {}, "from_logits"),
        ([0, 1], [0.1, 0.2], {"sample_weight": [1, -1]}, "sample_weight contains -1"),
        ([0, 1], [0.1, 0.2], {"mask": [0, -np.inf]}, "mask contains -inf"),
    ],
)
def test_bad_values(on, y_true, y_pred, options, message):
    evaluator = Evaluator(["average_precision", "f1", "log_loss"], task="binary")
    before = fed(on, evaluator, ([0, 1], [0.3, 0.6]))
    with pytest.raises(ValueError, match=message):
        evaluator.update(on(y_true), on(y_pred), **{name: on(values) for name, values in options.items()})
        assert on.backend.defers
        evaluator.compute()
    if on.backend.defers:
        evaluator.reset()
        fed(on, evaluator, ([0, 1], [0.3, 0.6]))
    assert (evaluator.compute(), evaluator.count) == (before, 2)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([0, 1], np.ones((2, 4)), {}, "4 columns along its class axis, but num_classes=3"),
        ([0, 1], np.ones((3, 3)), {}, r"y_true has shape \(2,\), but y_pred has shape \(3, 3\)"),
        ([0, 1], [0.0, 1.0], {}, "holds predicted labels"),
        ([0, 1], [0, 1], {}, "needs float scores"),
        (np.ones((2, 3), int), np.ones((2, 3, 3)), {}, "class_axis"),
        ([0, 1], np.ones((2, 3)), {"mask": [True]}, r"mask has shape \(1,\)"),
        ([0, 1], np.ones((2, 3)), {"groups": [5, 6]}, "all rows or for none"),
    ],
)
def test_bad_shapes_are_refused_at_once(on, y_true, y_pred, options, message):
    evaluator = Evaluator(["accuracy", "top2_accuracy"], task="multiclass", num_classes=3)
    before = fed(on, evaluator, ([0], [[0.1, 0.2, 0.0]]))
    with pytest.raises(ValueError, match=message):
        evaluator.update(on(y_true), on(y_pred), **{name: on(values) for name, values in options.items()})
    assert (evaluator.compute(), evaluator.count) == (before, 1)


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        ("accuracy", {"task": "multiclass"}, "num_classes"),
        ("accuracy", {"task": "ordinal"}, "task must be one of"),
        ("mse", {"task": "binary"}, "for regression tasks"),
        ("f1", {"task": "multiclass", "num_classes": 3}, "f1_macro"),
        ("f1", {"task": "binary", "threshold": 2}, "threshold"),
        (["f1", "f1"], {"task": "binary"}, "same name"),
        ([], {"task": "binary"}, "at least one"),
        (gpueval.metric("fbeta", beta=-1), {"task": "binary"}, "beta"),
        (gpueval.metric("roc_auc", pos_label=0), {"task": "binary"}, "pos_label"),
        ("confusion_matrix", {"task": "multiclass", "num_classes": 10**6}, "over the limit"),
        ("median_absolute_error", {"task": "regression", "bins": 100}, "no error bound"),
        ("roc_auc_ovo", {"task": "multiclass", "num_classes": 3, "bins": 100}, "no error bound"),
        ("roc_auc", {"task": "binary", "bins": 10**12}, "at most"),
    ],
)
def test_bad_configurations(metrics, options, message):
    with pytest.raises(ValueError, match=message):
        Evaluator(metrics, **options)
