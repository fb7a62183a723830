"""How a batch lies in memory, and so how a kernel's threads should share it."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpueval.backends.cuda.sources import BLOCK, WARP
from gpueval.backends.cuda.tracer import LookupTable
from gpueval.backends.rows import Rows

_COLUMNS_FOR_A_WARP = 32
_COLUMNS_FOR_A_BLOCK = 4096
_MOST_COLUMNS = 2**30  # Kernels count columns in 32 bits.

Shape = tuple[int, ...]
_Array = tuple[np.dtype, Shape, Shape]  # The dtype, the shape, and the strides in bytes.


class Form(NamedTuple):
    """All that a kernel's text depends on, of a batch."""

    arrays: tuple[tuple[np.dtype, Shape] | None, ...]  # For each array of `Rows`: its dtype, and the shape of one row.
    table: LookupTable | None
    ignore: int | None
    names: tuple[str, str]
    axes: int
    width: int
    lanes: int  # How many threads share a row.
    contiguous: bool  # Can wide loads be used: along the columns, or across rows that have none?
    by_column: bool = False  # Does each thread keep to one column?

    @property
    def loops(self) -> bool:
        """Does a thread loop over a row's columns?"""
        return self.width > 1 and not self.by_column

    @property
    def unroll(self) -> int:
        """How many rows a thread loads before it uses any."""
        return 1 if self.loops else 4


class Layout(NamedTuple):
    form: Form
    rows: int
    packed: bytes  # The sizes and strides, as the members of `Args` that `codegen.Writer` declares.


def layout_of(rows: Rows) -> Layout | None:
    """None if the arrays' shapes do not suit a kernel. Every `update` comes here, so it has no loop."""
    y_true, y_pred, weight, mask, group, cells, ignore, axes, table, names = rows
    return _layout(
        ignore,
        names,
        axes,
        None if table is None else (table.dtype, table.shape, table.strides),
        (y_true.dtype, y_true.shape, y_true.strides),
        None if y_pred is None else (y_pred.dtype, y_pred.shape, y_pred.strides),
        None if weight is None else (weight.dtype, weight.shape, weight.strides),
        None if mask is None else (mask.dtype, mask.shape, mask.strides),
        None if group is None else (group.dtype, group.shape, group.strides),
        None if cells is None else (cells.dtype, cells.shape, cells.strides),
    )


@lru_cache(maxsize=1024)
def _layout(
    ignore: int | None, names: tuple[str, str], axes: int, table: _Array | None, *fields: _Array | None
) -> Layout | None:
    arrays = [array for array in fields if array]
    row_shape, widths, steps = arrays[0][1][:axes], set(), []
    for _, shape, strides in arrays:
        if shape[:axes] != row_shape or len(shape) > axes + 1:
            return None
        has_columns = len(shape) > axes and shape[axes] != 1
        widths.add(shape[axes] if has_columns else 1)
        steps.append(strides[axes] if has_columns else None)
    width, n = max(widths), math.prod(row_shape)
    if not widths <= {1, width} or width > _MOST_COLUMNS:
        return None
    lengths, row_strides = _fewest_axes(row_shape, [array[2] for array in arrays])
    sizes = [array[0].itemsize for array in arrays]
    if width == 1:
        lanes, contiguous = 1, row_strides == [[size] for size in sizes]
    else:
        lanes = _lanes(width, n, row_strides, steps)
        # Two arrays with columns could be aligned differently, so only one alone is loaded wide.
        contiguous = [step == size for step, size in zip(steps, sizes, strict=True) if step is not None] == [True]
    numbers = [n, width, *((table[1][0], table[2][0]) if table else (0, 0)), *lengths]
    for own, step in zip(row_strides, steps, strict=True):
        numbers += [*own, step or 0]
    per_row = tuple([field and (field[0], field[1][axes:]) for field in fields])
    form = Form(per_row, table and LookupTable(*table[:2]), ignore, names, len(lengths), width, lanes, contiguous)
    return Layout(form, n, struct.pack(f"{len(numbers)}q", *numbers))


def _fewest_axes(shape: Shape, strides: list[Shape]) -> tuple[list[int], list[list[int]]]:
    """Join the row axes that every array steps through evenly. Each one left costs a division per row."""
    if len(shape) == 1:
        return [*shape], [[each[0]] for each in strides]
    lengths: list[int] = []
    kept: list[int] = []
    for axis, length in enumerate(shape):
        if length == 1:
            continue
        if kept and all(each[kept[-1]] == each[axis] * length for each in strides):
            lengths[-1], kept[-1] = lengths[-1] * length, axis
        else:
            lengths.append(length)
            kept.append(axis)
    return lengths or [1], [[each[axis] for axis in kept or [len(shape) - 1]] for each in strides]


def _lanes(width: int, rows: int, strides: list[list[int]], steps: list[int | None]) -> int:
    """How many threads share a row: whatever has neighbouring threads read neighbouring memory."""
    across_rows = all(0 < abs(each[-1]) < abs(step) for each, step in zip(strides, steps, strict=True) if step)
    if width < _COLUMNS_FOR_A_WARP or (across_rows and rows >= width):
        return 1
    return WARP if width < _COLUMNS_FOR_A_BLOCK else BLOCK
