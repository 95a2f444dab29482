"""Intervals of whole fits, from the estimators' own held-out predictions."""

import numpy as np
import pytest

import dmmi
from tests.intervals.test_skewed import LOSSES, draw

QUICK = [("AdditiveRegressor", "claims by exposure"), ("AdditiveRegressor", "upper decile")]
FITS = [
    pytest.param(estimator, name, marks=[] if (estimator, name) in QUICK else pytest.mark.slow)
    for estimator in ("AdditiveRegressor", "MMIRegressor")
    for name in LOSSES
]


@pytest.mark.parametrize(("estimator", "name"), FITS)
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DataWarning")
def test_ninety_percent_intervals_cover_about_that(estimator, name):
    rng = np.random.default_rng(1)
    X, X_new = rng.random((2000, 3)), rng.random((8000, 3))
    old, new = draw(name, rng, X), draw(name, rng, X_new)
    model = getattr(dmmi, estimator)(loss=LOSSES[name], quantile=0.9)
    model.fit(X, old.y, old.weight, offset=old.offset)
    lower, upper = model.predict_interval(X_new, offset=new.offset)
    assert 0.87 < np.average((lower <= new.y) & (new.y <= upper), weights=new.weight) < 0.93
    is_symmetric = np.allclose((lower + upper) / 2, model.predict(X_new, offset=new.offset))
    assert is_symmetric == (estimator == "MMIRegressor" and LOSSES[name] == "squared_error")
