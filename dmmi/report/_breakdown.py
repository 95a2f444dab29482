"""One row's prediction as a baseline plus parts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data import Schema, encode
from dmmi.report._models import is_additive
from dmmi.report._view import View

_ORDERS = 64


@dataclass(frozen=True)
class Breakdown:
    baseline: float
    features: list[tuple[int, ...]]
    """Those behind each part."""
    parts: Floats
    prediction: float
    """The baseline plus the parts, unless the model clips."""


def encode_row(row: Any, schema: Schema) -> Floats:
    """One row, in any form that `predict` takes, or as a Series, a mapping or a flat array."""
    is_grid = hasattr(row, "coords")
    if is_grid:
        count = math.prod(size for dim, size in row.sizes.items() if dim != schema.feature_dim)
    else:
        if isinstance(row, pd.Series | Mapping):
            row = pd.DataFrame([dict(row.items())])
        elif np.ndim(row) == 0:
            raise ValueError(f'plot("row", row) needs one row of X, such as X.iloc[0] or X[0]; got {row!r}.')
        elif np.ndim(row) == 1:
            row = np.asarray(row, dtype=object)[np.newaxis]
        count = len(row)
    if count != 1:
        raise ValueError(f'plot("row", row) explains one row; got {count:,}.')
    (encoded,) = encode(row, schema)
    if is_grid and np.isnan(encoded).all():
        raise ValueError("The cell is masked: it has no value of any feature, and so no prediction.")
    return encoded


def break_down(view: View, row: Floats) -> Breakdown:
    model, X = view.model, row[np.newaxis]
    prediction = float(model.predict(X)[0])
    if is_additive(model):
        return Breakdown(model.intercept, list(model.terms), model.predict_terms(X)[0], prediction)
    baseline, parts = _shapley_values(view, row)
    return Breakdown(baseline, [(feature,) for feature in view.features], parts, prediction)


def _shapley_values(view: View, row: Floats) -> tuple[float, Floats]:
    """Move from the typical row to this one a feature at a time, and average over orders of the moves.

    In every order the changes add up to the whole, and each has the sign that monotonicity demands.
    """
    start = view.index_parts(view.typical_row())
    moves, origin = view.index_parts(row) - start, start.sum(axis=0)
    baseline = float(view.model.link(origin[np.newaxis])[0])
    if not len(moves):
        return baseline, np.zeros(0)
    orders = np.random.default_rng(0).random((_ORDERS, len(moves))).argsort(axis=1)
    orders = np.vstack([orders, orders[:, ::-1]])  # with its reverse, an order is exact for pairwise effects
    paths = origin + np.cumsum(moves[orders], axis=1)
    values = view.model.link(paths.reshape(-1, len(origin))).reshape(orders.shape)
    changes = np.diff(values, axis=1, prepend=baseline)
    return baseline, np.bincount(orders.ravel(), changes.ravel()) / len(orders)
