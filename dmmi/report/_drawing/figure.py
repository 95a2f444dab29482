"""From the arguments of `plot` to charts, and from charts to a figure."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from dmmi._parameters import check_choice
from dmmi.report._charts import Breakdown, Chart, Constant, Importances, Loadings, Shape, Validation
from dmmi.report._drawing import bars
from dmmi.report._drawing.axis import PLAIN
from dmmi.report._drawing.shapes import draw_shape
from dmmi.report._drawing.validation import draw_validation
from dmmi.report._names import shorten
from dmmi.report._rows import encode_row
from dmmi.report._view import View

_DRAW: dict[type, Callable[[Axes, Any], None]] = {
    Shape: draw_shape,
    Importances: bars.draw_importances,
    Loadings: bars.draw_loadings,
    Breakdown: bars.draw_breakdown,
    Constant: bars.draw_constant,
    Validation: draw_validation,
}
_MAX_PANELS = 12
_MAX_BARS = 50
_PANEL_INCHES = (4.5, 3.2)


def plot(view: View, kind: str, of: Any, ax: Any, validation: Callable[[], Validation | None]) -> Any:
    kinds = ("overview", "importances", *view.own_kinds, "row", "cv")
    if isinstance(kind, str) and kind not in kinds and kind in view.names:
        raise ValueError(f"The first argument is the kind of plot. Call plot({view.part_kind!r}, {kind!r}).")
    check_choice("kind", kind, kinds)
    if of is not None and kind in ("overview", "importances", "loadings", "cv"):
        raise ValueError(f"plot({kind!r}) takes no second argument. Pass axes as ax=.")
    if kind == "overview":
        return _overview(view, ax)
    if not (ax is None or isinstance(ax, Axes)):
        raise TypeError(f"plot({kind!r}) draws on one matplotlib Axes; got ax of type {type(ax).__name__}.")
    chart: Chart
    if kind == "cv":
        chart = _with_errors(validation())
    elif kind == "row":
        chart = view.break_down(encode_row(of, view.schema))
    else:
        chart = view.importances() if kind == "importances" else view.chart(kind, of)
    if ax is None:
        (ax,) = _new_axes(1, 1, 7.5, max(4.2, 1.2 + 0.2 * min(_labelled_rows(chart), _MAX_BARS)))
    _DRAW[type(chart)](ax, chart)
    return ax


def _with_errors(validation: Validation | None) -> Validation:
    if validation is None or not np.isfinite(validation.error).any():
        raise ValueError(
            "The fit held no rows out, so it has no cross-validation curve. Given enough rows, there is one "
            "with alpha='cv', n_indices='auto' or variant='repaired'."
        )
    return validation


def _labelled_rows(chart: Chart) -> int:
    """How many the chart would show if it had the room."""
    match chart:
        case Shape(scales):
            return max(len(scale.centres) + 1 if scale.has_levels else 0 for scale in scales[:2])
        case Importances(rows) | Loadings(rows):
            return len(rows)
        case Breakdown(rows):
            return len(rows) + 3
    return 0


def _new_axes(rows: int, columns: int, width: float, height: float) -> np.ndarray:
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(width, height), layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08))
    return figure.subplots(rows, columns, squeeze=False).ravel()


def _overview(view: View, ax: Any) -> Any:
    limit = _MAX_PANELS if ax is None else np.size(ax)
    charts = [view.importances(), *view.structure_charts()][:limit]
    n_parts = min(len(view.parts), limit - len(charts))
    charts += map(view.part_chart, range(n_parts))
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
        if view.parts:
            left_out = len(view.parts) - n_parts
            title = view.headline + (f" ({left_out:,} not drawn)" if left_out else "")
            axes[0].figure.suptitle(shorten(title, 46 * columns), **PLAIN)
    for chart, one in zip(charts, axes, strict=False):
        _DRAW[type(chart)](one, chart)
    for spare in axes[len(charts) :]:
        spare.set_axis_off()
    return ax if isinstance(ax, Axes) else axes[: len(charts)]
