"""A term's Gram matrix on its cells, BᵀWB, and from it that of any basis, with no further pass over rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.sparse import csr_array

from dmmi._jit import compiled
from dmmi._types import Floats, Ints
from dmmi.additive.joint.levels import LevelPrecision, diagonal_blocks
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.terms import Layout

_FEW_CELLS = 160  # a curve's, which are fewer than the functions of all its kernels


@dataclass(frozen=True)
class Absorbed:
    """What random intercepts take from a term's Gram matrix."""

    cross: csr_array
    """(intercepts, cells): their Hessian with the term."""
    precision: LevelPrecision

    def times(self, values: Floats) -> Floats:
        return self.cross.T @ self.precision.solve(self.cross @ values)

    def of_functions(self, functions: Floats) -> Floats:
        if self.cross.shape[1] <= _FEW_CELLS:
            return functions @ self._on_cells @ functions.T
        return self._of_columns(self.cross @ functions.T)

    @cached_property
    def _on_cells(self) -> Floats:
        return self._of_columns(self.cross.toarray())

    def _of_columns(self, columns: Floats) -> Floats:
        return columns.T @ self.precision.solve(columns)


@dataclass(frozen=True)
class CellGram:
    """For each output. Only neighbouring cells share rows, so `Layout.moments` holds all of it."""

    moments: Floats
    """(outputs, *one axis for each of the term's)."""
    absorbed: Sequence[Absorbed] = ()
    """For each output."""

    @cached_property
    def _stencil(self) -> tuple[Floats, Ints]:
        """(outputs, cells, neighbours): each cell's row of the matrix. And which cells the neighbours are."""
        moments, neighbours = _neighbourhoods(self.moments.shape[1:])
        flat = self.moments.reshape(len(self.moments), -1)
        return np.column_stack([flat, np.zeros(len(flat))])[:, moments], neighbours

    def times(self, values: Floats) -> Floats:
        """(outputs, cells) to the same."""
        stencil, neighbours = self._stencil
        product = np.einsum("ocn,ocn->oc", stencil, values[:, neighbours])
        for output, absorbed in enumerate(self.absorbed):
            product[output] -= absorbed.times(values[output])
        return product

    @cached_property
    def mass(self) -> Floats:
        """The weight on each cell."""
        return self.times(np.ones(self._stencil[0].shape[:2]))

    @property
    def diagonal(self) -> Floats:
        """Before anything is absorbed."""
        stencil = self._stencil[0]
        return stencil[:, :, stencil.shape[2] // 2]

    def centred(self, values: Floats) -> Floats:
        return values - np.sum(self.mass * values, axis=1, keepdims=True) / self.mass.sum(
            axis=1, keepdims=True
        )

    def of_slots(self) -> Floats:
        """(outputs, slots, slots), for a term of one axis."""
        slots = np.arange(self.moments.shape[1] // 2 + 1)
        grams = np.zeros((len(self.moments), len(slots), len(slots)))
        grams[:, slots, slots] = self.moments[:, ::2]
        grams[:, slots[1:], slots[:-1]] = grams[:, slots[:-1], slots[1:]] = self.moments[:, 1::2]
        return self._less_absorbed(grams, np.eye(len(slots)))

    def of_functions(self, functions: Floats) -> Floats:
        """(outputs, functions, functions), for a term of one axis."""
        half = self.moments[:, None, ::2] / 2 * functions
        half[:, :, :-1] += self.moments[:, None, 1::2] * functions[:, 1:]
        half = half @ functions.T
        return self._less_absorbed(half + half.mT, functions)

    def of_basis(self, basis: Basis) -> Floats:
        """(outputs, functions, functions). The axes are summed out one at a time: the first, then the last.

        Each step keeps a row for every pair of distinct functions so far, in the order of a lower triangle.
        """
        if len(basis.axes) == 1:
            return self.of_functions(basis.curves)
        sides = [np.require(factors, np.float64, ["C", "W"]) for factors in basis.factors]
        first = _products(sides[0])
        steps = []
        prefixes = basis.index[0]
        for factors, index in zip(sides[:0:-1], basis.index[:0:-1], strict=True):
            # Functions that agree in their factors so far share the work.
            distinct, prefixes = np.unique(prefixes * len(factors) + index, return_inverse=True)
            steps.append((_products(factors), *np.divmod(distinct, len(factors))))
        pairs = (prefixes * (prefixes + 1) // 2)[:, None] + prefixes
        pairs = np.maximum(pairs, pairs.T)
        grams = np.empty((len(self.moments), len(basis), len(basis)))
        for gram, moments in zip(grams, self.moments, strict=True):
            table = first @ moments.reshape(len(moments), -1)
            for products, *functions in steps:
                table = _last_axis(table.reshape(len(table), -1, products.shape[1]), products, *functions)
            gram[:] = table.ravel()[pairs]
        return self._less_absorbed(grams, basis.values(np.eye(len(basis))) if self.absorbed else None)

    def of_levels(self, basis: Indicators) -> Floats:
        """(outputs, levels, functions, functions). Only the grouping with most groups is absorbed."""
        slots = np.indices([axis.size for axis in basis.axes], np.float64).reshape(len(basis.axes), -1)
        functions = basis.matrix(list(slots))
        stencil, neighbours = self._stencil
        starts = np.arange(len(neighbours) + 1) * neighbours.shape[1]
        members = np.arange(len(basis)).reshape(-1, basis.width)
        blocks = []
        for output, entries in enumerate(stencil):
            cells = csr_array((entries.ravel(), neighbours.ravel(), starts), (len(neighbours),) * 2)
            blocks.append(diagonal_blocks(csr_array(functions.T @ (cells @ functions)), members))
            if self.absorbed:
                precision = self.absorbed[output].precision
                taken = self.absorbed[output].cross[precision.is_first] @ functions
                blocks[-1] -= diagonal_blocks(csr_array(taken.T @ precision.first_inverse @ taken), members)
        return np.array(blocks)

    def _less_absorbed(self, grams: Floats, functions: Floats | None) -> Floats:
        for gram, absorbed in zip(grams, self.absorbed, strict=False):
            assert functions is not None
            gram -= absorbed.of_functions(functions)
        return grams


def scatter_moments(
    layout: Layout, change: Floats, places: Floats, residual: Floats, weight: Floats, repeats: Floats
) -> Floats:
    """One term's moments under the squares of the residuals that it would leave if it lost `change`."""
    moments = []
    for output, values in enumerate(change):
        left = residual[output] + weight[output] * layout.total(places, values)
        moments.append(layout.moments(0, places, left**2 / repeats))
    return np.array(moments)


@lru_cache(maxsize=64)
def _neighbourhoods(shape: tuple[int, ...]) -> tuple[Ints, Ints]:
    """For each cell and neighbour: their flat place among the moments, or −1; and the neighbour's cell."""
    moments = cells = np.zeros((1, 1), np.intp)
    inside = np.ones((1, 1), bool)
    for length in shape:
        size = (length + 1) // 2
        slot = np.arange(size)[:, None, None]
        step = np.arange(-1, 2)
        height = len(cells) * size
        moments = (moments[:, None, :, None] * length + 2 * slot + step).reshape(height, -1)
        cells = (cells[:, None, :, None] * size + slot + step).reshape(height, -1)
        inside = (inside[:, None, :, None] & (slot + step >= 0) & (slot + step < size)).reshape(height, -1)
    return np.where(inside, moments, -1), np.where(inside, cells, 0)


@compiled
def _products(factors: Floats) -> Floats:
    """(pairs, moments): what each moment of an axis adds to the product of two factors."""
    count, slots = factors.shape
    products = np.empty((count * (count + 1) // 2, 2 * slots - 1))
    for a in range(count):
        for b in range(a + 1):
            product = products[a * (a + 1) // 2 + b]
            for slot in range(slots):
                product[2 * slot] = factors[a, slot] * factors[b, slot]
            for slot in range(slots - 1):
                across = factors[a, slot] * factors[b, slot + 1] + factors[a, slot + 1] * factors[b, slot]
                product[2 * slot + 1] = across
    return products


@compiled
def _last_axis(table: Floats, products: Floats, prefixes: Ints, factors: Ints) -> Floats:
    """Sum out the last axis of `table`, for functions that are each a prefix, ascending, times a factor."""
    result = np.empty((len(prefixes) * (len(prefixes) + 1) // 2, table.shape[1]))
    for a in range(len(prefixes)):
        for b in range(a + 1):
            high = max(factors[a], factors[b])
            entries = table[prefixes[a] * (prefixes[a] + 1) // 2 + prefixes[b]]
            product = products[high * (high + 1) // 2 + min(factors[a], factors[b])]
            for rest in range(len(entries)):
                total = 0.0
                for moment in range(len(product)):
                    total += entries[rest, moment] * product[moment]
                result[a * (a + 1) // 2 + b, rest] = total
    return result
