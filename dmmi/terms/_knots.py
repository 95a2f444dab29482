"""Choosing knots among a feature's values."""

from collections.abc import Sequence

import numpy as np

from dmmi._types import Floats

# Keeps the knots off the round shares at which rounding would decide between two values.
_OFFSET = 0.4142135623


def tally(values: Floats, weight: Floats, also: Sequence[float] = ()) -> tuple[Floats, Floats]:
    """The distinct values and their weights. Those in `also`, such as a column's extremes, join them."""
    present = ~np.isnan(values)
    distinct, which = np.unique(np.concatenate([values[present], also]), return_inverse=True)
    return distinct, np.bincount(which[: present.sum()], weight[present], len(distinct)).astype(float)


def spread_knots(distinct: Floats, weight: Floats, count: int, by_length: float = 0.5) -> Floats:
    """About `count` of the values, evenly spaced on a scale that is part length and for the rest rank."""
    if len(distinct) <= count:
        return distinct
    length = (distinct / 2 - distinct[0] / 2) / (distinct[-1] / 2 - distinct[0] / 2)
    rank = (np.cumsum(weight) - weight / 2) / weight.sum()
    cell = np.floor((by_length * length + (1 - by_length) * rank) * (count - 1) + _OFFSET)
    chosen = np.r_[True, np.diff(cell) > 0]
    chosen[-1] = True
    return distinct[chosen]
