"""Inputs that nothing was tuned to, through each interface, beside scikit-learn."""

from functools import partial

import numpy as np

import gpueval
from bench import data
from bench.case import Case, Contenders
from gpueval.specs.naming import resolve

NAMES = np.array(["ham", "spam", "eggs", "beans", "toast", "tea", "jam", "rice", "kale", "plum"])


def _library(name: str, maker: str):
    return lambda x: getattr(__import__(name, fromlist=[maker]), maker)(x)


def _both(convert):
    return lambda y, p: (convert(y), convert(p), None)


def _labels(convert):
    """Only predictions that are labels change with the true ones."""
    return lambda y, p: (convert(y), convert(p) if p.dtype.kind == "i" else p, None)


pandas, polars = _library("pandas", "Series"), _library("polars", "Series")
CONTAINERS = {
    "NumPy": _both(np.asarray),
    "torch": _both(_library("torch", "from_numpy")),
    "JAX": _both(_library("jax.numpy", "asarray")),
    "pandas": _both(pandas),
    "polars": _both(polars),
    "lists": _both(np.ndarray.tolist),
    "strided": _both(lambda x: np.stack([x, x, x], axis=1)[:, 1]),
    "weights": lambda y, p: (y, p, data.weights(len(y))),
    "some zero weights": lambda y, p: (y, p, data.weights(len(y)).round().astype(np.float32)),
}
LABEL_KINDS = {
    "NumPy strings": _labels(lambda y: NAMES[y]),
    "pandas strings": _labels(lambda y: pandas(NAMES[y])),
    "polars strings": _labels(lambda y: polars(NAMES[y])),
    "lists of strings": _labels(lambda y: NAMES[y].tolist()),
    "categoricals": _labels(lambda y: pandas(NAMES[y]).astype("category")),
    "sparse label values": _labels(lambda y: y * 10**9 - 7),
    "float labels": _labels(lambda y: y.astype(np.float32)),
    "uint8 labels": _labels(lambda y: y.astype(np.uint8)),
}
SCORES = {
    "0.1% positives": lambda y, p: (*data.binary(len(y), rate=0.001), None),
    "all scores tied": lambda y, p: (y, np.full_like(p, 0.5), None),
    "most scores zero": lambda y, p: (y, p * (p > 0.7), None),
    "100 distinct scores": lambda y, p: (y, p.round(2), None),
    "sorted scores": lambda y, p: (y[p.argsort()], np.sort(p), None),
    "float16": lambda y, p: (y, p.astype(np.float16), None),
    "float64 logits": lambda y, p: (*data.binary(len(y), np.float64, logits=True), None),
    "float64, weights": lambda y, p: (*data.binary(len(y), np.float64), data.weights(len(y))),
}
CLASSES = {
    "one class": lambda y, p: (y * 0, p * 0, None),
    "1e5 classes": lambda y, p: (*data.labels(len(y), 10**5), None),
}
VALUES = {
    "float64": lambda y, p: (*data.values(len(y), np.float64), None),
    "integers": _both(lambda x: x.astype(np.int32)),
    "4 outputs": _both(lambda x: x.reshape(-1, 4)),
}
FEATURES = {
    "roc_auc": ("binary", data.binary, CONTAINERS | LABEL_KINDS | SCORES),
    "f1_macro": ("multiclass", partial(data.labels, classes=10), CONTAINERS | LABEL_KINDS | CLASSES),
    "r2": ("regression", data.values, CONTAINERS | VALUES),
}


def build(name: str, kind: str, interface: str, n: int) -> Contenders:
    import sklearn.metrics

    task, make, kinds = FEATURES[name]
    y, p, weight = kinds[kind](*make(n))
    metric = resolve(name)
    function = f"{metric.spec.name}_score"
    options = {"sample_weight": weight, **metric.options}

    def stream():
        classes = {"1e5 classes": 10**5}.get(kind, 10) if task == "multiclass" else None
        evaluator = gpueval.Evaluator(name, task=task, num_classes=classes)
        evaluator.update(y, p, sample_weight=weight)
        return evaluator.compute()[name]

    positive = {"pos_label": np.unique(np.asarray(y[:2]))[-1].item() if kind == "sparse label values" else "spam"}
    named = (
        positive if task == "binary" and ("strings" in kind or kind in ("categoricals", "sparse label values")) else {}
    )
    ours = {
        "function": partial(getattr(gpueval.metrics, function), y, p, **options),
        "Evaluator": stream,
        "evaluate": lambda: gpueval.evaluate(y, p, task=task, metrics=[name], sample_weight=weight, **named)[name],
    }
    theirs = partial(getattr(sklearn.metrics, function), y, p, **options)
    return {"gpueval": ours[interface], "scikit-learn": theirs}


def _applies(kind: str, interface: str) -> bool:
    """An Evaluator takes codes, and it and `evaluate` take float predictions to be scores."""
    if interface == "Evaluator":
        return kind not in LABEL_KINDS or kind == "uint8 labels"
    return interface == "function" or kind != "float labels"


def _size(kind: str, n: int) -> int:
    """scikit-learn needs minutes for 1e7 strings."""
    return min(n, 10**6) if "strings" in kind or kind == "categoricals" else n


CASES = [
    Case(
        f"{name}, {kind}, {interface}, {data.size(_size(kind, n))}",
        partial(build, name, kind, interface, _size(kind, n)),
        1,
        suite="wide",
        agree=True,
    )
    for n in (10**3, 10**5, 10**7)
    for name, (_, _, kinds) in FEATURES.items()
    for kind in kinds
    for interface in ("function", "Evaluator", "evaluate")
    if _applies(kind, interface)
]
