"""One model's summaries, from passes over the partitions."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gpueval.backends.ordered import Ordered
from gpueval.integrations.dask.partitions import KEYS, Partitions
from gpueval.integrations.dask.parts import Parts
from gpueval.integrations.dask.queries import states_of_queries
from gpueval.integrations.dask.ranges import OnWorkers
from gpueval.integrations.dask.shuffle import Sizes, shuffled
from gpueval.integrations.dask.summarising import RunName, Summariser
from gpueval.integrations.dask.survey import Survey
from gpueval.summaries.by_group import ByGroup
from gpueval.summaries.counts import CountRecipe
from gpueval.summaries.moments import Moment, Term
from gpueval.summaries.plan import Formula, Plan, Planned
from gpueval.summaries.ranges.ranking import Ranged, RangedGroups, RangedRanking
from gpueval.summaries.ranges.runs import Marks
from gpueval.summaries.ranking import Ranking, RankingRecipe
from gpueval.summaries.source import Summaries


class OnePass:
    """Everything in a plan. Tables and histograms are merged in a tree; exact rankings wait in sorted runs."""

    def __init__(
        self,
        partitions: Partitions,
        survey: Survey,
        argument: str,
        labels: Any,
        plan: Plan,
        bins: int | None,
        tables_by: str = "by",
    ) -> None:
        self.another = partial(OnePass, partitions, survey, argument, labels, bins=bins)
        self.plan, self.integer_mass = plan, "sample_weight" not in survey.values
        self.keys = {name: survey.values[name] for name in KEYS if name in survey.values}
        ranked = {key: one for key, one in plan.recipes.items() if isinstance(one, RankingRecipe) and bins is None}
        tables = copy.copy(plan)
        tables.recipes = {key: recipe for key, recipe in plan.recipes.items() if key not in ranked}
        self.sizes = Sizes.of(survey.rows, wide=not self.integer_mass), Sizes.of(survey.rows, wide=True)
        strides = self.sizes[0].stride, self.sizes[1].stride
        summariser = Summariser(argument, labels, tables, self.keys, bins, tuple(ranked.values()), strides, tables_by)
        names, parts = summariser.run_names(), partitions.map("summarise", summariser)
        self.exact, self.runs = bool(ranked), dict[RunName, tuple[Parts, Sequence[Marks]]]()
        if ranked:
            each = 2 + len(names)
            parts = parts.picked("summary", [range(each)] * len(parts.keys)).persist()
            states, marks, *runs = (parts.only(parts.keys[place::each]) for place in range(each))
            self.runs = dict(zip(names, zip(runs, zip(*marks.compute(), strict=True), strict=True), strict=True))
        elif plan.task.kind == "ranking" and "groups" in self.keys:
            states = states_of_queries(partitions, summariser)
        else:
            states = parts.picked("summary", [[0]] * len(parts.keys))
        self.accumulation = summariser.accumulated([states.reduced("merge-summaries", summariser.merged)])

    def summaries(self) -> Planned:
        merged = self.accumulation.summaries()
        ranked = self._ranked(merged, None)
        return Planned(self.plan, merged.table, ranked, integer_mass=self.integer_mass, each_group=self._each_group)

    def _each_group(self, formula: Formula) -> Any:
        """This takes a pass of its own, since the tables of the first are kept apart by other groups."""
        plan = Plan(self.plan.task, self.plan.classes, [formula])
        return self.another(plan, tables_by="groups").by_group("groups").apply(formula)

    def by_group(self, key: str) -> ByGroup:
        merged = self.accumulation.by_group(ids := np.arange(len(self.keys[key])))
        return ByGroup(self.plan, ids, merged.table, self._ranked(merged, key), integer_mass=self.integer_mass)

    def _ranked(self, merged: Planned | ByGroup, key: str | None) -> Callable[[str], Ranking]:
        if not self.exact:
            return merged.ranked
        n_groups, plan = None if key is None else len(self.keys[key]), self.plan
        return lambda source: RangedRanking(partial(self._ordered, source), key, plan.task, plan.classes, n_groups)

    def _ordered(self, source: str, columns: Sequence[int], key: str | None) -> Ordered:
        ranges = OnWorkers(self._ranges([RunName(source, key, j) for j in columns], self.sizes[key is not None]))
        return Ranged(ranges, self.integer_mass) if key is None else RangedGroups(ranges, len(self.keys[key]))

    def _ranges(self, names: list[RunName], sizes: Sizes) -> Parts:
        # A lone column is shuffled once, so its runs can go as they are cut. One of several may yet be pooled.
        held = [self.runs.pop(name) if self.plan.task.columns == 1 else self.runs[name] for name in names]
        marks = [one for _, own in held for one in own]
        return shuffled(Parts.joined([runs for runs, _ in held]), marks, sizes, self.integer_mass)


class PassPerRequest(Summaries):
    """Counts and moments whose recipes depend on earlier answers."""

    def __init__(self, partitions: Partitions, survey: Survey, argument: str, like: Plan) -> None:
        self.task, self.classes = like.task, like.classes
        ungrouped = survey._replace(values={name: x for name, x in survey.values.items() if name not in KEYS})
        self.one_pass = partial(OnePass, partitions, ungrouped, argument, None, bins=None)

    def _answer(self, request: Callable[[Summaries], Any]) -> Any:
        return request(self.one_pass(Plan(self.task, self.classes, [request])).summaries())

    def counts(self, recipe: CountRecipe) -> np.ndarray:
        return self._answer(lambda summaries: summaries.counts(recipe))

    def moments(self, *terms: Term) -> list[Moment]:
        return self._answer(lambda summaries: summaries.moments(*terms))
