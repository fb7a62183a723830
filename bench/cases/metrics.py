"""The metric functions that have a goal, against every peer that offers them, each with its defaults."""

from functools import partial

import numpy as np

from bench import data
from bench.case import Case, Contenders
from gpueval import metrics as m


def _peers():
    import rapidstats.metrics
    import scors
    import sklearn.metrics
    import torch
    import torcheval.metrics.functional
    import torchmetrics.functional

    return sklearn.metrics, torchmetrics.functional, torcheval.metrics.functional, rapidstats.metrics, scors, torch


def auc(
    n: int, dtype: type = np.float32, *, logits: bool = False, weights: type | None = None, half: bool = False
) -> Contenders:
    sk, tm, te, rs, scors, torch = _peers()
    y, score = data.binary(n, dtype, logits=logits)
    weighted = weights is not None
    weight = data.weights(n).astype(weights) if weighted else None
    ty, ts = torch.from_numpy(y), torch.from_numpy(score)
    ours = partial(m.roc_auc_score, y, score, sample_weight=weight)
    if half:  # the peers that have no bfloat16 are given its values as float32, for free
        ts = ts.bfloat16()
        score, ours = ts.float().numpy(), partial(m.roc_auc_score, ty, ts)
    is_positive, own_weight = y == 1, None if weight is None else weight.astype(score.dtype)
    contenders = {
        "gpueval": ours,
        "scikit-learn": lambda: sk.roc_auc_score(y, score, sample_weight=weight),
        "torcheval": lambda: te.binary_auroc(ts, ty, weight=torch.from_numpy(weight) if weighted else None),
        "rapidstats": lambda: rs.roc_auc(is_positive, score, weight),
        "scors": lambda: scors.roc_auc(is_positive, score, weights=own_weight),
    }
    return contenders if weighted else contenders | {"torchmetrics": lambda: tm.auroc(ts, ty, task="binary")}


def roc_curve(n: int) -> Contenders:
    sk, tm, *_, torch = _peers()
    y, score = data.binary(n)
    return {
        "gpueval": lambda: m.roc_curve(y, score),
        "scikit-learn": lambda: sk.roc_curve(y, score),
        "torchmetrics": lambda: tm.roc(torch.from_numpy(score), torch.from_numpy(y), task="binary"),
    }


def average_precision(n: int) -> Contenders:
    sk, tm, te, rs, scors, torch = _peers()
    y, score = data.binary(n)
    ty, ts, is_positive = torch.from_numpy(y), torch.from_numpy(score), y == 1
    return {
        "gpueval": lambda: m.average_precision_score(y, score),
        "scikit-learn": lambda: sk.average_precision_score(y, score),
        "torchmetrics": lambda: tm.average_precision(ts, ty, task="binary"),
        "torcheval": lambda: te.binary_auprc(ts, ty),
        "rapidstats": lambda: rs.average_precision(is_positive, score),
        "scors": lambda: scors.average_precision(is_positive, score),
    }


def one_against_rest(n: int, k: int) -> Contenders:
    sk, tm, te, *_, torch = _peers()
    y, score = data.class_scores(n, k)
    ty, ts = torch.from_numpy(y), torch.from_numpy(score)
    return {
        "gpueval": lambda: m.roc_auc_score(y, score, multi_class="ovr"),
        "scikit-learn": lambda: sk.roc_auc_score(y, score, multi_class="ovr"),
        "torchmetrics": lambda: tm.auroc(ts, ty, task="multiclass", num_classes=k),
        "torcheval": lambda: te.multiclass_auroc(ts, ty, num_classes=k),
    }


def short_columns(n: int, k: int) -> tuple[np.ndarray, np.ndarray]:
    y, score = data.binary(n * k)
    return y.reshape(n, k), score.reshape(n, k)


def macro_auc(n: int, k: int) -> Contenders:
    *_, te, _, _, torch = _peers()
    y, score = short_columns(n, k)
    ty, ts = (torch.from_numpy(x.T.copy()) for x in (y, score))  # torcheval is given a row for each label, for free
    return {
        "gpueval": lambda: m.roc_auc_score(y, score),
        "torcheval": lambda: te.binary_auroc(ts, ty, num_tasks=k).mean(),
    }


def auc_by_group(n: int, n_groups: int, dtype: type = np.float32) -> Contenders:
    import polars as pl
    import polars_ds

    y, score = data.binary(n, dtype)
    group = np.random.default_rng(1).integers(0, n_groups, n)
    frame = pl.DataFrame({"y": y.astype(np.uint32), "score": score, "group": group})
    return {
        "gpueval": lambda: m.group_auc_score(y, score, groups=group, group_weight="uniform"),
        "polars-ds": lambda: frame.group_by("group").agg(auc=polars_ds.query_roc_auc("y", "score"))["auc"].mean(),
    }


def median_error(n: int, k: int) -> Contenders:
    y, p = (x.reshape(n, k) for x in data.values(n * k))
    return {
        "gpueval": lambda: m.median_absolute_error(y, p),
        "scikit-learn": partial(_peers()[0].median_absolute_error, y, p),
    }


def log_loss(n: int) -> Contenders:
    y, score = data.binary(n)
    return {"gpueval": lambda: m.log_loss(y, score), "scikit-learn": partial(_peers()[0].log_loss, y, score)}


def confusion(n: int, k: int) -> Contenders:
    sk, tm, te, *_, torch = _peers()
    y, p = data.labels(n, k)
    ty, tp = torch.from_numpy(y), torch.from_numpy(p)
    return {
        "gpueval": lambda: m.confusion_matrix(y, p),
        "scikit-learn": lambda: sk.confusion_matrix(y, p),
        "torchmetrics": lambda: tm.confusion_matrix(tp, ty, task="multiclass", num_classes=k),
        "torcheval": lambda: te.multiclass_confusion_matrix(tp, ty, k),
    }


def macro_f1(n: int, k: int) -> Contenders:
    sk, tm, te, *_, torch = _peers()
    y, p = data.labels(n, k)
    ty, tp = torch.from_numpy(y), torch.from_numpy(p)
    return {
        "gpueval": lambda: m.f1_score(y, p, average="macro"),
        "scikit-learn": lambda: sk.f1_score(y, p, average="macro"),
        "torchmetrics": lambda: tm.f1_score(tp, ty, task="multiclass", num_classes=k, average="macro"),
        "torcheval": lambda: te.multiclass_f1_score(tp, ty, num_classes=k, average="macro"),
    }


def accuracy(n: int, k: int, dtype: type) -> Contenders:
    _, tm, te, *_, torch = _peers()
    y, p = (x.astype(dtype) for x in data.labels(n, k))
    ty, tp = torch.from_numpy(y), torch.from_numpy(p)
    return {
        "gpueval": lambda: m.accuracy_score(y, p),
        "torchmetrics": lambda: tm.accuracy(tp, ty, task="multiclass", num_classes=k),
        "torcheval": lambda: te.multiclass_accuracy(tp, ty),
    }


def binary_f1(n: int, dtype: type) -> Contenders:
    _, tm, te, *_, torch = _peers()
    y, score = data.binary(n, rate=0.001)
    y, p = y.astype(dtype), (score > 0.9).astype(dtype)
    ty, tp = torch.from_numpy(y), torch.from_numpy(p)
    return {
        "gpueval": lambda: m.f1_score(y, p),
        "torchmetrics": lambda: tm.f1_score(tp, ty, task="binary"),
        "torcheval": lambda: te.binary_f1_score(tp, ty),
    }


def regression(name: str, rapidstats_name: str, n: int) -> Contenders:
    sk, tm, te, rs, _, torch = _peers()
    y, p = data.values(n)
    ty, tp = torch.from_numpy(y), torch.from_numpy(p)
    return {
        "gpueval": partial(getattr(m, name), y, p),
        "scikit-learn": partial(getattr(sk, name), y, p),
        "torchmetrics": partial(getattr(tm, name), tp, ty),
        "torcheval": partial(getattr(te, name), tp, ty),
        "rapidstats": partial(getattr(rs, rapidstats_name), y, p),
    }


N = 10**7
CASES = [
    Case("AUC, 1e7 float32 probabilities", partial(auc, N), 20, agree=True),
    Case("AUC, 1e7 float32 logits", partial(auc, N, logits=True), 8, agree=True),
    Case("AUC, 1e7 bfloat16", partial(auc, N, half=True), 10, agree=True),
    Case("AUC, 1e7 float64", partial(auc, N, np.float64), 6, agree=True),
    Case("AUC, 1e7 float32, weighted", partial(auc, N, weights=np.float64), 5, agree=True),
    Case("AUC, 1e7 float32, float32 weights", partial(auc, N, weights=np.float32), 5, agree=True),
    Case("AUC, 1e5", partial(auc, 10**5), 4, agree=True),
    Case("AUC, 1e3", partial(auc, 10**3), 1, agree=True),
    Case("ROC curve, 1e7", partial(roc_curve, N), 8),
    Case("Average precision, 1e7", partial(average_precision, N), 6, agree=True),
    Case("One-vs-rest AUC, 1e5 x 100", partial(one_against_rest, 10**5, 100), 8, agree=True),
    Case("Macro AUC, 5,000 labels x 500", partial(macro_auc, 500, 5000), 4, agree=True),
    Case("AUC by 1e4 groups, 2e6 float32", partial(auc_by_group, 2 * 10**6, 10**4), 20, agree=True),
    Case("AUC by 1e4 groups, 2e6 float64", partial(auc_by_group, 2 * 10**6, 10**4, np.float64), 20, agree=True),
    Case("Median error, 5,000 outputs x 500", partial(median_error, 500, 5000), 1, agree=True),
    Case("Binary log loss, 1e7", partial(log_loss, N), 10, agree=True),
    Case("Confusion matrix, 10 classes, 1e7", partial(confusion, N, 10), 40, agree=True),
    Case("Confusion matrix, 10 classes, 1e3", partial(confusion, 10**3, 10), 1, agree=True),
    Case("Macro F1, 1000 classes, 1e7", partial(macro_f1, N, 1000), 4, agree=True),
    Case("Binary F1, 0.1% positives, 1e7 int8", partial(binary_f1, N, np.int8), 4, agree=True),
    Case("Accuracy, 1000 classes, 1e7", partial(accuracy, N, 1000, np.int64), 1, agree=True),
    Case("Accuracy, 1e7 booleans", partial(accuracy, N, 2, bool), 1, agree=True),
    Case("MSE, 1e7 float32", partial(regression, "mean_squared_error", "mean_squared_error", N), 2, agree=True),
    Case("R2, 1e7 float32", partial(regression, "r2_score", "r2", N), 2, agree=True),
]
