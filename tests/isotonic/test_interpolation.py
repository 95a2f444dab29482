import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.isotonic import interpolate, isotonic_regression
from dmmi.isotonic._interpolation import Interpolant

KINDS = [("step", None), ("lipschitz", 0.8), ("midpoint", None), ("midpoint", 0.8)]


def fitted_points(seed, n, k, lipschitz):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, k)).round(1)
    values = isotonic_regression(points, points.sum(axis=1) + rng.normal(size=n), lipschitz=lipschitz)
    return points, values, 1.5 * rng.normal(size=(200, k)).round(1)


def lowest(points, values, queries, lipschitz):
    gap = np.linalg.norm(np.maximum(points - queries[:, None], 0), axis=2)
    cost = np.where(gap > 0, np.inf, 0) if lipschitz is None else lipschitz * gap
    return np.maximum((values - cost).max(axis=1), values.min())


@given(st.integers(0, 1000), st.integers(1, 300), st.integers(1, 4), st.sampled_from(KINDS))
def test_equals_the_formula_with_and_without_pruning(seed, n, k, kind):
    method, lipschitz = kind
    points, values, queries = fitted_points(seed, n, k, lipschitz)
    expected = lowest(points, values, queries, lipschitz)
    if method == "midpoint":
        inside = np.clip(queries, points.min(axis=0), points.max(axis=0))
        expected = (
            lowest(points, values, inside, lipschitz) - lowest(-points, -values, -inside, lipschitz)
        ) / 2
    assert_allclose(interpolate(points, values, queries, method, lipschitz), expected, atol=1e-9)
    assert_allclose(Interpolant.through(points, values, lipschitz, method)(queries), expected, atol=1e-9)


@pytest.mark.parametrize(("method", "lipschitz"), KINDS)
def test_passes_through_the_values_and_never_falls(method, lipschitz):
    points, values, queries = fitted_points(0, 300, 2, lipschitz)
    function = Interpolant.through(points, values, lipschitz, method)
    assert_allclose(function(points), values, atol=1e-9)
    move = np.random.default_rng(1).exponential(0.3, queries.shape)
    rise = function(queries + move) - function(queries)
    assert rise.min() >= 0
    assert rise.max() > 0
    assert lipschitz is None or (rise <= lipschitz * np.linalg.norm(move, axis=1) + 1e-12).all()


def test_the_midpoint_removes_the_bias_of_the_step():
    rng = np.random.default_rng(0)
    points, queries = rng.uniform(size=(2, 500, 2))
    step, midpoint = (interpolate(points, points.sum(axis=1), queries, how) for how in ("step", "midpoint"))
    assert np.mean(step - queries.sum(axis=1)) < -0.04
    assert abs(np.mean(midpoint - queries.sum(axis=1))) < 0.01


def test_below_all_points_the_step_is_the_lower_bound():
    assert_array_equal(interpolate([0, 1], [1, 2], [-1, 0, 5], "step", bounds=(0, 9)), [0, 1, 2])


def test_points_one_float_apart_give_finite_values():
    x = [1.0, np.nextafter(1.0, 2)]
    assert_array_equal(interpolate(x, [0, 1], [np.nextafter(1.0, 0), *x, 2]), [0, 0, 1, 1])


def test_nan_gives_nan_and_infinity_the_edge():
    assert_array_equal(interpolate([0, 1], [0, 2], [np.nan, -np.inf, np.inf]), [np.nan, 0, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"values": [1, 0]}, "No monotone function passes"),
        ({"lipschitz": 0.5}, "slope at most 0.5"),
        ({"method": "lipschitz"}, "pass lipschitz=L"),
        ({"method": "step", "lipschitz": 2}, "cannot keep to lipschitz"),
        ({"bounds": (0, 0.5)}, "outside bounds"),
        ({"queries": [[0, 1]]}, r"shape \(rows, 1\)"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        interpolate(**{"points": [0, 1], "values": [0, 1], "queries": [0.5], **change})
