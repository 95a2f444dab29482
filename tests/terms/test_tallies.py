import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from dmmi.terms import share_among_features, tally


def test_a_tally_sums_each_values_weights_and_skips_gaps():
    rng = np.random.default_rng(0)
    values, weight = rng.choice([3.0, 1.0, np.nan, 2.5], 50), rng.random(50)
    expected = pd.Series(weight).groupby(values).sum().reindex([0.0, 1.0, 2.5, 3.0], fill_value=0.0)
    assert_allclose(tally(values, weight, also=[0.0, 3.0]), [expected.index, expected])


def test_an_importance_is_split_evenly_among_the_features_that_vary():
    shares = share_among_features(
        [(0,), (0, 1), (2, 3)], np.array([4.0, 2.0, 2.0]), [True, True, True, False]
    )
    assert_allclose(shares, np.array([4 + 1, 1, 2, 0]) / 8)
