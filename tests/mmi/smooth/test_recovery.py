"""What the model finds where the truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from dmmi import MMIRegressor
from dmmi.datasets import make_monotone
from dmmi.exceptions import EmptyModelWarning
from dmmi.mmi._smooth import search


def error(model, X, signal):
    return np.mean((model.predict(X) - signal) ** 2) / signal.var()


def test_the_defaults_recover_two_planted_indices_and_their_signs():
    data, signs = make_monotone("min", 2500), np.resize([1, -1, -1], 20)
    X = data.X * signs
    model = MMIRegressor(cv=2).fit(X[:500], data.y[:500])
    assert tuple(model.selected_features_) == data.features
    assert_allclose(model.directions_[model.selected_features_], signs[model.selected_features_])
    assert (model.coef_ @ data.coef.T).max(axis=0).min() > 0.995
    assert error(model, X[500:], data.signal[500:]) < 0.012
    results = model.cv_results_
    assert results["n_indices"].tolist() == [1, 2, 3, 2]
    assert results["mean_test_mse"].min() == pytest.approx(0.04 * data.signal.var(), rel=0.5)


@pytest.mark.parametrize("link", ["softplus", "sigmoid"])
def test_six_features_are_found_among_a_thousand(link):
    data = make_monotone(link, 2000, 1000, 6, "gaussian")
    model = MMIRegressor(2, calibrate=False).fit(data.X[:1000], data.y[:1000])
    assert tuple(model.selected_features_) == data.features
    assert (model.coef_ @ data.coef.T).max(axis=0).min() > 0.99
    assert np.count_nonzero(model.coef_) <= 7
    assert error(model, data.X[1000:], data.signal[1000:]) < 0.005


def test_three_indices():
    # 1,800 rows earn 8 basis functions an axis. No monotone spline of 7 comes within 0.01 of this link.
    rng, n = np.random.default_rng(0), 1800
    X = rng.normal(size=(3000, 6))
    signal = (1 / (1 + np.exp(-X[:, :3] - X[:, 3:]))).prod(axis=1) + np.tanh(X[:, 0] + X[:, 3]) / 9
    model = MMIRegressor(cv=2, calibrate=False).fit(X[:n], signal[:n] + 0.02 * rng.normal(size=n))
    assert model.n_indices_ == 3
    assert error(model, X[n:], signal[n:]) < 0.004


@pytest.mark.parametrize(("seed", "noise"), [(0, 0.0), (1, 0.3), (2, 1.0)])
def test_a_linear_truth_gives_one_index_of_standardised_slopes(seed, noise):
    rng = np.random.default_rng(seed)
    X, slopes = rng.normal(size=(400, 8)) * np.arange(1, 9), np.array([2, 0, -0.5, 0, 0.4, 0, 0, 0])
    model = MMIRegressor(cv=3).fit(X, X @ slopes + noise * rng.normal(size=400))
    expected = np.abs(slopes) * X.std(axis=0)
    assert_allclose(model.coef_, [expected / np.linalg.norm(expected)], atol=0.002 + 0.05 * noise)


@pytest.mark.parametrize("shape", [(200, 5), (1000, 30), (40, 3000)])
def test_pure_noise_gives_the_mean(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = MMIRegressor().fit(X, y)
    assert model.selected_features_ == []
    assert not model.coef_.any()
    assert_allclose(model.predict(X), y.mean())


def test_calibration_finds_each_features_curve():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.lognormal(0, 1.5, 1500), rng.uniform(size=1500)])
    signal = np.log(X[:, 0]) - 3 * np.tanh(12 * (X[:, 1] - 0.5))
    model = MMIRegressor(1, cv=2).fit(X[:500], signal[:500] + 0.3 * rng.normal(size=500))
    errors = model.cv_results_["mean_test_mse"]
    assert model.cv_results_["calibrated"].tolist() == [True, False]
    assert errors[0] < errors[1] / 3
    assert error(model, X[500:], signal[500:]) < 0.003


def test_a_free_feature_is_found_without_any_trend():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (500, 10))
    signal = np.cos(5 * X[:, 3]) + X[:, 6]
    model = MMIRegressor(1, directions={3: 0}, cv=2).fit(X, signal + 0.1 * rng.normal(size=500))
    assert model.selected_features_ == [3, 6]
    assert model.directions_[[3, 6]].tolist() == [0, 1]
    assert error(model, X, signal) < 0.005


def test_a_feature_that_others_mask_is_found():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 30))
    X[:, 1] = 0.9 * X[:, 0] + np.sqrt(0.19) * X[:, 1]
    noise = 0.1 * rng.normal(size=500)
    noise -= X @ np.linalg.lstsq(X, noise)[0]  # so that no other column fits by chance
    y = X[:, 0] - 0.9 * X[:, 1] + noise  # uncorrelated with the second column
    assert MMIRegressor(1, calibrate=False).fit(X, y).selected_features_ == [0, 1]


def test_all_rows_reveal_a_feature_that_the_sample_hides(monkeypatch):
    monkeypatch.setattr(search, "TUNING", replace(search.TUNING, search_rows=200))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 40))
    y = X[:, 0] + 0.06 * X[:, 9] + rng.normal(size=20_000)
    model = MMIRegressor(1, calibrate=False)
    assert model.fit(X, y).selected_features_ == [0, 9]
    assert model.fit(X, y - X[:, 0]).selected_features_ == [9]


@pytest.mark.filterwarnings("error")
def test_a_feature_that_is_constant_in_the_sample(monkeypatch):
    monkeypatch.setattr(search, "TUNING", replace(search.TUNING, search_rows=100))
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=4000), np.zeros(4000)])
    rare = np.setdiff1d(np.arange(30), np.random.default_rng(0).choice(4000, 100, replace=False))
    X[rare, 1] = np.resize([-1, 1], len(rare))
    signal = X[:, 0] + X[:, 1]
    model = MMIRegressor(1, calibrate=False).fit(X, signal + 0.1 * rng.normal(size=4000))
    assert np.abs(model.predict(X[rare]) - signal[rare]).max() < 0.2


@pytest.mark.filterwarnings("error")
def test_a_sample_that_holds_almost_none_of_the_weight(monkeypatch):
    monkeypatch.setattr(search, "TUNING", replace(search.TUNING, search_rows=10))
    X, weight = np.arange(400.0)[:, None], np.r_[1e9, np.ones(399)]
    with pytest.warns(EmptyModelWarning):
        assert MMIRegressor(1, calibrate=False).fit(X, np.ones(400), weight).selected_features_ == []


@pytest.mark.slow
@pytest.mark.parametrize("link", ["softplus", "min", "sigmoid"])
def test_the_defaults_at_4000_rows_by_1000_features(link):
    data = make_monotone(link, 6000, 1000, 6)
    model = MMIRegressor().fit(data.X[:4000], data.y[:4000])
    assert (model.n_indices_, tuple(model.selected_features_)) == (2, data.features)
    assert error(model, data.X[4000:], data.signal[4000:]) < 0.003
