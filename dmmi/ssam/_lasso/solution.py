"""What a solver returns, and the duality gap on which both stop."""

from typing import Protocol

from dmmi._records import record
from dmmi._types import Floats
from dmmi.ssam._lasso.basis import Columns
from dmmi.ssam._lasso.problem import Residual


@record("ssam.solution")
class Solution:
    """A lasso's nonzero columns, for the standardised y."""

    columns: Columns
    coef: Floats
    intercept: float
    alpha: float
    objective: float
    gap: float
    """The duality gap divided by the objective."""
    n_iter: int
    held_out_mse: float


class Solver(Protocol):
    """Solves for one alpha after another, each from the last."""

    null: Solution
    """The model with no columns, at the least alpha for which it is optimal."""

    def solve(self, alpha: float, tol: float, next_alpha: float | None = None) -> Solution: ...


def objective_and_gap(residual: Residual, norm: float, alpha: float, largest: float) -> tuple[float, float]:
    """For coefficients of this 1-norm, whose residual's largest score is `largest`.

    The dual point is the residual, shrunk until no score passes alpha. The gap is written so that
    nothing of the objective's own size cancels.
    """
    shrink = 1.0 if largest <= alpha else alpha / largest
    objective = residual.square / 2 + alpha * norm
    gap = (1 - shrink) ** 2 * residual.square / 2 + alpha * norm - shrink * residual.times_fit
    return float(objective), float(max(gap, 0.0) / objective) if objective else 0.0
