"""Drawing a function of one or two features: a curve, bars for levels, or a heat map."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.ndimage import binary_dilation, binary_fill_holes, gaussian_filter

from dmmi._types import Bools, Floats
from dmmi.report._charts import Shape
from dmmi.report._drawing.axis import (
    PLAIN,
    SMALL,
    NumberAxis,
    Room,
    SpacedTicks,
    level_title,
    level_values,
    strongest,
    wrap,
)
from dmmi.report._names import shorten
from dmmi.report._scale import Scale

INK, RISE, FALL, DATA = "#1f5f9e", "#c8553d", "#3d7fb8", "#d5d9de"
_CURVE_POINTS = 400
_MAP_POINTS = 64
_NEAR = 0.5
_HISTOGRAM_HEIGHT = 0.22


def draw_shape(ax: Axes, shape: Shape) -> None:
    if len(shape.scales) > 1:
        _heat_map(ax, shape)
    elif shape.scales[0].has_levels:
        _level_bars(ax, shape)
    else:
        _curve(ax, shape)


def label_rows(ax: Axes, labels: list[str]) -> None:
    """Label rows 0, 1, ... from the top. A lone bar stays thin."""
    ax.set_yticks(range(len(labels)), labels, **SMALL)
    spare = max(0, 4 - len(labels)) / 2
    ax.set_ylim(len(labels) - 0.4 + spare, -0.6 - spare)
    ax.tick_params(axis="y", length=0)
    ax.xaxis.set_major_locator(SpacedTicks())
    open_frame(ax)


def open_frame(ax: Axes) -> None:
    for side in ("top", "right"):
        ax.spines[side].set_visible(False)


def _curve(ax: Axes, shape: Shape) -> None:
    (scale,), room = shape.scales, Room.of(ax)
    axis, at = NumberAxis(scale), scale.points(_CURVE_POINTS)
    ax.plot(axis.place(at), shape.on(at), color=INK, linewidth=2, marker="o" if scale.is_discrete else "")
    if scale.has_missing:
        (value,), (left, right) = shape.on(np.array([np.nan])), axis.slot
        if shape.is_effect:
            ax.bar(left, value, right - left, align="edge", color=INK).patches[0].sticky_edges.y.clear()
        ax.plot([left, right], [value, value], color=INK, linewidth=2, solid_capstyle="butt")
    if shape.is_effect:
        ax.axhline(0, color="0.6", linewidth=0.6, zorder=1)
    _histogram(ax, axis)
    axis.dress(ax, "x", room.across, margin=0.04)
    ax.set_ylabel(wrap(shape.value_name, room.up), **PLAIN)
    open_frame(ax)


def _histogram(ax: Axes, axis: NumberAxis) -> None:
    """Grey bars along the foot of the axes, which leave its y scale alone."""
    scale = axis.scale
    if not scale.shares.any():
        return
    if scale.is_discrete:
        half = np.ptp(axis.ends) / 60
        lefts, rights = axis.place(scale.centres) - half, axis.place(scale.centres) + half
    else:
        lefts, rights = (axis.place(scale.centres + side * scale.widths / 2) for side in (-1, 1))
    # A bin with any row at all stays visible.
    heights = _HISTOGRAM_HEIGHT * np.maximum(scale.shares / scale.shares.max(), 0.05 * (scale.shares > 0))
    bars = [[(a, 0), (a, h), (b, h), (b, 0)] for a, b, h in zip(lefts, rights, heights, strict=True)]
    style: dict[str, Any] = {"facecolor": DATA, "linewidth": 0, "antialiased": False, "zorder": 0}
    ax.add_collection(PolyCollection(bars, transform=ax.get_xaxis_transform(), **style), autolim=False)
    if scale.has_missing:
        at: dict[str, Any] = {
            "transform": ax.get_xaxis_transform(),
            "ha": "center",
            "va": "bottom",
            "color": "0.4",
        }
        ax.text(sum(axis.slot) / 2, 1, _percent(scale.feature.missing), **at, **SMALL)


def _percent(share: float) -> str:
    return "<1%" if share < 0.01 else f"{share:.0%}"


def _level_bars(ax: Axes, shape: Shape) -> None:
    (scale,), room = shape.scales, Room.of(ax)
    values = level_values(scale, np.abs(shape.on(scale.centres)), room.rows)
    heights = shape.on(values)
    if scale.feature.kind == "levels":
        order = np.lexsort([-heights, np.isnan(values)])
        values, heights = values[order], heights[order]
    ax.barh(range(len(values)), heights, color=[RISE if height > 0 else FALL for height in heights])
    ax.axvline(0, color="0.4", linewidth=0.6)
    shares = [scale.feature.missing if np.isnan(code) else scale.shares[int(code)] for code in values]
    names = [shorten(scale.text(code), room.label - 5) for code in values]
    label_rows(ax, [f"{name} ({_percent(share)})" for name, share in zip(names, shares, strict=True)])
    ax.set_ylabel(level_title(scale, values, room.up), **PLAIN)
    ax.set_xlabel(wrap(shape.value_name, room.across), **PLAIN)


@dataclass(frozen=True)
class _Cells:
    """One side of a heat map."""

    scale: Scale
    values: Floats
    edges: Floats
    gap: int | None = None
    """The empty cell between the numbers and the missing value."""

    @staticmethod
    def of(scale: Scale, sizes: Floats, count: int) -> "_Cells":
        if scale.is_discrete:
            values = level_values(scale, sizes, count if scale.has_levels else len(sizes) + 1)
            return _Cells(scale, values, np.linspace(-0.5, len(values) - 0.5, len(values) + 1))
        axis, edges = NumberAxis(scale), np.linspace(*scale.span, _MAP_POINTS + 1)
        values, edges = (edges[1:] + edges[:-1]) / 2, axis.place(edges)
        if not scale.has_missing:
            return _Cells(scale, values, edges)
        return _Cells(scale, np.append(values, [np.nan] * 2), np.append(edges, axis.slot), _MAP_POINTS)

    def dress(self, ax: Axes, which: str, room: Room) -> None:
        width = room.across if which == "x" else room.up
        if not self.scale.is_discrete:
            NumberAxis(self.scale).dress(ax, which, width)
            return
        axis = ax.xaxis if which == "x" else ax.yaxis
        labels = [shorten(self.scale.text(value), int(0.6 * room.label)) for value in self.values]
        is_crowded = which == "x" and len(labels) * (1 + max(map(len, labels))) > 0.7 * room.across
        slant: dict[str, Any] = {"rotation": 90} if is_crowded else {}
        axis.set_ticks(range(len(labels)), labels, **slant, **SMALL)
        axis.set_label_text(level_title(self.scale, self.values, width), **PLAIN)
        axis.set_inverted(which == "y" and self.scale.has_levels)


def _heat_map(ax: Axes, shape: Shape) -> None:
    room, (first, second) = Room.of(ax), shape.scales[:2]
    # Each level's strength, against the other feature's commonest levels or a few of its values.
    first_sizes = np.abs(shape.on(first.points(9), _probes(second))).max(axis=1)
    second_sizes = np.abs(shape.on(_probes(first), second.points(9))).max(axis=0)
    # Labels read best down the side.
    swap = first.is_discrete and (not second.is_discrete or len(first.centres) > len(second.centres))
    counts = [max(3, room.across // 4), max(3, int(0.8 * room.rows))][:: -1 if swap else 1]
    x, y = _Cells.of(first, first_sizes, counts[0]), _Cells.of(second, second_sizes, counts[1])
    values = shape.on(x.values, y.values)
    if swap:
        x, y, values = y, x, values.T
    if x.gap is not None:
        values[x.gap] = np.nan
    if y.gap is not None:
        values[:, y.gap] = np.nan
    is_surface = not (x.scale.is_discrete or y.scale.is_discrete)
    near = _nearness(shape.occupied) if is_surface else None
    # Extrapolated corners would take most of the colours from the part that has data.
    seen = values.copy()
    if near is not None:
        seen[:_MAP_POINTS, :_MAP_POINTS][near < _NEAR] = np.nan
    low, high = float(np.nanmin(seen)), float(np.nanmax(seen))
    if shape.is_effect:
        high = max(-low, high) or 1.0
        low = -high
    colours = "RdBu_r" if shape.is_effect else "viridis"
    mesh = ax.pcolormesh(x.edges, y.edges, values.T, cmap=colours, vmin=low, vmax=high, rasterized=True)
    if is_surface and not shape.is_effect and high > low:
        style: dict[str, Any] = {"colors": "white", "linewidths": 0.5, "linestyles": "solid", "alpha": 0.6}
        ax.contour(x.values, y.values, values.T, **style)
    if near is not None:
        _veil(ax, x, y, near)
    x.dress(ax, "x", room)
    y.dress(ax, "y", room)
    # An inset, so that the map takes no room from the figure's other axes.
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, 0.04, 1)))
    bar.set_label(wrap(shape.value_name, room.up), **SMALL)
    bar.ax.tick_params(labelsize="small")
    if held := shape.held_text(2, name_width=room.across // 2):
        ax.set_title(_held_title(held, room.across), **SMALL)


def _probes(scale: Scale) -> Floats:
    return scale.centres[strongest(scale.shares, 20)] if scale.is_discrete else scale.points(9)


def _held_title(held: list[str], width: int) -> str:
    """Two lines at most, which end between values."""
    lines = [f"at {held[0]}"]
    for place, text in enumerate(held[1:], start=1):
        if len(lines[-1]) + len(text) + 2 <= width:
            lines[-1] += f", {text}"
        elif len(lines) == 1:
            lines = [f"{lines[0]},", text]
        else:
            lines[-1] += f" and {len(held) - place} more"
            break
    return "\n".join(lines)


def _nearness(occupied: Bools | None) -> Floats | None:
    """For each cell of a map, 1 among the training rows and 0 far from them. None if nowhere is far."""
    if occupied is None or not occupied.any():
        return None
    cell = np.arange(_MAP_POINTS) * len(occupied) // _MAP_POINTS
    around = binary_fill_holes(binary_dilation(occupied, np.ones((3, 3), dtype=bool)))[np.ix_(cell, cell)]
    near = gaussian_filter(around.astype(np.float64), _MAP_POINTS / len(occupied), mode="nearest")
    return near if near.min() < _NEAR else None


def _veil(ax: Axes, x: _Cells, y: _Cells, near: Floats) -> None:
    """Fade the map where it is only extrapolation."""
    xs, ys = (np.linspace(*NumberAxis(cells.scale).ends, len(near)) for cells in (x, y))
    ax.contourf(xs, ys, near.T, levels=[-1, _NEAR], colors="white", alpha=0.75)
    ax.contour(xs, ys, near.T, levels=[_NEAR], colors="0.5", linewidths=0.5, linestyles="dashed")
