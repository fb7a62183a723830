"""The summaries of two 0/1 matrices, dense or sparse."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.checks import WEIGHT, listed
from gpueval.inputs.arrays import no_rows, with_absent_rows
from gpueval.inputs.labels import label_list, positions
from gpueval.inputs.task import Task
from gpueval.summaries.confusion import Confusion, Counts
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.source import Batch


@dataclass(frozen=True)
class _RowCounts:
    task: Task

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        counts = Reading(xp, rows, self.task).row_counts
        return counts if rows.weight is None else tuple(mass * rows.weight for mass in counts)


class IndicatorPair(Batch):
    def __init__(self, backend: Backend, rows: Rows) -> None:
        width = rows.y_true.shape[1]
        super().__init__(backend, rows, Task("multilabel", width, hard=True), range(width))
        self.integer_mass = rows.weight is None or backend.kind(rows.weight) != "f"
        self.found: Confusion | None = None

    def confusion(self, matrix: bool = False) -> Confusion:
        if self.found is None:
            self.found = Confusion(
                self.classes, counts=self._label_counts(), multilabel=True, integer_mass=self.integer_mass
            )
        return self.found

    def _label_counts(self) -> Counts:
        return super().confusion().counts

    def with_columns(self, labels: Any) -> Self:
        places = positions(label_list("labels", labels), list(self.classes))
        if (places < 0).any():
            raise ValueError(f"labels must be column numbers in 0..{self.task.width - 1}; got {listed(labels)}.")
        y_true, y_pred = (self._columns(x, places) for x in self.rows[:2])
        return type(self)(self.backend, self.rows._replace(y_true=y_true, y_pred=y_pred))

    def _columns(self, x: Array, places: np.ndarray) -> Array:
        return self.backend.xp.take(x, self.backend.asarray(places), axis=1)

    def row_counts(self) -> tuple[Any, Counts]:
        """Each row's counts times its weight, and the namespace that they are in."""
        backend, xp = self.backend, self.backend.xp
        counts = backend.map(_RowCounts(self.task), self.rows)
        if not counts:
            raise no_rows()
        if counts[0].shape[0] < self.rows.shape[0]:
            present = backend.ops.wide(self.rows.weight) != 0
            counts = tuple(with_absent_rows(backend, mass, present, 0.0) for mass in counts)
        return xp, Counts(*counts)


class SparsePair(IndicatorPair):
    """Checked CSR matrices, which are never made dense."""

    def __init__(self, backend: Backend, rows: Rows) -> None:
        super().__init__(backend, rows)
        self.weight = np.ones(rows.y_true.shape[0])
        if rows.weight is not None:
            self.weight = backend.to_host(backend.widen_half(rows.weight)).astype(np.float64)
            HOST.ops.require("sample_weight", WEIGHT, self.weight)
            self._require_weight()

    def _summed(self, axis: int, along: np.ndarray) -> Counts:
        y_true, y_pred = self.rows[:2]
        tp, actual, predicted = ((x if axis else x.T) @ along for x in (y_true.multiply(y_pred), y_true, y_pred))
        return Counts(tp, predicted - tp, actual - tp, np.maximum(along.sum() - actual - predicted + tp, 0))

    def _label_counts(self) -> Counts:
        return self._summed(0, self.weight)

    def _columns(self, x: Array, places: np.ndarray) -> Array:
        return x[:, places]

    def row_counts(self) -> tuple[Any, Counts]:
        return np, Counts(*(self.weight * mass for mass in self._summed(1, np.ones(self.task.width))))

    def moments(self, *terms: Term) -> list[Moment]:
        """Of terms that read only each row's counts, as all of those of predicted labels do."""
        reading = SimpleNamespace(row_counts=self._summed(1, np.ones(self.task.width)))
        sums = [term.function(HOST.ops, reading, *term.arguments) @ self.weight for term in terms]
        return [Moment(*np.array([[value], [self.weight.sum()], [len(self.weight)]])) for value in sums]
