"""The free parameters as one vector: their constraints, their penalties, and the penalties' weights.

The objective is `RSS/σ² + Σ λᵢ·θᵀSᵢθ`. Each λ follows the update of Wood and Fasiolo (2017), which climbs the
marginal likelihood, under a weak prior that keeps it finite.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from dmmi._types import Bools, Floats, Ints
from dmmi.mmi._smooth.equations import Equations, Layout
from dmmi.mmi._smooth.order_program import ZERO
from dmmi.mmi._smooth.problem import SHAPE_SMOOTHING
from dmmi.mmi._smooth.state import State

LINK_SMOOTHING = 120.0
RIDGE = 20.0
MAX_BENT = 48
"""Only so many features, the strongest, have their calibrations fitted."""
LEAST_NOISE = 1e-8

_LINK_SLOPE = 1.0
_MISSING = 0.05
# A prior's strength, in degrees of freedom: of the usual weight, and of the other features' weights.
_USUAL = 2.0
_POOLED = 2.0


def invert(matrix: Floats) -> Floats:
    """The inverse of a positive semidefinite matrix, after a nudge to its diagonal."""
    nudged = matrix.copy()
    nudged.flat[:: len(matrix) + 1] = matrix.diagonal() * (1 + 1e-11) + 1e-9
    lower = dpotri(dpotrf(nudged.T, lower=True, overwrite_a=True)[0], lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    inverse.flat[:: len(matrix) + 1] /= 2
    return inverse


class Prior:
    """For states with the same features and knots as `state`. The link is always free."""

    def __init__(self, state: State, free_loadings: Bools, free_shapes: bool) -> None:
        shapes = state.shapes
        is_free = np.arange(shapes.values.shape[1]) < shapes.sizes[:, None]
        is_free[:, -1] = shapes.mass[:, -1] > 0
        strength = state.loadings.sum(axis=0)
        is_bent = free_shapes & (strength > 0) & (is_free.sum(axis=1) > 2)
        is_bent[np.argsort(-strength * (is_bent & (shapes.sizes > 2)), kind="stable")[MAX_BENT:]] &= False
        is_bent |= free_shapes & (strength > 0) & is_free[:, -1] & (shapes.sizes == 2)
        is_free &= is_bent[:, None]

        self._link = slice(0, state.link.coefficients.size)
        n_curves = self._link.stop + int(is_free.sum())
        size = n_curves + int(free_loadings.sum())
        self.layout = Layout(_number(is_free, self._link.stop), _number(free_loadings, n_curves), size)
        self._slope, self._curvatures = state.link.roughness()
        self._bent = np.flatnonzero(is_bent).tolist()
        self._curves = {
            j: (
                slice(self.layout.shapes[j, 0], self.layout.shapes[j, 0] + shapes.sizes[j]),
                shapes.roughness(j),
            )
            for j in self._bent
            if shapes.sizes[j] > 2
        }
        self._rows = [
            slice(row.max() + 1 - n, row.max() + 1) for row in self.layout.loadings if (n := sum(row >= 0))
        ]
        self.order = np.vstack([state.link.order(), *self._other_orders(state)])

    def _other_orders(self, state: State) -> list[Ints]:
        loadings = self.layout.loadings[self.layout.loadings >= 0]
        orders = [np.column_stack([loadings, np.full_like(loadings, ZERO)])]
        for j in self._bent:
            if sign := state.shapes.signs[j]:
                places = self.layout.shapes[j, : state.shapes.sizes[j]][::sign]
                orders.append(np.column_stack([places[1:], places[:-1]]))
        return orders

    def pack(self, state: State) -> Floats:
        shapes, loadings = (
            state.shapes.values[self.layout.shapes >= 0],
            state.loadings[self.layout.loadings >= 0],
        )
        return np.concatenate([state.link.coefficients.ravel(), shapes, loadings])

    def unpack(self, state: State, vector: Floats) -> State:
        """`state` with these parameters, which then meet every constraint exactly."""
        layout, shapes = self.layout, state.shapes
        if len(self._bent):
            values = np.where(layout.shapes >= 0, vector[layout.shapes], shapes.values)
            shapes = replace(shapes, values=values).standardised()
        loadings = np.where(layout.loadings >= 0, np.maximum(vector[layout.loadings], 0.0), state.loadings)
        return replace(
            state, link=state.link.with_coefficients(vector[self._link]), shapes=shapes, loadings=loadings
        )

    def _link_penalty(self, state: State) -> Floats:
        return _LINK_SLOPE * self._slope + np.tensordot(state.link_smoothing, self._curvatures, 1)

    def penalty(self, state: State) -> Floats:
        """Σ λᵢ·Sᵢ."""
        matrix = np.zeros((self.layout.size, self.layout.size))
        matrix[self._link, self._link] = self._link_penalty(state)
        for j, (span, forms) in self._curves.items():
            matrix[span, span] = (
                state.shapes.smoothing[j, 0] * forms[0] + state.shapes.smoothing[j, 1] * forms[1]
            )
        missing = self.layout.shapes[self.layout.shapes[:, -1] >= 0, -1]
        matrix[missing, missing] = _MISSING
        for span in self._rows:
            size = span.stop - span.start
            matrix[span, span] = state.ridge * (np.eye(size) - 1 / size)
        return matrix

    def precision(self, state: State, equations: Equations, penalty: Floats) -> Floats:
        """The objective's Hessian, made stiff along the changes that another parameter could undo.

        Those are each calibration's mean and variance, and each index's scale.
        """
        matrix = equations.gram / state.noise + penalty
        stiffness = 10 * equations.n / state.noise + 1e3
        covariance = state.shapes.covariance()
        for j in self._bent:
            free = self.layout.shapes[j] >= 0
            span = slice(self.layout.shapes[j, 0], self.layout.shapes[j].max() + 1)
            pinned = np.array([state.shapes.mass[j, free], covariance[j, free]])
            matrix[span, span] += stiffness * pinned.T @ pinned
        for span in self._rows:
            matrix[span, span] += stiffness
        return matrix

    def retune(self, state: State, equations: Equations, precision: Floats, rss: float) -> State:
        """New penalty weights and noise for `state`, whose residuals' sum of squares is `rss`."""
        vector, covariance = self.pack(state), invert(precision)

        def evidence(span: slice, forms: Floats, weights: Floats, penalty: Floats) -> tuple[Floats, Floats]:
            """The degrees of freedom that each penalty leaves to the data, and the roughness bought."""
            # The penalties ignore some directions, so any variance will do there.
            before = invert(penalty + 1e-9 * penalty.diagonal().min() * np.eye(len(penalty)))
            freedom = weights * (forms.reshape(len(forms), -1) @ (before - covariance[span, span]).ravel())
            return np.maximum(freedom, 0.0), np.maximum(forms @ vector[span] @ vector[span], 0.0)

        freedom, rough = evidence(
            self._link, self._curvatures, state.link_smoothing, self._link_penalty(state)
        )
        link_smoothing = _update(freedom, rough, LINK_SMOOTHING, _USUAL)

        smoothing = state.shapes.smoothing.copy()
        if self._curves:
            found = [
                evidence(span, forms, smoothing[j], smoothing[j, 0] * forms[0] + smoothing[j, 1] * forms[1])
                for j, (span, forms) in self._curves.items()
            ]
            freedom, rough = np.array(found).transpose(1, 0, 2)
            pooled = _update(freedom.sum(axis=0), rough.sum(axis=0), SHAPE_SMOOTHING, _USUAL)
            smoothing[list(self._curves)] = _update(freedom, rough, pooled, _POOLED)

        ridge = state.ridge
        if self._rows:
            sizes = [span.stop - span.start for span in self._rows]
            blocks = [covariance[span, span] for span in self._rows]
            left = sum(
                n - 1 - ridge * (np.trace(b) - b.sum() / n) for n, b in zip(sizes, blocks, strict=True)
            )
            spread = sum(n * vector[span].var() for n, span in zip(sizes, self._rows, strict=True))
            ridge = float(_update(max(left, 0.0), spread, RIDGE, _USUAL))

        used = np.vdot(covariance, equations.gram) / state.noise
        noise = max(rss / max(equations.n - used, 0.25 * equations.n), LEAST_NOISE)
        shapes = replace(state.shapes, smoothing=smoothing)
        return replace(state, shapes=shapes, link_smoothing=link_smoothing, ridge=ridge, noise=float(noise))


def _update(freedom: Any, rough: Any, usual: Floats | float, strength: float) -> Floats:
    return (freedom + strength) / (rough + strength / usual)


def _number(is_free: Bools, first: int) -> Ints:
    return np.where(is_free, first + np.cumsum(is_free).reshape(is_free.shape) - 1, -1)
