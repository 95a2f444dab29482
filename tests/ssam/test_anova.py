"""The default model: its lasso against a dense solve, its stages, and what it finds."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from dmmi import SSAMRegressor
from dmmi.datasets import make_additive
from dmmi.ssam._anova.fold import StageFit
from dmmi.ssam._anova.stages import STAGES
from dmmi.ssam._lasso.path import solve
from tests.ssam.oracle import dense_lasso, problem
from tests.ssam.traced import Traced, trace_of


def messy(rows=60):
    X, y = problem(rows, 3)
    frame = pd.DataFrame(
        {"a": X[:, 0], "b": np.array(list("uvw"))[(X[:, 1] * 1.5 + 1.5).astype(int)], "c": X[:, 2]}
    )
    frame.loc[::7, "c"] = np.nan
    return frame, y


def atoms_on_rows(fold, lasso_axis, frame):
    """By NumPy's interpolation between the knots, straight from the table."""
    axis, column = lasso_axis.axis, frame.iloc[:, lasso_axis.axis.feature]
    x = column.to_numpy() if column.dtype == float else pd.Categorical(column).codes.astype(float)
    return np.column_stack(
        [
            np.where(np.isnan(x), atom[axis.missing], np.interp(x, axis.knots, atom[: axis.missing]))
            for atom in fold.atoms(lasso_axis).values
        ]
    )


@pytest.mark.parametrize("alpha", [(0.02,), 0.03, (0.05, 0.03, 0.004)])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_stage_solves_the_lasso_over_its_columns(alpha, intercept):
    frame, y = messy()
    weight = np.random.default_rng(0).uniform(1, 3, len(y))
    model = Traced(alpha=alpha, fit_intercept=intercept, tol=1e-9, scheduler="sync").fit(frame, y, weight)
    columns, plan, fold = [], model.trace.solved[-1].plan, model.fold(None)
    for term, penalty in zip(plan.terms, plan.penalty, strict=True):
        products = np.ones((len(y), 1))
        for axis in fold.knots.axes(term):
            atoms = atoms_on_rows(fold, axis, frame)
            np.testing.assert_allclose(weight @ atoms, 0, atol=1e-9)
            products = (products[:, :, None] * atoms[:, None, :]).reshape(len(y), -1)
        columns.append(products / penalty)
    K = np.hstack(columns)
    r = y - model.predict(frame)
    assert np.abs(K.T @ (weight * r)).max() / weight.sum() == pytest.approx(model.alpha_, rel=1e-7)
    distinct = K[:, np.unique(np.abs(K).round(9), axis=1, return_index=True)[1]]
    assert model.objective_ == pytest.approx(
        dense_lasso(distinct, y, model.alpha_, intercept, weight)[0], rel=1e-6
    )


def test_a_folds_atoms_are_centred_on_its_training_rows():
    frame, y = messy()
    fold = Traced(order=1, cv=[(np.arange(40), np.arange(40, 60))]).fit(frame, y).fold(0)
    for axis in fold.knots.main:
        atoms = atoms_on_rows(fold, axis, frame)
        np.testing.assert_allclose(atoms[:40].mean(axis=0), 0, atol=1e-9)


def test_the_last_stage_reweights_each_term_by_its_importance():
    frame, y = messy(200)
    before = SSAMRegressor(alpha=(0.05, 0.02), scheduler="sync").fit(frame, y)
    plan = trace_of(frame, y, alpha=(0.05, 0.02, 0.004)).solved[-1].plan
    terms = [tuple(frame.columns[list(term)]) for term in plan.terms]
    noise = np.sqrt(2 * before.objective_ / 200)
    expected = {
        term: 1.5 ** (len(term) - 1) * (1 + (1.5 * noise / size) ** 2) / np.sqrt(size / y.std())
        for term, size in zip(before.terms_, before.term_importances_, strict=True)
    }
    assert dict(zip(terms, plan.penalty, strict=True)) == pytest.approx(expected, rel=1e-4)


def test_both_solvers_agree():
    frame, y = messy()
    exact = SSAMRegressor(alpha=0.1).fit(frame, y)
    apg = SSAMRegressor(alpha=0.1, solver="apg", tol=1e-5, max_iter=20_000).fit(frame, y)
    assert apg.objective_ == pytest.approx(exact.objective_, rel=1e-5)


def test_function_g_has_exactly_its_six_terms():
    data = make_additive("g", 5000, shuffle=True)
    model = SSAMRegressor().fit(data.X, data.y)
    assert set(model.terms_) == {*data.pairs, *((feature,) for feature in data.features)}
    assert np.mean((model.predict(data.X) - data.signal) ** 2) < 0.003
    assert model.selected_features_ == list(data.features)


def test_terms_add_up_and_importances_are_their_spreads():
    frame, y = messy(300)
    model = SSAMRegressor().fit(frame, y)
    parts = model.predict_terms(frame)
    np.testing.assert_allclose(parts.sum(axis=1) + model.intercept_, model.predict(frame), atol=1e-12)
    np.testing.assert_allclose(model.term_importances_, parts.std(ddof=0), rtol=1e-9)
    assert list(model.term_importances_) == sorted(model.term_importances_, reverse=True)
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert 0 < len(model.support_) < 300


def test_a_pair_holds_no_main_effect():
    X, y = problem(60, 3)
    model = SSAMRegressor(alpha=0.02).fit(X, y + 3 * X[:, 0])
    crossed = np.array([[a, b, 0] for a, b in itertools.product(X[:, 0], X[:, 1])])
    surface = model.predict_terms(crossed)[:, model.terms_.index((0, 1))].reshape(60, 60)
    assert surface.std() > 0.3
    np.testing.assert_allclose([surface.mean(axis=0), surface.mean(axis=1)], 0, atol=1e-12)


def test_centres_are_rows_where_the_function_changes():
    x = np.linspace(0, 1, 200)[:, None]
    model = SSAMRegressor(alpha=0.05).fit(x, x[:, 0] > 0.3)
    assert np.abs(x[model.support_] - 0.3).min() < 0.03


@pytest.mark.parametrize("order", [1, 2])
def test_stage_alphas_fit_the_same_model_again(order):
    frame, y = messy(200)
    model = SSAMRegressor(order=order).fit(frame, y)
    again = SSAMRegressor(order=order, alpha=model.stage_alphas_).fit(frame, y)
    assert again.terms_ == model.terms_
    assert max(map(len, model.terms_)) == order
    np.testing.assert_allclose(again.predict(frame), model.predict(frame), atol=1e-10)
    assert set(model.cv_results_["stage"]) == set(range(1, order + 2))
    assert len(again.cv_results_["alpha"]) == 0


@pytest.mark.parametrize("terms", [[("a", "b")], ["c", ("b", "a")], [("c",)]])
def test_only_the_given_terms_are_used(terms):
    frame, y = messy(200)
    allowed = {tuple(sorted(term)) for term in terms}
    assert set(SSAMRegressor(terms=terms).fit(frame, y).terms_) == allowed


def test_a_fold_learns_nothing_from_its_held_out_rows():
    """With the same alphas, it screens, reweights and fits alike whatever y is on those rows."""
    X, y = problem(150, 14)
    train, test = next(KFold(3).split(X))
    shuffled = y.copy()
    shuffled[test] = y[test][::-1]
    folds = [Traced(cv=[(train, test)]).fit(X, response).fold(0) for response in (y, shuffled)]
    fits = [None, None]
    for stage in STAGES.values():
        plans = [stage(fold, before) for fold, before in zip(folds, fits, strict=True)]
        one, other = fits = [
            StageFit(plan, solve(fold.problem(plan), fold.settings, 0.05))
            for fold, plan in zip(folds, plans, strict=True)
        ]
        assert one.plan.terms == other.plan.terms
        np.testing.assert_allclose(one.plan.penalty, other.plan.penalty)
        np.testing.assert_allclose(one.solution.coef, other.solution.coef)
        assert one.solution.held_out_mse < other.solution.held_out_mse


def test_each_fold_reweights_the_terms_that_it_kept_itself():
    _, pairs, reweighted = trace_of(*problem(150, 6), cv=3).validated
    kept = [{fit.plan.terms[block] for block in fit.solution.columns.block} for fit in pairs.best_fits()]
    assert [set(plan.terms) for plan in reweighted.plans] == kept
    assert kept[0] != kept[1]


def test_pure_noise_gives_no_terms():
    counts = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        counts.append(len(SSAMRegressor().fit(rng.normal(size=(200, 5)), rng.normal(size=200)).terms_))
    assert counts.count(0) >= 9


def test_repeating_the_splits_adds_no_evidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 1))
    y, splits = 0.7 * X[:, 0] + rng.normal(size=60), list(KFold(3).split(X))
    once, often = (SSAMRegressor(order=1, cv=splits * times).fit(X, y) for times in (1, 6))
    errors = once.cv_results_["mean_test_mse"]
    assert errors.min() < 0.93 * errors[0]
    assert often.terms_ == once.terms_ == []


def test_a_pure_interaction_is_found_among_many_features():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 150))
    model = SSAMRegressor(cv=3).fit(X, X[:, 140] * X[:, 149] + 0.3 * rng.normal(size=400))
    assert model.terms_[0] == (140, 149)


def test_an_identifier_is_ignored_but_many_real_levels_are_learned():
    rng = np.random.default_rng(0)
    shop, effect = rng.integers(0, 150, 3000), rng.normal(size=150)
    frame = pd.DataFrame({"id": [f"row {i}" for i in range(3000)], "shop": shop.astype(str)})
    model = SSAMRegressor().fit(frame, effect[shop] + 0.5 * rng.normal(size=3000))
    assert model.terms_ == [("shop",)]
    assert np.mean((model.predict(frame) - effect[shop]) ** 2) < 0.025


@pytest.mark.parametrize("weight", [np.full(200, 100.0), np.linspace(1, 5, 200)], ids=["large", "fractional"])
def test_weights_do_not_make_an_identifier_a_feature(weight):
    X, y = problem(200)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=[f"row {i}" for i in range(200)])
    assert "id" not in SSAMRegressor(alpha=0.003).fit(frame, y, weight).selected_features_


def test_counts_as_weights_teach_levels_that_have_one_row_each():
    frame, y = pd.DataFrame({"state": [f"s{i}" for i in range(20)]}), np.arange(20.0)
    model = SSAMRegressor(alpha=1e-3, weight_type="counts").fit(frame, y, np.full(20, 3))
    np.testing.assert_allclose(model.predict(frame), y, atol=0.05)


def test_an_ordered_level_on_one_row_follows_the_trend():
    rng = np.random.default_rng(0)
    grade = np.r_[rng.integers(0, 19, 200), 19]
    frame = pd.DataFrame({"grade": pd.Categorical(grade, ordered=True)})
    model = SSAMRegressor().fit(frame, grade + 0.3 * rng.normal(size=201))
    assert model.predict(frame)[-1] == pytest.approx(19, abs=1)


def test_a_missing_value_has_its_own_effect_beside_the_trend():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(400, 1))
    x[:120] = np.nan
    truth = np.where(np.isnan(x[:, 0]), 5, 2 * x[:, 0])
    model = SSAMRegressor().fit(x, truth + 0.1 * rng.normal(size=400))
    np.testing.assert_allclose(model.predict(x), truth, atol=0.1)


def test_heavy_tails_in_the_features_do_not_derail_the_pairs():
    rng = np.random.default_rng(0)
    X = rng.standard_cauchy((1500, 4))
    truth = np.tanh(X[:, 0]) * np.tanh(X[:, 1]) + np.arctan(X[:, 2])
    model = SSAMRegressor().fit(X[:1000], truth[:1000] + 0.1 * rng.normal(size=1000))
    assert model.score(X[1000:], truth[1000:]) > 0.98
