"""Which picture suits a function: curves, levels, a heat map, or small multiples."""

import numpy as np
from matplotlib.axes import Axes

from dmmi._types import Floats
from dmmi.report._charts import Shape
from dmmi.report._drawing.axis import ValueRange, level_values, strongest
from dmmi.report._drawing.curves import draw_curves, draw_levels
from dmmi.report._drawing.maps import draw_maps
from dmmi.report._drawing.style import SERIES, Room
from dmmi.report._scale import Scale

_MAX_LINES = 4
_PANEL_QUANTILES = np.array([0.125, 0.375, 0.625, 0.875])


def draw_shape(ax: Axes, shape: Shape) -> ValueRange:
    most_panels = 4 if Room.of(ax).across < 70 else 8
    if len(shape.scales) == 1:
        return _draw_series(ax, *_by_class(shape, len(SERIES)))
    if shape.classes:
        return draw_maps(ax, *_by_class(shape, most_panels))
    if (side := _side_of_lines(shape)) is not None:
        scale = shape.scales[side]
        levels = level_values(scale, scale.histogram.shares, _MAX_LINES)
        return _draw_series(
            ax, {scale.text(level): shape.fixing(side, level) for level in levels}, scale.name
        )
    if len(shape.scales) > 2 and shape.quantity.is_effect:
        scale = shape.scales[2]
        values = _panel_values(scale, most_panels)
        panels = {f"{scale.name} = {scale.text(value)}": shape.fixing(2, value) for value in values}
        shown = np.count_nonzero(~np.isnan(values))
        count = len(scale.centres)
        if len(panels) > 1:
            is_cut = scale.has_levels and shown < count
            return draw_maps(ax, panels, f"the {shown} commonest of {count:,} levels" if is_cut else "")
    return draw_maps(ax, {"": shape})


def _draw_series(ax: Axes, series: dict[str, Shape], legend_title: str) -> ValueRange:
    (scale,) = next(iter(series.values())).scales
    return (draw_levels if scale.has_levels else draw_curves)(ax, series, legend_title)


def has_small_multiples(shape: Shape) -> bool:
    return len(shape.scales) + bool(shape.classes) > 2 and shape.quantity.is_effect


def _by_class(shape: Shape, most: int) -> tuple[dict[str, Shape], str]:
    """The classes that the shape moves most, and a note if it has others."""
    if not shape.classes:
        return {"": shape}, ""
    values = shape.on(*(scale.quantiles(np.linspace(0.02, 0.98, 9)) for scale in shape.scales[:2]))
    shown = strongest(np.abs(values).reshape(-1, len(shape.classes)).max(axis=0), most)
    note = (
        f"{len(shown)} strongest of {len(shape.classes):,} classes" if len(shown) < len(shape.classes) else ""
    )
    return {shape.classes[place]: shape.of_class(place) for place in shown}, note


def _side_of_lines(shape: Shape) -> int | None:
    """A pair's feature with so few values that a series for each shows the bands better than a map does."""
    if shape.band is None or len(shape.scales) != 2:
        return None
    counts = [
        len(scale.centres) + scale.has_missing if scale.is_discrete else np.inf for scale in shape.scales
    ]
    return int(counts[1] <= counts[0]) if min(counts) <= _MAX_LINES else None


def _panel_values(scale: Scale, most: int) -> Floats:
    """The commonest levels, each of a few values, or the middle of each quarter of the rows."""
    if scale.has_levels or (scale.is_discrete and len(scale.centres) + scale.has_missing <= most):
        return level_values(scale, scale.histogram.shares, most)
    return np.unique(scale.quantiles(_PANEL_QUANTILES))
