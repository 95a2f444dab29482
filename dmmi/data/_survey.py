"""The first pass over the rows: each column's kind, statistics and levels, merged over chunks."""

import warnings
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data._columns import NUMBER, Column, parse_block, parse_column
from dmmi.data._inputs import Layout, Span
from dmmi.data._labels import listing, name_columns, sort_key
from dmmi.data._moments import Moments
from dmmi.data._schema import Accepts, Schema
from dmmi.data.table import Feature
from dmmi.runtime import Resident

MAX_LEVELS = 50_000

# Each label's weight, or None once there are more than MAX_LEVELS labels.
Tally = dict[Any, float] | None


@dataclass(frozen=True)
class Part(Resident):
    """The kept rows of a span, perhaps none, with level and group codes of its own."""

    X: Floats
    columns: dict[int, Column]
    y: Floats
    weight: Floats
    position: Ints
    groups: Floats | None
    group_labels: Sequence[Any]


def parse_span(labels: Sequence[Any], as_levels: Collection[int], span: Span) -> Part:
    block = parse_block(span.X, labels, as_levels)
    groups, column = (None, NUMBER) if span.groups is None else parse_column(span.groups, "groups", True)
    if groups is not None and np.isnan(groups).any():
        raise ValueError(f"groups has a missing value in row {span.position[np.isnan(groups)][0]}.")
    return Part(block.values, block.columns, span.y, span.weight, span.position, groups, column.labels)


@dataclass(frozen=True)
class Survey:
    """What some consecutive parts hold. All but `sizes` covers only the parts that have rows."""

    sizes: list[int]
    X: Moments | None = None
    y: Moments | None = None
    columns: Sequence[tuple[Column, ...]] = ()
    """Each column's distinct readings, from the parts where it has values. Only "ordered" keeps labels."""
    tallies: Sequence[Tally] = ()
    groups: Tally = None

    @staticmethod
    def of(part: Part) -> "Survey":
        if not len(part.y):
            return Survey([0])
        with np.errstate(over="ignore"):
            if part.weight.sum() > 1e300:
                raise ValueError("sample_weight sums to more than 1e300. Scale the weights down.")
        X = Moments.of(part.X, part.weight)
        columns: list[tuple[Column, ...]] = [(NUMBER,) if weight else () for weight in X.present.tolist()]
        tallies: list[Tally] = [{}] * len(columns)
        for j, column in part.columns.items():
            if columns[j]:
                columns[j] = (Column("levels") if column.kind == "levels" else column,)
                if column.labels:
                    tallies[j] = _tally(part.X[:, j], column.labels, part.weight)
        groups = None if part.groups is None else _tally(part.groups, part.group_labels, np.ones(len(part.y)))
        return Survey([len(part.y)], X, Moments.of(part.y[:, None], part.weight), columns, tallies, groups)

    @staticmethod
    def merge(*surveys: "Survey") -> "Survey":
        if len(surveys) == 1:
            return surveys[0]
        sizes = [size for survey in surveys for size in survey.sizes]
        full = [survey for survey in surveys if any(survey.sizes)]
        if not full:
            return Survey(sizes)
        return Survey(
            sizes,
            Moments.merge(*(survey.X for survey in full if survey.X)),
            Moments.merge(*(survey.y for survey in full if survey.y)),
            [_distinct(readings) for readings in zip(*(survey.columns for survey in full), strict=True)],
            [_add(tallies) for tallies in zip(*(survey.tallies for survey in full), strict=True)],
            _add([survey.groups for survey in full]),
        )

    def mixed_columns(self) -> set[int]:
        """Columns whose parts disagree, as numbers in one and text in another do. They are all levels."""
        return {j for j, readings in enumerate(self.columns) if len(readings) > 1 and not _kind(readings)}


def _tally(codes: Floats, labels: Sequence[Any], weight: Floats) -> Tally:
    present = ~np.isnan(codes)
    totals = np.bincount(codes[present].astype(np.intp), weight[present])
    used = np.flatnonzero(totals)
    if len(used) > MAX_LEVELS:
        return None
    return dict(zip([labels[code] for code in used.tolist()], totals[used].tolist(), strict=True))


def _add(tallies: Sequence[Tally]) -> Tally:
    total: Any = Counter()
    for tally in tallies:
        if tally:
            total.update(tally)
        if tally is None or len(total) > MAX_LEVELS:
            return None
    return dict(total)


def _distinct(readings: Sequence[tuple[Column, ...]]) -> tuple[Column, ...]:
    distinct: list[Column] = []
    for columns in readings:
        distinct.extend(column for column in columns if column not in distinct)
    return tuple(distinct)


def _kind(readings: Sequence[Column]) -> str | None:
    kinds = {column.kind for column in readings}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds <= {"number", "boolean"}:
        return "number"
    return "levels" if kinds <= {"levels", "ordered"} else None


def describe(survey: Survey, layout: Layout, accepts: Accepts) -> Schema:
    """The schema of the whole table. Refuses what the estimator does not take."""
    assert survey.X is not None
    assert survey.y is not None
    labels = layout.labels
    kinds = [_kind(readings) or "levels" for readings in survey.columns]
    check_finite(np.isinf(survey.X.low) | np.isinf(survey.X.high), labels)
    _check_kinds(kinds, labels, accepts)
    if not accepts.missing:
        check_complete(survey.X.absent > 0, labels, accepts)
    features, ignored, zones = [], [], []
    units = layout.units or [None] * len(labels)
    for j, (*statistics, missing) in enumerate(_statistics(survey.X)):
        kind, tally, levels = kinds[j], survey.tallies[j], ()
        if tally is None:
            ignored.append(j)
            kind, statistics, missing = "number", [0.0] * 4, 0.0
        elif tally:
            levels = _level_order(tally, survey.columns[j] if kind == "ordered" else (), accepts)
            codes, weights = np.array([(c, tally[x]) for c, x in enumerate(levels) if x in tally]).T
            statistics = _statistics(Moments.of(codes[:, None], weights))[0][:4]
            _warn_if_mixed(labels[j], kind, levels)
        elif kind == "datetime":
            names = {column.zone for column in survey.columns[j]}
            if None in names and len(names) > 1:
                raise ValueError(f"Column {labels[j]!r} of X mixes datetimes with and without a time zone.")
            if zone := survey.columns[j][0].zone:
                zones.append((j, zone))
        mean, sd, low, high = statistics
        features.append(Feature(labels[j], kind, mean, sd, low, high, missing, levels, units[j]))
    if ignored:
        warnings.warn(
            f"The model ignores the {name_columns([labels[j] for j in ignored])} of X: with more than "
            f"{MAX_LEVELS:,} distinct labels, a column is taken for an identifier. Group its rare levels to use it.",
            stacklevel=2,
        )
    mean, sd, low, high, _ = _statistics(survey.y)[0]
    target = Feature(layout.target, "number", mean, sd, low, high, units=layout.target_units)
    return Schema(
        tuple(features), target, accepts, layout.named, tuple(zones), tuple(ignored), layout.feature_dim
    )


def _statistics(moments: Moments) -> list[list[float]]:
    """Each column's mean, sd, low, high and missing share."""
    low, high = (np.where(moments.present > 0, end, 0.0) for end in (moments.low, moments.high))
    missing = moments.absent / (moments.absent + moments.present)
    return np.array([moments.mean.clip(low, high), moments.sd, low, high, missing]).T.tolist()


def _level_order(seen: Collection[Any], declared: Sequence[Column], accepts: Accepts) -> tuple[Any, ...]:
    longest = max((column.labels for column in declared), key=len, default=())
    if not set(seen) <= set(longest):  # no order was declared, or each partition inferred its own
        return tuple(sorted(seen, key=sort_key))
    # Where codes count as numbers, a declared level that never occurs still has its place in the order.
    return tuple(label for label in longest if label in seen or not accepts.levels)


def _warn_if_mixed(label: Any, kind: str, levels: Sequence[Any]) -> None:
    if kind == "levels" and isinstance(levels[0], int | float) and isinstance(levels[-1], str):
        text = [level for level in levels if isinstance(level, str)]
        warnings.warn(
            f"Column {label!r} of X mixes numbers with text ({listing(text)}), so each value is a level. "
            'If the text marks missing values, convert the column with pd.to_numeric(errors="coerce").',
            stacklevel=2,
        )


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


def check_finite(infinite: np.ndarray, labels: Sequence[Any]) -> None:
    if infinite.any():
        found = name_columns([labels[j] for j in np.flatnonzero(infinite)])
        raise ValueError(f"Input X contains infinity in the {found}. Replace it, or drop those rows.")


def check_complete(incomplete: np.ndarray, labels: Sequence[Any], accepts: Accepts) -> None:
    if incomplete.any():
        found = name_columns([labels[j] for j in np.flatnonzero(incomplete)])
        raise ValueError(
            f"Input X contains NaN in the {found}, and {accepts.who} does not take missing values. "
            'Fill or drop them, or use SSAMRegressor(basis="anova") or MMIRegressor.'
        )
