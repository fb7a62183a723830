"""A report for the terminal."""

import textwrap
import unicodedata

from gpueval.report import tables
from gpueval.report.contents import Contents
from gpueval.report.tables import Table

_WIDTH = 100  # a wider table continues below, with its labels repeated


def _width(cell: str) -> int:
    return sum(0 if unicodedata.combining(x) else 1 + (unicodedata.east_asian_width(x) in "WF") for x in cell)


def _laid_out(table: Table) -> str:
    lines = [table.header, *table.rows]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    labels, blocks = list(range(table.labels)), list[list[int]]()
    for j in range(table.labels, len(widths)):
        if not blocks or sum(widths[k] + 2 for k in (*blocks[-1], j)) > _WIDTH:
            blocks.append(labels.copy())
        blocks[-1].append(j)

    def padded(cell: str, j: int) -> str:
        padding = " " * (widths[j] - _width(cell))
        return cell + padding if j < table.labels else padding + cell

    parts = [
        "\n".join("".join(f"  {padded(line[j], j)}" for j in block).rstrip() for line in lines) for block in blocks
    ]
    note = textwrap.wrap(table.note, _WIDTH, initial_indent="  ", subsequent_indent="  ")
    return "\n".join([table.title, "\n\n".join(parts), *note])


def render(contents: Contents) -> str:
    sections = (tables.metrics, tables.comparisons, tables.arrays, tables.details, tables.groups)
    return "\n\n".join([tables.headline(contents), *(_laid_out(table) for of in sections for table in of(contents))])
