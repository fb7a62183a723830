import numpy as np
import pytest
from sklearn import metrics as sk

from gpueval import Evaluator

pytest.importorskip("lightning")

import lightning
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DistributedSampler

from gpueval.integrations.lightning import EvaluatorCallback
from tests.integrations.modules import QUIET, Passing, loader, scored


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
