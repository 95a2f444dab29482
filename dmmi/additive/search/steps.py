"""Choosing the terms on a sample: a joint start, the main effects, and then rounds of interactions."""

from collections.abc import Sequence
from dataclasses import replace

from dmmi.additive._settings import Features
from dmmi.additive.joint.mode import Joint
from dmmi.additive.joint.selection import select_jointly
from dmmi.additive.prior.priors import Priors
from dmmi.additive.rows.observed import in_chunks
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Block, Blocks
from dmmi.additive.search.discounts import Discounts
from dmmi.additive.search.interactions import Screen
from dmmi.additive.search.overfits import undo_overfits
from dmmi.additive.search.refinement import refine
from dmmi.additive.search.start import start_jointly
from dmmi.additive.tuning import TUNING
from dmmi.terms import Term


def search(fit: Backfit, priors: Priors) -> list[Features]:
    """Leaves the chosen terms in `fit`. Returns the interactions that were found only to fit noise."""
    screen = Screen(fit, priors)
    with fit.runtime.progress("Choosing terms", 1 + TUNING.rounds) as bar:
        _fit_main_effects(fit, priors)
        bar.update()
        undo_overfits(fit)
        _settle_jointly(fit)
        if fit.settings.order > 1:
            _share_curves(fit, priors)
            for _ in range(TUNING.rounds):
                if fit.is_saturated or not _add_interactions(fit, priors, screen):
                    break
                bar.update()
            if any(len(block.features) > 1 for block in fit.active):
                refine(fit, priors, mains(fit))
            fit.settle(list(fit.blocks.values()))
        undo_overfits(fit)
    return screen.banned


def mains(fit: Blocks) -> list[Block]:
    return [block for block in fit.blocks.values() if len(block.features) == 1]


def _fit_main_effects(fit: Backfit, priors: Priors) -> None:
    """Surfaces and kept interactions join them."""
    settings, varying = fit.settings, fit.axes.varying
    terms = [(position,) for position in varying if settings.allows((position,))]
    terms.sort(key=lambda term: term != settings.random)
    blocks = [
        fit.add(candidate) for candidate in fit.runtime.run([(priors.candidate, term) for term in terms])
    ]
    fit.is_lenient = not priors.is_wide
    start_jointly(fit, priors, blocks)
    for term in dict.fromkeys([*settings.surfaces, *settings.keep]):
        if len(term) > 1 and set(term) <= set(varying):
            blocks.append(fit.add(priors.candidate(term)))
    if settings.random:
        fit.settle([fit.blocks[settings.random]])
    if settings.random or fit.sample.test.shape[1]:
        # Measured first on the lines, discounts fall as the fit improves. A close fit would hide them.
        fit.measure_discounts = Discounts(fit, priors)
    fit.settle(blocks)
    finer: Sequence[Block] = blocks
    for _ in range(2):
        if finer := refine(fit, priors, finer):
            fit.settle(list(fit.blocks.values()))


def _settle_jointly(fit: Backfit) -> None:
    """Backfitting is slow among collinear features, and what it leaves would pass for interactions."""
    joint = Joint(in_chunks(fit.sample, fit.runtime), len(fit.sample.y), fit.units, fit.estimate)
    point, _ = select_jointly(joint, fit.estimate, replace(fit.settings, max_terms=None))
    fit.adopt(point.estimate, point.rows)
    fit.is_lenient = False


def _share_curves(fit: Blocks, priors: Priors) -> None:
    """Let interactions follow the shapes of the main effects. Several outputs have no one shape."""
    if len(fit.intercept) == 1:
        curves = [block for block in mains(fit) if block.choice is not None]
        priors.set_curves(
            [Term((fit.axes.marginal(*block.features).axis,), block.values[0]) for block in curves]
        )


def _add_interactions(fit: Backfit, priors: Priors, screen: Screen) -> bool:
    """One round. Returns whether the model changed."""
    before = {block.features for block in fit.active}
    tried = [fit.add(priors.candidate(term)) for term in screen.promising()]
    if tried:
        fit.settle(list(dict.fromkeys([*tried, *fit.blocks.values()])))
    screen.ban(undo_overfits(fit))
    drop_idle_interactions(fit)
    if fit.is_saturated:
        return False
    if finer := refine(fit, priors, [block for block in fit.active if len(block.features) > 1]):
        fit.settle(list(dict.fromkeys([*finer, *fit.active])))
        screen.ban(undo_overfits(fit))
    return bool(finer or {block.features for block in fit.active} - before)


def drop_idle_interactions(fit: Blocks) -> None:
    for block in list(fit.blocks.values()):
        if block.choice is None and len(block.features) > 1 and block.features not in fit.settings.surfaces:
            fit.remove(block)
