"""Copies of rows, as after a join or as counts, teach no estimator more than one copy does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import t

import dmmi
from tests.ecosystem.test_weights import ESTIMATORS, X, answers

THRICE = np.tile(np.arange(len(X)), 3)
CLASSES = X["m/s"] + 0.4 * np.random.default_rng(1).normal(size=len(X)) > 0.5


def estimator_and_y(kind):
    make, target = ESTIMATORS[kind]
    return make, np.asarray(CLASSES if "classes" in kind else target)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_table_three_times_over_gives_the_model_of_one(kind):
    make, y = estimator_and_y(kind)
    once = answers(make().fit(X, y))
    assert_allclose(answers(make().fit(X.iloc[THRICE], y[THRICE])), once, atol=1e-6)
    counted = make().set_params(weight_type="counts").fit(X, y, np.full(len(X), 3))
    assert_allclose(answers(counted), once, atol=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if kind.startswith("additive")])
def test_only_declared_counts_narrow_the_bands(kind):
    make, y = estimator_and_y(kind)
    once = make().fit(X, y)
    joined = make().fit(X.iloc[THRICE], y[THRICE])
    counted = make().set_params(weight_type="counts").fit(X, y, np.full(len(X), 3))
    assert_allclose(joined.predict_band(X), once.predict_band(X), rtol=1e-6)
    law = t(once._model.posterior.residual_dof)
    coverage_of_one = 2 * law.cdf(law.ppf(0.975) / np.sqrt(3)) - 1
    assert_allclose(counted.predict_band(X, 0.95), once.predict_band(X, coverage_of_one), rtol=1e-6)
    if "classes" not in kind:
        assert_allclose([joined.dispersion_, counted.dispersion_], once.dispersion_)


@pytest.mark.parametrize("weight_type", ["relative", "counts"])
def test_an_ab_tests_band_narrows_as_the_root_of_its_rows(weight_type):
    for n_rows in (1000, 16_000):
        arm = np.arange(n_rows) % 2
        bought = np.random.default_rng(0).random(n_rows) < 0.2 + 0.2 * arm
        table = pd.DataFrame({"arm": arm, "bought": bought, "count": 1})
        if weight_type == "counts":
            table = table.groupby(["arm", "bought"], as_index=False).sum()
        model = dmmi.AdditiveClassifier(weight_type=weight_type, keep=["arm"]).fit(table, "bought", "count")
        lower, upper = model.predict_band(pd.DataFrame({"arm": [0, 1]}))
        share = np.bincount(arm, bought) / (n_rows / 2)
        assert_allclose(upper - lower, 2 * 1.96 * np.sqrt(share * (1 - share) / (n_rows / 2)), rtol=0.05)
