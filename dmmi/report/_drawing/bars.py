"""Charts of a whole model: importances, loadings, and one prediction in parts."""

import numpy as np
from matplotlib.axes import Axes

from dmmi.report._charts import Breakdown, Constant, Importances, Loadings
from dmmi.report._drawing.axis import PLAIN, SMALL, Room, join_names, wrap
from dmmi.report._drawing.shapes import FALL, INK, RISE, label_rows
from dmmi.report._names import counted, number, shorten

_ARROWS = {1: " ↑", -1: " ↓", 0: " ↕"}
_SERIES = [INK, "#e0912f", "#4c9f70"]


def draw_constant(ax: Axes, chart: Constant) -> None:
    text = f"No feature is used:\n{shorten(chart.target_name, 30)} ≈ {chart.value}"
    ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, **PLAIN)
    ax.set_axis_off()


def draw_importances(ax: Axes, chart: Importances) -> None:
    room = Room.of(ax)
    lines = 2 if 2 * len(chart.parts) <= room.rows else 1
    labels = [join_names(names, room.label, lines) for names in chart.parts[: room.rows]]
    ax.barh(range(len(labels)), chart.sizes[: room.rows], color=INK)
    label_rows(ax, labels)
    ax.set_xlabel("importance" + _left_out(len(labels), len(chart.parts), chart.noun))


def draw_loadings(ax: Axes, chart: Loadings) -> None:
    room, thickness = Room.of(ax), 0.8 / len(chart.by_index)
    count = min(room.rows, len(chart.features))
    for index, (name, loadings) in enumerate(chart.by_index.items()):
        rows = np.arange(count) - 0.4 + thickness * (index + 0.5)
        ax.barh(rows, loadings[:count], thickness, color=colour_of(index), label=name)
    shown = zip(chart.features[:count], chart.directions, strict=False)
    label_rows(ax, [shorten(name, room.label - 2) + _ARROWS[direction] for name, direction in shown])
    ax.set_xlabel("loading" + _left_out(count, len(chart.features), "feature"))
    if len(chart.by_index) > 1:
        add_legend(ax, len(chart.by_index))


def draw_breakdown(ax: Axes, chart: Breakdown) -> None:
    """A waterfall from the baseline to the prediction, largest part first."""
    room, order = Room.of(ax), np.argsort(-np.abs(chart.sizes), kind="stable")
    clipped = chart.total - chart.baseline - chart.sizes.sum()
    is_clipped = abs(clipped) > 1e-9 * (abs(chart.baseline) + np.abs(chart.sizes).sum())
    space = max(2, room.rows - 2 - is_clipped)
    shown, rest = np.split(order, [space - 1 if len(order) > space else space])
    labels = [_describe(chart.parts[part], room.label) for part in shown]
    steps = chart.sizes[shown].tolist()
    if len(rest):
        labels.append(counted(len(rest), f"other {chart.noun}"))
        steps.append(chart.sizes[rest].sum())
    if is_clipped:
        labels.append("clipping")
        steps.append(clipped)

    ends, rows = chart.baseline + np.cumsum([0, *steps]), np.arange(len(steps) + 1)
    ax.use_sticky_edges = False
    ax.barh(rows[1:], steps, left=ends[:-1], color=[RISE if step > 0 else FALL for step in steps])
    ax.vlines(ends, rows, rows + 1, color="0.4", linewidth=0.6)
    ax.plot(ends[[0, -1]], [0, len(rows)], "o", color="0.2")
    label_rows(ax, [chart.baseline_name, *labels, "prediction"])
    signed = [("+" if step >= 0 else "−") + number(abs(step)) for step in steps]
    for place, amount in enumerate([number(chart.baseline), *signed, number(chart.total)]):
        ax.text(1.01, place, amount, va="center", transform=ax.get_yaxis_transform(), **SMALL)
    ax.set_xlabel(wrap(chart.value_name, room.across), **PLAIN)


def _describe(part: dict[str, str], width: int) -> str:
    """The features' names, with their values if there is room: a number cut short would mislead."""
    names, values = list(part), ", ".join(shorten(value, 20) for value in part.values())
    left = width - len(values) - 3
    if left < min(len(" × ".join(names)), width // 2):
        return join_names(names, width)
    return f"{join_names(names, left)} = {values}"


def colour_of(place: int) -> str:
    return _SERIES[place] if place < len(_SERIES) else f"C{place}"


def add_legend(ax: Axes, count: int) -> None:
    tight = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "borderaxespad": 0}
    ax.legend(
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=count, frameon=False, fontsize="small", **tight
    )


def _left_out(shown: int, count: int, noun: str) -> str:
    return f"\n({shown} of {counted(count, noun)})" if shown < count else ""
