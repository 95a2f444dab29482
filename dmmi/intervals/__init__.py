"""Conformal prediction intervals. Users reach them through an estimator's `predict_interval`."""

from dmmi.intervals._conformal import Intervals, fit_intervals

__all__ = ["Intervals", "fit_intervals"]
