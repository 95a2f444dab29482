"""Functions of one feature: curves over a number, and bars or points for levels.

`series` holds one shape, or one for each class or level by its label in the legend.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from dmmi._types import Floats
from dmmi.report._charts import Points, Shape
from dmmi.report._distributions import stretch
from dmmi.report._drawing.axis import NumberAxis, ValueRange, dress_values, level_title, level_values
from dmmi.report._drawing.style import (
    DATA,
    DOTS,
    FALL,
    MINOR,
    PLAIN,
    REFERENCE_LINE,
    RISE,
    SMALL,
    Room,
    add_legend,
    colour_of,
    label_rows,
    open_frame,
    wrap,
)
from dmmi.report._names import number, percent, shorten

_CURVE_STEPS = 400
_HISTOGRAM_HEIGHT = 0.16
_BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}


def draw_curves(ax: Axes, series: Mapping[str, Shape], legend_title: str) -> ValueRange:
    first = next(iter(series.values()))
    axis = NumberAxis(first.scales[0], with_special=True)
    is_alone = len(series) == 1
    lines = [_curve(ax, axis, shape, colour, is_alone) for shape, colour in _coloured(series)]
    _histogram(ax, axis)
    axis.dress(ax, "x", Room.of(ax).across, margin=0.04)
    open_frame(ax)
    add_legend(ax, lines, list(series), legend_title)
    drawn = dress_values(ax, "y", first.quantity, foot=0.7 * _HISTOGRAM_HEIGHT)
    if is_alone and (beyond := _beyond(first, drawn)):
        ax.set_title(wrap(f"off the axis: {beyond}", Room.of(ax).across), color="0.4", **SMALL)
    return drawn


def _coloured(series: Mapping[str, Shape]) -> list[tuple[Shape, str]]:
    """A minor term is grey, unless colours must tell its classes apart."""
    return [
        (shape, MINOR if shape.is_minor and len(series) == 1 else colour_of(place))
        for place, shape in enumerate(series.values())
    ]


def _beyond(shape: Shape, drawn: ValueRange) -> str:
    """What a curve reaches at outliers that the axis leaves out, if that is far from all that it shows."""
    scale = shape.scales[0]
    slack = (drawn.high - drawn.low) / 4
    ends = np.setdiff1d([scale.feature.low, scale.feature.high], scale.span)
    values = shape.on(ends) if len(ends) else ends
    return ", ".join(
        f"{number(shape.quantity.shown(value))} at {scale.text(end)}"
        for end, value in zip(ends, values, strict=True)
        if not drawn.low - slack <= value <= drawn.high + slack
    )


def _curve(ax: Axes, axis: NumberAxis, shape: Shape, colour: str, is_alone: bool) -> Any:
    scale = axis.scale
    shown = shape.quantity.shown
    at = axis.scale.points(_CURVE_STEPS)
    style: dict[str, Any] = {"color": colour, "linewidth": 1.8 if is_alone else 1.5}
    (line,) = ax.plot(axis.place(at), shown(shape.on(at)), marker="o" if scale.is_discrete else "", **style)
    if shape.band and scale.is_discrete:
        ax.vlines(axis.place(at), *_ends(shape, at), color=colour, linewidth=1.2)
    elif shape.band:
        ax.fill_between(axis.place(at), *_ends(shape, at), color=colour, **_BAND)
    for apart, (left, _, right) in zip(axis.apart[:, None], axis.slots, strict=True):
        (value,) = shown(shape.on(apart))
        zero = shown(0.0)
        if shape.band:
            ax.fill_between([left, right], *_ends(shape, apart), color=colour, **_BAND)
        elif shape.quantity.is_effect and is_alone:
            (bar,) = ax.bar(left, value - zero, right - left, zero, align="edge", color=colour)
            bar.sticky_edges.y.clear()
        ax.plot([left, right], [value, value], solid_capstyle="butt", **style)
    for points in shape.residuals:
        is_gap = np.isnan(points.x)
        low, high = scale.span
        x = axis.place(np.where(is_gap, low, points.x))
        x[is_gap] = axis.at(1.23 + 0.05 * _jitter(points)[is_gap])
        seen = (is_gap & scale.has_missing) | ((low <= points.x) & (points.x <= high))
        ax.scatter(x[seen], shown(points.y[seen]), **_residual_style(points, colour))
    return line


def _ends(shape: Shape, at: Floats) -> tuple[Floats, Floats]:
    values = shape.on(at)
    margin = shape.margin_on(at)
    assert margin is not None
    return shape.quantity.shown(values - margin), shape.quantity.shown(values + margin)


def _jitter(points: Points) -> Floats:
    """From −1 to 1, so that rows with one value do not hide each other."""
    return np.random.default_rng(0).uniform(-1, 1, len(points.x)) * (not points.are_groups)


def _residual_style(points: Points, colour: str) -> dict[str, Any]:
    groups = {"s": 14, "facecolors": "white", "edgecolors": colour, "linewidths": 0.8, "zorder": 1.5}
    return groups if points.are_groups else DOTS


def _histogram(ax: Axes, axis: NumberAxis) -> None:
    """Grey bars along the foot of the axes, which leave its y scale alone."""
    scale = axis.scale
    histogram = axis.scale.histogram
    if not histogram.shares.any():
        return
    if scale.is_discrete:
        half = np.ptp(axis.at([0, 1])) / 60
        density = histogram.shares
        lefts, rights = axis.place(scale.centres) - half, axis.place(scale.centres) + half
    else:
        edges = axis.place(histogram.edges)
        lefts, rights = edges[:-1], edges[1:]
        density = histogram.shares / (np.diff(stretch(edges, histogram.knee)) if histogram.knee else 1)
    # A bin with any row at all stays visible.
    heights = _HISTOGRAM_HEIGHT * np.maximum(density / density.max(), 0.05 * (density > 0))
    bars = [[(a, 0), (a, h), (b, h), (b, 0)] for a, b, h in zip(lefts, rights, heights, strict=True)]
    style: dict[str, Any] = {"facecolor": DATA, "linewidth": 0, "antialiased": False, "zorder": 0}
    ax.add_collection(PolyCollection(bars, transform=ax.get_xaxis_transform(), **style), autolim=False)
    if scale.has_missing:
        where: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        ax.text(axis.at(1.23), 0.01, percent(scale.feature.missing), color="0.4", **where, **SMALL)


def draw_levels(ax: Axes, series: Mapping[str, Shape], legend_title: str) -> ValueRange:
    first = next(iter(series.values()))
    room = Room.of(ax)
    (scale,) = first.scales
    shown = first.quantity.shown
    sizes = np.max([np.abs(shape.on(scale.centres)) for shape in series.values()], axis=0)
    levels = level_values(scale, sizes, max(3, int(room.rows / max(1, 0.4 * len(series)))))
    if scale.natural_order is None and len(series) == 1:
        levels = levels[np.lexsort([-first.on(levels), np.isnan(levels)])]
    rows = np.arange(len(levels))
    handles = []
    for place, (shape, colour) in enumerate(_coloured(series)):
        values = shape.on(levels)
        series_rows = rows + 0.7 * ((place + 0.5) / len(series) - 0.5)
        if shape.band or shape.residuals or len(series) > 1:
            handles += ax.plot(
                shown(values), series_rows, "o", color=colour, markersize=5 if len(series) < 3 else 3.5
            )
        else:
            colours = [RISE if value > 0 else FALL for value in values]
            ax.barh(rows, shown(values) - shown(0.0), left=shown(0.0), color=colours)
        if shape.band:
            ax.hlines(series_rows, *_ends(shape, levels), color=colour, linewidth=1.2)
        for points in shape.residuals:
            is_level = (points.x[:, None] == levels) | (np.isnan(points.x)[:, None] & np.isnan(levels))
            seen, row = np.nonzero(is_level)
            heights = series_rows[row] + 0.3 * _jitter(points)[seen]
            ax.scatter(shown(points.y[seen]), heights, **_residual_style(points, colour))
    if len(series) > 1:
        ax.hlines(rows[1:] - 0.5, 0, 1, transform=ax.get_yaxis_transform(), color=DATA, linewidth=0.6)
    if not first.quantity.is_effect:
        ax.axvline(0, **REFERENCE_LINE)
    names = [shorten(scale.text(level), room.label - 5) for level in levels]
    shares = [percent(scale.share_of(level)) for level in levels]
    label_rows(ax, [f"{name} ({share})" for name, share in zip(names, shares, strict=True)])
    ax.set_ylabel(level_title(scale, levels, room.up), **PLAIN)
    add_legend(ax, handles, list(series), legend_title)
    return dress_values(ax, "x", first.quantity)
