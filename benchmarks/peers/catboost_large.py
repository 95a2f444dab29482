"""Record CatBoost on the large regression tables, by the suite's recipe. It needs `pip install catboost`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.additive.link import regression_tables


def held_out_error(table: pd.DataFrame, train: np.ndarray) -> float:
    from catboost import CatBoostRegressor

    X, y = table.drop(columns="y"), table["y"]
    text = X.select_dtypes(exclude=["number", "bool"]).columns.tolist()
    settings = {"learning_rate": 0.08 if len(X) >= 3000 else 0.05, "cat_features": text, "thread_count": 1}
    settings |= {"verbose": False, "allow_writing_files": False}
    is_held = train & (np.random.default_rng(0).random(len(X)) < 0.2)
    trial = CatBoostRegressor(iterations=3000, early_stopping_rounds=100, **settings)
    trial.fit(X[train & ~is_held], y[train & ~is_held], eval_set=(X[is_held], y[is_held]))
    model = CatBoostRegressor(iterations=trial.tree_count_, **settings).fit(X[train], y[train])
    return float(np.mean((model.predict(X[~train]) - y[~train]) ** 2))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    rows = [
        {"table": name, "peer": "catboost", "loss": held_out_error(table, train)}
        for name, table, train in regression_tables(folder)
        if (folder / "large" / f"{name}.csv.gz").exists()
    ]
    pd.DataFrame(rows).to_csv(Path(__file__).with_suffix(".csv"), index=False)
