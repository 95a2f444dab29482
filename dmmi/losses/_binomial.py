"""Successes out of trials. y is the share of successes, and its weight the number of trials."""

import numpy as np
from scipy.special import entr

from dmmi._records import record
from dmmi._types import Floats
from dmmi.losses._classes import Logistic


@record("loss.binomial")
class Binomial(Logistic):
    name = "binomial"
    score_name = "deviance"
    dispersion = "at least one"  # type: ignore[assignment]
    lowest = 0.0
    highest = 1.0
    weights_are_trials = True

    @staticmethod
    def entropy(y: Floats) -> Floats:
        """The log loss of a row's trials, were its share predicted exactly."""
        return entr(y) + entr(1 - y)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return np.maximum(super().deviance(y, eta) - 2 * self.entropy(y), 0.0)

    def error(self, y: Floats, eta: Floats) -> Floats:
        return self.deviance(y, eta)

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        outcomes = np.repeat([0.0, 1.0], len(y))
        offsets = np.tile(np.broadcast_to(offset, len(y)), 2)
        return super().start(outcomes, np.r_[weight * (1 - y), weight * y], offsets)

    def check_values(self, y: Floats) -> None:
        if (outside := y[(y < 0) | (y > 1)]).size:
            raise ValueError(
                f'y must be a share from 0 to 1 under loss="binomial"; it holds {outside[0]:.15g}. Divide '
                "the successes by the trials, and give the trials as sample_weight."
            )

    def check_support(self, low: float, high: float) -> None:
        self.check_values(np.array([low, high]))
        if high == 0 or low == 1:
            raise ValueError(f'y is {low:g} in every row, so loss="binomial" has no odds to fit.')
