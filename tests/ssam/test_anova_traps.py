"""The default model on numbers, tables and weights as users have them."""

import sqlite3
import tracemalloc
import warnings
from contextlib import closing

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

from dmmi import SSAMRegressor
from tests.ssam.oracle import problem

X, y = problem(300)
NEW, NEW_Y = problem(500, seed=1)
ALPHAS = (0.05, 0.02, 0.004)


@pytest.fixture(scope="module")
def clean():
    return SSAMRegressor().fit(X, y)


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_offset_changes_nothing(clean, chunked):
    offset = np.array([1e8, 0, 1e8, 0])
    with dask.config.set({"dmmi.chunk-rows": 160}):
        model = SSAMRegressor().fit(da.from_array(X + offset, chunks=80) if chunked else X + offset, y)
    assert model.terms_ == clean.terms_
    np.testing.assert_allclose(model.predict(NEW + offset), clean.predict(NEW), atol=1e-5)


@pytest.mark.parametrize(
    ("small", "large", "y_unit"), [(1e-20, 1e20, 1), (1e-250, 1e250, 1e200), (1, 1, 1e-200)]
)
def test_units_change_nothing(clean, small, large, y_unit):
    units = np.array([small, large, 1, 1])
    model = SSAMRegressor().fit(X * units, y * y_unit)
    assert model.terms_ == clean.terms_
    np.testing.assert_allclose(model.predict(NEW * units) / y_unit, clean.predict(NEW), atol=1e-7)
    np.testing.assert_allclose(model.term_importances_ / y_unit, clean.term_importances_, rtol=1e-6)


def test_the_order_of_the_columns_changes_nothing(clean):
    model = SSAMRegressor().fit(X[:, ::-1], y)
    assert [tuple(3 - feature for feature in term[::-1]) for term in model.terms_] == clean.terms_
    np.testing.assert_allclose(model.predict(NEW[:, ::-1]), clean.predict(NEW), atol=1e-4)


def test_constant_empty_and_nearly_constant_columns(clean):
    extra = np.column_stack([np.full(300, 5.0), np.full(300, np.nan), np.arange(300) == 7])
    model = SSAMRegressor().fit(np.hstack([X, extra]), y)
    assert not {4, 5} & set(model.selected_features_)
    padded = np.hstack([NEW, np.zeros((500, 3))])
    assert model.score(padded, NEW_Y) > clean.score(NEW, NEW_Y) - 0.01


@pytest.mark.parametrize("alpha", ["cv", 0.01, ALPHAS])
def test_every_column_constant_gives_the_mean(alpha):
    model = SSAMRegressor(alpha=alpha).fit(np.ones((300, 3)), y)
    assert model.terms_ == []
    np.testing.assert_allclose(model.predict(NEW[:, :3]), y.mean())
    assert model.predict_terms(NEW[:, :3]).shape == (500, 0)


@pytest.mark.parametrize("shift", [0, 5])
def test_a_copied_column_is_left_out(clean, shift):
    model = SSAMRegressor().fit(np.column_stack([X, X[:, 2] + shift]), y)
    new = np.column_stack([NEW, NEW[:, 2] + shift])
    assert model.dual_gap_ <= 1e-6
    assert (4,) not in model.terms_
    assert np.abs(model.predict_terms(new)).max() < np.ptp(y)
    assert model.score(new, NEW_Y) > clean.score(NEW, NEW_Y) - 0.005


def test_the_same_seed_gives_identical_results(clean):
    np.testing.assert_array_equal(SSAMRegressor().fit(X, y).predict(NEW), clean.predict(NEW))


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
@pytest.mark.slow
def test_tall_data_builds_no_expanded_matrix(basis):
    tall, response = problem(200_000, 10)
    model = SSAMRegressor(basis, alpha=0.05, scheduler="sync")
    model.fit(tall[:300], response[:300])
    tracemalloc.start()
    with dask.config.set({"dmmi.keep-bytes": 5e7}):
        model.fit(da.from_array(tall, chunks=(10_000, 10), name=False), response)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * tall.nbytes
    assert (0, 1) in model.terms_


def test_outside_the_training_range_the_edge_holds(clean):
    far = np.array([[-5, 1e12, -1e300, 1e300], [1e12, 0.1, 5, -5]])
    np.testing.assert_array_equal(clean.predict(far), clean.predict(np.clip(far, X.min(0), X.max(0))))


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("features", [1, 4])
def test_a_few_rows_fit(rows, features):
    model = SSAMRegressor().fit(X[:rows, :features], y[:rows])
    prediction, margin = model.predict(NEW[:, :features]), np.ptp(y[:rows]) + 1e-12
    assert y[:rows].min() - margin <= prediction.min() <= prediction.max() <= y[:rows].max() + margin
    again = SSAMRegressor(alpha=model.stage_alphas_).fit(X[:rows, :features], y[:rows])
    np.testing.assert_allclose(again.predict(NEW[:, :features]), prediction)


def mixed_table(rows=300):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "colour": rng.choice(["red", "green", "grey"], rows)})
    slope, level = frame.colour.map({"red": 1, "green": -1, "grey": 0}), 2.0 * (frame.colour == "red")
    return frame, (level + slope * frame.x).to_numpy(float) + 0.1 * rng.normal(size=rows)


def test_an_unseen_level_adds_zero_to_every_term_with_one_warning():
    frame, response = mixed_table()
    model = SSAMRegressor().fit(frame, response)
    assert {("colour",), ("x", "colour")} <= set(model.terms_)
    with warnings.catch_warnings(record=True, action="always") as caught:
        parts = model.predict_terms(frame[:50].assign(colour="blue"))
    assert len(caught) == 1
    assert (parts[["colour", "x × colour"]] == 0).all(axis=None)


def test_weights_equal_repeated_rows():
    frame, response = mixed_table()
    frame.loc[::9, "x"] = np.nan
    weight = np.random.default_rng(0).integers(1, 4, 300)
    weighted = SSAMRegressor(alpha=ALPHAS, weight_type="counts").fit(frame, response, weight)
    repeated = SSAMRegressor(alpha=ALPHAS).fit(frame.loc[frame.index.repeat(weight)], response.repeat(weight))
    assert weighted.terms_ == repeated.terms_
    np.testing.assert_allclose(weighted.predict(frame), repeated.predict(frame), atol=1e-7)
    assert (
        np.abs(
            weighted.predict(frame) - SSAMRegressor(alpha=ALPHAS).fit(frame, response).predict(frame)
        ).max()
        > 0.01
    )


def test_zero_weights_equal_dropped_rows():
    features, response, weight = X.copy(), y.copy(), np.ones(300)
    features[102], response[102], weight[100:105] = 1e6, 1e6, 0
    weighted = SSAMRegressor(alpha=ALPHAS).fit(features, response, weight)
    dropped = SSAMRegressor(alpha=ALPHAS).fit(X[weight > 0], y[weight > 0])
    np.testing.assert_allclose(weighted.predict(3 * NEW), dropped.predict(3 * NEW), atol=1e-9)


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
def test_weight_type_says_whether_weights_are_evidence(basis):
    def predict(features, response, weight=None, **parameters):
        model = SSAMRegressor(basis, alpha=0.01, tol=1e-10, **parameters)
        return model.fit(features[:, :2], response, weight).predict(NEW[:, :2])

    # Two values of y at each point, so that the repeats could be chance.
    rows, response = X[:20].repeat(2, axis=0), np.round(y[:20]).repeat(2) + np.arange(40) % 2
    weight = np.tile([20, 21], 20)
    once = predict(rows, response, weight / 20)
    repeated = predict(rows.repeat(weight, axis=0), response.repeat(weight))
    assert np.abs(once - repeated).max() > 1e-3
    np.testing.assert_allclose(predict(rows, response, weight, weight_type="relative"), once, atol=1e-6)
    np.testing.assert_allclose(predict(rows, response, weight, weight_type="counts"), repeated, atol=1e-6)


def test_a_coordinate_can_be_a_feature():
    data = pd.DataFrame({"wind": X[:, 0], "tas": 3 * X[:, 1] ** 2}, index=pd.Index(X[:, 1], name="lat"))
    model = SSAMRegressor(alpha=0.01, coords=["lat"]).fit(data.to_xarray(), "tas")
    assert model.terms_[0] == ("lat",)
    assert model.score(data.to_xarray(), "tas") > 0.99


def test_sql_gives_the_clipped_predictions_and_the_papers_basis_refuses():
    frame, response = mixed_table()
    response = np.clip(response, -1, 2)
    model = SSAMRegressor(alpha=0.03, clip=True).fit(frame, response)
    assert (model.predict(frame) == 2).any()
    with closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("fields", database, index=False)
        scored = pd.read_sql(model.to_sql("fields", "sqlite"), database)
    np.testing.assert_allclose(scored.prediction, model.predict(frame), atol=1e-9)
    with pytest.raises(ValueError, match="cannot be exported"):
        SSAMRegressor("shrunk", alpha=0.01).fit(X, y).to_tables()
