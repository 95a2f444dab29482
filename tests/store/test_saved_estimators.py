"""`save`, `dmmi.load` and pickling, as users call them."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.model_selection import KFold

import dmmi
from dmmi.store import encode
from tests.ecosystem.kinds import KINDS, every_kind, make, numeric_table, results, table_for
from tests.store import models

X, y = numeric_table()


def reloaded(estimator, tmp_path, **options):
    estimator.save(tmp_path / "model")
    return dmmi.load(tmp_path / "model", **options)


IN_A_NEW_PROCESS = """
import pickle, sys
from pathlib import Path
import dmmi
from tests.ecosystem.kinds import KINDS, results, table_for
folder, found = Path(sys.argv[1]), {}
for kind in KINDS:
    models = dmmi.load(folder / kind), pickle.loads((folder / f"{kind}.pickle").read_bytes())
    found[kind] = [(repr(model), results(model, table_for(kind, seed=1)[0])) for model in models]
(folder / "found").write_bytes(pickle.dumps(found))
"""


@pytest.mark.slow
def test_in_a_new_process_saved_and_pickled_models_give_identical_results(tmp_path):
    expected = {}
    for kind in KINDS:
        model = make(kind).fit(*table_for(kind))
        model.save(tmp_path / kind)
        (tmp_path / f"{kind}.pickle").write_bytes(pickle.dumps(model))
        expected[kind] = [(repr(model), results(model, table_for(kind, seed=1)[0]))] * 2
    subprocess.run(
        [sys.executable, "-c", IN_A_NEW_PROCESS, tmp_path], check=True, cwd=Path(__file__).parents[2]
    )
    np.testing.assert_equal(pickle.loads((tmp_path / "found").read_bytes()), expected)


@every_kind
def test_a_loaded_model_has_its_parameters_plots_and_saves_again(kind, tmp_path):
    model = make(kind).fit(*table_for(kind))
    loaded = reloaded(model, tmp_path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    titles = [[ax.get_title() for ax in estimator.plot()] for estimator in (model, loaded)]
    assert titles[0] == titles[1]
    loaded.save(tmp_path / "again")
    hashes = {
        xr.open_zarr(tmp_path / name, consolidated=False).attrs["sha256"] for name in ("model", "again")
    }
    assert len(hashes) == 1
    assert all(
        file.name.startswith(("dmmi-", "zarr.json", "c.0")) for file in (tmp_path / "model").rglob("*")
    )


QUICK_MODELS = ("additive-edited", "additive-three-classes")


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK_MODELS else pytest.param(name, marks=pytest.mark.slow) for name in models.MODELS],
)
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.DmmiWarning")
def test_every_kind_of_model_comes_back_from_a_zip_file(name, tmp_path):
    model, rows = models.MODELS[name]()
    model.save(tmp_path / "model.zip")
    loaded = models.load(tmp_path / "model.zip", name)
    np.testing.assert_array_equal(models.outputs(loaded, rows), models.outputs(model, rows))
    np.testing.assert_array_equal(loaded.predict(rows), model.predict(rows), strict=True)
    assert repr(loaded) == repr(model)
    xr.testing.assert_identical(loaded.to_xarray(), model.to_xarray())


def test_saving_to_a_url_with_credentials(s3_options):
    model = make("mmi").fit(X, y)
    model.save("s3://bucket/models/price", storage_options=s3_options)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        model.save("s3://bucket/models/price", storage_options=s3_options)
    loaded = dmmi.load("s3://bucket/models/price", storage_options=s3_options)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@every_kind
def test_a_model_of_gridded_data(kind, tmp_path):
    columns = {**X, "y": y.mask(y.index == 5)}
    grid = xr.Dataset(
        {n: (("time", "lat"), v.to_numpy().reshape(12, 10), {"units": "m/s"}) for n, v in columns.items()}
    )
    model = make(kind).fit(grid, "y")
    loaded = reloaded(model, tmp_path)
    xr.testing.assert_identical(loaded.predict(grid), model.predict(grid))
    xr.testing.assert_identical(loaded.to_xarray(), model.to_xarray())


def test_names_and_levels_of_other_types(tmp_path):
    levels = np.array([1, 2.5, ("a", 1), pd.Timestamp("2020-01-01"), b"raw", pd.Interval(0, 1)], dtype=object)
    codes = np.arange(len(y)) % len(levels)
    names = [7, ("wind", 10), pd.Timestamp("2021-05-05")]
    table = X.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    table[0.5] = pd.Categorical.from_codes(codes, pd.Index(levels, tupleize_cols=False))
    with pytest.warns(UserWarning, match="mixes numbers with text"):
        model = make("anova").fit(table, y + codes)
    assert model.score(table, y + codes) > 0.9
    np.testing.assert_equal(results(reloaded(model, tmp_path), table), results(model, table))


def bump(U, V):
    return np.exp(-((U[:, None] - V[None]) ** 2).sum(axis=2))


def test_a_callable_kernel_is_given_to_load_and_recognised(tmp_path):
    model = make("shrunk", kernel=bump, alpha=1e-3).fit(X[:40], y[:40])
    loaded = reloaded(model, tmp_path, kernel=bump)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.kernel is bump
    with pytest.raises(ValueError, match=r"callable kernel.*kernel=\.\.\."):
        dmmi.load(tmp_path / "model")
    with pytest.raises(ValueError, match="not the one"):
        dmmi.load(tmp_path / "model", kernel=lambda U, V: bump(1.01 * U, 1.01 * V))


def test_a_kernel_for_a_model_that_has_none_is_refused(tmp_path):
    with pytest.raises(ValueError, match="no callable kernel"):
        reloaded(make("shrunk", alpha=0.01).fit(X, y), tmp_path, kernel=bump)


@pytest.mark.parametrize("cv", [KFold(2), list(KFold(2).split(X))], ids=["splitter", "splits"])
def test_a_splitter_is_not_saved_and_a_refit_asks_for_it(cv, tmp_path):
    model = make("mmi", cv=cv).fit(X, y)
    loaded = reloaded(model, tmp_path)
    np.testing.assert_equal(results(loaded, X), results(model, X))
    assert "not saved" in repr(loaded)
    with pytest.raises(ValueError, match=r"set_params\(cv="):
        clone(loaded).fit(X, y)
    np.testing.assert_array_equal(loaded.set_params(cv=cv).fit(X, y).predict(X), model.predict(X))


def test_a_score_function_is_not_saved_and_not_needed(tmp_path):
    model = make("near-net", score_function=np.negative).fit(X, y)
    loaded = reloaded(model, tmp_path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"set_params\(score_function="):
        loaded.fit(X, y)


def test_a_random_state_object_is_saved_as_the_seed_that_it_gave(tmp_path):
    model = make("anova", random_state=np.random.RandomState(3)).fit(X, y)
    np.testing.assert_array_equal(reloaded(model, tmp_path).fit(X, y).predict(X), model.predict(X))


def test_the_parameters_are_those_of_the_fit(tmp_path):
    directions = {0: 1, 1: np.int64(1)}
    model = make("mmi", directions=directions).fit(X.to_numpy(), y)
    directions[0] = -1
    loaded = reloaded(model.set_params(max_features=1), tmp_path)
    assert (loaded.directions, loaded.max_features) == ({0: 1, 1: 1}, None)


def test_the_cache_location_is_not_saved(tmp_path):
    loaded = reloaded(make("mmi", cache="memory://me:hunter2@host/cache").fit(X, y), tmp_path)
    assert dmmi.clear_cache("memory://me:hunter2@host/cache") > 0
    assert loaded.cache is None
    assert "hunter2" not in (tmp_path / "model" / "zarr.json").read_text()


def test_a_subclass_loads_as_the_estimator_that_it_extends(tmp_path):
    class Rising(dmmi.MMIRegressor):
        def __init__(self, note="mine"):
            super().__init__(directions="increasing", cv=2)
            self.note = note

    model = Rising().fit(X, y)
    loaded = reloaded(model, tmp_path)
    assert (type(loaded), loaded.directions) == (dmmi.MMIRegressor, "increasing")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("kind", ["anova", "mmi"])
def test_a_saved_model_holds_few_of_the_training_values(kind):
    rows, target = numeric_table(2000)
    stored = encode(make(kind).fit(rows, target)._fitted)
    text = str(stored.tree) + str(stored.pools["float64"].tolist())
    assert sum(repr(value) in text for value in rows["m/s"]) < 250  # knots
    assert sum(repr(value) in text for value in target) <= 2  # the least and the greatest
