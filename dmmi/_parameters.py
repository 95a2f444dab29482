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


def check_coverage(coverage: Any) -> None:
    if not (is_number(coverage) and 0 < coverage < 1):
        raise refuse("coverage", coverage, "a number between 0 and 1, such as 0.9")


def check_class_weight(class_weight: Any) -> None:
    if hasattr(class_weight, "items"):
        for label, weight in class_weight.items():
            check_positive(f"class_weight[{label!r}]", weight)
    elif not _is_among(class_weight, ("balanced", None)):
        raise refuse("class_weight", class_weight, "a dict from classes to weights", ("balanced", None))


def coordinate_names(coords: Any) -> tuple[str, ...]:
    """The distinct names in the parameter `coords`."""
    names = [] if coords is None else [coords] if isinstance(coords, str) else coords
    if not (isinstance(names, Collection) and all(isinstance(name, str) for name in names)):
        raise refuse("coords", coords, 'a list of names, such as ["lat", "time.dayofyear"],', [None])
    return tuple(dict.fromkeys(map(str, names)))


def check_shared_parameters(estimator: Any, cv_is_optional: bool = False) -> None:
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
    if not (is_splitter or (is_integer(cv) and cv >= 2) or (cv is None and cv_is_optional)):
        expected = "an integer of at least 2, a scikit-learn splitter or a list of splits"
        raise refuse("cv", cv, expected, [None] if cv_is_optional else [])
    if not (estimator.cache is None or isinstance(estimator.cache, str | os.PathLike)):
        raise refuse("cache", estimator.cache, "a path or an fsspec URL", [None])
