"""What is settled before the search begins: the features' scales and knots, and the rows of one fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.data.table import Chunk, Feature
from dmmi.mmi._smooth.calibration import Basis, Calibration
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.spline import quantiles
from dmmi.mmi._smooth.tuning import TUNING, Detail
from dmmi.runtime import Rows
from dmmi.terms import Axis, tally

_WILDEST = 1e6  # even the logarithm of a fill value, such as 1e38, would outweigh all other rows
_DECILES = np.array([0.1, 0.5, 0.9])
_DECILES_APART = 2.563  # in standard deviations of a Gaussian


@dataclass(frozen=True)
class Problem:
    """The table's description and the user's wishes."""

    features: tuple[Feature, ...]
    target: Feature
    directions: Directions
    centre: Floats
    spread: Floats
    """Robust, like `centre`; infinite for a constant feature."""
    bends_monotone: bool
    """Whether monotone features have fitted calibrations. Otherwise they enter in a straight line."""
    bends_free: bool
    """The same for free features."""
    n_knots: int
    max_features: int
    max_steps: int
    n: float
    """How many observations the whole table counts for."""
    weight_unit: float
    """How many observations a row of weight 1 counts for."""
    seed: int

    @cached_property
    def bends(self) -> Bools:
        return np.where(self.directions.is_free, self.bends_free, self.bends_monotone)

    def base_values(self, X: Floats) -> Floats:
        """All features on their base scales, with zero where they are missing."""
        values = _base(X, self.centre, self.spread, self.bends_monotone)
        values[np.isnan(values)] = 0.0
        return values

    def calibration(self, sample: Chunk, column: int, sign: int) -> Calibration:
        """A feature's calibration before any fitting: its base scale, rising or falling."""
        feature, x, bends = self.features[column], sample.X[:, column], self.bends[column]
        knots = np.array([feature.low, feature.high if feature.sd else np.inf])
        if bends and feature.sd:
            knots = np.union1d(knots, _knots(x, sample.weight, self.n_knots)[1:-1])
        base = _base(knots, self.centre[column], self.spread[column], bends) if feature.sd else np.zeros(2)
        basis = Basis.of(Axis(int(column), knots), base, x, sample.weight, feature.missing > 0)
        smoothing = np.array(TUNING.calibration_smoothing)
        if self.directions.is_free[column]:
            unfitted = Calibration(basis, basis.base, 0, smoothing * TUNING.free_smoothing)
        else:
            unfitted = Calibration(basis, basis.base, int(sign), smoothing)
        return unfitted.standardised(sign * basis.base)


@dataclass(frozen=True)
class Task:
    """One fit: a fold's, or with `fold=None` the one on all rows."""

    problem: Problem
    sample: Chunk
    """Rows in this process, for knots and starting values."""
    fold: int | None
    whole: Rows[Chunk] | None = None
    """The table, where the fit is on more rows than the sample's. Such a fit has no fold."""
    detail: Detail = "search"

    @cached_property
    def training(self) -> Chunk:
        """The sample without the rows that the fold leaves out."""
        return self.sample if self.fold is None else self.sample.take(self.sample.train[self.fold])

    @property
    def rows(self) -> Rows[Chunk]:
        """All the rows that are fitted."""
        return Rows.of(self.training) if self.whole is None else self.whole


def robust_scales(sample: Chunk, features: tuple[Feature, ...]) -> tuple[Floats, Floats]:
    """Each feature's median, and a spread that a few wild values do not move."""
    centre = np.array([feature.mean if feature.sd else 0.0 for feature in features])
    spread = np.array([feature.sd or np.inf for feature in features])
    for column in np.flatnonzero(np.isfinite(spread)):
        x = np.ascontiguousarray(sample.X[:, column])
        present = ~np.isnan(x)
        if present.any():
            low, centre[column], high = quantiles(x[present], sample.weight[present], _DECILES)
            spread[column] = (high - low) / _DECILES_APART or spread[column]
    return centre, spread


def _base(X: Floats, centre: Floats, spread: Floats, tame: bool) -> Floats:
    """Robust scores. Tamed ones grow only as their logarithm beyond the fence, and in the end not at all."""
    with np.errstate(over="ignore"):
        scores = (X - centre) / spread
    if not tame:
        return np.clip(scores, -1e100, 1e100, out=scores)  # so that squares are finite
    wild = np.abs(scores) > TUNING.fence
    far = scores[wild]
    scores[wild] = np.sign(far) * (TUNING.fence + np.log1p(np.minimum(np.abs(far), _WILDEST) - TUNING.fence))
    return scores


def _knots(x: Floats, weight: Floats, count: int) -> Floats:
    """Every distinct value if there are few. Otherwise quantiles, somewhat closer together in the tails."""
    values, mass = tally(x, weight)
    if len(values) <= count:
        return values
    for _ in range(3):  # a value that many rows share needs only one knot
        mass = np.minimum(mass, mass.sum() / (count - 1))
    even = np.linspace(0, 1, count)
    return quantiles(values, mass, (even + np.sin(even * np.pi / 2) ** 2) / 2)
