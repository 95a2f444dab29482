"""The joint fit: find the mode, tune the variances, and drop the terms that do not pay their charge."""

from dataclasses import replace

import numpy as np

from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.evidence import Evidence
from dmmi.additive.joint.minor import Verdict, judge_together
from dmmi.additive.joint.mode import Joint, Mode, Point
from dmmi.additive.joint.spreads import with_spreads
from dmmi.additive.joint.variances import retune, with_separation_bounded
from dmmi.additive.prior.charges import Charges
from dmmi.additive.tuning import TUNING


def finish_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> Mode:
    """The last joint fit. One that is cheap is solved to rounding."""
    point, precision = with_spreads(joint, *select_jointly(joint, estimate, settings))
    is_cheap = joint.n_rows * len(precision.prior) < TUNING.exact_work
    tolerance = 1e-13 if is_cheap else TUNING.tolerance
    point, converged = joint.mode(point, precision, tolerance)
    may_run_away = estimate.loss.may_separate and bool(settings.keep)
    if may_run_away or (is_cheap and not estimate.loss.is_quadratic):
        precision = joint.precision(point)
    if may_run_away and (bounded := with_separation_bounded(point.estimate, precision.curvature)):
        return finish_jointly(joint, bounded, settings)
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
    minor = [n for n, component in enumerate(estimate.components) if component.role == "minor"]
    verdict = judge_together(estimate, precision, settings) if minor else Verdict(0.0)
    if minor and not verdict.ratio:
        evidence = Evidence(estimate, precision)
        evidence.drop(minor)
        estimate = replace(estimate.with_coef(evidence.coef), omitted=max(estimate.omitted, verdict.omitted))
        estimate, precision = without(estimate, precision, minor)
    for update in range(TUNING.variance_updates):
        estimate, precision = retune(estimate, precision, verdict.ratio)
        if update % 2:
            estimate, precision = prune(estimate, precision, settings, verdict.ratio > 0)
    return estimate, precision


def prune(
    estimate: Estimate, precision: Precision, settings: Settings, has_minor: bool
) -> tuple[Estimate, Precision]:
    """Drop terms one at a time, the weakest first, until all pay their charge and `max_terms` holds.

    In a model that has minor terms, a main effect that does not pay joins them.
    """
    evidence = Evidence(estimate, precision)
    components = list(estimate.components)
    shown = {n: c.features for n, c in enumerate(components) if not settings.is_hidden(c.features)}
    most = settings.max_terms or len(shown)

    def judged(term: int) -> float:
        component = components[term]
        # A term with many functions outside the joint ones was weighed better on its whole Gram matrix.
        if component.role != "minor" and not precision.is_exact(estimate.spans[term]):
            return component.evidence
        jointly = evidence.of(term) - component.kernel_charge
        if component.role == "minor":
            return jointly
        # The curvature at the mode understates a term that separates. The search weighed it on the loss.
        is_large = estimate.loss.may_separate and np.sum(component.coef**2) > TUNING.plausible[0]
        return max(jointly, component.evidence) if is_large else jointly

    roles = ("ordinary", "minor") if len(shown) > most else ("ordinary",)
    free = {n: judged(n) for n, component in enumerate(components) if component.role in roles}
    omitted = estimate.omitted
    dropped: list[int] = []
    while free:
        charges = Charges(
            [term for n, term in shown.items() if components[n].role != "minor"], settings, has_minor
        )
        margin = {n: charges.margin(shown[n], free[n]) for n in free}
        weakest = min(margin, key=lambda n: (np.float32(margin[n]), -n))
        # Dropping others may have changed it.
        if not np.isclose(fresh := judged(weakest), free[weakest], equal_nan=True):
            free[weakest] = fresh
            continue
        # Weak terms lower each other's charges, so with nothing else in the model they must gain more.
        is_all_doubtful = len(free) == len(shown) and sum(margin.values()) < TUNING.major_charge
        if margin[weakest] > 0 and len(shown) <= most and not is_all_doubtful:
            break
        if has_minor and len(shown) <= most and components[weakest].may_be_minor:
            components[weakest] = replace(components[weakest], role="minor")
        else:
            omitted += replace(components[weakest], evidence=fresh).omission(margin[weakest])
            evidence.drop([weakest])
            dropped.append(weakest)
            del shown[weakest]
        del free[weakest]
    estimate = replace(estimate, components=tuple(components), omitted=omitted).with_coef(evidence.coef)
    return without(estimate, precision, dropped) if dropped else (estimate, precision)


def without(estimate: Estimate, precision: Precision, terms: list[int]) -> tuple[Estimate, Precision]:
    stays = np.ones(len(precision.prior), dtype=bool)
    for term in terms:
        stays[estimate.spans[term]] = False
    estimate = replace(
        estimate, components=tuple(c for n, c in enumerate(estimate.components) if n not in terms)
    )
    return estimate, Precision(precision.curvature.take(stays), estimate.precisions)
