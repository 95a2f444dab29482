"""The distribution of a y that is a whole number: a negative binomial, corrected by the rows' ranks."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, betaln

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._distributions import Observed, Quantile
from dmmi.intervals._ranks import Ranks

_MEANS = (1e-100, 1e15)  # past the last, floats are too far apart to count with
_LOG_EXCESS = (-16.0, 16.0)
_LEAST_TAIL = 1e-12


class _NegativeBinomial:
    """Each row's, with the variance mean · (1 + excess[0] + excess[1] · mean)."""

    def __init__(self, mean: Floats, excess: Floats) -> None:
        self.mean = mean.clip(*_MEANS)
        self.odds = excess[0] + excess[1] * self.mean
        self.shape = self.mean / self.odds

    def log_chance(self, count: Floats) -> Floats:
        ways = -betaln(self.shape, count + 1) - np.log(self.shape + count)
        return ways - self.shape * np.log1p(self.odds) - count * np.log1p(1 / self.odds)

    def up_to(self, count: Floats, rows: np.ndarray | slice = slice(None)) -> Floats:
        return np.where(
            count < 0, 0.0, betainc(self.shape[rows], count.clip(0) + 1, 1 / (1 + self.odds[rows]))
        )

    def quantile(self, shares: Floats) -> Floats:
        """By bisection between the limits of Cantelli's inequality."""
        shares = shares.clip(_LEAST_TAIL, 1 - _LEAST_TAIL)
        sd = np.sqrt(self.mean * (1 + self.odds))
        reach = np.sqrt(shares / (1 - shares))
        too_low = np.maximum(np.floor(self.mean - sd / reach), 0) - 1
        enough = np.ceil(self.mean + sd * reach)
        while len(rows := np.flatnonzero(enough - too_low > np.maximum(np.spacing(enough), 1))):
            middle = np.floor((too_low[rows] + enough[rows]) / 2)
            reaches = self.up_to(middle, rows) >= shares[rows]
            enough[rows[reaches]] = middle[reaches]
            too_low[rows[~reaches]] = middle[~reaches]
        return enough


@record("intervals.counts")
class Counts:
    excess: Floats
    """The negative binomial's variance is mean · (1 + excess[0] + excess[1] · mean)."""
    ranks: Ranks
    """Of the rows' places in their negative binomials, from 0 to 1. If those are right, these are uniform."""

    def given(self, columns: Floats) -> Callable[[Floats], Quantile]:
        return partial(self._quantile, _NegativeBinomial(columns[:, -1], self.excess))

    def _quantile(self, working: _NegativeBinomial, shares: Floats) -> Quantile:
        return self.locate(working, working.quantile(self.ranks.quantile(shares)))

    def locate(self, working: _NegativeBinomial, count: Floats) -> Quantile:
        return Quantile(
            count, self.ranks.below(working.up_to(count - 1)), self.ranks.up_to(working.up_to(count))
        )


def fit_counts(rows: Observed) -> tuple[Counts, Quantile]:
    """The distribution, and where the rows' own y lie in it."""
    excess = _fit_excess(rows)
    working = _NegativeBinomial(rows.prediction, excess)
    # A count holds a range of places. One drawn from that range is uniform if the distribution is right.
    places = np.random.default_rng(0).random(len(rows.y))
    places = (1 - places) * working.up_to(rows.y - 1) + places * working.up_to(rows.y)
    ranks = Ranks.of(places, rows.weight)
    counts = Counts(excess, Ranks(np.r_[0.0, ranks.values, 1.0], np.r_[0.0, ranks.shares, 1.0]))
    return counts, counts.locate(working, rows.y)


def _fit_excess(rows: Observed) -> Floats:
    """Maximum likelihood. The search is in units in which both parts are alike at a typical mean."""
    units = np.array([1.0, 1 / rows.prediction.mean()])
    share = rows.weight / rows.weight.sum()

    def objective(log_excess: Floats) -> float:
        return -share @ _NegativeBinomial(rows.prediction, units * np.exp(log_excess)).log_chance(rows.y)

    # Near the Poisson limit the likelihood has too few digits for small steps, and needs no more.
    options = {"eps": 1e-3, "ftol": 1e-6}
    best = minimize(objective, np.zeros(2), method="L-BFGS-B", bounds=[_LOG_EXCESS] * 2, options=options)
    return units * np.exp(best.x)
