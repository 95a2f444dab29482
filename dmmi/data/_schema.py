"""What an estimator takes, and what a fitted one remembers of its input."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from dmmi._records import record
from dmmi.data._features import Feature, FeatureLookup
from dmmi.data._labels import label_index, name_columns


@record("accepts")
class Accepts:
    """The columns that an estimator takes besides numbers, booleans, datetimes and timedeltas."""

    missing: bool
    levels: bool
    """Text and unordered categoricals."""
    ordered: bool
    """Ordered categoricals. Without `levels`, their codes count as numbers."""
    who: str
    """The estimator or mode, for messages."""
    classes: bool = False
    """Whether y holds class labels, and not numbers."""
    groups: bool = False
    """Whether the model needs each row's group. Otherwise groups only shape the folds."""


@record("schema")
class Schema(FeatureLookup):
    """All that is needed to encode later input as the training table was encoded."""

    features: tuple[Feature, ...]
    target: Feature
    accepts: Accepts
    named: bool = False
    """Whether the columns had names. Otherwise their labels are their positions."""
    zones: tuple[tuple[int, str], ...] = ()
    """The position and time zone of each datetime column that had one."""
    ignored: tuple[int, ...] = ()
    """Columns with too many levels. They are encoded as the constant 0."""
    feature_dim: Any = None
    """The dimension that held the features, where X was a DataArray."""
    sample_dims: tuple[Any, ...] = ()
    """The dimensions of y, where X was a Dataset or DataArray."""

    @property
    def has_positions(self) -> bool:
        """Whether the user chose the features' order. A Dataset's variables are put in order of name."""
        was_dataset = bool(self.sample_dims) and self.feature_dim is None
        return not (was_dataset and self.named and len(self.features) > 1)

    def locate(self, names: Sequence[Any] | None, width: int) -> list[int] | None:
        """Where each feature is among these columns, or None if they are the features, in order."""
        labels = self.labels
        if names is not None and list(names) == labels:
            return None
        if names is not None and list(names) == list(range(width)) and set(names).isdisjoint(labels):
            names = None  # a frame around a bare array has no names to match
        if names is not None and (self.named or set(names) == set(labels)):
            counts = Counter(names)
            if absent := [label for label in labels if label not in counts]:
                raise ValueError(f"X lacks the {name_columns(absent)}, on which the model was fitted.")
            if repeated := [label for label in labels if counts[label] > 1]:
                raise ValueError(f"X has the {name_columns(repeated)} more than once.")
            places = {name: place for place, name in enumerate(names)}
            return [places[label] for label in labels]
        if not self.has_positions:
            raise ValueError(
                "X has no column names, and the model was fitted on a Dataset, whose variables have no "
                f"order. Pass a Dataset or a DataFrame with the {name_columns(labels)}."
            )
        if width != len(labels):
            raise ValueError(
                f"X has {width} features, but dmmi is expecting {len(labels)} features as input."
            )
        return None

    def decode(self, feature: int, values: Any) -> np.ndarray:
        """One feature's encoded values as the user knows them.

        Levels give their labels (None where missing or unseen), booleans False and True, and
        timedeltas and datetimes NumPy's types, on the clock of the column's own time zone.
        """
        values = np.asarray(values, dtype=np.float64)
        kind, levels = self.features[feature].kind, self.features[feature].levels
        if kind == "number":
            return values
        if kind in ("datetime", "timedelta"):
            ticks = np.round(values * 1e6).astype("timedelta64[us]")
            if kind == "timedelta":
                return ticks
            moments = np.datetime64(0, "us") + ticks
            if (zone := dict(self.zones).get(feature)) is None:
                return moments
            local = pd.DatetimeIndex(moments.ravel(), tz="UTC").tz_convert(zone).tz_localize(None)
            return local.to_numpy().reshape(values.shape)
        codes = np.rint(np.nan_to_num(values, nan=-1)).astype(np.intp)
        return label_index([*(levels or (False, True)), None]).to_numpy()[codes]
