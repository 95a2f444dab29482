"""Truths that are hard to find: collinear, sharp, wide, of many levels, multiplicative, or absent."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.linear_model import LinearRegression

from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.additive.prior import catalogue as _priors
from tests.additive.tables import TARGETS, draw, error, make, mixed_table, real_table, slow_except

slow = pytest.mark.slow


def held_out_error(X, truth, n_rows, noise, rng, **parameters):
    """Fit to the first `n_rows`, with normal noise, and test on the others."""
    y = truth[:n_rows] + noise * rng.normal(size=n_rows)
    return error(AdditiveRegressor(**parameters).fit(X[:n_rows], y).predict(X[n_rows:]), truth[n_rows:])


@pytest.mark.parametrize("extrapolate", [False, True])
@slow_except("seed", range(3), 0)
@pytest.mark.parametrize(("correlation", "n_rows"), [(0.995, 300), (0.9998, 2000)])
def test_the_difference_of_two_nearly_equal_features(correlation, n_rows, seed, extrapolate):
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n_rows + 2000)
    if not extrapolate:  # with its edges held, the true function itself errs by up to 0.03
        X = X.clip(X[:n_rows].min(axis=0), X[:n_rows].max(axis=0))
    truth = (X[:, 0] - X[:, 1]) / np.sqrt(2 - 2 * correlation)
    assert held_out_error(X, truth, n_rows, 0.3, rng, extrapolate=extrapolate) < 0.01


@pytest.mark.parametrize("monotone", [None, {"start": -1, "end": 1}])
def test_a_duration_from_its_start_and_end(monotone):
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 365, 3000)
    X = pd.DataFrame({"start": start, "end": start + rng.uniform(1, 10, 3000)})
    truth = 100 * (X["end"] - X["start"]).to_numpy()
    assert held_out_error(X, truth, 2000, 30, rng, monotone=monotone) < 0.01


def test_values_that_alternate_and_show_no_smooth_trend():
    rng = np.random.default_rng(0)
    X = rng.integers(100, size=(3000, 1)).astype(float)
    assert held_out_error(X, X[:, 0] % 2, 2000, 0.5, rng) < 0.1


def test_refining_a_pair_ends_at_the_finest_resolution(monkeypatch):
    only = _priors.TUNING.pair_resolutions[:1]
    monkeypatch.setattr(_priors, "TUNING", replace(_priors.TUNING, pair_resolutions=only))
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    truth = np.sin(9 * X[:, 0] * X[:, 1] + 4 * X[:, 0])
    assert held_out_error(X, truth, 2000, 0.05, rng) < 0.05


def test_round_peaks_are_fitted_better_than_by_products_alone(monkeypatch):
    rng = np.random.default_rng(0)
    X, peaks = rng.random((5000, 2)), rng.random((40, 2))
    truth = np.exp(-cdist(X, peaks) / 0.07) @ rng.normal(size=40)
    found = held_out_error(X, truth, 3000, 0.1, np.random.default_rng(1))
    monkeypatch.setattr(_priors.Catalogue, "_is_map", lambda *_: False)
    assert found < 0.9 * held_out_error(X, truth, 3000, 0.1, np.random.default_rng(1))


def test_twenty_stripes():
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 2))
    assert held_out_error(X, np.floor(20 * X[:, 0]) % 2, 20_000, 0.3, rng) < 0.04


@pytest.mark.parametrize(
    ("n_rows", "boosting"), [(20_000, 0.0046), pytest.param(200_000, 0.0032, marks=slow)]
)
def test_steps_are_as_sharp_as_boostings(n_rows, boosting):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows + 20_000, 2))
    truth = 1.0 * (X[:, 0] > 0.37) + (X[:, 1] > 0.71)
    assert held_out_error(X, truth, n_rows, 0.3, rng) <= boosting


def test_five_thousand_levels_are_as_good_as_ridges():
    rng = np.random.default_rng(0)
    x, level, effects = rng.normal(size=40_000), rng.integers(5000, size=40_000), rng.normal(size=5000)
    X, truth = pd.DataFrame({"x": x, "level": pd.Categorical(level)}), x + effects[level]
    y = truth[:30_000] + 0.5 * rng.normal(size=30_000)
    model = AdditiveRegressor().fit(X[:30_000], y)
    # Ridge with the true slope and the true penalty.
    seen = level[:30_000]
    best = np.bincount(seen, y - x[:30_000], 5000) / (np.bincount(seen, minlength=5000) + 0.25)
    found = error(model.predict(X[30_000:]), truth[30_000:])
    assert found < 1.03 * error((x + best[level])[30_000:], truth[30_000:])
    assert found < 0.03


@pytest.mark.parametrize(("n_rows", "n_features"), [(400, 40), pytest.param(2000, 200, marks=slow)])
def test_a_sum_of_many_features_is_near_linear_regression(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 2000, n_features))
    truth = X.sum(axis=1) / np.sqrt(n_features)
    y = truth[:n_rows] + 0.3 * rng.normal(size=n_rows)
    found, linear = (
        error(model.fit(X[:n_rows], y).predict(X[n_rows:]), truth[n_rows:])
        for model in (AdditiveRegressor(), LinearRegression())
    )
    assert found < 1.25 * linear


@slow
def test_five_features_among_a_thousand():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2000, 1000))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + X[:, 2] + X[:, 3] * X[:, 4] + 0.3 * rng.normal(size=2000)
    model = AdditiveRegressor().fit(X, y)
    assert set(model.terms_[:4]) == {(0,), (1,), (2,), (3, 4)}
    assert len(model.terms_) <= 7


def test_the_seed_changes_nothing():
    X, y = mixed_table("two_classes")
    first, second = (AdditiveClassifier(random_state=seed).fit(X, y) for seed in (1, 2))
    assert first.terms_ == second.terms_
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))


@slow
def test_five_seeds_give_one_model_of_the_credit_data():
    X = real_table("modeldata", "credit_data").drop(columns="rownames")
    first, *others = (AdditiveClassifier(random_state=seed).fit(X, "Status") for seed in range(5))
    assert len(first.terms_) > 5
    for other in others:
        assert other.terms_ == first.terms_
        assert_array_equal(other.predict_proba(X), first.predict_proba(X))


@slow_except("seed", range(6), 0)
def test_a_multiplicative_rate_has_no_pairs(seed):
    rng, n_rows = np.random.default_rng(seed), 20_000
    X = pd.DataFrame({"age": rng.integers(18, 85, n_rows), "power": rng.gamma(6, 15, n_rows)})
    X["region"], X["urban"] = rng.choice(list("ABCDE"), n_rows), rng.random(n_rows) < 0.4
    X["density"] = rng.lognormal(5, 1, n_rows)
    rate = 0.1 * (1 + 3 * np.exp((18 - X["age"]) / 7)) * (X["power"] / 90) ** 0.8 * (1 + 0.6 * X["urban"])
    rate *= X["region"].map(dict(zip("ABCDE", [0.6, 0.8, 1, 1.3, 1.8], strict=True)))
    exposure = rng.uniform(0.1, 1, n_rows)
    model = AdditiveRegressor("poisson").fit(X, rng.poisson(rate * exposure), offset=np.log(exposure))
    assert {("age",), ("power",), ("region",), ("urban",)} <= set(model.terms_)
    assert [term for term in model.terms_ if len(term) > 1] == []


def share_of_empty_models(target, n_rows, n_features, n_seeds):
    empty = 0
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(n_rows, n_features)), draw(target, np.zeros(n_rows), rng)
        empty += not make(target).fit(X, y).terms_
    return empty / n_seeds


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
def test_pure_noise_gives_no_terms():
    assert share_of_empty_models("squared_error", 200, 5, 20) >= 0.9


@slow
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
@pytest.mark.parametrize(("n_rows", "n_features"), [(40, 3), (300, 10)])
@pytest.mark.parametrize("target", TARGETS)
def test_pure_noise_of_any_kind_gives_no_terms(target, n_rows, n_features):
    assert share_of_empty_models(target, n_rows, n_features, 40) >= 0.9


def test_a_triple_needs_order_three():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (2500, 4))
    truth = (1 + X[:, 0]) * (1 + X[:, 1]) * (1 + X[:, 2])
    y = truth[:1000] + 0.2 * rng.normal(size=1000)
    models = [AdditiveRegressor(order=order).fit(X[:1000], y) for order in (1, 2, 3)]
    assert [max(map(len, model.terms_)) for model in models] == [1, 2, 3]
    assert (0, 1, 2) in models[2].terms_
    assert error(models[2].predict(X[1000:]), truth[1000:]) < 0.003


def test_a_pair_without_main_effects():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 6))
    y = (X[:, 1] * X[:, 4] > 0).astype(int) ^ (rng.random(500) < 0.05)
    assert AdditiveClassifier().fit(X, y).terms_[0] == (1, 4)


def test_uneven_noise_is_not_taken_for_interactions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    model = AdditiveRegressor().fit(X, X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=2000))
    assert error(model.predict(X), X[:, 0]) < 0.1


@pytest.mark.parametrize("loss", ["huber", "quantile"])
def test_many_exact_zeros_are_not_taken_for_a_lack_of_noise(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    model = AdditiveRegressor(loss).fit(X, np.maximum(X[:, 0] - 0.7 + rng.normal(size=1000), 0))
    assert model.terms_[0] == (0,)
    assert model.summary()["dof"].sum() < 25


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.LevelsWarning")
def test_many_levels_beside_groups():
    rng, group = np.random.default_rng(0), np.arange(3000) // 10
    x, level = rng.normal(size=3000), rng.integers(1000, size=3000)
    y = draw("poisson", 0.5 * x + rng.normal(size=1000)[level] + rng.normal(size=300)[group], rng)
    X = pd.DataFrame({"x": x, "level": pd.Categorical(level)})
    assert set(AdditiveRegressor("poisson").fit(X, y, groups=group).terms_) == {("x",), ("level",)}
