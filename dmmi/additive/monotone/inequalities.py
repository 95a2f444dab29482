"""The guarantee as linear inequalities, G x ≥ 0, without ever forming G.

The unknowns x are the coefficients, then a *floor* for each interaction, constrained feature and interval. A
feature has three kinds of inequality:

    main effect's rise ≥ 0                  for each interval between all the feature's knots
    main effect's rise + Σ floors ≥ 0       likewise, each floor in proportion to the interval's length
    interaction's rise - floor ≥ 0          for each of its own intervals, and each cell of its other axes
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import blas, lapack

from dmmi._types import Floats, Ints
from dmmi.additive.monotone.guarantee import all_knots
from dmmi.additive.prior.basis import Basis
from dmmi.terms import read_functions

# A rise's scale is at least this share of its term's, or rounding in a flat function would be a constraint.
_LEAST_SCALE = 1e-6
_UNTILED = 40  # up to this many functions, tiles cost more than they save


@dataclass(frozen=True)
class LinearTerm:
    """A term whose flat table is `basis.values(coef[columns][None])[0]`."""

    basis: Basis
    columns: Ints
    """The place of each function among the coefficients. No two terms share one."""

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(axis.feature for axis in self.basis.axes)


def spans(sizes: Sequence[int], start: int = 0) -> list[slice]:
    """Consecutive slices of these sizes."""
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=start))]


def cholesky(matrix: Floats) -> Floats:
    """The lower factor of a positive matrix, whose diagonal is raised if rounding has made it indefinite."""
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    for jitter in np.logspace(-14, -2, 7) if failed else ():
        factor, failed = lapack.dpotrf(matrix + np.diag(jitter * matrix.diagonal()), lower=True)
        if not failed:
            break
    if failed:
        raise np.linalg.LinAlgError("The monotone fit met a matrix that is not positive definite.")
    return factor


def solve(factor: Floats, right: Floats) -> Floats:
    """Solve with a factor from `cholesky`, at less cost for each call than SciPy's checked `cho_solve`."""
    return blas.dtrsv(factor, blas.dtrsv(factor, right, lower=True), lower=True, trans=True)


class _Rises:
    """A term's rises along one feature: `(steps * coef) @ others.T`, by interval and other cell."""

    def __init__(self, term: LinearTerm, feature: int, direction: int, knots: Floats) -> None:
        basis = term.basis
        side = term.features.index(feature)
        axis = basis.axes[side]
        # A level that the term has no knot for is read from the unseen slot, and not from its neighbours.
        ends = knots if axis.discrete or len(basis.axes) == 1 else axis.knots
        places = axis.knot_places(ends)
        factors = np.array(basis.factors[side], np.float64, order="C")
        self._step_factors = direction * np.diff(read_functions(factors, places)).T
        self._step_index = basis.index[side]
        self._other_factors, self._other_index = _other_factors(basis, side)
        self.steps = np.ascontiguousarray(self._step_factors[:, self._step_index])
        self.others = np.ascontiguousarray(self._other_factors[:, self._other_index])
        self.heights = np.abs(basis.factors[side]).max(axis=1)[self._step_index]
        self.ends = ends
        self.shape = len(self.steps), len(self.others)

    def shares(self, knots: Floats) -> Floats:
        """(intervals between `knots`, own intervals): how much of the second's length the first is."""
        inside = (self.ends[:-1] <= knots[:-1, None]) & (knots[1:, None] <= self.ends[1:])
        return inside * np.diff(knots / 2)[:, None] / np.diff(self.ends / 2)

    def scales(self, variances: Floats) -> Floats:
        """The typical rise on each interval, if the coefficients had these variances."""
        squares = self.steps**2 + (_LEAST_SCALE * self.heights) ** 2
        scales = np.sqrt(squares @ (variances * np.mean(self.others**2, axis=0)))
        return np.where(scales > 0, scales, 1.0)

    def gram(self, weights: Floats) -> Floats:
        """The functions' Gram matrix under a weight for each rise, summed one axis at a time."""
        tiles, entries = self._tiles
        return np.concatenate([(steps.T @ (weights @ others)).ravel() for steps, others in tiles]).take(
            entries
        )

    @cached_property
    def _tiles(self) -> tuple[list[tuple[Floats, Floats]], Ints]:
        """Products of two factors along the feature and across it, and where each entry of `gram` then falls.

        A basis pairs its roughest factors only with the smoothest of the other axis. So the products are cut
        into tiles, by how much they are used, and most combinations are never computed.
        """
        along = _pair_codes(self._step_index, self._step_factors.shape[1])
        across = _pair_codes(self._other_index, self._other_factors.shape[1])
        uses = np.bincount(along.ravel())[along]
        tile_of = np.log2(uses).astype(np.int64) // 3 * (len(uses) > _UNTILED)
        tiles, entries, start = [], np.empty(along.shape, np.int64), 0
        for tile in np.unique(tile_of):
            inside = tile_of == tile
            steps, row = _products(self._step_factors, along[inside])
            others, column = _products(self._other_factors, across[inside])
            tiles.append((steps, others))
            entries[inside] = start + row * others.shape[1] + column
            start += steps.shape[1] * others.shape[1]
        return tiles, entries


def _pair_codes(index: Ints, n_factors: int) -> Ints:
    """A number for the two factors of each two functions, whichever comes first."""
    return np.minimum.outer(index, index) * n_factors + np.maximum.outer(index, index)


def _products(factors: Floats, codes: Ints) -> tuple[Floats, Ints]:
    """The distinct products of two columns that `_pair_codes` name, and which of them each code is."""
    used = np.bincount(codes) > 0
    first, second = np.divmod(np.flatnonzero(used), factors.shape[1])
    return factors[:, first] * factors[:, second], np.cumsum(used)[codes] - 1


def _other_factors(basis: Basis, side: int) -> tuple[Floats, Ints]:
    """The distinct products of the other axes' factors, as (cells, products), and each function's product."""
    sides = [other for other in range(len(basis.axes)) if other != side]
    codes = np.zeros(len(basis), np.int64)
    for other in sides:
        codes = codes * len(basis.factors[other]) + basis.index[other]
    _, functions, index = np.unique(codes, return_index=True, return_inverse=True)
    products = np.ones((1, len(functions)))
    for other in sides:
        factors = basis.factors[other][basis.index[other, functions]].T
        products = (products[:, None] * factors).reshape(len(products) * len(factors), -1)
    return products, index


class FeatureConstraints:
    """One feature's inequalities, on its floors and its terms' coefficients, which are `columns` of all."""

    def __init__(self, terms: Sequence[LinearTerm], feature: int, direction: int) -> None:
        """`terms` hold the feature, and have two or more knots on it between them."""
        terms = sorted(terms, key=lambda term: len(term.features))
        knots = all_knots((axis for term in terms for axis in term.basis.axes), feature)
        rises = [_Rises(term, feature, direction, knots) for term in terms]
        self.columns = np.concatenate([term.columns for term in terms])
        self._main = rises.pop(0) if len(terms[0].features) == 1 else None
        self._steps = self._main.steps if self._main else np.zeros((len(knots) - 1, 0))
        self._n_main = self._steps.shape[1]
        self._shares = np.hstack([np.zeros((len(knots) - 1, 0)), *(each.shares(knots) for each in rises)])
        self.n_floors = self._shares.shape[1]

        # With no main effect the first kind of inequality is void, and with no floors it repeats the second.
        n_alone = len(knots) - 1 if self._main and self.n_floors else 0
        self._alone, self._sums, *cells = spans(
            [n_alone, len(knots) - 1, *(math.prod(each.shape) for each in rises)]
        )
        self.size = cells[-1].stop if cells else self._sums.stop
        functions = spans([each.steps.shape[1] for each in rises], self._n_main)
        floors = spans([len(each.steps) for each in rises])
        self._interactions = list(zip(rises, functions, floors, cells, strict=True))

    def apply(self, coef: Floats, floors: Floats) -> Floats:
        """G x."""
        out = np.empty(self.size)
        main = self._steps @ coef[: self._n_main]
        out[self._alone] = main[self._alone]
        out[self._sums] = main + self._shares @ floors
        for rises, functions, span, cells in self._interactions:
            table = out[cells].reshape(rises.shape)
            np.subtract((rises.steps * coef[functions]) @ rises.others.T, floors[span, None], out=table)
        return out

    def transposed(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Gᵀ amounts, for the coefficients and for the floors."""
        on_coef = np.empty(len(self.columns))
        on_floors = amounts[self._sums] @ self._shares
        on_coef[: self._n_main] = amounts[self._sums] @ self._steps
        on_coef[: self._n_main] += amounts[self._alone] @ self._steps[self._alone]
        for rises, functions, span, cells in self._interactions:
            table = amounts[cells].reshape(rises.shape)
            on_coef[functions] = np.einsum("if,if->f", table @ rises.others, rises.steps)
            on_floors[span] -= table.sum(axis=1)
        return on_coef, on_floors

    def values(self, coef: Floats) -> Floats:
        """G x, with each floor at its interaction's least rise."""
        floors = np.zeros(self.n_floors)
        values = self.apply(coef, floors)
        for rises, _, span, cells in self._interactions:
            floors[span] = values[cells].reshape(rises.shape).min(axis=1)
        return self.apply(coef, floors)

    def scales(self, variances: Floats) -> Floats:
        """A unit for each inequality: its typical value, if the coefficients had these variances."""
        out = np.empty(self.size)
        floors = np.empty(self.n_floors)
        main = self._main.scales(variances[: self._n_main]) if self._main else np.zeros(len(self._steps))
        for rises, functions, span, cells in self._interactions:
            floors[span] = rises.scales(variances[functions])
            out[cells] = np.repeat(floors[span], len(rises.others))
        sums = main + self._shares @ floors
        out[self._alone], out[self._sums] = main[self._alone], np.where(sums > 0, sums, 1.0)
        return out

    def crowding(self) -> Floats:
        """How many inequalities share each one's floor."""
        out = np.ones(self.size)
        for rises, _, _, cells in self._interactions:
            out[cells] = len(rises.others)
        return out

    def eliminate_floors(self, weights: Floats) -> "Elimination":
        """GᵀWG with the floors eliminated.

        Measured from the weighted mean of its rises, a floor is tied to the coefficients only by the sums.
        So Woodbury's identity needs a matrix no larger than the number of intervals.
        """
        means = np.zeros((self.n_floors, len(self.columns)))
        totals = np.empty(self.n_floors)
        sums = np.empty((len(self._steps), len(self.columns)))
        sums[:, : self._n_main] = self._steps
        spreads = []
        for rises, functions, span, cells in self._interactions:
            table = weights[cells].reshape(rises.shape)
            totals[span] = table.sum(axis=1)
            weighted = (table @ rises.others) * rises.steps
            means[span, functions] = mean = weighted / totals[span, None]
            sums[:, functions] = self._shares[:, span] @ mean
            spreads.append((functions, rises.gram(table) - mean.T @ weighted))

        coupling = (self._shares / totals) @ self._shares.T
        coupling.flat[:: len(coupling) + 1] += 1 / weights[self._sums]
        factor = cholesky(coupling)
        whitened = blas.dtrsm(1.0, factor, sums.T, side=1, lower=True, trans_a=True)
        gram = whitened @ whitened.T
        alone = self._steps[self._alone] * np.sqrt(weights[self._alone, None])
        gram[: self._n_main, : self._n_main] += alone.T @ alone
        for functions, spread in spreads:
            gram[functions, functions] += spread
        return Elimination(gram, means, totals, sums, self._shares, factor)


@dataclass(frozen=True)
class Elimination:
    """One feature's part of the equations (H + GᵀWG) x = right, in its coefficients alone."""

    gram: Floats
    means: Floats
    """(floors, coefficients): the weighted mean of the rises above each floor."""
    totals: Floats
    """The weight of those rises."""
    sums: Floats
    """(intervals, coefficients): the sums, with each floor at its mean."""
    shares: Floats
    factor: Floats
    """Of the sums' covariance, if the weights are read as precisions."""

    def carried(self, on_floors: Floats) -> Floats:
        """What the floors' right-hand side adds to the coefficients'."""
        return (
            on_floors @ self.means - solve(self.factor, self.shares @ (on_floors / self.totals)) @ self.sums
        )

    def floors(self, on_floors: Floats, coef: Floats) -> Floats:
        """The floors' part of the solution, from the coefficients'."""
        pull = solve(self.factor, self.sums @ coef + self.shares @ (on_floors / self.totals))
        return self.means @ coef + (on_floors - pull @ self.shares) / self.totals
