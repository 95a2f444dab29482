"""Simulated studies in which the true answer to each question is known."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import dmmi

STUDY = (
    "The link is a treatment's effect, a sine in `age`, a saturating curve in `dose` and a line in `weight`. "
    "Older rows are treated more often. `idle`, `twin` and `site` do nothing: `twin` has a correlation of "
    "0.8 with `age`, and `site` has 5 levels, or 20 from 1,000 rows on."
)
IDLE = ("idle", "twin", "site")
_DRUG = {"arm": "drug"}, {"arm": "placebo"}


@dataclass(frozen=True)
class Study:
    loss: str
    n_rows: int
    variant: str = "kept"
    """"kept" keeps every main effect. "selected" keeps only what is asked about, and searches for pairs.
    "pair" has a treatment whose effect changes with age. "monotone" gives `dose` its direction."""

    @property
    def name(self) -> str:
        return f"{self.loss}, {self.n_rows:,} rows, {self.variant}"

    def link(self, X: pd.DataFrame) -> np.ndarray:
        effect = 0.6 + 0.6 * X["age"] * (self.variant == "pair")
        curves = 0.8 * np.sin(2.5 * X["age"]) + 0.6 * np.tanh(2 * X["dose"]) + 0.4 * X["weight"]
        return ((X["arm"] == "drug") * effect + curves).to_numpy()

    def mean(self, X: pd.DataFrame) -> np.ndarray:
        return {"poisson": np.exp, "gamma": np.exp, "classes": expit}.get(self.loss, np.asarray)(self.link(X))

    def draw(self, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
        rng = np.random.default_rng([seed, self.n_rows])
        X = pd.DataFrame(rng.uniform(-1, 1, (self.n_rows, 4)), columns=["age", "dose", "weight", "idle"])
        X["twin"] = 0.8 * X["age"] + 0.6 * rng.uniform(-1, 1, self.n_rows)
        X["site"] = (rng.permutation(self.n_rows) % (5 if self.n_rows < 1000 else 20)).astype(str)
        X["arm"] = np.where(rng.random(self.n_rows) < expit(X["age"]), "drug", "placebo")
        mean = self.mean(X)
        match self.loss:
            case "poisson":
                return X, rng.poisson(mean)
            case "gamma":
                return X, rng.gamma(3, mean / 3)
            case "classes":
                return X, rng.random(self.n_rows) < mean
        return X, rng.normal(mean, 0.5 if self.n_rows < 100 else 1.0)

    def estimator(self) -> Any:
        keep: list[Any] = ["arm", "age", "dose", *IDLE]
        settings: dict[str, Any] = {"keep": keep, "n_jobs": 1, "verbose": False}
        if self.variant != "selected":
            keep += ["weight", *[("arm", "age")] * (self.variant == "pair")]
            settings["terms"] = keep
        if self.variant == "monotone":
            settings["monotone"] = {"dose": 1}
        if self.loss == "classes":
            return dmmi.AdditiveClassifier(**settings)
        return dmmi.AdditiveRegressor(self.loss, **settings)

    def figures(self, seed: int) -> dict[str, float]:
        """For one draw: the share of each question's bands that hold the truth, and the false alarms."""
        X, y = self.draw(seed)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = self.estimator().fit(X, y)
            return self._contrasts(model, X) | self._slopes(model, X) | self._terms(model, X)

    def _contrasts(self, model: Any, X: pd.DataFrame) -> dict[str, float]:
        drug, placebo = (self.mean(X.assign(**side)) for side in _DRUG)
        older, younger = (self.mean(X.assign(age=age)) for age in (0.5, -0.5))
        return {
            "Treatment": _holds(model.contrast(X, *_DRUG), np.mean(drug - placebo)),
            "Ratio": _holds(model.contrast(X, *_DRUG, scale="ratio"), drug.mean() / placebo.mean())
            if self.loss != "squared_error"
            else np.nan,
            "Two ages": _holds(model.contrast(X, {"age": 0.5}, {"age": -0.5}), np.mean(older - younger)),
            "Each row": _holds(model.contrast(X[:30], *_DRUG, average=False), (drug - placebo)[:30]),
        }

    def _slopes(self, model: Any, X: pd.DataFrame) -> dict[str, float]:
        def truth(rows: pd.DataFrame, name: str) -> np.ndarray:
            ahead, behind = (self.mean(rows.assign(**{name: rows[name] + step})) for step in (1e-5, -1e-5))
            return (ahead - behind) / 2e-5

        return {
            "Mean slope": np.mean([_holds(model.slope(X, j), truth(X, j).mean()) for j in ("age", "dose")]),
            "Row slopes": np.mean(
                [_holds(model.slope(X[:30], j, average=False), truth(X[:30], j)) for j in ("age", "dose")]
            ),
        }

    def _terms(self, model: Any, X: pd.DataFrame) -> dict[str, float]:
        curves = {"dose": lambda x: 0.6 * np.tanh(2 * x)}
        if self.variant != "pair":  # which shares age's effect with its main effect
            curves["age"] = lambda x: 0.8 * np.sin(2.5 * x)
        held = []
        for name, curve in curves.items():
            band = model.effect(name, simultaneous=True)
            held.append(_holds(band, curve(band[name].to_numpy()) - curve(X[name]).mean()) == 1)
        p_values = model.summary()["p_value"]
        return {"Whole curve": np.mean(held)} | {name: float(p_values[name] < 0.05) for name in IDLE}


def _holds(result: Any, truth: Any) -> float:
    return float(np.mean((result["lower"].to_numpy() <= truth) & (truth <= result["upper"].to_numpy())))


STUDIES = (
    Study("squared_error", 40),
    Study("squared_error", 300, "selected"),
    Study("squared_error", 500, "monotone"),
    Study("poisson", 200, "pair"),
    Study("gamma", 100),
    Study("classes", 1000),
)
