"""The held-out errors by which a fit chose its model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dmmi.report._charts import Validation
from dmmi.report._drawing.style import add_legend, colour_of, open_frame


def draw_validation(ax: Axes, chart: Validation) -> None:
    """Dashed lines mark the choices."""
    scored = np.isfinite(chart.error)
    series = np.array(chart.series)
    labels = np.unique(series[scored]).tolist()
    lines = []
    for place, label in enumerate(labels):
        entries = np.flatnonzero(scored & (series == label))
        entries = entries[np.argsort(chart.at[entries])]
        colour = colour_of(place)
        lines += ax.plot(chart.at[entries], chart.error[entries], ".-", color=colour, label=label)
        ax.errorbar(
            chart.at[entries],
            chart.error[entries],
            chart.spread[entries],
            fmt="none",
            color=colour,
            alpha=0.35,
        )
    for place, choice in enumerate(chart.chosen):
        colour = colour_of(place) if len(chart.chosen) > 1 else "0.4"
        ax.axvline(choice, color=colour, linewidth=0.8, linestyle="dashed")
    if chart.is_penalty:
        ax.set_xscale("log")
        ax.xaxis.set_inverted(True)
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    least, most = chart.error[scored].min(), chart.error[scored].max()
    if 0 < 30 * least < most:
        ax.set_yscale("log")
        ax.set_ylim(least / 1.5, most * 1.5)
    ax.set(xlabel=chart.setting, ylabel=f"held-out {chart.error_name}")
    open_frame(ax)
    add_legend(ax, lines, labels)
