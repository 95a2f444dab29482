"""The joint fit: find the mode, tune the variances, and drop the terms that do not pay their charge."""

from dataclasses import replace

import numpy as np

from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.evidence import Evidence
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
    evidence = Evidence(point.estimate, precision)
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
    precision = joint.precision(start)
    point, _ = joint.mode(start, precision, tolerance=1.0)
    moved = np.vdot(start.descent, precision.solve(start.descent)) / estimate.dispersion
    if not estimate.loss.is_quadratic and moved > precision.dof.sum():  # the curvature has moved too
        precision = joint.precision(point)
    estimate = joint.with_dispersion(point, precision).estimate
    for update in range(TUNING.variance_updates):
        estimate, precision = retune(estimate, precision)
        if update % 2:
            estimate, precision = prune(estimate, precision, settings)
    return estimate, precision


def prune(estimate: Estimate, precision: Precision, settings: Settings) -> tuple[Estimate, Precision]:
    """Drop terms one at a time, the weakest first, until all pay their charge and `max_terms` holds."""
    evidence = Evidence(estimate, precision)
    components = estimate.components

    def judged(term: int) -> float:
        # A term with many functions outside the joint ones was weighed better on its whole Gram matrix.
        if precision.is_exact(estimate.spans[term]):
            return evidence.of(term) - components[term].kernel_charge
        return components[term].evidence

    shown = {n: c.features for n, c in enumerate(components) if not settings.is_hidden(c.features)}
    free = {n: judged(n) for n, component in enumerate(components) if component.role == "ordinary"}
    dropped: list[int] = []
    while free:
        charges = Charges(shown.values(), settings)
        margin = {n: charges.margin(shown[n], free[n]) for n in free}
        weakest = min(margin, key=lambda n: (np.float32(margin[n]), -n))
        # Dropping others may have changed it.
        if not np.isclose(fresh := judged(weakest), free[weakest], equal_nan=True):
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
