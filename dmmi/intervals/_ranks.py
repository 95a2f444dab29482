"""The distribution of some weighted numbers, kept as a few hundred quantiles."""

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints

_KEPT_EVENLY = 500
_KEPT_AT_AN_END = 100


@record("intervals.ranks")
class Ranks:
    values: Floats
    """Ascending."""
    shares: Floats
    """The chance that a new number is below each: k / (n + 1) for the k-th, under equal weights."""

    @staticmethod
    def of(values: Floats, weight: Floats) -> "Ranks":
        order = np.argsort(values)
        typical = typical_weight(weight)
        shares = (np.cumsum(weight[order]) + (typical - weight[order]) / 2) / (weight.sum() + typical)
        kept = np.union1d(thinned(shares), np.arange(len(shares))[:_KEPT_AT_AN_END])
        return Ranks(values[order][kept], shares[kept])

    def below(self, values: Floats) -> Floats:
        """The share below each value. It differs from `up_to` where numbers were tied."""
        return np.interp(-values, -self.values[::-1], self.shares[::-1])

    def up_to(self, values: Floats) -> Floats:
        return np.interp(values, self.values, self.shares)

    def quantile(self, shares: Floats) -> Floats:
        return np.interp(shares, self.shares, self.values)


def typical_weight(weight: Floats) -> float:
    """The weight to expect of a new row, if rows are drawn in proportion to their weights."""
    return float(weight @ weight / weight.sum())


def thinned(shares: Floats) -> Ints:
    """Which of these ascending shares to keep: some evenly spaced, and the largest."""
    spaced = np.searchsorted(shares, np.linspace(0, 1, _KEPT_EVENLY + 1) - 1e-12)
    return np.union1d(spaced[spaced < len(shares)], np.arange(len(shares))[-_KEPT_AT_AN_END:])
