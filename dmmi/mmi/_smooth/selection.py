"""Which features enter and leave, by score and Wald tests on the linearised model."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaincc, ndtri_exp

from dmmi._types import Bools, Floats, Ints
from dmmi.data.table import Chunk
from dmmi.mmi._screening import Screening, screen_features
from dmmi.mmi._smooth.calibration import Shapes
from dmmi.mmi._smooth.equations import normal_equations, training_tiles
from dmmi.mmi._smooth.prior import Prior, invert
from dmmi.mmi._smooth.problem import LEARNED, Problem, Task
from dmmi.mmi._smooth.state import State

_CANDIDATES = 14
_BINS = 10
_TILE_CELLS = 1 << 18
_NEGLIGIBLE = 2e-3
_CLEAR = 6.0
_MILD = 6.0
_CAUTION = 2.0
_FLOOR = 0.1
_FLOOR_LEARNED = 2.0


@dataclass(frozen=True)
class Scores:
    """What each feature alone could explain of a model's residuals. Statistics are on the scale of z."""

    lines: Floats
    """(indices, features): of the feature on its base scale, with its sign."""
    bends: Floats
    """Of its missing values and, in direction 0, of any shape."""
    bins: Floats
    """(features, bins + 1): that shape along the base scale, and last at a missing value."""
    n: float
    variance: float

    def allowed(self, directions: Ints) -> Floats:
        """Each feature's best statistic in a direction that it may take."""
        is_given = np.abs(directions) == 1
        return np.maximum(
            np.where(is_given, directions * self.lines, np.abs(self.lines)).max(axis=0), self.bends
        )


def score_features(task: Task, state: State | None) -> Scores:
    """Scores against the residuals of `state`, or of the mean."""
    problem = task.problem
    totals, lines, binned = (
        problem.weight_unit * s for s in task.rows.sum(_score_sums, problem, task.fold, state)
    )
    (n, residual, rss), (mass, pull) = totals[:, 0, 0], (totals[0, :, 1:], totals[1, :, 1:])
    variance = max(rss / n - (residual / n) ** 2, 1e-12) if state is None else state.noise
    with_residual, first, second = lines
    spread = second - first**2 / np.maximum(mass, 1e-300)
    z = (with_residual - first * pull / np.maximum(mass, 1e-300)) / np.sqrt(
        variance * np.where(spread > 1e-9 * second, spread, np.inf)
    )
    count, total = binned
    total = total - count * total.sum(axis=1, keepdims=True) / np.maximum(
        count.sum(axis=1, keepdims=True), 1e-300
    )
    means = total / np.maximum(count, 1e-300)
    chi2, freedom = (means * total).sum(axis=1) / variance, np.maximum((count > 0).sum(axis=1) - 1, 1)
    tail = gammaincc(freedom / 2, chi2 / 2)
    bends = np.where(tail > 1e-200, -ndtri_exp(np.log(np.maximum(tail, 1e-200) / 2)), np.sqrt(chi2))
    return Scores(z, bends, means, n, variance)


def _bin(scores: Floats) -> Ints:
    return np.clip((scores + 2) * _BINS / 4 + 1e-6, 0, _BINS - 1).astype(np.int64)


def _score_sums(
    chunk: Chunk, problem: Problem, fold: int | None, state: State | None
) -> tuple[Floats, Floats, Floats]:
    d, k = len(problem.features), 1 if state is None else len(state.loadings)
    is_free = np.array([problem.bends(j) for j in range(d)]) & (problem.directions == 0)
    odd = np.flatnonzero(is_free | [feature.missing > 0 for feature in problem.features])
    totals, lines, binned = np.zeros((3, k, 2)), np.zeros((3, k, d)), np.zeros((2, d * (_BINS + 1)))
    for X, y, weight in training_tiles(chunk, problem.target, fold, np.arange(d), max(16, _TILE_CELLS // d)):
        fitted, gradient = np.zeros(len(y)), np.ones((len(y), 1))
        if state is not None:
            fitted, gradient, _, _ = state.link.expand(state.indices(X), with_basis=False)
        residual, scores = y - fitted, problem.scores(X)
        pull, mass = gradient.T * (weight * residual), gradient.T**2 * weight
        totals[:, 0, 0] += weight.sum(), weight @ residual, weight @ residual**2
        totals[:2, :, 1] += mass.sum(axis=1), pull.sum(axis=1)
        lines += pull @ scores, mass @ scores, mass @ scores**2
        cells = np.where(np.isnan(X[:, odd]), _BINS, _bin(scores[:, odd]) * is_free[odd]) + odd * (_BINS + 1)
        for sums, row in zip(binned, (weight * gradient.sum(axis=1) ** 2, pull.sum(axis=0)), strict=True):
            sums += np.bincount(cells.ravel(), row.repeat(len(odd)), len(sums))
    return totals, lines, binned.reshape(2, d, -1)


def _propose(task: Task, scores: Scores, column: int) -> Shapes:
    """The calibration with which a feature would enter."""
    problem, lines = task.problem, scores.lines[:, column]
    direction = problem.directions[column]
    sign = direction if abs(direction) == 1 else 1 if lines[np.abs(lines).argmax()] >= 0 else -1
    shape = problem.shape(task.sample, column, sign)
    if scores.bends[column] <= max((sign * lines).max(), 2.0):
        return shape
    bins = scores.bins[column] / np.abs(scores.bins[column]).max()
    is_free = direction == 0 and problem.bends(column)
    values = np.r_[bins[_bin(shape.base[0, :-1]) * is_free], bins[-1]] + 0.02 * shape.values
    return replace(shape, values=values).standardised()


def feature_limit(problem: Problem, n: float) -> int:
    return min(problem.max_features, max(2, int(n / 3)))


def screened(task: Task, n: float) -> Screening:
    """The features of a linear fit on the base scales."""
    problem = task.problem
    return screen_features(
        task.rows,
        problem.scores,
        problem.target,
        signs=np.where(problem.directions == LEARNED, 0, problem.directions),
        fold=task.fold,
        threshold=(2 * np.log(len(problem.features)) + 2) / problem.weight_unit,
        max_features=feature_limit(problem, n),
    )


def first_features(task: Task) -> tuple[Shapes, Floats] | None:
    """Calibrations and one index to start from, or None if no feature does better than chance."""
    problem, scores = task.problem, score_features(task, None)
    allowed = np.maximum(scores.allowed(problem.directions), 0.0)
    best, n = int(np.round(allowed, 6).argmax()), scores.n
    explained = min(allowed[best] ** 2 / n, 1 - 1e-12)
    # Under uneven weights, a fold or a sample may count for less than one row.
    if n <= 2 or -(n - 2) * np.log1p(-explained) <= 2 * np.log(len(allowed)) + np.log(n):
        return None
    found = screened(task, n)
    if scores.bends[best] >= allowed[best] or not len(found.features):
        return _propose(task, scores, best), np.ones((1, 1))
    shapes = [
        problem.shape(task.sample, j, int(np.sign(c)))
        for j, c in zip(found.features, found.coef, strict=True)
    ]
    sd = np.array([_base_sd(shape) for shape in shapes])
    return Shapes.join(*shapes), (np.abs(found.coef) * sd)[None]


def _base_sd(shape: Shapes) -> float:
    size = shape.sizes[0]
    return float(np.ptp(shape.base[0, :size]) / np.ptp(shape.values[0, :size]))


def _threshold(wald: Floats, strength: Floats, n_features: int, n: float, noise: float) -> float:
    """The z² that a feature needs, given the z² and the loadings of those in use.

    It is where a feature becomes likelier than not. The odds come from the share of features that clearly
    matter, and the price of fitting one from their typical z². Where that verdict is mild, it is relaxed
    further, since a shrunken loading then costs less than a missed one. So a table with a few strong
    features among many stays sparse, and one in which most features matter keeps them all.
    """
    clear = wald[wald > _CLEAR]
    count = max(len(clear), strength.sum() ** 2 / (strength @ strength))
    typical = min(n * max(1 / noise - 1, 0.01) / count, np.median(clear) if len(clear) else np.inf)
    trust = 1 - min(1.0, n_features / n)  # among more features than rows, some fit by chance
    odds = 2 * np.log(max(n_features - count, 1)) - 2 * trust * np.log(count + 1)
    even = max(odds, 0.0) + np.log1p(typical)
    return float(min(even + _CAUTION, 3 * (even - _MILD)))


def reselect(task: Task, state: State) -> tuple[Shapes, Floats] | None:
    """Calibrations and loadings after dropping and adding features, or None if nothing would change."""
    problem, n_used = task.problem, state.loadings.shape[1]
    d, scores = len(problem.features), score_features(task, state)
    allowed = scores.allowed(problem.directions)
    allowed[state.shapes.columns] = -np.inf
    allowed[[not (feature.sd or 0 < feature.missing < 1) for feature in problem.features]] = -np.inf
    ranked = np.argsort(-np.round(allowed, 6), kind="stable")[: _CANDIDATES + n_used // 2]
    shapes = state.shapes.join(*(_propose(task, scores, j) for j in ranked if allowed[j] > 0))
    loadings = np.pad(state.loadings, ((0, 0), (0, len(shapes.columns) - n_used)))
    is_new = np.broadcast_to(np.arange(loadings.shape[1]) >= n_used, loadings.shape)
    is_free = (loadings > _NEGLIGIBLE * loadings.max(axis=0)) | is_new

    # The ridge is left out: it would pull a useless feature's loading away from zero.
    wide = replace(state, shapes=shapes, loadings=loadings, ridge=1e-3)
    prior = Prior(wide, is_free, free_shapes=True)
    equations = normal_equations(task, wide, prior.layout)
    penalty = prior.penalty(wide)
    precision = prior.precision(wide, equations, penalty)
    gradient = equations.moment / state.noise - penalty @ prior.pack(wide)
    new = prior.layout.loadings[is_new]
    old = np.setdiff1d(np.arange(prior.layout.size), new)
    covariance = invert(precision[np.ix_(old, old)])

    was_free = is_free & ~is_new
    places = np.searchsorted(old, prior.layout.loadings[was_free])
    owners, fitted = np.nonzero(was_free)[1], loadings[was_free]
    uncertainty = covariance[np.ix_(places, places)]
    wald = _wald(fitted, uncertainty, owners, n_used)
    threshold = _threshold(wald, state.loadings.sum(axis=0), d, scores.n, state.noise)
    floors = np.where(problem.directions[shapes.columns] == LEARNED, _FLOOR_LEARNED, _FLOOR)

    kept = np.ones(loadings.shape[1], dtype=bool) & ~is_new[0]
    while kept.sum() > 1:
        wald = np.where(kept[:n_used], _wald(fitted, uncertainty, owners, n_used), np.inf)
        weakest = int(wald.argmin())
        if wald[weakest] >= max(threshold, floors[weakest]) * 0.9 - 0.05:
            break
        kept[weakest], gone = False, owners == weakest
        if gone.any():
            gain = uncertainty[:, gone] @ invert(uncertainty[np.ix_(gone, gone)])
            fitted, uncertainty = fitted - gain @ fitted[gone], uncertainty - gain @ uncertainty[gone]
    loadings[was_free] = np.maximum(fitted, 0.1 * loadings[was_free])

    cross = covariance @ precision[np.ix_(old, new)]
    information = precision[np.ix_(new, new)] - precision[np.ix_(new, old)] @ cross
    score = gradient[new] - gradient[old] @ cross
    least = 1e-6 * equations.gram.diagonal()[new] / state.noise + 0.01
    index, feature = np.nonzero(is_new)
    either_way = (np.abs(problem.directions[shapes.columns]) != 1)[feature]
    values, signs = shapes.values.copy(), shapes.signs.copy()
    while len(new) and kept.sum() < feature_limit(problem, scores.n):
        left = np.where(information.diagonal() > least, information.diagonal(), np.inf)
        z = np.where(either_way, np.abs(score), score) / np.sqrt(left) * ~kept[feature]
        best = int(np.round(z, 6).argmax())
        j = feature[best]
        if max(z[best], 0) ** 2 <= max(threshold, floors[j]):
            break
        if score[best] < 0:
            values[j], signs[j] = -values[j], -signs[j]
        kept[j] = True
        loadings[index[best], j] = min(abs(score[best]) / left[best], 0.5)
        gain = information[:, best] / left[best]
        score, information = score - gain * score[best], information - np.outer(gain, information[best])

    if np.array_equal(kept, ~is_new[0]):
        return None
    loadings = loadings[:, kept]
    loadings[loadings.max(axis=1) < _NEGLIGIBLE] = loadings.mean(axis=0) + _NEGLIGIBLE
    return replace(shapes, values=values, signs=signs).take(np.flatnonzero(kept)), loadings


def _wald(fitted: Floats, uncertainty: Floats, owners: Ints, n_features: int) -> Floats:
    """For each feature, the rise in the objective if all its loadings were zero."""
    wald = np.zeros(n_features)
    for j in np.unique(owners):
        own = np.flatnonzero(owners == j)
        block = uncertainty[own[:, None], own] + 1e-14 * np.eye(len(own))
        wald[j] = fitted[own] @ np.linalg.solve(block, fitted[own])
    return wald


def needed_loadings(task: Task, state: State) -> Bools:
    """Each feature's and each index's largest loading, and the others that stand clear of zero."""
    loadings = state.loadings
    is_main = (loadings == loadings.max(axis=0)) | (loadings == loadings.max(axis=1, keepdims=True))
    if is_main.all():
        return is_main
    is_free = is_main | (loadings > _NEGLIGIBLE * loadings.max(axis=0))
    prior = Prior(state, is_free, free_shapes=True)
    equations = normal_equations(task, state, prior.layout)
    variance = invert(prior.precision(state, equations, prior.penalty(state))).diagonal()[
        prior.layout.loadings
    ]
    is_large = loadings > 0.25 * loadings.max(axis=0)
    return is_main | is_large | (is_free & (loadings**2 > 6 * variance))


def contradicted(task: Task, state: State | None) -> Ints:
    """The features along whose given direction the residuals fall, beyond chance and by enough to matter."""
    directions = task.problem.directions
    is_given = np.abs(directions) == 1
    if not is_given.any():
        return np.zeros(0, dtype=np.int64)
    scores = score_features(task, state)
    against = np.maximum(-directions * scores.lines, 0.0).max(axis=0) ** 2
    return np.flatnonzero(is_given & (against > max(16 + 2 * np.log(len(directions)), 0.02 * scores.n)))
