"""Users' tables and grids, through the estimators."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import r2_score

import dmmi
from tests.data.tables import chunks_of, climate, no_computing

ANOVA = dmmi.SSAMRegressor(alpha=0.01)
SHRUNK = dmmi.SSAMRegressor(basis="shrunk", alpha=0.001)
MONOTONE = dmmi.MMIRegressor(n_indices=1, calibrate=False)
NEAR_NET = dmmi.NearNetMMIRegressor(n_indices=1, sparsity=2, net_size=4)
MODELS = {
    "additive": dmmi.AdditiveRegressor(),
    "anova": ANOVA,
    "shrunk": SHRUNK,
    "monotone": MONOTONE,
    "near-net": NEAR_NET,
}


def models(*names):
    return pytest.mark.parametrize("model", [pytest.param(MODELS[name], id=name) for name in names or MODELS])


def fit(model, *arguments):
    return clone(model).fit(*arguments)


def assert_same_predictions(found, expected):
    assert np.std(expected) > 0.1
    assert_allclose(found, expected, atol=2e-3)


rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"a": rng.random(160), "b": rng.integers(0, 6, 160), "c": rng.random(160) < 0.5}, dtype=float
)
y = 2 * X.a + 0.3 * X.b + X.c + 0.05 * rng.normal(size=160)


@models()
def test_dtypes_containers_and_column_order_do_not_matter(model):
    fitted = fit(model, X, y)
    expected = fitted.predict(X)
    nullable = X.astype({"a": "Float64", "b": "Int64", "c": "boolean"})
    assert_same_predictions(fit(model, nullable, y.astype("Float64")).predict(nullable), expected)
    shuffled = X[["c", "a", "b"]]
    for given in (shuffled, nullable, shuffled.to_xarray(), pl.from_pandas(shuffled)):
        assert_array_equal(fitted.predict(given), expected)
    with pytest.raises(ValueError, match="lacks the column 'c'"):
        fitted.predict(X[["a", "b", "b"]])


@models("anova", "monotone")
def test_the_default_models_take_missing_values(model):
    holed = X.assign(a=X.a.astype("Float64").mask(X.index % 9 == 0))
    assert fit(model, holed, y).score(holed, y) > 0.85
    with pytest.warns(UserWarning, match="missing values.*'a'") as caught:
        assert r2_score(y, fit(model, X, y).predict(holed)) > 0.85
    assert len(caught) == 1


@models("shrunk", "near-net")
def test_the_papers_models_refuse_missing_values_by_name(model):
    with pytest.raises(ValueError, match="NaN in the column 'b'"):
        fit(model, X.assign(b=X.b.astype("Int64").mask(X.index == 5)), y)


@models()
def test_a_fault_in_the_last_chunk_is_refused(model):
    def lazy(frame):
        return dd.from_pandas(frame, npartitions=3)

    last = X.index == 159
    with pytest.raises(ValueError, match="infinity in the column 'a'"):
        fit(model, lazy(X.assign(a=X.a.mask(last, np.inf))), y)
    with pytest.raises(ValueError, match=r"'price'\) contains NaN"):
        fit(model, lazy(X.assign(price=y.mask(last))), "price")
    with pytest.raises(ValueError, match="160 rows and y has 159"):
        fit(model, lazy(X), y[:-1])


def test_levels_are_matched_by_label_and_an_unseen_one_adds_nothing():
    colour = np.array(["red", "green", "pink"])[X.b.astype(int) % 3]
    table = X[["a"]].assign(colour=pd.Categorical(colour))
    fitted = fit(ANOVA, table, X.a + (colour == "red"))
    some = table[colour != "green"]
    for dtype in (str, pd.CategoricalDtype(["red", "pink"])):
        assert_array_equal(fitted.predict(some.astype({"colour": dtype})), fitted.predict(some))
    assert fitted.predict_terms(table)["colour"].std() > 0.4
    with pytest.warns(UserWarning, match="unseen levels.*'blue'") as caught:
        terms = fitted.predict_terms(table[:50].assign(colour="blue"))
    assert len(caught) == 1
    assert_array_equal(terms.filter(like="colour"), 0)


def test_the_monotone_model_follows_a_declared_order_and_refuses_the_lack_of_one():
    grade = pd.Categorical.from_codes(X.b.astype(int) // 2, ["low", "mid", "high"], ordered=True)
    fitted = fit(MONOTONE, X.assign(b=grade), y)
    steps = np.diff(fitted.predict(pd.DataFrame({"a": 0.5, "b": ["low", "mid", "high"], "c": 0})))
    assert steps.min() > 0.3
    for values in (grade.as_unordered(), grade.astype(str)):
        with pytest.raises(ValueError, match=r"'b'.*no order"):
            fit(clone(MONOTONE).set_params(directions={"b": 1}), X.assign(b=values), y)


@models()
def test_dask_input_gives_the_model_of_memory(model):
    weight, kept = 1 + X.index.to_numpy() % 3, (X.index < 40) | (X.index >= 80)
    expected = fit(model, X[kept], y[kept], weight[kept]).predict(X[kept])
    frame = dd.from_pandas(X.assign(y=y, kept=kept), npartitions=4)
    frame = frame[frame.kept]
    chunked = da.from_array(X[kept].to_numpy(), (64, 2)), da.from_array(y[kept].to_numpy(), 50)
    for features, target in (chunked, (frame[list(X)], frame.y), (frame[list(X)].values, frame.y.values)):
        fitted = fit(model, features, target, weight[kept])
        with no_computing():
            lazy = fitted.predict(features)
        assert_same_predictions(lazy.compute(), expected)


@models()
def test_a_table_kept_on_disk_gives_the_model_of_memory_and_leaves_no_file(model, tmp_path):
    with chunks_of(80), dask.config.set({"dmmi.keep-bytes": 0, "temporary-directory": str(tmp_path)}):
        fitted = fit(model, dd.from_pandas(X, npartitions=3), y)
    assert not any(tmp_path.iterdir())
    assert_same_predictions(fitted.predict(X), fit(model, X, y).predict(X))


def month(start, days):
    rng = np.random.default_rng(days)
    ds = xr.Dataset(
        {"rain": (("time", "lat", "lon"), rng.random((days, 4, 5))), "sun": ("time", rng.random(days))},
        {"time": pd.date_range(start, periods=days), "lat": [0, 20, 40, 60], "lon": np.arange(5)},
    )
    ds["growth"] = (2 * ds.rain + ds.sun + 0.05 * rng.normal(size=ds.rain.shape)).assign_attrs(units="kg")
    return ds.where((ds.lat > 0) | (ds.lon > 1))


@models()
def test_from_a_masked_january_to_a_shorter_february(model):
    january, february = month("2021-01-01", 12), month("2021-02-01", 5)
    area = np.cos(np.deg2rad(january.lat))
    fitted = fit(model, january, "growth", area)
    expected = fitted.predict(february)
    xr.testing.assert_identical(
        expected.isnull(), february.growth.isnull().assign_attrs(expected.isnull().attrs)
    )
    assert expected.units == "kg"
    assert fitted.score(february, "growth", area) > 0.8

    turned = january[["sun", "rain"]].transpose("lon", "time", "lat").chunk(time=5)
    for features in (turned, turned.to_dataarray("band")):
        assert_same_predictions(
            fit(model, features, january.growth, area).predict(february).fillna(0), expected.fillna(0)
        )

    parts = getattr(fitted, "predict_terms", None) or fitted.predict_indices
    with no_computing():
        lazy = february.chunk(lat=3)
        prediction, columns = fitted.predict(lazy), parts(lazy)
    xr.testing.assert_allclose(prediction.compute(), expected)
    xr.testing.assert_allclose(columns.compute(), parts(february))
    assert columns.dims[:-1] == expected.dims
    if hasattr(fitted, "terms_"):
        assert_allclose(columns.sum("term", skipna=False) + fitted.intercept_, expected)


@pytest.mark.parametrize("model", [dmmi.MMIRegressor(cv=2), NEAR_NET, dmmi.SSAMRegressor(cv=2)])
def test_intervals_on_a_grid_are_labelled_and_lazy(model):
    february = month("2021-02-01", 5)
    fitted = fit(model, month("2021-01-01", 12), "growth")
    with no_computing():
        lower, upper = fitted.predict_interval(february.chunk(time=2))
    assert lower.coords.equals(february.coords)
    assert_array_equal(upper.isnull(), february.growth.isnull())
    assert ((lower <= february.growth) & (february.growth <= upper)).sum() > 0.7 * february.growth.count()


@models()
def test_coordinates_and_model_calendars_are_lazy_and_survive_saving(model, tmp_path):
    ds = climate("360_day").chunk(time=6)
    ds["tas"] = 288 + 3 * ds.cloud + ds.lat / 30 + (ds.time.dt.year - 1850) + ds.time.dt.month / 12
    fit(clone(model).set_params(coords=["lat", "time"]), ds, "tas").save(tmp_path / "model")
    loaded = dmmi.load(tmp_path / "model")
    with no_computing():
        prediction = loaded.predict(ds.drop_vars("tas"))
    assert loaded.coords == ["lat", "time"]
    assert_array_equal(prediction.isnull(), ds.tas.isnull())
    assert np.square(prediction - ds.tas).mean() < 0.2 * ds.tas.var()


@pytest.mark.slow
def test_classes_offsets_and_groups_on_a_cluster_and_after_saving(client, tmp_path):
    table = X.assign(
        base=rng.normal(size=160),
        shop=np.arange(160) % 9,
        sold=np.where(y + rng.normal(size=160) > 2, "yes", "no"),
    )
    roles = {"offset": "base", "groups": "shop"}
    here = dmmi.AdditiveClassifier(order=1, scheduler="sync", class_weight="balanced").fit(
        table, "sold", **roles
    )
    lazy = dd.from_pandas(table, npartitions=3)
    with chunks_of(60):
        clone(here).set_params(scheduler="distributed").fit(lazy, "sold", **roles).save(tmp_path / "model")
    loaded = dmmi.load(tmp_path / "model")
    assert_array_equal(loaded.classes_, here.classes_, strict=True)
    assert_same_predictions(loaded.predict_proba(lazy).compute(), here.predict_proba(table))
    assert loaded.score(lazy, "sold") == here.score(table, "sold")
