"""The fits that cross-validation compares (one index, one more, straight calibrations), and the last one."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from dmmi._types import Floats
from dmmi.mmi._smooth.calibration import Shapes
from dmmi.mmi._smooth.descent import descend, start
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.selection import first_features, needed_loadings, reselect
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.weighting import reweighted

_TRIAL_ROWS = 3000
_TRIAL_STEPS = 6
_STEPS = 16
_ROUNDS = 3
_SAME_INDEX = 0.97  # the cosine between two indices' loadings


def one_index(task: Task) -> State | None:
    """None where the mean is the model."""
    first = first_features(task)
    if first is None:
        return None
    state = descend(task, start(task, *first), 3)
    state = _settle(reweighted(task, state), state, rounds=1)
    return _settle(reweighted(task, state), state)


def _settle(task: Task, state: State, rounds: int = _ROUNDS) -> State:
    """Alternate between descending and changing the features, until they stay the same."""
    state = descend(task, state, _STEPS)
    for round_ in range(rounds):
        changed = reselect(task, state)
        if changed is None and (round_ > 0 or task.detail == "final"):
            break
        shapes, loadings = changed or (state.shapes, state.loadings)
        state = descend(task, start(task, shapes, loadings, state), _STEPS)
    return state


def one_more_index(task: Task, state: State) -> State:
    """Try a few ways of splitting an index for a few steps each, and go on from the best."""
    task = reweighted(task, state)
    quick = replace(task, whole=None, detail="trial")
    kept = np.flatnonzero(task.sample.training_weight(task.fold))
    if len(kept) > _TRIAL_ROWS:
        chosen = np.random.default_rng(task.problem.seed).choice(kept, _TRIAL_ROWS, replace=False)
        quick = replace(quick, sample=task.sample.take(np.sort(chosen)))
    trials = [
        descend(quick, start(quick, state.shapes, loadings, state), _TRIAL_STEPS, free_shapes=False)
        for loadings in _splits(task, state)
    ]
    trials = [trial for trial in trials if not _repeats_an_index(trial)] or trials
    best = trials[int(np.argmin([np.round(np.log(trial.noise), 5) for trial in trials]))]
    return _settle(task, start(task, best.shapes, best.loadings, best))


def _repeats_an_index(state: State) -> bool:
    """A repeat only refines a trial's coarse link, and that gain is gone once the link is finer."""
    unit = state.loadings / np.linalg.norm(state.loadings, axis=1, keepdims=True)
    return bool(np.triu(unit @ unit.T, 1).max() > _SAME_INDEX)


def straightened(task: Task, state: State) -> State:
    """Refit with the calibrations that `task` allows, which are fewer than `state` has."""
    task, shapes = reweighted(task, state), []
    for j, column in enumerate(state.shapes.columns):
        shape = state.shapes.take(np.array([j]))
        if not task.problem.bends(column):
            shape = task.problem.shape(task.sample, column, int(shape.signs[0]))
            shape.values[0, -1] = state.shapes.values[j, -1]
        shapes.append(shape.standardised())
    return _settle(task, start(task, Shapes.join(*shapes), state.loadings, state))


def finished(task: Task, state: State | None, n_indices: int) -> State | None:
    """The chosen candidate on all rows, with a finer link, and without loadings that may well be zero."""
    if state is None:  # all rows may show what their sample did not
        state = None if task.whole is None else one_index(task)
        if state is None:
            return None
        while len(state.loadings) < n_indices:
            state = one_more_index(task, state)
    task = replace(reweighted(task, state), detail="final")
    state = start(task, state.shapes, state.loadings, state)
    if task.whole is not None:
        state = _settle(task, state, rounds=2)
    is_kept = needed_loadings(task, state)
    state = replace(state, loadings=state.loadings * is_kept)
    state = descend(task, state, task.problem.max_steps, free_loadings=is_kept)
    strength = state.loadings.max(axis=0)
    return state.take(np.flatnonzero(strength > 1e-4 * strength.max()))


def _splits(task: Task, state: State) -> list[Floats]:
    """Loadings with one more index, along the directions in which the residuals curve most."""
    mapped, y, weight = task.training_sample(state.shapes)
    residual = y - state.link(mapped @ state.loadings.T)
    share, n_used = weight / weight.sum(), mapped.shape[1]
    hessian = (mapped.T * (share * (residual - share @ residual))) @ mapped
    curvature, directions = eigh(hessian, (mapped.T * share) @ mapped + 0.1 * np.eye(n_used))
    loadings = state.loadings
    splits: list[Floats] = []

    def split(side: Floats, stays: Floats) -> None:
        """Part the index that has the most weight on both sides."""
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
