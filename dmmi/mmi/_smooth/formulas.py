"""From a fitted state to a formula in the user's units, and what is measured of that."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._regression import fit_isotonic, max_points
from dmmi.losses import Loss, Spline, weighted_quantiles
from dmmi.mmi._indices import importances
from dmmi.mmi._smooth.calibration import Calibration, features_of
from dmmi.mmi._smooth.describe import Settings
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.response import Response
from dmmi.mmi._smooth.state import State
from dmmi.mmi._smooth.tuning import TUNING
from dmmi.runtime import Rows
from dmmi.terms import Axis, Term

_NEWTON_STEPS = 4
_LARGEST_LOG_ODDS = 30.0  # beyond 36, a probability rounds to 1


def formula_of(task: Task, state: State | None, n_indices: int, settings: Settings) -> Formula:
    """The model that a state stands for, with the link that the settings ask for."""
    if state is None:
        return constant_formula(_best_constant(task), n_indices)
    formula = _spline_formula(task, state, settings.extrapolate)
    return (
        _with_isotonic_link(task, formula, state.loss, settings.lipschitz) if settings.isotonic else formula
    )


def constant_formula(value: float, n_indices: int) -> Formula:
    knots = np.tile(np.repeat([-1.0, 1.0], 4), (n_indices, 1))
    return Formula((), np.zeros((n_indices, 0)), Spline(knots, np.zeros((4,) * n_indices), centre=value))


def _best_constant(task: Task) -> float:
    """Newton's method, from the constant that suits the sample."""
    response = task.problem.response
    value = 0.0
    for _ in range(1 if response.loss.is_quadratic else _NEWTON_STEPS):
        total, weight = task.rows.sum(_working_total, response, value)
        value = total / weight
    value = float(np.clip(value, *(response.loss.bounds or (-np.inf, np.inf))))
    return float(response.units.unstandardise(np.array(value)))


def _working_total(chunk: Chunk, response: Response, value: float) -> tuple[float, float]:
    rows = response.working(chunk, response.loss, np.full(len(chunk.y), value))
    return float(rows.weight @ rows.y), float(rows.weight.sum())


def _spline_formula(task: Task, state: State, extrapolate: bool) -> Formula:
    """The same function as `state`, in y's units and with the indices on their reported scale."""
    state = state.take(np.argsort(features_of(state.calibrations)))
    raw = state.formula
    units = task.problem.response.units
    rows = task.training
    n, total, squares = task.rows.sum(_moments, raw)
    mean = total / n
    sd = np.sqrt(np.maximum(squares / n - mean**2, 1e-12))
    calibrations = tuple(
        _term(calibration, task.problem.features[calibration.feature], mean[j], sd[j], extrapolate)
        for j, calibration in enumerate(state.calibrations)
    )
    loadings = state.loadings * sd
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    knots = (state.link.knots - (state.loadings @ mean)[:, None]) / norms

    indices = raw.indices(rows.X)
    fitted, gradient = state.link.with_gradient(indices)
    strongest = np.argsort(-np.round(np.average(gradient**2, axis=0, weights=rows.weight), 7), kind="stable")
    coefficients = np.ascontiguousarray(state.link.coefficients.transpose(strongest))
    link = Spline(knots[strongest], coefficients, units.mean, units.scale)
    if extrapolate:
        slopes = units.scale * norms * _outer_slopes(indices, gradient, rows.weight)
        link = replace(link, edge_slopes=slopes[strongest])
    else:
        link = replace(link, bounds=_bounds(task, units.unstandardise(fitted)))
    if state.loss.link == "logit":
        low, high = np.clip(link.bounds or (-np.inf, np.inf), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS).tolist()
        link = replace(link, bounds=(low, high))
    return Formula(calibrations, (loadings / norms)[strongest], link)


def _moments(chunk: Chunk, formula: Formula) -> tuple[float, Floats, Floats]:
    calibrated = formula.calibrated(chunk.X)
    return chunk.weight.sum(), chunk.weight @ calibrated, chunk.weight @ calibrated**2


def _term(calibration: Calibration, feature: Feature, mean: float, sd: float, extrapolate: bool) -> Term:
    axis = calibration.basis.axis
    values = (calibration.values - mean) / sd
    values[axis.unseen] = 0.0
    if not feature.missing:  # where training had no missing value, one counts as the feature's average
        at_mean = Term((axis,), values).at(np.array([[feature.mean]]))[0]
        values[axis.missing] = 0.0 if axis.discrete else at_mean
    term = Term((axis,), values)
    if feature.kind == "ordered":  # on a discrete axis, so that an unseen level is not read as the lowest
        codes = np.arange(float(len(feature.levels)))
        values = np.r_[term.at(codes[:, None]), values[axis.missing], 0.0]
        return Term((Axis(axis.feature, codes, discrete=True),), values)
    if not extrapolate or feature.has_levels or not feature.sd:
        return term
    # Chords over the outer rows, since the last two knots may lie too close to give a steady slope.
    shares = np.array([TUNING.edge_share, 1 - TUNING.edge_share])
    last = axis.missing - 1
    x = axis.knots
    y = term.on_knots
    low, high = weighted_quantiles(np.arange(last + 1.0), calibration.basis.mass[: last + 1], shares).astype(
        int
    )
    low, high = max(low, 1), min(high, last - 1)
    slopes = (y[low] - y[0]) / (x[low] - x[0]), (y[last] - y[high]) / (x[last] - x[high])
    return replace(term, edge_slopes=(float(slopes[0]), float(slopes[1])))


def _outer_slopes(indices: Floats, gradient: Floats, weight: Floats) -> Floats:
    """(indices, 2): the link's mean slope along each index, over its lowest rows and over its highest."""
    slopes = []
    for z, slope in zip(indices.T, gradient.T, strict=True):
        low, high = weighted_quantiles(z, weight, np.array([TUNING.edge_share, 1 - TUNING.edge_share]))
        slopes.append([np.average(slope, weights=weight * is_outer) for is_outer in (z <= low, z >= high)])
    return np.maximum(slopes, 0.0)


def _bounds(task: Task, fitted: Floats) -> tuple[float, float]:
    """Where several features are extreme at once no row guides the link, so it stops at what was seen."""
    response = task.problem.response
    rows = task.training
    if response.loss.link != "identity" or rows.offset is not None:
        margin = TUNING.link_margin * np.ptp(fitted)
        return float(fitted.min() - margin), float(fitted.max() + margin)
    if task.fold is None:
        return response.units.low, response.units.high
    return float(rows.y.min()), float(rows.y.max())


def _with_isotonic_link(task: Task, formula: Formula, loss: Loss, lipschitz: float | None) -> Formula:
    """The same indices under isotonic regression of the spline's working response, on a bounded sample.

    Under squared error that is y itself. Under log loss it keeps the probabilities off 0 and 1.
    """
    problem = task.problem
    limit = max_points(len(formula.loadings), lipschitz is not None)
    n_rows = len(task.training.y) if task.whole is None else task.rows.sum(_count)
    ranks = np.random.default_rng(problem.seed).choice(n_rows, min(limit, n_rows), replace=False)
    rows = task.rows.reduce(_working_indices, Chunk.join, np.sort(ranks), formula, problem.response, loss)
    values = fit_isotonic(rows.X, problem.response.units.unstandardise(rows.y), rows.weight, None, lipschitz)
    if loss.bounds:  # a quantile that lies in a mass is fitted past the end of y's range
        values = values.clip(problem.response.units.low, problem.response.units.high)
    return replace(formula, link=Interpolant.through(rows.X, values, lipschitz))


def _count(chunk: Chunk) -> int:
    return len(chunk.y)


def _working_indices(chunk: Chunk, ranks: Ints, formula: Formula, response: Response, loss: Loss) -> Chunk:
    """The chunk's share of the sample, with the indices as X and the working response as y."""
    start, stop = np.searchsorted(ranks, [chunk.first, chunk.first + len(chunk.y)])
    rows = chunk.take(ranks[start:stop] - chunk.first)
    indices = np.ascontiguousarray(formula.indices(rows.X))
    return replace(response.working(rows, loss, response.units.standardise(formula.link(indices))), X=indices)


def feature_importances(formula: Formula, sample: Chunk, unit: float) -> Floats:
    shares = np.zeros(sample.X.shape[1])
    calibrated = formula.calibrated(sample.X)
    shares[formula.features] = importances(formula.link, calibrated, formula.loadings.T, sample.weight, unit)
    return shares


def index_range(formula: Formula, rows: Rows[Chunk]) -> Floats:
    lows, highs = zip(*rows.map(_extremes, formula), strict=True)
    return np.column_stack([np.min(lows, axis=0), np.max(highs, axis=0)])


def _extremes(chunk: Chunk, formula: Formula) -> tuple[Floats, Floats]:
    indices = formula.indices(chunk.X)
    return indices.min(axis=0), indices.max(axis=0)
