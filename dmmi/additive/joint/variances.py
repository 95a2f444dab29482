"""The terms' prior variances: what is expected of them, and their update in the joint fit."""

from dataclasses import dataclass, replace

import numpy as np

from dmmi.additive.joint.curvature import Curvature, Precision
from dmmi.additive.joint.estimate import Component, Estimate
from dmmi.additive.tuning import TUNING
from dmmi.losses import Loss


@dataclass(frozen=True)
class RatioPrior:
    """What is expected of log ρ: nothing up to `plausible`, less and less past it, and at most `highest`.

    Its *restraint* is a penalty of ½·caution·excess², for the excess over `plausible`.
    """

    highest: float = np.inf
    plausible: float = np.inf

    def pull(self, log_ratio: float) -> float:
        """The slope of the restraint, in the units of degrees of freedom."""
        return 2 * TUNING.caution * max(log_ratio - self.plausible, 0.0)


def ratio_prior(loss: Loss, dispersion: float, order: int, present: Component | None) -> RatioPrior:
    """For a term of this order, which is in the model as `present`.

    Where events are rare or classes separate, the loss's quadratic holds only near the fit, and can promise
    any gain. So on such a scale a variance starts as plausible, grows by steps, and has a bound.
    """
    is_random = present is not None and present.role == "random"
    plausible = (TUNING.plausible_spread if is_random else TUNING.plausible[order > 1]) / dispersion
    if not loss.may_separate:
        return RatioPrior(np.inf, np.log(plausible))
    reach = max(plausible, TUNING.variance_step * present.ratio if present else 0.0)
    return RatioPrior(np.log(min(reach, TUNING.largest_variance / dispersion)), np.log(plausible))


def with_separation_bounded(estimate: Estimate, curvature: Curvature) -> Estimate | None:
    """A kept term's flat prior gives way to a wide one where the rows set no bound, as on a level of zeros.

    None if they bound every term.
    """
    outputs, size = len(estimate.intercept), len(curvature.joint)
    grams = np.einsum("oioj->oij", curvature.gram.reshape(outputs, size, outputs, size))
    wide = TUNING.wide_variance / estimate.dispersion
    components = list(estimate.components)
    for number, (component, span) in enumerate(estimate.terms):
        variances = component.basis.variances
        is_flat = variances == TUNING.flat_ratio
        rows = curvature.joint_rows(span)
        rows = rows[is_flat[curvature.joint[rows] - span.start]]
        if not len(rows):
            continue
        level = grams[:, rows, :1]
        information = np.linalg.eigvalsh(grams[:, rows[:, None], rows] - level * level.mT / grams[:, :1, :1])
        if information.min() < 1 / wide:
            basis = replace(component.basis, variances=np.where(is_flat, wide / len(rows), variances))
            components[number] = replace(component, basis=basis)
    is_changed = any(new is not old for new, old in zip(components, estimate.components, strict=True))
    return replace(estimate, components=tuple(components)) if is_changed else None


def retune(
    estimate: Estimate, precision: Precision, minor_ratio: float | None = None
) -> tuple[Estimate, Precision]:
    """One update of each variance ratio, by Fellner and Schall's rule, and the mode that goes with them.

    Minor terms take `minor_ratio`, or without it keep theirs.
    """
    coef = estimate.coef
    dof = precision.dof
    # Outside the joint functions, degrees of freedom are too rough to learn from. They only add inertia.
    squares = np.sum(coef**2, axis=0) * precision.prior / estimate.dispersion
    squares = np.where(precision.curvature.is_exact, squares, dof)
    components = []
    for component, span in estimate.terms:
        if component.role == "minor":
            ratio = component.ratio if minor_ratio is None else minor_ratio / component.discount
            component = replace(component, ratio=ratio)
        elif precision.is_exact(span):
            shrunk = slice(span.start + component.basis.n_fixed, span.stop)
            prior = ratio_prior(estimate.loss, estimate.dispersion, len(component.features), component)
            pull = prior.pull(np.log(component.ratio))
            factor = (squares[shrunk].sum() / component.discount + 1e-3) / (dof[shrunk].sum() + pull + 1e-3)
            factor = np.clip(factor, 1 / TUNING.variance_step, TUNING.variance_step)
            ratio = min(component.ratio * factor, np.exp(prior.highest), 1e9)
            component = replace(component, ratio=ratio)
        components.append(component)
    tuned = replace(estimate, components=tuple(components))
    after = Precision(precision.curvature, tuned.precisions)
    return tuned.with_coef(coef - after.solve((after.prior - precision.prior) * coef)), after
