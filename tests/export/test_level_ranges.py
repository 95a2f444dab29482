"""Real fits on bands and on numbers as levels: `predict` and every export find the same level."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import dmmi
from dmmi.exceptions import UnseenValueWarning
from tests.export.engines import ENGINES, assert_exact

rng = np.random.default_rng(0)
EDGES = [18, 30, 45.5, 65, np.inf]
RAW = pd.DataFrame({"age": np.r_[EDGES[1:-1], rng.integers(19, 90, 297)]})
BANDED = RAW.assign(age=pd.cut(RAW["age"], EDGES))
RATES = pd.DataFrame({"rate": rng.choice([0.1, 0.2, 0.3], 300), "shop": rng.choice([10, 30, 2**24 + 1], 300)})
ESTIMATORS = {
    "additive": dmmi.AdditiveRegressor(),
    "lasso": dmmi.SSAMRegressor(alpha=0.003),
    "monotone": dmmi.MMIRegressor(n_indices=1, cv=2),
    "near-net": dmmi.NearNetMMIRegressor(n_indices=1, net_size=2),
}


@cache
def on_bands(name):
    noise = np.random.default_rng(1).normal(0, 0.1, 300)
    return clone(ESTIMATORS[name]).fit(BANDED, BANDED["age"].cat.codes + noise)


@cache
def on_rates(dtype):
    y = 3 * (RATES["rate"] == 0.2) - RATES["rate"] + 2 * (RATES["shop"] == 30)
    model = dmmi.AdditiveRegressor(shapes=dict.fromkeys(RATES, "levels"))
    return model.fit(RATES.astype({"rate": dtype}), y + np.random.default_rng(1).normal(0, 0.1, 300))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_predict_takes_the_numbers_that_were_cut(name):
    model = on_bands(name)
    expected = model.predict(BANDED)
    assert np.ptp(expected) > 2
    with warnings.catch_warnings(action="error"):
        for rows in (RAW, RAW.astype("float32"), RAW.astype("category"), RAW.astype(str), RAW.to_numpy()):
            assert_array_equal(model.predict(rows), expected)


@pytest.mark.parametrize(
    ("name", "engine"),
    [*((name, engine) for name in ("additive", "lasso") for engine in ENGINES), ("monotone", "onnxruntime")],
)
def test_exports_take_the_numbers_that_were_cut(name, engine):
    model, rows = on_bands(name), pd.DataFrame({"age": [5, 18, 18.01, 30, 30.01, 45.5, 65, 1e6, np.nan]})
    with pytest.warns(UnseenValueWarning):
        expected = model.predict(rows.assign(age=pd.cut(rows["age"], EDGES)))
    assert_exact(ENGINES[engine](model, rows), expected)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("first", "ordered"), [("(0, 1]", False), ("[0,1]", True)])
def test_other_bands_are_still_exported_as_text(first, ordered, engine):
    X = pd.DataFrame({"x": pd.Categorical([first, "(1,2]"] * 20, ordered=ordered)})
    model = dmmi.AdditiveRegressor().fit(X, X["x"].cat.codes + np.sin(np.arange(40)) / 10)
    assert_array_equal(model.predict(pd.DataFrame({"x": [1, 1.5]})), model.predict(X[:2]))
    assert_exact(ENGINES[engine](model, X), model.predict(X))


def test_a_number_outside_the_bands_is_missing_with_a_warning():
    model = on_bands("additive")
    with pytest.warns(UnseenValueWarning, match="outside every band of the column 'age', such as 18"):
        model.predict(pd.DataFrame({"age": [18, 40]}))
    with pytest.raises(ValueError, match="unseen level 18"):
        on_bands("near-net").predict(pd.DataFrame({"age": [18]}))
    with pytest.raises(ValueError, match="holds datetimes"):
        model.predict(pd.DataFrame({"age": pd.to_datetime(["2020-01-01"])}))


@pytest.mark.parametrize(
    "values",
    [
        pd.date_range("2020-01-01", periods=300),
        pd.date_range("2020-01-01", periods=300, tz="Europe/Oslo"),
        pd.to_timedelta(np.arange(-100, 200), "h"),
    ],
    ids=["dates", "zoned", "durations"],
)
@pytest.mark.parametrize("engine", ENGINES)
def test_bands_of_times(values, engine):
    raw = pd.DataFrame({"x": values[:-1]})
    banded = raw.assign(x=pd.cut(raw["x"], values[[0, 100, 200, -1]], right=False))
    model = dmmi.AdditiveRegressor().fit(banded, banded["x"].cat.codes + np.sin(np.arange(299)) / 10)
    assert_array_equal(model.predict(raw), model.predict(banded))
    assert_exact(ENGINES[engine](model, raw), model.predict(banded))


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.OutlierWarning")
@pytest.mark.parametrize(("trained", "given"), [("float64", "float32"), ("float32", "float64")])
def test_a_number_as_levels_is_found_in_either_precision(trained, given):
    model, rows = on_rates(trained), RATES.astype({"rate": given})
    expected = model.predict(RATES.astype({"rate": trained}))
    assert np.ptp(expected) > 4
    with warnings.catch_warnings(action="error"):
        assert_array_equal(model.predict(rows), expected)
    assert_array_equal(
        model.effect("rate", at=rows["rate"][:1])["value"],
        model.effect("rate", at=RATES["rate"][:1].astype(trained))["value"],
    )
    for engine in ("sqlite", "duckdb", "onnxruntime"):
        assert_exact(ENGINES[engine](model, rows), expected)


@pytest.mark.parametrize(
    ("column", "value"), [("shop", 20), ("shop", 2**24), ("rate", 0.1000001), ("rate", 9)]
)
def test_a_new_number_is_an_unseen_level(column, value):
    model, row = on_rates("float64"), RATES[:1].assign(**{column: value})
    with pytest.warns(UnseenValueWarning, match=f"'{column}', such as {value}"):
        assert model.predict_terms(row)[column].item() == 0


@pytest.mark.parametrize("name", ["additive", "lasso", "monotone"])
def test_a_category_of_fractions_is_found_from_single_precision(name):
    rates = RATES[["rate"]]
    model = clone(ESTIMATORS[name]).fit(rates.astype("category"), rates["rate"] + np.sin(np.arange(300)) / 50)
    assert np.ptp(model.predict(rates)) > 0.1
    assert_array_equal(model.predict(rates.astype("float32")), model.predict(rates))


def test_levels_that_single_precision_joins_are_not_guessed():
    X = pd.DataFrame({"x": pd.Categorical([0.1, 0.1 + 1e-12] * 20)})
    model = dmmi.AdditiveRegressor().fit(X, X["x"].cat.codes + np.sin(np.arange(40)) / 10)
    assert np.ptp(model.predict(X)) > 0.9
    with pytest.warns(UnseenValueWarning):
        model.predict(pd.DataFrame({"x": np.float32([0.1])}))
