"""Levenberg–Marquardt on the link, the calibrations and the loadings together.

Each step solves the least squares of Fisher scoring under all the constraints, so every iterate is monotone.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.data.table import Chunk
from dmmi.losses import Loss, Spline, SquaredError
from dmmi.mmi._smooth.calibration import Calibration
from dmmi.mmi._smooth.equations import Design
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.order_program import solve_ordered
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.prior import Prior, widest_ridge
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.response import Misfit, Response, standard_predictions
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.terms import TermSum

_FIRST_DAMPING = 1e-3
_LEAST_DAMPING = 1e-5
_STEP_LENGTHS = (1.0, 0.4, 0.1)


def _link_size(task: Task, n_indices: int) -> int:
    n = task.training.weight.sum() if task.whole is None else task.problem.n
    rate, least, most = TUNING.link_sizes[n_indices - 1]
    return int(np.clip(rate * n ** (1 / (2 + n_indices)) + 1e-6, least, most[task.detail]))


def start(
    task: Task, calibrations: tuple[Calibration, ...], loadings: Floats, like: State | None = None
) -> State:
    """Scale the indices, place the link's knots on them, and fit the link alone.

    Penalty weights come from `like` where it has them.
    """
    rows = task.training
    k = len(loadings)
    indices = TermSum(0.0, tuple(one.term for one in calibrations)).each(rows.X) @ loadings.T
    share = rows.weight / rows.weight.sum()
    sd = np.maximum(np.sqrt(share @ (indices - share @ indices) ** 2), 1e-3 * loadings.max(axis=1))
    link = Spline.flat(
        indices / sd, rows.weight, _link_size(task, k), TUNING.link_margin, TUNING.link_quantile_share
    )
    smoothing = np.full(k + (k > 1), TUNING.link_curvature)
    loadings = loadings / sd[:, None]
    response = task.problem.response
    design = Design(task, calibrations)
    pilot = None if like is None else like.formula
    state = State(
        calibrations, loadings, link, smoothing, TUNING.loading_ridge, response.loss, dispersion=1.0
    )
    if like is None:
        state = replace(state, dispersion=TUNING.first_dispersion * response.dispersion(design.misfit(state)))
    else:
        state = replace(like, calibrations=calibrations, loadings=loadings, link=link)
        if like.n_indices != k:
            state = replace(state, link_smoothing=smoothing)
    state = replace(state, ridge=min(state.ridge, widest_ridge(loadings)))

    # The link enters linearly, so one least squares fit to the pilot's working response finds it.
    parameters = Parameters(state, np.zeros(loadings.shape, dtype=bool), free_calibrations=False)
    if response.loss.is_quadratic:
        equations = design.equations(state, parameters)
    else:
        loss = response.refitted(rows, standard_predictions(pilot, rows.X), state.freedom)
        state = replace(state, loss=loss)
        working = Design(_working_task(task, loss, pilot), calibrations)
        equations = working.equations(replace(state, loss=SquaredError()), parameters)
    prior = Prior(state, parameters)
    zero = parameters.pack(state)
    order = parameters.order(state)
    for _ in range(2 if like is None else 1):
        penalty = prior.penalty(state)
        precision = prior.precision(state, equations, penalty)
        vector = solve_ordered(precision, equations.moment / state.dispersion, zero, order, TUNING.solver_gap)
        state = prior.retune(parameters.unpack(state, vector), equations, penalty, precision)
        state = _with_misfit(state, design.misfit(state), response)
    return state


def _working_task(task: Task, loss: Loss, pilot: Formula | None) -> Task:
    """The least squares problem that approximates the loss near the pilot."""
    response = task.problem.response
    as_it_is = Response(SquaredError(), replace(response.units, mean=0.0, sd=1.0))
    working = task.changed(partial(_working_rows, response, loss, pilot))
    return replace(working, problem=replace(task.problem, response=as_it_is))


def _working_rows(response: Response, loss: Loss, pilot: Formula | None, chunk: Chunk) -> Chunk:
    return response.working(chunk, loss, standard_predictions(pilot, chunk.X))


def _with_misfit(state: State, misfit: Misfit, response: Response) -> State:
    return replace(state, deviance=misfit.deviance, dispersion=response.dispersion(misfit, state.freedom))


def descend(
    task: Task,
    state: State,
    max_steps: int,
    free_calibrations: bool = True,
    free_loadings: Bools | None = None,
) -> State:
    """Take steps until they gain less than chance would, retuning the penalties after each."""
    is_free = np.ones(state.loadings.shape, dtype=bool) if free_loadings is None else free_loadings
    parameters = Parameters(state, is_free, free_calibrations)
    design = Design(task, state.calibrations)
    prior = Prior(state, parameters)
    order = parameters.order(state)
    nonlinear = np.arange(parameters.link.stop, parameters.size)
    damping = _FIRST_DAMPING
    misfit = design.misfit(state)
    enough = TUNING.least_gain + TUNING.tolerance[task.detail] * misfit.n
    for step in range(min(max_steps, task.problem.max_steps)):
        equations = design.equations(state, parameters)
        dispersion = state.dispersion
        penalty = prior.penalty(state)
        here = parameters.pack(state)
        precision = prior.precision(state, equations, penalty)
        damped = precision.copy()
        damped[nonlinear, nonlinear] += damping * (equations.gram.diagonal()[nonlinear] / dispersion + 100)
        downhill = equations.moment / dispersion - penalty @ here
        there = solve_ordered(damped, downhill, here, order, TUNING.solver_gap)

        before = misfit.deviance / dispersion + float(here @ penalty @ here)
        for length in _STEP_LENGTHS:
            trial = parameters.unpack(state, here + length * (there - here))
            after = design.misfit(trial)
            vector = parameters.pack(trial)
            gain = before - after.deviance / dispersion - float(vector @ penalty @ vector)
            if gain > 0:
                trial = prior.retune(replace(trial, n_steps=state.n_steps + 1), equations, penalty, precision)
                state = _with_misfit(trial, after, task.problem.response)
                misfit = after
                break
        state = replace(state, last_gain=max(gain, 0.0) / misfit.n)
        is_full_step = length == 1
        damping = (
            max(damping / 4, _LEAST_DAMPING) if is_full_step else max(damping, _FIRST_DAMPING) * 2 / length
        )
        # A short step gains little even far from the optimum, unless it was heavily damped as well.
        if gain < enough and step > 0 and (is_full_step or damping > 0.1):
            return replace(state, last_gain=0.0)
    return state
