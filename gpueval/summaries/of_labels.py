"""The summaries of two vectors of labels whose classes are not known in advance."""

from functools import lru_cache
from typing import Any

import numpy as np

from gpueval.backends import Backend, Rows
from gpueval.checks import BadValue, listed
from gpueval.inputs.arrays import is_sparse, no_rows
from gpueval.inputs.labels import Labels, encode_classes, positions, renumber
from gpueval.inputs.targets import read_predicted
from gpueval.inputs.task import Task
from gpueval.summaries.confusion import Confusion, ConfusionRecipe
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.of_indicators import IndicatorPair, SparsePair
from gpueval.summaries.source import Batch, Summaries

_SMALL = 1 << 16  # rows for which a wrong guess at the labels' range costs less than a look at a sample
_SAMPLE = 2048
_FEW = 16
_CELLS_IN_CACHE = 1 << 14  # a larger matrix is slower to count than tallies are
_WIDEST_MATRIX, _WIDEST_TALLIES = 2048, 1 << 20  # ranges of labels that are counted without being renumbered


def paired(
    backend: Backend, y_true: Any, y_pred: Any, weight: Any, names: tuple[str, str] = ("y_true", "y_pred")
) -> "LabelPair | IndicatorPair":
    """The summaries of true and predicted labels, which are vectors or 0/1 matrices."""
    rows, text = read_predicted(backend, y_true, y_pred, weight, names)
    if rows.y_true.ndim == 1:
        return LabelPair(backend, rows, text)
    return (SparsePair if is_sparse(rows.y_true) else IndicatorPair)(backend, rows)


class LabelPair(Summaries):
    """Vectors of numbers, or of codes into `names`."""

    task = Task("multiclass", hard=True)  # its width is not known until the labels are counted

    def __init__(self, backend: Backend, rows: Rows, names: np.ndarray | None) -> None:
        self.backend, self.rows, self.names = backend, rows, names
        self.integer_mass = rows.weight is None or backend.kind(rows.weight) != "f"
        self.found: dict[bool, Confusion] = {}
        self.only: list[Any] | None = None  # the caller's list of classes, if a matrix need not tell the others apart

    def confusion(self, matrix: bool = False) -> Confusion:
        """The summary, over the classes that occur."""
        if matrix not in self.found:
            weight = self.rows.weight
            # Counting skips rows of zero weight, but their labels are classes all the same.
            counted = (weight is None or self.backend.extent(weight)[0] > 0) and self._of_a_range(matrix)
            self.found[matrix] = counted or self._of_any_labels(matrix, self.only if matrix else None)
            self.found[matrix].listed = True
        return self.found[matrix]

    def moments(self, *terms: Term) -> list[Moment]:
        rows, classes = self.encoded()
        return Batch(self.backend, rows, Task("multiclass", len(classes), hard=True)).moments(*terms)

    def require_one_of(self, labels: list[Any]) -> None:
        name, rows = self.rows.names[0], self.rows
        classes = self._named(encode_classes(self.backend, name, Labels(rows.y_true), rows.weight).classes)
        if (positions(labels, classes) < 0).all():
            raise ValueError(f"None of the labels {listed(labels)} occurs in {name}.")

    def among(self, labels: list[Any]) -> Batch | None:
        """The rows whose two labels are both listed, numbered in that order; None if they have no mass."""
        self.require_one_of(labels)
        xp, (rows, _) = self.backend.xp, self.encoded(labels)
        kept = (rows.y_true < len(labels)) & (rows.y_pred < len(labels))
        if not xp.any(kept if rows.weight is None else kept & (self.backend.ops.wide(rows.weight) != 0)):
            return None
        return Batch(self.backend, rows._replace(mask=kept), Task("multiclass", len(labels), hard=True), labels)

    def _range(self, guess: bool) -> tuple[int, int] | None:
        """The least and the greatest label, or a cheap guess at them; None if they are not small whole numbers."""
        backend, (y_true, y_pred), n = self.backend, self.rows[:2], self.rows.y_true.shape[0]
        if guess and n <= _SMALL:
            return 0, _FEW - 1
        extremes = backend.extent(y_true[:: n // _SAMPLE]) if guess else backend.extent(y_true) + backend.extent(y_pred)
        if not all(abs(x) < 2**53 and x == int(x) for x in extremes):
            return None
        low, high = int(min(extremes)), int(max(extremes))
        low = 0 if 0 < low <= max(high // 2, _FEW) else low
        return low, max(high + (high - low) // 32, low + _FEW - 1) if guess else high  # room for rare classes

    def _of_a_range(self, matrix: bool) -> Confusion | None:
        """Count over a guess at the labels' range, then over the true range. None if that is too wide."""
        n = self.rows.y_true.shape[0]
        for guess in (True, False):
            if not (found := self._range(guess)):
                return None
            width = found[1] - found[0] + 1
            if width > (_WIDEST_MATRIX if matrix else _WIDEST_TALLIES) or width ** (1 + matrix) > 16 * n + 4096:
                return None
            recipe = _recipe(width, found[0], matrix or width * width <= min(max(n // 8, _FEW**2), _CELLS_IN_CACHE))
            try:
                return self._occurring(recipe, recipe.count(self.backend, self.rows))
            except BadValue as error:
                if not (guess and error.check.integer):
                    raise
        return None

    def _occurring(self, recipe: ConfusionRecipe, table: np.ndarray) -> Confusion:
        seen = np.add.reduce(table + table.T if recipe.matrix and len(table) < 64 else table, 0)
        if recipe.matrix and len(table) >= 64:
            seen += table.sum(axis=1)
        (places,) = seen.nonzero()
        if places[-1] == len(places) - 1:
            table = table[: len(places) if recipe.matrix else None, : len(places)]
        else:
            table = (table.take(places, 0) if recipe.matrix else table).take(places, 1)
        classes = places + recipe.task.first if recipe.task.first else places
        return recipe.summary(table, self._named(classes), self.integer_mass)

    def _named(self, classes: np.ndarray) -> list[Any]:
        if self.names is not None:
            return self.names[classes.astype(np.int64)].tolist()
        kinds = self.backend.kind(self.rows.y_true) + self.backend.kind(self.rows.y_pred)
        return (classes.astype(float) if "f" in kinds else classes.astype(bool) if kinds == "bb" else classes).tolist()

    def encoded(self, only: list[Any] | None = None) -> tuple[Rows, list[Any]]:
        """The rows as codes, and the classes. With `only`, those are the classes, and the next code is any other."""
        backend, rows = self.backend, self.rows
        sides = [encode_classes(backend, rows.names[i], Labels(rows[i]), rows.weight) for i in (0, 1)]
        found = [self._named(side.classes) for side in sides]
        classes = only or sorted({*found[0], *found[1]})
        y_true, y_pred = (
            renumber(backend, side.codes, np.append(positions(names, classes), -1) % (len(classes) + 1))
            for side, names in zip(sides, found, strict=True)
        )
        return rows._replace(y_true=y_true, y_pred=y_pred), classes

    def _of_any_labels(self, matrix: bool, only: list[Any] | None) -> Confusion:
        rows, classes = self.encoded(only)
        classes = [*classes, None] if only else classes
        recipe = _recipe(max(len(classes), 1), 0, matrix)
        table = recipe.count(self.backend, rows)
        if not table.any():
            raise no_rows()
        return recipe.summary(table, classes, self.integer_mass)


@lru_cache(maxsize=64)
def _recipe(width: int, first: int, matrix: bool) -> ConfusionRecipe:
    return ConfusionRecipe(Task("multiclass", width, hard=True, first=first), matrix)
