"""Three credit tables, with what a scorecard's author would declare of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables.problems import Problem, cut
from benchmarks.tables.splits import as_numbers, with_categories

FOLDERS = {"heloc": "suite", "credit_g": "suite", "taiwan_credit": "large"}
MOST_RANGES = 6
_SEEDS = range(5)
_CODES = {"heloc": [-9, -8, -7]}
_LEVELS = {"taiwan_credit": ["SEX", "EDUCATION", "MARRIAGE"]}


def splits(data: Path, name: str) -> list[Problem]:
    """Random splits of 70 to 30. Each number has the direction of its rank correlation with y in training."""
    frame = pd.read_csv(data / FOLDERS[name] / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    X = with_categories(frame.drop(columns="y").astype(dict.fromkeys(_LEVELS.get(name, []), str)))
    y = as_numbers(frame["y"])
    problems = []
    for seed in _SEEDS:
        order = np.random.default_rng(seed).permutation(len(y))
        problem = cut("log_loss", X.iloc[order], y[order], np.arange(len(y)) < int(0.7 * len(y)))
        numbers = problem.X_train.select_dtypes("number")
        correlations = (
            numbers.mask(numbers.isin(_CODES.get(name, []))).rank().corrwith(pd.Series(problem.y_train))
        )
        problems.append(replace(problem, directions={j: 1 if r > 0 else -1 for j, r in correlations.items()}))
    return problems


def special_values(name: str, problem: Problem) -> dict[str, list[int]]:
    """By column, the codes that it has in training."""
    found = {
        j: [c for c in _CODES.get(name, []) if (problem.X_train[j] == c).any()] for j in problem.directions
    }
    return {column: codes for column, codes in found.items() if codes}
