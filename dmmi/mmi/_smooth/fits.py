"""The fits that cross-validation compares (one index, one more, straight calibrations), and the last one."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from dmmi._types import Floats
from dmmi.mmi._smooth.descent import descend, start
from dmmi.mmi._smooth.equations import Design
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.selection import first_features, needed_loadings, reselect
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.together import cancelling_features, weak_features
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.mmi._smooth.weighting import reweighted


def one_index(task: Task) -> State | None:
    """None where the model is a constant."""
    first = first_features(task) or cancelling_features(task, None) or weak_features(task)
    if first is None:
        return None
    state = descend(task, start(task, *first), 3)
    if (more := cancelling_features(task, state)) is not None:
        state = descend(task, start(task, *more, state), 3)
    state = _settle(reweighted(task, state), state, rounds=1)
    return _settle(reweighted(task, state), state)


def _settle(task: Task, state: State, rounds: int = TUNING.rounds, moves_knots: bool = True) -> State:
    """Alternate between descending and changing the features, until they stay the same.

    With `moves_knots`, the link's knots are placed anew at least once, on the indices as they then are.
    """
    state = descend(task, state, TUNING.steps)
    for round_ in range(rounds):
        changed = reselect(task, state)
        if changed is None and (round_ > 0 or not moves_knots):
            break
        calibrations, loadings = changed or (state.calibrations, state.loadings)
        state = descend(task, start(task, calibrations, loadings, state), TUNING.steps)
    return state


def one_more_index(task: Task, state: State) -> State:
    """Try a few ways of splitting an index for a few steps each, and go on from the best."""
    task = reweighted(task, state)
    quick = replace(task, whole=None, detail="trial")
    if len(task.training.y) > TUNING.trial_rows:
        rng = np.random.default_rng(task.problem.seed)
        chosen = np.sort(rng.choice(len(task.training.y), TUNING.trial_rows, replace=False))
        quick = replace(quick, sample=task.training.take(chosen), fold=None)
    trials = [
        descend(
            quick,
            start(quick, state.calibrations, loadings, state),
            TUNING.trial_steps,
            free_calibrations=False,
        )
        for loadings in _splits(task, state)
    ]
    trials = [trial for trial in trials if not _repeats_an_index(trial)] or trials
    best = min(trials, key=lambda t: round(t.deviance / state.dispersion + TUNING.price * t.freedom, 2))
    return _settle(task, start(task, best.calibrations, best.loadings, best))


def _repeats_an_index(state: State) -> bool:
    """A repeat only refines a trial's coarse link, and that gain is gone once the link is finer."""
    unit = state.loadings / np.linalg.norm(state.loadings, axis=1, keepdims=True)
    return bool(np.triu(unit @ unit.T, 1).max() > TUNING.same_index)


def straightened(task: Task, state: State) -> State:
    """Refit with the calibrations that `task` allows, which are fewer than `state` has."""
    task = reweighted(task, state)
    calibrations = []
    for calibration in state.calibrations:
        if not task.problem.bends[calibration.feature]:
            line = task.problem.calibration(task.sample, calibration.feature, calibration.sign)
            values = line.values.copy()
            values[line.basis.axis.missing] = calibration.values[calibration.basis.axis.missing]
            calibration = line.standardised(values)
        calibrations.append(calibration)
    straight = descend(task, start(task, tuple(calibrations), state.loadings, state), TUNING.trial_steps)
    excess = (straight.deviance - Design(task, state.calibrations).misfit(state).deviance) / state.dispersion
    return straight if excess > TUNING.hopeless * state.freedom else _settle(task, straight)


def _grown(task: Task, n_indices: int) -> State | None:
    state = one_index(task)
    while state is not None and state.n_indices < n_indices:
        state = one_more_index(task, state)
    return state


def finished(task: Task, state: State | None, n_indices: int) -> State | None:
    """On all rows, with a finer link, and without loadings that may well be zero.

    `state` is a fold's fit to go on from. Without one, the indices are grown here.
    """
    saw_all_rows = state is None and task.whole is None
    if state is None:
        state = _grown(replace(task, whole=None), n_indices)
    if state is None and task.whole is not None:  # all rows may show what their sample did not
        state = _grown(task, n_indices)
    if state is None:
        return None
    if not saw_all_rows:
        weighted = reweighted(task, state)
        state = start(weighted, state.calibrations, state.loadings, state)
        state = _settle(weighted, state, rounds=2, moves_knots=False)
    task = replace(reweighted(task, state), detail="final")
    state = start(task, state.calibrations, state.loadings, state)
    is_kept = needed_loadings(task, state)
    state = replace(state, loadings=state.loadings * is_kept)
    state = descend(task, state, task.problem.max_steps, free_loadings=is_kept)
    strength = state.loadings.max(axis=0)
    return state.take(np.flatnonzero(strength > 1e-4 * strength.max()))


def _splits(task: Task, state: State) -> list[Floats]:
    """Loadings with one more index, along the directions in which the residuals curve most."""
    rows = task.training
    calibrated = state.formula.calibrated(task.training.X)
    y, offset = task.problem.response.outcomes(rows)
    residual = -state.loss.derivatives(y, state.link(calibrated @ state.loadings.T) + offset)[0]
    share = rows.weight / rows.weight.sum()
    n_used = calibrated.shape[1]
    hessian = (calibrated.T * (share * (residual - share @ residual))) @ calibrated
    curvature, directions = eigh(hessian, (calibrated.T * share) @ calibrated + 0.1 * np.eye(n_used))
    loadings = state.loadings
    splits: list[Floats] = []

    def split(side: Floats, stays: Floats) -> None:
        """Split the index that loads most on both sides: `side` moves to a new one, and `stays` is left."""
        index = np.argmax(np.round((loadings @ side) * (loadings @ (1 - side)), 9))
        parted = np.vstack([loadings, loadings[index] * (side + 0.02) + 0.01 * side])
        parted[index] *= stays
        if not any(np.allclose(parted, other) for other in splits):
            splits.append(parted)

    for direction in directions.T[np.argsort(-np.abs(curvature))[:2]]:
        side = 1.0 * (direction * np.sign(direction[np.abs(direction).argmax()]) > 0)
        split(side, 1.1 - side)
    is_alone = (loadings > 0.9 * loadings.sum(axis=1, keepdims=True)).any(axis=0)
    interaction = (directions**2 @ curvature**2) * loadings.sum(axis=0)
    for ranking in (interaction, loadings.sum(axis=0)):
        side = np.eye(n_used)[np.argmax(ranking * ~is_alone)]
        split(side, 1 - 0.7 * side)
    return splits
