"""The standard error of a sum of influences, and how far it can be trusted.

A row's influence is the change in a metric for each unit of the row's weight. To first order, the metric's error is
the weighted sum of the influences, and that of a difference between models is the sum of their differences.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpueval.backends import Array, Rows
from gpueval.backends.portable.ops import Ops
from gpueval.inputs.predictions import Predictions

_ROUNDING = 1e-13  # a central moment this far below the raw one is what rounding leaves of none
LEAST_ROWS = 28  # for a t interval of a mean, even where the rows show no skewness


class Spread(NamedTuple):
    std_error: float
    df: float  # of the t distribution to use
    units: float  # the independent rows or clusters
    modelled: tuple[float, float] | None = None  # the first two again, from a model, whose test must also be passed


def of_powers(units: float, sums: Sequence[float], sizes: Sequence[float] | None = None) -> Spread:
    """From the sums of the first four powers of the units' influences. `sizes` are those of what each was summed from.

    A variance that a few units carry is itself uncertain. So the degrees of freedom are Satterthwaite's, from the
    variance of the squares (Pan and Wall, 2002).
    """
    mean, second, third, fourth = np.array(sums) / units
    _, size_2, _, size_4 = np.array(sums if sizes is None else sizes) / units
    variance = second - mean**2
    if not variance > _ROUNDING * size_2:
        return Spread(0.0 * variance, units - 1, units)
    central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    kurtosis = central / variance**2 if central > _ROUNDING * size_4 else 3.0
    df = 2 * units / max(kurtosis - 1, 2 * units / (units - 1))
    return Spread(math.sqrt(variance * units * units / (units - 1)), df, units)


def has_heavy_tails(rows: float, mean: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """From the means of the first three powers of a loss: may rows that were not seen outweigh those that were?

    That takes two things. The rows are too few for the losses' skewness, by Cochran's rule (Sugden, Smith and Jones,
    2000). And the losses vary more than squared normal errors do: as a kurtosis, by three standard errors.
    """
    skewness = (third - 3 * mean * second + 2 * mean**3) / (second - mean**2) ** 1.5
    return (
        (rows < LEAST_ROWS + 25 * skewness**2)
        & (second > (3 + 3 * math.sqrt(24 / rows)) * mean**2)
        & (skewness * mean > 0)
    )


def _powers(xp: Ops, rows: Rows) -> tuple[list[Array], Array]:
    value = rows.y_true
    square = value * value
    return [value, square, square * value, square * square], rows.weight


def of_rows(model: Predictions, influence: Array, sampling: bool, *, clusters: bool = True) -> Spread:
    """The weights of the model's rows are frequencies, unless they are `sampling` weights."""
    backend, weight = model.backend, model.rows.weight
    clusters = clusters and "clusters" in model.keys
    if weight is not None and (sampling or clusters):
        influence, weight = influence * backend.ops.wide(weight), None
    if clusters:
        codes, names = model.keys["clusters"]
        influence = backend.bincount(backend.xp.astype(codes, backend.xp.int64, copy=False), len(names), influence)
    totals = backend.totals(("sum",) * 4)
    totals.stage(_powers, Rows(influence, weight=weight))()
    units, _, *sums = totals.read().tolist()
    return of_powers(units, sums) if units > 1 else Spread(math.nan, math.nan, units)


def _squares_by_class(xp: Ops, rows: Rows) -> tuple[list[Array], Array]:
    square = rows.y_pred * rows.y_pred
    return [square * xp.wide(rows.y_true), square * (1.0 - xp.wide(rows.y_true))], rows.weight


def by_class(model: Predictions, influence: Array) -> list[float]:
    """The weighted sums of the squared influences of a binary task's positives and negatives."""
    totals = model.backend.totals(("sum", "sum"))
    totals.stage(_squares_by_class, Rows(model.rows.y_true, influence, model.rows.weight))()
    return totals.read()[2:].tolist()


def welch_df(variances: Sequence[float], sizes: Sequence[float]) -> float:
    """The degrees of freedom of a sum of the variances of samples of these sizes."""
    if min(sizes) <= 1 or not sum(variances) > 0:
        return min(sizes) - 1
    return 1 / sum((part / sum(variances)) ** 2 / (size - 1) for part, size in zip(variances, sizes, strict=True))
