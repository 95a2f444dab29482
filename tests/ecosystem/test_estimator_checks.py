"""scikit-learn's own checks of the estimator interface."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.ecosystem.kinds import KINDS, make


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([make(kind) for kind in KINDS])
def test_estimator_check(estimator, check):
    check(estimator)
