"""Algorithms 2, 4 and 6, sparse matrix isotonic regression: the choice of solver, and its limits."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dmmi._parameters import check_choice, check_integer, check_positive
from dmmi._types import Floats, Ints
from dmmi.isotonic._inputs import as_bounds, as_matrix, as_vector, power_of_two
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._optional import require
from dmmi.mmi._indices import project
from dmmi.mmi._paper.stein import check_at_most_features
from dmmi.mmi._paper.subsets import Problem, Search, swap, try_all

SOLVERS = ("auto", "mip", "enumerate", "swap")
MAX_SECONDS = 3_600
_CHEAP_SECONDS = 5.0
_MAX_PROGRAM_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class SparseIsotonicFit:
    """The result of `sparse_isotonic_regression`."""

    support: Ints
    """The chosen features' positions, ascending."""
    fitted: Floats
    loss: float
    """The sum of squared residuals."""
    optimal: bool
    """Whether it is proved that no other support does better."""
    _M: Floats = field(repr=False)
    _link: Interpolant = field(repr=False)

    def predict(self, X: Any) -> Floats:
        """The paper's function at each row: the step function, or with `lipschitz` Algorithm 5's."""
        X = as_matrix("X", X, min_rows=0)
        if X.shape[1] != len(self._M):
            raise ValueError(f"X must have the {len(self._M)} columns that were fitted; got shape {X.shape}.")
        return self._link(project(X, self._M, self.support))


@dataclass(frozen=True)
class Size:
    """What a problem's cost depends on. Seconds are those of a nominal core, so choices are repeatable."""

    n_rows: int
    n_indices: int
    n_features: int
    sparsity: int
    n_subsets: int
    lipschitz: bool

    @staticmethod
    def of(problem: Problem) -> "Size":
        shape = len(problem.y), problem.M.shape[1], len(problem.active)
        return Size(*shape, problem.sparsity, problem.n_subsets, problem.lipschitz is not None)

    @property
    def fit_seconds(self) -> float:
        n = self.n_rows
        if self.lipschitz:
            return 5e-4 + (2e-7 if self.n_indices > 1 else 2e-8) * n**2
        if self.n_indices > 2:
            return 5e-4 + 1e-5 * n + 2e-9 * n**2
        return 5e-5 + (7e-7 if self.n_indices == 2 else 1e-7) * n

    def seconds(self, solver: str) -> float:
        if solver == "mip":
            return self.n_rows**3 * (2e-3 if self.lipschitz else 1e-4)
        swaps = 3 * self.sparsity * max(1, self.n_features - self.sparsity)
        return self.fit_seconds * min(self.n_subsets, swaps if solver == "swap" else 10**100)

    def choose(self, solver: str, cheap_seconds: float) -> str:
        """Resolve "auto", and refuse a solver that could not finish."""
        if solver == "auto":
            is_cheap = self.seconds("enumerate") <= max(cheap_seconds, self.seconds("swap"))
            return "enumerate" if is_cheap else "swap"
        if solver == "enumerate" and self.seconds(solver) > MAX_SECONDS:
            raise ValueError(
                f"Enumeration of about 10^{math.log10(self.n_subsets):.0f} subsets of {self.n_rows:,} rows "
                'would take over an hour. Use solver="swap", fewer features or a lower sparsity.'
            )
        if solver == "mip":
            require("ortools", 'solver="mip"', 'use solver="enumerate", which reaches the same optimum')
        if solver == "mip" and self.n_rows > (most := self._most_program_rows()):
            other = self.choose("auto", MAX_SECONDS)
            raise ValueError(
                f'solver="mip" takes at most {most} rows with {self.n_features:,} features; got '
                f'{self.n_rows:,}. Use solver="{other}"'
                + (", which reaches the same optimum." if other == "enumerate" else ".")
            )
        return solver

    def _most_program_rows(self) -> int:
        cells_a_pair = self.n_indices * max(1, self.n_features) ** (2 if self.lipschitz else 1)
        return min(40 if self.lipschitz else 200, math.isqrt(_MAX_PROGRAM_CELLS // cells_a_pair))


def solve(problem: Problem, solver: str, time_limit: float | None) -> tuple[Search, bool]:
    """The best subset found by "mip", "enumerate" or "swap", and whether it is proved the best."""
    search = Search(problem, time_limit)
    if solver == "enumerate":
        if problem.n_subsets > 1_000:  # so that a time limit finds a good subset already there
            swap(search)
        return search, try_all(search)
    swap(search)
    if solver == "swap":
        return search, problem.n_subsets == 1
    from dmmi.mmi._paper.programs import prove  # imports OR-Tools

    return search, prove(search)


def sparse_isotonic_regression(
    X: Any,
    y: Any,
    M: Any,
    sparsity: int,
    solver: str = "auto",
    bounds: tuple[float | None, float | None] | None = None,
    lipschitz: float | None = None,
    time_limit: float | None = 60.0,
) -> SparseIsotonicFit:
    """Find the features I and the monotone f that minimise `Σ (yᵢ − f(M(I)ᵀxᵢ))²`.

    `M(I)` is M with the rows outside I set to zero. This is the paper's Algorithm 2, and with `lipschitz`
    its Algorithms 4 and 6.

    Parameters
    ----------
    X : array of shape (n, d)
    y : array of shape (n,)
    M : array of shape (d, k)
        Nonnegative.
    sparsity : int
        How many features I holds.
    solver : {"auto", "mip", "enumerate", "swap"}
        "mip" solves the paper's integer program, which is practical up to about 30 rows. "enumerate" fits
        every subset, and reaches the same optimum far sooner. "swap" is a local search that proves
        nothing. "auto" enumerates if that takes a few seconds at most, and swaps otherwise.
    bounds : (low, high), optional
        The range of f. The paper's is (0, b).
    lipschitz : float, optional
        A limit on the slope of f.
    time_limit : float, optional
        Seconds, after which the best support so far is returned with `optimal=False`.

    Returns
    -------
    SparseIsotonicFit
        With `support`, `fitted`, `loss`, `optimal` and `predict(X)`.
    """
    check_choice("solver", solver, SOLVERS)
    check_positive("lipschitz", lipschitz, also=[None])
    check_positive("time_limit", time_limit, also=[None])
    low, high = as_bounds(bounds)
    X, M = as_matrix("X", X, min_rows=2), as_matrix("M", M)
    y = as_vector("y", y, len(X))
    if len(M) != X.shape[1]:
        raise ValueError(f"M must have a row for each of the {X.shape[1]} columns of X; got shape {M.shape}.")
    if M.min() < 0:
        raise ValueError(f"M must be nonnegative; got a negative entry, {M.min()}. Pass np.maximum(M, 0).")
    with np.errstate(over="ignore"):
        if np.isinf(np.abs(X).max(axis=0) @ M).any():
            raise ValueError("X @ M is too large for a float. Scale X or M down.")
    check_integer("sparsity", sparsity)
    check_at_most_features("sparsity", sparsity, X.shape[1])

    unit = power_of_two(np.abs(y).max())  # so that squares stay in range
    slope = None if lipschitz is None else lipschitz / unit
    problem = Problem(X, y / unit, np.ones(len(y)), M, int(sparsity), (low / unit, high / unit), slope)
    search, optimal = solve(problem, Size.of(problem).choose(solver, _CHEAP_SECONDS), time_limit)
    fitted = search.fitted * unit
    method = "step" if lipschitz is None else "lipschitz"
    link = Interpolant.through(project(X, M, search.subset), fitted, lipschitz, method, (low, high), False)
    support = problem.support(search.subset)
    loss = search.loss * unit * unit
    return SparseIsotonicFit(support, fitted, loss, optimal, M.copy(), link)
