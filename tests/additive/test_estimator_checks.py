"""scikit-learn's own checks, under the losses that tests/ecosystem leaves out."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from dmmi import AdditiveRegressor

LOSSES = ("huber", "quantile", "negative_binomial", "gamma", "tweedie")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")
@parametrize_with_checks([AdditiveRegressor(loss, weight_type="counts") for loss in LOSSES])
def test_estimator_check(estimator, check):
    check(estimator)
