"""Data that would give a poor model or a wrong prediction get one warning that names the column."""

import pickle
import warnings
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import sklearn.exceptions
import xarray as xr

import dmmi
from dmmi import exceptions
from dmmi.exceptions import (
    DmmiWarning,
    EmptyModelWarning,
    ExtrapolationWarning,
    LevelsWarning,
    OutlierWarning,
)
from tests.data.planted import PlantedRegressor
from tests.data.tables import NUMBERS, chunks_of, read

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = pd.DataFrame({"lon": rng.uniform(0, 360, 1000), "age": rng.normal(size=1000)})
y = rng.normal(size=1000)
model = PlantedRegressor().fit(X, y)


@contextmanager
def warns_once(category, match):
    with pytest.warns(category, match=match) as caught:
        yield
    assert len(caught) == 1


def test_the_classes_keep_the_filters_of_their_bases():
    assert all(issubclass(getattr(exceptions, name), DmmiWarning) for name in exceptions.__all__)
    assert issubclass(DmmiWarning, UserWarning)
    for name in ("ConvergenceWarning", "DataConversionWarning", "UndefinedMetricWarning"):
        assert issubclass(getattr(exceptions, name), getattr(sklearn.exceptions, name))


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential", "poisson", "random"])
def test_clean_columns_raise_no_alarm(draw):
    alarms = 0
    for seed in range(20):
        values = getattr(np.random.default_rng(seed), draw)(size=(400, 2))
        target = values[:300, 1]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            PlantedRegressor().fit(values[:300], target).predict(values[300:])
        alarms += bool(caught)
    assert alarms == 0


@pytest.mark.parametrize("rows", [100, 1000])
def test_an_outlying_y_is_named_by_its_row(rows):
    spoilt = np.where(np.arange(1000) == 617, 1e4, y)
    with chunks_of(rows), warns_once(OutlierWarning, 'y is 10000 in row 617.*loss="huber"'):
        PlantedRegressor().fit(X, spoilt)
    PlantedRegressor(loss="huber").fit(X, spoilt)


def test_outliers_are_found_at_both_ends_outside_the_sample_and_among_few_values():
    tall = rng.normal(size=40_000)
    tall[[5, 39_000]] = -2e3, 1e3
    with warns_once(OutlierWarning, "y is -2000 in row 5,"):
        read(np.zeros((len(tall), 1)), tall)
    with warns_once(OutlierWarning, "y is 99 in row 0,"):
        read(X, np.append(99, y[1:] > 0))


def test_one_far_cell_matters_only_to_models_that_read_no_ranks():
    spoilt = X.assign(age=X.age.mask(X.index == 3, 1000))
    read(spoilt)
    with warns_once(OutlierWarning, "'age' of X is 1000 in row 3"):
        read(spoilt, accepts=NUMBERS)


@pytest.mark.parametrize(
    ("values", "code"), [(X.age, -999), (X.lon, 9999), (4 * X.lon, -999), (X.lon // 72 + 1, 99)]
)
def test_a_code_for_missing_values_is_named(values, code):
    with warns_once(OutlierWarning, f"'age' of X is {code} in 20.0% of the rows.*NaN"):
        read(X.assign(age=values.mask(X.index % 5 == 0, code)))


@pytest.mark.parametrize("form", ["{}", "CHF {}.5", "{}.5kg", "2{}-03", "Mar 2{}"])
@pytest.mark.parametrize("distinct", [100, 180])
def test_levels_too_thin_to_learn_from(form, distinct):
    text = pd.DataFrame({"price": [form.format(100 + row % distinct) for row in range(200)]})
    with warns_once(LevelsWarning, "'price' of X.*convert it"):
        read(text)


def test_counts_of_repeated_rows_make_levels_thick_enough():
    read(
        pd.DataFrame({"shop": [f"s{row}" for row in range(50)]}), None, np.full(50, 20), weight_type="counts"
    )


def test_a_bad_cell_among_numbers_is_the_one_quoted():
    with warns_once(LevelsWarning, "because of '#DIV/0!'"):
        read(pd.DataFrame({"ratio": [*map(str, X.age.round(2)), "#DIV/0!"]}))


def test_levels_that_differ_in_case_or_spaces_are_named():
    with warns_once(LevelsWarning, "'town' of X.*'Bern', 'Bern ', 'bern'"):
        read(pd.DataFrame({"town": ["Bern", "Bern ", "bern", "Basel"] * 5}))


def test_many_columns_share_one_warning():
    with warns_once(OutlierWarning, "Column 4 of X.*And 3 more"):
        read(np.where(rng.random((200, 8)) < 0.2, -999, rng.random((200, 8))))


@pytest.mark.parametrize(
    "new",
    [
        X.assign(lon=X.lon - 180),
        X[:1].assign(lon=-120.0),
        X[:200].assign(lon=380.0),
        X[:2].assign(lon=[5, 1e12]),
    ],
    ids=["shifted", "one row", "many just outside", "one far"],
)
def test_rows_outside_the_training_range(new):
    for call in (
        model.predict,
        model.predict_terms,
        lambda rows: model.score(pd.concat([rows] * 2), [0, 1] * len(rows)),
    ):
        with warns_once(ExtrapolationWarning, "in the column 'lon'.*ran from 0.0"):
            call(new)


def test_lazy_chunks_warn_once_between_them():
    with warns_once(ExtrapolationWarning, "'lon'"):
        model.predict(da.from_array(X.to_numpy() - [180, 0], (100, 2))).compute()


def test_a_few_rows_just_outside_and_unused_features_do_not_warn():
    model.predict(X.assign(lon=X.lon.mask(X.index < 3, 370)))
    PlantedRegressor(coef=(0, 1)).fit(X, y).predict(X.assign(lon=1e6))


def test_dates_outside_the_range_are_written_as_dates():
    days = pd.DataFrame({"day": pd.date_range("2020", periods=100)})
    with warns_once(ExtrapolationWarning, "reaches 2021-04-09.*from 2020-01-01"):
        PlantedRegressor().fit(days, y[:100]).predict(days + pd.Timedelta(days=365))


@pytest.mark.parametrize(
    ("rows", "target", "why"),
    [
        (X, np.ones(1000), "y has the same value"),
        (0 * X, y, "No column of X varies"),
        (X, y, "In these 1,000 rows, none predicted y"),
        (xr.Dataset({"a": ("lat", y[::-1])}, {"lat": np.arange(1000)}), y, r"pass coords=\['lat'\]"),
    ],
)
def test_an_empty_model_says_why(rows, target, why):
    with warns_once(EmptyModelWarning, why):
        PlantedRegressor(coef=(0,)).fit(rows, target)


def test_a_warning_points_at_the_users_line():
    with pytest.warns(EmptyModelWarning) as caught:
        dmmi.SSAMRegressor(basis="shrunk", alpha=100).fit(X[:50], y[:50])
    assert [warning.filename for warning in caught] == [__file__]


def test_results_cannot_be_changed_in_vain():
    fitted = PlantedRegressor().fit(X, y)
    del fitted.table  # which holds a runtime
    for one in (fitted, pickle.loads(pickle.dumps(fitted, protocol=4))):
        with pytest.raises(AttributeError, match="coef_ describes the fitted model"):
            one.coef_ = one.coef_ + 1
        with pytest.raises(ValueError, match="read-only"):
            one.coef_[0] = 0
    fitted.feature_importances_ /= 2
    fitted.notes_ = "the user's own"
    assert fitted.set_params(coef=(2, 3)).fit(X, y).coef_.tolist() == [2, 3]
