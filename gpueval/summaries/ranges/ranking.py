"""The `Ranking` that formulas see, whose steps stay in their ranges."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, Literal, NoReturn

import numpy as np

from gpueval.backends import HOST
from gpueval.backends.numpy.sorting import distinct
from gpueval.backends.ordered import Mass, Ordered, Result, Steps, StepTable, StepTerm
from gpueval.inputs.task import Task
from gpueval.once import once
from gpueval.summaries.ranges.blocks import Above, Block, Totals
from gpueval.summaries.ranking import Columns, Ranking


class Ranges:
    """The `Range`s of one ranking, best scores first, wherever they are."""

    def __init__(self, totals: list[list[Totals]]) -> None:
        self.totals = totals  # of each range's blocks

    def visit(self, visitor: Callable[..., list[Result]], above: list[list[Above | None]]) -> list[list[Result]]:
        """What `Range.visit` gives for each range and its own offsets. Those that have none may be left out."""
        raise NotImplementedError


class _InRanges(Ordered):
    backend = HOST
    above: list[Above]  # for each block

    def __init__(self, ranges: Ranges) -> None:
        self.ranges, self.totals = ranges, [one for own in ranges.totals for one in own]

    def visit(self, visitor: Callable[..., list[Result]], only: int | None = None) -> list[Result]:
        """Run `visitor` where the blocks are, for every block or for `only` one, and join its results in order."""
        offsets = (own if only in (None, place) else None for place, own in enumerate(self.above))
        above = [list(islice(offsets, len(own))) for own in self.ranges.totals]
        return [result for own in self.ranges.visit(visitor, above) for result in own]

    def __getstate__(self) -> dict[str, Any]:
        """A step function that has captured this ranking takes its totals to Dask's workers, and nothing else."""
        return {"positives": self.positives, "negatives": self.negatives, "integer_mass": self.integer_mass}


class Ranged(_InRanges):
    """One ranking."""

    def __init__(self, ranges: Ranges, integer_mass: bool) -> None:
        super().__init__(ranges)
        self.integer_mass, self.above, self.positives, self.negatives = integer_mass, [], 0, 0
        for block in self.totals:
            self.above.append((self.positives, self.negatives))
            self.positives, self.negatives = self.positives + block.positives, self.negatives + block.negatives

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self.visit(partial(Block.map, function=function))

    def table(self) -> StepTable:
        runs = [([np.inf], [0.0], [0.0]), *self.map(lambda xp, steps: steps[:3])]
        return StepTable(HOST, *map(np.concatenate, zip(*runs, strict=True)), integer_mass=self.integer_mass)

    def twice_wins(self) -> Mass:
        pairs = zip(self.totals, self.above, strict=True)
        return (sum if self.integer_mass else math.fsum)(
            block.twice_wins + 2 * tp * block.negatives for block, (tp, _) in pairs
        )

    def score_at(self, mass: Mass) -> Mass:
        """Only the block in which `mass` is reached is visited."""
        ends = [tp + fp for tp, fp in (*self.above[1:], (self.positives, self.negatives))]
        block = _OneBlock(self, int(np.searchsorted(ends, mass)))
        return Ordered.score_at(block, mass)


class _OneBlock(Ordered):
    backend = HOST

    def __init__(self, whole_ranking: Ranged, place: int) -> None:
        self.of, self.place = whole_ranking, place

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self.of.visit(partial(Block.map, function=function), self.place)


class RangedGroups(_InRanges):
    """One ranking within each of the groups 0..n_groups-1, or of those that occur. A large group spans many ranges."""

    def __init__(self, ranges: Ranges, n_groups: int | None) -> None:
        super().__init__(ranges)
        self.ids = None
        if n_groups is None:
            self.ids = distinct(*(block.groups for block in self.totals))
            n_groups = len(self.ids)
        self.above, self.positives, self.negatives = [], np.zeros(n_groups), np.zeros(n_groups)
        for block in self.totals:
            places = block.places_among(self.ids)
            self.above.append((self.positives[places[-1]], self.negatives[places[-1]]))
            self.positives[places] += block.positives
            self.negatives[places] += block.negatives

    def _reduced(self, term: StepTerm, within: Literal["sum", "max"], between: np.ufunc, empty: float) -> np.ndarray:
        result = np.full(len(self.positives), empty)
        found = self.visit(partial(Block.by_group, reduction=within, term=term, ids=self.ids))
        for block, values in zip(self.totals, found, strict=True):
            places = block.places_among(self.ids)
            result[places] = between(result[places], values)
        return result

    def sums(self, *terms: StepTerm) -> list[Mass]:
        return [self._reduced(term, "sum", np.add, 0.0) for term in terms]

    def max(self, term: StepTerm) -> np.ndarray:
        return self._reduced(term, "max", np.maximum, -np.inf)


def _no_rows(columns: Columns) -> NoReturn:
    raise ValueError("This metric needs the rows on one machine, so it cannot be distributed.")


class RangedRanking(Ranking):
    """`ordered(columns, key)` shuffles those columns into one ranking, or into one for each group of `key`."""

    def __init__(
        self,
        ordered: Callable[[Sequence[int], str | None], Ordered],
        key: str | None,
        task: Task,
        classes: Sequence[Any],
        n_groups: int | None,
    ) -> None:
        super().__init__(HOST, _no_rows, task, classes, n_groups=n_groups)
        self.ordered, self.key = ordered, key

    @once
    def only(self) -> Ordered:
        return self.ordered([0], self.key)

    @once
    def columns(self) -> list[Ordered]:
        return [self.only, *(self.ordered([j], self.key) for j in range(1, self.task.columns))]

    @once
    def pooled(self) -> Ordered:
        return self.ordered(range(self.task.columns), self.key)

    @once
    def within_groups(self) -> Ordered:
        return self.ordered([0], "groups")

    def each(self, formula: Callable[[Ordered], Mass]) -> np.ndarray:
        with np.errstate(all="ignore"):  # not on gpueval's threads, which know no Dask client and keep no order
            return np.stack([formula(column) for column in self.columns], axis=-1)
