"""Which features enter and leave, by score and Wald tests on the linearised model."""

from dataclasses import replace

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.mmi._screening import Screening, screen_features
from dmmi.mmi._smooth.calibration import Calibration, features_of
from dmmi.mmi._smooth.equations import Design, Equations
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.prior import Prior, invert
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.residuals import MISSING_BIN, Scores, bin_of, score_features
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING

Selection = tuple[tuple[Calibration, ...], Floats]
"""Calibrations, and their loadings."""

_NEGLIGIBLE = 2e-3  # of a feature's largest loading


def _feature_limit(problem: Problem, n: float) -> int:
    return min(problem.max_features, max(2, int(n / TUNING.rows_per_feature)))


def screened(task: Task, n: float) -> Screening:
    """The features of a linear fit on the base scales."""
    problem = task.problem
    return screen_features(
        task.rows,
        problem.base_values,
        problem.target,
        signs=problem.directions.signs,
        threshold=(2 * np.log(len(problem.features)) + TUNING.price) / problem.weight_unit,
        max_features=_feature_limit(problem, n),
    )


def first_features(task: Task) -> Selection | None:
    """One index to start from, or None if no feature does better than chance."""
    problem, scores = task.problem, score_features(task, None)
    allowed = np.maximum(scores.allowed(problem.directions), 0.0)
    best, n = int(np.round(allowed, 6).argmax()), scores.n
    explained = min(allowed[best] ** 2 / n, 1 - 1e-12)
    # Under uneven weights, a fold or a sample may count for less than one row.
    if n <= 2 or -(n - 2) * np.log1p(-explained) <= 2 * np.log(len(allowed)) + np.log(n):
        return None
    found = screened(task, n)
    if scores.bends[best] >= allowed[best] or not len(found.features):
        return (_propose(task, scores, best),), np.ones((1, 1))
    pairs = zip(found.features, np.sign(found.coef), strict=True)
    calibrations = tuple(problem.calibration(task.sample, feature, sign) for feature, sign in pairs)
    return calibrations, (np.abs(found.coef) * list(map(_base_sd, calibrations)))[None]


def _base_sd(unfitted: Calibration) -> float:
    return float(np.ptp(unfitted.basis.base[: unfitted.basis.n_knots]) / np.ptp(unfitted.term.on_knots))


def _propose(task: Task, scores: Scores, feature: int) -> Calibration:
    """The calibration with which a feature would enter: its base, or the shape of its binned residuals."""
    problem, lines = task.problem, scores.lines[:, feature]
    sign = problem.directions.signs[feature] or (1 if lines[np.abs(lines).argmax()] >= 0 else -1)
    line = problem.calibration(task.sample, feature, sign)
    if scores.bends[feature] <= max((sign * lines).max(), 2.0):
        return line
    bins, axis = scores.bins[feature] / np.abs(scores.bins[feature]).max(), line.basis.axis
    has_bins = problem.directions.is_free[feature] and problem.bends[feature]
    values = 0.02 * line.values
    values[: axis.missing] += bins[bin_of(line.basis.base[: axis.missing]) * has_bins]
    values[axis.missing] += bins[MISSING_BIN]
    return line.standardised(values)


def _linearise(task: Task, state: State, is_free: Bools) -> tuple[Parameters, Equations, Floats, Floats]:
    """The parameters, the normal equations, and the objective's Hessian and downhill gradient."""
    parameters = Parameters(state, is_free, free_calibrations=True)
    prior, equations = Prior(state, parameters), Design(task, state.calibrations).equations(state, parameters)
    penalty = prior.penalty(state)
    gradient = equations.moment / state.dispersion - penalty @ parameters.pack(state)
    return parameters, equations, prior.precision(state, equations, penalty), gradient


def reselect(task: Task, state: State) -> Selection | None:
    """After dropping the features that are not needed and adding those that are. None if nothing changes."""
    problem, scores, n_used = task.problem, score_features(task, state), len(state.calibrations)
    calibrations = [*state.calibrations, *_candidates(task, state, scores)]
    features = features_of(tuple(calibrations))
    loadings = np.pad(state.loadings, ((0, 0), (0, len(features) - n_used)))
    is_new = np.broadcast_to(np.arange(len(features)) >= n_used, loadings.shape)
    is_old = loadings > _NEGLIGIBLE * loadings.max(axis=0)
    # The ridge is left out: it would pull a useless feature's loading away from zero.
    wide = replace(state, calibrations=tuple(calibrations), loadings=loadings, ridge=1e-3)
    parameters, equations, precision, gradient = _linearise(task, wide, is_old | is_new)
    new = parameters.loading_positions(is_new)
    old = np.setdiff1d(np.arange(parameters.size), new)
    covariance = invert(precision[np.ix_(old, old)])

    among_old = np.searchsorted(old, parameters.loading_positions(is_old))
    owners, uncertainty = np.nonzero(is_old)[1], covariance[np.ix_(among_old, among_old)]
    threshold = _threshold(_wald(loadings[is_old], uncertainty, owners, n_used), state, problem, scores.n)
    needed = np.maximum(threshold, np.where(problem.directions.is_learned, TUNING.price, TUNING.given_price))
    needed = needed[features]
    kept = np.zeros(len(features), dtype=bool)
    kept[:n_used], refitted = _drop(loadings[is_old], uncertainty, owners, needed[:n_used])
    loadings[is_old] = np.maximum(refitted, 0.1 * loadings[is_old])

    # The new loadings' score and information, with every other parameter profiled out.
    cross = covariance @ precision[np.ix_(old, new)]
    information = precision[np.ix_(new, new)] - precision[np.ix_(new, old)] @ cross
    score = gradient[new] - gradient[old] @ cross
    least = 1e-6 * equations.gram.diagonal()[new] / state.dispersion + 0.01
    index, owner = np.nonzero(is_new)
    either_way = ~problem.directions.is_given[features[owner]]
    while len(new) and kept.sum() < _feature_limit(problem, scores.n):
        left = np.where(information.diagonal() > least, information.diagonal(), np.inf)
        z = np.where(either_way, np.abs(score), score) / np.sqrt(left) * ~kept[owner]
        best = int(np.round(z, 6).argmax())
        j = owner[best]
        if max(z[best], 0) ** 2 <= needed[j]:
            break
        if score[best] < 0:
            calibrations[j] = calibrations[j].reversed()
        kept[j], loadings[index[best], j] = True, min(abs(score[best]) / left[best], 0.5)
        gain = information[:, best] / left[best]
        score, information = score - gain * score[best], information - np.outer(gain, information[best])

    if np.array_equal(kept, ~is_new[0]):
        return None
    loadings = loadings[:, kept]
    loadings[loadings.max(axis=1) < _NEGLIGIBLE] = loadings.mean(axis=0) + _NEGLIGIBLE  # an index left empty
    return tuple(calibrations[j] for j in np.flatnonzero(kept)), loadings


def _candidates(task: Task, state: State, scores: Scores) -> list[Calibration]:
    """The unused features with the best scores."""
    allowed = scores.allowed(task.problem.directions)
    allowed[features_of(state.calibrations)] = -np.inf
    allowed[[not (feature.sd or 0 < feature.missing < 1) for feature in task.problem.features]] = -np.inf
    ranked = np.argsort(-np.round(allowed, 6), kind="stable")[
        : TUNING.candidates + len(state.calibrations) // 2
    ]
    return [_propose(task, scores, feature) for feature in ranked if allowed[feature] > 0]


def _threshold(wald: Floats, state: State, problem: Problem, n: float) -> float:
    """The z² that a feature needs, given the z² of those in use.

    It is where a feature becomes likelier than not. The odds come from the share of features that clearly
    matter, and the price of fitting one from their typical z². Where that verdict is mild, it is relaxed
    further, since a shrunken loading then costs less than a missed one. So a table with a few strong
    features among many stays sparse, and one in which most features matter keeps them all.
    """
    clear, strength, n_features = wald[wald > TUNING.clear], state.loadings.sum(axis=0), len(problem.features)
    count = max(len(clear), strength.sum() ** 2 / (strength @ strength))
    typical = min(n * max(1 / state.dispersion - 1, 0.01) / count, np.median(clear) if len(clear) else np.inf)
    trust = 1 - min(1.0, n_features / n)  # among more features than rows, some fit by chance
    odds = 2 * np.log(max(n_features - count, 1)) - 2 * trust * np.log(count + 1)
    even = max(odds, 0.0) + np.log1p(typical)
    cautious, relaxed = even + TUNING.price, 3 * (even - TUNING.clear)
    return float(min(cautious, relaxed))


def _drop(loadings: Floats, uncertainty: Floats, owners: Ints, needed: Floats) -> tuple[Bools, Floats]:
    """Drop the weakest feature until it has its `needed` statistic. Return those kept, and new loadings."""
    kept = np.ones(len(needed), dtype=bool)
    while kept.sum() > 1:
        wald = np.where(kept, _wald(loadings, uncertainty, owners, len(kept)), np.inf)
        weakest = int(wald.argmin())
        if wald[weakest] >= needed[weakest] * 0.9 - 0.05:  # a little less than to enter, so that none cycles
            break
        kept[weakest], gone = False, owners == weakest
        if gone.any():
            gain = uncertainty[:, gone] @ invert(uncertainty[np.ix_(gone, gone)])
            loadings, uncertainty = loadings - gain @ loadings[gone], uncertainty - gain @ uncertainty[gone]
    return kept, loadings


def _wald(loadings: Floats, uncertainty: Floats, owners: Ints, n_features: int) -> Floats:
    """For each feature, the rise in the objective if all the loadings that it owns were zero."""
    own_blocks = uncertainty * (owners[:, None] == owners) + 1e-14 * np.eye(len(owners))
    return np.bincount(owners, loadings * np.linalg.solve(own_blocks, loadings), n_features).astype(float)


def needed_loadings(task: Task, state: State) -> Bools:
    """Each feature's and each index's largest loading, and the others that stand clear of zero."""
    loadings = state.loadings
    is_main = (loadings == loadings.max(axis=0)) | (loadings == loadings.max(axis=1, keepdims=True))
    if is_main.all():
        return is_main
    is_free = is_main | (loadings > _NEGLIGIBLE * loadings.max(axis=0))
    parameters, _, precision, _ = _linearise(task, state, is_free)
    variance = np.full(loadings.shape, np.inf)
    variance[is_free] = invert(precision).diagonal()[parameters.loadings]
    return is_main | (loadings > 0.25 * loadings.max(axis=0)) | (loadings**2 > TUNING.clear * variance)


def contradicted(task: Task, state: State | None) -> Ints:
    """The features along whose given direction the residuals fall, beyond chance and by enough to matter."""
    signs = task.problem.directions.signs
    if not signs.any():
        return np.zeros(0, dtype=np.int64)
    scores = score_features(task, state)
    against = np.maximum(-signs * scores.lines, 0.0).max(axis=0) ** 2
    needed = max(TUNING.contradiction + 2 * np.log(len(signs)), TUNING.contradiction_per_row * scores.n)
    return np.flatnonzero(against > needed)
