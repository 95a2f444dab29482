import numpy as np

from dmmi.data.table import Chunk, Feature
from dmmi.intervals import fit_intervals


def intervals_from(X, y, prediction, loss=None, weight=None, offset=None, has_levels=None, fitted=None):
    """The intervals that these held-out predictions give."""
    n, no_folds = len(y), np.zeros((0, len(y)), dtype=bool)
    weight = np.ones(n) if weight is None else weight
    rows = Chunk(X, y.astype(float), weight, np.arange(n), 0, no_folds, no_folds, offset)
    kinds = np.where(has_levels or [False] * X.shape[1], "levels", "number")
    features = [Feature(j, kind, 0.0, 1.0, 0.0, 1.0) for j, kind in enumerate(kinds)]
    return fit_intervals(rows, prediction if fitted is None else fitted, prediction, features, loss)
