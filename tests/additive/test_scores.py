"""The reported score, against refits of statsmodels' GLM."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold

from dmmi import AdditiveClassifier, AdditiveRegressor

N_ROWS = 120
LINEAR = {"order": 1, "keep": [0, 1], "shapes": {0: "linear", 1: "linear"}}

rng = np.random.default_rng(0)
X, WEIGHT, OFFSET = rng.normal(size=(N_ROWS, 2)), rng.integers(1, 6, N_ROWS), rng.normal(0, 1.5, N_ROWS)
DESIGN, ETA = sm.add_constant(X), X @ [0.5, -0.3]
Y = ETA + rng.normal(size=N_ROWS) / np.sqrt(WEIGHT)


@pytest.mark.parametrize("weight_type", ["relative", "counts"])
def test_leaving_out_takes_a_whole_row(weight_type):
    taken = np.diag(WEIGHT)
    left_out = [DESIGN[i] @ sm.WLS(Y, DESIGN, WEIGHT - taken[i]).fit().params for i in range(N_ROWS)]
    score = AdditiveRegressor(weight_type=weight_type, **LINEAR).fit(X, Y, WEIGHT)._model.score
    assert_allclose(score.error, np.average((Y - left_out) ** 2, weights=WEIGHT), rtol=1e-4)
    assert_allclose(score.constant_error, np.cov(Y, aweights=WEIGHT, ddof=0))


def test_leaving_out_takes_one_of_the_rows_that_repeat_by_chance():
    rows, counts = np.unique(np.round(np.column_stack([X, 2 * Y]) / 2), axis=0, return_counts=True)
    design, y = sm.add_constant(rows[:, :2]), rows[:, 2]
    left_out = [
        design[i] @ sm.WLS(y, design, counts - one).fit().params for i, one in enumerate(np.eye(len(y)))
    ]
    score = AdditiveRegressor(weight_type="counts", **LINEAR).fit(rows[:, :2], y, counts)._model.score
    assert_allclose(score.error, np.average((y - left_out) ** 2, weights=counts), rtol=1e-4)


def test_folds_are_refitted_and_scored_with_their_offsets():
    y, held_out = np.random.default_rng(1).poisson(np.exp(1 + ETA + OFFSET)), np.empty(N_ROWS)
    for train, test in KFold(4).split(X):
        glm = sm.GLM(y[train], DESIGN[train], sm.families.Poisson(), offset=OFFSET[train]).fit()
        held_out[test] = glm.predict(DESIGN[test], offset=OFFSET[test])
    score = AdditiveRegressor("poisson", cv=KFold(4), **LINEAR).fit(X, y, offset=OFFSET)._model.score
    assert_allclose(score.error, mean_poisson_deviance(y, held_out), rtol=0.05)


def test_two_classes_are_compared_with_the_best_constant_beside_their_offset():
    y = np.random.default_rng(1).random(N_ROWS) < expit(ETA + OFFSET - 2)
    constant = sm.GLM(y, np.ones(N_ROWS), sm.families.Binomial(), offset=OFFSET).fit()
    score = AdditiveClassifier(**LINEAR).fit(X, y, offset=OFFSET)._model.score
    assert_allclose(score.constant_error, log_loss(y, constant.fittedvalues))


@pytest.mark.filterwarnings("ignore::dmmi.exceptions.EmptyModelWarning")
@pytest.mark.parametrize("loss", ["gamma", "negative_binomial", "tweedie"])
def test_an_offset_that_is_already_perfect_leaves_no_error(loss):
    model = AdditiveRegressor(loss).fit(X, np.exp(OFFSET), offset=OFFSET)
    assert_allclose(model.predict(X, offset=OFFSET), np.exp(OFFSET))
    assert 0 <= model._model.score.error < 1e-12
