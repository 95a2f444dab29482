"""A check on the evidence, by leaving each row out of one term's fit.

The evidence takes the noise to be even. Where it is not, a flexible term gains much from fitting the noisiest
rows one by one, and predicts nothing.
"""

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Candidate
from dmmi.additive.tuning import TUNING
from dmmi.losses import weighted_quantile

_BULK = 0.99
_CLEAR = 3.0  # standard errors


def undo_overfits(fit: Backfit) -> list[Features]:
    """Make the curves that fail the check plainer. Remove the interactions that fail, and return them."""
    removed: list[Features] = []
    for _ in range(3):
        candidates = [b for b in fit.active if not b.is_checked and (b.may_bend or _is_removable(fit, b))]
        fit.prepare(candidates)
        failed = [
            candidate
            for candidate, is_sound in zip(
                candidates, fit.runtime.run([(_check, fit, b) for b in candidates]), strict=True
            )
            if not is_sound
        ]
        if not failed:
            break
        for candidate in failed:
            if len(candidate.features) > 1:
                fit.remove(candidate)
                removed.append(candidate.features)
        fit.settle(fit.active)
    return removed


def _is_removable(fit: Backfit, candidate: Candidate) -> bool:
    """A surface holds two main effects too, which must not go with it."""
    return (
        len(candidate.features) > 1
        and not candidate.is_kept
        and candidate.features not in fit.settings.surfaces
    )


def _check(fit: Backfit, candidate: Candidate) -> bool:
    """Whether the term is sound. A curve that is not loses its kernel, and all that are more flexible."""
    choice, priors = candidate.choice, candidate.priors
    assert choice is not None
    candidate.is_checked = True
    if len(candidate.features) > 1:
        return _is_borne_out(fit.left_out_gains(candidate, choice), choice.dof, fit.sample.repeats)
    if choice.spectrum.prior not in priors[1:]:
        return True
    plainer = priors[: priors.index(choice.spectrum.prior)]
    sums, expected, gains = (
        fit.residual_sums(candidate),
        fit.expectations(),
        fit.left_out_gains(candidate, choice),
    )
    smooth = [prior for prior in plainer if prior.basis.shape == "smooth"] * (
        choice.spectrum.prior.basis.shape != "smooth"
    )
    for rivals in filter(None, [priors[:1], smooth]):
        rival = fit.best_choice(candidate, sums, expected, rivals)
        if not _is_borne_out(gains - fit.left_out_gains(candidate, rival), choice.dof, fit.sample.repeats):
            candidate.beaten.update(priors[len(plainer) :])
            candidate.is_checked = False
            return False
    return True


def _is_borne_out(gains: Floats, dof: float, repeats: Floats) -> bool:
    """Whether the rows' gains add up to something, less any scatter that even noise would not give them."""
    # A clear gain over the bulk of the rows settles it, whatever a few wild ones say.
    limit = weighted_quantile(np.abs(gains) / repeats, repeats, _BULK)
    bulk = np.clip(gains, -limit * repeats, limit * repeats)
    if bulk.sum() > _CLEAR * np.sqrt(np.sum(bulk**2 / repeats)):
        return True
    total = gains.sum()
    scatter = np.sqrt(max(np.sum(gains**2 / repeats) - 4 * (abs(total) + dof), 0.0))
    return bool(total - TUNING.left_out_scatter * scatter > -TUNING.left_out_slack)
