"""Scores in order, seen as steps: one per distinct score, best first.

A segment is a ranking among several that are sorted together: that of a class, a label, a group or a query.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from gpueval.backends.rows import Array, Rows

if TYPE_CHECKING:
    from gpueval.backends.portable.backend import Backend

Mass = Any  # a number for one ranking, and a NumPy vector for several
Result = TypeVar("Result")

# Sums of weights that differ by less than this share are taken to be equal. Without it, whether three weights of 0.1
# reach 30% of ten would depend on the order in which they were added.
ROUNDING = 1e-12


class Steps(NamedTuple):
    """A run of consecutive steps along the last axis. Masses are float64, and whole when there are no weights."""

    score: Array
    tp: Array  # positive mass at this score or above
    fp: Array
    tp_before: Array  # positive mass above this score
    fp_before: Array
    beside: Callable[[Mass], Array] = float  # lines up a host value per ranking, such as a total, with the steps


# `term(xp, steps)` gives a value for each step. Like a row program it is elementwise and does not branch on values,
# so that it can be traced into a kernel.
StepTerm = Callable[[Any, Steps], Array]


class Marks(NamedTuple):
    """Ascending masses above zero, at which to look at a ranking."""

    tp: np.ndarray = np.empty(0)
    fp: np.ndarray = np.empty(0)
    total: np.ndarray = np.empty(0)


class Cut(NamedTuple):
    """A few steps of a ranking, on the host, with the sum of any term over all the steps up to and including each."""

    steps: Steps
    running: np.ndarray


class Ordered:
    """One ranking; or several (segments, resamples), for which totals and reductions are NumPy vectors."""

    backend: Backend
    positives: Mass
    negatives: Mass
    integer_mass: bool = False  # is it one ranking, whose masses are counts?

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        """`function(xp, steps)` for each run of steps, in order. It gets real arrays, so it may do anything."""
        raise NotImplementedError

    def sum(self, term: StepTerm) -> Mass:
        return self.sums(term)[0]

    def sums(self, *terms: StepTerm) -> list[Mass]:
        """The sum of each term over the steps, which are made once for all of them."""
        to_host = self.backend.to_host
        runs = self.map(lambda xp, steps: [to_host(xp.sum(term(xp, steps), axis=-1)) for term in terms])
        return list(np.add.reduce(runs or [[np.zeros(())] * len(terms)]))

    def max(self, term: StepTerm) -> Mass:
        to_host = self.backend.to_host
        return np.max(self.map(lambda xp, steps: to_host(xp.max(term(xp, steps), axis=-1))), axis=0, initial=-np.inf)

    def twice_wins(self) -> Mass:
        """Twice the mass of (positive, negative) pairs in the right order, plus that of tied pairs."""
        if self._wins_need_integers():
            return sum(self.map(lambda xp, steps: int(xp.sum(won_pairs(xp, _as_integers(xp, steps))))))
        return self.sum(won_pairs)

    def _wins_need_integers(self) -> bool:
        return self.integer_mass and 2**53 <= 2 * self.positives * self.negatives < 2**63

    def score_at(self, mass: Mass) -> Mass:
        """The best score at which the cumulative mass reaches `mass`; -inf if it never does."""

        def reached(xp: Any, steps: Steps) -> Array:
            total = steps.tp + steps.fp
            return xp.where((total >= steps.beside(mass)) & (total > 0), steps.score, -xp.inf)

        return self.max(reached)

    def cut(self, marks: Marks, term: StepTerm | None = None) -> Cut:
        """The steps of a single ranking at which tp, fp or their total first reaches a mark, and perhaps the last."""
        backend = self.backend

        def of_run(xp: Any, steps: Steps) -> tuple[np.ndarray, float]:
            """The wanted steps, with the run's own running sum as a last row; and its whole sum."""
            ends = backend.to_host(xp.stack([steps.tp_before[0], steps.fp_before[0], steps.tp[-1], steps.fp[-1]]))
            lows, highs = ([tp, fp, tp + fp] for tp, fp in ends.reshape(2, 2))
            places = [np.empty(0, np.int64)]
            for row, (wanted, low, high) in enumerate(zip(marks, lows, highs, strict=True)):
                if len(wanted := wanted[(wanted > low) & (wanted <= high)]):
                    mass = steps[1 + row] if row < 2 else steps.tp + steps.fp
                    places.append(backend.to_host(xp.searchsorted(mass, backend.asarray(wanted))))
            index, values = np.unique(np.concatenate(places)), None if term is None else term(xp, steps)
            found = np.zeros((6, len(index)))
            if len(index):
                columns = [*steps[:5], *([] if values is None else [backend.cumulative(values)])]
                index = backend.asarray(index)
                found[: len(columns)] = backend.to_host(xp.stack([xp.take(column, index) for column in columns]))
            return found, 0.0 if values is None else float(xp.sum(values))

        runs, above = [np.empty((6, 0))], 0.0
        for found, total in self.map(of_run):
            runs.append(np.vstack([found[:5], found[5] + above]))
            above += total
        *columns, running = np.concatenate(runs, axis=1)
        return Cut(Steps(*columns), running)

    def of_rows(self, rows: Rows, negative: StepTerm, positive: StepTerm) -> Array:
        """For each of the rows that made a single ranking, which are all present, its class's term at its step."""
        backend, xp = self.backend, self.backend.xp
        order, is_positive, is_last = sort_rows(backend, rows)
        # Each step's two values lie side by side.
        runs = self.map(lambda xp, steps: xp.stack([negative(xp, steps), positive(xp, steps)], axis=1))
        values, closes = xp.reshape(xp.concat(runs), (-1,)), xp.astype(is_last, xp.int64)
        cells = 2 * (backend.cumulative(closes) - closes) + xp.astype(is_positive, xp.int64)
        return backend.unsort(backend.take(values, cells), order)

    def table(self) -> StepTable:
        """Every step of a single ranking, in memory at once."""
        raise NotImplementedError


def turned(xp: Any, x: Array) -> Array:
    """Values in the opposite order, exactly: so that a key ascends from the best score. It undoes itself."""
    return 0.0 - x if xp.isdtype(x.dtype, "real floating") else ~x


def _key_and_label(xp: Any, rows: Rows) -> tuple[Array, Array]:
    return turned(xp, xp.comparable(rows.y_pred)), xp.astype(rows.y_true, xp.bool)


class SortedRows(NamedTuple):
    """Checked rows from the best score: their numbers, whether each is positive, and whether it ends a step."""

    order: Array
    positive: Array
    is_last: Array


def sort_rows(backend: Backend, rows: Rows) -> SortedRows:
    xp, (key, label) = backend.xp, backend.map(_key_and_label, Rows(rows.y_true, rows.y_pred))
    order = backend.argsort(key)
    key, end = backend.take(key, order), xp.ones(1, dtype=xp.bool, device=backend.device)
    return SortedRows(order, backend.take(label, order), xp.concat([key[1:] != key[:-1], end]))


def won_pairs(xp: Any, steps: Steps) -> Array:
    """The term whose sum is `twice_wins`."""
    return (steps.fp - steps.fp_before) * (steps.tp + steps.tp_before)


def _as_integers(xp: Any, steps: Steps) -> Steps:
    return Steps(steps.score, *(xp.astype(mass, xp.int64) for mass in steps[1:5]))


def unit_for(mass: Mass) -> Mass:
    """The power of two that brings `mass` near 1. To multiply by it is exact."""
    return np.ldexp(1.0, -np.frexp(mass)[1].clip(-1000, 1000))


class Rescaled(Ordered):
    """Another ranking's masses times a power of two: for weights whose products would overflow."""

    def __init__(self, source: Ordered) -> None:
        self.source, self.backend = source, source.backend
        self.unit = unit_for(source.positives + source.negatives)
        self.positives, self.negatives = source.positives * self.unit, source.negatives * self.unit

    def _of(self, term: StepTerm) -> StepTerm:
        unit = self.unit

        def rescaled(xp: Any, steps: Steps) -> Array:
            masses = (mass * steps.beside(unit) for mass in steps[1:5])
            return term(xp, Steps._make([steps.score, *masses, steps.beside]))

        return rescaled

    def sums(self, *terms: StepTerm) -> list[Mass]:
        return self.source.sums(*map(self._of, terms))

    def max(self, term: StepTerm) -> Mass:
        return self.source.max(self._of(term))


def in_range(ordered: Ordered) -> Ordered:
    """`ordered` on a scale at which two of its masses can be multiplied. Only ratios of the masses are kept."""
    if ordered.integer_mass:
        return ordered
    exponent = np.frexp(ordered.positives + ordered.negatives)[1]
    return Rescaled(ordered) if np.count_nonzero(abs(exponent) > 200) else ordered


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

    def _beside_resamples(self, value: Mass) -> Array:
        return self.backend.asarray(np.asarray(value)[..., None])

    def spans(self) -> list[slice]:
        return self.backend.spans(self.score.shape[0] - 1)

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self.backend.each(lambda span: function(self.backend.xp, self.steps(span)), self.spans())

    def table(self) -> StepTable:
        return self


class Segments(Ordered):
    """The stored steps of several segments, end to end. `group` gives each step's, ascending; some may have none."""

    def __init__(self, backend: Backend, steps: Steps, group: Array, n_groups: int) -> None:
        self.backend, self.group, self.n_groups = backend, group, n_groups
        self.steps = steps._replace(beside=self._beside_groups)
        self.positives = np.maximum(self.max(lambda xp, steps: steps.tp), 0)
        self.negatives = np.maximum(self.max(lambda xp, steps: steps.fp), 0)

    def _beside_groups(self, value: Mass) -> Array:
        return self.backend.take(self.backend.asarray(value), self.group) if np.ndim(value) else value

    def map(self, function: Callable[[Any, Steps], Result]) -> list[Result]:
        return self.backend.each(lambda steps: function(self.backend.xp, steps), [self.steps])

    def sums(self, *terms: StepTerm) -> list[Mass]:
        backend = self.backend
        return [backend.to_host(backend.bincount(self.group, self.n_groups, self.map(term)[0])) for term in terms]

    def max(self, term: StepTerm) -> np.ndarray:
        return self.backend.to_host(self.backend.binmax(self.group, self.n_groups, self.map(term)[0]))
