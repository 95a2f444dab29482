"""The posterior mode under monotone directions: a quadratic program, by an interior-point method.

The method is Mehrotra's predictor and corrector (Nocedal and Wright, Numerical Optimization, section 16.6).
It departs from the book in that each inequality gives a little under its multiplier z: G x + δz ≥ 0.
Then there is always an interior, the multipliers are unique where inequalities coincide, and no weight in
Newton's equations passes 1/δ. `guarantee.repaired` takes up what little is given.
The multipliers also take steps of a separate length, which saves iterations.

No library's solver serves here: each wants G as a matrix, and G is dense, with a row for every cell of every
constrained interaction. `inequalities` applies it one axis at a time.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from dmmi._types import Floats, Ints
from dmmi.additive.monotone.guarantee import all_knots
from dmmi.additive.monotone.inequalities import FeatureConstraints, LinearTerm, cholesky, solve, spans
from dmmi.runtime import check_cancelled

_SOFTNESS = 1e-11  # δ, for an inequality in its own unit
_GAP = 1e-7  # the duality gap at which to stop, as a share of the objective
_SHORTFALL = 1e-6  # the most that a solution may break an inequality by, as a share of the mode's worst
_ROUNDING = 1e-9  # a mode that breaks no inequality by more than this many units is feasible
_START = 0.1  # the least slack at the start, and its product with its multiplier
_TO_BOUNDARY = 0.97
_MAX_STEPS = 150


def constrained_mode(
    precision: Floats, mode: Floats, terms: Sequence[LinearTerm], directions: Ints
) -> tuple[Floats, bool]:
    """Minimise ½ (coef - mode)ᵀ precision (coef - mode) under the guarantee.

    Returns the coefficients, and whether they converged. Pass the resulting terms through `repaired`.
    """
    features = []
    for feature in np.flatnonzero(directions).tolist():
        holders = [term for term in terms if feature in term.features]
        if holders and len(all_knots((axis for term in holders for axis in term.basis.axes), feature)) > 1:
            features.append(FeatureConstraints(holders, feature, int(directions[feature])))
    if not features:
        return mode, True
    constraints = _Constraints(features)
    bound = constraints.columns
    values = constraints.values(mode[bound])
    scales = constraints.scales(1 / precision.diagonal()[bound])
    worst = -np.min(values / scales)
    if worst <= _ROUNDING:
        return mode, True

    # The other coefficients follow the bound ones linearly, so they are left out of the iterations.
    free = np.setdiff1d(np.arange(len(mode)), bound)
    order = np.r_[free, bound]
    n = len(free)
    factor = cholesky(precision[np.ix_(order, order)])
    move, converged = _interior_point(factor[n:, n:], constraints, values / worst, scales)
    coef = mode.astype(np.float64)
    coef[bound] += worst * move
    coef[free] -= worst * solve_triangular(factor[:n, :n], move @ factor[n:, :n], lower=True, trans="T")
    shortfall = -np.min(constraints.values(coef[bound]) / scales)
    return coef, bool(converged and shortfall <= max(_SHORTFALL * worst, _ROUNDING))


class _Constraints:
    """All the features' inequalities, on the coefficients that they involve, which are `columns` of all."""

    def __init__(self, features: Sequence[FeatureConstraints]) -> None:
        self.columns = np.unique(np.concatenate([feature.columns for feature in features]))
        columns = [self.columns.searchsorted(feature.columns) for feature in features]
        self.parts = list(zip(features, columns, spans([feature.size for feature in features]), strict=True))

    @cached_property
    def entries(self) -> list[Ints]:
        """Where each feature's block lies in a flat matrix of the coefficients."""
        return [(places[:, None] * len(self.columns) + places).ravel() for _, places, _ in self.parts]

    def values(self, coef: Floats) -> Floats:
        """G x, with the floors as high as they can be."""
        return np.concatenate([feature.values(coef[places]) for feature, places, _ in self.parts])

    def scales(self, variances: Floats) -> Floats:
        return np.concatenate([feature.scales(variances[places]) for feature, places, _ in self.parts])

    def crowding(self) -> Floats:
        return np.concatenate([feature.crowding() for feature, _, _ in self.parts])

    def transposed(self, amounts: Floats) -> Floats:
        """The coefficients' part of Gᵀ amounts."""
        out = np.zeros(len(self.columns))
        for feature, places, span in self.parts:
            out[places] += feature.transposed(amounts[span])[0]
        return out


class _Newton:
    """Newton's equations at one point, reduced to (H + GᵀWG) x = right and factored."""

    def __init__(self, precision: Floats, constraints: _Constraints, weights: Floats) -> None:
        matrix = precision.copy()
        self._weights = weights
        self._parts = []
        for (feature, places, span), entries in zip(constraints.parts, constraints.entries, strict=True):
            elimination = feature.eliminate_floors(weights[span])
            np.add.at(matrix.ravel(), entries, elimination.gram.ravel())
            self._parts.append((feature, places, span, elimination))
        self._factor = cholesky(matrix)

    def step(self, gradient: Floats, dual: Floats, wanted: Floats) -> tuple[Floats, Floats, Floats]:
        """The changes in the coefficients, in G x and in the multipliers, with G Δx + Δz / W = `wanted`."""
        amounts = dual + self._weights * wanted
        right = -gradient
        of_floors = []
        for feature, places, span, elimination in self._parts:
            on_coef, on_floors = feature.transposed(amounts[span])
            right[places] += on_coef + elimination.carried(on_floors)
            of_floors.append(on_floors)
        coef = solve(self._factor, right)
        applied = np.empty(len(amounts))
        for (feature, places, span, elimination), on_floors in zip(self._parts, of_floors, strict=True):
            applied[span] = feature.apply(coef[places], elimination.floors(on_floors, coef[places]))
        return coef, applied, self._weights * (wanted - applied)


def _interior_point(
    factor: Floats, constraints: _Constraints, values: Floats, scales: Floats
) -> tuple[Floats, bool]:
    """The least move that lifts the inequalities' `values` to zero. The lowest starts at minus its scale.

    `factor` is the lower Cholesky factor of the precision.
    """
    precision = factor @ factor.T
    softness = _SOFTNESS * scales**2
    # A floor's many inequalities weigh as one in the barrier, or they would crowd out the sums.
    barrier = 1 / constraints.crowding()
    move = np.zeros(len(precision))
    slack = np.maximum(values, 0.0) + _START * scales
    dual = _START * barrier / slack
    barrier /= barrier.sum()
    residual = values + softness * dual - slack
    infeasibility = 1.0  # as a share of the start's

    for _ in range(_MAX_STEPS):
        check_cancelled()
        gradient = precision @ move
        gap = slack @ dual
        allowed = _GAP * (move @ gradient) / 2
        if gap <= allowed and infeasibility <= _GAP:
            imbalance = gradient - constraints.transposed(dual)
            if imbalance @ solve(factor, imbalance) / 2 <= allowed:
                return move, True
        newton = _Newton(precision, constraints, 1 / (slack / dual + softness))

        # The predictor aims at a gap of zero. How far it gets says how much to centre the real step.
        wanted = -slack - residual
        d_move, applied, d_dual = newton.step(gradient, dual, wanted)
        d_slack = applied + softness * d_dual + residual
        reached = (slack + _length(slack, d_slack) * d_slack) @ (dual + _length(dual, d_dual) * d_dual)
        centring = min(float(reached / gap), 1.0) ** 3
        wanted += (centring * gap * barrier - d_slack * d_dual) / dual
        d_move, applied, d_dual = newton.step(gradient, dual, wanted)
        d_slack = applied + softness * d_dual + residual

        length, dual_length = _length(slack, d_slack), _length(dual, d_dual)
        move += length * d_move
        slack += length * d_slack
        dual += dual_length * d_dual
        residual = (1 - length) * residual + (dual_length - length) * softness * d_dual
        infeasibility *= 1 - min(length, dual_length)
    return move, False


def _length(positive: Floats, change: Floats) -> float:
    """How much of a change to take, so that everything stays positive."""
    return _TO_BOUNDARY / max(-np.min(change / positive), _TO_BOUNDARY)
