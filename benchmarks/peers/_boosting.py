"""The boosted peers, each on one thread."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.tables.problems import TWEEDIE_POWER, Problem

Predict = Callable[[pd.DataFrame], np.ndarray]

_MAX_ROUNDS = 5000
_PATIENCE = 50


def _as_columns(probabilities: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - probabilities, probabilities]) if probabilities.ndim == 1 else probabilities


def ebm(problem: Problem, **settings: Any) -> Predict:
    """With its defaults, and the problem's directions if it has any."""
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    settings |= {"n_jobs": 1, "monotone_constraints": problem.signs if problem.directions else None}
    if problem.has_classes:
        classifier = ExplainableBoostingClassifier(**settings)
        return classifier.fit(problem.X_train, problem.y_train.astype(int)).predict_proba
    objective = {"squared_error": "rmse", "poisson": "poisson_deviance"}[problem.loss]
    regressor = ExplainableBoostingRegressor(objective=objective, **settings)
    return regressor.fit(problem.X_train, problem.y_train, problem.weight_train).predict


def _lightgbm_objective(problem: Problem) -> dict[str, Any]:
    if problem.has_classes:
        n_classes = len(np.unique(problem.y_train))
        return {"objective": "binary"} if n_classes == 2 else {"objective": "softmax", "num_class": n_classes}
    return {
        "squared_error": {"objective": "l2"},
        "poisson": {"objective": "poisson"},
        "gamma": {"objective": "gamma"},
        "tweedie": {"objective": "tweedie", "tweedie_variance_power": TWEEDIE_POWER},
        "quantile": {"objective": "quantile", "alpha": problem.quantile},
    }[problem.loss]


def lightgbm(problem: Problem) -> Predict:
    """Leaves and rounds are chosen on a fifth of the training rows, and then all of them are fitted."""
    import lightgbm as lgb

    settings = {"learning_rate": 0.05, "feature_fraction": 0.8, "num_threads": 1, "seed": 0, "verbose": -1}
    settings |= _lightgbm_objective(problem)
    inner = problem.with_fifth_held_out()
    fitted = lgb.Dataset(inner.X_train, inner.y_train, weight=inner.weight_train)
    held_out = lgb.Dataset(inner.X_test, inner.y_test, weight=inner.weight_test, reference=fitted)
    trials = []
    for leaves in (4, 16, 64):
        stop = lgb.early_stopping(_PATIENCE, verbose=False)
        trial = lgb.train(
            settings | {"num_leaves": leaves}, fitted, _MAX_ROUNDS, [held_out], callbacks=[stop]
        )
        (loss,) = trial.best_score["valid_0"].values()
        trials.append((loss, leaves, trial.best_iteration))
    _, leaves, rounds = min(trials)
    rows = lgb.Dataset(problem.X_train, problem.y_train, weight=problem.weight_train)
    booster = lgb.train(settings | {"num_leaves": leaves}, rows, rounds)
    return (lambda X: _as_columns(booster.predict(X))) if problem.has_classes else booster.predict


def xgboost(problem: Problem) -> Predict:
    """With the problem's directions, depth 3, and rounds chosen by 5-fold cross-validation."""
    import xgboost as xgb

    settings = {"max_depth": 3, "eta": 0.05, "monotone_constraints": tuple(problem.signs), "nthread": 1}
    settings["objective"] = {"squared_error": "reg:squarederror", "log_loss": "binary:logistic"}[problem.loss]
    rows = xgb.DMatrix(problem.X_train, problem.y_train, enable_categorical=True, nthread=1)
    rounds = len(xgb.cv(settings, rows, _MAX_ROUNDS, nfold=5, early_stopping_rounds=_PATIENCE, seed=0))
    booster = xgb.train(settings, rows, rounds)

    def predict(X: pd.DataFrame) -> np.ndarray:
        prediction = booster.predict(xgb.DMatrix(X, enable_categorical=True)).astype(float)
        return _as_columns(prediction) if problem.has_classes else prediction

    return predict


def quantile_boosting(problem: Problem) -> Predict:
    model = HistGradientBoostingRegressor(loss="quantile", quantile=problem.quantile, random_state=0)
    return model.fit(problem.X_train, problem.y_train).predict
