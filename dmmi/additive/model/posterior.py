"""What a fitted model keeps of its posterior: the covariance of any linear combination of its coefficients.

The functions that the data inform most have a joint covariance. Each other one has only a variance, near
its prior's, so that bands stay wide where rows are few.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import rq
from scipy.sparse import csr_array

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.losses import Loss
from dmmi.terms import Layout


@dataclass(frozen=True)
class Combinations:
    """Linear combinations of a model's coefficients, one in each column, such as some rows' predictions."""

    intercept: Floats
    terms: Mapping[int, Floats | csr_array]
    """By term: a row for each function, and a last one, of variance 1, for what those cannot show."""

    def __matmul__(self, mixing: Floats | csr_array) -> "Combinations":
        """New combinations of these, such as their mean or their differences."""
        return Combinations(self.intercept @ mixing, {n: part @ mixing for n, part in self.terms.items()})

    def __sub__(self, other: "Combinations") -> "Combinations":
        terms = {n: part - other.terms[n] for n, part in self.terms.items()}
        return Combinations(self.intercept - other.intercept, terms)


@record("additive.term-posterior")
class TermPosterior:
    """One term's functions, and where their covariance is kept."""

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
    """How far a level that the term has not seen may lie from zero: the term's mean square."""
    doubts: Floats | None = None
    """(cells,): one more standard error, for a curve's choice of kernel or an interaction's fading."""

    def design(self, columns: Floats, with_unseen: bool) -> Floats | csr_array:
        """The term's part of `Combinations`, at rows of its features."""
        axes = self.basis.axes
        places = [axis.places(x) for axis, x in zip(axes, columns.T, strict=True)]
        is_unseen = np.any([at == axis.unseen for axis, at in zip(axes, places, strict=True)], axis=0)
        beyond = np.sqrt(self.unseen_variance) * is_unseen * with_unseen
        if isinstance(self.basis, Indicators):
            entries = places[0].astype(np.intp), np.arange(len(columns))
            return csr_array(
                (np.where(is_unseen, beyond, self.widening), entries), (axes[0].size, len(columns))
            )
        values = (self.basis.at(places) - self.means[:, None]) * ~is_unseen
        if self.edge_slopes is not None:
            past = columns[:, 0] - axes[0].knots[[0, -1], None]
            values += self.edge_slopes @ np.array([np.fmin(past[0], 0), np.fmax(past[1], 0)])
        if self.doubts is not None:
            layout = Layout([range(len(axes))], [axis.size for axis in axes])
            beyond += layout.total(np.array(places), self.doubts.astype(np.float64))
        return np.vstack([self.widening * values, beyond])


@record("additive.posterior")
class Posterior:
    """The normal distribution of the coefficients around the mode, on the link's scale within a group."""

    terms: tuple[TermPosterior | None, ...]
    """In the model's order. An edited term has None."""
    packed_factor: Floats
    """The upper triangle of U, row by row. UUᵀ is the joint covariance. Each output has a block of rows
    in turn, and a block's first row is the intercept's."""
    n_outputs: int
    scale: float = 1.0
    """The unit of all these variances' square roots, on the link's scale."""
    omitted_variance: float = 0.0
    """What the terms that were left out may add to any one row's prediction, for each output."""

    @cached_property
    def factor(self) -> Floats:
        """(outputs, joint functions, columns)."""
        size = int(np.sqrt(2 * len(self.packed_factor)))
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = self.packed_factor
        return upper.reshape(self.n_outputs, -1, size)

    def design(self, X: Floats) -> Combinations:
        """The rows' predictions."""
        terms = {
            number: term.design(X[:, [axis.feature for axis in term.basis.axes]], with_unseen=True)
            for number, term in enumerate(self.terms)
            if term
        }
        return Combinations(np.ones(len(X)), terms)

    def effect_design(self, number: int, columns: Floats) -> Combinations:
        """One term's effect, at rows of its features. It is zero for an unseen level."""
        term = self.terms[number]
        assert term is not None
        return Combinations(np.zeros(len(columns)), {number: term.design(columns, with_unseen=False)})

    def covariance(self, combinations: Combinations, loss: Loss) -> Floats:
        """(combinations, outputs, outputs), in units of `scale` squared, which could overflow."""
        rows, joint = [np.zeros(1, np.int64)], [combinations.intercept[None]]
        rest = np.zeros((self.n_outputs, len(combinations.intercept)))
        for number, part in combinations.terms.items():
            term = self.terms[number]
            assert term is not None
            if len(term.joint):
                rows.append(term.joint)
                joint.append(part[: len(term.joint)])
            variances = np.column_stack([term.variances, np.ones(self.n_outputs)])
            rest += variances @ part[len(term.joint) :] ** 2
        factor = loss.identified(self.factor[:, np.concatenate(rows)])
        if 2 * factor[:, :, 0].size < factor.shape[2]:  # few functions need few columns
            root = rq(factor.reshape(-1, factor.shape[2]), mode="economic")[0]
            factor = root.reshape(*factor.shape[:2], -1)
        spread = (np.vstack(joint).T @ factor).transpose(1, 0, 2)
        return spread @ spread.mT + rest.T[:, :, None] * np.eye(self.n_outputs)
