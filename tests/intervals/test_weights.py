"""Intervals under a survey's weights, and under counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import dmmi
from dmmi.losses import named_loss
from tests.intervals.rows import intervals_from


@pytest.mark.parametrize("loss", [None, named_loss("squared_error")], ids=["symmetric", "skewed"])
def test_a_few_heavy_rows_do_not_decide_the_width(loss):
    X, zeros = np.zeros((400, 1)), np.zeros(400)
    coverages = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        intervals = intervals_from(X, rng.normal(size=400), zeros, loss, rng.lognormal(0, 2, 400))
        lower, upper = intervals.at(0.9)(X[:1], zeros[:1], None)[0]
        coverages.append(norm.cdf(upper) - norm.cdf(lower))
    assert 0.89 < np.mean(coverages) < 0.93
    assert np.std(coverages) < 0.04


def test_counts_of_chance_repeats_give_the_intervals_of_those_rows():
    rng = np.random.default_rng(0)
    arm = np.arange(5000) % 2
    y = np.round(2 * arm + 2 * rng.normal(size=5000))
    rows, counts = np.unique(np.column_stack([arm, y]), axis=0, return_counts=True)
    counted = dmmi.AdditiveRegressor(weight_type="counts").fit(rows[:, :1], rows[:, 1], counts)
    repeated = dmmi.AdditiveRegressor().fit(arm[:, None], y)
    for coverage in (0.9, 0.99):
        expected = repeated.predict_interval([[0], [1]], coverage)
        assert_allclose(counted.predict_interval([[0], [1]], coverage), expected, atol=0.02)
