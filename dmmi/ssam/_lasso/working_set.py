"""The working-set solver: a pass finds columns that would help, and a small exact lasso takes them in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.ssam._lasso.active_set import bordered, solve_lasso
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.problem import Problem, Residual
from dmmi.ssam._lasso.solution import Solution, objective_and_gap
from dmmi.ssam._settings import Settings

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
        return Solution(self.columns, self.coef, self.intercept, alpha, objective, gap, n_iter, held_out)


class WorkingSet:
    """Keeps a few of K's columns with their Gram matrix, and repeats three steps until the gap closes.

    It admits the last pass's violators, solves the lasso on the set, and makes a new pass. The columns
    of `start`, if given, are the first to be admitted.
    """

    def __init__(
        self, problem: Problem, settings: Settings, on_pass: Callable[[], object], start: Columns | None
    ) -> None:
        self._problem = problem
        self._on_pass = on_pass
        self._max_iter = settings.max_iter
        self._tuning = settings.tuning
        self._columns = Columns.none()
        self._gram = np.empty((0, 0))
        self._with_y, self._mean, self._coef = np.empty(0), np.empty(0), np.empty(0)
        # The state of `solve_lasso`, which each call takes on from the last.
        self._root, self._order, self._count = np.empty((0, 0)), np.empty(0, np.int64), 0
        self._point = self._pass(0.0)
        self._is_stuck = False
        self.null = self._point.solution(self._point.largest, 1)
        if start is not None:
            self._violators = start

    def solve(self, alpha: float, tol: float, next_alpha: float | None = None) -> Solution:
        """`next_alpha`, the path's next, lets the last pass find columns for it."""
        if alpha >= self.null.alpha and not self._count:
            return self.null
        solution = self._point.solution(alpha, 1)
        tuning = self._tuning
        is_tiny = alpha <= tuning.tiny_alpha * self.null.alpha
        most_columns = tuning.most_columns_if_tiny if is_tiny else tuning.most_columns
        for n_iter in range(1, self._max_iter + 1):
            if self._is_stuck:
                break
            any_new = self._admit(alpha)
            before = solution
            self._count = solve_lasso(
                self._gram, self._with_y, alpha, tol / 8, self._coef, self._root, self._order, self._count
            )
            solution = self._move(before, alpha, next_alpha or alpha, n_iter)
            # Once rounding hides all progress, further passes would only repeat this one.
            stalled = n_iter > 1 and not any_new and solution.gap >= before.gap
            if solution.gap <= tol or stalled or self._count >= most_columns:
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
        self._is_stuck = True
        return before

    def _pass(self, threshold: float) -> _Point:
        """Score all columns against the present residual, and note those that pass the threshold."""
        self._on_pass()
        problem = self._problem
        active = self._coef.nonzero()[0]
        columns, coef = self._columns.take(active), self._coef[active]
        intercept = float(problem.mean_y - self._mean[active] @ coef)
        residual = problem.residual(problem.fitted(columns, coef, intercept))
        self._room = max(self._tuning.fewest_entering, int(self._tuning.entering_share * len(active)))
        violators = problem.violators(residual, threshold, len(active) + self._room)
        self._violators = violators.columns
        return _Point(columns, coef, intercept, residual, violators.largest)

    def _admit(self, alpha: float) -> bool:
        """Take in the strongest violators and drop idle columns. Return whether any was new."""
        new = ~np.isin(self._violators.keys, self._columns.keys, assume_unique=True, kind="sort")
        entering = self._violators.take(new.nonzero()[0][: self._room if len(self._columns) else None])
        self._violators = Columns.none()
        if not len(entering):
            return False
        wanted = np.abs(self._with_y - self._gram @ self._coef) >= self._tuning.nearly_active * alpha
        wanted[self._order[: self._count]] = True
        (kept,) = wanted.nonzero()
        self._columns = Columns.join(self._columns.take(kept), entering)
        gram, with_y, mean = self._problem.moments(self._columns, self._mean[kept])
        self._gram = bordered(self._gram, kept, gram)
        self._with_y = np.concatenate([self._with_y[kept], with_y])
        self._mean = np.concatenate([self._mean[kept], mean])
        self._coef = np.concatenate([self._coef[kept], np.zeros(len(entering))])
        size = len(self._columns)
        count = self._count
        order = np.empty(size, np.int64)
        order[:count] = np.searchsorted(kept, self._order[:count])
        self._order = order
        if size > len(self._root):
            root = np.zeros((size + size // 2 + 1,) * 2)
            root[:count, :count] = self._root[:count, :count]
            self._root = root
        return True
