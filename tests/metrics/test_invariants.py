"""What holds for every declared metric."""

import inspect

import numpy as np
import pytest

import gpueval
from tests.metrics.examples import SPEC_LIST, WIDTHS, data, function_of, one_shot, variants
from tests.placements import Placement

CASES = [pytest.param(task, metric, id=f"{task}-{key}") for task in WIDTHS for key, metric in variants(task).items()]
NUMPY = Placement(None)


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-11, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize("task", WIDTHS)
def test_backends_agree_in_any_row_order(on, task):
    y_true, scores, labels, _, groups = data(task)
    order = np.random.default_rng(1).permutation(len(y_true))
    narrow = (y_true[order], scores[order].astype(np.float32), labels[order], None, groups[order])
    for metric in variants(task).values():
        expected = one_shot(NUMPY, metric, task, y_true, scores, labels, None, groups)
        found = one_shot(on, metric, task, *narrow)
        close(found, expected)
        if metric.spec.name == "confusion_matrix" or (task, metric.name, metric.options) == ("binary", "roc_auc", {}):
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(("task", "metric"), CASES)
def test_whole_weights_equal_repeated_rows(task, metric):
    *arrays, weight, groups = data(task)
    repeated = [array.repeat(weight, axis=0) for array in arrays]
    expected = one_shot(NUMPY, metric, task, *repeated, None, groups.repeat(weight))
    close(one_shot(NUMPY, metric, task, *arrays, weight, groups), expected)


@pytest.mark.parametrize(("task", "metric"), CASES)
@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
def test_the_scale_of_the_weights_does_not_matter(task, metric, scale):
    *arrays, weight, groups = data(task)
    is_total = metric.spec.name.endswith(("confusion_matrix", "cost", "sum_squared_error"))
    found = one_shot(NUMPY, metric, task, *arrays, weight * scale, groups) / (scale if is_total else 1)
    close(found, one_shot(NUMPY, metric, task, *arrays, weight, groups))


@pytest.mark.parametrize(("task", "metric"), CASES)
def test_inputs_are_checked_and_never_written_to(task, metric):
    arrays = [array.astype(float) for array in data(task)]

    class ReadOnly(Placement):
        def convert(self, values):
            values.flags.writeable = False
            return values

    one_shot(ReadOnly(None), metric, task, *arrays)
    weighted = "sample_weight" in inspect.signature(function_of(metric.spec)).parameters
    for spoiled in [0, 2 if metric.spec.reads == "labels" else 1, *[3] * weighted]:
        bad = [array.copy() for array in arrays]
        bad[spoiled].flat[-1] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            one_shot(NUMPY, metric, task, *bad)
    if weighted:
        with pytest.raises(ValueError, match="every sample_weight is zero"):
            one_shot(NUMPY, metric, task, *arrays[:3], 0 * arrays[3], arrays[4])


def test_every_function_that_gives_a_metric_has_a_spec():
    others = {
        name for name in gpueval.metrics.__all__ if getattr(gpueval.metrics, name) not in map(function_of, SPEC_LIST)
    }
    assert {name for name in others if not name.endswith(("_curve", "_thresholds"))} == {
        "auc",
        "classification_report",
        "precision_recall_fscore_support",
    }
