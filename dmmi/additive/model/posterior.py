"""What a fitted model keeps of its posterior, for standard errors and bands.

The functions that the data inform most have a joint covariance. Each other one has a variance of its own,
near its prior's, so that bands stay wide where rows are few.
"""

from functools import cached_property

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.terms import Axis

_TILE_ROWS = 2048


@record("additive.term-posterior")
class TermPosterior:
    basis: Basis | Indicators
    joint: Ints
    """For each of the basis's first functions, its row in `Posterior.factor`."""
    variances: Floats
    """(outputs, functions) for the remaining functions."""
    means: Floats
    """Each function's mean over the training rows, which an effect leaves out."""
    edge_slopes: Floats | None = None
    """(functions, 2), for a curve that goes on past its knots."""
    widening: float = 1.0
    """What dependent rows multiply the standard errors by."""

    unseen_variance: float = 0.0
    """How far a level that the term has not seen may lie from zero: the term's own mean square."""

    def functions(self, columns: Floats) -> Floats:
        """(functions, rows), centred, at rows of the term's own features."""
        assert isinstance(self.basis, Basis)
        axes = self.basis.axes
        places = [axis.places(x) for axis, x in zip(axes, columns.T, strict=True)]
        values = self.basis.at(places) - self.means[:, None]
        for axis, own in zip(axes, places, strict=True):
            values[:, own == axis.unseen] = 0.0
        if self.edge_slopes is not None:
            x, knots = columns[:, 0], axes[0].knots
            values += self.edge_slopes @ np.array([np.fmin(x - knots[0], 0), np.fmax(x - knots[-1], 0)])
        return values

    def parts(self, columns: Floats, reference: Floats | None = None) -> tuple[Floats, Floats]:
        """The joint functions at the rows, and the other functions' variance there, (outputs, rows)."""
        if isinstance(self.basis, Indicators):
            return np.empty((0, len(columns))), self._level_variance(self.basis.axes[0], columns, reference)
        values = self.functions(columns)
        if reference is not None:
            values -= self.functions(reference)
        values *= self.widening
        return values[: len(self.joint)], self.variances @ values[len(self.joint) :] ** 2

    def _level_variance(self, axis: Axis, columns: Floats, reference: Floats | None) -> Floats:
        variances = np.column_stack([self.variances * self.widening**2, np.zeros(len(self.variances))])
        slots = axis.places(columns[:, 0]).astype(np.intp)
        if reference is None:
            return variances[:, slots]
        base = axis.places(reference[:, 0]).astype(np.intp)
        return (variances[:, slots] + variances[:, base]) * (slots != base)


@record("additive.posterior")
class Posterior:
    terms: tuple[TermPosterior | None, ...]
    """In the model's order. An edited term has None."""
    packed_factor: Floats
    """The upper triangle of U, row by row. UUᵀ is the joint covariance. Each output has a block of rows
    in turn, and a block's first row is the intercept's."""
    n_outputs: int
    scale: float = 1.0
    """The unit of all these variances' square roots, on the link's scale."""

    @cached_property
    def factor(self) -> Floats:
        """(outputs, joint functions, columns)."""
        size = int(np.sqrt(2 * len(self.packed_factor)))
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = self.packed_factor
        factor = upper.reshape(self.n_outputs, -1, size)
        # Only the differences between classes' scores mean anything.
        return factor - factor.mean(axis=0) if self.n_outputs > 1 else factor

    def term_se(self, term: int, columns: Floats, reference: Floats | None = None) -> Floats | None:
        """(rows, outputs): the standard error of an effect, or of its difference from the reference's."""
        own = self.terms[term]
        if own is None:
            return None
        factor, variance = self.factor[:, own.joint], np.empty((self.n_outputs, len(columns)))
        covariance = factor @ factor.transpose(0, 2, 1)
        for first in range(0, len(columns), _TILE_ROWS):
            rows = slice(first, first + _TILE_ROWS)
            base = reference if reference is None or len(reference) == 1 else reference[rows]
            joint, rest = own.parts(columns[rows], base)
            variance[:, rows] = np.sum(covariance @ joint * joint, axis=1) + rest
        return self.scale * np.sqrt(np.maximum(variance, 0)).T

    def link_covariance(self, X: Floats) -> Floats:
        """(rows, outputs, outputs): the prediction's covariance on the link's scale, over `scale` squared."""
        covariance, outputs = np.empty((len(X), self.n_outputs, self.n_outputs)), np.arange(self.n_outputs)
        for first in range(0, len(X), _TILE_ROWS):
            tile = X[first : first + _TILE_ROWS]
            design, rest = np.zeros((self.factor.shape[1], len(tile))), np.zeros((self.n_outputs, len(tile)))
            design[0] = 1.0
            for term in filter(None, self.terms):
                design[term.joint], own = term.parts(tile[:, [axis.feature for axis in term.basis.axes]])
                is_unseen = [a.places(tile[:, a.feature]) == a.unseen for a in term.basis.axes if a.discrete]
                rest += own + term.unseen_variance * np.any(is_unseen, axis=0)
            spread = (design.T @ self.factor).transpose(1, 0, 2)
            block = spread @ spread.transpose(0, 2, 1)
            block[:, outputs, outputs] += rest.T
            covariance[first : first + _TILE_ROWS] = block
        return covariance
