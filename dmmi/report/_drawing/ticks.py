"""Round ticks, as many as their labels leave room for once the figure is laid out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from dmmi._types import Floats

_MANTISSAS = [(1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)]
_NEARLY_LINEAR = 4  # a log axis whose ends are within this ratio may take even ticks


class SpacedTicks(Locator):
    """matplotlib's own assume labels of a few digits. Past `last` lies the label of the missing value."""

    def __init__(self, integer: bool = False, last: float = np.inf) -> None:
        self._integer = integer
        self._last = last

    def _choices(self, low: float, high: float) -> Iterator[Floats]:
        """From the fewest ticks to the most."""
        for bins in range(1, 9):
            locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self._integer)
            yield np.asarray(locator.tick_values(low, high))

    def __call__(self) -> Any:
        axis: Any = self.axis
        low, high = sorted(axis.get_view_interval())
        is_across = axis.axis_name == "x"
        scale = axis.get_transform().transform
        points = axis.axes.bbox.size[0 if is_across else 1] * 72 / axis.axes.figure.dpi
        ems = points / FontProperties(size=rcParams["xtick.labelsize"]).get_size_in_points()
        start, end = scale(np.array([low, high]))
        best = np.empty(0)
        for ticks in self._choices(low, high):
            ticks = ticks[(low <= ticks) & (ticks <= min(high, self._last))]
            digits = np.array([min(9, len(_in_full(tick))) for tick in ticks])
            extents = 0.65 * digits + 0.8 if is_across else np.full(len(ticks), 2.0)
            places = (scale(ticks) - start) / (end - start) * ems
            if np.isfinite(self._last) and is_across:
                is_clear = places + extents / 2 + 1.8 < 0.93 * ems
                ticks, places, extents = ticks[is_clear], places[is_clear], extents[is_clear]
            # An axis with fewer than two ticks cannot be read, so those may come closer.
            gaps = (extents[1:] + extents[:-1]) / 2 * (1 if len(best) >= 2 else 0.7)
            if np.all(np.diff(places) >= gaps) and len(ticks) >= len(best):
                best = ticks
        return best


class LogTicks(SpacedTicks):
    """For a log axis, or for one that is linear within ±`knee` and so can hold zero."""

    def __init__(self, knee: float = 0.0, last: float = np.inf) -> None:
        super().__init__(last=last)
        self._knee = knee

    def _choices(self, low: float, high: float) -> Iterator[Floats]:
        least, most = low if low > 0 else self._knee, max(-low, high)
        powers = np.arange(np.floor(np.log10(least)), np.ceil(np.log10(most)) + 1)
        sizes = [10 ** powers[powers % step == 0] for step in (50, 10, 5, 3, 2, 1)]
        for choice in sizes + [np.outer(10**powers, mantissas).ravel() for mantissas in _MANTISSAS]:
            # Near zero the axis is linear, and the smallest ticks would crowd out the others.
            for smallest in self._knee * np.array([5, 2, 1, 0]):
                kept = choice[choice >= smallest]
                yield np.r_[-kept[::-1], 0, kept]
        if low > 0 and high < _NEARLY_LINEAR * low:
            yield from super()._choices(low, high)


def use_log_ticks(axis: Any, ticks: LogTicks) -> None:
    axis.set_major_locator(ticks)
    axis.set_major_formatter(FuncFormatter(_in_full))
    axis.set_minor_locator(NullLocator())


def _in_full(value: float, position: int | None = None) -> str:
    return (f"{value:,.0f}" if 1e4 <= abs(value) < 1e7 else f"{value:.6g}").replace("-", "−")
