"""Names and numbers as tables and charts show them."""

import math
from typing import Any


def plain(name: Any, most: int = 60) -> str:
    """A name on one line, with control characters spelt out. A long one loses its middle."""
    if isinstance(name, float) and name.is_integer() and abs(name) < 2**53:  # a column of integers with a gap
        name = int(name)
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(name))
    return shown if len(shown) <= most else f"{shown[: most - most // 3 - 3]}...{shown[-(most // 3) :]}"


def mass(value: float) -> str:
    whole = abs(value) >= 1000 or math.isclose(value, round(value))
    return f"{value:,.0f}" if whole else f"{value:.4g}"
