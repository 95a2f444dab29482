"""Lining up two models' columns, levels and knots, so that each can be read on the other's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmmi._precision import without_special
from dmmi._types import Floats
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.data import UNSEEN, NumberLevels, Schema, merge_orders, number_levels
from dmmi.data._labels import level_codes
from dmmi.data.table import Feature
from dmmi.terms import Axis, discrete_knots, read_along


def axes_by_feature(model: AdditiveModel) -> dict[int, list[Axis]]:
    found: dict[int, list[Axis]] = {}
    for axis in (axis for term in model.sums[0].terms for axis in term.axes):
        found.setdefault(axis.feature, []).append(axis)
    return found


def _content(feature: Feature) -> str:
    if feature.has_levels:
        return "bands" if feature.has_bands else "levels"
    if feature.calendar:
        return f"dates of the {feature.calendar} calendar"
    if feature.kind == "datetime":
        return f"dates {'with' if feature.zone else 'without'} a time zone"
    return {"number": "numbers", "boolean": "booleans", "timedelta": "durations"}[feature.kind]


def check_same_content(first: Feature, second: Feature, names: tuple[str, str]) -> None:
    if _content(first) != _content(second):
        raise ValueError(
            f"{first.label!r} holds {_content(first)} in {names[0]}, and {_content(second)} in {names[1]}. "
            "Give it one type in both, or two names."
        )
    fewer, more = sorted([set(first.levels), set(second.levels)], key=len)
    if first.has_bands and not fewer <= more:
        raise ValueError(
            f"{first.label!r} has other bands in {names[0]} than in {names[1]}. Cut it alike for both, or "
            "give its raw values and the shape dmmi.Bins(cuts)."
        )


def united_feature(first: Feature, second: Feature) -> Feature:
    """A column that both models use. Its mean and its spread are the first's."""
    check_same_content(first, second, ("one model", "another"))
    feature = replace(first, missing=max(first.missing, second.missing))
    if not first.has_levels:
        return replace(
            feature,
            low=min(first.low, second.low),
            high=max(first.high, second.high),
            special=tuple(sorted({*first.special, *second.special})),
            special_share=max(first.special_share, second.special_share),
        )
    codes = level_codes(second.levels, first.codes).tolist()
    labels = [
        x if code == UNSEEN else first.levels[code] for x, code in zip(second.levels, codes, strict=True)
    ]
    if first.kind == "ordered":
        levels = merge_orders([first.levels, labels if second.kind == "ordered" else []])
    else:
        levels = list(first.levels)
    levels = list(dict.fromkeys([*levels, *labels]))
    return replace(feature, levels=tuple(levels), low=0.0, high=len(levels) - 1.0)


def _form(axis: Axis) -> str:
    if axis.cycle:
        return f"a cycle of {axis.cycle.period:.15g}"
    return "ranges" if axis.ranged else "levels" if axis.discrete else "a curve"


def check_same_form(first: Axis, second: Axis, feature: Feature) -> None:
    """One table cannot be both steps and a curve."""
    if _form(first) != _form(second):
        raise ValueError(
            f"{feature.label!r} has {_form(first)} in one model, and {_form(second)} in another. Fit both "
            "with the same kind of shape for it, such as dmmi.Bins. The cuts may differ."
        )
    if (
        first.cycle
        and second.cycle
        and not np.array_equal(first.cycle.clock_offsets, second.cycle.clock_offsets)
    ):
        raise ValueError(
            f"{feature.label!r} cycles on two clocks. Convert it to one time zone for both fits."
        )


def united_axis(axes: Sequence[Axis], feature: Feature) -> Axis:
    """The axis that has every knot of these, which are of one form."""
    first = axes[0]
    if first.ranged:
        cuts = np.unique(np.concatenate([axis.knots[1:] for axis in axes]))
        return Axis.of_ranges(first.feature, cuts, min(axis.knots[0] for axis in axes), feature.special)
    return replace(first, knots=np.unique(np.concatenate([a.knots for a in axes])), special=feature.special)


def _in_period(knots: Floats, start: float, period: float) -> Floats:
    return np.where((knots < start) | (knots > start + period), start + (knots - start) % period, knots)


@dataclass(frozen=True)
class Reader:
    """Reads one term's tables at the slots of other axes."""

    places: Sequence[Floats]
    """For each of the term's own sides."""
    order: Sequence[int]
    """Those sides, in the order of the other axes."""
    past_edges: Floats
    """(2, slots): how far each slot of a curve lies below its first knot, and above its last."""

    def __call__(self, tables: Floats) -> Floats:
        """The term's sides are the last axes of `tables`."""
        first = tables.ndim - len(self.places)
        for side, places in enumerate(self.places, first):
            tables = read_along(tables, side, places)
        return np.ascontiguousarray(tables.transpose(*range(first), *(first + side for side in self.order)))


@dataclass(frozen=True)
class Recoding:
    """Between a model's encoding and an *outer* one. Each mapping is by the model's features in use."""

    columns: Mapping[int, int]
    positions: Mapping[int, int]
    """As `columns`, with the features that are not in use, where the outer encoding has them."""
    inner_codes: Mapping[int, Floats]
    """By outer code, and last for an unseen level."""
    outer_codes: Mapping[int, Floats]
    gaps: Floats
    number_levels: Mapping[int, NumberLevels]

    @staticmethod
    def of(model: AdditiveModel, schema: Schema, outer: Sequence[Feature]) -> "Recoding":
        places = {feature.label: place for place, feature in enumerate(outer)}
        positions = {j: places[label] for j, label in enumerate(schema.labels) if label in places}
        columns = {j: positions[j] for j in axes_by_feature(model)}
        pairs = {j: (schema.features[j], outer[k]) for j, k in columns.items() if outer[k].has_levels}
        return Recoding(
            columns,
            positions,
            {j: np.r_[level_codes(b.levels, a.codes), float(UNSEEN)] for j, (a, b) in pairs.items()},
            {j: level_codes(a.levels, b.codes).astype(np.float64) for j, (a, b) in pairs.items()},
            np.array([schema.encoded_gap(j) for j in range(len(schema.features))]),
            number_levels(schema, discrete_knots(model.sums)),
        )

    def inner(self, feature: int, values: Floats) -> Floats:
        is_gap = np.isnan(values)
        if feature in self.inner_codes:
            values = self.inner_codes[feature][np.nan_to_num(values).astype(np.intp)]
        if feature in self.number_levels:
            values = self.number_levels[feature].restore(values.copy())[0]
        return np.where(is_gap, self.gaps[feature], values)

    def outer(self, feature: int, values: Floats) -> Floats:
        if feature not in self.outer_codes:
            return values
        return np.where(
            np.isnan(values), np.nan, self.outer_codes[feature][np.nan_to_num(values).astype(np.intp)]
        )

    def rows(self, X: Floats) -> Floats:
        """Outer rows as the model takes them."""
        rows = np.zeros((len(X), len(self.gaps)))
        for feature, column in self.columns.items():
            rows[:, feature] = self.inner(feature, X[:, column])
        return rows

    def axis(self, axis: Axis, like: Axis) -> Axis:
        """The axis in outer terms, on the cycle of `like`. Its knots keep their slots, and may not ascend."""
        knots = self.outer(axis.feature, axis.knots)
        knots = _in_period(knots, like.cycle.start, like.cycle.period) if like.cycle else knots
        return replace(axis, feature=self.columns[axis.feature], knots=knots, cycle=like.cycle)

    def reader(self, inner: Sequence[Axis], outer: Sequence[Axis]) -> Reader:
        by_column = {axis.feature: axis for axis in outer}
        places = []
        for old in inner:
            new = by_column[self.columns[old.feature]]
            knots = self.inner(old.feature, new.knots)
            knots = _in_period(knots, old.cycle.start, old.cycle.period) if old.cycle else knots
            others = self.inner(old.feature, np.array([np.nan, *new.special]))
            places.append(np.r_[old.knot_places(knots), old.places(others), old.unseen])
        past = np.r_[knots, without_special(others, old.special), np.nan] - old.knots[[0, -1], None]
        order = np.argsort([self.columns[axis.feature] for axis in inner]).tolist()
        return Reader(places, order, np.array([np.fmin(past[0], 0), np.fmax(past[1], 0)]))
