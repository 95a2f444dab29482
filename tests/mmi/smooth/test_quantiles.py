"""A quantile among a table's small values, and at a mass of zeros."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmmi import MMIRegressor


def test_a_quantile_nearly_holds_on_every_scale():
    rng = np.random.default_rng(0)
    product = rng.integers(3, size=(6000, 1))
    y = 10.0 ** product[:, 0] * (5 + rng.normal(size=6000))
    is_below = y < MMIRegressor(loss="quantile", quantile=0.1).fit(product, y).predict(product)
    shares = [is_below[product[:, 0] == each].mean() for each in range(3)]
    assert_allclose(shares[1:], 0.1, atol=0.025)
    assert 0.06 < shares[0] < 0.125  # one rounding of the loss's corner serves all rows, and biases the least


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
@pytest.mark.parametrize("link", ["spline", "isotonic"])
@pytest.mark.parametrize("slope", [0.0, 0.8])
def test_the_median_is_zero_where_most_costs_are(slope, link):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = (rng.random(2000) < 0.1 + slope * X[:, 0]) * rng.exponential(1000, 2000)
    predicted = MMIRegressor(loss="quantile", link=link).fit(X, y).predict(X)
    assert_allclose(predicted[X[:, 0] < 0.3], 0, atol=1e-9)
    truth = 1000 * np.log(np.maximum(0.2 + 2 * slope * X[:, 0], 1))
    assert np.abs(predicted - truth).mean() < 50
