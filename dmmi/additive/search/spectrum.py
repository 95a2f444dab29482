"""The evidence for one term, given all the others, at every kernel and variance.

The term's Gram matrix is diagonalised once, with eigenvalues e. If q are the partial residual's projections
on those directions, φ is the dispersion and ρ = τ/φ, then

    log evidence = Σ −½·log(1 + ρe) + ½·ρq²/(φ(1 + ρe)),    coefficients = ρq/(1 + ρe).

The intercept and the basis's fixed functions are eliminated first. Each output has its own Gram matrix,
and all share ρ.
"""

from dataclasses import dataclass

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.prior.catalogue import Prior
from dmmi.additive.search.gram import CellGram

_LOG_RATIO_STEP = 0.5
_LARGEST_LOG_RATIO = 19.0


@dataclass(frozen=True)
class Choice:
    """A term at its best variance for one kernel."""

    spectrum: "Spectrum"
    score: float
    """The log evidence, with the prior on ρ and less the kernel's charge."""
    ratio: float
    dof: float
    projections: Floats
    is_line_best: bool = False
    """Whether a line had the most evidence, even if a curve was chosen."""
    forgone: float = 0.0
    """The evidence given up for a smoother kernel. It still counts towards keeping the term."""

    @property
    def coef(self) -> Floats:
        return self.spectrum.coef(self.ratio, self.projections)


class Spectrum:
    """A basis, diagonalised under the working weights."""

    def __init__(self, prior: Prior, cells: CellGram) -> None:
        mass = cells.mass
        self.prior, basis, fixed = prior, prior.basis, prior.basis.n_fixed
        self._totals = mass.sum(axis=1, keepdims=True)
        self._means = basis.project(mass) / self._totals
        self._directions, fixed_logdet, self._fixed_dof = None, 0.0, 0.0
        if isinstance(basis, Indicators):
            self._eigenvalues, self._overlap = basis.project(cells.diagonal), np.zeros(1)
        else:
            root = np.sqrt(basis.variances)
            gram = cells.of_basis(basis)
            gram -= self._totals[:, None] * self._means[:, None] * self._means[:, :, None]
            gram *= root * root[:, None]
            directions = np.zeros_like(gram)
            if fixed:
                strength, vectors = np.linalg.eigh(gram[:, :fixed, :fixed])
                strength = 1 + np.maximum(strength, 0)
                whitening = directions[:, :fixed, :fixed] = vectors / np.sqrt(strength)[:, None]
                overlap = whitening.mT @ gram[:, :fixed, fixed:]
                gram[:, fixed:, fixed:] -= overlap.mT @ overlap
                fixed_logdet, self._fixed_dof = np.log(strength).sum(), np.sum(1 - 1 / strength)
            self._eigenvalues, vectors = np.linalg.eigh(gram[:, fixed:, fixed:])
            directions[:, fixed:, fixed:] = vectors
            if fixed:
                directions[:, :fixed, fixed:] = -whitening @ overlap @ vectors
            self._overlap = np.sum(directions[:, :fixed, fixed:] ** 2, axis=1)
            self._directions = directions * root[:, None]
        self._eigenvalues = np.maximum(self._eigenvalues, 1e-13 * self._totals)
        lowest = np.floor(np.log(0.05 / self._totals.mean()))
        self._log_ratios = np.arange(lowest, _LARGEST_LOG_RATIO, _LOG_RATIO_STEP)
        ratios = np.exp(self._log_ratios)[:, None]
        growth = 1 + ratios * self._eigenvalues.ravel()
        self._gain, self._cost = (
            ratios / growth,
            (np.log(growth).sum(axis=1) + fixed_logdet) / 2 + prior.charge,
        )

    def choose(self, sums: Floats, dispersion: float, expected: RatioPrior) -> Choice:
        """From the weighted partial residual's sums on the cells, (outputs, cells)."""
        fixed = self.prior.basis.n_fixed
        q = self.prior.basis.project(sums) - self._means * sums.sum(axis=1, keepdims=True)
        if self._directions is not None:
            q = (q[:, None] @ self._directions)[:, 0]
        squares = q * q / (2 * dispersion)
        scores = self._gain @ squares[:, fixed:].ravel() - self._cost - expected.pull(self._log_ratios)
        best = int(np.argmax(scores - expected.restraint(self._log_ratios)))
        dof = self._gain[best] @ (self._eigenvalues - self._overlap).ravel() + self._fixed_dof
        return Choice(self, scores[best] + squares[:, :fixed].sum(), np.exp(self._log_ratios[best]), dof, q)

    def variances(self, ratio: float) -> Floats:
        """(outputs, cells): the term's posterior variance over the dispersion, if it has a dense basis."""
        assert self._directions is not None
        basis, gains = self.prior.basis, ratio / (1 + ratio * self._eigenvalues)
        gains = np.column_stack([np.ones((len(gains), basis.n_fixed)), gains])
        assert isinstance(basis, Basis)
        roots = self._directions * np.sqrt(gains)[:, None]
        return np.array([basis.sum_of_squares(own.T) for own in roots])

    def coef(self, ratio: float, projections: Floats) -> Floats:
        shrunk = projections.copy()
        shrunk[:, self.prior.basis.n_fixed :] *= ratio / (1 + ratio * self._eigenvalues)
        return shrunk if self._directions is None else (self._directions @ shrunk[:, :, None])[:, :, 0]
