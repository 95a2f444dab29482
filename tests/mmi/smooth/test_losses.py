"""Classes, counts, costs and quantiles, against known truths and independent fits."""

from dataclasses import replace
from functools import cache

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_pinball_loss

import dmmi
from dmmi.datasets import make_monotone
from dmmi.losses import REGRESSION_LOSSES
from dmmi.mmi import MMIClassifier, MMIRegressor
from dmmi.mmi._smooth import search

QUICK = {"n_indices": 1, "calibrate": True}
LINKS = {
    "spline": {},
    "isotonic": {"link": "isotonic"},
    "lipschitz": {"link": "lipschitz", "lipschitz": 1.0},
    "extrapolated": {"extrapolate": True},
}


def estimator(loss, **parameters):
    return MMIClassifier(**parameters) if loss == "classes" else MMIRegressor(loss=loss, **parameters)


def mean_of(model, X, **offset):
    is_classifier = isinstance(model, MMIClassifier)
    return model.predict_proba(X, **offset)[:, 1] if is_classifier else model.predict(X, **offset)


def draw(loss, eta, rng):
    """A y of the loss's kind, whose mean or median is `eta` on the link's scale."""
    mean = np.exp(eta)
    return {
        "classes": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * rng.gamma(2, 1 / 2, len(eta))),
        "gamma": lambda: mean * rng.gamma(3, 1 / 3, len(eta)),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2),
    }.get(loss, lambda: eta + 0.5 * rng.normal(size=len(eta)))()


LOSSES = ["classes", *REGRESSION_LOSSES]


@cache
def fitted_to_humps(loss, link):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(200, 2)), rng.uniform(-2, 2, 200)])
    eta = X[:, 0] - 0.3 * X[:, 0] ** 2 - X[:, 1] + 0.7 * np.sin(3 * X[:, 1]) + np.cos(2 * X[:, 2])
    X[::9, 1] = np.nan
    model = estimator(loss, n_indices=2, calibrate=True, directions=[1, -1, 0], max_iter=2, **LINKS[link])
    return model.fit(X, draw(loss, eta, rng))


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")
@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_and_link_is_monotone(loss, link):
    model, rng = fitted_to_humps(loss, link), np.random.default_rng(1)
    reach, stride = rng.choice([1, 3, 1e12], (3000, 1)), rng.choice([1e-9, 1e-2, 1, 1e12], (3000, 1))
    X = reach * rng.normal(size=(3000, 3))
    X[::4, 1] = np.nan
    moved = X + stride * np.array([1, -1, 0]) * rng.exponential(size=X.shape) * (rng.random(X.shape) < 0.7)
    before, after = mean_of(model, X), mean_of(model, moved)
    assert np.isfinite([before, after]).all()
    assert (after >= before - 1e-12 * (1 + np.abs(before))).all()
    assert (after > before).mean() > 0.05


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")
@given(X=st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 3), min_size=1, max_size=5))
def test_probabilities_are_never_0_or_1_on_any_input(X):
    for link in LINKS:
        probabilities = fitted_to_humps("classes", link).predict_proba(np.array(X))
        assert ((probabilities > 0) & (probabilities < 1)).all()


@pytest.mark.parametrize("link", ["spline", "isotonic"])
def test_separable_classes_keep_finite_odds(link):
    X = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.where(X[:, 0] > 0, "bad", "good")
    model = MMIClassifier(link=link, **QUICK).fit(X, labels)
    assert model.score(X, labels) > 0.97
    assert (model.classes_.tolist(), model.directions_[0]) == (["bad", "good"], -1)
    assert np.abs(model.decision_function(X)).max() < 25


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "strength"), [("classes", 3.0), ("poisson", 0.8)])
def test_two_planted_indices_are_recovered(loss, strength):
    data, signs = make_monotone("min", 2500, 10), np.resize([1, -1], 10)
    eta = strength * (data.signal - data.signal.mean()) / data.signal.std() + 0.5
    model = estimator(loss).fit(data.X * signs, draw(loss, eta, np.random.default_rng(0)))
    planted = list(data.features)
    assert model.n_indices_ == 2
    assert model.feature_importances_[planted].sum() > 0.95
    assert_array_equal(model.directions_[planted], signs[planted])
    assert (model.coef_ @ data.coef.T).max(axis=0).min() > 0.98


@pytest.mark.parametrize(
    ("loss", "oracle"), [("classes", LogisticRegression(C=np.inf)), ("poisson", PoissonRegressor(alpha=0))]
)
def test_a_linear_truth_gives_the_glm(loss, oracle):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = draw(loss, X @ [0.8, -0.5, 0.3], rng)
    model, slopes = estimator(loss, n_indices=1, calibrate=False).fit(X, y), oracle.fit(X, y).coef_.ravel()
    expected = slopes * X.std(axis=0)
    assert_allclose(model.coef_[0] * model.directions_, expected / np.linalg.norm(expected), atol=0.02)
    link = model.link_(model.predict_indices(X))
    assert np.sqrt(np.mean((link - X @ slopes - oracle.intercept_) ** 2)) < 0.1
    assert mean_of(model, X).sum() == pytest.approx(y.sum(), rel=2e-3)


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_finds_the_truth_beside_an_offset(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    offset, truth = 0.7 * X[:, 5] + 0.3 * rng.normal(size=1500), 1.5 * np.tanh(X[:, 0]) - 0.6 * X[:, 1]
    model = estimator(loss, **QUICK).fit(
        X, draw(loss, truth + offset, np.random.default_rng(1)), offset=offset
    )
    assert model.selected_features_ == [0, 1]
    assert np.mean((model.link_(model.predict_indices(X)) - truth) ** 2) < 0.025 * truth.var()


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
@pytest.mark.parametrize("loss", LOSSES)
def test_noise_gives_the_best_constant(loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 10)), draw(loss, np.full(400, -1.0), rng)
    model = estimator(loss, cv=2).fit(X, y)
    assert model.selected_features_ == []
    assert_allclose(mean_of(model, X), y.mean(), rtol=0.05 if loss in ("huber", "quantile") else 1e-6)


def test_overdispersed_counts_bring_no_false_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 20))
    y = rng.poisson(np.exp(3 + X[:, 0]) * rng.gamma(2, 1 / 2, 600))
    assert MMIRegressor(loss="poisson", **QUICK).fit(X, y).selected_features_ == [0]


@pytest.mark.parametrize("unit", [0.1, 30])
def test_an_exposure_is_an_offset_or_a_weight(unit):
    rng = np.random.default_rng(0)
    X, exposure = rng.normal(size=(1000, 4)), unit * rng.uniform(0.1, 2, 1000)
    claims = rng.poisson(exposure * np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1]) / unit)
    model = MMIRegressor(1, loss="poisson", calibrate=False)
    rates = model.fit(X, claims / exposure, exposure).predict(X)
    assert_allclose(model.fit(X, claims, offset=np.log(exposure)).predict(X, offset=0), rates, rtol=0.03)


@pytest.mark.parametrize(("quantile", "z"), [(0.1, -1.2816), (0.9, 1.2816)])
def test_a_quantile_follows_the_spread(quantile, z):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 3))
    spread = 0.2 + X[:, 0]
    y = 1e4 * (X[:, 1] + spread * rng.normal(size=2000))
    model = MMIRegressor(loss="quantile", quantile=quantile, **QUICK).fit(X, y)
    assert model.directions_[0] == np.sign(z)
    assert np.mean(y < model.predict(X)) == pytest.approx(quantile, abs=0.02)
    best = mean_pinball_loss(y, 1e4 * (X[:, 1] + z * spread), alpha=quantile)
    assert mean_pinball_loss(y, model.predict(X), alpha=quantile) < 1.01 * best


def test_hubers_loss_ignores_gross_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    truth = X[:, 0] + np.tanh(X[:, 1])
    y = truth + 0.2 * rng.normal(size=400)
    y[:4] = 1e4
    assert np.mean((MMIRegressor(loss="huber", cv=2).fit(X, y).predict(X) - truth) ** 2) < 0.01


def test_the_held_out_deviance_is_twice_the_log_loss():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    y, train, test = draw("classes", 2 * X[:, 0], rng), np.arange(400), np.arange(400, 600)
    model = MMIClassifier(1, cv=[(train, test)]).fit(X, y)
    expected = 2 * log_loss(y[test], expit(2 * X[test, 0]))
    assert_allclose(model.cv_results_["mean_test_deviance"], expected, rtol=0.05)


@pytest.mark.parametrize(("loss", "link"), [("classes", "isotonic"), ("negative_binomial", "spline")])
def test_chunks_change_nothing_past_the_size_of_the_search(loss, link, monkeypatch):
    monkeypatch.setattr(search, "TUNING", replace(search.TUNING, search_rows=300))
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(900, 3)), 0.3 * rng.normal(size=900)
    y, model = draw(loss, X[:, 0] - X[:, 1] + offset, rng), estimator(loss, link=link, **QUICK)
    whole = mean_of(model.fit(X, y, offset=offset), X, offset=offset)
    with dask.config.set({"dmmi.chunk-rows": 400}):
        model.fit(da.from_array(X, (64, 3)), da.from_array(y, 50), offset=da.from_array(offset, 70))
    assert_allclose(mean_of(model, X, offset=offset), whole, rtol=1e-4)


@pytest.mark.parametrize("loss", ["classes", "huber"])
def test_a_saved_model_predicts_the_same(loss, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=300), "shop": rng.choice(list("abc"), 300), "known": rng.random(300)}
    )
    y = draw(loss, (X.x + 2 * (X.shop == "b") + X.known - 1).to_numpy(), rng)
    model = estimator(loss, extrapolate=True, **QUICK).fit(X, y, offset="known")
    model.save(tmp_path / "model")
    far = X.assign(x=9 * X.x)
    assert_array_equal(mean_of(dmmi.load(tmp_path / "model"), far), mean_of(model, far))


def test_a_third_class_is_refused():
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(ValueError, match=r"y has 3 classes.*AdditiveClassifier"):
        MMIClassifier().fit(X, np.arange(30) % 3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "log"}, "loss must be"),
        ({"loss": "poisson"}, "y must not be negative"),
        ({"loss": "quantile", "quantile": 1}, "quantile must be"),
        ({"loss": "tweedie", "power": 2}, "power must be"),
        ({"default_direction": 2}, "default_direction must be"),
        ({"extrapolate": "yes"}, "extrapolate must be"),
        ({"extrapolate": True, "link": "isotonic"}, 'needs the slopes of link="spline"'),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(ValueError, match=message):
        MMIRegressor(**parameters).fit(X, X[:, 0])
