"""Choosing terms by hand, and the errors for what cannot hold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

from dmmi import AdditiveClassifier, AdditiveRegressor, Cyclic
from dmmi.additive.joint import mode as _joint
from dmmi.additive.search import backfit as _backfit
from dmmi.exceptions import ConvergenceWarning
from tests.additive.tables import mixed_table

X, y = mixed_table(n_rows=200)
LABELS = np.arange(200) % 2


def terms(**parameters):
    return set(AdditiveRegressor(**parameters).fit(X, y).terms_)


def test_terms_are_the_only_ones_allowed_and_a_pair_brings_its_mains():
    assert terms(terms=[("b", "a")]) == {("a",), ("b",), ("a", "b")}
    assert terms(terms=["a", "colour"]) == {("a",), ("colour",)}


def test_exclude_bars_only_the_terms_that_it_names():
    assert ("a", "b") not in terms(exclude=[("b", "a")])
    found = terms(exclude=["a"])
    assert ("a",) not in found
    assert ("a", "b") in found


def test_a_kept_term_stays_even_beyond_the_order_and_the_terms():
    assert {("idle",), ("colour",), ("idle", "colour")} <= terms(keep=[("colour", "idle")], order=1)
    assert terms(keep=["idle"], terms=["a"]) == {("a",), ("idle",)}


def test_max_terms_keeps_the_strongest_and_those_that_must_stay():
    strongest = AdditiveRegressor().fit(X, y).terms_
    assert terms(max_terms=1) == {strongest[0]}
    assert terms(max_terms=3) == set(strongest[:3])
    assert terms(max_terms=2, keep=["idle"]) == {strongest[0], ("idle",)}


def test_a_fit_that_stops_short_warns(monkeypatch):
    def one_short_step(self, point, *arguments, **options):
        return point, False

    monkeypatch.setattr(_joint.Joint, "mode", one_short_step)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        AdditiveRegressor().fit(X, y)


@pytest.fixture
def nothing_is_solved(monkeypatch):
    monkeypatch.setattr(_backfit.Backfit, "__init__", lambda *_: pytest.fail("The search began."))


@pytest.mark.usefixtures("nothing_is_solved")
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"loss": "poison"}, "loss.*'poisson'"),
        ({"loss": "quantile", "quantile": 90}, "quantile.*90"),
        ({"loss": "tweedie", "power": 2}, "power.*gamma"),
        ({"order": 0}, "order"),
        ({"order": 4}, "order.*4"),
        ({"max_terms": 0}, "max_terms"),
        ({"weight_type": "auto"}, "weight_type"),
        ({"extrapolate": "yes"}, "extrapolate"),
        ({"terms": []}, "terms"),
        ({"keep": "a"}, "keep.*list"),
        ({"monotone": [1, 0, 0, 0]}, "monotone.*dict"),
        ({"monotone": {"a": 2}}, "'a'.*2"),
        ({"shapes": {"a": "cubic"}}, "'a'.*cubic"),
        ({"shapes": {"a": Cyclic}}, "'a'.*Cyclic"),
        *(({name: ["height"]}, f"{name}.*height|height.*{name}") for name in ("terms", "exclude", "keep")),
        ({"shapes": {"height": "linear"}}, "height"),
        ({"monotone": {"height": 1}}, "height"),
        ({"terms": [("a", "a")]}, "'a'"),
        ({"terms": [("a", "b", "idle", "colour")]}, "at most 3"),
        ({"keep": ["a"], "exclude": ["a"]}, "'a'.*keep and exclude"),
        ({"keep": ["a", "b"], "max_terms": 1}, "max_terms"),
        ({"shapes": {"a": "surface"}}, "pair"),
        ({"shapes": {("a", "b"): "linear"}}, "surface"),
        ({"shapes": {("a", "b"): "surface"}, "exclude": [("a", "b")]}, "exclude"),
        ({"shapes": {("a", "b"): "surface"}, "keep": ["a"]}, "'a'.*surface"),
        ({"shapes": {"colour": "linear"}}, "'colour'"),
        ({"shapes": {"colour": Cyclic(3)}}, "'colour'"),
        ({"shapes": {"a": Cyclic("year")}}, "'a'.*dates"),
        ({"shapes": {"a": Cyclic(2)}, "monotone": {"a": 1}}, "'a'.*monotone.*cyclic"),
        ({"shapes": {"a": "levels"}, "monotone": {"a": 1}}, "'a'.*monotone.*levels"),
        ({"monotone": {"colour": 1}}, "'colour'.*order"),
    ],
    ids=str,
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AdditiveRegressor(**parameters).fit(X, np.abs(y))


@pytest.mark.parametrize("period", [0, -1, np.nan, np.inf, "month", None, True])
def test_a_bad_period(period):
    with pytest.raises((ValueError, TypeError), match="period"):
        Cyclic(period)


def with_one(value, others=1.0):
    return np.where(np.arange(200) == 199, value, others)


@pytest.mark.usefixtures("nothing_is_solved")
@pytest.mark.parametrize(
    ("loss", "arguments", "message"),
    [
        *((loss, {"y": with_one(-1)}, "negative") for loss in ("poisson", "negative_binomial", "tweedie")),
        ("gamma", {"y": with_one(0)}, "positive.*tweedie"),
        ("poisson", {"y": np.zeros(200)}, "0 in every row"),
        ("squared_error", {"y": with_one(np.nan)}, "y"),
        ("squared_error", {"y": with_one(np.inf)}, "y"),
        ("squared_error", {"y": y[:150]}, "200.*150|150.*200"),
        ("squared_error", {"X": X.assign(b=with_one(np.inf))}, "'b'"),
        *(("poisson", {"offset": with_one(bad)}, "offset") for bad in (np.nan, -np.inf)),
        ("poisson", {"offset": np.zeros(150)}, "offset"),
        ("poisson", {"offset": "exposure"}, "exposure"),
        ("poisson", {"offset": "colour"}, "offset|colour"),
        ("poisson", {"offset": np.linspace(1, 5000, 200)}, "offset.*log"),
        *(("poisson", {"sample_weight": w}, "weight") for w in (with_one(-1), with_one(np.nan), 0 * y, [1])),
        ("poisson", {"groups": np.zeros(150)}, "groups"),
    ],
)
def test_bad_data_are_named(loss, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AdditiveRegressor(loss).fit(**{"X": X, "y": np.abs(y)} | arguments)


@pytest.mark.usefixtures("nothing_is_solved")
@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"y": np.ones(200)}, "class"),
        ({}, {"sample_weight": LABELS}, "class"),
        ({}, {"y": pd.Series(["a", "b"] * 99 + ["a", None])}, "missing"),
        ({}, {"y": y}, "continuous"),
        ({}, {"y": np.arange(200) % 3, "offset": y}, "offset.*two classes"),
        ({"monotone": {"a": 1}}, {"y": np.arange(200) % 3}, "monotone.*two classes"),
        ({"class_weight": "even"}, {}, "class_weight"),
    ],
)
def test_bad_classes_are_named(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        AdditiveClassifier(**parameters).fit(**{"X": X, "y": LABELS} | arguments)


@pytest.mark.usefixtures("nothing_is_solved")
def test_a_constant_cannot_be_kept():
    with pytest.raises(ValueError, match=r"'dose'.*same in every row"):
        AdditiveRegressor(keep=["dose"]).fit(X.assign(dose=1), y)


@pytest.mark.parametrize("method", ["predict_band", "predict_terms", "effect"])
@pytest.mark.parametrize("estimator", [AdditiveRegressor, AdditiveClassifier])
def test_results_need_a_fit(estimator, method):
    with pytest.raises(NotFittedError):
        getattr(estimator(), method)(X)


@pytest.mark.parametrize("parameter", ["terms", "keep"])
def test_a_triple_brings_its_pairs(parameter):
    rng = np.random.default_rng(0)
    grid = pd.DataFrame(rng.uniform(-1, 1, (600, 3)), columns=["lon", "lat", "year"])
    warmth = np.sin(2 * grid["lon"]) + (1 + grid["lat"]) * grid["year"] + 0.1 * rng.normal(size=600)
    listed = {parameter: [("lon", "lat"), ("lon", "lat", "year")]}
    model = AdditiveRegressor(order=1, shapes={("lon", "lat"): "surface"}, **listed).fit(grid, warmth)
    places = pd.DataFrame({"lon": 0.0, "lat": [-0.8, 0.0, 0.8]})
    slopes = model.predict(places.assign(year=0.5)) - model.predict(places.assign(year=-0.5))
    np.testing.assert_allclose(slopes, [0.2, 1.0, 1.8], atol=0.1)
