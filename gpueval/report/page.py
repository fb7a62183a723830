"""A report as HTML that needs no other file, and runs no script."""

from base64 import b64encode
from html import escape
from importlib.util import find_spec
from pathlib import Path

from gpueval.report import tables
from gpueval.report.charts import charts
from gpueval.report.contents import Contents
from gpueval.report.tables import Table


def _table(table: Table) -> str:
    def line(cells: list[str], tag: str) -> str:
        marked = []
        for j, cell in enumerate(cells):
            is_verdict = tag == "td" and j >= table.labels and cell in ("better", "worse")
            kind = ' class="name"' if j < table.labels else f' class="{cell}"' if is_verdict else ""
            marked.append(f"<{tag}{kind}>{escape(cell)}</{tag}>")
        return f"<tr>{''.join(marked)}</tr>"

    body = "\n".join(line(row, "td") for row in table.rows)
    note = f'<p class="note">{escape(table.note)}</p>' if table.note else ""
    return (
        f'<section><h2>{escape(table.title)}</h2><div class="scroll"><table>\n'
        f"<thead>{line(table.header, 'th')}</thead>\n<tbody>{body}</tbody></table></div>{note}</section>"
    )


def _row_of(found: list[Table]) -> str:
    return f'<div class="tables">{"".join(map(_table, found))}</div>' if found else ""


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
    parts = [
        f"<style>{Path(__file__).with_name('page.css').read_text()}</style>",
        f'<h1>{escape(title)}</h1><p class="headline">{escape(tables.headline(contents))}</p>',
        _row_of(first),
        _pictures(contents) if drawn else "",
        _row_of(tables.groups(contents)),
        _row_of(tables.arrays(contents) + details),
        _row_of(tables.gains(contents)),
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
