"""Whether a model without a link would predict better with one."""

import numpy as np

from dmmi._types import Floats
from dmmi.losses import weighted_quantiles

_DEGREE = 4
_TAIL = 0.005  # the share of predictions at each end that would sway a polynomial
_CLEAR = 3.0  # standard errors


def link_gain(y: Floats, prediction: Floats, weight: Floats) -> float:
    """The share of the squared error that a bend in these held-out predictions clearly removes, or 0."""
    low, high = weighted_quantiles(prediction, weight, np.array([_TAIL, 1 - _TAIL]))
    if low == high:
        return 0.0
    root = np.sqrt(weight / weight.max())
    powers = np.polynomial.legendre.legvander(
        2 * (prediction.clip(low, high) - low) / (high - low) - 1, _DEGREE
    )
    powers *= root[:, None]
    residual = root * (y - prediction) / (high - low)
    straight, bent = (
        (residual - columns @ np.linalg.lstsq(columns, residual)[0]) ** 2
        for columns in (powers[:, :2], powers)
    )
    gains = straight - bent
    # In standard errors of itself, a gain is only half of its bend's z-score.
    is_clear = gains.sum() > _CLEAR / 2 * np.sqrt(len(y)) * gains.std()
    return float(gains.sum() / straight.sum()) if is_clear else 0.0
