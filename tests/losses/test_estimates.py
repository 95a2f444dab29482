"""What a loss estimates from rows: its best constant, and its own parameter."""

from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar

from dmmi import losses

rng = np.random.default_rng(0)
WEIGHT, OFFSET = rng.integers(1, 6, 200).astype(float), rng.normal(1, 2, 200)
REAL, COUNTS = rng.normal(size=200), rng.negative_binomial(2, 0.3, 200).astype(float)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.83])
def test_a_weighted_quantile_is_that_of_repeated_values(share):
    expected = np.quantile(np.repeat(REAL, WEIGHT.astype(int)), share, method="inverted_cdf")
    assert losses.weighted_quantile(REAL, WEIGHT, share) == expected


@pytest.mark.parametrize(
    ("loss", "y"),
    [(losses.SquaredError(), REAL), (losses.Poisson(), COUNTS), (losses.Logistic(), 1.0 * (REAL > 1))],
)
def test_the_start_is_the_best_intercept_under_weights_and_an_offset(loss, y):
    best = minimize_scalar(lambda intercept: WEIGHT @ loss.deviance(y, intercept + OFFSET))
    assert_allclose(loss.start(y, WEIGHT, OFFSET), best.x, atol=1e-6)


def test_the_negative_binomials_shape_has_cox_and_reids_adjustment():
    cells = COUNTS.reshape(-1, 4)
    means = cells.mean(axis=1, keepdims=True)

    def adjusted(shape):
        information = 4 * means * shape / (shape + means)
        return (
            np.log(information).sum() / 2 - stats.nbinom.logpmf(cells, shape, shape / (shape + means)).sum()
        )

    found = losses.NegativeBinomial().refitted(COUNTS, np.log(means).repeat(4), np.ones(200), dof=len(cells))
    assert found.shape == pytest.approx(minimize_scalar(adjusted, bounds=(0.1, 50)).x, rel=0.03)


def test_hubers_threshold_is_the_usual_multiple_of_a_robust_spread():
    found = losses.Huber().refitted(REAL, np.zeros(200), np.ones(200))
    expected = 1.345 * stats.median_abs_deviation(REAL, scale="normal")
    assert found.threshold == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("loss", [losses.Huber(), losses.Quantile(0.8)])
def test_a_rescaled_loss_is_the_one_fitted_in_the_other_unit(loss):
    small, large = (loss.refitted(unit * REAL, np.zeros(200), WEIGHT) for unit in (1, 1000))
    assert_allclose(astuple(small.rescaled(1000)), astuple(large))


@pytest.mark.parametrize(
    "loss", [losses.Poisson(), losses.NegativeBinomial(3.0), losses.Gamma(), losses.Tweedie(1.3)]
)
def test_rounding_leaves_no_deviance_under_zero(loss):
    """A fit that is perfect from the start would otherwise look for a better one without end."""
    y = np.linspace(0.5, 50, 1000)
    deviance = loss.deviance(y, np.log(y))
    assert 0 <= deviance.min() <= deviance.max() < 1e-10
