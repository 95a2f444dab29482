"""The paper's model written out densely, sharing no code with dmmi."""

import itertools

import numpy as np
from sklearn.linear_model import lars_path


def problem(rows=40, features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, features))
    return X, 1 + 2 * X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.2 * rng.normal(size=rows)


def indefinite(U, V):
    """Neither symmetric nor positive definite."""
    return np.tanh(U @ V.T + U.sum(axis=1, keepdims=True) - 0.3)


def dense_design(X, order=2, kernel="gaussian", bandwidth=1.0, blocks=None, at=None, weight=None):
    at = X if at is None else at
    mean = np.average(X, axis=0, weights=weight)
    sd = np.sqrt(np.average((X - mean) ** 2, axis=0, weights=weight))
    mu = bandwidth * 4.5 * sd * len(X) ** -0.1
    parts = []
    for block in map(list, blocks or itertools.combinations(range(X.shape[1]), order)):
        distance = (at[:, None, block] - X[None, :, block]) / mu[block]
        if kernel == "gaussian":
            parts.append(np.exp(-0.5 * (distance**2).sum(axis=2)))
        elif kernel == "laplacian":
            parts.append(np.exp(-np.abs(distance).sum(axis=2)))
        elif kernel == "linear":
            parts.append(np.repeat(at[:, block].prod(axis=1, keepdims=True), len(X), axis=1))
        else:
            parts.append(kernel(at[:, block], X[:, block]))
    return np.hstack(parts)


def dense_lasso(K, y, alpha, intercept=True, weight=None):
    """The least objective, the coefficients and the intercept, by LARS."""
    weight = np.ones(len(y)) if weight is None else weight / weight.mean()
    K_mean, y_mean = (weight @ K / len(y), weight @ y / len(y)) if intercept else (0 * K[0], 0.0)
    A, b = (K - K_mean) * np.sqrt(weight)[:, None], (y - y_mean) * np.sqrt(weight)
    # LARS stops within single precision of alpha_min, so scale y up.
    coef = lars_path(A, b * 1e6, alpha_min=alpha * 1e6, method="lasso", max_iter=5000)[2][:, -1] / 1e6
    return np.mean((b - A @ coef) ** 2) / 2 + alpha * np.abs(coef).sum(), coef, y_mean - K_mean @ coef
