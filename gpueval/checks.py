"""What a value must be, and the words used when it is not. Backends test these in the same pass as their work."""

import math
import os
import sys
import traceback
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from typing import Any, NamedTuple

LARGEST = sys.float_info.max
_QUIET = ContextVar("quiet", default=False)
_NOTED: ContextVar[list[str]] = ContextVar("noted")


class UndefinedMetricWarning(UserWarning):
    """The metric has no value on this data, as with the AUC of a single class."""


class Check(NamedTuple):
    """A closed range that every value must lie in. NaN lies in none."""

    cause: str
    low: float
    high: float
    integer: bool = False


class BadValue(ValueError):
    """A value of `argument` failed `check`."""

    def __init__(self, argument: str, check: Check, value: float) -> None:
        super().__init__(argument, check, value)
        self.argument, self.check, self.value = argument, check, float(value)

    def __str__(self) -> str:
        if math.isnan(self.value):
            return f"{self.argument} contains NaN or a missing value."
        found = f"{self.argument} contains {self.value:.15g}"
        if self.check.integer and self.check != MASK and not self.value.is_integer():
            return f"{found}, which is not a class label. Were scores or continuous values passed as {self.argument}?"
        return f"{found}, but {self.check.cause}."


NOT_NAN = Check("it must be a number", -math.inf, math.inf)
FINITE = Check("infinite values are not allowed", -LARGEST, LARGEST)
WEIGHT = Check("weights must be finite and not negative", 0, LARGEST)
BINARY = Check("the labels must be 0 or 1", 0, 1, integer=True)
MASK = Check("a mask must be true or 1 to keep a row, and false or 0 to leave it out", 0, 1, integer=True)
_OTHER_SCALES = "(an Evaluator or a report takes from_logits=True or raw_scores=True)"
PROBABILITY = Check(f"probabilities must lie in [0, 1] {_OTHER_SCALES}", 0, 1)
CLASS_PROBABILITY = Check(f"probabilities must lie in [0, 1], and each row must sum to 1 {_OTHER_SCALES}", 0, 1)
# The margin is the same for every dtype, and leaves room for the rounding of a bfloat16 softmax or of a CSV file.
SUMS_TO_ONE = Check(f"the probabilities of the classes must sum to 1 {_OTHER_SCALES}", 0.99, 1.01)
INTEGER = Check("labels must fit in 64 bits", -(2**63), 2**63 - 1, integer=True)


@lru_cache(maxsize=256)
def label_range(low: int, high: int) -> Check:
    return Check(f"the labels must lie in {low}..{high}", low, high, integer=True)


def require_option(name: str, value: Any, allowed: Collection[Any]) -> None:
    if not (value is None or isinstance(value, str)) or value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}.")


def require_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}; got {value}.")
    return int(value)


def require_number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, str) or not hasattr(value, "__float__") or not low <= value <= high:
        raise ValueError(f"{name} must be a number in [{low:g}, {high:g}]; got {value!r}.")
    return float(value)


def listed(items: Any, most: int = 8, total: int | None = None) -> str:
    """The first few of `items`, for a message. `total` is their number, if only the first are given."""
    total = len(items) if total is None else total
    shown = [repr(item.item() if hasattr(item, "item") else item) for item in items[:most]]
    return ", ".join(shown) + (f" and {total - most} more" if total > most else "")


@contextmanager
def quietly() -> Iterator[None]:
    """Silence `warn` in this thread alone, which `warnings.catch_warnings` cannot do."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Collect the messages that `warn` gives in this thread, whatever the user's filters then do with them."""
    messages: list[str] = []
    token = _NOTED.set(messages)
    try:
        yield messages
    finally:
        _NOTED.reset(token)


@cache
def _also(theirs: type[Warning]) -> type[Warning]:
    return type("UndefinedMetricWarning", (UndefinedMetricWarning, theirs), {"__reduce__": _as_plain_warning})


def _as_plain_warning(warning: Warning) -> tuple[Any, ...]:
    return UndefinedMetricWarning, warning.args


def warn(message: str, category: type[Warning] = UndefinedMetricWarning) -> None:
    """Warn at the caller's line, however deep in the package the cause was found."""
    if _QUIET.get():
        return
    _NOTED.get([]).append(message)
    if category is UndefinedMetricWarning and "sklearn.exceptions" in sys.modules:
        category = _also(sys.modules["sklearn.exceptions"].UndefinedMetricWarning)  # so users' filters still match
    package, level = os.path.dirname(__file__) + os.sep, 2
    for depth, (frame, _) in enumerate(traceback.walk_stack(sys._getframe()), start=2):
        if frame.f_code.co_filename.startswith(package):
            level = depth
    warnings.warn(message, category, stacklevel=level)
