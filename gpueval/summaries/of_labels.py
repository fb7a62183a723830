"""The `Confusion` of two arrays of labels whose classes are not known in advance."""

from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from gpueval.backends import HOST, Array, Backend, Rows
from gpueval.checks import BINARY, BadValue, listed
from gpueval.inputs.arrays import is_sparse, mismatch, no_rows, per_row, require_same_shape, squeezed
from gpueval.inputs.labels import Labels, encode_classes, label_list, positions, read_label_pair, renumber
from gpueval.summaries.confusion import Confusion, ConfusionRecipe, Counts
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.reading import Reading, Setup
from gpueval.summaries.source import Batch, Summaries

_SMALL = 1 << 16  # rows for which a wrong guess at the labels' range costs less than a look at a sample
_SAMPLE = 2048
_FEW = 16
_CELLS_IN_CACHE = 1 << 14  # a larger matrix is slower to count than tallies are
_SINGLE_LABEL = Setup("multiclass", hard=True)  # its width is not known until the labels are counted
_WIDEST_MATRIX, _WIDEST_TALLIES = 2048, 1 << 20  # ranges of labels that are counted without being renumbered


class LabelPair(Summaries):
    """True and predicted labels of one shape: vectors, or 0/1 matrices, which may be sparse."""

    def __init__(
        self, backend: Backend, y_true: Any, y_pred: Any, weight: Any, names: tuple[str, str] = ("y_true", "y_pred")
    ) -> None:
        self.backend, self.names = backend, None
        self.sparse = (is_sparse(y_true) or is_sparse(y_pred)) and np.shape(y_true)[1:] not in ((), (1,))
        if self.sparse:
            y_true, y_pred = _sparse_indicator(names[0], y_true), _sparse_indicator(names[1], y_pred)
        else:
            (y_true, self.names), (y_pred, _) = read_label_pair(backend, names, y_true, y_pred)
        y_true, y_pred = squeezed(names[0], y_true), squeezed(names[1], y_pred)
        if y_true.ndim < y_pred.ndim:
            raise ValueError(f"{mismatch(names, y_true, y_pred)} Pass predicted labels, not scores.")
        require_same_shape(names, y_true, y_pred)
        self.multilabel = y_true.ndim == 2
        if self.multilabel and self.names is not None:
            raise ValueError(f"{names[0]} has several columns, so it must hold 0 and 1, but it holds text.")
        weight = per_row(backend, "sample_weight", weight, y_true)
        self.rows = Rows(y_true, y_pred, weight, None, None, None, None, 1, None, names)
        self.whole = weight is None or backend.kind(weight) != "f"
        self.setup = Setup("multilabel", y_true.shape[1], hard=True) if self.multilabel else _SINGLE_LABEL
        self.found: dict[bool, Confusion] = {}
        self.only: list[Any] | None = None  # the caller's list of classes, if a matrix need not tell the others apart

    def moments(self, *terms: Term) -> list[Moment]:
        if self.sparse:  # only terms of each row's counts reach here
            reading, weight = SimpleNamespace(row_counts=self.sparse_counts(axis=1)), self.host_weight()
            sums = [term.function(HOST.ops, reading, *term.arguments) @ weight for term in terms]
            return [Moment(*np.array([[value], [weight.sum()], [len(weight)]])) for value in sums]
        if self.multilabel:
            return Batch(self.backend, self.rows, self.setup).moments(*terms)
        rows, classes = self.encoded(self.only)
        return Batch(self.backend, rows, Setup("multiclass", len(classes) + 1, hard=True)).moments(*terms)

    def with_columns(self, labels: Any) -> "LabelPair":
        places, chosen = positions(label_list("labels", labels), list(range(self.setup.width))), copy(self)
        if not self.multilabel or (places < 0).any():
            raise ValueError(f"labels must be column numbers of multilabel input; got {listed(labels)}.")
        index, take = self.backend.asarray(places), self.backend.xp.take
        y_true, y_pred = (x[:, places] if self.sparse else take(x, index, axis=1) for x in self.rows[:2])
        chosen.rows = self.rows._replace(y_true=y_true, y_pred=y_pred)
        chosen.setup, chosen.found = self.setup._replace(width=len(places)), {}
        return chosen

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
        return Batch(self.backend, rows._replace(mask=kept), Setup("multiclass", len(labels), hard=True), labels)

    def row_counts(self) -> tuple[Any, Counts]:
        """Each multilabel row's counts times its weight, and the namespace that they are in."""
        if self.sparse:
            return np, Counts(*(self.host_weight() * mass for mass in self.sparse_counts(axis=1)))
        xp, weight = self.backend.xp, self.rows.weight
        counts = self.backend.map(_RowCounts(self.setup), self.rows)
        if not counts:
            raise no_rows()
        if counts[0].shape[0] < self.rows.shape[0]:  # put back the rows of zero weight
            present = xp.astype(self.backend.ops.wide(weight) != 0, xp.int64)
            source = self.backend.cumulative(present) * present
            counts = tuple(self.backend.take(xp.concat([mass[:1] * 0, mass]), source) for mass in counts)
        return xp, Counts(*counts)

    def confusion(self, matrix: bool = False) -> Confusion:
        """The summary, over the classes that occur."""
        if matrix not in self.found:
            self.found[matrix] = self._counted(matrix)
        return self.found[matrix]

    def _counted(self, matrix: bool) -> Confusion:
        if self.multilabel:
            confusion = self._of_indicators()
        else:
            weight = self.rows.weight
            # Counting skips rows of zero weight, but their labels are classes all the same.
            dense = weight is None or self.backend.extent(weight)[0] > 0
            confusion = (dense and self._of_a_range(matrix)) or self._of_any_labels(
                matrix, self.only if matrix else None
            )
        confusion.listed = True
        return confusion

    def _of_indicators(self) -> Confusion:
        classes = range(self.rows.y_true.shape[1])
        if self.sparse:
            confusion = Confusion(classes, counts=self.sparse_counts(axis=0), multilabel=True, whole=self.whole)
        else:
            recipe = ConfusionRecipe(self.setup)
            confusion = recipe.summary(recipe.count(self.backend, self.rows), classes, self.whole)
        if not np.any(confusion.counts):
            raise no_rows()
        return confusion

    def sparse_counts(self, axis: int) -> Counts:
        """Weighted counts per label (axis 0), or plain counts per row (axis 1)."""
        y_true, y_pred, weight = self.rows[:3]
        along = np.ones(y_true.shape[axis]) if axis or weight is None else self.host_weight()
        tp, actual, predicted = ((x if axis else x.T) @ along for x in (y_true.multiply(y_pred), y_true, y_pred))
        return Counts(tp, predicted - tp, actual - tp, np.maximum(along.sum() - actual - predicted + tp, 0))

    def host_weight(self) -> np.ndarray:
        """Every row's checked weight."""
        if self.rows.weight is None:
            return np.ones(self.rows.y_true.shape[0])
        if not self.backend.map(_nothing, Rows(self.rows.weight, weight=self.rows.weight)):
            raise no_rows()
        return self.backend.to_host(self.rows.weight).astype(np.float64)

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
                if not (guess and error.check.whole):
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
        classes = places + recipe.setup.first if recipe.setup.first else places
        return recipe.summary(table, self._named(classes), self.whole)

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
        return recipe.summary(table, classes, self.whole)


@dataclass(frozen=True)
class _RowCounts:
    setup: Setup

    def __call__(self, xp: Any, rows: Rows) -> tuple[Array, ...]:
        counts = Reading(xp, rows, self.setup).row_counts
        return counts if rows.weight is None else tuple(mass * rows.weight for mass in counts)


@lru_cache(maxsize=64)
def _recipe(width: int, first: int, matrix: bool) -> ConfusionRecipe:
    return ConfusionRecipe(Setup("multiclass", width, hard=True, first=first), matrix)


def _nothing(xp: Any, rows: Rows) -> tuple[Array]:
    return (rows.weight > 0,)


def _sparse_indicator(name: str, x: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(x if is_sparse(x) else np.asarray(x), dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    if (bad := matrix.data[(matrix.data != 0) & (matrix.data != 1)]).size:
        raise BadValue(name, BINARY, bad[0])
    return matrix
