"""The warning that the data oppose a direction, which the additive and the monotone estimators share."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import KFold

from dmmi import AdditiveClassifier, AdditiveRegressor, MMIClassifier, MMIRegressor
from dmmi.exceptions import ConstraintWarning


def opposition(estimator, directions, X, y, cv=None, **fit):
    """The warning's text, or "" if there is none."""
    if estimator in (MMIClassifier, MMIRegressor):
        model = estimator(1, directions=directions, calibrate=True)
    else:
        model = estimator(monotone=directions, order=1, cv=cv)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y, **fit)
    return "".join(str(warning.message) for warning in caught if warning.category is ConstraintWarning)


def loans(rng, n_rows):
    X = pd.DataFrame({"arrears": rng.integers(60, size=n_rows), "income": rng.normal(size=n_rows)})
    return X, expit(-3.5 + X["arrears"] / 50 - 0.5 * X["income"])


@pytest.mark.parametrize("estimator", [AdditiveClassifier, MMIClassifier])
def test_directions_meant_for_the_other_class_name_the_class(estimator):
    rng = np.random.default_rng(0)
    X, risk = loans(rng, 5000)
    y = np.where(rng.random(5000) < risk, "bad", "good")
    message = opposition(estimator, {"arrears": 1, "income": -1}, X, y)
    assert "'income' (-1): higher" in message
    assert "class 'good', not of 'bad'" in message
    assert not opposition(estimator, {"arrears": -1, "income": 1}, X, y)


@pytest.mark.parametrize("estimator", [AdditiveClassifier, MMIClassifier])
def test_directions_meant_for_the_other_class_are_found_behind_a_free_feature(estimator):
    rng = np.random.default_rng(0)
    grade = rng.integers(5, size=2000)
    noise = 0.7 * rng.normal(size=(3, 2000))
    X = pd.DataFrame({"grade": grade.astype(str), "rate": grade + noise[0], "debt": grade + noise[1]})
    X["income"] = noise[2] - grade
    y = np.where(rng.random(2000) < expit(0.7 * grade - 3), "bad", "good")
    assert "class 'good', not of 'bad'" in opposition(estimator, {"rate": 1, "debt": 1, "income": -1}, X, y)
    assert not opposition(estimator, {"rate": -1, "debt": -1, "income": 1}, X, y)
    # Here the grade may simply confound the features.
    assert not opposition(estimator, {"rate": 1}, X, y)
    assert not opposition(estimator, {"rate": 1, "debt": 1, "income": 1}, X, y)


@pytest.mark.parametrize("estimator", [AdditiveClassifier, MMIClassifier])
def test_a_code_that_goes_against_a_true_trend_is_named(estimator):
    rng = np.random.default_rng(0)
    X, risk = loans(rng, 5000)
    is_coded = rng.random(5000) < 0.06
    X.loc[is_coded, "arrears"] = -1
    y = rng.random(5000) < np.where(is_coded, 4 * risk.mean(), risk)
    message = opposition(estimator, {"arrears": 1, "income": -1}, X, y)
    assert "'arrears' (+1): lower at 0 to" in message
    assert "than at -1." in message
    assert "income" not in message
    assert not opposition(estimator, {"arrears": 1}, X.replace({"arrears": {-1: np.nan}}), y)


@pytest.mark.parametrize("estimator", [AdditiveRegressor, MMIRegressor])
@pytest.mark.parametrize("unit", [1e-30, 1.0, 1e30])
def test_a_dip_is_named_and_a_step_is_not(estimator, unit):
    rng = np.random.default_rng(0)
    x, noise = rng.integers(10, size=600), 0.3 * rng.normal(size=600)
    message = opposition(estimator, {0: 1}, x[:, None], unit * (x - 2 * (x == 5) + noise))
    assert "lower at 5 than at 4." in message
    assert not opposition(estimator, {0: 1}, x[:, None], unit * (5 * (x > 4) + noise))
    assert not opposition(estimator, {0: 1}, x[:, None], unit * (x > 4))


def test_noise_that_rows_share_is_no_opposition():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(60), 20)
    X, y = rng.random(60)[group, None], rng.normal(size=60)[group] + 0.3 * rng.normal(size=1200)
    assert opposition(AdditiveRegressor, {0: 1}, X, y)
    assert not opposition(AdditiveRegressor, {0: 1}, X, y, groups=group)
    assert not opposition(AdditiveRegressor, {0: 1}, X, y, cv=KFold(20))
    assert opposition(AdditiveRegressor, {0: 1}, X, y - 6 * X[:, 0], groups=group)
