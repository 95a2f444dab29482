"""The fitted model, in the user's units."""

from dataclasses import replace

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.data.table import Chunk, Feature
from dmmi.isotonic._interpolation import Interpolant
from dmmi.isotonic._regression import fit_isotonic, max_points
from dmmi.mmi._indices import importances, project
from dmmi.mmi._smooth.calibration import Calibrations
from dmmi.mmi._smooth.problem import Task
from dmmi.mmi._smooth.spline import Spline
from dmmi.mmi._smooth.state import State
from dmmi.runtime import Rows

_BATCH = 65_536


@record("mmi.smooth.formula")
class Formula:
    """`curve(calibrations(X) @ loadings.T)`.

    Calibrated features have mean 0 and variance 1 over the training rows, and each index's loadings norm 1.
    """

    calibrations: Calibrations
    loadings: Floats
    """(indices, used features)."""
    curve: Spline | Interpolant

    def indices(self, X: Floats) -> Floats:
        return project(self.calibrations(X), self.loadings.T)

    def predict(self, X: Floats) -> Floats:
        prediction = np.empty(len(X))
        for first in range(0, len(X), _BATCH):
            prediction[first : first + _BATCH] = self.curve(self.indices(X[first : first + _BATCH]))
        return prediction


@record("mmi.smooth.model")
class SmoothModel:
    """A formula and what is reported about it. Arrays by feature cover the unused ones too."""

    formula: Formula
    directions: Ints
    feature_importances: Floats
    index_range: Floats
    contradicted: Ints
    """The features whose given direction the data clearly oppose."""
    cv_results: dict[str, np.ndarray]
    n_iter: int
    converged: bool
    is_full: bool
    """Whether the default limit on the number of features was reached."""

    @property
    def coef(self) -> Floats:
        coef = np.zeros((len(self.formula.loadings), len(self.directions)))
        coef[:, self.formula.calibrations.columns] = self.formula.loadings
        return coef

    def calibrated(self, feature: int, values: Floats) -> Floats:
        """One feature's values as they enter the indices: zero if it is unused."""
        own = self.formula.calibrations.take(np.flatnonzero(self.formula.calibrations.columns == feature))
        if not len(own.columns):
            return np.zeros(np.shape(values))
        return own.locate(np.reshape(values, (-1, 1)))[0].reshape(np.shape(values))

    def indices(self, X: Floats) -> Floats:
        return self.formula.indices(X)

    def link(self, indices: Floats) -> Floats:
        """The prediction at each row of `indices`, of shape (rows, indices). NaN gives NaN."""
        points, k = np.asarray(indices, dtype=np.float64), len(self.formula.loadings)
        points = points[:, None] if points.ndim == 1 and k == 1 else points
        if points.ndim != 2 or points.shape[1] != k:
            raise ValueError(f"The link takes an array of shape (rows, {k}); got {points.shape}.")
        return np.where(np.isnan(points).any(axis=1), np.nan, self.formula.curve(np.nan_to_num(points)))

    def predict(self, X: Floats) -> Floats:
        return self.formula.predict(X)


def constant_formula(value: float, n_indices: int) -> Formula:
    none = np.zeros(0, dtype=np.int64)
    knots = np.tile(np.repeat([-1.0, 1.0], 4), (n_indices, 1))
    calibrations = Calibrations(none, none, np.zeros((0, 2)), np.zeros((0, 3)))
    return Formula(
        calibrations, np.zeros((n_indices, 0)), Spline(knots, np.zeros((4,) * n_indices), value, 1.0)
    )


def spline_formula(task: Task, state: State) -> Formula:
    """The same function as `state`, in y's units and with the indices on their reported scale."""
    state = state.take(np.argsort(state.shapes.columns))
    calibrations, target = state.shapes.calibrations, task.problem.target
    n, total, squares = task.rows.sum(_moments, task.fold, calibrations)
    mean = total / n
    sd = np.sqrt(np.maximum(squares / n - mean**2, 1e-12))
    calibrations = replace(calibrations, values=(calibrations.values - mean[:, None]) / sd[:, None])
    loadings = state.loadings * sd
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    knots = (state.link.knots - (state.loadings @ mean)[:, None]) / norms

    mapped, _, weight = task.training_sample(state.shapes)
    gradient = state.link.expand(mapped @ state.loadings.T, with_basis=False)[1]
    order = np.argsort(-np.round(weight @ gradient**2 / weight.sum(), 7), kind="stable")
    coefficients = np.ascontiguousarray(state.link.coefficients.transpose(order))
    # Where several features are extreme at once no row guides the link, so it stops at y's own extremes.
    seen = (target.low, target.high) if task.fold is None else task.sample.y[task.sample.train[task.fold]]
    bounds = (float(np.min(seen)), float(np.max(seen)))
    curve = Spline(knots[order], coefficients, target.mean, target.sd, bounds)
    return Formula(_with_averages(calibrations, task.problem.features), (loadings / norms)[order], curve)


def _moments(chunk: Chunk, fold: int | None, calibrations: Calibrations) -> tuple[float, Floats, Floats]:
    weight, mapped = chunk.training_weight(fold), calibrations(chunk.X)
    return weight.sum(), weight @ mapped, weight @ mapped**2


def _with_averages(calibrations: Calibrations, features: tuple[Feature, ...]) -> Calibrations:
    """Where training had no missing value, one counts as the feature's average."""
    used = [features[column] for column in calibrations.columns]
    values = calibrations.values.copy()
    at_mean = calibrations.locate(np.array([[feature.mean for feature in used]]))[0][0]
    values[:, -1] = np.where([feature.missing > 0 for feature in used], values[:, -1], at_mean)
    return replace(calibrations, values=values)


def with_isotonic_link(formula: Formula, rows: Chunk, lipschitz: float | None, seed: int) -> Formula:
    """The same indices under the link of isotonic regression, on a seeded sample if the rows are many.

    `rows` holds the used columns only.
    """
    limit = max_points(len(formula.loadings), lipschitz is not None)
    if len(rows.y) > limit:
        rows = rows.take(np.sort(np.random.default_rng(seed).choice(len(rows.y), limit, replace=False)))
    points = project(formula.calibrations.locate(rows.X)[0], formula.loadings.T)
    values = fit_isotonic(points, rows.y, rows.weight, None, lipschitz)
    return replace(formula, curve=Interpolant.through(points, values, lipschitz))


def feature_importances(formula: Formula, sample: Chunk, unit: float) -> Floats:
    shares, mapped = np.zeros(sample.X.shape[1]), formula.calibrations(sample.X)
    used = formula.calibrations.columns
    shares[used] = importances(formula.curve, mapped, formula.loadings.T, sample.weight, unit)
    return shares


def index_range(formula: Formula, rows: Rows[Chunk]) -> Floats:
    return rows.reduce(_extremes, _widest, formula)


def _extremes(chunk: Chunk, formula: Formula) -> Floats:
    indices = formula.indices(chunk.X)
    return np.column_stack([indices.min(axis=0), indices.max(axis=0)])


def _widest(*ranges: Floats) -> Floats:
    return np.column_stack([np.min(ranges, axis=0)[:, 0], np.max(ranges, axis=0)[:, 1]])
