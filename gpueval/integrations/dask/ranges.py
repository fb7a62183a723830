"""Ranges of scores that stay on the workers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpueval.backends.ordered import Result
from gpueval.integrations.dask.allocator import reusing_memory
from gpueval.integrations.dask.parts import Parts
from gpueval.summaries.ranges.blocks import Above, Range
from gpueval.summaries.ranges.ranking import Ranges
from gpueval.summaries.ranges.runs import Run, stretches_of


class OnWorkers(Ranges):
    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.map("totals", Range.totals).compute() if parts.keys else [])
        self.parts = parts

    def visit(self, visitor: Callable[..., list[Result]], above: list[list[Above | None]]) -> list[list[Result]]:
        pairs = zip(self.parts.keys, above, strict=True)
        calls = [(partial(_visited, visitor, own), key) for key, own in pairs if any(own)]
        return self.parts.derived("steps", calls).compute() if calls else []


@reusing_memory()
def _visited(visitor: Callable[..., list[Result]], above: list[Above | None], own: Range) -> list[Result]:
    return own.visit(visitor, above)


@reusing_memory()
def ranked_range(edges: np.ndarray, integer_mass: bool, runs: list[Run]) -> Range:
    return Range.of(Run(stretches_of(runs)).cut(edges), integer_mass)
