"""How a column's rows fall into groups: by level, by value, or by range."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dmmi._precision import special_numbers, without_special
from dmmi._types import Floats, Ints
from dmmi.data import WideChunk
from dmmi.data.names import distinct
from dmmi.data.table import Feature
from dmmi.report._charts import APART
from dmmi.report._distributions import Histogram
from dmmi.report._scale import Scale
from dmmi.report._validate.survey import FEW_VALUES, Source, Survey, read
from dmmi.terms import DAY, Axis


@dataclass(frozen=True)
class Grouping:
    """The last two groups are the values that match no point, and the gaps."""

    source: Source
    labels: list[str]
    cuts: Floats | None = None
    """Ranges, closed on the left. Without them, each of `points` belongs to its entry of `group_of_point`."""
    points: Floats = field(default_factory=lambda: np.empty(0))
    group_of_point: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    codes: dict[Any, int] = field(default_factory=dict)
    """For a further column of levels, the point of each label."""
    is_ordered: bool = True
    special: tuple[float, ...] = ()
    """Values that have a group each, with the last of `labels`."""

    @property
    def names(self) -> list[str]:
        return [*distinct(self.labels, APART), *APART]

    @property
    def size(self) -> int:
        return len(self.labels) + 2

    @property
    def n_ordinary(self) -> int:
        return len(self.labels) - len(self.special)

    def with_special(self, scale: Scale) -> "Grouping":
        special = scale.feature.special
        return replace(self, labels=[*self.labels, *map(scale.text, special)], special=special)

    def of(self, chunk: WideChunk) -> Ints:
        values, reading = read(chunk, self.source)
        if self.codes:  # a chunk has codes of its own
            codes = np.array([*(self.codes.get(label, -1) for label in reading.labels), np.nan])
            values = codes[np.nan_to_num(values, nan=-1).astype(np.intp)]
        return self.find(values)

    def find(self, values: Floats) -> Ints:
        unseen = len(self.labels)
        if self.cuts is not None:
            group = np.searchsorted(self.cuts, values, "right")
        else:
            place = np.searchsorted(self.points, values)
            matches = np.append(self.points, np.nan)[place] == values
            group = np.where(matches, np.append(self.group_of_point, unseen)[place], unseen)
        numbers = special_numbers(values, self.special)
        group = np.where(numbers, self.n_ordinary + numbers - 1, group)
        return np.where(np.isnan(values), unseen + 1, group)


def by_level(source: Source, scale: Scale, codes: dict[Any, int] | None = None) -> Grouping:
    order = np.arange(len(scale.centres)) if scale.natural_order is None else scale.natural_order
    labels = [scale.text(level) for level in scale.centres[order]]
    is_ordered = scale.feature.kind == "ordered"
    return Grouping(source, labels, None, scale.centres, np.argsort(order), codes or {}, is_ordered)


def by_range(source: Source, cuts: Floats, text: Callable[[float], str]) -> Grouping:
    ends = [text(cut) for cut in cuts]
    inner = [f"[{low}, {high})" for low, high in pairwise(ends)]
    return Grouping(source, [f"< {ends[0]}", *inner, f">= {ends[-1]}"] if ends else ["any value"], cuts)


def by_model_range(axis: Axis, feature: Feature) -> Grouping:
    return replace(by_range(axis.feature, axis.knots[1:], partial(_text, feature)), cuts=axis.edges[1:])


def feature_groups(source: int, scale: Scale, ranges: Axis | None, survey: Survey, n_groups: int) -> Grouping:
    if scale.has_levels:
        return by_level(source, scale)
    if ranges is not None:
        return by_model_range(ranges, scale.feature).with_special(scale)
    return _of_numbers(source, scale.feature, survey, n_groups).with_special(scale)


def column_groups(source: str, survey: Survey, n_groups: int) -> Grouping:
    """Of a column that the model does not describe."""
    reading = survey.values[source].reading
    if reading is None:
        return Grouping(source, [])
    labels = tuple(reading.labels if reading.kind == "ordered" else sorted(reading.labels, key=str))
    feature = Feature(
        source, reading.kind, 0, 0, 0, 0, levels=labels, zone=reading.zone, calendar=reading.calendar
    )
    if not labels:
        return _of_numbers(source, feature, survey, n_groups)
    nothing = np.zeros(len(labels))
    scale = Scale(source, feature, Histogram(np.arange(len(labels), dtype=np.float64), nothing, nothing))
    return by_level(source, scale, {label: code for code, label in enumerate(labels)})


def _text(feature: Feature, value: float) -> str:
    if feature.kind == "number":
        return f"{value + 0.0:.12g}"
    if feature.kind == "timedelta":
        return f"{value / DAY:.12g} days" if value % DAY == 0 else f"{value:.12g} s"
    return feature.text(value).replace("T", " ", feature.kind == "datetime").removesuffix(" 00:00:00")


def _of_numbers(source: Source, feature: Feature, survey: Survey, n_groups: int) -> Grouping:
    text = partial(_text, feature)
    least = survey.values[source].numbers
    points = least[special_numbers(least, feature.special) == 0]
    if len(least) <= FEW_VALUES:
        return Grouping(source, list(map(text, points)), None, points, np.arange(len(points)))
    values = without_special(survey.sample[source], feature.special)
    present = ~np.isnan(values)
    cuts = equal_cuts(values[present], survey.sample["exposure"][present], n_groups)
    return by_range(source, _round_down(cuts, points[0] if len(points) else least[-1], feature), text)


def equal_cuts(values: Floats, weight: Floats, n_groups: int) -> Floats:
    """The least value of each group but the first. Groups have about equal weight, and ties stay together."""
    points, tie = np.unique(values, return_inverse=True)
    total = np.bincount(tie, weight)
    group = np.floor(n_groups * (np.cumsum(total) - total / 2) / total.sum() + 1e-9).clip(max=n_groups - 1)
    return points[1:][np.diff(group) > 0]


def _round_down(cuts: Floats, least: float, feature: Feature) -> Floats:
    """By less than half of the way to the cut before, so that a label is short and exact."""
    room = np.diff(cuts, prepend=least) / 2
    if feature.kind != "number" and len(cuts) and room.min() >= DAY:
        days = np.floor(cuts / DAY) * DAY
        if feature.zone:  # midnight on the column's own clock
            days -= feature.decode(days).astype("datetime64[s]").astype(np.float64) % DAY
        return days
    digits = -np.floor(np.log10(room / 2)).astype(np.int64)
    return np.array([_floor(float(cut), int(count)) for cut, count in zip(cuts, digits, strict=True)])


def _floor(value: float, digits: int) -> float:
    nearest = round(value, digits)
    return nearest if nearest <= value else round(nearest - 10.0**-digits, digits)
