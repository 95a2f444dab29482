"""What a quantile's search learns from its residuals.

The pinball loss has no curvature of its own. It borrows the residuals' density, and rounds its corner over a
share of their spread. Both must be those of the rows at hand: a corner that suits a table's large values
would put the quantile of its small ones outside their range.
"""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats, Ints
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.joint.mode import Joint, Mode
from dmmi.additive.joint.selection import select_jointly
from dmmi.additive.model.leave_one_out import leave_one_out
from dmmi.additive.prior.basis import Basis
from dmmi.additive.rows.observed import Observed, in_chunks
from dmmi.additive.rows.problem import Problem
from dmmi.additive.rows.sample import some_rows
from dmmi.additive.rows.scales import LocalScale
from dmmi.intervals import Noise, fit_noise
from dmmi.losses import Quantile, is_mass, weighted_quantile
from dmmi.terms import read_functions

_MOST_FACTORS = 4  # further ones predict worse
_MOST_LOSS = 1.05  # terms that cannot suit every scale would give up the large values for the small
_CLEAR_GAIN = 0.7
_MOST_ROWS = 10_000  # enough for a few curves of the scale
_REACH = 4.0  # upper quartiles, to which residuals are drawn in, so that wild ones make no scale
_LEAST_SPREAD = 0.2  # of the log scale: less is as good as even
_SHARP_CORNER = 1e-9  # of a standardised y
_MAIN_FUNCTIONS, _INTERACTION_FUNCTIONS = 5, 2  # on each axis
_FIRST_SIZE, _DECAY = 0.5, 0.4  # of the functions that grow with the scale, in units of one over the density


def follow_scales(estimate: Estimate, problem: Problem) -> tuple[Estimate, Problem]:
    """Fit the scales and the terms in turn, until a quantile's residuals are even.

    The terms move jointly. One at a time they could not, since each is held by the rows of the least scale.
    Residuals leave their row out: a row that is fitted closely would gain weight, and be fitted more closely.
    """
    if not isinstance(estimate.loss.unlinked, Quantile):
        return estimate, problem
    drawn = _drawn(problem.sample.repeats)
    joint = _joint(estimate, problem)
    point = joint.at(estimate)
    precision = joint.precision(point)
    weight = (problem.sample.weight / problem.sample.repeats)[drawn]
    accepted = estimate, problem
    before = np.full(2, np.inf)
    for number in range(_MOST_FACTORS + 1):
        rows = problem.sample.take(drawn)
        left_out = leave_one_out(Mode(joint, point, precision, np.empty(0), 0.0), rows)
        errors = estimate.loss.error(rows.y, left_out[0])
        # The mean error is that of the large values. The small ones show in the lower quartile.
        sizes = np.array([weight @ errors, weighted_quantile(errors, weight, 0.25)])
        if sizes[0] > _MOST_LOSS * before[0] and sizes[1] >= _CLEAR_GAIN * before[1]:
            break
        accepted = estimate, problem
        before = sizes
        if number == _MOST_FACTORS or not (scale := _further_scale(estimate, rows, left_out[0], problem)):
            break
        problem = problem.on_scales((*problem.units.scales, scale))
        rows = problem.sample.take(drawn)
        rows = replace(rows, weight=rows.weight / rows.repeats, repeats=np.ones(len(drawn)))
        dof = float(precision.dof.sum())
        loss = rows.refitted(estimate.loss, left_out, dof, problem.sample.repeats.sum())
        joint = _joint(estimate, problem)
        moved = joint.with_dispersion(joint.at(replace(estimate, loss=loss)), precision).estimate
        components = [
            c.with_ratios_times(estimate.dispersion / moved.dispersion) for c in estimate.components
        ]
        if number == 0:
            components = [_widened(component, moved, problem.sample) for component in components]
        estimate = replace(moved, components=tuple(components))
        point, precision = select_jointly(joint, estimate, replace(problem.settings, max_terms=None))
        estimate = point.estimate
    return accepted


def constant_at_mass(estimate: Estimate, rows: Observed) -> Estimate | None:
    """The constant, if the quantile lies in a mass of equal values and the terms fit no better than it.

    Terms can follow how the rounded corner blurs a mass, where the quantile itself stays still.
    """
    loss = estimate.loss
    if not isinstance(loss, Quantile) or any(c.role in ("kept", "random") for c in estimate.components):
        return None
    weight = rows.weight * rows.scale
    value = loss.start(rows.y, weight, rows.offset)
    if not is_mass(rows.repeats[rows.y - rows.offset == value].sum(), rows.repeats.sum()):
        return None
    fitted, constant = (
        loss.error(rows.y, eta + rows.offset) for eta in (estimate.sums[0].total(rows.X), value)
    )
    if weight @ fitted < weight @ constant:
        return None
    if loss.low < value[0] < loss.high:
        loss = replace(loss, smoothing=_SHARP_CORNER, density=1 / (4 * _SHARP_CORNER))
    return replace(estimate, loss=loss, intercept=value, components=())


def _joint(estimate: Estimate, problem: Problem) -> Joint:
    rows = in_chunks(problem.sample, problem.table.rows.runtime.local)
    return Joint(rows, len(problem.sample.y), problem.units, estimate)


def _drawn(repeats: Floats) -> Ints:
    """A bounded number of observations, as the numbers of their rows."""
    ends = np.cumsum(repeats)
    n_rows = max(round(ends[-1]), 1)
    drawn = some_rows(n_rows, _MOST_ROWS)
    return ends.searchsorted(drawn + 0.5).clip(max=len(ends) - 1)


def _further_scale(
    estimate: Estimate, rows: Observed, left_out: Floats, problem: Problem
) -> LocalScale | None:
    """A factor for the rows' scales, if the residuals are still uneven on the present ones."""
    pinball = estimate.loss.unlinked
    assert isinstance(pinball, Quantile)
    pilot = estimate.sums[0]
    eta = pilot.total(rows.X) + rows.offset
    sizes = (
        pinball.on_scales(rows.scale).distances(rows.y, estimate.loss.unlinked_values(left_out)) / rows.scale
    )
    columns = np.column_stack([rows.X, eta])
    has_levels = [feature.has_levels for feature in problem.features] + [False]
    noise, _ = fit_noise(columns, eta, has_levels, np.minimum(sizes, _REACH * np.quantile(sizes, 0.75)))
    logs = np.log(noise.scale(columns))
    if logs.std() < _LEAST_SPREAD:
        return None
    centre = float(logs.mean())
    centred = Noise(replace(noise.log_scale, intercept=-centre), noise.low - centre, noise.high - centre)
    return LocalScale(centred, pilot)


def _widened(component: Component, estimate: Estimate, rows: Observed) -> Component:
    """A term along which the scale varies, with a few functions that grow as the scale does.

    A quantile is a location plus a multiple of the scale. A kernel is equally rough everywhere, so the small
    values, which say most, would keep it too stiff for the large ones.
    """
    basis = component.basis
    is_plain = component.role == "minor" or (len(basis.axes) == 1 and basis.shape in ("linear", "levels"))
    # A link already makes the terms' effects grow with the prediction.
    if is_plain or not isinstance(basis, Basis) or not isinstance(estimate.loss, Quantile):
        return component
    count = _MAIN_FUNCTIONS if len(basis.axes) == 1 else _INTERACTION_FUNCTIONS
    sides = [_scaled_factors(basis, side, rows) for side in range(len(basis.axes))]
    if not any(varies for _, varies in sides):
        return component
    factors = [functions[:count] for functions, _ in sides]
    orders = np.indices([len(functions) for functions in factors]).sum(axis=0).ravel()
    sizes = _FIRST_SIZE / estimate.loss.density * _DECAY**orders
    coef = np.hstack([np.zeros((1, len(sizes))), component.coef])
    return replace(component, basis=basis.with_fixed(factors, sizes**2 / estimate.dispersion), coef=coef)


def _scaled_factors(basis: Basis, side: int, rows: Observed) -> tuple[Floats, bool]:
    """An axis's first factors times the scale's smooth profile along it, centred, and whether that varies."""
    axis = basis.axes[side]
    places = axis.places(rows.X[:, axis.feature])
    used = np.unique(basis.index[side, basis.n_fixed :])[: _MAIN_FUNCTIONS - 1]

    def centred(factors: Floats) -> Floats:
        means = np.average(read_functions(factors, places), axis=1, weights=rows.repeats)
        return factors - means[:, None]

    shapes = centred(np.array(basis.factors[side][used], np.float64, order="C"))
    columns = read_functions(shapes, places)
    root = np.sqrt(rows.repeats / rows.repeats.sum())
    logs = np.log(rows.scale)
    coef = np.linalg.lstsq((columns * root).T, logs * root)[0]
    known = places < axis.missing  # a gap is one slot, which the term can already move
    variance = np.cov(coef @ columns, aweights=rows.repeats * known + 1e-12, ddof=0)
    varies = bool(variance >= _LEAST_SPREAD**2)
    profile = np.exp(np.clip(coef @ shapes, logs.min(), logs.max()))
    shapes /= np.maximum(np.linalg.norm(columns * root, axis=1, keepdims=True), 1e-6)
    factors = centred(np.vstack([profile, profile * shapes]) if varies else shapes)
    factors[:, axis.unseen] = 0.0
    return factors, varies
