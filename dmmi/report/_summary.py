"""A model's summary as text for the terminal, and as HTML for notebooks."""

from html import escape
from typing import Any

from dmmi.report._names import number, shorten
from dmmi.report._view import View

_TEXT_ROWS = 10
_HTML_ROWS = 40


def as_text(view: View, call: str) -> str:
    rows, rest = _cells(view, _TEXT_ROWS)
    rows = [[shorten(cell, 48) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n  ".join([call, view.headline, *lines, *([rest] if rest else [])])


def as_html(view: View, call: str) -> str:
    rows, rest = _cells(view, _HTML_ROWS)
    table = "".join(_html_row(row, "td" if place else "th") for place, row in enumerate(rows))
    # The classes stop MathJax 2 and 3 from reading a name such as $cost$ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(call)}</code>'
        f"<p>{escape(view.headline)}</p>"
        + (f"<table>{table}</table>" if rows else "")
        + (f"<p>{rest}</p>" if rest else "")
        + "</div>"
    )


def _html_row(cells: list[str], tag: str) -> str:
    name = f'<{tag} style="text-align: left">{escape(cells[0])}</{tag}>'
    return f"<tr>{name}{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells[1:])}</tr>"


def _cells(view: View, limit: int) -> tuple[list[list[str]], str]:
    """The summary's header and first rows as text, and a note on the rows left out."""
    summary = view.summary().drop(columns="features", errors="ignore")
    if summary.empty:
        return [], ""
    named = summary.set_axis(view.part_names).head(limit)
    rows = [[_cell(value) for value in row] for row in named.itertuples(name=None)]
    rest = f"and {len(summary) - limit:,} more: see summary()" if len(summary) > limit else ""
    return [[str(summary.index.name), *summary.columns], *rows], rest


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else number(value)
