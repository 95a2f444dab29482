"""The true functions, and the features that they are drawn on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr

from benchmarks.tables import curves as _curves

Curve = Callable[[np.ndarray], np.ndarray]

PAIR = ("x0", "x1")


@dataclass(frozen=True)
class Truth:
    description: str
    n_features: int
    curves: Mapping[str, Curve]
    """By feature. The other features are idle."""
    uniform: bool = False
    """Whether the features are uniform on [0, 1], and not standard normal."""
    correlation: float = 0.0
    """Between each feature and the next."""
    pair: float = 0.0
    """The coefficient of the product of `PAIR`."""

    @property
    def is_sparse(self) -> bool:
        return len(self.curves) < self.n_features

    def features(self, rng: np.random.Generator, n_rows: int) -> pd.DataFrame:
        values = rng.normal(size=(n_rows, self.n_features))
        for column in range(1, self.n_features):
            values[:, column] *= np.sqrt(1 - self.correlation**2)
            values[:, column] += self.correlation * values[:, column - 1]
        return pd.DataFrame(ndtr(values) if self.uniform else values).add_prefix("x")

    def rank(self, X: pd.DataFrame) -> np.ndarray:
        """The first feature's quantile, with which uneven noise grows."""
        first = X["x0"].to_numpy()
        return first if self.uniform else ndtr(first)


def _named(*curves: Curve) -> dict[str, Curve]:
    return {f"x{position}": curve for position, curve in enumerate(curves)}


def _times(size: float, curve: Curve) -> Curve:
    return lambda x: size * curve(x)


def _line(x: np.ndarray) -> np.ndarray:
    return x


_GU_WAHBA = [_times(0.5, curve) for curve in _curves.TRUTHS.values()]
_DECAYING = _named(*(_times(1 / rank, np.tanh) for rank in range(1, 21)))
_KINKED = _named(
    lambda x: 4 * np.maximum(x - 0.6, 0), lambda x: 1.0 * (x > 0.35), lambda x: 3 * np.abs(x - 0.5)
)

TRUTHS = {
    "sparse": Truth("Gu and Wahba's three curves, and three idle features", 6, _named(*_GU_WAHBA), True),
    "weak": Truth("20 lines of slope 0.12", 20, _named(*[_times(0.12, _line)] * 20)),
    "decaying": Truth("20 curves, tanh(xⱼ) / j", 20, _DECAYING),
    "kinked": Truth("A hinge, a step and a V, and three idle features", 6, _KINKED, True),
    "pair": Truth(
        "The decaying curves, and 0.25 times the product of two features", 20, _DECAYING, pair=0.25
    ),
    "correlated": Truth(
        "Gu and Wahba's curves, each next to an idle feature; neighbours have a correlation of 0.8",
        6,
        dict(zip(("x0", "x2", "x4"), _GU_WAHBA, strict=True)),
        uniform=True,
        correlation=0.8,
    ),
    "nothing": Truth("Ten idle features", 10, {}),
    "wide": Truth("Two lines of slope 1, and 198 idle features", 200, _named(_line, _line)),
}
