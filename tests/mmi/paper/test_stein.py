import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from dmmi.datasets import make_monotone
from dmmi.mmi import stein_subspace
from dmmi.mmi._paper import fantope
from dmmi.mmi._paper.scores import DENSITIES
from dmmi.mmi._paper.stein import ScoredRows, stein_matrix
from dmmi.runtime import Rows

LAWS = {
    "gaussian": stats.norm(),
    "logistic": stats.logistic(scale=np.sqrt(3) / np.pi),
    "beta": stats.beta(6, 6, loc=-np.sqrt(13), scale=2 * np.sqrt(13)),
}


def distance(Q, basis):
    other = np.linalg.qr(basis)[0]
    return np.linalg.norm(Q @ Q.T - other @ other.T)


def noisy_matrix(seed, d):
    rng = np.random.default_rng(seed)
    noise, signal = rng.normal(size=(d, d)), np.pad(rng.normal(size=(4, 2)), [(0, d - 4), (0, 0)])
    return signal @ signal.T + 0.1 * (noise + noise.T)


def objective(W, matrix, penalty):
    return np.sum(W * matrix) - penalty * np.abs(W).sum()


@pytest.mark.parametrize("name", DENSITIES)
def test_named_scores_are_the_derivatives_of_the_log_density(name):
    law, z, step = LAWS[name], np.linspace(-3, 3, 13), 1e-4
    below, at, above = (law.logpdf(z + shift) for shift in (-step, 0, step))
    assert law.std() == pytest.approx(1)
    assert_allclose(
        DENSITIES[name](z), [(above - below) / (2 * step), (above - 2 * at + below) / step**2], atol=1e-5
    )


@pytest.mark.parametrize("name", ["gaussian", "logistic"])
def test_the_matrix_is_the_mean_hessian(name):
    """With the paper's `s² − s′` on the diagonal, it would be off by `2·E[y·s′]`."""
    X = LAWS[name].rvs((200_000, 2), random_state=0)
    scored = ScoredRows(*DENSITIES[name](X), X[:, 0] ** 2 + X[:, 0] * X[:, 1], np.ones(len(X)))
    assert_allclose(
        stein_matrix(Rows.of(scored), ScoredRows._make, 100.0).matrix, [[2, 1], [1, 0]], atol=0.08
    )


@pytest.mark.parametrize("truncation", [1.2, None])
def test_truncation_and_penalty_follow_their_formulas(truncation):
    rng = np.random.default_rng(0)
    X, y, weight = rng.standard_t(3, (300, 5)), 3 * rng.standard_t(3, 300), rng.uniform(1, 2, 300)
    y[0], weight[0] = 1000, 0.01  # beyond the default τ too
    halves = [
        ScoredRows(-X[rows], -np.ones((150, 5)), y[rows], weight[rows])
        for rows in np.split(np.arange(300), 2)
    ]
    stein = stein_matrix(Rows.of(*halves), ScoredRows._make, truncation)

    n, theta = weight.sum(), np.average(np.column_stack([X, y]) ** 6, axis=0, weights=weight).max()
    tau = truncation or (3 * theta * n / (2 * np.log(5))) ** (1 / 6)
    T = np.clip(X[:, :, None] * X[:, None] - np.eye(5), -(tau**2), tau**2)
    assert_allclose(
        stein.matrix, np.average(np.clip(y, -tau, tau)[:, None, None] * T, axis=0, weights=weight)
    )
    assert stein.paper_penalty == pytest.approx(10 * np.sqrt(theta * np.log(5) / n))


@pytest.mark.parametrize(("k", "penalty"), [(1, 0.1), (2, 0.0), (2, 0.05), (2, 0.3), (3, 0.1), (2, 20.0)])
def test_admm_agrees_with_cvxpy(k, penalty):
    matrix = noisy_matrix(k, 12)
    # cvxpy gets the whole matrix, so this also checks the features that are set aside beforehand.
    ours, theirs = fantope.solve_program(matrix, k, penalty, "admm"), fantope._cvxpy(matrix, k, penalty)
    assert objective(ours, matrix, penalty) == pytest.approx(objective(theirs, matrix, penalty), rel=1e-5)
    assert_allclose(ours, theirs, atol=2e-3)
    assert np.trace(ours) == pytest.approx(k, abs=1e-5)
    assert np.abs(np.linalg.eigvalsh(ours) - 0.5).max() < 0.5 + 1e-5
    Q, other = (fantope.sparse_subspace(matrix, k, penalty, solver) for solver in ("admm", "cvxpy"))
    assert_allclose(Q, other, atol=2e-3)


@pytest.mark.parametrize("solver", ["admm", "cvxpy"])
def test_the_penalty_is_subtracted_and_so_drops_features(solver):
    free, sparse = (fantope.sparse_subspace(noisy_matrix(2, 12), 2, lam, solver) for lam in (0.0, 0.3))
    assert free.all()
    assert_array_equal(np.flatnonzero(sparse.any(axis=1)), range(4))


def test_admm_warns_if_it_stops_short(monkeypatch):
    monkeypatch.setattr(fantope, "_MAX_ROUNDS", 1)
    with pytest.warns(UserWarning, match="stopped after 1 rounds"):
        fantope.solve_program(noisy_matrix(0, 12), 2, 0.1, "admm")


@pytest.mark.parametrize(("score", "d"), [("gaussian", 10), ("beta", 10), ("gaussian", 100)])
def test_recovers_the_span_of_a_convex_link(score, d):
    data = make_monotone("softplus", 20_000, d)
    Q = stein_subspace(data.X, data.y, score_function=score)
    assert_allclose(Q.T @ Q, np.eye(2), atol=1e-12)
    assert distance(Q, data.coef.T) < 0.35


def test_the_papers_penalty_leaves_single_features():
    data = make_monotone("softplus", 4000)
    assert stein_subspace(data.X, data.y, penalty="paper").any(axis=1).sum() == 2


def test_extreme_units_do_not_matter():
    data = make_monotone(n_features=6)
    assert distance(stein_subspace(1e200 * data.X, 1e-200 * data.y), stein_subspace(data.X, data.y)) < 1e-4


def test_a_users_score_is_in_the_users_units():
    data, unit = make_monotone("softplus", 3000, 6), np.array([1e-3, 1, 50, 1, 2, 1e4])
    X = data.X * unit + 7
    by_function = stein_subspace(X, data.y, score_function=lambda x: -(x - X.mean(axis=0)) / X.var(axis=0))
    assert distance(by_function, stein_subspace(X, data.y)) < 1e-4
    assert distance(by_function, stein_subspace(data.X, data.y) / unit[:, None]) < 1e-4


@pytest.mark.parametrize(
    ("d", "options", "message"),
    [
        (3, {"n_indices": 4}, "n_indices=4 exceeds"),
        (3, {"y": np.ones(30)}, "must vary"),
        (3, {"X": np.full((30, 3), np.nan)}, "X contains NaN"),
        (3, {"penalty": -1}, "penalty must be"),
        (3, {"score_function": "uniform"}, "score_function must be"),
        (3, {"score_function": np.sum}, "must return its argument's shape"),
        (3, {"score_function": lambda x: np.where(x > 0, np.inf, 0)}, "score_function is not finite"),
        (100, {"solver": "cvxpy", "penalty": 0}, 'Use solver="admm"'),
        (2001, {}, "at most 2,000 features"),
    ],
)
def test_refusals_name_the_cause(d, options, message):
    data = make_monotone(n_samples=30, n_features=d, sparsity=2)
    with pytest.raises(ValueError, match=message):
        stein_subspace(**{"X": data.X, "y": data.y, **options})
