"""Checks of single parameters, with messages that name the parameter, its value and what is allowed."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_among(value: Any, options: Collection[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def refuse(name: str, value: Any, expected: str, also: Collection[str | None] = ()) -> ValueError:
    allowed = " or ".join([expected, *map(repr, also)])
    return ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_choice(name: str, value: Any, options: Collection[str | None]) -> None:
    if not _is_among(value, options):
        raise refuse(name, value, "one of " + ", ".join(map(repr, options)))


def check_flag(name: str, value: Any, also: Collection[str | None] = ()) -> None:
    if not (isinstance(value, bool | np.bool_) or _is_among(value, also)):
        raise refuse(name, value, "True or False", also)


def check_integer(
    name: str, value: Any, low: int = 1, high: int | None = None, also: Collection[str | None] = ()
) -> None:
    if not (
        _is_among(value, also) or (is_integer(value) and low <= value and (high is None or value <= high))
    ):
        bounds = f"of at least {low}" if high is None else f"from {low} to {high}"
        raise refuse(name, value, f"an integer {bounds}", also)


def check_positive(name: str, value: Any, also: Collection[str | None] = ()) -> None:
    if not (_is_among(value, also) or (is_number(value) and value > 0)):
        raise refuse(name, value, "a positive, finite number", also)


def check_nonnegative(name: str, value: Any, also: Collection[str | None] = ()) -> None:
    if not (_is_among(value, also) or (is_number(value) and value >= 0)):
        raise refuse(name, value, "a finite number of at least 0", also)


def check_coverage(coverage: Any) -> None:
    if not (is_number(coverage) and 0 < coverage < 1):
        raise refuse("coverage", coverage, "a number between 0 and 1, such as 0.9")
