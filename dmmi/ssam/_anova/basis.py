"""The default basis: a main effect's columns are its axis's atoms, and a pair's are all their products."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dmmi._jit import compiled
from dmmi._records import record
from dmmi._types import Bools, Floats, Ints
from dmmi.ssam._anova.atoms import Dictionary
from dmmi.ssam._anova.tables import AtomProducts, Grid
from dmmi.ssam._lasso.basis import Columns, Offers, Piece

_OFFERS_A_PAIR = 8


@record("ssam.plan")
class Plan:
    """The terms that a stage may use."""

    axes: Ints
    """(terms, 2). A main effect's second axis is −1."""
    penalty: Floats
    codes: Ints
    """The axes of numbers that act as codes, whose values have indicators as levels do."""


@compiled
def _atoms(sizes: Ints, first: Ints, values: Floats, axis: int) -> Floats:
    count, start = first[axis, 0], first[axis, 2]
    return values[start : start + count * sizes[axis]].reshape(count, sizes[axis])


@compiled
def _term_scores(sizes: Ints, first: Ints, values: Floats, axes: Ints, sums: Floats) -> Floats:
    a, b = _atoms(sizes, first, values, axes[0]), _atoms(sizes, first, values, axes[1])
    if axes[1] < 0:
        return np.dot(a, sums).reshape(-1, 1)
    return np.dot(np.dot(a, sums.reshape(a.shape[1], b.shape[1])), b.T)


@compiled
def _peaks(
    sizes: Ints,
    first: Ints,
    values: Floats,
    follows: Bools,
    axes: Ints,
    starts: Ints,
    penalty: Floats,
    sums: Floats,
    threshold: float,
) -> tuple[Ints, Floats, float]:
    """Each term's strongest local maxima of |score| past the threshold, as (term, column) and excess."""
    room = _OFFERS_A_PAIR * len(axes) + first[axes[:, 0][axes[:, 1] < 0], 0].sum()
    found, excess = np.empty((room, 2), np.int64), np.empty(room)
    count, largest = 0, 0.0
    for term in range(len(axes)):
        scores = _term_scores(sizes, first, values, axes[term], sums[starts[term] : starts[term + 1]])
        height, width = scores.shape
        down, across = follows[first[axes[term, 0], 1] :], follows[first[axes[term, 1], 1] :]
        begin, bar = count, threshold * penalty[term]
        end = begin + (_OFFERS_A_PAIR if axes[term, 1] >= 0 else height)
        for i in range(height):
            peak = 0
            for bits in scores[i].view(np.int64):  # as integers, |scores| keep their order and vectorise
                peak = max(peak, bits & 0x7FFFFFFFFFFFFFFF)
            bound = np.int64(peak).view(np.float64)
            largest = max(largest, bound / penalty[term])
            if bound <= bar:
                continue
            for j in range(width):
                size = abs(scores[i, j])
                if (
                    size <= bar
                    or (across[j] and abs(scores[i, j - 1]) > size)
                    or (j + 1 < width and across[j + 1] and abs(scores[i, j + 1]) > size)
                    or (down[i] and abs(scores[i - 1, j]) > size)
                    or (i + 1 < height and down[i + 1] and abs(scores[i + 1, j]) > size)
                ):
                    continue
                place = count if count < end else begin + np.argmin(excess[begin:end])
                found[place, 0], found[place, 1] = term, i * width + j
                excess[place] = size / penalty[term] - threshold
                count = min(count + 1, end)
                if count == end and end > begin + 1:
                    bar = (excess[begin:end].min() + threshold) * penalty[term]
    return found[:count], excess[:count], largest


@compiled
def _gather(
    sizes: Ints, first: Ints, values: Floats, axes: Ints, index: Ints, penalty: Floats
) -> tuple[Ints, Floats]:
    spans = np.empty((len(axes), 3), np.int64)
    atoms, end = np.empty(sizes[axes[:, 0]].sum() + sizes[axes[:, 1]].sum()), 0
    for column in range(len(axes)):
        width = first[axes[column, 1], 0]
        for side in range(2):
            atom = _atoms(sizes, first, values, axes[column, side])[divmod(index[column], width)[side]]
            spans[column, side], scale = end, 1.0 if side else 1 / penalty[column]
            for k in range(len(atom)):
                atoms[end + k] = atom[k] * scale
            end += len(atom)
        spans[column, 2] = end
    return spans, atoms


@dataclass(frozen=True)
class AnovaBasis:
    """A block is a term of the plan. This basis has those from `first` to `stop`."""

    dictionary: Dictionary
    plan: Plan
    first: int
    stop: int

    centred_on_rows = False

    @staticmethod
    def of(dictionary: Dictionary, plan: Plan) -> "AnovaBasis":
        return AnovaBasis(dictionary, plan, 0, len(plan.axes))

    @cached_property
    def row_side(self) -> Grid:
        return Grid.of(self.plan.axes[self.first : self.stop], self.dictionary.sizes)

    @cached_property
    def _column_starts(self) -> Ints:
        return np.r_[0, np.cumsum(self.dictionary.first[self.row_side.axes, 0].prod(axis=1))]

    @property
    def _atoms(self) -> tuple[Ints, Ints, Floats]:
        return self.dictionary.sizes, self.dictionary.first, self.dictionary.values

    @property
    def work_per_row(self) -> float:
        return 2.0 * np.count_nonzero(self.row_side.axes >= 0)

    def split(self, parts: int) -> list["AnovaBasis"]:
        work = np.cumsum((self.row_side.axes >= 0).sum(axis=1))
        if parts == 1 or len(work) < 2:
            return [self]
        cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], parts + 1), "right")) + self.first
        return [AnovaBasis(self.dictionary, self.plan, a, b) for a, b in itertools.pairwise(cuts)]

    def scores(self, piece: Piece, sums: Floats) -> Floats:
        grid, penalty = self.row_side, self.plan.penalty[self.first :]
        scores = [
            _term_scores(*self._atoms, axes, sums[grid.starts[term] : grid.starts[term + 1]]) / penalty[term]
            for term, axes in enumerate(grid.axes)
        ]
        return np.concatenate([np.empty(0), *scores], axis=None)

    def spread(self, piece: Piece, coef: Floats) -> Floats:
        tables, starts = [np.empty(0)], self._column_starts
        for term, axes in enumerate(self.row_side.axes):
            a, b = map(self.dictionary.of_axis, axes)
            own = coef[starts[term] : starts[term + 1]].reshape(len(a), len(b))
            tables.append(a.T @ own @ b / self.plan.penalty[self.first + term])
        return np.concatenate(tables, axis=None)

    def pick(self, piece: Piece, places: Ints) -> Columns:
        term = np.searchsorted(self._column_starts, places, "right") - 1
        return Columns(term + self.first, places - self._column_starts[term], np.empty((len(places), 0)))

    def offers(self, piece: Piece, sums: Floats, threshold: float, limit: int) -> Offers:
        grid, penalty = self.row_side, self.plan.penalty[self.first : self.stop]
        found, excess, largest = _peaks(
            *self._atoms, self.dictionary.follows, grid.axes, grid.starts, penalty, sums, threshold
        )
        columns = Columns(found[:, 0] + self.first, found[:, 1], np.empty((len(found), 0)))
        return Offers(columns, excess.astype(np.float32), columns.keys, largest, limit).best()

    def recipe(self, columns: Columns) -> AtomProducts:
        axes, penalty = self.plan.axes[columns.block], self.plan.penalty[columns.block]
        used = np.flatnonzero(np.bincount(columns.block))
        grid = Grid.of(self.plan.axes[used], self.dictionary.sizes)
        spans, atoms = _gather(*self._atoms, axes, columns.index, penalty)
        return AtomProducts(grid, np.searchsorted(used, columns.block), spans, atoms)
