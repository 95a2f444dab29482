"""Tuning variances and dropping terms by the joint evidence.

Backfitting weighs a term as if the others were known. Here they are integrated out, so that two terms
cannot each be kept for cancelling the other.
"""

from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Curvature, Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint, Point
from dmmi.additive.joint.variances import retune
from dmmi.additive.prior.charges import Charges
from dmmi.additive.tuning import TUNING

_LARGE_TERM = 1.0  # its variance, on a log or logit scale
_DOUBTFUL = 10.0  # of log evidence


def select_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> tuple[Point, Precision]:
    """The joint mode, with variances tuned and weak terms dropped."""
    estimate, precision = tune_jointly(joint, estimate, settings)
    point, _ = joint.mode(joint.at(estimate), precision, TUNING.tolerance)
    return joint.with_dispersion(point, precision), precision


def tune_jointly(joint: Joint, estimate: Estimate, settings: Settings) -> tuple[Estimate, Precision]:
    """The same, but for the last passes over the rows, so the estimate is only near the mode."""
    point = joint.at(estimate)
    if not estimate.loss.is_quadratic:
        point = _sane_start(joint, point)
    precision = Precision(joint.curvature(point), point.estimate.precisions)
    start, (point, _) = point, joint.mode(point, precision, tolerance=1.0)
    if not estimate.loss.is_quadratic and _has_left_quadratic(start, point, precision):
        precision = Precision(joint.curvature(point), point.estimate.precisions)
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
    gained = max(start.objective - mode.objective, _DOUBTFUL * start.estimate.dispersion)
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


class Evidence:
    """Each term's log Bayes factor: its prior density at zero over its posterior's. Terms can be dropped."""

    def __init__(self, joint: Joint, estimate: Estimate, precision: Precision) -> None:
        self._joint, self._estimate, self._precision = joint, estimate, precision
        self.coef, self._covariance = estimate.coef, precision.covariance.copy()
        exact, outputs = precision.curvature.joint, len(self.coef)
        variances, prior = precision.variances, precision.prior
        distances, logdets = np.sum(self.coef**2 / variances, axis=0), np.log(variances * prior).sum(axis=0)
        distances[exact], logdets[exact] = 0.0, outputs * np.log(prior[exact])
        self._rest = [(distances[span].sum(), logdets[span].sum()) for span in estimate.spans]
        self._blocks = [
            (
                np.arange(*exact.searchsorted([s.start, s.stop])) + len(exact) * np.arange(outputs)[:, None]
            ).ravel()
            for s in estimate.spans
        ]

    def _joint_part(self, term: int) -> tuple[Floats, Floats]:
        block = self._blocks[term]
        return self.coef[:, self._precision.curvature.joint].ravel()[block], self._covariance[
            np.ix_(block, block)
        ]

    def of(self, term: int) -> float:
        mean, covariance = self._joint_part(term)
        distance, logdet = self._rest[term]
        distance += mean @ np.linalg.solve(covariance, mean)
        logdet += np.linalg.slogdet(covariance)[1]
        estimate, span = self._estimate, self._estimate.spans[term]
        dispersion = estimate.dispersion * estimate.components[term].discount
        # Where a large term all but separates the classes, the curvature at the mode says nothing of the
        # loss without it (the effect of Hauck and Donner). So a doubtful one is weighed on the rows.
        is_large = estimate.loss.link != "identity" and np.sum(self.coef[:, span] ** 2) > _LARGE_TERM
        if is_large and distance / dispersion + logdet < 2 * _DOUBTFUL:
            without = self._without(term)[0]
            without[:, span] = 0.0
            now, then = (self._joint.at(estimate.with_coef(coef)).objective for coef in (self.coef, without))
            distance = max(distance, then - now)
        return float(distance / dispersion + logdet) / 2

    def of_all(self) -> list[float]:
        """NaN for a kept term, whose flat prior has no evidence."""
        return [np.nan if c.is_kept else self.of(n) for n, c in enumerate(self._estimate.components)]

    def _without(self, term: int) -> tuple[Floats, Floats]:
        """The mode given that the term is zero, and the others' regression on the term."""
        mean, covariance = self._joint_part(term)
        regression = np.linalg.solve(covariance, self._covariance[self._blocks[term]])
        return self._precision.moved(self.coef, -mean @ regression), regression

    def drop(self, term: int) -> None:
        self.coef, regression = self._without(term)
        self.coef[:, self._estimate.spans[term]] = 0.0
        self._covariance -= self._covariance[self._blocks[term]].T @ regression


def prune(
    joint: Joint, estimate: Estimate, precision: Precision, settings: Settings
) -> tuple[Estimate, Precision]:
    """Drop terms one at a time, the weakest first, until all pay their charge and `max_terms` holds."""
    evidence, components = Evidence(joint, estimate, precision), estimate.components
    shown = {n for n, component in enumerate(components) if not settings.is_hidden(component.features)}
    free = {n: evidence.of(n) for n, component in enumerate(components) if not component.is_kept}
    inexact = {n for n in free if not precision.is_exact(estimate.spans[n])}
    dropped: list[int] = []
    while free:
        charges = Charges([components[n].features for n in shown], settings)
        margin = {n: free[n] - components[n].kernel_charge - charges(components[n].features) for n in free}
        # Backfitting has already weighed a large term on its whole Gram matrix, which is the better judge.
        margin |= {n: max(margin[n], _DOUBTFUL) for n in inexact & margin.keys()}
        weakest = min(margin, key=lambda n: (np.float32(margin[n]), -n))
        # Dropping others may have changed it.
        if not np.isclose(fresh := evidence.of(weakest), free[weakest], equal_nan=True):
            free[weakest] = fresh
            continue
        is_too_many = settings.max_terms is not None and len(shown) > settings.max_terms
        is_all_doubtful = sum(margin.values()) < TUNING.first_term_charge and len(shown) == len(free)
        if margin[weakest] > 0 and not is_too_many and not is_all_doubtful:
            break
        evidence.drop(weakest)
        dropped.append(weakest)
        shown.remove(weakest)
        del free[weakest]
    if not dropped:
        return estimate, precision
    estimate, curvature = without(estimate.with_coef(evidence.coef), precision.curvature, dropped)
    return estimate, Precision(curvature, estimate.precisions)


def without(estimate: Estimate, curvature: Curvature, terms: list[int]) -> tuple[Estimate, Curvature]:
    kept = np.ones(curvature.diagonal.shape[1], dtype=bool)
    for term in terms:
        kept[estimate.spans[term]] = False
    components = tuple(component for n, component in enumerate(estimate.components) if n not in terms)
    return replace(estimate, components=components), curvature.take(kept)
