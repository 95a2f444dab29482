"""`Cyclic`, by which a user says that a feature comes round again."""

from datetime import timedelta

import numpy as np

from dmmi._parameters import is_number, refuse
from dmmi._records import record
from dmmi._types import Floats
from dmmi.data.table import Feature
from dmmi.terms import Cycle

_DAY = 86400.0
_PERIODS = {"year": 365 * _DAY, "week": 7 * _DAY, "day": _DAY}
_FIRST_MONDAY = 4 * _DAY
_CLOCK_YEARS = (1900, 2100)


@record("cyclic")
class Cyclic:
    """The shape of a feature that comes round again, for `shapes`. Its curve closes.

    Parameters
    ----------
    period : float, timedelta, "year", "week" or "day"
        For a number, the period in its own units: 360 for a longitude, or 12 for months numbered 1 to 12.
        A date's period follows its own calendar and clock.
    """

    period: float | str

    def __post_init__(self) -> None:
        period = self.period
        if isinstance(period, np.timedelta64 | timedelta):
            period = period / np.timedelta64(1, "s")
        if not (period in _PERIODS if isinstance(period, str) else is_number(period) and period > 0):
            raise refuse("period", self.period, "a positive number", list(_PERIODS))
        object.__setattr__(self, "period", period if isinstance(period, str) else float(period))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cyclic) and other.period == self.period

    def __hash__(self) -> int:
        return hash(self.period)


def cycle_of(shape: Cyclic, feature: Feature) -> Cycle:
    period = shape.period
    if feature.has_levels or feature.kind == "boolean":
        raise ValueError(f"shapes makes {feature.label!r} cyclic, but it holds levels. Give it as a number.")
    if not isinstance(period, str):
        return Cycle(feature.low, period)
    if feature.kind == "timedelta" and period != "year":
        return Cycle(0.0, _PERIODS[period])
    if feature.kind != "datetime":
        raise ValueError(
            f"shapes gives {feature.label!r} the period {period!r}, but it holds no dates. Convert it with "
            "pd.to_datetime, or give the period as a number in its own units, such as Cyclic(365.25)."
        )
    if period == "year" and feature.year_length is not None:
        return Cycle(0.0, feature.year_length)
    start = _FIRST_MONDAY if period == "week" else 0.0
    return Cycle(start, _PERIODS[period], period == "year", *_clock(feature))


def _clock(feature: Feature) -> tuple[Floats, Floats]:
    """When the feature's time zone changes its offset from UTC within `_CLOCK_YEARS`, and the offsets."""
    if feature.zone is None:
        return np.empty(0), np.zeros(1)

    def offset(instants: Floats) -> Floats:
        return (feature.decode(instants) - np.datetime64(0, "s")) / np.timedelta64(1, "s") - instants

    first, last = (np.array(_CLOCK_YEARS) - 1970) * 365.25
    days = _DAY * np.arange(np.floor(first), last)
    offsets = offset(days)
    changed = np.flatnonzero(np.diff(offsets))
    before, after = days[changed], days[changed + 1]
    while np.any(after - before > 1):
        middle = (before + after) // 2
        is_before = offset(middle) == offsets[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after, np.append(offsets[0], offsets[changed + 1])
