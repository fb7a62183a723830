"""Whole jobs on a GPU. `make gpu-check` runs these alone and at full size, and counts a skip as a failure."""

from contextlib import suppress

import numpy as np
import pytest

import gpueval
from gpueval.evaluator.sync import Ranks
from tests import device
from tests.backends.cuda.test_metrics import CALLS

pytestmark = pytest.mark.gpu

METRICS = ["accuracy", "log_loss", "roc_auc"]  # There is one of each kind of summary.
SLOW_KERNEL = 200_000_000  # These are cycles.
MANY_ROWS, PAST_32_BITS = (10_000_000, 2**31 + 1000) if device.IS_REAL else (20_000, 20_000)


def with_jax(test):
    """JAX cannot run on the software device."""
    return pytest.mark.real_gpu(device.real_required(test))


@pytest.fixture
def torch(on_torch):
    import torch

    yield torch
    torch.cuda.empty_cache()


def batch(seed, n=5000):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 2, n), rng.normal(size=n).astype(np.float32)


def on_gpu(torch, arrays):
    return [torch.from_numpy(array).cuda() for array in arrays]


def evaluator(**options):
    return gpueval.Evaluator(METRICS, task="binary", from_logits=True, **options)


def on_host(seeds, **options):
    expected = evaluator(**options)
    for seed in seeds:
        expected.update(*batch(seed))
    return pytest.approx(expected.compute(), rel=1e-9)


def assert_curve_comes_back_beside(convert):
    import cupy

    y_true, scores = batch(0)
    on_device = convert(scores)
    assert gpueval.backends.locate(on_device).name == "cuda"
    fpr = gpueval.metrics.roc_curve(y_true, on_device)[0]
    assert type(fpr) is type(on_device)
    np.testing.assert_array_equal(cupy.from_dlpack(fpr).get(), gpueval.metrics.roc_curve(y_true, scores)[0])


def test_results_come_back_in_the_callers_library(caller):
    assert_curve_comes_back_beside(caller)


@with_jax
def test_results_come_back_to_jax():
    import jax

    with jax.enable_x64(True):
        assert_curve_comes_back_beside(jax.numpy.asarray)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "roc_curve"])
def test_enough_rows_to_keep_every_processor_looping(caller, name):
    function, (*arrays, options) = getattr(gpueval.metrics, name), CALLS[name]
    order = np.random.default_rng(0).integers(0, len(arrays[0]), MANY_ROWS)
    arrays = [array[order] for array in arrays]
    found, again = (caller.host(function(*map(caller, arrays), **options)) for _ in range(2))
    np.testing.assert_allclose(found, function(*arrays, **options), rtol=1e-9)
    np.testing.assert_array_equal(found, again)


def test_updates_on_busy_side_streams_are_all_read_from_another(torch):
    found, batches = evaluator(), [on_gpu(torch, batch(seed)) for seed in range(4)]
    torch.cuda.synchronize()
    for y_true, scores in batches:
        with torch.cuda.stream(torch.cuda.Stream()):
            late = torch.full_like(scores, torch.nan)
            torch.cuda._sleep(SLOW_KERNEL)
            found.update(y_true, late.copy_(scores))
    assert found.compute() == on_host(range(4))


def test_update_does_not_wait_for_the_gpu(torch):
    found, arrays = evaluator(capacity=20_000), on_gpu(torch, batch(0))
    found.update(*arrays)
    allocations = torch.cuda.memory_stats()["allocation.all.allocated"]
    torch.cuda._sleep(10 * SLOW_KERNEL)
    (slept := torch.cuda.Event()).record()
    torch.cuda.set_sync_debug_mode("error")  # sees only torch's own waits; the event sees the rest
    try:
        found.update(*arrays)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not slept.query()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] == allocations
    assert found.compute() == on_host([0, 0])


@pytest.mark.parametrize("options", [{"bins": 4096}, {"capacity": 15_000}])
def test_update_replays_from_a_graph(caller, options):
    found, buffers = evaluator(**options), [caller(array) for array in batch(0)]
    found.update(*buffers)
    replay = caller.captured(lambda: found.update(*buffers))
    for seeds in ([1, 2, 3], [4]):
        found.reset()
        for seed in seeds:
            for buffer, values in zip(buffers, batch(seed), strict=True):
                buffer[...] = caller(values)
            replay()
        assert found.compute() == on_host(seeds, **options)


@with_jax
def test_a_jax_array_on_every_gpu_of_the_machine():
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    gpus = jax.devices("gpu")
    arrays = batch(0, 5000 * len(gpus))
    found, expected = evaluator(), evaluator()
    found.update(*jax.device_put(arrays, NamedSharding(Mesh(gpus, "rows"), PartitionSpec("rows"))))
    expected.update(*arrays)
    assert found.compute() == pytest.approx(expected.compute(), rel=1e-9)


@with_jax
def test_jax_may_free_a_batch_as_soon_as_update_returns(torch):
    import jax.numpy as jnp

    found = evaluator()
    found.update(*map(jnp.asarray, batch(0)))
    torch.cuda._sleep(10 * SLOW_KERNEL)  # on the default stream, which our kernels use and JAX does not
    for seed in range(1, 6):
        found.update(*map(jnp.asarray, batch(seed)))
    assert found.compute() == on_host(range(6))


@with_jax
def test_donating_a_batch_after_update_is_safe_or_an_error(torch):
    import jax

    found, donating = evaluator(), jax.jit(lambda x: -x, donate_argnums=0)
    for seed in range(4):
        y, logits = jax.device_put(batch(seed))
        torch.cuda._sleep(SLOW_KERNEL)
        found.update(y, logits)
        with suppress(ValueError, jax.errors.JaxRuntimeError):
            donating(logits).block_until_ready()
    assert found.compute() == on_host(range(4))


@with_jax
def test_a_metric_state_on_the_gpu():
    import jax

    from gpueval.integrations.jax import MetricState

    state, step = MetricState.empty(evaluator(capacity=20_000)), jax.jit(MetricState.update, donate_argnums=0)
    for seed in range(4):
        state = step(state, *batch(seed))
    assert state.compute() == on_host(range(4))


def test_sync_over_nccl(torch, tmp_path, monkeypatch):
    """One rank, since NCCL wants a GPU for each; it is made to run the collectives. Tests over gloo have several."""
    transport = "nccl" if device.IS_REAL else "gloo"
    torch.distributed.init_process_group(transport, init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        found, expected = evaluator(sync=True), on_host([0])
        found.update(*on_gpu(torch, batch(0)))
        monkeypatch.setattr("gpueval.evaluator.evaluator.world_size", lambda sync: 2)
        assert Ranks(True).device.type == ("cuda" if device.IS_REAL else "cpu")
        assert found.compute() == expected
    finally:
        torch.distributed.destroy_process_group()


def test_more_than_two_to_the_31_rows(torch):
    n, tail = PAST_32_BITS, 500
    if torch.cuda.mem_get_info()[0] < 20 * n:
        pytest.skip("needs 43 GB of free GPU memory")
    y_true = torch.zeros(n, dtype=torch.uint8, device="cuda")
    y_true[-tail:] = 1
    y_pred = torch.zeros_like(y_true)
    y_pred[-2 * tail :] = 1
    assert gpueval.metrics.confusion_matrix(y_true, y_pred).tolist() == [[n - 2 * tail, tail], [0, tail]]
    assert gpueval.metrics.mean_squared_error(y_true, y_pred) == pytest.approx(tail / n, rel=1e-12)
    auc = gpueval.metrics.roc_auc_score(y_true, y_pred.float())
    assert auc == pytest.approx((n - 1.5 * tail) / (n - tail), rel=1e-14)
