"""What the charts draw, reduced where the rows are to a size that does not grow with them."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpueval.backends.ordered import ROUNDING, Marks, Ordered, Steps
from gpueval.metrics.errors import absolute_error
from gpueval.summaries.counts import CountRecipe, Pairs
from gpueval.summaries.moments import Term
from gpueval.summaries.reading import Reading
from gpueval.summaries.scores import sigmoid
from gpueval.summaries.source import Summaries

# Between kept steps neither class's mass grows by more than 1/500 of its total, which bounds the change in a rate,
# nor by more than 2%, which bounds that in precision by 0.005.
_EVEN_SHARES = np.arange(50, 501) / 500
_SHARES = np.concatenate([[1e-300], 0.1 / 1.02 ** np.arange(930, 0, -1), _EVEN_SHARES * (1 - ROUNDING)])
_ACROSS, _UP = 100, 75  # the cells of a grid of residuals
_REACH = 12  # mean absolute errors, beyond which an outlier would squash the rest of the grid
_TREND_POINTS = 15


class Curve(NamedTuple):
    """The masses predicted positive just before, and then at, each of a few scores, from the best."""

    score: np.ndarray
    tp: np.ndarray
    fp: np.ndarray
    positives: float
    negatives: float


def curve_marks(ordered: Ordered) -> Marks:
    """The masses at which a curve needs a step."""
    marks = (_SHARES * float(total) for total in (ordered.positives, ordered.negatives))
    return Marks(*(own[own > 0] for own in marks))


def thinned(ordered: Ordered, from_logits: bool = False, steps: Steps | None = None) -> Curve:
    """At most a few thousand steps, which draw as all of them would. Logits become probabilities.

    A caller that has already cut the ranking at `curve_marks` passes the `steps` that it found.
    """
    totals = float(ordered.positives), float(ordered.negatives)
    score, tp, fp, tp_before, fp_before, _ = steps or ordered.cut(curve_marks(ordered)).steps
    with np.errstate(over="ignore"):
        score = sigmoid(np, score) if from_logits else score
    return Curve(score.repeat(2), np.stack([tp_before, tp]).T.ravel(), np.stack([fp_before, fp]).T.ravel(), *totals)


class Residuals(NamedTuple):
    """The mass of the rows on a grid of predictions (first axis) and residuals."""

    mass: np.ndarray
    trend: np.ndarray  # a few predictions, and the mean residual near each
    predicted: tuple[float, float]  # the outer edges
    residual: tuple[float, float]
    clipped: bool  # were some residuals beyond the edges, and counted at them?


def _prediction(xp: Any, reading: Reading, sign: float) -> Any:
    return reading.y_pred * sign


@dataclass(frozen=True)
class _ResidualGrid(CountRecipe):
    """A last cell in each column holds the sum of its residuals."""

    predicted: tuple[float, float]
    residual: tuple[float, float]
    key = "residual_grid"

    @property
    def shape(self) -> tuple[int, ...]:
        return (_ACROSS, _UP + 1)

    def pairs(self, xp: Any, reading: Reading) -> Pairs:
        def place(value: Any, low: float, high: float, cells: int) -> Any:
            return xp.astype(xp.clip((value - low) / (high - low) * cells, 0.0, cells - 1.0), xp.int64)

        column, error, weight = (
            place(reading.y_pred, *self.predicted, _ACROSS) * (_UP + 1),
            reading.error,
            reading.weight,
        )
        return [
            (column + place(error, *self.residual, _UP), weight),
            (column + _UP, error if weight is None else error * weight),
        ]


def _edges(low: float, high: float) -> tuple[float, float]:
    """Round numbers a little outside, so that similar data share a grid, and with it a compiled kernel."""
    span = high - low if high - low > 1e3 * math.ulp(high) else max(abs(high), 1.0)
    step = math.ldexp(1, math.frexp(span)[1] - 5)
    return (math.ceil(low / step) - 1) * step, (math.floor(high / step) + 1) * step


def residual_grid(summaries: Summaries) -> Residuals:
    """Two passes, because the first finds the grid: so it needs rows in memory, not a stream."""
    terms = [Term(_prediction, (sign,), "max") for sign in (-1.0, 1.0)]
    *ends, sizes = summaries.moments(*terms, Term(absolute_error, kind="max"), Term(absolute_error))
    negated_least, greatest, worst = (float(moment.value[0]) for moment in ends)
    reach = min(worst, _REACH * float(sizes.overall))
    predicted, residual = _edges(-negated_least, greatest), _edges(-reach, reach)
    table = summaries.counts(_ResidualGrid(summaries.task, predicted, residual))
    mass, edges = table[:, :-1].sum(axis=1), np.linspace(*predicted, _ACROSS + 1)
    # The mean is taken over runs of columns of about equal mass, so that it does not follow single rows in the tails.
    run = ((mass.cumsum() - mass / 2) / mass.sum() * _TREND_POINTS).astype(np.int64).clip(0, _TREND_POINTS - 1)
    weight, *totals = (np.bincount(run, x) for x in (mass, mass * (edges[1:] + edges[:-1]) / 2, table[:, -1]))
    trend = np.array(totals)[:, weight > 0] / weight[weight > 0]
    return Residuals(table[:, :-1], trend, predicted, residual, clipped=reach < worst)
