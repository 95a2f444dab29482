"""The groupings' variances, by maximum likelihood, restricted as in lme4.

The mode of a small group's intercept is a poor stand-in for its posterior, unless y is normal. Rare events
and pairs would shrink the variance, and every effect with it. So the grouping with most groups is integrated
out by adaptive Gauss-Hermite quadrature. Each row's loss is averaged over its group's posterior, and by
Fisher's identity the gradient is then that of the marginal likelihood.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import roots_hermitenorm, softmax

from dmmi._types import Floats, Ints
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Blur, Estimate
from dmmi.additive.joint.mode import Joint, Point
from dmmi.additive.joint.passes import Placed, Tables
from dmmi.additive.joint.variances import ratio_prior, retune
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss

_NODES = (7, 15)  # for posteriors whose standard deviations are under 1, and for wider ones
_MOST_UPDATES = 25
_MOST_GAIN = 5.0  # by which the secant may lengthen a step
_SETTLED = 0.03  # standard errors
_NEAR = 0.02  # of a log variance
_TRIAL_STEP = 0.2  # of a log variance
_MOST_LOG_ERROR = 1.0  # past it, the estimate is no longer linear in the log variance


@dataclass(frozen=True)
class _Profile:
    """The mode at some variances, and for each grouping the two sides of its likelihood equation."""

    estimate: Estimate
    precision: Precision
    squares: Floats
    dof: Floats

    @property
    def scores(self) -> Floats:
        return (self.squares - self.dof) / 2


def with_spreads(joint: Joint, point: Point, precision: Precision) -> tuple[Point, Precision]:
    """The mode, once the groupings' variances are at rest. The others follow them."""
    numbers = _random(point.estimate)
    if not numbers:
        return point, precision
    profile = _profile(joint, point.estimate, precision)
    last_logs = last_steps = np.zeros(len(numbers))
    for update in range(_MOST_UPDATES):
        estimate = profile.estimate
        logs = np.log([estimate.components[number].ratio for number in numbers])
        priors = [ratio_prior(estimate.loss, estimate.dispersion, 1, estimate.components[n]) for n in numbers]
        pulls = np.array([prior.pull(log) for prior, log in zip(priors, logs, strict=True)])
        steps = np.log((profile.squares + 1e-3) / (profile.dof + pulls + 1e-3))
        steps = np.minimum(steps, [prior.highest - log for prior, log in zip(priors, logs, strict=True)])
        if np.all(np.abs(steps) * np.sqrt(profile.dof / 2) < _SETTLED):
            break
        # Fellner and Schall's steps shrink slowly where groups are small, so the secant lengthens them.
        slopes = (last_steps - steps) / np.where(logs == last_logs, np.inf, logs - last_logs)
        gains = 1 / slopes.clip(1 / _MOST_GAIN, 1) if update else 1.0
        last_logs, last_steps = logs, steps
        steps = np.clip(gains * steps, -2, 1)
        is_near = update > 0 and np.abs(steps).max() < _NEAR
        if not is_near:
            estimate = retune(estimate, profile.precision)[0]
        profile = _profile(
            joint, _with_log_ratios(estimate, numbers, logs + steps), profile.precision, is_near
        )
    return joint.at(profile.estimate), profile.precision


def spread_error(joint: Joint, point: Point, precision: Precision) -> Floats:
    """How far one standard error in the integrated grouping's log variance moves the mode."""
    estimate = point.estimate
    number = _integrated(estimate)
    assert number is not None
    place = _random(estimate).index(number)
    log = np.log(estimate.components[number].ratio)
    low, high = (
        _profile(joint, _with_log_ratios(estimate, [number], np.array([log + step])), precision, is_near=True)
        for step in (0.0, _TRIAL_STEP)
    )
    information = max((low.scores - high.scores)[place] / _TRIAL_STEP, _MOST_LOG_ERROR**-2)
    return (high.estimate.coef - low.estimate.coef) / (np.sqrt(information) * _TRIAL_STEP)


def _random(estimate: Estimate) -> list[int]:
    return [number for number, component in enumerate(estimate.components) if component.role == "random"]


def _integrated(estimate: Estimate) -> int | None:
    """Several classes would need a quadrature in as many dimensions, and a robust loss has no likelihood."""
    if not estimate.loss.may_separate or estimate.loss.is_robust or len(estimate.intercept) > 1:
        return None
    return max(_random(estimate), key=lambda number: len(estimate.components[number].basis))


def _with_log_ratios(estimate: Estimate, numbers: list[int], logs: Floats) -> Estimate:
    components = list(estimate.components)
    for number, log in zip(numbers, logs, strict=True):
        components[number] = replace(components[number], ratio=float(np.exp(log)))
    return replace(estimate, components=tuple(components))


def _profile(joint: Joint, estimate: Estimate, precision: Precision, is_near: bool = False) -> _Profile:
    """`is_near` says that the curvature has hardly moved from that of `precision`."""
    number = _integrated(estimate)
    if number is not None:
        estimate = _blurred(joint, estimate, number, precision)
    point = joint.at(estimate)
    curvature = precision.curvature if is_near or estimate.loss.is_quadratic else joint.curvature(point)
    precision = Precision(curvature, estimate.precisions)
    point, _ = joint.mode(point, precision, _SETTLED**2)
    estimate = joint.with_dispersion(point, precision).estimate
    dof = precision.dof.copy()
    if number is not None:
        span = estimate.spans[number]
        estimate = _blurred(joint, estimate, number, precision)
        assert estimate.blur is not None
        normal = 1 / (curvature.diagonal[0, span] + precision.prior[span])
        dof[span] += (
            normal - estimate.blur.variances / (estimate.dispersion * estimate.components[number].discount)
        ) * precision.prior[span]
    squares = np.sum(estimate.coef**2, axis=0) * precision.prior / estimate.dispersion
    terms = [estimate.terms[number] for number in _random(estimate)]
    sides = np.array([(squares[span].sum() / c.discount, max(dof[span].sum(), 0.0)) for c, span in terms]).T
    return _Profile(estimate, precision, *sides)


def _blurred(joint: Joint, estimate: Estimate, number: int, precision: Precision) -> Estimate:
    """With each group's intercept at its posterior mean, given all else, and that posterior's shape."""
    component, span = estimate.terms[number]
    (axis,) = component.basis.axes
    dispersion = estimate.dispersion * component.discount
    variances = dispersion / (precision.curvature.diagonal[0, span] + component.precisions)
    is_wide = variances[precision.curvature.diagonal[0, span] > 0].max() > 1
    nodes, weights = roots_hermitenorm(_NODES[bool(is_wide)])
    offsets = np.outer(nodes, np.sqrt(variances))
    tables = joint.design(estimate).tables(estimate.coef)
    deviances = joint.rows.sum(_deviances, estimate.loss, tables, tables.layout.terms[number][0], offsets)
    deviances += (component.coef + offsets) ** 2 * component.precisions
    logs = (np.log(weights) + nodes**2 / 2)[:, None] - deviances / (2 * dispersion)
    chances = softmax(logs, axis=0)
    shift = np.sum(chances * offsets, axis=0)
    coef = estimate.coef.copy()
    coef[0, span] += shift
    return replace(estimate.with_coef(coef), blur=Blur(axis, offsets - shift, chances))


def _deviances(chunk: Placed, loss: Loss, tables: Tables, axis: int, offsets: Floats) -> Floats:
    """(nodes, groups)."""
    rows = chunk.rows
    group: Ints = chunk.places[axis].astype(np.int64)
    eta = tables.total(chunk.places)[0] + rows.offset
    amounts = (rows.weight * loss.deviance(rows.y, eta + node[group]) for node in offsets)
    return np.array([np.bincount(group, amount, offsets.shape[1]) for amount in amounts])


def sharpened(joint: Joint, estimate: Estimate) -> Estimate:
    """With the one value for each integrated group that predicts its rows as its whole posterior does."""
    number = _integrated(estimate)
    assert number is not None
    span = estimate.spans[number]
    wanted = joint.at(estimate).slope[0, span]
    estimate = replace(estimate, blur=None)
    for _ in range(TUNING.variance_updates):
        point = joint.at(estimate)
        coef = estimate.coef.copy()
        step = (point.slope[0, span] - wanted) / (joint.diagonal(point)[0, span] + 1e-12)
        coef[0, span] += step.clip(-1, 1)
        estimate = estimate.with_coef(coef)
    return estimate
