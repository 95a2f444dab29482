"""Nested intervals for each row, which widen with a score. The last of `columns` is the prediction."""

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._distributions import Distribution, Quantile
from dmmi.intervals._noise import Noise


@record("intervals.symmetric")
class Symmetric:
    """The prediction ± score · scale(x)."""

    noise: Noise

    def bounds(self, columns: Floats, score: float) -> tuple[Floats, Floats]:
        prediction = columns[:, -1]
        half_width = score * self.noise.scale(columns)
        return prediction - half_width, prediction + half_width

    def quantiles(self, columns: Floats, shares: Floats, scores: Floats) -> Floats:
        """(rows, shares). `scores` are those of the intervals that end at these shares."""
        return columns[:, -1:] + np.outer(self.noise.scale(columns), np.sign(shares - 0.5) * scores)


@record("intervals.central")
class Central:
    """The middle of each row's distribution, which holds at least the share `score` of it.

    Each tail has half of the rest. Where a value such as 0 is too likely to be left out, the other tail
    takes what that one cannot use. This is Blaker's construction, which keeps the intervals nested.
    """

    distribution: Distribution

    def bounds(self, columns: Floats, score: float) -> tuple[Floats, Floats]:
        quantile = self.distribution.given(columns)
        misses = (1 - score) * (1 - 1e-9)  # so that rounding leaves no row of this very score outside
        half = np.full(len(columns), misses / 2)
        low, high = quantile(half), quantile(1 - half)
        lower_tail = np.minimum(misses - (1 - high.up_to), 1 - high.below)
        upper_tail = np.minimum(misses - low.below, low.up_to)
        return quantile(lower_tail.clip(half, 0.5)).value, quantile(1 - upper_tail.clip(half, 0.5)).value

    def quantiles(self, columns: Floats, shares: Floats, scores: Floats) -> Floats:
        quantile = self.distribution.given(columns)
        return np.column_stack([quantile(np.full(len(columns), share)).value for share in shares])

    def scores(self, columns: Floats, y: Quantile) -> Floats:
        """The least score at which each row's interval holds its y."""
        is_low = y.up_to <= 1 - y.below
        tail = np.minimum(y.up_to, 1 - y.below)
        opposite = self.distribution.given(columns)(np.where(is_low, 1 - tail, tail))
        return np.maximum(1 - tail - np.where(is_low, 1 - opposite.up_to, opposite.below), 0.0)
