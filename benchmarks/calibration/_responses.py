"""How y is drawn, so that the truth is exactly what each loss estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import stats
from scipy.special import expit, logit, softmax


@dataclass(frozen=True)
class Noise:
    description: str
    uneven: bool = False
    heavy: bool = False
    weight_spread: float = 0.0
    """The standard deviation of the weights' logarithm. They are independent of X and y."""
    copies: int = 1

    def scale(self, rank: np.ndarray) -> np.ndarray:
        """Each row's multiple of the usual spread. Its mean square is 1."""
        return np.exp(3 * rank) / np.sqrt(np.expm1(6) / 6) if self.uneven else np.ones(len(rank))


NOISES = {
    "even": Noise("The loss's usual distribution, with one dispersion"),
    "uneven": Noise("The spread grows twentyfold along the first feature", uneven=True),
    "heavy": Noise("Student's t with 3 degrees of freedom, or a log-normal factor", heavy=True),
    "weights": Noise("Survey weights whose logarithm has a spread of 1", weight_spread=1),
    "wild_weights": Noise("The same with a spread of 2", weight_spread=2),
    "repeated": Noise("Every row three times, as after a join", copies=3),
}

Sampler = Callable[[np.random.Generator, np.ndarray, np.ndarray, bool], np.ndarray]
"""Draws y from a generator, the true values, the rows' scales and whether the tails are heavy."""


def _located(
    rng: np.random.Generator, centre: np.ndarray, scale: np.ndarray, heavy: bool, quantile: float = 0.5
) -> np.ndarray:
    """The noise is symmetric, so its median is also its mean, and Huber's location at any threshold."""
    noise = stats.t(3, scale=3**-0.5) if heavy else stats.norm()
    return centre + scale * (noise.rvs(len(centre), random_state=rng) - noise.ppf(quantile))


def _factor(rng: np.random.Generator, variance: np.ndarray, heavy: bool) -> np.ndarray:
    """Positive, with a mean of 1. A heavy tail adds to the variance."""
    factor = rng.gamma(1 / variance, variance)
    return factor * _log_normal(rng, len(factor)) if heavy else factor


def _log_normal(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    return rng.lognormal(-(0.8**2) / 2, 0.8, n_rows)


def _poisson(rng: np.random.Generator, mean: np.ndarray, scale: np.ndarray, heavy: bool) -> np.ndarray:
    """Counts cannot be much steadier than Poisson's, so uneven noise is uneven overdispersion."""
    if np.ptp(scale) > 0:
        mean = mean * _factor(rng, scale**2 / mean, heavy=False)
    return rng.poisson(mean * _log_normal(rng, len(mean)) if heavy else mean)


def _negative_binomial(
    rng: np.random.Generator, mean: np.ndarray, scale: np.ndarray, heavy: bool
) -> np.ndarray:
    return rng.poisson(mean * _factor(rng, scale**2 / 3, heavy))


def _gamma(rng: np.random.Generator, mean: np.ndarray, scale: np.ndarray, heavy: bool) -> np.ndarray:
    return mean * _factor(rng, scale**2 / 4, heavy)


def _tweedie(rng: np.random.Generator, mean: np.ndarray, scale: np.ndarray, heavy: bool) -> np.ndarray:
    """At a power of 1.5, a Poisson number of exponential amounts. About a quarter of even rows are zero."""
    rate = 1.4 * np.sqrt(mean) / scale**2
    amount = rng.gamma(rng.poisson(rate), mean / rate)
    return amount * _log_normal(rng, len(mean)) if heavy else amount


def _classes(rng: np.random.Generator, chances: np.ndarray, scale: np.ndarray, heavy: bool) -> np.ndarray:
    if heavy or np.ptp(scale) > 0:
        raise ValueError("A class's noise is set by its probability, so it cannot be uneven or heavy.")
    if chances.ndim == 1:
        return rng.binomial(1, chances)
    return rng.multinomial(1, chances).argmax(axis=1)


@dataclass(frozen=True)
class Response:
    description: str
    sample: Sampler
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The regressor's parameters."""
    link: str = "identity"
    strength: float = 1.0
    """Multiplies the truth, to put it on the link's scale."""
    intercept: float = 0.0
    n_classes: int = 0

    def loading(self, position: int) -> np.ndarray:
        """How a term enters the link. Among three classes it sums to zero, and turns from term to term."""
        if self.n_classes <= 2:
            return np.array(self.strength)
        return self.strength * np.cos(position + 2 * np.pi * np.arange(self.n_classes) / self.n_classes)

    def from_link(self, link: np.ndarray) -> np.ndarray:
        if self.n_classes > 2:
            return softmax(link, axis=1)
        return {"identity": np.asarray, "log": np.exp, "logit": expit}[self.link](link)

    def to_link(self, values: np.ndarray) -> np.ndarray:
        """Among three classes, each one's log odds against the others."""
        if self.link == "logit":
            return logit(np.clip(values, 1e-15, 1 - 1e-15))
        return np.log(np.maximum(values, 1e-300)) if self.link == "log" else values


def _quantile(quantile: float) -> Response:
    sample = partial(_located, quantile=quantile)
    return Response(f"The {quantile} quantile", sample, {"loss": "quantile", "quantile": quantile})


def _log_link(description: str, sample: Sampler, loss: str, intercept: float) -> Response:
    return Response(description, sample, {"loss": loss}, "log", 0.4, intercept)


RESPONSES = {
    "squared_error": Response("The mean, under noise of variance 1", _located),
    "huber": Response("Huber's location", _located, {"loss": "huber"}),
    "median": _quantile(0.5),
    "quantile90": _quantile(0.9),
    "poisson": _log_link("Counts of about 3", _poisson, "poisson", 1),
    "rare_poisson": _log_link("Counts of which about 94% are zero", _poisson, "poisson", -3),
    "negative_binomial": _log_link(
        "Counts of about 7, of shape 3", _negative_binomial, "negative_binomial", 2
    ),
    "gamma": _log_link("Amounts of shape 4", _gamma, "gamma", 0),
    "tweedie": _log_link("Amounts of which about a quarter are zero", _tweedie, "tweedie", 0),
    "two_classes": Response("Log odds", _classes, link="logit", strength=1.5, n_classes=2),
    "three_classes": Response("Three scores that sum to zero", _classes, link="logit", n_classes=3),
}
