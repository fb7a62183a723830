"""Scores in order, seen as steps: one per distinct score, best first."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpueval.backends.rows import Array

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend


class Steps(NamedTuple):
    """A run of consecutive steps along the last axis. Masses are float64, and whole when there are no weights."""

    score: Array
    tp: Array  # positive mass at this score or above
    fp: Array
    tp_before: Array  # positive mass above this score
    fp_before: Array
    beside: Callable[[Any], Any] = float  # lines up a host value per ranking, such as a total, with the steps


StepTerm = Callable[[Any, Steps], Array]


class Ordered:
    """One ranking, or several (groups, resamples): then totals and reductions are NumPy vectors."""

    backend: Backend
    positives: Any
    negatives: Any
    integer_mass: bool = False  # are the masses counts?

    def map(self, function: StepTerm) -> list[Any]:
        """`function(xp, steps)` for each run of steps, in order."""
        raise NotImplementedError

    def sum(self, term: StepTerm) -> Any:
        to_host = self.backend.to_host
        return np.sum(self.map(lambda xp, steps: to_host(xp.sum(term(xp, steps), axis=-1))), axis=0)

    def max(self, term: StepTerm) -> Any:
        to_host = self.backend.to_host
        return np.max(self.map(lambda xp, steps: to_host(xp.max(term(xp, steps), axis=-1))), axis=0, initial=-np.inf)

    def twice_wins(self) -> Any:
        """Twice the mass of (positive, negative) pairs in the right order, plus that of tied pairs. Exact if whole."""
        if self.integer_mass and 2**53 <= 2 * self.positives * self.negatives < 2**63:
            return sum(self.map(lambda xp, steps: int(xp.sum(_pairs(xp, _as_integers(xp, steps))))))
        return self.sum(_pairs)

    def score_at(self, mass: Any) -> Any:
        """The best score at which the cumulative mass reaches `mass`; -inf if it never does."""

        def reached(xp: Any, steps: Steps) -> Array:
            total = steps.tp + steps.fp
            return xp.where((total >= steps.beside(mass)) & (total > 0), steps.score, -xp.inf)

        return self.max(reached)

    def table(self) -> StepTable:
        """Every step of a single ranking, in memory at once."""
        raise NotImplementedError


def _pairs(xp: Any, steps: Steps) -> Array:
    return (steps.fp - steps.fp_before) * (steps.tp + steps.tp_before)


def _as_integers(xp: Any, steps: Steps) -> Steps:
    return Steps(steps.score, *(xp.astype(mass, xp.int64) for mass in steps[1:5]))


class Rescaled(Ordered):
    """Another ranking's masses times a power of two, which is exact: for weights whose products would overflow."""

    def __init__(self, source: Ordered) -> None:
        self.source, self.backend = source, source.backend
        self.unit = np.ldexp(1.0, -np.frexp(source.positives + source.negatives)[1].clip(-1000, 1000))
        self.positives, self.negatives = source.positives * self.unit, source.negatives * self.unit

    def _of(self, term: StepTerm) -> StepTerm:
        unit = self.unit

        def rescaled(xp: Any, steps: Steps) -> Array:
            masses = (mass * steps.beside(unit) for mass in steps[1:5])
            return term(xp, Steps._make([steps.score, *masses, steps.beside]))

        return rescaled

    def sum(self, term: StepTerm) -> Any:
        return self.source.sum(self._of(term))

    def max(self, term: StepTerm) -> Any:
        return self.source.max(self._of(term))


def in_range(ordered: Ordered) -> Ordered:
    """`ordered` on a scale at which two of its masses can be multiplied. Only ratios of the masses are kept."""
    if ordered.integer_mass:
        return ordered
    return Rescaled(ordered) if np.any(np.abs(np.frexp(ordered.positives + ordered.negatives)[1]) > 200) else ordered


class StepTable(Ordered):
    """Steps held in arrays. Entry 0 is the point before the first step: score +inf and, for a whole ranking, no mass.

    `tp` and `fp` may have a leading axis of resamples, in which a step can have no mass.
    """

    def __init__(self, backend: Backend, score: Array, tp: Array, fp: Array, *, integer_mass: bool = False) -> None:
        self.backend, self.score, self.tp, self.fp, self.integer_mass = (
            backend,
            score,
            tp,
            fp,
            integer_mass and tp.ndim == 1,
        )
        self.positives, self.negatives = backend.to_host(tp[..., -1])[()], backend.to_host(fp[..., -1])[()]

    def steps(self, span: slice) -> Steps:
        here = slice(span.start + 1, span.stop + 1)
        beside = float if self.tp.ndim == 1 else self._beside_resamples
        return Steps(
            self.score[here], self.tp[..., here], self.fp[..., here], self.tp[..., span], self.fp[..., span], beside
        )

    def _beside_resamples(self, value: Any) -> Array:
        return self.backend.asarray(np.asarray(value)[..., None])

    def spans(self) -> list[slice]:
        return self.backend.spans(self.score.shape[0] - 1)

    def map(self, function: StepTerm) -> list[Any]:
        return self.backend.each(lambda span: function(self.backend.xp, self.steps(span)), self.spans())

    def table(self) -> StepTable:
        return self


class Segments(Ordered):
    """One ranking per group, end to end. `group` gives each step's group, ascending; a group may have no step."""

    def __init__(self, backend: Backend, steps: Steps, group: Array, n_groups: int) -> None:
        self.backend, self.group, self.n_groups = backend, group, n_groups
        self.steps = steps._replace(beside=self._beside_groups)
        self.positives = np.maximum(self.max(lambda xp, steps: steps.tp), 0)
        self.negatives = np.maximum(self.max(lambda xp, steps: steps.fp), 0)

    def _beside_groups(self, value: Any) -> Array:
        return self.backend.take(self.backend.asarray(value), self.group) if np.ndim(value) else value

    def map(self, function: StepTerm) -> list[Any]:
        return self.backend.each(lambda steps: function(self.backend.xp, steps), [self.steps])

    def sum(self, term: StepTerm) -> np.ndarray:
        return self.backend.to_host(self.backend.bincount(self.group, self.n_groups, self.map(term)[0]))

    def max(self, term: StepTerm) -> np.ndarray:
        return self.backend.to_host(self.backend.binmax(self.group, self.n_groups, self.map(term)[0]))
