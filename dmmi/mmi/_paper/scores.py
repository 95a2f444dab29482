"""The score `s = p′/p` of the features' density p, and its derivative."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dmmi._parameters import refuse
from dmmi._types import Floats, Ints

ScoreFunction = str | Callable[[Floats], Any]

_STEP = 1e-5  # of a feature's sd


def _gaussian(z: Floats) -> tuple[Floats, Floats]:
    return -z, np.full_like(z, -1.0)


def _logistic(z: Floats) -> tuple[Floats, Floats]:
    rate = np.pi / np.sqrt(3)
    bend = np.tanh(rate * z / 2)
    return -rate * bend, rate**2 / 2 * (bend**2 - 1)


def _beta(z: Floats) -> tuple[Floats, Floats]:
    """Beta(6, 6), whose density is proportional to `(13 − z²)⁵`."""
    edge = 0.95 * np.sqrt(13)  # the score has poles at the ends, and 2 draws in 10⁷ lie beyond this
    z = np.clip(z, -edge, edge)
    return -10 * z / (13 - z**2), -10 * (13 + z**2) / (13 - z**2) ** 2


# Each has mean 0 and variance 1.
DENSITIES = {"gaussian": _gaussian, "logistic": _logistic, "beta": _beta}


def check_score_function(value: Any) -> None:
    if not (callable(value) or (isinstance(value, str) and value in DENSITIES)):
        raise refuse("score_function", value, "a function that returns p′(x)/p(x)", DENSITIES)


def standard_scores(
    function: ScoreFunction, X: Floats, columns: Ints, mean: Floats, sd: Floats
) -> tuple[Floats, Floats]:
    """s and s′ of the standardised `columns` of X. `mean` and `sd` cover all of X's columns."""
    if isinstance(function, str):
        return DENSITIES[function]((X[:, columns] - mean[columns]) / sd[columns])
    above, below = X + _STEP * sd, X - _STEP * sd
    score, upper, lower = (_evaluate(function, at, columns) * sd[columns] for at in (X, above, below))
    return score, (upper - lower) * (sd[columns] / (above - below)[:, columns])


def _evaluate(function: Callable[[Floats], Any], X: Floats, columns: Ints) -> Floats:
    values = np.asarray(function(X.copy()), dtype=np.float64)
    if values.shape != X.shape:
        raise ValueError(f"score_function must return its argument's shape, {X.shape}; got {values.shape}.")
    values = values[:, columns]
    if not np.isfinite(values).all():
        where = X[:, columns][~np.isfinite(values)][0]
        raise ValueError(f"score_function is not finite at {where}. The density must be positive around X.")
    return values
