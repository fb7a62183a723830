"""The difference between two models' estimates from the same rows."""

import math
from typing import TYPE_CHECKING

import numpy as np

from gpueval.checks import require_option
from gpueval.stats.ends import Bounds, bisect, reach
from gpueval.stats.results import Comparison, with_caveat
from gpueval.stats.spread import Spread

if TYPE_CHECKING:
    from gpueval.stats.estimate import Estimate

ROUNDING = 1e-12  # a difference this small beside the values is a tie


def quotient(difference: float, std_error: float) -> float:
    """A test statistic, which is 0 for identical models."""
    if std_error == 0:
        return math.copysign(math.inf, difference) if difference else 0.0
    return difference / std_error


def t_test(difference: float, spread: Spread, level: float, bias: Bounds = (0.0, 0.0)) -> list[float]:
    """The ends, the statistic and the p-value. They hold for any `bias` in its range (Armstrong and Kolesar, 2020)."""
    from scipy.special import stdtr

    std_error, df = spread[:2]
    if not (std_error > 0 and df > 0):
        return [math.nan] * 4
    centre, doubt = difference - (bias[0] + bias[1]) / 2, (bias[1] - bias[0]) / 2 / std_error

    def beyond(t: float) -> float:
        return min(float(stdtr(df, doubt - t) + stdtr(df, -doubt - t)), 1.0)

    t = bisect(lambda t: beyond(t) > 1 - level, doubt, doubt + reach(level, df)) if doubt else reach(level, df)
    low, high = min(centre - t * std_error, difference), max(centre + t * std_error, difference)
    return [low, high, difference / std_error, beyond(abs(centre) / std_error) if centre * difference > 0 else 1.0]


def _squared_and_added(a: "Estimate", b: "Estimate", element: tuple[int, ...]) -> float:
    """A standard error for a difference, from how far the models' own intervals reach (Newcombe, 1998)."""
    low, high = sorted((a, b), key=lambda x: x.value[element])
    of_low, of_high = (np.abs(np.array(x.interval[1:3]) - x.value)[(..., *element)] for x in (low, high))
    toward, away = np.hypot(of_high, of_low[::-1])
    return float(toward or away) / reach(a.level)


def minus(a: "Estimate", b: "Estimate", spread: Spread, element: tuple[int, ...] = ()) -> list[float]:
    """The fields of a `Comparison` but its method, for one element of the metric."""
    first, second = float(a.value[element]), float(b.value[element])
    if not math.isfinite(first - second):
        return [first - second, *[math.nan] * 4]
    tie = ROUNDING * max(abs(first), abs(second))
    difference = first - second if abs(first - second) > tie else 0.0
    bias = (a.bias[0] - b.bias[1], a.bias[1] - b.bias[0])
    if spread.std_error <= tie:  # Every row differs alike, so pairing shows no error.
        if not difference and first not in a.bounds:
            return [0.0, 0.0, 0.0, 0.0, 1.0]
        spread, bias = spread._replace(std_error=_squared_and_added(a, b, element) or tie or math.ulp(0)), (0.0, 0.0)
    low, high, statistic, p_value = t_test(difference, spread, a.level, bias)
    if spread.modelled:
        also = t_test(difference, Spread(*spread.modelled, spread.units), a.level)
        low, high, p_value = np.fmin(low, also[0]), np.fmax(high, also[1]), float(np.fmax(p_value, also[3]))
    most = a.bounds[1] - a.bounds[0]
    return [difference, float(np.maximum(low, -most)), float(np.minimum(high, most)), statistic, p_value]


def comparison(a: "Estimate", b: "Estimate", spreads: list[Spread]) -> Comparison:
    """`spreads` has that of the difference of each of the metric's elements."""
    shape = np.shape(a.value)
    fields = np.array([minus(a, b, x, at) for x, at in zip(spreads, np.ndindex(shape), strict=True)]).T
    caveat = a.paired_caveat or b.paired_caveat
    return Comparison._make(
        [*(x.reshape(shape) if shape else x.item() for x in fields), with_caveat(a.paired_method, caveat)]
    )


def one_sided(found: Comparison, alternative: str, most: float) -> Comparison:
    """From a symmetric two-sided test, whose interval leaves the wanted share in each tail. `most` is the open end."""
    if alternative == "two-sided":
        return found
    sign = 1 if alternative == "greater" else -1
    p_value = np.where(sign * found.difference > 0, found.p_value / 2, 1 - found.p_value / 2)
    p_value = np.where(np.equal(found.low, found.high) & np.equal(found.difference, 0), 1.0, p_value)
    open_end = np.where(np.isnan(found.low), np.nan, sign * most)
    low, high = (found.low, open_end) if sign > 0 else (open_end, found.high)
    fields = (found.difference, low, high, found.statistic, p_value)
    return Comparison._make([*(x if np.ndim(x) else float(x) for x in fields), found.method])


def two_sided_level(level: float, alternative: str) -> float:
    """The level of the two-sided interval that shares an end with the one that is asked for."""
    require_option("alternative", alternative, ("two-sided", "greater", "less"))
    if alternative == "two-sided":
        return level
    if level <= 0.5:
        raise ValueError(f"A one-sided interval needs a level above 0.5; got {level}.")
    return 2 * level - 1


def holm(p_values: np.ndarray, level: float) -> np.ndarray:
    """Which tests reject, if the chance of any false rejection among them is to be at most 1 - level (Holm, 1979)."""
    order, rejects = np.argsort(p_values), np.zeros(len(p_values), bool)
    left = np.count_nonzero(~np.isnan(p_values)) - np.arange(len(order))
    rejects[order] = np.logical_and.accumulate(p_values[order] * left < 1 - level)
    return rejects
