"""A feature laid along an axis of a plot, and text that fits the room it has."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Locator, MaxNLocator

from dmmi._types import Floats, Ints
from dmmi.report._names import shorten, with_units
from dmmi.report._scale import TIME_UNITS, Scale

# Users' names are never mathematics or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL: dict[str, Any] = {"fontsize": "small", **PLAIN}
_LEAST = 7  # characters to which a name may shrink
_ROW_INCHES = 0.17
_CHARACTERS_AN_INCH = 12
_YEAR_SECONDS = 365.2425 * 86400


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


def strongest(sizes: Floats, count: int) -> Ints:
    """The places of the `count` largest sizes, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def level_values(scale: Scale, sizes: Floats, count: int) -> Floats:
    """The strongest levels, and then the missing value, in at most `count` rows."""
    kept = scale.centres[strongest(sizes, count - scale.has_missing)]
    return np.append(kept, np.nan) if scale.has_missing else kept


def level_title(scale: Scale, values: Floats, width: int) -> str:
    shown = np.count_nonzero(~np.isnan(values))
    title = wrap(with_units(scale.name, scale.feature.units), width)
    return title if shown == len(scale.centres) else f"{title}\n{shown} strongest of {len(scale.centres):,}"


class SpacedTicks(Locator):
    """Round ticks, as many as their labels leave room for once the figure is laid out.

    matplotlib's own assume labels of a few digits. Past `last` lies the label of the missing value.
    """

    def __init__(self, integer: bool = False, last: float = np.inf) -> None:
        self._integer, self._last = integer, last

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        is_across = axis.axis_name == "x"
        points = axis.axes.bbox.size[0 if is_across else 1] * 72 / axis.axes.figure.dpi
        em = FontProperties(size=rcParams["xtick.labelsize"]).get_size_in_points() * (high - low) / points
        best = None
        for bins in range(1, 9):
            locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self._integer)
            ticks = np.asarray(locator.tick_values(low, high))
            digits = min(7, max(len(f"{tick:g}") for tick in ticks))
            extent = em * (0.65 * digits + 0.8 if is_across else 2.2)
            if best is not None and len(ticks) > 1 and ticks[1] - ticks[0] < extent:
                break
            if np.isfinite(self._last) and is_across:
                ticks = ticks[ticks + extent / 2 + 1.8 * em < high - 0.07 * (high - low)]
            best = ticks[ticks <= self._last]
        return best


@dataclass(frozen=True)
class NumberAxis:
    """A number, date or duration in its own units, with a slot after it for the missing value."""

    scale: Scale

    @property
    def is_calendar(self) -> bool:
        """Whether ticks are dates. matplotlib's end in the years 1 and 9999, which tables use for "never"."""
        first, last = (1970 + seconds / _YEAR_SECONDS for seconds in self.scale.span)
        return self.scale.feature.kind == "datetime" and first > 1000 and last < 4000

    def place(self, values: Any) -> Floats:
        """Where encoded values lie on the axis."""
        values = np.asarray(values, dtype=np.float64)
        if self.is_calendar:
            return dates.date2num(self.scale.decode(values))
        if self.scale.feature.kind == "datetime":
            return 1970 + values / _YEAR_SECONDS
        return values / TIME_UNITS[self.scale.time_unit] if self.scale.feature.kind == "timedelta" else values

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.place(self.scale.span).tolist()
        pad = 0 if high > low else abs(low) / 10 or 1
        return low - pad, high + pad

    @property
    def slot(self) -> tuple[float, float]:
        low, high = self.ends
        return high + 0.17 * (high - low), high + 0.29 * (high - low)

    def dress(self, ax: Axes, which: str, width: int, margin: float = 0.0) -> None:
        """Set the limits, ticks and label of the "x" or the "y" axis."""
        axis, feature = ax.xaxis if which == "x" else ax.yaxis, self.scale.feature
        low, high = self.ends
        pad = margin * (high - low)
        if self.is_calendar:
            axis.axis_date()
            locator = dates.AutoDateLocator(minticks=3, maxticks=max(7, width // 9))
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, usetex=False))
        else:
            whole = self.scale.is_discrete and bool(np.all(self.place(self.scale.centres) % 1 == 0))
            last = high + pad if self.scale.has_missing else np.inf
            axis.set_major_locator(SpacedTicks(whole, last))
        set_limits = ax.set_xlim if which == "x" else ax.set_ylim
        set_limits(low - pad, high + pad)
        if self.scale.has_missing:
            if self.is_calendar:
                axis.set_ticks([tick for tick in axis.get_majorticklocs() if low - pad <= tick <= high + pad])
            axis.set_ticks([np.mean(self.slot)], ["missing"], minor=True, fontsize="small")
            set_limits(low - pad, self.slot[1] + pad)
        times = {"timedelta": self.scale.time_unit, "datetime": None if self.is_calendar else "year"}
        units = times.get(feature.kind, feature.units)
        title = wrap(with_units(self.scale.name, units), width)
        if self.scale.span != (feature.low, feature.high):
            title += f"\n(all rows: {self.scale.text(feature.low)} to {self.scale.text(feature.high)})"
        axis.set_label_text(title, **PLAIN)
