"""A feature's knots, and where rows fall among them.

A row's *place* on an axis is a fractional knot number: 2.25 is a quarter of the way from knot 2 to knot 3.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._jit import compiled
from dmmi._precision import in_single_precision, special_numbers
from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.terms._cycle import Cycle

_TILE_ROWS = 512


@record("axis")
class Axis:
    """A slot for each knot, one for a missing value, one for each special value, and one for a level
    that has no knot.
    """

    feature: int
    knots: Floats
    """Ascending values of the feature, or codes of its levels. A number outside them is held at the edge."""
    discrete: bool = False
    """Whether the knots are levels, with nothing between them."""
    cycle: Cycle | None = None
    """With one, the knots run over a whole period, and a term is the same at the first and the last."""
    ranged: bool = False
    """Whether each knot starts a range, in which a term is constant. The outer ranges are open."""
    special: tuple[float, ...] = ()
    """Values that have no place among the knots, such as the code -9."""
    tied: tuple[float, ...] = ()
    """Levels, or the knots of ranges, that all read the slot of the first. A fitted term has none."""

    @staticmethod
    def of_ranges(feature: int, cuts: Floats, low: float, special: tuple[float, ...] = ()) -> "Axis":
        """`low` is the feature's least value. It stands for the first range, unless it lies above that."""
        is_empty = len(cuts) and low >= in_single_precision(cuts[:1]).clip(max=cuts[0])[0]
        first = cuts[0] - (np.ptp(cuts) or abs(cuts[0]) or 1.0) if is_empty else low
        return Axis(feature, np.r_[first, cuts], ranged=True, special=special)

    @property
    def is_stepped(self) -> bool:
        """Whether no row can lie between two knots."""
        return self.discrete or self.ranged

    @property
    def edges(self) -> Floats:
        """What values are compared with. A range also holds its knot as single precision rounds it."""
        return np.minimum(self.knots, in_single_precision(self.knots)) if self.ranged else self.knots

    @property
    def missing(self) -> int:
        """The slot of a missing value."""
        return len(self.knots)

    @property
    def unseen(self) -> int:
        """The slot of a level that has no knot. Every term is zero there."""
        return len(self.knots) + 1 + len(self.special)

    @property
    def size(self) -> int:
        return self.unseen + 1

    @property
    def key(self) -> tuple[int, bytes]:
        """Equal for two axes of one fit that place rows alike."""
        return self.feature, self.knots.tobytes()

    def places(self, values: Floats) -> Floats:
        """The places of this feature's own values."""
        return Axes([self], columns=[0]).places(np.reshape(values, (-1, 1)))[0]

    def knot_places(self, knots: Floats) -> Floats:
        """The places of another axis's knots. One that equals a special value is a knot all the same.

        A cycle's knots lie within its period and on its clock already.
        """
        return replace(self, special=(), cycle=None).places(knots)


def number_axes(terms: Sequence[Sequence[Axis]]) -> tuple[list[Axis], list[tuple[int, ...]]]:
    """The distinct axes of some terms, and each term as their numbers, so that rows are placed only once."""
    distinct: dict[tuple[object, ...], tuple[int, Axis]] = {}

    def number(axis: Axis) -> int:
        key = *axis.key, axis.discrete, axis.ranged, axis.special, axis.tied
        return distinct.setdefault(key, (len(distinct), axis))[0]

    numbered = [tuple(map(number, term)) for term in terms]
    return [axis for _, axis in distinct.values()], numbered


class Axes:
    """Several axes, flattened once so that rows are placed on all of them in one compiled call.

    Each reads its own feature's column of X, unless `columns` says otherwise.
    """

    def __init__(self, axes: Sequence[Axis], columns: Sequence[int] | None = None) -> None:
        self.sizes = np.array([axis.size for axis in axes], dtype=np.int64)
        self._columns = np.array([axis.feature for axis in axes] if columns is None else columns, np.int64)
        self._starts = np.cumsum([0, *(len(axis.knots) for axis in axes)], dtype=np.int64)
        self._knots = np.concatenate([np.empty(0), *(axis.edges for axis in axes)])
        self._discrete = np.array([axis.discrete for axis in axes], dtype=bool)
        self._ranged = np.array([axis.ranged for axis in axes], dtype=bool)
        self._with_exceptions = [(n, axis) for n, axis in enumerate(axes) if axis.special or axis.tied]
        self._cycles = {int(j): a.cycle for j, a in zip(self._columns, axes, strict=True) if a.cycle}

    def places(self, X: Floats) -> Floats:
        """(axes, rows)."""
        X = np.array(X, np.float64, order="C") if self._cycles else np.require(X, np.float64, ["C", "W"])
        for column, cycle in self._cycles.items():
            X[:, column] = cycle.wrap(X[:, column])
        places = np.empty((len(self.sizes), len(X)))
        _place(X, self._columns, self._starts, self._knots, self._discrete, self._ranged, places)
        for number, axis in self._with_exceptions:
            _place_exceptions(axis, X[:, self._columns[number]], places[number])
        return places


def _place_exceptions(axis: Axis, values: Floats, places: Floats) -> None:
    if axis.tied:
        slots = replace(axis, tied=()).knot_places(np.array(axis.tied))
        places[np.isin(places, slots) if axis.ranged else np.isin(values, axis.tied)] = slots[0]
    numbers = special_numbers(values, axis.special)
    np.copyto(places, axis.missing + numbers, where=numbers > 0)


@compiled
def _place(
    X: Floats, columns: Ints, starts: Ints, knots: Floats, discrete: Bools, ranged: Bools, places: Floats
) -> None:
    values = np.empty(_TILE_ROWS)
    lows = np.empty(_TILE_ROWS, np.uint64)
    for first in range(0, len(X), _TILE_ROWS):
        count = min(_TILE_ROWS, len(X) - first)
        for axis in range(len(columns)):
            grid = knots[starts[axis] : starts[axis + 1]]
            out = places[axis][first:]
            missing = len(grid)
            unseen = len(grid) + 1
            span = len(grid)
            for i in range(count):
                values[i] = X[first + i, columns[axis]]
                lows[i] = 0
            # A binary search without branches, a step at a time for all rows, so that their loads overlap.
            while span > 1:
                half = np.uint64(span // 2)
                for i in range(count):
                    lows[i] += half * np.uint64(grid[lows[i] + half] <= values[i])
                span -= span // 2
            for i in range(count):
                x = values[i]
                low = np.int64(lows[i])
                if np.isnan(x) or len(grid) == 0:
                    out[i] = missing if np.isnan(x) else unseen
                elif discrete[axis]:
                    out[i] = low if grid[low] == x else unseen
                elif ranged[axis] or x <= grid[low] or low == len(grid) - 1:
                    out[i] = low
                else:  # halved, so that no difference overflows
                    out[i] = low + (x / 2 - grid[low] / 2) / (grid[low + 1] / 2 - grid[low] / 2)
