"""Levenberg–Marquardt on the link, the calibrations and the loadings together.

Each step solves the linearised least squares under all the constraints, so every iterate is monotone.
"""

from dataclasses import replace

import numpy as np

from dmmi._types import Bools, Floats
from dmmi.mmi._smooth.calibration import Shapes
from dmmi.mmi._smooth.equations import normal_equations, residual_squares
from dmmi.mmi._smooth.order_program import solve_ordered
from dmmi.mmi._smooth.prior import LINK_SMOOTHING, RIDGE, Prior
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.spline import Spline
from dmmi.mmi._smooth.state import State

# By the number of indices: the most basis functions along each.
_LINK_SIZES = {"trial": {1: 32, 2: 9, 3: 5}, "search": {1: 32, 2: 13, 3: 7}, "final": {1: 48, 2: 18, 3: 9}}
_LINK_RATE = {1: 2.5, 2: 2.4, 3: 1.8}
_LEAST_DAMPING = 1e-5
_TOL = 1e-4


def _link_size(task: Task, n_indices: int, n_sampled: float) -> int:
    n = n_sampled if task.whole is None else task.problem.n
    wanted = _LINK_RATE[n_indices] * n ** (1 / (2 + n_indices))
    return int(np.clip(wanted + 1e-6, 7 - n_indices, _LINK_SIZES[task.detail][n_indices]))


def start(task: Task, shapes: Shapes, loadings: Floats, like: State | None = None) -> State:
    """Scale the indices, place the link's knots on them, and fit the link alone.

    Penalty weights come from `like` where it has them.
    """
    mapped, _, weight = task.training_sample(shapes)
    indices = mapped @ loadings.T
    share = weight / weight.sum()
    sd = np.sqrt(share @ (indices - share @ indices) ** 2)
    sd = np.maximum(sd, 1e-3 * loadings.max(axis=1))
    k = len(loadings)
    link = Spline.flat(indices / sd, weight, _link_size(task, k, weight.sum()))
    smoothing = np.full(k + (k > 1), LINK_SMOOTHING)
    state = State(shapes, loadings / sd[:, None], link, smoothing, RIDGE, noise=0.3)
    if like is not None:
        smoothing = like.link_smoothing if len(like.loadings) == k else smoothing
        state = replace(
            state, link_smoothing=smoothing, ridge=like.ridge, noise=like.noise, n_steps=like.n_steps
        )

    prior = Prior(state, np.zeros(loadings.shape, dtype=bool), free_shapes=False)
    equations = normal_equations(task, state, prior.layout)
    zero = prior.pack(state)
    for _ in range(2 if like is None else 1):  # the link enters linearly, so one pass serves them all
        precision = prior.precision(state, equations, prior.penalty(state))
        vector = solve_ordered(precision, equations.moment / state.noise, zero, prior.order)
        rss = equations.rss - float(vector @ (2 * equations.moment - equations.gram @ vector))
        state = prior.retune(prior.unpack(state, vector), equations, precision, rss)
    return state


def descend(
    task: Task, state: State, max_steps: int, free_shapes: bool = True, free_loadings: Bools | None = None
) -> State:
    """Take steps until they gain less than chance would, retuning the penalties after each."""
    is_free = np.ones(state.loadings.shape, dtype=bool) if free_loadings is None else free_loadings
    prior = Prior(state, is_free, free_shapes)
    nonlinear = np.arange(state.link.coefficients.size, prior.layout.size)
    damping = 1e-3
    for step in range(min(max_steps, task.problem.max_steps)):
        equations = normal_equations(task, state, prior.layout)
        penalty, here = prior.penalty(state), prior.pack(state)
        precision = prior.precision(state, equations, penalty)
        damped = precision.copy()
        damped[nonlinear, nonlinear] += damping * (equations.gram.diagonal()[nonlinear] / state.noise + 100)
        there = solve_ordered(
            damped, equations.moment / state.noise - penalty @ here, here, prior.order, 0.02
        )

        before = equations.rss / state.noise + float(here @ penalty @ here)
        for length in (1.0, 0.4, 0.1):
            trial = prior.unpack(state, here + length * (there - here))
            rss, vector = residual_squares(task, trial), prior.pack(trial)
            gain = before - rss / state.noise - float(vector @ penalty @ vector)
            if gain > 0:
                state = prior.retune(replace(trial, n_steps=state.n_steps + 1), equations, precision, rss)
                break
        state = replace(state, last_gain=max(gain, 0.0) / max(before, equations.n))
        damping = max(damping / 4, _LEAST_DAMPING) if length == 1 else max(damping, 1e-3) * 2 / length
        if gain < 0.3 + _TOL * before and step > 0 and (length == 1 or damping > 0.1):
            return replace(state, last_gain=0.0)
    return state
