"""The `Evaluator`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpueval.backends import locate
from gpueval.checks import noting_warnings, require_count, require_option
from gpueval.evaluator import migration
from gpueval.evaluator import state as stored
from gpueval.evaluator.sync import gathered, world_size
from gpueval.inputs.groups import GroupIds, arrays_in
from gpueval.inputs.layouts import read_one
from gpueval.inputs.task import TASKS, Task
from gpueval.inputs.thresholds import with_threshold
from gpueval.specs.calling import presented
from gpueval.specs.metric_set import MetricSet, expected_by
from gpueval.specs.naming import MetricsLike, resolve_all
from gpueval.summaries.accumulation import Accumulation
from gpueval.typing import ArrayLike, GroupsLike, Result, TaskKind

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from gpueval.report import Report

_MOST_CLASSES = 1 << 27  # their counts take 4 GB
_MOST_KEPT = 1 << 36  # values, for `capacity`


class NoRows(ValueError):
    """No rank has a row to evaluate."""


class Evaluator:
    """Metrics over many batches, equal to those of all the rows at once.

    Args:
        metrics: A list of names or `gpueval.metric(...)`, or a mapping from result key to one.
        task: "binary", "multiclass", "multilabel" or "regression". Labels are codes 0..k-1.
        num_classes: The number of classes, or of labels for "multilabel".
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own. They are then ranked as they are, `threshold` is on
            that scale, and metrics that need probabilities are refused.
        threshold: From where a binary or multilabel score is positive: one number, or one for each label. It is a
            probability, also with logits, and 0.5 by default. Raw scores have no default.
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
        metrics: MetricsLike,
        *,
        task: TaskKind,
        num_classes: int | None = None,
        from_logits: bool = False,
        raw_scores: bool = False,
        threshold: float | ArrayLike | None = None,
        ignore_index: int | None = None,
        class_axis: int | None = None,
        bins: int | None = None,
        capacity: int | None = None,
        sync: "bool | ProcessGroup | None" = None,
    ) -> None:
        require_option("task", task, TASKS)
        if task in ("multiclass", "multilabel") or num_classes is not None:
            num_classes = require_count("num_classes", num_classes, 2 if task == "multiclass" else 1, _MOST_CLASSES)
        if task == "binary" and num_classes not in (None, 2):
            raise ValueError(f"A binary task has two classes, but num_classes={num_classes}.")
        self.metrics = resolve_all(metrics)
        if any(metric.pos_label not in (None, 1) for metric in self.metrics.values()):
            raise ValueError(
                "An Evaluator's labels are codes, and its positive class is 1: pos_label cannot change that."
            )
        self.task, self.num_classes, self.sync = task, 2 if task == "binary" else num_classes, sync
        self.from_logits, self.raw_scores = bool(from_logits), bool(raw_scores)
        weights = [metric.options.get("multioutput", "") for metric in self.metrics.values()]
        width = self.num_classes or max(1 if isinstance(each, str) else len(each) for each in weights)
        self.threshold = with_threshold(
            Task(task, width, raw_scores=self.raw_scores), threshold, range(width)
        ).threshold
        self.ignore_index = None if ignore_index is None else require_count("ignore_index", ignore_index, -(2**53))
        self.class_axis = None if class_axis is None else require_count("class_axis", class_axis, -64)
        self.bins = None if bins is None else require_count("bins", bins, 2)
        self.capacity = None if capacity is None else require_count("capacity", capacity, 1, _MOST_KEPT // width)
        self._start(width)

    def _start(self, width: int) -> None:
        """Begin empty, with this many classes, labels or outputs."""
        ignore = self.ignore_index
        expected = expected_by(self.metrics, (self.task,), self.from_logits, self.raw_scores)
        sparse = expected.sparse and ignore is None and self.class_axis in (None, 1, -1)
        self._expected = expected._replace(is_batch=True, sparse=sparse, class_axis=self.class_axis, ignore=ignore)
        has_cells = self.task == "multilabel" or (self.task == "regression" and width > 1)
        task = Task(self.task, width, self.from_logits, self.threshold, raw_scores=self.raw_scores)
        self._set = MetricSet(
            self.metrics, task._replace(ignored_cell=ignore if has_cells else None), range(width), self.bins
        )
        ignored = ignore if self.task == "multiclass" and ignore in range(width) else None
        self._rows = Accumulation(self._set.plan, bins=self.bins, capacity=self.capacity, ignored=ignored)
        self._groups, self._pending = GroupIds(), ""
        self._headings: list[Any] | None = None  # the names of the label or output columns, once a frame has given them

    def _like(self, width: int | None = None, **settings: Any) -> Self:
        """An empty evaluator like this one, but for some settings or for a regression's number of outputs."""
        blank = object.__new__(type(self))
        blank.__dict__.update(self.__dict__ | settings)
        blank._start(width or self._set.task.width)
        return blank

    def _with_width(self, width: int) -> Self:
        """This evaluator; or an empty one, if this is a regression that has yet to learn how many outputs it has."""
        known = self._set.task.width
        if width == known:
            return self
        if self.num_classes is not None:
            raise ValueError(f"y_pred has {width} columns along its class axis, but num_classes={known}.")
        if self._rows.grouped is not None:
            raise ValueError(
                f"These rows have {width} outputs, but earlier ones had {known}. For one output, flatten them."
            )
        blank = self._like(width)
        blank._pending = self._pending
        return blank

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: GroupsLike | None = None,
    ) -> None:
        """Add a batch. A failure changes nothing.

        Bad values are raised here on a CPU, and by `compute` on a GPU or when it synchronises.

        Args:
            y_true: Class codes in any shape; 0 and 1 with an axis of labels; or target values.
            y_pred: Scores or values. Integers and booleans are predicted labels, unless no metric reads labels.
            sample_weight: Each row's weight. Like `mask` and `groups`, it may cover the leading axes alone.
            mask: True for the rows to keep; or, in the shape of `y_true`, for the labels or outputs to keep.
            groups: Each row's group, for `report` and for metrics such as "group_auc". A frame or a mapping gives
                several columns. On a GPU, groups are integers.
        """
        with locate(y_pred, y_true, sample_weight, mask, *(() if groups is None else arrays_in(groups))) as backend:
            group = None if groups is None else self._groups.ids(backend, groups)
            batch = read_one(
                backend, self._expected, y_true, y_pred, sample_weight, None, None, mask, group, self._headings
            )
            if batch is None:
                return
            self._set.require_fit(batch)
            task, target = batch.task, self
            if task.width != self._set.task.width and not (task.hard and task.kind == "multiclass"):
                target = self._with_width(task.width)
            try:
                target._rows.add(backend, batch.rows, task.hard)
            except ValueError as error:
                if self.sync is None or world_size(self.sync) == 1:
                    raise
                self._pending = self._pending or str(error)  # raising on this rank alone would leave the others waiting
            else:
                self._set, self._rows, self._headings = target._set, target._rows, batch.headings

    def _of_all_ranks(self) -> Self:
        """This evaluator; or, in a job of several processes, a new one that holds every rank's rows."""
        combined = self
        if world_size(self.sync) > 1:
            combined = self._like()
            for state in gathered(self.sync, self.state_dict):
                combined._absorb(state)
            combined._rows.sort_on(self._rows.backend)
        if not combined.count:
            raise NoRows("There are no rows to evaluate: update was not called, or every row was left out.")
        return combined

    def compute(self, *, reset: bool = False, prefix: str = "") -> dict[str, Result]:
        """Each metric of all the rows so far. It can be repeated.

        Args:
            reset: Whether to forget the rows afterwards.
            prefix: What to put before each key, such as "val_".

        Returns:
            A float for each metric, or an array in your library for one that has several values.
        """
        combined = self._of_all_ranks()
        with combined._rows.backend as backend:
            results = presented(backend, combined._set.results(combined._rows.summaries()))
        if reset:
            self.reset()
        return {prefix + key: value for key, value in results.items()}

    def report(self) -> "Report":
        """The report that `gpueval.evaluate` gives for these metrics, broken down by the batches' `groups`.

        Returns:
            The report. With `sync`, it is of every rank's rows.

        Examples:
            >>> evaluator = Evaluator(["accuracy"], task="binary")
            >>> evaluator.update([0, 1, 1], [0, 1, 0], groups=["DE", "DE", "FR"])
            >>> evaluator.report().groups["DE"]["accuracy"]
            1.0
        """
        from gpueval.report.findings import Summarised
        from gpueval.report.report import Report, contents_of

        combined = self._of_all_ranks()
        with (rows := combined._rows).backend as backend, noting_warnings() as warnings:
            ids = rows.group_keys() if rows.grouped else None
            model = Summarised(combined._set, rows.summaries(), None if ids is None else rows.by_group(ids))
            names = None if ids is None else combined._groups.keys(ids)
            contents = contents_of({None: model}, combined.count, names, self._groups.orders)
            contents.warnings = warnings
            return Report(contents, backend.hand_back)

    @property
    def count(self) -> int:
        """How many rows this process has added, less those left out. On a GPU, this waits for the device."""
        if self._pending:
            raise ValueError(self._pending)
        return self._rows.count()

    def reset(self) -> None:
        """Forget every row. Device memory is kept, so a captured CUDA graph stays valid."""
        self._rows.clear()
        self._groups, self._pending = GroupIds(), ""
        self._headings = None

    def merge(self, other: "Evaluator") -> Self:
        """Add the rows of another evaluator of the same configuration, which is left as it is.

        Args:
            other: The evaluator whose rows to add.

        Returns:
            This evaluator.
        """
        if not isinstance(other, Evaluator):
            raise ValueError(f"Only an Evaluator can be merged; got {type(other).__name__}.")
        self._absorb(other.state_dict())
        return self

    def _config(self) -> dict[str, Any]:
        settings = ("task", "num_classes", "from_logits", "raw_scores", "threshold", "ignore_index", "bins")
        metrics = {key: stored.described(metric, self._set.task) for key, metric in self.metrics.items()}
        return {**{name: stored.plain(getattr(self, name)) for name in settings}, "metrics": metrics}

    def state_dict(self) -> dict[str, Any]:
        """This process's rows, for a checkpoint.

        Returns:
            A format version, the configuration and NumPy arrays, which any backend and any later release can load.
        """
        if self._pending:
            raise ValueError(self._pending)
        header = {"config": self._config(), "width": self._set.task.width, "headings": self._headings}
        return stored.packed(header | {"group_names": list(self._groups.named)}, self._rows.export())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the rows by those of `state`. One that is damaged, foreign or newer is refused, changing nothing.

        Args:
            state: What `state_dict` gave, for an evaluator of the same configuration.
        """
        state = migration.current(state)
        self._like()._absorb(state)  # a trial, before anything is dropped
        self.reset()
        self._absorb(state)

    def _absorb(self, state: Mapping[str, Any]) -> None:
        stored.require_same(self._config(), state["config"])
        if not any(array for name, array in state["arrays"].items() if name.endswith(".rows")):
            return
        if self._headings and state["headings"] and self._headings != state["headings"]:
            raise ValueError(f"The columns are {self._headings} here, but {state['headings']} there.")
        target = self._with_width(state["width"])
        if not target._rows.fits(state["arrays"]):
            raise ValueError("The state is damaged: its arrays do not fit its configuration.")
        arrays = {name: np.array(array) for name, array in state["arrays"].items()}
        for name in [name for name in arrays if name.endswith(".group")]:
            arrays[name] = self._groups.adopted(arrays[name], state["group_names"])
        target._rows.absorb(arrays)
        self._set, self._rows, self._headings = target._set, target._rows, self._headings or state["headings"]

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.__dict__.items() if not name.startswith("_")}
        sync = self.sync if isinstance(self.sync, bool) else None  # a process group means nothing in another process
        return {"settings": settings | {"sync": sync}, "state": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        state = migration.current(pickled["state"])
        self.__dict__.update({"raw_scores": state["config"]["raw_scores"]} | pickled["settings"])
        self._start(state["width"])
        self._absorb(state)

    def __repr__(self) -> str:
        return f"Evaluator({list(self.metrics)}, task={self.task!r})"
