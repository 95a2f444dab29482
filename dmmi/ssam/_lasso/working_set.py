"""The working-set solver: a pass finds columns that violate Theorem 3, and a small lasso takes them in."""

import numpy as np

from dmmi.ssam._lasso.active_set import bordered, solve_lasso
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.operator import Operator
from dmmi.ssam._lasso.solution import Solution, objective_and_gap

MAX_COLUMNS = 4000
_FEWEST_OFFERS = 32
_OFFERS_PER_COLUMN = 0.25
# A zero column whose score is this near alpha is likely to enter soon, and cheaper to keep than to find.
_NEARLY_ACTIVE = 0.97


class WorkingSet:
    def __init__(self, operator: Operator, start: Columns | None = None) -> None:
        self._operator = operator
        self._columns = Columns.none()
        self._gram, self._root = np.empty((0, 0)), np.empty((0, 0))
        self._with_y, self._mean, self._coef = np.empty(0), np.empty(0), np.empty(0)
        self._order, self._count = np.empty(0, np.int64), 0
        self.null, self.alpha_max = self._check(np.inf, 0.0, 1)
        if start is not None:
            self._offered = start

    def solve(self, alpha: float, tol: float, max_iter: int, next_alpha: float | None = None) -> Solution:
        """`next_alpha`, the path's next, lets the last pass find columns for it."""
        if alpha >= self.alpha_max and not self._count:
            return self.null
        self._admit(alpha)
        previous = np.inf
        for n_iter in range(1, max_iter + 1):
            self._count = solve_lasso(
                self._gram, self._with_y, alpha, tol / 8, self._coef, self._root, self._order, self._count
            )
            solution, _ = self._check(alpha, next_alpha or alpha, n_iter)
            if solution.gap <= tol or n_iter == max_iter or self._count >= MAX_COLUMNS:
                break
            # Once rounding hides all progress, further passes would only repeat this one.
            if not self._admit(alpha) and solution.gap >= previous:
                break
            previous = solution.gap
        return solution

    def _check(self, alpha: float, threshold: float, n_iter: int) -> tuple[Solution, float]:
        """One pass: the present solution with its true gap, and the largest score."""
        active = np.flatnonzero(self._coef)
        columns, coef = self._columns.take(active), self._coef[active]
        intercept = float(self._operator.mean_y - self._mean[active] @ coef)
        residual = self._operator.residual(columns, coef, intercept)
        limit = len(active) + max(_FEWEST_OFFERS, int(_OFFERS_PER_COLUMN * len(active)))
        offers = self._operator.offers(residual, threshold, limit)
        self._offered = offers.columns
        self._room = limit - len(active)
        alpha = min(alpha, offers.largest) if not len(active) else alpha
        objective, gap = objective_and_gap(residual, np.abs(coef).sum(), alpha, offers.largest)
        held_out = float(residual.held_out_square)
        return Solution(columns, coef, intercept, objective, gap, n_iter, held_out), offers.largest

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
