"""Features that scikit-learn lacks, through each interface, beside the torch or polars that a user would write.

The inputs are skewed, tied or weighted, and the lines by hand check nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import gpueval
from bench import data
from bench.case import Case, Contenders
from gpueval import metrics as m


class Feature(NamedTuple):
    metric: Any
    task: str
    y_true: np.ndarray
    y_pred: np.ndarray
    by_hand: Callable[[], Any]
    function: Callable[..., Any] | None = None
    rows: dict[str, np.ndarray] = {}  # noqa: RUF012  # other arguments with a value for each row
    options: dict[str, Any] = {}  # noqa: RUF012


def _tensors(*arrays: np.ndarray) -> list[Any]:
    import torch

    return [*map(torch.from_numpy, arrays)]


def _skewed_groups(n: int) -> np.ndarray:
    return (np.random.default_rng(2).random(n) ** 3 * (n // 50)).astype(np.int32) * 1009


def npv(n: int) -> Feature:
    y, score = data.binary(n, rate=0.02)
    y, predicted, weight = y.astype(np.uint8), score > 0.7, data.weights(n).astype(np.float32)
    t, p, w = _tensors(y, predicted, weight)

    def by_hand():
        return ((negative := w * ~p) * (t == 0)).sum() / negative.sum()

    return Feature("npv", "binary", y, predicted, by_hand, m.npv_score, {"sample_weight": weight})


def top_class_ece(n: int) -> Feature:
    y, probability = data.class_scores(max(n // 10, 100), 37)
    t, p = _tensors(y, probability)

    def by_hand():
        top, predicted = p.max(1)
        return (top * 10).long().clamp(max=9).bincount((predicted == t).float() - top).abs().sum() / len(t)

    metric, function = gpueval.metric("ece", n_bins=10), partial(m.expected_calibration_error, n_bins=10)
    return Feature(metric, "multiclass", y, probability, by_hand, function)


def entropy_of_heads(n: int) -> Feature:
    from torch.nn.functional import binary_cross_entropy

    y, score = (x.reshape(-1, 5) for x in data.binary(n, rate=0.1))
    t, p = _tensors(y := y.astype(np.float32), score)

    def by_hand():
        loss, rate = binary_cross_entropy(p, t, reduction="none").mean(0), t.mean(0)
        return (loss / binary_cross_entropy(rate, rate, reduction="none")).mean()

    return Feature("normalized_entropy", "multilabel", y, score, by_hand, m.normalized_entropy)


def label_thresholds(n: int) -> Feature:
    y, score = (x.reshape(-1, 20) for x in data.binary(n))
    t, p, at = _tensors(y := y.astype(bool), score, thresholds := np.linspace(0.25, 0.75, 20, dtype=np.float32))

    def by_hand():
        return (2 * ((predicted := p >= at) & t).sum(0) / (predicted.sum(0) + t.sum(0))).mean()

    return Feature("f1_macro", "multilabel", y, score, by_hand, options={"threshold": thresholds})


def precision_at_recall(n: int) -> Feature:
    y, score = data.binary(n, np.float64, rate=0.05)
    t, p = _tensors(y, score)

    def by_hand():
        ordered, order = p.sort(descending=True)
        found = t[order].cumsum(0)
        best, place = (found / (ordered == ordered).cumsum(0) * (found >= 0.9 * found[-1])).max(0)
        return ordered[place], best

    options = {"metric": "precision", "at_least": {"recall": 0.9}}
    metric, function = gpueval.metric("best_threshold", **options), partial(m.best_threshold, **options)
    return Feature(metric, "binary", y, score, by_hand, function)


def dice_by_image(n: int) -> Feature:
    import polars as pl

    (y, score), groups = data.binary(n), _skewed_groups(n)
    frame = pl.DataFrame({"y": y == 1, "p": score > 0.5, "group": groups})
    dice = 2 * (pl.col("y") & pl.col("p")).sum() / (pl.col("y").sum() + pl.col("p").sum())

    def by_hand():
        return frame.group_by("group").agg(value=dice)["value"].drop_nans().mean()

    return Feature(gpueval.mean_over_groups("dice"), "binary", y == 1, score > 0.5, by_hand, rows={"groups": groups})


def odds_ratio(n: int) -> Feature:
    y, score = data.binary(n)
    t, p = _tensors(y, score)

    def by_hand():
        tn, fp, fn, tp = (2 * t + (p >= 0.5)).bincount().double()
        return tp * tn / (fp * fn)

    metric = gpueval.metric_of_counts(lambda tp, fp, fn, tn: tp * tn / (fp * fn), greater_is_better=True)
    return Feature(metric, "binary", y, score, by_hand)


def relative_error(n: int) -> Feature:
    t, p = _tensors(*(arrays := data.values(n, np.float64)))
    terms = [lambda xp, y, p: xp.abs(y - p), lambda xp, y, p: xp.abs(y)]
    metric = gpueval.metric_of_means(lambda error, size: error / size, terms, greater_is_better=False)
    return Feature(metric, "regression", *arrays, lambda: (t - p).abs().sum() / t.abs().sum())


def correlation(name: str, n: int) -> Feature:
    import polars as pl

    y, predicted = data.values(n, np.float64)
    frame = pl.DataFrame({"y": (y := y.round().astype(np.int32)), "p": predicted})
    function = getattr(m, f"{name}_corrcoef")
    return Feature(
        name, "regression", y, predicted, lambda: frame.select(pl.corr("y", "p", method=name)).item(), function
    )


def recall_of_matrix(n: int) -> Feature:
    y, score = (x.reshape(-1, 250) for x in data.binary(n, rate=0.03))
    t, p = _tensors(y := y.astype(bool), score)

    def by_hand():
        return (t.gather(1, p.topk(20).indices).sum(1) / t.sum(1)).nanmean()

    return Feature("recall@20", "ranking", y, score, by_hand, partial(m.recall_at_k, k=20))


def map_of_rows(n: int) -> Feature:
    import polars as pl

    (y, score), groups = data.binary(n, np.float64, rate=0.1), _skewed_groups(n)
    frame, hits = pl.DataFrame({"y": y, "p": score, "query": groups}), pl.col("y").sort_by("p", descending=True)
    precision = (hits * hits.cum_sum() / hits.cum_count()).sum() / pl.col("y").sum()

    def by_hand():
        return frame.group_by("query").agg(value=precision)["value"].drop_nans().mean()

    return Feature("map", "ranking", y, score, by_hand, partial(m.mean_average_precision, k=None), {"groups": groups})


def top_classes(n: int) -> Feature:
    y, probability = data.class_scores(max(n // 10, 100), 100)
    t, p = _tensors(y, probability)
    function = partial(m.mean_reciprocal_rank, k=None)
    return Feature(
        "mrr", "multiclass", y, probability, lambda: (1 / (p >= p.gather(1, t[:, None])).sum(1)).mean(), function
    )


FEATURES = {
    "NPV, weighted": npv,
    "top-class ECE": top_class_ece,
    "normalized entropy of 5 heads": entropy_of_heads,
    "a threshold for each of 20 labels": label_thresholds,
    "best threshold at a recall": precision_at_recall,
    "mean Dice of skewed groups": dice_by_image,
    "a metric of counts": odds_ratio,
    "a metric of means": relative_error,
    "Pearson, integer targets": partial(correlation, "pearson"),
    "Spearman, tied targets": partial(correlation, "spearman"),
    "recall@20 of a matrix": recall_of_matrix,
    "MAP of skewed flat queries": map_of_rows,
    "MRR of 100 classes": top_classes,
}
_NO_FUNCTION = (label_thresholds, dice_by_image, odds_ratio, relative_error)


def build(make: Callable[[int], Feature], interface: str, n: int) -> Contenders:
    """An `Evaluator` is made beforehand, as a training loop's is, and takes the rows as one batch."""
    metric, task, y_true, y_pred, by_hand, function, rows, options = make(n)
    metrics, width = {"x": metric}, y_pred.shape[1] if task.startswith("multi") else None
    evaluator = gpueval.Evaluator(metrics, task=task, num_classes=width, **options)

    def streamed():
        evaluator.update(y_true, y_pred, **rows)
        return evaluator.compute(reset=True)

    ours = {
        "function": lambda: function(y_true, y_pred, **rows),
        "Evaluator": streamed,
        "evaluate": lambda: gpueval.evaluate(y_true, y_pred, task=task, metrics=metrics, **rows, **options)["x"],
    }
    return {"gpueval": ours[interface], "by hand": by_hand}


def recent_steps(read_every: int) -> Contenders:
    """The accuracy and the mean loss of the latest 50 of 500 steps."""
    from collections import deque

    import torch

    batches = [(torch.randint(10, (128,)), torch.randn(128, 10), torch.rand(())) for _ in range(500)]

    def ours():
        evaluator = gpueval.Evaluator("accuracy", task="multiclass", num_classes=10, window=50, means=["loss"])
        for step, (y, logits, loss) in enumerate(batches, 1):
            evaluator.update(y, logits, means={"loss": loss})
            if not step % read_every:
                found = evaluator.compute(flat=True)
        return found

    def by_hand():
        recent = deque(maxlen=50)
        for step, (y, logits, loss) in enumerate(batches, 1):
            recent.append(((logits.argmax(1) == y).float().mean().item(), loss.item()))
            if not step % read_every:
                found = np.mean(recent, axis=0)
        return found

    return {"gpueval": ours, "by hand": by_hand}


def by_two_columns(n: int) -> Contenders:
    import polars as pl

    (y, predicted), random = data.values(n), np.random.default_rng(3)
    keys = pl.DataFrame(
        {"country": np.array(["DE", "FR", "NO"])[random.integers(3, size=n)], "age": random.integers(9, size=n)}
    )
    frame = keys.with_columns(y=y, p=predicted)

    def ours():
        return sorted(
            x["mae"] for x in gpueval.evaluate(y, predicted, task="regression", metrics="mae", by=keys).groups.values()
        )

    def by_hand():
        return frame.group_by(*keys.columns).agg((pl.col("y") - pl.col("p")).abs().mean())["y"].sort().to_numpy()

    return {"gpueval": ours, "by hand": by_hand}


_case = partial(Case, suite="features", agree=True)
CASES = [
    *(
        _case(f"{title}, {interface}, {data.size(n)}", partial(build, make, interface, n))
        for n in (10**3, 4 * 10**6)
        for title, make in FEATURES.items()
        for interface in ("function", "Evaluator", "evaluate")
        if (interface, make) not in [("evaluate", precision_at_recall), *(("function", x) for x in _NO_FUNCTION)]
    ),
    *(_case(f"by two columns, evaluate, {data.size(n)}", partial(by_two_columns, n)) for n in (10**3, 4 * 10**6)),
    *(_case(f"a window with a mean, read every {n} steps", partial(recent_steps, n)) for n in (1, 50)),
]
