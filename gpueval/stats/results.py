"""What an interval and a paired test return."""

from typing import NamedTuple


class Interval(NamedTuple):
    """A metric's value, with a confidence interval and a standard error."""

    estimate: float
    low: float
    high: float
    std_error: float
    method: str


class Comparison(NamedTuple):
    """Model a's value minus model b's, with a confidence interval and a two-sided test of no difference."""

    difference: float
    low: float
    high: float
    statistic: float
    p_value: float
    method: str
