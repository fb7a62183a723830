"""Three gloo processes on loopback. Each runs every scenario, and stores what it returned or raised.

Run as `python -m tests.integrations.gloo_job FOLDER`.
"""

import os
import sys

import lightning
import numpy as np
import torch
from torch import distributed
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

from gpueval import Evaluator
from gpueval.integrations.lightning import EvaluatorCallback
from gpueval.integrations.torch import EvalSampler, padding_mask
from gpueval.integrations.transformers import compute_metrics
from tests.integrations import modules
from tests.integrations.processes import outcome, run_ranks

RANKS = 3
BUILT_BEFORE_THE_GROUP = EvalSampler(range(7))
SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def binary(metrics=("roc_auc",), **options):
    return Evaluator(metrics, task="binary", **{"sync": True, **options})


def uneven_rows():
    rng = np.random.default_rng(0)
    return rng.integers(0, 3, 500), rng.normal(size=(500, 3)).round(1), rng.random(500)


@scenario
def empty_ranks(rank):
    evaluator = binary()
    if rank == 0:
        evaluator.update(torch.tensor([0, 1, 0, 1]), torch.tensor([0.1, 0.4, 0.6, 0.9]))
    with torch.inference_mode():
        return evaluator.compute()


@scenario
def no_rows_anywhere(rank):
    return binary().compute()


@scenario
def uneven_steps(rank):
    names = ["roc_auc_ovr", "f1_macro", "log_loss", "confusion_matrix"]
    evaluator = Evaluator(names, task="multiclass", num_classes=3, from_logits=True, sync=True)
    for rows in np.array_split(np.split(np.arange(500), [10, 400])[rank], [1, 7, 3][rank]):
        y, logits, weight = (torch.tensor(x[rows]) for x in uneven_rows())
        evaluator.update(y, logits, sample_weight=weight if rank else None)
    return {key: np.asarray(value) for key, value in evaluator.compute().items()}


WITH_INTERVALS = ["roc_auc", "ks", "f1", "log_loss"]


@scenario
def intervals(rank):
    y, logits, _ = (x[rank::RANKS] for x in uneven_rows())
    evaluator = binary(WITH_INTERVALS, from_logits=True, confidence=0.95)
    evaluator.update(y == 1, logits[:, 0], groups=logits[:, 1] > 0)
    report = evaluator.report()
    return report.intervals, report.groups[True].intervals


@scenario
def outputs_unknown_to_an_empty_rank(rank):
    evaluator = Evaluator(["mse"], task="regression", sync=True)
    if rank:
        evaluator.update([[0.0, 0.0]], [[rank, 2.0 * rank]])
    return evaluator.compute()


@scenario
def bad_input_then_reset(rank):
    evaluator = binary()
    evaluator.update([0, 1], [0.2, np.nan if rank == 1 else 0.7])
    first = outcome(evaluator.compute)
    evaluator.reset()
    evaluator.update([0, 1], [0.2, 0.7])
    return first, evaluator.compute()


@scenario
def repeated_compute(rank):
    evaluator = binary(["accuracy"])
    evaluator.update([1], [1])
    results = [evaluator.compute(), evaluator.compute()]
    if rank == 2:
        evaluator.update([1], [0])
    return [result["accuracy"] for result in (*results, evaluator.compute())], evaluator.count


@scenario
def subgroup(rank):
    evaluator = binary(["accuracy"], sync=distributed.new_group([0, 2]))
    evaluator.update([1], [int(rank == 0)])
    return evaluator.compute()


@scenario
def unset_and_local(rank):
    unset, local = binary(["accuracy"], sync=None), binary(["accuracy"], sync=False)
    for evaluator in (unset, local):
        evaluator.update([1], [int(rank == 0)])
    return outcome(unset.compute), local.compute()


@scenario
def different_configurations(rank):
    evaluator = binary(["accuracy"], threshold=0.3 if rank == 2 else 0.5)
    evaluator.update([1], [0.4])
    return evaluator.compute()


@scenario
def groups_named_per_rank(rank):
    evaluator = binary(["group_auc"])
    names = [["won", "lost"], ["lost", "tied"], ["tied", "won"]][rank]
    labels, scores = [[1, 1], [0, 1], [0, 0]][rank], [[0.9, 0.1], [0.2, 0.5], [0.5, 0.8]][rank]
    evaluator.update(labels, scores, groups=names)
    return evaluator.compute()


@scenario
def padded_shards(rank):
    y_pred, results = torch.tensor([0, 1, 1, 1]), {"early": list(BUILT_BEFORE_THE_GROUP)}
    padded = DistributedSampler(y_pred, shuffle=False)
    ways = {"unpadded": (EvalSampler(y_pred), None), "masked": (padded, padding_mask(padded)), "naive": (padded, None)}
    for name, (sampler, mask) in ways.items():
        evaluator, mine = binary(["accuracy"]), y_pred[list(sampler)]
        evaluator.update(torch.ones_like(mine), mine, mask=mask)
        results[name] = evaluator.compute()["accuracy"]
    return results


def lightning_run(loaders, fit=False, devices=RANKS):
    evaluator = Evaluator(["roc_auc", "confusion_matrix"], task="binary", from_logits=True)
    callback, strategy = EvaluatorCallback(evaluator), "ddp" if devices > 1 else "auto"
    options = {"devices": devices, "strategy": strategy, "max_epochs": 2, "enable_checkpointing": False}
    trainer = lightning.Trainer(callbacks=[callback], **options, **modules.QUIET)
    if fit:
        trainer.fit(modules.Passing(evaluator), modules.loader(6), loaders)
    else:
        trainer.test(modules.Passing(evaluator), loaders, verbose=False)
    logged = {key: float(value) for key, value in trainer.callback_metrics.items()}
    return logged, {key: np.asarray(value) for key, value in callback.results.items()}


@scenario
def lightning_padded(rank):
    """The padding is inside a batch; a batch of its own; absent; and inside a batch of a wrapped sampler."""
    wrapped = modules.loader(17, 3, sampler=list(range(17))[::-1])
    return lightning_run([modules.loader(16, 0), modules.loader(13, 1), modules.loader(12, 2), wrapped], fit=True)


@scenario
def lightning_unpadded(rank):
    data = modules.scored(13)
    return lightning_run(DataLoader(data, batch_size=4, sampler=EvalSampler(data)))


class Backwards(BatchSampler):
    def __iter__(self):
        return reversed(list(super().__iter__()))


@scenario
def lightning_hidden_padding(rank):
    data = modules.scored(13)
    return lightning_run(DataLoader(data, batch_sampler=Backwards(range(13), 4, False)))


@scenario
def lightning_on_one_rank(rank):
    return lightning_run(modules.loader(13), devices=1) if rank == 0 else None


@scenario
def hugging_face(rank):
    results = []
    for batched in (False, True):
        function = compute_metrics(binary(["roc_auc", "confusion_matrix"], from_logits=True))
        trainer = modules.hugging_face_trainer(modules.classifier(), function, sys.argv[1], batch_eval_metrics=batched)
        results.append((trainer.accelerator.num_processes, trainer.evaluate(modules.sentences(29))))
    return results


def run(rank):
    results = {}
    for name, function in SCENARIOS.items():
        results[name] = outcome(function, rank)
        os.environ["WORLD_SIZE"] = str(RANKS)  # a Lightning trainer removes it
    distributed.barrier()
    distributed.destroy_process_group()
    results["after_the_group"] = outcome(empty_ranks, 0)
    return results


if __name__ == "__main__":
    from transformers import BertForSequenceClassification, Trainer  # noqa: F401

    run_ranks(run, RANKS)
