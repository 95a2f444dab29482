"""The cells of the design, and their tables."""

import zlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.calibration._responses import NOISES, RESPONSES, Noise, Response
from benchmarks.calibration._truths import PAIR, TRUTHS, Truth

NEW_ROWS = 1000
EFFECT_ROWS = 300  # an effect is judged at so many training rows


@dataclass(frozen=True)
class Draw:
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    X_new: pd.DataFrame
    y_new: np.ndarray
    truth: np.ndarray
    """At the new rows, what the loss estimates: the mean, the quantile or the probabilities."""
    noisiest: np.ndarray
    """Marks the noisiest fifth of the new rows. Where the noise is even it marks none."""
    effects: dict[str, np.ndarray]
    """Each true main effect at the first `EFFECT_ROWS` training rows, with mean 0 over all of them."""


@dataclass(frozen=True)
class Cell:
    truth_name: str
    noise_name: str
    n_rows: int
    """Before any are repeated."""
    response_name: str
    n_draws: int
    family: str = "additive"
    """Or "mmi" or "ssam", which have intervals but no bands."""

    @property
    def name(self) -> str:
        prefix = "" if self.family == "additive" else f"{self.family}-"
        return f"{prefix}{self.truth_name}-{self.noise_name}-{self.n_rows}-{self.response_name}"

    @property
    def truth(self) -> Truth:
        return TRUTHS[self.truth_name]

    @property
    def noise(self) -> Noise:
        return NOISES[self.noise_name]

    @property
    def response(self) -> Response:
        return RESPONSES[self.response_name]

    def draw(self, seed: int) -> Draw:
        # Cells that shared their random numbers would share their luck.
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        X = self.truth.features(rng, self.n_rows + NEW_ROWS)
        weight = rng.lognormal(0, self.noise.weight_spread, self.n_rows)
        effects = {
            name: np.multiply.outer(curve(X[name].to_numpy()), self.response.loading(position))
            for position, (name, curve) in enumerate(self.truth.curves.items())
        }
        product = self.truth.pair * X[list(PAIR)].prod(axis=1).to_numpy()
        link = np.multiply.outer(product, self.response.loading(0)) + sum(effects.values())
        truth = self.response.from_link(self.response.intercept + link - link.mean(axis=0))
        scale = self.noise.scale(self.truth.rank(X))
        y = self.response.sample(rng, truth, scale, self.noise.heavy)

        train = np.tile(np.arange(self.n_rows), self.noise.copies)
        new = slice(self.n_rows, None)
        return Draw(
            X=X.iloc[train].reset_index(drop=True),
            y=y[train],
            weight=weight[train] if self.noise.weight_spread else None,
            X_new=X.iloc[new].reset_index(drop=True),
            y_new=y[new],
            truth=truth[new],
            noisiest=scale[new] > np.quantile(scale[new], 0.8),
            effects={
                name: effect[train[:EFFECT_ROWS]] - np.average(effect[: self.n_rows], axis=0, weights=weight)
                for name, effect in effects.items()
            },
        )


# A covering design. Each of the first six truths meets each kind of noise, and each loss meets each kind
# that it can have. Cells that are quick to fit have more draws.
_DESIGN = (
    Cell("sparse", "even", 400, "squared_error", 10),
    Cell("sparse", "even", 1000, "two_classes", 10),
    Cell("sparse", "even", 400, "poisson", 10),
    Cell("sparse", "even", 60, "squared_error", 10),
    Cell("sparse", "even", 20_000, "rare_poisson", 6),
    Cell("sparse", "uneven", 2000, "squared_error", 10),
    Cell("sparse", "uneven", 1000, "quantile90", 10),
    Cell("sparse", "heavy", 1000, "gamma", 10),
    Cell("sparse", "weights", 600, "negative_binomial", 10),
    Cell("sparse", "wild_weights", 2000, "squared_error", 10),
    Cell("sparse", "wild_weights", 2000, "two_classes", 10),
    Cell("sparse", "repeated", 300, "squared_error", 3),
    Cell("weak", "even", 300, "squared_error", 6),
    Cell("weak", "even", 1000, "three_classes", 6),
    Cell("weak", "uneven", 1000, "gamma", 6),
    Cell("weak", "heavy", 500, "median", 6),
    Cell("weak", "weights", 1000, "poisson", 6),
    Cell("weak", "repeated", 300, "negative_binomial", 3),
    Cell("decaying", "even", 300, "squared_error", 6),
    Cell("decaying", "even", 600, "two_classes", 6),
    Cell("decaying", "even", 20_000, "squared_error", 3),
    Cell("decaying", "uneven", 1000, "negative_binomial", 6),
    Cell("decaying", "heavy", 300, "huber", 6),
    Cell("decaying", "weights", 1000, "tweedie", 6),
    Cell("decaying", "repeated", 300, "gamma", 3),
    Cell("kinked", "even", 1000, "quantile90", 10),
    Cell("kinked", "even", 5000, "tweedie", 10),
    Cell("kinked", "uneven", 1000, "poisson", 10),
    Cell("kinked", "heavy", 500, "squared_error", 10),
    Cell("kinked", "weights", 500, "huber", 10),
    Cell("kinked", "repeated", 400, "two_classes", 3),
    Cell("pair", "even", 300, "squared_error", 6),
    Cell("pair", "uneven", 500, "huber", 6),
    Cell("pair", "heavy", 1000, "poisson", 6),
    Cell("pair", "weights", 500, "gamma", 6),
    Cell("pair", "repeated", 300, "median", 3),
    Cell("correlated", "even", 400, "squared_error", 10),
    Cell("correlated", "uneven", 1000, "tweedie", 10),
    Cell("correlated", "heavy", 1000, "negative_binomial", 10),
    Cell("correlated", "weights", 1000, "three_classes", 6),
    Cell("correlated", "repeated", 300, "poisson", 3),
    Cell("nothing", "even", 300, "squared_error", 10),
    Cell("nothing", "even", 300, "two_classes", 10),
    Cell("nothing", "uneven", 500, "squared_error", 10),
    Cell("nothing", "heavy", 500, "tweedie", 10),
    Cell("nothing", "weights", 500, "median", 10),
    Cell("nothing", "repeated", 100, "three_classes", 3),
    Cell("wide", "even", 50, "squared_error", 6),
    Cell("decaying", "even", 100, "squared_error", 2, "mmi"),
    Cell("kinked", "uneven", 500, "squared_error", 2, "mmi"),
    Cell("kinked", "heavy", 500, "gamma", 2, "mmi"),
    Cell("kinked", "repeated", 150, "squared_error", 2, "mmi"),
    Cell("sparse", "uneven", 400, "squared_error", 2, "ssam"),
    Cell("kinked", "weights", 400, "squared_error", 2, "ssam"),
    Cell("sparse", "repeated", 150, "squared_error", 2, "ssam"),
    Cell("wide", "even", 50, "squared_error", 2, "ssam"),
)
CELLS = {cell.name: cell for cell in _DESIGN}
