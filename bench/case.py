"""What a benchmark case is."""

from collections.abc import Callable
from typing import Any, NamedTuple

Contenders = dict[str, Callable[[], Any]]


class Case(NamedTuple):
    """`build()` makes the data and returns the calls to time, by name: "gpueval" and its peers.

    Import peers inside `build`, so that a machine without them can run the other cases.
    """

    name: str
    build: Callable[[], Contenders]
    goal: float | None = None  # the least acceptable ratio of the fastest peer's time to ours
    goal_seconds: float | None = None  # the most time that we may take
    suite: str = "goals"  # "goals", "functions", "wide", "small", "features", "scale" or "gpu"
    wait: Callable[[], Any] | None = None  # called before the clock is read, to let a device finish
    agree: bool = False  # must the results' numbers match ours, in order? The run fails if they do not.
