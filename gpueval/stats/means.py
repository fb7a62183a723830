"""Smooth functions of means, by the delta method."""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from gpueval.backends import Array
from gpueval.backends.ordered import Mass
from gpueval.backends.portable.ops import Ops
from gpueval.backends.totals import slots
from gpueval.inputs.predictions import Predictions
from gpueval.metrics.probability import SURPRISE
from gpueval.once import once
from gpueval.stats.ends import Ends, bounded_mean, on_open_scale, outer, reach
from gpueval.stats.estimate import Estimate
from gpueval.stats.linear import Tables, table_of
from gpueval.stats.spread import LEAST_ROWS, Spread, has_heavy_tails, of_powers
from gpueval.summaries.in_memory import InMemory
from gpueval.summaries.moments import MomentsRecipe, Term
from gpueval.summaries.plan import Plan
from gpueval.summaries.reading import Reading

_MOST_TERMS = 3  # whose products a stream keeps: 34 of them


def product(xp: Ops, reading: Reading, *terms: Term) -> Array:
    known, found = vars(reading).setdefault("_factors", {}), None
    for term in terms:
        if term not in known:
            value = term.function(xp, reading, *term.arguments)
            known[term] = value * value if term.kind == "squares" else value
        found = known[term] if found is None else found * known[term]
    return found


def _squared_distance(xp: Ops, reading: Reading, term: Term, means: tuple[float, ...]) -> Array:
    mean = means[0] if len(means) == 1 else xp.asarray(means, dtype=xp.float64, device=xp.device)
    return xp.square(term.function(xp, reading, *term.arguments) - mean)


def products_for(plan: Plan) -> dict[tuple[int, ...], Term] | None:
    """What a stream must also sum to know a formula's spread: the products of up to four of its terms, by their places.

    None if that cannot be done: if it reads any other summary, or a spread, whose powers would cancel.
    """
    recipe = plan.recipes.get("moments")
    if len(plan.recipes) > 1 or not isinstance(recipe, MomentsRecipe):
        return None
    if len(recipe.terms) > _MOST_TERMS or not set(recipe.kinds) <= {"sum", "squares"}:
        return None
    return {
        places: Term(product, tuple(recipe.terms[j] for j in places), per_row=True)
        for power in range(1, 5)
        for places in combinations_with_replacement(range(len(recipe.terms)), power)
    }


class OfTables(Estimate):
    """A metric whose formula reads tables alone."""

    @once
    def tables(self) -> Tables:
        return Tables(self.sample, self.key)

    def influences(self, rows: Predictions) -> Array:
        return self.tables.influences(rows)


class Means(OfTables):
    method = "delta"

    @once
    def spread(self) -> Spread:
        if self.sample.rows is not None:
            return self.spread_of(self.sample.rows, self.influences(self.sample.rows))
        slopes, sums, sizes = self.tables.slopes["moments"][2:], np.zeros(4), np.zeros(4)
        for places, term in (products_for(self.tables.plan) or {}).items():
            orders = math.factorial(len(places)) / math.prod(map(math.factorial, Counter(places).values()))
            part = orders * slopes[list(places)].prod() * self.sample.summaries.moments(term)[0].value.item()
            sums[len(places) - 1] += part
            sizes[len(places) - 1] += abs(part)
        return of_powers(self.sample.mass, sums.tolist(), sizes.tolist())

    @once
    def paired_caveat(self) -> str:
        recipe, sample = self.tables.recipes.get("column_moments") or self.tables.recipes.get("moments"), self.sample
        if self.metric.spec.reads != "values" or not isinstance(recipe, MomentsRecipe):
            return ""
        table = table_of(sample, "column_moments" if recipe.columns else "moments", recipe)
        source = InMemory(sample.rows) if sample.rows else sample.summaries
        for term, (kind, slot) in zip(recipe.terms, slots(recipe.kinds), strict=True):
            if kind == "spread":
                term = Term(_squared_distance, (term, tuple(np.ravel(table[slot] + table[slot + 1]).tolist())))
            if kind != "covariance":
                powers = [Term(product, (term,) * power, per_row=not recipe.columns) for power in (1, 2, 3)]
                if has_heavy_tails(sample.size, *(moment.mean for moment in source.moments(*powers))).any():
                    return "heavy tails"
        return ""

    def ends(self) -> tuple[Ends, Mass]:
        (std_error, df, units, _), self.caveat = self.spread, self.paired_caveat
        low, high = self.bounds
        if low == 0 and high < math.inf:  # a score interval allows for skewness itself
            t, rows = reach(self.level, units - 1), self.sample.size / self.design_effect
            return bounded_mean(self.value, std_error, t, rows, self.level, self.bounds), std_error
        if self.metric.spec.reads == "values" and high - low == math.inf and self.sample.size < LEAST_ROWS:
            self.caveat = self.caveat or "too few rows"  # to show whether the tails are heavy
        by_scale = on_open_scale(self.value, reach(self.level, df) * std_error, self.bounds)
        return outer(by_scale, (self.value + self._rarest_surprise(),) * 2), std_error

    def _rarest_surprise(self) -> float:
        """The change from one more row whose label had a chance of 1 in n: a log loss may not have met one yet."""
        for name, recipe in self.tables.recipes.items():
            if isinstance(recipe, MomentsRecipe) and recipe.terms[0] == SURPRISE:
                size = self.sample.size
                return float(self.tables.slopes[name][2].sum()) * math.log(size) * self.sample.mass / size
        return 0.0
