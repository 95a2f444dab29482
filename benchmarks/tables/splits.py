"""The real tables of the data folder, and small generated ones of the same form."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Split:
    """One table's training and test rows."""

    X_train: pd.DataFrame
    y_train: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray
    directions: dict[str, int] | None = None
    """For a monotone table: +1 or −1 for each feature. These are model-labelled."""

    def test_mse(self, prediction: np.ndarray) -> float:
        return float(np.mean((self.y_test - prediction) ** 2))

    def first(self, n_rows: int) -> "Split":
        """With only the first training rows."""
        X, y = self.X_train.iloc[:n_rows], self.y_train[:n_rows]
        return Split(X, y, self.X_test, self.y_test, self.directions)


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    return X.astype({column: "category" for column in X if not pd.api.types.is_numeric_dtype(X[column])})


def as_numbers(y: pd.Series) -> np.ndarray:
    """Labels become 0, 1, ... in their sorted order."""
    return (y if pd.api.types.is_numeric_dtype(y) else y.astype("category").cat.codes).to_numpy(float)


def _split(frame: pd.DataFrame, directions: dict[str, int] | None) -> Split:
    X, y = frame.drop(columns=["y", "split"]).astype(float), frame["y"].to_numpy(float)
    train = (frame["split"] == "train").to_numpy()
    X_train, X_test = X[train].reset_index(drop=True), X[~train].reset_index(drop=True)
    return Split(X_train, y[train], X_test, y[~train], directions)


def read_tables(folder: Path) -> dict[str, Split]:
    """Every CSV file of a folder. Each has its features, then `y`, then `split` (train or test)."""
    labels = folder / "directions.json"
    directions = json.loads(labels.read_text()) if labels.exists() else {}
    paths = sorted(folder.glob("*.csv"))
    return {path.stem: _split(pd.read_csv(path), directions.get(path.stem)) for path in paths}


def generated_tables(monotone: bool) -> dict[str, Split]:
    """One table of 100 training and 60 test rows, whose response is monotone in its four features."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(160, 4)), columns=list("abcd"))
    y = np.tanh(X.a + 0.5 * X.b) - 0.5 * X.c + 0.1 * X.d + 0.2 * rng.normal(size=160)
    frame = X.assign(y=y, split=["train"] * 100 + ["test"] * 60)
    return {"generated": _split(frame, {"a": 1, "b": 1, "c": -1, "d": 1} if monotone else None)}
