"""Each feature's knots: a fine axis for its main effect, and a coarser one for its pairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature, Table
from dmmi.ssam.tuning import Resolution, Tuning
from dmmi.terms import Axes, Axis, Layout, spread_knots, tally

# An axis has about as many atoms as knots, so their values grow as the knots' square. These bound the
# sum over all numbers, and over all features with more than `_MANY_LEVELS`.
_KNOTS_SQUARED = 3e6
_LEVELS_SQUARED = 2e7
_MANY_LEVELS = 100


@dataclass(frozen=True)
class LassoAxis:
    """An axis, and what decides its atoms."""

    axis: Axis
    number: int
    """Which row of a chunk's coordinates holds its places."""
    resolution: Resolution
    ordered: bool
    recurring: bool
    """Whether it has a knot at each of a number's recurring values, so that the number may act as a code."""
    levels_cut: int
    """How many levels have no knot only because there are too many."""


@dataclass(frozen=True)
class Knots:
    """The two axes of each feature. A term is given by its features."""

    main: tuple[LassoAxis, ...]
    pair: tuple[LassoAxis, ...]

    def axes(self, term: tuple[int, ...]) -> list[LassoAxis]:
        return [(self.main if len(term) == 1 else self.pair)[feature] for feature in term]

    @cached_property
    def sizes(self) -> Ints:
        """By axis number."""
        return np.array([side.axis.size for side in self.main + self.pair])

    def flattened(self) -> Axes:
        return Axes([side.axis for side in self.main + self.pair])

    def layout(self, terms: Iterable[tuple[int, ...]]) -> Layout:
        return Layout([[side.number for side in self.axes(term)] for term in terms], self.sizes)


def choose_knots(sample: Chunk, table: Table, tuning: Tuning) -> Knots:
    """From a sample of X. They do not depend on y, so all folds share them."""
    n_features = len(table.features)
    is_complete = len(sample.y) == table.n_rows
    repeats = sample.weight if table.weights_are_counts else np.ones(len(sample.y))
    knot_room = max(tuning.few_values, np.sqrt(_KNOTS_SQUARED / n_features))
    n_crowded = max(1, sum(len(feature.levels) > _MANY_LEVELS for feature in table.features))
    level_room = max(_MANY_LEVELS, int(np.sqrt(_LEVELS_SQUARED / n_crowded)))
    main: list[LassoAxis] = []
    pair: list[LassoAxis] = []
    uses = [(main, 0, tuning.main, knot_room), (pair, n_features, tuning.pair, knot_room / 2)]
    for position, (column, feature) in enumerate(zip(sample.X.T, table.features, strict=True)):
        ends = [] if feature.has_levels or feature.missing >= 1 else [feature.low, feature.high]
        distinct, weight = tally(column, repeats if feature.has_levels else sample.weight, ends)
        for axes, first_number, resolution, value_room in uses:
            recurring = False
            cut = 0
            if feature.has_levels:
                most = min(resolution.most_levels, level_room)
                knots, cut = _commonest(distinct, weight, most, feature, is_complete, tuning)
            elif tuning.few_values < len(distinct) <= min(resolution.most_values, value_room) and (
                np.median(tally(column, repeats, ends)[1]) >= tuning.least_recurrence
            ):
                knots = distinct
                recurring = True
            else:
                wanted = max(
                    resolution.knots_per_root * np.sqrt(table.effective_rows), resolution.fewest_knots
                )
                knots = spread_knots(distinct, weight, int(min(wanted, resolution.most_knots, knot_room)))
            axis = Axis(position, knots, feature.has_levels)
            ordered = feature.kind != "levels"
            axes.append(LassoAxis(axis, first_number + position, resolution, ordered, recurring, cut))
    return Knots(tuple(main), tuple(pair))


def _commonest(
    codes: Floats, rows: Floats, most: int, feature: Feature, is_complete: bool, tuning: Tuning
) -> tuple[Floats, int]:
    """The levels that get a knot, and how many were cut for lack of room.

    Among many unordered levels, one on a single row has no effect to learn. So an identifier has no knots.
    """
    n_levels = len(feature.levels)
    if n_levels <= most and (n_levels <= tuning.few_values or feature.kind == "ordered" or not is_complete):
        return np.arange(float(n_levels)), 0
    order = np.argsort(-rows, kind="stable")
    learnable = order[rows[order] > 1]
    # A level that is rare in a sample, or that has a place in an order, could have had an effect too.
    n_wanted = len(learnable) if is_complete and feature.kind == "levels" else n_levels
    knots = np.sort(codes[learnable[:most]])
    return knots, n_wanted - len(knots)
