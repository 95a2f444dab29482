"""With every feature kept and linear, the model is statsmodels' GLM."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.stats import chi2
from statsmodels.tools.numdiff import approx_fprime

from tests.additive.tables import draw, make

N_ROWS = 600
LINEAR = {"order": 1, "keep": ["x", "z", "flag", "site"], "shapes": {"x": "linear", "z": "linear"}}
CONTRASTS = [("x", 1, 0), ("z", 1, 0), ("flag", True, False), ("site", "b", "a"), ("site", "c", "a")]
LOG = sm.families.links.Log()
FAMILIES = {
    "squared_error": lambda model: sm.families.Gaussian(),
    "poisson": lambda model: sm.families.Poisson(),
    "negative_binomial": lambda model: sm.families.NegativeBinomial(alpha=1 / model._model.loss.shape),
    "gamma": lambda model: sm.families.Gamma(LOG),
    "tweedie": lambda model: sm.families.Tweedie(LOG, var_power=1.5),
    "two_classes": lambda model: sm.families.Binomial(),
}
FREE_SCALE = ("squared_error", "gamma", "tweedie")

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=N_ROWS), "flag": rng.random(N_ROWS) < 0.3})
X["z"], X["site"] = 50 + 5 * X["x"] + rng.normal(0, 5, N_ROWS), rng.choice(["a", "b", "c"], N_ROWS)
DESIGN = np.column_stack([np.ones(N_ROWS), X["x"], X["z"], X["flag"], X["site"] == "b", X["site"] == "c"])
ETA, OFFSET = DESIGN @ [1.5, 0.5, -0.02, 0.4, 0.0, -0.6], rng.normal(0, 0.3, N_ROWS)
COUNTS = rng.integers(1, 5, N_ROWS)


def coefficients(model):
    effects = [model.effect(name, at=[at], reference=reference) for name, at, reference in CONTRASTS]
    return [
        np.array([effect[column].to_numpy().squeeze() for effect in effects]) for column in ("value", "se")
    ]


def assert_equal_to(glm, model, se_within=1e-3):
    values, se = coefficients(model)
    assert_allclose(values / glm.bse[1:], glm.tvalues[1:], atol=2e-3)
    assert_allclose(se, glm.bse[1:], rtol=se_within)


@pytest.mark.parametrize("given", ["nothing", "offset", "counts"])
@pytest.mark.parametrize("target", FAMILIES)
def test_effects_and_standard_errors(target, given):
    offset, counts = OFFSET if given == "offset" else None, COUNTS if given == "counts" else None
    y = draw(target, ETA + OFFSET * (given == "offset"), np.random.default_rng(1))
    model = make(target, weight_type="counts", **LINEAR).fit(X, y, counts, offset=offset)
    glm = sm.GLM(y, DESIGN, FAMILIES[target](model), offset=offset, freq_weights=counts).fit(tol=1e-12)
    if given == "counts" and target in FREE_SCALE:
        # Copies add no degrees of freedom to the estimate of the noise.
        left = COUNTS.sum() * (1 - DESIGN.shape[1] / N_ROWS)
        glm = glm.model.fit(tol=1e-12, scale=float(glm.pearson_chi2 / left))
    assert_equal_to(glm, model)
    if target in ("squared_error", "poisson", "gamma", "tweedie"):
        assert_allclose(model.dispersion_, glm.scale, rtol=2e-3)


@pytest.mark.parametrize("target", FAMILIES)
def test_predictions_and_bands(target):
    y = draw(target, ETA, np.random.default_rng(1))
    model = make(target, **LINEAR).fit(X, y)
    glm = sm.GLM(y, DESIGN, FAMILIES[target](model)).fit(tol=1e-12, use_t=target in FREE_SCALE)
    glm = glm.get_prediction(DESIGN)
    prediction = model.predict_proba(X)[:, 1] if target == "two_classes" else model.predict(X)
    expected = np.column_stack([glm.predicted_mean, glm.conf_int(alpha=0.2)])
    if model._loss.link == "log":  # the level is set so that the totals agree, as a Poisson GLM's do
        expected *= y.sum() / glm.predicted_mean.sum()
    assert_allclose(
        np.column_stack([prediction, *model.predict_band(X, 0.8)]), expected, rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("target", FAMILIES)
def test_questions_on_few_rows(target):
    rows, design, offset = X[:60], DESIGN[:60], OFFSET[:60]
    y = draw(target, ETA[:60] + offset, np.random.default_rng(1))
    model = make(target, **LINEAR).fit(rows, y, offset=offset)
    glm = sm.GLM(y, design, FAMILIES[target](model), offset=offset).fit(tol=1e-12, use_t=target in FREE_SCALE)

    tests = [glm.wald_test(np.eye(6)[columns], scalar=True) for columns in ([1], [2], [3], [4, 5])]
    p_values = model.summary()["p_value"][LINEAR["keep"]]
    assert_allclose(np.log(p_values), np.log([test.pvalue for test in tests]), rtol=5e-3, atol=2e-3)
    for result in (
        model.effect("x", at=1, reference=0),
        model.contrast(rows, {"x": lambda x: x + 1}, {}, scale="link", offset=offset),
        model.slope(rows, "x", scale="link", offset=offset),
    ):
        assert_allclose([result["lower"], result["upper"]], glm.conf_int()[1], atol=3e-3 * glm.bse[1])

    link = glm.family.link
    weight = COUNTS[:60] / COUNTS[:60].sum()
    level = y.sum() / glm.fittedvalues.sum() if model._loss.link == "log" else 1.0

    def mean(coef, flag):
        return level * weight @ link.inverse(np.where(np.arange(6) == 3, flag, design) @ coef + offset)

    def slope(coef):
        return level * weight @ link.inverse_deriv(design @ coef + offset) * 10 * coef[2]

    given = {"sample_weight": COUNTS[:60], "offset": offset}
    flagged = rows, {"flag": True}, {"flag": False}
    for result, function in [
        (model.contrast(*flagged[:2], **given), lambda coef: mean(coef, 1)),
        (model.contrast(*flagged, **given), lambda coef: mean(coef, 1) - mean(coef, 0)),
        (model.contrast(*flagged, scale="ratio", **given), lambda coef: mean(coef, 1) / mean(coef, 0)),
        (model.slope(rows, "z", per=10, **given), slope),
    ]:
        gradient = approx_fprime(glm.params, function, 1e-6, centered=True)
        se = np.sqrt(gradient @ glm.cov_params() @ gradient)
        assert_allclose([result["value"], result["se"]], [function(glm.params), se], atol=3e-3 * se)


def test_questions_on_three_classes():
    y = draw("three_classes", ETA, np.random.default_rng(1))
    model, logit = make("three_classes", **LINEAR).fit(X, y), sm.MNLogit(y, DESIGN).fit(disp=False)
    margins = logit.get_margeff()
    result = model.slope(X, "x")
    assert_allclose(result["value"], margins.margeff[0], atol=1e-4)
    assert_allclose(result["se"], margins.margeff_se[0], rtol=5e-3)
    sites = [4, 5, 10, 11]
    coef = logit.params.T.ravel()[sites]
    statistic = coef @ np.linalg.solve(logit.cov_params()[np.ix_(sites, sites)], coef)
    assert_allclose(np.log(model.summary()["p_value"]["site"]), chi2.logsf(statistic, 4), rtol=5e-3)


def test_weights_that_are_precisions_give_weighted_least_squares():
    weight = np.random.default_rng(1).uniform(0.2, 3, N_ROWS)
    y = ETA + np.random.default_rng(2).normal(size=N_ROWS) / np.sqrt(weight)
    wls, model = sm.WLS(y, DESIGN, weight).fit(), make("squared_error", **LINEAR).fit(X, y, weight)
    assert_equal_to(wls, model)
    assert_allclose(model.dispersion_, wls.scale, rtol=1e-3)


def test_a_surveys_weights_give_the_sandwichs_errors():
    weight = np.random.default_rng(1).lognormal(0, 0.7, N_ROWS)
    y = draw("squared_error", ETA, np.random.default_rng(2))
    glm = sm.WLS(y, DESIGN, weight).fit(cov_type="HC1")
    assert_equal_to(glm, make("squared_error", **LINEAR).fit(X, y, weight), se_within=0.2)


def test_overdispersed_counts_have_quasi_poisson_errors():
    y = draw("negative_binomial", ETA, np.random.default_rng(1))
    glm = sm.GLM(y, DESIGN, sm.families.Poisson()).fit(scale="X2")
    assert glm.scale > 1.5
    assert_equal_to(glm, make("poisson", **LINEAR).fit(X, y), se_within=0.2)


def test_the_negative_binomials_shape_is_the_likeliest():
    y = draw("negative_binomial", ETA, np.random.default_rng(1))
    alpha = sm.NegativeBinomial(y, DESIGN).fit(disp=False, method="newton").params[-1]
    assert_allclose(make("negative_binomial", **LINEAR).fit(X, y)._model.loss.shape, 1 / alpha, rtol=0.05)


def test_three_classes_are_a_multinomial_logit():
    y = draw("three_classes", ETA, np.random.default_rng(1))
    model, logit = make("three_classes", **LINEAR).fit(X, y), sm.MNLogit(y, DESIGN).fit(disp=False)
    assert_allclose(model.predict_proba(X), logit.predict(DESIGN), atol=1e-4)
    # An effect on a class is measured from the mean over the classes, and statsmodels' from the first.
    centring = (np.eye(3) - 1 / 3)[:, 1:]
    covariance = np.einsum("ajbj->jab", logit.cov_params().reshape(2, 6, 2, 6))[1:]
    values, se = coefficients(model)
    assert_allclose(values, logit.params[1:] @ centring.T, atol=1e-3)
    assert_allclose(se**2, np.einsum("ca,jab,cb->jc", centring, covariance, centring), rtol=2e-3)


@pytest.mark.parametrize("target", ["huber", "quantile"])
def test_robust_losses_are_near_statsmodels(target):
    """They differ in how the threshold or the density is estimated."""
    y = ETA + np.random.default_rng(1).standard_t(3, N_ROWS)
    peer = sm.RLM(y, DESIGN).fit() if target == "huber" else sm.QuantReg(y, DESIGN).fit(0.75)
    values, se = coefficients(make(target, quantile=0.75, **LINEAR).fit(X, y))
    assert_allclose(values / peer.bse[1:], peer.tvalues[1:], atol=0.1 if target == "huber" else 0.7)
    assert_allclose(se, peer.bse[1:], rtol=0.1 if target == "huber" else 0.25)
