"""Exports of real fits, and what is refused."""

import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import dmmi
from tests.export.engines import ENGINES, assert_exact, in_onnxruntime
from tests.export.planted import Case, draw_rows

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
X, X_new = draw_rows(rng, 400), draw_rows(rng, 200, wild=True)
first, second = X["O'Neil"].fillna(0), X["select"].fillna(0) / 4
signal = first + second + first * second / 2 + (X["class"] == "high") + 0.5 * (X["=1+1"] == "<b>")
y = (signal + 0.2 * rng.normal(size=len(X))).to_numpy()
FEW = ["O'Neil", "select", "class", "=1+1", "intercept", "t0"]
ORDERED = ["O'Neil", "select", "class", "intercept"]
CYCLES = {"season": "year", "weekday": "week", "hour": "day", "angle": 0.7, "moon": pd.Timedelta(days=29.53)}


@cache
def additive(kind):
    if kind == "lasso":
        return Case(dmmi.SSAMRegressor(alpha=0.003).fit(X[FEW], y), X_new)
    if kind == "classes":
        return Case(
            dmmi.AdditiveClassifier().fit(X[FEW], np.digitize(y + rng.normal(size=len(y)), [0, 2])), X_new
        )
    shapes = {name: dmmi.Cyclic(period) for name, period in CYCLES.items()} | {"code": "levels"}
    kept = ["O'Neil", "t0", "zoned", "wait", "intercept", "class", "code"]
    model = dmmi.AdditiveRegressor(
        "poisson", order=1, shapes=shapes, keep=kept + list(CYCLES), extrapolate=True
    )
    clock = X["hour"].dt.hour / 24, X["weekday"].dt.day_of_week / 7, X["season"].dt.day_of_year / 365
    waves = np.nansum(np.sin(2 * np.pi * np.array(clock)), axis=0)
    return Case(model.fit(X, rng.poisson(np.exp(2 + y / 4 + waves / 2)), offset="exposure"), X_new)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", ["lasso", "counts", "classes"])
def test_an_additive_fit(kind, engine):
    case = additive(kind)
    assert len(case.model.terms_) > 2
    assert_exact(ENGINES[engine](case.model, case.rows), case.expected)


def test_the_lassos_clip_is_exported():
    model = dmmi.SSAMRegressor(alpha=0.003, clip=True).fit(X[FEW], y.clip(0, 2))
    assert np.isin(model.predict(X_new), [0, 2]).any()
    assert_exact(in_onnxruntime(model, X_new), model.predict(X_new))


def test_under_a_log_link_the_tables_are_a_rating_table():
    rows = X[["=1+1", "<b>"]].dropna()
    counts = rng.poisson(np.where(rows["=1+1"] == "<b>", 9, 3))
    model = dmmi.AdditiveRegressor("poisson", order=1, keep=list(rows)).fit(rows, counts)
    tables = model.to_tables()
    assert list(tables) == ["intercept", "features", *model.summary().index]
    factors = [tables[name].loc[list(rows[name]), "factor"].to_numpy() for name in rows]
    assert_exact(tables["intercept"]["factor"].item() * np.prod(factors, axis=0), model.predict(rows))


@pytest.mark.parametrize(
    ("options", "target", "offset"),
    [
        pytest.param({"calibrate": True}, y, None, id="calibrated"),
        pytest.param({"n_indices": 2, "extrapolate": True}, y, None, id="extrapolating"),
        pytest.param({"n_indices": 3}, y, None, id="three indices", marks=pytest.mark.slow),
        pytest.param({}, rng.normal(size=len(y)), None, id="noise"),
        pytest.param({"loss": "poisson"}, rng.poisson(np.exp(y / 2)), "exposure", id="counts"),
        pytest.param({}, y + rng.normal(size=len(y)) > 1, "exposure", id="classes"),
    ],
)
def test_a_monotone_fit_in_onnx(options, target, offset):
    estimator = dmmi.MMIClassifier if target.dtype == bool else dmmi.MMIRegressor
    model = estimator(**{"n_indices": 1, "calibrate": False, "cv": 2} | options)
    rows = X[ORDERED] if offset is None else X[ORDERED].assign(exposure=X["exposure"] / 10)
    case = Case(model.fit(rows, target, offset=offset), X_new)
    assert_exact(in_onnxruntime(model, X_new), case.expected)


@pytest.mark.parametrize(
    ("model", "method", "message"),
    [
        (dmmi.SSAMRegressor("shrunk", alpha=0.01), "to_tables", "shrunk"),
        (dmmi.MMIRegressor(n_indices=1, cv=2, link="isotonic"), "to_onnx", "link="),
        (dmmi.MMIRegressor(n_indices=1, cv=2), "to_tables", "MMIRegressor has no to_tables"),
        (dmmi.NearNetMMIRegressor(n_indices=1, net_size=2), "to_onnx", "NearNetMMIRegressor cannot"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(model, method, message):
    with pytest.raises(NotFittedError):
        getattr(model, method)()
    model.fit(np.column_stack([first, second])[:60], y[:60])
    with pytest.raises(ValueError, match=message):
        getattr(model, method)()


def test_without_the_onnx_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"dmmi\[onnx\]"):
        additive("lasso").model.to_onnx()
