"""No form of a fitted model holds the labels of a column that it does not use."""

import io
import json
import pickle
import warnings
import zipfile
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numcodecs import Zstd
from numpy.testing import assert_allclose, assert_array_equal

import dmmi
from dmmi._load import estimator_classes
from dmmi.estimator import _base
from dmmi.exceptions import UnseenValueWarning
from dmmi.intervals._families import Symmetric
from dmmi.intervals._noise import Noise
from dmmi.store import Folder, read_model
from dmmi.terms import Axis, Term, TermSum
from tests.ecosystem.kinds import make
from tests.store.models import load, outputs
from tests.store.write_fixtures import FIXTURES, model_in, rows_in

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.DataWarning")  # of few rows a level

SECRET = b"@secret"
ESTIMATORS = {
    "additive": dmmi.AdditiveRegressor,
    "additive-classes": dmmi.AdditiveClassifier,
    "anova": lambda: make("anova"),
    "mmi": lambda: make("mmi"),
    "mmi-classes": lambda: dmmi.MMIClassifier(cv=2),
    "near-net": lambda: make("near-net", sparsity=1, n_indices=1),
}


def customers(n_rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(n_rows), "email": [f"{seed}.{i}@secret" for i in range(n_rows)]})
    return X, 3 * X["x"] + rng.uniform(-0.3, 0.3, n_rows)


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return b"".join(data if name.endswith(".json") else Zstd().decode(data) for name, data in files.items())


def saved_bytes(model, folder):
    model.save(folder / "model.zip", overwrite=True)
    return unzipped((folder / "model.zip").read_bytes())


def unwarned(method, *arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnseenValueWarning)
        return method(*arguments)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_no_form_of_a_model_holds_an_unused_columns_labels(name, tmp_path):
    (X, y), new = customers(), customers(8, seed=1)[0]
    if name == "near-net":  # which takes only ordered levels
        X["email"] = pd.Categorical(X["email"], ordered=True)
    model = ESTIMATORS[name]().set_params(cache=str(tmp_path / "cache"))
    model.fit(
        X, y > 1.5 if name.endswith("classes") else y, groups=[f"{i % 50}@secret" for i in range(len(X))]
    )
    assert model.selected_features_ == ["x"]
    model.to_html(tmp_path / "page.html")
    forms = [saved_bytes(model, tmp_path), pickle.dumps(model), (tmp_path / "page.html").read_bytes()]
    forms += [pickle.dumps(model.to_xarray())]
    if name != "near-net":
        forms += [model.to_onnx().SerializeToString()]
    if name.startswith(("additive", "anova")):
        forms += [model.to_sql("customers").encode(), pickle.dumps(model.to_tables())]
    entries = [unzipped(path.read_bytes()) for path in (tmp_path / "cache").rglob("*.zip")]
    assert b"email" in forms[0]
    assert entries
    assert not any(SECRET in form for form in forms + entries)
    loaded = dmmi.load(tmp_path / "model.zip")
    assert_array_equal(unwarned(loaded.predict, new), model.predict(new.assign(email=X["email"][:8])))


@pytest.mark.parametrize("seed", [0, 10])
@pytest.mark.parametrize("estimator", [dmmi.MMIRegressor, dmmi.SSAMRegressor])
def test_an_outlier_does_not_bring_an_identifier_into_use(estimator, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(200), "email": [f"{i}@secret" for i in range(200)]})
    model = estimator().fit(X, 3 * X["x"] + 0.3 * rng.standard_t(3, 200))
    assert SECRET not in pickle.dumps(model)


def test_a_grids_labels_are_withheld_too(tmp_path):
    X, y = customers()
    ds = X.assign(y=y).set_index("email").to_xarray()
    model = dmmi.AdditiveRegressor(coords=["email"]).fit(ds, "y")
    assert SECRET not in saved_bytes(model, tmp_path) + pickle.dumps(model)
    assert_array_equal(unwarned(model.predict, ds)["email"], ds["email"])


@pytest.mark.parametrize("as_text", [True, False])
def test_labels_go_with_a_columns_last_term(as_text, tmp_path):
    X, y = customers()
    numbers = np.array([1000.0, 1234.56789, 2000.0])
    labels = np.array(["a@secret", "b@secret", "c@secret"]) if as_text else numbers
    X, y = X.assign(email=labels[np.arange(200) % 3]), y + np.arange(200) % 3
    secret = SECRET if as_text else b"1234.56789"
    model = dmmi.AdditiveRegressor(order=1, shapes={"email": "levels"}).fit(X, y)
    flat, edited = model.with_effect("email", np.zeros(3)), model.without("email")
    assert secret not in saved_bytes(edited, tmp_path)
    assert (SECRET if as_text else numbers[1].tobytes()) not in pickle.dumps(edited)
    assert secret in saved_bytes(model, tmp_path)
    assert_array_equal(flat.effect("email")["email"], labels)
    assert_allclose(edited.predict(X), model.predict(X) - model.predict_terms(X)["email"])


def test_only_the_labels_that_the_intervals_use_stay(monkeypatch, tmp_path):
    X, y = customers()
    with monkeypatch.context() as patch:
        patch.setattr(_base, "withhold_unused", lambda fitted: fitted)
        whole = dmmi.SSAMRegressor(cv=2).fit(X, y)
    label = whole._fitted.schema.features[1].levels[7]
    wider = Term((Axis(1, np.array([7.0]), discrete=True),), np.array([np.log(3), 0.0, 0.0]))
    family = Symmetric(Noise(TermSum(0.0, (wider,)), -9.0, 9.0))
    model = whole._with_model(whole._model, intervals=replace(whole._fitted.intervals, family=family))
    assert saved_bytes(model, tmp_path).count(SECRET) == 1
    for same in model, dmmi.load(tmp_path / "model.zip"):
        lower, upper = unwarned(same.predict_interval, X)
        assert_allclose((upper - lower) / np.min(upper - lower), np.where(X["email"] == label, 3, 1))


@pytest.mark.parametrize("labels", [["a", "b"], [10, 20]])
def test_an_unused_columns_onnx_input_keeps_its_type(labels):
    X, y = customers()
    X["email"] = pd.Categorical(labels * 100)
    model = dmmi.AdditiveRegressor(exclude=["email"]).fit(X, y)
    column = np.array(labels * 100, dtype=object if "a" in labels else float)
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert_allclose(session.run(None, {"x": X["x"].to_numpy(), "email": column})[0], model.predict(X))


@pytest.mark.parametrize(
    ("old", "label"), [("format-1/anova-constant", "../green"), ("format-2/mmi-constant", "mid")]
)
@pytest.mark.filterwarnings("ignore::UserWarning")  # of rows out of range, and of fits with no folds
def test_an_old_model_is_cleaned_by_loading_and_saving_it(old, label, tmp_path):
    folder = FIXTURES / old
    estimator_classes()
    assert any(label in one.levels for one in read_model(Folder(model_in(folder))).fitted.schema.features)
    assert json.dumps(label).encode() not in saved_bytes(load(model_in(folder), folder.name), tmp_path)
    expected = json.loads((folder / "expected.json").read_text())["outputs"]
    assert_allclose(outputs(dmmi.load(tmp_path / "model.zip"), rows_in(folder)), expected, atol=1e-8)
