"""The summary of predicted labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import Array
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
        self.ignored: int | None = None  # a class that macro averages leave out
        self.listed = False  # do macro averages take every class, not only those with some mass?
        if counts is not None:
            self.__dict__["counts"] = counts

    @once
    def counts(self) -> Counts:
        matrix = self.matrix
        tp = matrix.diagonal(axis1=-2, axis2=-1)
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

    @property
    def shape(self) -> tuple[int, ...]:
        k = self.task.width
        if self.task.kind == "multilabel":
            return (k, 2, 2)
        if not self.matrix:
            return (4, k)
        require_room(k * k, f"A confusion matrix of {k:,} classes")
        return (k, k)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        label, decision, k = reading.label, reading.decision, self.task.width
        weight = reading.weight_for(label)
        if self.task.kind == "multilabel":
            return [(xp.columns(label) * 4 + (label * 2 + decision), weight)]
        if self.matrix:
            return [(label * k + decision, weight)]
        wrong = xp.astype(label != decision, xp.int64) * k
        return [(label + wrong, weight), (decision + wrong + 2 * k, weight)]

    def summary(self, table: np.ndarray, classes: Sequence[Any], integer_mass: bool) -> Confusion:
        table = super().summary(table, classes, integer_mass)
        if self.task.kind == "multilabel":
            counts = Counts(table[..., 1, 1], table[..., 0, 1], table[..., 1, 0], table[..., 0, 0])
            return Confusion(classes, counts=counts, multilabel=True, integer_mass=integer_mass)
        if self.matrix:
            return Confusion(classes, matrix=table, integer_mass=integer_mass)
        counts = one_against_rest(table[..., 0, :], table[..., 3, :], table[..., 1, :], integer_mass)
        return Confusion(classes, counts=counts, integer_mass=integer_mass)
