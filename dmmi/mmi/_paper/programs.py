"""Algorithms 2 and 4: the integer programs, solved by SCIP through OR-Tools.

Binary `v_l` chooses feature l and `F_i` is row i's value. Binary `q_ijp` claims that row i lies above row j
in index p, and only such a claim lets `F_i` exceed `F_j`. Algorithm 4 also bounds that excess.

The paper makes "above" strict by a margin μ, which is zero under ties and too large when features cancel.
Here there is no margin, so the program may break a tie that it should respect, and its optimum is a lower
bound. Each support that it proposes is fitted exactly; one that falls short of the bound is ruled out, and
the program is solved again.
"""

from itertools import combinations
from operator import mul
from typing import Any

import numpy as np
from ortools.math_opt.python import mathopt

from dmmi._types import Floats
from dmmi.mmi._paper import scip
from dmmi.mmi._paper.subsets import Search, Subset
from dmmi.runtime import check_cancelled

_GAP = 1e-5  # of the constant fit's loss
_STEEPEST = 100.0  # ranges of F that one feature's rise may allow


def prove(search: Search) -> bool:
    """Improve on the search's best subset, which is the warm start. Return whether the result is optimal."""
    problem = search.problem
    low, high = np.clip([problem.y.min(), problem.y.max()], *problem.bounds)
    gap = _GAP * problem.fit(())[0]
    unavoidable = problem.weight @ (problem.y - np.clip(problem.y, low, high)) ** 2
    if low == high or not problem.active or search.loss <= unavoidable + gap:
        return True
    program = _Program(search, low, high - low)
    for i in range(len(problem.y)):
        if search.seconds_left <= 0:
            return False
        for j in range(len(problem.y)):
            program.order(i, j)

    tolerance = gap / program.unit**2
    start = list(program.start.values())
    while (seconds := search.seconds_left) > 0:
        reason, v, bound = scip.solve(
            program.model, start, len(program.v), tolerance / 10, seconds, check_cancelled
        )
        if v is None:
            return reason == "INFEASIBLE" and program.n_ruled_out == problem.n_subsets
        subset = tuple(feature for feature, value in zip(problem.active, v, strict=True) if value > 0.5)
        search.attempt(subset)
        if reason != "OPTIMAL":
            return False
        if search.loss / program.unit**2 <= bound + tolerance:
            return True
        program.rule_out(subset)
    return False


class _Program:
    """The program over the active features, with F scaled to [0, 1], and the warm start's values."""

    def __init__(self, search: Search, low: float, unit: float) -> None:
        self.problem = problem = search.problem
        self.unit = unit
        self.n_ruled_out = 0
        self.model = mathopt.Model()
        self.start: dict[Any, float] = {}  # every variable, in order
        self._chosen = np.isin(problem.active, search.subset).astype(np.float64)
        self._fitted = np.clip((search.fitted - low) / unit, 0, 1)

        self.v = [self._variable(value, is_integer=True) for value in self._chosen]
        self.F = [self._variable(value) for value in self._fitted]
        self.model.add_linear_constraint((problem.sizes[-1] <= mathopt.fast_sum(self.v)) <= problem.sizes[0])
        errors = map(self._squared_error, self.F, ((problem.y - low) / unit).tolist())
        self.model.minimize(mathopt.fast_sum(map(mul, problem.weight.tolist(), errors)))
        pairs = combinations(range(len(self.v)), 2) if problem.lipschitz is not None else ()
        self._widest_rise = _STEEPEST * float(unit) / (problem.lipschitz or np.inf)
        self._both = {pair: self._product(*pair) for pair in pairs}

    def _variable(self, start: float, is_integer: bool = False) -> Any:
        variable = self.model.add_variable(lb=0, ub=1, is_integer=is_integer)
        self.start[variable] = float(start)
        return variable

    def _squared_error(self, F: Any, y: float) -> Any:
        """A variable for each row, so that the warm start is a whole solution and the cuts are tighter."""
        error = self.model.add_variable(lb=0)
        self.start[error] = (self.start[F] - y) ** 2
        self.model.add_quadratic_constraint((F - y) * (F - y) <= error)
        return error

    def _product(self, one: int, other: int) -> Any:
        """`v_one·v_other`, as in Remark 3."""
        both = self._variable(self._chosen[one] * self._chosen[other])
        self.model.add_linear_constraint(both <= self.v[one])
        self.model.add_linear_constraint(both <= self.v[other])
        self.model.add_linear_constraint(both >= self.v[one] + self.v[other] - 1)
        return both

    def _sum(self, factors: Floats) -> Any:
        return mathopt.fast_sum(
            factor * v for factor, v in zip(factors.tolist(), self.v, strict=True) if factor
        )

    def order(self, i: int, j: int) -> None:
        """Constraints (8) to (10), or (18) to (20), on how far `F_i` may exceed `F_j`."""
        if i == j:
            return
        problem = self.problem
        add = self.model.add_linear_constraint
        rises = problem.M[problem.active].T * (problem.X[i] - problem.X[j])[problem.active]
        claims = [(self._claim(rise), rise) for rise in rises if rise.max() > 0]
        add(self.F[i] - self.F[j] <= mathopt.fast_sum(q for q, _ in claims))
        # A steeper pair would swamp SCIP's tolerances. Without its limit, the optimum is still a lower bound.
        if problem.lipschitz is not None and claims and np.abs(rises).max() <= self._widest_rise:
            squares = [self._square(q, rise * (problem.lipschitz / self.unit)) for q, rise in claims]
            excess = self._variable(max(self._fitted[i] - self._fitted[j], 0))
            add(self.F[i] - self.F[j] <= excess)
            self.model.add_quadratic_constraint(excess * excess <= mathopt.fast_sum(squares))

    def _claim(self, rise: Floats) -> Any:
        """A binary that can be 1 only if `rise·v ≥ 0` and some chosen feature truly rises."""
        q = self._variable(float(rise @ self._chosen) > 0, is_integer=True)
        self.model.add_linear_constraint(q <= self._sum((rise > 0).astype(np.float64)))
        if rise.min() < 0:
            rise = rise / np.abs(rise).max()
            deepest = np.sort(np.minimum(rise, 0))[: self.problem.sparsity].sum()
            self.model.add_linear_constraint(self._sum(rise) >= float(deepest) * (1 - q))
        return q

    def _square(self, q: Any, rise: Floats) -> Any:
        """A variable of at most `q·(rise·v)²`. It need not pass 1, the range of F."""
        square = self._variable(float(np.clip(rise @ self._chosen, 0, 1)) ** 2)
        cross = mathopt.fast_sum(float(2 * rise[a] * rise[b]) * both for (a, b), both in self._both.items())
        self.model.add_linear_constraint(square <= self._sum(rise**2) + cross)
        self.model.add_linear_constraint(square <= q)
        return square

    def rule_out(self, subset: Subset) -> None:
        signs = np.where(np.isin(self.problem.active, subset), 1.0, -1.0)
        self.model.add_linear_constraint(self._sum(signs) <= len(subset) - 1)
        self.n_ruled_out += 1
