"""Which summaries a set of formulas needs. They share by what they ask for, never by looking at data."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpueval.backends import HOST
from gpueval.checks import quietly
from gpueval.inputs.task import Task
from gpueval.summaries.confusion import Confusion, ConfusionRecipe
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import Moment, MomentsRecipe, Term, has_columns
from gpueval.summaries.ranking import Ranking, RankingRecipe, joined
from gpueval.summaries.source import Summaries
from gpueval.summaries.supplied import supplied_key, supplied_value

TableRecipe = CountRecipe | MomentsRecipe
Recipe = TableRecipe | RankingRecipe
Formula = Callable[..., Any]  # of `Summaries`, and then its options
_FEW_CLASSES = 64  # up to here the whole matrix is cheaper to count than the tallies


def _moments_key(task: Task, term: Term) -> str:
    if term.function is supplied_value:
        return supplied_key(*term.arguments)
    return "column_moments" if has_columns(task, term) else "moments"


class Plan(Summaries):
    """Answers with the summaries of no rows, and notes each request in `recipes`. Stored states use their keys."""

    def __init__(self, task: Task, classes: Sequence[Any], formulas: Iterable[Formula]) -> None:
        self.task, self.classes = task, classes
        self.recipes: dict[str, Recipe] = {}
        self.asks_for_matrix = self.asks_for_rows = False
        with quietly(), np.errstate(all="ignore"):
            for formula in formulas:
                formula(self)

    @property
    def ranks(self) -> bool:
        return any(isinstance(recipe, RankingRecipe) for recipe in self.recipes.values())

    def confusion(self, matrix: bool = False) -> Confusion:
        self.asks_for_matrix |= matrix
        recipe = ConfusionRecipe(self.task, matrix or self.task.width <= _FEW_CLASSES)
        if recipe.matrix or recipe.key not in self.recipes:
            self.recipes[recipe.key] = recipe
        return recipe.summary(recipe.empty(), self.classes, True)

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        self.recipes[recipe.key] = recipe
        return recipe.empty()

    def moments(self, *terms: Term) -> list[Moment]:
        for term in terms:
            known = getattr(self.recipes.get(key := _moments_key(self.task, term)), "terms", ())
            self.recipes[key] = MomentsRecipe(self.task, known if term in known else (*known, term))
        recipe = MomentsRecipe(self.task, terms)
        return recipe.summary(recipe.empty())

    def ranking(self, source: str = "scores") -> Ranking:
        self.recipes[source] = RankingRecipe(self.task, source)
        return Ranking(HOST, lambda j: joined(HOST, []), self.task, self.classes)

    def each_group(self, formula: Formula) -> Any:
        found = formula(self)
        return tuple(np.asarray(x)[None] for x in found) if isinstance(found, tuple) else np.asarray(found)[None]

    def of_rows(self, function: Callable[..., float]) -> float:
        self.asks_for_rows = True
        return np.nan


class Planned(Summaries):
    """The summaries of a plan, each made on first use from `table(recipe)` or `ranked(key)`.

    `integer_mass` says that no row had a weight. `ignored` is a class that averages leave out. A source that can
    answer `each_group` or `of_rows` passes its own.
    """

    def __init__(
        self,
        plan: Plan,
        table: Callable[[Any], np.ndarray],
        ranked: Callable[[str], Ranking],
        *,
        integer_mass: bool,
        ignored: int | None = None,
        each_group: Callable[[Formula], Any] | None = None,
        of_rows: Callable[[Callable[..., float]], Any] | None = None,
    ) -> None:
        self._each_group, self._of_rows = each_group, of_rows
        self.plan, self.task, self.classes = plan, plan.task, plan.classes
        self.table, self.ranked, self.integer_mass, self.ignored = table, ranked, integer_mass, ignored
        self.made: dict[str, Any] = {}

    def _summary(self, key: str) -> Any:
        if key not in self.made:
            recipe = self.plan.recipes[key]
            if isinstance(recipe, RankingRecipe):
                made: Any = self.ranked(key)
            else:
                made = recipe.summary(self.table(recipe), self.classes, self.integer_mass)
            if isinstance(made, (Confusion, Ranking)):
                made.ignored = self.ignored
            self.made[key] = made
        return self.made[key]

    def confusion(self, matrix: bool = False) -> Confusion:
        return self._summary("confusion")

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        return self._summary(recipe.key)

    def moments(self, *terms: Term) -> list[Moment]:
        recipe: Any = self.plan.recipes[key := _moments_key(self.task, terms[0])]
        return [self._summary(key)[recipe.terms.index(term)] for term in terms]

    def ranking(self, source: str = "scores") -> Ranking:
        return self._summary(source)

    def each_group(self, formula: Formula) -> Any:
        return (self._each_group or super().each_group)(formula)

    def of_rows(self, function: Callable[..., float]) -> Any:
        return (self._of_rows or super().of_rows)(function)
