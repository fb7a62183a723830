import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics as sk

from gpueval import Evaluator

pytest.importorskip("lightning")

import lightning
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DistributedSampler

from gpueval.integrations.lightning import EvaluatorCallback
from tests.integrations.modules import QUIET, Failing, Passing, Recording, Resumable, Training, loader, scored


def auc(n, seed=0):
    return pytest.approx(sk.roc_auc_score(*scored(n, seed).tensors[::-1]), rel=1e-6)


def parts(metrics=("roc_auc",), others=(), **options):
    evaluator = Evaluator(metrics, task="binary", from_logits=True)
    callback = EvaluatorCallback(evaluator)
    trainer = lightning.Trainer(callbacks=[*others, callback], enable_checkpointing=bool(others), **options, **QUIET)
    return evaluator, callback, trainer


def test_checkpoints_and_early_stopping_monitor_the_auc(tmp_path):
    checkpoint = ModelCheckpoint(tmp_path, monitor="val_roc_auc", mode="max")
    stopping = EarlyStopping("val_roc_auc", mode="max", patience=2)
    evaluator, _, trainer = parts(others=[checkpoint, stopping], max_epochs=9)
    trainer.fit(Passing(evaluator, signs=[-1, 1, 0, -1, 1]), loader(4), loader(30))
    assert "epoch=1" in checkpoint.best_model_path
    assert float(checkpoint.best_model_score) == auc(30)
    assert stopping.stopped_epoch == 3


def test_neither_the_sanity_check_nor_earlier_epochs_leak_in():
    counts = []

    class Counting(Passing):
        def on_validation_epoch_end(self):
            counts.append((self.evaluator.count, "val_roc_auc" in callback.results))

    evaluator, callback, trainer = parts(["roc_auc", "confusion_matrix"], max_epochs=2)
    evaluator.update([1], [0.0])
    trainer.fit(Counting(evaluator), loader(4), loader(30))
    assert counts == [(8, False), (30, True), (30, True)]
    logits, y = scored(30).tensors
    expected = sk.confusion_matrix(y, logits >= 0)
    np.testing.assert_array_equal(callback.results["val_confusion_matrix"], expected)
    assert trainer.callback_metrics["val_confusion_matrix_0_1"] == expected[0, 1]
    assert (evaluator.count, evaluator.sync) == (0, None)


@pytest.mark.parametrize(("loop", "prefix"), [("validate", "val"), ("test", "test")])
def test_several_loaders_are_kept_apart(loop, prefix):
    evaluator, _, trainer = parts()
    results = getattr(trainer, loop)(Passing(evaluator), [loader(30), loader(9, 1)], verbose=False)
    assert results[0] == {f"{prefix}_roc_auc/dataloader_idx_{i}": auc(n, i) for i, n in enumerate([30, 9])}


def test_an_evaluator_may_serve_one_loader_only():
    class Second(Passing):
        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            if dataloader_idx == 1:
                super().validation_step(batch, batch_idx)

    evaluator, callback, trainer = parts()
    trainer.validate(Second(evaluator), [loader(8), loader(9, 1), loader(8)], verbose=False)
    assert callback.results == {"val_roc_auc/dataloader_idx_1": auc(9, 1)}
    with pytest.warns(UserWarning, match="call its update"):
        trainer.validate(Second(evaluator), loader(8), verbose=False)


def test_loaders_that_run_together_give_one_result():
    class Both(Passing):
        def validation_step(self, batch, batch_idx):
            super().validation_step(batch["a"], batch_idx)

    evaluator, callback, trainer = parts()
    trainer.validate(Both(evaluator), CombinedLoader({"a": loader(8), "b": loader(8, 1)}, "min_size"), verbose=False)
    assert callback.results == {"val_roc_auc": auc(8)}


def test_padding_is_cut_from_every_argument_or_refused():
    class Tokens(Passing):
        flatten = False

        def validation_step(self, batch, batch_idx):
            logits, y = (x[:, None].expand(-1, 2) for x in batch)
            logits, y = (logits.flatten(), y.flatten()) if self.flatten else (logits, y)
            self.evaluator.update(y_true=y, y_pred=logits, sample_weight=[3.0] * len(y), mask=y >= 0)

    evaluator, callback, trainer = parts(["confusion_matrix"])
    model, shard = Tokens(evaluator), loader(11, sampler=DistributedSampler(range(11), 2, 1))
    trainer.validate(model, shard, verbose=False)
    assert callback.results["val_confusion_matrix"].sum() == 5 * 2 * 3
    model.flatten = True
    with pytest.raises(ValueError, match="first axis"):
        trainer.validate(model, shard, verbose=False)
    evaluator.update([0, 1], [0.0, 1.0])
    assert evaluator.count == 2


def test_padding_is_cut_from_groups_and_means_and_no_method_is_replaced():
    class WithMeans(Passing):
        def validation_step(self, batch, batch_idx):
            assert "update" not in vars(self.evaluator)
            self.evaluator.update(batch[1], batch[0], groups={"g": batch[1]}, means={"logit": batch[0]})

    for n in (9, 11):  # The repeat is a batch of its own, and then it is not.
        model, callback = WithMeans(binary(["accuracy"], means=["logit"])), EvaluatorCallback("evaluator")
        trainer_with(callback).validate(
            model, loader(n, sampler=DistributedSampler(range(n), 2, 1, False)), verbose=False
        )
        assert callback.results["val_logit"] == pytest.approx(float(scored(n).tensors[0][1::2].mean()))


def binary(metrics=("roc_auc",), **options):
    return Evaluator(metrics, task="binary", from_logits=True, **options)


def trainer_with(*callbacks, **options):
    saves = any(isinstance(callback, ModelCheckpoint) for callback in callbacks)
    return lightning.Trainer(callbacks=list(callbacks), enable_checkpointing=saves, **QUIET | options)


@pytest.mark.parametrize("by_name", [True, False])
def test_a_reloaded_module_is_tested_with_its_own_evaluator(tmp_path, by_name):
    model = Training()
    trainer = trainer_with(EvaluatorCallback("evaluator" if by_name else model.evaluator), max_epochs=1)
    trainer.fit(model, loader(4), loader(8))
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    reloaded = Training.load_from_checkpoint(tmp_path / "model.ckpt")
    assert trainer.test(reloaded, loader(30), verbose=False) == [{"test_roc_auc": auc(30)}]


def test_a_compiled_module_is_validated():
    model = torch.compile(Passing(binary()), backend="aot_eager")
    results = trainer_with(EvaluatorCallback("evaluator")).validate(model, loader(30), verbose=False)
    assert results == [{"val_roc_auc": auc(30)}]


def test_two_evaluators_with_one_key_need_a_prefix():
    opposite = binary(["roc_auc", "roc_curve"])

    class Both(Passing):
        def validation_step(self, batch, batch_idx):
            super().validation_step(batch, batch_idx)
            opposite.update(batch[1], -batch[0])

    def validate(prefix):
        callbacks = EvaluatorCallback("evaluator"), EvaluatorCallback(opposite, prefix=prefix)
        return trainer_with(*callbacks).validate(Both(binary()), loader(30), verbose=False)[0], callbacks[1].results

    with pytest.raises(ValueError, match=r"both log .*val_roc_auc.*prefix"):
        validate("")
    logged, results = validate("ema_")
    assert logged == {"val_roc_auc": auc(30), "val_ema_roc_auc": pytest.approx(1 - logged["val_roc_auc"])}
    assert len(results["val_ema_roc_curve"]) == 3


def test_callbacks_that_cannot_work_are_refused():
    for callbacks, evaluator, message in [
        ([EvaluatorCallback("signs")], binary(), "no gpueval.Evaluator in an attribute named 'signs'"),
        ([EvaluatorCallback("evaluator")], binary(window=2), "window"),
        ([EvaluatorCallback("evaluator"), EvaluatorCallback("evaluator", train=True)], binary(), "of its own"),
    ]:
        with pytest.raises(ValueError, match=message):
            trainer_with(*callbacks, max_epochs=1).fit(Passing(evaluator), loader(4), loader(4))
        assert evaluator.sync is None
    with pytest.raises(ValueError, match="train=True"):
        EvaluatorCallback("evaluator", every=5)


def trained(rows):
    """The training metrics of these rows of the 40."""
    logits, y = (x[rows] for x in scored(40).tensors)
    return pytest.approx({"train_roc_auc": sk.roc_auc_score(y, logits), "train_loss": float(logits.mean())}, rel=1e-5)


def fit(folder=None, resume=None, *, window=None, saving=None, model=Training, **options):
    """The training metrics that reach a logger, with their steps. An epoch has ten batches of four rows."""
    callbacks = [EvaluatorCallback("train_evaluator", train=True, every=4), EvaluatorCallback("evaluator")]
    callbacks += [ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving or {})] if folder else []
    trainer = trainer_with(*callbacks, logger=(logger := Recording()), log_every_n_steps=1, max_epochs=2, **options)
    trainer.fit(model(window), Resumable(loader(40)), loader(8), ckpt_path=resume)
    rows = [(step, {key: x for key, x in row.items() if key.startswith("train_")}) for step, row in logger.rows]
    return [(step, row) for step, row in rows if row]


@pytest.mark.parametrize("options", [{}, {"val_check_interval": 3}])
def test_training_metrics_are_logged_by_step_and_by_epoch(options):
    batches = {3: 4, 7: 8, 9: 10, 11: 2, 15: 6, 19: 10}
    assert fit(**options) == [(step, trained(slice(4 * batches[step]))) for step in [*batches, 19]]


def test_steps_are_those_of_the_optimizer():
    assert fit(accumulate_grad_batches=2)[0] == (3, trained(slice(32)))


def test_a_window_runs_on_across_epochs():
    assert dict(fit(window=3))[11] == trained([*range(36, 40), *range(8)])


@pytest.mark.parametrize("window", [None, 7])
@pytest.mark.parametrize(
    ("saving", "step"), [({"every_n_train_steps": 5}, 5), ({"every_n_train_steps": 5}, 10), ({}, 10)], ids=str
)
def test_a_resumed_run_logs_what_an_unbroken_one_does(tmp_path, window, saving, step):
    unbroken = fit(tmp_path, window=window, saving=saving)
    checkpoint = torch.load(path := tmp_path / f"step={step}.ckpt")
    assert ("gpueval" in checkpoint) == bool(saving or window)
    resumed = [row for _, row in fit(resume=path, window=window)]
    assert len(resumed) >= (6 if step == 5 else 4)
    assert resumed == [pytest.approx(row) for _, row in unbroken[-len(resumed) :]]


@pytest.mark.parametrize("after_update", [False, True])
def test_a_checkpoint_saved_on_an_exception_counts_no_batch_twice(tmp_path, after_update):
    """The loader has moved past the batch that failed, so its rows count once if they were given, and else never."""
    with pytest.raises(OSError, match="disk"):
        fit(tmp_path, saving={"save_on_exception": True}, model=lambda window: Failing(6, after_update))
    callback = EvaluatorCallback("train_evaluator", train=True)
    trainer_with(callback, max_epochs=1).fit(Training(), Resumable(loader(40)), ckpt_path=tmp_path / "step=6.ckpt")
    assert callback.results == trained([*range(28 if after_update else 24), *range(28, 40)])


def test_two_processes_train_and_resume(tmp_path):
    command = [sys.executable, "-m", "tests.integrations.lightning_job", str(tmp_path)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    for rank in (0, 1):
        unbroken, resumed, after_failure, of_both_windows, tpr = torch.load(tmp_path / f"{rank}.pt")
        assert of_both_windows == {"accuracy": 5 / 8, "loss": (1 + 2 + 10 + 11) / 4}
        assert after_failure == trained(slice(24, 40))
        assert tpr == [0, 0.25, 0.75, 0.75, 1]
        for results in (unbroken, resumed):
            assert results.pop("val_roc_auc") == auc(13)
            assert results == trained(slice(40))
    # One process takes over both ranks' rows, which are the first 24, and then has the last 28 to itself.
    callback = EvaluatorCallback("train_evaluator", train=True)
    trainer = trainer_with(callback, max_epochs=1)
    trainer.fit(Training(), Resumable(loader(40)), ckpt_path=tmp_path / "step=3.ckpt")
    assert callback.results == trained([*range(24), *range(12, 40)])
