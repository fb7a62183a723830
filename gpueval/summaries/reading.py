"""How a task's rows are read: checked labels, decisions and probabilities, written once for every row program."""

from typing import Any

from gpueval.backends import Array, Rows
from gpueval.backends.portable.blocks import presence
from gpueval.checks import BINARY, CLASS_PROBABILITY, FINITE, NOT_NAN, PROBABILITY, SUMS_TO_ONE, label_range
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.scores import ClassScores, reaches, sigmoid


class Reading:
    """A block of rows under a `Task`. Each view is checked and computed once, however many terms use it."""

    def __init__(self, xp: Any, rows: Rows, task: Task) -> None:
        self.xp, self.task, self.names, self.weight = xp, task, rows.names, rows.weight
        self.raw_true, self.raw_pred, self.cells = rows.y_true, rows.y_pred, None
        if rows.cells is not None or task.ignored_cell is not None:
            self.cells = presence(xp, mask=rows.cells, y_true=rows.y_true, ignore=task.ignored_cell)
        if self.cells is not None:  # 1 is a valid label, score and value, so it stands in for a masked cell
            self.raw_true, self.raw_pred = (xp.where(self.cells, x, xp.ones_like(x)) for x in rows[:2])

    def weight_for(self, values: Array) -> Array:
        """The weight to go with one value per row, or one per column."""
        if values.ndim == 1:
            if self.cells is None:
                return self.weight
            any_cell = self.xp.max(self.xp.wide(self.cells), axis=-1)
            return any_cell if self.weight is None else any_cell * self.weight
        weight = None if self.weight is None else self.weight[:, None]
        if self.cells is None:
            return weight
        return self.xp.wide(self.cells) if weight is None else self.xp.wide(self.cells) * weight

    def _codes(self, name: str, labels: Array, most: int | None = None) -> Array:
        width, first = self.task.width, self.task.first
        if self.task.kind != "multiclass":
            return self.xp.codes(name, BINARY, labels, most)
        codes = self.xp.codes(name, label_range(first, first + width - 1), labels, None if first else most)
        return codes - first if first else codes

    def _values(self, name: str, values: Array) -> Array:
        self.xp.require(name, FINITE, values)
        return self.xp.wide(values)

    @once
    def label(self) -> Array:
        """The true class as int64: a code, or 0/1 per column."""
        return self._codes(self.names[0], self.raw_true)

    @once
    def y_true(self) -> Array:
        """The true value, or label, as float64."""
        if self.task.kind == "regression":
            return self._values(self.names[0], self.raw_true)
        return self.xp.wide(self.label)

    @once
    def y_pred(self) -> Array:
        """The finite prediction as float64."""
        return self._values(self.names[1], self.raw_pred)

    @once
    def error(self) -> Array:
        names = self.names
        if "y_true" in vars(self):
            return self.y_true - self._values(names[1], self.raw_pred)
        return self._values(names[0], self.raw_true) - self._values(names[1], self.raw_pred)  # in place, for NumPy

    @once
    def score(self) -> Array:
        """The scores as they were passed."""
        self.xp.require(self.names[1], NOT_NAN, self.raw_pred)
        return self.raw_pred

    @once
    def scaled(self) -> Array:
        """The scores as they were passed, known to be on the scale that the task says."""
        xp, task = self.xp, self.task
        if task.from_logits or task.raw_scores:
            return self.score
        xp.require(self.names[1], CLASS_PROBABILITY if task.kind == "multiclass" else PROBABILITY, self.raw_pred)
        if task.kind == "multiclass":
            xp.require(f"{self.names[1]}, summed over each row,", SUMS_TO_ONE, xp.sum(xp.wide(self.raw_pred), axis=-1))
        return self.raw_pred

    @once
    def decision(self) -> Array:
        """The predicted class, as `label` gives the true one."""
        if self.task.hard:
            return self._codes(self.names[1], self.raw_pred)
        return self._decided_by_scores(self.xp.int64)

    def _decided_by_scores(self, dtype: Any) -> Array:
        xp, task = self.xp, self.task
        if task.kind == "multiclass":
            return xp.astype(xp.best(self.names[1], self.raw_pred), dtype, copy=False)
        return xp.astype(reaches(xp, self.scaled, task.threshold_on_scale), dtype)

    def label_and_decision(self, most: int) -> tuple[Array, Array]:
        """Both in one dtype, which is the quickest for arithmetic that stays within 0..most."""
        label = self._codes(self.names[0], self.raw_true, most)
        if self.task.hard:
            return label, self._codes(self.names[1], self.raw_pred, most)
        return label, self._decided_by_scores(label.dtype)

    def row_counts(self, chosen: tuple[bool, ...] | None = None) -> tuple[Array, ...]:
        """The (tp, fp, fn, tn) among each multilabel row's own labels, or among the `chosen` ones."""
        counted = self.__dict__.setdefault("_row_counts", {})
        if chosen not in counted:
            xp, label, decision, width = self.xp, self.y_true, self.xp.wide(self.decision), self.task.width
            cells = None if self.cells is None else xp.wide(self.cells)
            if chosen is not None:
                wanted = xp.asarray(tuple(map(float, chosen)), dtype=xp.float64, device=xp.device)
                cells = (xp.ones_like(label) if cells is None else cells) * wanted
            if cells is not None:
                label, decision, width = label * cells, decision * cells, xp.sum(cells, axis=-1)
            tp, actual, predicted = (xp.sum(x, axis=-1) for x in (label * decision, label, decision))
            counted[chosen] = tp, predicted - tp, actual - tp, tp + width - actual - predicted
        return counted[chosen]

    @once
    def class_scores(self) -> ClassScores:
        return ClassScores(self.xp, self.names[1], self.raw_pred, self.task.width)

    @once
    def ranked_score(self) -> Array:
        """What orders the rows of each column. Multiclass logits compare across rows only after a softmax."""
        if self.task.kind != "multiclass":
            return self.score
        return self.class_scores.log_softmax if self.task.from_logits else self.scaled

    @once
    def probability(self) -> Array:
        xp = self.xp
        if not self.task.from_logits:
            return xp.wide(self.scaled)
        if self.task.kind != "multiclass":
            return sigmoid(xp, xp.wide(self.score))
        return self.class_scores.softmax

    @once
    def top_probability(self) -> Array:
        """That of a multiclass row's predicted class."""
        if self.task.from_logits:
            return self.class_scores.top_softmax
        return self.xp.wide(self.xp.pick(self.scaled, self.decision))

    @once
    def is_true_class(self) -> Array:
        """A boolean beside each multiclass score."""
        return self.xp.columns(self.raw_pred) == self.label[:, None]
