"""A check on the evidence, by leaving each row out of one term's fit.

The evidence takes the noise to be even. Where it is not, a flexible term gains much from fitting the noisiest
rows one by one, and predicts nothing.
"""

import numpy as np

from dmmi._types import Floats
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.tuning import TUNING
from dmmi.losses import weighted_quantile

_BULK = 0.99
_CLEAR = 3.0  # standard errors


def undo_overfits(search: Backfit) -> None:
    """Make the curves that fail the check plainer, and ban the interactions that fail."""
    for _ in range(3):
        doubted = [c for c in search.active if not c.is_checked and (c.may_bend or _is_removable(search, c))]
        search.prepare(doubted)
        are_sound = search.runtime.run([(_check, search, candidate) for candidate in doubted])
        if all(are_sound):
            return
        for candidate, is_sound in zip(doubted, are_sound, strict=True):
            if not (is_sound or candidate.is_main):
                search.remove(candidate)
                search.banned.add(candidate.features)
        search.settle(search.active)


def _is_removable(search: Backfit, candidate: Candidate) -> bool:
    """A surface holds two main effects too, which must not go with it."""
    return not candidate.is_main and candidate.features not in (
        *search.settings.keep,
        *search.settings.surfaces,
    )


def _check(search: Backfit, candidate: Candidate) -> bool:
    """Whether the term is sound. A curve that is not loses its kernel, and all that are more flexible."""
    prior, fit = candidate.prior, candidate.component
    assert prior
    assert fit
    candidate.is_checked = True
    priors = candidate.priors
    if candidate.is_main and prior not in priors[1:]:
        return True
    gains = search.left_out_gains(candidate, prior, fit)
    if not candidate.is_main:
        return _is_borne_out(gains, fit.dof, search.sample.repeats)
    plainer = priors[: priors.index(prior)]
    smooth = [other for other in plainer if other.basis.shape == "smooth" != prior.basis.shape]
    sums = search.residual_sums(candidate)
    is_line_best = candidate.is_line_best
    for rivals in filter(None, [priors[:1], smooth]):
        rival = search.choose(candidate, sums, search.expectations(), rivals)
        candidate.is_line_best = is_line_best
        if not _is_borne_out(
            gains - search.left_out_gains(candidate, *rival), fit.dof, search.sample.repeats
        ):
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
