"""`effect`, the summary and the grids of a model with a posterior."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import norm

from dmmi.additive.model.fitted import Edit, TermNotes
from dmmi.losses import Logistic, Poisson, Softmax, Tweedie
from dmmi.report._effect_view import direction_of
from dmmi.terms import Axis, Cycle
from tests.report.planted import AGE, CITY, DOSE, patients, tabulated, with_bands

X = patients()
COUNTS = pd.Series(np.arange(len(X)) % 3, name="visits")
TERMS = [
    tabulated([AGE], lambda age: (age - 50) / 20),
    tabulated([CITY], lambda city: city - 1),
    tabulated([DOSE], lambda dose: -((dose - 2) ** 2)),
    tabulated([AGE, CITY], lambda age, city: (age - 50) * city / 100),
]


@pytest.fixture(scope="module")
def model():
    return with_bands(X, COUNTS, TERMS, Poisson(), intercept=-1.5, monotone=np.array([1, 0, 0]))


def test_an_effect_lies_on_its_knots_within_its_band(model):
    effect = model.effect("age", coverage=0.8)
    assert effect["age"].values.tolist() == [20, 35, 50, 80]
    assert_allclose(effect["value"], [-1.5, -0.75, 0, 1.5])
    assert_allclose(effect["se"], [0.3, 0.45, 0.6, 0.9])
    assert_allclose([effect["lower"], effect["upper"]], norm.interval(0.8, effect["value"], effect["se"]))
    assert effect.attrs == {"term": "age", "scale": "log rate of visits", "coverage": 0.8}


def test_an_effect_at_given_values_is_the_terms_part_of_the_prediction(model):
    parts = model._model.predict_terms(np.column_stack([X["age"], X["dose"], np.zeros(len(X))]))
    assert_allclose(model.effect("dose", at=X["dose"])["value"], parts[:, 2])
    assert model.effect("dose", at=[None, 2])["value"].values.tolist() == [-0.5, 0]
    assert model.effect("city", at=["Zug", None])["city"].values.tolist() == ["Zug", "missing"]
    assert float(model.effect("age", at=60)["value"]) == pytest.approx(0.5)


def test_a_reference_gives_differences(model):
    effect = model.effect("city", reference="Bern")
    assert effect["value"].to_series().to_dict() == {"Basel": -1, "Bern": 0, "Zug": 1}
    assert_allclose(effect["se"], [0.01, 0, 0.01])
    assert effect.reference == "city = Bern"


def test_a_pair_has_its_dimensions_in_the_order_asked_for(model):
    effect = model.effect(("city", "age"), at={"age": [30, 70]}, reference={"city": "Zug"})
    assert effect["value"].dims == ("city", "age")
    assert_allclose(effect["value"], np.outer([-2, -1, 0], [-0.2, 0.2]))
    one = model.effect("age × city", at=(70, "Bern"), reference=(40, "Zug"))
    assert_allclose(one["value"], 0.2 + 0.2)


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        (("age", "dose"), {}, r"no term.*keep=\[\('age', 'dose'\)\]"),
        ("agee", {}, "'agee', which is not a feature of X. Did you mean 'age'"),
        ("city", {"reference": "Sion"}, "no level 'Sion'"),
        ("age", {"reference": [1, 2]}, "one value of 'age'"),
        ("age", {"at": {"dose": 1}}, "at names 'dose'"),
        ("age × city", {"at": [1, 2, 3]}, "a dict by feature"),
        ("age", {"coverage": 95}, "coverage must be"),
    ],
)
def test_bad_arguments_are_named(model, term, options, message):
    with pytest.raises(ValueError, match=message):
        model.effect(term, **options)


def test_editing_an_effect_leaves_the_model_alone(model):
    model.effect("age")["value"][0] = 9
    assert model.effect("age")["value"][0] == -1.5


def test_a_feature_may_share_a_variables_name():
    effect = with_bands(X.rename(columns={"age": "value"}), COUNTS, TERMS).effect("value")
    assert (effect["value"].dims, effect["value_"].long_name) == (("value_",), "value")


def test_a_number_taken_as_levels_has_no_values_between_them():
    term = tabulated([Axis(0, np.array([-1.0, 10, 123456]), discrete=True)], np.sign)
    model = with_bands(pd.DataFrame({"code": [-1, 10, 123456] * 200}), COUNTS, [term])
    labels = [label.get_text() for label in model.plot("term").get_yticklabels()]
    assert labels == ["-1 (33%)", "10 (33%)", "123456 (33%)"]
    with pytest.raises(ValueError, match="no level 5"):
        model.effect("code", at=5)


def test_three_classes_add_a_dimension():
    terms = [[tabulated([AGE], lambda age, k=k: k * age)] for k in (-1, 0, 1)]
    model = with_bands(X, COUNTS.map({0: "a", 1: "b", 2: "c"}), terms, Softmax(3))
    assert model.effect("age")["value"].sel(age=35).to_series().to_dict() == {"a": -35, "b": 0, "c": 35}
    grids = model.to_xarray()
    assert (grids["effect(age)"].dims, grids["intercept"].dims) == (("age", "class"), ("class",))
    assert_allclose(grids["effect(age)"].sel({"class": "c"}), grids["age"])


@pytest.mark.parametrize(("days", "start"), [(1, 0), (7, 4), (365, 0)])
def test_a_cyclic_date_has_its_knots_on_its_own_clock(days, start):
    when = pd.DataFrame({"when": pd.date_range("2019-06-01", periods=600, freq="29h", tz="Europe/Zurich")})
    changes = pd.to_datetime(["2020-03-29 01:00", "2020-10-25 01:00"]).as_unit("s").astype(int)
    clock = np.array(changes, dtype=float), np.array([3600.0, 7200, 3600])
    cycle = Cycle(start * 86400.0, days * 86400.0, days == 365, *clock)
    axis = Axis(0, cycle.start + cycle.period * np.array([0, 0.1, 0.5, 0.7, 1]), cycle=cycle)
    model = with_bands(when, COUNTS, [tabulated([axis], lambda _: np.array([1.0, 4, 2, 3, 1, 0]))])
    effect = model.effect("when")
    assert_allclose(effect["value"], [1, 4, 2, 3, 1], atol=1e-9)
    assert_allclose(model.effect("when", at=effect["when"].values)["value"], effect["value"], atol=1e-6)
    first, last = pd.DatetimeIndex(effect["when"].values[[0, -1]])
    assert first == first.normalize()
    assert (last - first).days == {365: 366}.get(days, days)
    ax = model.plot("term")
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], [0, 1])
    assert ax.get_xticklabels()[1].get_text() == {1: "3:00", 7: "Tue", 365: "Feb"}[days]


def test_grids_are_exact_for_a_skewed_feature_with_a_step():
    income = np.exp(2 * np.random.default_rng(0).normal(size=600))
    knots = np.union1d(np.quantile(income, np.linspace(0, 1, 30)), [0.5, 0.5001])
    term = tabulated([Axis(0, knots)], lambda x: np.log(x) + (x > 0.5))
    model = with_bands(pd.DataFrame({"income": income}), COUNTS, [term])
    read = model.to_xarray()["effect(income)"].interp(income=xr.DataArray(income))
    assert_allclose(read, term.at(income[:, None]), atol=1e-10)
    assert set(knots) <= set(model.plot("term").lines[0].get_xdata())


def test_the_summary_answers_a_reviewer(model):
    summary = model.summary()
    assert summary.columns.tolist() == [
        "features",
        "importance",
        "shape",
        "direction",
        "dof",
        "evidence",
        "p_value",
        "minor",
    ]
    assert summary["direction"].tolist() == ["increasing", "", "up, then down", ""]
    assert repr(model).splitlines()[1:8] == [
        "  log rate of visits ~ -1.5 + 4 terms on 3 of 3 features",
        "  Rows: 600",
        "  Loss: poisson, with a log link",
        "  Score: deviance 0.25 out of sample (leave-one-out); 75.0% explained",
        "  Monotone: age increasing",
        "  term        importance   shape      direction  dof  evidence",
        "  age                  1  smooth     increasing  2.5      31.3",
    ]


def test_a_direction_is_that_of_the_rows_and_not_of_an_outlier():
    table = pd.DataFrame({"x": np.append(np.linspace(0, 1, 599), 500)})
    term = tabulated([Axis(0, np.array([0.0, 1, 500]))], lambda _: np.array([1.0, 0, 50, 0]))
    assert with_bands(table, COUNTS, [term]).summary()["direction"].item() == "decreasing"


def test_edits_are_shown():
    edits, notes = (Edit("removed", (0, 2)), Edit("replaced", (0,))), (TermNotes("edited", np.nan, np.nan),)
    model = with_bands(X, COUNTS, TERMS[:1], Tweedie(1.3), edits=edits, notes=notes, score=None)
    assert model.summary().attrs["edits"] == "removed age × city; replaced age"
    for text in repr(model), model._repr_html_():
        assert "Edits: removed age × city; replaced age" in text
        assert "Score: none, since the model was edited" in text
        assert "tweedie, with a log link (power 1.3)" in text
        assert "nan" not in text


def test_a_model_without_terms_gives_its_constant_on_ys_scale():
    model = with_bands(X, COUNTS > 0, [], Logistic(), intercept=np.log(3))
    assert "probability of visits = True ~ 0.75, a constant" in repr(model)
    assert model.summary().shape == (0, 8)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0, 1, 0.99, 2], "increasing"),
        ([3, 2, 2, 0], "decreasing"),
        ([0, 2, 1.5], "up, then down"),
        ([2, 0, 1], "down, then up"),
        ([0, 2, 1, 3], "mixed"),
        ([1, 1], "flat"),
    ],
)
def test_directions_in_words(values, words):
    assert direction_of(np.array(values, dtype=float)) == words
