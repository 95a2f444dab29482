"""A two-class table of ten features and any height, drawn in chunks, whose true log odds are known."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zarr
from scipy.special import expit

from benchmarks.tables.large import Stored

N_FEATURES = 10
HEIGHTS = (100_000, 1_000_000, 10_000_000)
TRUTH = (
    "The log odds have three strong curves and a pair, and then what only many rows show: a ripple, a step, "
    "a weak curve and a weak pair. That makes seven terms. Two of the ten features are idle."
)
_CHUNK_ROWS, _TEST_ROWS = 125_000, 100_000


def log_odds(X: np.ndarray) -> np.ndarray:
    a, b, c, d, e, f, g, h = X.T[:8].astype(float)
    strong = np.sin(3 * a) + 1.5 * b**2 - np.tanh(3 * c) + d * np.sin(2 * e)
    weak = 0.05 * np.sin(25 * a) + 0.1 * (f > 0.3) + 0.03 * np.cos(4 * g) + 0.05 * g * h
    return strong + weak - 1


def _draw(n_rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, N_FEATURES)).astype(np.float32)
    return X, (rng.random(n_rows) < expit(log_odds(X))).astype(np.int8)


def chunks(n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for seed, start in enumerate(range(0, n_rows, _CHUNK_ROWS), 1):
        yield _draw(min(_CHUNK_ROWS, n_rows - start), seed)


def new_rows() -> np.ndarray:
    return _draw(_TEST_ROWS, seed=0)[0]


def scores(predicted_log_odds: np.ndarray) -> dict[str, float]:
    """On `new_rows`. The log loss is its mean over their labels, so that it has no noise of its own."""
    predicted, truth = np.asarray(predicted_log_odds, float), log_odds(new_rows())
    return {
        "loss": float(np.mean(np.logaddexp(0, predicted) - expit(truth) * predicted)),
        "error": float(np.mean((predicted - truth) ** 2)),
    }


@contextmanager
def stored_tall(n_rows: int) -> Iterator[Stored]:
    """The table in Zarr. It is never whole in memory."""
    with tempfile.TemporaryDirectory(prefix="dmmi-bench-") as name:
        folder = Path(name)
        X = zarr.create_array(
            folder / "X", shape=(0, N_FEATURES), chunks=(_CHUNK_ROWS, N_FEATURES), dtype="f4"
        )
        y = zarr.create_array(folder / "y", shape=(0,), chunks=(_CHUNK_ROWS,), dtype="i1")
        for X_chunk, y_chunk in chunks(n_rows):
            X.append(X_chunk)
            y.append(y_chunk)
        yield Stored(folder, new_rows(), log_odds(new_rows()))
