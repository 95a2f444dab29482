"""Colours, frames and legends, and text that fits the room it has."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from dmmi.report._names import shorten

INK = "#1f5f9e"
RISE = "#c8553d"
FALL = "#3d7fb8"
DATA = "#d5d9de"
MINOR = "#8c99a6"
# They stay distinct for most colour-blind readers.
SERIES = [INK, "#e0912f", "#4c9f70", "#b8508f", "#56b4e9", "#6b4f3a", "#c8553d", "#777777"]
# Users' names are never mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL: dict[str, Any] = {"fontsize": "small", **PLAIN}
REFERENCE_LINE: dict[str, Any] = {"color": "0.5", "linewidth": 0.6, "zorder": 1}
DOTS: dict[str, Any] = {
    "s": 6,
    "color": "0.35",
    "alpha": 0.3,
    "linewidths": 0,
    "zorder": 1.5,
    "rasterized": True,
}
_LEAST = 7  # characters to which a name may shrink
_ROW_INCHES = 0.17
_CHARACTERS_AN_INCH = 12


@dataclass(frozen=True)
class Room:
    """How much text fits around an axes."""

    rows: int
    """Labels, one under the other."""
    across: int
    """Characters along the x axis."""
    up: int
    """Characters along the y axis."""

    @staticmethod
    def of(ax: Axes) -> "Room":
        width, height = ax.bbox.width / ax.figure.dpi, ax.bbox.height / ax.figure.dpi
        across, up = (max(12, int(inches * _CHARACTERS_AN_INCH)) for inches in (width, height))
        return Room(max(3, int(height / _ROW_INCHES)), across, up)

    @property
    def label(self) -> int:
        """Characters in a tick's label."""
        return min(44, int(0.7 * self.across))


def wrap(text: str, width: int, lines: int = 2) -> str:
    """The text on at most `lines` lines, shortened until it fits."""
    length = width * lines
    while len(wrapped := textwrap.wrap(shorten(text, length), width)) > lines:
        length -= 2
    return "\n".join(wrapped)


def join_names(names: Sequence[str], width: int, lines: int = 1) -> str:
    """A term's label. Short names stay whole, and long ones share what is left."""
    if 1 < len(names) <= lines and len(" × ".join(names)) > width:
        return " ×\n".join(shorten(name, width - 2) for name in names)
    rest = [f"{len(names) - 2} more"] if len(names) > 4 else []
    for each in range(max(width, _LEAST), _LEAST - 1, -1):
        line = " × ".join([*(shorten(name, each) for name in (names[:2] if rest else names)), *rest])
        if len(line) <= width:
            break
    return line


def colour_of(place: int) -> str:
    return SERIES[place % len(SERIES)]


def open_frame(ax: Axes) -> None:
    for side in ("top", "right"):
        ax.spines[side].set_visible(False)


def label_rows(ax: Axes, labels: list[str]) -> None:
    """Label rows 0, 1, ... from the top. A lone bar stays thin."""
    ax.set_yticks(range(len(labels)), labels, **SMALL)
    spare = max(0, 4 - len(labels)) / 2
    ax.set_ylim(len(labels) - 0.4 + spare, -0.6 - spare)
    ax.tick_params(axis="y", length=0)
    open_frame(ax)


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], title: str = "") -> None:
    """Above the axes, if there is more than one series."""
    if len(handles) < 2:
        return
    across = Room.of(ax).across
    labels = [shorten(label, across // 2) for label in labels]
    columns = min(len(labels), max(1, int(1.1 * across) // (5 + max(map(len, labels)))))
    tight: dict[str, Any] = {"handlelength": 1, "handletextpad": 0.4, "columnspacing": 1, "borderaxespad": 0}
    place: dict[str, Any] = {
        "loc": "lower center",
        "bbox_to_anchor": (0.5, 1),
        "ncols": columns,
        "frameon": False,
    }
    # The labels are set afterwards, since matplotlib skips one that starts with an underscore.
    legend = ax.legend(handles, ["-"] * len(labels), fontsize="small", labelspacing=0.25, **place, **tight)
    legend.set_title(shorten(title, across))
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)
    legend.get_title().set(**SMALL)
