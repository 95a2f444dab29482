"""A term as a sum of functions with independent Gaussian coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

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
        table = np.zeros((*map(len, self.factors), len(coef)), coef.dtype)
        table[tuple(self.index)] = coef.T
        for factors in self.factors:  # each product sums out the first axis, and appends its slots
            table = table.reshape(len(factors), -1).T @ factors
        return table.reshape(len(coef), -1)

    def project(self, sums: Floats) -> Floats:
        """(many, cells) to (many, functions): the transpose of `values`."""
        table = sums.T
        for factors in self.factors:
            table = table.reshape(factors.shape[1], -1).T @ factors.T
        return table.reshape(len(sums), *map(len, self.factors))[:, *self.index]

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
    """A basis with an effect for each of very many levels, and for the missing value. It needs no matrix."""

    axes: tuple[Axis]
    variances: Floats

    shape = "levels"
    n_fixed = 0

    def __len__(self) -> int:
        return len(self.variances)

    def prior_variances(self, ratio: float) -> Floats:
        return self.variances * ratio

    def squared(self) -> Self:
        return self

    def values(self, coef: Floats) -> Floats:
        return np.column_stack([coef, np.zeros(len(coef))])

    def project(self, sums: Floats) -> Floats:
        return sums[:, : len(self)]
