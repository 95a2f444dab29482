"""Solving at one alpha, or along a path of them until the held-out error stops falling.

Every fold takes its alphas from one lattice, so folds run apart and their curves still line up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.ssam._lasso.apg import ProximalGradient
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.operator import Operator
from dmmi.ssam._lasso.solution import Solution, Solver
from dmmi.ssam._lasso.working_set import WorkingSet

SOLVERS: dict[str, Callable[..., Solver]] = {"working-set": WorkingSet, "apg": ProximalGradient}

_RATIO = 0.65
_LONGEST = 27  # down to about 1e-5 of the largest alpha
PATIENCE = 2
_PATH_GAP = 0.03
_LEAST_GAIN = 1e-4
_MOST_COLUMNS = 1500
# y is of unit size, so a fold on which it varies less than this is constant but for rounding.
_CONSTANT = 1e-28


@record("ssam.effort")
class Effort:
    """Which solver runs, and how far."""

    solver: str
    tol: float
    max_iter: int

    def solve(
        self, operator: Operator, alpha: float | None, start: Columns | None = None
    ) -> tuple[Solution, float]:
        """The solution and its alpha. None asks for the model with no columns."""
        with operator.counting_passes():
            solver = SOLVERS[self.solver](operator, start)
            if alpha is None:
                return solver.null, solver.alpha_max * (1 + 1e-9) or 1.0
            return solver.solve(alpha, self.tol, self.max_iter), alpha

    def follow(self, operator: Operator, so_far: "Path | None" = None, reach: int = 0) -> "Path":
        """A path that ends once the held-out error has stopped falling; or `so_far`, taken on to `reach`."""
        with operator.counting_passes():
            return _follow(operator, self, so_far, reach)


def alpha_at(step: int) -> float:
    return _RATIO**step


@record("ssam.path")
class Path:
    """One fold's solutions at consecutive steps of the lattice. The first has no columns."""

    first: int
    solutions: tuple[Solution, ...]
    held_out_weight: float
    ended: bool
    """Whether it can go no further. Its last solution then stands for all later steps."""

    @property
    def last(self) -> int:
        return self.first + len(self.solutions) - 1

    def at(self, step: int) -> Solution:
        return self.solutions[min(max(step, self.first), self.last) - self.first]


def _is_falling(path: Path) -> bool:
    losses = [solution.held_out_mse for solution in path.solutions]
    return best_place(losses) + PATIENCE >= len(losses)


def _follow(operator: Operator, effort: Effort, so_far: Path | None, reach: int) -> Path:
    solver = SOLVERS[effort.solver](operator, None if so_far is None else so_far.solutions[-1].columns)
    if solver.alpha_max == 0 or solver.null.objective < _CONSTANT:
        return Path(0, (solver.null,), float(operator.held_out_weight), True)
    first = math.floor(math.log(solver.alpha_max, _RATIO) - 1e-9)
    path = so_far or Path(first, (solver.null,), float(operator.held_out_weight), False)
    while not path.ended and (_is_falling(path) or (so_far is not None and path.last < reach)):
        step = path.last + 1
        solution = solver.solve(alpha_at(step), _PATH_GAP, effort.max_iter, alpha_at(step + 1))
        too_large = effort.solver == "working-set" and len(solution.coef) > _MOST_COLUMNS
        ended = too_large or step - path.first >= _LONGEST
        path = replace(path, solutions=(*path.solutions, solution), ended=ended)
    return path


def best_place(losses: Sequence[float] | Floats) -> int:
    """The place of the least loss, or of an earlier one that is as good to within a trifle."""
    return int(np.argmax(np.asarray(losses) <= np.min(losses) * (1 + _LEAST_GAIN)))
