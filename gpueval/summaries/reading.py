"""How a task's rows are read: checked labels, decisions and probabilities, written once for every row program."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gpueval.backends import Array, Rows
from gpueval.checks import BINARY, FINITE, LARGEST, MASK, NOT_NAN, PROBABILITY, Check, label_range

TASKS = ("binary", "multiclass", "multilabel", "regression")
_TOP_LOGIT = Check("each row's greatest logit must be finite", -LARGEST, LARGEST)


class Setup(NamedTuple):
    task: str
    width: int = 2  # the classes, labels or outputs
    from_logits: bool = False
    threshold: float = 0.5
    hard: bool = False  # is `y_pred` labels even when its dtype is a float?
    first: int = 0  # the lowest label
    ignored_cell: int | None = None  # a value of `y_true` that masks its own column alone

    @property
    def columns(self) -> int:
        """How many scores or values each row has."""
        return 1 if self.task == "binary" else self.width


class once:
    """`functools.cached_property`, without the lock that makes threads take turns on Python 3.11."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


def sigmoid(xp: Any, logit: Array) -> Array:
    return 1.0 / (1.0 + xp.exp(-logit))


class Reading:
    """A block of rows under a `Setup`. Each view is checked and computed once, however many terms use it."""

    def __init__(self, xp: Any, rows: Rows, setup: Setup) -> None:
        self.xp, self.setup, self.names, self.weight = xp, setup, rows.names, rows.weight
        self.raw_true, self.raw_pred, self.cells = rows.y_true, rows.y_pred, rows.cells
        if self.cells is not None:
            self.cells = xp.codes("mask", MASK, self.cells) == 1
        if setup.ignored_cell is not None:
            wanted = xp.wide(rows.y_true) != setup.ignored_cell
            self.cells = wanted if self.cells is None else self.cells & wanted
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

    def _codes(self, name: str, labels: Array) -> Array:
        task, width, first = self.setup.task, self.setup.width, self.setup.first
        if task != "multiclass" or labels.ndim > 1:
            return self.xp.codes(name, BINARY, labels)
        codes = self.xp.codes(name, label_range(first, first + width - 1), labels)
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
        if self.setup.task == "regression":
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
        """The scores as they were passed, known to be logits or probabilities as the setup says."""
        if self.setup.from_logits:
            return self.score
        self.xp.require(self.names[1], PROBABILITY, self.raw_pred)
        return self.raw_pred

    @once
    def decision(self) -> Array:
        """The predicted class, as `label` gives the true one."""
        xp, setup = self.xp, self.setup
        if setup.hard:
            return self._codes(self.names[1], self.raw_pred)
        if setup.task == "multiclass":
            return xp.best(self.names[1], self.raw_pred)
        threshold = setup.threshold
        if setup.from_logits:
            threshold = math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else (threshold - 0.5) * math.inf
        return xp.astype(xp.wide(self.scaled) >= threshold, xp.int64)

    @once
    def row_counts(self) -> tuple[Array, ...]:
        """The (tp, fp, fn, tn) among each multilabel row's own labels."""
        xp, label, decision = self.xp, self.y_true, self.xp.wide(self.decision)
        width = self.setup.width
        if self.cells is not None:
            cells = xp.wide(self.cells)
            label, decision, width = label * cells, decision * cells, xp.sum(cells, axis=-1)
        tp, actual, predicted = (xp.sum(x, axis=-1) for x in (label * decision, label, decision))
        return tp, predicted - tp, actual - tp, tp + width - actual - predicted

    @once
    def shifted_logits(self) -> Array:
        """Multiclass logits less their row's greatest."""
        logits = self.xp.wide(self.raw_pred)
        top = self.xp.max(logits, axis=-1)
        self.xp.require(self.names[1], _TOP_LOGIT, top)
        return logits - top[:, None]

    @once
    def log_softmax(self) -> Array:
        """Accurate enough to rank by: confident rows stay distinct, and equal rows tie in any column order."""
        xp, shifted = self.xp, self.shifted_logits
        is_top = shifted == 0.0
        others = xp.where(is_top, -xp.inf, shifted)
        second = xp.max(others, axis=-1)
        second = xp.where(second > -xp.inf, second, 0.0)
        unit = 2.0 ** (62 - self.setup.width.bit_length())  # integers sum alike in every order
        total = xp.sum(xp.astype(xp.exp(others - second[:, None]) * unit, xp.int64), axis=-1)
        tops = xp.sum(xp.astype(is_top, xp.int64), axis=-1)
        return shifted - xp.log1p(xp.wide(total) / unit * xp.exp(second) + xp.wide(tops - 1))[:, None]

    @once
    def probability(self) -> Array:
        xp = self.xp
        if not self.setup.from_logits:
            return xp.wide(self.scaled)
        if self.setup.task != "multiclass":
            return sigmoid(xp, xp.wide(self.score))
        odds = xp.exp(self.shifted_logits)
        return odds / xp.sum(odds, axis=-1)[:, None]

    @once
    def is_true_class(self) -> Array:
        """A boolean beside each multiclass score."""
        if self.label.ndim > 1:
            return self.label == 1
        return self.xp.columns(self.raw_pred) == self.label[:, None]
