"""y as the fit sees it: its loss, the standard scale of predictions, and the dispersion.

The objective is `deviance / dispersion` plus penalties. Its changes are twice log likelihood ratios under
every loss, so one set of thresholds serves them all.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, Feature
from dmmi.losses import Loss, Quantile
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.tuning import TUNING

_LEAST_DISPERSION = 1e-8


class Outcomes(NamedTuple):
    """Some rows' y, and what is added to a standard prediction before the loss compares the two."""

    y: Floats
    offset: Floats | float


class Misfit(NamedTuple):
    """Weighted sums over rows, at one model."""

    n: float
    deviance: float
    information: float
    """Of the loss's curvature."""
    variance: float
    """Of its squared gradient."""
    expected_variance: float
    """What `variance` would be at a dispersion of 1."""


@dataclass(frozen=True)
class Response:
    loss: Loss
    """As it is for a constant model. Each state holds it with its own parameter estimated anew."""
    units: Feature
    """The mean and scale that standardise the link's values. Under the identity link, they are y's."""
    squares_weights: bool = False
    """Whether a row adds its weight squared to the gradient's variance, as one that is not a count does."""
    nominal_dispersion: float = 0.0
    """What the loss's own law implies, if it does: that of a Poisson count."""

    def outcomes(self, chunk: Chunk) -> Outcomes:
        offset = 0.0 if chunk.offset is None else chunk.offset
        if self.loss.link == "identity":
            return Outcomes(self.units.standardise(chunk.y - offset), 0.0)
        return Outcomes(chunk.y, self.units.mean + offset)

    def misfit(self, loss: Loss, outcomes: Outcomes, weight: Floats, fitted: Floats) -> Floats:
        """The fields of `Misfit`, to be summed over chunks."""
        eta = fitted + outcomes.offset
        gradient, curvature = loss.derivatives(outcomes.y, eta)
        squared = weight**2 if self.squares_weights else weight
        deviance = weight @ loss.deviance(outcomes.y, eta)
        return np.array(
            [weight.sum(), deviance, weight @ curvature, squared @ gradient**2, squared @ curvature]
        )

    def dispersion(self, misfit: Misfit, freedom: float = 0.0) -> float:
        """The gradient's variance over the curvature, for a fit with so many degrees of freedom."""
        if self.loss.dispersion == "one":
            return misfit.expected_variance / misfit.information
        left = max(1 - freedom / misfit.n, 0.25)
        estimate = misfit.variance / misfit.information / left
        # A somewhat lower estimate is chance. A far lower one means another law, or weights in another unit.
        return float(max(estimate, min(self.nominal_dispersion, 2 * estimate), _LEAST_DISPERSION))

    def refitted(self, rows: Chunk, fitted: Floats, freedom: float = 0.0) -> Loss:
        """The loss with its own parameter, if it has one, estimated at these standard predictions."""
        y, offset = self.outcomes(rows)
        eta = fitted + offset
        n_rows = rows.weight.sum()
        loss = self.loss.refitted(y, eta, rows.weight, freedom, n_rows)
        if not isinstance(loss, Quantile):
            return loss
        # A corner that suits a table's large values would put the quantile of its small ones outside them.
        parts = np.searchsorted(np.quantile(fitted, [0.25, 0.5, 0.75]), fitted)
        narrowest = min(
            loss.refitted(y[inside], eta[inside], rows.weight[inside], freedom, n_rows).smoothing
            for inside in parts == np.unique(parts)[:, None]
        )
        return replace(loss, smoothing=min(loss.smoothing, 2 * narrowest))

    def restored(self, loss: Loss) -> Loss:
        """The loss in y's units, for a model whose link keeps to y's range by itself."""
        loss = loss.rescaled(self.units.scale)
        return replace(loss, low=-np.inf, high=np.inf) if isinstance(loss, Quantile) else loss

    def working(self, chunk: Chunk, loss: Loss, fitted: Floats) -> Chunk:
        """The y and weights on which least squares takes a cautious Newton step from standard predictions."""
        y, offset = self.outcomes(chunk)
        gradient, curvature = loss.derivatives(y, fitted + offset)
        if not loss.is_quadratic:
            curvature = np.maximum(curvature, np.abs(gradient) / TUNING.longest_step + 1e-100)
        return replace(chunk, y=fitted - gradient / curvature, weight=chunk.weight * curvature, offset=None)

    def deviance_unit(self, loss: Loss) -> float:
        """What a standard deviance of 1 is in y's units."""
        one = np.ones(1)
        zero = np.zeros(1)
        scale = self.units.scale
        if scale == 1:
            return 1.0
        return float((loss.rescaled(scale).deviance(scale * one, zero) / loss.deviance(one, zero))[0])


def standard_predictions(formula: Formula | None, X: Floats) -> Floats:
    """Those of a state's formula, or without one, of the constant model."""
    return np.zeros(len(X)) if formula is None else formula.predict(X)
