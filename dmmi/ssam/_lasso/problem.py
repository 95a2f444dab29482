"""One fold's lasso, and the three sums over its rows that the solvers ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmmi._types import Floats
from dmmi.runtime import Rows
from dmmi.ssam._lasso.basis import (
    Basis,
    BasisChunk,
    ColumnFunctions,
    ColumnGroup,
    Columns,
    Violators,
    row_tiles,
)
from dmmi.ssam._lasso.placement import RowValues, SplitByBlocks, SplitByRows

_TILE_CELLS = 1 << 17


@dataclass(frozen=True)
class FoldWeights:
    """Weights that sum to 1 over a fold's training rows, and over its held-out rows if it has any."""

    fold: int | None
    training_total: float
    held_out_total: float

    def training(self, chunk: BasisChunk) -> Floats:
        return chunk.training_weight(self.fold) / self.training_total

    def held_out(self, chunk: BasisChunk) -> Floats:
        return chunk.held_out_weight(self.fold) / (self.held_out_total or 1.0)


@dataclass(frozen=True)
class Residual:
    """Means of r = y − fit: over the training rows, unless they say otherwise."""

    square: float
    times_fit: float
    mean: float
    held_out_square: float
    held_out_mean: float
    message: Floats
    """What the groups of columns need to compute Kᵀr."""


def _totals(chunk: BasisChunk, fold: int | None) -> Floats:
    weight = chunk.training_weight(fold)
    return np.array([weight.sum(), chunk.held_out_weight(fold).sum(), weight @ chunk.y])


def _sparse_fit(weighted_sum: Callable[[Floats], Floats], intercept: float, chunk: BasisChunk) -> Floats:
    return weighted_sum(chunk.coordinates) + intercept


def _measure_residual(weights: FoldWeights, fitted: RowValues, chunk: BasisChunk) -> tuple[Floats, Floats]:
    fit = fitted(chunk)
    r = chunk.y - fit
    v = weights.training(chunk) * r
    held_out = weights.held_out(chunk) * r
    return np.array([v @ r, v @ fit, v.sum(), held_out @ r, held_out.sum()]), v


def _violators(group: ColumnGroup, message: Floats, threshold: float, limit: int) -> Violators:
    return group.violators(message, threshold, limit)


def _products(
    chunk: BasisChunk, weights: FoldWeights, columns: ColumnFunctions, shift: Floats
) -> tuple[Floats, Floats, Floats]:
    """Of the last columns, less their `shift`: the products with all columns, with y and with 1."""
    weight = weights.training(chunk)
    new = len(shift)
    gram, with_y, mean = np.zeros((new, len(columns))), np.zeros(new), np.zeros(new)
    step = min(len(weight), max(256, _TILE_CELLS // len(columns)))
    room = np.empty((new, step))
    product = np.empty_like(gram)
    for rows, values in row_tiles(columns, chunk.coordinates, np.empty(len(columns) * step)):
        weighted = np.subtract(values[-new:], shift[:, None], out=room[:, : values.shape[1]])
        weighted *= weight[rows]
        gram += np.matmul(weighted, values.T, out=product)
        with_y += weighted @ chunk.y[rows]
        mean += weighted.sum(axis=1)
    return gram, with_y, mean


class Problem:
    """The least squares of y on K's columns over a fold's training rows, or with `fold=None` all rows."""

    def __init__(self, rows: Rows[BasisChunk], basis: Basis, fold: int | None, fit_intercept: bool) -> None:
        self.basis = basis
        self.fit_intercept = fit_intercept
        self.runtime = rows.runtime
        self.placement = (SplitByBlocks if len(rows) == 1 else SplitByRows)(rows, basis, fold)
        training, held_out, y_total = self.placement.rows.sum(_totals, fold)
        self.weights = FoldWeights(fold, float(training), float(held_out))
        self.mean_y = float(y_total / training) if fit_intercept else 0.0

    def fitted(self, columns: Columns, coef: Floats, intercept: float) -> RowValues:
        return partial(_sparse_fit, self.basis.weighted_sum(columns, coef), intercept)

    def residual(self, fitted: RowValues) -> Residual:
        means, message = self.placement.message(partial(_measure_residual, self.weights, fitted))
        return Residual(*means, message=message)  # type: ignore[misc]

    def violators(self, residual: Residual, threshold: float, limit: int) -> Violators:
        """One pass over all columns."""
        return self.placement.groups.reduce(_violators, Violators.merge, residual.message, threshold, limit)

    def moments(self, columns: Columns, old_mean: Floats) -> tuple[Floats, Floats, Floats]:
        """Of the columns after those whose means are given: their Gram rows, products with y, and means.

        With an intercept the products are centred. Without one, the means count as zero.
        """
        functions = self.basis.functions(columns)
        shift = functions.typical[len(old_mean) :] * self.fit_intercept
        gram, with_y, offset = self.placement.rows.sum(_products, self.weights, functions, shift)
        if not self.fit_intercept:
            return gram, with_y, np.zeros_like(offset)
        mean = offset + shift
        gram -= offset[:, None] * np.concatenate([old_mean, mean])
        return gram, with_y - offset * self.mean_y, mean
