import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.isotonic import IsotonicRegression

from dmmi.isotonic import isotonic_regression
from tests.isotonic.oracle import rises, solve_qp


def problem(seed, n, k, tied):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 4, (n, k)) / 2 if tied else rng.normal(size=(n, k))
    return points, points.sum(axis=1) + rng.normal(size=n), rng.uniform(0.1, 5, n)


problems = st.builds(problem, st.integers(0, 10**6), st.integers(1, 150), st.integers(1, 4), st.booleans())
slopes = st.sampled_from([None, 0.3, 3.0])


@pytest.mark.parametrize("lipschitz", [None, 0.7])
@pytest.mark.parametrize("bounds", [None, (-0.5, 1.2)])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_equals_the_quadratic_program(k, tied, bounds, lipschitz):
    points, y, weight = problem(k, 45, k, tied)
    fitted = isotonic_regression(points, y, weight, bounds, lipschitz)
    assert np.ptp(fitted) > 0.1
    assert_allclose(fitted, solve_qp(points, y, weight, bounds, lipschitz), atol=1e-5)


def test_a_line_equals_scikit_learn():
    points, y, weight = problem(0, 500, 1, tied=False)
    x = points[:, 0].round(1)
    expected = IsotonicRegression().fit_transform(x, y, sample_weight=weight)
    assert_allclose(isotonic_regression(x, y, weight), expected)


def test_the_sweep_equals_minimum_cuts_on_many_points():
    points, y, weight = problem(1, 5000, 2, tied=False)
    # A repeated coordinate changes no order, but it changes the algorithm.
    assert_allclose(
        isotonic_regression(points, y, weight),
        isotonic_regression(points[:, [0, 1, 1]], y, weight),
        atol=1e-9,
    )


def test_a_loose_lipschitz_limit_changes_nothing():
    points, y, weight = problem(2, 400, 2, tied=False)
    assert_allclose(
        isotonic_regression(points, y, weight, lipschitz=1e9),
        isotonic_regression(points, y, weight),
        atol=1e-8,
    )


@given(problems, slopes)
def test_is_monotone_idempotent_and_free_of_row_order(case, lipschitz):
    points, y, weight = case
    fitted = isotonic_regression(points, y, weight, lipschitz=lipschitz)
    gap, step = rises(points), fitted[:, None] - fitted
    assert (step[gap == 0] <= 0).all()
    assert lipschitz is None or (step <= lipschitz * gap + 1e-9).all()
    assert weight @ fitted == pytest.approx(weight @ y)
    assert_allclose(isotonic_regression(points, fitted, weight, lipschitz=lipschitz), fitted, atol=1e-9)
    order = np.random.default_rng(0).permutation(len(y))
    shuffled = isotonic_regression(points[order], y[order], weight[order], lipschitz=lipschitz)
    assert_allclose(shuffled, fitted[order], atol=1e-9)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_tied_rows_add_their_weights(k):
    points = np.tile([[1], [2], [2], [2], [3]], k)
    assert_array_equal(isotonic_regression(points, [0, 3, 3, 6, 0]), [0, 3, 3, 3, 3])


@pytest.mark.parametrize("lipschitz", [None, 1.0])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_rows_of_zero_weight_have_no_influence(k, lipschitz):
    points, y, weight = problem(3, 60, k, tied=False)
    weight[10:15], points[12], y[12] = 0, 1e6, 1e6
    fitted, used = isotonic_regression(points, y, weight, lipschitz=lipschitz), weight > 0
    assert_array_equal(
        fitted[used], isotonic_regression(points[used], y[used], weight[used], None, lipschitz)
    )
    assert fitted.max() <= fitted[used].max()


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize("lipschitz", [None, 0.5])
@pytest.mark.parametrize("k", [1, 2, 3])
def test_units_do_not_matter(k, lipschitz, unit):
    points, y, weight = problem(4, 80, k, tied=False)
    scaled = isotonic_regression(points * unit, y * unit, weight / unit, lipschitz=lipschitz)
    assert_allclose(scaled / unit, isotonic_regression(points, y, weight, lipschitz=lipschitz), atol=1e-9)


def test_clipping_is_not_the_bounded_lipschitz_fit():
    x, y = [0, 1], [0, 10]
    clipped = np.clip(isotonic_regression(x, y, lipschitz=1), 0, 3)
    assert_allclose(clipped, [3, 3])
    assert_allclose(isotonic_regression(x, y, bounds=(0, 3), lipschitz=1), [2, 3])


def test_takes_pandas_columns():
    frame = pd.DataFrame({"a": pd.array([1, 2, 3], "Int64"), "b": [True, True, True]})
    assert_array_equal(isotonic_regression(frame, pd.Series([2, 0, 4], dtype="Float64")), [1, 1, 4])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"points": [0, np.nan, 2]}, "points contains NaN, first at row 1"),
        ({"points": ["a", "b", "c"]}, "points must be a dense array of real numbers"),
        ({"points": pd.Series(["8", "9", "10"])}, "got text"),
        ({"bounds": ([0, 1], 2)}, "bounds must be"),
        ({"points": [], "y": []}, "too few rows"),
        ({"y": [0, 1, np.inf]}, "y contains inf"),
        ({"y": [0, 1]}, "y must hold one value for each of 3 rows"),
        ({"sample_weight": [1, -1, 1]}, "must not be negative"),
        ({"sample_weight": [0, 0, 0]}, "sample_weight is zero"),
        ({"bounds": (1, 0)}, "bounds must be"),
        ({"lipschitz": 0}, "lipschitz must be"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        isotonic_regression(**{"points": [0, 1, 2], "y": [0, 1, 2], **change})


@pytest.mark.parametrize(("n", "k", "lipschitz"), [(50_001, 3, None), (20_001, 2, 1.0)])
def test_too_many_points_are_refused(n, k, lipschitz):
    points, y, _ = problem(0, n, k, tied=False)
    with pytest.raises(ValueError, match=f"at most {n - 1:,} distinct points"):
        isotonic_regression(points, y, lipschitz=lipschitz)
