"""How the errors of very many levels go with those of the joint functions."""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.mode import Mode
from dmmi.additive.model.noise import Covariance
from dmmi.additive.model.posterior import Coupling

_MOST_VALUES = 400_000  # which keeps a saved model small
_NEGLIGIBLE = 0.1  # of a level's own variance, for a direction's summed over the levels


def coupling_of(
    mode: Mode, covariance: Covariance, number: int, first: int
) -> tuple[Coupling, Floats] | None:
    """For an absorbed term: its coupling, and the rows that this needs in the factor, from `first` on."""
    estimate = mode.point.estimate
    span = estimate.spans[number]
    absorbed = mode.precision.curvature.absorbed
    is_own = (span.start <= absorbed) & (absorbed < span.stop)
    if not is_own.any() or len(estimate.intercept) > 1 or len(estimate.loss.thresholds):
        return None
    errors = -mode.precision.regression[is_own] @ covariance.factor
    # The columns past the square ones are allowances, which the levels' variances do not hold.
    shared = np.sum(errors[:, : len(covariance.factor)] ** 2, axis=1)
    apart = np.maximum(covariance.variances[0, span] - shared, 0.0)
    strength, directions = np.linalg.eigh(errors.T @ errors)
    count = np.clip(np.sum(strength > _NEGLIGIBLE * apart.mean()), 1, max(_MOST_VALUES // len(errors), 2))
    rows = directions[:, -count:].T
    loadings = errors @ rows.T
    apart += np.sum(errors**2, axis=1) - np.sum(loadings**2, axis=1)
    stored = (values.astype(np.float32) for values in (loadings, apart[None].clip(0)))
    return Coupling(first + np.arange(len(rows)), *stored), rows
