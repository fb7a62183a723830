"""Callers that mix libraries, streams, GPUs and threads get the result that one library on one stream gives."""

import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import ml_dtypes
import numpy as np
import pytest
from sklearn import metrics as sklearn

import gpueval
from gpueval import model_selection as ms
from gpueval.backends.caller import CallerContext
from gpueval.backends.locate import FINDERS, _cuda, _has_cupy
from tests import device
from tools import softgpu

RNG = np.random.default_rng(0)
Y = RNG.integers(0, 2, 300)
SCORES = (RNG.random(300) + Y / 4).astype(np.float32) / 2
AUC = sklearn.roc_auc_score(Y, SCORES)


def evaluator():
    return gpueval.Evaluator(["roc_auc", "accuracy", "log_loss"], task="binary", capacity=1000)


def assert_holds_the_rows(found, times):
    expected = evaluator()
    expected.update(Y, SCORES)
    assert (found.compute(), found.count) == (pytest.approx(expected.compute(), rel=1e-12), times * len(Y))


@pytest.mark.parametrize("metric", ["mse", "log_loss"])
def test_a_bootstrap_needs_no_cublas(on_cupy, monkeypatch, metric):
    monkeypatch.setitem(sys.modules, "cupy_backends.cuda.libs.cublas", None)
    found, expected = (
        gpueval.confidence_interval(metric, on(Y), on(SCORES), method="bootstrap", n_resamples=20, random_state=0)
        for on in (on_cupy, np.asarray)
    )
    assert tuple(found)[:3] == pytest.approx(tuple(expected)[:3], rel=1e-12)


@pytest.mark.parametrize(
    "shapes", [[(5,), (5,)], [(3, 5), (5,)], [(5,), (5, 2)], [(3, 5), (5, 2)], [(4, 3, 5), (5, 1)]]
)
def test_the_matrix_product_is_numpys(on_cupy, shapes):
    left, right = RNG.integers(0, 9, shapes[0]), RNG.normal(size=shapes[1])
    found = on_cupy.backend.xp.matmul(on_cupy(left), on_cupy(right))
    np.testing.assert_allclose(found.get(), left @ right, rtol=1e-12, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_list_of_device_arrays_is_read_as_their_stack(cuda, dtype):
    scores = np.array([[0.75, 0.25], [0.5, 0.5], [0.125, 0.875]])
    labels, rows = list(cuda([0, 1, 1])), list(cuda(scores, dtype))
    expected = sklearn.log_loss([0, 1, 1], scores)
    for y_pred in (rows, [list(row) for row in rows], [row[1] for row in rows]):
        assert gpueval.metrics.log_loss(labels, y_pred) == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="differ in shape"):
        gpueval.metrics.log_loss(labels, [*rows[:2], rows[2][:1]])


def test_dasks_threads_wait_for_the_callers_stream(on_cupy):
    array = pytest.importorskip("dask.array")
    from gpueval.integrations.dask import evaluate

    with on_cupy.side_stream():
        chunks = [array.from_array(on_cupy.late(x), chunks=100, asarray=False, name=False) for x in (Y, SCORES)]
        report = evaluate(*chunks, task="binary", metrics=["roc_auc"])
    assert report["roc_auc"] == pytest.approx(AUC, rel=1e-14)


class CopiesItsColumn:
    """A model that queues work of its own, and makes its predictions on the current GPU."""

    def __init__(self, on):
        self.on = on

    def get_params(self, deep=True):
        return {"on": self.on}

    def fit(self, X, y):
        return self

    def predict(self, X):
        predictions = self.on(np.zeros(len(X), np.float32))
        predictions[...] = X[:, 0]
        return predictions

    def __deepcopy__(self, memo):
        return self


def errors_by_fold(on, **options):
    X, y, cv = on.late(SCORES[:, None]), on.late(Y), ms.KFold(9, shuffle=True, random_state=0)
    found = ms.cross_val_score(CopiesItsColumn(on), X, y, cv=cv, scoring="neg_mean_absolute_error", **options)
    expected = [-abs(SCORES.astype(float) - Y)[test].mean() for _, test in cv.split(Y)]
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    predictions = ms.cross_val_predict(CopiesItsColumn(on), X, y, cv=cv, **options)
    np.testing.assert_array_equal(on.host(predictions), SCORES)


def test_cross_validation_follows_the_callers_stream_into_its_threads(caller):
    with caller.side_stream():
        errors_by_fold(caller, n_jobs=2)


@device.two_required
def test_cross_validation_follows_the_callers_gpu_into_its_threads(caller):
    with caller.gpu(1):
        errors_by_fold(caller, n_jobs=2)
        with caller.side_stream():
            errors_by_fold(caller, n_jobs=2)


def test_cross_validation_with_a_default_stream_for_each_thread(on_cupy):
    import cupy

    with cupy.cuda.Stream.ptds:
        errors_by_fold(on_cupy, n_jobs=2)


def update_in_threads(on, stream):
    """Each thread's stream has the same pointer, and none of them waits for another."""
    found = evaluator()

    def update():
        with stream:
            found.update(on(Y), on(SCORES))

    update()
    for _ in range(2):  # The second thread is likely to get the first one's number.
        (thread := threading.Thread(target=update)).start()
        thread.join()
    with stream:
        assert_holds_the_rows(found, times=3)


def test_updates_in_threads_with_a_default_stream_each(on_cupy):
    import cupy

    update_in_threads(on_cupy, cupy.cuda.Stream.ptds)


def update_in_threads_on_the_default_stream():
    import cupy

    update_in_threads(cupy.asarray, nullcontext())


@device.required
def test_updates_in_threads_when_cupy_is_set_to_a_default_stream_each():
    device.run_alone(update_in_threads_on_the_default_stream, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1")


def test_cross_validation_leaves_current_a_stream_that_was_chosen_with_use(on_cupy, forgetful_streams):
    import cupy

    stream = on_cupy.side_stream().use()
    errors_by_fold(on_cupy, n_jobs=2)
    assert cupy.cuda.get_current_stream() == stream


@device.two_required
def test_a_copy_between_gpus_leaves_current_the_streams_that_were_chosen_with_use(on_cupy, forgetful_streams):
    import cupy

    with on_cupy.gpu(1):
        second, scores = on_cupy.side_stream().use(), on_cupy(SCORES)
    first = on_cupy.side_stream().use()
    np.testing.assert_array_equal(on_cupy.backend.asarray(scores).get(), SCORES)
    assert [cupy.cuda.get_current_stream(gpu) for gpu in (0, 1)] == [first, second]


def cross_validate_on_the_host():
    import cupy  # noqa: F401

    cv = ms.KFold(3)
    ms.cross_val_score(CopiesItsColumn(np.asarray), SCORES[:, None], Y, cv=cv, scoring="mse", n_jobs=2)
    assert not softgpu.has_context(0)


@device.software_required
def test_importing_cupy_does_not_make_work_on_the_host_take_a_gpus_memory():
    device.run_alone(cross_validate_on_the_host)


@pytest.mark.parametrize("name", ["y_true", "mask", "sample_weight"])
def test_host_data_in_a_capture_is_refused_and_changes_nothing(caller, name):
    found, batch = evaluator(), {"y_true": Y, "y_pred": SCORES, "mask": Y >= 0, "sample_weight": np.ones(300)}
    on_device = {key: caller(x) for key, x in batch.items()}
    found.update(**on_device)

    def work():
        with pytest.raises(ValueError, match="Put every argument on the GPU"):
            found.update(**on_device | {name: batch[name]})
        with pytest.raises(ValueError, match="cannot be captured"):
            found.compute()
        found.update(**on_device)

    caller.captured(work)()
    assert_holds_the_rows(found, times=2)


@device.two_required
def test_batches_on_two_gpus_are_one_result_and_arguments_on_two_are_refused(caller):
    found, batches = evaluator(), []
    for number in (0, 1, 0):
        with caller.gpu(number):
            batches.append((caller(Y), caller(SCORES)))
        found.update(*batches[-1])
    with pytest.raises(ValueError, match="two different devices"):
        found.update(batches[0][0], batches[1][1])
    assert_holds_the_rows(found, times=3)


@device.two_required
def test_an_array_on_another_gpu_is_copied_in_order(caller):
    backend = caller.backend
    with caller.gpu(1), caller.side_stream():
        source = caller.late(SCORES)
        with caller.gpu(0), caller.side_stream():
            copy = backend.asarray(source[::2])
            with caller.gpu(1):
                source[...] = 0
                assert not caller.host(source).any()
            np.testing.assert_array_equal(backend.to_host(copy), SCORES[::2])


class Exported:
    """An array that is known only through DLPack, as JAX's are. JAX itself cannot run on the software device."""

    def __init__(self, array):
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("ending", ["compute", "reset"])
def test_a_jax_batch_is_held_while_its_kernels_may_run_and_no_longer(on_cupy, monkeypatch, ending):
    monkeypatch.setitem(FINDERS, Exported, lambda array: _cuda("jax", 0))
    found, scores = evaluator(), on_cupy(SCORES)
    found.update(Y, Exported(scores))
    scores = weakref.ref(scores)
    gc.collect()
    assert scores() is not None or device.IS_REAL  # A real GPU may have finished already.
    getattr(found, ending)()
    gc.collect()
    assert scores() is None


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn])
def test_8_bit_floats_from_the_host_and_from_jax_are_widened(on_cupy, dtype):
    scores = SCORES.astype(dtype)

    class Narrow(Exported):
        def astype(self, dtype):
            return Exported(on_cupy(scores.astype(dtype)))

    exported = Narrow(on_cupy(scores.view(np.uint8)))
    exported.dtype = scores.dtype
    for x in (scores, exported):
        np.testing.assert_array_equal(on_cupy.backend.asarray(x).get(), scores.astype(np.float32), strict=True)


def test_arrays_of_an_old_cupy_are_refused(on_cupy, monkeypatch):
    monkeypatch.setattr("cupy.__version__", "14.0.1")
    monkeypatch.setattr(sys.modules["gpueval.backends.locate"], "_has_cupy", _has_cupy.__wrapped__)
    with pytest.raises(ValueError, match=r"14\.1 or later, but this is 14\.0\.1"):
        gpueval.metrics.roc_auc_score(Y, on_cupy(SCORES))


def test_copying_jax_arrays_off_a_gpu_for_want_of_cupy_is_not_silent(monkeypatch):
    class Gpu(str):
        platform = "gpu"

    locating = sys.modules["gpueval.backends.locate"]
    monkeypatch.setattr(locating, "_has_cupy", lambda: False)
    with pytest.warns(UserWarning, match="on cuda:0 are copied to the host"):
        assert locating._for_jax_device.__wrapped__(Gpu("cuda:0")).name == "numpy"


def test_worker_threads_have_the_callers_default_jax_device():
    jax = pytest.importorskip("jax")
    with jax.default_device(chosen := jax.devices("cpu")[1]):
        caller = CallerContext()
    with ThreadPoolExecutor() as pool:
        assert pool.submit(caller.call, jax.numpy.zeros, 1).result().device == chosen
