"""One model, whatever the threads, the container, the cache or the storage."""

import pickle
import subprocess
import sys
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate

import dmmi
from dmmi.additive import _estimators
from tests.additive.tables import TARGETS, draw, error, link, make, mixed_table, slow_except

some_targets = slow_except("target", ["squared_error", "poisson", "three_classes"], "poisson")


def assert_alike(model, expected, X):
    assert model.terms_ == expected.terms_
    assert_allclose(link(model, X), link(expected, X), atol=1e-6)
    assert_allclose(model.predict_band(X), expected.predict_band(X), rtol=1e-5, atol=1e-6)


@some_targets
def test_threads_change_nothing(target):
    X, y = mixed_table(target, 2500)
    one, three = make(target, scheduler="sync").fit(X, y), make(target, n_jobs=3).fit(X, y)
    assert_array_equal(link(three, X), link(one, X))
    assert_array_equal(three.predict_band(X), one.predict_band(X))


@slow_except("target", TARGETS, "squared_error")
def test_the_order_of_the_rows_changes_nothing(target):
    X, y = mixed_table(target, 200)
    model, expected = make(target).fit(X[::-1], y[::-1]), make(target).fit(X, y)
    assert model.terms_ == expected.terms_
    assert_allclose(link(model, X), link(expected, X), atol=1e-4)


@some_targets
def test_a_filtered_dask_frame_with_an_empty_partition_is_as_pandas(target):
    X, y = mixed_table(target)
    table = X.assign(y=y, row=np.arange(len(y)))
    lazy = dd.from_pandas(table, npartitions=4).query("row < 100 or row >= 200").drop(columns="row")
    table = table.query("row < 100 or row >= 200").drop(columns="row")
    model = make(target).fit(lazy, "y")
    assert_alike(model, make(target).fit(table, "y"), table)
    lower, _ = model.predict_band(lazy)
    assert_allclose(lower.compute(), model.predict_band(table)[0])


def test_chunks_that_do_not_line_up():
    rng = np.random.default_rng(0)
    X, weight, offset = rng.uniform(-1, 1, (300, 4)), rng.uniform(1, 2, 300), rng.normal(0, 0.3, 300)
    y, groups = draw("gamma", X[:, 0] * (1 + X[:, 3]) + offset, rng), rng.integers(30, size=300)
    lazy = {"offset": da.from_array(offset, 70), "groups": da.from_array(groups, 110)}
    model = make("gamma").fit(da.from_array(X, (64, 2)), da.from_array(y, 50), weight, **lazy)
    expected = make("gamma").fit(X, y, weight, offset=offset, groups=groups)
    assert model.terms_ == expected.terms_
    assert_allclose(model.predict_band(X, offset=offset), expected.predict_band(X, offset=offset), rtol=1e-6)


@pytest.mark.slow
@some_targets
def test_a_cluster_gives_the_same_model(client, target):
    X, y = mixed_table(target, 3000)
    model = make(target).fit(dd.from_pandas(X.assign(y=y), npartitions=5), "y")
    assert_alike(model, make(target, scheduler="sync").fit(X, y), X)


@pytest.mark.slow
def test_a_tall_table_needs_no_expanded_matrix():
    rng = np.random.default_rng(0)
    X = rng.random((200_000, 10))
    truth = np.sin(6 * X).sum(axis=1) + np.sin(8 * X[:, 0] * X[:, 1])
    y = truth + rng.normal(size=len(X))
    make("squared_error").fit(X[:500], y[:500])  # compiles
    tracemalloc.start()
    try:
        model = make("squared_error", scheduler="sync").fit(da.from_array(X, (10_000, 10)), y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(X) * model.summary()["dof"].sum()
    assert error(model.predict(X), truth) < 0.001


def month(start, days):
    rng, lat = np.random.default_rng(days), np.linspace(-60, 60, 10)
    coords = {"time": pd.date_range(start, periods=days), "lat": lat}
    grid = xr.Dataset({"sun": (("time", "lat"), rng.random((days, 10)))}, coords)
    return grid.assign(tas=3 * grid["sun"] - (grid["lat"] / 30) ** 2 + 0.1 * rng.normal(size=(days, 10)))


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.ExtrapolationWarning")
def test_a_model_of_january_is_saved_and_labels_february(tmp_path):
    dmmi.AdditiveRegressor(coords=["lat"]).fit(month("2021-01", 31), "tas").save(tmp_path / "model")
    model, february = dmmi.load(tmp_path / "model"), month("2021-02", 28).chunk(time=10)
    lower, upper = model.predict_band(february)
    assert lower.chunks
    xr.align(lower, upper, february, join="exact")
    assert error((lower + upper) / 2, february["tas"].to_numpy()) < 0.01


def test_the_cache_serves_a_repeated_fit_and_no_other(tmp_path, monkeypatch):
    X, y = mixed_table("poisson", 200)
    model = make("poisson", cache=tmp_path, shapes={"a": dmmi.Cyclic(2)}, monotone={"b": 0}).fit(X, y)

    def refuse(*_):
        raise LookupError("The cache had no answer.")

    monkeypatch.setattr(_estimators, "fit_with_trials", refuse)
    assert_alike(clone(model).set_params(n_jobs=1).fit(X, y), model, X)
    for parameters in [{"shapes": {"a": dmmi.Cyclic(3)}}, {"monotone": {"b": 1}}, {"keep": ["idle"]}]:
        with pytest.raises(LookupError):
            clone(model).set_params(**parameters).fit(X, y)
    for arguments in [{"offset": X["idle"]}, {"groups": np.arange(200) // 4}, {"sample_weight": 1 + y}]:
        with pytest.raises(LookupError):
            clone(model).fit(X, y, **arguments)


NAMES = {"a": "m/s", "b": "a:b", "idle": "größe, [mm]"}
KNOWLEDGE = {
    "keep": [("m/s", "a:b")],
    "shapes": {"größe, [mm]": dmmi.Cyclic(2), ("colour", "größe, [mm]"): "surface"},
    "extrapolate": True,
}


def results(model, X):
    found = [link(model, X), model.predict(X), model.predict_band(X), model.terms_, model.feature_names_in_]
    found += [model.effect(term).to_dict() for term in model.terms_]
    found += [model.summary().to_dict(), model.get_params(), model.to_xarray().to_dict()]
    return found + ([] if hasattr(model, "classes_") else [model.predict_interval(X)])


@slow_except("target", TARGETS, "poisson")
def test_a_saved_model_keeps_its_bands_and_its_names(target, tmp_path):
    X, y = mixed_table(target, 200)
    X = X.rename(columns=NAMES)
    model = make(target, **KNOWLEDGE).fit(X, y, groups=np.arange(200) // 5)
    model.save(tmp_path / "model.zip")
    for copy in (dmmi.load(tmp_path / "model.zip"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_equal(results(copy, X), results(model, X))


@pytest.mark.slow
def test_a_new_process_loads_the_same_bands(tmp_path):
    X, y = mixed_table("tweedie")
    model = make("tweedie").fit(X, y)
    model.save(tmp_path / "model")
    X.to_parquet(tmp_path / "X.parquet")
    script = (
        "import dmmi, numpy, pandas, sys; folder = sys.argv[1];"
        "X = pandas.read_parquet(folder + '/X.parquet');"
        "numpy.save(folder + '/band.npy', dmmi.load(folder + '/model').predict_band(X))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert_array_equal(np.load(tmp_path / "band.npy"), model.predict_band(X))


@pytest.mark.slow
@pytest.mark.parametrize("target", ["squared_error", "three_classes"])
def test_a_large_model_is_saved_in_under_five_megabytes(target, tmp_path):
    rng, n_features = np.random.default_rng(0), 12
    X = rng.random((12_000, n_features))
    pairs = [(j, k) for j in range(n_features) for k in range(max(0, j - 2), j)]
    model = make(target).fit(X, draw(target, sum(np.sin(9 * X[:, j] + 9 * X[:, k]) for j, k in pairs), rng))
    assert len(model.terms_) >= len(pairs)
    model.save(tmp_path / "model")
    assert sum(file.stat().st_size for file in (tmp_path / "model").rglob("*") if file.is_file()) < 5e6


def test_offsets_and_groups_are_routed():
    rng = np.random.default_rng(0)
    X, offset, groups = rng.uniform(-1, 1, (300, 2)), rng.normal(size=300), np.arange(300) // 10
    y = draw("poisson", 1 + X[:, 0] + offset, rng)
    with sklearn.config_context(enable_metadata_routing=True):
        model = make("poisson", extrapolate=True).set_fit_request(offset=True, groups=True)
        model.set_score_request(offset=True)
        found = cross_validate(model, X, y, cv=GroupKFold(2), params={"offset": offset, "groups": groups})
    train, test = next(GroupKFold(2).split(X, y, groups))
    model.fit(X[train], y[train], offset=offset[train], groups=groups[train])
    assert found["test_score"][0] == pytest.approx(model.score(X[test], y[test], offset=offset[test]))
