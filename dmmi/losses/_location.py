"""Losses of the residual, on y's own scale."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import expit

from dmmi._records import record
from dmmi._types import Floats
from dmmi.losses._base import Loss, weighted_quantile

_NORMAL_MAD = 0.6745
_HUBER_SPREADS = 1.345  # 95% as efficient as least squares under normal noise


class _Location(Loss):
    link = "identity"

    def mean(self, eta: Floats) -> Floats:
        return eta


def _spread(residual: Floats, weight: Floats) -> float:
    """A standard deviation that outliers do not move, and that is positive even if most rows fit exactly."""
    size = np.abs(residual - weighted_quantile(residual, weight, 0.5))
    typical = weighted_quantile(size, weight, 0.5) / _NORMAL_MAD
    floor = 0.1 * min(weighted_quantile(size, weight, 0.9) or np.inf, np.average(size, weights=weight))
    return float(max(typical, floor, 1e-6))


@record("loss.squared-error")
class SquaredError(_Location):
    name = "squared_error"
    score_name = "mean squared error"
    is_quadratic = True

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return eta - y, np.ones(len(y))

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        return np.array([np.average(y - offset, weights=weight)])


@record("loss.huber")
class Huber(_Location):
    """Squared error up to `threshold`, and absolute error beyond."""

    threshold: float = 1.0

    name = "huber"
    score_name = "mean squared error"
    dispersion = "sandwich"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        size = np.abs(y - eta)
        inner = np.minimum(size, self.threshold)
        return inner * (2 * size - inner)

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        size = np.maximum(np.abs(eta - y) / self.threshold, 1.0)
        # The true curvature drops to zero at the threshold, which would leave a level of outliers with none.
        return np.clip(eta - y, -self.threshold, self.threshold), 0.25 / size + 0.75 / size**8

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        return np.array([weighted_quantile(y - offset, weight, 0.5)])

    def error(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def refitted(self, y: Floats, eta: Floats, weight: Floats, dof: float = 0.0) -> Self:
        return replace(self, threshold=_HUBER_SPREADS * _spread(y - eta, weight))

    def rescaled(self, factor: float) -> Self:
        return replace(self, threshold=self.threshold * factor)


@record("loss.quantile")
class Quantile(_Location):
    """The pinball loss, with its corner rounded over `smoothing` so that it has a curvature."""

    quantile: float = 0.5
    smoothing: float = 1.0

    name = "quantile"
    score_name = "pinball loss"
    dispersion = "sandwich"

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (self.quantile * (y - eta) + self.smoothing * np.logaddexp(0, (eta - y) / self.smoothing))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        z = (eta - y) / self.smoothing
        # The residuals' density at zero, by a wider and heavier-tailed kernel than the loss's own, so that
        # more than a few rows carry it. This is Student's t with two degrees of freedom.
        spread = 2 + (z / 1.5) ** 2
        return expit(z) - self.quantile, 1 / (1.5 * self.smoothing * spread * np.sqrt(spread))

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        return np.array([weighted_quantile(y - offset, weight, self.quantile)])

    def error(self, y: Floats, eta: Floats) -> Floats:
        return np.maximum(self.quantile * (y - eta), (1 - self.quantile) * (eta - y))

    def refitted(self, y: Floats, eta: Floats, weight: Floats, dof: float = 0.0) -> Self:
        # Smoothing lowers the variance and biases the quantile. This rate balances the two. The scale is
        # that of the residuals near the quantile, which in a skewed y is far from the whole spread.
        reach = 0.6 * min(self.quantile, 1 - self.quantile)
        low, high = (weighted_quantile(y - eta, weight, self.quantile + step) for step in (-reach, reach))
        scale = max(high - low, 0.05 * _spread(y - eta, weight))
        return replace(self, smoothing=scale * float(np.clip(0.6 * ((dof + 5) / len(y)) ** 0.35, 0.04, 0.3)))

    def rescaled(self, factor: float) -> Self:
        return replace(self, smoothing=self.smoothing * factor)
