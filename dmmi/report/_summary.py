"""A model's summary as text for the terminal, and as HTML for notebooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from dmmi.report._names import number, printable, shorten
from dmmi.report._view import View

_TEXT_ROWS = 10
_HTML_ROWS = 40
_CELL_WIDTH = 48
_MINOR_NAMES = 5
# More decimals of these would mean nothing.
_ONE_DECIMAL = ("dof", "evidence")
_LEAST_P_VALUE = 1e-4


@dataclass(frozen=True)
class Cells:
    """A table as text. Its first row is the header."""

    rows: list[list[str]]
    is_number: list[bool]
    """For each column."""

    @staticmethod
    def of(table: pd.DataFrame) -> "Cells":
        columns = [[str(table.index.name), *table.index]]
        columns += [[name, *(_cell(name, value) for value in table[name])] for name in table]
        is_number = [False, *(table[name].dtype.kind == "f" for name in table)]
        return Cells([list(row) for row in zip(*columns, strict=True)], is_number)

    def lines(self) -> list[str]:
        rows = [[printable(shorten(cell, _CELL_WIDTH)) for cell in row] for row in self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows]

    def html(self) -> str:
        rows = "".join(self._html_row(row, "td" if place else "th") for place, row in enumerate(self.rows))
        return f"<table>{rows}</table>"

    def _html_row(self, cells: Sequence[str], tag: str) -> str:
        styles = ("" if is_number else ' style="text-align: left"' for is_number in self.is_number)
        pairs = zip(styles, map(escape, cells), strict=True)
        return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in pairs)}</tr>"


def _cell(column: str, value: str | float) -> str:
    if isinstance(value, str):
        return value
    if column == "p_value" and not np.isnan(value):
        return f"{value:.2g}" if value >= _LEAST_P_VALUE else f"<{_LEAST_P_VALUE:g}"
    return "n/a" if np.isnan(value) else f"{value:,.1f}" if column in _ONE_DECIMAL else number(value)


def summary_cells(view: View, parts: list[int]) -> Cells:
    summary = view.summary().drop(columns=["features", "level_effects", "minor"], errors="ignore")
    if "p_value" in summary and summary["p_value"].isna().all():
        del summary["p_value"]
    return Cells.of(summary.set_axis(pd.Index(view.part_names, name=view.part_noun)).iloc[parts])


def as_text(view: View, call: str) -> str:
    table = summary_cells(view, view.major_parts[:_TEXT_ROWS]).lines() if view.major_parts else []
    headline = view.headline.replace("≈", "~")  # which Windows cannot write to a text file
    return printable("\n  ".join([call, headline, *_notes(view), *table, *_rest(view, _TEXT_ROWS)]))


def as_html(view: View, call: str) -> str:
    above, below = (
        "".join(f"<p>{escape(line)}</p>" for line in lines)
        for lines in ([view.headline, *_notes(view)], _rest(view, _HTML_ROWS))
    )
    table = summary_cells(view, view.major_parts[:_HTML_ROWS]).html() if view.major_parts else ""
    # The classes stop MathJax 2 and 3 from reading a name such as $cost$ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(call)}</code>{above}{table}{below}</div>'
    )


def _notes(view: View) -> list[str]:
    return [f"{heading}: {text}" for heading, text in view.notes().items()]


def _rest(view: View, limit: int) -> list[str]:
    """What a table of so many rows leaves out."""
    lines = []
    if len(view.major_parts) > limit:
        lines.append(f"and {len(view.major_parts) - limit:,} more: see summary()")
    if minor := view.minor_parts:
        names = ", ".join(shorten(view.part_names[part], _CELL_WIDTH) for part in minor[:_MINOR_NAMES])
        more = f" and {len(minor) - _MINOR_NAMES:,} more" if len(minor) > _MINOR_NAMES else ""
        lines.append(f"Minor terms (weak alone, clear together): {names}{more}")
    return lines
