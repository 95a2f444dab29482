"""Simulated rows that are not independent: subjects, series and grids, each with its true mean."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.signal import lfilter
from scipy.special import expit, ndtri
from sklearn.model_selection import KFold, TimeSeriesSplit

import dmmi

_NORMAL = ndtri((np.arange(400) + 0.5) / 400)


@dataclass(frozen=True)
class Draw:
    """A table, how to fit it, and what a fit should find."""

    model: Any
    X: Any
    y: Any
    mean: np.ndarray
    """Of each row, over new groups and new weather."""
    clear: set[str]
    """The features whose effect no fit should miss. One named "idle" has none."""
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self) -> Any:
        return self.model.fit(self.X, self.y, **self.options)


def _observed(loss: str, fixed: np.ndarray, shared: np.ndarray, sd: float, rng: Any) -> tuple[Any, Any, Any]:
    """An estimator, y, and its mean over a shared noise of this standard deviation."""
    fixed = np.asarray(fixed)
    if loss == "log_loss":
        mean = expit(fixed[:, None] + sd * _NORMAL).mean(axis=1)
        return dmmi.AdditiveClassifier(), rng.random(len(fixed)) < expit(fixed + shared), mean
    if loss == "poisson":
        return dmmi.AdditiveRegressor(loss), rng.poisson(np.exp(fixed + shared)), np.exp(fixed + sd**2 / 2)
    return dmmi.AdditiveRegressor(), fixed + shared + 0.5 * rng.normal(size=len(fixed)), fixed


def subjects(
    rng: Any,
    count: int,
    visits: int,
    loss: str = "",
    sd: float = 1.0,
    level: float = 0.0,
    slopes: float = 0.0,
) -> Draw:
    """A curve within subjects, a trait of each, and an idle trait. Their slopes may vary too."""
    subject = np.repeat(np.arange(count), visits)
    trait, idle, levels, tilts = rng.normal(size=(4, count))[:, subject]
    X = pd.DataFrame({"x": rng.uniform(-2, 2, len(subject)), "trait": trait, "idle": idle})
    fixed = level + 0.5 * X["x"] + 0.5 * np.sin(1.5 * X["x"]) + 0.8 * trait
    model, y, mean = _observed(loss, fixed, sd * levels + slopes * tilts * X["x"].to_numpy(), sd, rng)
    return Draw(model, X, y, mean, {"x", "trait"} if count >= 60 else {"x"}, {"groups": subject})


def two_groupings(rng: Any, is_nested: bool, loss: str = "") -> Draw:
    """30 sites, and 120 subjects who each stay at one site or go to several."""
    subject = np.repeat(np.arange(120), 6)
    site = subject // 4 if is_nested else rng.integers(30, size=len(subject))
    of_site, idle, site_levels = rng.normal(size=(3, 30))[:, site]
    of_subject, levels = rng.normal(size=(2, 120))[:, subject]
    X = pd.DataFrame({"x": rng.uniform(-2, 2, len(site)), "site": of_site, "trait": of_subject, "idle": idle})
    fixed = np.sin(1.5 * X["x"]) + 0.8 * of_site + 0.6 * of_subject
    model, y, mean = _observed(loss, fixed, 0.6 * site_levels + 0.8 * levels, 1.0, rng)
    groups = pd.DataFrame({"site": site, "subject": subject})
    return Draw(model, X, y, mean, {"x", "site", "trait"}, {"groups": groups})


def level_slopes(rng: Any, count: int, size: int) -> Draw:
    """Each level of a feature has its own intercept and slope, around a shared curve."""
    level = np.repeat(np.arange(count), size)
    levels, slopes = rng.normal(size=(2, count))[:, level]
    x, idle = rng.normal(size=(2, len(level)))
    X = pd.DataFrame({"x": x, "level": pd.Categorical(level), "idle": idle})
    model, y, mean = _observed("", np.sin(x) + levels + 0.5 * slopes * x, np.zeros(1), 0.0, rng)
    return Draw(model, X, y, mean, {"x", "level"})


def _red(rng: Any, shape: tuple[int, ...], memory: float) -> np.ndarray:
    noise = rng.normal(size=shape)
    noise[..., 0] /= np.sqrt(1 - memory**2)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise)


def series(rng: Any, n_rows: int, memory: float, loss: str = "") -> Draw:
    """A trend and a curve. The features persist, as the noise does."""
    x, idle, noise = _red(rng, (3, n_rows), memory)
    X = pd.DataFrame({"time": np.linspace(-1, 1, n_rows), "x": x, "idle": idle})
    model, y, mean = _observed(loss, 0.8 * X["time"] + np.tanh(x), 0.5 * noise, 0.5, rng)
    return Draw(model.set_params(cv=KFold(5)), X, y, mean, {"time", "x"})


def grid(rng: Any, by: str = "cv", is_map: bool = False, memory: float = 0.0) -> Draw:
    """50 years on 10 × 12 cells: a fixed pattern, a trend that grows with latitude, and smooth weather."""
    import xarray as xr

    coords = {"year": np.arange(1971, 2021), "lat": np.linspace(30, 75, 10), "lon": np.linspace(0, 55, 12)}
    cells = xr.Dataset(coords=coords)
    north = (cells["lat"] - 30) / 45
    weather = gaussian_filter(_red(rng, (10, 12, 50), memory), (2, 2, 0), mode="wrap")
    weather = xr.DataArray(weather / weather.std(), dims=["lat", "lon", "year"]) * (0.3 + 0.5 * north)
    mean = np.sin(cells["lon"] / 8) - 3 * north + (cells["year"] - 1995) * (0.01 + 0.04 * north)
    cells["idle"] = ("year", rng.normal(size=50))
    y = mean + weather + xr.DataArray(0.1 * rng.normal(size=weather.shape), dims=weather.dims)
    model = dmmi.AdditiveRegressor(
        coords=list(coords), shapes={("lat", "lon"): "surface"} if is_map else None
    )
    if by == "cv":
        return Draw(model.set_params(cv=TimeSeriesSplit(10)), cells, y, mean, set(coords))
    model.set_params(shapes={"year": "smooth"})  # or its term would be the random intercept
    return Draw(model, cells, y, mean, set(coords), {"groups": cells["year"]})


DESIGNS: dict[str, Callable[[Any], Draw]] = {
    "60 subjects × 5": partial(subjects, count=60, visits=5),
    "8 subjects × 40": partial(subjects, count=8, visits=40),
    "60 subjects × 15, slopes vary": partial(subjects, count=60, visits=15, slopes=0.5),
    "80 subjects × 4, counts": partial(subjects, count=80, visits=4, loss="poisson"),
    "500 subjects × 8, rare events": partial(
        subjects, count=500, visits=8, loss="log_loss", sd=1.5, level=-4
    ),
    "1,000 pairs, two classes": partial(subjects, count=1000, visits=2, loss="log_loss", sd=2.0),
    "Nested groupings": partial(two_groupings, is_nested=True),
    "Crossed groupings": partial(two_groupings, is_nested=False),
    "Crossed groupings, counts": partial(two_groupings, is_nested=False, loss="poisson"),
    "100 levels with slopes": partial(level_slopes, count=100, size=15),
    "Series of 1,000, memory 0.8": partial(series, n_rows=1000, memory=0.8),
    "Series of 3,000, memory 0.95": partial(series, n_rows=3000, memory=0.95),
    "Series of 1,000 counts": partial(series, n_rows=1000, memory=0.8, loss="poisson"),
    "Grid, blocked cv": grid,
    "Grid, blocked cv, surface": partial(grid, is_map=True),
    "Grid, blocked cv, weather persists": partial(grid, memory=0.5),
    "Grid, years as groups": partial(grid, by="groups"),
}
