"""Terms as tables over knots: reading them at the rows' places, and summing the rows into them."""

from dataclasses import dataclass

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.ssam._lasso.basis import Piece

_TILE_ROWS = 2048


@compiled
def _between(place: float, size: int) -> tuple[np.uint64, float]:
    """The knot below a place, and how far the place is towards the next."""
    knot = min(int(place), size - 2)
    return np.uint64(knot), place - knot


@compiled
def _add_term(a: Floats, b: Floats, height: int, width: int, table: Floats, out: Floats) -> None:
    one, stride = np.uint64(1), np.uint64(width)
    if width == 1:
        for i in range(len(out)):
            knot, share = _between(a[i], height)
            out[i] += table[knot] + share * (table[knot + one] - table[knot])
        return
    for i in range(len(out)):
        row, down = _between(a[i], height)
        column, across = _between(b[i], width)
        cell = row * stride + column
        top = table[cell] + across * (table[cell + one] - table[cell])
        bottom = table[cell + stride] + across * (table[cell + stride + one] - table[cell + stride])
        out[i] += top + down * (bottom - top)


@compiled
def _read(places: Floats, axes: Ints, shapes: Ints, starts: Ints, tables: Floats, out: Floats) -> None:
    """Add each term to its own row of `out`, or all to the only one."""
    for first in range(0, places.shape[1], _TILE_ROWS):
        rows = slice(first, first + _TILE_ROWS)
        for term in range(len(axes)):
            a, b = places[axes[term, 0]][rows], places[axes[term, 1]][rows]
            target = out[min(term, len(out) - 1)][rows]
            _add_term(a, b, shapes[term, 0], shapes[term, 1], tables[starts[term] :], target)


@compiled
def _sum_into(places: Floats, axes: Ints, shapes: Ints, starts: Ints, values: Floats) -> Floats:
    tables, one = np.zeros(starts[-1]), np.uint64(1)
    for first in range(0, len(values), _TILE_ROWS):
        rows = slice(first, first + _TILE_ROWS)
        v = values[rows]
        for term in range(len(axes)):
            a, b, table = places[axes[term, 0]][rows], places[axes[term, 1]][rows], tables[starts[term] :]
            height, width, stride = shapes[term, 0], shapes[term, 1], np.uint64(shapes[term, 1])
            if width == 1:
                for i in range(len(v)):
                    knot, share = _between(a[i], height)
                    table[knot] += v[i] - v[i] * share
                    table[knot + one] += v[i] * share
                continue
            for i in range(len(v)):
                row, down = _between(a[i], height)
                column, across = _between(b[i], width)
                cell, bottom = row * stride + column, v[i] * down
                top = v[i] - bottom
                table[cell] += top - top * across
                table[cell + one] += top * across
                table[cell + stride] += bottom - bottom * across
                table[cell + stride + one] += bottom * across
    return tables


@compiled
def knot_masses(places: Floats, sizes: Ints, weight: Floats) -> Floats:
    """(2, all axes' knots): the weight that each knot's hat function has, and its product with the next."""
    masses, first = np.zeros((2, sizes.sum())), 0
    for axis in range(len(sizes)):
        own, shared = masses[0, first:], masses[1, first:]
        for i in range(len(weight)):
            knot, share = _between(places[axis, i], sizes[axis])
            own[knot] += weight[i] * (1 - share)
            own[knot + np.uint64(1)] += weight[i] * share
            shared[knot] += weight[i] * share * (1 - share)
        first += sizes[axis]
    return masses


@compiled
def _products(places: Floats, axes: Ints, spans: Ints, atoms: Floats, start: int, result: Floats) -> None:
    stop, one = start + result.shape[1], np.uint64(1)
    for column in range(len(axes)):
        out = result[column]
        x, atom = places[axes[column, 0]][start:stop], atoms[spans[column, 0] : spans[column, 1]]
        for i in range(len(out)):
            knot, share = _between(x[i], len(atom))
            out[i] = atom[knot] + share * (atom[knot + one] - atom[knot])
        if axes[column, 1] >= 0:
            x, atom = places[axes[column, 1]][start:stop], atoms[spans[column, 1] : spans[column, 2]]
            for i in range(len(out)):
                knot, share = _between(x[i], len(atom))
                out[i] *= atom[knot] + share * (atom[knot + one] - atom[knot])


@compiled
def _outer_sums(term: Ints, starts: Ints, spans: Ints, atoms: Floats, coef: Floats) -> Floats:
    tables = np.zeros(starts[-1])
    for column in range(len(coef)):
        a, b = atoms[spans[column, 0] : spans[column, 1]], atoms[spans[column, 1] : spans[column, 2]]
        for i in range(len(a)):
            row, value = tables[starts[term[column]] + i * len(b) :], coef[column] * a[i]
            for j in range(len(b)):
                row[j] += value * b[j]
    return tables


@dataclass(frozen=True)
class Grid:
    """How some terms' tables lie in one flat array. A main effect's second axis is −1, of size 1."""

    axes: Ints
    shapes: Ints
    starts: Ints

    @staticmethod
    def of(axes: Ints, sizes: Ints) -> "Grid":
        shapes = np.where(axes < 0, 1, sizes[axes])
        return Grid(np.ascontiguousarray(axes), shapes, np.concatenate([[0], np.cumsum(shapes.prod(axis=1))]))

    def total(self, places: Floats, tables: Floats) -> Floats:
        out = np.zeros((1, places.shape[1]))
        _read(places, self.axes, self.shapes, self.starts, tables, out)
        return out[0]

    def each(self, places: Floats, tables: Floats) -> Floats:
        """(terms, rows)."""
        out = np.zeros((len(self.axes), places.shape[1]))
        _read(places, self.axes, self.shapes, self.starts, tables, out)
        return out

    def evaluate(self, piece: Piece, sums: Floats) -> Floats:
        return self.total(piece.coordinates, sums)

    def accumulate(self, piece: Piece, v: Floats) -> Floats:
        return _sum_into(piece.coordinates, self.axes, self.shapes, self.starts, v)


@dataclass(frozen=True)
class AtomProducts:
    """Columns that are each an atom, or the product of two."""

    grid: Grid
    """Of the terms that have a column here."""
    term: Ints
    spans: Ints
    """(columns, 3): where in `atoms` the first atom begins, the second begins and the second ends."""
    atoms: Floats

    @property
    def typical(self) -> Floats:
        return np.zeros(len(self.term))

    def tables(self, coef: Floats) -> Floats:
        return _outer_sums(self.term, self.grid.starts, self.spans, self.atoms, coef)

    def __len__(self) -> int:
        return len(self.term)

    def fill(self, coordinates: Floats, start: int, out: Floats) -> None:
        _products(coordinates, self.grid.axes[self.term], self.spans, self.atoms, start, out)

    def combine(self, coordinates: Floats, coef: Floats) -> Floats:
        return self.grid.total(coordinates, self.tables(coef))
