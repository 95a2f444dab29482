"""Features that matter only together, and that the tests of single features therefore miss.

Either they nearly cancel, as a start and an end date do, or each is too weak to stand out alone.
"""

import numpy as np

from dmmi._types import Floats
from dmmi.mmi._smooth.prior import invert
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.response import Misfit
from dmmi.mmi._smooth.selection import Selection, drop_weakest, feature_limit, lines, stands_out
from dmmi.mmi._smooth.state import State
from dmmi.terms import TermSum


def _regress(task: Task, state: State | None, columns: Floats) -> tuple[Floats, Floats, float]:
    """How much of each column to add to the first index: the estimates, their covariance, and the rows."""
    rows = task.training
    response = task.problem.response
    weight = rows.weight
    outcomes = response.outcomes(rows)
    loss = response.loss
    fitted = np.zeros(len(weight))
    slope = np.ones(len(weight))
    if state is not None:
        fitted, slopes = state.link.with_gradient(state.formula.indices(rows.X))
        loss = state.loss
        slope = slopes[:, 0]
    gradient, curvature = loss.derivatives(outcomes.y, fitted + outcomes.offset)
    mass = weight * curvature * slope**2
    centred = columns - mass @ columns / max(mass.sum(), 1e-300)
    covariance = invert((centred.T * mass) @ centred)
    score = -(weight * gradient * slope) @ centred
    misfit = Misfit(*response.misfit(loss, outcomes, weight, fitted))
    return covariance @ score, covariance * response.dispersion(misfit), misfit.n


def cancelling_features(task: Task, state: State | None) -> Selection | None:
    """The features of a one-index state, and the collinear ones that a joint fit finds in its residuals."""
    problem = task.problem
    used = () if state is None else state.calibrations
    unused = np.setdiff1d(problem.collinear, [calibration.feature for calibration in used]).astype(np.int64)
    if len(unused) < 2:
        return None
    coef, covariance, n = _regress(task, state, problem.base_values(task.training.X)[:, unused])
    needed = np.full(len(unused), 2 * np.log(len(problem.features)) + np.log(n))
    kept, coef = drop_weakest(coef, covariance, np.arange(len(unused)), needed)
    kept &= coef * problem.directions.signs[unused] >= 0
    if not 2 <= kept.sum() <= feature_limit(problem, n) - len(used):
        return None
    calibrations, loadings = lines(task, unused[kept], coef[kept])
    return used + calibrations, loadings if state is None else np.hstack([state.loadings, loadings])


def weak_features(task: Task) -> Selection | None:
    """All the features whose direction is given, with equal loadings, if their sum is beyond chance."""
    problem = task.problem
    rows = task.training
    given = np.flatnonzero(problem.directions.is_given & np.isfinite(problem.spread))
    if not 2 <= len(given) <= feature_limit(problem, rows.weight.sum()):
        return None
    calibrations, _ = lines(task, given, problem.directions.signs[given])
    total = TermSum(0.0, tuple(calibration.term for calibration in calibrations)).total(rows.X)
    coef, covariance, n = _regress(task, None, total[:, None])
    if not stands_out(float(coef[0] / np.sqrt(covariance[0, 0])), n, n_tried=1):
        return None
    return calibrations, np.ones((1, len(given)))
