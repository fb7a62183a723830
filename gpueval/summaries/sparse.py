"""The tables of multilabel labels that are held as CSR matrices of 0 and 1, which are never made dense."""

from typing import Any

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.checks import WEIGHT
from gpueval.summaries.counts import GroupCounts, require_room
from gpueval.summaries.moments import GroupTotals, MomentsRecipe
from gpueval.summaries.plan import TableRecipe


class SparseReading:
    """What the terms of predicted labels ask of a `Reading`."""

    def __init__(self, rows: Rows) -> None:
        self.matrices = rows.y_true.multiply(rows.y_pred), rows.y_true, rows.y_pred
        self.weight = np.ones(rows.y_true.shape[0])
        if rows.weight is not None:
            self.weight = HOST.widen_half(rows.weight).astype(np.float64)
            HOST.ops.require("sample_weight", WEIGHT, self.weight)

    def row_counts(self, chosen: tuple[bool, ...] | None = None) -> tuple[np.ndarray, ...]:
        wanted = np.ones(self.matrices[0].shape[1]) if chosen is None else np.array(chosen, np.float64)
        return _counts(wanted.sum(), *(matrix @ wanted for matrix in self.matrices))


def _counts(total: Any, tp: np.ndarray, actual: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
    return tp, predicted - tp, actual - tp, np.maximum(total - actual - predicted + tp, 0)


def by_group(recipe: TableRecipe, rows: Rows, group: np.ndarray, n_groups: int) -> GroupCounts | GroupTotals:
    """As `recipe.by_group`. The only table of counts that labels have is the confusion."""
    from scipy.sparse import csr_array

    reading = SparseReading(rows)
    present = np.flatnonzero(reading.weight)
    if isinstance(recipe, MomentsRecipe):
        terms = [term.function(HOST.ops, reading, *term.arguments) for term in recipe.terms]
        return recipe.by_group(HOST, [x[present] for x in (reading.weight, *terms)], group[present], n_groups)
    require_room(4 * recipe.task.width * n_groups, f"{n_groups:,} groups of {recipe.task.width:,} labels")
    members = csr_array((reading.weight[present], (group[present], present)), (n_groups, len(group)))
    tp, fp, fn, tn = _counts(members.sum(axis=1)[:, None], *((members @ x).toarray() for x in reading.matrices))
    return GroupCounts.of_table(np.stack([tn, fp, fn, tp], axis=-1).reshape(n_groups, -1))


def table(recipe: TableRecipe, rows: Rows) -> np.ndarray:
    """As `recipe.count`."""
    return by_group(recipe, rows, np.zeros(rows.y_true.shape[0], np.int64), 1).overall(recipe)  # type: ignore[arg-type]
