"""Minor terms: main effects that are too weak to pay a charge, judged together under one shared variance.

Many weak effects can explain much that none of them shows alone. They stay if that is a better account of
the rows than a few effects, each with its charge. So a sparse truth still gives a sparse model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dmmi._types import Bools, Floats
from dmmi.additive._settings import Settings
from dmmi.additive.joint.curvature import Precision
from dmmi.additive.joint.estimate import Estimate
from dmmi.additive.prior.charges import Charges, discount_charge
from dmmi.additive.tuning import TUNING

_STRENGTHS = np.exp(np.arange(-4.0, 6.0, 0.125))  # shared variances, over a typical term's squared error


@dataclass(frozen=True)
class Verdict:
    """On the weak main effects together."""

    ratio: float
    """The variance that the minor terms share, over the dispersion. It is 0 if they must go."""
    omitted: float = 0.0
    """What they then add to `Estimate.omitted`."""


def judge_together(estimate: Estimate, precision: Precision, settings: Settings) -> Verdict:
    """The pool is every main effect that is not clear, since the minor ones were chosen for being small."""
    clear = np.log(len(settings.monotone)) + TUNING.clear_evidence
    pool = [
        (c, span)
        for c, span in estimate.terms
        if c.role == "minor" or (c.may_be_minor and c.evidence < clear)
    ]
    # Each coefficient's prior variance at a shared ratio of 1, and as it would be without the minor terms.
    shared, apart = np.zeros((2, len(precision.prior)))
    for component, span in pool:
        shared[span] = component.basis.variances / component.discount
        apart[span] = component.basis.variances * component.ratio * (component.role != "minor")
    likelihood = _Likelihood(estimate, precision, shared > 0)
    strength, squares = likelihood.spectrum(shared)
    if not strength.any():
        return Verdict(0.0)
    ratios = _STRENGTHS * len(pool) * len(estimate.intercept) / strength.sum()
    many = _evidence(ratios[:, None] * strength, squares)
    ratio = float(ratios[many.argmax()])

    few = _evidence(*likelihood.spectrum(apart))
    found = estimate.major
    for component, _ in pool:
        if component.role != "minor":  # it also pays 1 for its fitted variance, as in Akaike's criterion
            charges = Charges(found, settings, among_minor=True)
            # Its noise is as roughly known under either account.
            paid = component.kernel_charge - discount_charge(component.discount)
            few += charges.margin(component.features, -paid - 1)
            found.remove(component.features)
    log_odds = many.max() - max(float(few), 0.0)

    minor = [component for component, _ in pool if component.role == "minor"]
    charge = TUNING.minor_charge + TUNING.minor_slope * np.log(len(minor))
    if len(pool) == len(estimate.components):  # nothing else says that y is more than noise
        charge = max(charge, TUNING.clear_evidence)
    if log_odds > charge + discount_charge(max(component.discount for component, _ in pool)):
        return Verdict(ratio)
    kept = ratio * strength / (1 + ratio * strength)
    size = float(np.sum(kept * (1 + kept * squares)) * np.mean([c.design_effect for c in minor]))
    return Verdict(0.0, float(expit(log_odds)) * size if log_odds > TUNING.minor_charge else 0.0)


def _evidence(informed: Floats, squares: Floats) -> Floats:
    return np.sum(squares * informed / (1 + informed) - np.log1p(informed), axis=-1) / 2


class _Likelihood:
    """What the rows say of some coefficients, all others integrated out: their posterior less its prior."""

    def __init__(self, estimate: Estimate, precision: Precision, among: Bools) -> None:
        joint = precision.curvature.joint
        sizes = [1, *(len(component.basis) for component in estimate.components)]
        discounts = np.repeat([1.0, *(component.discount for component in estimate.components)], sizes)
        coef = estimate.coef / np.sqrt(estimate.dispersion * discounts)
        outputs = len(estimate.intercept)
        block = np.tile(among[joint], outputs)
        self._joint = np.tile(joint, outputs)[block]
        posterior = np.linalg.inv(precision.covariance[np.ix_(block, block)])
        self._information = posterior - np.diag(precision.prior[self._joint])
        self._score = posterior @ coef[:, joint].ravel()[block]
        self._rest = np.setdiff1d(np.flatnonzero(among), joint)
        variances = precision.variances[:, self._rest]
        self._rest_information = np.maximum(1 / variances - precision.prior[self._rest], 1e-12)
        self._rest_squares = (coef[:, self._rest] / variances) ** 2

    def spectrum(self, variances: Floats) -> tuple[Floats, Floats]:
        """Under these prior variances, independent directions: each one's information and squared z-score."""
        used = variances[self._joint] > 0
        root = np.sqrt(variances[self._joint][used])
        strength, vectors = np.linalg.eigh(root[:, None] * self._information[np.ix_(used, used)] * root)
        seen = strength > 1e-9 * strength.max(initial=0.0)
        squares = ((root * self._score[used]) @ vectors[:, seen]) ** 2 / strength[seen]
        return (
            np.append(strength[seen], self._rest_information * variances[self._rest]),
            np.append(squares, self._rest_squares / self._rest_information),
        )
