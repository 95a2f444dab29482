"""Features that come round again, such as an angle or the time of day."""

from dataclasses import field

import numpy as np

from dmmi._records import record
from dmmi._types import Floats

DAY = 86400.0


@record("cycle")
class Cycle:
    """Maps every value into one period, from `start` to `start + period`. Dates are seconds since 1970."""

    start: float
    period: float
    gregorian_year: bool = False
    """Whether each calendar year, of 365 days or 366, is stretched over the period."""
    clock_changes: Floats = field(default_factory=lambda: np.empty(0))
    """For dates with a time zone: the instants from which its clock has a new offset from UTC."""
    clock_offsets: Floats = field(default_factory=lambda: np.zeros(1))
    """Seconds to add to UTC: before the first change, and from each."""

    def clock_offset(self, instants: Floats) -> Floats:
        return self.clock_offsets[np.searchsorted(self.clock_changes, instants, "right")]

    def wrap(self, values: Floats) -> Floats:
        local = values + self.clock_offset(values)
        if not self.gregorian_year:
            return self.start + (local - self.start) % self.period
        year = np.floor(np.nan_to_num(local) / DAY).astype("datetime64[D]").astype("datetime64[Y]")
        years = (year, year + np.timedelta64(1, "Y"))
        first, last = (each.astype("datetime64[D]").astype(np.float64) * DAY for each in years)
        return self.start + self.period * (local - first) / (last - first)

    def dates_at(self, wrapped: Floats, near: float, has_model_calendar: bool) -> Floats:
        """Dates that `wrap` maps to these values, such as a term's knots, in the year of the date `near`."""
        year = np.datetime64(int(near), "s").astype("datetime64[Y]")
        first, last = np.array([year, year + np.timedelta64(1, "Y")], "datetime64[s]").astype(np.float64)
        if not self.gregorian_year:
            near = near if has_model_calendar else first + 14 * DAY  # no clock changes in mid-January
            first = near - (near - self.start) % self.period
            last = first + self.period
        local = first + (wrapped - self.start) / self.period * (last - first)
        return local - self.clock_offset(local - self.clock_offset(local))
