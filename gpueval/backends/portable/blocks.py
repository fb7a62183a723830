"""Cut a batch into blocks of present rows, so that no temporary is the size of the input."""

import itertools
import math
from typing import TYPE_CHECKING, Any

from gpueval.backends.portable.ops import Ops
from gpueval.backends.rows import ROW_ARRAYS, Array, Rows
from gpueval.checks import MASK, WEIGHT

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend

Index = tuple[Any, ...]


def block_indices(shape: tuple[int, ...], most: int) -> list[Index]:
    """Indices that cover `shape` in row order, each selecting at most `most` rows."""
    if not math.prod(shape):
        return []
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    length, step = shape[axis], most // math.prod(shape[axis + 1 :])
    return [
        (*leading, slice(start, min(start + step, length)), ...)
        for leading in itertools.product(*map(range, shape[:axis]))
        for start in range(0, length, step)
    ]


def presence(
    xp: Any, *, mask: Array = None, weight: Array = None, y_true: Array = None, ignore: int | None = None
) -> Array:
    """True except where `mask` is false, `weight` is zero or `y_true` equals `ignore`; None if none of them is given.

    `xp` is the namespace of row programs. A mask of numbers is checked, and must hold only 0 and 1.
    """
    present = mask if mask is None or mask.dtype == xp.bool else xp.codes("mask", MASK, mask) == 1
    if ignore is not None:
        wanted = xp.comparable(y_true) != ignore
        present = wanted if present is None else present & wanted
    if weight is not None:
        weighs = xp.wide(weight) != 0
        present = weighs if present is None else present & weighs
    return present


def flattened(xp: Ops, backend: "Backend", rows: Rows, index: Index | None) -> list[Array]:
    """The arrays of the rows at `index` (None for all), along one axis, with 16-bit floats and the weights widened."""
    arrays: list[Array] = list(rows[:ROW_ARRAYS])
    for field, full in enumerate(arrays):
        if full is not None:
            array = full if index is None else full[index]
            if rows.axes > 1:
                array = xp.reshape(array, (-1, *full.shape[rows.axes :]))
            arrays[field] = backend.widen_half(array)
    if rows.weight is not None:
        arrays[2] = xp.wide(arrays[2])
    return arrays


def load_block(xp: Ops, backend: "Backend", rows: Rows, index: Index | None) -> Rows:
    """The present rows at `index` (None for all), flattened to one axis, with their weights checked and widened."""
    y_true, y_pred, weight, mask, group, cells, ignore, axes, _, _ = rows
    if weight is mask is group is cells is ignore is index is None and axes == 1 and y_pred is not None:
        y_true, y_pred = backend.widen_half(y_true), backend.widen_half(y_pred)  # Small batches mostly come this way.
        return rows if y_true is rows.y_true and y_pred is rows.y_pred else rows._replace(y_true=y_true, y_pred=y_pred)
    arrays = flattened(xp, backend, rows, index)
    y_true, _, weight, mask, _, _ = arrays
    arrays[3] = None
    keep = presence(xp, mask=mask, weight=weight, y_true=y_true, ignore=rows.ignore)
    if keep is not None and not xp.all(keep):
        kept = backend.nonzero(keep)
        arrays = [None if array is None else backend.take(array, kept) for array in arrays]
    y_true, y_pred, weight, _, group, cells = arrays
    if weight is not None and weight.shape[0]:
        xp.require("sample_weight", WEIGHT, weight)
    return Rows(y_true, y_pred, weight, None, group, cells, None, 1, rows.table, rows.names)
