"""Formulas applied within each group, in memory that does not grow with the classes times the groups."""

import copy
import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from gpueval.summaries.confusion import ConfusionRecipe
from gpueval.summaries.counts import CountRecipe, GroupCounts, require_room
from gpueval.summaries.moments import GroupTotals
from gpueval.summaries.plan import Formula, Plan, Planned, TableRecipe
from gpueval.summaries.ranking import Ranking

_CELLS_AT_ONCE = 1 << 21


class ByGroup:
    """The summaries of a plan within each group. `ids` are the groups, ascending.

    `table(recipe)` gives `GroupCounts` or `GroupTotals`, and `ranked(key)` a ranking within each group.
    """

    def __init__(
        self,
        plan: Plan,
        ids: np.ndarray,
        table: Callable[[Any], GroupCounts | GroupTotals],
        ranked: Callable[[str], Ranking],
        **options: Any,
    ) -> None:
        self.plan, self.ids, self.table, self.ranked, self.options = plan, ids, cache(table), ranked, options
        self.together = Planned(plan, partial(self._table, self.table, ids), ranked, **options)

    @staticmethod
    def _table(table: Callable[[Any], Any], ids: np.ndarray, recipe: TableRecipe) -> np.ndarray:
        return table(recipe).among(ids).table(recipe, len(ids))

    def apply(self, formula: Formula) -> Any:
        """The formula's result, with a first axis of groups. Large tables are filled a few groups at a time."""
        plan, ids = self.plan, self.ids
        own = None if len(ids) * _cells(plan) <= _CELLS_AT_ONCE else Plan(plan.task, plan.classes, [formula])
        if own is None or own.ranks or own.asks_for_rows:
            return formula(self.together)
        table: Callable[[Any], Any] = self.table
        if "confusion" in own.recipes and plan.task.kind == "multiclass" and not own.asks_for_matrix:
            plan, table = self._with_tallies()
            own.recipes["confusion"] = plan.recipes["confusion"]
        step, parts = max(_CELLS_AT_ONCE // _cells(own), 1), list[Any]()
        for start in range(0, len(ids), step):
            summaries = Planned(
                plan, partial(self._table, table, ids[start : start + step]), self.ranked, **self.options
            )
            parts.append(formula(summaries))
            require_room(np.size(parts[0]) // min(step, len(ids)) * len(ids), f"This result for {len(ids):,} groups")
        if isinstance(parts[0], tuple):
            return tuple(map(np.concatenate, zip(*parts, strict=True)))
        return np.concatenate(parts)

    def _with_tallies(self) -> tuple[Plan, Callable[[Any], Any]]:
        """The plan and its tables, with four tallies a class in place of a k x k matrix."""
        matrix: Any = self.plan.recipes["confusion"]
        if not matrix.matrix:
            return self.plan, self.table
        plan, tallies = copy.copy(self.plan), ConfusionRecipe(matrix.task, matrix=False)
        plan.recipes = plan.recipes | {"confusion": tallies}
        group, cell, mass = self.table(matrix)  # type: ignore[misc]
        cells = np.stack(tallies.tally_cells(np, *np.divmod(cell, matrix.task.width)), axis=1)
        counts = GroupCounts(group.repeat(2), cells.ravel(), mass.repeat(2))
        return plan, lambda recipe: counts if recipe == tallies else self.table(recipe)


def _cells(plan: Plan) -> int:
    """The size of the plan's largest table of counts."""
    return max([1, *(math.prod(recipe.shape) for recipe in plan.recipes.values() if isinstance(recipe, CountRecipe))])
