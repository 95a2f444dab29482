"""Each feature's knots. Every term is linear between them, so a term is a small table.

An *axis* is a feature with its knots, followed by two more: one for a missing value, and one at which
every term is zero, for a level that has no knot. A row's *place* on an axis is a fractional knot number.
"""

from collections.abc import Sequence

import numpy as np

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk, Feature, Table

# Each is for a main effect and for a pair.
_MOST_LEVELS, _FEWEST_KNOTS, _MOST_KNOTS = (2000, 64), (32, 16), (128, 40)
_FEW_LEVELS = 12
# A number whose values recur may be a code, so each value gets a knot, if there are at most this many.
_MOST_RECURRING, _LEAST_RECURRENCE = (300, 64), 3
# An axis has about as many atoms as knots, so their values grow as the knots' square. This bounds the sum.
_KNOTS_SQUARED, _LEVELS_SQUARED = 3e6, 2e7
# Keeps the knots off the round shares at which rounding would decide between two values.
_OFFSET = 0.4142135623


@record("ssam.axes")
class Axes:
    feature: Ints
    starts: Ints
    """Where each axis's knots begin, and where the last end."""
    knots: Floats
    """Ascending values of the feature, or codes of its levels."""
    discrete: Bools

    @staticmethod
    def of(features: Sequence[int], knots: Sequence[Floats], discrete: Sequence[bool]) -> "Axes":
        starts = np.cumsum([0, *map(len, knots)], dtype=np.int64)
        values = np.concatenate([np.empty(0), *knots])
        return Axes(np.array(features, dtype=np.int64), starts, values, np.array(discrete, dtype=bool))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts) + 2

    def knots_of(self, axis: int) -> Floats:
        return self.knots[self.starts[axis] : self.starts[axis + 1]]

    def take(self, axes: Sequence[int] | Ints) -> "Axes":
        return Axes.of(
            self.feature[axes].tolist(), [self.knots_of(a) for a in axes], self.discrete[axes].tolist()
        )

    def places(self, X: Floats) -> Floats:
        """(axes, rows). Values outside the knots hold the edge's place."""
        X = np.require(X, np.float64, ["C", "W"])
        return _places(X, self.feature, self.starts, self.knots, self.discrete)


@compiled
def _places(X: Floats, feature: Ints, starts: Ints, knots: Floats, discrete: Bools) -> Floats:
    places = np.empty((len(feature), len(X)))
    for first in range(0, len(X), 512):
        for axis in range(len(feature)):
            own = knots[starts[axis] : starts[axis + 1]]
            for i in range(first, min(first + 512, len(X))):
                x = X[i, feature[axis]]
                if np.isnan(x) or len(own) == 0:
                    places[axis, i] = len(own) + (not np.isnan(x))
                    continue
                low, span = 0, len(own)
                while span > 1:  # a search without branches, which random values would mispredict
                    half = span // 2
                    low += half * (own[low + half] <= x)
                    span -= half
                if discrete[axis]:
                    places[axis, i] = low if own[low] == x else len(own) + 1
                elif x <= own[low] or low == len(own) - 1:
                    places[axis, i] = low
                else:
                    places[axis, i] = low + (x / 2 - own[low] / 2) / (own[low + 1] / 2 - own[low] / 2)
    return places


def _tally(values: Floats, weight: Floats, feature: Feature) -> tuple[Floats, Floats]:
    """The distinct values, with the whole table's extremes, and their weights in the sample."""
    present = ~np.isnan(values)
    ends = [] if feature.has_levels or feature.missing >= 1 else [feature.low, feature.high]
    distinct, which = np.unique(np.concatenate([values[present], ends]), return_inverse=True)
    return distinct, np.bincount(which[: present.sum()], weight[present], len(distinct)).astype(float)


def _spread_out(distinct: Floats, weight: Floats, count: int) -> Floats:
    """Values about evenly spaced on a scale that is half rank and half length."""
    if len(distinct) <= count:
        return distinct
    length = (distinct / 2 - distinct[0] / 2) / (distinct[-1] / 2 - distinct[0] / 2)
    rank = (np.cumsum(weight) - weight / 2) / weight.sum()
    cell = np.floor((length + rank) / 2 * (count - 1) + _OFFSET)
    chosen = np.r_[True, np.diff(cell) > 0]
    chosen[-1] = True
    return distinct[chosen]


def _commonest(codes: Floats, rows: Floats, count: int, feature: Feature, complete: bool) -> Floats:
    """Among many unordered levels, one on a single row has no effect to learn. So an id has no knots."""
    n_levels = len(feature.levels)
    if n_levels <= count and (n_levels <= _FEW_LEVELS or feature.kind == "ordered" or not complete):
        return np.arange(float(n_levels))
    order = np.argsort(-rows, kind="stable")[:count]
    return np.sort(codes[order[rows[order] > 1]])


def _recurs(values: Floats, repeats: Floats, feature: Feature) -> bool:
    rows = _tally(values, repeats, feature)[1]
    return len(rows) > _FEW_LEVELS and bool(np.median(rows) >= _LEAST_RECURRENCE)


def choose_axes(sample: Chunk, table: Table) -> tuple[Axes, Bools]:
    """The axes, and which of them have a knot at each of a number's recurring values.

    Axis `2a` serves feature a's main effect, and the coarser `2a + 1` its pairs.
    """
    features, n_rows, complete = table.features, table.effective_rows, len(sample.y) == table.n_rows
    repeats = sample.weight if table.weights_are_counts(sample) else np.ones(len(sample.y))
    counts = np.clip([2 * np.sqrt(n_rows), np.sqrt(n_rows)], _FEWEST_KNOTS, _MOST_KNOTS)
    room = max(12, np.sqrt(_KNOTS_SQUARED / len(features)))
    counts, values = np.minimum(counts, room).astype(int), np.minimum(_MOST_RECURRING, [room, room / 2])
    crowded = max(1, sum(len(feature.levels) > 100 for feature in features))
    levels = np.minimum(_MOST_LEVELS, max(100, int(np.sqrt(_LEVELS_SQUARED / crowded))))
    knots, recurring = [], []
    for column, feature in zip(sample.X.T, features, strict=True):
        distinct, weight = _tally(column, repeats if feature.has_levels else sample.weight, feature)
        recurs = not feature.has_levels and len(distinct) <= values[0] and _recurs(column, repeats, feature)
        for count, most_values, most_levels in zip(counts, values, levels, strict=True):
            recurring.append(recurs and len(distinct) <= most_values)
            if feature.has_levels:
                knots.append(_commonest(distinct, weight, most_levels, feature, complete))
            else:
                knots.append(distinct if recurring[-1] else _spread_out(distinct, weight, count))
    owners = np.repeat(np.arange(len(features)), 2).tolist()
    return Axes.of(owners, knots, [features[owner].has_levels for owner in owners]), np.array(recurring)
