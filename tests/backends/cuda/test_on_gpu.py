"""What only a real GPU can show. `make gpu-check` runs these, and counts a skip as a failure."""

import shutil

import numpy as np
import pytest

import gpueval
from gpueval.evaluator.sync import gathered
from tests.backends.cuda.test_metrics import CALLS

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU")]

METRICS = ["accuracy", "log_loss", "roc_auc"]  # one of each kind of summary
SLOW_KERNEL = 200_000_000  # cycles


@pytest.fixture
def torch():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("torch was built without CUDA")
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


def test_results_come_back_in_the_callers_library(torch):
    import cupy
    import jax

    y_true, scores = batch(0)
    expected = gpueval.metrics.roc_curve(y_true, scores)[0]
    for convert in (cupy.asarray, lambda x: torch.from_numpy(x).cuda(), jax.numpy.asarray):
        with jax.enable_x64(True):
            on_device = convert(scores)
            assert gpueval.backends.locate(on_device).name == "cuda"
            fpr = gpueval.metrics.roc_curve(y_true, on_device)[0]
            assert type(fpr) is type(on_device)
            np.testing.assert_array_equal(cupy.from_dlpack(fpr).get(), expected)


@pytest.mark.parametrize("name", [name for name in CALLS if name != "roc_curve"])
def test_enough_rows_to_keep_every_processor_looping(torch, name):
    function, (*arrays, options) = getattr(gpueval.metrics, name), CALLS[name]
    order = np.random.default_rng(0).integers(0, len(arrays[0]), 10_000_000)
    arrays = [array[order] for array in arrays]
    found, again = (
        np.array(torch.as_tensor(function(*on_gpu(torch, arrays), **options), dtype=torch.float64).tolist())
        for _ in range(2)
    )
    np.testing.assert_allclose(found, function(*arrays, **options), rtol=1e-9)
    np.testing.assert_array_equal(found, again)


def test_a_torch_caller_takes_no_memory_from_cupy(torch):
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    before = pool.total_bytes()
    gpueval.metrics.roc_curve(*on_gpu(torch, batch(0, 1_000_000)))
    assert pool.total_bytes() <= before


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
def test_update_replays_from_a_graph(torch, options):
    found, buffers, graph = evaluator(**options), on_gpu(torch, batch(0)), torch.cuda.CUDAGraph()
    found.update(*buffers)
    with torch.cuda.graph(graph):
        found.update(*buffers)
    for seeds in ([1, 2, 3], [4]):
        found.reset()
        for seed in seeds:
            for buffer, values in zip(buffers, on_gpu(torch, batch(seed)), strict=True):
                buffer.copy_(values)
            graph.replay()
        assert found.compute() == on_host(seeds, **options)


def test_jax_may_free_a_batch_as_soon_as_update_returns(torch):
    import jax.numpy as jnp

    found = evaluator()
    found.update(*map(jnp.asarray, batch(0)))
    torch.cuda._sleep(10 * SLOW_KERNEL)  # on the default stream, which our kernels use and JAX does not
    for seed in range(1, 6):
        found.update(*map(jnp.asarray, batch(seed)))
    assert found.compute() == on_host(range(6))


def test_sync_over_nccl(torch, tmp_path):
    """One rank, since NCCL wants a GPU for each; `compute` would skip the collective. Tests over gloo have several."""
    torch.distributed.init_process_group("nccl", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        found = evaluator(sync=True)
        found.update(*on_gpu(torch, batch(0)))
        (state,) = gathered(True, found.state_dict)
        (received := evaluator()).load_state_dict(state)
        assert received.compute() == on_host([0])
        assert found.compute() == on_host([0])
    finally:
        torch.distributed.destroy_process_group()


def test_more_than_two_to_the_31_rows(torch):
    n, tail = 2**31 + 1000, 500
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
