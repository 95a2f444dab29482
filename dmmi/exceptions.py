"""The classes of dmmi's warnings, by which users can filter them or turn them into errors."""

import inspect
import sys
import warnings

import sklearn.exceptions

__all__ = [
    "CacheWarning",
    "ConstraintWarning",
    "ConvergenceWarning",
    "DataConversionWarning",
    "DataWarning",
    "DmmiWarning",
    "EmptyModelWarning",
    "ExtrapolationWarning",
    "IntervalWarning",
    "LevelsWarning",
    "LimitWarning",
    "OutlierWarning",
    "UndefinedMetricWarning",
    "UnitsWarning",
    "UnseenValueWarning",
]


class DmmiWarning(UserWarning):
    """The base of all of dmmi's warnings."""


class DataWarning(DmmiWarning):
    """The data can be used, but are unlikely to be what was meant."""


class LevelsWarning(DataWarning):
    """A column's levels are too rare to learn from, look like misspellings, or mix numbers with text."""


class OutlierWarning(DataWarning):
    """A value of y or of a feature lies so far from the others that it may decide the fit."""


class DataConversionWarning(DataWarning, sklearn.exceptions.DataConversionWarning):
    """An argument was given in another shape or type than the one used."""


class ExtrapolationWarning(DmmiWarning):
    """New rows lie outside the training range."""


class UnseenValueWarning(DmmiWarning):
    """New rows hold a level, or a missing value, that training did not."""


class UnitsWarning(DmmiWarning):
    """A feature comes in other units than in training."""


class EmptyModelWarning(DmmiWarning):
    """The fit selected no feature, so the model predicts a constant."""


class LimitWarning(DmmiWarning):
    """A bound on size left out a column, levels, features or pairs."""


class ConstraintWarning(DmmiWarning):
    """The data contradict a direction or shape that was imposed."""


class ConvergenceWarning(DmmiWarning, sklearn.exceptions.ConvergenceWarning):
    """A solver stopped short of its tolerance."""


class IntervalWarning(DmmiWarning):
    """Intervals or bands may cover less often than asked."""


class UndefinedMetricWarning(DmmiWarning, sklearn.exceptions.UndefinedMetricWarning):
    """A score is not defined for these rows."""


class CacheWarning(DmmiWarning):
    """The cache could not be read or written. The fit is not affected."""


def warn(message: str, category: type[DmmiWarning]) -> None:
    """For dmmi's own use: warn at the user's line, or from a worker to its client."""
    if _is_on_worker():
        sys.modules["distributed"].warn(message, category)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("dmmi."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _is_on_worker() -> bool:
    try:
        return sys.modules["distributed"].get_worker() is not None
    except (KeyError, ValueError):
        return False
