import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit

from tests.data.tables import (
    NUMBERS,
    apply_to_rows,
    assert_same_table,
    chunks_of,
    encode,
    messy_frame,
    no_computing,
    read,
    row_sums,
    score_rows,
)

DIMS = ("time", "lat", "lon")
FEATURES = ["co2", "height", "rain"]


def last_feature(X):
    return X[:, -1]


def grid(start="2020-01-01", days=6):
    rng = np.random.default_rng(days)
    return xr.Dataset(
        {
            "rain": (DIMS, rng.random((days, 4, 5)), {"units": "mm"}),
            "height": (("lon", "lat"), rng.random((5, 4)), {"units": "m"}),
            "co2": ("time", rng.random(days)),
            "growth": (DIMS, rng.random((days, 4, 5)), {"units": "kg"}),
        },
        {
            "time": pd.date_range(start, periods=days),
            "lat": ("lat", [0.0, 20, 40, 60], {"units": "degrees_north"}),
            "lon": np.arange(5),
            "area": (("lat", "lon"), 1 + rng.random((4, 5))),
            "member": 1,
        },
    )


def masked_grid():
    ds = grid()
    return ds.assign(growth=ds.growth.where((ds.lat > 0) & (ds.height > 0.3)))


def as_frame(ds):
    return ds.to_dataframe(dim_order=sorted(DIMS)).dropna(subset="growth")


def test_a_dataset_is_its_frame_without_the_masked_cells():
    ds = masked_grid()
    frame = as_frame(ds)
    weights = np.cos(np.deg2rad(frame.index.get_level_values("lat").to_numpy()))
    assert len(frame) < ds.growth.size
    assert_same_table(
        read(ds, "growth", np.cos(np.deg2rad(ds.lat))), read(frame[FEATURES], frame.growth, weights)
    )


def test_y_may_be_a_name_a_separate_array_or_the_datasets_own_variable():
    ds = grid()
    expected = read(ds, "growth")
    assert_same_table(read(ds[FEATURES], ds.growth), expected)
    assert_same_table(read(ds, ds.growth), expected)
    assert "growth" in read(ds, ds.growth.shift(time=-1))[1].labels


@settings(max_examples=10)
@given(st.permutations(DIMS), st.tuples(*[st.integers(2, 6)] * 3), st.integers(7, 130), st.booleans())
def test_neither_the_order_of_dimensions_nor_chunks_matter(order, chunks, rows, lazy_y):
    ds = masked_grid()
    X = ds[FEATURES].transpose(*order).chunk(dict(zip(DIMS, chunks, strict=True))).assign(co2=ds.co2)
    y = ds.growth.transpose(*order[::-1])
    with chunks_of(rows):
        found = read(X, y.chunk(3) if lazy_y else y, ds.area, "time.day")
    assert_same_table(found, read(ds, "growth", "area", ds.time.dt.day))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_dataarray_holds_its_features_along_the_dimension_that_y_lacks(lazy):
    ds = grid()
    X = ds[FEATURES].to_dataarray("band").transpose("lat", "band", ...)
    X = X.chunk(band=1, time=4) if lazy else X
    found = read(X, ds.growth)
    assert_same_table(found, read(ds, "growth"))
    for given_ in (X, X.isel(band=[2, 0, 1]), X.rename(band="other"), X.drop_vars("band"), ds):
        assert_array_equal(apply_to_rows(last_feature, given_, found[1]), ds.rain)


def test_the_order_of_variables_does_not_matter():
    ds = grid()
    assert_same_table(read(ds[list(ds)[::-1]], "growth"), read(ds, "growth"))


def test_variables_are_never_matched_by_position():
    ds = grid()
    _, schema, table = read(ds, "growth")
    values = as_frame(ds)[FEATURES].to_numpy()
    with pytest.raises(ValueError, match="directions gives features by position"):
        table.check_positions("directions")
    with pytest.raises(ValueError, match="X has no column names"):
        apply_to_rows(last_feature, values, schema)
    _, unnamed, table = read(values)
    table.check_positions("directions")
    with pytest.raises(ValueError, match="to_dataarray"):
        apply_to_rows(last_feature, ds[FEATURES], unnamed)
    stacked = ds[FEATURES].to_dataarray().isel(time=0, lon=0).T
    assert_array_equal(apply_to_rows(last_feature, stacked, unnamed), stacked[:, -1])


def test_a_2d_dataarray_and_a_1d_dataset_take_plain_vectors():
    X, y, weight = np.random.default_rng(0).random((3, 20, 3))
    y, weight = y[:, 0], weight[:, 0]
    expected = read(X, y, weight)
    assert_same_table(read(xr.DataArray(X), y, weight), expected)
    assert_same_table(read(pd.DataFrame(X).to_xarray(), pd.Series(y), list(weight)), expected)
    assert_array_equal(apply_to_rows(last_feature, xr.DataArray(X), expected[1]), X[:, -1])


@pytest.mark.parametrize("lazy", [False, True])
def test_variables_of_every_dtype_are_read_as_in_pandas(lazy):
    frame = messy_frame()
    ds = frame.to_xarray()
    ds = ds.assign(size=ds["size"].chunk(50)) if lazy else ds
    with chunks_of(40):
        found = read(ds, np.arange(120.0))
    assert_same_table(found, read(frame.sort_index(axis=1)))
    assert_array_equal(encode(ds, found[1]), found[0].X)


def test_bounds_and_grid_mappings_are_not_features():
    ds = grid().assign(lat_bnds=(("lat", "nv"), np.zeros((4, 2))), crs=0)
    ds.lat.attrs["bounds"] = "lat_bnds"
    ds.rain.attrs["grid_mapping"] = "crs"
    _, schema, _ = read(ds, "growth")
    assert schema.labels == FEATURES
    assert apply_to_rows(last_feature, ds, schema).dims == DIMS


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda ds: (ds, ds.growth.assign_coords(lat=ds.lat + 1)), "X and y disagree in 'lat'"),
        (lambda ds: (ds, ds.growth.isel(lon=slice(None, None, -1))), "disagree in .*'lon'"),
        (lambda ds: (ds, ds.growth.assign_coords(area=ds.area * 2)), "disagree in 'area'"),
        (lambda ds: (ds, ds.growth.assign_coords(lat=ds.lat + 1e-6)), "'lat'. They differ only by rounding"),
        (lambda ds: (ds[["co2"]], ds.co2.to_series()[::-1]), "disagree in 'time'"),
        (lambda ds: (ds, ds.growth[1:]), r"'time' \(6 and 5 long\)"),
        (
            lambda ds: (ds, "growth", ds.lat.assign_coords(lat=[1, 2, 3, 4])),
            "sample_weight disagree in 'lat'",
        ),
        (
            lambda ds: (ds, "growth", xr.DataArray([1, 2], dims="run")),
            "sample_weight has the dimension 'run'",
        ),
        (lambda ds: (ds, "growth", np.ones(4)), r"sample_weight has the shape \(4,\)"),
        (lambda ds: (ds, "growth", -ds.lat), "sample_weight must be finite and not negative"),
        (lambda ds: (ds, ds.growth.mean("time")), "'co2' of X has the dimension 'time'"),
        (lambda ds: (ds, "grwth"), "'grwth' names no variable.*'rain'"),
        (lambda ds: (ds, ds.growth.values), "y must be a DataArray"),
        (lambda ds: (ds, ds), "y must be one variable"),
        (lambda ds: (ds.rain, ds.growth), "one dimension that y lacks"),
        (lambda ds: (ds.rain, ds.co2), "one dimension that y lacks"),
        (lambda ds: (ds[["growth"]], "growth"), r"0 feature\(s\)"),
        (lambda ds: (ds.isel(time=[]).chunk(), "growth"), r"0 sample\(s\)"),
        (lambda ds: (ds, ds.growth * np.nan), "y is NaN or"),
        (lambda ds: (ds, ds.growth.where(ds.lat > 0, np.inf)), "'growth'.* infinity"),
        (lambda ds: (ds.assign(co2=ds.co2 * np.inf), "growth"), "infinity in the column 'co2'"),
    ],
)
def test_bad_grids_are_refused_by_name(change, message):
    with pytest.raises(ValueError, match=message):
        read(*change(grid()))


def test_scalar_coordinates_may_differ_and_masked_cells_may_hold_anything():
    ds = masked_grid()
    X = ds[FEATURES].where(ds.growth.notnull(), np.inf).assign_coords(member=2)
    found = read(X, ds.growth, ds.area.where(ds.lat > 0), accepts=NUMBERS)
    assert_same_table(found, read(ds, "growth", "area"))


def test_a_time_series_splitter_splits_the_grid_in_time():
    ds = grid().assign(co2=("time", np.arange(6.0)))
    rows, _, _ = read(ds, "growth", cv=TimeSeriesSplit(2))
    steps = rows.X[:, 0]
    assert_array_equal(rows.train, [steps < 2, steps < 4])
    assert_array_equal(rows.test, [np.isin(steps, [2, 3]), steps >= 4])
    with pytest.raises(ValueError, match="which of the dimensions"):
        read(ds.isel(time=0), "growth", cv=TimeSeriesSplit(2))


@pytest.mark.parametrize(("name", "other"), [("year", "lat"), ("Years", "month"), ("day", "hour")])
def test_a_dimension_of_numbers_is_known_as_time_by_its_name(name, other):
    ds = grid().assign(co2=("time", np.arange(6.0))).assign_coords(time=2000 + np.arange(6))
    rows, _, _ = read(ds.rename(time=name, lat=other), "growth", cv=TimeSeriesSplit(2))
    steps = rows.X[:, 0]
    assert_array_equal(rows.train, [steps < 2, steps < 4])


def test_groups_may_be_a_coordinate():
    rows, _, _ = read(grid().chunk(lat=1), "growth", None, "time", cv=LeaveOneGroupOut())
    assert [len(set(rows.X[test, 0])) for test in rows.test] == [1] * 6


@pytest.mark.parametrize("lazy", [False, True])
def test_a_shorter_february_carries_its_own_coordinates(lazy):
    _, schema, _ = read(grid(), "growth")
    february = grid("2020-02-01", days=3)
    X = february[FEATURES[::-1]].transpose("lon", "time", "lat")
    with no_computing(), chunks_of(7):
        X = X.assign(rain=X.rain.chunk(lat=3), co2=X.co2.chunk(1)) if lazy else X
        found = apply_to_rows(row_sums, X, schema)
    assert isinstance(found.data, da.Array) == lazy
    xr.testing.assert_allclose(found, february.rain + february.height + february.co2)
    assert (found.name, found.attrs, found.lat.units) == ("growth", {"units": "kg"}, "degrees_north")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda ds: ds.isel(time=0),
        lambda ds: ds.isel(time=0, lat=0, lon=0),
        lambda ds: ds.isel(time=[]),
        lambda ds: ds.stack(cell=["lat", "lon"]),
        lambda ds: ds.assign(co2=("scenario", [1.0, 2.0])),
        lambda ds: ds.assign(co2=1.0),
        lambda ds: ds.set_coords("height"),
    ],
)
def test_results_follow_the_dimensions_of_new_input(change, lazy):
    _, schema, _ = read(grid(), "growth")
    ds = change(grid())
    found = apply_to_rows(row_sums, ds.chunk() if lazy else ds, schema)
    xr.testing.assert_allclose(found, (ds.rain + ds.height + ds.co2).transpose(*found.dims))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_dimension_that_no_feature_has_is_broadcast(lazy):
    ds = grid()[["height", "growth"]]
    ds = ds.chunk(2) if lazy else ds
    found = apply_to_rows(last_feature, ds, read(ds, "growth")[1])
    xr.testing.assert_equal(found, ds.height.broadcast_like(ds.growth).transpose(*DIMS))


@pytest.mark.parametrize("lazy", [False, True])
def test_columns_lie_along_a_new_dimension(lazy):
    ds = grid().chunk(time=4) if lazy else grid()
    _, schema, _ = read(ds, "growth")
    terms = apply_to_rows(lambda X: X[:, :0:-1], ds, schema, columns=["a", "a × b"], dim="term")
    assert (terms.dims, terms.units) == ((*DIMS, "term"), "kg")
    assert_array_equal(terms.sel(term="a"), ds.rain)
    assert apply_to_rows(None, ds, schema, columns=[], dim="term").values.shape == (6, 4, 5, 0)
    indices = apply_to_rows(lambda X: X[:, :1], ds.rename(time="index"), schema, columns=["i"], dim="index")
    assert (indices.dims[-1], indices.attrs) == ("index_", {})


def test_a_cell_with_no_feature_is_nan_and_one_with_some_is_filled():
    ds = grid()
    _, schema, _ = read(ds, "growth")
    assert_array_equal(apply_to_rows(last_feature, ds.where(ds.lat > 0), schema), ds.rain.where(ds.lat > 0))
    assert apply_to_rows(None, ds.where(ds.lat < 0), schema).isnull().all()
    with pytest.warns(UserWarning, match="missing values.*'rain'"):
        found = apply_to_rows(last_feature, ds.assign(rain=ds.rain.where(ds.lat > 0)), schema)
    assert_allclose(found.sel(lat=0), float(ds.rain.mean()))


def test_a_model_without_missing_values_predicts_on_the_masked_grid_that_it_was_fitted_on():
    ds = masked_grid()
    ds["rain"] = ds.rain.where(ds.growth.notnull())
    _, schema, _ = read(ds, "growth", accepts=NUMBERS)
    assert_array_equal(apply_to_rows(last_feature, ds, schema), ds.rain)
    with pytest.raises(ValueError, match="NaN in the column 'co2'"):
        apply_to_rows(last_feature, ds.assign(co2=np.nan), schema)


def test_units_are_kept_and_a_change_is_reported():
    ds = grid()
    _, schema, _ = read(ds, "growth")
    assert [feature.units for feature in schema.features] == [None, "m", "mm"]
    with pytest.warns(UserWarning, match="'height' is in 'km' and was in 'm'"):
        apply_to_rows(last_feature, ds.assign(height=ds.height.assign_attrs(units="km")), schema)


def test_a_missing_feature_is_named():
    ds = grid()
    _, schema, _ = read(ds, "growth")
    for X in (ds.drop_vars("co2"), ds[["rain", "height"]].to_dataarray(), ds.rain):
        with pytest.raises(ValueError, match="'co2'"):
            apply_to_rows(last_feature, X, schema)


@pytest.mark.parametrize("lazy", [False, True])
def test_the_score_is_that_of_the_unmasked_cells(lazy):
    ds = masked_grid()
    frame, (_, schema, _) = as_frame(ds), read(ds, "growth")
    expected = r2_score(frame.growth, frame.rain, sample_weight=frame.area)
    with chunks_of(25):
        assert_allclose(
            score_rows(last_feature, ds.chunk(2) if lazy else ds, "growth", "area", schema), expected
        )


def test_from_zarr_to_zarr_on_a_cluster(client, tmp_path):
    ds = masked_grid()
    ds.chunk(time=2).to_zarr(tmp_path / "in.zarr", consolidated=False)
    stored = xr.open_zarr(tmp_path / "in.zarr", consolidated=False)
    with chunks_of(50):
        found = read(stored, "growth", "area", scheduler="distributed")
    assert_same_table(found, read(ds, "growth", "area"))
    apply_to_rows(last_feature, stored, found[1]).to_zarr(tmp_path / "out.zarr", consolidated=False)
    assert_array_equal(xr.open_zarr(tmp_path / "out.zarr", consolidated=False).growth, ds.rain)
