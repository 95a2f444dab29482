"""A whole model as one HTML page, which needs no network and runs no script."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

from dmmi._version import __version__
from dmmi.report._charts import Chart, Shape, Validation
from dmmi.report._drawing.axis import level_values
from dmmi.report._drawing.figure import draw, height_for, new_layout
from dmmi.report._drawing.shapes import has_small_multiples
from dmmi.report._names import number, percent, shorten
from dmmi.report._summary import Cells, summary_cells
from dmmi.report._validate.charts import Charts
from dmmi.report._validate.result import ValidationReport
from dmmi.report._view import View

# Small enough that the figures' text can still be read when a phone shrinks them.
_FIGURE_INCHES = (4.8, 3.3)
_SETTING_WIDTH = 2000
_DRIFT_FIGURES = 9
_MINOR_GUIDE = (
    "Each of these is too weak to stay in the model by itself. Together they have evidence, so they stay, "
    "shrunk towards zero, and are part of every prediction. Any one of them may have no real effect."
)
_SCORES_GUIDE = (
    "Loss is the {loss}. Explained is the share by which it is below that of the best constant for all "
    "these rows. Gini measures the ranking alone, and is 0 for a random one. Actual and expected are the "
    "{quantity}, and ratio is the first over the second."
)
_GROUPS_GUIDE = (
    "Dots are what happened, with 95% bands, and dashes what was expected. By chance, about one band in 20 "
    "misses its dash. Grey bars show the {weight}."
)
_DRIFT_GUIDE = (
    "The population stability index (psi) compares a feature with the training rows. By custom, under 0.1 "
    "is stable and over 0.25 a large change. Shift is the change in the mean, in standard deviations. "
    "Outside is the share beyond the training range, or in new levels."
)
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #1c2126; background: white;
       max-width: 68rem; margin: 0 auto; padding: 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin-bottom: 0.2rem; }
h2 { font-size: 1.2rem; margin-top: 2rem; border-bottom: 1px solid #d5d9de; }
h3 { font-size: 1rem; margin: 0; }
dl { display: grid; grid-template-columns: fit-content(40%) 1fr; gap: 0.2rem 1rem; }
dt { font-weight: 600; }
dd { margin: 0; }
.table { overflow-x: auto; margin-bottom: 0.6rem; }
table { border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums; }
th, td { padding: 0.2rem 0.6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #e8eaed; }
td:first-child { white-space: normal; min-width: 7rem; }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
           gap: 1.5rem; align-items: start; margin-top: 1.2rem; }
.notes { white-space: pre-line; }
figure { margin: 0; min-width: 0; break-inside: avoid; }
svg { display: block; width: 100%; height: auto; }
.aside, summary { color: #57606a; font-size: 0.9rem; margin: 0.2rem 0; }
@media (max-width: 34rem) {
  table { font-size: 0.7rem; }
  th, td { padding: 0.2rem; }
  td:first-child { min-width: 4.5rem; }
}
"""


def as_page(
    view: View,
    title: str,
    settings: Mapping[str, Any],
    validation: Validation | None,
    report: ValidationReport | None,
    notes: str | None,
) -> str:
    """`validation` is the fit's own cross-validation, and `report` that on the user's rows."""
    validations = []
    if validation is not None and not validation.is_empty:
        validations.append(validation)
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    head += f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    head += f"{_tag('title', title)}<style>{_STYLE}</style>"
    body = [_tag("h1", title), _tag("p", view.headline), _definitions(_facts(view, *validations))]
    if notes:
        body.insert(1, f'<p class="notes">{escape(notes)}</p>')
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "dmmi"}]):
        body += _model_sections(view, validations) if view.parts else []
        body += _validation_sections(report) if report else []
    texts = {name: shorten(repr(value), _SETTING_WIDTH) for name, value in settings.items()}
    body += [_tag("h2", "Settings"), _definitions(texts), _aside(f"Written by dmmi {__version__}.")]
    return (
        f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>\n'
        + "\n".join(body)
        + "\n</body></html>\n"
    )


def _facts(view: View, validation: Validation | None = None) -> dict[str, str]:
    facts = {
        "Rows": "not recorded" if view.n_rows is None else f"{view.n_rows:,}",
        "Features": f"{len(view.features):,} used of {len(view.names):,}",
        "Loss": view.target.loss_text,
        "Score": "none: the fit held out no rows",
    }
    if validation is not None and (error := validation.chosen_error) is not None:
        facts["Score"] = f"{validation.error_name} {number(error)} on the held-out rows that chose the model"
    if view.target.classes:
        facts["Classes"] = ", ".join(view.target.classes)
    if view.schema.offset:
        facts["Offset"] = view.schema.offset.column or "given as values"
    return facts | view.notes()


def _model_sections(view: View, validations: list[Validation]) -> Iterator[str]:
    major = view.major_parts
    minor = view.minor_parts
    yield _tag("h2", "Summary")
    if major:
        yield _table(summary_cells(view, major))
    yield _aside(view.summary_guide)
    charts = [view.importances(), *view.structure_charts(), *validations]
    yield _figures([f"<figure>{_svg(chart, 'The model as a whole')}</figure>" for chart in charts])
    if major:
        yield from (_tag("h2", f"{view.part_noun.capitalize()}s"), _part_figures(view, major))
    if minor:
        yield from (_tag("h2", "Minor terms"), _tag("p", _MINOR_GUIDE), _table(summary_cells(view, minor)))
        yield f"<details><summary>A figure of each</summary>{_part_figures(view, minor)}</details>"


def _part_figures(view: View, parts: list[int]) -> str:
    shapes = [view.part_chart(part) for part in parts]
    guide = "Grey bars and percentages show where the training rows lie. Each figure has its own scale."
    if any(shape.occupied is not None for shape in shapes):
        guide += " A map is faded where no training row is near."
    if bands := [shape.band.name for shape in shapes if shape.band]:
        guide += f" Shading and whiskers are {bands[0]}s, point by point."
    cells = summary_cells(view, parts)
    header = cells.rows[0]
    figures = []
    for shape, (name, *facts) in zip(shapes, cells.rows[1:], strict=True):
        pairs = zip(header[1:], facts, cells.is_number[1:], strict=True)
        line = " · ".join(f"{key} {fact}" if is_number else fact for key, fact, is_number in pairs if fact)
        caption = f"<figcaption>{_tag('h3', name)}{_aside(line)}</figcaption>"
        figures.append(f"<figure>{caption}{_svg(shape, name)}{_level_table(shape)}</figure>")
    return f"{_aside(guide)}\n{_figures(figures)}"


def _level_table(shape: Shape) -> str:
    """Every level's value, since a figure has room for the strongest only."""
    scale = shape.scales[0]
    if len(shape.scales) > 1 or not scale.has_levels:
        return ""
    levels = level_values(scale, scale.histogram.shares, len(scale.centres) + 1)
    values = shape.on(levels).reshape(len(levels), -1)
    margin = shape.margin_on(levels)
    columns: dict[str, Any] = {"rows": [percent(scale.share_of(level)) for level in levels]}
    for place, label in enumerate([f"{label}: " for label in shape.classes] or [""]):
        columns[f"{label}value"] = shape.quantity.shown(values[:, place])
        if margin is not None:
            for end, side in ("lower", -1), ("upper", 1):
                ends = values + side * np.reshape(margin, values.shape)
                columns[label + end] = shape.quantity.shown(ends[:, place])
    table = pd.DataFrame(columns, pd.Index([scale.text(level) for level in levels], name="level"))
    return f"<details><summary>All levels as a table</summary>{_table(Cells.of(table))}</details>"


def _validation_sections(report: ValidationReport) -> Iterator[str]:
    wording = report._wording
    charts = Charts(wording)
    overview = report._overview(charts)
    yield _tag("h2", "Validation")
    yield _frame(report.scores.loc[:, ~report.scores.columns.str.startswith("against_")])
    yield _aside(_SCORES_GUIDE.format(**vars(wording)))
    if report.double_lift is not None:
        rival = report.scores.filter(like="against_").rename(
            columns=lambda name: name.removeprefix("against_")
        )
        yield from (_tag("h3", "The predictions that it is compared against"), _frame(rival))
    yield _aside(_GROUPS_GUIDE.format(**vars(wording)))
    tables = {"lift": report.lift, "double_lift": report.double_lift}
    yield _figures(
        [
            _figure(kind.replace("_", " ").capitalize(), chart, tables.get(kind))
            for kind, chart in overview.items()
            if kind != "drift"
        ]
    )
    table = report.actual_expected
    if not table.empty:
        yield _tag("h2", "Actual against expected")
        names = report._features
        yield _figures(
            [_figure(n, charts.actual_expected(table, n), table.xs(n, level="feature")) for n in names]
        )
    if "drift" in overview:
        yield from (_tag("h2", "Drift from training"), _frame(report.drift), _aside(_DRIFT_GUIDE))
        shares = report.drift_groups
        moved = report.drift.query("psi > psi_by_chance").index[:_DRIFT_FIGURES]
        figures = [_figure(name, charts.shares(shares, name), shares.xs(name)) for name in moved]
        yield _figures([_figure("All features", overview["drift"]), *figures])


def _figure(name: str, chart: Chart, table: pd.DataFrame | None = None) -> str:
    details = "" if table is None else f"<details><summary>As a table</summary>{_frame(table)}</details>"
    return f"<figure><figcaption>{_tag('h3', name)}</figcaption>{_svg(chart, name)}{details}</figure>"


def _frame(table: pd.DataFrame) -> str:
    labels = [", ".join(map(str, key if isinstance(key, tuple) else [key])) for key in table.index]
    index = pd.Index(labels, name=", ".join(map(str, table.index.names)))
    return _table(
        Cells.of(table.astype(float).set_axis(index).rename(columns=lambda name: name.replace("_", " ")))
    )


def _svg(chart: Chart, label: str) -> str:
    width, height = _FIGURE_INCHES
    if isinstance(chart, Shape) and has_small_multiples(chart):
        height = width
    figure = Figure((width, height_for(chart, height)), layout=new_layout())
    drawn = io.StringIO()
    with warnings.catch_warnings():
        # The browser draws the text, in its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        draw(figure.subplots(), chart)
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(drawn, format="svg", dpi=150, metadata=no_metadata)
    opening, content = drawn.getvalue().partition("<svg")[2].split(">", 1)
    # Inside a page an SVG needs no namespaces, and its groups' ids would repeat those of the others.
    (view_box,) = re.findall(r'viewBox="[^"]*"', opening)
    content = re.sub(r'<g id="[^"]*"', "<g", content)
    return f'<svg role="img" aria-label="{escape(label)}" {view_box}>{content}'


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def _aside(text: str) -> str:
    return f'<p class="aside">{escape(text)}</p>'


def _definitions(items: Mapping[str, str]) -> str:
    return f"<dl>{''.join(_tag('dt', name) + _tag('dd', text) for name, text in items.items())}</dl>"


def _table(cells: Cells) -> str:
    return f'<div class="table">{cells.html()}</div>'


def _figures(figures: list[str]) -> str:
    return f'<div class="figures">{"".join(figures)}</div>'
