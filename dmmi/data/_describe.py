"""The first pass over the rows: each column's kind, statistics and levels, merged into the schema."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data._columns import NUMBER, Reading, parse_column, parse_rows
from dmmi.data._inputs import Header, RawChunk
from dmmi.data._labels import listing, merge_orders, name_columns, sort_classes, sort_key, type_of_classes
from dmmi.data._schema import Accepts, Feature, Schema
from dmmi.runtime import Resident

MAX_LEVELS = 50_000
# Within these, a difference of values and its reciprocal have room to spare in a float.
_LARGEST = 1e305
_LEAST_RANGE = 1e-305
# Beyond this many classes, most need several rows, or y is taken for a quantity.
_FEW_CLASSES = 20

# Each label's weight, or None once there are more than MAX_LEVELS labels.
Tally = dict[Any, float] | None


@dataclass(frozen=True)
class ParsedChunk(Resident):
    """A chunk's kept rows as floats, perhaps none. Levels, classes and groups have codes of its own."""

    X: Floats
    readings: dict[int, Reading]
    y: Floats
    classes: dict[Any, np.ndarray]
    weight: Floats
    offset: Floats | None
    position: Ints
    groups: Ints
    """(rows, groupings)."""
    group_labels: Sequence[Sequence[Any]]
    uncut: tuple[Any, Any] | None
    grades: Sequence[Any] = ()

    @staticmethod
    def of(
        labels: Sequence[Any],
        as_levels: Collection[int],
        dropped_classes: Collection[Any],
        for_splitter: bool,
        raw: RawChunk,
    ) -> "ParsedChunk":
        if dropped_classes:
            raw = raw.without(dropped_classes)
        X, readings = parse_rows(raw.X, labels, as_levels)
        groups = np.empty((len(raw.y), len(raw.groups)), np.int64)
        group_labels = []
        for number, (role, values) in enumerate(raw.groups.items()):
            codes, reading = parse_column(values, role, True)
            if np.isnan(codes).any():
                raise ValueError(f"{role} has a missing value in row {raw.position[np.isnan(codes)][0]}.")
            groups[:, number] = codes
            group_labels.append(reading.labels)
        uncut = raw.uncut if for_splitter else None
        return ParsedChunk(
            X,
            readings,
            raw.y,
            raw.classes,
            raw.weight,
            raw.offset,
            raw.position,
            groups,
            group_labels,
            uncut,
            raw.grades,
        )

    def weighted_by(self, class_weight: Mapping[Any, float] | None) -> "ParsedChunk":
        if class_weight is None:
            return self
        factors = np.array([class_weight[label] for label in self.classes])
        return replace(self, weight=self.weight * factors[self.y.astype(np.intp)])


@dataclass(frozen=True)
class Moments:
    """One entry a column. A column with no value has NaN for its range and 0 for its mean and sd."""

    present: Floats
    """The weight of the rows that have a value."""
    absent: Floats
    low: Floats
    high: Floats
    mean: Floats
    sd: Floats

    @staticmethod
    def of(values: Floats, weight: Floats) -> "Moments":
        """Of one row or more. Infinite values give an infinite range, and no mean or sd."""
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        centre, radius = _frame(low, high)
        scaled = values - centre
        scaled /= radius
        holes = ~np.isfinite(scaled)
        if has_holes := holes.any():
            scaled[holes] = 0.0
            present, absent = weight @ ~holes, weight @ holes
        else:
            present, absent = np.full(len(low), weight.sum()), np.zeros(len(low))
        total = np.where(present > 0, present, 1.0)
        # Weights are made relative first, since their own units may be extreme too.
        top = weight.max()
        share, total = weight / top, total / top
        mean = share @ scaled / total
        scaled -= mean
        if has_holes:
            scaled[holes] = 0.0
        variance = share @ np.square(scaled, out=scaled) / total
        return Moments(present, absent, low, high, centre + radius * mean, radius * np.sqrt(variance))

    @staticmethod
    def merge(*parts: "Moments") -> "Moments":
        if len(parts) == 1:
            return parts[0]
        present, absent, low, high, mean, sd = np.stack([list(vars(p).values()) for p in parts], axis=1)
        low = np.fmin.reduce(low)
        high = np.fmax.reduce(high)
        total = present.sum(axis=0)
        centre, radius = _frame(low, high)
        share = present / np.where(total > 0, total, 1.0)
        means = (np.where(present > 0, mean, centre) - centre) / radius
        mean = (share * means).sum(axis=0)
        variance = (share * ((sd / radius) ** 2 + (means - mean) ** 2)).sum(axis=0)
        return Moments(
            total, absent.sum(axis=0), low, high, centre + radius * mean, radius * np.sqrt(variance)
        )


def _frame(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The shift and scale that bring each column into [−1, 1], and a constant one to exactly 0."""
    usable = np.isfinite(low) & np.isfinite(high)
    low, high = np.where(usable, low, 0.0), np.where(usable, high, 0.0)
    radius = high / 2 - low / 2
    return low + radius, np.where(radius > 0, radius, 1.0)


@dataclass(frozen=True)
class Survey:
    """What some consecutive chunks hold. All but `sizes` covers only the chunks that have rows."""

    sizes: list[int]
    X: Moments | None = None
    y: Moments | None = None
    readings: Sequence[tuple[Reading, ...]] = ()
    """Each column's distinct readings, from the chunks where it has values. Only "ordered" keeps labels."""
    tallies: Sequence[Tally] = ()
    groups: Tally = None
    """The sizes of the first grouping's groups."""
    class_tally: Tally = None
    classes: dict[Any, np.ndarray] = field(default_factory=dict)
    grades: tuple[Reading, ...] = ()
    """Where y is an ordered categorical: the distinct orders that its chunks declare."""

    @staticmethod
    def of(chunk: ParsedChunk, class_weight: Mapping[Any, float] | None = None) -> "Survey":
        if not len(chunk.y):
            return Survey([0])
        weight = chunk.weighted_by(class_weight).weight
        with np.errstate(over="ignore"):
            if weight.sum() > 1e300:
                raise ValueError("sample_weight sums to more than 1e300. Scale the weights down.")
        X, y = Moments.of(chunk.X, weight), Moments.of(chunk.y[:, None], weight)
        readings: list[tuple[Reading, ...]] = [(NUMBER,) if total else () for total in X.present.tolist()]
        tallies: list[Tally] = [{}] * len(readings)
        for j, reading in chunk.readings.items():
            if readings[j]:
                readings[j] = (Reading("levels") if reading.kind == "levels" else reading,)
                if reading.labels:
                    tallies[j] = _tally(chunk.X[:, j], reading.labels, weight)
        groups = _tally(chunk.groups[:, 0], chunk.group_labels[0], None) if chunk.group_labels else None
        class_tally = _tally(chunk.y, list(chunk.classes), weight) if chunk.classes else None
        grades = (Reading("ordered", chunk.grades),) if chunk.grades else ()
        return Survey([len(weight)], X, y, readings, tallies, groups, class_tally, chunk.classes, grades)

    @staticmethod
    def merge(*surveys: "Survey") -> "Survey":
        if len(surveys) == 1:
            return surveys[0]
        sizes = [size for survey in surveys for size in survey.sizes]
        full = [survey for survey in surveys if any(survey.sizes)]
        if not full:
            return Survey(sizes)
        class_tally = _add([survey.class_tally for survey in full])
        return Survey(
            sizes,
            Moments.merge(*(survey.X for survey in full if survey.X)),
            Moments.merge(*(survey.y for survey in full if survey.y)),
            [_distinct(readings) for readings in zip(*(survey.readings for survey in full), strict=True)],
            [_add(tallies) for tallies in zip(*(survey.tallies for survey in full), strict=True)],
            _add([survey.groups for survey in full]),
            class_tally,
            {label: example for survey in full if class_tally for label, example in survey.classes.items()},
            _distinct([survey.grades for survey in full]),
        )

    def mixed_columns(self) -> set[int]:
        """Columns whose chunks disagree, as numbers in one and text in another do. They are all levels."""
        return {j for j, found in enumerate(self.readings) if len(found) > 1 and not _common_kind(found)}


def _tally(codes: np.ndarray, labels: Sequence[Any], weight: Floats | None) -> Tally:
    present = ~np.isnan(codes)
    totals = np.bincount(codes[present].astype(np.intp), None if weight is None else weight[present])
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


def _distinct(readings: Sequence[tuple[Reading, ...]]) -> tuple[Reading, ...]:
    distinct: list[Reading] = []
    for found in readings:
        distinct.extend(reading for reading in found if reading not in distinct)
    return tuple(distinct)


def _common_kind(readings: Sequence[Reading]) -> str | None:
    kinds = {reading.kind for reading in readings}
    if len(kinds) == 1:
        return kinds.pop()
    if kinds <= {"number", "boolean"}:
        return "number"
    return "levels" if kinds <= {"levels", "ordered"} else None


def describe(survey: Survey, header: Header, accepts: Accepts, coords: Sequence[str]) -> Schema:
    """The schema of the whole table. Refuses what the estimator does not take."""
    assert survey.X is not None
    assert survey.y is not None
    labels = header.labels
    kinds = [_common_kind(readings) or "levels" for readings in survey.readings]
    check_finite(np.isinf(survey.X.low) | np.isinf(survey.X.high), labels)
    _check_kinds(kinds, labels, accepts)
    if not accepts.missing:
        check_complete(survey.X.absent > 0, labels, accepts)
    features = []
    units = header.units or [None] * len(labels)
    for j, statistics in enumerate(_statistics(survey.X)):
        feature = Feature(labels[j], kinds[j], **statistics, units=units[j])
        features.append(_complete(feature, survey.tallies[j], survey.readings[j], accepts))
    target = Feature(header.target, "number", **_statistics(survey.y)[0], units=header.target_units)
    classes = None
    if accepts.classes:
        class_tally = check_classes(survey, header)
        levels, classes = sort_classes(survey.classes)
        if accepts.grades:
            order = _order_of_grades(levels, survey.grades, header)
            levels, classes = tuple(levels[place] for place in order), classes[order]
        target = _with_levels(replace(target, kind="levels", units=None), levels, class_tally)
    _check_magnitude("y", target)
    for feature in features:
        _check_magnitude(f"Column {feature.label!r} of X", feature)
    schema = Schema(
        tuple(features),
        target,
        accepts,
        header.named,
        ignored=tuple(j for j, tally in enumerate(survey.tallies) if tally is None),
        feature_dim=header.grid and header.grid.feature_dim,
        sample_dims=header.grid.sample_dims if header.grid else (),
        coords=tuple(coords),
        offset=header.offset,
        class_type=None if classes is None else type_of_classes(classes),
    )
    if classes is not None:
        vars(schema)["classes"] = classes  # the user's own objects, which not every type can be rebuilt as
    return schema


def _statistics(moments: Moments) -> list[dict[str, Any]]:
    """Each column's, as `Feature` names them."""
    low, high = (np.where(moments.present > 0, end, 0.0) for end in (moments.low, moments.high))
    missing = moments.absent / (moments.absent + moments.present)
    columns = np.array([moments.mean.clip(low, high), moments.sd, low, high, missing]).T.tolist()
    return [dict(zip(("mean", "sd", "low", "high", "missing"), column, strict=True)) for column in columns]


def _complete(feature: Feature, tally: Tally, readings: Sequence[Reading], accepts: Accepts) -> Feature:
    """The feature with its levels, or its time zone and calendar. With too many levels it is a constant."""
    if tally is None:
        return Feature(feature.label, "number", 0.0, 0.0, 0.0, 0.0, units=feature.units)
    if feature.kind == "ordered":
        declared = merge_orders([reading.labels for reading in readings])
        # Where codes count as numbers, a declared level that never occurs still has its place in the order.
        return _with_levels(feature, [x for x in declared if x in tally or not accepts.levels], tally)
    if feature.kind == "levels":
        tally = _without_twins(tally)
        return _with_levels(feature, sorted(tally, key=sort_key), tally)
    if feature.kind != "datetime":
        return feature
    if len({reading.zone is None for reading in readings}) > 1:
        raise ValueError(f"Column {feature.label!r} of X mixes datetimes with and without a time zone.")
    if len({reading.calendar for reading in readings}) > 1:
        raise ValueError(f"Column {feature.label!r} of X mixes calendars. Convert them to one.")
    return replace(feature, zone=readings[0].zone, calendar=readings[0].calendar)


def _with_levels(feature: Feature, levels: Sequence[Any], tally: dict[Any, float]) -> Feature:
    """The feature with these levels, and the statistics of their codes."""
    codes, weights = np.array([(code, tally[x]) for code, x in enumerate(levels) if x in tally]).T
    statistics = _statistics(Moments.of(codes[:, None], weights))[0]
    del statistics["missing"]
    return replace(feature, levels=tuple(levels), **statistics)


def _without_twins(tally: dict[Any, float]) -> dict[Any, float]:
    """One level for 1 and "1", which a CSV reader leaves side by side when it types a file in pieces."""
    merged = dict(tally)
    for label in tally:
        if not isinstance(label, str) and str(label) in tally:
            merged[str(label)] += merged.pop(label)
    return merged


def check_classes(survey: Survey, header: Header) -> dict[Any, float]:
    """Each class's weight, if y holds classes that can be learned."""
    tally = survey.class_tally
    n_rows = sum(survey.sizes)
    if tally is None or len(tally) > max(_FEW_CLASSES, n_rows / 2):
        count = f"over {MAX_LEVELS:,}" if tally is None else f"{len(tally):,}"
        raise ValueError(
            f"{header.y_name} has {count} distinct values in {n_rows:,} rows, so it looks continuous, and a "
            "classifier needs classes of several rows. Use a regressor, or group the values."
        )
    if len(tally) < 2:
        raise ValueError(
            f"{header.y_name} has only one class, {listing(list(tally))}, in the rows of positive weight. "
            "A classifier needs two or more."
        )
    return tally


def _order_of_grades(levels: Sequence[Any], declared: Sequence[Reading], header: Header) -> list[int]:
    """The places of these classes, from the lowest grade to the highest."""
    if declared:
        grades = merge_orders([reading.labels for reading in declared])
    elif all(isinstance(label, int | float) for label in levels):
        grades = sorted(levels)
    else:
        raise ValueError(
            f"ordered=True needs grades that have an order, but {header.y_name} holds {listing(levels)}. "
            "Give numbers, or pd.Categorical(y, categories=[lowest, ..., highest], ordered=True)."
        )
    return sorted(range(len(levels)), key=lambda place: grades.index(levels[place]))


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
