"""Checks of the parameters that the families of estimators have in common."""

import os
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from dmmi._parameters import check_choice, check_flag, check_integer, check_nonnegative, is_integer, refuse
from dmmi.runtime import SCHEDULERS


def check_class_weight(class_weight: Any) -> None:
    if hasattr(class_weight, "items"):
        for label, weight in class_weight.items():
            check_nonnegative(f"class_weight[{label!r}]", weight)
    elif not (class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced")):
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
