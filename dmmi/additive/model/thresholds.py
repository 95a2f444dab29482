"""The thresholds of ordered grades, as parameters beside the coefficients.

The search refits them on its sample, and the joint fit holds them still. Here they take Newton's steps on all
rows, with the coefficients following. The same equations give their errors, which a posterior keeps as the
last rows of its factor.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import eigh, null_space

from dmmi._types import Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.mode import Mode
from dmmi.additive.joint.passes import Linearised, sum_rows
from dmmi.additive.joint.selection import finish_jointly
from dmmi.additive.joint.spreads import with_spreads
from dmmi.additive.monotone.mode import constrain
from dmmi.losses import Ordered
from dmmi.terms import Layout

_MOST_ROUNDS = 12
_NEAR = 0.05  # squared standard errors; a shorter step leaves the terms' variances as they are
_LEAST_SHARE = 0.01  # of a threshold's information that the terms leave, were their Hessian a little off


@dataclass(frozen=True)
class _Equations:
    loss: Ordered
    gradient: Floats
    factor: Floats
    """(thresholds, thresholds − 1). Times its transpose, it is their covariance over the dispersion."""
    following: Floats
    """(thresholds, functions): how the coefficients' mode moves with each threshold."""

    @staticmethod
    def at(mode: Mode) -> "_Equations":
        point = mode.point
        loss = point.estimate.loss
        assert isinstance(loss, Ordered)
        gradient, hessian, cells = point.rows.sum(_sums, loss, point.design.layout)
        cross = point.design.project(cells) * mode.precision.curvature.is_exact
        following = np.vstack([mode.precision.solve(row[None]) for row in cross])
        # To move them all is to move the intercept, so they only move in ways that leave it at rest.
        free = null_space(cross[:, :1].T)
        left = hessian - following @ cross.T
        shares, vectors = eigh(free.T @ left @ free, free.T @ hessian @ free)
        return _Equations(loss, gradient, free @ vectors / np.sqrt(shares.clip(_LEAST_SHARE)), following)


def _sums(chunk: Linearised, loss: Ordered, layout: Layout) -> tuple[Floats, Floats, Floats]:
    """The derivatives in the thresholds, and on the cells the curvature that each shares with the terms."""
    rows = chunk.rows
    of_rows = partial(loss.tails, rows.y)
    tails = of_rows(chunk.eta[0]) if chunk.blur is None else chunk.blur.mean(of_rows, rows.X, chunk.eta[0])
    at_lower, at_higher = tails[2:] * rows.weight
    shared = (at_higher * (rows.y == k) + at_lower * (rows.y == k + 1) for k in range(len(loss.thresholds)))
    cells = np.vstack([sum_rows(layout, chunk.places, amounts[None]) for amounts in shared])
    return *loss.threshold_derivatives(rows.y, rows.weight, tails), cells


def with_thresholds(free: Mode, settings: Settings) -> Mode:
    """From the free mode at some thresholds, to that under any directions at the likeliest thresholds."""
    joint = free.joint
    for _ in range(_MOST_ROUNDS):
        mode = constrain(free, settings.monotone)
        equations = _Equations.at(mode)
        pull = equations.gradient @ equations.factor
        step = -equations.factor @ pull
        step *= equations.loss.safe_share(step)
        estimate = replace(free.point.estimate, loss=equations.loss.shifted(step))
        if mode is free:
            estimate = estimate.with_coef(estimate.coef + step @ equations.following)
        if pull @ pull < _NEAR * estimate.dispersion:
            point, converged = joint.mode(joint.at(estimate), free.precision, free.tolerance)
            return constrain(replace(free, point=point, converged=converged), settings.monotone)
        free = finish_jointly(joint, estimate, settings)
    return replace(constrain(free, settings.monotone), converged=bool(pull @ pull < estimate.dispersion))


def threshold_errors(mode: Mode) -> tuple[Floats, Floats]:
    """More columns for the factor of the joint functions' covariance, and the thresholds' rows in them."""
    if not mode.point.estimate.loss.thresholds:
        return np.empty((len(mode.precision.factor), 0)), np.empty((0, 0))
    equations = _Equations.at(mode)
    factor = np.pad(equations.factor, [(0, 0), (0, 1)])  # a stored factor is square
    moves = equations.following.T @ factor
    has_groups = any(component.role == "random" for component in mode.point.estimate.components)
    if has_groups and mode.precision.restraint is None:
        # The groups' spread follows when all thresholds move apart, so that direction is measured instead.
        apart = np.linalg.solve(np.c_[equations.factor, np.ones(len(factor))], equations.loss.thresholds)
        apart[-1] = 0.0
        apart /= np.linalg.norm(apart)
        step = factor @ apart
        factor, moves = (part - np.outer(part @ apart, apart) for part in (factor, moves))
        factor[:, -1], moves[:, -1] = _with_free_spreads(mode, equations.loss, step)
    return moves[mode.precision.curvature.joint], factor


def _with_free_spreads(mode: Mode, loss: Ordered, step: Floats) -> tuple[Floats, Floats]:
    """One standard error of the thresholds along this step, and how far it moves the coefficients."""
    step = step * np.sqrt(mode.point.estimate.dispersion)
    step *= loss.safe_share(step)
    ends = []
    for moved in (loss, loss.shifted(step)):
        start = mode.joint.at(replace(mode.point.estimate, loss=moved))
        point = with_spreads(mode.joint, start, mode.precision)[0]
        ends.append(
            np.r_[point.rows.sum(_sums, moved, point.design.layout)[0] @ step, point.estimate.coef[0]]
        )
    change = ends[1] - ends[0]
    size = np.sqrt(max(change[0], _LEAST_SHARE * mode.point.estimate.dispersion))
    return step / size, change[1:] / size
