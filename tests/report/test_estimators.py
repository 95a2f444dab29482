"""Reports of real fits agree with the estimators' own results."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from numpy.testing import assert_allclose

import dmmi
from tests.report.pictures import Page
from tests.report.planted import uniform_table

X = uniform_table(["m/s", "$cost$", "_x"], 120)
y = np.exp(X["m/s"]) + 2 * X["$cost$"] * X["_x"] + np.random.default_rng(1).normal(0, 0.05, len(X))
ESTIMATORS = {
    "additive": dmmi.AdditiveRegressor,
    "anova": lambda: dmmi.SSAMRegressor(cv=2),
    "shrunk": lambda: dmmi.SSAMRegressor(basis="shrunk", order=3, cv=2),
    "monotone": lambda: dmmi.MMIRegressor(cv=2),
    "near-net": lambda: dmmi.NearNetMMIRegressor(net_size=6),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def model(request):
    return ESTIMATORS[request.param]().fit(X, y)


def test_names_agree_with_the_estimators_columns(model):
    summary = model.summary()
    if hasattr(model, "terms_"):
        assert summary["features"].tolist() == model.terms_
        assert summary.index.tolist() == model.predict_terms(X).columns.tolist()
    else:
        assert set(summary.index) == set(model.selected_features_)
        assert summary.columns[2:].tolist() == model.predict_indices(X).columns.tolist()


def test_the_grids_give_the_predictions(model):
    grids = model.to_xarray()
    X = pd.DataFrame(np.random.default_rng(2).uniform(0.25, 0.75, (50, 3)), columns=model.feature_names_in_)
    at = {name.replace("/", "∕"): xr.DataArray(X[name], dims="row") for name in X}

    def read(variable, points):
        return variable.interp({dim: points[dim] for dim in variable.dims}).values

    if "intercept" in grids:
        effects = [read(grids[name], at) for name in grids if name.startswith("effect(")]
        rebuilt = grids["intercept"].item() + sum(effects)
    else:
        used = grids["loading"].sel(feature=model.selected_features_)
        calibrated = [
            read(grids[f"calibration({name.replace('/', '∕')})"], at) for name in used["feature"].values
        ]
        indices = pd.DataFrame((used.values @ calibrated).T, columns=grids["index"].values)
        assert_allclose(indices, model.predict_indices(X), atol=0.02)
        rebuilt = read(grids["link"], {name: xr.DataArray(indices[name], dims="row") for name in indices})
    # Interpolation is inexact only where it crosses an isotonic link's steps.
    assert np.median(np.abs(rebuilt - model.predict(X))) < 0.01 * y.std()


@pytest.mark.slow
def test_the_page_has_every_part_and_a_score(model, tmp_path):
    model.to_html(tmp_path / "model.html")
    page = Page((tmp_path / "model.html").read_text(encoding="utf-8"))
    assert page.texts["h3"] == model.summary().index.tolist()
    assert (page.facts["Rows"], page.facts["random_state"]) == ("120", "0")
    error = float(page.facts["Score"].removeprefix("mean squared error ").split()[0])
    assert 0.5 * 0.05**2 < error < y.var() / 2


def test_a_kept_treatments_log_odds_ratio_is_that_of_the_two_by_two_table():
    arm = pd.DataFrame({"arm": ["drug"] * 300 + ["placebo"] * 200})
    cured = np.r_[np.arange(300) < 180, np.arange(200) < 90]
    model = dmmi.AdditiveClassifier(keep=["arm"]).fit(arm, cured)
    assert "Kept: arm" in repr(model)
    effect = model.effect("arm", at="drug", reference="placebo")
    assert_allclose(effect["value"], np.log(180 / 120 * 110 / 90), rtol=1e-3)
    assert_allclose(effect["se"], np.sqrt(1 / 180 + 1 / 120 + 1 / 90 + 1 / 110), rtol=1e-3)


def test_an_edited_term_has_no_band():
    model = dmmi.AdditiveRegressor(order=1).fit(X, y)
    edited = model.with_effect("_x", 2 * model.effect("_x")["value"])
    assert_allclose(edited.effect("_x")["value"], 2 * model.effect("_x")["value"])
    assert edited.effect("_x")["lower"].isnull().all()
    labels = [edited.plot("term", name).get_ylabel() for name in ("_x", "m/s")]
    assert labels == ["effect on y", "effect on y (95% band)"]


def test_a_rows_parts_add_up(model):
    ax = model.plot("row", X.iloc[7])
    assert_allclose(ax.patches[0].get_x() + ax.containers[0].datavalues.sum(), model.predict(X)[7])


def test_the_cv_curve_shows_the_errors_and_the_choice(model):
    if isinstance(model, dmmi.AdditiveRegressor):
        pytest.skip("It cross-validates no setting.")
    ax = model.plot("cv")
    drawn = np.concatenate([line.get_ydata() for line in ax.lines if line.get_marker() == "."])
    choices = [line.get_xdata()[0] for line in ax.lines if line.get_linestyle() == "--"]
    if hasattr(model, "candidates_"):
        errors, chosen = model.candidates_["held_out_mse"].dropna(), [1]
    else:
        errors = model.cv_results_["mean_test_mse"]
        chosen = model.stage_alphas_ if hasattr(model, "terms_") else [model.n_indices_]
    assert sorted(drawn) == sorted(errors)
    assert choices == list(chosen)


def test_a_reloaded_model_shows_the_same(model, tmp_path):
    model.save(tmp_path / "model.zarr")
    reloaded = dmmi.load(tmp_path / "model.zarr")
    assert repr(reloaded) == repr(model)
    xr.testing.assert_identical(reloaded.to_xarray(), model.to_xarray())
    pictures = []
    for one in model, reloaded:
        figure, axes = pyplot.subplots(1, 4, dpi=40, figsize=(16, 3))
        one.plot(ax=axes)
        figure.canvas.draw()
        pictures.append(bytes(figure.canvas.buffer_rgba()))
    assert pictures[0] == pictures[1]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_constant_target(name):
    model = ESTIMATORS[name]().fit(X, np.full(len(X), 3.0))
    assert "y ~ 3, a constant" in repr(model)
    assert model.plot()[0].texts[0].get_text().endswith("y ≈ 3")
    assert not model.to_xarray()["feature_importance"].any()
