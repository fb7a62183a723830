"""The `Ranking` that formulas see on the client, whose steps stay in ranges on the workers."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from gpueval.backends import HOST
from gpueval.backends.ordered import Mass, Ordered, Result, Steps, StepTerm
from gpueval.inputs.task import Task
from gpueval.integrations.dask.parts import Parts
from gpueval.integrations.dask.ranges import Above, Block, Range, Totals
from gpueval.once import once
from gpueval.summaries.ranking import Columns, Ranking


class _OnWorkers(Ordered):
    backend = HOST
    above: list[Above]  # for each block

    def __init__(self, ranges: Parts) -> None:
        totals = ranges.map("totals", Range.totals).compute() if ranges.keys else []
        self.ranges, self.stops = ranges, np.cumsum([len(own) for own in totals]).tolist()
        self.totals: list[Totals] = [one for own in totals for one in own]

    def visit(self, visitor: Callable[..., list[Result]], only: int | None = None) -> list[Result]:
        """Run `visitor` on the workers, for every block or for `only` one, and join its results in order."""
        above = [own if only in (None, place) else None for place, own in enumerate(self.above)]
        calls = [
            (partial(Range.visit, visitor=visitor, above=above[start:stop]), key)
            for key, start, stop in zip(self.ranges.keys, [0, *self.stops], self.stops, strict=False)
            if any(above[start:stop])
        ]
        return [result for own in self.ranges.derived("steps", calls).compute() for result in own] if calls else []

    def __getstate__(self) -> dict[str, Any]:
        """A step function that has captured this ranking takes its totals to the workers, and nothing else."""
        return {"positives": self.positives, "negatives": self.negatives, "integer_mass": self.integer_mass}


class Ranged(_OnWorkers):
    """One ranking."""

    def __init__(self, ranges: Parts, integer_mass: bool) -> None:
        super().__init__(ranges)
        self.integer_mass, self.above, self.positives, self.negatives = integer_mass, [], 0, 0
        for block in self.totals:
            self.above.append((self.positives, self.negatives))
            self.positives, self.negatives = self.positives + block.positives, self.negatives + block.negatives

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self.visit(partial(Block.map, function=function))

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


class RangedGroups(_OnWorkers):
    """One ranking within each of the groups 0..n_groups-1. A large group spans many ranges."""

    def __init__(self, ranges: Parts, n_groups: int) -> None:
        super().__init__(ranges)
        self.above, self.positives, self.negatives = [], np.zeros(n_groups), np.zeros(n_groups)
        for positives, negatives, _, groups in self.totals:
            last = groups[-1]
            self.above.append((self.positives[last], self.negatives[last]))
            self.positives[groups] += positives
            self.negatives[groups] += negatives

    def _reduced(
        self, term: StepTerm, within: Callable[..., np.ndarray], between: np.ufunc, empty: float
    ) -> np.ndarray:
        result = np.full(len(self.positives), empty)
        for block, values in zip(
            self.totals, self.visit(partial(Block.by_group, reduce=within, term=term)), strict=True
        ):
            result[block.groups] = between(result[block.groups], values)
        return result

    def sum(self, term: StepTerm) -> np.ndarray:
        return self._reduced(term, HOST.bincount, np.add, 0.0)

    def max(self, term: StepTerm) -> np.ndarray:
        return self._reduced(term, HOST.binmax, np.maximum, -np.inf)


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
        with np.errstate(all="ignore"):  # not on gpueval's threads, which would not know the caller's client
            return np.stack([formula(column) for column in self.columns], axis=-1)
