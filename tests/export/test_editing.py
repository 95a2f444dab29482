import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.exceptions import NotFittedError

import dmmi
from dmmi.exceptions import IntervalWarning
from tests.export.engines import ENGINES, assert_exact

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": rng.random(800),
        "dose": rng.random(800),
        "region": rng.choice(["a", "b", "c"], 800),
        "hour": rng.uniform(0, 24, 800),
    }
)
signal = (
    3 * X["age"] + 2 * X["age"] * (1 - 2 * X["dose"]) + (X["region"] == "b") + np.sin(X["hour"] * np.pi / 12)
)
y = signal + 0.1 * rng.normal(size=800)
X.loc[:80, "hour"] = np.nan
PAIR = ("age", "dose")


@cache
def fitted():
    options = {"monotone": {"age": 1}, "shapes": {"hour": dmmi.Cyclic(24)}, "extrapolate": True}
    return dmmi.AdditiveRegressor(keep=[PAIR, "dose"], terms=[PAIR, "region", "hour"], **options).fit(X, y)


def part(model, name):
    return model.predict_terms(X)[name].to_numpy()


def effect(term):
    return fitted().effect(term)["value"]


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("region", ["region"]),
        (PAIR[::-1], ["age × dose"]),
        (["hour", "age × dose"], ["hour", "age × dose"]),
        ([], []),
    ],
)
def test_removing_terms_takes_away_their_parts_and_nothing_else(terms, names):
    model = fitted()
    before, edited = model.predict(X), model.without(terms)
    assert_exact(edited.predict(X), before - sum(part(model, name) for name in names))
    assert edited.intercept_ == model.intercept_
    assert len(edited.terms_) == len(model.terms_) - len(names)
    np.testing.assert_array_equal(model.predict(X), before)
    xr.testing.assert_allclose(edited.effect("age"), model.effect("age"))


def test_a_model_without_any_term_predicts_its_intercept():
    edited = fitted().without(fitted().terms_)
    assert_exact(edited.predict(X), np.full(len(X), fitted().intercept_))
    assert edited.selected_features_ == []


@pytest.mark.parametrize("term", ["age", "region", "hour", PAIR, PAIR[::-1]])
@pytest.mark.parametrize(
    "form", [lambda v: v, lambda v: v.to_numpy(), lambda v: v.to_pandas()[::-1], lambda v: v.T]
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_effect_that_is_given_back_changes_nothing(term, form):
    edited, far = fitted().with_effect(term, form(effect(term))), X.assign(age=5 * X["age"] - 2)
    assert_exact(edited.predict(far), fitted().predict(far))
    assert_exact(edited.term_importances_, fitted().term_importances_)


def test_new_values_are_the_terms_part_and_give_it_a_true_importance():
    edited = fitted().with_effect("region", pd.Series({"c": 9.0, "a": 0.0, "b": -1.0}))
    wanted = X["region"].map({"a": 0, "b": -1, "c": 9}).to_numpy(float)
    assert_exact(edited.predict(X), fitted().predict(X) - part(fitted(), "region") + wanted)
    assert edited.terms_[0] == ("region",)
    assert edited.term_importances_[0] == pytest.approx(wanted.std(), rel=1e-5)
    assert edited.feature_importances_.argmax() == 2


@pytest.mark.parametrize("term", ["dose", PAIR])
def test_the_importance_of_a_reshaped_curve_or_pair_is_near_its_spread_over_the_rows(term):
    edited = fitted().with_effect(term, effect(term) * 0 + np.cos(5 * effect(term)["dose"]))
    found = edited.predict_terms(X).std(ddof=0).to_numpy()
    np.testing.assert_allclose(edited.term_importances_, found, rtol=0.05)


def test_a_gap_keeps_its_effect_unless_it_is_given_one():
    flat, gaps = np.zeros(effect("hour").size), X["hour"].isna()
    assert_exact(part(fitted().with_effect("hour", flat), "hour"), part(fitted(), "hour") * gaps.to_numpy())
    for values in np.r_[flat, 2.0], pd.Series(np.r_[2.0, flat], np.r_[np.nan, effect("hour")["hour"]]):
        assert_exact(part(fitted().with_effect("hour", values), "hour"), 2.0 * gaps.to_numpy())


def test_a_capped_curve_stays_capped_past_its_edge():
    edited = fitted().with_effect("dose", effect("dose").clip(min=0))
    assert edited.effect("dose", at=50)["value"] == 0
    assert edited.effect("dose", at=-50)["value"] == pytest.approx(fitted().effect("dose", at=-50)["value"])


def test_an_edit_is_shown_and_nothing_from_the_fit_misleads(tmp_path):
    fitted().without("hour").with_effect("region", [0, 1, 2]).save(tmp_path / "model")
    edited = dmmi.load(tmp_path / "model")
    assert edited.summary().attrs["edits"] == "removed hour; replaced region"
    assert "edited" in edited.summary().attrs["score"]
    assert edited.summary().loc["region", "shape"] == "edited"
    assert edited.effect("region")["se"].isnull().all()
    assert (edited.effect("age")["se"] > 0).all()
    with pytest.warns(IntervalWarning, match="edited"):
        edited.predict_interval(X)
    with pytest.raises(ValueError, match="edited"):
        edited.predict_band(X)
    edited.to_html(tmp_path / "model.html")
    assert "removed hour" in (tmp_path / "model.html").read_text("utf-8")


@pytest.mark.parametrize("engine", ENGINES)
def test_an_edited_model_exports(engine):
    edited = fitted().without("region").with_effect("age", 2 * effect("age"))
    assert_exact(ENGINES[engine](edited, X), edited.predict(X))


@pytest.mark.parametrize(
    "edit",
    [
        lambda model: model.with_effect("age", -effect("age")),
        lambda model: model.with_effect(PAIR, 3 * effect(PAIR)),
        lambda model: model.without("age"),
    ],
    ids=["reversed", "a pair too strong", "removed from under its pair"],
)
def test_an_edit_that_breaks_a_direction_is_refused(edit):
    with pytest.raises(ValueError, match=r"break monotone.*'age'"):
        edit(fitted())


def test_a_pair_gives_way_to_a_main_effect_that_is_too_weak_for_it():
    edited = fitted().with_effect("age", 0.3 * effect("age"))
    assert_exact(part(edited, "age"), 0.3 * part(fitted(), "age"))
    assert (edited.predict(X.assign(age=X["age"] + 0.01)) - edited.predict(X)).min() > -1e-12


@pytest.mark.parametrize(
    ("term", "values", "message"),
    [
        (("age", "region"), [0], "no term"),
        ("height", [0], "not a feature"),
        ("region", [0, 1], "shape (3,)"),
        ("region", [0, 1, 2, 3], "had gaps"),
        ("region", [[0, 1, 2]], "shape (3,)"),
        ("region", [0, np.nan, 2], "finite"),
        ("region", pd.Series({"a": 0, "b": 1, "z": 2}), "no level 'z'"),
        (PAIR, xr.DataArray([[0]], dims=["age", "height"]), "dimensions"),
    ],
)
def test_bad_values_are_refused(term, values, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        fitted().with_effect(term, values)


def test_a_cycle_must_close():
    with pytest.raises(ValueError, match="cyclic"):
        fitted().with_effect("hour", np.arange(effect("hour").size))


def test_an_unfitted_model_has_nothing_to_edit():
    with pytest.raises(NotFittedError):
        dmmi.AdditiveRegressor().without("age")


def test_with_three_classes_each_gets_its_own_values():
    model = dmmi.AdditiveClassifier(order=1).fit(X, pd.qcut(y + rng.normal(size=800), 3, ["p", "q", "r"]))
    values = xr.DataArray(np.arange(9.0).reshape(3, 3), {"class": ["r", "q", "p"], "region": ["a", "b", "c"]})
    change = model.with_effect("region", values).decision_function(X) - model.without(
        "region"
    ).decision_function(X)
    assert_exact(
        change, values.sel({"class": model.classes_, "region": X["region"].to_numpy(str)}).T.to_numpy()
    )


def test_with_groups_values_are_on_the_scale_of_effect():
    groups = np.arange(800) // 20
    labels = y - y.mean() + 3 * rng.normal(size=40)[groups] + rng.logistic(size=800) > 0
    model = dmmi.AdditiveClassifier(terms=["region"], keep=["region"]).fit(X, labels, groups=groups)
    edited = model.with_effect("region", [0.0, 1.0, 2.0])
    assert_exact(edited.effect("region")["value"].to_numpy(), np.arange(3.0))
    assert part(edited, "region").max() < 1.9


@cache
def with_lines():
    options = {"shapes": {"age": "linear"}, "keep": [("age", "region"), "smoker"], "order": 1}
    return dmmi.AdditiveRegressor(**options).fit(X.assign(smoker=np.arange(800) % 2), y)


@pytest.mark.parametrize("term", ["age", ("region", "age")])
@pytest.mark.parametrize(
    "edit",
    [
        lambda line: line.clip(max=line.max() / 2),
        lambda line: line.clip(line.min() / 3, line.max() / 2).to_numpy(),
        lambda line: line.where(line["age"] < 0.5, 0),
        lambda line: line.clip(line.min() / 2, line.max() / 2),  # at the ends, the same as line / 2
    ],
)
def test_an_edit_that_would_bend_a_line_is_refused(term, edit):
    with pytest.raises(ValueError, match=r"straight line in 'age'.*clip that column"):
        with_lines().with_effect(term, edit(with_lines().effect(term)["value"]))


@pytest.mark.parametrize(
    ("term", "edit"),
    [
        ("age", lambda values: values / 2),
        ("age", lambda values: values + 1),
        ("age", lambda values: 0 * values),
        ("smoker", lambda values: values.clip(None, 0)),
    ],
)
def test_a_line_can_be_scaled_or_shifted_and_two_values_capped(term, edit):
    model = with_lines()
    edited = model.with_effect(term, edit(model.effect(term)["value"]))
    rows = X.assign(smoker=np.arange(800) % 2)
    expected = edit(model.predict_terms(rows)[term].to_numpy())
    np.testing.assert_allclose(edited.predict_terms(rows)[term], expected, atol=1e-12)


@pytest.mark.parametrize(
    "column",
    [
        np.arange(800.0) % 11,
        pd.Timestamp("2020") + pd.to_timedelta(np.arange(800) % 11, "D"),
    ],
    ids=["number", "date"],
)
def test_a_line_takes_its_points_or_its_ends_with_or_without_a_gap(column):
    rows = pd.DataFrame({"dose": column}).mask(pd.DataFrame({"dose": np.arange(800) >= 792}))
    model = dmmi.AdditiveRegressor(shapes={"dose": "linear"}, keep=["dose"]).fit(rows, y)
    effect = model.effect("dose")["value"]
    line = effect.copy(data=np.linspace(-1, 1, effect.size))
    probe = rows.iloc[[0, 2, 10, 799]]
    at_gap = model.predict_terms(probe)["dose"].iloc[-1]
    for values, gap in [
        (line, at_gap),
        (line[::-1], at_gap),
        (line[[-1, 0]], at_gap),
        ([-1, 1], at_gap),
        ([-1, 1, 7], 7),
        ([*line.to_numpy(), 7], 7),
    ]:
        found = model.with_effect("dose", values).predict_terms(probe)["dose"]
        np.testing.assert_allclose(found, [-1, -0.6, 1, gap], atol=1e-12)
    with pytest.raises(ValueError, match="would bend"):
        model.with_effect("dose", line.clip(-0.2, 0.2))
