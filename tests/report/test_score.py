"""The lasso's and the monotone models' scores come from rows that chose nothing."""

import numpy as np
import pytest
from sklearn.metrics import d2_tweedie_score, r2_score

import dmmi
from dmmi.mmi._smooth import search
from dmmi.mmi._smooth.validation import Errors
from dmmi.ssam import _estimator as lasso

pytestmark = pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")


def rows(seed, n=80):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X, 2 * X[:, 0] + rng.normal(0, 0.5, n)


def spy_on(monkeypatch, module, name):
    results, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: results.append(function(*args)) or results[-1])
    return results


@pytest.mark.parametrize("basis", ["anova", "shrunk"])
def test_a_heavy_row_does_not_choose_the_penalty_at_which_it_is_scored(basis, monkeypatch, tmp_path):
    fits = spy_on(monkeypatch, lasso, f"fit_{basis}")
    X, y = rows(0)
    weight = np.r_[30_000.0, np.ones(len(y) - 1)]
    X[0], y[0] = [0.9, 0, 0], 0.9  # half its mean, which a penalty that is far too large predicts exactly
    splits = [(np.arange(40, 80), test) for test in np.arange(40).reshape(2, 20)]
    model = dmmi.SSAMRegressor(basis, order=1, cv=splits, n_jobs=1).fit(X, y, weight)
    prediction = fits[0][1].prediction
    assert prediction[0] > 1.2
    assert model.held_out_score_ == pytest.approx(r2_score(y[:40], prediction, sample_weight=weight[:40]))
    assert f"(cross-validation); {model.held_out_score_:.1%} explained" in str(model)
    model.save(tmp_path / "model")
    assert dmmi.load(tmp_path / "model").held_out_score_ == model.held_out_score_


def test_a_fold_does_not_choose_its_own_monotone_candidate():
    def candidate(n_indices, calibrated, *by_fold):
        errors = Errors(np.outer(by_fold, np.ones(251)), np.ones((len(by_fold), 251)))
        return search.Candidate(n_indices, calibrated, [None] * len(by_fold), errors)

    folds = object.__new__(search._Search)
    folds.settings = type("Settings", (), {"n_indices": None})
    one, two = candidate(1, True, 1, 1, 1), candidate(2, True, 0.1, 1.1, 1.1)
    abandoned = candidate(2, False, 0.9, 2)
    folds.tried = [one, two, abandoned]
    assert [folds.chosen_by_others(fold) for fold in (0, 2)] == [one, two]
    folds.tried = [one, abandoned]
    assert [folds.chosen_by_others(fold) for fold in range(3)] == [one, abandoned, one]


def test_a_monotone_models_score_is_the_share_of_deviance_explained(monkeypatch):
    found = spy_on(monkeypatch, search, "held_out")
    X, y = rows(1)
    y = np.random.default_rng(0).poisson(np.exp(y))
    model = dmmi.MMIRegressor(1, loss="poisson", cv=2, n_jobs=1).fit(X, y)
    assert model.held_out_score_ == pytest.approx(d2_tweedie_score(y, found[0][0].prediction, power=1))


def test_a_single_split_is_said_to_have_chosen_and_a_given_alpha_has_no_score():
    X, y = rows(2)
    split = [(np.arange(50), np.arange(50, 80))]
    assert "rows that chose the model" in str(dmmi.SSAMRegressor(order=1, cv=split, n_jobs=1).fit(X, y))
    assert dmmi.SSAMRegressor(order=1, alpha=0.01, n_jobs=1).fit(X, y).held_out_score_ is None
