"""What is settled before the search begins: the features' scales and knots, and the rows of one fit."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.mmi._smooth.calibration import Shapes
from dmmi.mmi._smooth.spline import quantiles
from dmmi.runtime import Rows

LEARNED = 2
"""Among the directions +1, −1 and 0: monotone, with a sign still to be found."""

SHAPE_SMOOTHING = np.array([1.0, 0.03])
_FENCE = 3.0
_WILDEST = 1e6  # even the logarithm of a fill value, such as 1e38, would outweigh all other rows
_DECILES = np.array([0.1, 0.5, 0.9])
_DECILES_APART = 2.563  # in standard deviations of a Gaussian


@dataclass(frozen=True)
class Problem:
    """The table's description and the user's wishes."""

    features: tuple[Feature, ...]
    target: Feature
    directions: Ints
    centre: Floats
    spread: Floats
    """Robust, like `centre`; infinite for a constant feature."""
    calibrate: bool | None
    """None calibrates only the features of direction 0."""
    n_knots: int
    max_features: int
    max_steps: int
    n: float
    """How many observations the whole table counts for."""
    weight_unit: float
    """How many observations a row of weight 1 counts for."""
    seed: int

    def bends(self, column: int) -> bool:
        return bool(self.directions[column] == 0) if self.calibrate is None else self.calibrate

    def scores(self, X: Floats) -> Floats:
        """All features on their base scales, with zero where they are missing."""
        scores = _base(X, self.centre, self.spread, bool(self.calibrate))
        scores[np.isnan(scores)] = 0.0
        return scores

    def shape(self, sample: Chunk, column: int, sign: int) -> Shapes:
        """A feature's calibration before any fitting: its base scale, rising or falling."""
        feature, x = self.features[column], sample.X[:, column]
        present = ~np.isnan(x)
        knots = np.array([feature.low, feature.high if feature.sd else np.inf])
        if self.bends(column) and feature.sd:
            knots = np.union1d(knots, _knots(x[present], sample.weight[present], self.n_knots)[1:-1])
        centre, spread = self.centre[column], self.spread[column]
        base = _base(knots, centre, spread, self.bends(column)) if feature.sd else np.zeros(2)
        size, width = len(knots), self.n_knots
        base = np.r_[base, np.full(width - size, base[-1]), 0.0][None]
        is_free = self.directions[column] == 0
        shape = Shapes(
            np.array([column]),
            np.array([size]),
            np.r_[knots, np.full(width - size, knots[-1])][None],
            sign * base,
            np.array([0 if is_free else sign]),
            base,
            base,
            base,
            SHAPE_SMOOTHING[None] * (0.1 if is_free else 1.0),
        )
        _, cells, shares = (part[:, 0] for part in shape.calibrations.locate(x[:, None]))
        weight = sample.weight / sample.weight.sum()
        mass = np.bincount(cells, weight * (1 - shares), width + 1).astype(np.float64)
        mass += np.bincount(cells + 1, weight * shares, width + 1)
        mass[:size] = np.maximum(mass[:size], 1e-7)  # a sample may miss rare values
        mass[-1] = max(mass[-1], 1e-7 * (feature.missing > 0))
        overlap = np.bincount(cells, weight * shares * (1 - shares), width).astype(np.float64)
        overlap *= 1 - 1e-7  # leaves some variance where the sample holds only one value
        return replace(shape, mass=mass[None], overlap=overlap[None]).standardised()


@dataclass(frozen=True)
class Task:
    """One fit: a fold's, or with `fold=None` the final one."""

    problem: Problem
    sample: Chunk
    """Rows in this process, for knots and starting values."""
    fold: int | None
    whole: Rows[Chunk] | None = None
    """The table, where the fit is on more rows than the sample's."""
    detail: Literal["trial", "search", "final"] = "search"
    """How fine a link is worth its time."""

    @property
    def rows(self) -> Rows[Chunk]:
        return Rows.of(self.sample) if self.whole is None else self.whole

    def training_sample(self, shapes: Shapes) -> tuple[Floats, Floats, Floats]:
        """The sample's training rows: the calibrated features, y standardised, and the weights."""
        weight = self.sample.training_weight(self.fold)
        kept = weight > 0
        y = standard_response(self.sample.y[kept], self.problem.target)
        return shapes.calibrations(self.sample.X)[kept], y, self.problem.weight_unit * weight[kept]


def standard_response(y: Floats, target: Feature) -> Floats:
    return (y - target.mean) / (target.sd or 1.0)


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
    wild = np.abs(scores) > _FENCE
    far = scores[wild]
    scores[wild] = np.sign(far) * (_FENCE + np.log1p(np.minimum(np.abs(far), _WILDEST) - _FENCE))
    return scores


def _knots(x: Floats, weight: Floats, count: int) -> Floats:
    """Every distinct value if there are few. Otherwise quantiles, somewhat closer together in the tails."""
    values, group = np.unique(x, return_inverse=True)
    if len(values) <= count:
        return values
    mass = np.bincount(group, weight).astype(np.float64)
    for _ in range(3):  # a value that many rows share needs only one knot
        mass = np.minimum(mass, mass.sum() / (count - 1))
    even = np.linspace(0, 1, count)
    return quantiles(values, mass, (even + np.sin(even * np.pi / 2) ** 2) / 2)
