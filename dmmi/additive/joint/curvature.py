"""The posterior's precision, in a form that can be solved: dense where it matters, and diagonal elsewhere.

The *joint* functions are those that the data inform most. Terms with very many levels, such as the
groups', are *absorbed*: their own part is sparse, and is eliminated first. Everything is in units of
the dispersion, and vectors are (outputs, 1 + all functions).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dlauum, dpstrf, dtrtri
from scipy.sparse import csr_array

from dmmi._types import Bools, Floats, Ints
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.levels import LevelPrecision, Levels
from dmmi.additive.joint.passes import (
    Columns,
    Design,
    Linearised,
    cross_sums,
    gram_sums,
    level_sums,
    mass_sums,
)
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows

# Of the Hessian between the absorbed and the joint functions. The joint ones give way to keep it under the
# first, and past the second nothing is absorbed.
_CROSS_CELLS = (1.2e7, 1e8)
_PASS_CELLS = 2e6  # of it, that a chunk returns at once


@dataclass(frozen=True)
class Curvature:
    """The loss's Hessian."""

    diagonal: Floats
    joint: Ints
    """Ascending places in a vector. The first is the intercept's."""
    gram: Floats
    absorbed: Ints
    cross: Floats
    """(absorbed, joint), each with a block for each output."""
    levels: Levels
    distinct: Floats
    """Scales the other functions' degrees of freedom, so that a term's total is at most backfitting's."""

    @staticmethod
    def of(rows: Rows[Linearised], design: Design, estimate: Estimate, n_rows: int) -> "Curvature":
        diagonal = design.squared().project(rows.sum(mass_sums, design.layout))
        absorbed, tier, level = _absorbed_functions(estimate)
        joint = _joint_functions(estimate, diagonal, n_rows, len(absorbed))
        gram, cross, among_levels = _exact_parts(rows, design, joint, absorbed, len(diagonal))
        diagonal[:, joint] = gram.diagonal().reshape(len(diagonal), -1)
        distinct = _distinct(estimate, diagonal, np.append(joint, absorbed))
        levels = Levels(among_levels, np.tile(tier, len(diagonal)), np.tile(level, len(diagonal)))
        return Curvature(diagonal, joint, gram, absorbed, cross, levels, distinct)

    def on(self, rows: Rows[Linearised], design: Design) -> "Curvature":
        """That of other rows, in the same form."""
        gram, cross, among_levels = _exact_parts(rows, design, self.joint, self.absorbed, len(self.diagonal))
        diagonal = design.squared().project(rows.sum(mass_sums, design.layout))
        levels = replace(self.levels, gram=among_levels)
        return replace(self, diagonal=diagonal, gram=gram, cross=cross, levels=levels)

    @cached_property
    def is_exact(self) -> Bools:
        """For each place in a vector, whether it is joint or absorbed."""
        return np.isin(np.arange(self.diagonal.shape[1]), np.append(self.joint, self.absorbed))

    def joint_rows(self, span: slice) -> Ints:
        """Which of the joint functions lie in this span of a vector."""
        return np.arange(*self.joint.searchsorted([span.start, span.stop]))

    def take(self, kept: Bools) -> "Curvature":
        """For a vector with only these places."""
        place = np.cumsum(kept) - 1
        joint = kept[self.joint]
        absorbed = kept[self.absorbed]
        blocks = np.tile(joint, len(self.diagonal))
        level_blocks = np.tile(absorbed, len(self.diagonal))
        return Curvature(
            self.diagonal[:, kept],
            place[self.joint[joint]],
            self.gram[np.ix_(blocks, blocks)],
            place[self.absorbed[absorbed]],
            self.cross[np.ix_(level_blocks, blocks)],
            self.levels if absorbed.all() else self.levels.take(level_blocks),
            self.distinct[kept],
        )


def _absorbed_functions(estimate: Estimate) -> tuple[Ints, Ints, Ints]:
    """Their places in a vector, their tiers and their levels.

    Several classes cost their number squared, which only the groups' intercepts are worth.
    """
    outputs = len(estimate.intercept)
    tiers: dict[tuple[int, ...], int] = {}
    found = [np.empty((3, 0), np.int64)]
    for component, span in estimate.terms:
        basis = component.basis
        if isinstance(basis, Indicators) and (outputs == 1 or component.role == "random"):
            tier = tiers.setdefault(tuple(axis.feature for axis in basis.level_axes), len(tiers))
            numbers = np.arange(len(basis))
            found.append(np.array([span.start + numbers, np.full(len(basis), tier), numbers // basis.width]))
    absorbed = np.hstack(found)
    cells = outputs**2 * absorbed.shape[1] * (1 + len(estimate.components))
    places, tier, level = absorbed if cells < _CROSS_CELLS[1] else found[0]
    return places, tier, level


def _exact_parts(
    rows: Rows[Linearised], design: Design, joint: Ints, absorbed: Ints, outputs: int
) -> tuple[Floats, Floats, csr_array]:
    gram = rows.sum(gram_sums, columns_of(design, joint))
    if not len(absorbed):
        return gram, np.empty((0, len(gram))), csr_array((0, 0))
    levels = design.levels_of(absorbed)
    cross = np.empty((outputs, len(absorbed), outputs, len(joint)))
    step = int(np.clip(_PASS_CELLS // cross[..., 0].size, 8, 100))
    for first in range(1, max(len(joint), 2), step):  # every pass has the constant too
        columns = np.r_[0, first : min(first + step, len(joint))]
        cross[..., columns] = rows.sum(cross_sums, levels, columns_of(design, joint[columns]))
    return gram, cross.reshape(-1, len(gram)), rows.sum(level_sums, levels)


def _distinct(estimate: Estimate, diagonal: Floats, exact: Ints) -> Floats:
    alone = np.sum(diagonal / (diagonal + estimate.precisions), axis=0)
    distinct = np.ones(diagonal.shape[1])
    for component, span in estimate.terms:
        distinct[span] = min(1.0, component.dof / max(alone[span].sum(), 1e-9))
    distinct[exact] = 1.0
    return distinct


def columns_of(design: Design, joint: Ints) -> Columns:
    bases, axes = [], []
    for basis, numbers, start in zip(design.bases, design.layout.terms, design.starts, strict=False):
        functions = joint[(start <= joint) & (joint < start + len(basis))] - start
        if isinstance(basis, Basis) and len(functions):
            bases.append(basis.take(functions))
            axes.append(numbers)
    return Columns(bases, axes)


def _joint_functions(estimate: Estimate, diagonal: Floats, n_rows: int, n_absorbed: int) -> Ints:
    information = diagonal.mean(axis=0) / estimate.precisions
    for component, span in estimate.terms:
        if isinstance(component.basis, Indicators):
            information[span] = 0.0
        else:  # every term has its first function there, so that none can go unseen
            information[span.start] = 1e29
    information[0] = np.inf
    affordable = int(np.clip(np.sqrt(TUNING.joint_work / n_rows), *TUNING.joint_functions))
    affordable = min(affordable, int(_CROSS_CELLS[0] / max(len(diagonal) * n_absorbed, 1)))
    room = max(1 + len(estimate.components), affordable // len(diagonal))
    best = np.argsort(-np.minimum(information, 1e30).astype(np.float32), kind="stable")[:room]
    return np.sort(best[information[best] > TUNING.informed])


def _root(matrix: Floats) -> Floats:
    """Times its transpose, it is the matrix, less any part that rounding has left indefinite."""
    lower, pivots, rank, _ = dpstrf(matrix.T, tol=0.0, lower=True, overwrite_a=True)
    lower[:, rank:] = 0.0
    return np.tril(lower)[np.argsort(pivots)]


class Precision:
    """The posterior's precision, factored: a curvature plus a prior's precisions."""

    def __init__(self, curvature: Curvature, prior: Floats, restraint: Floats | None = None) -> None:
        self.curvature = curvature
        self.restraint = restraint
        """What directions add to the prior's precision, among the joint functions."""
        self.prior = prior
        self._diagonal = curvature.diagonal + prior
        self.matrix = curvature.gram.copy()
        """Of the joint functions, once the absorbed ones are eliminated."""
        self.regression = curvature.cross
        """(absorbed, joint): how far the absorbed functions fall when a joint one rises."""
        self.levels: LevelPrecision | None = None
        if len(curvature.absorbed):
            of_levels = np.tile(prior[curvature.absorbed], len(self._diagonal))
            self.levels = LevelPrecision(curvature.levels, of_levels)
            self.regression = self.levels.solve(curvature.cross)
            self.matrix -= curvature.cross.T @ self.regression
        if restraint is not None:
            self.matrix += restraint
        # The last part outweighs the rounding of the sums, which could leave the matrix indefinite.
        added = np.tile(prior[curvature.joint], len(self._diagonal)) + 1e-12 * curvature.gram.diagonal()
        self.matrix[np.diag_indices_from(self.matrix)] += added
        self.factor: Floats = dtrtri(cholesky(self.matrix.T, check_finite=False), overwrite_c=True)[0]
        """Upper triangular. Times its transpose, it is the joint functions' covariance."""

    @cached_property
    def covariance(self) -> Floats:
        upper = dlauum(self.factor)[0]
        covariance = upper + upper.T
        np.fill_diagonal(covariance, upper.diagonal())
        return covariance

    @cached_property
    def variances(self) -> Floats:
        return self._with_joint(self._given_joint, self.factor)

    @property
    def _given_joint(self) -> Floats:
        """The variances if the joint functions were known."""
        variances = 1 / self._diagonal
        if self.levels is not None:
            variances[:, self.curvature.absorbed] = self.levels.variances.reshape(len(variances), -1)
        return variances

    def _with_joint(self, variances: Floats, factor: Floats) -> Floats:
        of_joint = np.einsum("ij,ij->i", factor, factor)
        variances[:, self.curvature.joint] = of_joint.reshape(len(variances), -1)
        if self.levels is not None:
            spread = self.regression @ factor
            shared = np.einsum("ij,ij->i", spread, spread)
            variances[:, self.curvature.absorbed] += shared.reshape(len(variances), -1)
        return variances

    @cached_property
    def dof(self) -> Floats:
        """Each function's degrees of freedom, summed over the outputs."""
        dof = np.maximum(1 - self.prior * self.variances, 0).sum(axis=0) * self.curvature.distinct
        if self.restraint is not None:
            dof[self.curvature.joint] -= np.sum(self.covariance * self.restraint, axis=1)
        return dof

    def sandwich(self, scatter: Curvature) -> tuple[Floats, Floats]:
        """The `factor` and the `variances` if the scores' variance is `scatter`, and not the curvature."""
        curvature = self.curvature
        excess = scatter.gram - curvature.gram
        cross = scatter.cross - curvature.cross
        if self.levels is not None:
            excess -= cross.T @ self.regression
            cross -= (scatter.levels.gram - curvature.levels.gram) @ self.regression
            excess -= self.regression.T @ cross
        factor = dtrmm(1.0, self.factor, _root(self.matrix + excess), trans_a=True)
        factor = dtrmm(1.0, self.factor, factor, overwrite_b=True)
        variances = self._given_joint * (scatter.diagonal + self.prior) / self._diagonal
        variances = self._with_joint(variances, factor)
        if self.levels is not None:  # an absorbed level's score is correlated with the joint functions' error
            shared = np.einsum("ij,ij->i", self.levels.solve(cross) @ self.covariance, self.regression)
            variances[:, curvature.absorbed] -= 2 * shared.reshape(len(variances), -1)
        return factor, np.maximum(variances, 0.0)

    def is_exact(self, span: slice) -> bool:
        """Whether nearly all of a term's degrees of freedom are in joint or absorbed functions."""
        dof = self.dof[span]
        return bool(dof[~self.curvature.is_exact[span]].sum() <= 1 + 0.15 * dof.sum())

    def solve(self, vector: Floats) -> Floats:
        joint, absorbed = self.curvature.joint, self.curvature.absorbed
        reduced = vector[:, joint].ravel() - vector[:, absorbed].ravel() @ self.regression
        solution = vector / self._diagonal
        solution[:, joint] = 0.0
        if self.levels is not None:
            solution[:, absorbed] = self.levels.solve(vector[:, absorbed].ravel()).reshape(len(vector), -1)
        return self.moved(solution, self.factor @ (reduced @ self.factor))

    def moved(self, vector: Floats, change: Floats) -> Floats:
        """The vector after a flat change of its joint part, which the absorbed part follows."""
        vector = vector.copy()
        vector[:, self.curvature.joint] += change.reshape(len(vector), -1)
        vector[:, self.curvature.absorbed] -= (self.regression @ change).reshape(len(vector), -1)
        return vector
