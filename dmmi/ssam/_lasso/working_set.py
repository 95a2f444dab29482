"""The working-set solver: a pass finds columns that violate Theorem 3, and a small lasso takes them in."""

from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.ssam._lasso.active_set import bordered, solve_lasso
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.operator import Operator, Residual
from dmmi.ssam._lasso.solution import Solution, objective_and_gap

_MAX_COLUMNS = 4000
# An alpha this far below the largest would end by interpolating the rows, after hours. Stop it sooner.
_TINY_ALPHA, _MAX_COLUMNS_IF_TINY = 1e-6, 1000
_FEWEST_OFFERS = 32
_OFFERS_PER_COLUMN = 0.25
# A zero column whose score is this near alpha is likely to enter soon, and cheaper to keep than to find.
_NEARLY_ACTIVE = 0.97
# y is of unit size, so a column that adds this much to the fit leaves only rounding.
_LARGEST_PART = 1e13
_WORSE = 1.001


@dataclass(frozen=True)
class _Point:
    """Coefficients, and what a pass over all rows and columns found at them."""

    columns: Columns
    coef: Floats
    intercept: float
    residual: Residual
    largest: float

    def solution(self, alpha: float, n_iter: int) -> Solution:
        objective, gap = objective_and_gap(self.residual, np.abs(self.coef).sum(), alpha, self.largest)
        held_out = float(self.residual.held_out_square)
        return Solution(self.columns, self.coef, self.intercept, objective, gap, n_iter, held_out)


class WorkingSet:
    def __init__(self, operator: Operator, start: Columns | None = None) -> None:
        self._operator = operator
        self._columns = Columns.none()
        self._gram, self._root = np.empty((0, 0)), np.empty((0, 0))
        self._with_y, self._mean, self._coef = np.empty(0), np.empty(0), np.empty(0)
        self._order, self._count = np.empty(0, np.int64), 0
        self._point, self._broken = self._pass(0.0), False
        self.alpha_max = self._point.largest
        self.null = self._point.solution(self.alpha_max, 1)
        if start is not None:
            self._offered = start

    def solve(self, alpha: float, tol: float, max_iter: int, next_alpha: float | None = None) -> Solution:
        """`next_alpha`, the path's next, lets the last pass find columns for it."""
        if alpha >= self.alpha_max and not self._count:
            return self.null
        solution = self._point.solution(alpha, 1)
        most = _MAX_COLUMNS if alpha > _TINY_ALPHA * self.alpha_max else _MAX_COLUMNS_IF_TINY
        for n_iter in range(1, max_iter + 1):
            if self._broken:
                break
            any_new, before = self._admit(alpha), solution
            self._count = solve_lasso(
                self._gram, self._with_y, alpha, tol / 8, self._coef, self._root, self._order, self._count
            )
            solution = self._move(before, alpha, next_alpha or alpha, n_iter)
            # Once rounding hides all progress, further passes would only repeat this one.
            stalled = n_iter > 1 and not any_new and solution.gap >= before.gap
            if solution.gap <= tol or stalled or self._count >= most:
                break
        return solution

    def _move(self, before: Solution, alpha: float, threshold: float, n_iter: int) -> Solution:
        """Go to the small lasso's answer, unless the rows show it to be worse. The solver then stays put.

        That happens when alpha is as small as the rounding in the Gram matrix, which is then indefinite.
        """
        sizes = np.sqrt(np.abs(self._gram.diagonal()) + 1e-250)
        if (np.abs(self._coef) <= _LARGEST_PART / sizes).all():
            point = self._pass(threshold)
            solution = point.solution(alpha, n_iter)
            if solution.objective <= _WORSE * before.objective:
                self._point = point
                return solution
        self._broken = True
        return before

    def _pass(self, threshold: float) -> _Point:
        """Also finds the columns to offer next."""
        active = np.flatnonzero(self._coef)
        columns, coef = self._columns.take(active), self._coef[active]
        intercept = float(self._operator.mean_y - self._mean[active] @ coef)
        residual = self._operator.residual(columns, coef, intercept)
        self._room = max(_FEWEST_OFFERS, int(_OFFERS_PER_COLUMN * len(active)))
        offers = self._operator.offers(residual, threshold, len(active) + self._room)
        self._offered = offers.columns
        return _Point(columns, coef, intercept, residual, offers.largest)

    def _admit(self, alpha: float) -> bool:
        """Take in the columns on offer and drop idle ones. Return whether any was new."""
        new = ~np.isin(self._offered.keys, self._columns.keys, assume_unique=True, kind="sort")
        entering = self._offered.take(np.flatnonzero(new)[: self._room if len(self._columns) else None])
        self._offered = Columns.none()
        if not len(entering):
            return False
        wanted = np.abs(self._with_y - self._gram @ self._coef) >= _NEARLY_ACTIVE * alpha
        wanted[self._order[: self._count]] = True
        kept = np.flatnonzero(wanted)
        self._columns = Columns.join(self._columns.take(kept), entering)
        products = self._operator.products(self._columns, self._mean[kept])
        self._gram = bordered(self._gram, kept, products.gram)
        self._with_y = np.concatenate([self._with_y[kept], products.with_y])
        self._mean = np.concatenate([self._mean[kept], products.mean])
        self._coef = np.concatenate([self._coef[kept], np.zeros(len(entering))])
        size, count = len(self._columns), self._count
        order = np.empty(size, np.int64)
        order[:count] = np.searchsorted(kept, self._order[:count])
        self._order = order
        if size > len(self._root):
            root = np.zeros((size + size // 2 + 1,) * 2)
            root[:count, :count] = self._root[:count, :count]
            self._root = root
        return True
