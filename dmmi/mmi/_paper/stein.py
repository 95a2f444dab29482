"""Algorithm 1: the span of the index vectors, from Stein's identity `E[y·T(x)] = β·E[∇²f]·βᵀ`.

`T = s·sᵀ + diag(s′)`, with s the features' score. The paper prints the diagonal as `s² − s′`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from dmmi._parameters import check_choice, check_integer, check_nonnegative, check_positive
from dmmi._records import record
from dmmi._types import Floats
from dmmi.isotonic._inputs import as_matrix, as_vector
from dmmi.mmi._paper.fantope import SOLVERS, sparse_subspace
from dmmi.mmi._paper.scores import ScoreFunction, check_score_function, standard_scores
from dmmi.runtime import Rows, check_cancelled

T = TypeVar("T")

MAX_FEATURES = 2_000
_TILE_CELLS = 1 << 21


class ScoredRows(NamedTuple):
    """What the Stein matrix needs of some rows."""

    score: Floats
    slope: Floats
    """The score's derivative."""
    y: Floats
    weight: Floats


@record("near-net.stein-matrix")
class SteinMatrix:
    matrix: Floats
    theta: float
    """The paper's θ: the largest sixth moment among y and the scores."""
    n_rows: float

    @property
    def paper_penalty(self) -> float:
        return 10 * float(np.sqrt(self.theta * _log(len(self.matrix)) / self.n_rows))


def _log(n_features: int) -> float:
    return float(np.log(max(n_features, 2)))


def stein_matrix(rows: Rows[T], scored: Callable[[T], ScoredRows], truncation: float | None) -> SteinMatrix:
    """The mean of `y·T(x)` with y cut at τ and T at τ², in two passes. By default τ is the paper's."""
    n, moments = rows.sum(_sixth_moments, scored)
    theta = float(moments.max() / n)
    tau = (3 * theta * n / (2 * _log(len(moments) - 1))) ** (1 / 6) if truncation is None else truncation
    matrix = rows.sum(_truncated_sum, scored, float(tau)) / n
    return SteinMatrix((matrix + matrix.T) / 2, theta, float(n))


def _sixth_moments(chunk: T, scored: Callable[[T], ScoredRows]) -> tuple[float, Floats]:
    score, _, y, weight = scored(chunk)
    squares = np.clip(np.column_stack([score, y]), -1e40, 1e40) ** 2  # far only where the weight is tiny
    return weight.sum(), weight @ (squares * squares * squares)


def _truncated_sum(chunk: T, scored: Callable[[T], ScoredRows], tau: float) -> Floats:
    score, slope, y, weight = scored(chunk)
    factor = weight * np.clip(y, -tau, tau)
    cap = tau * tau
    # In most rows no product reaches the cap, and those go to BLAS.
    is_cut = np.abs(score).max(axis=1) > tau
    total = (score[~is_cut].T * factor[~is_cut]) @ score[~is_cut]
    cut = np.flatnonzero(is_cut)
    step = max(1, _TILE_CELLS // total.size)
    for start in range(0, len(cut), step):
        check_cancelled()
        tile = cut[start : start + step]
        total += np.tensordot(factor[tile], np.clip(score[tile, :, None] * score[tile, None], -cap, cap), 1)
    np.fill_diagonal(total, factor @ np.clip(score**2 + slope, -cap, cap))
    return total


def _sd(values: Floats) -> Floats:
    """By column, in any units: the squares of the values themselves may not fit in a float."""
    unit = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
    return unit * (values / unit).std(axis=0)


def check_width(n_features: int, remedy: str) -> None:
    if n_features > MAX_FEATURES:
        raise ValueError(
            f"The Stein matrix takes at most {MAX_FEATURES:,} features; got {n_features:,}. {remedy}"
        )


def check_at_most_features(name: str, count: int, n_features: int) -> None:
    if count > n_features:
        raise ValueError(
            f"{name}={count} exceeds the n_features={n_features} columns of X. Use {n_features} or fewer."
        )


def stein_subspace(
    X: Any,
    y: Any,
    n_indices: int = 2,
    *,
    score_function: ScoreFunction = "gaussian",
    penalty: float | str = "auto",
    truncation: float | None = None,
    solver: str = "auto",
) -> Floats:
    """Estimate the span of β in `E[y|x] = f(βᵀx)`: the paper's Algorithm 1.

    The features must be independent, with a density that vanishes at its ends, and f's mean Hessian
    must be positive definite. X and y are standardised first, so `penalty` and `truncation` have no units.

    Parameters
    ----------
    X : array of shape (n, d)
        At most 2,000 columns.
    y : array of shape (n,)
    n_indices : int
    score_function : {"gaussian", "logistic", "beta"} or callable
        The shape of every feature's density p ("beta" is Beta(6, 6)), or a function that maps X, in its
        own units, to `p′(x)/p(x)` entry by entry.
    penalty : float, "auto" or "paper"
        λ. "auto" is `√(2·log d / n)`, about the size of the matrix's noise. "paper" is
        `10·√(θ·log d / n)`, with θ the largest sixth moment among y and the scores.
    truncation : float, optional
        τ: y is cut at τ and T at τ². By default `(3θn / (2·log d))^(1/6)`.
    solver : {"auto", "cvxpy", "admm"}
        "auto" takes cvxpy if it is installed and the program couples at most 20 features.

    Returns
    -------
    array of shape (d, n_indices)
        Orthonormal columns, in X's units. β is this matrix times an unknown one.
    """
    check_integer("n_indices", n_indices)
    check_score_function(score_function)
    check_nonnegative("penalty", penalty, also=("auto", "paper"))
    check_positive("truncation", truncation, also=[None])
    check_choice("solver", solver, SOLVERS)
    X = as_matrix("X", X, min_rows=2)
    y = as_vector("y", y, len(X))
    check_at_most_features("n_indices", n_indices, X.shape[1])
    check_width(X.shape[1], "Screen the features first.")
    columns = np.flatnonzero(np.ptp(X, axis=0) > 0)
    sd = _sd(X)
    if len(columns) < n_indices or np.ptp(y) == 0:
        raise ValueError(f"y and at least n_indices={n_indices} columns of X must vary.")

    scores = standard_scores(score_function, X, columns, X.mean(axis=0), sd)
    scored = ScoredRows(*scores, (y - y.mean()) / _sd(y), np.ones(len(y)))
    stein = stein_matrix(Rows.of(scored), ScoredRows._make, truncation)
    if isinstance(penalty, str):
        penalty = stein.paper_penalty if penalty == "paper" else np.sqrt(2 * _log(len(columns)) / len(y))
    standard = sparse_subspace(stein.matrix, n_indices, float(penalty), solver)
    used = standard.any(axis=1)
    basis, triangle = np.linalg.qr(standard[used] / sd[columns[used], None])
    Q = np.zeros((X.shape[1], n_indices))
    Q[columns[used]] = basis * np.sign(triangle.diagonal())
    return Q
