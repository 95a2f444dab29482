"""Conformal prediction intervals. Users reach them through an estimator's `predict_interval`."""

from dmmi.intervals._conformal import Calibration, calibrate

__all__ = ["Calibration", "calibrate"]
