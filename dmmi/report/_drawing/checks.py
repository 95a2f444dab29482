"""Predictions against what was observed."""

import numpy as np
from matplotlib.axes import Axes

from dmmi.report._charts import Check
from dmmi.report._drawing.style import DOTS, PLAIN, Room, add_legend, colour_of, open_frame, wrap
from dmmi.report._drawing.ticks import LogTicks, SpacedTicks, use_log_ticks


def draw_check(ax: Axes, chart: Check) -> None:
    room = Room.of(ax)
    lines = []
    if chart.rows is not None:
        ax.scatter(chart.rows.x, chart.rows.y, **DOTS).set(color=colour_of(0), alpha=0.4)
    for place, points in enumerate(chart.groups.values()):
        line, width = ("o-", 0.8) if points.are_groups else ("-", 1.5)
        lines += ax.plot(points.x, points.y, line, color=colour_of(place), markersize=4, linewidth=width)
        if points.low is not None and points.high is not None:
            ax.vlines(points.x, points.low, points.high, color=colour_of(place), linewidth=1)
    ax.xaxis.set_major_locator(SpacedTicks())
    for which in chart.log_axes:
        ax.set(**{f"{which}scale": "log"})
        use_log_ticks(ax.xaxis if which == "x" else ax.yaxis, LogTicks())
    if chart.expected is not None:
        drawn = chart.groups.values() if chart.rows is None else [chart.rows]
        x = np.concatenate([points.x for points in drawn])
        at = np.linspace(x.min(), x.max(), 200)
        intercept, slope = chart.expected
        ax.plot(at, intercept + slope * at, color="0.3", linewidth=0.8, linestyle="dashed", zorder=1.8)
    if chart.from_zero:
        ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    ax.set_xlabel(wrap(chart.x_name, room.across), **PLAIN)
    ax.set_ylabel(wrap(chart.y_name, room.up), **PLAIN)
    open_frame(ax)
    add_legend(ax, lines, list(chart.groups))
