"""Counts, totals and logs in device memory. A batch is one launch, made by the commit, and nothing waits for it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpueval.backends.cuda.launch import Launch, prepare
from gpueval.backends.cuda.sources import BLOCK, WARP
from gpueval.backends.cuda.state import State
from gpueval.backends.cuda.templates import Count, Output, Template, Total, Write
from gpueval.backends.portable.accumulators import Counter, Log, Totals, over_capacity
from gpueval.backends.rows import Array, Commit, Program, Rows
from gpueval.backends.totals import empty_totals, merge_totals

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend

_COUNT, _WRITE = Count(), Write()
_MOST_SHARED_BYTES = 32 * 1024  # Every GPU allows a block 48 KiB without being asked.
_SHARED_BYTES_FOR_COPIES = 15 * 1024  # Four blocks then fit in the 64 KiB of an sm_75 processor.
_MOST_PER_BLOCK = 2**28  # values, so that 32-bit counts cannot wrap even with several cells for each


def _nothing() -> None:
    return None


def _fuse(state: State, template: Template, program: Program, rows: Rows) -> tuple[Launch, Array] | None:
    """The launch, and where it reports failed checks; None if the program must run unfused."""
    launch = prepare(state.driver, template, program, rows)
    faults = None if launch is None else state.faults(launch.checks)
    return None if launch is None or faults is None else (launch, faults)


def _commit(
    state: State, launch: Launch, rows: Rows, blocks: int, *more: Any, outputs: Sequence[Array] = (), shared: int = 0
) -> Commit:
    def commit() -> None:  # holds on to `rows`, whose memory must outlive the call that queues the kernel
        with state.driver as driver:
            state.join()
            driver.launch(launch.kernel, blocks, (launch.args(rows, outputs), *more), shared)

    return commit


def _copies(table_bytes: int, worthwhile: int) -> int:
    """How many copies of its histogram a block keeps in shared memory: a power of two, or none."""
    fitting = max(_SHARED_BYTES_FOR_COPIES // max(table_bytes, 1), table_bytes <= _MOST_SHARED_BYTES)
    return 1 << int(min(fitting, worthwhile, WARP)).bit_length() >> 1


class CudaCounter(Counter):
    def __init__(self, backend: CudaBackend, size: int) -> None:
        self.backend, self.size, self.state = backend, size, State(backend.driver, size)
        self.mass = self.state.values

    def clear(self) -> None:
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        if (fused := _fuse(self.state, _COUNT, program, rows)) is None:
            return self._stage_unfused(program, rows)
        launch, faults = fused
        values = launch.rows * launch.width
        blocks = launch.blocks(max(self.state.driver.most_blocks, values // _MOST_PER_BLOCK + 1))
        copies = _copies(self.size * launch.cell_bytes, 4 * values // blocks // max(self.size, 1))
        shared = int(copies * self.size * launch.cell_bytes)
        return _commit(self.state, launch, rows, blocks, faults, self.mass, int(self.size), int(copies), shared=shared)

    def _stage_unfused(self, program: Program, rows: Rows) -> Commit:
        batch = Counter(self.backend, self.size)
        batch.stage(program, rows)()

        def commit() -> None:
            with self.backend:
                self.state.join()
                self.mass += batch.mass

        return commit

    def read(self) -> np.ndarray:
        return self.state.read(self.size)[1]


class CudaTotals(Totals):
    """A table per block. Batches that ran unfused are in `parts`, on the host."""

    def __init__(self, backend: CudaBackend, kinds: tuple[str, ...], shape: tuple[int, ...]) -> None:
        super().__init__(backend, kinds, shape)
        self.template, self.empty = Total(tuple(kinds), tuple(shape)), empty_totals(kinds, shape)
        self.columns = int(math.prod(shape))
        self.span = min(1 << (self.columns - 1).bit_length(), BLOCK)
        self.spans = max(-(-self.columns // self.span), 1)
        self.most_tables = max(backend.driver.most_blocks // self.spans, 1)
        self.used_tables = 0  # `clear` leaves this alone, since a captured graph goes on using them
        self.state = State(backend.driver, self.most_tables * self.empty.size)

    def clear(self) -> None:
        super().clear()
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        fused = _fuse(self.state, self.template, program, rows)
        if fused is None or (self.shape and fused[0].width not in (1, self.columns)):
            return super().stage(program, rows)
        launch, faults = fused
        tables = min(-(-launch.rows * self.span // launch.tile_rows), self.most_tables)
        self.used_tables = max(self.used_tables, tables)
        return _commit(
            self.state, launch, rows, tables * self.spans, faults, self.state.values, self.columns, self.span
        )

    def read(self) -> np.ndarray:
        tables = self.state.read(self.used_tables * self.empty.size)[1].reshape(self.used_tables, *self.empty.shape)
        if not tables[:, 0].all():
            tables[:, 2:] = np.where(tables[:, :1] > 0, tables[:, 2:], self.empty[2:])
        if self.parts or not self.used_tables:
            tables = np.concatenate([tables, [super().read()]])
        return merge_totals(self.kinds, tables)


class CudaLog(Log):
    """The device counts the rows. `size` is an upper bound on their number, which `read` makes exact."""

    def __init__(self, backend: CudaBackend, capacity: int | None) -> None:
        self.backend, self.capacity, self.state = backend, capacity, State(backend.driver, 0)
        self.size, self.room = 0, 0
        self.outputs: tuple[Output, ...] = ()
        self.buffers: tuple[Array, ...] = ()

    def clear(self) -> None:
        self.size = 0
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        driver = self.state.driver
        if self.capacity is None and driver.is_capturing():
            raise ValueError("State that grows cannot be captured in a CUDA graph. Set capacity= or bins=.")
        if (fused := _fuse(self.state, _WRITE, program, rows)) is None:
            return self._stage_unfused(program, rows)
        launch, faults = fused
        self._make_room(launch.outputs, launch.rows)
        blocks = launch.blocks(driver.most_blocks)
        write = _commit(self.state, launch, rows, blocks, faults, self.state.cursor, self.room, 1, outputs=self.buffers)

        def commit() -> None:
            write()
            self.size = min(self.size + launch.rows, self.room)

        return commit

    def _stage_unfused(self, program: Program, rows: Rows) -> Commit:
        part = self.backend.map(program, rows)
        if not part:
            return _nothing
        self.read()
        start, stop = self.size, self._size_with(part[0].shape[0])
        self._make_room(tuple((values.dtype, values.shape[1:]) for values in part), stop - start)

        def commit() -> None:
            with self.backend:
                for buffer, values in zip(self.buffers, part, strict=True):
                    buffer[start:stop] = values
                self.state.cursor.fill(stop)
                self.size = stop

        return commit

    def _make_room(self, outputs: tuple[Output, ...], added: int) -> None:
        alike = outputs == self.outputs
        if alike and (self.capacity is not None or self.size + added <= self.room):
            return
        if not alike and self.size:
            raise TypeError(f"A log of {self.outputs} cannot take {outputs}.")
        room = int(max(self.size + added, 2 * self.size) if self.capacity is None else self.capacity)
        with self.backend:
            self.state.join()
            grown = tuple(self.backend.xp.empty((room, *shape), dtype=dtype) for dtype, shape in outputs)
            for new, old in zip(grown, self.buffers if self.size else (), strict=False):
                new[: self.size] = old[: self.size]
            self.state.release()
        self.outputs, self.buffers, self.room = outputs, grown, room

    def read(self) -> tuple[Array, ...]:
        size = self.state.read()[0]
        if size > self.room:
            raise over_capacity(self.room)
        self.size = size
        return tuple(buffer[:size] for buffer in self.buffers) if size else ()
