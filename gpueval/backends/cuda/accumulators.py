"""Counts, totals and logs in device memory. A batch is one launch, made by the commit, and nothing waits for it.

A commit holds on to its rows, whose memory must outlive the call that queues the kernel.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gpueval.backends.cuda.launch import Launch, prepare
from gpueval.backends.cuda.layout import layout_of
from gpueval.backends.cuda.sources import BLOCK, WARP
from gpueval.backends.cuda.state import State
from gpueval.backends.cuda.templates import Count, Output, Template, Total, Write
from gpueval.backends.portable.accumulators import Counter, Log, Totals, over_capacity
from gpueval.backends.rows import Array, Commit, Program, Rows
from gpueval.backends.totals import empty_totals, merge_totals

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend

_MOST_SHARED_BYTES = 32 * 1024  # Every GPU allows a block 48 KiB without being asked.
_SHARED_BYTES_FOR_COPIES = 15 * 1024  # Four blocks then fit in the 64 KiB of an sm_75 processor.
_MOST_PER_BLOCK = 2**28  # With no more values than this, a block's 32-bit counts cannot overflow.

Queue = Callable[[Rows], None]  # Queues a kernel for a batch.


def _nothing() -> None:
    return None


class _Launcher:
    """Launches one template on one state. A stream's batches are mostly alike, so it remembers the latest launch."""

    def __init__(self, state: State, template: Template) -> None:
        self.state, self.template = state, template
        self.program: Program | None = None
        self.latest: Launch | None = None
        self.faults: Array = None
        self.queue: Queue | None = None  # The latest launch, once the accumulator has bound it.

    def prepare(self, program: Program, rows: Rows) -> Launch | None:
        """None if the program must run unfused."""
        latest, layout = self.latest, layout_of(rows)
        if latest and program is self.program and layout is latest.layout:
            return latest
        if latest and program is self.program and layout and layout.form == latest.layout.form:
            launch: Launch | None = Launch(latest.traced, latest.kernel, layout)
        else:
            launch = prepare(self.state.driver, self.template, program, rows)
            self.faults = launch and self.state.faults(launch.checks)
        self.program, self.latest, self.queue = program, None if self.faults is None else launch, None
        return self.latest

    def bind(
        self, launch: Launch, blocks: int, *members: Array | int, outputs: Sequence[Array] = (), shared_bytes: int = 0
    ) -> Queue:
        self.queue = launch.bind(self.state.driver, blocks, (self.faults, *members), outputs, shared_bytes)
        return self.queue


def _commit(state: State, queue: Queue, rows: Rows) -> None:
    if state.driver.is_current():
        state.join()
        queue(rows)
    else:
        with state.driver:
            _commit(state, queue, rows)


def _copies(table_bytes: int, worthwhile: int) -> int:
    """How many copies of its histogram a block keeps in shared memory: a power of two, or none.

    More copies keep atomic additions apart. Past `worthwhile`, clearing and summing them costs more than that saves.
    """
    fitting = max(_SHARED_BYTES_FOR_COPIES // (table_bytes or 1), table_bytes <= _MOST_SHARED_BYTES)
    return 1 << min(fitting, worthwhile, WARP).bit_length() >> 1


class CudaCounter(Counter):
    def __init__(self, backend: CudaBackend, size: int) -> None:
        self.backend, self.size, self.state = backend, int(size), State(backend.driver, size)
        self.mass, self.launcher = self.state.values, _Launcher(self.state, Count())

    def clear(self) -> None:
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        if (launch := self.launcher.prepare(program, rows)) is None:
            return self._stage_unfused(program, rows)
        return partial(_commit, self.state, self.launcher.queue or self._bind(launch), rows)

    def _bind(self, launch: Launch) -> Queue:
        values, table_bytes = launch.rows * launch.layout.form.width, self.size * launch.traced.cell_bytes
        blocks = launch.blocks(max(self.state.driver.most_blocks, values // _MOST_PER_BLOCK + 1))
        copies = _copies(table_bytes, 4 * values // blocks // (self.size or 1))
        return self.launcher.bind(launch, blocks, self.mass, self.size, copies, shared_bytes=copies * table_bytes)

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
    """Each block adds to a table of its own, and `read` merges them. Unfused batches are in `parts`, on the host.

    A block covers `span` columns, so a table takes `spans` blocks.
    """

    def __init__(self, backend: CudaBackend, kinds: tuple[str, ...], shape: tuple[int, ...]) -> None:
        super().__init__(backend, kinds, shape)
        self.empty = empty_totals(kinds, shape)
        self.columns = int(math.prod(shape))
        self.span = min(1 << (self.columns - 1).bit_length(), BLOCK)
        self.spans = max(-(-self.columns // self.span), 1)
        self.most_tables = max(backend.driver.most_blocks // self.spans, 1)
        self.used_tables = 0  # `clear` leaves this alone, since a captured graph goes on using them.
        self.state = State(backend.driver, self.most_tables * self.empty.size)
        self.launcher = _Launcher(self.state, Total(tuple(kinds), tuple(shape)))

    def clear(self) -> None:
        super().clear()
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        launch = self.launcher.prepare(program, rows)
        if launch is None or (self.shape and launch.layout.form.width not in (1, self.columns)):
            return super().stage(program, rows)
        return partial(_commit, self.state, self.launcher.queue or self._bind(launch), rows)

    def _bind(self, launch: Launch) -> Queue:
        tables = min(-(-launch.rows * self.span // launch.traced.tile_rows), self.most_tables)
        self.used_tables = max(self.used_tables, tables)
        return self.launcher.bind(launch, tables * self.spans, self.state.values, self.columns, self.span)

    def read(self) -> np.ndarray:
        tables = self.state.read(self.used_tables * self.empty.size)[1].reshape(self.used_tables, *self.empty.shape)
        if not tables[:, 0].all():  # A table with no weight holds zeros, which are not the maxima of no rows.
            tables[:, 2:] = np.where(tables[:, :1] > 0, tables[:, 2:], self.empty[2:])
        if self.parts or not self.used_tables:
            tables = np.concatenate([tables, [super().read()]])
        return merge_totals(self.kinds, tables)


class CudaLog(Log):
    """The device counts the rows. `size` is an upper bound on their number, which `read` makes exact."""

    def __init__(self, backend: CudaBackend, capacity: int | None) -> None:
        self.backend, self.capacity, self.state = backend, capacity, State(backend.driver, 0)
        self.launcher, self.size, self.room = _Launcher(self.state, Write()), 0, 0
        self.outputs: tuple[Output, ...] = ()
        self.buffers: tuple[Array, ...] = ()

    def clear(self) -> None:
        self.size = 0
        self.state.clear()

    def stage(self, program: Program, rows: Rows) -> Commit:
        if 0 in rows.y_true.shape:
            return _nothing
        if self.capacity is None and self.state.driver.is_capturing():
            raise ValueError("State that grows cannot be captured in a CUDA graph. Set capacity= or bins=.")
        if (launch := self.launcher.prepare(program, rows)) is None:
            return self._stage_unfused(program, rows)
        if launch.outputs is not self.outputs or self.size + launch.rows > self.room:
            self._make_room(launch.outputs, launch.rows)
        return partial(self._append, self.launcher.queue or self._bind(launch), rows, launch.rows)

    def _append(self, queue: Queue, rows: Rows, most_added: int) -> None:
        _commit(self.state, queue, rows)
        self.size = min(self.size + most_added, self.room)

    def _bind(self, launch: Launch) -> Queue:
        blocks = launch.blocks(self.state.driver.most_blocks)
        return self.launcher.bind(launch, blocks, self.state.cursor, self.room, 1, outputs=self.buffers)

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
        self.outputs, self.buffers, self.room, self.launcher.queue = outputs, grown, room, None

    def read(self) -> tuple[Array, ...]:
        size = self.state.read()[0]
        if size > self.room:
            raise over_capacity(self.room)
        self.size = size
        return tuple(buffer[:size] for buffer in self.buffers) if size else ()
