"""Ranges, special values and fixed effects, against generalised linear models and planted truths."""

import warnings
from itertools import combinations, pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.base import clone

import dmmi
from dmmi import AdditiveClassifier, AdditiveRegressor, Bins
from dmmi.additive.search.cuts import best_steps, step_errors

N = 3000
FIXED = {"north": 0.0, "south": 0.1}


@pytest.fixture(scope="module")
def book():
    rng = np.random.default_rng(0)
    score = rng.uniform(300, 800, N)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, N),
            "score": np.where(rng.random(N) < 0.2, rng.choice([-9, 9999], N), score),
            "region": rng.choice(["east", "north", "south", "west"], N),
        }
    )
    of_score = np.select([X.score == -9, X.score == 9999], [-0.6, 0.8], (550 - X.score) / 400)
    of_region = X.region.map({"east": 0.3, "north": 0.0, "south": 0.5, "west": -0.3})
    link = 0.7 * (X.age < 25) + 0.4 * (X.age >= 60) + of_score + of_region
    return X, rng.poisson(np.exp(link))


def test_kept_ranges_a_line_with_special_values_and_fixed_effects_are_a_glm(book):
    X, y = book
    model = AdditiveRegressor(
        "poisson",
        order=1,
        keep=["age", "score"],
        shapes={"age": Bins([25, 60]), "score": "linear"},
        special_values={"score": [-9, 9999]},
        fixed={"region": FIXED},
    ).fit(X, y)
    line = X.score.where(X.score.between(0, 900), 0)
    columns = [
        X.age < 25,
        X.age >= 60,
        X.score == -9,
        X.score == 9999,
        line,
        X.region == "east",
        X.region == "west",
    ]
    design = sm.add_constant(np.column_stack(columns).astype(float))
    offset = 0.1 * (X.region == "south").to_numpy()
    glm = sm.GLM(y, design, sm.families.Poisson(), offset=offset).fit(scale=model.dispersion_)
    np.testing.assert_allclose(model.predict(X), glm.fittedvalues, rtol=1e-3)
    young, east = model.effect("age", 24, reference=25), model.effect("region", "east", reference="north")
    np.testing.assert_allclose([young.se, east.se], glm.bse[[1, 6]], rtol=0.02)
    south = model.effect("region", "south", reference="north")
    assert (float(south.value), float(south.se)) == pytest.approx((0.1, 0))
    parts = model.predict_terms(X)
    np.testing.assert_allclose(parts.mean(), 0, atol=1e-9)
    np.testing.assert_allclose(parts.std(ddof=0), model.term_importances_, rtol=1e-6)
    assert model.held_out_score_ == pytest.approx(
        1 - glm.deviance / sm.GLM(y, design[:, :1], glm.family).fit().deviance, abs=0.01
    )
    assert model.to_tables()["region"]["fixed"].tolist() == [False, True, True, False, False, False]
    assert model.summary().attrs["fixed"] == "region at 'north', 'south'"


@pytest.fixture(scope="module")
def learned(book):
    model = AdditiveRegressor(
        "poisson",
        shapes={"age": Bins(3), "score": Bins(5)},
        special_values={"score": [-9, 9999]},
        monotone={"score": -1},
    )
    with warnings.catch_warnings(action="error"):  # the codes are neither outliers nor reversals
        model.fit(*book).predict(book[0])
    return model


def test_learned_cuts_are_the_planted_ones_or_round(learned):
    assert learned.effect("age")["age"].values.tolist() == [18, 25, 60]
    cuts = learned.effect("score")["score"].values[1:]
    assert 2 <= len(cuts) <= 4
    assert not np.any(cuts % 10)
    assert learned.summary().loc[["age", "score"], "shape"].tolist() == ["ranges", "ranges"]
    assert learned.summary().loc["age", "evidence"] > 50


def test_special_values_are_outside_the_direction(learned):
    assert np.all(np.diff(learned.effect("score")["value"]) <= 0)
    codes = learned.effect("score", at=[-9, 9999], reference=550)
    np.testing.assert_allclose(codes["value"], [-0.6, 0.8], atol=0.25)
    assert float(learned.to_xarray()["effect(score=-9)"]) == float(learned.effect("score", -9)["value"])


def test_cuts_follow_the_effect_given_the_other_features():
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 100, N)
    other = (x > 70) + rng.normal(0, 0.5, N)  # alone, x seems to step at 70
    y = 0.5 * (x >= 30) + 3 * other + rng.normal(0, 0.5, N)
    model = AdditiveRegressor(order=1, shapes={0: Bins(2)}).fit(np.column_stack([x, other]), y)
    assert model.effect(0)["x0"].values[1:].tolist() == [30]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_date_is_cut_at_the_start_of_a_month_on_its_own_clock(zone):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2021-01-01", tz=zone) + pd.to_timedelta(rng.uniform(0, 700, 600), "D")
    y = (when >= pd.Timestamp("2021-07-01", tz=zone)) + rng.normal(0, 0.3, 600)
    model = AdditiveRegressor(shapes={"when": Bins(2)}).fit(pd.DataFrame({"when": when}), y)
    assert model.to_tables()["when"].index[1].left == pd.Timestamp("2021-07-01", tz=zone)


def test_the_steps_are_the_best_of_all():
    rng = np.random.default_rng(0)
    profiles, mass, charges = rng.normal(size=(3, 9)), rng.uniform(0.1, 2, 9), rng.uniform(0, 1, 8)

    def cost(cuts):
        parts = [slice(*ends) for ends in pairwise([0, *(cut + 1 for cut in cuts), 9])]
        errors = [mass[p] @ (f[p] - np.average(f[p], weights=mass[p])) ** 2 for p in parts for f in profiles]
        return sum(errors) / 3 + charges[list(cuts)].sum()

    best = min((cuts for count in range(4) for cuts in combinations(range(8), count)), key=cost)
    found, least = best_steps(step_errors(profiles, mass), 4, charges)
    assert (tuple(found), least) == (best, pytest.approx(cost(best)))


@pytest.mark.parametrize("n_levels", [4, 200])
def test_fixed_effects_hold_in_every_prediction_despite_interactions(n_levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(n_levels, size=1500).astype(str), "x": rng.uniform(-1, 1, 1500)})
    y = X.x * (X.shop.astype(int) % 4) + rng.normal(0, 0.3, 1500)
    with warnings.catch_warnings(action="ignore", category=dmmi.exceptions.LimitWarning):
        model = AdditiveRegressor(keep=[("shop", "x")], fixed={"shop": {"0": 1.0, "1": 1.5}}).fit(X, y)
    np.testing.assert_allclose(model.predict(X.assign(shop="1")) - model.predict(X.assign(shop="0")), 0.5)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.01)
    assert model.effect("shop", "1", reference="0")["se"] == 0


def test_all_ranges_may_be_fixed_beside_an_offset(book):
    X, y = book
    offset = np.log(X.score.clip(300, 800)).to_numpy()
    model = AdditiveRegressor("poisson", shapes={"age": Bins([25])}, fixed={"age": {20: 0.3, 25: 0.0}})
    model.fit(X[["age"]], y, offset=offset)
    shape = np.exp(offset + 0.3 * (X.age < 25))
    np.testing.assert_allclose(model.predict(X[["age"]], offset=offset), shape * y.sum() / shape.sum())


def test_questions_know_special_values_ranges_and_ties(book):
    X, y = book
    model = AdditiveRegressor(
        "poisson",
        shapes={"age": Bins([25, 60])},
        special_values={"score": [-9, 9999]},
        fixed={"region": FIXED},
        extrapolate=True,
    ).fit(X, y)
    X = X[:100]
    is_special = X.score.isin([-9, 9999])
    slopes = model.slope(X, "score", scale="link", average=False)["value"]
    assert np.array_equal(slopes.isnull(), is_special)
    assert float(slopes.mean()) == pytest.approx(-1 / 400, rel=0.25)
    with pytest.raises(ValueError, match="holds ranges"):
        model.slope(X, "age")
    held = model.contrast(X, {"region": "south"}, {"region": "north"}, scale="link")
    assert (float(held.value), float(held.se)) == pytest.approx((0.1, 0))
    south, north = (np.log(model.predict_draws(X.assign(region=name), 200)) for name in ("south", "north"))
    np.testing.assert_allclose(south - north, 0.1)
    lower, upper = np.log(model.predict_band(X.assign(region="south")))
    np.testing.assert_allclose(south.std(axis=1), (upper - lower) / 3.92, rtol=0.25)
    assert np.isnan(model.summary().loc["region", "p_value"])


def test_special_values_drift_only_when_their_share_moves(learned, book):
    X, y = book
    same = learned.validate(X, y).drift.loc["score"]
    assert same[["psi", "shift", "outside"]].tolist() == pytest.approx([0, 0, 0], abs=1e-9)
    moved = learned.validate(X.assign(score=X.score.mask(X.index % 2 == 0, -9)), y).drift.loc["score"]
    assert moved["psi"] > 0.5


def test_a_saved_model_answers_and_fits_as_before(learned, book, tmp_path):
    learned.save(tmp_path / "model")
    loaded = dmmi.load(tmp_path / "model")
    assert np.array_equal(loaded.predict(book[0]), learned.predict(book[0]))
    assert np.array_equal(loaded.predict_band(book[0][:50]), learned.predict_band(book[0][:50]))
    assert clone(loaded).get_params() == learned.get_params()


@pytest.mark.slow
def test_a_cluster_gives_the_same_model(learned, book, client):
    X, y = book
    model = clone(learned).set_params(fixed={"region": FIXED})
    lazy = clone(model).fit(dd.from_pandas(X.assign(y=y), npartitions=3), "y")
    np.testing.assert_allclose(
        lazy.predict(X), model.set_params(scheduler="sync").fit(X, y).predict(X), rtol=1e-6
    )


@pytest.mark.parametrize("cuts", [[35, 25], [1, 1], [], 1, 2.5, [1, np.inf], "12", 101])
def test_bad_cuts_are_refused(cuts):
    with pytest.raises(ValueError, match="cuts"):
        Bins(cuts)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"shapes": {"region": Bins(3)}}, "holds levels"),
        ({"shapes": {"age": Bins(["2020-01-01"])}}, "Bins does not suit 'age'"),
        ({"special_values": {"score": -9}}, "a list"),
        ({"special_values": {"age": range(100)}}, "All values of 'age' are special"),
        ({"special_values": {"score": [np.nan]}}, "always has an effect of its own"),
        ({"special_values": {"age": [99]}, "shapes": {"age": dmmi.Cyclic(12)}}, "both special values"),
        ({"fixed": {"region": {"north": 0, "suoth": 1}}}, "no level 'suoth'. Its levels are 'east'"),
        ({"fixed": {"region": {"north": 0}}}, "two or more"),
        ({"fixed": {"age": {20: 0, 30: 1}}}, "is a curve"),
        ({"fixed": {"age": {20: 0, 30: 1}}, "shapes": {"age": Bins(3)}}, "Give Bins the cuts"),
        ({"fixed": {"age": {20: 0, 21: 1}}, "shapes": {"age": Bins([25])}}, "at most once"),
        (
            {"fixed": {"age": {20: 0, 5: 1}}, "shapes": {"age": "levels"}},
            "level 5 of 'age', which no row has",
        ),
        (
            {"fixed": {"age": {20: 0, 30: 1}}, "shapes": {"age": Bins([25])}, "monotone": {"age": 1}},
            "both fixed",
        ),
        ({"fixed": {"region": FIXED}, "exclude": ["region"]}, "both fixed and exclude"),
    ],
)
@pytest.mark.filterwarnings("ignore::dmmi.exceptions.OutlierWarning")
def test_what_cannot_hold_is_refused(book, parameters, message):
    with pytest.raises(ValueError, match=message):
        AdditiveClassifier(**parameters).fit(book[0][:400], book[1][:400] > 1)
