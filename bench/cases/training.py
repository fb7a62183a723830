"""Whole evaluation loops on CPU tensors, `compute` included."""

from functools import partial

from bench.case import Case, Contenders
from gpueval import Evaluator


def _loops(batches, ours, collection, singles) -> Contenders:
    """Each of the last three makes a library's metrics afresh."""

    def gpueval_loop():
        evaluator = ours()
        for y, output in batches:
            evaluator.update(y, output)
        return evaluator.compute()

    def peer_loop(make):
        metrics = make()
        for y, output in batches:
            for metric in metrics:
                metric.update(output, y)
        return [metric.compute() for metric in metrics]

    return {
        "gpueval": gpueval_loop,
        "torchmetrics": partial(peer_loop, collection),
        "torcheval": partial(peer_loop, singles),
    }


def _modules():
    import torch
    import torcheval.metrics
    import torchmetrics

    torch.manual_seed(0)
    return torch, torchmetrics, torcheval.metrics


def classification(steps: int, k: int) -> Contenders:
    torch, tm, te = _modules()
    names = ["accuracy", "f1_macro", "precision_macro", "recall_macro", "confusion_matrix"]
    task, macro = {"task": "multiclass", "num_classes": k}, {"num_classes": k, "average": "macro"}

    def collection():
        ratios = [kind(**task, average="macro") for kind in (tm.F1Score, tm.Precision, tm.Recall)]
        return [tm.MetricCollection([tm.Accuracy(**task), *ratios, tm.ConfusionMatrix(**task)])]

    def singles():
        ratios = [kind(**macro) for kind in (te.MulticlassF1Score, te.MulticlassPrecision, te.MulticlassRecall)]
        return [te.MulticlassAccuracy(), *ratios, te.MulticlassConfusionMatrix(k)]

    batches = [(torch.randint(k, (256,)), torch.randn(256, k)) for _ in range(steps)]
    return _loops(batches, lambda: Evaluator(names, **task, from_logits=True), collection, singles)


def ranking(steps: int) -> Contenders:
    torch, tm, te = _modules()
    return _loops(
        [(torch.randint(2, (8192,)), torch.rand(8192)) for _ in range(steps)],
        lambda: Evaluator(["roc_auc", "average_precision"], task="binary"),
        lambda: [tm.MetricCollection([tm.AUROC("binary"), tm.AveragePrecision("binary")])],
        lambda: [te.BinaryAUROC(), te.BinaryAUPRC()],
    )


def segmentation() -> Contenders:
    torch, tm, te = _modules()
    y, logits = torch.randint(19, (8, 512, 512)), torch.randn(8, 19, 512, 512)
    task = {"task": "multiclass", "num_classes": 19}
    contenders = _loops(
        [(y, logits)],
        lambda: Evaluator(["iou", "dice"], **task, class_axis=1, from_logits=True),
        lambda: [tm.MetricCollection([tm.JaccardIndex(**task), tm.F1Score(**task, average="macro")])],
        None,
    )
    matrix = te.functional.multiclass_confusion_matrix  # torcheval has no IoU, so it is timed to the matrix alone
    return contenders | {"torcheval": lambda: matrix(logits.argmax(1).ravel(), y.ravel(), 19)}


def tokens(k: int = 50_000) -> Contenders:
    torch, tm, te = _modules()
    y, logits = torch.randint(k, (8, 512)), torch.randn(8, 512, k, dtype=torch.bfloat16)
    options = {"task": "multiclass", "num_classes": k}
    contenders = _loops(
        [(y, logits)],
        lambda: Evaluator(["accuracy", "perplexity"], **options, class_axis=-1, from_logits=True),
        lambda: [tm.text.Perplexity()],
        lambda: [te.Perplexity()],
    )
    perplexity = contenders["torchmetrics"]
    flat = logits.flatten(0, 1), y.ravel()
    return {
        "gpueval": contenders["gpueval"],
        "torchmetrics": lambda: (tm.functional.accuracy(*flat, **options), perplexity()),
        "torcheval": lambda: (te.functional.multiclass_accuracy(*flat), contenders["torcheval"]()),
    }


def small_updates(metric: str) -> Contenders:
    torch, _, te = _modules()
    if metric == "mse":
        batches, options, peer = [(torch.randn(32), torch.randn(32)) for _ in range(1000)], {}, te.MeanSquaredError
    else:
        batches, peer = [(torch.randint(10, (32,)), torch.randn(32, 10)) for _ in range(1000)], te.MulticlassAccuracy
        options = {"num_classes": 10, "from_logits": True}
    task = "regression" if metric == "mse" else "multiclass"
    contenders = _loops(batches, lambda: Evaluator([metric], task=task, **options), None, lambda: [peer()])
    return {name: contenders[name] for name in ("gpueval", "torcheval")}


def logit_loss() -> Contenders:
    torch, *_ = _modules()
    batches = [(torch.randint(1000, (256,)), torch.randn(256, 1000)) for _ in range(100)]
    evaluator = partial(Evaluator, ["log_loss"], task="multiclass", num_classes=1000, from_logits=True)
    return {
        "gpueval": _loops(batches, evaluator, None, None)["gpueval"],
        "torch": lambda: sum(torch.nn.functional.cross_entropy(logits, y) for y, logits in batches) / len(batches),
    }


CASES = [
    Case("Loop: 5 count metrics, 1000 batches of 256 x 10", partial(classification, 1000, 10), 5, agree=True),
    Case("Loop: 5 count metrics, 100 batches of 256 x 1000", partial(classification, 100, 1000), 8, agree=True),
    Case("Loop: AUC and average precision, 1000 batches of 8192", partial(ranking, 1000), 15, agree=True),
    Case("Loop: mIoU and Dice, 8 x 19 x 512 x 512", segmentation, 2),
    Case("Loop: accuracy and perplexity, 8 x 512 x 50,000 bfloat16", tokens, 2, agree=True),
    Case("Loop: MSE, 1000 batches of 32", partial(small_updates, "mse"), 1, agree=True),
    Case("Loop: accuracy, 1000 batches of 32 x 10", partial(small_updates, "accuracy"), 1.2, agree=True),
    Case("Loop: log loss, 100 batches of 256 x 1000 logits", logit_loss, 0.5, agree=True),
]
