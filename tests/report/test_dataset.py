import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from tests.report.planted import additive, monotone, uniform_table


def assert_survives_zarr(dataset, path):
    dataset.to_zarr(path, consolidated=False)
    xr.testing.assert_identical(xr.open_zarr(path, consolidated=False).load(), dataset)


def test_effects_lie_on_the_users_values(mixed, table):
    grids = mixed.to_xarray()
    assert_allclose(grids["effect(age)"], (grids["age"] - 50) / 10)
    assert grids["age"].values[[0, -1]].tolist() == [18, 80]
    assert grids["effect(colour)"].to_series().to_dict() == {"blue": -1, "green": 0, "red": 1}
    assert grids["size"].values.tolist() == ["small", "medium", "large"]
    assert grids["effect(member)"].sel(member=True) == 0.7
    assert grids["day"].values[0] == table["day"].min()
    assert_allclose(grids["effect(wait)"], grids["wait"] / np.timedelta64(1, "h") - 5, atol=1e-9)
    assert_allclose(grids["effect(age, dose)"], (grids["age"] - 50) * (grids["dose"] - 3) / 100)
    assert grids["term_importance"].sel(term="dose") == 0.9
    assert grids["intercept"] == 10


def test_missing_values_have_variables_of_their_own(mixed):
    grids = mixed.to_xarray()
    assert grids["effect(dose=missing)"] == -2
    assert_allclose(grids["effect(age, dose=missing)"], (grids["age"] - 50) * -5 / 100)
    assert "effect(age=missing)" not in grids


@pytest.mark.filterwarnings("error")
def test_every_kind_of_column_survives_zarr(table, tmp_path):
    terms = {(j,): np.nan_to_num for j in range(table.shape[1])}
    assert_survives_zarr(additive(table, terms).to_xarray(), tmp_path / "grids.zarr")


@pytest.mark.filterwarnings("error")
def test_awkward_names_survive_zarr(tmp_path):
    names = ["<b>x</b>", "$cost$", "_x", "m/s", "m∕s", "a\\b", "..", "", "zarr.json", "__x", "größe, [mm]"]
    names += ["term", "T", "t", "effect(T)", "line\nbreak", "é" * 300 + "1", "é" * 300 + "2"]
    terms = {(j,): np.sin for j in range(len(names))} | {(16, 17): np.multiply}
    grids = additive(uniform_table(names), terms).to_xarray()
    assert grids["feature"].values.tolist() == names
    dims = {grids[dim].attrs["long_name"]: dim for dim in grids.dims if dim not in ("feature", "term")}
    assert set(dims) == set(names)
    assert [dims[name] for name in names[:5]] == ["<b>x<∕b>", "$cost$", "_x", "m∕s_", "m∕s"]
    assert len({name.casefold() for name in grids.variables}) == len(grids.variables)
    assert_survives_zarr(grids, tmp_path / "grids.zarr")


@pytest.mark.filterwarnings("ignore:.*mixes numbers with text")
def test_levels_of_mixed_types_become_text():
    table = pd.DataFrame({"code": pd.Categorical([1, 2.5, "a"] * 5), "year": pd.Categorical([1, 2, 3] * 5)})
    grids = additive(table, {(0,): np.sin, (1,): np.sin}).to_xarray()
    assert sorted(grids["code"].values) == ["1", "2.5", "a"]
    assert grids["year"].values.tolist() == [1, 2, 3]


def test_a_pair_of_many_levels_stays_lazy():
    table = pd.DataFrame(dict.fromkeys("ab", pd.Categorical(np.arange(60_000) % 20_000)))
    model = additive(table, {(0, 1): lambda a, b: a - 2 * b})
    effect = model.to_xarray()["effect(a, b)"]
    assert effect.shape == (20_000, 20_000)
    assert effect.chunks
    assert effect.sel(a=1234, b=15_000).compute() == 1234 - 30_000
    assert "strongest of 20,000" in model.plot("term").get_xlabel()


def test_units_come_from_the_input():
    wind = xr.DataArray(np.linspace(0, 20, 60).reshape(6, 10), dims=["lat", "lon"], attrs={"units": "m/s"})
    power = (wind**3).rename("power").assign_attrs(units="kW")
    model = additive(wind.to_dataset(name="wind"), {(0,): np.sin}, power)
    grids, ax = model.to_xarray(), model.plot("term", "wind")
    assert (grids["wind"].units, grids["effect(wind)"].units) == ("m/s", "kW")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wind [m/s]", "effect on power [kW]")


def test_one_cell_of_a_grid_is_a_row_whatever_else_the_dataset_holds():
    wind = xr.DataArray(np.linspace(0, 20, 60).reshape(6, 10), dims=["time", "lon"])
    model = additive(wind.to_dataset(name="wind"), {(0,): np.sqrt}, wind**3)
    cell = xr.Dataset({"wind": 16.0, "time_bounds": ("side", [0, 1])})
    assert model.plot("row", cell).containers[0].datavalues.tolist() == [4]
    with pytest.raises(ValueError, match="one row; got 2"):
        model.plot("row", xr.Dataset({"wind": ("member", [1.0, 2.0])}))


def test_terms_of_higher_order():
    terms = {(0, 1, 2): lambda a, b, c: a * b - c, (0, 1, 2, 3): lambda a, b, c, d: a + b + c + 10 * d}
    table = uniform_table(list("abcd")).assign(d=[1.0, 2.0, 2.0] * 200)
    grids = additive(table, terms).to_xarray()
    assert_allclose(grids["effect(a, b, c)"], grids["a"] * grids["b"] - grids["c"])
    assert_allclose(grids["effect(a, b, c, …)"], grids["a"] + grids["b"] + grids["c"] + 20)
    assert grids["effect(a, b, c, …)"].held_at == "d = 2"


@pytest.mark.parametrize("n_indices", [1, 2, 3])
def test_a_monotone_model_can_be_rebuilt_from_its_grids(n_indices, tmp_path):
    table = uniform_table(["a", "index_0", "c", "unused"])
    coef = np.array([[1, 0.5, 0.1, 0], [0, 1, 2, 0], [3, 0, 1, 0]])[:n_indices]
    model = monotone(table, coef, [1, -1, 1, 1], lambda z: z @ np.arange(1.0, n_indices + 1))
    grids, row = model.to_xarray(), table.iloc[5]
    dims = {"a": "a", "index_0": "index_0_", "c": "c"}
    indices = sum(
        grids["loading"].sel(feature=name) * float(grids[f"calibration({dim})"].interp({dim: row[name]}))
        for name, dim in dims.items()
    )
    assert_allclose(grids["link"].interp(indices.to_series().to_dict()), model.predict(table)[5])
    assert_survives_zarr(grids, tmp_path / "grids.zarr")


def test_a_constant_model_has_no_grids(tmp_path):
    table = uniform_table(["a"])
    assert_survives_zarr(additive(table, {}).to_xarray(), tmp_path / "grids.zarr")
    assert monotone(table, [[0]], [1], lambda z: z[:, 0] + 3).to_xarray()["link"] == 3


def test_editing_the_grids_leaves_the_model_alone(mixed):
    mixed.to_xarray()["term_importance"][0] = 5
    assert mixed.summary()["importance"].iloc[0] == 1
