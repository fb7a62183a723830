"""Exact ranking over ranks. Each rank receives one range of the scores, and formulas visit the ranges together."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from gpueval.backends import HOST, Rows
from gpueval.backends.ordered import Mass, Ordered, Result
from gpueval.backends.portable.ranking import present_rows
from gpueval.evaluator.sync import Ranks
from gpueval.once import once
from gpueval.summaries.ranges.blocks import Above, Range, Totals
from gpueval.summaries.ranges.ranking import Ranged, RangedGroups, RangedRanking, Ranges
from gpueval.summaries.ranges.runs import Run, Stretch, edges_of, run_of
from gpueval.summaries.ranking import Columns, Ranking, joined

LEAST_RUN = 1 << 18  # rows that a rank sorts and sends at once
_MOST_ROUNDS = 32  # for an equal share of the rows
_BLOCKS_PER_RUN = 4  # Blocks are smaller than runs, so that they fit in the memory that runs have left.
_MARKS_PER_RANK, _MARKS_PER_BLOCK = 256, 32
_SHORT_COLUMN = 1 << 14  # rows a rank, below which the collectives for one column cost more than its sort


class OnRanks(Ranges):
    """The last rank has the best scores."""

    def __init__(self, ranks: Ranks, own: Range) -> None:
        super().__init__([[*map(Totals._make, totals)] for totals in ranks.gathered(own.totals())[::-1]])
        self.ranks, self.own = ranks, own

    def visit(self, visitor: Callable[..., list[Result]], above: list[list[Above | None]]) -> list[list[Result]]:
        return self.ranks.gathered(self.own.visit(visitor, above[-1 - self.ranks.rank]))[::-1]


def _runs(columns: Iterable[Rows], size: int) -> Iterator[Run]:
    """The columns' rows, in runs of about `size`."""
    waiting, count = [], 0
    for rows in columns:
        for start in range(0, len(rows.y_true), size):
            piece = Rows._make(x[start : start + size] if isinstance(x, np.ndarray) else x for x in rows)
            waiting.append(piece if rows.weight is None else present_rows(HOST, piece))  # A masked cell has no weight.
            if (count := count + len(piece.y_true)) >= size:
                yield run_of(joined(HOST, waiting))
                waiting, count = [], 0
    if waiting:
        yield run_of(joined(HOST, waiting))


def exchanged(ranks: Ranks, columns: Iterable[Rows], total: int, integer_mass: bool) -> OnRanks:
    """Rank every rank's columns as one. They have about `total` scores in all.

    Runs go one at a time, and each is dropped as it goes, so that a rank holds little more than its rows and its range.
    """
    run_size = max(LEAST_RUN, total // (ranks.size * _MOST_ROUNDS))
    runs = list(_runs(columns, run_size))
    counts, sizes = zip(*ranks.gathered((len(runs), sum(run.size for run in runs))), strict=True)
    if not (share := -(-sum(sizes) // ranks.size)):  # Long ties are single rows by now, so they unbalance nothing.
        return OnRanks(ranks, Range([]))
    blocks = -(-share * _BLOCKS_PER_RUN // run_size)
    stride = max(share // max(_MARKS_PER_RANK, blocks * _MARKS_PER_BLOCK), 1)
    samples = ranks.gathered([run.marks(stride).sample for run in runs if run.size])
    edges = edges_of([sample for own in samples for sample in own], blocks * ranks.size)
    between_ranks, own_edges = edges[blocks - 1 :: blocks], edges[ranks.rank * blocks :][: blocks - 1]
    pieces = [Run([]) for _ in range(blocks)]
    for _ in range(max(counts)):
        received = ranks.exchanged([x.stretches for x in (runs.pop() if runs else Run([])).cut(between_ranks)])
        arrived = Run([Stretch(*one) for own in received for one in own]).cut(own_edges)
        for piece, more in zip(pieces, arrived, strict=True):
            piece.stretches += more.copy().stretches
    return OnRanks(ranks, Range.of(pieces, integer_mass))


class RankingOverRanks(RangedRanking):
    """The ranking of every rank's `local` one, which is on the host. `count` is their number of rows."""

    def __init__(self, ranks: Ranks, local: Ranking, count: int) -> None:
        key = None if local.n_groups is None else "by"
        super().__init__(self._exchanged, key, local.task, local.classes, local.n_groups)
        self.ranks, self.local, self.count = ranks, local, count
        self.rows, self.integer_mass = self._gathered, local.integer_mass

    def _ranges(self, columns: Iterable[Rows], width: int) -> OnRanks:
        return exchanged(self.ranks, columns, self.count * width, self.integer_mass)

    def _exchanged(self, columns: Sequence[int], key: str | None) -> Ordered:
        pieces = map(self.local.rows, columns)
        if key is None:
            return Ranged(self._ranges((x._replace(group=None) for x in pieces), len(columns)), self.integer_mass)
        return RangedGroups(self._ranges(pieces, len(columns)), self.n_groups)

    def _gathered(self, columns: Columns) -> Rows:
        """For a formula that reads the rows themselves, as Spearman's does. Every rank then holds them all."""
        pieces = [Rows(*arrays) for arrays in self.ranks.gathered(self.local.rows(columns)[:5])]
        return joined(HOST, [piece for piece in pieces if len(piece.y_true)])

    @once
    def _together(self) -> Ordered:
        """A segment for each column of each group."""
        width = self.task.columns

        def as_segments(j: int) -> Rows:
            rows = self.local.rows(j)
            group = np.zeros(len(rows.y_true), np.int64) if self.n_groups is None or rows.group is None else rows.group
            return rows._replace(group=group * width + j)

        return RangedGroups(self._ranges(map(as_segments, range(width)), width), (self.n_groups or 1) * width)

    def each(self, formula: Callable[[Ordered], Mass]) -> np.ndarray:
        if self.task.columns == 1 or self.count > _SHORT_COLUMN * self.ranks.size:
            return super().each(formula)
        with np.errstate(all="ignore"):
            return formula(self._together).reshape(-1 if self.n_groups is None else (self.n_groups, -1))

    def class_mass(self) -> np.ndarray:
        return self.ranks.summed(self.local.class_mass())

    def against_rest(self, class_mass: np.ndarray | None = None) -> Ranking:
        return RankingOverRanks(self.ranks, self.local.against_rest(class_mass), self.count)
