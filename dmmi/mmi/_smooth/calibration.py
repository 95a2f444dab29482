"""Each feature's piecewise-linear map onto the scale on which it enters the indices."""

from dataclasses import fields, replace

import numpy as np

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Floats, Ints


@record("mmi.smooth.calibrations")
class Calibrations:
    """One row a used feature, padded to one width. Each map holds its edge values outside its knots."""

    columns: Ints
    sizes: Ints
    """How many knots each has: at least two."""
    knots: Floats
    """(features, width), rising, in the user's units."""
    values: Floats
    """(features, width + 1): the map at each knot, and in the last column at a missing value."""

    def __call__(self, X: Floats) -> Floats:
        return self.locate(X[:, self.columns])[0]

    def locate(self, used: Floats) -> tuple[Floats, Ints, Floats]:
        """For each cell of the used columns: its mapped value, the knot below, and the way to the next."""
        used, knots, values = (np.require(a, np.float64, ["C", "W"]) for a in (used, self.knots, self.values))
        return _locate(used, np.array(self.sizes, dtype=np.int64), knots, values)

    def take(self, features: Ints) -> "Calibrations":
        return Calibrations(*(getattr(self, field.name)[features] for field in fields(self)))


@record("mmi.smooth.shapes")
class Shapes:
    """Calibrations while they are being fitted, with what their constraints and penalties need."""

    columns: Ints
    sizes: Ints
    knots: Floats
    values: Floats
    signs: Ints
    """+1 for a map that rises, −1 for one that falls, 0 for any shape."""
    base: Floats
    """Like `values`: the rising map toward which each is shrunk."""
    mass: Floats
    """Like `values`: the mean of each hat function over the rows."""
    overlap: Floats
    """(features, width): the mean product of each hat function and the next."""
    smoothing: Floats
    """(features, 2): the weights of the penalties on slope and on curvature."""

    @property
    def calibrations(self) -> Calibrations:
        return Calibrations(self.columns, self.sizes, self.knots, self.values)

    def take(self, features: Ints) -> "Shapes":
        return Shapes(*(getattr(self, field.name)[features] for field in fields(self)))

    def join(self, *others: "Shapes") -> "Shapes":
        parts = (self, *others)
        return Shapes(*(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(self)))

    def covariance(self) -> Floats:
        """Like `values`: the mean product of each hat function and its feature's map."""
        flow = self.overlap * np.diff(self.values, axis=1)
        product = self.mass * self.values
        product[:, :-1] += flow
        product[:, 1:] -= flow
        return product

    def standardised(self) -> "Shapes":
        """Monotone to the last digit, with mean 0 and variance 1."""
        values, signs = self.values.copy(), self.signs[:, None]
        ordered = signs * np.maximum.accumulate(signs * values[:, :-1], axis=1)
        values[:, :-1] = np.where(signs == 0, values[:, :-1], ordered)
        centred = replace(self, values=values - (self.mass * values).sum(axis=1, keepdims=True))
        variance = (centred.covariance() * centred.values).sum(axis=1, keepdims=True)
        return replace(self, values=centred.values / np.sqrt(np.maximum(variance, 1e-200)))

    def roughness(self, feature: int) -> Floats:
        """Two quadratic forms in the values at the knots: how slope and curvature depart from the base's.

        Both are measured along a scale between the base and the feature's ranks, so that a skewed
        feature may bend where its rows are.
        """
        size = self.sizes[feature]
        base, mass = self.base[feature, :size], self.mass[feature, :size]
        ranks = np.diff(np.cumsum(mass) - mass / 2)
        gaps = 0.5 * np.diff(base) / (base[-1] - base[0]) + 0.5 * ranks / ranks.sum() + 1e-4
        slope = np.diff(np.eye(size), axis=0) / gaps[:, None]
        bend = np.diff(slope, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None]
        slope *= np.sqrt(gaps)[:, None]
        # Any multiple of the base is free of charge: the best one in slope is taken away first.
        along = slope @ base
        departure = np.eye(size) - np.outer(base, along @ slope) / (along @ along)
        return np.array([form.T @ form for form in (slope @ departure, bend @ departure)])


@compiled
def _locate(used: Floats, sizes: Ints, knots: Floats, values: Floats) -> tuple[Floats, Ints, Floats]:
    mapped, shares = np.empty(used.shape), np.empty(used.shape)
    cells = np.empty(used.shape, np.int64)
    for row in range(used.shape[0]):
        for j in range(used.shape[1]):
            x = used[row, j]
            if np.isnan(x):  # all the way from the last column of knots to the missing value's
                cell, share = knots.shape[1] - 1, 1.0
            else:
                cell, left = 0, sizes[j] - 1
                while left > 1:
                    half = left >> 1
                    cell += half * (x >= knots[j, cell + half])
                    left -= half
                share = min(max((x - knots[j, cell]) / (knots[j, cell + 1] - knots[j, cell]), 0.0), 1.0)
            cells[row, j], shares[row, j] = cell, share
            # Rounding must not carry a value past the next knot's.
            here, there = values[j, cell], values[j, cell + 1]
            mapped[row, j] = min(max(here + share * (there - here), min(here, there)), max(here, there))
    return mapped, cells, shares
