"""What was asked of a fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from dmmi._records import record
from dmmi.data.table import Feature
from dmmi.ssam.tuning import TUNING, Tuning


@record("ssam.settings")
class Settings:
    """The estimator's checked parameters, with features given by position."""

    alphas: tuple[float, ...] | None
    """One a stage, in y's units. None asks for cross-validation."""
    order: int
    terms: tuple[tuple[int, ...], ...] | None
    kernel: Any
    bandwidth: float
    fit_intercept: bool
    solver: str
    tol: float
    max_iter: int
    tuning: Tuning = TUNING

    def standard_target(self, target: Feature) -> Feature:
        """How y is standardised. Without an intercept it may be scaled, but not shifted."""
        if self.fit_intercept:
            return target
        return replace(target, mean=0.0, sd=float(np.hypot(target.mean, target.sd)))


def paper_width(bandwidth: float, n_rows: float) -> float:
    """A multiple of the paper's rule for a kernel's width, in standard deviations."""
    return float(4.5 * bandwidth * n_rows**-0.1)
