"""What was asked of a fit."""

from typing import Any

from dmmi._records import record
from dmmi.ssam._lasso.path import Effort


@record("ssam.request")
class Request:
    """The estimator's checked parameters, with features given by position."""

    alphas: tuple[float, ...] | None
    """One a stage, in y's units. None asks for cross-validation."""
    order: int
    terms: tuple[tuple[int, ...], ...] | None
    kernel: Any
    bandwidth: float
    fit_intercept: bool
    effort: Effort
