"""The joint fit: find the mode, tune the variances, and drop the terms that do not pay their charge."""

from dataclasses import replace

import numpy as np

from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.evidence import DOUBTFUL, Evidence
from dmmi.additive.joint.mode import Joint, Mode, Point
from dmmi.additive.joint.variances import retune
from dmmi.additive.prior.charges import Charges
from dmmi.additive.tuning import TUNING


def finish_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> Mode:
    """The last joint fit. One that is cheap is solved to rounding."""
    point, precision = select_jointly(joint, estimate, settings)
    is_cheap = joint.n_rows * len(precision.prior) < TUNING.exact_work
    tolerance = 1e-9 if is_cheap else TUNING.tolerance
    point, converged = joint.mode(point, precision, tolerance)
    if is_cheap and not estimate.loss.is_quadratic:
        precision = joint.precision(point)
    point = joint.with_dispersion(point, precision)
    evidence = Evidence(joint, point.estimate, precision)
    of_terms = np.array([evidence.of(term) for term in range(len(point.estimate.components))])
    return Mode(joint, point, precision, of_terms, tolerance, converged)


def select_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> tuple[Point, Precision]:
    """The joint mode, with variances tuned and weak terms dropped."""
    estimate, precision = tune_jointly(joint, estimate, settings)
    point, _ = joint.mode(joint.at(estimate), precision, TUNING.tolerance)
    return joint.with_dispersion(point, precision), precision


def tune_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> tuple[Estimate, Precision]:
    """The same, but for the last passes over the rows, so the estimate is only near the mode."""
    start = joint.at(estimate)
    if not estimate.loss.is_quadratic:
        start = _sane_start(joint, start)
    precision = joint.precision(start)
    point, _ = joint.mode(start, precision, tolerance=1.0)
    if not estimate.loss.is_quadratic and _has_left_quadratic(start, point, precision):
        precision = joint.precision(point)
    estimate = joint.with_dispersion(point, precision).estimate
    for update in range(TUNING.variance_updates):
        estimate, precision = retune(estimate, precision)
        if update % 2:
            estimate, precision = prune(joint, estimate, precision, settings)
    return estimate, precision


def _has_left_quadratic(start: Point, mode: Point, precision: Precision) -> bool:
    """Whether the curvature at the start is no guide at the mode.

    A rare class hardly shows in the deviance, but its fit gains far less than the quadratic promised.
    """
    promised = float(np.vdot(start.descent, precision.solve(start.descent)))
    gained = max(start.objective - mode.objective, DOUBTFUL * start.estimate.dispersion)
    return mode.deviance < 0.7 * start.deviance or promised > 5 * gained


def _sane_start(joint: Joint, point: Point) -> Point:
    """Terms that chose at once, or in a sweep that was cut short, may overshoot together."""
    halves = np.where(np.arange(len(point.estimate.precisions)), 0.5, 1)
    while np.vdot(point.descent[:, 1:], point.estimate.coef[:, 1:]) < -point.objective / 4:
        halved = joint.at(point.estimate.with_coef(point.estimate.coef * halves))
        if halved.objective >= point.objective:
            break
        point = halved
    return point


def prune(
    joint: Joint, estimate: Estimate, precision: Precision, settings: Settings
) -> tuple[Estimate, Precision]:
    """Drop terms one at a time, the weakest first, until all pay their charge and `max_terms` holds."""
    evidence = Evidence(joint, estimate, precision)
    components = estimate.components
    shown = {n: c.features for n, c in enumerate(components) if not settings.is_hidden(c.features)}
    free = {n: evidence.of(n) for n, component in enumerate(components) if component.role == "ordinary"}
    inexact = {n for n in free if not precision.is_exact(estimate.spans[n])}
    dropped: list[int] = []
    while free:
        charges = Charges(shown.values(), settings)
        margin = {n: charges.margin(shown[n], free[n] - components[n].kernel_charge) for n in free}
        # Backfitting has already weighed a large term on its whole Gram matrix, which is the better judge.
        margin |= {n: max(margin[n], DOUBTFUL) for n in inexact & margin.keys()}
        weakest = min(margin, key=lambda n: (np.float32(margin[n]), -n))
        # Dropping others may have changed it.
        if not np.isclose(fresh := evidence.of(weakest), free[weakest], equal_nan=True):
            free[weakest] = fresh
            continue
        is_too_many = settings.max_terms is not None and len(shown) > settings.max_terms
        if margin[weakest] > 0 and not is_too_many:
            break
        evidence.drop(weakest)
        dropped.append(weakest)
        del shown[weakest], free[weakest]
    return (
        without(estimate.with_coef(evidence.coef), precision, dropped) if dropped else (estimate, precision)
    )


def without(estimate: Estimate, precision: Precision, terms: list[int]) -> tuple[Estimate, Precision]:
    stays = np.ones(len(precision.prior), dtype=bool)
    for term in terms:
        stays[estimate.spans[term]] = False
    estimate = replace(
        estimate, components=tuple(c for n, c in enumerate(estimate.components) if n not in terms)
    )
    return estimate, Precision(precision.curvature.take(stays), estimate.precisions)
