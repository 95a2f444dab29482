"""How noisy each row is, and the covariance that follows.

The posterior's own covariance holds if a row's score has the variance of the dispersion times its curvature.
Uneven noise and a survey's weights break that. The covariance is then a sandwich, H⁻¹(S + P)H⁻¹, where P is
the prior's precision and S the scores' variance. S comes from a fitted noise level, since single squared
residuals say too little where a few rows carry the weight.
"""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.mode import Mode
from dmmi.additive.joint.passes import Linearised, Placed, linearise
from dmmi.additive.model.groups import group_errors
from dmmi.additive.rows.problem import Problem
from dmmi.additive.rows.sample import some_rows
from dmmi.additive.tuning import TUNING
from dmmi.intervals import Noise, fit_noise
from dmmi.terms import Axes

_MOST_ROWS = 10_000  # enough for a few curves of the noise's scale


@dataclass(frozen=True)
class Covariance:
    """Of all coefficients, over the dispersion."""

    factor: Floats
    """Times its transpose, it is that of the joint functions."""
    variances: Floats
    """(outputs, functions)."""


@dataclass(frozen=True)
class _RowNoise:
    """The variance of a row's score, over the dispersion times its working weight."""

    factors: Floats
    """One for all rows, or one for each class."""
    weight_power: float
    """0 if weights are precisions, and 1 if they say nothing of the noise."""
    scale: Noise | None = None

    def applied(self, chunk: Linearised) -> Linearised:
        """The rows whose Hessian is S."""
        rows = chunk.rows
        noise = self.factors[rows.y.astype(np.intp)] if len(self.factors) > 1 else self.factors[0]
        noise = noise * (rows.weight / rows.repeats) ** self.weight_power
        if self.scale is not None:
            noise *= self.scale.scale(_columns(chunk)) ** 2
        return replace(chunk, rows=replace(rows, weight=rows.weight * noise), curvature=_usual_squares(chunk))


def covariance_of(mode: Mode, problem: Problem) -> Covariance:
    precision = mode.precision
    covariance = Covariance(precision.factor, precision.variances)
    if (noise := _row_noise(mode, problem)) is not None:
        rows = mode.joint.hessian_rows(mode.point).lazily(noise.applied)
        covariance = Covariance(*precision.sandwich(precision.curvature.on(rows, mode.point.design)))
    errors = [*_smoothness_errors(mode), *group_errors(mode, problem)]
    return replace(covariance, factor=np.column_stack([covariance.factor, *errors]))


def _smoothness_errors(mode: Mode) -> list[Floats]:
    """How far one standard error in each term's log variance moves the mode (Wood, Pya and Säfken, 2016)."""
    estimate = mode.point.estimate
    precision = mode.precision
    moves = []
    for component, span in estimate.terms:
        if component.role in ("ordinary", "kept"):
            shrunk = slice(span.start + component.basis.n_fixed, span.stop)
            pull = np.zeros_like(estimate.coef)
            pull[:, shrunk] = (precision.prior * estimate.coef)[:, shrunk]
            # A term that is in the model knows its log variance at least as well as one function would.
            information = max(np.sum(precision.dof[shrunk] ** 2) / len(pull) / 2, 0.5)
            move = precision.solve(pull)[:, precision.curvature.joint].ravel()
            moves.append(move / np.sqrt(information * estimate.dispersion * component.discount))
    return moves


def _columns(chunk: Linearised) -> Floats:
    return np.column_stack([chunk.rows.X, chunk.eta[0]])


def _usual_squares(chunk: Linearised) -> Floats:
    """What the squared gradient is in proportion to. Only a likelihood's follows its curvature."""
    is_sandwich = chunk.loss.dispersion == "sandwich"
    return chunk.loss.unlinked_slopes(chunk.eta) ** 2 if is_sandwich else chunk.curvature


def _row_noise(mode: Mode, problem: Problem) -> _RowNoise | None:
    """None where the posterior's covariance holds as it is."""
    estimate = mode.point.estimate
    rows = problem.sample
    if len(rows.y) > _MOST_ROWS:
        rows = rows.take(some_rows(len(rows.y), _MOST_ROWS))
    placed = Placed(rows, Axes(mode.joint.axes).places(rows.X))
    chunk = linearise(placed, estimate.loss, mode.point.design.tables(estimate.coef), estimate.blur)
    weight = rows.weight / rows.repeats
    is_even = np.ptp(weight) <= 1e-9 * weight.max()
    if problem.table.declared_copies != 1 and not is_even:  # its weights are counts, and no survey's
        return None
    if estimate.loss.dispersion == "one":
        return None if is_even else _class_noise(chunk, estimate.dispersion)
    return _number_noise(chunk, is_even, mode, problem)


def _number_noise(chunk: Linearised, is_even: bool, mode: Mode, problem: Problem) -> _RowNoise | None:
    """The likelier reading of the weights, times a fitted scale if that is clearly likelier than none."""
    estimate = mode.point.estimate
    rows = chunk.rows
    weight = rows.weight / rows.repeats
    squares = chunk.gradient[0] ** 2 / _usual_squares(chunk)[0]
    if not squares.any() or estimate.dispersion <= TUNING.least_dispersion:
        return None

    def misfit(variances: Floats) -> float:
        return float(len(squares) * np.log(np.mean(squares / variances)) + np.log(variances).sum())

    power = float(not is_even and misfit(np.ones(len(weight))) < misfit(1 / weight))
    even = weight ** (power - 1)
    has_levels = [feature.has_levels for feature in problem.features] + [False]
    columns = _columns(chunk)
    runtime = problem.rows.runtime.local
    scale, scales = fit_noise(columns, chunk.eta[0], has_levels, np.sqrt(squares / even), runtime)
    # That is the scale of a typical residual. Among small counts it varies although their variance does not.
    is_uneven = misfit(even * scales**2) < misfit(even) - 2 * TUNING.clear_evidence
    if not (is_uneven or power or estimate.dispersion == problem.units.least_dispersion):
        return None
    level = rows.repeats @ (squares / even) / (rows.repeats @ scale.scale(columns) ** (2 * is_uneven))
    n_rows = problem.sample.repeats.sum()
    level /= estimate.dispersion * max(1 - mode.precision.dof.sum() / n_rows, 0.1)
    if estimate.loss.dispersion == "at least one":  # a stretch of zeros is not free of noise
        least = 1.0 if power else problem.units.count_dispersion or weight.mean()
        scale = replace(scale, low=max(scale.low, min(np.log(least / estimate.dispersion / level) / 2, 0.0)))
    return _RowNoise(np.array([level]), power, scale if is_uneven else None)


def _class_noise(chunk: Linearised, dispersion: float) -> _RowNoise:
    """A weight is its class's usual one, times a part that says nothing of y."""
    rows = chunk.rows
    codes = rows.y.astype(np.intp)
    n_classes = max(2, len(chunk.eta) + len(chunk.loss.thresholds))
    logs = np.log(rows.weight / rows.repeats)
    usual = np.exp(
        (np.bincount(codes, logs, n_classes) + logs.mean()) / (np.bincount(codes, minlength=n_classes) + 1)
    )
    # Classes count by where the gradient lies. Their rows count alike, since heavy ones are fitted closely.
    squares = np.sum(chunk.gradient**2, axis=0) * usual[codes] * rows.repeats
    return _RowNoise(np.average(usual[codes], weights=squares + 1e-300) / usual / dispersion, 1.0)
