"""Score tests: what each feature alone could explain of a model's residuals, from one pass over the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc, ndtri_exp

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.spline import Spline
from dmmi.mmi._smooth.state import State

_BINS = 10
MISSING_BIN = _BINS
_TILE_CELLS = 1 << 18


@dataclass(frozen=True)
class Scores:
    """Statistics on the scale of z."""

    lines: Floats
    """(indices, features): of the feature on its base scale, with its sign."""
    bends: Floats
    """Of its missing values and, for a free feature, of any shape."""
    bins: Floats
    """(features, bins): that shape, as the mean residual in each of `bin_of`'s bins and in `MISSING_BIN`."""
    n: float

    def allowed(self, directions: Directions) -> Floats:
        """Each feature's best statistic in a direction that it may take."""
        lines = np.where(directions.is_given, directions.signs * self.lines, np.abs(self.lines))
        return np.maximum(lines.max(axis=0), self.bends)


def bin_of(base_values: Floats) -> Ints:
    """Even bins within two robust standard deviations of the median."""
    return np.clip((base_values + 2) * _BINS / 4 + 1e-6, 0, _BINS - 1).astype(np.int64)


def score_features(task: Task, state: State | None) -> Scores:
    """Scores against the residuals of `state`, or of the mean."""
    sums = task.rows.sum(_sums, task.problem, None if state is None else state.formula)
    (n, residual, squares), (mass, pull), (with_residual, first, second), (count, total) = sums
    dispersion = max(squares / n - (residual / n) ** 2, 1e-12) if state is None else state.dispersion

    mean = first / np.maximum(mass, 1e-300)
    spread = second - first * mean
    lines = (with_residual - mean * pull) / np.sqrt(
        dispersion * np.where(spread > 1e-9 * second, spread, np.inf)
    )

    total = total - count * (total.sum(axis=1) / np.maximum(count.sum(axis=1), 1e-300))[:, None]
    bins = total / np.maximum(count, 1e-300)
    chi2, freedom = (bins * total).sum(axis=1) / dispersion, np.maximum((count > 0).sum(axis=1) - 1, 1)
    tail = gammaincc(freedom / 2, chi2 / 2)
    bends = np.where(tail > 1e-200, -ndtri_exp(np.log(np.maximum(tail, 1e-200) / 2)), np.sqrt(chi2))
    return Scores(lines, bends, bins, n)


def _sums(chunk: Chunk, problem: Problem, formula: Formula | None) -> tuple[Floats, Floats, Floats, Floats]:
    """Sums over all rows, by index, by index and feature, and by feature and bin.

    A row's *mass* is the objective's curvature along an index, and its *pull* is the slope.
    """
    d, k = len(problem.features), 1 if formula is None else len(formula.loadings)
    has_bins = problem.bends & problem.directions.is_free
    binned = np.flatnonzero(has_bins | [feature.missing > 0 for feature in problem.features])
    totals, by_index, by_feature = np.zeros(3), np.zeros((2, k, 1)), np.zeros((3, k, d))
    by_bin, step = np.zeros((2, d * (_BINS + 1))), max(16, _TILE_CELLS // d)
    for first in range(0, len(chunk.y), step):
        rows = slice(first, first + step)
        X, weight = chunk.X[rows], problem.weight_unit * chunk.weight[rows]
        fitted, gradient = np.zeros(len(X)), np.ones((len(X), 1))
        if formula is not None and isinstance(formula.link, Spline):
            fitted, gradient = formula.link.with_gradient(formula.indices(X))
        residual, values = problem.target.standardise(chunk.y[rows]) - fitted, problem.base_values(X)
        mass, pull = gradient.T**2 * weight, gradient.T * (weight * residual)
        totals += weight.sum(), weight @ residual, weight @ residual**2
        by_index += mass.sum(axis=1, keepdims=True), pull.sum(axis=1, keepdims=True)
        by_feature += pull @ values, mass @ values, mass @ values**2
        bins = np.where(np.isnan(X[:, binned]), MISSING_BIN, bin_of(values[:, binned]) * has_bins[binned])
        cells = (bins + binned * (_BINS + 1)).ravel()
        for sums, amount in zip(by_bin, (weight * gradient.sum(axis=1) ** 2, pull.sum(axis=0)), strict=True):
            sums += np.bincount(cells, amount.repeat(len(binned)), len(sums))
    return totals, by_index, by_feature, by_bin.reshape(2, d, -1)
