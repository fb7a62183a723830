"""The ends of intervals, from a few numbers. Shares may be arrays."""

import math
from collections.abc import Callable

import numpy as np

from gpueval.backends.ordered import Mass

Ends = tuple[Mass, Mass]
Bounds = tuple[float, float]
_ROUNDING = 1e-6  # a spread that is this share of one row's is what numerical derivatives leave of none


def reach(level: float, df: float = math.inf) -> float:
    """The standard errors on each side of a t interval, or by default of a normal one."""
    from scipy.special import ndtri, stdtrit

    return -float(ndtri((1 - level) / 2) if df == math.inf else stdtrit(df, (1 - level) / 2))


def outer(*several: Ends) -> Ends:
    """The least interval that holds them all. Ends that are NaN are passed over."""
    lows, highs = zip(*several, strict=True)
    return np.fmin.reduce(lows), np.fmax.reduce(highs)


def bisect(holds: Callable[[float], bool], inside: float, outside: float) -> float:
    """Where `holds` stops being true, on the way from `inside` to `outside`."""
    for _ in range(60):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if holds(middle) else (inside, middle)
    return outside


def wilson(share: Mass, trials: Mass, z: float) -> Ends:
    root = z * np.sqrt(trials * share * (1 - share) + z * z / 4)
    centre = trials * share + z * z / 2
    return (centre - root) / (trials + z * z), (centre + root) / (trials + z * z)


def clopper_pearson(share: Mass, trials: Mass, level: float) -> Ends:
    """The exact interval of a proportion. Wilson's is a little narrower, but covers as little as 84% near 0 and 1."""
    from scipy.special import betaincinv

    def least(share: Mass) -> Mass:
        count = share * trials
        return np.where(count > 0, betaincinv(count, trials - count + 1, (1 - level) / 2), 0.0)

    return least(share), 1 - least(1 - share)


def unseen(value: Mass, rows: Mass, level: float, bounds: Bounds) -> Ends:
    """How far a mean would move if the rows that a sample can miss altogether, by Wilson's bound, lay at each end."""
    share = wilson(0.0, rows, reach(level))[1]
    return value - share * (value - bounds[0]), value + share * (bounds[1] - value)


def on_open_scale(value: float, margin: float, bounds: Bounds) -> Ends:
    """`value` +- `margin` by the delta method, on the log or the logit scale, where the metric's range has no ends."""
    low, high = bounds
    if not low < value < high or (low, high) == (-math.inf, math.inf):
        return value - margin, value + margin
    ways = np.array([-1.0, 1.0])
    if high == math.inf:
        return tuple(low + (value - low) * np.exp(ways * margin / (value - low)))
    if low == -math.inf:
        return tuple(high - (high - value) * np.exp(-ways * margin / (high - value)))
    below, above = value - low, high - value
    return tuple(low + (high - low) / (1 + above / below * np.exp(-ways * margin * (1 / below + 1 / above))))


def bounded_mean(value: float, std_error: float, t: float, rows: float, level: float, bounds: Bounds) -> Ends:
    """Wilson's interval for the number of trials that would give this standard error, with room for unseen rows."""
    low, width = bounds[0], bounds[1] - bounds[0]
    if std_error * rows < _ROUNDING * width:
        return unseen(value, rows, level, bounds)
    share = np.clip((value - low) / width, 0, 1)
    least, greatest = wilson(share, share * (1 - share) / np.square(std_error / width), t)
    return outer((low + width * least, low + width * greatest), unseen(value, rows, level, bounds))
