"""One period of a cyclic feature, in values that the feature itself could have."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Feature
from dmmi.terms import DAY, Cycle


def unwrap(feature: Feature, cycle: Cycle, wrapped: Floats) -> Floats:
    """Values that `cycle.wrap` maps to these, such as a term's knots. Dates are in the data's middle year."""
    if feature.kind != "datetime":
        return wrapped
    year = np.datetime64(int(feature.mean), "s").astype("datetime64[Y]")
    first, last = np.array([year, year + np.timedelta64(1, "Y")], "datetime64[s]").astype(np.float64)
    if not cycle.gregorian_year:
        near = feature.mean if feature.calendar else first + 14 * DAY  # no clock changes in mid-January
        first = near - (near - cycle.start) % cycle.period
        last = first + cycle.period
    local = first + (wrapped - cycle.start) / cycle.period * (last - first)
    return local - cycle.clock_offset(local - cycle.clock_offset(local))


def over_one_period(feature: Feature, cycle: Cycle) -> Feature:
    """The feature with that period as its range."""
    low, high = unwrap(feature, cycle, cycle.start + np.array([0.0, cycle.period])).tolist()
    return replace(feature, low=low, high=high)


def period_name(cycle: Cycle) -> str | None:
    """For a date: "day", "week" or "year", on any calendar."""
    days = cycle.period / DAY
    return "year" if 360 <= days <= 366 else {1.0: "day", 7.0: "week"}.get(days)
