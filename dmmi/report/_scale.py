"""The values at which a report shows one feature or index."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data.table import Feature
from dmmi.report._distributions import span_of
from dmmi.report._names import number

_TAIL_POINTS = 8
TIME_UNITS = {"days": 86400.0, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}


@dataclass(frozen=True)
class Scale:
    """A feature with its histogram. Values are encoded as in `Chunk.X` unless decoded."""

    name: str
    feature: Feature
    centres: Floats
    widths: Floats
    shares: Floats
    decode: Callable[[Floats], np.ndarray]
    corners: Floats = field(default_factory=lambda: np.empty(0))
    """Values that `points` must hold, such as a code's."""

    @property
    def is_discrete(self) -> bool:
        return not self.widths[0]

    @property
    def has_levels(self) -> bool:
        return self.feature.has_levels or self.feature.kind == "boolean"

    @property
    def has_missing(self) -> bool:
        return self.feature.missing > 0

    @property
    def span(self) -> tuple[float, float]:
        """The training range without its far outliers."""
        return span_of(self.feature, self.centres, self.widths)

    @property
    def time_unit(self) -> str:
        """The unit in which to show a duration."""
        longest = max(map(abs, self.span))
        return next((unit for unit, seconds in TIME_UNITS.items() if longest >= 3 * seconds), "seconds")

    @property
    def typical(self) -> float:
        """The commonest level, or about the median."""
        if self.feature.kind in ("levels", "boolean"):
            return float(self.centres[self.shares.argmax()])
        total = np.cumsum(self.shares)
        if self.is_discrete:
            return float(self.centres[np.searchsorted(total, total[-1] / 2)])
        edges = np.append(self.centres - self.widths / 2, self.centres[-1] + self.widths[-1] / 2)
        return float(np.interp(total[-1] / 2, np.append(0, total), edges))

    def points(self, size: int) -> Floats:
        """Every level or each of a few values, the corners, or else `size` even steps over the span."""
        if self.is_discrete:
            return self.centres
        low, high = self.span
        corners = self.corners[(low <= self.corners) & (self.corners <= high)]
        return np.union1d(corners, [low, high] if len(corners) else np.linspace(low, high, size))

    def whole_points(self, size: int) -> Floats:
        """`points`, and a few points that reach the outliers."""
        if self.is_discrete:
            return self.centres
        (low, high), steps = self.span, np.geomspace(0.01, 1, _TAIL_POINTS)[:-1]
        tails = [low + (self.feature.low - low) * steps, high + (self.feature.high - high) * steps]
        ends = [self.feature.low, self.feature.high]
        return np.unique(np.concatenate([self.points(size), self.corners, *tails, ends]))

    def text(self, value: float) -> str:
        """One value as a person would write it."""
        if np.isnan(value):
            return "missing"
        if self.has_levels and value < 0:
            return "unseen"
        (decoded,) = self.decode(np.array([value]))
        if self.feature.kind == "datetime":
            moment, span = pd.Timestamp(decoded), self.feature.high - self.feature.low
            return str(moment.date() if span > 60 * 86400 else moment.round("s")).removesuffix(" 00:00:00")
        if self.feature.kind == "timedelta":
            return f"{number(value / TIME_UNITS[self.time_unit])} {self.time_unit}"
        if self.has_levels:
            return str(decoded)
        # A year or a pressure varies in its last digits.
        low, high = self.span
        offset = min(abs(low), abs(high)) / (high - low) if high > low else 0
        return number(decoded, 4 + int(np.log10(np.clip(offset, 1, 1e11))))
