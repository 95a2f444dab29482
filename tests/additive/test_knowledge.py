"""What a person knows: effects to keep, shapes, trends that go on, and rows that are not independent."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from dmmi import AdditiveClassifier, AdditiveRegressor, Cyclic
from dmmi.exceptions import ExtrapolationWarning
from tests.additive.tables import draw, error, real_table

slow = pytest.mark.slow


def contrast(model, feature, at, reference):
    """The difference of an effect between two values, and its standard error."""
    effect = model.effect(feature, at=[at], reference=reference)
    return effect["value"].item(), effect["se"].item()


# Kept effects.


@pytest.mark.parametrize("n_seeds", [40, pytest.param(300, marks=slow)])
def test_a_weak_kept_slope_is_unbiased_and_covered(n_seeds):
    found = []
    for seed in range(n_seeds):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=500)
        X = pd.DataFrame({"z": z, "x": 0.8 * z + 0.6 * rng.normal(size=500)})
        y = z + 0.15 * X["x"] + rng.normal(size=500)
        found.append(contrast(AdditiveRegressor(keep=["x"], shapes={"x": "linear"}).fit(X, y), "x", 1, 0))
    slopes, se = np.transpose(found)
    assert abs(slopes.mean() - 0.15) < 2.5 * 0.075 / np.sqrt(n_seeds)
    assert abs(np.mean(np.abs(slopes - 0.15) < 1.96 * se) - 0.95) < 2.5 * np.sqrt(0.95 * 0.05 / n_seeds)
    assert_allclose(se.mean(), 1 / (0.6 * np.sqrt(500)), rtol=0.05)  # least squares'


@slow
def test_the_treatment_of_epilepsy_is_near_mgcvs():
    table = real_table("MASS", "epil")
    X = table[["trt", "lbase", "lage", "period"]]
    model = AdditiveRegressor("poisson", keep=["trt"]).fit(X, table["y"], groups=table["subject"])
    value, se = contrast(model, "trt", "progabide", "placebo")
    assert value == pytest.approx(-0.28, abs=0.07)
    assert se == pytest.approx(0.15, abs=0.03)


def trial(seed, n_subjects=60, visits=4):
    """Counts, for a treatment that each subject has at all visits or at none."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n_subjects), visits)
    X = pd.DataFrame({"treated": subject % 2 == 1, "base": rng.normal(size=n_subjects)[subject]})
    X["visit"] = np.tile(np.arange(visits), n_subjects)
    eta = 2 - 0.3 * X["treated"] + 0.7 * X["base"] + 0.5 * rng.normal(size=n_subjects)[subject]
    return X, rng.poisson(np.exp(eta)), subject


def test_a_treatment_of_whole_subjects_has_the_error_of_their_number():
    found = []
    for seed in range(6):
        X, y, subject = trial(seed)
        model = AdditiveRegressor("poisson", keep=["treated"]).fit(X, y, groups=subject)
        found.append(contrast(model, "treated", True, False))
    values, se = np.transpose(found)
    expected = np.sqrt((0.25 + 1 / (4 * 6)) * 4 / 60)  # of a difference of two means of 30 subjects
    assert_allclose(se.mean(), expected, rtol=0.15)
    assert abs(values.mean() + 0.3) < 2.5 * expected / np.sqrt(6)


# Groups.


def assert_falls_smoothly(model, heights, drop):
    curve = model.effect("height", at=np.linspace(heights.min(), heights.max(), 50))["value"].to_numpy()
    assert curve[0] - curve[-1] == pytest.approx(drop, rel=0.3)
    assert np.abs(np.diff(curve)).sum() < 1.1 * (curve[0] - curve[-1])
    assert model.summary().loc["height", "dof"] < 4


@slow
@pytest.mark.parametrize("features", [["height", "year"], ["height", "year", "brood"]])
def test_ticks_on_grouse_fall_smoothly_with_height(features):
    table = real_table("lme4", "grouseticks").rename(columns=str.lower)
    table["year"] = table["year"].astype(str)
    model = AdditiveRegressor("poisson").fit(table[features], table["ticks"], groups=table["brood"])
    assert_falls_smoothly(model, table["height"], 2.5)


@pytest.mark.parametrize("features", [["height"], ["height", "brood"]])
def test_a_trait_of_the_groups_stays_smooth(features):
    rng = np.random.default_rng(0)
    brood = rng.integers(120, size=480)
    X = pd.DataFrame({"height": rng.integers(400, 530, 120)[brood], "brood": brood})
    y = rng.poisson(np.exp(2.5 - 2.5 * (X["height"] - 400) / 130 + 0.8 * rng.normal(size=120)[brood]))
    model = AdditiveRegressor("poisson").fit(X[features], y, groups=brood)
    assert set(model.terms_) == {(feature,) for feature in features}
    assert_falls_smoothly(model, X["height"], 2.5)


def grouped_table(target, n_groups, seed=0):
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(n_groups), 10)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, len(group))})
    return X, draw(target, 1.5 * X["x"].to_numpy() + rng.normal(size=n_groups)[group], rng), group


def test_a_count_is_predicted_for_the_mean_of_new_groups():
    X, y, group = grouped_table("poisson", 400)
    model = AdditiveRegressor("poisson").fit(X, y, groups=group)
    assert model.terms_ == [("x",)]
    assert_allclose(model.predict(X).sum(), y.sum())
    assert_allclose(model.predict(pd.DataFrame({"x": [0.0]})), np.exp(0.5), rtol=0.15)


def test_odds_are_within_a_group_and_probabilities_over_new_ones():
    X, y, group = grouped_table("two_classes", 600)
    model = AdditiveClassifier(shapes={"x": "linear"}).fit(X, y, groups=group)
    value, se = contrast(model, "x", 1, 0)
    assert abs(value - 1.5) < 2.5 * se
    x = np.array([-0.9, 0.0, 0.9])
    averaged = expit(1.5 * x[:, None] + np.random.default_rng(1).normal(size=20_000)).mean(axis=1)
    assert_allclose(model.predict_proba(pd.DataFrame({"x": x}))[:, 1], averaged, atol=0.025)


def test_groups_widen_the_band_and_intervals_hold_for_new_groups():
    X, y, group = grouped_table("squared_error", 150)
    model = AdditiveRegressor().fit(X, y, groups=group)
    lower, upper = model.predict_band(pd.DataFrame({"x": [0.0]}))
    assert_allclose((upper - lower) / 2, 1.96 * np.sqrt((1 + 0.25 / 10) / 150), rtol=0.15)
    X, y, _ = grouped_table("squared_error", 1000, seed=1)
    lower, upper = model.predict_interval(X.clip(-0.99, 0.99))
    assert 0.86 < np.mean((lower <= y) & (y <= upper)) < 0.94


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
@pytest.mark.parametrize("by", ["groups", "cv"])
def test_idle_traits_of_the_groups_are_not_terms(by):
    found = []
    for seed in range(5):
        X, y, group = grouped_table("squared_error", 40, seed)
        X[["u", "v"]] = np.random.default_rng(seed + 99).normal(size=(40, 2))[group]
        if by == "groups":
            found += AdditiveRegressor().fit(X, y, groups=group).terms_
        else:
            found += AdditiveRegressor(cv=list(GroupKFold(10).split(X, y, group))).fit(X, y).terms_
    assert found.count(("x",)) == 5
    assert len(found) <= 7


# Cycles.


def assert_closes(model, year):
    days = np.linspace(1, 1 + year, 366)
    curve = model.predict(pd.DataFrame({"day": days}))
    assert_allclose(curve[0], curve[-1])
    steps = np.abs(np.diff(curve))
    assert max(steps[0], steps[-1]) < 0.2
    return curve


@slow
def test_melbournes_season_closes():
    temperature = real_table("quantreg", "MelTemp").iloc[:, -1]
    X = pd.DataFrame({"day": np.arange(len(temperature)) % 365 + 1})
    curve = assert_closes(AdditiveRegressor(shapes={"day": Cyclic(365)}).fit(X, temperature), 365)
    assert 11 < np.ptp(curve) < 15


def test_a_season_closes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(1460) % 365 + 1})
    truth = 20 + 6 * np.sin(2 * np.pi * X["day"] / 365)
    model = AdditiveRegressor(shapes={"day": Cyclic(365)}).fit(X, truth + 4 * rng.normal(size=1460))
    assert_closes(model, 365)
    assert error(model.predict(X), truth) < 0.01
    assert model.summary()["shape"].tolist() == ["cyclic"]


@pytest.mark.filterwarnings("error::dmmi.exceptions.ExtrapolationWarning")
def test_longitudes_west_of_greenwich_are_equal_if_cyclic_and_else_warn():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lon": rng.uniform(0, 360, 600), "lat": rng.uniform(-60, 60, 600)})
    y = np.sin(np.radians(X["lon"])) * (1 + X["lat"] / 60) + 0.1 * rng.normal(size=600)
    west = X.assign(lon=(X["lon"] + 180) % 360 - 180)
    cyclic = AdditiveRegressor(shapes={"lon": Cyclic(360)}).fit(X, y)
    assert ("lon", "lat") in cyclic.terms_
    assert_allclose(cyclic.predict(west), cyclic.predict(X), atol=1e-9)
    assert_allclose(cyclic.predict_band(west), cyclic.predict_band(X), atol=1e-6)
    plain = AdditiveRegressor().fit(X, y)
    with pytest.warns(ExtrapolationWarning, match="lon"):
        plain.predict(west)


@pytest.mark.parametrize("period", ["year", "week", "day"])
def test_dates_come_round_on_their_own_clock(period):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2018-01-01", tz="Europe/Zurich")
    when = start + pd.to_timedelta(np.r_[rng.uniform(0, 730, 1000), rng.uniform(3000, 4000, 500)], unit="D")
    clock = (when.hour + when.minute / 60).to_numpy() / 24
    share = {
        "year": (when.dayofyear - 1 + clock) / (365 + when.is_leap_year),
        "week": (when.dayofweek + clock) / 7,
        "day": clock,
    }[period]
    X, truth = pd.DataFrame({"when": when}), np.sin(2 * np.pi * np.asarray(share))
    y = truth[:1000] + 0.1 * rng.normal(size=1000)
    model = AdditiveRegressor(shapes={"when": Cyclic(period)}).fit(X[:1000], y)
    assert error(model.predict(X[1000:]), truth[1000:]) < 0.002


def test_december_is_next_to_january():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"month": rng.integers(1, 12, 600)})
    y = np.cos(2 * np.pi * X["month"] / 12) + 0.1 * rng.normal(size=600)
    model = AdditiveRegressor(shapes={"month": Cyclic(12)}).fit(X, y)
    december, also_december = model.predict(pd.DataFrame({"month": [12, 0]}))
    assert december == pytest.approx(also_december)
    assert december == pytest.approx(1, abs=0.15)


# Other shapes.


@slow
def test_house_prices_in_ames_are_one_map():
    table = real_table("modeldata", "ames")
    X, y = table[["Longitude", "Latitude"]], np.log(table["Sale_Price"])
    is_train = np.arange(len(X)) % 4 > 0
    model = AdditiveRegressor(shapes={("Longitude", "Latitude"): "surface"}).fit(X[is_train], y[is_train])
    assert model.terms_ == [("Longitude", "Latitude")]
    assert model.score(X[~is_train], y[~is_train]) > 0.6


def test_a_surface_is_one_term_that_holds_its_main_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (1500, 3)), columns=["lon", "lat", "size"])
    truth = 2 * np.exp(-4 * ((X["lon"] - 0.3) ** 2 + X["lat"] ** 2)) + X["lat"] + X["size"]
    y = truth[:1000] + 0.3 * rng.normal(size=1000)
    model = AdditiveRegressor(shapes={("lon", "lat"): "surface"}).fit(X[:1000], y)
    assert set(model.terms_) == {("lon", "lat"), ("size",)}
    assert model.summary().loc["lon × lat", "shape"] == "surface"
    assert error(model.predict(X[1000:]), truth[1000:]) < 0.01


def test_a_linear_feature_is_a_line_everywhere():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(300)})
    y = np.exp(3 * X["x"]) + rng.normal(size=300)
    model, x = AdditiveRegressor(shapes={"x": "linear"}).fit(X, y), np.array([-50, 0, 0.3, 0.9, 1e6])
    slopes = np.diff(model.predict(pd.DataFrame({"x": x}))) / np.diff(x)
    assert_allclose(slopes, np.polyfit(X["x"], y, 1)[0], rtol=0.01)
    assert_allclose(slopes, slopes[0])


def test_a_kept_curve_that_bends_is_not_called_a_line():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(500)})
    y = np.sin(6 * X["x"]) + 0.3 * rng.normal(size=500)
    assert AdditiveRegressor(keep=["x"]).fit(X, y).summary()["shape"].tolist() == ["smooth"]


def test_a_smooth_feature_has_no_spike():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(60, size=3000)})
    y = X["x"] / 30 + 2 * (X["x"] == 30) + 0.3 * rng.normal(size=3000)
    near = pd.DataFrame({"x": [29, 30, 31]})
    free, smooth = (AdditiveRegressor(shapes=s).fit(X, y).predict(near) for s in (None, {"x": "smooth"}))
    assert free @ [-0.5, 1, -0.5] == pytest.approx(2, abs=0.2)
    assert abs(smooth @ [-0.5, 1, -0.5]) < 0.5


def test_a_number_as_levels_is_like_text():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(10, 30, 400) * 10})
    y = rng.normal(size=300)[X["code"]] + 0.5 * rng.normal(size=400)
    model = AdditiveRegressor(shapes={"code": "levels"}).fit(X, y)
    text = X.assign(code="zone " + X["code"].astype(str))
    assert_allclose(model.predict(X), AdditiveRegressor().fit(text, y).predict(text), atol=0.02)


# Past the training range.


@pytest.mark.parametrize("seed", range(3))
def test_long_tails_are_extrapolated(seed):
    rng = np.random.default_rng(seed)
    X = np.exp(1.5 * rng.normal(size=(21_000, 2)))
    truth = X.sum(axis=1)
    model = AdditiveRegressor(extrapolate=True).fit(X[:1000], truth[:1000] + rng.normal(size=1000))
    assert error(model.predict(X[1000:]), truth[1000:]) < 0.01


def test_an_extrapolated_band_widens_with_distance():
    rng = np.random.default_rng(0)
    X = rng.random((300, 1))
    model = AdditiveRegressor(extrapolate=True).fit(X, np.sin(3 * X[:, 0]) + 0.2 * rng.normal(size=300))
    far = np.array([[1.0], [2.0], [3.0], [10.0]])
    lower, upper = model.predict_band(far)
    assert np.all(np.diff(upper - lower) > 0)
    slopes = np.diff(model.predict(far)) / np.diff(far[:, 0])
    assert_allclose(slopes, slopes[0])
    assert slopes[0] == pytest.approx(-2.9, abs=1)


# A climate model's grid.


def red_noise(rng, size, memory):
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=size + 100))[100:]


def climate(seed, n_cells):
    """144 months that warm by 0.6 K, with noise that all cells share and that lasts for months."""
    rng, month = np.random.default_rng(seed), np.arange(144)
    series = {"year": 2000 + month / 12, "month": month % 12 + 1}
    series |= {"index": red_noise(rng, 144, 0.9), "idle": red_noise(rng, 144, 0.9)}
    grid = xr.Dataset({name: ("time", values) for name, values in series.items()})
    grid["lat"] = ("cell", np.linspace(-60, 60, n_cells))
    shared = xr.DataArray(0.15 * red_noise(rng, 144, 0.7), dims="time")
    season = 3 * np.cos(2 * np.pi * grid["month"] / 12) * grid["lat"] / 60
    mean = 0.6 * (grid["year"] - 2000) / 12 + 0.3 * grid["index"] + season - 10 * (grid["lat"] / 60) ** 2
    grid["tas"] = (mean + shared).transpose("time", "cell") + 0.5 * rng.normal(size=(144, n_cells))
    return grid.to_dataframe(["time", "cell"]).reset_index(drop=True)


@pytest.mark.parametrize("by", ["year", "splitter"])
@pytest.mark.parametrize(("seed", "n_cells"), [(0, 20), *(pytest.param(s, 80, marks=slow) for s in range(5))])
def test_shared_noise_makes_no_terms_and_hides_no_warming(by, seed, n_cells):
    table = climate(seed, n_cells)
    if by == "year":
        model = AdditiveRegressor().fit(table, "tas", groups=np.floor(table["year"]))
    else:
        model = AdditiveRegressor(cv=TimeSeriesSplit()).fit(table, "tas")
    assert "idle" not in model.selected_features_
    assert {("year",), ("index",), ("lat",), ("month", "lat")} <= set(model.terms_)
    warming, se = contrast(model, "year", 2000 + 143 / 12, 2000)
    # Generalised least squares that knows the noise's law has a standard error of about 0.1 K.
    assert warming == pytest.approx(0.6, abs=0.3)
    assert abs(warming - 0.6) < 3 * se
    assert 0.06 < se < 0.3
