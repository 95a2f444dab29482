"""Class labels of every type, class weights, weight types and groups."""

import datetime
import enum
from decimal import Decimal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import accuracy_score
from sklearn.utils.class_weight import compute_sample_weight

from dmmi.data import Accepts
from dmmi.exceptions import DataConversionWarning, UnseenValueWarning
from dmmi.store import decode, encode
from tests.data.planted import PlantedClassifier, PlantedRegressor
from tests.data.tables import chunks_of, no_computing, read

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
# The first chunks lack a class, and meet the others out of order.
CODES = np.array([2, 2, 2, 1, 2, 1] + [0, 1, 2] * 8)
NAMES = np.array(["ash", "elm", "oak"])

LABELS = {
    "text": NAMES,
    "objects": NAMES.astype(object),
    "bytes": NAMES.astype("S"),
    "int8": np.array([-1, 2, 10], np.int8),
    "uint64": np.array([0, 2**63 + 1, 2**63 + 2], np.uint64),
    "float32": np.array([0, 1, 2], np.float32),
    "datetimes": np.array(["2019", "2020", "2021"], "datetime64[s]"),
    "timedeltas": np.array([1, 2, 30], "timedelta64[s]"),
    "dates": np.array([datetime.date(2020, month, 1) for month in (1, 2, 11)]),
    "decimals": np.array([Decimal("0.5"), Decimal(2), Decimal(10)]),
    "tuples": pd.Series([("a", 2), ("a", 10), ("b", 0)]).to_numpy(),
}


@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_classes_keep_their_type_and_order_through_storage(labels):
    with chunks_of(3):
        model = PlantedClassifier().fit(X, labels[CODES])
    assert_array_equal(model.rows.y, CODES)
    for classes in (model.classes_, decode(encode(model._fitted.schema)).classes):
        assert_array_equal(classes, labels, strict=True)
        assert type(classes[0]) is type(labels[0])
    assert_array_equal(model.predict(X), labels[model.predict_proba(X).argmax(axis=1)], strict=True)


@pytest.mark.parametrize(
    "y",
    [
        pd.Series(CODES > 0, dtype="boolean"),
        pd.Series(CODES, dtype="Int64"),
        pd.Series(NAMES[CODES], dtype=pd.CategoricalDtype(["oak", "fir", "elm", "ash"], ordered=True)),
        pd.Series(CODES / 2, dtype="category"),
        pl.Series(NAMES[CODES]),
        NAMES[CODES].tolist(),
    ],
)
def test_classes_are_those_of_numpys_unique(y):
    assert_array_equal(PlantedClassifier().fit(X, y).classes_, np.unique(np.asarray(y)))


def test_labels_that_are_code_predict_as_themselves_and_warn_on_saving():
    tree = enum.Enum("Tree", NAMES.tolist())
    model = PlantedClassifier().fit(X, np.array(list(tree))[CODES])
    assert set(model.predict(X)) <= set(tree)
    with pytest.warns(DataConversionWarning, match=r"predict them as 'Tree\.ash'"):
        model._fitted.schema.warn_if_classes_change_type()


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None] * 10, "a missing label, as in row 2"),
        ([0, np.nan, 1] * 10, "a missing label, as in row 1"),
        (["a"] * 30, "only one class, 'a'"),
        (X.a, "is continuous"),
        ([0, 1, np.inf] * 10, "is continuous, with values such as inf"),
        (np.arange(30), "30 distinct values in 30 rows"),
    ],
)
def test_a_y_that_is_no_set_of_classes_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        PlantedClassifier().fit(X, y)


def test_two_classes_have_one_score_and_take_an_offset():
    model = PlantedClassifier().fit(X, CODES > 0, offset=X.b)
    odds = (X.a + 0.5 * X.b).to_numpy()
    assert_allclose(model.decision_function(X, offset=X.b), odds)
    assert_allclose(model.predict_proba(X, offset=X.b), np.column_stack([expit(-odds), expit(odds)]))
    assert_array_equal(model.predict(X, offset=X.b), odds > 0, strict=True)
    assert_allclose(model.predict_log_proba(X, offset=1000 + X.b)[:, 0], -1000 - odds)
    with pytest.raises(ValueError, match="An offset needs two classes"):
        model.fit(X, CODES, offset=X.b)


def test_more_classes_add_an_axis_on_every_kind_of_input():
    model = PlantedClassifier().fit(X, NAMES[CODES])
    terms, proba, labels = model.predict_terms(X.to_numpy()), model.predict_proba(X), model.predict(X)
    assert_allclose(terms.sum(axis=1), model.decision_function(X))
    assert_array_equal(model.predict_terms(X)["b", "elm"], terms[:, 1, 1])
    assert_array_equal(model.predict_terms(pl.from_pandas(X))["b: elm"], terms[:, 1, 1])
    for lazy in (
        dd.from_pandas(X, npartitions=2),
        da.from_array(X.to_numpy(), 7),
        X.to_xarray().chunk(index=7),
    ):
        with no_computing():
            found = model.predict_terms(lazy), model.predict_proba(lazy), model.predict(lazy)
        assert_array_equal(np.asarray(found[0]).reshape(terms.shape), terms)
        assert_allclose(np.asarray(found[1]), proba)
        assert_array_equal(np.asarray(found[2]), labels)
    assert found[0].dims == ("index", "term", "class")
    assert found[1]["class"].values.tolist() == NAMES.tolist()


def test_a_masked_cell_has_no_class():
    grid = xr.Dataset({name: (("t", "x"), X[name].to_numpy().reshape(5, 6)) for name in X})
    grid["y"] = ("t", "x"), CODES.reshape(5, 6)
    assert PlantedClassifier().fit(grid, "y").predict(grid).dtype == CODES.dtype
    grid = grid.where(grid.x > 0)
    model = PlantedClassifier().fit(grid, "y")
    assert_array_equal(model.predict(grid).isnull(), grid.y.isnull())
    assert model.score(grid, "y") == pytest.approx((model.predict(grid) == grid.y).sum() / 25)


def test_the_score_is_accuracy_and_an_unseen_class_is_a_mistake():
    y, weight = NAMES[CODES], rng.random(30)
    model = PlantedClassifier().fit(X, y)
    with chunks_of(4):
        found = model.score(dd.from_pandas(X.assign(y=y), npartitions=3), "y", weight)
    assert found == pytest.approx(accuracy_score(y, model.predict(X), sample_weight=weight))
    with pytest.warns(UnseenValueWarning, match="not among classes_"):
        assert model.score(X, CODES) == 0


@pytest.mark.parametrize("class_weight", ["balanced", {"elm": 3}])
def test_class_weights_are_relative_weights(class_weight):
    y = NAMES[CODES]
    with chunks_of(4):
        model = PlantedClassifier(class_weight=class_weight, weight_type="counts").fit(X, y, np.full(30, 2))
    expected = compute_sample_weight(class_weight, y)
    assert_allclose(model.rows.weight * model.table.declared_copies, 60 * expected / expected.sum())
    assert model.table.features[0].mean == pytest.approx(np.average(X.a, weights=expected))


@pytest.mark.parametrize("weight_type", ["relative", "counts"])
@pytest.mark.parametrize("dropped", NAMES)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_class_of_weight_zero_is_dropped_with_its_rows(is_lazy, dropped, weight_type):
    y = NAMES[CODES]
    kept = y != dropped
    weight = np.arange(1.0, 31.0)
    frame = X.assign(y=y, weight=weight)
    with chunks_of(3):
        model = PlantedClassifier(class_weight={dropped: 0}, weight_type=weight_type)
        model.fit(dd.from_pandas(frame, npartitions=2) if is_lazy else frame, "y", "weight")
    expected = PlantedClassifier(weight_type=weight_type).fit(X[kept], y[kept], weight[kept])
    assert_array_equal(model.classes_, expected.classes_)
    assert_array_equal(model.rows.position, np.flatnonzero(kept))
    for name in ("X", "y", "weight"):
        assert_allclose(getattr(model.rows, name), getattr(expected.rows, name))


@pytest.mark.parametrize(
    "class_weight", ["even", {"elm": -1}, dict.fromkeys(NAMES, 0), {"Elm": 0}, {"Elm": 2}, [1, 2, 3]]
)
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        PlantedClassifier(class_weight=class_weight).fit(X, NAMES[CODES])


@pytest.mark.parametrize(
    ("weight_type", "unit", "total"),
    [("relative", 1e-9, 30), ("relative", 7, 30), ("counts", 100, 6000), ("counts", 1, 60)],
)
def test_the_type_of_weights_sets_their_sum(weight_type, unit, total):
    weight = unit * np.array([1, 2, 3] * 10)
    model = PlantedRegressor(weight_type=weight_type).fit(X, X.a + 1 + X.b, weight)
    assert_allclose(
        [model.table.effective_rows, model.rows.weight.sum()], total / model.table.declared_copies
    )
    assert_allclose(model.rows.weight / model.table.weight_scale, weight)


@pytest.mark.parametrize("n_groups", [7, 50_001])
def test_groups_are_numbered_over_the_whole_table(n_groups):
    codes = rng.permutation(np.arange(2 * n_groups) // 2)
    accepts = Accepts(missing=True, levels=True, ordered=True, who="", groups=True)
    with chunks_of(n_groups // 2):
        rows, _, table = read(np.zeros((len(codes), 1)), None, None, 10 * codes, accepts=accepts, cv=None)
    assert table.groupings == (("groups", n_groups),)
    assert_array_equal(rows.groups, [codes])
