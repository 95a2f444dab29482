"""Program (2) of Algorithm 1: maximise `tr(WΣ) − λ·‖W‖₁` subject to `0 ⪯ W ⪯ I` and `tr W = k`.

The paper prints `+ λ‖W‖₁`, which would reward dense solutions and is not concave.
"""

import warnings

import numpy as np
from numpy.linalg import norm

from dmmi._types import Floats, Ints
from dmmi.exceptions import ConvergenceWarning, warn
from dmmi.isotonic._optional import is_installed, require
from dmmi.runtime import check_cancelled

SOLVERS = ("auto", "cvxpy", "admm")
_AUTO_CVXPY = 20
_MAX_COUPLED = {"cvxpy": 60, "admm": 500}
_MAX_ROUNDS = 5_000
# Of the matrix's largest entry. A slow run is slow in its last digits, which sampling error swamps.
_TIGHT = 1e-7
_LOOSE = 1e-5
_PATIENCE = 300
_ZERO = 1e-6


def sparse_subspace(matrix: Floats, k: int, penalty: float, solver: str = "auto") -> Floats:
    """The k leading eigenvectors of the program's solution, as columns. Unused features' rows are zero."""
    W = solve_program(matrix, k, penalty, solver)
    used = np.flatnonzero(np.abs(W).max(axis=1) > _ZERO)
    basis = np.linalg.eigh(W[np.ix_(used, used)])[1][:, -k:]
    # W's leading eigenvalues are all near 1, so rounding would pick the basis. The matrix picks it instead.
    basis = basis @ np.linalg.eigh(basis.T @ matrix[np.ix_(used, used)] @ basis)[1][:, ::-1]
    basis[np.abs(basis) < _ZERO**2] = 0.0
    Q = np.zeros((len(matrix), k))
    Q[used] = basis * np.sign(basis[np.abs(basis).round(9).argmax(axis=0), np.arange(k)])
    return Q


def solve_program(matrix: Floats, k: int, penalty: float, solver: str = "auto") -> Floats:
    """The optimal W."""
    kept = _contenders(matrix, k, penalty)
    if solver == "auto":
        solver = "cvxpy" if len(kept) <= _AUTO_CVXPY and is_installed("cvxpy") else "admm"
    if len(kept) > _MAX_COUPLED[solver]:
        other = 'solver="admm", ' if solver == "cvxpy" else ""
        raise ValueError(
            f"The semidefinite program couples {len(kept):,} features, and {solver} takes at most "
            f"{_MAX_COUPLED[solver]}. Use {other}a larger penalty or fewer features."
        )
    W = np.zeros_like(matrix)
    block = np.ix_(kept, kept)
    if len(kept) == k:
        W[block] = np.eye(k)
    else:
        unit = np.abs(matrix[block]).max() or 1.0
        W[block] = (_cvxpy if solver == "cvxpy" else _admm)(matrix[block] / unit, k, penalty / unit)
    return W


def _contenders(matrix: Floats, k: int, penalty: float) -> Ints:
    """The features that an optimal W may need.

    One whose off-diagonal entries are all within λ gains nothing from any other, so among those only
    the k largest diagonal entries count.
    """
    is_coupled = ((np.abs(matrix) > penalty) & ~np.eye(len(matrix), dtype=bool)).any(axis=1)
    alone = np.flatnonzero(~is_coupled)
    largest = alone[np.argsort(-matrix.diagonal()[alone], kind="stable")[:k]]
    return np.union1d(np.flatnonzero(is_coupled), largest)


def _cvxpy(matrix: Floats, k: int, penalty: float) -> Floats:
    require("cvxpy", 'solver="cvxpy"', 'use solver="admm"')
    import cvxpy as cp

    W = cp.Variable(matrix.shape, PSD=True)
    objective = cp.Maximize(cp.sum(cp.multiply(matrix, W)) - penalty * cp.sum(cp.abs(W)))
    problem = cp.Problem(objective, [np.eye(len(matrix)) >> W, cp.trace(W) == k])
    with warnings.catch_warnings():  # "inaccurate" is still within 10⁻⁴, far under the sampling error
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        try:
            problem.solve(solver="CLARABEL")
        except cp.SolverError as error:
            raise RuntimeError('The semidefinite program\'s solver failed. Try solver="admm".') from error
    if problem.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise RuntimeError(f'The semidefinite program ended as "{problem.status}". Try solver="admm".')
    return _project(np.asarray(W.value), k)  # the solver's point may lie just outside the set


def _admm(matrix: Floats, k: int, penalty: float) -> Floats:
    """Alternate between a feasible W and a sparse copy of it, until the two agree and stand still."""
    sparse = np.zeros_like(matrix)
    dual = np.zeros_like(matrix)
    rho = 1.0
    for step in range(1, _MAX_ROUNDS + 1):
        check_cancelled()
        W = _project(sparse + (matrix - dual) / rho, k)
        moved = dual + rho * (1.6 * W - 0.6 * sparse)  # over-relaxed
        dual = np.clip(moved, -penalty, penalty)
        previous = sparse
        sparse = (moved - dual) / rho
        apart = W - sparse
        change = rho * (sparse - previous)
        if max(np.abs(apart).max(), np.abs(change).max()) < (_TIGHT if step < _PATIENCE else _LOOSE):
            return sparse
        if step % 10 == 0 and step < _MAX_ROUNDS / 2 and penalty > 0:
            primal_error, dual_error = norm(apart) * norm(dual), norm(change) * norm(W)
            rho *= 2.0 if primal_error > 3 * dual_error else 0.5 if dual_error > 3 * primal_error else 1.0
    gap = np.linalg.eigvalsh(matrix - dual)[-k:].sum() - np.sum(matrix * W) + penalty * np.abs(W).sum()
    if gap > 1e-3:
        warn(
            f"The semidefinite program stopped after {_MAX_ROUNDS:,} rounds with a relative gap of "
            f"{gap:.2g}, so the subspace is approximate. A larger penalty converges sooner.",
            ConvergenceWarning,
        )
    return sparse


def _project(matrix: Floats, k: int) -> Floats:
    """The nearest feasible W: eigenvalues are shifted until, cut to [0, 1], they add up to k."""
    values, vectors = np.linalg.eigh(matrix)
    shifts = np.sort(np.append(values, values - 1))[::-1]
    totals = np.clip(values - shifts[:, None], 0, 1).sum(axis=1)
    values = np.clip(values - np.interp(k, totals, shifts), 0, 1)
    vectors = vectors[:, values > 0]
    return (vectors * values[values > 0]) @ vectors.T
