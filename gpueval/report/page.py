"""A report as HTML that needs no other file, and runs no script."""

import re
from base64 import b64encode
from html import escape
from importlib.util import find_spec
from pathlib import Path
from string import Template

from gpueval.plot.formatting import plain
from gpueval.report import tables
from gpueval.report.charts import charts
from gpueval.report.contents import Contents
from gpueval.report.tables import Table

_LETTER, _STEP = 8, 40  # pixels
_NAME, _PADDING = 9, 2  # letters, at least
_MESSAGE = 1000  # letters, at most
_PIECE = re.compile(r"[^ _]{1,10}[ _]?|[ _]")  # of a heading, which may wrap between two


def _columns(table: Table) -> list[list[int]]:
    """The table's columns for each of the page's. An interval shares the cell of its value, and may go below it."""
    columns: list[list[int]] = []
    for j, heading in enumerate(table.header):
        if j > table.labels and heading.endswith("% interval"):
            columns[-1].append(j)
        else:
            columns.append([j])
    return columns


def _width(table: Table) -> int:
    """About the least width in pixels at which the table's numbers fit side by side, rounded up to a step."""
    letters = 0
    for j, *interval in _columns(table):
        if j < table.labels:
            needed = min(max(len(row[j]) for row in (table.header, *table.rows)), _NAME)
        else:
            words = [word for row in table.rows for k in (j, *interval) for word in row[k].split()]
            needed = max(map(len, ["", *words, *_PIECE.findall(table.header[j])]))
        letters += needed + _PADDING
    return -(-letters * _LETTER // _STEP) * _STEP


def _table(table: Table) -> str:
    def beside(cells: list[str], interval: list[int]) -> str:
        return "".join(f" <small>{escape(cells[k])}</small>" for k in interval if cells[k])

    def heading(j: int, *interval: int) -> str:
        if j < table.labels:
            return f'<th class="name">{escape(table.header[j])}</th>'
        pieces = "<wbr>".join(map(escape, _PIECE.findall(table.header[j])))
        return f"<th>{pieces}{beside(table.header, list(interval))}</th>"

    def cell(cells: list[str], j: int, *interval: int) -> str:
        if j < table.labels:
            return f'<td class="name{" long" * (len(cells[j]) >= _NAME)}">{escape(cells[j])}</td>'
        verdict = f' class="{cells[j]}"' if cells[j] in ("better", "worse") else ""
        text = escape(cells[j]) + beside(cells, list(interval))
        return f'<td data-heading="{escape(table.header[j])}"{verdict}>{text}</td>'

    columns = _columns(table)
    header = "".join(heading(*column) for column in columns)
    body = "\n".join(f"<tr>{''.join(cell(row, *column) for column in columns)}</tr>" for row in table.rows)
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    return (
        f'<section class="needs-{_width(table)}"><h2>{escape(table.title)}</h2><table>\n'
        f"<thead><tr>{header}</tr></thead>\n<tbody>{body}</tbody></table>{note}</section>"
    )


def _style(shown: list[Table]) -> str:
    """Where a table does not fit, each of its rows becomes a card, so that nothing has to be scrolled sideways."""
    page, cards = (Path(__file__).with_name(name).read_text() for name in ("page.css", "cards.css"))
    return page + "".join(Template(cards).substitute(width=width) for width in sorted(set(map(_width, shown))))


def _row_of(found: list[Table]) -> str:
    return f'<div class="tables">{"".join(map(_table, found))}</div>' if found else ""


def _warnings(contents: Contents) -> str:
    items = "".join(f"<li>{escape(plain(message, _MESSAGE))}</li>" for message in dict.fromkeys(contents.warnings))
    return f'<ul class="warnings" aria-label="Warnings">{items}</ul>' if items else ""


def _pictures(contents: Contents) -> str:
    images = [
        f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{b64encode(picture).decode()}">'
        for title, picture in charts(contents)
    ]
    return '<div class="charts">\n{}\n</div>'.format("\n".join(images)) if images else ""


def _body(contents: Contents, title: str, *, drawn: bool) -> str:
    first, details = tables.metrics(contents) + tables.comparisons(contents), tables.details(contents)
    if len(contents.models) == 1:  # there is room beside the metrics
        first, details = first + details, []
    groups, details, gains = tables.groups(contents), tables.arrays(contents) + details, tables.gains(contents)
    parts = [
        f"<style>{_style(first + groups + details + gains)}</style>",
        f'<h1>{escape(title)}</h1><p class="headline">{escape(tables.headline(contents))}</p>',
        _warnings(contents),
        _row_of(first),
        _pictures(contents) if drawn else "",
        *map(_row_of, (groups, details, gains)),
    ]
    # The classes keep a notebook's MathJax from reading a name such as $a_b$ as a formula.
    return '<div class="gpueval tex2jax_ignore mathjax_ignore">\n{}\n</div>'.format("\n".join(filter(None, parts)))


def fragment(contents: Contents) -> str:
    """For a notebook, which gets the tables alone if there is no matplotlib."""
    return _body(contents, "Evaluation report", drawn=find_spec("matplotlib") is not None)


def document(contents: Contents, title: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<title>{escape(title)}</title></head>\n<body style="margin: 0">\n{_body(contents, title, drawn=True)}\n'
        "</body>\n</html>\n"
    )
