"""Successes out of trials, as shares and as two weighted rows, against statsmodels' binomial models."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import log_loss

import dmmi
from tests.export.engines import ENGINES, assert_exact

LINES = {"order": 1, "keep": ["a", "b"], "shapes": {"a": "linear", "b": "linear"}}


def batches(n_batches, dispersion, seed=0):
    """Beta-binomial, with a variance that is so many times the binomial's."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_batches, 2)), columns=["a", "b"])
    trials = rng.integers(50, 300, n_batches)
    chance = expit(0.7 * X["a"] - 0.3 * X["b"] - 0.5).to_numpy()
    if dispersion > 1:
        size = (trials - 1) / (dispersion - 1) - 1
        chance = rng.beta(size * chance, size * (1 - chance))
    return X, rng.binomial(trials, chance), trials


def two_rows(X, successes, trials):
    return (
        pd.concat([X, X], ignore_index=True),
        np.repeat([1, 0], len(X)),
        np.r_[successes, trials - successes],
    )


def assert_like_glm(model, X, shares, trials, scale):
    peer = sm.GLM(shares, sm.add_constant(X), sm.families.Binomial(), var_weights=trials).fit(scale=scale)
    for name in X:
        slope = model.slope(X[:20], name, scale="link")
        assert float(slope["value"]) == pytest.approx(peer.params[name], abs=0.1 * peer.bse[name])
        assert float(slope["se"]) == pytest.approx(peer.bse[name], rel=0.1)
    return peer


@pytest.fixture(scope="module")
def fit():
    X, successes, trials = batches(300, 8)
    return (
        X,
        successes,
        trials,
        dmmi.AdditiveRegressor("binomial", **LINES).fit(X, successes / trials, trials),
    )


def test_shares_are_fitted_as_by_a_quasi_binomial_model(fit):
    X, successes, trials, model = fit
    peer = assert_like_glm(model, X, successes / trials, trials, "X2")
    assert model.dispersion_ == pytest.approx(peer.scale, rel=0.02)
    explained = 1 - peer.deviance / peer.null_deviance
    assert model.score(X, successes / trials, trials) == pytest.approx(explained)
    assert model.validate(X, successes / trials, sample_weight=trials).scores[
        "explained"
    ].item() == pytest.approx(explained)


@pytest.mark.parametrize("weight_type", ["relative", "counts"])
def test_trials_that_are_not_overdispersed_have_binomial_errors(weight_type):
    X, successes, trials = batches(100, 1)
    model = dmmi.AdditiveRegressor("binomial", weight_type=weight_type, **LINES).fit(
        X, successes / trials, trials
    )
    assert model.dispersion_ == pytest.approx(1)
    assert_like_glm(model, X, successes / trials, trials, 1.0)


def test_shares_whose_trials_are_unknown_have_a_free_dispersion(fit):
    X, successes, trials, _ = fit
    model = dmmi.AdditiveRegressor("binomial", **LINES).fit(X, successes / trials)
    assert_like_glm(model, X, successes / trials, np.ones(len(X)), "X2")


def test_two_weighted_rows_give_the_model_of_the_shares(fit):
    X, successes, trials, model = fit
    rows, y, counts = two_rows(X, successes, trials)
    classifier = dmmi.AdditiveClassifier(weight_type="counts", **LINES).fit(rows, y, counts)
    regressor = dmmi.AdditiveRegressor("binomial", **LINES).fit(rows, y, counts)
    for other in (classifier, regressor):
        np.testing.assert_allclose(other.predict_band(X), model.predict_band(X), rtol=1e-5)
    constant = log_loss(y, np.full(len(y), successes.sum() / trials.sum()), sample_weight=counts)
    explained = 1 - log_loss(y, classifier.predict_proba(rows), sample_weight=counts) / constant
    assert explained - 0.003 < classifier.held_out_score_ < explained


@pytest.mark.slow
def test_batches_are_found_across_partitions_on_a_cluster(fit, client):
    X, successes, trials, model = fit
    rows, y, counts = two_rows(X, successes, trials)
    lazy = dd.from_pandas(rows.assign(y=y, count=counts), npartitions=3)
    with dask.config.set({"dmmi.chunk-rows": 170}):
        classifier = dmmi.AdditiveClassifier(weight_type="counts", **LINES).fit(lazy, "y", "count")
    np.testing.assert_allclose(classifier.predict_band(X), model.predict_band(X), rtol=1e-5)


def test_a_line_in_overdispersed_batches_stays_a_line(fit):
    model = dmmi.AdditiveClassifier(weight_type="counts").fit(*two_rows(*fit[:3]))
    assert model.summary()["dof"].sum() < 5


@pytest.mark.parametrize("weight_type", ["relative", "counts"])
def test_single_outcomes_are_not_batches(weight_type):
    X, successes, trials = batches(30, 8)
    y = np.concatenate([np.arange(n) < k for k, n in zip(successes // 4, trials // 4, strict=True)]) * 1.0
    rows = X.loc[X.index.repeat(trials // 4)].reset_index(drop=True)
    model = dmmi.AdditiveClassifier(weight_type=weight_type, **LINES).fit(rows, y)
    assert_like_glm(model, rows, y, np.ones(len(y)), 1.0)


def test_counts_by_level_keep_the_levels_effects():
    X, successes, trials = batches(25, 1)
    regions = pd.DataFrame({"region": [f"r{number}" for number in X.index]})
    model = dmmi.AdditiveClassifier(weight_type="counts").fit(*two_rows(regions, successes, trials))
    np.testing.assert_allclose(model.predict_proba(regions)[:, 1], successes / trials, atol=0.05)


def test_intervals_hold_a_new_batch(fit):
    X, successes, trials = batches(3000, 8, seed=1)
    lower, upper = fit[3].predict_interval(X)
    assert np.mean((lower <= successes / trials) & (successes / trials <= upper)) == pytest.approx(
        0.9, abs=0.04
    )
    quantiles = fit[3].predict_quantiles(X * 10, [0.05, 0.95])
    assert (quantiles.min(), quantiles.max()) == (0, 1)


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "onnxruntime"])
def test_exports_give_the_share(fit, engine):
    X, _, _, model = fit
    assert_exact(ENGINES[engine](model, X), model.predict(X))


@pytest.mark.slow
def test_residuals_are_plotted_against_the_share(fit):
    X, successes, trials, model = fit
    axes = model.plot("residuals", X=X, y=successes / trials, sample_weight=trials)
    assert axes.flat[0].get_xscale() == "linear"


def test_what_is_no_share_is_refused(fit):
    X, successes, trials, model = fit
    for y in (successes, -successes / trials):
        for call in (dmmi.AdditiveRegressor("binomial").fit, model.score, model.validate):
            with pytest.raises(ValueError, match="must be a share from 0 to 1"):
                call(X, y)
    with pytest.raises(ValueError, match="no odds to fit"):
        dmmi.AdditiveRegressor("binomial").fit(X, np.ones(len(X)))
    with pytest.raises(ValueError, match=r"MMIRegressor does not take .* Use AdditiveRegressor"):
        dmmi.MMIRegressor(loss="binomial").fit(X, successes / trials)
