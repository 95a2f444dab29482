"""Conformal prediction intervals. Users reach them through an estimator's `predict_interval`."""

from dmmi.intervals._conformal import Intervals, fit_intervals

__all__ = ["Intervals", "fit_intervals"]

# The former names, until the estimator base has moved.
Calibration = Intervals


def calibrate(X, y, weight, prediction, has_levels, held_out):  # type: ignore[no-untyped-def]
    from types import SimpleNamespace as Fields

    features = [Fields(kind="levels" if flag else "number") for flag in has_levels]
    return fit_intervals(Fields(X=X, y=y, weight=weight, offset=None), prediction, features, held_out)


Intervals.multiplier = Intervals.at  # type: ignore[attr-defined]
Intervals.bounds = lambda self, predict, bounds, X: bounds(X, predict(X), None)  # type: ignore[attr-defined]
