"""The two papers' synthetic problems, each with the truth that a fit should recover."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dmmi._parameters import check_choice, check_flag, check_integer, check_nonnegative
from dmmi._types import Floats

__all__ = ["AdditiveData", "MonotoneData", "make_additive", "make_monotone"]

Seed = int | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class AdditiveData:
    """A draw from `make_additive`."""

    X: Floats
    y: Floats
    signal: Floats
    """y without its noise."""
    features: tuple[int, ...]
    """The columns that the function uses, ascending."""
    pairs: tuple[tuple[int, int], ...]
    """The pairs of columns that interact, each ascending."""


@dataclass(frozen=True, eq=False)
class MonotoneData:
    """A draw from `make_monotone`."""

    X: Floats
    y: Floats
    signal: Floats
    """y without its noise."""
    features: tuple[int, ...]
    """The columns that the function uses, ascending."""
    coef: Floats
    """(2, features): nonnegative rows of norm 1. `signal` is the link of `X @ coef.T`."""


def _line(x: Floats) -> Floats:
    return 2 * x - 1


def _wave(x: Floats) -> Floats:
    return 2 * np.sin(x) - 1


# A function of the leading columns, how many those are, and the pairs among them that interact.
_ADDITIVE: dict[str, tuple[Callable[..., Floats], int, tuple[tuple[int, int], ...]]] = {
    "a": (lambda a, b, c, d: a + b + c + np.exp(-d), 4, ()),
    "b": (lambda a, b: _line(a) * _line(b), 2, ((0, 1),)),
    "c": (
        lambda a, b, c, d: _wave(a) * _wave(b) * _wave(c) * _wave(d),
        4,
        ((0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)),
    ),
    "e": (lambda a, b, c: _wave(a) * _wave(b) + np.sin(a) * np.sin(c), 3, ((0, 1), (0, 2))),
    "f": (lambda a, b, c, d: 2 * np.exp(a + b + 0.2) + 2 * np.exp(-(c + d)), 4, ((0, 1), (2, 3))),
    "g": (
        lambda a, b, c: _line(a) * _line(b) + _line(b) * _line(c) + _line(a) * _line(c),
        3,
        ((0, 1), (0, 2), (1, 2)),
    ),
}

_LINKS: dict[str, Callable[[Floats], Floats]] = {
    "softplus": lambda z: np.logaddexp(0, 2 * z).sum(axis=1),
    "min": lambda z: z.min(axis=1),
    "sigmoid": lambda z: (0.5 + 0.5 * np.tanh(z)).prod(axis=1),
}


def make_additive(
    function: str = "g",
    n_samples: int = 100,
    n_features: int = 10,
    eta: float = 0.0,
    noise: float = 0.5,
    shuffle: bool = False,
    random_state: Seed = 0,
) -> AdditiveData:
    """Draw one of the problems of Liu, Chen and Huang (2020), section 5.1.

    Parameters
    ----------
    function : {"a", "b", "c", "e", "f", "g"}
        The paper's letter: "a" is additive, "b" one pair, "c" a product of four features, "e" two pairs
        that share a feature, "f" two separate pairs and "g" the three pairs among three features.
    n_samples, n_features : int
    eta : float
        Features are `(W + eta·U)/(1 + eta)`, W and U uniform on [−0.5, 0.5], U shared along a row.
        0 makes them independent.
    noise : float
        The standard deviation of the Gaussian noise.
    shuffle : bool
        Permute the columns, so that the function does not use the first ones.
    random_state : int, Generator or None
    """
    check_choice("function", function, _ADDITIVE)
    formula, n_used, pairs = _ADDITIVE[function]
    check_integer("n_samples", n_samples)
    check_integer("n_features", n_features, low=n_used)
    check_nonnegative("eta", eta)
    check_nonnegative("noise", noise)
    check_flag("shuffle", shuffle)

    rng = np.random.default_rng(random_state)
    X = rng.uniform(-0.5, 0.5, (n_samples, n_features))
    X += eta * rng.uniform(-0.5, 0.5, (n_samples, 1))
    X /= 1 + eta
    signal = formula(*X.T[:n_used])
    y = signal + noise * rng.standard_normal(n_samples)
    place = list(range(n_features))
    if shuffle:
        order = rng.permutation(n_features)
        X, place = X.take(order, axis=1), np.argsort(order).tolist()
    moved = sorted((min(place[a], place[b]), max(place[a], place[b])) for a, b in pairs)
    return AdditiveData(X, y, signal, tuple(sorted(place[:n_used])), tuple(moved))


def make_monotone(
    link: str = "softplus",
    n_samples: int = 500,
    n_features: int = 20,
    sparsity: int = 4,
    distribution: str = "beta",
    noise: float = 0.2,
    random_state: Seed = 0,
) -> MonotoneData:
    """Draw from a sparse monotone model with two indices.

    The features that matter sit at random positions, half in each index, with weights uniform on
    [0.5, 1] before each index is scaled to norm 1. The seed also draws those, so for test rows ask for
    more rows and split them.

    Parameters
    ----------
    link : {"softplus", "min", "sigmoid"}
        `softplus(2z₁) + softplus(2z₂)`, `min(z₁, z₂)` or `sigmoid(2z₁)·sigmoid(2z₂)`.
    n_samples, n_features : int
    sparsity : int
        How many features matter.
    distribution : {"beta", "gaussian"}
        Independent Beta(6, 6), or Gaussian with correlation `0.5^|i−j|`. Both have mean 0 and variance 1.
    noise : float
        The standard deviation of the Gaussian noise, as a share of the signal's.
    random_state : int, Generator or None
    """
    check_choice("link", link, _LINKS)
    check_integer("n_samples", n_samples)
    check_integer("n_features", n_features, low=2)
    check_integer("sparsity", sparsity, low=2, high=n_features)
    check_choice("distribution", distribution, ("beta", "gaussian"))
    check_nonnegative("noise", noise)

    rng = np.random.default_rng(random_state)
    used = rng.choice(n_features, sparsity, replace=False)
    coef = np.zeros((2, n_features))
    coef[np.arange(sparsity) % 2, used] = rng.uniform(0.5, 1, sparsity)
    coef /= np.linalg.norm(coef, axis=1, keepdims=True)

    if distribution == "beta":
        X = (rng.beta(6, 6, (n_samples, n_features)) - 0.5) * np.sqrt(52)  # its variance is 1/52
    else:
        X = rng.standard_normal((n_samples, n_features))
        for column in range(1, n_features):
            X[:, column] = 0.5 * X[:, column - 1] + np.sqrt(0.75) * X[:, column]
    signal = _LINKS[link](X @ coef.T)
    y = signal + noise * signal.std() * rng.standard_normal(n_samples)
    return MonotoneData(X, y, signal, tuple(sorted(used.tolist())), coef)
