"""An `Evaluator` in Lightning's training, validation and test loops."""

from contextlib import suppress
from operator import attrgetter
from typing import Any

from gpueval.checks import listed, require_count, warn
from gpueval.compiling import never_compile
from gpueval.evaluator import Evaluator
from gpueval.evaluator.evaluator import NoRows
from gpueval.evaluator.flat import for_logging
from gpueval.integrations.extras import installed

with installed("lightning>=2.5.6"):
    from lightning.pytorch import Callback, LightningModule, Trainer
    from torch import distributed

    from gpueval.integrations.padding import Padded, padded_batch

__all__ = ["EvaluatorCallback"]

_NOTHING_LOGGED = "Nothing is logged, because no step gave the evaluator any rows: call its update."


class EvaluatorCallback(Callback):
    """Resets, synchronises and logs an evaluator that the module's steps update.

    Results are logged as `val_<key>` or `test_<key>`, followed by `/dataloader_idx_<i>` where there are several
    loaders, in time for `ModelCheckpoint`, `EarlyStopping` and schedulers. The sanity check is not counted, nor are
    the rows that a `DistributedSampler` repeats. If `sync` is unset, the trainer's ranks are combined.

    Args:
        evaluator: The name of the module's attribute that holds the evaluator, which is looked up as each loop starts;
            or the evaluator itself.
        train: Whether `training_step` updates it instead. Results are then logged as `train_<key>` after each epoch,
            and a checkpoint holds the rows of the epoch so far.
        every: With `train`, also log the epoch so far, or the evaluator's window, every this many optimizer steps.
        prefix: What to put before each key, as "ema_" in `val_ema_accuracy`.
        prog_bar: Whether the results also show in the progress bar.

    Attributes:
        results: The latest results under their logged names, with full precision, whole arrays and curves.

    Examples:
        >>> callback = EvaluatorCallback("train_evaluator", train=True, every=50)  # for Trainer(callbacks=[callback])
        >>> callback.results
        {}
    """

    evaluator: Evaluator  # once a loop has started, if it was given by name

    def __init__(
        self,
        evaluator: Evaluator | str,
        *,
        train: bool = False,
        every: int | None = None,
        prefix: str = "",
        prog_bar: bool = False,
    ) -> None:
        if not isinstance(evaluator, (Evaluator, str)):
            raise ValueError(f"evaluator must be an Evaluator or an attribute's name; got {type(evaluator).__name__}.")
        if every is not None and not train:
            raise ValueError("every counts training steps, so it needs train=True.")
        if isinstance(evaluator, Evaluator):
            self.evaluator = evaluator
        self.train, self.prefix, self.prog_bar = bool(train), prefix, prog_bar
        self.every = None if every is None else require_count("every", every, 1)
        self.results: dict[str, Any] = {}
        self._given, self._attribute = evaluator, evaluator if isinstance(evaluator, str) else None
        self._running = self._set_sync = False
        self._scalars: dict[str, float] = {}  # what this loop has logged, or is about to
        self._padded: list[Padded | None] = []  # for each evaluation loader
        self._finished = 0  # how many of those
        self._epoch: int | None = None  # the unfinished training epoch whose rows the evaluator holds
        self._steps = 0  # before the training batch under way
        self._saved: dict[str, Any] | None = None  # from a checkpoint, until training starts
        self._failed = False

    # Every loop

    def _find(self, module: LightningModule) -> Evaluator:
        """An evaluator that was given is followed by its attribute, so that a reloaded module's own is used."""
        found = None
        if isinstance(self._given, Evaluator):
            for path, part in module.named_modules():
                for name in (name for name, value in vars(part).items() if value is self._given):
                    self._attribute = f"{path}.{name}".lstrip(".")
                    return self._given
        with suppress(AttributeError):
            found = self._attribute and attrgetter(self._attribute)(module)
        if isinstance(found := found if isinstance(found, Evaluator) else self._given, Evaluator):
            return found
        raise ValueError(f"{type(module).__name__} has no gpueval.Evaluator in an attribute named {found!r}.")

    def _others(self, trainer: Trainer) -> list["EvaluatorCallback"]:
        """The trainer's other callbacks of this kind whose loops are under way."""
        callbacks = trainer.callbacks
        return [
            each for each in callbacks if isinstance(each, EvaluatorCallback) and each._running and each is not self
        ]

    def _start(self, trainer: Trainer, module: LightningModule) -> None:
        evaluator = self._find(module)
        if any(other.evaluator is evaluator for other in self._others(trainer)):
            raise ValueError("Two EvaluatorCallbacks would reset one evaluator. Give each an evaluator of its own.")
        if evaluator.window and not self.train:
            raise ValueError("A window would score only the last batches of a validation. It is for train=True.")
        self.evaluator, self.results, self._scalars, self._running = evaluator, {}, {}, True
        evaluator.reset()
        if evaluator.sync is None:  # A one-device trainer may be testing on a single rank of a larger job.
            evaluator.sync, self._set_sync = trainer.world_size > 1, True

    def _stop(self) -> None:
        if self._set_sync:
            self.evaluator.sync = None
        self._running = self._set_sync = False

    def _compute(self, stage: str, suffix: str = "") -> None:
        with suppress(NoRows):  # on any rank
            results, prefix = self.evaluator.compute(), f"{stage}_{self.prefix}"
            self.results |= {prefix + key + suffix: value for key, value in results.items()}
            self._scalars |= {prefix + key + suffix: x for key, x in for_logging(self.evaluator, results).items()}

    def _log(self, trainer: Trainer, module: LightningModule, **options: Any) -> None:
        for other in self._others(trainer):
            if shared := sorted(self._scalars.keys() & other._scalars.keys()):
                raise ValueError(f"Two EvaluatorCallbacks both log {listed(shared)}. Give one of them a prefix.")
        # Every rank holds the same value, so their maximum changes nothing; it stops Lightning's advice to synchronise.
        options = {"sync_dist": self.evaluator.sync is True, "reduce_fx": "max", "prog_bar": self.prog_bar} | options
        for name, value in self._scalars.items():
            module.log(name, value, add_dataloader_idx=False, **options)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self.on_validation_end()
        self._stop()  # Training rows stay, for a checkpoint that is saved now.
        self._failed = True

    # Validation and testing

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.train:
            loop = trainer._active_loop  # Nothing public says whether the loaders run one after another.
            padded = [padded_batch(loader, loop._is_sequential) for loader in loop._combined_loader.flattened]
            self._padded, self._finished = padded if loop._is_sequential else [None], 0
            self._start(trainer, pl_module)

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if not self.train:
            self._finish_loaders(trainer, dataloader_idx)
            if (padded := self._padded[dataloader_idx]) and padded.batch_idx == batch_idx:
                self.evaluator._trim = padded.without_repeat

    def on_validation_batch_end(self, *args: Any, **kwargs: Any) -> None:
        if not self.train:
            self.evaluator._trim = None

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.train:
            self._finish_loaders(trainer, len(self._padded))
            if not (self.results or trainer.sanity_checking):
                warn(_NOTHING_LOGGED, UserWarning)
            self._log(trainer, pl_module)

    def on_validation_end(self, *args: Any) -> None:
        if self._running and not self.train:
            self.on_validation_batch_end()
            self.evaluator.reset()
            self._stop()

    on_test_start, on_test_batch_start = on_validation_start, on_validation_batch_start
    on_test_batch_end, on_test_epoch_end = on_validation_batch_end, on_validation_epoch_end
    on_test_end = on_validation_end

    def _finish_loaders(self, trainer: Trainer, stop: int) -> None:
        """Compute the loaders before `stop`, also those that gave this rank no batch: the other ranks will."""
        for index in range(self._finished, stop):
            if not trainer.sanity_checking:
                suffix = f"/dataloader_idx_{index}" if len(self._padded) > 1 else ""
                self._compute("test" if trainer.testing else "val", suffix)
            self._finished = index + 1
            if self._finished < len(self._padded):  # The last one's rows stay, for the module's own epoch-end hook.
                self.evaluator.reset()

    # Training

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.train:
            self._start(trainer, pl_module)
            saved, self._saved, self._epoch, self._failed = self._saved, None, None, False
            if saved:
                self._restore(saved["states"][trainer.global_rank :: trainer.world_size])
                self._epoch = saved["epoch"]

    def on_train_batch_start(self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int) -> None:
        if self.train:
            # A resumed run may begin an epoch without `on_train_epoch_start`. A window runs on across epochs.
            if trainer.current_epoch != self._epoch and not self.evaluator.window:
                self.evaluator.reset()
            self._epoch, self._steps = trainer.current_epoch, trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        if self.every and trainer.global_step // self.every > self._steps // self.every:
            self.results, self._scalars = {}, {}
            self._compute("train")
            self._log(trainer, pl_module, logger=False, sync_dist=False, on_step=True, on_epoch=False)
            # Through `log`, loggers would get these only every `log_every_n_steps`, and again when they are stale.
            step = trainer.fit_loop.epoch_loop._batches_that_stepped  # the step that Lightning's own rows have
            for logger in trainer.loggers:
                logger.log_metrics({**self._scalars, "epoch": trainer.current_epoch}, step)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.train and self._epoch is not None:
            self.results, self._scalars, self._epoch = {}, {}, None
            self._compute("train")
            if not self.results:
                warn(_NOTHING_LOGGED, UserWarning)
            self._log(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.train:
            self._stop()

    # Checkpoints

    def _checkpoint_key(self, module: LightningModule) -> str:
        evaluator = self._find(module)
        return " ".join(self.prefix + key for key in sorted([*evaluator.metrics, *evaluator.means]))

    def on_save_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Every rank calls this, but only the first writes the file, so that one needs the others' rows."""
        if self._epoch is None and not (self.train and self._running and self.evaluator.window):
            return
        try:
            state: dict[str, Any] | str = self.evaluator.state_dict()
        except (ValueError, RuntimeError) as error:  # The model must be saved all the same.
            state = str(error)
        states = [state] * trainer.world_size
        if trainer.world_size > 1 and self._failed:  # The other ranks may never come.
            states = ["The checkpoint was saved after an exception."] * trainer.world_size
        elif trainer.world_size > 1:
            distributed.all_gather_object(states, state)
        saved = {"epoch": self._epoch, "states": states}
        checkpoint.setdefault("gpueval", {})[self._checkpoint_key(pl_module)] = saved

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        if self.train and trainer.state.fn == "fit":
            self._saved = checkpoint.get("gpueval", {}).get(self._checkpoint_key(pl_module))

    def _restore(self, states: list[dict[str, Any] | str]) -> None:
        """Load this rank's share of the saved states, of which it has several if the job now has fewer ranks."""
        for place, state in enumerate(states):
            if isinstance(state, str) or (place and self.evaluator.window):
                reason = state if isinstance(state, str) else "The windows of several ranks cannot be merged."
                warn(f"The training metrics resume without some of their earlier rows. {reason}", UserWarning)
            elif place:
                (other := self.evaluator._like()).load_state_dict(state)
                self.evaluator.merge(other)
            else:
                self.evaluator.load_state_dict(state)


never_compile(EvaluatorCallback)
