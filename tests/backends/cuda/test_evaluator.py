"""What `Evaluator.update` costs a GPU, by counting: one launch per summary, no read-back, and no allocation."""

import numpy as np
import pytest

import gpueval
from tests import device
from tests.placements import CupySecondGpu

RNG = np.random.default_rng(0)
COUNTS = ["accuracy", "f1_macro", "precision_macro", "recall_macro", "confusion_matrix"]
BINARY = {"y_true": RNG.integers(0, 2, 300), "y_pred": RNG.normal(size=300).astype(np.float32)}
CLASSES = {"y_true": RNG.integers(0, 5, 300), "y_pred": RNG.normal(size=(300, 5)).astype(np.float32)}
LABELS = {"y_true": RNG.integers(0, 2, (300, 5)), "y_pred": CLASSES["y_pred"]}
HALF_CELLS = LABELS | {"y_pred": LABELS["y_pred"].astype(np.float16), "mask": RNG.random((300, 5)) < 0.8}
PIXELS = {"y_true": RNG.integers(0, 6, (2, 8, 9)), "y_pred": RNG.normal(size=(2, 5, 8, 9)).astype(np.float16)}
TOKENS = {"y_true": RNG.integers(0, 99, (3, 7)), "y_pred": RNG.normal(size=(3, 7, 99)).astype("bfloat16")}
VALUES = {"y_true": RNG.normal(size=(300, 3)), "y_pred": RNG.normal(size=(300, 3))}
ONE_OUTPUT = {name: values[:, 0] for name, values in VALUES.items()}
WEIGHTS = {"sample_weight": RNG.random(300), "mask": RNG.random(300) < 0.8}
binary = {"task": "binary", "from_logits": True}
multiclass = {"task": "multiclass", "num_classes": 5, "from_logits": True}
tokens = multiclass | {"num_classes": 99, "class_axis": -1}

# name: the metrics, the options, a batch, and how many summaries the metrics need
CASES = {
    "counts": (COUNTS, multiclass, CLASSES, 1),
    "masked and weighted": ([*COUNTS, "log_loss"], multiclass | {"ignore_index": 3}, CLASSES | WEIGHTS, 2),
    "capacity": (["accuracy", "log_loss", "roc_auc", "average_precision"], binary | {"capacity": 1200}, BINARY, 3),
    "bins": (["roc_auc", "average_precision"], binary | {"bins": 256}, BINARY | WEIGHTS, 1),
    "bins for each class": (["roc_auc_macro"], multiclass | {"bins": 256}, CLASSES, 1),
    "half precision": (["roc_auc"], binary, BINARY | {"y_pred": BINARY["y_pred"].astype("bfloat16")}, 1),
    "multilabel": (["f1_macro"], multiclass | {"task": "multilabel"}, LABELS, 1),
    "half precision cells": (["roc_auc_macro"], multiclass | {"task": "multilabel"}, HALF_CELLS, 1),
    "segmentation": (["iou", "dice"], multiclass | {"class_axis": 1, "ignore_index": 5}, PIXELS, 1),
    "tokens": (["perplexity", "top5_accuracy"], tokens, TOKENS | {"mask": np.arange(3) > 0}, 1),
    "regression": (["mse", "mae", "r2", "max_error"], {"task": "regression"}, ONE_OUTPUT, 1),
    "several outputs": (["mse", "r2"], {"task": "regression"}, VALUES | WEIGHTS, 1),
    "groups": (["accuracy"], binary | {"capacity": 1200}, BINARY | {"groups": np.arange(300) % 4}, 1),
}  # fmt: skip


def assert_same_results(on, found, metrics, options, batch, times):
    expected = gpueval.Evaluator(metrics, **options)
    for _ in range(times):
        expected.update(**batch)
    results = found.compute()
    for key, value in expected.compute().items():
        rtol = 1e-6 if options["task"] == "multiclass" and key in ("log_loss", "perplexity") else 1e-10
        np.testing.assert_allclose(on.host(results[key]), value, rtol=rtol, err_msg=key)


def placed(on, batch):
    return {key: on(x) for key, x in batch.items()}


@pytest.mark.parametrize("name", CASES)
def test_update_is_one_launch_per_summary(on_cupy, cost_of, name):
    metrics, options, batch, summaries = CASES[name]
    evaluator, on_device = gpueval.Evaluator(metrics, **options), placed(on_cupy, batch)
    first = cost_of(lambda: evaluator.update(**on_device))
    assert first.allocations and (first.launches, first.waits) == (summaries, 0)
    assert cost_of(evaluator.reset).waits == 0
    for _ in range(3):
        cost = cost_of(lambda: evaluator.update(**on_device))
        assert (cost.launches, cost.waits, cost.allocations, cost.bytes_uploaded) == (summaries, 0, 0, 0)
    assert_same_results(on_cupy, evaluator, metrics, options, batch, times=3)


@pytest.mark.parametrize("name", CASES)
def test_captured_launches_are_all_that_an_update_needs(caller, name):
    """A replay runs no Python, so nothing that `reset` forgets on the host may matter."""
    metrics, options, batch, _ = CASES[name]
    evaluator, on_device = gpueval.Evaluator(metrics, **options), placed(caller, batch)
    evaluator.update(**on_device)
    replay = caller.captured(lambda: evaluator.update(**on_device))
    evaluator.reset()
    replay()
    replay()
    assert_same_results(caller, evaluator, metrics, options, batch, times=2)


@device.two_required
@pytest.mark.parametrize("name", [*CASES, "exact for each class"])
def test_all_work_is_on_the_gpu_of_the_batch(monkeypatch, name):
    metrics, options, batch, _ = CASES.get(name, (["roc_auc_macro"], multiclass, CLASSES, 1))
    on, evaluator = CupySecondGpu(monkeypatch), gpueval.Evaluator(metrics, **options)
    evaluator.update(**placed(on, batch))
    evaluator.merge(evaluator)
    assert_same_results(on, evaluator, metrics, options, batch, times=2)


def test_exact_ranking_grows_geometrically_without_reading_back(on_cupy, cost_of):
    evaluator, on_device = gpueval.Evaluator(["roc_auc"], **binary), placed(on_cupy, BINARY)
    evaluator.update(**on_device)
    cost = cost_of(lambda: [evaluator.update(**on_device) for _ in range(63)])
    assert (cost.launches, cost.waits, cost.allocations) == (63, 0, 2 * 6)  # Labels and scores double six times.


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "roc_curve", "log_loss", "r2_score"])
def test_a_metric_reads_back_nothing_that_grows_with_the_rows(on_cupy, cost_of, name):
    def bytes_read(n):
        arrays = on_cupy(RNG.integers(0, 2, n)), on_cupy(RNG.random(n))
        return cost_of(lambda: getattr(gpueval.metrics, name)(*arrays)).bytes_downloaded

    assert bytes_read(300_000) < bytes_read(100_000) + 2000
