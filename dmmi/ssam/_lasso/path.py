"""Paths of alphas, and the choice among them by cross-validation.

Every fold takes its alphas from one lattice, so folds run apart and their curves still line up.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.ssam._lasso.apg import ProximalGradient
from dmmi.ssam._lasso.operator import Operator
from dmmi.ssam._lasso.solution import Solution, Solver
from dmmi.ssam._lasso.working_set import WorkingSet

SOLVERS: dict[str, Callable[..., Solver]] = {"working-set": WorkingSet, "apg": ProximalGradient}

_RATIO = 0.65
_LONGEST = 27  # down to about 1e-5 of the largest alpha
_PATIENCE = 2
_PATH_GAP = 0.03
_LEAST_GAIN = 1e-4
_MOST_COLUMNS = 1500
# Scores this small, of a y of unit size, are rounding.
_NEGLIGIBLE = 1e-200


@record("ssam.effort")
class Effort:
    """Which solver runs, and how far."""

    solver: str
    tol: float
    max_iter: int

    def solve(self, operator: Operator, alpha: float | None) -> tuple[Solution, float]:
        """The solution and its alpha. None asks for the model with no columns."""
        with operator.counting_passes():
            solver = SOLVERS[self.solver](operator)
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


def _follow(operator: Operator, effort: Effort, so_far: Path | None, reach: int) -> Path:
    solver = SOLVERS[effort.solver](operator, None if so_far is None else so_far.solutions[-1].columns)
    if solver.alpha_max < _NEGLIGIBLE:
        return Path(0, (solver.null,), float(operator.held_out_weight), True)
    first = math.floor(math.log(solver.alpha_max, _RATIO) - 1e-9)
    path = so_far or Path(first, (solver.null,), float(operator.held_out_weight), False)
    while not path.ended and (
        (so_far is not None and path.last < reach)
        or _best([solution.held_out_mse for solution in path.solutions]) + _PATIENCE >= len(path.solutions)
    ):
        step = path.last + 1
        solution = solver.solve(alpha_at(step), _PATH_GAP, effort.max_iter, alpha_at(step + 1))
        too_large = effort.solver == "working-set" and len(solution.coef) > _MOST_COLUMNS
        ended = too_large or step - path.first >= _LONGEST
        path = replace(path, solutions=(*path.solutions, solution), ended=ended)
    return path


def _best(losses: Sequence[float] | Floats) -> int:
    """The place of the least loss, or of an earlier one that is as good to within a trifle."""
    return int(np.argmax(np.asarray(losses) <= np.min(losses) * (1 + _LEAST_GAIN)))


@dataclass(frozen=True)
class Curve:
    """The folds' held-out errors at the steps that all of them reached."""

    steps: Ints
    losses: Floats
    """(folds, steps)."""
    weights: Floats

    @staticmethod
    def of(paths: Sequence[Path]) -> "Curve":
        last = min((path.last for path in paths if not path.ended), default=max(p.last for p in paths))
        steps = np.arange(min(path.first for path in paths), last + 1)
        losses = np.array([[path.at(step).held_out_mse for step in steps] for path in paths])
        return Curve(steps, losses, np.array([path.held_out_weight for path in paths]))

    @property
    def mean(self) -> Floats:
        return self.weights @ self.losses / self.weights.sum()

    @property
    def best_step(self) -> int:
        return int(self.steps[_best(self.mean)])

    @property
    def best_alpha(self) -> float | None:
        """None where the model with no columns is best."""
        return None if self.best_step == self.steps[0] else alpha_at(self.best_step)

    @property
    def best_loss(self) -> float:
        return float(self.mean[_best(self.mean)])


Extend = Callable[[Sequence[int], Sequence[Path], int], Sequence[Path]]


def complete(paths: Sequence[Path], extend: Extend) -> tuple[list[Path], Curve]:
    """Take short paths on, by `extend(folds, their paths, reach)`, until the mean curve has turned up."""
    paths = list(paths)
    while True:
        curve = Curve.of(paths)
        reach = curve.best_step + (_PATIENCE if curve.best_step == curve.steps[0] else 1)
        if reach <= curve.steps[-1] or all(path.ended for path in paths):
            return paths, curve
        reach = max(reach, int(np.median([path.last for path in paths])))
        short = [fold for fold, path in enumerate(paths) if path.last < reach and not path.ended]
        for fold, path in zip(short, extend(short, [paths[fold] for fold in short], reach), strict=True):
            paths[fold] = path


def cv_results(curves: Sequence[Curve], scale: float) -> dict[str, np.ndarray]:
    """One row for each stage and alpha, in y's own units."""

    def joined(parts: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *parts])

    with np.errstate(over="ignore"):
        return {
            "stage": np.repeat(np.arange(1, len(curves) + 1), [len(curve.steps) for curve in curves] or 0),
            "alpha": joined([_RATIO ** curve.steps.astype(float) for curve in curves]) * scale,
            "mean_test_mse": joined([curve.mean for curve in curves]) * scale * scale,
            "std_test_mse": joined([curve.losses.std(axis=0) for curve in curves]) * scale * scale,
        }
