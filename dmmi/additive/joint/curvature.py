"""The posterior's precision, in a form that can be solved: dense where it matters, and diagonal elsewhere.

The *joint* functions are those that the data inform most. One term with very many levels, such as the
groups', is *absorbed*: its own block is diagonal, so it is eliminated exactly. Everything is in units of
the dispersion, and vectors are (outputs, 1 + all functions).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dlauum, dtrtri

from dmmi._types import Bools, Floats, Ints
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.passes import Columns, Design, Linearised, gram_sums, mass_sums
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.tuning import TUNING
from dmmi.runtime import Rows

_MOST_ABSORBED_CELLS = 3e7  # 240 MB


@dataclass(frozen=True)
class Curvature:
    """The loss's Hessian."""

    diagonal: Floats
    joint: Ints
    """Ascending places in a vector. The first is the intercept's."""
    gram: Floats
    absorbed: Ints
    cross: Floats
    """(absorbed, joint)."""
    distinct: Floats
    """Scales the other functions' degrees of freedom, so that a term's total is at most backfitting's."""

    @staticmethod
    def of(rows: Rows[Linearised], design: Design, estimate: Estimate, n_rows: int) -> "Curvature":
        diagonal = design.squared().project(rows.sum(mass_sums, design.layout))
        joint = _joint_functions(estimate, diagonal, n_rows)
        absorbed = np.arange(0)
        sizes = [len(basis) * isinstance(basis, Indicators) for basis in design.bases]
        if len(diagonal) == 1 and 0 < max(sizes, default=0) * len(joint) < _MOST_ABSORBED_CELLS:
            absorbed = np.arange(*design.starts[np.argmax(sizes) + np.arange(2)])
        gram, cross = _exact_parts(rows, design, joint, absorbed)
        diagonal[:, joint] = gram.diagonal().reshape(len(diagonal), -1)
        distinct = _distinct(estimate, diagonal, np.append(joint, absorbed))
        return Curvature(diagonal, joint, gram, absorbed, cross, distinct)

    def on(self, rows: Rows[Linearised], design: Design) -> "Curvature":
        """That of other rows, in the same form."""
        gram, cross = _exact_parts(rows, design, self.joint, self.absorbed)
        diagonal = design.squared().project(rows.sum(mass_sums, design.layout))
        return replace(self, diagonal=diagonal, gram=gram, cross=cross)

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
        return Curvature(
            self.diagonal[:, kept],
            place[self.joint[joint]],
            self.gram[np.ix_(blocks, blocks)],
            place[self.absorbed[absorbed]],
            self.cross[np.ix_(absorbed, joint)],
            self.distinct[kept],
        )


def _exact_parts(
    rows: Rows[Linearised], design: Design, joint: Ints, absorbed: Ints
) -> tuple[Floats, Floats]:
    levels = (design.axis_of(absorbed[0]), len(absorbed) + 1) if len(absorbed) else None
    gram, cross = rows.sum(gram_sums, columns_of(design, joint), levels)
    return gram, cross[: len(absorbed)]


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


def _joint_functions(estimate: Estimate, diagonal: Floats, n_rows: int) -> Ints:
    information = diagonal.mean(axis=0) / estimate.precisions
    for component, span in estimate.terms:
        if isinstance(component.basis, Indicators):
            information[span] = 0.0
        else:  # every term has its first function there, so that none can go unseen
            information[span.start] = 1e29
    information[0] = np.inf
    affordable = int(np.clip(np.sqrt(TUNING.joint_work / n_rows), *TUNING.joint_functions))
    room = max(1 + len(estimate.components), affordable // len(diagonal))
    best = np.argsort(-np.minimum(information, 1e30).astype(np.float32), kind="stable")[:room]
    return np.sort(best[information[best] > TUNING.informed])


class Precision:
    """The posterior's precision, factored: a curvature plus a prior's precisions."""

    def __init__(self, curvature: Curvature, prior: Floats, restraint: Floats | None = None) -> None:
        self.curvature = curvature
        self.restraint = restraint
        """What directions add to the prior's precision, among the joint functions."""
        self.prior = prior
        self._diagonal = curvature.diagonal + prior
        self._regression = curvature.cross / self._diagonal[0, curvature.absorbed, None]
        self.matrix = curvature.gram.copy()
        """Of the joint functions, once the absorbed ones are eliminated."""
        if len(curvature.absorbed):
            self.matrix -= curvature.cross.T @ self._regression
        if restraint is not None:
            self.matrix += restraint
        # The last part outweighs the rounding of the sums, which could leave the matrix indefinite.
        added = np.tile(prior[curvature.joint], len(self._diagonal)) + 1e-12 * curvature.gram.diagonal()
        self.matrix[np.diag_indices_from(self.matrix)] += added
        self.factor: Floats = dtrtri(cholesky(self.matrix.T, check_finite=False), overwrite_c=True)[0]
        """Upper triangular. Times its transpose, it is the joint functions' covariance."""

    @cached_property
    def covariance(self) -> Floats:
        upper = np.triu(dlauum(self.factor)[0])
        return upper + np.triu(upper, 1).T

    @cached_property
    def variances(self) -> Floats:
        return self._with_joint(1 / self._diagonal, self.factor)

    def _with_joint(self, variances: Floats, factor: Floats) -> Floats:
        of_joint = np.einsum("ij,ij->i", factor, factor)
        variances[:, self.curvature.joint] = of_joint.reshape(len(variances), -1)
        if len(self.curvature.absorbed):
            variances[0, self.curvature.absorbed] += np.sum((self._regression @ factor) ** 2, axis=1)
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
        regression = self._regression
        excess = (scatter.diagonal - curvature.diagonal)[0, curvature.absorbed, None] * regression / 2
        cross = (
            regression.T @ (scatter.cross - curvature.cross - excess) if len(regression) else np.zeros((1, 1))
        )
        middle = self.factor.T @ (scatter.gram - curvature.gram - cross - cross.T) @ self.factor
        noise, vectors = np.linalg.eigh(middle + np.eye(len(middle)))
        factor = self.factor @ (vectors * np.sqrt(np.maximum(noise, 0.0)))
        variances = (scatter.diagonal + self.prior) / self._diagonal**2
        if len(regression):  # an absorbed level's score is then correlated with the joint functions' error
            shared = (scatter.cross - curvature.cross - 2 * excess) @ self.factor
            covariances = np.sum(shared * (regression @ self.factor), axis=1)
            variances[0, curvature.absorbed] -= 2 * covariances / self._diagonal[0, curvature.absorbed]
        return factor, self._with_joint(variances, factor)

    def is_exact(self, span: slice) -> bool:
        """Whether nearly all of a term's degrees of freedom are in joint or absorbed functions."""
        dof = self.dof[span]
        return bool(dof[~self.curvature.is_exact[span]].sum() <= 1 + 0.15 * dof.sum())

    def solve(self, vector: Floats) -> Floats:
        joint, absorbed = self.curvature.joint, self.curvature.absorbed
        reduced = vector[:, joint] - vector[:, absorbed] @ self._regression
        solution = vector / self._diagonal
        solution[:, joint] = 0.0
        return self.moved(solution, self.factor @ (reduced.ravel() @ self.factor))

    def regressed(self, columns: Floats, design: Design, places: Floats) -> Floats:
        """Rows' joint columns, less the part that their absorbed level would take up."""
        if not len(self.curvature.absorbed):
            return columns
        axis = design.axis_of(self.curvature.absorbed[0])
        return columns - self._regression.take(places[axis].astype(np.intp), axis=0, mode="clip").T

    def moved(self, vector: Floats, change: Floats) -> Floats:
        """The vector after a flat change of its joint part, which the absorbed part follows."""
        vector = vector.copy()
        change = change.reshape(len(vector), -1)
        vector[:, self.curvature.joint] += change
        vector[:, self.curvature.absorbed] -= change @ self._regression.T
        return vector
