"""The posterior's spread under directions.

It is a normal distribution cut off where a main effect would fall. Expectation propagation (Minka, 2001)
finds the nearest whole normal, by giving each rise a little precision of its own. Holding the flat stretches
exactly flat would be simpler, but would claim to know that the truth is flat there too.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import erfcx

from dmmi._types import Floats, Ints
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.monotone.inequalities import LinearTerm, cholesky

_SWEEPS = 40
_DAMPING = 0.3
_CLEAR = 3.0  # standard errors, past which a fall only shows that the direction is wrong there


def restrained(
    precision: Precision, free: Floats, dispersion: float, terms: Sequence[LinearTerm], directions: Ints
) -> Precision:
    """With what the directions add. `free` holds the joint coefficients at the mode without them."""
    restraint = np.zeros_like(precision.matrix)
    for term in terms:
        # A smooth curve's rises move together, and would count one limit many times.
        if len(term.features) > 1 or term.basis.shape in ("linear", "smooth"):
            continue
        curves = term.basis.curves[:, : term.basis.axes[0].missing].T
        steps = directions[term.features[0]] * np.diff(curves, axis=0)
        rises = steps @ free[term.columns] / np.sqrt(dispersion)
        if not np.any(rises < 0):
            continue
        block = np.ix_(term.columns, term.columns)
        covariance = precision.covariance[block]
        weights = _rise_precisions(rises, steps @ covariance @ steps.T)
        # The band lies around the mode and not the mean, so no rise counts as better known than its ends.
        narrowed = np.linalg.solve(
            np.eye(len(covariance)) + covariance @ (steps.T * weights) @ steps, covariance
        )
        ends = np.sum(curves @ narrowed * curves, axis=1)
        weights /= 1 + weights * (ends[:-1] + ends[1:])
        restraint[block] = (steps.T * weights) @ steps
    return Precision(precision.curvature, precision.prior, restraint) if restraint.any() else precision


def _rise_precisions(means: Floats, covariance: Floats) -> Floats:
    """The precision that each of these normal rises gains from the knowledge that none is negative."""
    units = np.sqrt(np.maximum(covariance.diagonal(), 1e-12 * covariance.max()))
    means = means / units
    covariance = covariance / np.outer(units, units)
    precisions, pulls = np.zeros((2, len(means)))
    for _ in range(_SWEEPS):
        root = np.sqrt(precisions)
        factor = cholesky(np.eye(len(means)) + covariance * np.outer(root, root))
        gain = cho_solve((factor, True), root[:, None] * covariance).T * root
        variances = np.maximum(covariance.diagonal() - np.sum(gain * covariance, axis=1), 1e-12)
        centres = means + covariance @ pulls
        centres -= gain @ centres
        # Each rise as the data and the other rises' limits leave it, and then as its own limit cuts it.
        others = np.maximum(1 / variances - precisions, 1e-3 / variances)
        z = np.clip((centres / variances - pulls) / np.sqrt(others), -_CLEAR, 8.0)
        hazard = np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2))
        share = 1 - hazard * (z + hazard)
        precisions += _DAMPING * (others * (1 / share - 1) - precisions)
        pulls += _DAMPING * (np.sqrt(others) * ((z + hazard) / share - z) - pulls)
    return precisions / units**2
