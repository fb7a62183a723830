"""The cases for a GPU. Their goals are for an H100. `make gpu-check` runs them.

scikit-learn dispatches on the Array API only if SCIPY_ARRAY_API=1 is in the environment.
"""

import math
from functools import partial
from importlib.util import find_spec

import gpueval
from bench.case import Case

DEVICE = "cuda"
ROWS = 100_000_000  # A rehearsal on the software device lowers this, and the other large sizes follow it.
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


def with_torcheval(name, *arguments, **options):
    """Its function of that name as a contender, if it is installed."""
    if not find_spec("torcheval"):
        return {}
    from torcheval.metrics import functional

    return {"torcheval": lambda: float(getattr(functional, name)(*arguments, **options))}


def cupy_curve(y_true, scores, weight=None):
    """The running true and false positives at each distinct score, from 0, as a user of CuPy would find them."""
    import cupy

    order = cupy.argsort(-cupy.from_dlpack(scores))
    labels, ordered = cupy.from_dlpack(y_true)[order], cupy.from_dlpack(scores)[order]
    ends = cupy.append(cupy.nonzero(ordered[1:] != ordered[:-1])[0], len(order) - 1)
    if weight is None:
        tp, mass = labels.cumsum()[ends], ends + 1
    else:
        weight = cupy.from_dlpack(weight)[order].astype(float)
        tp, mass = (labels * weight).cumsum()[ends], weight.cumsum()[ends]
    return cupy.append(0.0, tp), cupy.append(0.0, mass - tp)


def cupy_auc(y_true, scores, weight=None):
    tp, fp = cupy_curve(y_true, scores, weight)
    return float(((fp[1:] - fp[:-1]) * (tp[1:] + tp[:-1])).sum() / (2 * tp[-1] * fp[-1]))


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
    import sklearn.metrics
    import torch
    from torchmetrics.functional.classification import binary_auroc

    y_true, scores = labelled_scores(ROWS)

    def with_scikit_learn():  # roc_curve stays on the device, and roc_auc_score does not
        fpr, tpr, _ = dispatched(partial(sklearn.metrics.roc_curve, drop_intermediate=False), y_true, scores)
        return float(torch.trapezoid(tpr, fpr))

    return {
        "gpueval": lambda: gpueval.metrics.roc_auc_score(y_true, scores),
        "torchmetrics": lambda: float(binary_auroc(scores, y_true)),
        "scikit-learn": with_scikit_learn,
        "cupy": partial(cupy_auc, y_true, scores),
    }


def average_precision():
    from torchmetrics.functional.classification import binary_average_precision

    y_true, scores = labelled_scores(ROWS)

    def with_cupy():
        tp, fp = cupy_curve(y_true, scores)
        return float(((tp[1:] - tp[:-1]) * tp[1:] / (tp[1:] + fp[1:])).sum() / tp[-1])

    return {
        "gpueval": lambda: gpueval.metrics.average_precision_score(y_true, scores),
        "torchmetrics": lambda: float(binary_average_precision(scores, y_true)),
        "cupy": with_cupy,
        **with_torcheval("binary_auprc", scores, y_true),
    }


def weighted_auc():
    import torch
    from torchmetrics.functional.classification.precision_recall_curve import _binary_clf_curve

    (y_true, scores), weight = labelled_scores(ROWS), uniform(ROWS, seed=2)

    def with_torchmetrics():  # Its AUC takes no weights, but the curve under it does.
        fp, tp, _ = _binary_clf_curve(scores, y_true, weight.double())
        return float((torch.trapezoid(tp, fp) + tp[0] * fp[0] / 2) / (tp[-1] * fp[-1]))

    return {
        "gpueval": lambda: gpueval.metrics.roc_auc_score(y_true, scores, sample_weight=weight),
        "torchmetrics": with_torchmetrics,
        "cupy": partial(cupy_auc, y_true, scores, weight),
        **with_torcheval("binary_auroc", scores, y_true, weight=weight.double()),
    }


def one_vs_rest_auc():
    import cupy
    import torch
    from torchmetrics.functional.classification import multiclass_auroc

    n, classes = max(ROWS // 2000, 500), min(ROWS // 1000, 1000)
    y_true = torch.arange(n, device=DEVICE) % classes
    scores = (uniform(n, classes, seed=0) + 0.5 * torch.nn.functional.one_hot(y_true, classes)).softmax(dim=1)

    def with_cupy():  # It ranks all classes in one call, and ignores ties, which are rare here.
        is_positive = cupy.from_dlpack(y_true)[cupy.argsort(cupy.from_dlpack(scores).T, axis=1)]
        is_positive = is_positive == cupy.arange(classes)[:, None]
        positives = is_positive.sum(axis=1)
        wins = (is_positive * cupy.arange(n)).sum(axis=1) - positives * (positives - 1) // 2
        return float((wins / (positives * (n - positives))).mean())

    return {
        "gpueval": lambda: gpueval.metrics.roc_auc_score(y_true, scores, multi_class="ovr"),
        "torchmetrics": lambda: float(multiclass_auroc(scores, y_true, classes)),
        "cupy": with_cupy,
        **with_torcheval("multiclass_auroc", scores, y_true, num_classes=classes),
    }


def tokens():
    """Labels, bfloat16 logits, and the call that gives their perplexity."""
    import torch

    length, vocabulary = max(2048 * ROWS // 10**8, 2), min(ROWS // 4, 128_000)
    y_true = (uniform(8, length, seed=8) * vocabulary).long().clamp(max=vocabulary - 1)
    logits = torch.stack([(8 * uniform(length, vocabulary, seed=seed)).bfloat16() for seed in range(8)])
    options = {"task": "multiclass", "num_classes": vocabulary, "class_axis": -1, "from_logits": True}
    evaluator = gpueval.Evaluator(["perplexity"], **options)

    def with_gpueval():
        evaluator.update(y_true, logits)
        return evaluator.compute(reset=True)["perplexity"]

    return y_true, logits, with_gpueval


def perplexity():
    """The results are logarithms, since the peers round the mean loss to bfloat16 before they raise it."""
    import cupy
    from torchmetrics.functional.text import perplexity as torchmetrics_perplexity

    y_true, logits, with_gpueval = tokens()

    def with_cupy():
        total = 0.0
        for labels, sequence in zip(cupy.from_dlpack(y_true), cupy.from_dlpack(logits), strict=True):
            shifted = sequence.astype(cupy.float32)
            shifted -= shifted.max(axis=1, keepdims=True)
            total += (cupy.log(cupy.exp(shifted).sum(axis=1)) - shifted[cupy.arange(len(labels)), labels]).sum()
        return math.exp(float(total) / y_true.numel())

    contenders = {
        "gpueval": with_gpueval,
        "torchmetrics": lambda: float(torchmetrics_perplexity(logits, y_true)),
        "cupy": with_cupy,
        **with_torcheval("perplexity", logits, y_true),
    }
    return {name: lambda call=call: math.log(call()) for name, call in contenders.items()}


def perplexity_against_a_copy():
    """Copying half of the logits moves as many bytes as reading them all."""
    _, logits, with_gpueval = tokens()
    copy = logits[:4].clone()
    return {"gpueval": with_gpueval, "device copy": lambda: copy.copy_(logits[:4])}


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
    on_gpu("average precision, 1e8 float32", average_precision, goal=5, agree=True),
    on_gpu("weighted AUC, 1e8 float32", weighted_auc, goal=5, agree=True),
    on_gpu("one-vs-rest AUC, 50,000 x 1,000 float32", one_vs_rest_auc, goal=5, agree=True),
    on_gpu("perplexity, 8 x 2,048 x 128,000 bfloat16", perplexity, agree=True),
    on_gpu(
        "perplexity, 8 x 2,048 x 128,000 bfloat16, as a share of copy bandwidth", perplexity_against_a_copy, goal=0.5
    ),
    on_gpu("MSE, 1e8 float32", squared_error, agree=True),
    on_gpu("MSE, 1e8 float32, as a share of copy bandwidth", squared_error_against_a_copy, goal=0.7),
    on_gpu("stratified 10-fold, 1e8 rows", stratified_folds, goal_seconds=50e-3),
    on_gpu("Evaluator, host time of 1000 updates of 256 x 10", host_time, goal_seconds=STEPS * 25e-6, wait=None),
    on_gpu("Evaluator, five count metrics, 1000 batches of 256 x 10", training_loop, goal=10),
    on_gpu("bootstrap AUC, 1e6 rows x 1000 resamples", bootstrap, goal_seconds=0.2),
]
