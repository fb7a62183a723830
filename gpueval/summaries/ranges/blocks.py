"""A range of scores, ranked block by block. Its masses count from each block's start, until offsets are added."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from gpueval.backends import HOST, Array, Rows
from gpueval.backends.numpy.packed import Packed
from gpueval.backends.ordered import Mass, Ordered, Result, Segments, Steps, StepTerm
from gpueval.summaries.ranges.runs import Run, rows_of

_TABLE_COST = 6  # a step of a table takes the room of this many keys
Above = tuple[Mass, Mass]  # the positive and the negative mass that comes before a block


class Totals(NamedTuple):
    """A block's masses, as Python integers if they are counts; or as vectors, one entry for each of its `groups`."""

    positives: Mass
    negatives: Mass
    twice_wins: Mass = None
    groups: Array = None

    def places_among(self, ids: np.ndarray | None) -> Array:
        """Where its groups are among the ascending `ids` of all. None stands for 0, 1, 2 and so on."""
        return self.groups if ids is None else ids.searchsorted(self.groups)


@dataclass
class Block:
    totals: Totals
    ordered: Ordered

    def __sizeof__(self) -> int:
        held = [*vars(self.ordered).values(), *(self.ordered.steps if isinstance(self.ordered, Segments) else ())]
        return sum(x.nbytes for x in held if isinstance(x, np.ndarray))

    def map(self, function: Callable[[Any, Steps], Result], above: Above) -> list[Result]:
        return self.ordered.map(lambda xp, steps: function(xp, _shifted(steps, *above)))

    def by_group(
        self, reduction: Literal["sum", "max"], term: StepTerm, ids: np.ndarray | None, above: Above
    ) -> list[np.ndarray]:
        """A term reduced within each group. Only the last can have begun in an earlier block, so it gets `above`."""
        places, offsets = self.totals.places_among(ids), np.zeros((2, len(self.totals.groups)))
        offsets[:, -1] = above

        def shifted(xp: Any, steps: Steps) -> Array:
            def beside(value: Mass) -> Array:
                return steps.beside(np.asarray(value)[places] if np.ndim(value) else value)

            return term(xp, _shifted(steps, *map(steps.beside, offsets))._replace(beside=beside))

        return [getattr(self.ordered, reduction)(shifted)]


def _shifted(steps: Steps, tp: Mass, fp: Mass) -> Steps:
    return Steps(steps.score, steps.tp + tp, steps.fp + fp, steps.tp_before + tp, steps.fp_before + fp)


@dataclass
class Range:
    blocks: list[Block]  # best scores first

    @classmethod
    def of(cls, pieces: list[Run], integer_mass: bool) -> Self:
        """Rank each of the ascending pieces as a block. The list is emptied on the way, so that its memory is freed."""
        blocks = []
        while pieces:
            if stretches := pieces.pop().stretches:
                blocks.append(_block(rows_of(stretches), integer_mass))
        return cls(blocks)

    def __sizeof__(self) -> int:
        return sum(block.__sizeof__() for block in self.blocks)

    def totals(self) -> list[Totals]:
        return [block.totals for block in self.blocks]

    def visit(self, visitor: Callable[..., list[Result]], above: list[Above | None]) -> list[Result]:
        """The joined results of `visitor(block, above=...)`, for the blocks that are given an offset."""
        pairs = zip(self.blocks, above, strict=True)
        return [result for block, own in pairs if own is not None for result in visitor(block, above=own)]


def _block(rows: Rows, integer_mass: bool) -> Block:
    if rows.group is not None:
        codes, groups = HOST.factorize(rows.group)
        segments = HOST.rank_groups(rows._replace(group=codes), len(groups))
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
