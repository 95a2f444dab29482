"""Encoded rows with some columns overwritten, as a question's `at` and `reference` ask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from dmmi._parameters import refuse
from dmmi._precision import special_numbers
from dmmi._types import Floats
from dmmi.data._containers import is_xarray
from dmmi.data._encode import Encoder, _Surprises, encode_values
from dmmi.data._labels import plain
from dmmi.data._level_ranges import UNSEEN
from dmmi.data._schema import Feature, Schema


@dataclass(frozen=True)
class Overwrite:
    encoder: Encoder
    columns: Mapping[int, float | Callable[[pd.Series], Any]]
    """By feature: an encoded value, or the user's function of the column, which skips special values."""

    def __call__(self, X: Floats) -> Floats:
        if not self.columns:
            return X
        X = X.copy()
        for feature, value in self.columns.items():
            if not callable(value):
                X[:, feature] = value
                continue
            is_ordinary = special_numbers(X[:, feature], self.encoder.schema.features[feature].special) == 0
            if is_ordinary.any():
                X[is_ordinary, feature] = self._mapped(feature, value, X[is_ordinary, feature])
        if (ranges := self.encoder.ranges) is not None:
            outside = {j: value for j, value in ranges.breaches(X).items() if j in self.columns}
            _Surprises(outside=outside).report(self.encoder.schema, self.encoder.call)
        return X

    def _mapped(self, feature: int, function: Callable[[pd.Series], Any], values: Floats) -> Floats:
        schema = self.encoder.schema
        column = schema.features[feature]

        def apply(some: Floats) -> Floats:
            return _encoded(self.encoder, feature, function(_as_series(column, some)))

        mapped = apply(values)
        # One such as x - x.mean() would give another answer for other chunks.
        if len(mapped) != len(values) or not all(
            np.allclose(apply(values[[row]]), mapped[row], rtol=1e-12, atol=0, equal_nan=True)
            for row in (0, -1)
        ):
            raise ValueError(
                f"The function for {column.label!r} must give one value for each row, from that row alone. "
                "Compute any mean or spread beforehand."
            )
        gaps = np.where(column.has_levels & (values == UNSEEN), UNSEEN, schema.encoded_gap(feature))
        return np.where(np.isnan(mapped), gaps, mapped)


def _as_series(feature: Feature, values: Floats) -> pd.Series:
    series = pd.Series(replace(feature, zone=None).decode(values), copy=True).infer_objects()
    return series if feature.zone is None else series.dt.tz_localize("UTC").dt.tz_convert(feature.zone)


def _encoded(encoder: Encoder, feature: int, values: Any) -> Floats:
    column = encoder.schema.features[feature]
    encoded = encode_values(encoder.schema, feature, values)
    if np.isinf(encoded).any():
        raise ValueError(f"The values of {column.label!r} must be finite.")
    if encoder.ranges is not None and feature in encoder.ranges.levels:
        encoded, is_unknown = encoder.ranges.levels[feature].restore(encoded)
        if is_unknown.any():
            raise ValueError(f"{column.label!r} has no level {column.text(encoded[is_unknown.argmax()])}.")
    return encoded


@dataclass(frozen=True)
class Scenarios:
    """What a question sets, on each of its one or two sides. A list of values gives a case for each."""

    sides: Sequence[Mapping[int, Any]]
    lists: Mapping[int, list[Any]]
    """By feature. Where both sides have a list, it is the same one."""

    @staticmethod
    def of(schema: Schema, at: Any, reference: Any) -> "Scenarios":
        given = {"at": {} if at is None else at} | ({} if reference is None else {"reference": reference})
        sides = []
        lists: dict[int, list[Any]] = {}
        for parameter, entries in given.items():
            if not isinstance(entries, Mapping):
                raise refuse(parameter, entries, "a dict of values by feature")
            side = {schema.find_feature(key, parameter): _as_values(one) for key, one in entries.items()}
            for feature, values in side.items():
                if isinstance(values, list):
                    is_flat = values and all(np.ndim(value) == 0 and not callable(value) for value in values)
                    if not (is_flat and _same(lists.setdefault(feature, values), values)):
                        raise ValueError(
                            f"{parameter} must give {schema.labels[feature]!r} a value, a function or a list "
                            "of values. Lists in both at and reference must be the same."
                        )
            sides.append(side)
        return Scenarios(sides, lists)

    @property
    def compared(self) -> list[int]:
        """The features whose effect the answer shows."""
        if len(self.sides) == 1:
            return list(self.lists)
        at, reference = self.sides
        return [
            j for j in {**at, **reference} if not (j in at and j in reference and _same(at[j], reference[j]))
        ]

    def cases(self, encoder: Encoder, used: Sequence[int]) -> list[list[Overwrite]]:
        """For each combination of the lists' values, what each side does to the features that are `used`."""
        cases = []
        for values in product(*self.lists.values()):
            chosen = dict(zip(self.lists, values, strict=True))
            cases.append([_overwrite(encoder, side, chosen, used) for side in self.sides])
        return cases


def _as_values(given: Any) -> Any:
    """A list, a single value or a function."""
    if isinstance(given, np.ndarray) or is_xarray(given):
        given = np.asarray(given)[()]
    return list(given) if pd.api.types.is_list_like(given) else given


def _overwrite(
    encoder: Encoder, side: Mapping[int, Any], chosen: Mapping[int, Any], used: Sequence[int]
) -> Overwrite:
    columns = {}
    for feature in side.keys() & used:
        column = encoder.schema.features[feature]
        value = chosen[feature] if isinstance(side[feature], list) else side[feature]
        if callable(value):
            columns[feature] = value
        elif not pd.isna(value):
            columns[feature] = float(_encoded(encoder, feature, value)[0])
        elif column.missing:
            columns[feature] = np.nan
        else:
            raise ValueError(f"{column.label!r} had no missing values in training, so they have no effect.")
    return Overwrite(encoder, columns)


def _same(one: Any, other: Any) -> bool:
    first, second = (tuple(each) if isinstance(each, list) else each for each in (one, other))
    return bool(plain(first) == plain(second))
