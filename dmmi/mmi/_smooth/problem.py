"""What is settled before the search begins: the features' scales and knots, and the rows of one fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.losses import weighted_quantiles
from dmmi.mmi._smooth.calibration import Basis, Calibration
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.response import Response
from dmmi.mmi._smooth.tuning import TUNING, Detail
from dmmi.runtime import Rows
from dmmi.terms import Axis, tally

_WILDEST = 1e6  # even the logarithm of a fill value, such as 1e38, would outweigh all other rows


@dataclass(frozen=True)
class Problem:
    """The table's description and the user's wishes."""

    features: tuple[Feature, ...]
    response: Response
    directions: Directions
    centre: Floats
    spread: Floats
    """Robust, like `centre`; infinite for a constant feature and for levels."""
    collinear: Ints
    """The features that others nearly determine."""
    bends_monotone: bool
    """Whether monotone features have fitted calibrations. Otherwise they enter in a straight line."""
    bends_free: bool
    """The same for free features."""
    n_knots: int
    max_features: int
    max_steps: int
    n: float
    """How many observations the whole table counts for."""
    seed: int

    @cached_property
    def has_levels(self) -> Bools:
        """Which features are unordered."""
        return np.array([feature.kind == "levels" for feature in self.features])

    @cached_property
    def is_identifier(self) -> Bools:
        """Which features have a level for nearly every observation. With gaps, those may tell something."""
        n_levels = np.array([0 if feature.missing else len(feature.levels) for feature in self.features])
        return self.has_levels & (n_levels > TUNING.identifier_share * self.n)

    @cached_property
    def bends(self) -> Bools:
        return self.has_levels | np.where(self.directions.is_free, self.bends_free, self.bends_monotone)

    def base_values(self, X: Floats) -> Floats:
        """All features on their base scales, with zero where they are missing."""
        values = _base(X, self.centre, self.spread, self.bends_monotone)
        values[np.isnan(values)] = 0.0
        return values

    def calibration(self, sample: Chunk, column: int, sign: int) -> Calibration:
        """A feature's calibration before any fitting: its base scale, rising or falling."""
        feature = self.features[column]
        x = sample.X[:, column]
        bends = self.bends[column]
        smoothing = np.array(TUNING.calibration_smoothing)
        if self.has_levels[column]:
            knots = _commonest_levels(x, sample.weight, len(feature.levels))
            smoothing = np.ones(1)
        else:
            inner = _knots(x, sample.weight, self.n_knots)[1:-1] if bends else np.empty(0)
            knots = np.union1d([feature.low, feature.high], inner)
        axis = Axis(int(column), knots, discrete=bool(self.has_levels[column]))
        base = _base(knots, self.centre[column], self.spread[column], bends)
        basis = Basis.of(axis, base, x, sample.weight, feature.missing > 0)
        unfitted = Calibration(basis, basis.base, int(sign), smoothing)
        if self.directions.is_free[column]:
            unfitted = Calibration(basis, basis.base, 0, smoothing * TUNING.free_smoothing)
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

    def changed(self, change: Callable[[Chunk], Chunk]) -> "Task":
        """The same fit on rows with another y or other weights."""
        # The table's are made again in each pass, since Dask would count kept ones as a second copy.
        whole = None if self.whole is None else self.whole.lazily(change)
        return replace(self, sample=change(self.sample), whole=whole)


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


def _commonest_levels(codes: Floats, weight: Floats, n_levels: int) -> Floats:
    levels, mass = tally(codes, weight, also=range(n_levels))
    return np.sort(levels[np.argsort(-mass, kind="stable")[: TUNING.max_levels]])


def _knots(x: Floats, weight: Floats, count: int) -> Floats:
    """Every distinct value if there are few. Otherwise quantiles, somewhat closer together in the tails."""
    values, mass = tally(x, weight)
    if len(values) <= count:
        return values
    for _ in range(3):  # a value that many rows share needs only one knot
        mass = np.minimum(mass, mass.sum() / (count - 1))
    even = np.linspace(0, 1, count)
    return weighted_quantiles(values, mass, (even + np.sin(even * np.pi / 2) ** 2) / 2)
