from functools import cache

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
import xarray as xr

from tests.ecosystem.kinds import every_kind, make, numeric_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X_new, y_new = numeric_table(3000, seed=1)


@cache
def fitted(kind):
    return make(kind).fit(*numeric_table(800))


def never(*_, **__):
    pytest.fail("A lazy result was computed.")


@every_kind
def test_intervals_cover_new_rows_and_widen_with_the_noise(kind):
    lower, upper = fitted(kind).predict_interval(X_new)
    covered, noisy = (lower <= y_new) & (y_new <= upper), X_new["m/s"] > 0.5
    assert 0.86 < covered.mean() < 0.95
    assert 0.83 < covered[noisy].mean() < 0.97
    assert np.mean((upper - lower)[noisy]) > 1.3 * np.mean((upper - lower)[~noisy])
    np.testing.assert_allclose((lower + upper) / 2, fitted(kind).predict(X_new))
    inner_lower, inner_upper = fitted(kind).predict_interval(X_new, coverage=0.5)
    assert np.all((lower < inner_lower) & (inner_upper < upper))


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.iloc[:, ::-1],
        lambda X: X.to_numpy(),
        pl.from_pandas,
        lambda X: da.from_array(X.to_numpy(), (7, 2)),
        lambda X: dd.from_pandas(X, npartitions=3),
    ],
    ids=["pandas", "numpy", "polars", "dask array", "dask frame"],
)
def test_bounds_are_of_the_type_that_predict_gives(convert):
    model, rows = fitted("mmi"), convert(X_new[:20])
    with dask.config.set(scheduler=never):
        bounds = model.predict_interval(rows)
        assert type(bounds[0]) is type(bounds[1]) is type(model.predict(rows))
    np.testing.assert_allclose(dask.compute(*bounds), model.predict_interval(X_new[:20]))


def test_bounds_on_a_grid_are_labelled_lazy_and_masked():
    cells = X_new[:20].copy()
    expected = np.array(fitted("mmi").predict_interval(cells))
    cells.iloc[3] = expected[:, 3] = np.nan
    grid = xr.Dataset(
        {name: (("time", "lat"), column.to_numpy().reshape(5, 4)) for name, column in cells.items()},
        {"lat": [10, 20, 30, 40]},
    ).chunk(time=2)
    with dask.config.set(scheduler=never):
        bounds = fitted("mmi").predict_interval(grid)
    for bound, name, values in zip(bounds, ["lower", "upper"], expected, strict=True):
        assert (bound.name, bound.chunks is None) == (name, False)
        wanted = xr.DataArray(values.reshape(5, 4), grid.coords, ("time", "lat"))
        xr.testing.assert_allclose(bound, wanted)


def test_a_fit_without_cross_validation_warns_that_its_intervals_may_be_narrow():
    model = make("anova", alpha=0.003).fit(*numeric_table(800))
    with pytest.warns(UserWarning, match="training residuals"):
        lower, upper = model.predict_interval(X_new)
    assert 0.8 < np.mean((lower <= y_new) & (y_new <= upper)) < 0.93


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, np.nan, "0.9", True, [0.9], 0.99999])
def test_a_bad_coverage_is_refused(coverage):
    with pytest.raises(ValueError, match="coverage"):
        fitted("mmi").predict_interval(X_new, coverage)
