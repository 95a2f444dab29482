"""Contrasts, slopes, draws and tests, on models with curves. `test_glm.py` checks them on straight lines."""

from dataclasses import replace
from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask import config, is_dask_collection
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.special import logit
from scipy.stats import multivariate_normal

import dmmi
from dmmi.exceptions import EmptyModelWarning, ExtrapolationWarning, UnseenValueWarning
from tests.additive.tables import TARGETS, draw, link, make, mixed_table, slow_except
from tests.store.models import load
from tests.store.write_fixtures import FIXTURES, model_in, rows_in

RED = {"colour": "red"}, {"colour": "blue"}


@cache
def fitted(target="squared_error"):
    X, y = mixed_table(target, 300)
    return make(target, terms=[("a", "b"), "colour"], keep=["colour", "b"], extrapolate=True).fit(X, y), X


def mean_of(model, X):
    if not hasattr(model, "classes_"):
        return model.predict(X)
    return model.predict_proba(X) if len(model.classes_) > 2 else model.predict_proba(X)[:, 1]


@slow_except("target", TARGETS, "squared_error", "poisson", "three_classes")
def test_values_are_the_predictions_and_one_row_has_its_band(target):
    model, X = fitted(target)
    red, blue = (mean_of(model, X.assign(**side)) for side in RED)
    assert_allclose(model.contrast(X, *RED)["value"], np.mean(red - blue, axis=0))
    assert_allclose(model.contrast(X, *RED, scale="ratio")["value"], red.mean(axis=0) / blue.mean(axis=0))
    assert_allclose(model.contrast(X, *RED, average=False)["value"], red - blue, atol=1e-12)
    assert_allclose(model.contrast(X, scale="link")["value"], link(model, X).mean(axis=0))

    rows = X[:20].assign(a=np.linspace(-1.2, 1.2, 20), colour=["red", "pink"] * 10)
    with pytest.warns(UnseenValueWarning):
        each, band, alone = (
            model.contrast(rows, average=False),
            model.predict_band(rows),
            model.contrast(rows[1:2]),
        )
    inside = slice(None) if target != "quantile" else slice(8, 12)  # the others may be clipped
    assert_allclose(np.array([each["lower"], each["upper"]])[:, inside], np.array(band)[:, inside], rtol=1e-5)
    xr.testing.assert_allclose(alone, each.isel(row=1, drop=True))


@slow_except("target", ["squared_error", "poisson", "two_classes", "three_classes"], "poisson")
def test_draws_have_the_spread_of_contrasts_and_slopes(target):
    model, X = fitted(target)
    rows = X[:30].dropna()
    tables = [
        rows.assign(a=0.5),
        rows.assign(a=1.3),
        rows.assign(a=rows["a"] + 0.02),
        rows.assign(a=rows["a"] - 0.02),
    ]
    low, high, ahead, behind = np.split(model.predict_draws(pd.concat(tables), 600), 4)
    spread = np.std(np.mean(high - low, axis=0), axis=0)
    assert_allclose(model.contrast(rows, {"a": 1.3}, {"a": 0.5})["se"], spread, rtol=0.2)
    assert_allclose(
        model.slope(rows, "a")["se"], np.std(np.mean(ahead - behind, axis=0), axis=0) / 0.04, rtol=0.2
    )


def test_one_seed_draws_the_same_functions_for_any_rows():
    model, X = fitted()
    drawn = model.predict_draws(X, 60)
    assert_array_equal(model.predict_draws(X[7:9], 5), drawn[7:9, :5])
    assert not np.allclose(model.predict_draws(X, 5, random_state=1), drawn[:, :5])


def test_draws_keep_directions_and_are_not_steeper_for_it():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 1, (300, 2)), columns=["a", "b"])
    y = (X["a"] > 0.5) * (1 + 2 * X["b"]) + rng.normal(0, 0.5, 300)
    model = dmmi.AdditiveRegressor(monotone={"a": 1}, terms=["a", "b"]).fit(X, y)
    paired = dmmi.AdditiveRegressor(monotone={"a": 1}, keep=[("a", "b")]).fit(X, y)
    line = pd.DataFrame({"a": np.linspace(0.02, 0.98, 90), "b": 0.2})
    for each in (paired, model):
        drawn = each.predict_draws(line, 50)
        assert np.diff(drawn, axis=0).min() >= -1e-9
    assert np.all(np.abs(drawn.mean(axis=1) - model.predict(line)) < 1.5 * drawn.std(axis=1))


def test_a_slope_is_continuous_and_adds_up_to_the_curve():
    model, _ = fitted("poisson")
    line = pd.DataFrame({"a": np.linspace(-0.9, 0.9, 1801), "b": 0.3, "idle": 0.0, "colour": "red"})
    slope = model.slope(line, "a", per=0.001, average=False)["value"].to_numpy()
    curve = model.predict(line)
    assert_allclose(np.cumsum(slope), curve - curve[0], atol=0.02 * np.ptp(curve))
    assert np.abs(np.diff(slope)).max() < 0.1 * np.abs(np.diff(curve, 2)).max()


def test_a_row_without_the_feature_has_no_slope():
    model, X = fitted()
    assert_array_equal(np.isnan(model.slope(X, "b", average=False)["value"]), X["b"].isna())
    xr.testing.assert_allclose(model.slope(X, "b"), model.slope(X.dropna(), "b"))


def test_doubt_cancels_only_nearby_and_averages_out():
    model, X = fitted()
    posterior = model._model.posterior
    number = model.terms_.index(("a",))
    terms = list(posterior.terms)
    terms[number] = replace(
        terms[number], doubts=np.full(terms[number].basis.axes[0].size, 1e3 / posterior.scale)
    )
    model = model._with_model(replace(model._model, posterior=replace(posterior, terms=tuple(terms))))
    assert_allclose(model.effect("a", at=[-0.5, 0.123])["se"], 1e3, rtol=1e-3)
    assert_allclose(model.contrast(X, {"a": 0.8}, {"a": -0.8})["se"], np.sqrt(2) * 1e3, rtol=1e-3)
    assert model.contrast(X, {"a": 0.81}, {"a": 0.8})["se"] < 100
    assert model.contrast(X, *RED)["se"] < 1
    assert model.contrast(X)["se"] < 600


def test_by_and_lists_become_dimensions_whatever_the_chunks():
    model, X = fitted("poisson")
    X = X.assign(half=np.where(X["a"] > 0, "up", None), w=np.arange(300) % 3)
    at, reference = {"a": lambda a: a / 2, "b": [0.5, -0.5]}, {"b": [0.5, -0.5]}
    result = model.contrast(X, at, reference, by=["colour", "half"], sample_weight="w")
    assert dict(result.sizes) == {"colour": 3, "half": 2, "b": 2}
    part = X[(X["colour"] == "red") & (X["half"] == "up")]
    repeated = part.loc[part.index.repeat(part["w"])].assign(b=-0.5)
    expected = model.contrast(repeated, {"a": at["a"]}, {})
    xr.testing.assert_allclose(
        result.isel(half=0).sel(colour="red", b=-0.5).reset_coords(drop=True), expected, rtol=0.02
    )
    with config.set({"dmmi.chunk-rows": 70}):
        xr.testing.assert_allclose(
            model.contrast(X, at, reference, by=["colour", "half"], sample_weight="w"), result
        )


def test_dask_frames_are_summed_or_stay_lazy(client):
    model, X = fitted()
    lazy = dd.from_pandas(X, npartitions=3)
    with config.set({"dmmi.chunk-rows": 60}):
        result = model.contrast(lazy, {"a": lambda a: a / 2}, {}, by="colour")
    xr.testing.assert_allclose(result, model.contrast(X, {"a": lambda a: a / 2}, {}, by="colour"))
    each = model.slope(lazy, "a", average=False)
    assert is_dask_collection(each["se"].data)
    assert_allclose(each["se"], model.slope(X, "a", average=False)["se"])
    assert_allclose(model.predict_draws(lazy, 3).compute(), model.predict_draws(X, 3))


def test_a_map_of_trends():
    time = pd.date_range("1990", periods=40, freq="180D")
    lat = xr.DataArray([30.0, 20, 10, 0], dims="lat", attrs={"units": "degrees_north"})
    grid = xr.Dataset(coords={"time": time, "lat": lat, "lon": [0, 1, 2]})
    years = (grid["time"] - grid["time"][0]) / np.timedelta64(1, "D") / 365.25
    noise = xr.DataArray(np.random.default_rng(0).normal(0, 0.01, (40, 4, 3)), dims=["time", "lat", "lon"])
    grid["rain"] = noise * 0 + 1.0
    grid["rain"][:, 0, 0] = np.nan
    heat = (noise + years * grid["lat"] / 100).assign_attrs(units="K")
    lines = {"time": "linear", "lat": "linear"}
    model = dmmi.AdditiveRegressor(
        coords=["time", "lat"], terms=[("time", "lat")], keep=[("time", "lat")], shapes=lines
    )
    model.fit(grid, heat.where(grid["rain"] > 0))
    trend = model.slope(grid, "time", per="decade", by=["lat", "lon"])
    assert_allclose(trend["value"][:, 1], [3, 2, 1, 0], atol=0.01)
    assert np.isnan(trend["value"][0, 0])
    assert trend["lat"].attrs["units"] == "degrees_north"
    xr.testing.assert_allclose(
        model.slope(grid.chunk(time=15), "time", per="decade", by=["lat", "lon"]), trend
    )
    each = model.slope(grid.chunk(time=15), "time", per=pd.Timedelta(days=3652.5), average=False)
    assert is_dask_collection(each["value"].data)
    xr.testing.assert_allclose(each["value"].mean("time"), trend["value"])
    later = model.contrast(grid, {"time": lambda t: t + pd.Timedelta(days=3652.5)}, {}, by=["lat", "lon"])
    assert later["value"].attrs == {"units": "K"}
    assert model.predict_quantiles(grid, [0.1, 0.9]).dims == ("time", "lat", "lon", "quantile")
    with pytest.raises(ValueError, match="'time' holds times, so per must be"):
        model.slope(grid, "time")


def test_with_groups_a_contrast_is_for_new_groups():
    rng = np.random.default_rng(0)
    group = np.arange(600) // 10
    X = pd.DataFrame({"x": rng.normal(size=600)})
    y = draw("two_classes", X["x"].to_numpy() + rng.normal(0, 1.5, 60)[group], rng)
    model = dmmi.AdditiveClassifier(keep=["x"], shapes={"x": "linear"}).fit(X, y, groups=group)
    within, over = model.effect("x", at=1, reference=0), model.contrast(X, {"x": 1}, {"x": 0}, scale="link")
    assert_allclose(over["value"], np.diff(logit(mean_of(model, pd.DataFrame({"x": [0, 1]})))))
    assert over["value"] < 0.9 * within["value"]
    assert_allclose(over["value"] / over["se"], within["value"] / within["se"], rtol=1e-5)


@pytest.mark.parametrize("name", ["additive-knowledge", "additive-three-classes"])
@pytest.mark.filterwarnings("ignore::UserWarning")  # of rows out of range
def test_a_model_of_format_2_answers(name):
    folder = FIXTURES / "format-2" / name
    model, rows = load(model_in(folder), name), rows_in(folder)
    each = model.contrast(rows, average=False)
    assert_allclose([each["lower"], each["upper"]], model.predict_band(rows), rtol=1e-5)
    assert np.isfinite(model.predict_draws(rows, 2)).all()
    assert_array_equal(model.summary()["p_value"].notna(), model.summary()["evidence"].isna())


def test_a_simultaneous_band_has_the_normal_boxs_multiplier():
    model, _ = fitted("poisson")
    band = model.effect("colour", at=["red", "green", "blue"], reference="blue", simultaneous=True)
    red, green, _ = band["se"].to_numpy()
    between = float(model.effect("colour", at="red", reference="green")["se"])
    correlation = (red**2 + green**2 - between**2) / (2 * red * green)
    normal = multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    exact = brentq(lambda z: normal.cdf([z, z], lower_limit=[-z, -z]) - 0.95, 1.9, 3, xtol=1e-3)
    assert_allclose((band["upper"] - band["value"])[:2] / [red, green], exact, rtol=0.02)
    curve = model.effect("a", simultaneous=True)
    assert 2.5 < float(((curve["upper"] - curve["value"]) / curve["se"])[0]) < 3.6


def test_p_values_are_for_kept_terms_and_see_a_bend_and_many_levels():
    summary = fitted()[0].summary()
    assert set(summary.index[summary["p_value"].notna()]) == {"colour", "b"}
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"u": rng.uniform(-1, 1, 900), "idle": rng.normal(size=900)})
    codes = rng.integers(300, size=900)
    X["many"], X["other"] = codes.astype(str), rng.integers(20, size=900).astype(str)
    y = X["u"] ** 2 + rng.normal(0, 0.7, 300)[codes] + rng.normal(size=900)
    model = dmmi.AdditiveRegressor(order=1, keep=list(X)).fit(X, y)
    p_values = model.summary()["p_value"]
    assert p_values[["u", "many"]].max() < 1e-4
    assert p_values[["idle", "other"]].min() > 0.05
    assert "<0.0001" in repr(model)
    each = model.contrast(X[:5], average=False)
    assert_allclose([each["lower"], each["upper"]], model.predict_band(X[:5]), rtol=1e-5)
    assert_allclose(model.predict_draws(X[:5], 300).std(axis=1), each["se"], rtol=0.2)


@pytest.mark.parametrize("monotone", [None, {0: 1}])
def test_a_kept_curve_that_is_fitted_as_a_line_does_not_rule_out_a_bend(monotone):
    x = np.linspace(-1, 1, 200)
    noise = np.random.default_rng(0).normal(size=200)
    powers = np.vander(x, 8)
    noise -= powers @ np.linalg.lstsq(powers, noise)[0]  # so that the rows show no bend at all
    model = dmmi.AdditiveRegressor(keep=[0], monotone=monotone).fit(x[:, None], x + noise)
    assert model.summary()["shape"].item() == "linear"
    # A parabola of one standard error is no less likely than the noise that usually comes with a line.
    parabola = (x**2 - np.mean(x**2)) / np.std(x**2) / np.sqrt(200)
    effect = model.effect(0, at=x)
    assert np.all(np.abs(parabola) < effect["se"])
    assert effect["se"].mean() < 4 / np.sqrt(200)


def test_slopes_go_round_a_cycle_and_a_constant_model_has_a_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"when": pd.date_range("2020", periods=800, freq="D", tz="Europe/Paris")})
    angle = 2 * np.pi * np.arange(800) / 365.25
    y = np.sin(angle) + rng.normal(0, 0.02, 800)
    model = dmmi.AdditiveRegressor(shapes={"when": dmmi.Cyclic("year")}).fit(X, y)
    slope = model.slope(X, "when", per="year", average=False)
    assert_allclose(slope["value"], 2 * np.pi * np.cos(angle), atol=0.8)
    later = model.contrast(X, {"when": lambda when: when + pd.Timedelta(days=40)}, average=False)
    assert_allclose(later["value"], model.predict(X + pd.Timedelta(days=40)))
    drawn = model.predict_draws(pd.DataFrame({"when": X["when"][0] + pd.to_timedelta([-1, 1], "s")}), 20)
    assert_allclose(*drawn, atol=1e-5)

    y = rng.normal(size=800)
    with pytest.warns(EmptyModelWarning):
        model.fit(X, y)
    assert_allclose(model.contrast(X)["value"], y.mean())
    assert_allclose(model.predict_draws(X[:1], 200).mean(), y.mean(), atol=0.02)


def test_a_plot_against_a_reference_draws_that_effect():
    model, _ = fitted()
    ax = model.plot("term", "a", reference=0.25)
    x, y = max((line.get_data() for line in ax.lines), key=lambda data: len(data[0]))
    assert_allclose(y, model.effect("a", at=x, reference=0.25)["value"], atol=1e-9)
    assert "against a = 0.25" in ax.get_ylabel().replace("\n", " ")
    with pytest.raises(ValueError, match="reference is for"):
        model.plot(reference=0.25)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda m, X: m.contrast(X, {"color": "red"}), "not a feature of X. Did you mean 'colour'"),
        (lambda m, X: m.contrast(X, {"colour": "pink"}), "no level 'pink'"),
        (lambda m, X: m.contrast(X, {"idle": 1}, {"idle": 0}), r"keep=\['idle'\]"),
        (lambda m, X: m.contrast(X, {"idle": [0, 1]}), r"keep=\['idle'\]"),
        (lambda m, X: m.slope(X, "idle"), r"keep=\['idle'\]"),
        (lambda m, X: m.slope(X, "colour"), "holds levels"),
        (lambda m, X: m.contrast(X, {"a": lambda a: a - a.mean()}), "from that row alone"),
        (lambda m, X: m.contrast(X, {"a": [0, 1]}, {"a": [1, 0]}), "must be the same"),
        (lambda m, X: m.contrast(X, {"a": None}), "no missing values"),
        (lambda m, X: m.contrast(X, "a"), "at must be a dict"),
        (lambda m, X: m.contrast(X, scale="ratio"), "needs a reference"),
        (lambda m, X: m.contrast(X, by="colour", average=False), "average=False"),
        (lambda m, X: m.contrast(X, by="shade"), "'shade' is not the name of a column"),
        (lambda m, X: m.contrast(X, sample_weight=-np.ones(300)), "not negative"),
        (lambda m, X: m.contrast(X[:0]), "No row is left"),
        (lambda m, X: m.without("a").contrast(X), "edited model"),
        (lambda m, X: m.without("a").slope(X, "b"), "edited model"),
        (lambda m, X: m.without("a").predict_draws(X), "edited model"),
        (lambda m, X: m.without("a").predict_quantiles(X, [0.5]), "edited model"),
        (lambda m, X: m.predict_quantiles(X, [10, 90]), "between 0 and 1"),
        (lambda m, X: m.predict_quantiles(X, [0.9999]), "needs more rows"),
    ],
)
def test_a_bad_question_is_refused(ask, message):
    with pytest.raises(ValueError, match=message):
        ask(*fitted())


def test_a_value_far_outside_the_training_range_warns():
    X, y = mixed_table(n_rows=100)
    model = dmmi.AdditiveRegressor(terms=["a"], keep=["a"]).fit(X, y)
    with pytest.warns(ExtrapolationWarning, match="reaches 50"):
        model.contrast(X, {"a": 50})
