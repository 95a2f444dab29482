"""Offsets by name and by value, on every kind of input, and the scores of each loss."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from dmmi.exceptions import IntervalWarning, UndefinedMetricWarning
from tests.data.planted import PlantedRegressor
from tests.data.tables import chunks_of, no_computing

rng = np.random.default_rng(0)
frame = pd.DataFrame(rng.random((60, 3)), columns=["a", "time", "b"])
X, offset = frame[["a", "b"]], frame["time"]
link = (X.a - 0.5 * X.b + offset).to_numpy()
y = 1.0 + rng.poisson(np.exp(link))
by_name = PlantedRegressor(loss="poisson").fit(frame, y, offset="time")
by_value = PlantedRegressor(loss="poisson").fit(X, y, offset=offset)

KINDS = {
    "pandas": lambda table: table,
    "array": pd.DataFrame.to_numpy,
    "polars": pl.from_pandas,
    "Dask frame": lambda table: dd.from_pandas(table, npartitions=3),
    "Dask array": lambda table: da.from_array(table.to_numpy(), (25, 1)),
    "Dataset": pd.DataFrame.to_xarray,
    "lazy Dataset": lambda table: table.to_xarray().chunk(index=25),
}
every_kind = pytest.mark.parametrize("convert", KINDS.values(), ids=KINDS)


def test_the_offset_reaches_the_numerics_and_is_no_feature():
    weight = np.arange(60) % 3
    with chunks_of(7):
        model = PlantedRegressor().fit(frame.assign(time=offset.where(weight > 0)), y, weight, offset="time")
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert_array_equal(model.rows.offset, offset[weight > 0])
    assert model._fitted.n_rows == 40


@every_kind
def test_a_named_offset_is_read_from_its_column(convert):
    with no_computing():
        prediction = by_name.predict(convert(frame))
    assert_allclose(np.asarray(prediction), np.exp(link))
    assert by_name.score(convert(frame), y) == pytest.approx(
        metrics.d2_tweedie_score(y, np.exp(link), power=1)
    )


@every_kind
def test_values_are_given_again(convert):
    for values in (offset.to_numpy(), da.from_array(offset.to_numpy(), 17)):
        assert_allclose(np.asarray(by_value.predict_link(convert(X), offset=values)), link)
    assert_allclose(np.asarray(by_value.predict_link(convert(X), offset=0)), link - offset)
    assert by_value.score(convert(X), y, offset=0) == pytest.approx(by_name.score(X, y, offset=0 * y))
    with pytest.raises(ValueError, match="pass offset= again"):
        by_value.predict(convert(X))


@every_kind
def test_the_terms_need_no_offset(convert):
    for table in (X, frame):
        assert_allclose(np.asarray(by_name.predict_terms(convert(table))), X * [1, -0.5])


def test_a_filtered_dask_frame_keeps_its_offsets_in_step():
    lazy = dd.from_pandas(frame.assign(row=np.arange(60)), npartitions=4)
    kept = (frame.index >= 15) & (frame.a > 0.3)
    lazy = lazy[(lazy.row >= 15) & (lazy.a > 0.3)]
    assert_allclose(by_name.predict_link(lazy).compute(), link[kept])
    assert_allclose(by_value.predict_link(lazy, offset=offset[kept]).compute(), link[kept])


def test_intervals_surround_the_prediction_with_its_offset():
    with pytest.warns(IntervalWarning):
        lower, upper = by_name.predict_interval(frame, 0.5)
    assert_allclose((lower + upper) / 2, np.exp(link))


def test_on_a_grid_an_offset_broadcasts_and_its_gaps_are_masked():
    grid = xr.Dataset({name: (("t", "x"), X[name].to_numpy().reshape(6, 10)) for name in X})
    grid = grid.assign(area=("x", np.where(np.arange(10) == 3, np.nan, np.arange(10.0))))
    grid["y"] = (grid.a + grid.area).assign_attrs(units="claims")
    model = PlantedRegressor(loss="poisson").fit(grid, "y", offset="area")
    for given in (grid, grid.chunk(x=4)):
        assert_allclose(model.predict_link(given), grid.a - 0.5 * grid.b + grid.area)
    assert (model.predict(grid).attrs, model.predict_link(grid).attrs) == ({"units": "claims"}, {})
    with pytest.raises(ValueError, match="lacks the offset's column 'area'"):
        model.predict(grid.drop_vars("area"))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (offset.mask(offset.index == 4), "offset must be finite; it is NaN"),
        (offset.mask(offset.index == 4, -np.inf), "the log of an exposure of 0"),
        (offset[:50], "X has 60 rows and offset has 50"),
        (offset.astype(str) + "y", "offset must hold numbers"),
        (offset[::-1], "The index of offset"),
        (X, "offset should be a 1d array"),
        ("exposure", "'exposure'"),
    ],
)
def test_a_bad_offset_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        PlantedRegressor().fit(X, y, offset=bad)
    with pytest.raises(ValueError, match=message):
        by_value.predict(X, offset=bad)


def test_an_offset_is_neither_forgotten_nor_invented():
    for table in (X, X.to_numpy()):
        with pytest.raises(ValueError, match="lacks the offset's column 'time'"):
            by_name.predict(table)
    with pytest.raises(ValueError, match="fitted without an offset"):
        PlantedRegressor().fit(X, y).predict(X, offset=offset)


@pytest.mark.parametrize(
    ("loss", "metric", "options"),
    [
        ("squared_error", metrics.r2_score, {}),
        ("huber", metrics.r2_score, {}),
        ("poisson", metrics.d2_tweedie_score, {"power": 1}),
        ("tweedie", metrics.d2_tweedie_score, {"power": 1.5}),
        ("gamma", metrics.d2_tweedie_score, {"power": 2}),
        ("quantile", metrics.d2_pinball_score, {"alpha": 0.8}),
    ],
)
def test_scores_are_scikit_learns_in_any_chunks(loss, metric, options):
    rows, target, weight = rng.random((11_000, 2)), rng.gamma(2, size=11_000), rng.random(11_000)
    model = PlantedRegressor(loss=loss).fit(rows[:5000].round(1), target[:5000])
    expected = metric(target, model.predict(rows), sample_weight=weight, **options)
    assert model.score(rows, target, weight) == pytest.approx(expected, abs=1e-10)
    with chunks_of(6000):
        assert model.score(da.from_array(rows, 4000), target, weight) == pytest.approx(expected, abs=1e-6)


def test_y_must_lie_in_the_support_of_the_loss():
    model = PlantedRegressor(loss="gamma")
    with pytest.raises(ValueError, match='must be positive under loss="gamma"'):
        model.fit(X, y - 1)
    assert not hasattr(model, "table")
    with pytest.raises(ValueError, match="must not be negative"):
        by_name.score(frame, -y)
    assert by_name.score(frame, 0 * y) == 0
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(by_name.score(frame[:1], y[:1]))


def test_a_sample_of_new_rows_keeps_each_with_its_y_and_offset():
    with chunks_of(20):
        sample = by_name._sample_rows(dd.from_pandas(frame, npartitions=2), y, None, None, 15)
    assert len(sample.y) == 15
    assert_array_equal(sample.y, y[sample.position])
    assert_array_equal(sample.offset, offset[sample.position])
    assert_array_equal(sample.X, X.iloc[sample.position])
