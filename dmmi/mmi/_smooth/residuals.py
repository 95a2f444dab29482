"""Score tests: what each feature alone could explain of a model's residuals, from one pass over the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, ndtri_exp

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.losses import Loss, Spline
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.response import Misfit
from dmmi.mmi._smooth.state import State

_CURVE_BINS = 10
_TILE_CELLS = 1 << 18


class Bins:
    """Where each feature's bins lie among all: first the one for a missing value, then those for its values.

    A level has a bin of its own, and a free curve has ten. Any other feature has one for all its values.
    """

    def __init__(self, problem: Problem) -> None:
        self._has_levels = problem.has_levels
        self._is_curve = problem.bends & problem.directions.is_free & ~self._has_levels
        n_levels = [max(len(feature.levels), 1) for feature in problem.features]
        sizes = 1 + np.where(self._has_levels, n_levels, np.where(self._is_curve, _CURVE_BINS, 1))
        self.missing = np.cumsum(sizes) - sizes
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        has_missing = np.array([feature.missing > 0 for feature in problem.features])
        self.tested = np.flatnonzero(self._has_levels | self._is_curve | has_missing)

    def of(self, features: Ints | int, X: Floats, base_values: Floats) -> Ints:
        """The bins of some features' values. A curve's are even within two robust standard deviations."""
        along = np.clip((base_values + 2) * _CURVE_BINS / 4 + 1e-6, 0, _CURVE_BINS - 1)
        within = np.where(self._has_levels[features], X, along * self._is_curve[features])
        return self.missing[features] + np.where(np.isnan(X), 0, 1 + within).astype(np.int64)


@dataclass(frozen=True)
class Scores:
    lines: Floats
    """(indices, features): the z of the feature on its base scale, with its sign."""
    bends: Floats
    """The z that is as unlikely as the differences among the feature's bins."""
    optimism: Floats
    """By how much z² overstates `bends` when the bins' own shape is tested as if it were given."""
    bins: Bins
    effects: Floats
    """By bin: its mean residual, shrunk where it has few rows."""
    n: float

    def allowed(self, directions: Directions) -> Floats:
        """Each feature's best z in a direction that it may take."""
        lines = np.where(directions.is_given, directions.signs * self.lines, np.abs(self.lines))
        return np.maximum(lines.max(axis=0), self.bends)


def score_features(task: Task, state: State | None) -> Scores:
    """Scores against the residuals of `state`, or of the constant model."""
    problem = task.problem
    bins = Bins(task.problem)
    formula, loss = (None, problem.response.loss) if state is None else (state.formula, state.loss)
    totals, (mass, pull), (with_residual, first, second), (count, total) = task.rows.sum(
        _sums, problem, bins, formula, loss
    )
    misfit = Misfit(*totals)
    dispersion = problem.response.dispersion(misfit) if state is None else state.dispersion

    mean = first / np.maximum(mass, 1e-300)
    spread = second - first * mean
    lines = (with_residual - mean * pull) / np.sqrt(
        dispersion * np.where(spread > 1e-9 * second, spread, np.inf)
    )

    def by_feature(values: Floats) -> Floats:
        return np.add.reduceat(values, bins.missing)

    total = total - count * (by_feature(total) / np.maximum(by_feature(count), 1e-300))[bins.owners]
    # One more average row in each bin keeps a bin of one rare event from passing for strong evidence.
    effects = total / np.maximum(count + count.sum() / max(len(bins.tested), 1) / misfit.n, 1e-300)
    chi2 = by_feature(effects * total) / dispersion
    tail = gammaincc(np.maximum(by_feature(1.0 * (count > 0)) - 1, 1) / 2, chi2 / 2)
    bends = np.where(tail > 1e-200, -ndtri_exp(np.log(np.maximum(tail, 1e-200) / 2)), np.sqrt(chi2))
    bends[problem.is_identifier] = 0.0  # its levels' effects would be the residuals themselves
    return Scores(lines, bends, chi2 - bends**2, bins, effects, misfit.n)


def _sums(
    chunk: Chunk, problem: Problem, bins: Bins, formula: Formula | None, loss: Loss
) -> tuple[Floats, Floats, Floats, Floats]:
    """Sums over all rows, by index, by index and feature, and by bin.

    A row's *mass* is the objective's curvature along an index, and its *pull* is the downhill slope.
    """
    d = len(problem.features)
    k = 1 if formula is None else len(formula.loadings)
    totals = np.zeros(len(Misfit._fields))
    by_index = np.zeros((2, k, 1))
    by_feature = np.zeros((3, k, d))
    by_bin = np.zeros((2, len(bins.owners)))
    step = max(16, _TILE_CELLS // d)
    for first in range(0, len(chunk.y), step):
        rows = chunk.take(slice(first, first + step))
        weight = rows.weight
        outcomes = problem.response.outcomes(rows)
        fitted, slopes = np.zeros(len(weight)), np.ones((len(weight), 1))
        if formula is not None and isinstance(formula.link, Spline):
            fitted, slopes = formula.link.with_gradient(formula.indices(rows.X))
        gradient, curvature = loss.derivatives(outcomes.y, fitted + outcomes.offset)
        mass, pull = slopes.T**2 * (weight * curvature), slopes.T * (-weight * gradient)
        values = problem.base_values(rows.X)
        totals += problem.response.misfit(loss, outcomes, weight, fitted)
        by_index += mass.sum(axis=1, keepdims=True), pull.sum(axis=1, keepdims=True)
        by_feature += pull @ values, mass @ values, mass @ values**2
        cells = bins.of(bins.tested, rows.X[:, bins.tested], values[:, bins.tested]).ravel()
        amounts = weight * curvature * slopes.sum(axis=1) ** 2, pull.sum(axis=0)
        for sums, amount in zip(by_bin, amounts, strict=True):
            sums += np.bincount(cells, amount.repeat(len(bins.tested)), len(sums))
    return totals, by_index, by_feature, by_bin
