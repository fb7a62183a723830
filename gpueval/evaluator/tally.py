"""Everything that an evaluator keeps of some batches."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.inputs.groups import GroupIds
from gpueval.inputs.predictions import Predictions
from gpueval.inputs.task import Task
from gpueval.specs.metric_set import Metrics, MetricSet
from gpueval.stats.streamed import plan_intervals
from gpueval.summaries.accumulation import Accumulation
from gpueval.summaries.changes import interrupted
from gpueval.typing import Label


class Setup(NamedTuple):
    """The settings that decide what a tally keeps."""

    metrics: Metrics
    task: Task
    fixed_width: bool  # A regression may instead learn its number of outputs from its first batch.
    ignore: int | None
    bins: int | None
    capacity: int | None
    uncertain: tuple[str, ...] = ()  # the keys of the metrics that are to have intervals

    def empty(self, width: int) -> "Tally":
        """A tally of this many classes, labels or outputs."""
        kind, ignore = self.task.kind, self.ignore
        has_cells = kind == "multilabel" or (kind == "regression" and width > 1)
        task = self.task._replace(width=width, ignored_cell=ignore if has_cells else None)
        metrics = MetricSet(self.metrics, task, range(width), self.bins)
        plan_intervals(metrics, self.uncertain)
        ignored = ignore if kind == "multiclass" and ignore in range(width) else None
        return Tally(self, metrics, Accumulation(metrics.plan, bins=self.bins, capacity=self.capacity, ignored=ignored))


class Part(NamedTuple):
    """A tally's rows, on the host."""

    width: int
    headings: list[Label] | None
    group_names: list[Label]
    group_columns: list[Label]
    arrays: dict[str, np.ndarray]


class Tally:
    """The summaries of some batches, with the names of their groups and columns."""

    def __init__(self, setup: Setup, metrics: MetricSet, rows: Accumulation) -> None:
        self.setup, self.metrics, self.rows = setup, metrics, rows
        self.groups = GroupIds()
        self.headings: list[Label] | None = None  # the names of the label or output columns, once a frame gives them
        self.pending = ""  # a bad value's error, kept so that all ranks can raise it together

    def blank(self) -> "Tally":
        return Tally(self.setup, self.metrics, self.rows.blank())

    def following(self) -> "Tally":
        """An empty tally for the next batch of a window, which must be like the earlier ones."""
        tally = Tally(self.setup, self.metrics, self.rows.blank(one_batch=True))
        tally.headings, tally.rows.grouped, tally.rows.backend = self.headings, self.rows.grouped, self.rows.backend
        tally.groups.columns = self.groups.columns
        return tally

    def widen(self, width: int) -> None:
        """Take rows of this many classes, labels or outputs from now on, if that is still open."""
        known = self.metrics.task.width
        if width == known:
            return
        if self.setup.fixed_width:
            raise ValueError(f"y_pred has {width} columns along its class axis, but num_classes={known}.")
        if self.rows.grouped is not None:
            raise ValueError(
                f"These rows have {width} outputs, but earlier ones had {known}. For one output, flatten them."
            )
        wider = self.setup.empty(width)
        wider.rows.changes.unfinished = self.rows.changes.unfinished
        self.metrics, self.rows = wider.metrics, wider.rows

    def add(self, backend: Backend, batch: Predictions, supplied: dict[str, Rows] | None) -> None:
        """Add a batch of this width, and the rows of its means."""
        # The names come first, so that an interrupt cannot leave rows without them.
        earlier, self.headings = self.headings, batch.headings
        try:
            self.rows.add(backend, batch.rows, batch.task.hard, supplied)
        except ValueError:
            self.headings = earlier
            raise

    def require_sound(self) -> None:
        if self.rows.changes.unfinished:
            raise interrupted()
        if self.pending:
            raise ValueError(self.pending)

    def count(self) -> int:
        self.require_sound()
        return self.rows.count()

    def export(self) -> Part:
        self.require_sound()
        groups = self.groups
        return Part(self.metrics.task.width, self.headings, list(groups.named), groups.columns, self.rows.export())

    def absorb(self, part: Part) -> None:
        """Add the rows of a tally of the same setup. The part's arrays are kept, but never written to."""
        arrays: dict[str, Any] = dict(part.arrays)
        if not any(array for name, array in arrays.items() if name.endswith(".rows")):
            return
        if self.headings and part.headings and self.headings != part.headings:
            raise ValueError(f"The columns are {self.headings} here, but {part.headings} there.")
        self.widen(part.width)
        if not self.rows.fits(arrays):
            raise ValueError("The state is damaged: its arrays do not fit its configuration.")
        self.rows.require_alike(any(array.size for name, array in arrays.items() if name.endswith(".group")))
        with self.rows.changes:
            for name in [name for name in arrays if name.endswith((".group", ".query"))]:
                arrays[name] = self.groups.adopted(arrays[name], part.group_names, part.group_columns)
            self.rows.absorb(arrays)
            self.headings = self.headings or part.headings

    def restart(self, parts: Iterable[Part] = ()) -> None:
        """Hold the rows of `parts` alone, in the same device memory. This also recovers from an interrupt."""
        self.rows.changes.unfinished = 1
        self.rows.clear()
        self.groups, self.headings, self.pending = GroupIds(), None, ""
        for part in parts:
            self.absorb(part)
        self.rows.changes.unfinished = 0
