"""`MetricState` beside CLU and metrax: an epoch of jitted, donated steps, and the same epoch as one `scan`."""

from collections.abc import Callable
from functools import partial

import numpy as np

import gpueval
from bench.case import Case, Contenders

STEPS = 50


def epoch(empty: Callable, step: Callable, arrays: list[np.ndarray], scanned: bool) -> Callable:
    """A call that adds every batch to the state that the last call left, and waits for it."""
    import jax

    jitted, stacked = jax.jit(step, donate_argnums=0), jax.device_put(arrays)
    scan = jax.jit(
        lambda state, stacked: jax.lax.scan(lambda state, batch: (step(state, *batch), None), state, stacked)[0],
        donate_argnums=0,
    )
    batches = [] if scanned else jax.device_put([*zip(*arrays, strict=True)])
    state = step(empty(), *(x[0] for x in stacked))  # The peers' empty states have other dtypes and shapes.

    def run() -> None:
        nonlocal state
        if scanned:
            state = scan(state, stacked)
        for batch in batches:
            state = jitted(state, *batch)
        jax.block_until_ready(state)

    return run


def ours(metrics: list[str], **options) -> tuple[Callable, Callable]:
    from gpueval.integrations.jax import MetricState

    return partial(MetricState.empty, gpueval.Evaluator(metrics, **options)), MetricState.update


def of_metrax(*names: str, **options) -> tuple[Callable, Callable]:
    import metrax

    kinds = [getattr(metrax, name) for name in names]

    def step(state, y_true, y_pred):
        return [one.merge(type(one).from_model_output(y_pred, y_true, **options)) for one in state]

    return lambda: [kind.empty() for kind in kinds], step


def of_clu(with_loss: bool) -> tuple[Callable, Callable]:
    import optax
    from clu import metrics

    loss = {
        "loss": metrics.Average.from_fun(
            lambda logits, labels, **_: optax.softmax_cross_entropy_with_integer_labels(logits, labels)
        )
    }
    collection = metrics.Collection.create(accuracy=metrics.Accuracy, **loss if with_loss else {})
    return collection.empty, lambda state, y, logits: state.merge(
        collection.single_from_model_output(logits=logits, labels=y)
    )


def classes(rows: int, k: int, names: list[str]) -> tuple[list[np.ndarray], dict]:
    random = np.random.default_rng(0)
    arrays = [random.integers(0, k, (STEPS, rows), np.int32), random.standard_normal((STEPS, rows, k), np.float32)]
    contenders = {"gpueval": ours(names, task="multiclass", num_classes=k, from_logits=True)}
    if "perplexity" in names:
        return arrays, contenders | {"metrax": of_metrax("Perplexity", from_logits=True)}
    return arrays, contenders | {"CLU": of_clu("log_loss" in names)}


def binary(rows: int, names: list[str], theirs: list[str], **options) -> tuple[list[np.ndarray], dict]:
    draws, scores = np.random.default_rng(0).random((2, STEPS, rows), np.float32)
    contenders = {"gpueval": ours(names, task="binary", **options), "metrax": of_metrax(*theirs)}
    return [(draws < scores).astype(np.int32), scores], contenders


def regression(rows: int) -> tuple[list[np.ndarray], dict]:
    contenders = {
        "gpueval": ours(["mse", "mae", "r2"], task="regression"),
        "metrax": of_metrax("MSE", "MAE", "RSQUARED"),
    }
    return [*np.random.default_rng(0).random((2, STEPS, rows), np.float32)], contenders


def build(workload: Callable, scanned: bool) -> Contenders:
    arrays, contenders = workload()
    return {name: epoch(*pair, arrays, scanned) for name, pair in contenders.items()}


WORKLOADS = {
    "accuracy, 256 x 10": partial(classes, 256, 10, ["accuracy"]),
    "accuracy and loss, 256 x 1,000": partial(classes, 256, 1000, ["accuracy", "log_loss"]),
    "perplexity, 32 x 32,000": partial(classes, 32, 32000, ["perplexity"]),
    "precision and recall, 4,096": partial(binary, 4096, ["precision", "recall"], ["Precision", "Recall"]),
    "AUC in 200 bins, 4,096": partial(binary, 4096, ["roc_auc"], ["AUCROC"], bins=200),
    "MSE, MAE and R2, 4,096": partial(regression, 4096),
}
CASES = [
    Case(f"JAX {way}, {name}", partial(build, workload, way == "scan"), goal=1, suite="scale")
    for name, workload in WORKLOADS.items()
    for way in ("steps", "scan")
]
