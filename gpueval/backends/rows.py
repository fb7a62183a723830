"""A batch of rows, and the row programs that backends run over it."""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any


class Rows(NamedTuple):
    """Arrays of one backend whose first `axes` axes index the rows, with any strides.

    `y_true`, `y_pred` and `cells` may have one more axis, the classes or columns. A row is absent, and so neither
    checked nor seen by a program, where `mask` is false, `weight` is zero or `y_true` equals `ignore`.
    """

    y_true: Array
    y_pred: Array = None
    weight: Array = None
    mask: Array = None
    group: Array = None
    cells: Array = None  # a mask of single columns, which programs apply themselves
    ignore: int | None = None
    axes: int = 1
    table: Array = None  # a small vector for `lookup`
    names: tuple[str, str] = ("y_true", "y_pred")  # what the caller calls the first two, for errors

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.y_true.shape[: self.axes])

    @property
    def width(self) -> int:
        """How many values the widest array holds per row."""
        for array in (self.y_pred, self.y_true):
            if array is not None and array.ndim > self.axes:
                return int(array.shape[-1])
        return 1


ROW_ARRAYS = 6  # the leading fields of Rows that are indexed by row

# `program(xp, rows)` maps a block of present rows, flattened to one axis, to values of shape (rows,) or
# (rows, columns). It is pure and hashable, and does not branch on values, so that it can be traced into a kernel.
# `xp` is a `portable.ops.Ops`. Sixteen-bit floats arrive widened; other dtypes arrive as they are.
Program = Callable[[Any, Rows], Any]

# Applies a batch that has been staged. Staging may fail and changes nothing; committing cannot fail.
Commit = Callable[[], None]
