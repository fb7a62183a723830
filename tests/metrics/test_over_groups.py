"""A metric within each group, and then its mean."""

import math
import pickle

import numpy as np
import pytest
import sklearn.metrics as sk
from pytest import approx

import gpueval
from gpueval import Evaluator, evaluate, mean_over_groups
from gpueval.backends.interop import to_numpy
from tests.metrics.examples import WIDTHS, data, one_shot, variants
from tests.placements import Placement

NUMPY = Placement(None)


def test_dice_by_image_leaves_out_what_is_empty_on_both_sides(on):
    random = np.random.default_rng(0)
    masks, logits = random.integers(0, 3, (6, 4, 5)), random.normal(size=(6, 3, 4, 5))
    masks[:2], logits[1, 0], masks[2], logits[2, 2] = 0, 9, masks[2] % 2, -9
    pairs = list(zip(masks.reshape(6, -1), logits.argmax(axis=1).reshape(6, -1), strict=True))
    each = np.array([sk.f1_score(*x, labels=range(3), average=None, zero_division=np.nan) for x in pairs])
    assert np.isnan(each).sum() == 3
    metrics = [mean_over_groups("dice"), mean_over_groups("dice_per_class")]
    stream = Evaluator(metrics, task="multiclass", num_classes=3, class_axis=1, from_logits=True)
    for images in (slice(0, 4), slice(4, 6)):
        stream.update(on(masks[images]), on(logits[images]), groups=on(np.arange(6)[images]))
    for found in (stream.compute(), pickle.loads(pickle.dumps(stream)).compute(), stream.report()):
        assert found["mean_dice"] == approx(np.nanmean(each, axis=1).mean())
        assert to_numpy(found["mean_dice_per_class"]) == approx(np.nanmean(each, axis=0))


@pytest.mark.parametrize("task", WIDTHS)
def test_every_metric_in_memory_in_a_stream_and_on_dask(task):
    *arrays, weight, groups = data(task)
    inner = {key: x for key, x in variants(task).items() if not x.spec.needs_groups and x.name != "max_error"}
    metrics = {key: mean_over_groups(x) for key, x in inner.items()}
    options = {"task": task, "sample_weight": weight, "groups": groups, "by": np.arange(90) // 45}
    stream = Evaluator(metrics, task=task, num_classes=WIDTHS[task])
    stream.update(*arrays[:2], sample_weight=weight, groups=groups)
    routes = [evaluate(*arrays[:2], metrics=metrics, **options), stream.compute()]
    for key, metric in inner.items():
        each = [one_shot(NUMPY, metric, task, *(x[groups == g] for x in (*arrays, weight, groups))) for g in (0, 7)]
        for found in routes:
            np.testing.assert_allclose(found[key], np.mean(each, axis=0), 1e-9, 1e-12, err_msg=key)

    array, dask = pytest.importorskip("dask.array"), pytest.importorskip("gpueval.integrations.dask")
    some = {key: x for key, x in metrics.items() if key.startswith(("f1", "average_precision", "pearson", "median"))}
    chunked = [array.from_array(x, chunks=(40, -1)[: x.ndim]) for x in (*arrays[:2], weight, groups, options["by"])]
    options |= dict(zip(("sample_weight", "groups", "by"), chunked[2:], strict=True))
    for key, value in dask.evaluate(*chunked[:2], metrics=some, **options).items():
        np.testing.assert_allclose(value, routes[0][key], 1e-9, err_msg=key)


def test_stand_ins_for_undefined_values_are_left_out_unless_they_were_chosen():
    metrics = {name: mean_over_groups(name) for name in ("f1", "mcc", "roc_auc")}
    metrics["chosen"] = mean_over_groups(gpueval.metric("f1", zero_division=0))
    found = evaluate([0, 1, 0, 0], [0.1, 0.9, 0.2, 0.3], task="binary", metrics=metrics, groups=list("aabb"))
    assert dict(found) == {"f1": 1, "mcc": 1, "roc_auc": 1, "chosen": 0.5}
    r2 = {"task": "regression", "metrics": mean_over_groups("r2")}
    assert evaluate([1, 3, 5, 5], [1, 2, 5, 6], groups=list("aabb"), **r2)["mean_r2"] == 0.5
    shares = [mean_over_groups(name) for name in ("d2_tweedie", "d2_pinball", "d2_absolute_error")]
    found = evaluate([1, 3, 5, 5], [1, 2, 5, 6], task="regression", groups=list("aabb"), metrics=shares)
    assert list(found.values()) == [0.5] * 3
    with pytest.warns(gpueval.UndefinedMetricWarning, match="every group"):
        assert math.isnan(evaluate([5, 5], [5, 6], groups=list("aa"), **r2)["mean_r2"])


def test_an_interval_resamples_the_clusters_as_it_would_their_values(on):
    y, p, *_ = data("regression")
    groups, options = np.arange(90) // 3, {"task": "regression", "n_resamples": 20, "random_state": 1}
    options["method"] = "bootstrap"
    found = gpueval.confidence_interval(
        mean_over_groups("rmse"), on(y), on(p), groups=groups, clusters=groups, **options
    )
    each = np.sqrt(((y - p) ** 2).reshape(30, 3).mean(axis=1))
    expected = gpueval.confidence_interval("mae", each, 0 * each, clusters=np.arange(30), **options)
    assert (found.estimate, found.std_error) == approx((expected.estimate, expected.std_error))


def test_a_report_does_not_name_listed_classes_in_another_order():
    recalls = gpueval.metric("recall", average=None, labels=["b", "a"])
    metrics = {"plain": recalls, "mean": mean_over_groups(recalls)}
    table = evaluate(list("aab"), list("abb"), task="multiclass", metrics=metrics, groups=[0, 0, 0]).to_pandas()
    assert dict(zip(table.metric, table.value, strict=True)) == {
        "plain[0]": 1,
        "plain[1]": 0.5,
        "mean[0]": 1,
        "mean[1]": 0.5,
    }


def test_what_is_refused():
    dice = mean_over_groups("dice")
    with pytest.raises(ValueError, match="mean_dice needs groups"):
        Evaluator(dice, task="binary").update([0, 1], [0, 1])
    with pytest.raises(ValueError, match=r"mean_mrr .* not for ranking"):
        Evaluator(mean_over_groups("mrr"), task="ranking")
    for inner in (dice, "roc_curve"):
        with pytest.raises(ValueError, match="no mean over groups"):
            mean_over_groups(inner)
    with pytest.raises(ValueError, match="differ in metrics"):
        Evaluator({"x": dice}, task="binary").merge(Evaluator({"x": mean_over_groups("iou")}, task="binary"))
