"""A JAX array on several devices is reduced shard by shard, and gives the result of the whole."""

import sys
from functools import cache

import numpy as np
import pytest
from sklearn import metrics as sklearn

import gpueval
from gpueval import metrics
from gpueval import model_selection as ms
from gpueval.backends import HOST
from gpueval.backends.cuda import cuda_backend
from gpueval.backends.sharded.array import Shard, Sharded
from tests import device
from tests.metrics.examples import WIDTHS, data, one_shot, variants
from tests.placements import JaxSharded, Placement

jax = pytest.importorskip("jax")

RNG = np.random.default_rng(0)
TOKENS, LOGITS = RNG.integers(0, 8, (12, 6), np.int32), RNG.normal(size=(12, 6, 8)).astype("bfloat16")


class JaxShardedOverGpus(JaxSharded):
    """JAX cannot run on the software device. So here each CPU device has a GPU's backend, which uploads its shards."""

    def __init__(self, monkeypatch):
        import cupy

        super().__init__(monkeypatch)
        locating = sys.modules["gpueval.backends.locate"]
        monkeypatch.setattr(locating, "_for_jax_device", _on_a_gpu)
        monkeypatch.setattr(locating, "_for_jax_devices", cache(locating._for_jax_devices.__wrapped__))
        for number in (0, 1):
            with cupy.cuda.Device(number):
                cupy.cuda.Stream(non_blocking=True).use()


@cache
def _on_a_gpu(cpu):
    return cuda_backend("cupy", cpu.id % 2)


@pytest.fixture(params=[JaxSharded, pytest.param(JaxShardedOverGpus, marks=device.two_required)], ids=["cpus", "gpus"])
def on(request, monkeypatch):
    return request.param(monkeypatch)


@pytest.fixture
def gathered(monkeypatch):
    """The dtype of each array that has been brought to one device."""
    dtypes, gather = [], Sharded.gathered.compute
    monkeypatch.setattr(Sharded, "gathered", property(lambda x: dtypes.append(x.dtype.name) or gather(x)))
    return dtypes


def sharded(values, *axes, shape=(2, 2)):
    mesh = jax.sharding.Mesh(np.reshape(jax.devices("cpu")[: np.prod(shape)], shape), ("a", "b"))
    return jax.device_put(values, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)))


def token_results(tokens, logits, **more):
    evaluator = gpueval.Evaluator(
        ["accuracy", "perplexity"], task="multiclass", num_classes=8, from_logits=True, class_axis=-1, ignore_index=3
    )
    evaluator.update(tokens, logits, **more)
    return evaluator.compute() | {"count": evaluator.count}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("task", WIDTHS)
def test_every_metric_function_gives_the_result_of_the_whole(on, task, weighted):
    y_true, scores, labels, weight, groups = data(task)
    arrays = y_true, scores.astype(np.float32), labels, weight if weighted else None, groups
    for key, metric in variants(task).items():
        expected = one_shot(Placement(None), metric, task, *arrays)
        np.testing.assert_allclose(one_shot(on, metric, task, *arrays), expected, rtol=1e-11, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("options", [{}, {"bins": 64}, {"capacity": 180}], ids=str)
@pytest.mark.parametrize("grouped", [False, True])
def test_an_evaluator_takes_batches_of_any_sharding(on, options, grouped):
    y_true, scores, _, weight, groups = data("binary")
    found, expected = (gpueval.Evaluator(["f1", "log_loss", "roc_auc"], task="binary", **options) for _ in range(2))
    for rows in np.split(np.arange(90), [40, 73, 80]):  # These go on four devices, on three, on all alike, and on two.
        batch = {"y_true": y_true, "y_pred": scores, "mask": weight > 1} | ({"groups": groups} if grouped else {})
        expected.update(**{name: x[rows] for name, x in batch.items()})
        found.update(**{name: on(x[rows]) for name, x in batch.items()})
    assert (found.compute(), found.count) == (pytest.approx(expected.compute(), rel=1e-11), expected.count)
    found.reset()
    assert found.count == 0


@pytest.mark.parametrize(
    "axes", [("a",), (("a", "b"),), (("b", "a"),), (), (None, "a"), (None, None, ("a", "b")), ("b", None, "a")], ids=str
)
@pytest.mark.parametrize("labels", ["host", "one device", "other rows", "other devices"])
def test_any_sharding_is_reduced_without_gathering(on, gathered, axes, labels):
    tokens = {
        "host": lambda: TOKENS,
        "one device": lambda: jax.device_put(TOKENS, jax.devices("cpu")[1]),
        "other rows": lambda: sharded(TOKENS, "b", "a"),
        "other devices": lambda: sharded(TOKENS, "a", shape=(3, 1)),
    }[labels]()
    mask = np.arange(12) % 5 > 0
    found = token_results(tokens, sharded(LOGITS, *axes), mask=sharded(mask, "a"))
    assert found == pytest.approx(token_results(TOKENS, LOGITS, mask=mask), rel=1e-6)
    assert not gathered


def test_functions_of_counts_and_sums_leave_the_predictions_where_they_lie(on, gathered):
    y_true, scores, labels, weight, _ = data("multiclass")
    y_true, labels, scores = y_true.astype(np.int8), labels.astype(np.int16), scores.astype(np.float32)
    for name, y_pred in {"accuracy_score": labels, "confusion_matrix": labels, "log_loss": scores}.items():
        found = getattr(metrics, name)(on(y_true), on(y_pred), sample_weight=on(weight))
        np.testing.assert_allclose(found, getattr(sklearn, name)(y_true, y_pred, sample_weight=weight), rtol=1e-6)
    assert metrics.r2_score(on(scores), on(scores[::-1])) == pytest.approx(metrics.r2_score(scores, scores[::-1]))
    assert not {"int16", "float32"} & set(gathered)


@pytest.mark.parametrize("name", ["accuracy_score", "log_loss", "roc_auc_score", "mean_absolute_error"])
def test_the_rows_of_several_gpus_never_pass_through_the_host(cost_of, monkeypatch, name):
    on, n = JaxShardedOverGpus(monkeypatch), 120_000
    y_true, y_pred = RNG.integers(0, 2, (2, n), np.int8)
    arrays, found = (on(y_true), on(y_pred, "float32")), []
    cost = cost_of(lambda: found.append(getattr(metrics, name)(*arrays)))
    assert found == pytest.approx([getattr(metrics, name)(y_true, y_pred.astype(np.float32))])
    assert cost.bytes_downloaded < n / 2 and cost.bytes_uploaded < 5.1 * n  # The upload is that of the shards.


def test_a_bad_value_in_one_shard_changes_no_other(monkeypatch):
    on, evaluator = JaxSharded(monkeypatch), gpueval.Evaluator(["accuracy", "roc_auc"], task="binary", capacity=6)
    evaluator.update(on([0, 1, 1, 0]), on([0.25, 0.75, 0.25, 0.0]))
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        evaluator.update(on([1, 1]), on([0.0, np.nan]))
    assert evaluator.compute() == {"accuracy": 0.75, "roc_auc": 0.875}
    with pytest.raises(ValueError, match="capacity=6"):
        evaluator.update(on([0, 1, 1, 0]), on([0.25, 0.75, 0.25, 0.0]))
    assert evaluator.compute() == {"accuracy": 0.75, "roc_auc": 0.875}


def test_rows_of_another_process_are_refused(monkeypatch):
    x = sharded(TOKENS, "a")
    monkeypatch.setattr(type(x), "is_fully_addressable", False)
    with pytest.raises(ValueError, match="another process"):
        metrics.mean_squared_error(x, x)


@pytest.mark.parametrize("x64", [False, True])
def test_chosen_rows_can_index_the_sharded_array(on, x64):
    with jax.enable_x64(x64):
        x, y = on(np.arange(24, dtype=np.float32)), on(np.arange(24) % 2)
        taken = ms.sample(x, size=6, stratify=y, random_state=0)
        assert taken.tolist() == ms.sample_indices(24, 6, stratify=np.arange(24) % 2, random_state=0).tolist()
        assert [x[test].tolist() for _, test in ms.KFold(2).split(x)] == [[*range(12)], [*range(12, 24)]]


def test_indexing_and_operators_are_numpys():
    whole = RNG.integers(0, 9, (11, 3))
    x = Sharded(HOST, [Shard(HOST, part) for part in np.split(whole, [1, 5, 6])])
    slices = [slice(start, stop, step) for start in (None, 2, -3) for stop in (None, 6, 0) for step in (1, 3, 7, -2)]
    for key in [*slices, 4, None, np.s_[..., 0], np.s_[..., 1, 0], np.s_[:, None, 1:], np.s_[::2, -1], whole[:, 0] > 3]:
        np.testing.assert_array_equal(np.asarray(x[key]), whole[key], strict=True, err_msg=str(key))
    np.testing.assert_array_equal(
        [x + 1, 1 - x, whole * x, x < 4, -x], [whole + 1, 1 - whole, whole**2, whole < 4, -whole]
    )
