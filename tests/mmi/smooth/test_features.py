"""Unordered, free, cancelling and weak features, and features past their training range."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel

from dmmi import MMIRegressor, NearNetMMIRegressor
from dmmi.exceptions import EmptyModelWarning, LimitWarning, OutlierWarning, UnseenValueWarning
from dmmi.mmi._smooth import problem

EFFECTS = {"north": 1.0, "east": -1.5, "south": 0.0, "west": 0.5}


def quick(**parameters):
    return MMIRegressor(**{"n_indices": 1, "calibrate": True} | parameters)


def error(model, X, signal):
    return np.mean((model.predict(X) - signal) ** 2) / np.var(signal)


def shops(n=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=n), "region": rng.choice(list(EFFECTS), n)})
    X["idle"] = pd.Categorical(rng.integers(0, 30, n))
    return X, X["size"] + X.region.map(EFFECTS) + 0.2 * rng.normal(size=n)


@pytest.mark.parametrize("parameters", [{}, {"calibrate": False}, {"directions": "increasing"}])
def test_each_level_has_an_effect(parameters):
    model = quick(**parameters).fit(*shops())
    assert (model.selected_features_, model.directions_.tolist()) == (["size", "region"], [1, 0, 0])
    new = pd.DataFrame({"size": 0.0, "region": list(EFFECTS), "idle": 0})
    assert_allclose(model.predict(new), list(EFFECTS.values()), atol=0.08)


def test_a_new_level_is_average_and_a_missing_one_is_learned():
    X, y = shops()
    model = quick().fit(X.assign(region=X.region.mask(X.region == "east")), y)
    with pytest.warns(UnseenValueWarning, match="region"):
        found = model.predict(pd.DataFrame({"size": 0.0, "region": [None, "moon"], "idle": 0}))
    assert_allclose(found, [EFFECTS["east"], X.region.map(EFFECTS).mean()], atol=0.08)


def test_a_new_ordered_level_is_not_taken_for_the_highest():
    grades = pd.Categorical.from_codes(np.arange(90) % 3, ["low", "mid", "high"], ordered=True)
    model = quick().fit(pd.DataFrame({"grade": grades}), np.arange(90) % 3 + 0.0)
    with pytest.warns(UserWarning, match="grade"):
        assert_allclose(model.predict(pd.DataFrame({"grade": ["other"]})), 1, atol=0.05)


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.LevelsWarning")
def test_many_weak_levels_do_better_than_their_plain_means():
    rng = np.random.default_rng(0)
    effects, codes, x = 0.5 * rng.normal(size=120), rng.integers(0, 120, 900), rng.normal(size=900)
    X, noise = pd.DataFrame({"x": x, "code": pd.Categorical(codes)}), rng.normal(size=900)
    signal = x + effects[codes]
    dummies = np.column_stack([x, np.eye(120)[codes]])
    least_squares = dummies @ np.linalg.lstsq(dummies, signal + noise)[0]
    found = quick().fit(X, signal + noise).predict(X)
    assert np.mean((found - signal) ** 2) < 0.9 * np.mean((least_squares - signal) ** 2)


def test_levels_past_the_limit_are_named(monkeypatch):
    monkeypatch.setattr(problem, "TUNING", replace(problem.TUNING, max_levels=3))
    with pytest.warns(LimitWarning, match="commonest levels of 'region'"):
        quick().fit(*shops())


@pytest.mark.parametrize("directions", [{"region": -1}, [1, -1, 0]])
def test_an_unordered_feature_takes_no_direction(directions):
    with pytest.raises(ValueError, match="'region' the direction -1, but its levels have no order"):
        quick(directions=directions).fit(*shops())


def test_the_default_direction_is_for_unnamed_features():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 3))
    signal = X[:, 0] - X[:, 1] + np.cos(3 * X[:, 2])
    y = signal + 0.1 * rng.normal(size=300)
    model = quick(directions={0: 1, 1: "auto"}, default_direction=0).fit(X, y)
    assert model.directions_.tolist() == [1, -1, 0]
    assert error(model, X, signal) < 0.005
    assert quick(directions={0: 1, 2: 0}, default_direction=-1).fit(X, y).directions_.tolist() == [1, -1, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("directions", ["auto", {"start": -1, "end": 1}])
def test_one_date_less_another(directions):
    rng = np.random.default_rng(0)
    start = rng.uniform(0, 365, 1500)
    X = pd.DataFrame({"start": start, "end": start + rng.uniform(1, 10, 1500), "idle": rng.normal(size=1500)})
    signal = 100 * (X.end - X.start)
    model = MMIRegressor(directions=directions, cv=2).fit(X[:500], signal[:500] + 30 * rng.normal(size=500))
    assert error(model, X[500:], signal[500:]) < 0.01


@pytest.mark.parametrize(("correlation", "n", "d"), [(0.995, 300, 2), (0.9998, 2000, 2), (0.995, 300, 400)])
def test_the_difference_of_correlated_features(correlation, n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 500, d))
    X[:, 1] = correlation * X[:, 0] + np.sqrt(1 - correlation**2) * X[:, 1]
    signal = (X[:, 0] - X[:, 1]) / np.sqrt(2 - 2 * correlation)
    model = MMIRegressor(cv=2).fit(X[:n], signal[:n] + 0.3 * rng.normal(size=n))
    assert error(model, X[:n], signal[:n]) < 0.01
    assert error(model, X[n:], signal[n:]) < 0.01


def test_a_total_less_its_parts_beside_a_stronger_feature():
    rng = np.random.default_rng(0)
    parts, rest, other = rng.uniform(size=(500, 2)), rng.uniform(size=500), rng.normal(size=500)
    X = np.column_stack([parts, parts.sum(axis=1) + 0.05 * rest, other])
    signal = 2 * rest + other
    model = quick(calibrate=False).fit(X, signal + 0.2 * rng.normal(size=500))
    assert model.directions_.tolist() == [-1, -1, 1, 1]
    assert error(model, X, signal) < 0.01


def test_weak_features_of_given_direction_count_together():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 15))
    noise = rng.normal(size=200)
    signal = 0.1 * X.sum(axis=1)
    y = signal + noise - X @ np.linalg.lstsq(X, noise)[0]
    with pytest.warns(EmptyModelWarning):
        quick().fit(X, y)
    assert error(quick(directions="increasing").fit(X, y), X, signal) < 0.2


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")
def test_extrapolation_follows_a_long_tail():
    rng = np.random.default_rng(0)
    X = np.exp(1.5 * rng.normal(size=(21_000, 2)))
    signal = X.sum(axis=1)
    y = signal[:1000] + rng.normal(size=1000)
    held, straight = (MMIRegressor(1, cv=2, extrapolate=flag).fit(X[:1000], y) for flag in (False, True))
    assert error(straight, X[1000:], signal[1000:]) < 0.01 < error(held, X[1000:], signal[1000:])
    assert straight.predict([[1e5, -2e4]]) == pytest.approx(8e4, rel=0.05)


def test_a_code_for_missing_values_is_named():
    X, y = shops()
    with pytest.warns(OutlierWarning, match="'size'"):
        quick().fit(X.assign(size=X["size"].mask(X.index % 5 == 0, -999)), y)


def test_the_near_net_names_a_wild_cell():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y, X[0, 1] = X[:, 0] + X[:, 1], 1000
    with pytest.warns(OutlierWarning, match="'b'"):
        NearNetMMIRegressor(1, net_size=4).fit(pd.DataFrame(X, columns=list("abc")), y)


def test_selection_by_importance():
    X = np.random.default_rng(0).normal(size=(200, 4))
    selector = SelectFromModel(quick(), threshold=1e-9, importance_getter="feature_importances_")
    assert selector.fit(X, X[:, 1] - 0.2 * X[:, 3]).get_support(indices=True).tolist() == [1, 3]
