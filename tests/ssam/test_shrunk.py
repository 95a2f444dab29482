"""The paper's model against dense solves."""

import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import KFold

from dmmi import SSAMRegressor, shrunk_design
from dmmi.datasets import make_additive
from tests.ssam.oracle import dense_design, dense_lasso, indefinite, problem
from tests.ssam.traced import Traced


def shrunk(**parameters):
    return SSAMRegressor(basis="shrunk", **{"alpha": 1e-3, **parameters})


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize(("kernel", "rows"), [("gaussian", 250), ("laplacian", 30), (indefinite, 30)])
def test_the_fit_is_that_of_a_dense_solve(kernel, rows, order, intercept):
    X, y = problem(rows)
    model = shrunk(order=order, kernel=kernel, fit_intercept=intercept, tol=1e-8).fit(X, y)
    objective, coef, b = dense_lasso(dense_design(X, order, kernel), y, 1e-3, intercept)
    assert model.objective_ == pytest.approx(objective, rel=1e-7)
    assert model.dual_gap_ <= 1e-8
    new = problem(20, seed=1)[0]
    np.testing.assert_allclose(
        model.predict(new), dense_design(X, order, kernel, at=new) @ coef + b, atol=1e-4
    )


def test_theorem_3_holds_and_names_the_terms_and_centres():
    X, y = problem(120)
    model, K = shrunk(tol=1e-10).fit(X, y), dense_design(X)
    scores = np.abs(K.T @ (y - model.predict(X))).reshape(6, 120) / 120
    assert scores.max() <= 1e-3 * (1 + 1e-8)
    block, row = np.nonzero(scores > 1e-3 * (1 - 1e-8))
    pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    assert set(model.terms_) == {pairs[number] for number in block}
    assert model.support_.tolist() == sorted(set(row))
    sizes = np.abs(dense_lasso(K, y, 1e-3)[1]).reshape(6, 120).sum(axis=1)
    np.testing.assert_allclose(
        model.term_importances_, [sizes[pairs.index(t)] for t in model.terms_], rtol=1e-4
    )
    assert list(model.term_importances_) == sorted(model.term_importances_, reverse=True)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_order_1_with_the_linear_kernel_is_the_lasso(offset):
    X, y = problem(80, 6)
    X = X * [1, 2, 3, 0.1, 1, 1] + offset
    model, lasso = shrunk(order=1, kernel="linear", alpha=0.03).fit(X, y), Lasso(0.03, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.predict(X), lasso.predict(X), atol=1e-6)
    assert model.selected_features_ == np.flatnonzero(lasso.coef_).tolist()


def test_order_n_is_the_kernel_lasso():
    X, y = problem(50, 3)
    K = rbf_kernel(X / (0.3 * 4.5 * X.std(axis=0) * 50**-0.1), gamma=0.5)
    lasso = Lasso(0.01, tol=1e-12, max_iter=10**6).fit(K, y)
    model = shrunk(order=3, bandwidth=0.3, alpha=0.01, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(model.predict(X), lasso.predict(K), atol=1e-6)
    assert model.support_.tolist() == np.flatnonzero(lasso.coef_).tolist()


def test_terms_are_prior_knowledge_of_any_orders():
    X, y = problem(200)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = shrunk(terms=[("b", "a"), "c", ("a", "d"), (1, 2, 3)]).fit(frame, y)
    K = dense_design(X, blocks=[(0, 1), (2,), (0, 3), (1, 2, 3)])
    assert model.objective_ == pytest.approx(dense_lasso(K, y, 1e-3)[0], rel=1e-6)
    assert model.terms_[:2] == [("a", "b"), ("c",)]
    parts = model.predict_terms(frame)
    np.testing.assert_allclose(parts.sum(axis=1) + model.intercept_, model.predict(frame), atol=1e-10)


def test_weights_equal_a_weighted_dense_solve_and_repeated_rows():
    X, y = problem(60)
    weight = np.random.default_rng(0).integers(1, 4, 60)
    model = shrunk(tol=1e-9, weight_type="counts").fit(X, y, weight)
    K = dense_design(X, weight=weight)
    assert model.objective_ == pytest.approx(dense_lasso(K, y, 1e-3, weight=weight)[0], rel=1e-7)
    repeated = shrunk(tol=1e-9).fit(X.repeat(weight, axis=0), y.repeat(weight))
    np.testing.assert_allclose(model.predict(X), repeated.predict(X), atol=1e-6)


def test_support_counts_rows_of_zero_weight():
    X, y = problem(60)
    padded = shrunk().fit(np.vstack([X[:5] + 9, X]), np.r_[y[:5], y], np.r_[np.zeros(5), np.ones(60)])
    assert padded.support_.tolist() == (shrunk().fit(X, y).support_ + 5).tolist()


def test_clip_projects_onto_the_range_of_y():
    X, y = problem()
    free, clipped = (shrunk(order=1, kernel="linear", clip=clip).fit(X, y) for clip in (False, True))
    assert free.predict(50 * X).max() > y.max()
    np.testing.assert_array_equal(clipped.predict(50 * X), np.clip(free.predict(50 * X), y.min(), y.max()))


@pytest.mark.parametrize(("kernel", "rows"), [("gaussian", 120), ("laplacian", 25), ("linear", 25)])
@pytest.mark.parametrize("intercept", [True, False])
def test_both_solvers_agree(kernel, rows, intercept):
    X, y = problem(rows, 3)
    common = {"kernel": kernel, "alpha": 0.02, "bandwidth": 0.3, "fit_intercept": intercept}
    exact = shrunk(**common).fit(X, y)
    apg = shrunk(solver="apg", tol=1e-4, max_iter=20_000, **common).fit(X, y)
    assert exact.objective_ * (1 - 1e-6) <= apg.objective_ <= exact.objective_ * (1 + 1e-4)
    np.testing.assert_allclose(apg.predict(X), exact.predict(X), atol=0.02)


@pytest.mark.parametrize(("solver", "max_iter"), [("apg", 30), ("working-set", 1)])
def test_a_solver_that_stops_short_warns_and_reports_its_true_gap(solver, max_iter):
    X, y = problem(100)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        model = shrunk(solver=solver, max_iter=max_iter).fit(X, y)
    r, K = y - model.predict(X), dense_design(X)
    primal = r @ r / 200 + 1e-3 * model.term_importances_.sum()
    point = r * min(1, 100 * 1e-3 / np.abs(K.T @ r).max())
    dual = (point @ y - point @ point / 2) / 100
    assert model.n_iter_ == max_iter
    assert model.objective_ == pytest.approx(primal, rel=1e-9)
    assert model.dual_gap_ == pytest.approx(1 - dual / primal, rel=1e-6)


def test_acceleration_makes_apg_converge_in_few_steps():
    X, y = problem(100)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        apg = shrunk(solver="apg", max_iter=400).fit(X, y)
    assert apg.objective_ < 1.05 * shrunk().fit(X, y).objective_


def test_cross_validation_scores_each_fold_with_centres_from_its_own_rows():
    X, y = problem(45, 3)
    splits = list(KFold(3).split(X))
    model = shrunk(alpha="cv", cv=splits).fit(X, y)
    K, results = dense_design(X).reshape(45, 3, 45), model.cv_results_
    best = results["mean_test_mse"].argmin()
    assert model.alpha_ == pytest.approx(results["alpha"][best])
    assert 0 < best < len(results["alpha"]) - 1
    for place in (0, best):
        errors = []
        for train, test in splits:
            design = K[:, :, train].reshape(45, -1)
            _, coef, b = dense_lasso(design[train], y[train], results["alpha"][place])
            errors.append(np.mean((y[test] - design[test] @ coef - b) ** 2))
        assert results["mean_test_mse"][place] == pytest.approx(np.mean(errors), rel=0.03)
    np.testing.assert_allclose(shrunk(alpha=model.stage_alphas_).fit(X, y).predict(X), model.predict(X))


def test_a_held_out_row_is_never_a_centre():
    X, y = problem(45, 3)

    def kernel(U, V):
        """Far stronger when it is centred on row 0."""
        return np.exp(-((U[:, None] - V) ** 2).sum(axis=2)) * (1 + 50 * (X[0, :2] == V).all(axis=1))

    split = [(np.arange(15, 45), np.arange(15))]
    results = shrunk(alpha="cv", cv=split, terms=[(0, 1)], kernel=kernel).fit(X, y).cv_results_
    K = kernel(X[15:, :2], X[15:, :2])
    alpha_max = np.abs(K.T @ (y[15:] - y[15:].mean())).max() / 30
    assert results["alpha"][1] < alpha_max <= results["alpha"][0]


@pytest.mark.parametrize("solver", ["working-set", "apg"])
def test_folds_count_by_the_weight_that_they_hold_out(solver):
    X, y = problem(60, 3)
    X, y, weight = X + 3, y + 5 * (np.arange(60) < 10), np.linspace(1, 3, 60)
    splits = [(np.arange(10, 60), np.arange(10)), (np.arange(30), np.arange(30, 60))]
    model = shrunk(alpha="cv", cv=splits, order=1, kernel="linear", solver=solver).fit(X, y, weight)
    results = model.cv_results_
    for alpha, found in zip(results["alpha"], results["mean_test_mse"], strict=True):
        squares = 0
        for train, test in splits:
            lasso = Lasso(alpha, tol=1e-10).fit(X[train], y[train], weight[train])
            squares += weight[test] @ (y[test] - lasso.predict(X[test])) ** 2
        assert found == pytest.approx(squares / (weight[:10].sum() + weight[30:].sum()), rel=0.05)


def test_restarts_make_apg_converge_linearly():
    X, y = problem(80, 6)
    X = X + 0.9 * X[:, :1] * np.arange(6)
    assert (
        shrunk(order=1, kernel="linear", solver="apg", tol=1e-10, max_iter=1000).fit(X, y).dual_gap_ <= 1e-10
    )


def test_the_true_pairs_come_first():
    data = make_additive("g", 500, shuffle=True)
    assert set(shrunk(alpha="cv").fit(data.X, data.y).terms_[:3]) == set(data.pairs)


@pytest.mark.parametrize("case", ["constant column", "duplicate rows", "wide", "one row", "constant y"])
@pytest.mark.parametrize("alpha", [1e-3, "cv"])
def test_degenerate_tables_fit(case, alpha):
    X, y = problem(12, 40) if case == "wide" else problem(1 if case == "one row" else 100)
    if case == "constant column":
        X[:, 3] = 7.0
    elif case == "duplicate rows":
        X, y = np.tile(X[:20], (5, 1)), np.tile(y[:20], 5) + 0.01 * y
    elif case == "constant y":
        y = np.full(100, 3.0)
    model = shrunk(alpha=alpha).fit(X, y)
    assert model.dual_gap_ <= 1e-6
    assert np.mean((model.predict(X) - y) ** 2) <= y.var() * (1 if case == "wide" else 0.2) + 1e-12
    if case == "constant column":
        assert 3 not in model.selected_features_
        np.testing.assert_allclose(model.predict(X + np.array([0, 0, 0, 5])), model.predict(X))


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "linear", indefinite])
def test_shrunk_design_is_the_dense_matrix(kernel):
    X = problem(30)[0]
    K = shrunk_design(da.from_array(X, chunks=7), order=3, kernel=kernel, bandwidth=0.5)
    np.testing.assert_allclose(K.compute(), dense_design(X, 3, kernel, 0.5), atol=1e-13)


def test_shrunk_design_is_lazy_and_no_chunk_crosses_a_block():
    X = make_additive("g", 20_000).X
    with warnings.catch_warnings(action="error"):
        K = shrunk_design(X)
    assert K.shape == (20_000, 900_000)
    assert set(range(20_000, 900_001, 20_000)) <= set(np.cumsum(K.chunks[1]))
    expected = dense_design(X, blocks=[(8, 9)], at=X[4100:4102])[:, -3:]
    np.testing.assert_allclose(K[4100:4102, -3:].compute(), expected, atol=1e-13)


def test_starting_from_a_sample_reaches_the_same_optimum_in_fewer_passes():
    data = make_additive("g", 4000, 4)
    cold = SSAMRegressor("shrunk", alpha=4e-4).fit(data.X, data.y)
    warm = Traced("shrunk", alpha=4e-4).tuned(start_rows=1000).fit(data.X, data.y)
    assert warm.objective_ == pytest.approx(cold.objective_, rel=2e-6)
    assert warm.n_iter_ < cold.n_iter_
