"""Losses of the residual, on y's own scale."""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.special import expit, ndtri

from dmmi._records import record
from dmmi._types import Floats
from dmmi.losses._base import Loss, weighted_quantile

_NORMAL_MAD = 0.6745
_LEAST_SPREAD = 1e-6  # of a standardised y
_HUBER_SPREADS = 1.345  # 95% as efficient as least squares under normal noise


class _Location(Loss):
    link = "identity"

    def mean(self, eta: Floats) -> Floats:
        return eta


def robust_spread(residual: Floats, weight: Floats) -> float:
    """A standard deviation that outliers do not move, and that is positive unless all rows fit exactly."""
    size = np.abs(residual - weighted_quantile(residual, weight, 0.5))
    typical = weighted_quantile(size, weight, 0.5) / _NORMAL_MAD
    floor = min(weighted_quantile(size, weight, 0.9) / 2 or np.inf, np.average(size, weights=weight))
    return float(max(typical, floor))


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
    is_robust = True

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

    def refitted(
        self, y: Floats, eta: Floats, weight: Floats, dof: float = 0.0, n_rows: float | None = None
    ) -> Self:
        return replace(self, threshold=_HUBER_SPREADS * max(robust_spread(y - eta, weight), _LEAST_SPREAD))

    def rescaled(self, factor: float) -> Self:
        return replace(self, threshold=self.threshold * factor)


@record("loss.quantile")
class Quantile(_Location):
    """The pinball loss, with its corner rounded over `smoothing`.

    Its curvature is the residuals' `density` at the quantile, the same for every row. The gradient's variance
    is the same for every row too, so the evidence is fair wherever the noise is large or small.
    """

    quantile: float = 0.5
    smoothing: float = 1.0
    density: float = 1.0

    name = "quantile"
    score_name = "pinball loss"
    predicts_mean = False
    dispersion = "sandwich"
    is_robust = True

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (self.quantile * (y - eta) + self.smoothing * np.logaddexp(0, (eta - y) / self.smoothing))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        return expit((eta - y) / self.smoothing) - self.quantile, np.full(len(y), self.density)

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        return np.array([weighted_quantile(y - offset, weight, self.quantile)])

    def over_groups(
        self, y: Floats, eta: Floats, weight: Floats, offset: Floats, variance: float
    ) -> tuple[float, float]:
        return float(self.start(y, weight, eta + offset)[0]), 1.0

    def error(self, y: Floats, eta: Floats) -> Floats:
        return np.maximum(self.quantile * (y - eta), (1 - self.quantile) * (eta - y))

    def refitted(
        self, y: Floats, eta: Floats, weight: Floats, dof: float = 0.0, n_rows: float | None = None
    ) -> Self:
        residual, reach = y - eta, 0.6 * min(self.quantile, 1 - self.quantile)
        shares = np.array([self.quantile - reach, self.quantile + reach])
        low, high = (weighted_quantile(residual, weight, share) for share in shares)
        # A close fit piles its own rows up at the quantile, and must not take that for a high density.
        least = 0.25 * np.ptp(ndtri(shares)) * max(robust_spread(residual, weight), _LEAST_SPREAD)
        width = max(high - low, float(least))
        # Smoothing lowers the variance and biases the quantile. This rate balances the two.
        share = float(np.clip(0.6 * ((dof + 5) / (n_rows or len(y))) ** 0.35, 0.04, 0.3))
        return replace(self, smoothing=width * share, density=2 * reach / width)

    def rescaled(self, factor: float) -> Self:
        return replace(self, smoothing=self.smoothing * factor, density=self.density / factor)
