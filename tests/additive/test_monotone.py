"""`monotone` on whole fits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from dmmi import AdditiveRegressor
from dmmi.additive.joint import mode as _joint
from dmmi.additive.monotone import mode as _constraints
from dmmi.exceptions import ConstraintWarning, ConvergenceWarning
from tests.additive.tables import ONE_OUTPUT, draw, error, link, make, slow_except

pytestmark = [
    pytest.mark.filterwarnings(f"ignore::dmmi.exceptions.{name}Warning")
    for name in ("Constraint", "Extrapolation", "UnseenValue")
]

GRADES = pd.CategoricalDtype(["low", "mid", "high", "top"], ordered=True)
DIRECTIONS = {"up": 1, "down": -1, "flag": 1, "grade": 1}


def rows(rng, n_rows, colours=("red", "green")):
    X = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 3)), columns=["up", "down", "free"])
    X["flag"], X["colour"] = rng.random(n_rows) < 0.5, rng.choice(colours, n_rows)
    X["grade"] = pd.Categorical.from_codes(rng.integers(4, size=n_rows), dtype=GRADES)
    return X


def unruly_table(target, seed, n_rows=500):
    """Every direction is broken somewhere: by a main effect, a pair or a triple."""
    rng = np.random.default_rng(seed)
    X = rows(rng, n_rows)
    up, down, free, is_red = X["up"], X["down"], X["free"], X["colour"] == "red"
    eta = up + 0.6 * np.sin(6 * up) - down + 1.5 * up * free + 1.5 * down * is_red + X["flag"] * (0.5 + free)
    eta += np.array([0, 0.8, 0.4, 1])[X["grade"].cat.codes] + 1.5 * up * down * free
    for name in ("up", "free"):
        X[name] = X[name].mask(rng.random(n_rows) < 0.05)
    return X, draw(target, eta.to_numpy() - 0.5, rng)


def assert_no_move_lowers(model, seed, n_rows=2000):
    """In one feature or in all, by any distance, with gaps and unseen levels elsewhere in the row."""
    rng = np.random.default_rng(seed)
    before = rows(rng, n_rows, ("red", "green", "unseen", None))
    for name in ("up", "down", "free"):
        before[name] *= rng.choice([1, 1, 1, 3, 1e4, np.nan], n_rows)
    before["grade"] = before["grade"].mask(rng.random(n_rows) < 0.1)
    step, codes = 10 ** rng.uniform(-4, 1, n_rows), before["grade"].cat.codes.to_numpy()
    moves = {
        "up": before["up"] + step,
        "down": before["down"] - step,
        "flag": True,
        "grade": pd.Categorical.from_codes(np.where(codes < 0, -1, np.minimum(codes + 1, 3)), dtype=GRADES),
    }
    start = link(model, before)
    for move in [*({name: moves[name]} for name in moves), moves]:
        rise = link(model, before.assign(**move)) - start
        assert np.all(rise >= -1e-12 * (1 + np.abs(start)))
    assert rise.mean() > 0.1


@slow_except("seed", range(4), 0)
@slow_except("target", ONE_OUTPUT, "squared_error", "poisson", "two_classes")
def test_no_move_in_a_direction_lowers_a_prediction(target, seed):
    n_rows = 1000 if target == "two_classes" else 500  # a class says too little to show a pair in 500
    model = make(target, monotone=DIRECTIONS).fit(*unruly_table(target, seed, n_rows))
    assert any(len(term) > 1 and not DIRECTIONS.keys().isdisjoint(term) for term in model.terms_)
    assert_no_move_lowers(model, seed)


def test_a_free_fit_does_break_the_directions():
    with pytest.raises(AssertionError):
        assert_no_move_lowers(AdditiveRegressor().fit(*unruly_table("squared_error", 0)), 0)


@pytest.mark.parametrize(
    "parameters",
    [
        {"order": 3},
        {"extrapolate": True},
        {"shapes": {("up", "free"): "surface", "down": "linear"}},
        {"keep": ["grade", ("flag", "down")], "exclude": ["up"]},
        {"max_terms": 3},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_directions_hold_with_other_settings(parameters):
    model = AdditiveRegressor(monotone=DIRECTIONS, **parameters).fit(*unruly_table("squared_error", 0))
    assert_no_move_lowers(model, 0)


@slow_except("target", ["poisson", "two_classes"], "two_classes")
def test_directions_hold_with_groups(target):
    X, y = unruly_table(target, 0)
    assert_no_move_lowers(make(target, monotone=DIRECTIONS).fit(X, y, groups=np.arange(len(y)) // 10), 0)


@pytest.mark.parametrize("target", ["squared_error", "two_classes"])
def test_a_fit_that_is_stopped_early_warns_and_is_monotone(target, monkeypatch):
    def stopped_at_once(precision, mode, *program):
        return mode, False

    monkeypatch.setattr(_constraints, "constrained_mode", stopped_at_once)
    monkeypatch.setattr(_joint, "_NEWTON_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        model = make(target, monotone=DIRECTIONS).fit(*unruly_table(target, 0))
    assert_no_move_lowers(model, 0)


@pytest.mark.parametrize("target", ["squared_error", "poisson", "two_classes"])
def test_the_constrained_fit_is_cvxpys(target):
    """Kept levels are not shrunk, so the fit is the likeliest one whose levels rise."""
    cp = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(0)
    grade, x = rng.integers(8, size=600), rng.normal(size=600)
    y = draw(target, np.array([0, 0.6, 0.1, 0.5, 1.4, 0.7, 0.8, 1.5])[grade] + 0.5 * x - 0.5, rng)
    X = pd.DataFrame({"grade": pd.Categorical(grade, ordered=True), "x": x + 0.2 * grade})
    parameters = {"order": 1, "keep": ["grade", "x"], "shapes": {"x": "linear"}, "monotone": {"grade": 1}}
    levels, slope = cp.Variable(8), cp.Variable()
    eta = levels[grade] + slope * X["x"].to_numpy()
    cumulant = {"squared_error": cp.square(eta) / 2, "poisson": cp.exp(eta), "two_classes": cp.logistic(eta)}
    problem = cp.Problem(cp.Minimize((cp.sum(cumulant[target]) - y @ eta) / 600), [cp.diff(levels) >= 0])
    problem.solve(solver="CLARABEL")
    assert np.diff(levels.value).min() < 1e-5
    assert_allclose(link(make(target, **parameters).fit(X, y), X), eta.value, atol=2e-3)


def test_a_true_direction_keeps_its_interaction_and_costs_no_accuracy():
    errors = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.random((2400, 2))
        truth = np.maximum(X[:, 0] - 0.4, 0) * (3 + 2.5 * np.sin(6 * X[:, 1]))
        y = truth[:400] + 0.3 * rng.normal(size=400)
        models = [AdditiveRegressor(monotone=given).fit(X[:400], y) for given in (None, {0: 1})]
        assert (0, 1) in models[1].terms_
        errors.append([error(model.predict(X[400:]), truth[400:]) for model in models])
    free, rising = np.mean(errors, axis=0)
    assert rising < 1.1 * free


def test_a_true_direction_leaves_the_evidence_as_it_was():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    y = 2 * X[:, 0] + np.sin(5 * X[:, 1]) + 0.3 * rng.normal(size=300)
    free, rising = (AdditiveRegressor(monotone=given).fit(X, y).summary() for given in (None, {0: 1}))
    assert_allclose(rising["evidence"], free["evidence"], rtol=0.02)


def test_an_opposed_direction_is_kept_with_a_warning():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((300, 2)), columns=["price", "size"])
    y = X["size"] - X["price"] + 0.1 * rng.normal(size=300)
    with pytest.warns(ConstraintWarning, match="'price'") as caught:
        model = AdditiveRegressor(monotone={"price": 1, "size": 1}).fit(X, y)
    assert not any("size" in str(warning.message) for warning in caught)
    assert_allclose(model.predict(X.assign(price=0.9)), model.predict(X.assign(price=0.1)), atol=1e-3)


def test_gaps_with_a_high_y_do_not_bend_the_curve():
    rng = np.random.default_rng(0)
    x, is_gap = rng.random(500), rng.random(500) < 0.3
    X, y = np.where(is_gap, np.nan, x)[:, None], np.where(is_gap, 3, x) + 0.2 * rng.normal(size=500)
    model = AdditiveRegressor(monotone={0: 1}).fit(X, y)
    assert_allclose(model.predict([[0.1], [0.9], [np.nan]]), [0.1, 0.9, 3], atol=0.07)
    assert abs(np.mean(y - model.predict(X))) < 1e-6
