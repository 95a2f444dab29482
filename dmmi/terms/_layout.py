"""Terms flattened for compiled loops: reading them at the rows' places, and summing the rows into them.

With B the matrix that interpolates a term's values at the rows, these loops give Bv, Bᵀr and BᵀWB.
"""

import copy
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats, Ints

_TILE_ROWS = 2048
_CORNER_ROWS = 256
_FUNCTION_ROWS = 128


class Layout:
    """How some terms' values lie in one flat array, each term's in row-major order.

    A term is a tuple of axis numbers, which are rows of `places`. `sizes` holds every axis's size.
    """

    def __init__(self, terms: Sequence[Sequence[int]], sizes: Ints | Sequence[int]) -> None:
        self.terms = [tuple(map(int, term)) for term in terms]
        self._sizes = sizes
        self.shapes = [tuple(int(sizes[axis]) for axis in term) for term in self.terms]
        self.starts = np.cumsum([0, *map(math.prod, self.shapes)], dtype=np.int64)
        # Curves and pairs have loops of their own. A curve goes to them as a table one column wide.
        narrow = [
            (number, self.starts[number], term[0], term[-1], shape[0], math.prod(shape[1:]))
            for number, (term, shape) in enumerate(zip(self.terms, self.shapes, strict=True))
            if len(term) <= 2
        ]
        self._narrow = np.array(narrow, dtype=np.int64).reshape(-1, 6)
        self._wide = [(n, *self._flat(n)) for n, term in enumerate(self.terms) if len(term) > 2]

    def __len__(self) -> int:
        return len(self.terms)

    def take(self, numbers: Ints) -> "Layout":
        """The layout of these terms alone. For curves and pairs it is cheap enough to ask in every pass."""
        terms, shapes = ([listed[n] for n in numbers.tolist()] for listed in (self.terms, self.shapes))
        if self._wide:
            return Layout(terms, self._sizes)
        part = copy.copy(self)
        part.terms = terms
        part.shapes = shapes
        part._narrow = self._narrow[numbers]
        part.starts = np.concatenate([[0], np.diff(self.starts)[numbers].cumsum()])
        part._narrow[:, 0], part._narrow[:, 1] = np.arange(len(terms)), part.starts[:-1]
        return part

    def _flat(self, term: int) -> tuple[Ints, Ints]:
        return np.array(self.terms[term], np.int64), np.array(self.shapes[term], np.int64)

    def split(self, values: Floats) -> list[Floats]:
        """Each term's table, as a view of the flat array."""
        spans = pairwise(self.starts.tolist())
        return [values[a:b].reshape(shape) for (a, b), shape in zip(spans, self.shapes, strict=True)]

    def total(self, places: Floats, values: Floats) -> Floats:
        """The sum of the terms at each row."""
        return self.add_to(np.zeros((1, places.shape[1])), places, values)[0]

    def each(self, places: Floats, values: Floats) -> Floats:
        """(terms, rows)."""
        return self.add_to(np.zeros((len(self), places.shape[1])), places, values)

    def add_to(self, out: Floats, places: Floats, values: Floats) -> Floats:
        """Add each term to its own row of `out`, or all to the only one."""
        _read_narrow(places, self._narrow, values, out)
        for number, axes, shape in self._wide:
            _read_wide(places, axes, shape, values[self.starts[number] :], out[min(number, len(out) - 1)])
        return out

    def sum_rows(self, places: Floats, amounts: Floats) -> Floats:
        """Each row's amount shared among the knots around it, for every term: the transpose of `total`."""
        sums = np.zeros(self.starts[-1])
        _sum_narrow(places, self._narrow, amounts, sums)
        for number, axes, shape in self._wide:
            _sum_wide(places, axes, shape, amounts, sums[self.starts[number] :])
        return sums

    def moments(self, term: int, places: Floats, weight: Floats) -> Floats:
        """The distinct entries of one term's BᵀWB.

        Along each axis, place 2k stands for the product of slot k's hat function with itself, and place
        2k + 1 for its product with the next one's. All other products are zero.
        """
        axes, shape = self._flat(term)
        moments = np.zeros(2 * shape - 1)
        _sum_moments(places, axes, shape, weight, moments.reshape(-1))
        return moments


@compiled
def _between(place: float, size: int) -> tuple[np.uint64, float]:
    """The knot below a place, and how far the place is towards the next."""
    knot = min(int(place), size - 2)
    return np.uint64(knot), place - knot


@compiled
def _read_narrow(places: Floats, terms: Ints, values: Floats, out: Floats) -> None:
    one = np.uint64(1)
    for first in range(0, places.shape[1], _TILE_ROWS):
        last = first + _TILE_ROWS
        for term in terms:
            number, start, height, width = term[0], term[1], term[4], term[5]
            a, b = places[term[2]][first:last], places[term[3]][first:last]
            table = values[start:]
            target = out[min(number, len(out) - 1)][first:last]
            stride = np.uint64(width)
            if width == 1:
                for i in range(len(a)):
                    knot, share = _between(a[i], height)
                    target[i] += table[knot] + share * (table[knot + one] - table[knot])
                continue
            for i in range(len(a)):
                row, down = _between(a[i], height)
                column, across = _between(b[i], width)
                cell = row * stride + column
                top = table[cell] + across * (table[cell + one] - table[cell])
                bottom = table[cell + stride] + across * (table[cell + stride + one] - table[cell + stride])
                target[i] += top + down * (bottom - top)


@compiled
def _sum_narrow(places: Floats, terms: Ints, amounts: Floats, sums: Floats) -> None:
    one = np.uint64(1)
    for first in range(0, len(amounts), _TILE_ROWS):
        last = first + _TILE_ROWS
        v = amounts[first:last]
        for term in terms:
            start, height, width = term[1], term[4], term[5]
            a, b = places[term[2]][first:last], places[term[3]][first:last]
            table = sums[start:]
            stride = np.uint64(width)
            if width == 1:
                for i in range(len(v)):
                    knot, share = _between(a[i], height)
                    table[knot] += v[i] - v[i] * share
                    table[knot + one] += v[i] * share
                continue
            for i in range(len(v)):
                row, down = _between(a[i], height)
                column, across = _between(b[i], width)
                cell = row * stride + column
                bottom = v[i] * down
                top = v[i] - bottom
                table[cell] += top - top * across
                table[cell + one] += top * across
                table[cell + stride] += bottom - bottom * across
                table[cell + stride + one] += bottom * across


@compiled
def _corners(places: Floats, axes: Ints, shape: Ints, first: int) -> tuple[np.ndarray, np.ndarray, Floats]:
    """For a tile of rows on any number of axes: each row's cell, its corners' offsets, and their shares."""
    count = min(_CORNER_ROWS, places.shape[1] - first)
    cells, offsets = np.empty(count, np.uint64), np.empty(1 << len(axes), np.uint64)
    shares = np.empty((len(offsets), count))
    offsets[0] = 0
    for i in range(count):
        cells[i] = 0
        shares[0, i] = 1.0
    for side in range(len(axes)):
        x = places[axes[side]][first:]
        size = shape[side]
        known = 1 << side
        for corner in range(known):
            offsets[corner] *= np.uint64(size)
            offsets[known + corner] = offsets[corner] + np.uint64(1)
            near, far = shares[corner], shares[known + corner]
            for i in range(count):
                far[i] = near[i] * _between(x[i], size)[1]
                near[i] -= far[i]
        for i in range(count):
            cells[i] = cells[i] * np.uint64(size) + _between(x[i], size)[0]
    return cells, offsets, shares


@compiled
def _read_wide(places: Floats, axes: Ints, shape: Ints, table: Floats, out: Floats) -> None:
    for first in range(0, len(out), _CORNER_ROWS):
        cells, offsets, shares = _corners(places, axes, shape, first)
        target = out[first:]
        for corner in range(len(offsets)):
            for i in range(len(cells)):
                target[i] += shares[corner, i] * table[cells[i] + offsets[corner]]


@compiled
def _sum_wide(places: Floats, axes: Ints, shape: Ints, amounts: Floats, table: Floats) -> None:
    for first in range(0, len(amounts), _CORNER_ROWS):
        cells, offsets, shares = _corners(places, axes, shape, first)
        v = amounts[first:]
        for corner in range(len(offsets)):
            for i in range(len(cells)):
                table[cells[i] + offsets[corner]] += shares[corner, i] * v[i]


@compiled
def _sum_moments(places: Floats, axes: Ints, shape: Ints, weight: Floats, moments: Floats) -> None:
    count = 1
    for _ in axes:
        count *= 3
    cells, offsets = np.empty(_CORNER_ROWS, np.uint64), np.empty(count, np.uint64)
    parts = np.empty((count, _CORNER_ROWS))
    shares = np.empty(_CORNER_ROWS)
    for first in range(0, len(weight), _CORNER_ROWS):
        w = weight[first : first + _CORNER_ROWS]
        known = 1
        offsets[0] = 0
        for i in range(len(w)):
            cells[i] = 0
            parts[0, i] = w[i]
        for side in range(len(axes)):
            x = places[axes[side]][first:]
            length = np.uint64(2 * shape[side] - 1)
            for i in range(len(w)):
                knot, shares[i] = _between(x[i], shape[side])
                cells[i] = cells[i] * length + knot + knot
            for part in range(known):
                offsets[part] *= length
                offsets[known + part] = offsets[part] + np.uint64(1)
                offsets[2 * known + part] = offsets[part] + np.uint64(2)
                near, both, far = parts[part], parts[known + part], parts[2 * known + part]
                for i in range(len(w)):
                    both[i] = near[i] * shares[i] * (1 - shares[i])
                    far[i] = near[i] * shares[i] * shares[i]
                    near[i] *= (1 - shares[i]) * (1 - shares[i])
            known *= 3
        for i in range(len(w)):
            for part in range(count):
                moments[cells[i] + offsets[part]] += parts[part, i]


def read_functions(functions: Floats, places: Floats) -> Floats:
    """(functions, rows): several functions of one axis, each given by its values at the slots."""
    out = np.empty((len(functions), len(places)))
    write_functions(functions, np.arange(len(functions)), places, out, False)
    return out


@compiled
def write_functions(functions: Floats, index: Ints, places: Floats, out: np.ndarray, multiply: bool) -> None:
    """Set `out` to `read_functions(functions, places)[index]`, or multiply it by that."""
    values = np.empty((len(functions), _FUNCTION_ROWS))
    one = np.uint64(1)
    knots, shares = np.empty(_FUNCTION_ROWS, np.uint64), np.empty(_FUNCTION_ROWS)
    for first in range(0, len(places), _FUNCTION_ROWS):
        x = places[first : first + _FUNCTION_ROWS]
        for i in range(len(x)):
            knots[i], shares[i] = _between(x[i], functions.shape[1])
        for number in range(len(functions)):
            function = functions[number]
            read = values[number]
            for i in range(len(x)):
                read[i] = function[knots[i]] + shares[i] * (function[knots[i] + one] - function[knots[i]])
        for number in range(len(index)):
            read = values[index[number]]
            target = out[number][first:]
            for i in range(len(x)):
                target[i] = target[i] * read[i] if multiply else read[i]


@compiled
def knot_masses(places: Floats, sizes: Ints, weight: Floats) -> Floats:
    """(2, all axes' slots): the weight that each slot's hat function has, and its product with the next."""
    masses = np.zeros((2, sizes.sum()))
    first = 0
    for axis in range(len(sizes)):
        mass, shared = masses[0, first:], masses[1, first:]
        for i in range(len(weight)):
            knot, share = _between(places[axis, i], sizes[axis])
            mass[knot] += weight[i] * (1 - share)
            mass[knot + np.uint64(1)] += weight[i] * share
            shared[knot] += weight[i] * share * (1 - share)
        first += sizes[axis]
    return masses
