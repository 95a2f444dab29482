"""Losses of the residual, on y's own scale."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, ndtri

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.losses._base import Loss, weighted_quantile

_NORMAL_MAD = 0.6745
_LEAST_SPREAD = 1e-6  # of a standardised y
_HUBER_SPREADS = 1.345  # 95% as efficient as least squares under normal noise
_LEAST_MASS_ROWS, _LEAST_MASS_SHARE = 4.5, 0.01
_ALONG_STRETCH = (np.arange(16) + 0.5) / 16


class _Location(Loss):
    link = "identity"

    def mean(self, eta: Floats) -> Floats:
        return eta

    def mean_derivative(self, eta: Floats) -> Floats:
        return np.ones((len(eta), 1, 1))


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

    Its curvature is the residuals' `density` at the quantile. The gradient's variance is the same for
    every row.

    A *mass* of equal values at an end of y's range, such as costs of zero, has no density. So its rows count
    as spread evenly over a stretch past that end. This moves no quantile within the range, and puts those
    that lie in the mass outside it, from where `mean` brings them back.
    """

    quantile: float = 0.5
    smoothing: float = 1.0
    density: float = 1.0
    low: float = -np.inf
    high: float = np.inf
    """The range of the predictions."""
    below: float = 0.0
    above: float = 0.0
    """The lengths of the stretches past `low` and `high`. Zero where that end has no mass."""

    name = "quantile"
    score_name = "pinball loss"
    predicts_mean = False
    dispersion = "sandwich"
    is_robust = True

    @property
    def bounds(self) -> tuple[float, float] | None:
        return None if np.isinf([self.low, self.high]).all() else (self.low, self.high)

    def mean(self, eta: Floats) -> Floats:
        return np.clip(eta, self.low, self.high)

    def _stretches(self, y: Floats) -> tuple[Ints, Floats, Floats]:
        """The rows that lie in a mass, and the start and the length of each one's stretch."""
        below, above = self.below * (y <= self.low), self.above * (y >= self.high)
        rows = np.flatnonzero(below + above)
        return rows, y[rows] - below[rows], below[rows] + above[rows]

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        half = self.quantile * (y - eta) + self.smoothing * np.logaddexp(0, (eta - y) / self.smoothing)
        rows, start, length = self._stretches(y)
        past = eta[rows] - start
        inside = past.clip(0, length)
        half[rows] = inside * (past - inside / 2) / length - self.quantile * (past - length / 2)
        return 2 * half

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        share_below = expit((eta - y) / self.smoothing)
        rows, start, length = self._stretches(y)
        share_below[rows] = np.clip((eta[rows] - start) / length, 0, 1)
        return share_below - self.quantile, np.full(len(y), self.density)

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        return np.array([weighted_quantile(y - offset, weight, self.quantile)])

    def _residuals(self, y: Floats, eta: Floats, weight: Floats) -> tuple[Floats, Floats]:
        """With their weights. A row of a mass has several, along its stretch."""
        rows, start, length = self._stretches(y)
        spread = (start - eta[rows] + np.outer(_ALONG_STRETCH, length)).ravel()
        shares = np.tile(weight[rows] / len(_ALONG_STRETCH), len(_ALONG_STRETCH))
        return np.append(np.delete(y - eta, rows), spread), np.append(np.delete(weight, rows), shares)

    def distances(self, y: Floats, eta: Floats) -> Floats:
        """The size of each residual: in a mass, its root mean square over the stretch."""
        sizes = np.abs(y - eta)
        rows, start, length = self._stretches(y)
        sizes[rows] = np.hypot(start + length / 2 - eta[rows], length / np.sqrt(12))
        return sizes

    def over_groups(
        self, y: Floats, eta: Floats, weight: Floats, offset: Floats, variance: float
    ) -> tuple[float, float]:
        return weighted_quantile(*self._residuals(y, eta + offset, weight), self.quantile), 1.0

    def error(self, y: Floats, eta: Floats) -> Floats:
        residual = y - self.mean(eta)
        return np.maximum(self.quantile * residual, (self.quantile - 1) * residual)

    def within(self, low: float, high: float, y: Floats, weight: Floats, extends: bool = False) -> Self:
        below, above = (_stretch(np.abs(y - end), weight) for end in (low, high))
        low = -np.inf if extends and not below else low
        high = np.inf if extends and not above else high
        return replace(self, low=low, high=high, below=below, above=above)

    def refitted(
        self, y: Floats, eta: Floats, weight: Floats, dof: float = 0.0, n_rows: float | None = None
    ) -> Self:
        residual, weight = self._residuals(y, eta, weight)
        reach = 0.6 * min(self.quantile, 1 - self.quantile)
        shares = np.array([self.quantile - reach, self.quantile + reach])
        low, high = (weighted_quantile(residual, weight, share) for share in shares)
        # A close fit piles its own rows up at the quantile, and must not take that for a high density.
        least = 0.25 * np.ptp(ndtri(shares)) * max(robust_spread(residual, weight), _LEAST_SPREAD)
        width = max(high - low, float(least))
        # Smoothing lowers the variance and biases the quantile. This rate balances the two.
        share = float(np.clip(0.6 * ((dof + 5) / (n_rows or len(y))) ** 0.35, 0.04, 0.3))
        return replace(self, smoothing=width * share, density=2 * reach / width)

    def on_scales(self, scales: Any) -> Self:
        lengths = {name: getattr(self, name) * scales for name in ("smoothing", "below", "above")}
        return replace(self, density=self.density / scales, **lengths)

    def rescaled(self, factor: float) -> Self:
        return replace(self.on_scales(factor), low=self.low * factor, high=self.high * factor)


def _stretch(distances: Floats, weight: Floats) -> float:
    """For a mass at distance zero, the other values' median distance. Zero if there is no mass."""
    is_tied = distances == 0
    if is_tied.all() or not is_mass(weight[is_tied].sum(), weight.sum()):
        return 0.0
    return weighted_quantile(distances[~is_tied], weight[~is_tied], 0.5)


def is_mass(n_tied: float, n_rows: float) -> bool:
    """Whether so many equal values are more than rounding or chance would give."""
    return n_tied > max(_LEAST_MASS_ROWS, _LEAST_MASS_SHARE * n_rows)
