"""Fits at the edge of double precision end with a sound model, and say if it is not the optimum."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from dmmi import SSAMRegressor
from dmmi.ssam._lasso.active_set import solve_lasso
from tests.ssam.oracle import problem
from tests.ssam.traced import Traced

X, y = problem(200)


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
@pytest.mark.parametrize("alpha", [1e-14, 1e-300])
def test_an_alpha_as_small_as_rounding_warns_and_still_fits(basis, alpha):
    with pytest.warns(ConvergenceWarning, match="Raise alpha"):
        model = SSAMRegressor(basis, alpha=alpha, max_iter=30).fit(X, y)
    assert model.score(X, y) > 0.95
    assert model.dual_gap_ > model.tol


def test_a_step_that_rounding_made_worse_is_not_taken(monkeypatch):
    def overshooting(gram, with_y, alpha, slack, coef, *rest):
        count = solve_lasso(gram, with_y, alpha, slack, coef, *rest)
        coef *= 1 if len(steps) == 0 else 100
        steps.append(count)
        return count

    steps = []
    with pytest.warns(ConvergenceWarning):
        first = SSAMRegressor("shrunk", alpha=1e-4, max_iter=1).fit(X, y)
    monkeypatch.setattr("dmmi.ssam._lasso.working_set.solve_lasso", overshooting)
    with pytest.warns(ConvergenceWarning):
        model = SSAMRegressor("shrunk", alpha=1e-4).fit(X, y)
    assert (len(steps), model.objective_) == (2, pytest.approx(first.objective_))


def test_a_tiny_alpha_stops_before_it_interpolates():
    with pytest.warns(ConvergenceWarning):
        assert Traced(alpha=1e-8).tuned(most_columns_if_tiny=60).fit(X, y).n_iter_ < 5
    assert Traced(alpha=1e-3).tuned(most_columns_if_tiny=60).fit(X, y).dual_gap_ <= 1e-6


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
def test_a_fold_on_which_y_is_constant_scores_its_mean(basis):
    errors = SSAMRegressor(basis).fit(X, np.arange(200) == 3).cv_results_["mean_test_mse"]
    assert np.isfinite(errors).all()
    assert errors[0] == pytest.approx(1 / 200, rel=0.01)


def test_kernels_too_wide_to_tell_the_rows_apart_give_finite_errors():
    model = SSAMRegressor("shrunk", bandwidth=1e6).fit(X, y)
    assert np.isfinite(model.cv_results_["mean_test_mse"]).all()


@pytest.mark.parametrize("unit", [1e-45, 1e45])
def test_the_linear_kernel_takes_small_and_large_units(unit):
    plain = SSAMRegressor("shrunk", kernel="linear", alpha=0.003).fit(X, y)
    scaled = SSAMRegressor("shrunk", kernel="linear", alpha=0.003 * unit**2).fit(X * unit, y)
    assert scaled.terms_ == plain.terms_ != []
    np.testing.assert_allclose(scaled.predict(X * unit), plain.predict(X))


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_the_linear_kernel_refuses_products_that_cannot_be_squared(unit):
    with pytest.raises(ValueError, match="Rescale X"):
        SSAMRegressor("shrunk", kernel="linear").fit(X * unit, y)
