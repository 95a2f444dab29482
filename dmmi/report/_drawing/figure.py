"""From charts to a figure."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dmmi.report._charts import (
    Bars,
    Breakdown,
    Chart,
    Check,
    Comparison,
    Constant,
    Importances,
    Loadings,
    Shape,
    Validation,
)
from dmmi.report._drawing import bars
from dmmi.report._drawing.axis import ValueRange
from dmmi.report._drawing.checks import draw_check
from dmmi.report._drawing.groups import draw_bars, draw_comparison
from dmmi.report._drawing.shapes import draw_shape, has_small_multiples
from dmmi.report._drawing.style import PLAIN
from dmmi.report._drawing.validation import draw_validation
from dmmi.report._names import shorten

_DRAW: dict[type, Callable[[Axes, Any], ValueRange | None]] = {
    Shape: draw_shape,
    Importances: bars.draw_importances,
    Loadings: bars.draw_loadings,
    Breakdown: bars.draw_breakdown,
    Constant: bars.draw_constant,
    Check: draw_check,
    Validation: draw_validation,
    Comparison: draw_comparison,
    Bars: draw_bars,
}
_MAX_BARS = 50
_PANEL_INCHES = (4.5, 3.2)


def draw(ax: Axes, chart: Chart) -> ValueRange | None:
    if isinstance(chart, Shape) and chart.is_minor:
        chart = replace(chart, quantity=replace(chart.quantity, name=f"minor: {chart.quantity.name}"))
    return _DRAW[type(chart)](ax, chart)


def new_layout() -> ConstrainedLayoutEngine:
    return ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08)


def height_for(chart: Chart, least: float) -> float:
    """Inches in which the chart has room for its labelled rows."""
    rows = 0.0
    match chart:
        case Shape(scales):
            rows = max(len(scale.centres) + 1 if scale.has_levels else 0 for scale in scales[:2])
            rows *= max(1, 0.4 * len(chart.classes)) if len(scales) == 1 else 1.6
        case Importances(parts) | Loadings(parts) | Bars(parts):
            rows = len(parts)
        case Breakdown(parts):
            rows = len(parts) + 4
    return max(least, 1.2 + 0.2 * min(rows, _MAX_BARS))


def draw_one(chart: Chart, ax: Any) -> Axes:
    if ax is None:
        is_wide = isinstance(chart, Shape) and has_small_multiples(chart)
        (ax,) = _new_axes(1, 1, 11 if is_wide else 7.5, height_for(chart, 4.2))
    elif not isinstance(ax, Axes):
        raise TypeError(f"This plot draws on one matplotlib Axes; got ax of type {type(ax).__name__}.")
    draw(ax, chart)
    return ax


def draw_several(charts: Sequence[Chart], ax: Any, title: str = "", common_scale: bool = False) -> Any:
    """A chart on each of the axes given, or all on a new figure under the title."""
    if ax is not None:
        axes = np.ravel(np.asarray(ax, dtype=object))
        if not all(isinstance(one, Axes) for one in axes):
            raise TypeError(f"ax must be a matplotlib Axes or an array of them; got {type(ax).__name__}.")
    else:
        columns = len(charts) if len(charts) < 4 else 2 if len(charts) == 4 else 3
        rows = math.ceil(len(charts) / columns)
        has_colour_bar = any(isinstance(chart, Shape) and len(chart.scales) > 1 for chart in charts)
        width = _PANEL_INCHES[0] + 0.7 * has_colour_bar
        axes = _new_axes(rows, columns, columns * width, rows * _PANEL_INCHES[1] + 0.3)
        if title:
            axes[0].figure.suptitle(shorten(title, 46 * columns), **PLAIN)
    ranges = [drawn for one, chart in zip(axes, charts, strict=False) if (drawn := draw(one, chart))]
    if common_scale and ranges:
        low, high = min(drawn.low for drawn in ranges), max(drawn.high for drawn in ranges)
        for drawn in ranges:
            drawn.set(low, high)
    for spare in axes[len(charts) :]:
        spare.set_axis_off()
    return ax if isinstance(ax, Axes) else axes[: len(charts)]


def _new_axes(rows: int, columns: int, width: float, height: float) -> np.ndarray:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), layout=new_layout())
    return figure.subplots(rows, columns, squeeze=False).ravel()
