"""Each term's evidence with all others integrated out, so that two cannot stay for cancelling each other."""

import numpy as np
from scipy.linalg.lapack import dgesv

from dmmi._types import Floats, Ints
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate


class Evidence:
    """Each term's log Bayes factor: its prior density at zero over its posterior's. Terms can be dropped."""

    def __init__(self, estimate: Estimate, precision: Precision) -> None:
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

    def _joint_part(self, block: Ints) -> tuple[Floats, Floats]:
        mean = self.coef[:, self._precision.curvature.joint].ravel()[block]
        return mean, self._covariance[np.ix_(block, block)]

    def of(self, term: int) -> float:
        """NaN for a term that always stays: a flat prior has no evidence."""
        estimate = self._estimate
        component = estimate.components[term]
        if component.role in ("kept", "random"):
            return np.nan
        mean, covariance = self._joint_part(self._blocks[term])
        distance, logdet = self._rest[term]
        if len(mean):
            factors, _, solved, _ = dgesv(covariance.T, mean, overwrite_a=True)
            distance += mean @ solved
            logdet += np.log(np.abs(factors.diagonal())).sum()
        return float(distance / (estimate.dispersion * component.discount) + logdet) / 2

    def drop(self, terms: list[int]) -> None:
        """The others move by their regression on these."""
        block = np.concatenate([self._blocks[term] for term in terms])
        mean, covariance = self._joint_part(block)
        regression = np.linalg.solve(covariance, self._covariance[block])
        self.coef = self._precision.moved(self.coef, -mean @ regression)
        for term in terms:
            self.coef[:, self._estimate.spans[term]] = 0.0
        self._covariance -= self._covariance[block].T @ regression
