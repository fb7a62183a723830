from contextlib import suppress

import numpy as np
import pytest
from sklearn import metrics as sk

from gpueval import Evaluator

jax = pytest.importorskip("jax")


def test_an_eager_loop_around_a_jitted_model():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(60, 4)).astype(np.float32), rng.integers(0, 3, 60)
    model = jax.jit(lambda x: (x[:, :3] * x[:, 3:]).astype("bfloat16"))
    evaluator = Evaluator(["f1_macro", "log_loss"], task="multiclass", num_classes=3, from_logits=True)
    for rows in np.split(np.arange(60), 3):
        evaluator.update(jax.numpy.asarray(y[rows]), model(x[rows]))
    odds = np.exp(np.asarray(model(x)).astype(np.float64))
    assert evaluator.compute() == {
        "f1_macro": pytest.approx(sk.f1_score(y, odds.argmax(1), average="macro"), rel=1e-12),
        "log_loss": pytest.approx(sk.log_loss(y, odds / odds.sum(1, keepdims=True)), rel=1e-6),  # from 16-bit logits
    }


@pytest.mark.parametrize("devices", [1, 4])
def test_a_batch_may_be_donated_once_update_returns(devices):
    sharding = jax.NamedSharding(jax.make_mesh((devices,), ("rows",)), jax.P("rows"))
    y, scores = np.arange(4096) % 2, np.random.default_rng(0).random(4096, np.float32)
    evaluator, batch = Evaluator(["roc_auc"], task="binary"), jax.device_put(scores, sharding) * 1
    evaluator.update(y, batch)
    jax.jit(lambda x: 1 - x, donate_argnums=0)(batch).block_until_ready()
    assert batch.is_deleted()
    assert evaluator.compute()["roc_auc"] == pytest.approx(sk.roc_auc_score(y, scores), rel=1e-12)


def test_jax_does_not_overwrite_a_batch_that_is_held_through_dlpack():
    """The CUDA backend holds a batch in this way while its kernels may run. Donating it must then fail, or copy."""
    batch = jax.numpy.arange(4096.0)
    held = np.from_dlpack(batch)
    assert held.ctypes.data == batch.unsafe_buffer_pointer()
    with suppress(ValueError, jax.errors.JaxRuntimeError):
        jax.jit(lambda x: 1 - x, donate_argnums=0)(batch).block_until_ready()
    np.testing.assert_array_equal(held, np.arange(4096))


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.grad])
def test_update_under_a_transform_says_to_call_it_outside(transform):
    evaluator = Evaluator(["mse"], task="regression")
    with pytest.raises(ValueError, match=r"outside jax\.jit.*MetricState"):
        transform(lambda x: evaluator.update(x, x))(jax.numpy.ones((2, 2)))
    assert evaluator.count == 0


def test_one_process_of_a_jax_job_does_not_pass_for_the_whole(monkeypatch):
    monkeypatch.setattr(jax.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    evaluator = Evaluator(["mse"], task="regression")
    evaluator.update([0.0], [2.0])
    with pytest.raises(ValueError, match="several processes"):
        evaluator.compute()
    evaluator.sync = False
    assert evaluator.compute() == {"mse": 4.0}
