"""Odd tables give finite, sensible fits. NumPy's warnings and a ConvergenceWarning are errors here."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi import AdditiveClassifier, AdditiveRegressor
from dmmi.exceptions import EmptyModelWarning, ExtrapolationWarning, UnseenValueWarning
from tests.additive.tables import TARGETS, draw, error, link, make, mixed_table, slow_except

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")

X, y = mixed_table(n_rows=200)


@pytest.fixture(scope="module")
def plain():
    return AdditiveRegressor().fit(X, y)


# Numbers.


@pytest.mark.parametrize(
    "changed",
    [
        X.assign(a=X["a"] + 1e8),
        X.assign(a=X["a"] * 1e-20, b=X["b"] * 1e20),
        X.assign(a=pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * X["a"], unit="D")),
        X.astype({"a": "Float64", "b": "Float64", "colour": "category"}),
    ],
    ids=["shifted", "scaled", "dates", "nullable"],
)
def test_a_columns_unit_and_type_change_nothing(plain, changed):
    model = AdditiveRegressor().fit(changed, y)
    assert model.terms_ == plain.terms_
    assert_allclose(model.predict(changed), plain.predict(X), atol=1e-4)


def test_the_order_of_the_columns_matters_only_as_much_as_the_solvers_tolerance(plain):
    model = AdditiveRegressor().fit(X[X.columns[::-1]], y)
    assert list(map(set, model.terms_)) == list(map(set, plain.terms_))
    assert error(model.predict(X), plain.predict(X)) < 1e-6


@pytest.mark.parametrize(("factor", "shift"), [(1e-20, 0), (1e20, 0), (1, 1e8)])
@slow_except("loss", ["squared_error", "huber", "quantile"], "squared_error")
def test_ys_unit_changes_nothing(loss, factor, shift):
    model, moved = AdditiveRegressor(loss).fit(X, y), AdditiveRegressor(loss).fit(X, factor * y + shift)
    assert_allclose((np.array(moved.predict_band(X)) - shift) / factor, model.predict_band(X), atol=1e-4)


@pytest.mark.parametrize("factor", [1e-6, 1e9])
@slow_except("loss", ["gamma", "tweedie"], "gamma")
def test_a_costs_currency_changes_nothing(loss, factor):
    X, y = mixed_table(loss, 200)
    model, moved = AdditiveRegressor(loss).fit(X, y), AdditiveRegressor(loss).fit(X, factor * y)
    assert_allclose(np.array(moved.predict_band(X)) / factor, model.predict_band(X), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DataWarning")
def test_constant_empty_and_nearly_constant_columns_contribute_nothing(plain):
    odd = X.assign(constant=3.0, empty=np.nan, text="same", once=1.0 * (np.arange(len(X)) == 7))
    model = AdditiveRegressor().fit(odd, y)
    assert set(model.selected_features_) <= set(X)
    assert error(model.predict(odd), plain.predict(X)) < 0.002


@pytest.mark.parametrize("target", TARGETS)
def test_constant_columns_alone_give_the_best_constant(target):
    y = draw(target, np.zeros(200), np.random.default_rng(0))
    with pytest.warns(EmptyModelWarning):
        model = make(target).fit(np.ones((200, 2)), y)
    row = np.ones((1, 2))
    if target.endswith("classes"):
        assert_allclose(model.predict_proba(row)[0], np.bincount(y) / 200, atol=1e-4)
    elif target in ("huber", "quantile"):
        assert_allclose(model.predict(row), np.median(y), atol=0.05)
    else:
        assert_allclose(model.predict(row), y.mean())
    assert model.summary().empty
    assert np.less(*model.predict_band(row)).all()


@pytest.mark.parametrize("loss", TARGETS[:-2])
def test_a_constant_y_is_predicted(loss):
    model = AdditiveRegressor(loss).fit(X, np.full(len(X), 3.0))
    assert model.terms_ == []
    assert_allclose(model.predict(X), 3.0, rtol=1e-4)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "quantile", "gamma"])
def test_a_y_without_noise_is_fitted_closely(loss):
    truth = (
        np.exp(X["a"] + (X["colour"] == "red")) if loss == "gamma" else 2 * X["a"] + (X["colour"] == "red")
    )
    model = AdditiveRegressor(loss).fit(X, truth)
    assert set(model.terms_) == {("a",), ("colour",)}
    assert error(model.predict(X), truth) < 1e-6


@pytest.mark.parametrize("shift", [0, 5])
def test_a_copied_column_shares_the_effect(plain, shift):
    model = AdditiveRegressor().fit(X.assign(copy=X["a"] + shift), y)
    new = mixed_table(n_rows=500, seed=1)[0]
    new[["a", "b", "idle"]] = new[["a", "b", "idle"]].clip(-0.95, 0.95)
    assert error(model.predict(new.assign(copy=new["a"] + shift)), plain.predict(new)) < 0.005
    assert model.term_importances_.max() < y.std()


def test_edges_are_held(plain):
    ends = X.iloc[[0, 0]].assign(a=[X["a"].min(), X["a"].max()])
    with pytest.warns(ExtrapolationWarning, match="'a'"):
        assert_array_equal(plain.predict(ends.assign(a=[-5, 1e12])), plain.predict(ends))


def test_a_feature_whose_only_news_is_its_gaps():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(200) < 0.3, np.nan, 1.0)[:, None]
    model = AdditiveRegressor().fit(x, 2 * np.isnan(x[:, 0]) + 0.3 * rng.normal(size=200))
    assert_allclose(model.predict([[1.0], [np.nan]]), [0, 2], atol=0.1)


# Levels.


def test_columns_and_levels_are_matched_by_label(plain):
    relabelled = X.assign(colour=pd.Categorical(X["colour"], ["red", "blue", "green"]))
    assert_array_equal(plain.predict(relabelled[X.columns[::-1]]), plain.predict(X))


def test_an_unseen_level_contributes_zero_with_one_warning(plain):
    with pytest.warns(UnseenValueWarning, match="colour") as caught:
        parts = plain.predict_terms(X[:50].assign(colour="pink"))
    assert len(caught) == 1
    assert_array_equal(parts["colour"], 0.0)


@pytest.mark.parametrize("keep", [None, ["site"]])
@pytest.mark.parametrize("loss", ["poisson", "negative_binomial", "tweedie"])
def test_a_level_whose_counts_are_all_zero(loss, keep):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": np.repeat(list("abcd"), 50)})
    y = draw(loss, np.ones(200), rng) * (X["site"] != "d")
    model, sites = AdditiveRegressor(loss, keep=keep).fit(X, y), X[::50]
    *others, zero = model.predict(sites)
    assert_allclose(others, y.groupby(X["site"]).mean()[:3], rtol=0.05)
    assert 0 < zero < 0.1
    lower, upper = model.predict_band(sites)
    assert np.all(upper[:3] < 2 * lower[:3])
    assert np.isfinite(upper[3])


# Classes.


@pytest.mark.parametrize("parameters", [{}, {"keep": [0], "shapes": {0: "linear"}}, {"monotone": {0: 1}}])
@pytest.mark.parametrize("n_rows", [20, 500])
def test_separated_classes(n_rows, parameters):
    X = np.random.default_rng(0).uniform(-1, 1, (n_rows, 2))
    model = AdditiveClassifier(**parameters).fit(X, X[:, 0] > 0)
    assert model.terms_ == [(0,)]
    assert model.score(X, X[:, 0] > 0) >= 0.95
    assert np.abs(model.decision_function(X)).max() < 1000
    assert np.all(np.isfinite(model.predict_log_proba(X)))
    assert np.all(np.isfinite(model.effect(0)["se"]))


def test_three_separated_classes():
    X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    labels = np.digitize(X[:, 0], [-0.3, 0.3])
    model = AdditiveClassifier().fit(X, labels)
    assert model.terms_ == [(0,)]
    assert model.score(X, labels) > 0.98


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("n_common", [1, 2])
def test_a_class_of_three_rows(n_common, class_weight):
    rng = np.random.default_rng(0)
    X, new = rng.uniform(-1, 1, (300, 3)), rng.uniform(-0.9, 0.9, (1000, 3))
    labels = draw("two_classes", 3 * X[:, 0], rng) * (n_common - 1)
    labels[:3] = 9
    rare = AdditiveClassifier(class_weight=class_weight).fit(X, labels).predict_proba(new)[:, -1]
    expected = 0.01 if class_weight is None else 1 / (n_common + 1)
    assert 0.3 * expected < rare.mean() < 2 * expected
    assert rare.min() > 1e-6  # three rows at random rule nothing out


@pytest.mark.parametrize("n_classes", [8, pytest.param(40, marks=pytest.mark.slow)])
def test_many_classes(n_classes):
    rng, n_rows = np.random.default_rng(0), 50 * n_classes
    centres, labels = 2 * rng.normal(size=(n_classes, 3)), rng.integers(n_classes, size=n_rows + 1000)
    X = centres[labels] + rng.normal(size=(len(labels), 3))
    model = AdditiveClassifier(extrapolate=True).fit(X[:n_rows], labels[:n_rows])
    best = np.mean(np.linalg.norm(X[:, None] - centres, axis=2).argmin(axis=1)[n_rows:] == labels[n_rows:])
    assert model.score(X[n_rows:], labels[n_rows:]) > best - 0.05


@pytest.mark.parametrize("names", [["no", "yes"], [False, True], [-1, 7], [2.0, 5.0]])
def test_labels_of_any_type(names):
    X, y = mixed_table("two_classes", 150)
    model, coded = AdditiveClassifier().fit(X, np.array(names)[y]), AdditiveClassifier().fit(X, y)
    assert model.classes_.tolist() == names
    assert_array_equal(model.predict(X), np.array(names)[coded.predict(X)])


# Few rows.


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DataWarning")
@pytest.mark.parametrize("keep", [None, ["a"]])
@pytest.mark.parametrize("n_rows", [3, 6, 15])
@slow_except("target", TARGETS, "squared_error", "poisson", "two_classes")
def test_a_handful_of_rows(target, n_rows, keep):
    X, y = mixed_table(target, n_rows, seed=n_rows)
    y[:3] = np.minimum([0, 1, 2], 1 + (target == "three_classes")) if "classes" in target else y[:3] + 1
    model = make(target, keep=keep).fit(X, y)
    assert np.all(np.isfinite(link(model, X)))
    assert np.all(np.less_equal(*model.predict_band(X)))
    assert model.summary()["dof"].sum() < n_rows
    assert ("a",) in model.terms_ or keep is None


def test_eight_rows_on_a_line():
    x = np.arange(8.0)[:, None]
    y = 2 * x[:, 0] + 0.3 * np.random.default_rng(0).normal(size=8)
    assert error(AdditiveRegressor().fit(x, y).predict(x), 2 * x[:, 0]) < 0.005


# Robust losses.


@pytest.mark.parametrize("loss", ["huber", "quantile"])
@slow_except("outlier", [1e2, 1e4, 1e9], 1e9)
def test_a_robust_loss_ignores_wild_values(plain, loss, outlier):
    wild = np.where(np.arange(len(y)) < 4, outlier, y)
    assert error(AdditiveRegressor(loss).fit(X, wild).predict(X), plain.predict(X)) < 0.03


@pytest.mark.parametrize("n_rows", [200, 1000])
@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_a_quantile_has_its_share_of_new_rows_below_it(quantile, n_rows):
    rng = np.random.default_rng(n_rows)
    X = rng.random((n_rows + 4000, 2))
    y = 5 * X[:, 0] + (0.3 + X[:, 1]) * rng.exponential(size=len(X))
    model = AdditiveRegressor("quantile", quantile=quantile).fit(X[:n_rows], y[:n_rows])
    below = np.mean(y[n_rows:] < model.predict(X[n_rows:]))
    assert abs(below - quantile) < 3 * np.sqrt(quantile * (1 - quantile) / n_rows)
    assert model.terms_[0] == (0,)


def test_a_rare_class_beside_two_common_ones_gets_its_term():
    rng = np.random.default_rng(5)
    X, y = rng.normal(size=(60_000, 2)), rng.integers(0, 2, 60_000)
    y[np.argsort(-X[:, 0])[:600:20]] = 2
    assert AdditiveClassifier().fit(X, y).predict_proba(X[y == 2])[:, 2].mean() > 0.02
