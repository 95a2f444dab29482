import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmmi.ssam._lasso.active_set import solve_lasso
from tests.ssam.oracle import dense_lasso


def solve_along(A, y, alphas):
    n = A.shape[1]
    coef, root, order, count = np.zeros(n), np.zeros((n + 1, n + 1)), np.zeros(n, np.int64), 0
    for alpha in alphas:
        count = solve_lasso(A.T @ A / len(y), A.T @ y / len(y), alpha, 1e-10, coef, root, order, count)
        yield alpha, coef, root[:count, :count], order[:count]


@given(st.integers(0, 10**6), st.integers(2, 20), st.integers(1, 30), st.booleans())
def test_each_solution_is_optimal_and_its_factor_exact(seed, rows, columns, twins):
    rng = np.random.default_rng(seed)
    A, y = rng.normal(size=(rows, columns)) + 2 * rng.normal(size=(rows, 1)), rng.normal(size=rows)
    if twins:
        A = np.hstack([A, A, -A[:, :1], A[:, :1] + A[:, -1:], np.zeros((rows, 1))])
    for alpha, coef, root, order in solve_along(A, y, [0.3, 0.003, 0.05, 1e-4, 100.0]):
        scores = A.T @ (y - A @ coef) / rows
        assert np.abs(scores).max() <= alpha * (1 + 1e-6)
        np.testing.assert_allclose(scores[coef != 0], alpha * np.sign(coef[coef != 0]), rtol=1e-6)
        assert set(order) == set(np.flatnonzero(coef))
        upper = np.triu(root)
        np.testing.assert_allclose(upper.T @ upper, A[:, order].T @ A[:, order] / rows, atol=1e-10)


def test_nearly_equal_columns_give_the_answer_of_lars():
    x = np.linspace(0, 1, 60)
    A, y = np.exp(-((x[:, None] - x) ** 2) / 0.5), np.sin(9 * x)
    ((alpha, coef, _, _),) = solve_along(A, y, [1e-5])
    objective = np.mean((y - A @ coef) ** 2) / 2 + alpha * np.abs(coef).sum()
    assert objective == pytest.approx(dense_lasso(A, y, alpha, intercept=False)[0], rel=1e-7)
