"""The paper's solver: accelerated proximal gradient, with backtracking and restarts.

Coefficients stay with their groups of columns on the workers. The gradient is affine in them, so the one
at the extrapolated point follows from the last two. An iteration is then one product with K and one
with Kᵀ, and gives the true duality gap too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats
from dmmi.runtime import Resident
from dmmi.ssam._lasso.basis import BasisChunk, ColumnGroup, Columns
from dmmi.ssam._lasso.problem import FoldWeights, Problem, Residual
from dmmi.ssam._lasso.solution import Solution, objective_and_gap
from dmmi.ssam._settings import Settings

BYTES_PER_COLUMN = 80


class _Proposal(NamedTuple):
    """What the caller needs to know of a proposed step. All but the first add up over groups."""

    largest: float
    """The largest |score| before the step."""
    norm: float
    distance: float
    """The squared length of the step from the extrapolated point."""
    against: float
    """Positive if the step runs against the momentum."""
    sums: Floats


@dataclass(frozen=True)
class _State(Resident):
    """One group's last two iterates with their scores, and the coefficients that it proposes."""

    coef: Floats
    scores: Floats
    last_coef: Floats
    last_scores: Floats
    proposed: Floats
    proposal: _Proposal


@compiled
def _proximal_step(
    coef: Floats,
    scores: Floats,
    last_coef: Floats,
    last_scores: Floats,
    momentum: float,
    step: float,
    alpha: float,
) -> tuple[Floats, tuple[float, float, float, float]]:
    proposed = np.empty_like(coef)
    largest = norm = distance = against = 0.0
    for j in range(len(coef)):
        point = coef[j] + momentum * (coef[j] - last_coef[j])
        moved = point + step * (scores[j] + momentum * (scores[j] - last_scores[j]))
        proposed[j] = np.sign(moved) * max(abs(moved) - step * alpha, 0.0)
        largest = max(largest, abs(scores[j]))
        norm += abs(proposed[j])
        distance += (proposed[j] - point) ** 2
        against += (point - proposed[j]) * (proposed[j] - coef[j])
    return proposed, (largest, norm, distance, against)


def _step(group: ColumnGroup, state: _State | None, message: Floats | None, *sizes: float) -> _State:
    """Accept the last proposal if its residual's `message` is given; either way make a new one."""
    if message is None:
        assert state is not None
        iterates = state.coef, state.scores, state.last_coef, state.last_scores
    elif state is None:
        scores = group.scores(message)
        iterates = (np.zeros_like(scores), scores) * 2
    else:
        iterates = state.proposed, group.scores(message), state.coef, state.scores
    proposed, totals = _proximal_step(*iterates, *sizes)
    return _State(*iterates, proposed, _Proposal(*totals, group.sums(proposed)))


def _proposal(state: _State) -> _Proposal:
    return state.proposal


def _nonzero(group: ColumnGroup, state: _State) -> tuple[Columns, Floats]:
    positions = np.flatnonzero(state.coef)
    return group.pick(positions), state.coef[positions]


def _itself(value: Any, *_: Any) -> Any:
    return value


def _measure_ones(weights: FoldWeights, chunk: BasisChunk) -> tuple[float, Floats]:
    return 0.0, weights.training(chunk)


class ProximalGradient:
    """Every step is over all columns, so it has no use for those of `start`."""

    def __init__(
        self, problem: Problem, settings: Settings, on_pass: Callable[[], object], start: Columns | None
    ) -> None:
        self._problem = problem
        self._on_pass = on_pass
        self._max_iter = settings.max_iter
        self._tuning = settings.tuning
        groups = problem.placement.groups
        # Groups that each pass would make again are made once, to stay beside their states.
        self._groups = (groups.fan_out(_itself, [None]) if groups.pending else groups).handles
        self._runtime = groups.runtime
        self._steps = 0
        self._states: list[Any] = [None] * len(self._groups)
        self._message_of_ones = problem.placement.message(partial(_measure_ones, problem.weights))[1]
        self._residual = problem.residual(problem.fitted(Columns.none(), np.empty(0), problem.mean_y))
        self._intercept = problem.mean_y
        self._norm = 0.0
        self._curvature = 1.0
        no_step = self._propose(self._residual, 0.0, np.finfo(float).max)
        self._sums = no_step.sums
        self.null = self._solution(no_step.largest, no_step.largest, 1)

    def solve(self, alpha: float, tol: float, next_alpha: float | None = None) -> Solution:
        if alpha >= self.null.alpha and not self._norm:
            return self.null
        speed = 1.0
        momentum = 0.0
        n_iter = 0
        accepted = None
        last = self._residual
        last_sums = self._sums
        while True:
            largest, norm, distance, against, sums = self._propose(accepted, momentum, alpha)
            gap = objective_and_gap(self._residual, self._norm, alpha, largest)[1]
            if gap <= tol or n_iter == self._max_iter:
                return self._solution(alpha, largest, n_iter)
            residual, intercept = self._residual_and_intercept(sums)
            # ‖K·step‖², from the changes that the step makes in the sums and in the message.
            move = sums - self._sums - momentum * (self._sums - last_sums)
            message = self._residual.message
            bend = float(move @ (message + momentum * (message - last.message) - residual.message))
            if bend > self._curvature * distance * (1 + 1e-9) and distance > 0:  # too long a step: backtrack
                self._curvature = max(2 * self._curvature, min(bend / distance, 1e300))
                accepted = None
                continue
            n_iter += 1
            last, last_sums = self._residual, self._sums
            accepted = self._residual = residual
            self._sums = sums
            self._intercept = intercept
            self._norm = norm
            # The first step's size was a guess; later ones only creep up.
            self._curvature *= self._tuning.relaxation if bend > 1e-3 * self._curvature * distance else 0.5
            speed = 1.0 if against > 0 else speed  # a restart
            faster = (1 + np.sqrt(1 + 4 * speed**2)) / 2
            speed, momentum = faster, (speed - 1) / faster

    def _propose(self, accepted: Residual | None, momentum: float, alpha: float) -> _Proposal:
        runtime = self._runtime
        message = None if accepted is None else accepted.message
        self._steps += 1
        if runtime.remote and self._steps % self._tuning.steps_remembered == 0:
            self._states = runtime.share(runtime.run([(_itself, state) for state in self._states]))
        sizes = (momentum, 1 / self._curvature, alpha)
        pairs = zip(self._groups, self._states, strict=True)
        self._states = runtime.hold([(_step, *pair, message, *sizes) for pair in pairs])
        largest, *totals = zip(*runtime.run([(_proposal, state) for state in self._states]), strict=True)
        return _Proposal(max(largest), *(np.sum(parts, axis=0) for parts in totals))

    def _residual_and_intercept(self, sums: Floats) -> tuple[Residual, float]:
        """The best intercept is the mean residual without one, so one pass finds both."""
        self._on_pass()
        problem = self._problem
        raw = problem.residual(problem.placement.fitted(sums))
        if not problem.fit_intercept:
            return raw, 0.0
        mean = float(raw.mean)
        centred = Residual(
            square=max(raw.square - mean**2, 0.0),
            times_fit=raw.times_fit - mean * (problem.mean_y - mean),
            mean=0.0,
            held_out_square=raw.held_out_square + mean * (mean - 2 * raw.held_out_mean),
            held_out_mean=raw.held_out_mean - mean,
            message=raw.message - mean * self._message_of_ones,
        )
        return centred, mean

    def _solution(self, alpha: float, largest: float, n_iter: int) -> Solution:
        pairs = zip(self._groups, self._states, strict=True)
        parts, coefs = zip(*self._runtime.run([(_nonzero, *pair) for pair in pairs]), strict=True)
        objective, gap = objective_and_gap(self._residual, self._norm, alpha, largest)
        held_out = float(self._residual.held_out_square)
        columns, coef = Columns.join(*parts), np.concatenate(coefs)
        return Solution(columns, coef, self._intercept, alpha, objective, gap, n_iter, held_out)
