"""Levenberg–Marquardt on the link, the calibrations and the loadings together.

Each step solves the linearised least squares under all the constraints, so every iterate is monotone.
"""

from dataclasses import replace

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.mmi._smooth.calibration import Calibration
from dmmi.mmi._smooth.equations import Design
from dmmi.mmi._smooth.order_program import solve_ordered
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.prior import Prior
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.spline import Spline
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.terms import TermSum

_FIRST_DAMPING, _LEAST_DAMPING = 1e-3, 1e-5
_STEP_LENGTHS = (1.0, 0.4, 0.1)


def _link_size(task: Task, n_indices: int) -> int:
    n = task.problem.weight_unit * task.training.weight.sum() if task.whole is None else task.problem.n
    rate, least, most = TUNING.link_sizes[n_indices - 1]
    return int(np.clip(rate * n ** (1 / (2 + n_indices)) + 1e-6, least, most[task.detail]))


def start(
    task: Task, calibrations: tuple[Calibration, ...], loadings: Floats, like: State | None = None
) -> State:
    """Scale the indices, place the link's knots on them, and fit the link alone.

    Penalty weights come from `like` where it has them.
    """
    rows, k = task.training, len(loadings)
    indices = TermSum(0.0, tuple(one.term for one in calibrations)).each(rows.X) @ loadings.T
    share = rows.weight / rows.weight.sum()
    sd = np.maximum(np.sqrt(share @ (indices - share @ indices) ** 2), 1e-3 * loadings.max(axis=1))
    link = Spline.flat(indices / sd, rows.weight, _link_size(task, k))
    smoothing = np.full(k + (k > 1), TUNING.link_curvature)
    loadings = loadings / sd[:, None]
    if like is None:
        state = State(calibrations, loadings, link, smoothing, TUNING.loading_ridge, TUNING.first_dispersion)
    else:
        smoothing = like.link_smoothing if like.n_indices == k else smoothing
        state = State(calibrations, loadings, link, smoothing, like.ridge, like.dispersion, like.n_steps)

    parameters = Parameters(state, np.zeros(loadings.shape, dtype=bool), free_calibrations=False)
    prior, equations = Prior(state, parameters), Design(task, calibrations).equations(state, parameters)
    zero, order = parameters.pack(state), parameters.order(state)
    for _ in range(2 if like is None else 1):  # the link enters linearly, so one pass serves them all
        penalty = prior.penalty(state)
        precision = prior.precision(state, equations, penalty)
        vector = solve_ordered(precision, equations.moment / state.dispersion, zero, order)
        deviance = equations.deviance - float(vector @ (2 * equations.moment - equations.gram @ vector))
        state = prior.retune(parameters.unpack(state, vector), equations, penalty, precision, deviance)
    return state


def descend(
    task: Task,
    state: State,
    max_steps: int,
    free_calibrations: bool = True,
    free_loadings: Bools | None = None,
) -> State:
    """Take steps until they gain less than chance would, retuning the penalties after each."""
    is_free = np.ones(state.loadings.shape, dtype=bool) if free_loadings is None else free_loadings
    parameters, design = Parameters(state, is_free, free_calibrations), Design(task, state.calibrations)
    prior, order = Prior(state, parameters), parameters.order(state)
    nonlinear = np.arange(parameters.link.stop, parameters.size)
    damping = _FIRST_DAMPING
    for step in range(min(max_steps, task.problem.max_steps)):
        equations, dispersion = design.equations(state, parameters), state.dispersion
        penalty, here = prior.penalty(state), parameters.pack(state)
        precision = prior.precision(state, equations, penalty)
        damped = precision.copy()
        damped[nonlinear, nonlinear] += damping * (equations.gram.diagonal()[nonlinear] / dispersion + 100)
        there = solve_ordered(damped, equations.moment / dispersion - penalty @ here, here, order, gap=0.02)

        before = equations.deviance / dispersion + float(here @ penalty @ here)
        for length in _STEP_LENGTHS:
            trial = parameters.unpack(state, here + length * (there - here))
            deviance, vector = design.deviance(trial), parameters.pack(trial)
            gain = before - deviance / dispersion - float(vector @ penalty @ vector)
            if gain > 0:
                trial = replace(trial, n_steps=state.n_steps + 1)
                state = prior.retune(trial, equations, penalty, precision, deviance)
                break
        state = replace(state, last_gain=max(gain, 0.0) / max(before, equations.n))
        is_full_step = length == 1
        damping = (
            max(damping / 4, _LEAST_DAMPING) if is_full_step else max(damping, _FIRST_DAMPING) * 2 / length
        )
        # A short step gains little even far from the optimum, unless it was heavily damped as well.
        if (
            gain < TUNING.least_gain + TUNING.tolerance * before
            and step > 0
            and (is_full_step or damping > 0.1)
        ):
            return replace(state, last_gain=0.0)
    return state
