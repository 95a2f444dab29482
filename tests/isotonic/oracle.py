"""Slow, plain answers to check the fast ones against."""

import numpy as np


def rises(points):
    """`‖(zᵢ − zⱼ)⁺‖` for all pairs."""
    return np.linalg.norm(np.maximum(points[:, None] - points[None], 0), axis=2)


def solve_qp(points, y, weight=None, bounds=None, lipschitz=None):
    """Isotonic regression as a quadratic program with every constraint written out."""
    import cvxpy as cp

    gap = rises(points)
    is_constrained = gap == 0 if lipschitz is None else np.ones_like(gap, bool)
    i, j = np.nonzero(is_constrained & ~np.eye(len(y), dtype=bool))
    fitted = cp.Variable(len(y))
    constraints = [fitted[i] - fitted[j] <= (lipschitz or 0) * gap[i, j]] if len(i) else []
    if bounds is not None:
        constraints += [fitted >= bounds[0], fitted <= bounds[1]]
    weight = np.ones(len(y)) if weight is None else weight
    problem = cp.Problem(cp.Minimize(weight @ cp.square(fitted - y)), constraints)
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)
    return fitted.value
