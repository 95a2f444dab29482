"""Standard errors and bands that the tests of the GLM and of the Gaussian process do not reach."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

from dmmi import AdditiveClassifier, AdditiveRegressor
from tests.additive.tables import draw

KEPT_LINE = {"order": 1, "keep": ["x"], "shapes": {"x": "linear"}}


def test_a_band_for_three_classes_is_the_delta_methods():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400)})
    y, design = draw("three_classes", X["x"].to_numpy(), rng), sm.add_constant(X.to_numpy())
    peer = sm.MNLogit(y, design).fit(disp=False)

    def log_odds(flat):
        return logit(peer.model.predict(flat.reshape(2, 2).T, design))

    best = peer.params.T.ravel()
    slopes = np.array([log_odds(best + step) - log_odds(best - step) for step in 1e-5 * np.eye(4)]) / 2e-5
    se = np.sqrt(np.einsum("anc,ab,bnc->nc", slopes, peer.cov_params(), slopes))
    expected = [expit(log_odds(best) + side * 1.959964 * se) for side in (-1, 1)]
    assert_allclose(AdditiveClassifier(**KEPT_LINE).fit(X, y).predict_band(X), expected, atol=1e-3)


def test_very_many_levels_have_the_errors_of_a_dense_mixed_model():
    rng, level = np.random.default_rng(0), np.repeat(np.arange(200), 4)
    x = rng.normal(size=800)
    y = x + rng.normal(size=200)[level] + rng.normal(size=800)
    mixed = sm.MixedLM(y, sm.add_constant(x), level).fit()
    design = np.column_stack([np.ones(800), x, np.eye(200)[level]])
    prior = np.diag(np.r_[0, 0, np.full(200, 1 / mixed.cov_re.item())])
    covariance = np.linalg.inv(design.T @ design / mixed.scale + prior)
    X = pd.DataFrame({"x": x, "level": pd.Categorical(level)})
    model = AdditiveRegressor(**KEPT_LINE).fit(X, y)

    contrast = np.eye(202)[3] - np.eye(202)[2]
    se = model.effect("level", at=[1], reference=0)["se"].item()
    assert_allclose(se, np.sqrt(contrast @ covariance @ contrast), rtol=0.03)
    assert model.effect("level", at=[0], reference=0)["se"].item() == 0
    half_width = np.ptp(model.predict_band(X), axis=0) / 2
    variances = np.sum(design @ covariance * design, axis=1)
    student = stats.t.ppf(0.975, 800 - variances.sum() / mixed.scale)
    assert_allclose(half_width, student * np.sqrt(variances), rtol=0.05)


def test_very_many_levels_have_the_degrees_of_freedom_of_a_dense_ridge():
    rng, level = np.random.default_rng(0), np.repeat(np.arange(200), 3)
    X = pd.DataFrame({"x": rng.normal(size=600), "level": pd.Categorical(level)})
    y = X["x"] + rng.normal(size=200)[level] + rng.normal(size=600)
    model = AdditiveRegressor(**KEPT_LINE).fit(X, y, groups=level)
    design = np.column_stack([np.ones(600), X["x"], np.eye(200)[level]])
    prior = np.diag(np.r_[0, 0, np.full(200, model._model.dispersion / model.group_sd_["groups"] ** 2)])
    shares = np.linalg.solve(design.T @ design + prior, design.T @ design).diagonal()
    assert_allclose(model.summary().loc["level", "dof"], shares[2:].sum(), atol=0.01)


def test_a_pair_with_rare_levels_has_bands_that_cover():
    rng = np.random.default_rng(0)
    level = np.r_[np.repeat(np.arange(64), 30), np.arange(64, 70)]
    X = pd.DataFrame({"x": rng.normal(size=len(level)), "level": pd.Categorical(level)})
    truth = rng.normal(size=70)[level] * (level < 64) * X["x"]
    model = AdditiveRegressor().fit(X, truth + rng.normal(size=len(level)))
    lower, upper = model.predict_band(X)
    assert 0.9 < np.mean((lower < truth) & (truth < upper)) < 0.995
