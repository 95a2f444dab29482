"""A check on the evidence, by leaving each row out of one term's fit.

The evidence takes the noise to be even. Where it is not, a flexible term gains much from fitting the noisiest
rows one by one, and predicts nothing.
"""

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Block
from dmmi.additive.tuning import TUNING
from dmmi.losses import weighted_quantile

_BULK = 0.99
_CLEAR = 3.0  # standard errors


def undo_overfits(fit: Backfit) -> list[Features]:
    """Make the curves that fail the check plainer. Remove the interactions that fail, and return them."""
    removed: list[Features] = []
    for _ in range(3):
        blocks = [b for b in fit.active if not b.is_checked and (b.may_bend or _is_removable(fit, b))]
        fit.prepare(blocks)
        failed = [
            block
            for block, is_sound in zip(
                blocks, fit.runtime.run([(_check, fit, b) for b in blocks]), strict=True
            )
            if not is_sound
        ]
        if not failed:
            break
        for block in failed:
            if len(block.features) > 1:
                fit.remove(block)
                removed.append(block.features)
        fit.settle(fit.active)
    return removed


def _is_removable(fit: Backfit, block: Block) -> bool:
    """A surface holds two main effects too, which must not go with it."""
    return len(block.features) > 1 and not block.is_kept and block.features not in fit.settings.surfaces


def _check(fit: Backfit, block: Block) -> bool:
    """Whether the term is sound. A curve that is not loses its kernel, and all that are more flexible."""
    choice, options = block.choice, block.options
    assert choice is not None
    block.is_checked = True
    if len(block.features) > 1:
        return _is_borne_out(fit.left_out_gains(block, choice), choice.dof, fit.sample.repeats)
    if choice.spectrum.option not in options[1:]:
        return True
    plainer = options[: options.index(choice.spectrum.option)]
    sums, expected, gains = fit.residual_sums(block), fit.expectations(), fit.left_out_gains(block, choice)
    smooth = [option for option in plainer if option.basis.shape == "smooth"] * (
        choice.spectrum.option.basis.shape != "smooth"
    )
    for rivals in filter(None, [options[:1], smooth]):
        rival = fit.best_choice(block, sums, expected, rivals)
        if not _is_borne_out(gains - fit.left_out_gains(block, rival), choice.dof, fit.sample.repeats):
            block.beaten.update(options[len(plainer) :])
            block.is_checked = False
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
