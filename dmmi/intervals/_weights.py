"""How much each residual counts towards an interval."""

import numpy as np
from scipy.optimize import brentq

from dmmi._types import Floats, Ints

_ENOUGH_ROWS = 100  # with so many, a 90% interval's coverage is known to about 3 points
_MOST_COUNTED = 20_000


def tempered(weight: Floats) -> Floats:
    """The weights, to the highest power up to 1 at which a few heavy rows do not decide a quantile."""
    weight = weight / weight.max()
    least = min(_ENOUGH_ROWS, len(weight) / 2)

    def spare_rows(power: float) -> float:
        return float(np.sum(weight**power) ** 2 / np.sum(weight ** (2 * power)) - least)

    return weight if spare_rows(1.0) >= 0 else weight ** brentq(spare_rows, 0.0, 1.0)


def counted_rows(counts: Floats) -> Ints:
    """Each row's index as often as it is counted, or in that proportion if those would be too many."""
    ends = np.cumsum(counts)
    size = max(len(counts), min(round(ends[-1]), _MOST_COUNTED))
    return np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))
