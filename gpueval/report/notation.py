"""How a table writes its numbers: all of them in decimals, or all with exponents."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_USUAL, _POSSIBLE = (1e-6, 1e12), (1e-18, 1e18)  # the sizes that read well in decimals, and those that fit a cell


class Numbers(NamedTuple):
    """A cell that holds one number, or the two ends of an interval."""

    values: tuple[float, ...]
    signed: bool = False
    mark: str = ""  # refers to the table's note


Cell = str | Numbers


def number(value: float, signed: bool = False) -> Cell:
    return Numbers((value,), signed)


def between(low: float, high: float, signed: bool = False, mark: str = "") -> Cell:
    return "n/a" if math.isnan(low) else Numbers((low, high), signed, mark)


def written(rows: Sequence[Sequence[Cell]]) -> list[list[str]]:
    """Exponents are used if most of the numbers are unusual in size, or if one would not fit in decimals."""
    sizes = [abs(x) for row in rows for cell in row if isinstance(cell, Numbers) for x in cell.values]
    sizes = [size for size in sizes if 0 < size < math.inf]
    usual, possible = (sum(low <= size < high for size in sizes) for low, high in (_USUAL, _POSSIBLE))
    exponents = 2 * usual < len(sizes) or possible < len(sizes)
    return [[cell if isinstance(cell, str) else _text(cell, exponents) for cell in row] for row in rows]


def _text(cell: Numbers, exponents: bool) -> str:
    style = ".3e" if exponents else f",.{_decimals(max((abs(x) for x in cell.values if math.isfinite(x)), default=0))}f"
    parts = ["n/a" if math.isnan(x) else f"{x + 0.0:{'+' if cell.signed and x else ''}{style}}" for x in cell.values]
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts)}]{cell.mark}"


def _decimals(size: float) -> int:
    """Four where that reads well, so that a column lines up; and more where a small number needs them."""
    if 0 < size < 1e-3:
        return 2 - math.floor(math.log10(size))
    return 4 if size < 100 else 2 if size < 1e4 else 0
