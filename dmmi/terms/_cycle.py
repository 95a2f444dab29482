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
