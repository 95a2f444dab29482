"""`predict_quantiles` against new draws of y."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dmmi
from tests.additive.tables import draw

SHARES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("squared_error", dmmi.AdditiveRegressor()),
        ("poisson", dmmi.AdditiveRegressor("poisson")),
        ("tweedie", dmmi.AdditiveRegressor("tweedie")),
        pytest.param("squared_error", dmmi.SSAMRegressor(order=1), marks=pytest.mark.slow),
    ],
)
def test_each_quantile_has_its_share_of_new_rows_below_it(target, model):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 2, (9000, 1))
    y = draw(target, X[:, 0], rng)
    quantiles = model.fit(X[:3000], y[:3000]).predict_quantiles(X[3000:], SHARES)
    assert np.diff(quantiles).min() >= 0
    assert np.all(np.mean(y[3000:, None] < quantiles, axis=0) < SHARES + 0.03)
    assert np.all(np.mean(y[3000:, None] <= quantiles, axis=0) > SHARES - 0.03)
    if target == "squared_error":
        assert_allclose(quantiles[:, [0, -1]].T, model.predict_interval(X[3000:], 0.9), atol=0.02)
