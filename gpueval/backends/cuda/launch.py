"""From a program and a batch to a kernel and its arguments. The caches on the way hold no array."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.cuda.codegen import Writer, stand_ins
from gpueval.backends.cuda.layout import Form, Layout, layout_of
from gpueval.backends.cuda.sources import BLOCK, assemble
from gpueval.backends.cuda.templates import Template
from gpueval.backends.cuda.tracer import Tracer
from gpueval.backends.rows import ROW_ARRAYS, Array, Program, Rows

if TYPE_CHECKING:
    from gpueval.backends.cuda.driver import Driver


class _Traced:
    """One program inside one template, for batches of one form."""

    def __init__(self, template: Template, program: Program, form: Form) -> None:
        if template.by_column:
            form = form._replace(by_column=True, lanes=1, contiguous=False)
        elif not (form.loops or template.takes_neighbours):
            form = form._replace(contiguous=False)
        xp, writer = Tracer(), Writer(form)
        rows, present = stand_ins(xp, form)
        fused = template.fuse(program(xp, rows), present)
        generated = writer.program(present, xp.requirements, fused.statements, len(fused.outputs))
        self.source = assemble(f"{fused.definitions}\n{generated}", "rows.cuh", template.file)
        self.constants = writer.packed_constants()
        self.checks = tuple((requirement.argument, requirement.check) for requirement in xp.requirements)
        self.outputs, self.cell_bytes = fused.outputs, fused.cell_bytes
        self.tile_rows = BLOCK // form.lanes * form.unroll  # What a block takes in one step.
        fields = [*range(ROW_ARRAYS), Rows._fields.index("table")]
        self.fields = [field for field, given in zip(fields, (*form.arrays, form.table), strict=True) if given]
        self.pack_pointers = struct.Struct(f"{len(self.fields)}Q").pack


@lru_cache(maxsize=1024, typed=True)  # Programs that are named tuples of different classes can be equal.
def _compiled(driver: Driver, template: Template, program: Program, form: Form) -> tuple[_Traced, object] | None:
    try:
        traced = _Traced(template, program, form)
    except Exception:  # A user's term may fail in any way on a stand-in. If the fault is real, it recurs unfused.
        return None
    return traced, driver.kernel(traced.source, template.kernel)


class Launch:
    """A kernel for one program, on batches of one layout."""

    def __init__(self, traced: _Traced, kernel: object, layout: Layout) -> None:
        self.traced, self.kernel, self.layout = traced, kernel, layout
        self.checks, self.outputs, self.rows = traced.checks, traced.outputs, layout.rows

    def blocks(self, most: int) -> int:
        return min(-(-self.rows // self.traced.tile_rows), most)

    def bind(
        self,
        driver: Driver,
        blocks: int,
        members: Sequence[Array | int | None],
        outputs: Sequence[Array] = (),
        shared_bytes: int = 0,
    ) -> Callable[[Rows], None]:
        """What queues the kernel for a batch. `members` are those of the template's `Call` that follow `args`.

        All but the batch is packed once, into one argument: CuPy takes time for each, and least for a NumPy scalar.
        The caller keeps the arrays alive.
        """
        traced, kernel = self.traced, self.kernel
        fields, pack_pointers = traced.fields, traced.pack_pointers
        rest = (packed(outputs) if outputs else b"") + self.layout.packed + traced.constants + packed(members)

        def queue(rows: Sequence[Array]) -> None:
            pointers = []  # A comprehension would take twice as long as this loop.
            for field in fields:
                pointers.append(rows[field].data.ptr)
            driver.launch(kernel, blocks, (np.void(pack_pointers(*pointers) + rest),), shared_bytes)

        return queue


def packed(items: Sequence[Array | int | None]) -> bytes:
    """Eight bytes for each: an array's address, an integer, or a null pointer."""
    words = [int(x) if isinstance(x, (int, np.integer)) else 0 if x is None else x.data.ptr for x in items]
    return array("q", words).tobytes()


def prepare(driver: Driver, template: Template, program: Program, rows: Rows) -> Launch | None:
    """None if the program cannot be traced."""
    layout = layout_of(rows)
    compiled = layout and _compiled(driver, template, program, layout.form)
    return Launch(*compiled, layout) if layout and compiled else None
