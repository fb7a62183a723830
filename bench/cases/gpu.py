"""The cases for a GPU. Their goals are for an H100. `make gpu-check` runs them.

scikit-learn dispatches on the Array API only if SCIPY_ARRAY_API=1 is in the environment.
"""

from functools import partial

import gpueval
from bench.case import Case

DEVICE = "cuda"
ROWS = 100_000_000
CLASSES = 10
STEPS, BATCH = 1000, 256
COUNT_METRICS = ["accuracy", "f1_macro", "precision_macro", "recall_macro", "confusion_matrix"]


def wait():
    import torch

    torch.cuda.synchronize()


def uniform(*shape, seed):
    import torch

    return torch.rand(shape, device=DEVICE, generator=torch.Generator(DEVICE).manual_seed(seed))


def labelled_scores(n):
    scores = uniform(n, seed=0)
    return (uniform(n, seed=1) < scores).long(), scores


def dispatched(function, *arguments):
    import sklearn

    with sklearn.config_context(array_api_dispatch=True):
        return function(*arguments)


def confusion(one_class):
    import cupy
    import sklearn.metrics
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    y_true, y_pred = ((uniform(ROWS, seed=seed) * (0 if one_class else CLASSES)).long() for seed in (0, 1))
    cupy_true, cupy_pred, labels = cupy.from_dlpack(y_true), cupy.from_dlpack(y_pred), list(range(CLASSES))
    return {
        "gpueval": lambda: gpueval.metrics.confusion_matrix(y_true, y_pred, labels=labels),
        "torchmetrics": lambda: multiclass_confusion_matrix(y_pred, y_true, CLASSES),
        # scikit-learn copies these to the host to count them, so this one contender takes seconds
        "scikit-learn": lambda: dispatched(partial(sklearn.metrics.confusion_matrix, labels=labels), y_true, y_pred),
        "cupy": lambda: cupy.bincount(cupy_true * CLASSES + cupy_pred, minlength=CLASSES**2),
    }


def auc():
    import cupy
    import sklearn.metrics
    import torch
    from torchmetrics.functional.classification import binary_auroc

    y_true, scores = labelled_scores(ROWS)

    def with_scikit_learn():  # roc_curve stays on the device, and roc_auc_score does not
        fpr, tpr, _ = dispatched(partial(sklearn.metrics.roc_curve, drop_intermediate=False), y_true, scores)
        return float(torch.trapezoid(tpr, fpr))

    def with_cupy(labels=cupy.from_dlpack(y_true), scores=cupy.from_dlpack(scores)):  # noqa: B008
        order = cupy.argsort(-scores)
        ordered = scores[order]
        ends = cupy.append(cupy.nonzero(ordered[1:] != ordered[:-1])[0], ROWS - 1)
        tp = cupy.append(0.0, labels[order].cumsum()[ends])
        fp = cupy.append(0.0, ends + 1) - tp
        return float((cupy.diff(fp) * (tp[1:] + tp[:-1])).sum() / (2 * tp[-1] * fp[-1]))

    return {
        "gpueval": lambda: gpueval.metrics.roc_auc_score(y_true, scores),
        "torchmetrics": lambda: float(binary_auroc(scores, y_true)),
        "scikit-learn": with_scikit_learn,
        "cupy": with_cupy,
    }


def squared_error():
    import cupy
    import sklearn.metrics
    from torchmetrics.functional import mean_squared_error

    y_true, y_pred = uniform(ROWS, seed=0), uniform(ROWS, seed=1)
    cupy_true, cupy_pred = cupy.from_dlpack(y_true), cupy.from_dlpack(y_pred)
    return {
        "gpueval": lambda: gpueval.metrics.mean_squared_error(y_true, y_pred),
        "torchmetrics": lambda: float(mean_squared_error(y_pred, y_true)),
        "scikit-learn": lambda: dispatched(sklearn.metrics.mean_squared_error, y_true, y_pred),
        "cupy": lambda: float(cupy.square(cupy_true - cupy_pred).mean()),
    }


def squared_error_against_a_copy():
    """Copying one array moves as many bytes as reading two."""
    y_true, y_pred, copy = (uniform(ROWS, seed=seed) for seed in range(3))
    return {
        "gpueval": lambda: gpueval.metrics.mean_squared_error(y_true, y_pred),
        "device copy": lambda: copy.copy_(y_true),
    }


def stratified_folds():
    """No peer splits on the device."""
    from gpueval.model_selection import StratifiedKFold

    labels = (uniform(ROWS, seed=0) * CLASSES).long()
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    return {"gpueval": lambda: sum(len(train) + len(test) for train, test in folds.split(labels, labels))}


def batches():
    return list(
        zip((uniform(STEPS, BATCH, seed=0) * CLASSES).long(), uniform(STEPS, BATCH, CLASSES, seed=1), strict=True)
    )


def updates(evaluator, steps):
    for y_true, logits in steps:
        evaluator.update(y_true, logits)
    return evaluator


def count_evaluator():
    return gpueval.Evaluator(COUNT_METRICS, task="multiclass", num_classes=CLASSES, from_logits=True)


def host_time():
    return {"gpueval": partial(updates, count_evaluator(), batches())}


def training_loop():
    from torchmetrics import MetricCollection, classification

    steps, evaluator = batches(), count_evaluator()
    kinds = ["F1Score", "Precision", "Recall", "ConfusionMatrix"]
    peers = [getattr(classification, f"Multiclass{kind}")(CLASSES) for kind in kinds]
    collection = MetricCollection([classification.MulticlassAccuracy(CLASSES, average="micro"), *peers]).to(DEVICE)

    def with_torchmetrics():
        collection.reset()
        for y_true, logits in steps:
            collection.update(logits, y_true)
        return collection.compute()

    return {"gpueval": lambda: updates(evaluator, steps).compute(reset=True), "torchmetrics": with_torchmetrics}


def bootstrap():
    y_true, scores = labelled_scores(ROWS // 100)
    options = {"method": "bootstrap", "n_resamples": 1000, "random_state": 0}
    return {"gpueval": lambda: gpueval.confidence_interval("roc_auc", y_true, scores, **options)}


on_gpu = partial(Case, suite="gpu", wait=wait)

CASES = [
    on_gpu("confusion matrix, 1e8 int64 pairs", partial(confusion, one_class=False), goal_seconds=0.75e-3),
    on_gpu("confusion matrix, 1e8 int64 pairs, one class", partial(confusion, one_class=True), goal_seconds=0.75e-3),
    on_gpu("AUC, 1e8 float32", auc, goal=5, goal_seconds=4e-3, agree=True),
    on_gpu("MSE, 1e8 float32", squared_error, agree=True),
    on_gpu("MSE, 1e8 float32, as a share of copy bandwidth", squared_error_against_a_copy, goal=0.7),
    on_gpu("stratified 10-fold, 1e8 rows", stratified_folds, goal_seconds=50e-3),
    on_gpu("Evaluator, host time of 1000 updates of 256 x 10", host_time, goal_seconds=STEPS * 25e-6, wait=None),
    on_gpu("Evaluator, five count metrics, 1000 batches of 256 x 10", training_loop, goal=10),
    on_gpu("bootstrap AUC, 1e6 rows x 1000 resamples", bootstrap, goal_seconds=0.2),
]
