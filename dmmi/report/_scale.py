"""The values at which a report shows one feature or index."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from dmmi._precision import beside_special
from dmmi._types import Floats, Ints
from dmmi.data.table import Feature
from dmmi.report._cycles import unwrap
from dmmi.report._distributions import Histogram, even_steps
from dmmi.report._names import number
from dmmi.terms import DAY, Cycle

TIME_UNITS = {"days": DAY, "hours": 3600.0, "minutes": 60.0, "seconds": 1.0}
MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August", "September", "October"]
MONTHS += ["November", "December"]
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_KNOWN_ORDERS = [MONTHS, WEEKDAYS, ["spring", "summer", "autumn", "fall", "winter"]]
_KNOWN_ORDERS += [["none", "low", "small", "mid", "medium", "high", "large"]]
_TAIL_POINTS = 8


@dataclass(frozen=True)
class Scale:
    """A feature with its histogram. Values are encoded as in `Chunk.X` unless decoded."""

    name: str
    feature: Feature
    histogram: Histogram
    knots: Floats = field(default_factory=lambda: np.empty(0))
    """Where the model's functions of it may bend."""
    cycle: Cycle | None = None
    """With one, the feature's range is one period."""
    as_levels: bool = False
    """Whether the model takes a number's values as levels, with nothing between them."""

    @property
    def centres(self) -> Floats:
        return self.histogram.centres

    @property
    def is_discrete(self) -> bool:
        return self.histogram.is_discrete

    @property
    def has_levels(self) -> bool:
        return self.as_levels or self.feature.has_levels or self.feature.kind == "boolean"

    @property
    def has_missing(self) -> bool:
        return self.feature.missing > 0

    @property
    def apart(self) -> Floats:
        """The values that have no place on its axis: the missing one if training had it, and special ones."""
        return np.array([np.nan] * self.has_missing + list(self.feature.special))

    @property
    def span(self) -> tuple[float, float]:
        """The training range without its far outliers."""
        return self.histogram.span(self.feature)

    @property
    def time_unit(self) -> str:
        """The unit in which to show a duration."""
        longest = max(map(abs, self.span))
        return next((unit for unit, seconds in TIME_UNITS.items() if longest >= 3 * seconds), "seconds")

    @property
    def typical(self) -> float:
        """The commonest level, or about the median."""
        if self.feature.kind in ("levels", "boolean"):
            return float(self.centres[self.histogram.shares.argmax()])
        return float(self.quantiles(np.array([0.5]))[0])

    def quantiles(self, shares: Floats) -> Floats:
        total = np.cumsum(self.histogram.shares)
        if self.is_discrete:
            return self.centres[np.searchsorted(total, total[-1] * shares)]
        return np.interp(total[-1] * shares, np.append(0, total), self.histogram.edges)

    def share_of(self, level: float) -> float:
        if np.isnan(level):
            return self.feature.missing
        return float(self.histogram.shares[np.searchsorted(self.centres, level)])

    @cached_property
    def natural_order(self) -> Ints | None:
        """The places of the levels in the order that a reader expects. None if they are just words."""
        if self.feature.kind != "levels":
            return np.arange(len(self.centres))
        return _order_of([str(level) for level in self.feature.levels])

    def into_period(self, values: Floats) -> Floats:
        return values if self.cycle is None else unwrap(self.feature, self.cycle, self.cycle.wrap(values))

    def steps(self, count: int) -> Floats:
        """Values over the span that are evenly spaced on the feature's axis."""
        return beside_special(even_steps(*self.span, count, self.histogram.knee), self.feature.special)

    def points(self, count: int) -> Floats:
        """Every level or each of a few values, or else the knots and `count` steps over the span."""
        if self.is_discrete:
            return self.centres
        low, high = self.span
        return _with_knots(self.steps(count), self.knots[(low <= self.knots) & (self.knots <= high)])

    def whole_points(self, count: int) -> Floats:
        """`points`, and a few more that reach the outliers. Lines between them are exact for a table."""
        if self.has_levels:
            return self.centres
        values = self.centres
        if not self.is_discrete:
            low, high = self.span
            steps = np.geomspace(0.01, 1, _TAIL_POINTS)[:-1]
            tails = [low + (self.feature.low - low) * steps, high + (self.feature.high - high) * steps]
            values = np.unique(np.r_[self.steps(count), *tails, self.feature.low, self.feature.high])
        return _with_knots(beside_special(values, self.feature.special), self.knots)

    def text(self, value: float) -> str:
        """One value as a person would write it."""
        if np.isnan(value):
            return "missing"
        if self.feature.has_levels and value < 0:
            return "unseen"
        (decoded,) = self.feature.decode(np.array([value]))
        if self.feature.kind == "datetime":
            moment = self.feature.text(value) if self.feature.calendar else pd.Timestamp(decoded).round("s")
            day, _, time = str(moment).partition(" ")
            is_long = self.feature.high - self.feature.low > 60 * DAY
            return day if is_long or time == "00:00:00" else f"{day} {time}"
        if self.feature.kind == "timedelta":
            return f"{number(value / TIME_UNITS[self.time_unit])} {self.time_unit}"
        if self.feature.kind != "number":
            return str(decoded)
        if self.as_levels or value in self.feature.special:  # a code must not be rounded
            return f"{decoded:.12g}"
        # A year or a pressure varies in its last digits.
        low, high = self.span
        offset = min(abs(low), abs(high)) / (high - low) if high > low else 0
        return number(decoded, 4 + int(np.log10(np.clip(offset, 1, 1e11))))


def _with_knots(values: Floats, knots: Floats) -> Floats:
    """Both, less the values that only rounding tells from a knot. Both are ascending."""
    if not len(knots) or len(values) < 2:
        return np.union1d(values, knots)
    after = np.searchsorted(knots, values)
    gaps = np.abs(values - knots[np.clip([after - 1, after], 0, len(knots) - 1)]).min(axis=0)
    return np.union1d(values[gaps > 1e-6 * np.gradient(values)], knots)


def _order_of(labels: list[str]) -> Ints | None:
    """Months and the like as they follow each other, and codes such as "B2" and "B10" by their numbers."""
    words = [label.strip().casefold() for label in labels]
    for names in _KNOWN_ORDERS:
        ranks = {name.casefold()[:size]: rank for rank, name in enumerate(names) for size in (3, None)}
        if set(words) <= ranks.keys():
            return np.argsort([ranks[word] for word in words], kind="stable")
    is_code = [len(word) == 1 or any(map(str.isdecimal, word)) for word in words]
    if sum(is_code) <= len(words) / 2:
        return None
    return np.array(sorted(range(len(words)), key=lambda place: _by_numbers(words[place])))


def _by_numbers(word: str) -> tuple[list[str | float], bool]:
    """A key by which "<5" comes before "5-10", and "(5, 10]" before "(10, 20]"."""
    pieces = re.split(r"((?:^-)?\d+(?:\.\d+)?)", word.lstrip("<>=≤≥([ "))
    key = [float(piece) if place % 2 else piece for place, piece in enumerate(pieces)]
    return key, not word.startswith(("<", "≤"))
