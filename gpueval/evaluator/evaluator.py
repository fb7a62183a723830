"""The `Evaluator`."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, Self

from gpueval.backends import Rows, locate
from gpueval.checks import noting_warnings, require_count, require_option
from gpueval.evaluator import migration
from gpueval.evaluator import state as stored
from gpueval.evaluator.combined import combined
from gpueval.evaluator.flat import flattened
from gpueval.evaluator.means import mean_names, means_as_metrics
from gpueval.evaluator.sync import Ranks, world_size
from gpueval.evaluator.tally import Setup, Tally
from gpueval.evaluator.window import AllBatches, Window
from gpueval.inputs.groups import arrays_in
from gpueval.inputs.layouts import read_one
from gpueval.inputs.task import ALL_TASKS, Task
from gpueval.inputs.thresholds import with_threshold
from gpueval.specs.calling import presented
from gpueval.specs.metric_set import expected_by, require_values
from gpueval.specs.naming import MetricsLike, resolve_all
from gpueval.stats.streamed import streamed_design
from gpueval.summaries.supplied import supplied_rows
from gpueval.typing import ArrayLike, GroupsLike, Result, TaskKind

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

    from gpueval.report import Report

_MOST_CLASSES = 1 << 27  # their counts take 4 GB
_MOST_KEPT = 1 << 36  # values, for `capacity`


class NoRows(ValueError):
    """No rank has a row to evaluate."""


class Evaluator:
    """Metrics over many batches, equal to those of all the rows at once. Several threads may share one.

    Args:
        metrics: A list of names or `gpueval.metric(...)`, or a mapping from result key to one.
        task: "binary", "multiclass", "multilabel", "regression" or "ranking". Labels are codes 0..k-1.
        num_classes: The number of classes, or of labels for "multilabel".
        from_logits: Whether scores are logits rather than probabilities. This is never guessed.
        raw_scores: Whether scores are on a scale of their own. They are then ranked as they are, `threshold` is on
            that scale, and metrics that need probabilities are refused.
        threshold: From where a binary or multilabel score is positive: one number, or one for each label. It is a
            probability, also with logits, and 0.5 by default. Raw scores have no default.
        ignore_index: A value of `y_true` that marks rows, multilabel cells or a query's items to leave out.
        class_axis: The axis of the classes in scores with more than two: 1 for segmentation, -1 for tokens.
        bins: Rank on a grid of this many bins, in fixed memory. Each ranking result `key` then comes with
            `key_error`, a guaranteed bound on its distance from the exact value.
        capacity: The most rows that exact ranking, or groups, may keep. Their room is then allocated once.
        window: Give the results of this many latest updates alone. With 1, they are those of one batch.
        means: The names of values that `update` will be given, such as "loss". Each has its mean among the results.
        confidence: A level, such as 0.95, for intervals in `report`. They take each row, pixel or token to be
            independent. A metric whose interval needs all the rows at hand is refused.
        weight_type: With weights, intervals need "frequency", which says that a row stands for that many observations.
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
        window: int | None = None,
        means: Iterable[str] = (),
        confidence: float | None = None,
        weight_type: Literal["frequency"] | None = None,
        sync: "bool | ProcessGroup | None" = None,
    ) -> None:
        require_option("task", task, ALL_TASKS)
        if task in ("multiclass", "multilabel") or num_classes is not None:
            num_classes = require_count("num_classes", num_classes, 2 if task == "multiclass" else 1, _MOST_CLASSES)
        if task == "binary" and num_classes not in (None, 2):
            raise ValueError(f"A binary task has two classes, but num_classes={num_classes}.")
        if task == "ranking" and not (num_classes is class_axis is bins is None):
            raise ValueError("A ranking task takes any number of items, and no num_classes, class_axis or bins.")
        self.metrics = resolve_all(metrics)
        if plain := [metric.name for metric in self.metrics.values() if metric.needs_rows]:
            raise ValueError(
                f"{plain[0]} is a plain function, which needs all the rows at once. For a stream, write it with "
                "gpueval.mean_metric, metric_of_means or metric_of_counts."
            )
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
        self.window = None if window is None else require_count("window", window, 1)
        if window is not None and capacity is not None:
            raise ValueError("A window holds its own batches and no more, so capacity has no meaning with it.")
        self.means = mean_names(means, self.metrics)
        self.confidence, self.weight_type = confidence, weight_type
        self._start(width)

    def _start(self, width: int) -> None:
        """Begin empty, with this many classes, labels or outputs."""
        ignore = self.ignore_index
        expected = expected_by(self.metrics, (self.task,), self.from_logits, self.raw_scores)
        sparse = expected.sparse and ignore is None and self.class_axis in (None, 1, -1)
        self._expected = expected._replace(is_batch=True, sparse=sparse, class_axis=self.class_axis, ignore=ignore)
        task = Task(self.task, width, self.from_logits, self.threshold, raw_scores=self.raw_scores)
        metrics = self.metrics | means_as_metrics(self.means)
        self._design = streamed_design(self.confidence, self.weight_type)
        uncertain = tuple(self.metrics) if self._design else ()
        setup = Setup(metrics, task, self.num_classes is not None, ignore, self.bins, self.capacity, uncertain)
        empty = setup.empty(width)
        self._held = AllBatches(empty) if self.window is None else Window(empty, self.window)
        self._lock = threading.RLock()
        self._trim: Callable[[Rows], Rows] | None = None  # A trainer's way to cut its padding off the next batches.

    def _like(self, **settings: Any) -> Self:
        """An empty evaluator like this one, but for some settings."""
        blank = object.__new__(type(self))
        blank.__dict__.update(self.__dict__ | settings)
        blank._start(self._held.tallies[-1].metrics.task.width)
        return blank

    def update(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        groups: GroupsLike | None = None,
        means: Mapping[str, float | ArrayLike] | None = None,
    ) -> None:
        """Add a batch. A failure changes nothing.

        Bad values are raised here on a CPU, and by `compute` on a GPU or when it synchronises.

        Args:
            y_true: Class codes in any shape; 0 and 1 with an axis of labels; target values; or relevances.
            y_pred: Scores or values. Integers and booleans are predicted labels, unless no metric reads labels.
            sample_weight: Each row's weight. Like `mask` and `groups`, it may cover the leading axes alone.
            mask: True for the rows to keep; or, in the shape of `y_true`, for the labels or outputs to keep.
            groups: Each row's group, for `report` and for metrics such as "group_auc". A frame or a mapping gives
                several columns. On a GPU, groups are integers. Of a ranking task's flat rows, it is the query.
            means: A value for each of the evaluator's `means`: a scalar, which counts once for each row, or one a row.
        """
        if self._design and sample_weight is not None:
            self._design.require_weight_type(True)
        if groups is None and means is None:
            backend = locate(y_pred, y_true, sample_weight, mask)
        else:
            backend = locate(y_pred, y_true, sample_weight, mask, *arrays_in(groups), *arrays_in(means))
        with self._lock, backend:
            tally = self._held.tallies[-1]
            if self.window:
                if backend.is_capturing():
                    raise ValueError("A window cannot be captured in a CUDA graph, whose replays would not move it.")
                tally = tally.following()
            group = None if groups is None else tally.groups.ids(backend, groups)
            batch = read_one(
                backend, self._expected, y_true, y_pred, sample_weight, None, None, mask, group, tally.headings
            )
            if batch is not None:
                tally.metrics.require_fit(batch)
                task, supplied = batch.task, None
                if task.width != tally.metrics.task.width and not (task.hard and task.kind == "multiclass"):
                    tally.widen(task.width)
                if self.means or means:
                    supplied = supplied_rows(backend, tally.metrics.task, batch.rows, self.means, means)
                if trim := self._trim:
                    batch = batch._replace(rows=trim(batch.rows))
                    supplied = supplied and {key: trim(rows) for key, rows in supplied.items()}
                try:
                    tally.add(backend, batch, supplied)
                except ValueError as error:
                    if self.sync is None or world_size(self.sync) == 1:
                        raise
                    tally.pending = tally.pending or str(error)  # Raising here alone would leave the others waiting.
            if self.window:
                self._held.tallies.append(tally)

    def _local(self) -> Tally:
        """This process's rows."""
        return self._held.whole()

    @contextmanager
    def _of_all_ranks(self, call: str) -> Iterator[Tally]:
        """This process's rows; or, in a job of several processes, every rank's, if all make the same `call`."""
        with self._lock, Ranks(self.sync) if world_size(self.sync) > 1 else nullcontext() as ranks:
            tally = self._local()
            if ranks:
                tally = combined(ranks, tally, self._config() | {"what was called": call})
            if not tally.count():
                raise NoRows("There are no rows to evaluate: update was not called, or every row was left out.")
            yield tally

    def compute(self, *, reset: bool = False, prefix: str = "", flat: bool = False) -> dict[str, Result]:
        """Each metric of all the rows so far, or of the window. It can be repeated.

        Args:
            reset: Whether to forget the rows afterwards.
            prefix: What to put before each key, such as "val_".
            flat: Whether to give Python floats alone, for JSON and loggers. An array then has a key for each of its
                values, such as "recall_per_class_3", and curves are left out.

        Returns:
            A float for each metric, or an array in your library for one that has several values. A curve is what its
            function gives.
        """
        with self._lock:
            with (
                self._of_all_ranks("compute(flat=True)" if flat else "compute") as tally,
                tally.rows.backend as backend,
            ):
                metrics = tally.metrics.only("values", "threshold") if flat else tally.metrics
                results = metrics.results(tally.rows.summaries())
                results = flattened(results) if flat else presented(backend, results)
            if reset:
                self.reset()
        return {prefix + key: value for key, value in results.items()}

    def report(self) -> "Report":
        """The report that `gpueval.evaluate` gives for these metrics, broken down by the batches' `groups`.

        Curves and "best_threshold" are left to `compute`.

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
        from gpueval.report.uncertainty import add_from_summaries

        with self._of_all_ranks("report") as tally:
            if not (shown := tally.metrics.only("values")).metrics:
                require_values(self.metrics)
            with (rows := tally.rows).backend as backend, noting_warnings() as warnings:
                ids = rows.group_keys() if rows.grouped else None
                model = Summarised(shown, rows.summaries(), None if ids is None else rows.by_group(ids))
                names = None if ids is None else tally.groups.keys(ids)
                contents = contents_of({None: model}, tally.count(), names, self._held.tallies[-1].groups.orders)
                contents.warnings, contents.headings = warnings, tally.headings
                if self._design:
                    add_from_summaries(
                        contents, [key for key in contents.scalars if key in self.metrics], {None: model}, self._design
                    )
                return Report(contents, backend.hand_back)

    @property
    def count(self) -> int:
        """How many rows this process holds, less those left out. On a GPU, this waits for the device."""
        with self._lock:
            return sum(tally.count() for tally in self._held.tallies)

    def reset(self) -> None:
        """Forget every row. Device memory is kept, so a captured CUDA graph stays valid."""
        with self._lock:
            self._held.restart()

    def merge(self, other: "Evaluator") -> Self:
        """Add the rows of another evaluator of the same configuration, which is left as it is.

        Args:
            other: The evaluator whose rows to add.

        Returns:
            This evaluator.
        """
        if not isinstance(other, Evaluator):
            raise ValueError(f"Only an Evaluator can be merged; got {type(other).__name__}.")
        if self.window or other.window:
            raise ValueError("An evaluator with a window cannot be merged: the two have no common order of updates.")
        stored.require_same(self._config(), other._config())
        with other._lock:  # One lock at a time, so that two evaluators can merge each other.
            part = other._local().export()
        with self._lock:
            self._local().absorb(part)
        return self

    def _config(self) -> dict[str, Any]:
        settings = ("task", "num_classes", "from_logits", "raw_scores", "threshold", "ignore_index", "bins", "window")
        chosen = self._held.tallies[-1].metrics
        metrics = {key: stored.described(metric, chosen.task) for key, metric in chosen.metrics.items()}
        config = {name: stored.plain(getattr(self, name)) for name in settings}
        return config | {"metrics": metrics, "confidence": self._design and "given"}  # Any level keeps the same sums.

    def state_dict(self) -> dict[str, Any]:
        """This process's rows, for a checkpoint.

        Returns:
            A format version, the configuration and the summaries, as plain Python values that `torch.load` reads by
            default. Any backend and any later release can load them.
        """
        with self._lock:
            return stored.packed(self._config(), (tally.export() for tally in self._held.tallies))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace the rows by those of `state`. One that is damaged, foreign or newer is refused, changing nothing.

        Args:
            state: What `state_dict` gave, for an evaluator of the same configuration.
        """
        state = migration.current(state)
        with self._lock:
            stored.require_same(self._config(), state["config"])
            self._held.restart(stored.parts_of(state))

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: value for name, value in self.__dict__.items() if not name.startswith("_")}
        sync = self.sync if isinstance(self.sync, bool) else None  # a process group means nothing in another process
        return {"settings": settings | {"sync": sync}, "state": self.state_dict()}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        state = migration.current(pickled["state"])
        self.__dict__.update(migration.SETTINGS_SINCE_VERSION_1 | pickled["settings"])
        self._start(state["parts"][-1]["width"])
        self.load_state_dict(state)

    def __repr__(self) -> str:
        return f"Evaluator({list(self.metrics)}, task={self.task!r})"
