"""Groups and series, against mixed models and the known variance of a slope."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import logit, softmax
from sklearn.model_selection import KFold

from benchmarks.tables.dependent import DESIGNS
from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.losses import Softmax
from tests.additive.tables import draw

KEPT_LINE = {"keep": ["x"], "shapes": {"x": "linear"}}


def slope_of(model):
    effect = model.effect("x", at=[1], reference=0)
    return effect["value"].item(), effect["se"].item()


def grouped(n_groups, size, target="squared_error"):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(n_groups), size)
    x = 0.6 * rng.normal(size=n_groups)[group] + rng.normal(size=len(group))
    return pd.DataFrame({"x": x}), draw(target, x + 1.5 * rng.normal(size=n_groups)[group], rng), group


@pytest.mark.parametrize("n_groups", [40, 200])
def test_random_intercepts_are_those_of_restricted_maximum_likelihood(n_groups):
    X, y, group = grouped(n_groups, 3)
    mixed = sm.MixedLM(y, sm.add_constant(X.to_numpy()), group).fit()
    model = AdditiveRegressor(**KEPT_LINE).fit(X, y, groups=group)
    assert_allclose(model.group_sd_["groups"], np.sqrt(mixed.cov_re.item()), rtol=0.02)
    assert_allclose(slope_of(model), [mixed.fe_params[1], mixed.bse_fe[1]], rtol=0.02)


def test_a_band_over_new_groups_is_as_much_narrower_as_the_slope_is_flatter():
    X, y, group = grouped(150, 8, "two_classes")
    model, far = AdditiveClassifier(**KEPT_LINE).fit(X, y, groups=group), pd.DataFrame({"x": [-4.0, 0, 4]})
    (within, se), over_groups = slope_of(model), np.ptp(model.decision_function(far)) / 8
    assert over_groups < 0.85 * within
    # A line's variance is a parabola, whose curvature is the variance of its slope.
    variances = (np.ptp(logit(model.predict_band(far)), axis=0) / (2 * 1.959964)) ** 2
    assert_allclose(np.sqrt(np.diff(variances, 2) / 2) / 4, se * over_groups / within, rtol=1e-3)


def class_attenuation(scores, weight, variance):
    return Softmax(scores.shape[1]).over_groups(None, scores, weight, None, variance)[1]


@pytest.mark.parametrize(("n_classes", "variance"), [(3, 1.0), (3, 25.0), (10, 4.0), (30, 4.0)])
def test_many_classes_have_their_mean_probabilities_over_new_groups(n_classes, variance):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(6, n_classes))
    mean = softmax(scores + rng.normal(0, np.sqrt(variance), (20_000, *scores.shape)), axis=2).mean(axis=0)
    found = softmax(scores / class_attenuation(scores, np.ones(6), variance), axis=1)
    assert np.abs(found - mean).sum() < 0.2 * np.abs(softmax(scores, axis=1) - mean).sum()


def test_slopes_that_vary_by_group_widen_the_error_of_their_mean():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(100), 40)
    x, (slopes, levels) = rng.normal(size=4000), rng.normal(size=(2, 100))
    y = (1 + 0.5 * slopes[group]) * x + levels[group] + rng.normal(size=4000)
    model = AdditiveRegressor(**KEPT_LINE).fit(pd.DataFrame({"x": x}), y, groups=group)
    assert_allclose(slope_of(model)[1], np.sqrt(0.25 / 100 + 1 / 4000), rtol=0.2)


def test_the_heavy_rows_decide_the_attenuation_of_many_classes():
    scores = np.array([[-12.0, 0, 12], [0.0, 0.2, -0.2]])
    alone = [class_attenuation(row[None], np.ones(1), 4.0) for row in scores]
    assert abs(alone[0] - alone[1]) > 0.05
    for weight, expected in zip([[1e7, 1.0], [1.0, 1e7]], alone, strict=True):
        assert_allclose(class_attenuation(scores, np.array(weight), 4.0), expected, rtol=1e-6)


@pytest.fixture(scope="module")
def series():
    """Models of series whose feature and noise both persist, and the true error of their slope."""
    memory, n_rows, models = 0.8, 4000, []
    for seed in range(7):
        draws = np.random.default_rng(seed).normal(size=(2, n_rows))
        x, noise = lfilter([np.sqrt(1 - memory**2)], [1, -memory], draws)
        # Shuffled folds agree with each other, so only the rows' order can show the dependence.
        model = AdditiveRegressor(cv=KFold(5, shuffle=True, random_state=0), shapes={"x": "linear"})
        models.append(model.fit(pd.DataFrame({"x": x}), 0.5 * x + noise))
    return models, np.sqrt((1 + memory**2) / (1 - memory**2) / n_rows)


def test_a_slope_in_a_series_has_bartletts_standard_error(series):
    models, se = series
    ratios = [slope_of(model)[1] / se for model in models]
    assert_allclose(np.median(ratios), 1, rtol=0.1)
    assert min(ratios) > 0.8


def test_a_slope_in_a_series_has_the_evidence_of_that_standard_error(series):
    models, se = series
    z = np.array([slope_of(model)[0] / se for model in models])
    evidence = [model.summary()["evidence"].item() for model in models]
    assert_allclose(np.median(evidence / (z**2 / 2 - np.log(z))), 1, rtol=0.2)


def test_a_monotone_fit_with_many_groups_is_constrained_generalised_least_squares():
    cp = pytest.importorskip("cvxpy")
    rng, group = np.random.default_rng(0), np.repeat(np.arange(160), 2)
    grade = np.clip(rng.integers(5, size=160)[group] + rng.integers(2, size=320), 0, 4)
    y = np.array([0, 2, 0.5, 3, 2.5])[grade] + rng.normal(size=160)[group] + 0.5 * rng.normal(size=320)
    X = pd.DataFrame({"grade": pd.Categorical(grade, ordered=True)})
    model = AdditiveRegressor(keep=["grade"], monotone={"grade": 1}).fit(X, y, groups=group)
    ratio = model.group_sd_["groups"] ** 2 / model._model.dispersion
    levels, intercepts = cp.Variable(5), cp.Variable(160)
    objective = cp.sum_squares(y - levels[grade] - intercepts[group]) + cp.sum_squares(intercepts) / ratio
    cp.Problem(cp.Minimize(objective), [cp.diff(levels) >= 0]).solve(solver="CLARABEL")
    assert_allclose(model.predict(X), levels.value[grade], atol=2e-3)


@pytest.mark.parametrize("name", ["Grid, blocked cv", "Grid, blocked cv, surface"])
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
def test_a_fixed_pattern_on_a_grid_is_kept_and_the_weather_is_not(name, seed):
    grid = DESIGNS[name](np.random.default_rng(seed))
    model = grid.fit()
    assert grid.clear <= set(model.selected_features_)
    assert 1 < model.summary().loc["year × lat", "dof"] < 8
    lower, upper = model.predict_band(grid.X)
    assert ((lower < grid.mean) & (grid.mean < upper)).mean() > 0.85
