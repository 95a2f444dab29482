"""The paper's solver: accelerated proximal gradient, with backtracking and restarts.

Coefficients stay with their sections on the workers. The gradient is affine in them, so the one at
the extrapolated point follows from the last two. An iteration is then one product with K and one
with Kᵀ, and gives the true duality gap too.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats
from dmmi.runtime import Resident
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.operator import Operator, Residual, Section
from dmmi.ssam._lasso.solution import Solution, objective_and_gap

BYTES_PER_COLUMN = 80
# A cluster remembers every step that led to a state, to rebuild it if a worker dies.
_STEPS_REMEMBERED = 250
# Sparse iterates meet far less curvature than the whole of K has, so the step keeps trying to grow.
_RELAX = 0.95


@dataclass(frozen=True)
class _State(Resident):
    """One section's last two iterates with their scores, and the step that it proposes."""

    coef: Floats
    scores: Floats
    last_coef: Floats
    last_scores: Floats
    proposal: Floats
    report: tuple[Floats, Floats]
    """The proposal's spread, and `_propose`'s totals."""


@compiled
def _propose(
    coef: Floats,
    scores: Floats,
    last_coef: Floats,
    last_scores: Floats,
    momentum: float,
    step: float,
    alpha: float,
) -> tuple[Floats, Floats]:
    proposal = np.empty_like(coef)
    largest = norm = distance = against = 0.0
    for j in range(len(coef)):
        point = coef[j] + momentum * (coef[j] - last_coef[j])
        moved = point + step * (scores[j] + momentum * (scores[j] - last_scores[j]))
        proposal[j] = np.sign(moved) * max(abs(moved) - step * alpha, 0.0)
        largest = max(largest, abs(scores[j]))
        norm += abs(proposal[j])
        distance += (proposal[j] - point) ** 2
        against += (point - proposal[j]) * (proposal[j] - coef[j])
    return proposal, np.array([largest, norm, distance, against])


def _step(section: Section, state: _State | None, message: Floats | None, *settings: float) -> _State:
    """Accept the proposal if its residual's `message` is given; either way make a new one."""
    if message is None:
        assert state is not None
        iterates = state.coef, state.scores, state.last_coef, state.last_scores
    elif state is None:
        scores = section.scores(message)
        iterates = (np.zeros_like(scores), scores) * 2
    else:
        iterates = state.proposal, section.scores(message), state.coef, state.scores
    proposal, totals = _propose(*iterates, *settings)
    return _State(*iterates, proposal, (section.spread(proposal), totals))


def _report(state: _State) -> tuple[Floats, Floats]:
    return state.report


def _nonzero(section: Section, state: _State) -> tuple[Columns, Floats]:
    places = np.flatnonzero(state.coef)
    return section.basis.pick(section.piece, places), state.coef[places]


def _itself(value: Any) -> Any:
    return value


class ProximalGradient:
    def __init__(self, operator: Operator, start: Columns | None = None) -> None:
        """`start` is of no use here: the first step is over all columns anyway."""
        self._operator, self._runtime = operator, operator.sections.runtime
        sections = operator.sections
        self._sections = (sections.fan_out(_first, [None]) if sections.pending else sections).handles
        self._states: list[Any] = [None] * len(self._sections)
        self._steps = 0
        self._residual = operator.residual(Columns.none(), np.empty(0), operator.mean_y)
        self._intercept, self._norm, self._curvature = float(operator.mean_y), 0.0, 1.0
        spread, (self.alpha_max, *_) = self._propose(self._residual, 0.0, np.finfo(float).max)
        self._spread = spread
        self.null = self._solution(self.alpha_max, self.alpha_max, 1)

    def _propose(self, accepted: Residual | None, momentum: float, alpha: float) -> tuple[Floats, Floats]:
        runtime, message = self._runtime, None if accepted is None else accepted.message
        self._steps += 1
        if runtime.remote and self._steps % _STEPS_REMEMBERED == 0:
            self._states = runtime.share(runtime.run([(_itself, state) for state in self._states]))
        settings = momentum, 1 / self._curvature, alpha
        pairs = zip(self._sections, self._states, strict=True)
        self._states = runtime.hold([(_step, *pair, message, *settings) for pair in pairs])
        spreads, totals = zip(*runtime.run([(_report, state) for state in self._states]), strict=True)
        total = np.sum(totals, axis=0)
        total[0] = max(part[0] for part in totals)
        return np.sum(spreads, axis=0), total

    def solve(self, alpha: float, tol: float, max_iter: int, next_alpha: float | None = None) -> Solution:
        if alpha >= self.alpha_max and not self._norm:
            return self.null
        speed, momentum, n_iter = 1.0, 0.0, 0
        accepted, last = None, self._residual
        last_spread = self._spread
        while True:
            spread, (largest, norm, distance, against) = self._propose(accepted, momentum, alpha)
            if objective_and_gap(self._residual, self._norm, alpha, largest)[1] <= tol or n_iter == max_iter:
                return self._solution(alpha, largest, n_iter)
            residual, intercept = self._operator.dense_residual(spread)
            # ‖K·move‖², from the move's spread and the change that it makes in the message.
            move = spread - self._spread - momentum * (self._spread - last_spread)
            message = self._residual.message
            bend = move @ (message + momentum * (message - last.message) - residual.message)
            if bend > self._curvature * distance * (1 + 1e-9) and distance > 0:
                self._curvature, accepted = max(2 * self._curvature, min(bend / distance, 1e300)), None
                continue
            n_iter += 1
            last, last_spread = self._residual, self._spread
            accepted = self._residual = residual
            self._spread, self._intercept, self._norm = spread, float(intercept), norm
            # The first step's size was a guess; later ones only creep up.
            self._curvature *= _RELAX if bend > 1e-3 * self._curvature * distance else 0.5
            speed = 1.0 if against > 0 else speed
            faster = (1 + np.sqrt(1 + 4 * speed**2)) / 2
            speed, momentum = faster, (speed - 1) / faster

    def _solution(self, alpha: float, largest: float, n_iter: int) -> Solution:
        pairs = zip(self._sections, self._states, strict=True)
        parts, coefs = zip(*self._runtime.run([(_nonzero, *pair) for pair in pairs]), strict=True)
        objective, gap = objective_and_gap(self._residual, self._norm, alpha, largest)
        held_out = float(self._residual.held_out_square)
        columns, coef = Columns.join(*parts), np.concatenate(coefs)
        return Solution(columns, coef, self._intercept, objective, gap, n_iter, held_out)


def _first(section: Section, _: None) -> Section:
    return section
