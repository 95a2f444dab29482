"""The monotone model's peers. They are slow, so their test losses are kept beside the pages."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

Predict = Callable[[Any], np.ndarray]


def recorded(folder: Path, key: str, measure: Callable[[], float]) -> float:
    """`measure()`, or its result from an earlier run. Delete `monotone_peers.json` to measure again."""
    file = folder / "monotone_peers.json"
    results = json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    if key not in results:
        results[key] = float(f"{measure():.6g}")
        file.write_text(json.dumps(results, indent=1, sort_keys=True) + "\n", encoding="utf-8")
    return float(results[key])


def xgboost(X: Any, y: np.ndarray, directions: Sequence[int], objective: str = "reg:squarederror") -> Predict:
    """Depth 3, a learning rate of 0.05, and rounds by 5-fold cross-validation with a patience of 50."""
    import xgboost

    def matrix(X: Any, y: np.ndarray | None = None) -> Any:
        if isinstance(X, pd.DataFrame):  # XGBoost refuses some characters in names
            X = X.set_axis([f"x{place}" for place in range(X.shape[1])], axis=1)
        return xgboost.DMatrix(X, y, enable_categorical=True, nthread=1)

    settings = {"objective": objective, "max_depth": 3, "eta": 0.05, "nthread": 1}
    settings["monotone_constraints"] = tuple(directions)
    rows = matrix(X, y)
    rounds = len(xgboost.cv(settings, rows, 5000, nfold=5, early_stopping_rounds=50, seed=0))
    booster = xgboost.train(settings, rows, rounds)
    return lambda new: booster.predict(matrix(new)).astype(float)


def hist_boosting(X: Any, y: np.ndarray, directions: Sequence[int]) -> Predict:
    return HistGradientBoostingRegressor(monotonic_cst=directions, random_state=0).fit(X, y).predict


def linear(X: Any, y: np.ndarray, directions: Sequence[int]) -> Predict:
    return LinearRegression().fit(X, y).predict
