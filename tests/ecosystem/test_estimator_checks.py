"""scikit-learn's own checks of the estimator interface."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import dmmi
from tests.ecosystem.kinds import KINDS, make

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


# One check compares weights with repeated rows, which relative weights are not.
@parametrize_with_checks([make(kind, weight_type="counts") for kind in KINDS])
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [
        dmmi.AdditiveRegressor(weight_type="counts"),
        dmmi.AdditiveRegressor(loss="poisson", weight_type="counts"),
        dmmi.AdditiveClassifier(weight_type="counts"),
        dmmi.MMIRegressor(loss="poisson", cv=2, weight_type="counts"),
        dmmi.MMIClassifier(cv=2, weight_type="counts"),
    ]
)
def test_estimator_check_with_a_link(estimator, check):
    check(estimator)
