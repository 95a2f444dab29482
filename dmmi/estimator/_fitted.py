"""What a fit leaves behind, as records: the whole content of a saved model."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from dmmi._records import record
from dmmi.data import Schema
from dmmi.intervals import Intervals
from dmmi.report import Distributions
from dmmi.store import UnstorableError, encode


@record("fitted")
class Fitted:
    """All that an estimator learned from its data."""

    schema: Schema
    model: Any
    """The estimator's own record. `dmmi.estimator` lists what it offers."""
    intervals: Intervals | None
    """What `predict_interval` needs. None for a classifier."""
    distributions: Distributions
    n_rows: int | None
    """The training rows of positive weight. None in a model of format 1."""


@record("not-saved")
class NotSaved:
    """Stands for a parameter that is code, such as a splitter, in a loaded model."""

    kind: str

    def __repr__(self) -> str:
        return f"<{self.kind}, not saved>"


@record("saved-model")
class Saved:
    estimator: str
    parameters: dict[str, Any]
    """As they were in the fit."""
    fitted: Fitted
    probe: np.ndarray | None = None
    """If prediction needs a function: predictions at `probe_rows`, by which `load` knows it again."""


def probe_rows(schema: Schema) -> np.ndarray:
    """A few points within the features' ranges."""
    low, high = np.array([(feature.low, feature.high) for feature in schema.features]).T
    golden_steps = np.arange(1, 8 * len(low) + 1).reshape(-1, 8).T * 0.6180339887498949 % 1
    return np.ascontiguousarray(low + (high - low) * golden_steps)


def as_data(parameter: Any) -> Any:
    """A copy of a parameter in the types that can be stored, or `NotSaved`."""
    try:
        plain = _plain(parameter)
        encode(plain)
    except UnstorableError:
        return NotSaved(type(parameter).__name__)
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | range | frozenset):
        return tuple(map(_plain, value))
    if isinstance(value, list | set | pd.Index):
        return list(map(_plain, value))
    if isinstance(value, Real) and not isinstance(value, Integral):
        return float(value)
    return value.copy() if isinstance(value, np.ndarray) else value
