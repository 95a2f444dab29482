"""Three real tables, and the questions that dmmi and mgcv both answer on them."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class RealTable:
    file: str
    loss: str
    family: str
    """mgcv's."""
    curves: tuple[str, ...]
    levels: tuple[str, ...] = ()

    def read(self, data: Path) -> pd.DataFrame:
        rows = pd.read_csv(data / self.file, usecols=[*self.curves, *self.levels, "y"])
        return rows.assign(**{name: "is " + rows[name].astype(str) for name in self.levels})

    def sides(self, rows: pd.DataFrame) -> dict[str, tuple]:
        """What each feature's contrast compares: its quartiles, or its two commonest levels."""
        quartiles = {name: tuple(rows[name].quantile([0.75, 0.25])) for name in self.curves}
        return quartiles | {name: tuple(rows[name].value_counts().index[:2]) for name in self.levels}


REAL_TABLES = {
    "diabetes": RealTable(
        "monotone/diabetes.csv",
        "squared_error",
        "gaussian",
        ("age", "bmi", "bp", "hdl", "log_triglycerides", "glucose"),
    ),
    "auto_mpg": RealTable(
        "monotone/auto_mpg.csv", "gamma", "Gamma(link = 'log')", ("horsepower", "weight", "year")
    ),
    "compas": RealTable(
        "large/compas.csv.gz", "classes", "binomial", ("age", "priors_count"), ("race", "sex")
    ),
}
