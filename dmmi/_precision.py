"""Numbers that a user writes, such as a cut or a code, as a column of single precision holds them."""

from collections.abc import Sequence

import numpy as np

from dmmi._types import Floats, Ints

_SINGLE_DIGITS = 6


def in_single_precision(numbers: Floats | Sequence[float]) -> Floats:
    """0.699999988 for 0.7. A whole number stays, and so does one whose digits would not survive."""
    return np.array(
        [float(np.float32(x)) if x % 1 and float(f"{x:.{_SINGLE_DIGITS}g}") == x else x for x in numbers]
    )


def special_numbers(values: Floats, special: Sequence[float]) -> Ints:
    """For each value, which of the `special` ones it is in either precision, counting from 1. Otherwise 0."""
    numbers = np.zeros(np.shape(values), np.int64)
    for spellings in (in_single_precision(special), special):
        for number, value in enumerate(spellings, start=1):
            numbers[values == value] = number
    return numbers


def without_special(values: Floats, special: Sequence[float]) -> Floats:
    """With NaN in place of the special values."""
    return np.where(special_numbers(values, special), np.nan, values) if special else values


def beside_special(values: Floats, special: Sequence[float]) -> Floats:
    """Points at which to read a curve. One that is a special value moves up by the least that it can."""
    return np.where(special_numbers(values, special), np.nextafter(values, np.inf), values)
