"""Conformal prediction intervals. Users reach them through an estimator's `predict_interval`."""

from dmmi.intervals._conformal import Intervals, fit_intervals
from dmmi.intervals._noise import Noise, fit_noise

__all__ = ["Intervals", "Noise", "fit_intervals", "fit_noise"]
