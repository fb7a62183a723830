"""The summary of predicted labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array
from gpueval.checks import BINARY, INTEGER, label_range
from gpueval.inputs.arrays import EXACT_INTEGERS
from gpueval.once import once
from gpueval.summaries.counts import CountRecipe, Pairs, require_room
from gpueval.summaries.reading import Reading


class Counts(NamedTuple):
    """Float64 one-against-the-rest masses, with the classes along the last axis."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


class Confusion:
    """`counts` per class, and the `matrix` (rows true) where that was asked for. Leading axes are groups or such."""

    def __init__(
        self,
        classes: Sequence[Any],
        *,
        matrix: Array = None,
        counts: Counts | None = None,
        multilabel: bool = False,
        integer_mass: bool = False,
        xp: Any = np,
    ) -> None:
        self.classes, self.matrix, self.multilabel, self.integer_mass, self.xp = (
            classes,
            matrix,
            multilabel,
            integer_mass,
            xp,
        )
        self.ignored: int | None = None  # a class that averages leave out
        self.all_occur = False  # is it known that `occurs` is all true?
        if counts is not None:
            self.__dict__["counts"] = counts

    @once
    def counts(self) -> Counts:
        matrix = self.matrix
        tp = matrix.diagonal(axis1=-2, axis2=-1)
        if matrix.shape[-1] == 2:  # each class's misses are the other's false alarms, so nothing is summed
            fn = matrix[..., ::-1].diagonal(axis1=-2, axis2=-1)
            return one_against_rest(tp, fn[..., ::-1], fn, self.integer_mass)
        if self.integer_mass:
            return one_against_rest(tp, matrix.sum(axis=-2) - tp, matrix.sum(axis=-1) - tp, True)
        errors = matrix * ~np.eye(matrix.shape[-1], dtype=bool)  # subtracting a large weight would lose a small one
        return one_against_rest(tp, errors.sum(axis=-2), errors.sum(axis=-1), False)

    @once
    def actual(self) -> Array:
        return self.counts.tp + self.counts.fn

    @once
    def predicted(self) -> Array:
        return self.counts.tp + self.counts.fp

    @once
    def total(self) -> Array:
        """The mass of the rows, for a single-label task."""
        return self.xp.sum(self.actual, axis=-1)

    @once
    def occurs(self) -> Array:
        """Which classes have some mass, in the truth or in the predictions."""
        return self.actual + self.counts.fp > 0

    def as_counted(self, mass: Array) -> Array:
        """Masses as users get them: int64, unless there were fractional weights."""
        return self.xp.astype(mass, self.xp.int64) if self.integer_mass else mass


def one_against_rest(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, integer_mass: bool) -> Counts:
    if tp.shape[-1] == 2:
        return Counts(tp, fp, fn, tp[..., ::-1])
    actual = tp + fn
    total = actual.sum(axis=-1, keepdims=True)
    if integer_mass:
        return Counts(tp, fp, fn, total - actual - fp)
    dominant = actual > 0.75 * total  # taking such a class from the total would lose the small rest
    others = np.where(dominant, np.where(dominant, 0, actual).sum(axis=-1, keepdims=True), total - actual)
    return Counts(tp, fp, fn, np.maximum(others - fp, 0))


@dataclass(frozen=True)
class ConfusionRecipe(CountRecipe):
    """The k x k matrix; or, without `matrix`, four tallies a class. A multilabel task has a 2 x 2 matrix a label."""

    matrix: bool = True
    key = "confusion"

    @once
    def shape(self) -> tuple[int, ...]:
        k = self.task.width
        if self.task.kind == "multilabel":
            return (k, 2, 2)
        if not self.matrix:
            return (4, k)
        require_room(k * k, f"A confusion matrix of {k:,} classes")
        return (k, k)

    @property
    def is_tallies(self) -> bool:
        return not self.matrix and self.task.kind != "multilabel"

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        (label, decision), k = reading.label_and_decision(self.size), self.task.width
        weight = reading.weight_for(label)
        if self.task.kind == "multilabel":
            return [(xp.astype(xp.columns(label) * 4, label.dtype) + (label * 2 + decision), weight)]
        if self.matrix:
            return [(label * k + decision, weight)]
        return [(cell, weight) for cell in self.tally_cells(xp, label, decision)]

    def tally_cells(self, xp: Any, label: Array, decision: Array) -> tuple[Array, Array]:
        """A row counts once for its true class and once for its predicted one: among the right, or among the wrong."""
        wrong = xp.astype(label != decision, label.dtype) * self.task.width
        return label + wrong, decision + wrong + 2 * self.task.width

    def occurring(self, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The table of only the classes that have some mass, and their codes."""
        mass = np.add.reduce(table, 0)
        (codes,) = (mass + np.add.reduce(table, 1) if self.matrix else mass).nonzero()
        if codes[-1] == len(codes) - 1:
            return table[: len(codes) if self.matrix else None, : len(codes)], codes
        return (table.take(codes, 0) if self.matrix else table).take(codes, 1), codes

    def summary(self, table: np.ndarray, classes: Sequence[Any], integer_mass: bool) -> Confusion:
        table = super().summary(table, classes, integer_mass)
        if self.task.kind == "multilabel":
            counts = Counts(table[..., 1, 1], table[..., 0, 1], table[..., 1, 0], table[..., 0, 0])
            return Confusion(classes, counts=counts, multilabel=True, integer_mass=integer_mass)
        if self.matrix:
            return Confusion(classes, matrix=table, integer_mass=integer_mass)
        counts = one_against_rest(table[..., 0, :], table[..., 3, :], table[..., 1, :], integer_mass)
        return Confusion(classes, counts=counts, integer_mass=integer_mass)


@dataclass(frozen=True)
class Agreement(CountRecipe):
    """The masses of the rows whose predicted label is right, and wrong. Any integers will do as the classes."""

    key = "agreement"

    @property
    def shape(self) -> tuple[int, ...]:
        return (2,)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        (true_name, predicted_name), label, decision = reading.names, reading.raw_true, reading.raw_pred
        if label.dtype == decision.dtype:
            xp.require(true_name, INTEGER, label)
            xp.require(predicted_name, INTEGER, decision)
        else:
            exact = label_range(1 - EXACT_INTEGERS, EXACT_INTEGERS - 1)
            label, decision = xp.codes(true_name, exact, label), xp.codes(predicted_name, exact, decision)
        return [(xp.codes("", BINARY, label != decision, self.size), reading.weight)]
