"""A term as a sum of functions with independent Gaussian coefficients."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.terms import Axis, write_functions


@record("additive.basis")
class Basis:
    """A term's functions and their prior variances. Each is a product of one factor from each axis."""

    axes: tuple[Axis, ...]
    factors: tuple[Floats, ...]
    """For each axis, (factors, slots)."""
    index: Ints
    """(axes, functions): which factor each function takes from each axis."""
    variances: Floats
    """Each coefficient's prior variance, as a multiple of the term's."""
    shape: str
    """What the summary calls this kernel."""
    n_fixed: int = 0
    """The first so many variances, such as a step's or a kept line's, are multiples of the dispersion."""

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def curves(self) -> Floats:
        """(functions, slots), for a basis of one axis."""
        return self.factors[0][self.index[0]]

    @cached_property
    def _flat_index(self) -> Ints:
        """Each function's place among all products of the factors."""
        return np.ravel_multi_index(tuple(self.index), tuple(map(len, self.factors)))

    def prior_variances(self, ratio: float) -> Floats:
        """Over the dispersion, for a term whose variance is `ratio` times it."""
        return self.variances * np.where(np.arange(len(self)) < self.n_fixed, 1.0, ratio)

    def take(self, functions: Ints) -> Self:
        """Only these functions, with any fixed ones first."""
        used = [np.unique(row, return_inverse=True) for row in self.index[:, functions]]
        return replace(
            self,
            factors=tuple(factors[rows] for factors, (rows, _) in zip(self.factors, used, strict=True)),
            index=np.array([renumbered for _, renumbered in used]),
            variances=self.variances[functions],
            n_fixed=int(np.sum(functions < self.n_fixed)),
        )

    def with_fixed(self, factors: Sequence[Floats], ratios: Floats | float) -> Self:
        """The basis after every product of these factors, whose variances do not follow the term's."""
        sizes = np.array([len(functions) for functions in factors])
        index = np.indices(sizes.tolist()).reshape(len(sizes), -1)
        return replace(
            self,
            factors=tuple(np.vstack(both) for both in zip(factors, self.factors, strict=True)),
            index=np.hstack([index, self.index + sizes[:, None]]),
            variances=np.concatenate([np.broadcast_to(ratios, index.shape[1]), self.variances]),
            n_fixed=self.n_fixed + index.shape[1],
        )

    def squared(self) -> Self:
        """The functions' squares. Between knots they are a little too large."""
        return replace(self, factors=tuple(factors**2 for factors in self.factors))

    def values(self, coef: Floats) -> Floats:
        """(many, functions) to (many, cells): the term's flat table."""
        table = np.zeros((math.prod(map(len, self.factors)), len(coef)), coef.dtype)
        table[self._flat_index] = coef.T
        for factors in self.factors:  # each product sums out the first axis, and appends its slots
            table = table.reshape(len(factors), -1).T @ factors
        return table.reshape(len(coef), -1)

    def project(self, sums: Floats) -> Floats:
        """(many, cells) to (many, functions): the transpose of `values`."""
        table = sums.T
        for factors in self.factors:
            table = table.reshape(factors.shape[1], -1).T @ factors.T
        return table.reshape(len(sums), -1).take(self._flat_index, axis=1)

    def at(self, places: Sequence[Floats], out: np.ndarray | None = None) -> Floats:
        """(functions, rows), given the rows' places on each axis."""
        columns = np.empty((len(self), len(places[0]))) if out is None else out
        for side in range(len(self.axes)):
            factors = np.require(self.factors[side], np.float64, ["C", "W"])
            index = np.require(self.index[side], np.int64, ["C", "W"])
            write_functions(factors, index, places[side], columns, side > 0)
        return columns


@record("additive.indicators")
class Indicators:
    """A basis whose levels are independent, so that they can be very many. It needs no matrix over them.

    Each level, and the missing value, has one effect, or a copy of `inner`'s functions: a slope or a curve
    of its own. With several axes of levels, each combination counts as a level.
    """

    axes: tuple[Axis, ...]
    variances: Floats
    """Level by level."""
    inner: Basis | None = None
    """On the axes that are not of these levels."""

    shape = "levels"
    n_fixed = 0

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def width(self) -> int:
        """The number of functions of each level."""
        return 1 if self.inner is None else len(self.inner)

    @cached_property
    def _sides(self) -> tuple[list[int], list[int]]:
        """The places among `axes` of the levels' axes, and of the inner ones."""
        inner = [] if self.inner is None else [axis.feature for axis in self.inner.axes]
        is_inner = np.isin([axis.feature for axis in self.axes], inner)
        return np.flatnonzero(~is_inner).tolist(), np.flatnonzero(is_inner).tolist()

    @property
    def level_axes(self) -> list[Axis]:
        return [self.axes[side] for side in self._sides[0]]

    def prior_variances(self, ratio: float) -> Floats:
        return self.variances * ratio

    def squared(self) -> Self:
        return self if self.inner is None else replace(self, inner=self.inner.squared())

    def values(self, coef: Floats) -> Floats:
        table = np.zeros((len(coef), *(axis.size for axis in self.axes)))
        seen = self._seen(table)
        values = coef if self.inner is None else self.inner.values(coef.reshape(-1, self.width))
        seen[...] = values.reshape(seen.shape)
        return table.reshape(len(coef), -1)

    def project(self, sums: Floats) -> Floats:
        seen = self._seen(sums.reshape(len(sums), *(axis.size for axis in self.axes)))
        if self.inner is not None:
            seen = self.inner.project(seen.reshape(len(sums) * len(self) // self.width, -1))
        return seen.reshape(len(sums), -1)

    def _seen(self, tables: Floats) -> Floats:
        """A view with the levels' axes first, and without their slots for an unseen level."""
        levels, inner = self._sides
        moved = tables.transpose(0, *(1 + side for side in levels + inner))
        return moved[:, *[slice(-1)] * len(levels)]

    def matrix(self, places: Sequence[Floats]) -> csr_array:
        """(rows, functions), given the rows' places on each axis."""
        levels, inner = self._sides
        codes = [places[side].astype(np.int64) for side in levels]
        counts = [axis.unseen for axis in self.level_axes]
        values = np.all([code < count for code, count in zip(codes, counts, strict=True)], axis=0)[None] * 1.0
        if self.inner is not None:
            values = values * self.inner.at([places[side] for side in inner])
        columns = np.ravel_multi_index(codes, counts, mode="clip")[:, None] * self.width + np.arange(
            self.width
        )
        starts = np.arange(len(columns) + 1) * self.width
        return csr_array((values.T.ravel(), columns.ravel(), starts), (len(columns), len(self)))
