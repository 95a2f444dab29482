"""A feature, or a chart's values, laid along an axis of a plot."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes

from dmmi._types import Floats, Ints
from dmmi.report._charts import Quantity
from dmmi.report._cycles import period_name
from dmmi.report._distributions import stretch, unstretch
from dmmi.report._drawing.style import PLAIN, REFERENCE_LINE, Room, wrap
from dmmi.report._drawing.ticks import LogTicks, SpacedTicks, use_log_ticks
from dmmi.report._names import with_units
from dmmi.report._scale import MONTHS, TIME_UNITS, WEEKDAYS, Scale

_SLOT_PITCH = 0.2
_MONTH_STARTS = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31]) / 365


@dataclass(frozen=True)
class ValueRange:
    """The values that a drawn chart spans, before any exponential, and the way to change that."""

    low: float
    high: float
    set: Callable[[float, float], Any]


def dress_values(ax: Axes, which: str, quantity: Quantity, foot: float = 0.0) -> ValueRange:
    """Set the scale, ticks and label of the "x" or the "y" axis, once the values are drawn.

    The share `foot` of the axis stays free below the values.
    """
    axis = ax.xaxis if which == "x" else ax.yaxis
    room = Room.of(ax)
    if quantity.is_effect:
        (ax.axvline if which == "x" else ax.axhline)(quantity.shown(0.0), **REFERENCE_LINE)
    if quantity.multiplies:
        ax.set(**{f"{which}scale": "log"})
        use_log_ticks(axis, LogTicks())
    elif which == "x":
        axis.set_major_locator(SpacedTicks())
    axis.set_label_text(wrap(quantity.name, room.across if which == "x" else room.up), **PLAIN)
    limits, set_limits = (ax.get_xlim(), ax.set_xlim) if which == "x" else (ax.get_ylim(), ax.set_ylim)
    low, high = np.log(limits) if quantity.multiplies else limits

    def set_range(low: float, high: float) -> None:
        set_limits(quantity.shown(low - foot / (1 - foot) * (high - low)), quantity.shown(high))

    if foot:
        set_range(low, high)
    return ValueRange(low, high, set_range)


def strongest(sizes: Floats, count: int) -> Ints:
    """The places of the `count` largest sizes, in their own order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])


def level_values(scale: Scale, sizes: Floats, count: int) -> Floats:
    """The strongest levels in their natural order, and then the missing value, in at most `count` rows."""
    order = np.arange(len(sizes)) if scale.natural_order is None else scale.natural_order
    kept = scale.centres[order[strongest(sizes[order], count - scale.has_missing)]]
    return np.append(kept, np.nan) if scale.has_missing else kept


def level_title(scale: Scale, values: Floats, width: int) -> str:
    shown = np.count_nonzero(~np.isnan(values))
    title = wrap(with_units(scale.name, scale.feature.units), width)
    return title if shown == len(scale.centres) else f"{title}\n{shown} strongest of {len(scale.centres):,}"


@dataclass(frozen=True)
class NumberAxis:
    """A number, date or duration in its own units, with a slot after it for each value that is apart."""

    scale: Scale
    with_special: bool = False

    @property
    def apart(self) -> Floats:
        return self.scale.apart[: None if self.with_special else self.scale.has_missing]

    @property
    def period(self) -> str | None:
        """For a cyclic date: its "day", "week" or "year", over which the axis runs from 0 to 1."""
        cycle = self.scale.cycle
        return period_name(cycle) if cycle and self.scale.feature.kind == "datetime" else None

    @property
    def is_calendar(self) -> bool:
        """Whether ticks are dates. matplotlib's end in the years 1 and 9999, which tables use for "never"."""
        feature = self.scale.feature
        if feature.kind != "datetime" or feature.calendar or self.period:
            return False
        first, last = feature.years(np.array(self.scale.span))
        return bool(first > 1000 and last < 4000)

    def place(self, values: Any) -> Floats:
        """Where encoded values lie on the axis."""
        values = np.asarray(values, dtype=np.float64)
        feature = self.scale.feature
        if self.period:
            return (values - feature.low) / (feature.high - feature.low)
        if self.is_calendar:
            return dates.date2num(feature.decode(values))
        if feature.kind == "datetime":
            return feature.years(values)
        return values / TIME_UNITS[self.scale.time_unit] if feature.kind == "timedelta" else values

    def at(self, shares: Any) -> Any:
        """The places that are these shares of the way from the span's start to its end."""
        knee = self.scale.histogram.knee
        low, high = stretch(self.place(self.scale.span), knee)
        pad = 0 if high > low else abs(low) / 10 or 1
        return unstretch(low - pad + np.asarray(shares) * (high - low + 2 * pad), knee)

    @property
    def slots(self) -> Floats:
        """(values apart, 3): the start, the middle and the end of each one's slot."""
        return self.at(np.add.outer(_SLOT_PITCH * np.arange(len(self.apart)), [1.17, 1.23, 1.29]))

    def dress(self, ax: Axes, which: str, width: int, margin: float = 0.0) -> None:
        """Set the limits, ticks and label of the "x" or the "y" axis."""
        axis = ax.xaxis if which == "x" else ax.yaxis
        scale = self.scale
        low, high = self.at([-margin, 1 + margin])
        set_limits = ax.set_xlim if which == "x" else ax.set_ylim
        last = high if len(self.apart) else np.inf
        if self.period:
            axis.set_ticks(*self._period_ticks(width))
        elif self.is_calendar:
            axis.axis_date()
            locator = dates.AutoDateLocator(minticks=3, maxticks=max(7, width // 9))
            axis.set_major_locator(locator)
            axis.set_major_formatter(dates.ConciseDateFormatter(locator, usetex=False))
        elif knee := scale.histogram.knee:
            (ax.set_xscale if which == "x" else ax.set_yscale)("asinh", linear_width=knee)
            use_log_ticks(axis, LogTicks(knee, last))
        else:
            whole = scale.is_discrete and bool(np.all(self.place(scale.centres) % 1 == 0))
            axis.set_major_locator(SpacedTicks(whole, last))
        set_limits(low, high)
        if len(self.apart):
            if self.is_calendar:
                axis.set_ticks([tick for tick in axis.get_majorticklocs() if low <= tick <= high])
            labels = [scale.text(value) for value in self.apart]
            axis.set_ticks(self.slots[:, 1], labels, minor=True, fontsize="small")
            set_limits(low, self.at(1.29 + _SLOT_PITCH * (len(labels) - 1) + margin))
        axis.set_label_text(self._title(width), **PLAIN)

    def _period_ticks(self, width: int) -> tuple[Floats, list[str]]:
        """Hours, weekdays or months, each at its start."""
        assert self.scale.cycle is not None
        if self.period == "day":
            at, labels, steps = np.arange(25) / 24, [f"{hour}:00" for hour in range(25)], (3, 6, 12, 24)
        elif self.period == "week":
            first = pd.Timestamp(self.scale.cycle.start, unit="s").weekday()
            at = np.arange(7) / 7
            steps = (1, 2, 3, 6)
            labels = [WEEKDAYS[(first + day) % 7][:3] for day in range(7)]
        else:
            at, labels, steps = _MONTH_STARTS, [month[:3] for month in [*MONTHS, MONTHS[0]]], (1, 2, 3, 6)
        room = width * (0.7 if self.scale.has_missing else 1)
        step = next((step for step in steps if len(at[::step]) * (len(labels[-1]) + 2) <= room), steps[-1])
        return at[::step], labels[::step]

    def _title(self, width: int) -> str:
        scale = self.scale
        feature = self.scale.feature
        times = {
            "timedelta": scale.time_unit,
            "datetime": None if self.is_calendar or self.period else "year",
        }
        title = with_units(scale.name, times.get(feature.kind, feature.units))
        if scale.cycle:
            title += f" (time of {self.period})" if self.period else " (cyclic)"
        title = wrap(title + (" (log scale)" if scale.histogram.knee else ""), width)
        if scale.span != (feature.low, feature.high) and not scale.cycle:
            title += f"\n(all rows: {scale.text(feature.low)} to {scale.text(feature.high)})"
        return title
