"""Censored times: simulated cohorts with their true curves, and the suite's four real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Cohort:
    X: pd.DataFrame
    time: np.ndarray
    event: np.ndarray
    entry: np.ndarray | None = None
    groups: np.ndarray | None = None

    @property
    def y(self) -> tuple[np.ndarray, np.ndarray]:
        return self.time, self.event

    def take(self, rows: np.ndarray) -> "Cohort":
        columns = (self.time, self.event, self.entry, self.groups)
        return Cohort(self.X.iloc[rows], *(None if column is None else column[rows] for column in columns))


def line(X: pd.DataFrame) -> np.ndarray:
    return (0.5 * X["x0"] - 0.3 * X["x1"] + 0.5 * X["arm"]).to_numpy()


def curves(X: pd.DataFrame) -> np.ndarray:
    return (0.7 * np.sin(1.5 * X["x0"]) + 0.25 * (X["x1"] ** 2 - 1) + 0.5 * X["arm"]).to_numpy()


@dataclass(frozen=True)
class Truth:
    """Weibull's times: the cumulative hazard is exp(effect) × time ** shape, and each arm has its shape."""

    effect: Callable[[pd.DataFrame], np.ndarray] = curves
    shapes: tuple[float, float] = (1.3, 1.3)
    follow_up: float = 3.0
    """Censoring is uniform up to this time."""
    visits: float | None = None
    """If subjects are only seen at this interval, their times are rounded up to it."""
    late_share: float = 0.0
    frailty: float = 0.0
    """The standard deviation of the log hazard among groups of 20."""

    def features(self, n_rows: int, rng: np.random.Generator, n_features: int = 6) -> pd.DataFrame:
        X = pd.DataFrame(rng.uniform(-2, 2, (n_rows, n_features - 1))).add_prefix("x")
        return X.assign(arm=rng.integers(2, size=n_rows))

    def draw(self, n_rows: int, seed: int, n_features: int = 6) -> Cohort:
        rng = np.random.default_rng(seed)
        X = self.features(n_rows, rng, n_features)
        groups = np.arange(n_rows) // 20
        rate = np.exp(self.effect(X) + self.frailty * rng.standard_normal(n_rows)[groups])
        shape = np.take(self.shapes, X["arm"])
        entry = rng.uniform(0, 1, n_rows) * (rng.random(n_rows) < self.late_share)
        time = (entry**shape + rng.exponential(size=n_rows) / rate) ** (1 / shape)
        end = entry + rng.uniform(0, self.follow_up, n_rows)
        if self.visits:
            time, end = (np.ceil(each / self.visits) * self.visits for each in (time, end))
        optional = (entry if self.late_share else None, groups if self.frailty else None)
        return Cohort(X, np.minimum(time, end), time <= end, *optional)

    def survival(self, X: pd.DataFrame, times: np.ndarray) -> np.ndarray:
        """(rows, times), over new groups."""
        cumulative = np.exp(self.effect(X))[:, None] * times ** np.take(self.shapes, X["arm"])[:, None]
        nodes, weights = np.polynomial.hermite_e.hermegauss(60)
        return np.exp(-cumulative[..., None] * np.exp(self.frailty * nodes)) @ (weights / weights.sum())


def real_names(data: Path) -> list[str]:
    kinds = pd.read_csv(data / "suite" / "index.csv", index_col="name")["kind"]
    return kinds.index[kinds == "survival"].tolist()


def real_cohort(data: Path, name: str) -> Cohort:
    frame = pd.read_csv(data / "suite" / f"{name}.csv.gz", keep_default_na=False, na_values=[""])
    return Cohort(
        frame.drop(columns=["time", "event"]), frame["time"].to_numpy(), frame["event"].to_numpy() > 0
    )


def integrated_brier(everyone: Cohort, test: Cohort, survival: np.ndarray, times: np.ndarray) -> float:
    """Graf's score, as scikit-survival computes it, with censoring estimated on `everyone`."""
    distinct, which = np.unique(everyone.time, return_inverse=True)
    events, censored = (np.bincount(which, kind) for kind in (everyone.event, ~everyone.event))
    at_risk = np.cumsum((events + censored)[::-1])[::-1] - events
    uncensored = np.r_[1.0, np.cumprod(1 - censored / np.maximum(at_risk, 1))]

    def weight(at: np.ndarray) -> np.ndarray:
        chance = uncensored[distinct.searchsorted(at, "right")]
        return 1 / np.where(chance > 0, chance, np.inf)

    has_left = test.time[:, None] <= times
    errors = np.where(
        has_left, survival**2 * (test.event * weight(test.time))[:, None], (1 - survival) ** 2 * weight(times)
    )
    return float(np.trapezoid(errors.mean(axis=0), times) / np.ptp(times))
