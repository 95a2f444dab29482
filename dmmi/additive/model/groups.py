"""What the groupings add to a model: their spreads, and the error of not knowing them."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from dmmi._types import Floats
from dmmi.additive.joint.mode import Mode
from dmmi.additive.joint.spreads import sharpened, spread_error
from dmmi.additive.model.fitted import AdditiveModel
from dmmi.additive.rows.problem import Problem

_LEAST_FREEDOM = 2.0


def with_group_sd(model: AdditiveModel, mode: Mode, problem: Problem) -> AdditiveModel:
    variances = [mode.point.estimate.variance_of([column]) for column in problem.settings.groupings]
    spreads = (problem.units.scale * np.sqrt(variances)).tolist()
    names = [name for name, _ in problem.table.groupings]
    return replace(model, group_sd=tuple(zip(names, spreads, strict=True)))


def for_seen_groups(mode: Mode, problem: Problem) -> Mode:
    """The mode from which a model is assembled. A grouping that it shows has one value for each group."""
    estimate = mode.point.estimate
    if estimate.blur is None or problem.settings.is_hidden((estimate.blur.axis.feature,)):
        return mode
    return replace(mode, point=replace(mode.point, estimate=sharpened(mode.joint, estimate)))


def group_errors(mode: Mode, problem: Problem) -> list[Floats]:
    """More columns for the factor of the joint functions' covariance."""
    estimate = mode.point.estimate
    columns = []
    for component, span in estimate.terms:
        if component.role == "random" and mode.precision.levels is not None:
            columns.append(_few_groups(mode, span))
        if component.role == "random" and estimate.loss.link == "log":
            columns.append(_skewed_mean(mode, problem, component.features[0]))
    if estimate.blur is not None:
        columns.append(_uncertain_scale(mode, problem))
    return columns


def _few_groups(mode: Mode, span: slice) -> Floats:
    """Widens the part of the covariance that comes from a grouping, as Student's t does a 95% band."""
    precision = mode.precision
    absorbed = precision.curvature.absorbed
    rows = np.tile((span.start <= absorbed) & (absorbed < span.stop), len(mode.point.estimate.intercept))
    regression = precision.regression[rows] @ precision.factor
    shares, vectors = np.linalg.eigh(precision.prior[span.start] * regression.T @ regression)
    dof = precision.dof[span]
    freedom = dof.sum() ** 2 / (dof @ dof + 1e-300) - shares.sum() / len(mode.point.estimate.intercept)
    excess = (stdtrit(max(freedom, _LEAST_FREEDOM), 0.975) / ndtri(0.975)) ** 2 - 1
    return precision.factor @ (vectors * np.sqrt(excess * shares.clip(0)))


def _skewed_mean(mode: Mode, problem: Problem, column: int) -> Floats:
    """The level is set by the observed total, which a few large groups sway more than their logs' mean."""
    estimate = mode.point.estimate
    move = np.zeros(len(mode.precision.factor))
    if problem.settings.is_hidden((column,)):
        rows = problem.sample
        sizes = np.bincount(
            rows.X[:, column].astype(np.intp), rows.weight * np.exp(rows.offset - rows.offset.max())
        )
        variance = min(estimate.variance_of([column]), 100.0)
        total = np.log1p(np.expm1(variance) * (sizes @ sizes) / sizes.sum() ** 2)
        move[0] = np.sqrt(max(total - variance / np.count_nonzero(sizes), 0.0) / estimate.dispersion)
    return move


def _uncertain_scale(mode: Mode, problem: Problem) -> Floats:
    """Effects within a group grow with the groups' variance. The level over new groups hardly moves."""
    estimate = mode.point.estimate
    move = spread_error(mode.joint, mode.point, mode.precision)[0, mode.precision.curvature.joint]
    if estimate.blur is not None and problem.settings.is_hidden((estimate.blur.axis.feature,)):
        move[0] = 0.0
    return move / np.sqrt(estimate.dispersion)
