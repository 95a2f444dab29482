"""The terms' prior variances: what is expected of them, and their update in the joint fit."""

from dataclasses import dataclass, replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.tuning import TUNING


@dataclass(frozen=True)
class RatioPrior:
    """What is expected of log ρ: nothing up to `plausible`, less and less past it, and at most `highest`."""

    highest: float = np.inf
    plausible: float = np.inf

    def restraint(self, log_ratios: Floats) -> Floats:
        """A penalty that helps to choose ρ, but is left out of the term's evidence."""
        excess = np.maximum(log_ratios - self.plausible, 0)
        return np.where(log_ratios > self.highest, np.inf, TUNING.caution * excess**2 / 2)


def retune(estimate: Estimate, precision: Precision) -> tuple[Estimate, Precision]:
    """One update of each variance ratio, by Fellner and Schall's rule, and the mode that goes with them."""
    coef = estimate.coef
    dof = precision.dof
    # Outside the joint functions, degrees of freedom are too rough to learn from. They only add inertia.
    squares = np.sum(coef**2, axis=0) * precision.prior / estimate.dispersion
    squares = np.where(precision.curvature.is_exact, squares, dof)
    components = []
    for component, span in estimate.terms:
        if precision.is_exact(span):
            shrunk = slice(span.start + component.basis.n_fixed, span.stop)
            factor = (squares[shrunk].sum() / component.discount + 1e-3) / (dof[shrunk].sum() + 1e-3)
            ratio = min(component.ratio * np.clip(factor, 0.1, 10), 1e9)
            component = replace(component, ratio=ratio)
        components.append(component)
    tuned = replace(estimate, components=tuple(components))
    after = Precision(precision.curvature, tuned.precisions)
    return tuned.with_coef(coef - after.solve((after.prior - precision.prior) * coef)), after
