"""The parts of the default monotone model, each against an independent answer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import NdBSpline
from scipy.optimize import isotonic_regression, nnls

from dmmi.data import Accepts, read_table
from dmmi.losses import Spline, SquaredError, weighted_quantiles
from dmmi.mmi._smooth.descent import descend, start
from dmmi.mmi._smooth.describe import Settings, describe_problem
from dmmi.mmi._smooth.directions import Directions
from dmmi.mmi._smooth.equations import Design
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.order_program import ZERO, solve_ordered
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.validation import Errors
from dmmi.mmi._smooth.weighting import reweighted
from dmmi.runtime import LocalRuntime, Rows
from dmmi.terms import Axis, Term

seeds = st.integers(0, 10_000)


@given(seed=seeds)
def test_a_chain_is_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    y, weight, first = rng.normal(size=30), rng.uniform(0.1, 10, 30), rng.normal(size=30)
    order = np.column_stack([np.arange(1, 30), np.arange(29)])
    found = solve_ordered(np.diag(weight), weight * (y - first), first, order, gap=1e-10)
    assert_allclose(found, isotonic_regression(y, weights=weight).x, atol=1e-4)


@given(seed=seeds)
def test_bounds_at_zero_are_nonnegative_least_squares(seed):
    rng = np.random.default_rng(seed)
    A, y = rng.normal(size=(40, 12)) + rng.normal(size=(40, 1)), rng.normal(size=40)
    order = np.column_stack([np.arange(12), np.full(12, ZERO)])
    assert_allclose(solve_ordered(A.T @ A, A.T @ y, np.zeros(12), order, gap=1e-10), nnls(A, y)[0], atol=1e-4)


def random_spline(rng, k, size=6):
    flat = Spline.flat(rng.exponential(size=(100, k)), np.ones(100), size, 0.15, 0.65)
    return replace(flat, coefficients=rng.normal(size=(size,) * k))


def test_a_grid_of_constraints_matches_cvxpy():
    import cvxpy as cp

    rng = np.random.default_rng(0)
    A, y = rng.normal(size=(60, 36)), rng.normal(size=60)
    y += A @ np.arange(36) / 30
    grid = cp.Variable((6, 6))
    rising = [cp.diff(grid, axis=0) >= 0, cp.diff(grid, axis=1) >= 0]
    cp.Problem(cp.Minimize(cp.sum_squares(A @ cp.vec(grid, order="C") - y)), rising).solve(solver="CLARABEL")
    found = solve_ordered(A.T @ A, A.T @ y, np.zeros(36), random_spline(rng, 2).order(), gap=1e-9)
    assert_allclose(found, grid.value.ravel(), atol=1e-4)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_spline_and_its_gradient_match_scipy(k):
    rng = np.random.default_rng(k)
    spline, points = random_spline(rng, k), rng.uniform(0, 3, (50, k))
    oracle = NdBSpline(tuple(spline.knots), spline.coefficients, 3)
    values, gradient, places, basis = spline.expand(points)
    assert_allclose(values, oracle(points), atol=1e-12)
    assert_allclose(gradient.T, [oracle(points, nu=axis) for axis in np.eye(k, dtype=int)], atol=1e-11)
    assert_allclose((spline.coefficients.ravel()[places] * basis).sum(axis=1), values, atol=1e-12)
    assert_allclose(spline(np.full((1, k), 1e300)), spline.coefficients.ravel()[-1])
    assert not spline.expand(np.full((1, k), 1e300))[1].any()


def test_falls_within_the_solvers_tolerance_are_removed():
    rng = np.random.default_rng(0)
    coefficients = random_spline(rng, 3).with_coefficients(1e-9 * rng.normal(size=216)).coefficients
    assert all(np.diff(coefficients, axis=axis).min() >= 0 for axis in range(3))


def test_a_plane_has_slope_but_no_curvature():
    spline = random_spline(np.random.default_rng(0), 2)
    a, b = ((knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3 for knots in spline.knots)
    plane, saddle = np.add.outer(3 * a, 4 * b).ravel(), np.outer(a, b).ravel()
    slope, curvatures = spline.roughness()
    assert plane @ slope @ plane == pytest.approx(25)
    assert_allclose(curvatures @ plane @ plane, 0, atol=1e-8)
    assert_allclose(curvatures @ saddle @ saddle, [0, 0, 1], atol=1e-8)


@given(seed=seeds)
def test_weighted_quantiles_are_those_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    x, counts, shares = rng.normal(size=20), rng.integers(1, 4, 20), np.arange(9) / 8
    expected = np.quantile(x.repeat(counts), shares, method="inverted_cdf")
    assert_allclose(weighted_quantiles(x, counts * 0.1, shares), expected)


def started(k, heteroscedastic=False):
    """A task with weights, missing values and a falling feature, and a state before any descent."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    X[::7, 2] = 0.5  # to be hidden: one value, so that those rows are no noisier than the rest
    signal = np.exp(X[:, 0] / 2) - np.tanh(X[:, 1]) + 0.3 * X[:, 2]
    y = signal + 0.1 * rng.normal(size=400) * (signal + 2 if heteroscedastic else 1)
    X[::7, 2] = np.nan
    accepts = Accepts(missing=True, levels=False, ordered=True, who="test")
    weight = np.arange(400) % 3 + 1
    table, _ = read_table(X, y, weight, None, runtime=LocalRuntime(), accepts=accepts, cv=3, seed=0)
    sample, signs = table.sample(400), np.array([1, -1, 1])
    problem = describe_problem(table, sample, Settings(SquaredError(), Directions.of(signs), k, True))
    task = Task(problem, sample, fold=1)
    calibrations = tuple(problem.calibration(sample, j, sign) for j, sign in enumerate(signs))
    return task, start(task, calibrations, rng.uniform(0.2, 1, (k, 3)))


@pytest.mark.parametrize("k", [1, 2, 3])
def test_normal_equations_over_chunks_match_a_numerical_jacobian(k):
    task, state = started(k)
    parameters = Parameters(state, np.ones((k, 3), dtype=bool), free_calibrations=True)
    rows = task.training

    def predict(vector):
        terms = [
            Term((one.basis.axis,), np.r_[vector[span], one.values[len(vector[span]) :]])
            for one, span in zip(state.calibrations, parameters.calibrations.values(), strict=True)
        ]
        link = replace(
            state.link, coefficients=vector[parameters.link].reshape(state.link.coefficients.shape)
        )
        return Formula(tuple(terms), vector[parameters.loadings].reshape(k, 3), link).predict(rows.X)

    here = parameters.pack(state)
    J = np.array([predict(here + step) - predict(here - step) for step in 1e-6 * np.eye(len(here))]) / 2e-6
    residual = task.problem.response.units.standardise(rows.y) - predict(here)
    chunks = Rows.of(*map(rows.take, np.split(np.arange(len(rows.y)), [1, 150])))
    design = Design(replace(task, whole=chunks), state.calibrations)
    found = design.equations(state, parameters)
    assert_allclose(found.gram, (J * rows.weight) @ J.T, atol=1e-5)
    assert_allclose(found.moment, J @ (rows.weight * residual), atol=1e-5)
    assert_allclose(design.misfit(state).deviance, rows.weight @ residual**2)


def test_a_step_is_constrained_in_every_direction():
    _, state = started(2)
    parameters = Parameters(state, np.ones((2, 3), dtype=bool), free_calibrations=True)
    size, order = len(state.link.coefficients), parameters.order(state)
    assert len(order) == 2 * size * (size - 1) + sum(one.basis.n_knots - 1 for one in state.calibrations) + 6
    upper, lower = np.append(parameters.pack(state), 0)[order.T]
    assert (upper >= lower).all()


def test_calibrations_are_interpolants_of_mean_0_and_variance_1():
    task, state = started(1)
    formula = descend(task, state, 3).formula
    calibrated = formula.calibrated(task.sample.X)
    moments = np.average([calibrated, calibrated**2], axis=1, weights=task.sample.weight)
    assert_allclose(moments.T, [[0, 1]] * 3, atol=1e-6)
    x, term = np.linspace(-9, 9, 200), formula.calibrations[1]
    expected = np.interp(x, term.axes[0].knots, term.on_knots)
    assert_allclose(formula.calibrated(np.tile(x[:, None], 3))[:, 1], expected, atol=1e-12)


@given(seed=seeds)
def test_a_calibration_does_not_overshoot_a_knot(seed):
    # Just below a knot the share of the way may round to 1, and −1 + (0.1 + 1) exceeds 0.1.
    rng = np.random.default_rng(seed)
    knots, values = (
        np.r_[-3, 1, 1 + rng.random(8).cumsum()],
        np.r_[-1, 0.1, 0.1 + rng.random(8).cumsum(), 0, 0],
    )
    x = np.sort(np.r_[knots, np.nextafter(knots, -9), np.nextafter(knots, 99)])
    formula = Formula((Term((Axis(0, knots),), values),), np.ones((1, 1)), None)
    assert np.diff(formula.calibrated(x[:, None])[:, 0]).min() >= 0


def test_a_descent_reaches_the_noise():
    task, state = started(2)
    assert descend(task, state, 20).dispersion < 0.3 * state.dispersion


@pytest.mark.parametrize(("heteroscedastic", "low", "high"), [(False, 0.7, 1.4), (True, 1.5, 10.0)])
def test_rows_are_reweighted_only_where_the_noise_varies(heteroscedastic, low, high):
    task, state = started(1, heteroscedastic)
    state = descend(task, state, 10)
    factor = reweighted(task, state).sample.weight / task.sample.weight
    bottom, top = np.array_split(factor[np.argsort(state.formula.predict(task.sample.X))], 10)[::9]
    assert low < bottom.mean() / top.mean() < high
    assert np.average(factor, weights=task.sample.training_weight(1)) == pytest.approx(1)


def test_a_gain_must_exceed_its_standard_error():
    weights, wobble = np.ones((1, 100)), np.resize([0.9, -0.9], (1, 100))
    plain = Errors(np.ones((1, 100)), weights)
    assert Errors(0.97 * plain.deviances, weights).is_clearly_below(plain, by=0.005)
    assert not Errors(0.97 * plain.deviances + wobble, weights).is_clearly_below(plain, by=0.005)
    assert not Errors(0.999 * plain.deviances, weights).is_clearly_below(plain, by=0.005)
