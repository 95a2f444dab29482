"""Which features enter and leave, by score and Wald tests on the linearised model."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk
from dmmi.mmi._screening import Screening, screen_features
from dmmi.mmi._smooth.calibration import Calibration, features_of
from dmmi.mmi._smooth.equations import Design, Equations
from dmmi.mmi._smooth.parameters import Parameters
from dmmi.mmi._smooth.prior import Prior, invert
from dmmi.mmi._smooth.problem import Problem, Task
from dmmi.mmi._smooth.residuals import Scores, score_features
from dmmi.mmi._smooth.response import Response
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING

Selection = tuple[tuple[Calibration, ...], Floats]
"""Calibrations, and their loadings."""

_NEGLIGIBLE = 2e-3  # of a feature's largest loading


def feature_limit(problem: Problem, n: float) -> int:
    return min(problem.max_features, max(2, int(n / TUNING.rows_per_feature)))


def stands_out(z: float, n: float, n_tried: int) -> bool:
    """Whether the best of some scores against the constant model is beyond chance, by Schwarz's criterion."""
    if n <= 2:  # under uneven weights, a fold or a sample may count for less than one row
        return False
    explained = min(max(z, 0.0) ** 2 / n, 1 - 1e-12)
    return bool(-(n - 2) * np.log1p(-explained) > 2 * np.log(n_tried) + np.log(n))


def screened(task: Task, n: float) -> Screening:
    """The features of a linear fit, on the base scales, to the constant model's residuals."""
    problem = task.problem
    response = task.problem.response
    rows = task.rows
    units = response.units
    if not response.loss.is_quadratic or task.sample.offset is not None:
        rows = task.changed(partial(_residuals_as_y, response)).rows
        units = replace(units, mean=0.0, sd=1.0)
    return screen_features(
        rows,
        problem.base_values,
        units,
        signs=problem.directions.signs,
        threshold=2 * np.log(len(problem.features)) + TUNING.price,
        max_features=feature_limit(problem, n),
    )


def _residuals_as_y(response: Response, chunk: Chunk) -> Chunk:
    y, offset = response.outcomes(chunk)
    return replace(chunk, y=-response.loss.derivatives(y, np.zeros(len(y)) + offset)[0])


def first_features(task: Task) -> Selection | None:
    """One index to start from, or None if no feature by itself does better than chance."""
    scores = score_features(task, None)
    allowed = scores.allowed(task.problem.directions)
    best = int(np.round(allowed, 6).argmax())
    if not stands_out(allowed[best], scores.n, len(allowed)):
        return None
    found = screened(task, scores.n)
    if scores.bends[best] >= allowed[best] or not len(found.features):
        return (_propose(task, scores, best).calibration,), np.ones((1, 1))
    return lines(task, found.features, found.coef)


def lines(task: Task, features: Ints, slopes: Floats | Ints) -> Selection:
    """The index that has these slopes on the features' base scales."""
    calibrations, loadings = [], []
    for feature, slope in zip(features, slopes, strict=True):
        line = task.problem.calibration(task.sample, feature, np.sign(slope))
        calibrations.append(line)
        loadings.append(
            abs(slope) * np.ptp(line.basis.base[: line.basis.n_knots]) / np.ptp(line.term.on_knots)
        )
    return tuple(calibrations), np.array([loadings])


class _Proposal(NamedTuple):
    calibration: Calibration
    optimism: float
    """What its z² owes to a shape that was taken from the same residuals."""


def _propose(task: Task, scores: Scores, feature: int) -> _Proposal:
    """The calibration with which a feature would enter: its base, or the shape of its binned residuals."""
    problem = task.problem
    z = scores.lines[:, feature]
    sign = problem.directions.signs[feature] or (1 if z[np.abs(z).argmax()] >= 0 else -1)
    line = problem.calibration(task.sample, feature, sign)
    if np.isfinite(problem.spread[feature]) and scores.bends[feature] <= max((sign * z).max(), 2.0):
        return _Proposal(line, 0.0)
    axis = line.basis.axis
    effects = np.zeros(line.basis.axis.size)
    effects[: axis.missing] = scores.effects[
        scores.bins.of(feature, axis.knots, line.basis.base[: axis.missing])
    ]
    effects[axis.missing] = scores.effects[scores.bins.missing[feature]]
    values = effects / (np.abs(effects).max() or 1.0) + 0.02 * line.values
    return _Proposal(line.standardised(values), scores.optimism[feature])


def _linearise(task: Task, state: State, is_free: Bools) -> tuple[Parameters, Equations, Floats, Floats]:
    """The parameters, the normal equations, and the objective's Hessian and downhill gradient."""
    parameters = Parameters(state, is_free, free_calibrations=True)
    prior = Prior(state, parameters)
    equations = Design(task, state.calibrations).equations(state, parameters)
    penalty = prior.penalty(state)
    gradient = equations.moment / state.dispersion - penalty @ parameters.pack(state)
    return parameters, equations, prior.precision(state, equations, penalty), gradient


def reselect(task: Task, state: State) -> Selection | None:
    """After dropping the features that are not needed and adding those that are. None if nothing changes."""
    problem = task.problem
    scores = score_features(task, state)
    n_used = len(state.calibrations)
    proposals = _candidates(task, state, scores)
    calibrations = [*state.calibrations, *(proposal.calibration for proposal in proposals)]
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
    owners = np.nonzero(is_old)[1]
    uncertainty = covariance[np.ix_(among_old, among_old)]
    wald = _wald(loadings[is_old], uncertainty, owners, n_used)
    link = parameters.link
    threshold = _threshold(wald, _explained(state, equations.gram[link, link]), state, problem, scores.n)
    needed = np.maximum(threshold, np.where(problem.directions.is_given, TUNING.given_price, TUNING.price))
    needed = needed[features]
    kept = np.zeros(len(features), dtype=bool)
    kept[:n_used], refitted = drop_weakest(loadings[is_old], uncertainty, owners, needed[:n_used])
    loadings[is_old] = np.maximum(refitted, 0.1 * loadings[is_old])

    # The new loadings' score and information, with every other parameter profiled out.
    cross = covariance @ precision[np.ix_(old, new)]
    information = precision[np.ix_(new, new)] - precision[np.ix_(new, old)] @ cross
    score = gradient[new] - gradient[old] @ cross
    least = 1e-6 * equations.gram.diagonal()[new] / state.dispersion + 0.01
    index, owner = np.nonzero(is_new)
    optimism = np.array([0.0] * n_used + [proposal.optimism for proposal in proposals])
    either_way = ~problem.directions.is_given[features[owner]]
    while len(new) and kept.sum() < feature_limit(problem, scores.n):
        left = np.where(information.diagonal() > least, information.diagonal(), np.inf)
        z = np.where(either_way, np.abs(score), score) / np.sqrt(left) * ~kept[owner]
        statistics = np.maximum(z, 0.0) ** 2 - optimism[owner]
        best = int(np.round(statistics - needed[owner], 5).argmax())
        j = owner[best]
        if statistics[best] <= needed[j]:
            break
        if score[best] < 0:
            calibrations[j] = calibrations[j].reversed()
        kept[j] = True
        loadings[index[best], j] = min(abs(score[best]) / left[best], 0.5)
        gain = information[:, best] / left[best]
        score, information = score - gain * score[best], information - np.outer(gain, information[best])

    if np.array_equal(kept, ~is_new[0]):
        return None
    loadings = loadings[:, kept]
    loadings[loadings.max(axis=1) < _NEGLIGIBLE] = loadings.mean(axis=0) + _NEGLIGIBLE  # an index left empty
    return tuple(calibrations[j] for j in np.flatnonzero(kept)), loadings


def _candidates(task: Task, state: State, scores: Scores) -> list[_Proposal]:
    """The unused features with the best scores."""
    allowed = scores.allowed(task.problem.directions)
    allowed[features_of(state.calibrations)] = -np.inf
    allowed[[not (feature.sd or 0 < feature.missing < 1) for feature in task.problem.features]] = -np.inf
    ranked = np.argsort(-np.round(allowed, 6), kind="stable")[
        : TUNING.candidates + len(state.calibrations) // 2
    ]
    return [_propose(task, scores, feature) for feature in ranked if allowed[feature] > 0]


def _explained(state: State, link_gram: Floats) -> float:
    """About how much the objective would rise if the link were constant."""
    coefficients = state.link.coefficients.ravel()
    mass = link_gram.sum(axis=0)
    centred = coefficients - mass @ coefficients / mass.sum()
    return float(centred @ link_gram @ centred / state.dispersion)


def _threshold(wald: Floats, explained: float, state: State, problem: Problem, n: float) -> float:
    """The z² that a feature needs, given the z² of those in use.

    It is where a feature becomes likelier than not. The odds come from the share of features that clearly
    matter, and the price of fitting one from their typical z². Where that verdict is mild, it is relaxed
    further, since a shrunken loading then costs less than a missed one. So a table with a few strong
    features among many stays sparse, and one in which most features matter keeps them all.
    """
    clear = wald[wald > TUNING.clear]
    strength = state.loadings.sum(axis=0)
    n_features = len(problem.features)
    count = max(len(clear), strength.sum() ** 2 / (strength @ strength))
    typical = min(explained / count, np.median(clear) if len(clear) else np.inf)
    trust = 1 - min(1.0, n_features / n)  # among more features than rows, some fit by chance
    odds = 2 * np.log(max(n_features - count, 1)) - 2 * trust * np.log(count + 1)
    even = max(odds, 0.0) + np.log1p(typical)
    cautious, relaxed = even + TUNING.price, 3 * (even - TUNING.clear)
    return float(min(cautious, relaxed))


def drop_weakest(loadings: Floats, uncertainty: Floats, owners: Ints, needed: Floats) -> tuple[Bools, Floats]:
    """Drop the weakest feature until it has its `needed` statistic. Return those kept, and new loadings."""
    kept = np.ones(len(needed), dtype=bool)
    while kept.sum() > 1:
        wald = np.where(kept, _wald(loadings, uncertainty, owners, len(kept)), np.inf)
        weakest = int(wald.argmin())
        if wald[weakest] >= needed[weakest] * 0.9 - 0.05:  # a little less than to enter, so that none cycles
            break
        kept[weakest] = False
        gone = owners == weakest
        if gone.any():
            gain = uncertainty[:, gone] @ invert(uncertainty[np.ix_(gone, gone)])
            loadings, uncertainty = loadings - gain @ loadings[gone], uncertainty - gain @ uncertainty[gone]
    return kept, loadings


def _wald(loadings: Floats, uncertainty: Floats, owners: Ints, n_features: int) -> Floats:
    """For each feature, the rise in the objective if all the loadings that it owns were zero."""
    blocks = uncertainty * (owners[:, None] == owners) + 1e-14 * np.eye(len(owners))
    return np.bincount(owners, loadings * np.linalg.solve(blocks, loadings), n_features).astype(float)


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
