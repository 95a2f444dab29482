"""Charts with a mark for each group of rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dmmi.report._charts import APART, Bars, Comparison
from dmmi.report._drawing.bars import left_out
from dmmi.report._drawing.style import (
    DATA,
    PLAIN,
    REFERENCE_LINE,
    SMALL,
    Room,
    add_legend,
    colour_of,
    label_rows,
    open_frame,
    wrap,
)
from dmmi.report._drawing.ticks import SpacedTicks
from dmmi.report._names import shorten

_CHARACTERS_A_GROUP = 2.2  # the width that a slanted label takes
_LABEL_WIDTH = 26
_WEIGHT_HEIGHT = 0.25  # of the axes


def draw_comparison(ax: Axes, chart: Comparison) -> None:
    """Grey bars show the weight. If not all groups fit, the heaviest are drawn."""
    room = Room.of(ax)
    sizes = chart.weight if chart.weight is not None else sum(series.values for series in chart.series)
    shown = np.sort(np.argsort(-np.asarray(sizes), kind="stable")[: int(room.across / _CHARACTERS_A_GROUP)])
    at = np.arange(len(shown))
    if chart.weight is not None:
        heights = _WEIGHT_HEIGHT * chart.weight[shown] / chart.weight.max()
        ax.bar(at, heights, color=DATA, transform=ax.get_xaxis_transform(), zorder=0)
    # A line does not run on to special, unseen and missing values, which have no place in the order.
    apart = {*chart.special, *APART}
    n_joined = sum(chart.labels[group] not in apart for group in shown) if chart.is_ordered else 0
    handles = {}
    for series in chart.series:
        style: dict[str, Any] = {"color": colour_of(series.colour)}
        values = series.values[shown]
        if series.low is not None and series.high is not None:
            ax.vlines(at, series.low[shown], series.high[shown], linewidth=1, zorder=3, **style)
            (handle,) = ax.plot(at, values, "o", markersize=4, zorder=3, **style)
        else:
            ax.plot(at[:n_joined], values[:n_joined], linewidth=1.2, **style)
            (handle,) = ax.plot(at, values, "_", markersize=9, markeredgewidth=1.6, **style)
        if series.name:
            handles[series.name] = handle
    labels = [shorten(chart.labels[group], _LABEL_WIDTH) for group in shown]
    is_crowded = len(labels) * (max(map(len, labels)) + 1) > room.across
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(at, labels, **slant, **SMALL)
    ax.set_xlim(-0.6, len(shown) - 0.4)
    if chart.weight is None:
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    ax.set_xlabel(wrap(chart.x_name, room.across) + left_out(len(shown), len(chart.labels), "group"), **PLAIN)
    ax.set_ylabel(wrap(chart.y_name, room.up), **PLAIN)
    open_frame(ax)
    add_legend(ax, list(handles.values()), list(handles))


def draw_bars(ax: Axes, chart: Bars) -> None:
    room = Room.of(ax)
    count = min(room.rows, len(chart.labels))
    thickness = 0.8 / len(chart.values)
    for place, values in enumerate(chart.values.values()):
        ax.barh(
            np.arange(count) - 0.4 + thickness * (place + 0.5),
            values[:count],
            thickness,
            color=colour_of(place),
        )
    for limit in chart.limits:
        ax.axvline(limit, linestyle="dashed", **REFERENCE_LINE)
    label_rows(ax, [shorten(label, room.label) for label in chart.labels[:count]])
    ax.xaxis.set_major_locator(SpacedTicks())
    ax.set_xlabel(chart.name + left_out(count, len(chart.labels), chart.noun), **PLAIN)
    add_legend(ax, ax.containers, list(chart.values))
