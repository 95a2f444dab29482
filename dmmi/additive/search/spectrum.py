"""The evidence for one term, given all the others, at every variance.

The term's Gram matrix is diagonalised once, with eigenvalues e. If q are the partial residual's projections
on those directions, φ is the dispersion and ρ = τ/φ, then

    log evidence = Σ −½·log(1 + ρe) + ½·ρq²/(φ(1 + ρe)),    coefficients = ρq/(1 + ρe).

The intercept and the basis's fixed functions are eliminated first. Each output has a Gram matrix,
and all share ρ.
"""

from collections.abc import Iterator

import numpy as np

from dmmi._jit import compiled
from dmmi._types import Floats
from dmmi.additive.joint.estimate import Component
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.prior.basis import Basis, Indicators
from dmmi.additive.prior.catalogue import Prior
from dmmi.additive.search.gram import CellGram
from dmmi.additive.tuning import TUNING

_LOG_RATIO_STEP = 0.5  # the joint fit tunes between these
_LEAST_INFORMED = 0.1  # a direction with less has next to no part in the fit
_LARGEST_LOG_RATIO = 19.0  # past it, rounding swamps the prior


class Spectrum:
    """A prior's basis, diagonalised under the working weights."""

    def __init__(self, prior: Prior, cells: CellGram) -> None:
        self._prior = prior
        self._cells = cells
        basis = prior.basis
        fixed = basis.n_fixed
        totals = cells.mass.sum(axis=1, keepdims=True)
        self._means = basis.project(cells.mass) / totals
        self._fixed_strength = np.ones((len(totals), 0))
        root = np.sqrt(basis.variances)
        if isinstance(basis, Indicators):
            root = root.reshape(-1, basis.width, 1)
            strength, vectors = np.linalg.eigh(cells.of_levels(basis) * (root * root.mT))
            self._eigenvalues = strength.reshape(len(totals), -1)
            overlap = np.zeros(1)
            self._directions = np.ascontiguousarray(vectors * root)
            """(outputs, blocks, functions, directions). Independent levels are a block each."""
        else:
            gram = self._centred(cells) * (root * root[:, None])
            directions = np.zeros_like(gram)
            if fixed:
                strength, vectors = np.linalg.eigh(gram[:, :fixed, :fixed])
                strength = self._fixed_strength = 1 + np.maximum(strength, 0)
                whitening = directions[:, :fixed, :fixed] = vectors / np.sqrt(strength)[:, None]
                cross = whitening.mT @ gram[:, :fixed, fixed:]
                gram[:, fixed:, fixed:] -= cross.mT @ cross
            self._eigenvalues, vectors = np.linalg.eigh(gram[:, fixed:, fixed:])
            directions[:, fixed:, fixed:] = vectors
            if fixed:
                directions[:, :fixed, fixed:] = -whitening @ cross @ vectors
            overlap = np.sum(directions[:, :fixed, fixed:] ** 2, axis=1)
            self._directions = np.ascontiguousarray(directions * root[:, None])[:, None]
        self._eigenvalues = np.maximum(self._eigenvalues, 1e-13 * totals)
        lowest = np.floor(np.log(0.05 / totals.mean()))
        self._log_ratios = np.arange(lowest, _LARGEST_LOG_RATIO, _LOG_RATIO_STEP)
        ratios = np.exp(self._log_ratios)[:, None]
        growth = 1 + ratios * self._eigenvalues.ravel()
        self._gain = ratios / growth
        self._cost = (np.log(growth).sum(axis=1) + np.log(self._fixed_strength).sum()) / 2 + prior.charge
        self._dof = self._gain @ (self._eigenvalues - overlap).ravel() + np.sum(1 - 1 / self._fixed_strength)

    def fit(self, sums: Floats, dispersion: float, expected: RatioPrior) -> Component:
        """The term at its best variance, from the weighted partial residual's sums, (outputs, cells)."""
        coef = self._projected(sums)
        restraint = expected.highest, expected.plausible, TUNING.caution
        grid = self._log_ratios, self._gain, self._cost
        best, evidence = _shrink(coef, self._directions, *grid, float(dispersion), *restraint)
        return Component(
            self._prior.basis,
            np.exp(self._log_ratios[best]),
            coef,
            kernel_charge=self._prior.charge,
            dof=self._dof[best],
            evidence=evidence,
        )

    def _projected(self, sums: Floats) -> Floats:
        """On the functions less their means."""
        totals = sums.sum(axis=1, keepdims=True)
        return np.subtract(self._prior.basis.project(sums), self._means * totals, order="C")

    def scores(self, ratio: float, sums: Floats, excess: CellGram) -> Iterator[tuple[Floats, Floats, Floats]]:
        """For each output, along the directions that the rows inform: ρe, the z-scores, and their covariance.

        `sums` are over the dispersion's root. `excess` is their scatter over it, less the Gram matrix.
        """
        informed = np.hstack([self._fixed_strength - 1, ratio * self._eigenvalues])
        information = np.hstack([1 - 1 / self._fixed_strength, self._eigenvalues])
        q = self._projected(sums)
        grams = self._centred(excess)
        # The groups' intercepts take their part of the excess too, as they do of the Gram matrix.
        whole = self._centred(CellGram(self._cells.moments)) if self._cells.absorbed else None
        for output, used in enumerate(informed > _LEAST_INFORMED):
            directions = self._directions[output, 0][:, used] / np.sqrt(information[output, used])
            z = q[output] @ directions
            if whole is not None:
                directions = directions / np.sqrt(np.sum(whole[output] @ directions * directions, axis=0))
            yield informed[output, used], z, np.eye(len(z)) + directions.T @ grams[output] @ directions

    def _centred(self, cells: CellGram) -> Floats:
        """The Gram matrix of the functions less their means."""
        basis = self._prior.basis
        assert isinstance(basis, Basis)
        half = basis.project(cells.mass) - self._means * cells.mass.sum(axis=1, keepdims=True) / 2
        gram = cells.of_basis(basis)
        gram -= np.stack([self._means, half], axis=2) @ np.stack([half, self._means], axis=1)
        return gram


@compiled
def _shrink(
    sums: Floats,
    directions: Floats,
    log_ratios: Floats,
    gain: Floats,
    cost: Floats,
    dispersion: float,
    highest: float,
    plausible: float,
    caution: float,
) -> tuple[int, float]:
    """Overwrite the functions' sums with their coefficients. Returns the best ratio's place and evidence.

    The restraint of a `RatioPrior` helps to choose the ratio, but is left out of the evidence.
    """
    outputs, blocks, width, _ = directions.shape
    shrunk = gain.shape[1] // outputs
    fixed = sums.shape[1] - shrunk
    q = np.zeros(sums.shape)
    squares = np.zeros((outputs, shrunk))
    of_fixed = 0.0
    for output in range(outputs):
        for block in range(blocks):
            along = q[output, block * width :]
            for function in range(width):
                amount = sums[output, block * width + function]
                for direction in range(width):
                    along[direction] += amount * directions[output, block, function, direction]
        for direction in range(sums.shape[1]):
            square = q[output, direction] * q[output, direction] / (2 * dispersion)
            if direction < fixed:
                of_fixed += square
            else:
                squares[output, direction - fixed] = square
    best = 0
    evidence = most = -np.inf
    for place in range(len(log_ratios)):
        score = -cost[place]
        for output in range(outputs):
            gains = gain[place, output * shrunk :]
            for direction in range(shrunk):
                score += gains[direction] * squares[output, direction]
        excess = max(log_ratios[place] - plausible, 0.0)
        restrained = score - caution * excess * excess / 2
        if place == 0 or (restrained > most and log_ratios[place] <= highest):
            best, evidence, most = place, score, restrained
    for output in range(outputs):
        for direction in range(shrunk):
            q[output, fixed + direction] *= gain[best, output * shrunk + direction]
        for block in range(blocks):
            along = q[output, block * width :]
            for function in range(width):
                total = 0.0
                for direction in range(width):
                    total += directions[output, block, function, direction] * along[direction]
                sums[output, block * width + function] = total
    return best, evidence + of_fixed
