"""What the row kernels cost for each value that they read, as the software device counts it."""

import ml_dtypes
import numpy as np
import pytest

import gpueval
from gpueval import Evaluator

TOP_5 = gpueval.metric("top_k_accuracy", k=5)


@pytest.fixture
def per_value(on_cupy, cost_of):
    """The instructions, the float64 instructions and the bytes of a warm `update`, for each score."""

    def count(metrics, y_true, scores, **options):
        evaluator, batch = Evaluator(metrics, **options), (on_cupy(y_true), on_cupy(scores))
        evaluator.update(*batch)
        cost = cost_of(lambda: evaluator.update(*batch))
        return np.array([cost.instructions, cost.float64_instructions, cost.bytes_moved]) / scores.size

    return count


def classified(shape, class_axis):
    rng, classes = np.random.default_rng(0), shape[class_axis]
    labels, logits = rng.integers(0, classes, np.delete(shape, class_axis)), rng.normal(size=shape)
    options = {"task": "multiclass", "num_classes": classes, "class_axis": class_axis, "from_logits": True}
    return (labels, logits.astype(ml_dtypes.bfloat16)), options


@pytest.mark.parametrize("classes", [50_000, 50_257])  # With an odd number, most rows are unaligned.
def test_token_metrics(per_value, classes):
    batch, options = classified((20, classes), 1)
    instructions, float64, moved = per_value(["accuracy"], *batch, **options)
    assert instructions <= 12 and float64 <= 0.2 and moved < 2.05
    instructions, float64, moved = per_value(["accuracy", TOP_5, "perplexity"], *batch, **options)
    assert instructions <= 60 and float64 <= 0.5 and moved <= 4.5
    instructions, float64, moved = per_value(["perplexity"], *batch, **options)
    assert instructions <= 20 and float64 <= 0.5 and moved <= 2.25


def test_segmentation(per_value):
    batch, options = classified((1, 19, 230, 230), 1)
    instructions, float64, moved = per_value(["iou"], *batch, **options)
    assert instructions <= 30 and float64 <= 0.2 and moved <= 2.6


def test_squared_error(per_value):
    instructions, float64, moved = per_value(
        ["mse"], *np.random.default_rng(0).random((2, 10**6), "f4"), task="regression"
    )
    assert instructions <= 45 and float64 <= 6 and moved < 8.05


def test_a_threshold_and_float_labels_take_no_float64(per_value):
    scores = np.random.default_rng(0).random(10**5, np.float32)
    assert per_value(["f1"], scores.round(), scores, task="binary", threshold=0.1)[1] <= 0.2


@pytest.mark.parametrize(("cells", "most"), [(4, 512), (361, 15 * 1024), (6000, 6000 * 4), (10_000, 0)])
def test_a_count_takes_shared_memory_for_its_own_table_alone(on_cupy, monkeypatch, cells, most):
    asked, backend = [], on_cupy.backend
    launch = backend.driver.launch

    def recording(kernel, blocks, arguments, shared):
        asked.append(shared)
        launch(kernel, blocks, arguments, shared)

    monkeypatch.setattr(backend.driver, "launch", recording)
    with backend:
        counts = backend.bincount(on_cupy(np.arange(20 * cells) % cells), cells)
    assert counts.tolist() == [20] * cells
    assert most // 2 <= asked[0] <= most
