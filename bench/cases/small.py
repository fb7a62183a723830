"""Inputs that fit in the cache, beside the compiled peer that is quickest there."""

from functools import partial

import numpy as np

from bench import data
from bench.case import Case, Contenders
from gpueval import metrics as m

NAMES = ["weighted AUC", "average precision", "binary F1", "macro F1", "accuracy", "accuracy of float labels"]
NAMES += ["MSE", "R2", "binary log loss"]


def build(name: str, n: int) -> Contenders:
    import scors
    import torch
    import torcheval.metrics.functional as te

    (y, score), labels, values = data.binary(n), data.labels(n, 10), data.values(n)
    weight, floats = data.weights(n).astype(np.float32), [x.astype(np.float32) for x in labels]

    def on_torch(ours, theirs, y_true, y_pred):
        peer = "torch" if theirs is torch.nn.functional.binary_cross_entropy else "torcheval"
        return {
            "gpueval": partial(ours, y_true, y_pred),
            peer: partial(theirs, *map(torch.from_numpy, (y_pred, y_true))),
        }

    def on_scors(ours, theirs):
        return {"gpueval": partial(ours, y, score), "scors": partial(theirs, y == 1, score)}

    macro = {"average": "macro"}
    return {
        "weighted AUC": on_scors(
            partial(m.roc_auc_score, sample_weight=weight), partial(scors.roc_auc, weights=weight)
        ),
        "average precision": on_scors(m.average_precision_score, scors.average_precision),
        "binary F1": on_torch(m.f1_score, te.binary_f1_score, y, (score > 0.5).astype(np.int64)),
        "macro F1": on_torch(
            partial(m.f1_score, **macro), partial(te.multiclass_f1_score, num_classes=10, **macro), *labels
        ),
        "accuracy": on_torch(m.accuracy_score, te.multiclass_accuracy, *labels),
        "accuracy of float labels": on_torch(m.accuracy_score, te.multiclass_accuracy, *floats),
        "MSE": on_torch(m.mean_squared_error, te.mean_squared_error, *values),
        "R2": on_torch(m.r2_score, te.r2_score, *values),
        "binary log loss": on_torch(m.log_loss, torch.nn.functional.binary_cross_entropy, y.astype(np.float32), score),
    }[name]


CASES = [
    Case(f"{name}, {data.size(n)}", partial(build, name, n), 1, suite="small", agree=True)
    for n in (10**3, 2 * 10**6)
    for name in NAMES
]
