"""Two processes train, and then resume from the middle of the epoch. The argument is a folder for what they find."""

import multiprocessing
import os
import sys
from datetime import timedelta
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from gpueval import Evaluator
from gpueval.integrations.lightning import EvaluatorCallback
from tests.integrations.modules import QUIET, Failing, Resumable, Training, loader


def fail_and_resume(rank, folder):
    """The ranks cannot be asked for their rows after an exception, so the epoch's results are of the later rows."""

    def fit(model, resume=None):
        os.environ["WORLD_SIZE"] = "2"
        callbacks = [EvaluatorCallback("train_evaluator", train=True)]
        callbacks.append(ModelCheckpoint(folder / "failed", "{step}", save_on_exception=True))
        trainer = lightning.Trainer(devices=2, strategy="ddp", max_epochs=1, callbacks=callbacks, **QUIET)
        trainer.fit(model, Resumable(loader(40, sampler=range(rank, 40, 2))), ckpt_path=resume)
        return callbacks[0].results

    with pytest.raises(OSError, match="disk"):
        fit(Failing(2, after_update=True))
    with pytest.warns(UserWarning, match="without some of their earlier rows"):
        return fit(Training(), folder / "failed/step=2.ckpt")


def run(rank, folder):
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
    os.environ.update(GLOO_SOCKET_IFNAME="lo" if sys.platform == "linux" else "lo0")
    torch.distributed.init_process_group("gloo", (folder / "store").as_uri(), timedelta(seconds=60), 2, rank)
    found = []
    for resume in (None, folder / "step=3.ckpt"):
        os.environ["WORLD_SIZE"] = "2"  # A trainer removes it.
        callbacks = [EvaluatorCallback("train_evaluator", train=True, every=2), EvaluatorCallback("evaluator")]
        callbacks.append(ModelCheckpoint(folder, "{step}", every_n_train_steps=3, save_top_k=-1))
        trainer = lightning.Trainer(devices=2, strategy="ddp", max_epochs=1, callbacks=callbacks, **QUIET)
        trainer.fit(Training(), Resumable(loader(40, sampler=range(rank, 40, 2))), loader(13), ckpt_path=resume)
        found.append({key: float(value) for key, value in trainer.callback_metrics.items()})
    found.append(fail_and_resume(rank, folder))
    latest = Evaluator(["accuracy", "roc_curve"], task="binary", window=2, means=["loss"], sync=True)
    for step in range(3 - rank):
        latest.update([0, 1], [0.25, 0.375 * step], means={"loss": 10 * rank + step})
    torch.save([*found, latest.compute(flat=True), latest.compute()["roc_curve"][1].tolist()], folder / f"{rank}.pt")
    torch.distributed.barrier()


if __name__ == "__main__":
    processes = [
        multiprocessing.get_context("fork").Process(target=run, args=(rank, Path(sys.argv[1]))) for rank in (0, 1)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join(80)
        process.kill()
    sys.exit(any(process.exitcode != 0 for process in processes))
