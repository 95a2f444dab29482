"""Solving at one alpha, or along a path of them until the held-out error stops falling.

Step k of every path has the alpha `alpha_ratio**k`, so folds run apart and their errors still line up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.ssam._lasso.apg import ProximalGradient
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.problem import Problem
from dmmi.ssam._lasso.solution import Solution, Solver
from dmmi.ssam._lasso.working_set import WorkingSet
from dmmi.ssam._settings import Settings
from dmmi.ssam.tuning import Tuning

SOLVERS: dict[str, Callable[..., Solver]] = {"working-set": WorkingSet, "apg": ProximalGradient}

# y is of unit size, so a fold on which it varies less than this is constant but for rounding.
_CONSTANT = 1e-28


@record("ssam.path")
class Path:
    """One fold's solutions at consecutive steps. The first has no columns."""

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


def solve(
    problem: Problem, settings: Settings, alpha: float | None, start: Columns | None = None
) -> Solution:
    """The lasso to the settings' `tol`. An alpha of None asks for the model with no columns."""
    with problem.runtime.progress("Solving") as bar:
        solver = SOLVERS[settings.solver](problem, settings, bar.update, start)
        if alpha is None:
            # A little more, so that this alpha gives no columns again whatever the rounding.
            return replace(solver.null, alpha=solver.null.alpha * (1 + 1e-9) or 1.0)
        return replace(solver.solve(alpha, settings.tol), alpha=alpha)


def follow_path(problem: Problem, settings: Settings, so_far: Path | None = None, reach: int = 0) -> Path:
    """Lower alpha while the held-out error falls. Given a path `so_far`, go on at least to step `reach`."""
    tuning = settings.tuning
    ratio = settings.tuning.alpha_ratio
    weight = problem.weights.held_out_total
    with problem.runtime.progress("Solving") as bar:
        start = None if so_far is None else so_far.solutions[-1].columns
        solver = SOLVERS[settings.solver](problem, settings, bar.update, start)
        if solver.null.alpha == 0 or solver.null.objective < _CONSTANT:
            return Path(0, (solver.null,), weight, ended=True)
        first = math.floor(math.log(solver.null.alpha, ratio) - 1e-9)
        path = so_far or Path(first, (solver.null,), weight, ended=False)
        while not path.ended and (_is_falling(path, tuning) or (so_far is not None and path.last < reach)):
            step = path.last + 1
            solution = solver.solve(ratio**step, tuning.path_gap, next_alpha=ratio ** (step + 1))
            too_large = settings.solver == "working-set" and len(solution.coef) > tuning.path_columns
            ended = too_large or step - path.first >= tuning.longest_path
            path = replace(path, solutions=(*path.solutions, solution), ended=ended)
        return path


def _is_falling(path: Path, tuning: Tuning) -> bool:
    errors = [solution.held_out_mse for solution in path.solutions]
    return first_best(errors, tuning) + tuning.patience >= len(errors)


def first_best(errors: Sequence[float] | Floats, tuning: Tuning) -> int:
    """The position of the least error, or of an earlier one that is as good to within a trifle."""
    return int(np.argmax(np.asarray(errors) <= np.min(errors) * (1 + tuning.least_gain)))
