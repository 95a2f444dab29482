"""What the error of ordered grades' thresholds adds to bands, contrasts and draws.

All is in the units of the posterior's factor, whose last rows are the thresholds'.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.model.posterior import Combinations, Errors, Posterior
from dmmi.losses import Ordered

_TILE_ROWS = 2048


@dataclass(frozen=True)
class Thresholds:
    posterior: Posterior
    loss: Ordered

    @staticmethod
    def of(model: AdditiveModel) -> "Thresholds | None":
        return Thresholds(model.posterior, model.loss) if isinstance(model.loss, Ordered) else None

    @cached_property
    def _factor(self) -> Floats:
        return self.posterior.factor[0, -len(self.loss.thresholds) :]

    @cached_property
    def covariance(self) -> Floats:
        return self._factor @ self._factor.T

    @cached_property
    def _with_functions(self) -> Floats:
        return self.posterior.factor[0] @ self._factor.T

    def covariance_with(self, combinations: Combinations) -> Floats:
        """(combinations, thresholds)."""
        total = np.outer(combinations.intercept, self._with_functions[0])
        for number, part in combinations.terms.items():
            if len(joint := self.posterior.term(number).joint):
                total += part[: len(joint)].T @ self._with_functions[joint]
        return total

    def added_variance(self, combinations: Combinations, amounts: Floats) -> Floats:
        """When each combination also holds so much of each threshold."""
        return np.sum(amounts * (2 * self.covariance_with(combinations) + amounts @ self.covariance), axis=1)

    def amounts(self, by_link: Floats) -> Floats:
        """(bins, grades, thresholds): the derivatives of a quantity that has these in the intercept.

        The chance of a grade or a lower one depends only on its threshold less the prediction.
        """
        to_grades = np.diff(np.eye(by_link.shape[1] + 1)[:, 1:-1], axis=0)
        return -np.cumsum(by_link, axis=1)[:, None, :-1] * to_grades

    @cached_property
    def _regression(self) -> tuple[Floats, Floats]:
        """On the intercept and the terms' joint functions, and the factor of what that leaves."""
        rows = np.concatenate([[0], *(term.joint for term in self.posterior.terms if term)]).astype(np.intp)
        known = self.posterior.factor[0, rows]
        regression = np.linalg.lstsq(known.T, self._factor.T)[0]
        return regression, self._factor - regression.T @ known

    def draw(self, errors: Errors, unit: float, rng: np.random.Generator) -> list[Ordered]:
        """A loss to go with each draw of all terms' errors."""
        joint = [part[0, :, : len(self.posterior.term(n).joint)] for n, part in errors.terms.items()]
        known = np.hstack([errors.intercept[0], *joint])
        regression, rest = self._regression
        changes = known @ regression + rng.standard_normal((len(known), rest.shape[1])) @ rest.T
        drawn = np.sort(self.loss.thresholds + unit * changes)  # those of a rare grade may cross
        return [Ordered(tuple(thresholds)) for thresholds in drawn.tolist()]


def band(model: AdditiveModel, coverage: float, X: Floats, offset: Floats | None) -> Floats:
    """As the model's own. For grades it is the delta method on each one's log odds against the rest."""
    if (thresholds := Thresholds.of(model)) is None:
        return model.band(coverage, X, offset)
    posterior = model.posterior
    loss = thresholds.loss
    eta = model.predict_link(X) + (0.0 if offset is None else offset)
    sides = model.multiplier(coverage) * posterior.scale / model.within_group * np.array([[-1.0], [1.0]])
    among = np.pad(thresholds.covariance, 1)
    bands = []
    for first in range(0, max(len(X), 1), _TILE_ROWS):
        rows = slice(first, first + _TILE_ROWS)
        design = posterior.design(X[rows])
        of_link = posterior.covariance(design, loss)[:, 0] + posterior.omitted_variance
        shared = np.pad(thresholds.covariance_with(design), [(0, 0), (1, 1)])
        densities = loss.densities(eta[rows])
        lower, upper = densities[:, :-1], densities[:, 1:]
        squares = densities**2 * among.diagonal()
        variance = squares[:, 1:] + squares[:, :-1] - 2 * lower * upper * among.diagonal(1)
        variance += (upper - lower) * ((upper - lower) * of_link - 2 * np.diff(densities * shared))
        se = np.sqrt(np.maximum(variance, 0.0))
        bands.append(loss.moved(loss.mean(eta[rows])[:, None], sides * se[:, None]))
    return np.concatenate(bands)
