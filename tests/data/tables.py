"""Reading tables without an estimator, and comparing what was read."""

from functools import partial

import dask
import numpy as np
import pandas as pd
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dmmi import data
from dmmi.data import Accepts, ScoredRows, read_table, warn_of_mistakes
from dmmi.estimator._scores import r_squared
from dmmi.runtime import open_runtime

ANYTHING = Accepts(missing=True, levels=True, ordered=True, who="the additive model")
ORDERED = Accepts(missing=True, levels=False, ordered=True, who="the monotone model")
NUMBERS = Accepts(missing=False, levels=False, ordered=False, who="the paper's model")


def chunks_of(rows):
    return dask.config.set({"dmmi.chunk-rows": rows})


def read(X, y=None, weight=None, groups=None, *, accepts=ANYTHING, cv=5, seed=0, scheduler="sync", **options):
    """All rows as one chunk, the schema and the table. y defaults to each row's position."""
    y = np.arange(float(len(X))) if y is None else y
    with open_runtime(scheduler) as runtime:
        table, schema = read_table(
            X, y, weight, groups, runtime=runtime, accepts=accepts, cv=cv, seed=seed, **options
        )
        warn_of_mistakes(table, schema)
        return table.sample(table.n_rows), schema, table


def _of_rows(function, X, offset):
    return function(X)


def encode(X, schema):
    """X as a model sees it: (rows, features). A grid's cells are rows, NaN where masked."""
    axes = {"feature": range(len(schema.features))}
    encoded = data.apply_to_rows(partial(_of_rows, np.asarray), X, schema, axes=axes)
    return np.asarray(encoded).reshape(-1, len(schema.features))


def apply_to_rows(function, X, schema, columns=None, dim="column"):
    """A function of encoded rows alone, applied as an estimator applies a part of its model."""
    axes = {} if columns is None else {dim: columns}
    units = None if dim == "index" else schema.target.units
    function = partial(_of_rows, function)
    return data.apply_to_rows(function, X, schema, axes=axes, as_frame=bool(axes), units=units)


def score_rows(function, X, y, weight, schema):
    return r_squared(ScoredRows.open(X, y, weight, None, schema), partial(_of_rows, function))


def assert_same_table(one, other, names=True):
    (rows, schema, table), (other_rows, other_schema, other_table) = one, other
    for field in ("X", "y", "train", "test"):
        assert_array_equal(getattr(rows, field), getattr(other_rows, field), err_msg=field)
    assert_allclose(rows.weight, other_rows.weight, rtol=1e-12)
    assert table.n_rows == other_table.n_rows
    for ours, theirs in zip(schema.features, other_schema.features, strict=True):
        assert ours.label == theirs.label or not names
        assert (ours.kind, ours.levels, ours.low, ours.high) == (
            theirs.kind,
            theirs.levels,
            theirs.low,
            theirs.high,
        )
        assert_allclose([ours.sd, ours.missing], [theirs.sd, theirs.missing], rtol=1e-7)
        assert_allclose(ours.mean, theirs.mean, rtol=1e-12, atol=1e-12 * ours.sd)


def first_feature(X):
    return X[:, 0]


def row_sums(X):
    return X.sum(axis=1)


def no_computing():
    def refuse(*args, **kwargs):
        raise AssertionError("A lazy call computed.")

    return dask.config.set(scheduler=refuse)


def messy_frame(n=120, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(n) < 0.1, np.nan, 1e8 + rng.normal(size=n)),
            "count": pd.array(rng.integers(0, 9, n), dtype="Int64"),
            "colour": np.sort(rng.choice(["red", "green", "blue", "größe"], n)),
            "grade": pd.Categorical.from_codes(rng.integers(-1, 3, n), ["low", "mid", "high"], ordered=True),
            "sold": rng.random(n) < 0.5,
            "when": pd.Timestamp("2020-01-01", tz="Europe/Oslo")
            + pd.to_timedelta(rng.integers(0, 10**7, n), "s"),
            "wait": pd.to_timedelta(rng.integers(0, 10**6, n), "ms"),
        }
    )


def climate(calendar="noleap", months=24):
    """Monthly fields with bounds, a scalar height, and a mask over one longitude."""
    rng = np.random.default_rng(0)
    edges = xr.date_range("1850-01-01", periods=months + 1, freq="MS", calendar=calendar, use_cftime=True)
    ds = xr.Dataset(
        {
            "cloud": (("time", "lat", "lon"), rng.random((months, 5, 3))),
            "time_bnds": (("time", "bnds"), np.column_stack([edges[:-1], edges[1:]])),
        },
        {
            "time": ("time", edges[:-1].shift(14, "D"), {"bounds": "time_bnds"}),
            "lat": ("lat", np.linspace(-60, 60, 5), {"units": "degrees_north"}),
            "lon": [0.0, 120.0, 240.0],
            "height": 2.0,
        },
    )
    ds["cloud"] = ds.cloud.where(ds.lon > 0)
    season = 5 * np.sin(ds.time.dt.dayofyear / 58)
    ds["tas"] = (288 - 3 * ds.cloud - ds.lat / 10 + season).assign_attrs(units="K")
    return ds
