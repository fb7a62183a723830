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
    expected = {
        "f1_macro": sk.f1_score(y, odds.argmax(1), average="macro"),
        "log_loss": sk.log_loss(y, odds / odds.sum(1, keepdims=True)),
    }
    assert evaluator.compute() == pytest.approx(expected, rel=1e-6)  # The loss of 16-bit logits is right to that.


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.grad])
def test_update_under_a_transform_says_to_call_it_outside(transform):
    evaluator = Evaluator(["mse"], task="regression")
    with pytest.raises(ValueError, match=r"outside jax\.jit"):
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
