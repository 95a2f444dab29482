"""`Cycle.wrap` in the plain arithmetic that SQL and ONNX both have."""

import math
from typing import Any, Protocol

from dmmi._types import Floats
from dmmi.terms import DAY, Cycle

_DAYS_BEFORE_1970 = 719162.0  # from the first day of the year 1
_MEAN_YEAR = 365.2425


class Arithmetic(Protocol):
    """Writes operations on values that have +, −, × and ÷ of their own.

    Name with `let` a right operand of the same operation: older sqlglot writes a − (b − c) as a − b − c.
    """

    def number(self, value: float) -> Any:
        """A constant that keeps every digit."""

    def floor(self, value: Any) -> Any: ...

    def let(self, value: Any) -> Any:
        """The same value, computed once however often it is used."""

    def step_function(self, value: Any, changes: Floats, heights: Floats) -> Any:
        """`heights[np.searchsorted(changes, value, "right")]`."""


def wrap(value: Any, cycle: Cycle, write: Arithmetic) -> Any:
    if len(cycle.clock_changes):
        value = write.let(value + write.step_function(value, cycle.clock_changes, cycle.clock_offsets))
    elif cycle.clock_offsets[0]:
        value = write.let(value + write.number(cycle.clock_offsets[0]))
    start = write.number(cycle.start)
    if cycle.gregorian_year:
        return write.let(_share_of_year(value, write) * write.number(cycle.period) + start)
    return write.let(_remainder(value - start, cycle.period, write) + start)


def _remainder(value: Any, period: float, write: Arithmetic) -> Any:
    """PostgreSQL has no remainder of floats. With the period in two parts, many turns lose no digits."""
    fraction, exponent = math.frexp(period)
    leading = math.ldexp(round(fraction * 2**20), exponent - 20)
    turns = write.let(write.floor(value / write.number(period)))
    return value - turns * write.number(leading) - turns * write.number(period - leading)


def _share_of_year(seconds: Any, write: Arithmetic) -> Any:
    def first_day(years: Any) -> Any:
        """Days since 1970 when this many Gregorian years have passed."""
        leap_days = write.floor(years / 4.0) - write.floor(years / 100.0) + write.floor(years / 400.0)
        return years * 365.0 + leap_days - _DAYS_BEFORE_1970

    day = write.let(write.floor(seconds / DAY))
    # A year starts within two days of a multiple of the mean year, so the guess is right or one too many.
    guess = write.let(write.floor((day + (_DAYS_BEFORE_1970 + 2)) / _MEAN_YEAR))
    years = write.let(guess + write.floor((day - write.let(first_day(guess))) / 366.0))
    first = write.let(first_day(years) * DAY)
    return (seconds - first) / (first_day(years + 1.0) * DAY - first)
