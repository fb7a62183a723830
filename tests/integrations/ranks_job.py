"""Four gloo processes on loopback, which hold different rows. Each stores what every scenario returned or raised.

Run as `python -m tests.integrations.ranks_job FOLDER`.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import distributed

import gpueval
from gpueval import Evaluator
from gpueval.evaluator import exchange
from tests.integrations.processes import outcome, run_ranks
from tests.metrics.examples import WIDTHS, data, variants

RANKS, N = 4, 400
CUTS = [0, 30, 30, 280, N]  # Rank 1 has no rows.
NAMES = np.array(["dog", "bee", "cat", "ant"])


def shard(rank, *arrays):
    """A rank's rows, or with None all of them."""
    return [x if x is None or rank is None else x[CUTS[rank] : CUTS[rank + 1]] for x in arrays]


def fed(rank, metrics, y_true, y_pred, weight=None, mask=None, groups=None, **options):
    evaluator = Evaluator(metrics, sync=rank is not None, **options)
    y_true, y_pred, weight, mask, groups = shard(rank, y_true, y_pred, weight, mask, groups)
    if len(y_true):
        evaluator.update(y_true, y_pred, sample_weight=weight, mask=mask, groups=groups)
    return evaluator


def every_metric(task, is_weighted, is_long, rank):
    y_true, y_pred, _, weight, _ = data(task, N)
    groups = NAMES[np.arange(N) // 40 % 4]  # Ranks meet the names in different orders.
    options = {"task": task, "num_classes": WIDTHS[task], "groups": groups}
    evaluator = fed(rank, variants(task), y_true, y_pred, weight / 4 if is_weighted else None, **options)
    with patch.object(exchange, "_SHORT_COLUMN", 0 if is_long else N):
        report = evaluator.report()
        by_group = {str(name): dict(group) for name, group in report.groups.items()}
        return evaluator.compute(), dict(report), by_group


def curves(rank):
    y_true, y_pred, *_ = data("binary", N)
    names = ["roc_curve", "precision_recall_curve", "gains_table", "calibration_curve", "best_threshold"]
    return fed(rank, names, y_true, y_pred, task="binary").compute()


def masked_cells(task, metrics, rank):
    y_true, y_pred, _, weight, _ = data("multilabel", N)
    mask = np.random.default_rng(0).random(y_true.shape) < [0.8, 0.5, 0.02]
    options = {"weight": weight} if task == "regression" else {"num_classes": 3}
    return fed(rank, metrics, y_true, y_pred, mask=mask, task=task, **options).compute()


def binned(task, rank):
    y_true, y_pred, _, weight, groups = data(task, N)
    options = {"task": task, "num_classes": WIDTHS[task], "bins": 64}
    grouped = fed(rank, ["roc_auc"], y_true, y_pred, groups=groups, **options).report()
    results = fed(rank, ["roc_auc", "average_precision"], y_true, y_pred, weight, **options).compute()
    return results, dict(grouped), dict(grouped.groups[7])


def unlike_ranks(rank):
    """The ranks differ in their scores' dtype, in having weights or wide group ids, and in their metrics' order."""
    y_true, y_pred, _, weight, groups = data("binary", N)
    names, weight[: CUTS[3]] = ["ks", "accuracy", "group_auc", "log_loss", "roc_auc"], 1
    groups[-20:] = 2**40
    y_pred = y_pred.astype({0: np.float16, 2: np.float32}.get(rank, np.float64))
    names, weight = names[::-1] if rank == 2 else names, weight if rank in (None, 3) else None
    return fed(rank, names, y_true, y_pred, weight, groups=groups, task="binary").compute()


def queries(rank):
    """Each query's items are on several ranks."""
    y_true, y_pred, *_ = data("binary", N)
    names = np.char.add("query ", (np.arange(N) * 7 % 23).astype(str))
    return fed(rank, ["ndcg@5", "mrr"], y_true, y_pred, groups=names, task="ranking").compute()


def over_groups(rank):
    y_true, y_pred, *_ = data("binary", N)
    metrics = [gpueval.mean_over_groups(name) for name in ("f1", "average_precision", "log_loss")]
    return fed(rank, metrics, y_true, y_pred, groups=np.arange(N) // 50, task="binary").compute()


def intervals(rank):
    """DeLong's, and those of counts and of means."""
    y_true, y_pred, *_ = data("binary", N)
    report = fed(rank, ["roc_auc", "f1", "log_loss"], y_true, y_pred, task="binary", confidence=0.9).report()
    assert len(report.intervals) == 3
    return {key: (x.low, x.high) for key, x in report.intervals.items()}


def window_and_means(rank):
    """Each rank's window holds its own last batch."""
    y_true, y_pred = shard(rank, *data("binary", N)[:2])
    evaluator = Evaluator(["roc_auc"], task="binary", window=1, means=["loss"], sync=rank is not None)
    evaluator.update([0, 1], [0.9, 0.1], means={"loss": 100.0})
    evaluator.update(y_true, y_pred, means={"loss": y_pred})
    return evaluator.compute()


# Each gives the same with a rank's number as with None, which stands for one process that has every row.
LIKE_ONE_PROCESS = {
    **{
        f"{task}, {'weighted, long' if is_weighted else 'short'}": partial(every_metric, task, is_weighted, is_weighted)
        for task in WIDTHS
        for is_weighted in (False, True)
    },
    "multiclass, weighted, short": partial(every_metric, "multiclass", True, False),
    "multilabel, long": partial(every_metric, "multilabel", False, True),
    "masked labels": partial(
        masked_cells, "multilabel", ["roc_auc", gpueval.metric("average_precision", average="micro")]
    ),
    "masked outputs": partial(masked_cells, "regression", ["median_absolute_error", "r2", "spearman"]),
    "binary bins": partial(binned, "binary"),
    "multiclass bins": partial(binned, "multiclass"),
    **{
        scenario.__name__: scenario
        for scenario in (curves, intervals, queries, over_groups, unlike_ranks, window_and_means)
    },
}

MANY = 40_000


def spread_rows(kind):
    """Labels, scores and groups, which the ranks hold a quarter of each."""
    random = np.random.default_rng(0)
    scores = random.random(MANY, np.float32)
    if kind == "sorted":
        scores.sort()
    elif kind == "one tie":
        scores[random.random(MANY) < 0.9] = 0.5
    elif kind == "all tied":
        scores[:] = 0.5
    groups = np.where(random.random(MANY) < 0.9, 0, random.integers(1, 50, MANY)) if kind == "one group" else None
    return random.random(MANY) < scores, scores, groups


def spread(kind, rank):
    """The AUC, the rows in this rank's range, and the bytes that it received."""
    y_true, scores, groups = (None if x is None else np.split(x, RANKS)[rank] for x in spread_rows(kind))
    evaluator = Evaluator(["roc_auc" if groups is None else "group_auc"], task="binary", sync=True, capacity=MANY)
    evaluator.update(y_true, scores, groups=groups)
    held, of = [], exchange.Range.of
    with (
        patch.object(exchange, "LEAST_RUN", 3000),
        patch.object(
            exchange.Range, "of", lambda pieces, *rest: held.extend(x.size for x in pieces) or of(pieces, *rest)
        ),
        patch.object(distributed, "all_gather", wraps=distributed.all_gather) as gather,
        patch.object(distributed, "all_to_all_single", wraps=distributed.all_to_all_single) as swap,
    ):
        (value,) = evaluator.compute().values()
    received = [x for call in gather.call_args_list for x in call.args[0]] + [x.args[0] for x in swap.call_args_list]
    return value, sum(held), sum(x.nbytes for x in received)


def fixed_summaries(rank):
    """The sizes of what is reduced, and of the largest thing that is gathered."""
    evaluator = Evaluator(
        ["confusion_matrix", "roc_auc"], task="multiclass", num_classes=50, from_logits=True, bins=100, sync=True
    )
    evaluator.update(np.arange(50), np.eye(50), groups=np.arange(50) + 50 * rank)
    with (
        patch.object(distributed, "all_gather", wraps=distributed.all_gather) as gather,
        patch.object(distributed, "all_reduce", wraps=distributed.all_reduce) as reduce,
    ):
        evaluator.compute()
    return [x.args[0].numel() for x in reduce.call_args_list], max(x.args[1].nbytes for x in gather.call_args_list)


def binary(rank, metrics=("roc_auc", "accuracy"), **options):
    return fed(rank, metrics, *data("binary", N)[:2], **{"task": "binary", **options})


def failing_in(name, rank):
    with patch.object(exchange, name, side_effect=MemoryError("No room.") if rank == 3 else getattr(exchange, name)):
        try:
            return binary(rank).compute()
        except MemoryError as error:
            return error


def no_room_for_a_tensor(rank):
    """As on a full GPU, which has room for a message but not for a range of scores."""

    def from_numpy(array, real=torch.from_numpy):
        if rank == 3 and array.ndim == 1 and array.nbytes > 10_000:
            raise MemoryError("No room.")
        return real(array)

    with patch.object(torch, "from_numpy", from_numpy):
        try:
            return spread("distinct", rank)
        except MemoryError as error:
            return error


def bad_value(rank):
    evaluator = binary(rank)
    evaluator.update([0, 3 if rank == 1 else 1], [0.5, 0.5])
    return evaluator.compute()


def frames(rank):
    evaluator = Evaluator(["mse"], task="regression", sync=True)
    evaluator.update(*[pd.DataFrame([[0.0, 1.0]], columns=list("ba" if rank == 2 else "ab"))] * 2)
    return evaluator.compute()


def widths(rank):
    evaluator = Evaluator(["mse"], task="regression", sync=True)
    evaluator.update(*[np.ones((1, 3 if rank == 2 else 2))] * 2)
    return evaluator.compute()


@dataclass(frozen=True, order=True)
class Shop:
    number: int


# The words of each one's error.
ALL_RAISE = {
    "On rank 1: y_true contains 3": bad_value,
    "differ in bins": lambda rank: binary(rank, bins=8 if rank == 1 else None).compute(),
    "differ in metrics": lambda rank: binary(rank, ["ks" if rank else "roc_auc"]).compute(),
    "differ in what was called": lambda rank: getattr(binary(rank), "report" if rank == 2 else "compute")(),
    "differ in columns": frames,
    "3 outputs": widths,
    "all rows or for none": lambda rank: binary(rank, groups=np.arange(N) if rank else None).compute(),
    "cannot be sent": lambda rank: binary(rank, groups=np.full(N, Shop(1) if rank == 2 else 0)).compute(),
    "no rows": lambda rank: binary(rank, mask=np.zeros(N, bool)).compute(),
}
SCENARIOS = {
    **LIKE_ONE_PROCESS,
    **ALL_RAISE,
    **{name: partial(failing_in, name) for name in ("run_of", "edges_of", "OnRanks")},
    **{kind: partial(spread, kind) for kind in ("distinct", "sorted", "one tie", "all tied", "one group")},
    "tensor": no_room_for_a_tensor,
    "fixed summaries": fixed_summaries,
}


def run(rank):
    warnings.simplefilter("ignore", gpueval.UndefinedMetricWarning)
    with patch.object(distributed.distributed_c10d, "_object_to_tensor", side_effect=AssertionError("It pickled.")):
        return {name: outcome(scenario, rank) for name, scenario in SCENARIOS.items()}


if __name__ == "__main__":
    run_ranks(run, RANKS)
