"""From a program and a batch to a kernel and its arguments, with two caches to keep that off the common path.

A trace depends on the batch's dtypes and columns; a launch, on its shapes and strides too. Neither holds an array.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpueval.backends.cuda.codegen import Form, Writer, stand_ins
from gpueval.backends.cuda.sources import BLOCK, WARP, assemble
from gpueval.backends.cuda.templates import Fused, Template
from gpueval.backends.cuda.tracer import LookupTable, Tracer
from gpueval.backends.cuda.values import c_type
from gpueval.backends.rows import ROW_ARRAYS, Array, Program, Rows
from gpueval.checks import Check

if TYPE_CHECKING:
    from gpueval.backends.cuda.driver import Driver

_COLUMNS_FOR_A_WARP = 32
_COLUMNS_FOR_A_BLOCK = 4096
_MOST_COLUMNS = 2**30  # kernels count columns in 32 bits

Layout = tuple[np.dtype, tuple[int, ...], tuple[int, ...]]  # dtype, shape, strides in bytes


class Trace(NamedTuple):
    source: str
    constants: bytes
    checks: tuple[tuple[str, Check], ...]
    fused: Fused


class Launch:
    """A kernel for one program, on batches of one layout."""

    def __init__(self, kernel: Any, trace: Trace, form: Form, geometry: list[int]) -> None:
        self.kernel, self.checks = kernel, trace.checks
        self.outputs, self.cell_bytes = trace.fused.outputs, trace.fused.cell_bytes
        self.rows, self.width = geometry[:2]
        self.tile_rows = BLOCK // form.lanes * form.unroll  # what a block takes in one step
        pointers = sum(array is not None for array in (*form.arrays, form.table)) + len(self.outputs)
        self._pack_pointers = struct.Struct(f"{pointers}Q").pack
        self._fixed = struct.pack(f"{len(geometry)}q", *geometry) + trace.constants
        self._args_dtype = np.dtype([("words", np.int64, (pointers + len(self._fixed) // 8,))])

    def args(self, rows: Rows, outputs: Sequence[Array] = ()) -> np.ndarray:
        """The kernel's `Args`, as the one-element array that CuPy passes by value."""
        arrays: tuple[Array, ...] = (*rows[:ROW_ARRAYS], rows.table, *outputs)
        pointers = self._pack_pointers(*[array.data.ptr for array in arrays if array is not None])
        return np.frombuffer(pointers + self._fixed, self._args_dtype)

    def blocks(self, most: int) -> int:
        return min(-(-self.rows // self.tile_rows), most)


def prepare(driver: Driver, template: Template, program: Program, rows: Rows) -> Launch | None:
    """None if the program cannot be traced."""
    arrays: tuple[Array, ...] = (*rows[:ROW_ARRAYS], rows.table)
    layouts = tuple([None if array is None else (array.dtype, array.shape, array.strides) for array in arrays])
    return _prepare(driver, template, program, layouts, rows.axes, rows.ignore, rows.names)


# Both caches are `typed`, since programs that are named tuples of different classes can be equal.
@lru_cache(maxsize=1024, typed=True)
def _prepare(
    driver: Driver,
    template: Template,
    program: Program,
    layouts: tuple[Any, ...],
    axes: int,
    ignore: int | None,
    names: tuple[str, str],
) -> Launch | None:
    *fields, table = layouts
    arrays: list[Layout] = [layout for layout in fields if layout]
    row_shape = arrays[0][1][:axes]
    widths = {length for _, shape, _ in arrays for length in shape[axes:]} - {1}
    if len(widths) > 1 or any(shape[:axes] != row_shape or len(shape) > axes + 1 for _, shape, _ in arrays):
        return None
    width = widths.pop() if widths else 1
    if width > _MOST_COLUMNS:
        return None
    shape, strides = _fewest_axes(row_shape, [layout[2] for layout in arrays])
    steps = [layout[2][axes] if layout[1][axes:] not in ((), (1,)) else 0 for layout in arrays]
    form = Form(
        arrays=tuple(layout and (layout[0], layout[1][axes:]) for layout in fields),
        table=table and LookupTable(*table[:2]),
        ignore=ignore,
        names=names,
        axes=len(shape),
        lanes=1 if template.by_column else _lanes(width, math.prod(shape), strides, steps),
        by_column=template.by_column,
        contiguous=_is_contiguous(template, arrays, axes, strides, steps),
    )
    trace = _trace(template, program, form)
    if trace is None:
        return None
    geometry = [math.prod(shape), width, *((table[1][0], table[2][0]) if table else (0, 0)), *shape]
    for array_strides, step in zip(strides, steps, strict=True):
        geometry += [*array_strides, step]
    return Launch(driver.kernel(trace.source, template.kernel), trace, form, geometry)


@lru_cache(maxsize=1024, typed=True)
def _trace(template: Template, program: Program, form: Form) -> Trace | None:
    xp, writer = Tracer(), Writer(form)
    try:
        rows, present = stand_ins(xp, form)
        fused = template.fuse(program(xp, rows), present)
        generated = writer.program(present, xp.requirements, fused.statements, len(fused.outputs))
    except Exception:  # a user's term may fail in any way on a stand-in. If the fault is real, it recurs unfused.
        return None
    formats = "".join({"double": "d", "u64": "Q"}.get(c_type(value.dtype), "q") for value in writer.constants)
    return Trace(
        assemble(f"{fused.definitions}\n{generated}", "rows.cuh", template.file),
        struct.pack(formats, *(value.constant for value in writer.constants)),
        tuple((requirement.argument, requirement.check) for requirement in xp.requirements),
        fused._replace(statements=[]),
    )


def _fewest_axes(shape: tuple[int, ...], strides: list[tuple[int, ...]]) -> tuple[list[int], list[list[int]]]:
    """Join the row axes that every array steps through evenly. Each one left costs a division per row."""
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
    return lengths or [1], [[each[axis] for axis in kept] or [0] for each in strides]


def _is_contiguous(
    template: Template, arrays: list[Layout], axes: int, strides: list[list[int]], steps: list[int]
) -> bool:
    """Do the values that one thread reads lie side by side? Two arrays with columns could be aligned differently."""
    sizes = [dtype.itemsize for dtype, _, _ in arrays]
    has_columns = [shape[axes:] not in ((), (1,)) for _, shape, _ in arrays]
    with_columns = [step == size for step, size, wanted in zip(steps, sizes, has_columns, strict=True) if wanted]
    if template.by_column or with_columns:
        return not template.by_column and with_columns == [True]
    return template.takes_neighbours and strides == [[size] for size in sizes]


def _lanes(width: int, rows: int, strides: list[list[int]], steps: list[int]) -> int:
    """How many threads share a row: whatever has neighbouring threads read neighbouring memory."""
    across_rows = all(0 < abs(each[-1]) < abs(step) for each, step in zip(strides, steps, strict=True) if step)
    if width < _COLUMNS_FOR_A_WARP or (across_rows and rows >= width):
        return 1
    return WARP if width < _COLUMNS_FOR_A_BLOCK else BLOCK
