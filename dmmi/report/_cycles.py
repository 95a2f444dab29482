"""One period of a cyclic feature, in values that the feature itself could have."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Feature
from dmmi.terms import DAY, Cycle


def unwrap(feature: Feature, cycle: Cycle, wrapped: Floats) -> Floats:
    """Values that `cycle.wrap` maps to these, such as a term's knots. Dates are in the data's middle year."""
    is_date = feature.kind == "datetime"
    return cycle.dates_at(wrapped, feature.mean, bool(feature.calendar)) if is_date else wrapped


def over_one_period(feature: Feature, cycle: Cycle) -> Feature:
    """The feature with that period as its range."""
    low, high = unwrap(feature, cycle, cycle.start + np.array([0.0, cycle.period])).tolist()
    return replace(feature, low=low, high=high)


def period_name(cycle: Cycle) -> str | None:
    """For a date: "day", "week" or "year", on any calendar."""
    days = cycle.period / DAY
    return "year" if 360 <= days <= 366 else {1.0: "day", 7.0: "week"}.get(days)
