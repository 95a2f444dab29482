"""The penalties, and their weights.

The objective is `deviance / dispersion + Σ λᵢ·θᵀSᵢθ`. Each λ follows the update of Wood and Fasiolo (2017),
which climbs the marginal likelihood, under a weak prior that keeps it finite.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from dmmi._types import Floats
from dmmi.mmi._smooth.calibration import Calibration
from dmmi.mmi._smooth.equations import Equations
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive semidefinite matrix, after a nudge to its diagonal."""
    nudged = matrix.copy()
    nudged.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-11) + 1e-9
    lower = dpotri(dpotrf(nudged.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return inverse


class Prior:
    """For states with the same features and knots as `state`."""

    def __init__(self, state: State, parameters: Parameters) -> None:
        self._parameters = parameters
        slope, self._curvatures = state.link.roughness()
        self._slope_penalty = TUNING.link_slope * slope
        self._rough: dict[int, slice] = {}
        self._missing: list[int] = []
        for j, span in parameters.calibrations.items():
            basis = state.calibrations[j].basis
            if basis.axis.discrete:
                self._rough[j] = span
                continue
            if basis.n_knots > 2:
                self._rough[j] = slice(span.start, span.start + basis.n_knots)
            if basis.has_missing:
                self._missing.append(span.start + basis.axis.missing)
        self._owners = np.nonzero(parameters.free_loadings)[1]

    def penalty(self, state: State) -> Floats:
        """Σ λᵢ·Sᵢ."""
        matrix = np.zeros((self._parameters.size,) * 2)
        link = self._parameters.link
        matrix[link, link] = self._slope_penalty + _weighted(state.link_smoothing, self._curvatures)
        for j, span in self._rough.items():
            calibration = state.calibrations[j]
            matrix[span, span] = _weighted(calibration.smoothing, calibration.basis.roughness)
        matrix[self._missing, self._missing] = TUNING.missing_ridge
        for span in self._parameters.indices:
            size = span.stop - span.start
            matrix[span, span] = state.ridge * (np.eye(size) - 1 / size)
        loadings = self._parameters.loadings
        matrix[loadings, loadings] += np.diag([state.calibrations[j].shrinkage for j in self._owners])
        return matrix

    def precision(self, state: State, equations: Equations, penalty: Floats) -> Floats:
        """The objective's Hessian, made stiff along the changes that another parameter could undo.

        Those are each calibration's mean and variance, and each index's scale.
        """
        matrix = equations.gram / state.dispersion + penalty
        stiffness = 10 * equations.information / state.dispersion + 1e3
        for j, span in self._parameters.calibrations.items():
            calibration = state.calibrations[j]
            pinned = np.array([calibration.basis.mass, calibration.covariance()])[:, : span.stop - span.start]
            matrix[span, span] += stiffness * pinned.T @ pinned
        for span in self._parameters.indices:
            matrix[span, span] += stiffness
        return matrix

    def retune(self, state: State, equations: Equations, penalty: Floats, precision: Floats) -> State:
        """`state` with new penalty weights, and its degrees of freedom."""
        vector = self._parameters.pack(state)
        covariance = invert(precision)

        def evidence(span: slice, forms: Floats, weights: Floats) -> tuple[Floats, Floats]:
            """The degrees of freedom that each penalty leaves to the data, and the roughness bought."""
            block = penalty[span, span]
            # The penalties ignore some directions, so any variance will do there.
            before = invert(block + 1e-7 * block.diagonal().min() * np.eye(len(block)))
            freedom = weights * (forms.reshape(len(forms), -1) @ (before - covariance[span, span]).ravel())
            return np.maximum(freedom, 0.0), np.maximum(forms @ vector[span] @ vector[span], 0.0)

        freedom, rough = evidence(self._parameters.link, self._curvatures, state.link_smoothing)
        link_smoothing = _update(freedom, rough, TUNING.link_curvature)

        calibrations = list(state.calibrations)
        found = {
            j: evidence(span, calibrations[j].basis.roughness, calibrations[j].smoothing)
            for j, span in self._rough.items()
        }
        # Each curve is drawn to the weights that suit all of them together. Effects have variance 1.
        curves = [found[j] for j in found if not calibrations[j].basis.axis.discrete]
        freedom, rough = np.reshape(curves, (-1, 2, 2)).sum(axis=0)
        pooled = _update(freedom, rough, np.array(TUNING.calibration_smoothing))
        for j, (freedom, rough) in found.items():
            calibration = calibrations[j]
            smoothing = _update(freedom, rough, 1.0 if calibration.basis.axis.discrete else pooled)
            shrinkage = (
                0.0 if calibration.sign else _shrinkage(calibration, freedom.sum(), state.loadings[:, j])
            )
            calibrations[j] = replace(calibration, smoothing=smoothing, shrinkage=shrinkage)

        return replace(
            state,
            calibrations=tuple(calibrations),
            link_smoothing=link_smoothing,
            ridge=self._retuned_ridge(state.ridge, vector, covariance),
            freedom=float(np.vdot(covariance, equations.gram) / state.dispersion),
        )

    def _retuned_ridge(self, ridge: float, vector: Floats, covariance: Floats) -> float:
        if not self._parameters.indices:
            return ridge
        freedom = spread = 0.0
        for span in self._parameters.indices:
            size = span.stop - span.start
            block = covariance[span, span]
            freedom += size - 1 - ridge * (np.trace(block) - block.sum() / size)
            spread += size * vector[span].var()
        return float(_update(max(freedom, 0.0), spread, TUNING.loading_ridge))


def widest_ridge(loadings: Floats) -> float:
    """The ridge that these loadings would earn if the data fixed them exactly."""
    spread = loadings.shape[1] * loadings.var(axis=1).sum()
    return float(_update(loadings.size - len(loadings), spread, TUNING.loading_ridge))


def _shrinkage(calibration: Calibration, freedom: float, loadings: Floats) -> float:
    """A free feature's loadings pay for its shape's degrees of freedom.

    A calibration's variance is pinned, so its own penalty cannot shrink an effect that is mostly noise.
    """
    n_pinned = 2 * calibration.basis.axis.discrete  # a curve's penalties ignore its mean and its base
    charged = np.clip(freedom - n_pinned, 0.0, TUNING.most_charged_freedom)
    return float(_update(charged, loadings @ loadings, TUNING.free_shrinkage))


def _weighted(weights: Floats, forms: Floats) -> Floats:
    return (weights @ forms.reshape(len(forms), -1)).reshape(forms.shape[1:])


def _update(freedom: Any, rough: Any, usual: Floats | float) -> Floats:
    return (freedom + TUNING.prior_freedom) / (rough + TUNING.prior_freedom / usual)
