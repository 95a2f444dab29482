"""The terms' prior variances: what is expected of them, and their update in the joint fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.tuning import TUNING


@dataclass(frozen=True)
class RatioPrior:
    """A weak Gaussian prior on log ρ. It falls faster past `plausible`, and is cut off at `highest`."""

    centre: float = 0.0
    precision: float = 0.0
    highest: float = np.inf
    plausible: float = np.inf

    def pull(self, log_ratios: Floats) -> Floats:
        """Minus the log density."""
        return self.precision * (log_ratios - self.centre) ** 2 / 2

    def restraint(self, log_ratios: Floats) -> Floats:
        """A further penalty on log ρ. It helps to choose ρ, but is left out of the term's score."""
        excess = np.maximum(log_ratios - self.plausible, 0)
        return np.where(log_ratios > self.highest, np.inf, TUNING.caution * excess**2 / 2)


def pooled_priors(components: Sequence[Component]) -> dict[int, RatioPrior]:
    """By order, around the median of its terms' ratios. Order 0 is for the other roles, and is flat."""
    priors = {}
    for order in range(4):
        ratios = [c.ratio for c in components if len(c.features) == order and c.role == "ordinary"]
        precision = TUNING.pooling * (1 - 2 / max(len(ratios), 2))
        priors[order] = RatioPrior(float(np.median(np.log(ratios or [1.0]))), precision)
    return priors


def retune(estimate: Estimate, precision: Precision) -> tuple[Estimate, Precision]:
    """One update of each variance ratio, by Fellner and Schall's rule, and the mode that goes with them."""
    coef = estimate.coef
    dof = precision.dof
    # Outside the joint functions, degrees of freedom are too rough to learn from. They only add inertia.
    squares = np.sum(coef**2, axis=0) * precision.prior / estimate.dispersion
    squares = np.where(precision.curvature.is_exact, squares, dof)
    priors = pooled_priors(estimate.components)
    components = []
    for component, span in estimate.terms:
        if precision.is_exact(span):
            shrunk = slice(span.start + component.basis.n_fixed, span.stop)
            prior = priors[len(component.features) if component.role == "ordinary" else 0]
            pull = 2 * prior.precision * (prior.centre - np.log(component.ratio))
            upward = squares[shrunk].sum() / component.discount + max(pull, 0) + 1e-3
            downward = dof[shrunk].sum() + max(-pull, 0) + 1e-3
            ratio = min(component.ratio * np.clip(upward / downward, 0.1, 10), 1e9)
            component = replace(component, ratio=ratio)
        components.append(component)
    tuned = replace(estimate, components=tuple(components))
    after = Precision(precision.curvature, tuned.precisions)
    return tuned.with_coef(coef - after.solve((after.prior - precision.prior) * coef)), after
