"""What an interval and a paired test return."""

from typing import NamedTuple

_CAVEAT = ", unreliable: "


def with_caveat(method: str, caveat: str) -> str:
    return method + _CAVEAT + caveat if caveat else method


def split_caveat(method: str) -> tuple[str, str]:
    """A method's plain name, and why its result cannot be trusted; "" if it can."""
    name, _, caveat = method.partition(_CAVEAT)
    return name, caveat


class Interval(NamedTuple):
    """A metric's value, with a confidence interval and a standard error.

    Args:
        estimate: The metric's value. If it has several, this and the next three are arrays.
        low: The interval's lower end.
        high: Its upper end.
        std_error: The standard error of the estimate.
        method: The name of the method that gave them. Where none can be trusted, ", unreliable: " and why follow.
    """

    estimate: float
    low: float
    high: float
    std_error: float
    method: str

    @property
    def reliable(self) -> bool:
        """False where `method` says that the interval may well be too narrow."""
        return not split_caveat(self.method)[1]


class Comparison(NamedTuple):
    """Model a's value minus model b's, with a confidence interval and a test of no difference.

    Args:
        difference: Model a's value minus model b's. If the metric has several, this and the next four are arrays.
        low: The lower end of the difference's interval.
        high: Its upper end.
        statistic: The test's statistic.
        p_value: The chance of a difference at least this large if the models were equally good.
        method: The name of the method that gave them. Where none can be trusted, ", unreliable: " and why follow.
    """

    difference: float
    low: float
    high: float
    statistic: float
    p_value: float
    method: str

    @property
    def reliable(self) -> bool:
        """False where `method` says that the interval may well be too narrow."""
        return not split_caveat(self.method)[1]
