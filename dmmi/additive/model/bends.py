"""What a kept term may have that the fit has shrunk away.

The likeliest variance of a weak bend is often zero. The posterior at that variance is a straight line's, and
rules out a bend that the rows do not.
"""

import numpy as np
from scipy.optimize import brentq

from dmmi._types import Floats
from dmmi.additive.prior.basis import Basis

_UNLIKELY = 1.92  # the fall in log evidence at the end of a 95% interval
_NEGLIGIBLE = 0.03  # in squared standard errors


def possible_bends(basis: Basis, ratio: float, share: Floats, information: float) -> Floats | None:
    """(bends, cells): independent errors, in units of the dispersion's root. None if the fit has them all.

    They make up the difference to the largest variance that the rows would allow, were there no bend.
    `share` is the rows' on each cell, and `information` their summed curvature.
    """
    if len(basis) == basis.n_fixed:
        return None
    functions = basis.values(np.eye(len(basis)))
    constant = np.zeros([axis.size for axis in basis.axes])
    constant[tuple(slice(axis.unseen) for axis in basis.axes)] = 1.0
    free = np.vstack([constant.ravel(), functions[: basis.n_fixed]])
    shrunk = functions[basis.n_fixed :] * np.sqrt(basis.variances[basis.n_fixed :, None])
    root = np.sqrt(share.ravel() * information)
    shrunk -= np.linalg.lstsq((free * root).T, (shrunk * root).T)[0].T @ free
    strengths, directions = np.linalg.eigh(shrunk * root**2 @ shrunk.T)
    is_informed = strengths > max(1e-9 * strengths.max(), 1e-12 * information)
    if not is_informed.any():
        return None
    strengths, directions = strengths[is_informed], directions[:, is_informed]

    def fitted(ratio: float) -> Floats:
        return ratio * strengths / (1 + ratio * strengths)

    def excess(log_ratio: float) -> float:
        ratio = np.exp(log_ratio)
        return float(np.sum(np.log1p(ratio * strengths) - fitted(ratio)) / 2 - _UNLIKELY)

    unit = -np.log(strengths.max())
    gain = np.maximum(fitted(np.exp(brentq(excess, unit - 10, unit + 10))) - fitted(ratio), 0.0)
    variances = gain + gain**2  # the posterior's own, and the move of its mode
    counts = variances > _NEGLIGIBLE
    bends = (directions * np.sqrt(variances / strengths))[:, counts].T @ shrunk
    return bends.astype(np.float32) if len(bends) else None
