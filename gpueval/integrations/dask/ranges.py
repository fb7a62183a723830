"""A range of scores, ranked block by block. Its masses count from each block's start, until offsets are added."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.backends.numpy.packed import Packed
from gpueval.backends.ordered import Mass, Ordered, Result, Segments, Steps, StepTerm
from gpueval.backends.portable.ranking import rank_groups
from gpueval.integrations.dask.allocator import reusing_memory
from gpueval.integrations.dask.runs import Run, rows_of, stretches_of

_TABLE_COST = 6  # a step of a table takes the room of this many keys
Above = tuple[Mass, Mass]  # the positive and the negative mass that comes before a block


class Totals(NamedTuple):
    """A block's masses, as Python integers if they are counts; or as vectors, one entry for each of its `groups`."""

    positives: Mass
    negatives: Mass
    twice_wins: Mass = None
    groups: Array = None


@dataclass
class Block:
    totals: Totals
    ordered: Ordered

    def __sizeof__(self) -> int:
        held = [*vars(self.ordered).values(), *(self.ordered.steps if isinstance(self.ordered, Segments) else ())]
        return sum(x.nbytes for x in held if isinstance(x, np.ndarray))

    def map(self, function: Callable[[Any, Steps], Result], above: Above) -> list[Result]:
        return self.ordered.map(lambda xp, steps: function(xp, _shifted(steps, *above)))

    def by_group(self, reduce: Callable[..., np.ndarray], term: StepTerm, above: Above) -> list[np.ndarray]:
        """`reduce` a term within each group. Only the last can have begun in an earlier block, so it gets `above`."""
        assert isinstance(self.ordered, Segments)
        group, n_groups, groups = self.ordered.group, self.ordered.n_groups, self.totals.groups
        continued = group == n_groups - 1
        steps = _shifted(self.ordered.steps, above[0] * continued, above[1] * continued)
        steps = steps._replace(beside=lambda value: np.asarray(value)[groups][group] if np.ndim(value) else value)
        with np.errstate(all="ignore"):
            return [reduce(group, n_groups, term(np, steps))]


def _shifted(steps: Steps, tp: Mass, fp: Mass) -> Steps:
    return Steps(steps.score, steps.tp + tp, steps.fp + fp, steps.tp_before + tp, steps.fp_before + fp)


@dataclass
class Range:
    blocks: list[Block]  # best scores first

    def __sizeof__(self) -> int:
        return sum(block.__sizeof__() for block in self.blocks)

    def totals(self) -> list[Totals]:
        return [block.totals for block in self.blocks]

    @reusing_memory()
    def visit(self, visitor: Callable[..., list[Result]], above: list[Above | None]) -> list[Result]:
        """The joined results of `visitor(block, above=...)`, for the blocks that are given an offset."""
        pairs = zip(self.blocks, above, strict=True)
        return [result for block, own in pairs if own is not None for result in visitor(block, above=own)]


@reusing_memory()
def ranked_range(edges: np.ndarray, integer_mass: bool, runs: list[Run]) -> Range:
    pieces = Run(stretches_of(runs)).cut(edges)
    return Range([_block(rows_of(piece.stretches), integer_mass) for piece in pieces[::-1] if piece.stretches])


def _block(rows: Rows, integer_mass: bool) -> Block:
    if rows.group is not None:
        codes, groups = HOST.factorize(rows.group)
        segments = rank_groups(HOST, rows._replace(group=codes), len(groups))  # `by_group` needs stored steps
        return Block(Totals(segments.positives, segments.negatives, groups=groups), segments)
    ordered = HOST.rank(rows, integer_mass=integer_mass)
    if isinstance(ordered, Packed) and _mostly_ties(ordered.keys):
        ordered = ordered.table()
    number = int if integer_mass else float
    totals = Totals(number(ordered.positives), number(ordered.negatives), number(_twice_wins(ordered)))
    return Block(totals, ordered)


def _mostly_ties(keys: np.ndarray) -> bool:
    before, after = keys[:-1:61], keys[1::61]
    return int(np.count_nonzero((before ^ after) > 1)) * _TABLE_COST < len(after)


def _twice_wins(ordered: Ordered) -> Mass:
    if not ordered.integer_mass or 2 * ordered.positives * ordered.negatives < 2**63:
        return ordered.twice_wins()
    table = ordered.table()  # merged ties have taken the pairs past 64 bits
    tp, fp = (mass.astype(np.int64).astype(object) for mass in (table.tp, table.fp))
    return np.diff(fp) @ (tp[1:] + tp[:-1])
