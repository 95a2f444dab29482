"""Rows that the caller passes to a plot."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data import Schema, encode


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
