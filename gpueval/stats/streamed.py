"""Intervals from summaries alone, for rows that are gone or elsewhere: those of a stream, of ranks or of a cluster."""

from collections.abc import Collection, Mapping

import numpy as np

from gpueval.backends.ordered import Mass, Ordered, StepTerm
from gpueval.checks import listed, quietly
from gpueval.once import once
from gpueval.specs.metric_set import MetricSet
from gpueval.stats.design import Design
from gpueval.stats.estimate import Sample
from gpueval.stats.families import family_of, is_one_number, needs_rows
from gpueval.stats.means import Means, products_for
from gpueval.stats.ranks import AveragePrecision
from gpueval.stats.results import Interval
from gpueval.summaries.by_group import ByGroup
from gpueval.summaries.plan import Planned
from gpueval.summaries.ranking import Ranking


def streamed_design(confidence: float | None, weight_type: str | None) -> Design | None:
    if confidence is None:
        return None
    if weight_type == "sampling":
        raise ValueError("weight_type='sampling' needs all the rows at hand. Give them to gpueval.evaluate.")
    return Design(confidence, weight_type=weight_type, level_name="confidence")


def plan_intervals(metrics: MetricSet, keys: Collection[str], *, refuse: bool = True) -> list[str]:
    """Add to the plan what the intervals of these metrics need, and return the keys of those that can have one."""
    wanted = [x for x in sorted(keys) if metrics.metrics[x].spec.result == "values" and is_one_number(metrics, x)]
    if refuse and (lacking := [key for key in wanted if needs_rows(metrics, key)]):
        raise ValueError(f"{lacking_rows(lacking)} Leave out those metrics, or confidence.")
    wanted = [key for key in wanted if not needs_rows(metrics, key)]
    for key in wanted:
        if family_of(metrics, key, True, influences=False) is Means:
            metrics.plan.moments(*(products_for(metrics.plan_of(key)) or {}).values())
    return [key for key in keys if key in wanted]


def lacking_rows(keys: list[str]) -> str:
    return f"The intervals of {listed(keys)} need all the rows at hand, as gpueval.evaluate has them."


@np.errstate(all="ignore")
def intervals_of(sample: Sample, keys: list[str], values: Mapping[str, float]) -> dict[str, Interval]:
    """Binned scores widen an interval by the bound on their error."""
    found = {}
    for key in keys:
        family = family_of(sample.metrics, key, True, influences=False)
        if family is None or (family is AveragePrecision and isinstance(sample.summaries, OneGroup)):
            continue  # a curve cannot be read from the ranking of many groups
        with quietly():
            interval = family(sample, key, values[key]).interval
        if key in sample.metrics.error_bounds:
            error = values[f"{key}_error"]
            low, high = np.clip([interval.low - error, interval.high + error], *sample.bounds(key)).tolist()
            interval = interval._replace(low=low, high=high)
        found[key] = interval
    return found


class _Segment(Ordered):
    """One of several rankings."""

    def __init__(self, source: Ordered, place: int) -> None:
        self.source, self.place, self.backend = source, place, source.backend
        self.positives, self.negatives = source.positives[place], source.negatives[place]

    def _for_all(self, term: StepTerm) -> StepTerm:
        ones = np.ones(len(self.source.positives))
        return lambda xp, steps: term(xp, steps._replace(beside=lambda value: steps.beside(value * ones)))

    def sums(self, *terms: StepTerm) -> list[Mass]:
        return [each[self.place] for each in self.source.sums(*map(self._for_all, terms))]

    def max(self, term: StepTerm) -> Mass:
        return self.source.max(self._for_all(term))[self.place]


class _SegmentRanking(Ranking):
    def __init__(self, source: Ranking, place: int) -> None:
        super().__init__(source.backend, source.rows, source.task, source.classes)
        self.source, self.place = source, place

    @once
    def only(self) -> Ordered:
        return _Segment(self.source.only, self.place)


class OneGroup(Planned):
    """The summaries of the group at one place among those of `grouped`."""

    def __init__(self, grouped: ByGroup, place: int) -> None:
        super().__init__(
            grouped.plan,
            lambda recipe: grouped.table(recipe).among(grouped.ids[place : place + 1]).table(recipe, 1)[..., 0],
            lambda key: _SegmentRanking(grouped.together.ranking(key), place),
            **grouped.options,
        )
