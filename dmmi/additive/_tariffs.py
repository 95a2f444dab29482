"""What a tariff's author says of a feature: its ranges, its special values, and its fixed effects."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from dmmi._parameters import is_integer, is_number, refuse
from dmmi._precision import without_special
from dmmi._records import record
from dmmi._types import Floats
from dmmi.data import encode_values
from dmmi.data.table import Chunk, Feature, Table
from dmmi.terms import Axis

_MOST_RANGES = 100  # an interaction takes them all


@record("bins")
class Bins:
    """The shape of a number or a date that has one effect for each of its ranges, for `shapes`.

    Parameters
    ----------
    cuts : list or int
        The ascending values at which a new range starts: `[25, 35]` gives under 25, from 25 to under 35,
        and 35 or more. A number asks for at most so many ranges, at round cuts that the fit chooses.
    """

    cuts: Any

    def __post_init__(self) -> None:
        cuts: Any = tuple(map(_as_data, self.cuts)) if is_list(self.cuts) else self.cuts
        count = cuts if is_integer(cuts) else len(cuts) + 1 if isinstance(cuts, tuple) else 0
        if not 2 <= count <= _MOST_RANGES:
            raise refuse("cuts", self.cuts, f"a number of ranges from 2 to {_MOST_RANGES}, or their cuts")
        if is_integer(cuts):
            cuts = int(cuts)
        elif all(map(is_number, cuts)):
            _check_ascending(np.array(cuts), cuts)
        elif not all(isinstance(cut, str) for cut in cuts):
            raise ValueError(
                f"cuts must be finite numbers, dates or durations; got {self.cuts!r}. The outer ranges are "
                "open, so leave out any infinite end."
            )
        object.__setattr__(self, "cuts", cuts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bins) and other.cuts == self.cuts

    def __hash__(self) -> int:
        return hash(self.cuts)


def is_list(value: Any) -> bool:
    return np.iterable(value) and not isinstance(value, str | Mapping)


def _as_data(value: Any) -> Any:
    """A number or text, which a saved model can hold."""
    if isinstance(value, np.timedelta64 | timedelta):
        return f"{value / np.timedelta64(1, 's'):.9f}s"
    if isinstance(value, np.datetime64 | date):
        return str(value)
    if isinstance(value, np.float32):
        return float(str(value))
    return value.item() if isinstance(value, np.generic) else value


def _check_ascending(cuts: Floats, given: Any) -> None:
    if not np.all(np.diff(cuts) > 0):
        raise ValueError(f"The cuts of Bins must ascend; got {list(given)}. Sort them, and drop any repeat.")


def _encoded(table: Table, position: int, values: Iterable[Any], parameter: str) -> Floats:
    has_levels = table.features[position].has_levels
    try:
        encoded = [encode_values(table, position, v if has_levels else _as_data(v))[0] for v in values]
    except ValueError as error:
        raise ValueError(f"{parameter} does not suit {table.labels[position]!r}: {error}") from None
    if not np.isfinite(encoded).all():
        raise ValueError(
            f"{parameter} gives {table.labels[position]!r} a missing or infinite value. Leave it out: a "
            "missing value always has an effect of its own."
        )
    return np.array(encoded)


def _check_is_number(feature: Feature, parameter: str) -> None:
    if feature.has_levels or feature.kind == "boolean":
        raise ValueError(
            f"{parameter} needs numbers or dates, but {feature.label!r} holds levels, which have an effect "
            "each. Give it as a number, or leave it out."
        )


def cuts_of(shape: Bins, table: Table, position: int) -> Floats | int:
    """The encoded cuts, or the most ranges if the fit is to choose them."""
    _check_is_number(table.features[position], "Bins")
    if isinstance(shape.cuts, int):
        return shape.cuts
    cuts = _encoded(table, position, shape.cuts, "Bins")
    _check_ascending(cuts, shape.cuts)
    return cuts


def with_special_values(table: Table, given: Iterable[tuple[Any, Any]]) -> tuple[Feature, ...]:
    """The features with their special values, and with the statistics of their other values."""
    features = list(table.features)
    for key, values in given:
        position = table.find_feature(key, "special_values")
        feature = features[position]
        _check_is_number(feature, "special_values")
        special = tuple(np.unique(_encoded(table, position, values, "special_values")).tolist())
        feature = replace(feature, special=special)
        parts = np.array(table.rows.map(_ordinary_moments, position, feature))
        if weight := parts[:, 0].sum():
            low, high = float(parts[:, 3].min()), float(parts[:, 4].max())
            means = parts[:, 1]
            mean = float(np.clip(parts[:, 0] @ means / weight, low, high))
            squares = parts[:, 2].sum() + parts[:, 0] @ ((means - mean) / feature.scale) ** 2
            sd = feature.scale * float(np.sqrt(squares / weight)) * (low < high)
            share = max(1 - feature.missing - float(weight) / table.effective_rows, 0.0)
            feature = replace(feature, mean=mean, sd=sd, low=low, high=high, special_share=share)
        elif feature.missing < 1:
            raise ValueError(
                f'All values of {feature.label!r} are special. Give it the shape "levels" instead.'
            )
        features[position] = feature
    return tuple(features)


def _ordinary_moments(chunk: Chunk, position: int, feature: Feature) -> list[Any]:
    """The weight, the mean, the standardised sum of squares, the least value and the greatest."""
    x = without_special(chunk.X[:, position], feature.special)
    x, weight = x[~np.isnan(x)], chunk.weight[~np.isnan(x)]
    if not len(x):
        return [0.0, feature.mean, 0.0, np.inf, -np.inf]
    mean = np.average(x, weights=weight)
    return [weight.sum(), mean, weight @ ((x - mean) / feature.scale) ** 2, x.min(), x.max()]


def fixed_effects(table: Table, position: int, given: Any, cuts: Floats | int | None) -> tuple[Axis, Floats]:
    """An axis of the feature's ranges, or of its fixed levels, and each slot's effect. A free one has NaN."""
    feature = table.features[position]
    if isinstance(cuts, int):
        raise ValueError(f"fixed names {feature.label!r}, whose cuts are not yet known. Give Bins the cuts.")
    keys, effects = zip(*given.items(), strict=True)
    values = _encoded(table, position, keys, "fixed")
    if cuts is None:
        axis = Axis(position, np.unique(values), discrete=True)
    else:
        axis = Axis.of_ranges(position, cuts, feature.low, feature.special)
    slots = axis.places(values).astype(np.intp)
    if len(set(slots)) < len(slots) or slots.max() >= axis.missing:
        raise ValueError(
            f"fixed must name each level or range of {feature.label!r} at most once, and no special value; "
            f"got {list(keys)}."
        )
    by_slot = np.full(axis.size, np.nan)
    by_slot[slots] = effects
    return axis, by_slot
