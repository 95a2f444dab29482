"""Keeping out of a fitted model the labels that it does not need, such as a column of e-mail addresses."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from dmmi.data import Withheld
from dmmi.data.table import Feature
from dmmi.estimator._fitted import Fitted
from dmmi.export import takes_numbers
from dmmi.terms import Axis


def withhold_unused(fitted: Fitted) -> Fitted:
    """The same fit. Of a column that no prediction uses, it keeps only the labels that the intervals use."""
    used = _used_features(fitted.model)
    of_intervals = list(_axes_in(fitted.intervals))
    features = [
        feature
        if position in used or not feature.has_levels
        else _keeping(feature, [axis for axis in of_intervals if axis.feature == position])
        for position, feature in enumerate(fitted.schema.features)
    ]
    # After an edit, a histogram may hold the values of a number that was taken as levels.
    distributions = replace(fitted.distributions, features=fitted.distributions.features.only(used))
    return replace(fitted, schema=fitted.schema.with_features(features), distributions=distributions)


def _used_features(model: Any) -> set[int]:
    """A term that is flat over the training rows has no importance, but is still read and shown."""
    important = np.flatnonzero(model.feature_importances).tolist()
    return {*important, *chain(*model.terms), *(axis.feature for axis in _axes_in(model))}


def _axes_in(value: Any) -> Iterator[Axis]:
    if isinstance(value, Axis):
        yield value
    elif is_dataclass(value):
        yield from _axes_in([getattr(value, field.name) for field in fields(value)])
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _axes_in(item)


def _keeping(feature: Feature, axes: Sequence[Axis]) -> Feature:
    """The feature with only the labels that these axes tell apart."""
    if not all(axis.discrete for axis in axes):  # a curve along the codes, on which every level has a place
        return feature
    needed = {int(code) for axis in axes for code in axis.knots}
    codes = feature.withheld.codes if feature.withheld else range(len(feature.levels))
    kept = {code: label for code, label in zip(codes, feature.levels, strict=True) if code in needed}
    return replace(
        feature, levels=tuple(kept.values()), withheld=Withheld(tuple(kept), takes_numbers(feature))
    )
