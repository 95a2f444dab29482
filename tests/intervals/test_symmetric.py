import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.intervals.rows import intervals_from


def symmetric(X, y, weight=None, has_levels=None):
    return intervals_from(X, y, np.zeros(len(y)), weight=weight, has_levels=has_levels)


def half_widths(intervals, X, coverage=0.9):
    return intervals.at(coverage)(X, np.zeros(len(X)), None)[:, 1]


@given(n=st.integers(20, 3000), coverage=st.floats(0.01, 0.95))
def test_with_a_constant_scale_the_width_is_the_split_conformal_order_statistic(n, coverage):
    y = np.random.default_rng(n).normal(size=n)
    errors, rank = np.sort(np.abs(y)), math.ceil(round((n + 1) * coverage, 8))
    (found,) = half_widths(symmetric(np.zeros((n, 1)), y), np.zeros((1, 1)), coverage)
    rounding_up = 0 if n <= 100 else math.ceil(n / 500)
    assert errors[rank - 1] <= found <= errors[min(rank - 1 + rounding_up, n - 1)]


@pytest.mark.parametrize("n", [19, 60, 300])
def test_coverage_holds_on_average_with_uneven_heavy_tailed_noise(n):
    rng, covered = np.random.default_rng(n), []
    for _ in range(100):
        X = rng.random((n + 300, 4))
        y = (0.1 + X[:, 0]) * rng.standard_t(2, len(X))
        covered.append(np.mean(np.abs(y[n:]) <= half_widths(symmetric(X[:n], y[:n]), X[n:])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("n_columns", [3, 200])
@pytest.mark.parametrize("source", ["slope", "valley", "level", "missing"])
def test_the_width_follows_the_noise(source, n_columns):
    rng = np.random.default_rng(0)
    X = rng.random((3000, n_columns))
    x = X[:, -1].copy()
    if source == "level":
        X[:, -1] = np.floor(5 * x)
    if source == "missing":
        X[x < 0.3, -1] = np.nan
    sd = {
        "slope": 0.2 + x,
        "valley": 0.2 + 2 * np.abs(x - 0.5),
        "level": 1 + 4 * (X[:, -1] == 2),
        "missing": 1 + 4 * (x < 0.3),
    }[source]
    has_levels = [False] * (n_columns - 1) + [source == "level"]
    intervals = symmetric(X, sd * rng.normal(size=3000), has_levels=has_levels)
    assert np.quantile(np.abs(half_widths(intervals, X) / (1.645 * sd) - 1), 0.9) < 0.25


def test_even_noise_gives_one_width():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(2000, 8))
    assert np.ptp(half_widths(symmetric(X, rng.normal(size=2000)), X)) == 0


def test_heavy_rows_count_for_more():
    y = np.tile([1.0, 2.0], 100)
    X = np.zeros((200, 1))
    assert half_widths(symmetric(X, y), X[:1], 0.8) == 2
    assert half_widths(symmetric(X, y, np.tile([9.0, 1.0], 100)), X[:1], 0.8) == 1


def test_units_and_far_values_change_nothing():
    rng = np.random.default_rng(2)
    X = rng.random((500, 2))
    y = (0.1 + X[:, 0]) * rng.normal(size=500)
    intervals = symmetric(X, y)
    moved = X * [1e-20, 1e20]
    np.testing.assert_allclose(
        half_widths(symmetric(moved, 1e30 * y), moved), 1e30 * half_widths(intervals, X)
    )
    far, edge = np.array([[-5, 0.5], [1e12, 0.5]]), np.array([[0, 0.5], [1, 0.5]])
    np.testing.assert_array_equal(half_widths(intervals, far), half_widths(intervals, edge))


def test_exact_predictions_give_finite_widths():
    X = np.linspace(0, 1, 200)[:, None]
    assert not half_widths(symmetric(X, np.zeros(200)), X).any()
    widths = half_widths(symmetric(X, np.where(X[:, 0] > 0.5, np.cos(99 * X[:, 0]), 0)), X)
    assert 0 < widths[20] < 0.2 * widths[-20] < 1


def test_a_coverage_beyond_the_rows_names_the_most_that_they_support():
    intervals = symmetric(np.zeros((9, 1)), np.arange(9.0))
    assert half_widths(intervals, np.zeros((1, 1))) == 8
    with pytest.raises(ValueError, match=r"9 residuals.*at most 0\.9\."):
        intervals.at(0.91)


def test_a_feature_that_underflows_still_sets_the_width():
    rng = np.random.default_rng(0)
    size = rng.random(1000)
    X = np.exp(-740 * size**0.1)[:, None]
    widths = half_widths(symmetric(X, (0.1 + size) * rng.normal(size=1000)), X)
    assert np.isfinite(widths).all()
    assert widths[size > 0.8].mean() > 2 * widths[size < 0.2].mean()
