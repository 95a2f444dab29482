"""Charts of a whole model: importances, loadings, and one prediction in parts."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dmmi.report._charts import Breakdown, Constant, Importances, Loadings
from dmmi.report._drawing.axis import dress_values
from dmmi.report._drawing.style import (
    FALL,
    INK,
    MINOR,
    PLAIN,
    REFERENCE_LINE,
    RISE,
    SMALL,
    Room,
    add_legend,
    colour_of,
    join_names,
    label_rows,
    wrap,
)
from dmmi.report._drawing.ticks import SpacedTicks
from dmmi.report._names import counted, number, shorten, signed

_ARROWS = {1: " ↑", -1: " ↓", 0: " ↕"}


def draw_constant(ax: Axes, chart: Constant) -> None:
    text = f"No feature is used:\n{wrap(chart.text, 45)}"
    ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, **PLAIN)
    ax.set_axis_off()


def draw_importances(ax: Axes, chart: Importances) -> None:
    room = Room.of(ax)
    lines = 2 if 2 * len(chart.parts) <= room.rows else 1
    labels = [join_names(names, room.label, lines) for names in chart.parts[: room.rows]]
    n_major = len(chart.parts) - chart.n_minor
    colours = [INK if row < n_major else MINOR for row in range(len(labels))]
    bars = ax.barh(range(len(labels)), chart.sizes[: room.rows], color=colours)
    label_rows(ax, labels)
    if n_major < len(labels):
        if n_major:
            ax.axhline(n_major - 0.5, **REFERENCE_LINE)
        # Above the axes, where no bar can hide it.
        place: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0}
        name = counted(chart.n_minor, f"minor {chart.noun}")
        ax.legend([bars[n_major]], [name], fontsize="small", frameon=False, handlelength=1, **place)
    ax.xaxis.set_major_locator(SpacedTicks())
    ax.set_xlabel("importance" + left_out(len(labels), len(chart.parts), chart.noun))


def draw_loadings(ax: Axes, chart: Loadings) -> None:
    room = Room.of(ax)
    thickness = 0.8 / len(chart.by_index)
    count = min(room.rows, len(chart.features))
    for index, (name, loadings) in enumerate(chart.by_index.items()):
        rows = np.arange(count) - 0.4 + thickness * (index + 0.5)
        ax.barh(rows, loadings[:count], thickness, color=colour_of(index), label=name)
    shown = zip(chart.features[:count], chart.directions, strict=False)
    label_rows(ax, [shorten(name, room.label - 2) + _ARROWS[direction] for name, direction in shown])
    ax.xaxis.set_major_locator(SpacedTicks())
    ax.set_xlabel("loading" + left_out(count, len(chart.features), "feature"))
    add_legend(ax, ax.containers, list(chart.by_index))


def draw_breakdown(ax: Axes, chart: Breakdown) -> None:
    """A waterfall from the baseline to the prediction."""
    room = Room.of(ax)
    shown = chart.quantity.shown
    labels, steps = _steps(chart, room)
    ends = shown(chart.baseline + np.cumsum([0, *steps]))
    rows = np.arange(len(steps) + 1)
    ax.use_sticky_edges = False
    ax.barh(rows[1:], np.diff(ends), left=ends[:-1], color=[RISE if step > 0 else FALL for step in steps])
    ax.vlines(ends, rows, rows + 1, color="0.4", linewidth=0.6)
    ax.plot(ends[[0, -1]], [0, len(rows)], "o", color="0.2")
    label_rows(ax, [chart.baseline_name, *labels, "total" if chart.outcome else "prediction"])
    changes = [f"× {number(shown(step))}" if chart.quantity.multiplies else signed(step) for step in steps]
    first, last = (number(shown(end)).replace("-", "−") for end in (chart.baseline, chart.total))
    for place, amount in enumerate([first, *changes, last]):
        ax.text(1.01, place, amount, va="center", transform=ax.get_yaxis_transform(), **SMALL)
    dress_values(ax, "x", chart.quantity)
    if chart.outcome:
        gap = " " if len(chart.outcome) + 12 <= room.across else "\n"
        ax.set_title(f"prediction:{gap}{wrap(chart.outcome, room.across)}", fontsize="medium", **PLAIN)


def _steps(chart: Breakdown, room: Room) -> tuple[list[str], list[float]]:
    """Labels and sizes: any offset, the largest parts, the others together, and any clipping."""
    labels, steps = ([], []) if chart.offset is None else (["offset"], [chart.offset])
    terms = np.r_[chart.baseline, steps, chart.sizes]
    clipped = chart.total - terms.sum()
    is_clipped = abs(clipped) > 1e-9 * np.abs(terms).sum()
    space = max(2, room.rows - 2 - len(steps) - is_clipped)
    order = np.argsort(-np.abs(chart.sizes), kind="stable")
    shown, rest = np.split(order, [space - 1 if len(order) > space else space])
    labels += [_describe(chart.parts[part], room.label) for part in shown]
    steps += chart.sizes[shown].tolist()
    if len(rest):
        labels.append(counted(len(rest), f"other {chart.noun}"))
        steps.append(chart.sizes[rest].sum())
    if is_clipped:
        labels.append("clipping")
        steps.append(clipped)
    return labels, steps


def _describe(part: dict[str, str], width: int) -> str:
    """The features' names, with their values if there is room: a number cut short would mislead."""
    names = list(part)
    values = ", ".join(shorten(value, 20) for value in part.values())
    left = width - len(values) - 3
    if left < min(len(" × ".join(names)), width // 2):
        return join_names(names, width)
    return f"{join_names(names, left)} = {values}"


def left_out(shown: int, count: int, noun: str) -> str:
    return f"\n({shown} of {counted(count, noun)})" if shown < count else ""
