"""The `Evaluator`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpueval.backends import locate
from gpueval.checks import require_count, require_number, require_option
from gpueval.evaluator import state as stored
from gpueval.evaluator.sync import gathered, world_size
from gpueval.inputs.batches import read_batch
from gpueval.inputs.group_book import GroupBook
from gpueval.inputs.task import TASKS, Task
from gpueval.metrics.calling import presented
from gpueval.metrics.naming import resolve_all
from gpueval.metrics.panel import Panel
from gpueval.summaries.accumulation import Accumulation

if TYPE_CHECKING:
    from gpueval.report import Report


class NoRows(ValueError):
    """No rank has a row to evaluate."""


class Evaluator:
    """Metrics over many batches, equal to those of all the rows at once.

    Args:
        metrics: A list of names or `gpueval.metric(...)`, or a mapping from result key to one.
        task: "binary", "multiclass", "multilabel" or "regression". Labels are codes 0..k-1.
        num_classes: The number of classes, or of labels for "multilabel".
        from_logits: Whether float predictions are logits rather than probabilities. This is never guessed.
        threshold: The probability from which a binary or multilabel score is positive, also with logits.
        ignore_index: A value of `y_true` that marks rows, or multilabel cells, to leave out.
        class_axis: The axis of the classes in scores with more than two: 1 for segmentation, -1 for tokens.
        bins: Rank on a grid of this many bins, in fixed memory. Each ranking result `key` then comes with
            `key_error`, a guaranteed bound on its distance from the exact value.
        capacity: The most rows that exact ranking, or groups, may keep. Their room is then allocated once.
        sync: True, or a process group, makes `compute` a collective over `torch.distributed`; False keeps it local.

    Examples:
        >>> evaluator = Evaluator(["roc_auc", "accuracy"], task="binary", from_logits=True)
        >>> evaluator.update([0, 1], [-2.0, -0.5])
        >>> evaluator.update([0, 1], [0.5, 2.0])
        >>> evaluator.compute()
        {'roc_auc': 0.75, 'accuracy': 0.5}
    """

    def __init__(
        self,
        metrics: Any,
        *,
        task: str,
        num_classes: int | None = None,
        from_logits: bool = False,
        threshold: float = 0.5,
        ignore_index: int | None = None,
        class_axis: int | None = None,
        bins: int | None = None,
        capacity: int | None = None,
        sync: Any = None,
    ) -> None:
        require_option("task", task, TASKS)
        if task in ("multiclass", "multilabel") or num_classes is not None:
            num_classes = require_count("num_classes", num_classes, 2 if task == "multiclass" else 1)
        if task == "binary" and num_classes not in (None, 2):
            raise ValueError(f"A binary task has two classes, but num_classes={num_classes}.")
        self.metrics = resolve_all(metrics)
        if any(metric.pos_label not in (None, 1) for metric in self.metrics.values()):
            raise ValueError(
                "An Evaluator's labels are codes, and its positive class is 1: pos_label cannot change that."
            )
        self.task, self.num_classes, self.from_logits = task, 2 if task == "binary" else num_classes, bool(from_logits)
        self.threshold, self.sync = require_number("threshold", threshold, 0, 1), sync
        self.ignore_index = None if ignore_index is None else require_count("ignore_index", ignore_index, -(2**53))
        self.class_axis = None if class_axis is None else require_count("class_axis", class_axis, -64)
        self.bins = None if bins is None else require_count("bins", bins, 2)
        self.capacity = None if capacity is None else require_count("capacity", capacity)
        weights = [metric.options.get("multioutput", "") for metric in self.metrics.values()]
        self._start(self.num_classes or max(1 if isinstance(each, str) else len(each) for each in weights))

    def _start(self, width: int) -> None:
        """Begin empty, with this many classes, labels or outputs."""
        ignore = self.ignore_index
        has_cells = self.task == "multilabel" or (self.task == "regression" and width > 1)
        task = Task(self.task, width, self.from_logits, self.threshold, ignored_cell=ignore if has_cells else None)
        self._panel = panel = Panel(self.metrics, task, range(width), bins=self.bins)
        ignored = ignore if self.task == "multiclass" and ignore in range(width) else None
        self._rows = Accumulation(panel.plan, bins=self.bins, capacity=self.capacity, ignored=ignored)
        self._groups, self._pending = GroupBook(), ""

    def _blank(self, width: int) -> Self:
        """An empty evaluator like this one. A regression may have another width, unless it was declared."""
        blank = object.__new__(type(self))
        blank.__dict__.update(self.__dict__)
        blank._start(width)
        return blank

    def _with_width(self, width: int) -> Self:
        """This evaluator; or an empty one, if this is a regression that has yet to learn how many outputs it has."""
        known = self._panel.task.width
        if width == known:
            return self
        if self.num_classes is not None:
            raise ValueError(f"y_pred has {width} columns along its class axis, but num_classes={known}.")
        if self._rows.grouped is not None:
            raise ValueError(
                f"These rows have {width} outputs, but earlier ones had {known}. For one output, flatten them."
            )
        blank = self._blank(width)
        blank._pending = self._pending
        return blank

    def update(
        self, y_true: Any, y_pred: Any, *, sample_weight: Any = None, mask: Any = None, groups: Any = None
    ) -> None:
        """Add a batch. Integer or boolean `y_pred` is labels, and float is scores. A failure changes nothing.

        `sample_weight`, `mask` (true to keep) and `groups` may cover the leading axes alone. Bad values are raised
        here on a CPU, and by `compute` on a GPU or when it synchronises.
        """
        with locate(y_pred, y_true, sample_weight, mask, groups) as backend:
            rows, hard = read_batch(
                backend,
                self.task,
                y_true,
                y_pred,
                sample_weight=sample_weight,
                mask=mask,
                group=None if groups is None else self._groups.ids(backend, groups),
                class_axis=self.class_axis,
                ignore=self.ignore_index,
            )
            if rows is None:
                return
            if hard and self._panel.needs_scores:
                raise ValueError(f"{self._panel.needs_scores[0]} needs float scores, but an integer y_pred is labels.")
            if groups is None and self._panel.needs_groups:
                raise ValueError("group_auc needs groups with every batch.")
            has_width = rows.y_pred.ndim > rows.axes or self.task == "regression"
            target = self._with_width(rows.width) if has_width else self
            try:
                target._rows.add(backend, rows, hard)
            except ValueError as error:
                if self.sync is None or world_size(self.sync) == 1:
                    raise
                self._pending = self._pending or str(error)  # raising on this rank alone would leave the others waiting
            else:
                self._panel, self._rows = target._panel, target._rows

    def _of_all_ranks(self) -> Self:
        """This evaluator; or, in a job of several processes, a new one that holds every rank's rows."""
        combined = self
        if world_size(self.sync) > 1:
            combined = self._blank(self._panel.task.width)
            for state in gathered(self.sync, self.state_dict):
                combined._absorb(state)
            combined._rows.sort_on(self._rows.backend)
        if not combined.count:
            raise NoRows("There are no rows to evaluate: update was not called, or every row was left out.")
        return combined

    def compute(self, *, reset: bool = False, prefix: str = "") -> dict[str, Any]:
        """Each metric of all rows so far, under `prefix` + its key. It can be repeated, unless told to `reset`."""
        combined = self._of_all_ranks()
        with combined._rows.backend as backend:
            results = presented(backend, combined._panel.results(combined._rows.summaries()))
        if reset:
            self.reset()
        return {prefix + key: value for key, value in results.items()}

    def report(self) -> "Report":
        """The report that `gpueval.evaluate` gives for these metrics, broken down by the batches' `groups`.

        Examples:
            >>> evaluator = Evaluator(["accuracy"], task="binary")
            >>> evaluator.update([0, 1, 1], [0, 1, 0], groups=["DE", "DE", "FR"])
            >>> evaluator.report().groups["DE"]["accuracy"]
            1.0
        """
        from gpueval.report.findings import Source
        from gpueval.report.report import report_of

        combined = self._of_all_ranks()
        with (rows := combined._rows).backend as backend:
            ids = rows.group_keys() if rows.grouped else None
            source = Source(combined._panel, rows.summaries(), None if ids is None else rows.summaries(ids))
            names = None if ids is None else combined._groups.keys(ids)
            return report_of({None: source}, combined.count, names, backend.hand_back)

    @property
    def count(self) -> int:
        """How many rows this process has added, less those left out. On a GPU, this waits for the device."""
        if self._pending:
            raise ValueError(self._pending)
        return self._rows.count()

    def reset(self) -> None:
        """Forget every row. Device memory is kept, so a captured CUDA graph stays valid."""
        self._rows.clear()
        self._groups, self._pending = GroupBook(), ""

    def merge(self, other: "Evaluator") -> Self:
        """Add the rows of another evaluator of the same configuration, which is left as it is."""
        if not isinstance(other, Evaluator):
            raise ValueError(f"Only an Evaluator can be merged; got {type(other).__name__}.")
        self._absorb(other.state_dict())
        return self

    def _config(self) -> dict[str, Any]:
        settings = ("task", "num_classes", "from_logits", "threshold", "ignore_index", "bins")
        metrics = {key: stored.described(metric, self._panel.task) for key, metric in self.metrics.items()}
        return {**{name: getattr(self, name) for name in settings}, "metrics": metrics}

    def state_dict(self) -> dict[str, Any]:
        """A format version, the configuration and NumPy arrays, which any backend and any later release can load."""
        if self._pending:
            raise ValueError(self._pending)
        return stored.packed(self._config(), self._panel.task.width, list(self._groups.named), self._rows.export())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the rows by those of `state`. One that is damaged, foreign or newer is refused, changing nothing."""
        stored.require_intact(state)
        self._blank(self._panel.task.width)._absorb(state)  # a trial, before anything is dropped
        self.reset()
        self._absorb(state)

    def _absorb(self, state: Mapping[str, Any]) -> None:
        stored.require_same(self._config(), state["config"])
        if not any(array for name, array in state["arrays"].items() if name.endswith(".rows")):
            return
        target = self._with_width(state["width"])
        if not target._rows.fits(state["arrays"]):
            raise ValueError("The state is damaged: its arrays do not fit its configuration.")
        arrays = {name: np.array(array) for name, array in state["arrays"].items()}
        for name in [name for name in arrays if name.endswith(".group")]:
            arrays[name] = self._groups.adopted(arrays[name], state["group_names"])
        target._rows.absorb(arrays)
        self._panel, self._rows = target._panel, target._rows

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.__dict__.items() if not name.startswith("_")}
        sync = self.sync if isinstance(self.sync, bool) else None  # a process group means nothing in another process
        return {"settings": settings | {"sync": sync}, "state": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        stored.require_intact(pickled["state"])
        self.__dict__.update(pickled["settings"])
        self._start(pickled["state"]["width"])
        self._absorb(pickled["state"])

    def __repr__(self) -> str:
        return f"Evaluator({list(self.metrics)}, task={self.task!r})"
