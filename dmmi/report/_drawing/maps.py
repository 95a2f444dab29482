"""Functions of two features: a heat map, or several side by side on one scale of colours."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from scipy.ndimage import binary_dilation, binary_fill_holes, gaussian_filter

from dmmi._types import Bools, Floats
from dmmi.report._charts import Quantity, Shape
from dmmi.report._drawing.axis import NumberAxis, ValueRange, level_title, level_values, strongest
from dmmi.report._drawing.style import PLAIN, SMALL, Room, wrap
from dmmi.report._drawing.ticks import LogTicks, use_log_ticks
from dmmi.report._names import is_latitude, shorten
from dmmi.report._scale import Scale

_MAP_CELLS = 96
_NEAR = 0.5
_PANEL_CHARACTERS = 14  # the narrowest small multiple that stays readable


@dataclass(frozen=True)
class _Cells:
    """One side of a heat map."""

    scale: Scale
    values: Floats
    edges: Floats
    centres: Floats
    gap: int | None = None
    """The empty cell between the numbers and the missing value."""

    @staticmethod
    def of(scale: Scale, sizes: Floats, count: int) -> "_Cells":
        if scale.is_discrete:
            values = level_values(scale, sizes, count if scale.has_levels else len(sizes) + 1)
            centres = np.arange(len(values), dtype=np.float64)
            return _Cells(scale, values, np.append(centres, len(values)) - 0.5, centres)
        axis = NumberAxis(scale)
        steps = scale.steps(2 * _MAP_CELLS + 1)
        values = steps[1::2]
        edges = axis.place(steps[::2])
        centres = axis.place(steps[1::2])
        if not scale.has_missing:
            return _Cells(scale, values, edges, centres)
        values, centres = np.append(values, [np.nan] * 2), np.append(centres, axis.at([1.1, 1.23]))
        return _Cells(scale, values, np.append(edges, axis.slots[0, ::2]), centres, _MAP_CELLS)

    def dotted(self, room: int) -> Bools:
        """The cells that may carry a dot, about one for each character's room."""
        places = np.arange(len(self.values))
        step = max(3, _MAP_CELLS // room + 1)
        return self.scale.is_discrete | (places % step == step // 2) | (places > _MAP_CELLS)

    def dress(self, ax: Axes, which: str, room: Room) -> None:
        width = room.across if which == "x" else room.up
        if not self.scale.is_discrete:
            NumberAxis(self.scale).dress(ax, which, width)
            return
        axis = ax.xaxis if which == "x" else ax.yaxis
        labels = [shorten(self.scale.text(value), max(12, int(0.6 * room.label))) for value in self.values]
        is_crowded = which == "x" and len(labels) * (1 + max(map(len, labels))) > 0.7 * room.across
        slant: dict[str, Any] = {"rotation": 90} if is_crowded else {}
        axis.set_ticks(range(len(labels)), labels, **slant, **SMALL)
        axis.set_label_text(level_title(self.scale, self.values, width), **PLAIN)
        axis.set_inverted(which == "y" and self.scale.has_levels)


@dataclass(frozen=True)
class _Sides:
    """The cells that a shape's maps share."""

    x: _Cells
    y: _Cells
    is_swapped: bool
    near: Floats
    """For each cell, 1 among the training rows and 0 far from them."""

    @staticmethod
    def of(shapes: Sequence[Shape], room: Room) -> "_Sides":
        first, second = shapes[0].scales[:2]
        # Each level's strength, against the other feature's commonest levels or a few of its values.
        first_sizes = np.abs([shape.on(first.points(9), _probes(second)) for shape in shapes]).max(
            axis=(0, 2)
        )
        second_sizes = np.abs([shape.on(_probes(first), second.points(9)) for shape in shapes]).max(
            axis=(0, 1)
        )
        # Labels read best down the side.
        swap = first.is_discrete and (not second.is_discrete or len(first.centres) > len(second.centres))
        counts = [max(3, room.across // 4), max(3, int(0.8 * room.rows))][:: -1 if swap else 1]
        x, y = _Cells.of(first, first_sizes, counts[0]), _Cells.of(second, second_sizes, counts[1])
        x, y = (y, x) if swap else (x, y)
        near = np.ones((len(x.values), len(y.values)))
        occupied = shapes[0].occupied
        if occupied is not None and occupied.any():
            near[:_MAP_CELLS, :_MAP_CELLS] = _nearness(occupied)
        return _Sides(x, y, swap, near)

    def read(self, on: Any) -> Floats:
        """(x cells, y cells), from a shape's `on` or `margin_on`."""
        values = on(self.y.values, self.x.values).T if self.is_swapped else on(self.x.values, self.y.values)
        if self.x.gap is not None:
            values[self.x.gap] = np.nan
        if self.y.gap is not None:
            values[:, self.y.gap] = np.nan
        return values


def draw_maps(ax: Axes, panels: Mapping[str, Shape], note: str = "") -> ValueRange:
    """`panels` holds one shape, or several by their titles."""
    shapes = list(panels.values())
    room = Room.of(ax)
    first = shapes[0]
    axes = [ax] if len(panels) == 1 else _small_multiples(ax, len(panels))
    panel_room = Room.of(axes[0])
    sides = _Sides.of(shapes, panel_room)
    tables = [sides.read(shape.on) for shape in shapes]
    # Extrapolated corners would take most of the colours from the part that has data.
    seen = np.array(tables)[:, sides.near >= _NEAR]
    norm = LogNorm() if first.quantity.multiplies else Normalize()
    low = np.nanmin(seen)
    high = np.nanmax(seen)
    _set_colours(norm, first.quantity, low, high)
    for one, title, shape, values in zip(axes, panels, shapes, tables, strict=True):
        mesh = _heat_map(one, shape, sides, values, norm, panel_room)
        if one is not ax:
            one.set_title(shorten(title, panel_room.across + 4), pad=3, **SMALL)
            _label_outer(one, axes)
    # An inset, so that the map takes no room from the figure's other axes.
    bar = ax.figure.colorbar(mesh, cax=ax.inset_axes((1.03, 0, min(0.04, 2 / room.across), 1)))
    bar.set_label(wrap(first.quantity.name, room.up), **SMALL)
    bar.ax.tick_params(labelsize="small")
    if first.quantity.multiplies:
        use_log_ticks(bar.ax.yaxis, LogTicks())
    held = first.held_text(2, name_width=room.across // 2)
    dots = f"dots: the {first.band.name} includes {first.quantity.shown(0.0):g}" if first.band else ""
    lines = [shorten(note, room.across), _held_title(held, room.across) if held else "", dots]
    ax.set_title("\n".join(filter(None, lines)), pad=6 if len(axes) == 1 else 16, **SMALL)
    return ValueRange(low, high, lambda low, high: _set_colours(norm, first.quantity, low, high))


def _set_colours(norm: Normalize, quantity: Quantity, low: float, high: float) -> None:
    if quantity.is_effect:
        high = max(-low, high) or 1.0
        low = -high
    norm.vmin, norm.vmax = quantity.shown(low), quantity.shown(high)


def _heat_map(ax: Axes, shape: Shape, sides: _Sides, values: Floats, norm: Normalize, room: Room) -> Any:
    x = sides.x
    y = sides.y
    quantity = shape.quantity
    colours = "RdBu_r" if quantity.is_effect else "viridis"
    mesh = ax.pcolormesh(x.edges, y.edges, quantity.shown(values.T), cmap=colours, norm=norm, rasterized=True)
    is_continuous = not (x.scale.is_discrete or y.scale.is_discrete)
    if (
        is_continuous
        and (shape.is_surface or not quantity.is_effect)
        and np.nanmax(values) > np.nanmin(values)
    ):
        style: dict[str, Any] = {"linewidths": 0.5, "linestyles": "solid", "alpha": 0.6, "levels": 6}
        ax.contour(x.centres, y.centres, values.T, colors="0.3" if quantity.is_effect else "white", **style)
    if shape.band:
        is_unsure = (np.abs(values) <= sides.read(shape.margin_on)) & (sides.near >= _NEAR)
        across, up = np.nonzero(is_unsure & np.outer(x.dotted(room.across), y.dotted(room.up)))
        size = 1.2 if is_continuous else 3
        ax.scatter(x.centres[across], y.centres[up], s=size, color="0.3", linewidths=0, rasterized=True)
    if sides.near.min() < _NEAR:  # fade the map where it is only extrapolation
        xs, ys = (
            np.r_[side.edges[0], side.centres[1 : _MAP_CELLS - 1], side.edges[_MAP_CELLS]] for side in (x, y)
        )
        near = sides.near[:_MAP_CELLS, :_MAP_CELLS].T
        ax.contourf(xs, ys, near, levels=[-1, _NEAR], colors="white", alpha=0.85, zorder=3)
        ax.contour(xs, ys, near, levels=[_NEAR], colors="0.5", linewidths=0.5, linestyles="dashed", zorder=3)
    x.dress(ax, "x", room)
    y.dress(ax, "y", room)
    if shape.is_surface and is_continuous:
        _keep_proportions(ax, x.scale, y.scale)
    return mesh


def _keep_proportions(ax: Axes, x: Scale, y: Scale) -> None:
    """Equal distances look equal, unless the spans show that the two features have different units."""
    aspect = 1 / max(0.1, math.cos(math.radians(np.mean(y.span)))) if is_latitude(y.name) else 1.0
    if x.feature.kind == y.feature.kind == "number" and 1 / 4 < aspect * np.ptp(y.span) / np.ptp(x.span) < 4:
        ax.set_aspect(aspect)


def _small_multiples(ax: Axes, count: int) -> list[Axes]:
    """Axes within `ax`, in one row if they fit, with room for a title over each."""
    room = Room.of(ax)
    rows = 1 if count <= max(2, room.across // _PANEL_CHARACTERS) else 2
    columns = math.ceil(count / rows)
    across = 1.6 / room.across
    up = 1.6 / room.rows
    width, height = (1 + across) / columns, (1 + up) / rows
    ax.set_axis_off()
    corners = [(width * (place % columns), height * (rows - 1 - place // columns)) for place in range(count)]
    return [ax.inset_axes((left, bottom, width - across, height - up)) for left, bottom in corners]


def _label_outer(ax: Axes, axes: Sequence[Axes]) -> None:
    """Only the panels on the left and at the foot keep their labels."""
    if ax.bbox.x0 > axes[0].bbox.x0 + 1:
        ax.tick_params(labelleft=False, which="both")
        ax.set_ylabel("")
    if any(abs(other.bbox.x0 - ax.bbox.x0) < 1 and other.bbox.y0 < ax.bbox.y0 for other in axes):
        ax.tick_params(labelbottom=False, which="both")
        ax.set_xlabel("")


def _probes(scale: Scale) -> Floats:
    return scale.centres[strongest(scale.histogram.shares, 20)] if scale.is_discrete else scale.steps(9)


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


def _nearness(occupied: Bools) -> Floats:
    cell = np.arange(_MAP_CELLS) * len(occupied) // _MAP_CELLS
    around = binary_fill_holes(binary_dilation(occupied, np.ones((3, 3), dtype=bool)))[np.ix_(cell, cell)]
    return gaussian_filter(around.astype(np.float64), _MAP_CELLS / len(occupied), mode="nearest")
