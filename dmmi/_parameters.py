"""Checks of single parameters, with messages that name the parameter, its value and what is allowed."""

import math
import os
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from dmmi.runtime import SCHEDULERS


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


def check_shared_parameters(estimator: Any) -> None:
    """Check the parameters that all estimators have."""
    check_choice("scheduler", estimator.scheduler, SCHEDULERS)
    if estimator.n_jobs is not None and not (is_integer(estimator.n_jobs) and estimator.n_jobs != 0):
        raise refuse("n_jobs", estimator.n_jobs, "a nonzero integer", [None])
    if not is_integer(estimator.verbose):
        check_flag("verbose", estimator.verbose, also=["auto"])
    if not isinstance(estimator.random_state, np.random.RandomState):
        check_integer("random_state", estimator.random_state, low=0, also=[None])
    cv = estimator.cv
    is_splitter = not isinstance(cv, str) and (hasattr(cv, "split") or isinstance(cv, Iterable))
    if not (is_splitter or (is_integer(cv) and cv >= 2)):
        raise refuse("cv", cv, "an integer of at least 2, a scikit-learn splitter or a list of splits")
    if not (estimator.cache is None or isinstance(estimator.cache, str | os.PathLike)):
        raise refuse("cache", estimator.cache, "a path or an fsspec URL", [None])
