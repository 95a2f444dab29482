"""Log loss, for two classes and for more. y holds the classes' codes."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_softmax, softmax

from dmmi._records import record
from dmmi._types import Floats
from dmmi.losses._base import Loss

_LEAST_CURVATURE = 1e-12
_LOWEST_LOG_ODDS = -700.0  # exp overflows soon after


class _LogLoss(Loss):
    name = "log_loss"
    score_name = "log loss"
    dispersion = "one"

    def error(self, y: Floats, eta: Floats) -> Floats:
        return self.deviance(y, eta) / 2


def _log_shares(y: Floats, weight: Floats, n_classes: int) -> Floats:
    return np.log(np.maximum(np.bincount(y.astype(np.intp), weight, n_classes) / weight.sum(), 1e-12))


@record("loss.logistic")
class Logistic(_LogLoss):
    link = "logit"
    link_name = "log odds"

    def mean(self, eta: Floats) -> Floats:
        return expit(eta)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (np.maximum(eta, 0) - y * eta + np.log1p(np.exp(-np.abs(eta))))

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        # Every pass over a tall table runs this, so it works in place. `expit` is several times slower.
        probability = -np.maximum(eta, _LOWEST_LOG_ODDS)
        np.exp(probability, out=probability)
        probability += 1
        np.reciprocal(probability, out=probability)
        curvature = 1 - probability
        curvature *= probability
        return probability - y, np.maximum(curvature, _LEAST_CURVATURE, out=curvature)

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        log_odds, low, high = np.diff(_log_shares(y, weight, 2))[0], np.min(offset), np.max(offset)
        if low == high:
            return np.array([log_odds - low])

        def excess(intercept: float) -> float:
            return float(np.average(expit(intercept + offset), weights=weight) - expit(log_odds))

        return np.array([brentq(excess, log_odds - high - 1, log_odds - low + 1)])


@record("loss.softmax")
class Softmax(_LogLoss):
    n_classes: int

    link = "softmax"
    link_name = "log score"

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    def mean(self, eta: Floats) -> Floats:
        return softmax(eta, axis=1)

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        return -2 * log_softmax(eta, axis=1)[np.arange(len(y)), y.astype(np.intp)]

    def derivatives(self, y: Floats, eta: Floats) -> tuple[Floats, Floats]:
        """The curvature is the Hessian's diagonal. `curvature_times` has the rest."""
        gradient = self.mean(eta)
        curvature = np.maximum(gradient * (1 - gradient), _LEAST_CURVATURE)
        gradient[np.arange(len(y)), y.astype(np.intp)] -= 1
        return gradient, curvature

    def curvature_times(self, curvature: Floats, eta: Floats, change: Floats) -> Floats:
        probability = self.mean(eta)
        return probability * (change - np.sum(probability * change, axis=1, keepdims=True))

    def start(self, y: Floats, weight: Floats, offset: Floats | float = 0.0) -> Floats:
        shares = _log_shares(y, weight, self.n_classes)
        return shares - shares.mean()


def class_loss(n_classes: int) -> Loss:
    return Logistic() if n_classes == 2 else Softmax(n_classes)
