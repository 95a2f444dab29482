"""A model as a table: a DataFrame, text for the terminal, and HTML for notebooks."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from dmmi.report._models import is_additive
from dmmi.report._names import counted, number, shorten
from dmmi.report._view import View

DIRECTIONS = {1: "increasing", -1: "decreasing", 0: "free"}
_TEXT_ROWS = 10
_HTML_ROWS = 40


def summarise(view: View) -> pd.DataFrame:
    model, labels = view.model, view.schema.labels
    if is_additive(model):
        index = pd.Index(view.term_names, name="term", dtype=object)
        features = [tuple(labels[feature] for feature in term) for term in model.terms]
        columns = {"features": pd.Series(features, index, dtype=object), "importance": model.term_importances}
        return pd.DataFrame(columns, index)
    used = view.features
    index = pd.Index([labels[j] for j in used], name="feature", dtype=object, tupleize_cols=False)
    columns = {
        "direction": pd.Series([DIRECTIONS[int(model.directions[j])] for j in used], index, dtype=object),
        "importance": model.feature_importances[used],
    }
    return pd.DataFrame(columns | dict(zip(view.index_names, model.coef[:, used], strict=True)), index)


def headline(view: View) -> str:
    features = f"{len(view.features):,} of {counted(len(view.names), 'feature')}"
    if not view.features:
        return f"{view.target_name} ≈ {number(constant(view))}, a constant that uses {features}"
    if is_additive(view.model):
        terms = counted(len(view.model.terms), "term")
        return f"{view.target_name} ≈ {number(view.model.intercept)} + {terms} on {features}"
    indices = counted(len(view.index_names), "index", "indices")
    return f"{view.target_name} ≈ a monotone link of {indices} on {features}"


def constant(view: View) -> float:
    """The prediction of a model that uses no feature."""
    if is_additive(view.model):
        return view.model.intercept
    return float(view.model.link(np.zeros((1, len(view.model.coef))))[0])


def as_text(view: View, call: str) -> str:
    rows, rest = _cells(view, _TEXT_ROWS)
    rows = [[shorten(cell, 48) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
    return "\n  ".join([call, headline(view), *lines, *([rest] if rest else [])])


def as_html(view: View, call: str) -> str:
    rows, rest = _cells(view, _HTML_ROWS)
    table = "".join(_html_row(row, "td" if place else "th") for place, row in enumerate(rows))
    # The classes stop MathJax 2 and 3 from reading a name such as $cost$ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><code>{escape(call)}</code>'
        f"<p>{escape(headline(view))}</p>"
        + (f"<table>{table}</table>" if rows else "")
        + (f"<p>{rest}</p>" if rest else "")
        + "</div>"
    )


def _html_row(cells: list[str], tag: str) -> str:
    name = f'<{tag} style="text-align: left">{escape(cells[0])}</{tag}>'
    return f"<tr>{name}{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells[1:])}</tr>"


def _cells(view: View, limit: int) -> tuple[list[list[str]], str]:
    """The summary's header and first rows as text, and a note on the rows left out."""
    summary = summarise(view).drop(columns="features", errors="ignore")
    if summary.empty:
        return [], ""
    if not is_additive(view.model):
        summary.index = pd.Index([view.names[feature] for feature in view.features], name="feature")
    rows = [[_cell(value) for value in row] for row in summary.head(limit).itertuples(name=None)]
    rest = f"and {len(summary) - limit:,} more: see summary()" if len(summary) > limit else ""
    return [[str(summary.index.name), *summary.columns], *rows], rest


def _cell(value: Any) -> str:
    return value if isinstance(value, str) else number(value)
