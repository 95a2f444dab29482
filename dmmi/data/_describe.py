"""From the survey of a table to its schema, refusing what the estimator does not take."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from dmmi.data._columns import Column
from dmmi.data._inputs import Layout
from dmmi.data._labels import name_columns, sort_key
from dmmi.data._mistakes import warn_if_misread, warn_if_target
from dmmi.data._moments import Moments
from dmmi.data._schema import Accepts, Schema
from dmmi.data._survey import MAX_LEVELS, Survey, common_kind
from dmmi.data.table import Feature
from dmmi.exceptions import LimitWarning, warn

# Within these, a difference of values and its reciprocal have room to spare in a float.
_LARGEST, _LEAST_RANGE = 1e305, 1e-305


def describe(survey: Survey, layout: Layout, accepts: Accepts) -> Schema:
    """The schema of the whole table. Refuses what the estimator does not take."""
    assert survey.X is not None
    assert survey.y is not None
    labels = layout.labels
    kinds = [common_kind(readings) or "levels" for readings in survey.columns]
    check_finite(np.isinf(survey.X.low) | np.isinf(survey.X.high), labels)
    _check_kinds(kinds, labels, accepts)
    if not accepts.missing:
        check_complete(survey.X.absent > 0, labels, accepts)
    features, ignored, zones = [], [], []
    units = layout.units or [None] * len(labels)
    for j, (*statistics, missing) in enumerate(_statistics(survey.X)):
        kind, tally = kinds[j], survey.tallies[j]
        levels: tuple[Any, ...] = ()
        if tally is None:
            ignored.append(j)
            kind, statistics, missing = "number", [0.0] * 4, 0.0
        elif tally:
            if kind == "levels":
                warn_if_misread(labels[j], sorted(tally, key=sort_key))
                tally = _without_twins(tally)
            levels = _level_order(tally, survey.columns[j] if kind == "ordered" else (), accepts)
            codes, weights = np.array([(c, tally[x]) for c, x in enumerate(levels) if x in tally]).T
            statistics = _statistics(Moments.of(codes[:, None], weights))[0][:4]
        elif kind == "datetime":
            names = {column.zone for column in survey.columns[j]}
            if None in names and len(names) > 1:
                raise ValueError(f"Column {labels[j]!r} of X mixes datetimes with and without a time zone.")
            if zone := survey.columns[j][0].zone:
                zones.append((j, zone))
        mean, sd, low, high = statistics
        features.append(
            Feature(labels[j], kind, mean, sd, low, high, missing, levels, units[j], dict(zones).get(j))
        )
    if ignored:
        warn(
            f"The model ignores the {name_columns([labels[j] for j in ignored])} of X: with more than "
            f"{MAX_LEVELS:,} distinct labels, a column is taken for an identifier. "
            "Group its rare levels to use it.",
            LimitWarning,
        )
    mean, sd, low, high, _ = _statistics(survey.y)[0]
    target = Feature(layout.target, "number", mean, sd, low, high, units=layout.target_units)
    _check_magnitude("y", target)
    for feature in features:
        _check_magnitude(f"Column {feature.label!r} of X", feature)
        warn_if_target(feature, target)
    dims = () if layout.grid is None else (layout.grid.feature_dim, layout.grid.sample_dims)
    return Schema(tuple(features), target, accepts, layout.named, tuple(zones), tuple(ignored), *dims)


def _statistics(moments: Moments) -> list[list[float]]:
    """Each column's mean, sd, low, high and missing share."""
    low, high = (np.where(moments.present > 0, end, 0.0) for end in (moments.low, moments.high))
    missing = moments.absent / (moments.absent + moments.present)
    return np.array([moments.mean.clip(low, high), moments.sd, low, high, missing]).T.tolist()


def _check_magnitude(what: str, feature: Feature) -> None:
    if abs(extreme := max(feature.low, feature.high, key=abs)) > _LARGEST:
        raise ValueError(
            f"{what} holds {extreme:.3g}, which is too large to compute with. If it marks missing values, "
            "replace it with NaN. Otherwise change the units."
        )
    if 0 < feature.high - feature.low < _LEAST_RANGE:
        raise ValueError(
            f"{what} varies by only {feature.high - feature.low:.3g}, which is too small to compute with. "
            "Change the units, or round it to a constant."
        )


def _without_twins(tally: dict[Any, float]) -> dict[Any, float]:
    """One level for 1 and "1", which a CSV reader leaves side by side when it types a file in pieces."""
    merged = dict(tally)
    for label in tally:
        if not isinstance(label, str) and str(label) in tally:
            merged[str(label)] += merged.pop(label)
    return merged


def _level_order(seen: Collection[Any], declared: Sequence[Column], accepts: Accepts) -> tuple[Any, ...]:
    longest = max((column.labels for column in declared), key=len, default=())
    if not set(seen) <= set(longest):  # no order was declared, or each partition inferred its own
        return tuple(sorted(seen, key=sort_key))
    # Where codes count as numbers, a declared level that never occurs still has its place in the order.
    return tuple(label for label in longest if label in seen or not accepts.levels)


def _check_kinds(kinds: Sequence[str], labels: Sequence[Any], accepts: Accepts) -> None:
    if accepts.levels:
        return
    refused = ("levels",) if accepts.ordered else ("levels", "ordered")
    if found := [label for label, kind in zip(labels, kinds, strict=True) if kind in refused]:
        what = "unordered categories" if accepts.ordered else "categories"
        way = "an ordered categorical, " if accepts.ordered else ""
        raise ValueError(
            f"X has text or {what} in the {name_columns(found)}, which {accepts.who} does not take. "
            f'Convert to {way}numbers or indicator columns, or use SSAMRegressor(basis="anova").'
        )


def check_finite(infinite: Any, labels: Sequence[Any]) -> None:
    if infinite.any():
        found = name_columns([labels[j] for j in np.flatnonzero(infinite).tolist()])
        raise ValueError(f"Input X contains infinity in the {found}. Replace it, or drop those rows.")


def check_complete(incomplete: Any, labels: Sequence[Any], accepts: Accepts) -> None:
    if incomplete.any():
        found = name_columns([labels[j] for j in np.flatnonzero(incomplete).tolist()])
        raise ValueError(
            f"Input X contains NaN in the {found}, and {accepts.who} does not take missing values. "
            'Fill or drop them, or use SSAMRegressor(basis="anova") or MMIRegressor.'
        )
