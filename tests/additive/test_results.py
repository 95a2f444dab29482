"""What a fitted model says of itself, and whether its bands, intervals and score are honest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import metrics

from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.losses import REGRESSION_LOSSES
from tests.additive.tables import LOG_LINK_LOSSES, TARGETS, draw, link, make, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.ExtrapolationWarning")


@pytest.fixture(scope="module")
def fit():
    """A model of each target, made once, with its training rows."""
    fits = {}

    def fit(target):
        if target not in fits:
            X, y = mixed_table(target, 1000)
            fits[target] = make(target).fit(X, y), X, y
        return fits[target]

    return fit


every_target = pytest.mark.parametrize("target", TARGETS)


@every_target
def test_the_true_terms_are_found(fit, target):
    model, *_ = fit(target)
    assert set(model.terms_[:4]) == {("a",), ("b",), ("colour",), ("a", "b")}
    assert len(model.terms_) <= 5


@every_target
def test_terms_are_centred_ranked_and_add_up(fit, target):
    model, X, _ = fit(target)
    parts = np.asarray(model.predict_terms(X))
    parts = parts.reshape(len(X), len(model.terms_), *np.shape(model.intercept_))
    assert_allclose(parts.sum(axis=1) + model.intercept_, link(model, X), atol=1e-10)
    assert_allclose(parts.mean(axis=0), 0, atol=1e-10)
    spreads = np.sqrt(parts.var(axis=0).reshape(len(model.terms_), -1).mean(axis=1))
    assert_allclose(model.term_importances_, spreads)
    assert np.all(np.diff(spreads) <= 0)
    assert_allclose(model.effect("a", at=X["a"][:20])["value"], parts[:20, model.terms_.index(("a",))])


@every_target
def test_bands_hold_the_prediction_and_grow_with_their_coverage(fit, target):
    model, X, _ = fit(target)
    mean = model.predict_proba(X) if "classes" in target else model.predict(X)
    mean = mean[:, 1] if target == "two_classes" else mean
    narrow, wide = model.predict_band(X, 0.5), model.predict_band(X, 0.99)
    assert np.all(np.diff([wide[0], narrow[0], mean, narrow[1], wide[1]], axis=0) > 0)


@pytest.mark.parametrize("loss", REGRESSION_LOSSES)
def test_intervals_cover_new_rows_within_ys_support(fit, loss):
    X, y = mixed_table(loss, 4000, seed=1)
    lower, upper = fit(loss)[0].predict_interval(X, 0.9)
    assert 0.87 <= np.mean((lower <= y) & (y <= upper)) <= 0.93
    assert lower.min() >= 0 or loss not in LOG_LINK_LOSSES


@every_target
def test_the_reported_score_is_that_of_new_rows(fit, target):
    model, (X, y) = fit(target)[0], mixed_table(target, 10_000, seed=1)
    errors = model._loss.error(y, link(model, X))
    assert abs(model._model.score.error - errors.mean()) < 3 * errors.std() / np.sqrt(1000)


def test_score_is_scikit_learns(fit):
    scores = {
        "squared_error": metrics.r2_score,
        "huber": metrics.r2_score,
        "quantile": metrics.d2_pinball_score,
        "poisson": lambda *both: metrics.d2_tweedie_score(*both, power=1),
        "tweedie": lambda *both: metrics.d2_tweedie_score(*both, power=1.5),
        "gamma": lambda *both: metrics.d2_tweedie_score(*both, power=2),
        "three_classes": metrics.accuracy_score,
    }
    for target, score in scores.items():
        model, X, y = fit(target)
        assert_allclose(model.score(X, y), score(y, model.predict(X)), rtol=1e-4)


def test_a_term_that_is_not_in_the_model_suggests_keep(fit):
    with pytest.raises(ValueError, match="keep"):
        fit("squared_error")[0].effect(("idle", "colour"))


def test_the_summary_names_shapes_and_directions():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (1500, 4)), columns=["line", "wave", "step", "kept"])
    X["site"] = rng.choice(list("abc"), 1500)
    y = -X["line"] + np.sin(4 * X["wave"]) + (X["step"] > 0.2) + (X["site"] == "a") + rng.normal(0, 0.3, 1500)
    summary = AdditiveRegressor(keep=["kept"]).fit(X, y).summary()
    assert summary.loc[["line", "wave", "step", "site"], "shape"].tolist() == [
        "linear",
        "smooth",
        "steps",
        "levels",
    ]
    assert summary.loc[["line", "step"], "direction"].tolist() == ["decreasing", "increasing"]
    assert_allclose(summary.loc[["line", "site"], "dof"], [1, 2], atol=0.05)
    assert summary["evidence"].drop("kept").min() > 100


def test_a_band_is_wide_in_a_gap_of_the_data():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 1, 500), rng.uniform(2, 3, 500)]
    model = AdditiveRegressor().fit(x[:, None], np.sin(4 * x) + 0.2 * rng.normal(size=1000))
    lower, upper = model.predict_band([[0.5], [1.5]])
    assert upper[1] - lower[1] > 3 * (upper[0] - lower[0])
    assert lower[1] < np.sin(6) < upper[1]


def test_a_band_for_an_unseen_level_is_wider_than_for_a_known_one():
    rng = np.random.default_rng(0)
    shop = rng.integers(30, size=900)
    X = pd.DataFrame({"shop": [f"shop {number}" for number in shop]})
    model = AdditiveRegressor().fit(X, rng.normal(size=30)[shop] + 0.5 * rng.normal(size=900))
    with pytest.warns(UserWarning, match="shop"):
        lower, upper = model.predict_band(pd.DataFrame({"shop": ["shop 0", "new"]}))
    assert upper[1] - lower[1] > upper[0] - lower[0]


@pytest.mark.slow
@pytest.mark.parametrize("target", TARGETS)
def test_bands_cover_the_truth_along_the_curve(target):
    covered = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (500, 2))
        eta = 1.5 * np.sin(3 * X[:, 0]) + X[:, 1]
        truth = {"two_classes": expit(eta), "three_classes": softmax(np.outer(eta, [-1, 0, 1]), axis=1)}.get(
            target, np.exp(eta) if target in LOG_LINK_LOSSES else eta
        )
        lower, upper = make(target).fit(X, draw(target, eta, rng)).predict_band(X)
        covered.append(np.mean((lower <= truth) & (truth <= upper)))
    assert 0.91 <= np.mean(covered) <= 0.99  # a band also allows for kernels that this truth does not need


def test_probabilities_are_calibrated(fit):
    X, y = mixed_table("two_classes", 20_000, seed=1)
    log_odds = fit("two_classes")[0].decision_function(X)[:, None]
    check = AdditiveClassifier(keep=[0], shapes={0: "linear"}).fit(log_odds, y)
    assert check.effect(0, at=1, reference=0)["value"] == pytest.approx(1, abs=0.15)
