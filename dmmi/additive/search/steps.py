"""Choosing the terms on a sample: a joint start, the main effects, and then rounds of interactions."""

from collections.abc import Sequence
from dataclasses import replace

from dmmi.additive._settings import Features
from dmmi.additive.joint.mode import Joint
from dmmi.additive.joint.selection import select_jointly
from dmmi.additive.prior.catalogue import Catalogue
from dmmi.additive.rows.observed import in_chunks
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidates import Candidate, Candidates
from dmmi.additive.search.discounts import Discounts
from dmmi.additive.search.interactions import Screen
from dmmi.additive.search.overfits import undo_overfits
from dmmi.additive.search.refinement import refine
from dmmi.additive.search.start import start_jointly
from dmmi.additive.tuning import TUNING
from dmmi.terms import Term


def search(fit: Backfit, catalogue: Catalogue) -> list[Features]:
    """Leaves the chosen terms in `fit`. Returns the interactions that were found only to fit noise."""
    screen = Screen(fit, catalogue)
    with fit.runtime.progress("Choosing terms", 1 + TUNING.rounds) as bar:
        _fit_main_effects(fit, catalogue)
        bar.update()
        undo_overfits(fit)
        _settle_jointly(fit)
        if fit.settings.order > 1:
            _share_curves(fit, catalogue)
            for _ in range(TUNING.rounds):
                if fit.is_saturated or not _add_interactions(fit, catalogue, screen):
                    break
                bar.update()
            if any(len(candidate.features) > 1 for candidate in fit.active):
                refine(fit, catalogue, mains(fit))
            fit.settle(list(fit.candidates.values()))
        undo_overfits(fit)
    return screen.banned


def mains(fit: Candidates) -> list[Candidate]:
    return [candidate for candidate in fit.candidates.values() if len(candidate.features) == 1]


def _fit_main_effects(fit: Backfit, catalogue: Catalogue) -> None:
    """Surfaces and kept interactions join them."""
    settings, varying = fit.settings, fit.axes.varying
    terms = [(position,) for position in varying if settings.allows((position,))]
    terms.sort(key=lambda term: term != settings.random)
    candidates = [fit.add(offer) for offer in fit.runtime.run([(catalogue.offer, term) for term in terms])]
    fit.is_lenient = not catalogue.is_wide
    start_jointly(fit, catalogue, candidates)
    for term in dict.fromkeys([*settings.surfaces, *settings.keep]):
        if len(term) > 1 and set(term) <= set(varying):
            candidates.append(fit.add(catalogue.offer(term)))
    if settings.random:
        fit.settle([fit.candidates[settings.random]])
    if settings.random or fit.sample.test.shape[1]:
        # Measured first on the lines, discounts fall as the fit improves. A close fit would hide them.
        fit.measure_discounts = Discounts(fit, catalogue)
    fit.settle(candidates)
    finer: Sequence[Candidate] = candidates
    for _ in range(2):
        if finer := refine(fit, catalogue, finer):
            fit.settle(list(fit.candidates.values()))


def _settle_jointly(fit: Backfit) -> None:
    """Backfitting is slow among collinear features, and what it leaves would pass for interactions."""
    joint = Joint(in_chunks(fit.sample, fit.runtime), len(fit.sample.y), fit.units, fit.estimate)
    point, _ = select_jointly(joint, fit.estimate, replace(fit.settings, max_terms=None))
    fit.adopt(point.estimate, point.rows)
    fit.is_lenient = False


def _share_curves(fit: Candidates, catalogue: Catalogue) -> None:
    """Let interactions follow the shapes of the main effects. Several outputs have no one shape."""
    if len(fit.intercept) == 1:
        curves = [candidate for candidate in mains(fit) if candidate.choice is not None]
        catalogue.set_curves(
            [
                Term((fit.axes.marginal(*candidate.features).axis,), candidate.values[0])
                for candidate in curves
            ]
        )


def _add_interactions(fit: Backfit, catalogue: Catalogue, screen: Screen) -> bool:
    """One round. Returns whether the model changed."""
    before = {candidate.features for candidate in fit.active}
    tried = [fit.add(catalogue.offer(term)) for term in screen.promising()]
    if tried:
        fit.settle(list(dict.fromkeys([*tried, *fit.candidates.values()])))
    screen.ban(undo_overfits(fit))
    drop_idle_interactions(fit)
    if fit.is_saturated:
        return False
    if finer := refine(
        fit, catalogue, [candidate for candidate in fit.active if len(candidate.features) > 1]
    ):
        fit.settle(list(dict.fromkeys([*finer, *fit.active])))
        screen.ban(undo_overfits(fit))
    return bool(finer or {candidate.features for candidate in fit.active} - before)


def drop_idle_interactions(fit: Candidates) -> None:
    for candidate in list(fit.candidates.values()):
        if (
            candidate.choice is None
            and len(candidate.features) > 1
            and candidate.features not in fit.settings.surfaces
        ):
            fit.remove(candidate)
