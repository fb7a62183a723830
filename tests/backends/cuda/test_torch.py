"""CUDA tensors, alone and beside CuPy arrays. These need a CUDA build of torch: see `make test-torch-cuda`."""

import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import gpueval
from gpueval import model_selection as ms
from gpueval.backends.locate import _for_torch, _has_cupy
from tests import device
from tests.backends.cuda.test_callers import AUC, SCORES, Y, assert_holds_the_rows, errors_by_fold, evaluator
from tests.placements import TorchCuda
from tools import softgpu

torch = pytest.importorskip("torch")


@pytest.fixture(params=["torch", "cupy"])
def libraries(request, on_torch, on_cupy):
    """The placement of the predictions, which chooses the stream for the work, and the other one."""
    return (on_torch, on_cupy) if request.param == "torch" else (on_cupy, on_torch)


@pytest.fixture(params=["first", "other", "both"])
def side_streams(request, libraries):
    first, other = (
        on.side_stream() if request.param in (name, "both") else nullcontext()
        for on, name in zip(libraries, ("first", "other"), strict=True)
    )
    with first, other:
        yield


@pytest.mark.usefixtures("side_streams")
def test_work_waits_for_the_other_librarys_stream(libraries):
    first, other = libraries
    assert gpueval.metrics.roc_auc_score(other.late(Y), first.late(SCORES)) == pytest.approx(AUC, rel=1e-14)


@pytest.mark.usefixtures("side_streams")
def test_the_other_library_may_overwrite_a_batch_as_soon_as_update_returns(libraries):
    (first, other), found = libraries, evaluator()
    labels = other(Y)
    other.host(labels)
    found.update(labels, first.late(SCORES))
    labels[...] = other(1 - Y)
    other.host(labels)
    assert_holds_the_rows(found, times=1)


@pytest.mark.usefixtures("side_streams")
def test_rows_that_one_library_chooses_are_taken_by_both(libraries):
    first, other = libraries
    rows = ms.sample_indices(300, 40, stratify=Y, random_state=0)
    taken = ms.sample(first.late(SCORES), other.late(Y), size=40, stratify=first.late(Y), random_state=0)
    first.host(first(np.zeros(40, np.int64)))  # This takes any memory that was freed too early.
    np.testing.assert_array_equal(other.host(taken[1]), Y[rows])
    np.testing.assert_array_equal(first.host(taken[0]), SCORES[rows])


@pytest.mark.usefixtures("side_streams")
def test_one_evaluator_takes_batches_from_both(libraries):
    found = evaluator()
    for on in (*libraries, libraries[0]):
        found.update(on.late(Y), on.late(SCORES))
    assert_holds_the_rows(found, times=3)


def test_work_that_a_capture_would_miss_is_refused(libraries):
    (first, other), found = libraries, evaluator()
    found.update(labels := other(Y), scores := first(SCORES))
    with pytest.raises(ValueError, match="work goes on another's"):
        other.captured(lambda: found.update(labels, scores))
    first.captured(lambda: found.update(labels, scores))()
    assert_holds_the_rows(found, times=2)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64", "int64", "uint8", "bool"])
def test_a_tensor_is_viewed_in_place(on_torch, dtype):
    whole = on_torch(np.zeros((4, 5, 6)), dtype)
    for tensor in (whole, whole[1:, :-1, 1::2], whole.permute(2, 0, 1), whole[1, :, :1].expand(5, 9), whole[3, 4, 5]):
        view = on_torch.backend.asarray(tensor)
        assert (view.data.ptr, view.shape, view.dtype.name) == (tensor.data_ptr(), tensor.shape, dtype)
        assert view.strides == tuple(stride * tensor.itemsize for stride in tensor.stride())
        assert view.data.ptr + view.data.mem.size <= whole.data_ptr() + whole.nbytes
    assert on_torch.backend.asarray(whole.new_empty((0, 3))).shape == (0, 3)


def test_a_view_keeps_the_memory_and_not_the_autograd_graph(on_torch):
    leaf, tensor = on_torch([1.0, 2.0]).requires_grad_(), on_torch([3.0])
    view, plain = on_torch.backend.asarray(leaf * leaf), on_torch.backend.asarray(tensor)
    leaf, tensor = weakref.ref(leaf), weakref.ref(tensor)
    gc.collect()
    assert leaf() is None and view.tolist() == [1, 4]
    assert tensor().data_ptr() == plain.data.ptr


def test_a_torch_caller_takes_no_memory_from_cupy_and_leaves_its_settings_alone(on_torch):
    import cupy

    def settings():
        return cupy.cuda.get_current_stream(), cupy.cuda.get_allocator(), cupy.get_default_memory_pool().total_bytes()

    cupy.get_default_memory_pool().free_all_blocks()
    before = settings()
    with on_torch.side_stream():
        gpueval.metrics.roc_curve(on_torch(Y), on_torch(SCORES))
        with pytest.raises(ValueError, match="NaN"):
            gpueval.metrics.roc_curve(on_torch(Y), on_torch(SCORES * np.nan))
    assert settings() == before


@pytest.mark.usefixtures("forgetful_streams", "side_streams")
def test_a_cupy_stream_that_was_chosen_with_use_stays_current(libraries, on_cupy):
    import cupy

    (first, other), stream = libraries, on_cupy.side_stream().use()
    gpueval.metrics.roc_auc_score(other(Y), first(SCORES))
    ms.sample(first(SCORES), other(Y), size=40, stratify=first(Y), random_state=0)
    assert cupy.cuda.get_current_stream() == stream


def work_on_the_second_gpu_alone():
    """As one rank of a job does. Each new thread starts with the first GPU as its current one."""
    torch.cuda.set_device(1)
    on, found = TorchCuda(None), evaluator()
    with ThreadPoolExecutor() as pool:
        pool.submit(found.update, on(Y), on(SCORES)).result()
    assert_holds_the_rows(found, times=1)
    assert not softgpu.has_context(0)
    with on.side_stream():
        errors_by_fold(on, n_jobs=2)
    assert softgpu.has_context(1) and not softgpu.has_context(0)


@device.software_required
def test_threads_take_no_memory_on_a_gpu_that_holds_no_tensor(on_torch):
    device.run_alone(work_on_the_second_gpu_alone, for_torch=True)


@device.two_required
def test_collectives_stay_on_the_ranks_gpu_when_the_rows_are_on_another(on_torch, tmp_path, monkeypatch):
    torch.distributed.init_process_group("cuda:gloo", init_method=f"file://{tmp_path}/store", rank=0, world_size=1)
    gpus, found = set(), gpueval.Evaluator(["accuracy"], task="binary", sync=True)

    def all_gather(rows, row, group):
        gpus.add(row.device.index)
        rows[0].copy_(row)

    monkeypatch.setattr("gpueval.evaluator.evaluator.world_size", lambda sync: 2)
    monkeypatch.setattr(torch.distributed, "all_gather", all_gather)
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda table, group: gpus.add(table.device.index))
    try:
        with on_torch.gpu(1):
            found.update(on_torch(Y), on_torch(SCORES))
        assert found.compute()["accuracy"] == np.mean((SCORES >= 0.5) == Y)
    finally:
        torch.distributed.destroy_process_group()
    assert gpus == {0}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")  # CuPy's sort swallows other errors.
def test_running_out_of_memory_is_an_error_wherever_it_happens(on_torch):
    n = 6_000_000  # Keys and scratch are then too large for any gap in what torch has reserved.
    y, scores = on_torch(np.resize(Y, n), "int8"), on_torch(np.resize(SCORES, n))
    backend = on_torch.backend
    keys = backend.asarray(on_torch(np.arange(n, 0, -1), "int32"))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(torch.cuda.memory_reserved() / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            gpueval.metrics.roc_auc_score(y, scores)
        with backend, pytest.raises(MemoryError):
            backend.sort(keys)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_beside_an_old_cupy_a_tensor_takes_the_portable_backend(on_torch, monkeypatch):
    locating = sys.modules["gpueval.backends.locate"]
    monkeypatch.setattr("cupy.__version__", "13.6.0")
    monkeypatch.setattr(locating, "_has_cupy", _has_cupy.__wrapped__)
    monkeypatch.setattr(locating, "_for_torch", _for_torch.__wrapped__)
    assert on_torch.backend.name == "portable"
    assert gpueval.metrics.roc_auc_score(Y, on_torch(SCORES)) == pytest.approx(AUC, rel=1e-14)
