"""`MetricState`, on four CPU devices and with 64-bit types off."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import gpueval
from gpueval import Evaluator
from gpueval.checks import quietly
from tests.metrics.examples import WIDTHS, data, variants

jax = pytest.importorskip("jax")

import jax.numpy as jnp  # noqa: E402
from jax.sharding import AxisType, NamedSharding  # noqa: E402
from jax.sharding import PartitionSpec as P  # noqa: E402

from gpueval.integrations.jax import MetricState  # noqa: E402

RANDOM = np.random.default_rng(0)
Y, LOGITS = RANDOM.integers(0, 2, 64), RANDOM.normal(size=64).round(1).astype(np.float32)
WEIGHT, MASK = RANDOM.integers(0, 4, 64).astype(np.float32) / 4, RANDOM.random(64) < 0.8
BATCH = (Y, LOGITS, WEIGHT, MASK)
SORT_EACH_ROW = ["label_ranking_average_precision", "label_ranking_loss", "dcg", "ndcg"]


def binary(metrics=("accuracy", "log_loss", "roc_auc"), **options):
    return Evaluator(metrics, task="binary", from_logits=True, **{"capacity": 128, **options})


def step(state, y_true, y_pred, weight=None, mask=None, **options):
    return state.update(y_true, y_pred, sample_weight=weight, mask=mask, **options)


def scanned(state, *batches):
    return jax.lax.scan(lambda state, batch: (step(state, *batch), None), state, batches)[0]


def assert_same(found, expected, tolerance=1e-10):
    assert list(found) == list(expected)
    for key, value in expected.items():
        pairs = zip(jax.tree.leaves(found[key]), jax.tree.leaves(value), strict=True)
        for ours, theirs in pairs:
            assert np.asarray(ours).dtype == np.asarray(theirs).dtype, key
            np.testing.assert_allclose(ours, theirs, tolerance, 1e-13, err_msg=key)


def assert_like_evaluator(evaluator, *batch, tolerance=1e-10):
    """Two batches in a jitted scan."""
    halves = [None if x is None else x.reshape(2, -1, *x.shape[1:]) for x in batch]
    state = jax.jit(scanned)(MetricState.empty(evaluator), *halves)
    step(evaluator, *batch)
    with quietly():
        assert_same(state.compute(), evaluator.compute(), tolerance)
    assert state.to_evaluator().count == evaluator.count


def assert_holds_the_batch(state):
    weight, p = WEIGHT * MASK, 1 / (1 + np.exp(-LOGITS.astype(float)))
    expected = {
        "accuracy": sk.accuracy_score(Y, LOGITS >= 0, sample_weight=weight),
        "log_loss": sk.log_loss(Y, p, sample_weight=weight),
        "roc_auc": sk.roc_auc_score(Y, LOGITS, sample_weight=weight),
    }
    assert state.compute() == pytest.approx(expected, rel=1e-12)
    assert state.to_evaluator().count == np.count_nonzero(weight)


@pytest.mark.parametrize("task", WIDTHS)
@pytest.mark.parametrize("absent", [False, True])
def test_every_metric_equals_the_evaluators(task, absent):
    y_true, y_pred, _, weight, _ = data(task)
    y_true, y_pred, mask = y_true.astype(np.float32), y_pred.astype(np.float32), np.arange(90) % 7 > 0
    weight = (weight - 1).astype(np.float32) / 4
    if absent:
        y_pred[~mask], y_true[weight == 0] = np.nan, -7
    metrics = {key: x for key, x in variants(task).items() if not x.spec.needs_groups and x.name not in SORT_EACH_ROW}
    evaluator = Evaluator(metrics, task=task, num_classes=WIDTHS[task], capacity=90)
    assert_like_evaluator(evaluator, y_true, y_pred, *([weight, mask] if absent else []))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_logits_of_tokens(dtype):
    y, logits = RANDOM.integers(0, 70, (4, 9)), jnp.asarray(RANDOM.normal(size=(4, 9, 70)) * 3, dtype)
    y[:, 6:] = -100
    options = {"num_classes": 70, "from_logits": True, "class_axis": -1, "ignore_index": -100, "capacity": 24}
    evaluator = Evaluator(["f1_macro", "top5_accuracy", "perplexity", "roc_auc_ovr"], task="multiclass", **options)
    assert_like_evaluator(evaluator, y, logits, np.float32([1, 2, 0.5, 1]), tolerance=1e-6)


def test_the_loss_over_a_large_vocabulary_is_right_to_six_digits():
    logits = RANDOM.normal(size=(4, 250_000)).astype(np.float32) * np.float32([[0], [0.01], [1], [5]])
    logits[:, 7] += 25  # A small loss shows the error of the other classes' sum in full.
    for row in logits:
        state = MetricState.empty(Evaluator(["log_loss"], task="multiclass", num_classes=len(row), from_logits=True))
        expected = np.log1p(np.exp(np.delete(row, 7).astype(float) - row[7]).sum())
        assert state.update([7], row[None]).compute()["log_loss"] == pytest.approx(expected, rel=1e-6)


def test_predicted_labels_and_a_class_axis():
    y, scores = RANDOM.integers(0, 3, (2, 4, 5)), RANDOM.normal(size=(2, 3, 4, 5)).astype(np.float32)
    for y_pred in (scores, scores.argmax(axis=1)):
        evaluator = Evaluator(["iou", "confusion_matrix"], task="multiclass", num_classes=3, class_axis=1)
        assert_like_evaluator(evaluator, y, y_pred)


@pytest.mark.parametrize(
    ("task", "metrics"),
    [("multilabel", ["f1_macro", "roc_auc", "log_loss"]), ("regression", ["r2", "median_absolute_error", "rmse"])],
)
@pytest.mark.parametrize("by_cell", [False, True])
def test_several_columns(task, metrics, by_cell):
    y, scores, _, weight, _ = data("multilabel")
    mask = RANDOM.random(y.shape if by_cell else len(y)) < 0.8
    scores[~mask] = np.nan
    assert_like_evaluator(Evaluator(metrics, task=task, num_classes=3, capacity=90), y, scores, weight, mask)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_bins(task):
    y, scores, _, weight, _ = data(task)
    evaluator = Evaluator(["roc_auc", "average_precision"], task=task, num_classes=WIDTHS[task], bins=64)
    assert_like_evaluator(evaluator, y, scores, weight)


def test_a_spread_far_from_zero_keeps_its_digits():
    y = (2.0**23 + RANDOM.integers(0, 9, 64)).astype(np.float32)
    state = jax.jit(scanned)(
        MetricState.empty(Evaluator(["r2"], task="regression")), y.reshape(8, 8), y.reshape(8, 8) + 1
    )
    assert state.compute()["r2"] == pytest.approx(1 - 1 / y.astype(float).var(), rel=1e-12)


def test_subnormal_scores_do_not_tie():
    scores = np.float32([-2e-45, 0, 3e-45, 1e-40])
    assert jax.jit(step)(MetricState.empty(binary(["roc_auc"])), Y[:4] * 0 + [0, 0, 1, 1], scores).compute() == {
        "roc_auc": 1
    }


def test_the_program_stays_32_bit_and_never_calls_the_host():
    state = MetricState.empty(binary())
    lowered = jax.jit(scanned).lower(state, *(x.reshape(2, 32) for x in BATCH))
    assert "callback" not in lowered.as_text()
    assert all(leaf.dtype.itemsize <= 4 for leaf in jax.tree.leaves(lowered.out_info))
    assert jax.jit(lambda state: (step(state, *BATCH), jnp.ones(1) * 1.0))(state)[1].dtype == np.float32
    assert not jax.config.jax_enable_x64


def test_counts_pass_two_to_the_32():
    """A state is first brought close by its weights; then single rows must still count."""
    state, one = MetricState.empty(binary(["confusion_matrix"])), np.ones(1, np.int32)
    state = jax.jit(scanned)(state, *[np.ones((4, 1), np.int32)] * 2, np.full((4, 1), 2**30, np.int32))
    for _ in range(3):
        state = jax.jit(step)(state, one, one)
    assert state.compute()["confusion_matrix"].tolist() == [[0, 0], [0, 2**32 + 3]]


def test_more_than_two_to_the_31_rows():
    rows, steps = 2**21 + 1, 2**10
    y = jnp.ones(rows, bool)
    loop = jax.jit(lambda state: jax.lax.fori_loop(0, steps, lambda _, state: state.update(y, y), state))
    state = loop(MetricState.empty(binary(["confusion_matrix"])))
    assert state.to_evaluator().count == state.compute()["confusion_matrix"][1, 1] == rows * steps > 2**31


def test_a_donated_state_and_a_new_epoch_compile_once():
    traces = []

    @partial(jax.jit, donate_argnums=0)
    def donating(state, *batch):
        traces.append(1)
        return step(state, *batch)

    for _ in range(2):
        state = MetricState.empty(binary())
        for rows in (slice(0, 32), slice(32, 64)):
            old, state = state, donating(state, *(x[rows] for x in BATCH))
            assert all(leaf.is_deleted() for leaf in jax.tree.leaves(old))
            state.compute()
        assert_holds_the_batch(state)
    assert len(traces) == 1


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("is_set", [False, True])
def test_sharded_arrays(kind, is_set):
    mesh = jax.make_mesh((4,), ("rows",), (kind,))
    batch = jax.device_put(BATCH, NamedSharding(mesh, P("rows")))
    halves = jax.device_put([x.reshape(2, 32) for x in BATCH], NamedSharding(mesh, P(None, "rows")))
    with jax.set_mesh(mesh if is_set else None):
        assert_holds_the_batch(jax.jit(step)(MetricState.empty(binary()), *batch))
        assert_holds_the_batch(jax.jit(scanned)(MetricState.empty(binary()), *halves))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("rows", [("a", "b"), "a"])
def test_shard_map_counts_each_row_once(kind, rows):
    """With the rows divided along "a" alone, two devices hold each."""
    mesh, specs = jax.make_mesh((2, 2), ("a", "b"), (kind, kind)), (P(), *[P(None, rows)] * 4)
    halves = jax.device_put([x.reshape(2, 32) for x in BATCH], NamedSharding(mesh, specs[1]))
    mapped = jax.jit(jax.shard_map(scanned, mesh=mesh, in_specs=specs, out_specs=P()), donate_argnums=0)
    assert_holds_the_batch(mapped(MetricState.empty(binary()), *halves))


def test_spreads_maxima_and_faults_cross_devices():
    mesh, y = jax.make_mesh((4,), ("rows",), (AxisType.Auto,)), np.arange(64, dtype=np.float32)
    mapped = jax.jit(jax.shard_map(step, mesh=mesh, in_specs=(P(), P("rows"), P("rows")), out_specs=P()))
    state = MetricState.empty(Evaluator(["r2", "max_error"], task="regression"))
    y, y_pred = y.astype(float), (y + LOGITS).astype(float)
    expected = {"r2": sk.r2_score(y, y_pred), "max_error": sk.max_error(y, y_pred)}
    assert mapped(state, y, y_pred).compute() == pytest.approx(expected, rel=1e-12)
    with pytest.raises(ValueError, match="y_pred contains inf"):
        mapped(state, y, np.where(y == 50, np.inf, y)).compute()


def test_where_jax_cannot_tell_the_axes_they_must_be_named():
    mesh, state = jax.make_mesh((4,), ("rows",), (AxisType.Auto,)), MetricState.empty(binary())
    unchecked = partial(jax.shard_map, mesh=mesh, in_specs=(P(), *[P("rows")] * 4), out_specs=P(), check_vma=False)
    over_rows = {"axis_name": "rows", "in_axes": (None, 0, 0, 0, 0), "out_axes": None}
    named, quarters = partial(step, axis_name="rows"), [x.reshape(4, 16) for x in BATCH]
    assert_holds_the_batch(jax.jit(unchecked(named))(state, *BATCH))
    assert_holds_the_batch(jax.pmap(named, **over_rows)(state, *quarters))
    assert_holds_the_batch(jax.jit(jax.vmap(named, **over_rows))(state, *quarters))
    for call in (partial(unchecked(step), state, *BATCH), partial(jax.pmap(step, **over_rows), state, *quarters)):
        with pytest.raises(ValueError, match="needs axis_name"):
            call()
    with pytest.raises(ValueError, match="summed or averaged"):
        jax.jit(unchecked(lambda *given: jax.lax.psum(step(*given, axis_name=()), "rows")))(
            MetricState.empty(binary(["accuracy"])), *BATCH
        ).compute()


def test_a_state_for_each_model_under_vmap():
    states = jax.vmap(step, (None, None, 0, None, None))(
        MetricState.empty(binary()), Y, np.stack([-LOGITS, LOGITS]), WEIGHT, MASK
    )
    assert_holds_the_batch(jax.tree.map(lambda x: x[1], states))
    with pytest.raises(ValueError, match="stacked"):
        states.compute()


def test_inside_a_differentiated_loss():
    def loss(scale, state):
        return jnp.sum(scale * LOGITS), step(state, Y, scale * LOGITS, WEIGHT, MASK)

    gradient, state = jax.jit(jax.grad(jax.checkpoint(loss), has_aux=True))(1.0, MetricState.empty(binary()))
    assert gradient == pytest.approx(LOGITS.sum(), rel=1e-5)
    assert_holds_the_batch(state)


@pytest.mark.parametrize(
    "batch",
    [
        ([0, 1], [0.5, np.nan]),
        ([0, 2], [0.5, 0.5]),
        ([0, 0.5], [0.5, 0.5]),
        ([0, 1], np.float32([0.5, 1.1])),
        ([0, 1], [0.5, 0.5], [1.0, -2.0]),
        ([0, 1], [0.5, 0.5], None, [1, 3]),
    ],
)
def test_compute_raises_what_the_evaluator_would(batch):
    evaluator = Evaluator(["accuracy", "log_loss"], task="binary")
    state = jax.jit(step)(MetricState.empty(evaluator), *(None if x is None else jnp.array(x) for x in batch))
    with pytest.raises(ValueError, match="contains") as expected:
        step(evaluator, *batch)
    with pytest.raises(ValueError, match="contains") as found:
        state.update([1, 7], [0.5, 0.5]).update([1], [0.5]).compute()
    assert str(found.value) == str(expected.value)


@pytest.mark.parametrize(
    ("metric", "scores", "words"),
    [
        ("accuracy", [0.5, np.nan, 0.7], "NaN"),
        ("log_loss", [0.0, 0, 0], "contains 0,"),
        ("log_loss", [1.1, 0, 0], "contains 1.1,"),
    ],
)
def test_bad_class_scores(metric, scores, words):
    state = MetricState.empty(Evaluator([metric], task="multiclass", num_classes=3))
    with pytest.raises(ValueError, match=words):
        state.update([0], [scores]).compute()


@pytest.mark.parametrize("metric", ["accuracy", "top_k_accuracy", "log_loss", "brier"])
def test_one_nan_among_many_logits_is_found(metric):
    state = MetricState.empty(Evaluator([metric], task="multiclass", num_classes=4099, from_logits=True))
    with pytest.raises(ValueError, match="y_pred contains NaN"):
        state.update(jnp.zeros(64, int), jnp.ones((64, 4099)).at[5, 2000].set(jnp.nan)).compute()


def test_logits_that_the_same_step_computes_have_one_value():
    def model(x):
        return x[0].astype(jnp.bfloat16) * x[1].astype(jnp.bfloat16) + x[2].astype(jnp.bfloat16)

    x = jnp.array(np.random.default_rng(0).normal(size=(3, 512, 100)), jnp.float32)
    y = jnp.argsort(logits := jax.jit(model)(x))[:, -2]
    evaluator = Evaluator(["accuracy", "top_k_accuracy"], task="multiclass", num_classes=100, from_logits=True)
    state = jax.jit(lambda state, x: state.update(y, model(x)))(MetricState.empty(evaluator), x)
    evaluator.update(y, logits)
    assert state.compute() == evaluator.compute()


def test_a_program_may_forbid_implicit_promotion():
    evaluator = Evaluator(["top_k_accuracy", "roc_auc"], task="multiclass", num_classes=3, from_logits=True, capacity=9)
    y, logits = jnp.arange(6) % 3, jnp.sin(jnp.arange(18.0)).reshape(6, 3)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        found = jax.jit(MetricState.update)(MetricState.empty(evaluator), y, logits).compute()
    evaluator.update(y, logits)
    assert found == pytest.approx(evaluator.compute(), rel=1e-12)


def test_capacity_counts_present_rows_and_is_enforced():
    full = step(MetricState.empty(binary(capacity=np.count_nonzero(WEIGHT * MASK))), *BATCH)
    assert_holds_the_batch(full)
    with pytest.raises(ValueError, match="capacity="):
        full.update([1], [0.5]).compute()


def test_refusals():
    state = MetricState.empty(binary())
    table = gpueval.mean_metric(lambda xp, y, p: np.arange(3.0)[y], greater_is_better=False, name="lookup")
    looking_up = MetricState.empty(Evaluator([table, "log_loss"], task="multiclass", num_classes=3))
    for words, call in {
        "for roc_auc the evaluator needs": lambda: MetricState.empty(binary(capacity=None)),
        "group_auc needs groups": lambda: MetricState.empty(binary(["group_auc"])),
        "as mrr needs": lambda: MetricState.empty(Evaluator(["mrr"], task="ranking")),
        "a window": lambda: MetricState.empty(binary(capacity=None, window=2)),
        "from a gpueval.Evaluator": lambda: MetricState.empty(["accuracy"]),
        "no rows": state.update([], []).update([1], [0.5], mask=[False]).compute,
        "has shape": lambda: state.update([0, 1], [0.5]),
        "needs float scores": lambda: state.update([0, 1], [0, 1]),
        "named columns": lambda: state.update([0], pd.DataFrame({"a": [0.5], "b": [0.5]})),
        "num_classes=2": lambda: MetricState.empty(Evaluator(["mse"], task="regression")).update([[0, 1]], [[0, 1]]),
        "cannot trace lookup,": lambda: looking_up.update([0], [[0.5, 0.25, 0.25]]),
        r"outside jax\.jit": lambda: jax.jit(MetricState.compute)(state),
    }.items():
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("name", SORT_EACH_ROW)
def test_a_metric_that_cannot_be_traced_is_refused_by_name(name):
    state = MetricState.empty(Evaluator(["hamming_loss", name], task="multilabel", num_classes=3))
    with pytest.raises(ValueError, match=f"cannot trace {name},"):
        state.update(*data("multilabel")[:2])


def test_means():
    def with_means(state, y, logits, weight, mask):
        return step(state, y, logits, weight, mask, means={"each": jnp.where(mask, logits, jnp.nan), "one": 2.5})

    mesh = jax.make_mesh((4,), ("rows",), (AxisType.Auto,))
    mapped = jax.jit(jax.shard_map(with_means, mesh=mesh, in_specs=(P(), *[P("rows")] * 4), out_specs=P()))
    state = MetricState.empty(binary(["accuracy"], means=["each", "one"]))
    found = mapped(state, *BATCH).compute(prefix="train_", flat=True)
    assert found["train_each"] == pytest.approx(np.average(LOGITS.astype(float), weights=WEIGHT * MASK), rel=1e-12)
    assert found["train_one"] == 2.5
    with pytest.raises(ValueError, match="a value for each of 'each', 'one'"):
        step(state, *BATCH)
    with pytest.raises(ValueError, match=r"means\['one'\] contains NaN"):
        step(state, *BATCH, means={"each": 1, "one": np.nan}).compute()


def test_users_terms_are_told_apart_by_the_compiled_step():
    for power in (1, 2):
        term = gpueval.mean_metric(
            lambda xp, y, p, n=power: xp.abs(y - p) ** n * np.array(2.0), greater_is_better=False
        )
        state = MetricState.empty(Evaluator({"error": term}, task="regression"))
        assert jax.jit(step)(state, np.zeros(1), np.full(1, 3.0)).compute() == {"error": 2 * 3**power}


def test_resuming_from_leaves_or_a_pickle():
    first = step(MetricState.empty(binary()), *(x[:32] for x in BATCH))
    leaves = [np.array(leaf) for leaf in jax.tree.leaves(first)]
    restored = jax.tree.structure(MetricState.empty(binary())).unflatten(leaves)
    for state in (restored, pickle.loads(pickle.dumps(first))):
        assert_holds_the_batch(jax.jit(step)(state, *(x[32:] for x in BATCH)))
    with pytest.raises(ValueError, match="another evaluator's"):
        jax.tree.structure(MetricState.empty(binary(threshold=0.3))).unflatten(leaves).compute()
