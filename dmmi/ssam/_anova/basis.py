"""The default basis: a main effect's columns are its axis's atoms, and a pair's are all their products.

A block is a term, and its sums are a table over its axes' slots. With atoms A and B, one a row, a pair's
scores are A·table·Bᵀ. So a row costs the same however many columns there are.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Bools, Floats, Ints
from dmmi.runtime import Rows
from dmmi.ssam._anova.atoms import Atoms
from dmmi.ssam._anova.products import SPAN, AtomProducts, AtomSum
from dmmi.ssam._lasso.basis import BasisChunk, Columns, Violators
from dmmi.terms import Layout

_VIOLATORS_A_PAIR = 8
_CONSTANT = Atoms(axis=0, values=np.ones((1, 1)), follows=np.zeros(1, bool), centre=np.full(1, np.nan))


@compiled
def _matrix(atoms: Floats, span: np.void) -> Floats:
    return atoms[span["start"] :][: span["count"] * span["size"]].reshape(span["count"], span["size"])


@compiled
def _term_scores(atoms: Floats, spans: np.ndarray, table: Floats) -> Floats:
    a, b = _matrix(atoms, spans[0]), _matrix(atoms, spans[1])
    if b.shape[1] == 1:
        return np.dot(a, table).reshape(-1, 1)
    return np.dot(np.dot(a, table.reshape(a.shape[1], b.shape[1])), b.T)


@compiled
def _peaks(
    atoms: Floats,
    follows: Bools,
    spans: np.ndarray,
    penalty: Floats,
    starts: Ints,
    sums: Floats,
    threshold: float,
    room: Ints,
) -> tuple[Ints, Ints, Floats, float]:
    """For each term, up to `room` local maxima of |score| that pass the threshold, the strongest ones.

    Returns their terms, their columns, their excess, and the largest |score| of all.
    """
    terms, columns = np.empty(room.sum(), np.int64), np.empty(room.sum(), np.int64)
    excess = np.empty(len(terms))
    count = 0
    largest = 0.0
    for term in range(len(spans)):
        scores = _term_scores(atoms, spans[term], sums[starts[term] : starts[term + 1]])
        height, width = scores.shape
        down, across = follows[spans[term, 0]["first"] :], follows[spans[term, 1]["first"] :]
        begin = count
        end = count + room[term]
        bar = threshold * penalty[term]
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
                # Once the term's room is full, a new peak must beat the weakest, and replaces it.
                entry = count if count < end else begin + np.argmin(excess[begin:end])
                terms[entry], columns[entry] = term, i * width + j
                excess[entry] = size / penalty[term] - threshold
                count = min(count + 1, end)
                if count == end and end > begin + 1:
                    bar = (excess[begin:end].min() + threshold) * penalty[term]
    return terms[:count], columns[:count], excess[:count], largest


@compiled
def _gather(
    atoms: Floats, spans: np.ndarray, penalty: Floats, term: Ints, index: Ints
) -> tuple[np.ndarray, Floats]:
    """Copy out these columns' two atoms each, the first divided by the term's penalty."""
    chosen = np.empty((len(term), 2), spans.dtype)
    end = 0
    for column in range(len(term)):
        for side in range(2):
            chosen[column, side] = spans[term[column], side]
            span = chosen[column, side]
            span["start"], span["count"] = end, 1
            end += span["size"]
    values = np.empty(end)
    for column in range(len(term)):
        factors = spans[term[column]]
        for side, number in enumerate(divmod(index[column], factors[1]["count"])):
            atom = _matrix(atoms, factors[side])[number]
            out = values[chosen[column, side]["start"] :]
            scale = 1.0 if side else 1 / penalty[term[column]]
            for k in range(len(atom)):
                out[k] = atom[k] * scale
    return chosen, values


@dataclass(frozen=True)
class TermTables:
    """The default basis's `RowMap`."""

    layout: Layout

    def evaluate(self, chunk: BasisChunk, sums: Floats) -> Floats:
        return self.layout.total(chunk.coordinates, sums)

    def accumulate(self, chunk: BasisChunk, v: Floats) -> Floats:
        return self.layout.sum_rows(chunk.coordinates, v)


@dataclass(frozen=True)
class AnovaBasis:
    """Some terms' columns. They do not belong to any rows, so it is its own `ColumnGroup`."""

    layout: Layout
    penalty: Floats
    """Each term's columns are divided by its penalty."""
    spans: np.ndarray
    """(terms, 2): a `SPAN` of `atoms` and `follows` for each of a term's two factors."""
    atoms: Floats
    follows: Bools
    first_block: int = 0

    @staticmethod
    def of(terms: Sequence[Sequence[Atoms]], penalty: Floats, sizes: Ints) -> "AnovaBasis":
        """From the atoms of each term's axes, and all axes' sizes."""
        spans = {}
        start = 0
        first = 0
        for atoms in dict.fromkeys(itertools.chain([_CONSTANT], *terms)):
            count, size = atoms.values.shape
            spans[atoms] = atoms.axis, size, count, start, first
            start, first = start + count * size, first + count
        factors = [spans[atoms] for term in terms for atoms in (*term, _CONSTANT)[:2]]
        return AnovaBasis(
            Layout([[atoms.axis for atoms in term] for term in terms], sizes),
            penalty,
            np.array(factors, SPAN).reshape(-1, 2),
            np.concatenate([atoms.values for atoms in spans], axis=None),
            np.concatenate([atoms.follows for atoms in spans]),
        )

    @cached_property
    def _column_starts(self) -> Ints:
        return np.r_[0, np.cumsum(self.spans["count"].prod(axis=1))]

    @cached_property
    def _orders(self) -> Ints:
        return (self.spans["size"] > 1).sum(axis=1)

    @cached_property
    def _room(self) -> Ints:
        return np.where(self._orders == 1, self.spans["count"][:, 0], _VIOLATORS_A_PAIR)

    @property
    def row_map(self) -> TermTables:
        return TermTables(self.layout)

    @property
    def work_per_row(self) -> float:
        return 2.0 * self._orders.sum()

    def split(self, parts: int) -> list["AnovaBasis"]:
        work = np.cumsum(self._orders)
        if parts == 1 or len(work) < 2:
            return [self]
        cuts = np.unique(np.searchsorted(work, np.linspace(0, work[-1], parts + 1), "right"))
        return [self._part(first, stop) for first, stop in itertools.pairwise(cuts.tolist())]

    def _part(self, first: int, stop: int) -> "AnovaBasis":
        layout = self.layout.take(np.arange(first, stop))
        kept = slice(first, stop)
        return replace(
            self, layout=layout, penalty=self.penalty[kept], spans=self.spans[kept], first_block=first
        )

    def groups(self, rows: Rows[BasisChunk], fold: int | None) -> Rows["AnovaBasis"]:
        return Rows.of(self)

    def functions(self, columns: Columns) -> AtomProducts:
        return AtomProducts(*_gather(self.atoms, self.spans, self.penalty, columns.block, columns.index))

    def weighted_sum(self, columns: Columns, coef: Floats) -> AtomSum:
        (used,) = np.bincount(columns.block).nonzero()
        return AtomSum(
            self.functions(columns), coef, self.layout.take(used), used.searchsorted(columns.block)
        )

    def scores(self, sums: Floats) -> Floats:
        terms = zip(self.spans, self.layout.split(sums), self.penalty, strict=True)
        scores = [_term_scores(self.atoms, spans, table.ravel()) / penalty for spans, table, penalty in terms]
        return np.concatenate([np.empty(0), *scores], axis=None)

    def sums(self, coef: Floats) -> Floats:
        tables = [np.empty(0)]
        starts = self._column_starts
        for term, spans in enumerate(self.spans):
            a, b = (_matrix(self.atoms, span) for span in spans)
            weights = coef[starts[term] : starts[term + 1]].reshape(len(a), len(b))
            tables.append(a.T @ weights @ b / self.penalty[term])
        return np.concatenate(tables, axis=None)

    def pick(self, positions: Ints) -> Columns:
        term = np.searchsorted(self._column_starts, positions, "right") - 1
        return self._columns(term, positions - self._column_starts[term])

    def violators(self, sums: Floats, threshold: float, limit: int) -> Violators:
        term, index, excess, largest = _peaks(
            self.atoms,
            self.follows,
            self.spans,
            self.penalty,
            self.layout.starts,
            sums,
            threshold,
            self._room,
        )
        columns = self._columns(term, index)
        return Violators(columns, excess.astype(np.float32), columns.keys, largest, limit).best()

    def _columns(self, term: Ints, index: Ints) -> Columns:
        return Columns(term + self.first_block, index, np.empty((len(term), 0)))
