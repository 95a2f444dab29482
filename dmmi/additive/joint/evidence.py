"""Each term's evidence with all others integrated out, so that two cannot stay for cancelling each other."""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.joint.mode import Joint

_LARGE_TERM = 1.0  # its variance, on a log or logit scale
DOUBTFUL = 10.0  # of log evidence


class Evidence:
    """Each term's log Bayes factor: its prior density at zero over its posterior's. Terms can be dropped."""

    def __init__(self, joint: Joint, estimate: Estimate, precision: Precision) -> None:
        self._joint = joint
        self._estimate = estimate
        self._precision = precision
        self._covariance = precision.covariance.copy()
        self.coef = estimate.coef
        """The mode, given that the dropped terms are zero."""
        curvature = precision.curvature
        distances = np.sum(self.coef**2 / precision.variances, axis=0)
        distances[curvature.joint] = 0.0
        logdets = np.log(precision.variances * precision.prior).sum(axis=0)
        logdets[curvature.joint] = len(self.coef) * np.log(precision.prior[curvature.joint])
        self._rest = [(distances[span].sum(), logdets[span].sum()) for span in estimate.spans]
        firsts = len(curvature.joint) * np.arange(len(self.coef))[:, None]
        self._blocks = [(firsts + curvature.joint_rows(span)).ravel() for span in estimate.spans]

    def _joint_part(self, term: int) -> tuple[Floats, Floats]:
        block = self._blocks[term]
        mean = self.coef[:, self._precision.curvature.joint].ravel()[block]
        return mean, self._covariance[np.ix_(block, block)]

    def of(self, term: int) -> float:
        """NaN for a term that is not ordinary: a flat prior has no evidence."""
        estimate = self._estimate
        component = estimate.components[term]
        if component.role != "ordinary":
            return np.nan
        mean, covariance = self._joint_part(term)
        distance, logdet = self._rest[term]
        distance += mean @ np.linalg.solve(covariance, mean)
        logdet += np.linalg.slogdet(covariance)[1]
        dispersion = estimate.dispersion * component.discount
        # Where a large term all but separates the classes, the curvature at the mode says nothing of the
        # loss without it (the effect of Hauck and Donner). So a doubtful one is weighed on the rows.
        is_large = (
            estimate.loss.may_separate and np.sum(self.coef[:, estimate.spans[term]] ** 2) > _LARGE_TERM
        )
        if is_large and distance / dispersion + logdet < 2 * DOUBTFUL:
            both = self.coef, self._without(term)[0]
            now, then = (self._joint.at(estimate.with_coef(coef)).objective for coef in both)
            distance = max(distance, then - now)
        return float(distance / dispersion + logdet) / 2

    def _without(self, term: int) -> tuple[Floats, Floats]:
        """The mode given that the term is zero, and the others' regression on the term."""
        mean, covariance = self._joint_part(term)
        regression = np.linalg.solve(covariance, self._covariance[self._blocks[term]])
        coef = self._precision.moved(self.coef, -mean @ regression)
        coef[:, self._estimate.spans[term]] = 0.0
        return coef, regression

    def drop(self, term: int) -> None:
        self.coef, regression = self._without(term)
        self._covariance -= self._covariance[self._blocks[term]].T @ regression
