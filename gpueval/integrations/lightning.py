"""An `Evaluator` in Lightning's validation and test loops."""

from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gpueval.checks import warn
from gpueval.evaluator import Evaluator
from gpueval.evaluator.evaluator import NoRows
from gpueval.evaluator.flat import flattened as scalars
from gpueval.integrations.extras import installed

with installed("lightning>=2.5.6"):
    from lightning.fabric.utilities.distributed import DistributedSamplerWrapper
    from lightning.pytorch import Callback, LightningModule, Trainer
    from torch.utils.data import BatchSampler, DistributedSampler

from gpueval.integrations.torch import padding_mask

__all__ = ["EvaluatorCallback"]

_LOADER = "/dataloader_idx_"
_PAD_AT_THE_END = (DistributedSampler.__iter__, DistributedSamplerWrapper.__iter__)
_ADVICE = "Give the loader sampler=gpueval.integrations.torch.EvalSampler(dataset), which does not pad."


class _Padded(NamedTuple):
    """The batch whose last sample is a repeat. A rank never has more than one such sample."""

    batch_idx: int
    samples: int


def _padded_batch(loader: Any, in_sequence: bool) -> _Padded | None:
    batches: Any = getattr(loader, "batch_sampler", None)
    candidates = (batches, getattr(batches, "sampler", None), getattr(loader, "sampler", None))
    sampler = next((each for each in candidates if isinstance(each, DistributedSampler)), None)
    if sampler is None or sampler.total_size <= len(sampler.dataset):
        return None
    plain_batches = batches is None or (type(batches).__iter__ is BatchSampler.__iter__ and batches.sampler is sampler)
    in_order = in_sequence and getattr(loader, "in_order", True)
    if not (plain_batches and in_order and type(sampler).__iter__ in _PAD_AT_THE_END):
        raise ValueError(f"A DistributedSampler repeats rows, and this loader hides which. {_ADVICE}")
    if padding_mask(sampler).all():
        return None
    batch_idx, before = divmod(len(sampler) - 1, 1 if batches is None else batches.batch_size)
    return _Padded(batch_idx, before + 1)


def _update_but_last(evaluator: Evaluator, samples: int, y_true: Any, y_pred: Any, **optional: Any) -> None:
    if samples == 1:
        return
    if len(y_true) != samples:
        raise ValueError(
            f"The last of this batch's {samples} samples is padding, but y_true has {len(y_true)} rows. "
            f"Keep the batch as the first axis. Or: {_ADVICE}"
        )
    optional = {name: None if values is None else values[:-1] for name, values in optional.items()}
    type(evaluator).update(evaluator, y_true[:-1], y_pred[:-1], **optional)


class EvaluatorCallback(Callback):
    """Resets, synchronises and logs an evaluator that `validation_step` or `test_step` updates.

    Results are logged as `val_<key>` or `test_<key>`, followed by `/dataloader_idx_<i>` where there are several
    loaders, in time for `ModelCheckpoint`, `EarlyStopping` and schedulers. The sanity check is not counted, nor are
    the rows that a `DistributedSampler` repeats. If `sync` is unset, the trainer's ranks are combined.

    Args:
        evaluator: The evaluator that the steps update.
        prog_bar: Whether the results also show in the progress bar.

    Attributes:
        results: The latest loop's results under their logged names, with full precision and whole arrays.

    Examples:
        >>> evaluator = Evaluator(["roc_auc"], task="binary", from_logits=True)
        >>> callback = EvaluatorCallback(evaluator)  # for Trainer(callbacks=[callback])
        >>> callback.results
        {}
    """

    def __init__(self, evaluator: Evaluator, *, prog_bar: bool = False) -> None:
        if not isinstance(evaluator, Evaluator):
            raise ValueError(f"evaluator must be a gpueval.Evaluator; got {type(evaluator).__name__}.")
        self.evaluator, self.prog_bar, self._sync = evaluator, prog_bar, evaluator.sync
        self.results: dict[str, Any] = {}
        self._padded: list[_Padded | None] = []  # for each loader
        self._finished = 0  # how many loaders

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        loop = trainer._active_loop  # nothing public says whether the loaders run one after another
        padded = [_padded_batch(loader, loop._is_sequential) for loader in loop._combined_loader.flattened]
        self._padded, self._finished, self.results = padded if loop._is_sequential else [None], 0, {}
        self.evaluator.reset()
        if self._sync is None:  # a one-device trainer may be testing on a single rank of a larger job
            self.evaluator.sync = trainer.world_size > 1

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self._finish_loaders(trainer, dataloader_idx)
        if (padded := self._padded[dataloader_idx]) and padded.batch_idx == batch_idx:
            # The step calls `update` itself, so for this one batch the method is shadowed on the instance.
            vars(self.evaluator)["update"] = partial(_update_but_last, self.evaluator, padded.samples)

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        vars(self.evaluator).pop("update", None)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._finish_loaders(trainer, len(self._padded))
        if not (self.results or trainer.sanity_checking):
            warn("Nothing is logged, because no step gave the evaluator any rows: call its update.", UserWarning)
        # Every rank holds the same value, so their maximum changes nothing; it stops Lightning's advice to synchronise.
        log = partial(pl_module.log, prog_bar=self.prog_bar, sync_dist=self.evaluator.sync is True, reduce_fx="max")
        for name, result in self.results.items():
            key, mark, loader = name.partition(_LOADER)
            for scalar_key, value in scalars({key: result}).items():
                log(scalar_key + mark + loader, value, add_dataloader_idx=False)

    def on_validation_end(self, *args: Any) -> None:
        self.on_validation_batch_end()
        self.evaluator.reset()
        self.evaluator.sync = self._sync

    on_test_start, on_test_batch_start = on_validation_start, on_validation_batch_start
    on_test_batch_end, on_test_epoch_end = on_validation_batch_end, on_validation_epoch_end
    on_test_end = on_exception = on_validation_end

    def _finish_loaders(self, trainer: Trainer, stop: int) -> None:
        """Compute the loaders before `stop`, also those that gave this rank no batch: the other ranks will."""
        for index in range(self._finished, stop):
            if not trainer.sanity_checking:
                suffix = f"{_LOADER}{index}" if len(self._padded) > 1 else ""
                with suppress(NoRows):  # on any rank: this evaluator is for another loader
                    results = self.evaluator.compute(prefix="test_" if trainer.testing else "val_")
                    self.results |= {key + suffix: value for key, value in results.items()}
            self._finished = index + 1
            if self._finished < len(self._padded):  # the last one's rows stay, for the module's own epoch-end hook
                self.evaluator.reset()
