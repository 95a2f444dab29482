"""The penalties, and their weights.

The objective is `RSS/σ² + Σ λᵢ·θᵀSᵢθ`. Each λ follows the update of Wood and Fasiolo (2017), which climbs the
marginal likelihood, under a weak prior that keeps it finite.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from dmmi._types import Floats
from dmmi.mmi._smooth.equations import Equations
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING

_LEAST_DISPERSION = 1e-8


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
        self._curves: dict[int, slice] = {}
        self._missing: list[int] = []
        for j, span in parameters.calibrations.items():
            basis = state.calibrations[j].basis
            if basis.n_knots > 2:
                self._curves[j] = slice(span.start, span.start + basis.n_knots)
            if basis.has_missing:
                self._missing.append(span.start + basis.axis.missing)

    def penalty(self, state: State) -> Floats:
        """Σ λᵢ·Sᵢ."""
        matrix, link = np.zeros((self._parameters.size,) * 2), self._parameters.link
        matrix[link, link] = self._slope_penalty + _weighted(state.link_smoothing, self._curvatures)
        for j, span in self._curves.items():
            calibration = state.calibrations[j]
            matrix[span, span] = _weighted(calibration.smoothing, calibration.basis.roughness)
        matrix[self._missing, self._missing] = TUNING.missing_ridge
        for span in self._parameters.indices:
            size = span.stop - span.start
            matrix[span, span] = state.ridge * (np.eye(size) - 1 / size)
        return matrix

    def precision(self, state: State, equations: Equations, penalty: Floats) -> Floats:
        """The objective's Hessian, made stiff along the changes that another parameter could undo.

        Those are each calibration's mean and variance, and each index's scale.
        """
        matrix = equations.gram / state.dispersion + penalty
        stiffness = 10 * equations.n / state.dispersion + 1e3
        for j, span in self._parameters.calibrations.items():
            calibration = state.calibrations[j]
            pinned = np.array([calibration.basis.mass, calibration.covariance()])[:, : span.stop - span.start]
            matrix[span, span] += stiffness * pinned.T @ pinned
        for span in self._parameters.indices:
            matrix[span, span] += stiffness
        return matrix

    def retune(
        self, state: State, equations: Equations, penalty: Floats, precision: Floats, deviance: float
    ) -> State:
        """New penalty weights and dispersion for `state`, whose deviance is given."""
        vector, covariance = self._parameters.pack(state), invert(precision)

        def evidence(span: slice, forms: Floats, weights: Floats) -> tuple[Floats, Floats]:
            """The degrees of freedom that each penalty leaves to the data, and the roughness bought."""
            own = penalty[span, span]
            # The penalties ignore some directions, so any variance will do there.
            before = invert(own + 1e-9 * own.diagonal().min() * np.eye(len(own)))
            freedom = weights * (forms.reshape(len(forms), -1) @ (before - covariance[span, span]).ravel())
            return np.maximum(freedom, 0.0), np.maximum(forms @ vector[span] @ vector[span], 0.0)

        freedom, rough = evidence(self._parameters.link, self._curvatures, state.link_smoothing)
        link_smoothing = _update(freedom, rough, TUNING.link_curvature)

        calibrations = list(state.calibrations)
        found = {
            j: evidence(span, calibrations[j].basis.roughness, calibrations[j].smoothing)
            for j, span in self._curves.items()
        }
        if found:  # each feature is drawn to the weights that suit all of them together
            freedom, rough = np.sum(list(found.values()), axis=0)
            pooled = _update(freedom, rough, np.array(TUNING.calibration_smoothing))
            for j, (freedom, rough) in found.items():
                calibrations[j] = replace(calibrations[j], smoothing=_update(freedom, rough, pooled))

        used = np.vdot(covariance, equations.gram) / state.dispersion
        dispersion = max(deviance / max(equations.n - used, 0.25 * equations.n), _LEAST_DISPERSION)
        return replace(
            state,
            calibrations=tuple(calibrations),
            link_smoothing=link_smoothing,
            ridge=self._retuned_ridge(state.ridge, vector, covariance),
            dispersion=float(dispersion),
        )

    def _retuned_ridge(self, ridge: float, vector: Floats, covariance: Floats) -> float:
        if not self._parameters.indices:
            return ridge
        freedom = spread = 0.0
        for span in self._parameters.indices:
            size, block = span.stop - span.start, covariance[span, span]
            freedom += size - 1 - ridge * (np.trace(block) - block.sum() / size)
            spread += size * vector[span].var()
        return float(_update(max(freedom, 0.0), spread, TUNING.loading_ridge))


def _weighted(weights: Floats, forms: Floats) -> Floats:
    return (weights @ forms.reshape(len(forms), -1)).reshape(forms.shape[1:])


def _update(freedom: Any, rough: Any, usual: Floats | float) -> Floats:
    return (freedom + TUNING.prior_freedom) / (rough + TUNING.prior_freedom / usual)
