"""Coordinates as features, and dates on model calendars, as in a climate model's output."""

import cftime
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dmmi.data import encode_values
from dmmi.data._open import open_inputs
from dmmi.exceptions import ExtrapolationWarning
from tests.data.planted import PlantedRegressor
from tests.data.tables import chunks_of, climate, encode, no_computing, read

pytestmark = pytest.mark.filterwarnings("error::dmmi.exceptions.DmmiWarning")

COORDS = ["lat", "time.dayofyear"]


def linear(ds):
    return ds.cloud + 2 * ds.lat + 3 * ds.time.dt.dayofyear


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "standard"])
def test_coordinates_and_parts_of_dates_are_features(calendar):
    ds = climate(calendar)
    with chunks_of(100):
        model = PlantedRegressor((1, 2, 3), coords=COORDS).fit(ds.chunk(time=5), "tas")
    assert model.feature_names_in_.tolist() == ["cloud", *COORDS]
    assert [feature.units for feature in model.table.features] == [None, "degrees_north", None]
    with no_computing():
        prediction = model.predict(ds.chunk(time=7))
    assert_allclose(prediction, linear(ds))
    assert_allclose(model.predict(ds.isel(time=3, lat=1)), linear(ds).isel(time=3, lat=1))
    assert model.score(ds.assign(tas=linear(ds).fillna(0)), "tas") == pytest.approx(1)


def test_coordinates_alone_are_enough_and_their_absence_suggests_them():
    ds = climate()[["tas"]]
    model = PlantedRegressor((1,), coords="lat").fit(ds, "tas")
    assert_array_equal(model.predict(ds), ds.lat.broadcast_like(ds.tas))
    with pytest.raises(ValueError, match=r"0 feature.*pass coords=\['time', 'lat', 'lon'\]"):
        PlantedRegressor().fit(ds, "tas")
    table = read(climate(), "tas")[2]
    with pytest.raises(ValueError, match=r"pass coords=\['lat'\]"):
        table.find_feature("lat", "terms")


@pytest.mark.parametrize("coords", [["lat"], COORDS])
def test_coordinates_alone_leave_a_chunked_dataset_lazy(coords):
    ds = climate()[["tas"]]
    chunked = ds.chunk(time=5, lat=2)
    with no_computing(), chunks_of(100):
        inputs = open_inputs(chunked, {"y": "tas"}, None, coords=coords)
    assert inputs.arguments["y"].is_lazy
    with chunks_of(100):
        model, in_memory = (PlantedRegressor(coords=coords).fit(X, "tas") for X in (chunked, ds))
    assert_array_equal(model.rows.X, in_memory.rows.X)
    assert_array_equal(model.rows.y, in_memory.rows.y)
    with no_computing():
        prediction, terms = model.predict(chunked), model.predict_terms(chunked)
    assert prediction.chunks == terms.chunks[:3] == chunked.tas.chunks
    assert_array_equal(prediction, model.predict(ds))
    assert_array_equal(terms, model.predict_terms(ds))
    assert model.score(chunked, "tas") == pytest.approx(model.score(ds, "tas"))


def test_a_data_array_and_frames_give_the_same_features():
    ds = (
        climate("standard")
        .convert_calendar("standard", use_cftime=False)
        .dropna("lon")
        .drop_vars("time_bnds")
    )
    expected = linear(ds).transpose("time", "lat", "lon").values.ravel()
    frame = ds.drop_vars("height").to_dataframe(["time", "lat", "lon"])
    stacked = ds[["cloud"]].to_dataarray()
    for X, y in ((stacked, ds.tas), (frame, "tas")):
        model = PlantedRegressor((1, 2, 3), coords=COORDS).fit(X, y)
        for new in (ds, stacked, frame, dd.from_pandas(frame.reset_index(), npartitions=2)):
            assert_allclose(np.asarray(model.predict(new)).ravel(), expected)


@pytest.mark.parametrize(
    ("X", "coords", "message"),
    [
        (climate(), ["depth"], "coords has 'depth', which is no variable or coordinate"),
        (climate(), ["lat.month"], "coords has 'lat.month'"),
        (climate(), [3], "coords must be a list of names"),
        (pd.DataFrame({"tas": [1, 2]}), ["lat"], "no column or index named 'lat'"),
    ],
)
def test_bad_coords_are_refused(X, coords, message):
    with pytest.raises(ValueError, match=message):
        PlantedRegressor(coords=coords).fit(X, "tas")


@pytest.mark.parametrize(("calendar", "days"), [("noleap", 365), ("360_day", 360), ("all_leap", 366)])
def test_dates_are_times_on_their_own_calendar(calendar, days):
    ds = climate(calendar)
    model = PlantedRegressor(coords=["time"]).fit(ds.chunk(time=5), "tas")
    schema, feature = model._fitted.schema, model.table.features[1]
    seconds = encode(ds.isel(lat=0, lon=1), schema)[:, 1]
    assert (feature.kind, feature.calendar, feature.year_length) == ("datetime", calendar, days * 86400)
    assert_array_equal(seconds[12:] - seconds[:12], days * 86400)
    assert_array_equal(schema.features[1].decode(seconds), ds.time.values)
    assert_array_equal(encode_values(schema, 1, ds.time.values), seconds)
    assert feature.years(seconds)[0] == pytest.approx(1850 + 14 / days)
    with pytest.warns(ExtrapolationWarning, match="'time' reaches 1859-12-15"):
        model.predict(climate(calendar, 120))
    with pytest.raises(ValueError, match=f"fitted on dates of the {calendar} calendar. Convert"):
        model.predict(climate("standard"))


def test_cftimes_real_calendar_is_numpys():
    dates = pd.DataFrame(
        {"day": [cftime.DatetimeGregorian(2020, 2, 29), None, cftime.DatetimeGregorian(1969, 1, 1)]}
    )
    assert_array_equal(
        read(dates)[0].X, read(pd.DataFrame({"day": pd.to_datetime(["2020-02-29", None, "1969-01-01"])}))[0].X
    )
    with pytest.raises(ValueError, match="mixes the calendars"):
        read(pd.DataFrame({"day": [cftime.Datetime360Day(2020, 2, 30), cftime.DatetimeNoLeap(2020, 1, 1)]}))
