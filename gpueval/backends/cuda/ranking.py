"""Rankings held as sorted keys. Each question costs one kernel and one wait, however many segments there are."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpueval.backends.cuda.keys import sorted_keys
from gpueval.backends.cuda.launch import packed
from gpueval.backends.cuda.sources import BLOCK, assemble
from gpueval.backends.cuda.state import State
from gpueval.backends.cuda.steps import trace
from gpueval.backends.keys import MISFIT, Layout, layouts_for
from gpueval.backends.ordered import Cut, Marks, Mass, Ordered, Result, Steps, StepTable, StepTerm, won_pairs
from gpueval.backends.portable.ranking import present_rows
from gpueval.backends.rows import Array, Rows
from gpueval.checks import BadValue
from gpueval.once import once

if TYPE_CHECKING:
    from gpueval.backends.cuda.backend import CudaBackend

_ITEMS = 7  # keys that a thread takes from a tile. An odd number keeps threads to different banks of shared memory.
_SHARE_WORDS = 10  # room for a `Running` of steps.cuh
_TALLIES = 4  # the numbers that `tally_keys` gives for a block, and that `_TOTALS` gives for a segment


def _field(name: str, sign: float = 1.0) -> StepTerm:
    return lambda xp, steps: sign * getattr(steps, name)


def _zero(xp: Any, steps: Steps) -> Array:
    return xp.zeros_like(steps.tp)


def _one(xp: Any, steps: Steps) -> Array:
    return xp.ones_like(steps.tp)


# Along the steps each of these only grows, so its maximum over some steps is its value at the last.
_GROWING = [_field("score", -1.0), *map(_field, Steps._fields[1:5])]
_TOTALS = [won_pairs, _one], _GROWING[1:3]  # sums, and then maxima


def rank_keys(backend: CudaBackend, rows: Rows, n_groups: int | None, integer_mass: bool = False) -> Keyed | None:
    """One ranking; or with `n_groups`, those of `Backend.rank_groups`. None if there is no row, or no layout fits."""
    if rows.mask is not None or rows.ignore is not None or rows.axes > 1:
        rows = present_rows(backend, rows)
    n_segments = None if n_groups is None else n_groups * rows.width
    if not rows.y_pred.size or (n_segments or 1) >= 2**31:
        return None
    for layout in layouts_for(rows.y_pred.dtype, signed_first=True):  # since a misfit can waste a sort
        state = State(backend.driver, _room(backend, n_segments or 1, _TALLIES))
        try:
            return Keyed(backend, rows, layout, state, n_segments).with_totals(state, integer_mass)
        except BadValue as bad:
            if bad.check.cause != MISFIT:
                raise
    return None


def _room(backend: CudaBackend, slots: int, terms: int) -> int:
    """How many values a walk writes: its results, and each block's tail."""
    return slots * terms + backend.driver.most_blocks * (terms + 1)


@cache
def _source(definitions: str, generated: str, file: str) -> str:
    sizes = f"constexpr int ITEMS = {_ITEMS}, SHARE_WORDS = {_SHARE_WORDS};"
    return assemble(f"{sizes}\n{definitions}\n{generated}", "steps.cuh", file)


class Keyed(Ordered):
    """Step terms are traced into a kernel that walks the keys. The table of steps is built only if it is asked for."""

    backend: CudaBackend

    def __init__(
        self,
        backend: CudaBackend,
        rows: Rows,
        layout: Layout,
        state: State,
        n_segments: int | None,
        *,
        numbered: bool = False,
    ) -> None:
        found = sorted_keys(backend, rows, layout, state, n_segments, numbered=numbered)
        self.backend, self.sorted, self.n_segments = backend, found, n_segments
        n, tile = found.keys.size, BLOCK * _ITEMS
        self.share = tile * -(-n // (tile * backend.driver.most_blocks))
        self.blocks = -(-n // self.share)
        self.argument = np.void(packed([found.keys, found.weights, found.segments, n, self.share]))
        weighted = found.weights is not None
        self.definitions = (
            f"typedef u{8 * found.keys.itemsize} Key; typedef {'struct Weight' if weighted else 'i64'} Mass;\n"
            f"constexpr bool WEIGHTED = {weighted:d}, SEGMENTED = {n_segments is not None:d};"
        )

    def with_totals(self, state: State, integer_mass: bool) -> Self:
        """Find the masses, the pairs won and the number of steps. Raises `BadValue` if a check in `state` failed."""
        keys = self.sorted.keys
        if self.sorted.weights is None and self.n_segments is None:
            self._launch("tally_keys", "", "ranking.cu", keys, keys.size, self.share, state.values)
            tallies = state.read(self.blocks * _TALLIES)[1].view(np.uint64).reshape(-1, _TALLIES)
            self.positives, self.steps, positions, tied = map(sum, tallies.T.tolist())
            self.negatives, self.integer_mass = keys.size - self.positives, True
            # What lies below a positive is the other positives below it, and the negatives that it beats or ties with.
            self.wins = 2 * positions - self.positives * (self.positives - 1) - tied
        else:
            self.wins, steps, self.positives, self.negatives = self._of_segments(self._walk(*_TOTALS, state=state))
            self.steps, self.integer_mass = int(steps.sum()), integer_mass
        return self

    def _launch(self, name: str, generated: str, file: str, *arguments: Any) -> None:
        with self.backend.driver as driver:
            driver.launch(driver.kernel(_source(self.definitions, generated, file), name), self.blocks, arguments)

    @once
    def _shares(self) -> Array:
        shares = self.backend.xp.empty((self.blocks, _SHARE_WORDS), dtype=np.uint64)
        self._launch("sum_shares", "", "ranking.cu", self.argument, shares)
        return shares

    def _start_walk(
        self,
        sums: Sequence[StepTerm],
        maxima: Sequence[StepTerm],
        slots: int,
        *,
        state: State | None = None,
        marks: np.ndarray | None = None,
        kept: Sequence[StepTerm] = (),
        table: Array = None,
        cells: Array = None,
    ) -> State:
        """Launch kernels/steps.cu. Each of `kept` fills a row of `table`. The results will be in the state returned."""
        traced, terms = trace(self.sorted.layout, sums, maxima, kept), len(sums) + len(maxima)
        with self.backend as backend:
            state = state or State(backend.driver, _room(backend, slots, terms))
            besides = backend.asarray(np.stack(traced.besides)) if traced.besides else None
            on_device = None if marks is None else backend.asarray(marks)
            sizes = slots, 0 if marks is None else marks.shape[1], 0 if table is None else table.strides[0] // 8
            args = np.void(packed([besides, on_device, table, *sizes]) + traced.constants)
            generated = f"constexpr bool MARKED = {marks is not None:d};\n{traced.source}"
            arguments = self._shares, args, state.values, state.values[slots * terms :], self.sorted.rows, cells
            self._launch("walk_steps", generated, "steps.cu", self.argument, *arguments)
        return state

    def _walk(
        self,
        sums: Sequence[StepTerm],
        maxima: Sequence[StepTerm],
        *,
        state: State | None = None,
        marks: np.ndarray | None = None,
    ) -> np.ndarray:
        """A row for each term, and a column for each slot. A slot with no step has zeros."""
        slots, terms = (self.n_segments or 1) if marks is None else marks.size, len(sums) + len(maxima)
        state = self._start_walk(sums, maxima, slots, state=state, marks=marks)
        values = state.read(slots * terms + self.blocks * (terms + 1))[1]
        results, tails = values[: slots * terms].reshape(slots, terms).T, values[slots * terms :].reshape(-1, terms + 1)
        with np.errstate(all="ignore"):
            for number, row in enumerate(results):
                (np.add if number < len(sums) else np.maximum).at(row, tails[:, -1].astype(np.int64), tails[:, number])
        return results

    def _of_segments(self, results: np.ndarray) -> np.ndarray:
        return results[:, 0] if self.n_segments is None else results

    def sums(self, *terms: StepTerm) -> list[Mass]:
        return list(self._of_segments(self._walk(terms, [])))

    def max(self, term: StepTerm) -> Mass:
        return np.where(self.positives + self.negatives > 0, self._of_segments(self._walk([], [term]))[0], -np.inf)[()]

    def twice_wins(self) -> Mass:
        return self.wins if self.sorted.weights is None or not self._wins_need_integers() else super().twice_wins()

    def cut(self, marks: Marks, term: StepTerm | None = None) -> Cut:
        rows = np.full((3, max(map(len, marks)) + 1), np.inf)
        for row, own in zip(rows, marks, strict=True):
            row[: len(own)] = own
        results = self._walk([term or _zero], _GROWING, marks=rows)
        total, negated_score, *masses = results[:, results[2] + results[3] > 0]
        return Cut(Steps(0.0 - negated_score, *masses), total.cumsum())

    def of_rows(self, rows: Rows, negative: StepTerm, positive: StepTerm) -> Array:
        with self.backend as backend:
            state = State(backend.driver, _room(backend, 1, 1))  # never read, since these rows have passed the checks
            numbered = Keyed(backend, rows, self.sorted.layout, state, None, numbered=True)
            table, cells = backend.xp.empty((2, self.steps)), backend.xp.empty(rows.y_pred.size, dtype=np.int64)
            numbered._start_walk([_zero], [], 1, state=state, kept=[negative, positive], table=table, cells=cells)
            return backend.take(table.reshape(-1), cells)

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self._table.map(function)

    def table(self) -> StepTable:
        return self._table

    @once
    def _table(self) -> StepTable:
        with self.backend as backend:
            score, tp, fp = table = backend.xp.empty((3, self.steps + 1))
            table[:, 0] = backend.asarray(np.array([np.inf, 0, 0]))
            self._start_walk([_zero], [], 1, kept=[*map(_field, Steps._fields[:3])], table=table[:, 1:])
            return StepTable(backend, score, tp, fp, integer_mass=self.integer_mass)
