"""From a fitted state to a formula in the user's units, and what is measured of that."""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.data.table import Chunk, Feature
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._regression import fit_isotonic, max_points
from dmmi.mmi._indices import importances, project
from dmmi.mmi._smooth.calibration import features_of
from dmmi.mmi._smooth.model import Formula
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.spline import Spline
from dmmi.mmi._smooth.state import State
from dmmi.runtime import Rows
from dmmi.terms import Term


def constant_formula(value: float, n_indices: int) -> Formula:
    knots = np.tile(np.repeat([-1.0, 1.0], 4), (n_indices, 1))
    return Formula((), np.zeros((n_indices, 0)), Spline(knots, np.zeros((4,) * n_indices), centre=value))


def spline_formula(task: Task, state: State) -> Formula:
    """The same function as `state`, in y's units and with the indices on their reported scale."""
    state = state.take(np.argsort(features_of(state.calibrations)))
    raw, target, rows = state.formula, task.problem.target, task.training
    n, total, squares = task.rows.sum(_moments, raw)
    mean = total / n
    sd = np.sqrt(np.maximum(squares / n - mean**2, 1e-12))
    calibrations = tuple(
        _standardised(term, task.problem.features[feature], mean[j], sd[j])
        for j, (term, feature) in enumerate(zip(raw.calibrations, raw.features, strict=True))
    )
    loadings = state.loadings * sd
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    knots = (state.link.knots - (state.loadings @ mean)[:, None]) / norms

    _, gradient = state.link.with_gradient(raw.indices(rows.X))
    strongest = np.argsort(-np.round(np.average(gradient**2, axis=0, weights=rows.weight), 7), kind="stable")
    coefficients = np.ascontiguousarray(state.link.coefficients.transpose(strongest))
    # Where several features are extreme at once no row guides the link, so it stops at y's own extremes.
    bounds = (target.low, target.high) if task.fold is None else (float(rows.y.min()), float(rows.y.max()))
    link = Spline(knots[strongest], coefficients, target.mean, target.sd, bounds)
    return Formula(calibrations, (loadings / norms)[strongest], link)


def _moments(chunk: Chunk, formula: Formula) -> tuple[float, Floats, Floats]:
    calibrated = formula.calibrated(chunk.X)
    return chunk.weight.sum(), chunk.weight @ calibrated, chunk.weight @ calibrated**2


def _standardised(term: Term, feature: Feature, mean: float, sd: float) -> Term:
    (axis,), values = term.axes, (term.values - mean) / sd
    values[axis.unseen] = 0.0
    if not feature.missing:  # where training had no missing value, one counts as the feature's average
        values[axis.missing] = Term(term.axes, values).at(np.array([[feature.mean]]))[0]
    return Term(term.axes, values)


def with_isotonic_link(formula: Formula, rows: Chunk, lipschitz: float | None, seed: int) -> Formula:
    """The same indices under the link of isotonic regression, on a seeded sample if the rows are many.

    `rows` holds the used columns only.
    """
    limit = max_points(len(formula.loadings), lipschitz is not None)
    if len(rows.y) > limit:
        rows = rows.take(np.sort(np.random.default_rng(seed).choice(len(rows.y), limit, replace=False)))
    calibrated = np.column_stack([term.at(rows.X[:, [j]]) for j, term in enumerate(formula.calibrations)])
    points = project(calibrated, formula.loadings.T)
    values = fit_isotonic(points, rows.y, rows.weight, None, lipschitz)
    return replace(formula, link=Interpolant.through(points, values, lipschitz))


def feature_importances(formula: Formula, sample: Chunk, unit: float) -> Floats:
    shares, calibrated = np.zeros(sample.X.shape[1]), formula.calibrated(sample.X)
    shares[formula.features] = importances(formula.link, calibrated, formula.loadings.T, sample.weight, unit)
    return shares


def index_range(formula: Formula, rows: Rows[Chunk]) -> Floats:
    lows, highs = zip(*rows.map(_extremes, formula), strict=True)
    return np.column_stack([np.min(lows, axis=0), np.max(highs, axis=0)])


def _extremes(chunk: Chunk, formula: Formula) -> tuple[Floats, Floats]:
    indices = formula.indices(chunk.X)
    return indices.min(axis=0), indices.max(axis=0)
