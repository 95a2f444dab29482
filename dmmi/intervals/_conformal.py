"""Intervals of the form prediction ± q · scale(x), where q is a conformal quantile of |residual| / scale."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dmmi._records import record
from dmmi._types import Floats
from dmmi.intervals._noise import Noise, fit_noise

_FOLDS = 5
_KEPT_SCORES = 500
_KEPT_LARGEST = 100


@record("calibration")
class Calibration:
    """What intervals need. It holds no rows: only the noise's curves and quantiles of the scores."""

    noise: Noise
    """A function of the features and, as the last column, the prediction."""
    scores: Floats
    coverages: Floats
    """Increasing: the coverage that each score gives."""
    n_rows: int
    held_out: bool
    """False if the residuals are the training rows' own, which are too small."""

    def multiplier(self, coverage: float) -> float:
        place = int(np.searchsorted(self.coverages, coverage - 1e-12))
        if place == len(self.scores):
            most = math.floor(self.coverages[-1] * 1e5) / 1e5
            raise ValueError(
                f"coverage={coverage} needs more rows: the {self.n_rows:,} residuals of this fit "
                f"support a coverage of at most {most}."
            )
        return float(self.scores[place])

    def bounds(self, predict: Callable[[Floats], Floats], multiplier: float, X: Floats) -> Floats:
        """(rows, 2): the lower and the upper end."""
        prediction = predict(X)
        half_width = multiplier * self.noise.scale(np.column_stack([X, prediction]))
        return np.column_stack([prediction - half_width, prediction + half_width])


def calibrate(
    X: Floats, y: Floats, weight: Floats, prediction: Floats, has_levels: Sequence[bool], held_out: bool
) -> Calibration:
    """Calibrate on rows, at least one, and on their predictions."""
    errors = np.abs(y - prediction)
    # A scale fitted to the rows that it then scores would make the scores too small.
    folds = np.random.default_rng(0).permutation(len(y)) % _FOLDS if held_out else None
    noise, scales = fit_noise(np.column_stack([X, prediction]), [*has_levels, False], errors, folds)
    scores = errors / scales
    order = np.argsort(scores)
    weight = weight / weight.max()
    # The new row counts too, with a typical weight. Under equal weights the k-th score covers k / (n + 1).
    coverages = np.cumsum(weight[order]) / (weight.sum() + weight @ weight / weight.sum())
    # Dropping a score only rounds a request up to the next.
    spaced = np.searchsorted(coverages, np.linspace(0, 1, _KEPT_SCORES + 1) - 1e-12)
    kept = np.union1d(spaced[spaced < len(y)], np.arange(len(y))[-_KEPT_LARGEST:])
    return Calibration(noise, scores[order][kept], coverages[kept], len(y), held_out)
