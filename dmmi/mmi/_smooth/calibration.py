"""Each feature's piecewise-linear map onto the scale on which it enters the indices."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.terms import Axis, Term, knot_masses

_LEAST_MASS = 1e-7  # a sample may miss rare values, or hold only one


@record("mmi.basis")
class Basis:
    """What stays fixed while a calibration is fitted. Arrays have an entry for each slot of the axis."""

    axis: Axis
    base: Floats
    """The rising map toward which the calibration is shrunk. Zero for levels."""
    mass: Floats
    """The mean of each slot's hat function over the rows."""
    overlap: Floats
    """The mean product of each hat function and the next."""

    @staticmethod
    def of(axis: Axis, base_on_knots: Floats, x: Floats, weight: Floats, has_missing: bool) -> "Basis":
        mass, overlap = knot_masses(axis.places(x)[None], np.array([axis.size]), weight / weight.sum())
        n_filled = len(axis.knots) + has_missing
        mass[:n_filled] = np.maximum(mass[:n_filled], _LEAST_MASS)
        base = np.zeros(axis.size)
        base[: len(axis.knots)] = base_on_knots
        return Basis(axis, base, mass, overlap * (1 - _LEAST_MASS))

    @property
    def n_knots(self) -> int:
        return len(self.axis.knots)

    @property
    def has_missing(self) -> bool:
        return bool(self.mass[self.axis.missing] > 0)

    @property
    def n_fitted(self) -> int:
        """How many of the first slots have a value to fit."""
        return self.n_knots + self.has_missing

    @cached_property
    def roughness(self) -> Floats:
        """Two quadratic forms in the values at the knots: how slope and curvature depart from the base's.

        Both are measured along a scale between the base and the feature's ranks, so that a skewed
        feature may bend where its rows are. Levels have one form, the sum of their squared effects.
        """
        if self.axis.discrete:
            return np.eye(self.n_fitted)[None]
        base = self.base[: self.n_knots]
        mass = self.mass[: self.n_knots]
        identity = np.eye(self.n_knots)
        ranks = np.diff(np.cumsum(mass) - mass / 2)
        gaps = 0.5 * np.diff(base) / (base[-1] - base[0]) + 0.5 * ranks / ranks.sum() + 1e-4
        slope = np.diff(identity, axis=0) / gaps[:, None]
        bend = np.diff(slope, axis=0) / np.sqrt((gaps[1:] + gaps[:-1]) / 2)[:, None]
        slope *= np.sqrt(gaps)[:, None]
        # Any multiple of the base is free of charge: the best one in slope is taken away first.
        along = slope @ base
        departure = identity - np.outer(base, along @ slope) / (along @ along)
        return np.array([form.T @ form for form in (slope @ departure, bend @ departure)])


@record("mmi.calibration")
class Calibration:
    """One feature's map while it is being fitted."""

    basis: Basis
    values: Floats
    """At each slot of the axis."""
    sign: int
    """+1 for a map that rises, −1 for one that falls, 0 for any shape."""
    smoothing: Floats
    """The weight of each of the basis's roughness penalties."""
    shrinkage: float = 0.0
    """The weight of the penalty on its squared loadings."""

    @property
    def feature(self) -> int:
        return self.basis.axis.feature

    @property
    def term(self) -> Term:
        return Term((self.basis.axis,), self.values)

    def covariance(self) -> Floats:
        """The mean product of each hat function and the map."""
        return _covariance(self.values, self.basis.mass, self.basis.overlap)

    def standardised(self, values: Floats) -> "Calibration":
        """With these values, made monotone to the last digit and given mean 0 and variance 1."""
        basis = self.basis
        values = _standardise(values, self.sign, basis.n_knots, basis.mass, basis.overlap)
        return Calibration(basis, values, self.sign, self.smoothing, self.shrinkage)

    def reversed(self) -> "Calibration":
        return replace(self, values=-self.values, sign=-self.sign)


def features_of(calibrations: tuple[Calibration, ...]) -> Ints:
    return np.array([calibration.feature for calibration in calibrations], dtype=np.int64)


@compiled
def _covariance(values: Floats, mass: Floats, overlap: Floats) -> Floats:
    product = mass * values
    for slot in range(len(values) - 1):
        flow = overlap[slot] * (values[slot + 1] - values[slot])
        product[slot] += flow
        product[slot + 1] -= flow
    return product


@compiled
def _standardise(values: Floats, sign: int, n_knots: int, mass: Floats, overlap: Floats) -> Floats:
    result = values.copy()
    n_fitted = n_knots + 1  # the slot of unseen levels stays at zero
    for knot in range(1, n_knots):
        if sign * result[knot] < sign * result[knot - 1]:
            result[knot] = result[knot - 1]
    result[:n_fitted] -= np.sum(mass * result) / np.sum(mass[:n_fitted])
    return result / np.sqrt(max(np.sum(_covariance(result, mass, overlap) * result), 1e-200))
