"""Simulated tables whose true curves are known, and how well a fit's bands hold them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

# Gu and Wahba's three test functions, on [0, 1].
TRUTHS = {
    "smooth": lambda x: 2 * np.sin(np.pi * x),
    "near_linear": lambda x: np.exp(2 * x),
    "wiggly": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
}
IDLE = ("idle_1", "idle_2", "idle_3")
N_DRAWS = 30
ROWS_A_GROUP = 10
_GROUP_SPREAD = 1.5  # the standard deviation of a group's intercept, on the curves' scale


@dataclass(frozen=True)
class Scenario:
    name: str
    family: str
    """R's name for the response's distribution."""
    n_rows: int
    scale: float
    """Multiplies the curves, to put them on the link's scale."""
    grouped: bool = False


SCENARIOS = (
    Scenario("normal", "gaussian", 400, 0.5),
    Scenario("binary", "binomial", 1000, 0.5),
    Scenario("count", "poisson", 400, 0.2),
    Scenario("grouped normal", "gaussian", 600, 0.5, grouped=True),
    Scenario("grouped count", "poisson", 600, 0.2, grouped=True),
)


@dataclass(frozen=True)
class Draw:
    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None
    effects: dict[str, np.ndarray]
    """Each true curve at the rows, with mean 0 over them."""


def draw(scenario: Scenario, seed: int) -> Draw:
    """In a grouped table, a group shares an intercept, and its value of `near_linear` and of `idle_1`."""
    rng = np.random.default_rng(seed)
    n_rows = scenario.n_rows
    X = pd.DataFrame(rng.random((n_rows, len(TRUTHS) + len(IDLE))), columns=[*TRUTHS, *IDLE])
    groups, link = None, np.zeros(n_rows)
    if scenario.grouped:
        groups = np.arange(n_rows) // ROWS_A_GROUP
        for name in ("near_linear", IDLE[0]):
            X[name] = X[name].to_numpy()[groups]
        link += scenario.scale * _GROUP_SPREAD * rng.normal(size=groups[-1] + 1)[groups]
    curves = {name: scenario.scale * truth(X[name].to_numpy()) for name, truth in TRUTHS.items()}
    effects = {name: curve - curve.mean() for name, curve in curves.items()}
    link += sum(effects.values())
    if scenario.family == "gaussian":
        y = link + rng.normal(size=n_rows)
    elif scenario.family == "binomial":
        y = rng.binomial(1, expit(link))
    else:
        y = rng.poisson(np.exp(1 + link))
    return Draw(X, y.astype(float), groups, effects)


def band_figures(truth: np.ndarray, band: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Means along one curve, from the `value`, `lower` and `upper` of its estimate at the rows."""
    value, lower, upper = (np.asarray(band[name]) for name in ("value", "lower", "upper"))
    return {
        "covered": float(np.mean((lower <= truth) & (truth <= upper))),
        "width": float(np.mean(upper - lower)),
        "error": float(np.mean((value - truth) ** 2)),
    }
