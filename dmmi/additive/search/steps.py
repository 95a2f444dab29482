"""Choosing the terms on a sample: a joint start, the main effects, and then rounds of interactions."""

from dataclasses import replace

from tqdm import tqdm

from dmmi.additive.joint.mode import Joint
from dmmi.additive.joint.selection import select_jointly
from dmmi.additive.rows.observed import in_chunks
from dmmi.additive.rows.problem import Problem
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.interactions import Screen
from dmmi.additive.search.overfits import undo_overfits
from dmmi.additive.search.refinement import refine
from dmmi.additive.search.ridge import start_with_lines
from dmmi.additive.tuning import TUNING
from dmmi.terms import Term


def start(problem: Problem) -> Backfit:
    """A candidate for every main effect, at its part of one ridge regression, and for each kept term."""
    search = Backfit(problem)
    settings = search.settings
    terms = [(position,) for position in search.axes.varying if settings.allows((position,))]
    terms.sort(key=lambda term: settings.role(term) != "random")
    for offer in search.runtime.run([(search.catalogue.offer, term) for term in terms]):
        search.add(offer)
    start_with_lines(search)
    for term in dict.fromkeys([*settings.surfaces, *settings.keep]):
        if len(term) > 1 and set(term) <= set(search.axes.varying):
            search.add(search.catalogue.offer(term))
    return search


def fit_main_effects(search: Backfit) -> None:
    """Surfaces and kept interactions are fitted with them."""
    if search.random:
        search.settle(search.random)
    finer = search.everything
    # Each effect is noise to the others until it is in the model, so at first they get in more easily.
    search.settle(finer, slack=TUNING.slack)
    for _ in range(2):
        if finer := refine(search, finer):
            search.settle(search.everything)
    _check(search)
    # Backfitting is slow among collinear features, and what it leaves would pass for interactions.
    estimate = search.estimate
    rows = in_chunks(search.sample, search.runtime)
    joint = Joint(rows, len(search.sample.y), search.units, estimate)
    point, _ = select_jointly(joint, estimate, replace(search.settings, max_terms=None))
    search.adopt(point.estimate, point.rows)


def add_interactions(search: Backfit, bar: tqdm) -> None:
    if search.settings.order == 1:
        return
    if len(search.intercept) == 1:  # several outputs have no one shape
        mains = [candidate for candidate in search.active if candidate.is_main and candidate.is_major]
        search.catalogue.set_curves(
            [Term((search.axes.marginal(*c.features).axis,), c.values[0]) for c in mains]
        )
    screen = Screen(search)
    for _ in range(TUNING.rounds):
        bar.update()
        if not _try_interactions(search, screen):
            break
    search.settle(search.everything)
    _check(search)


def _check(search: Backfit) -> None:
    for _ in range(TUNING.checks):
        if not undo_overfits(search):
            return
        search.settle(search.active)


def _try_interactions(search: Backfit, screen: Screen) -> bool:
    """One round. Returns whether the model changed."""
    before = set(search.components)
    if tried := [search.add(search.catalogue.offer(term)) for term in screen.promising()]:
        search.settle([*tried, *search.everything])
    _check(search)
    search.drop_idle_interactions()
    if finer := refine(search, [candidate for candidate in search.active if not candidate.is_main]):
        search.settle([*finer, *search.active])
        _check(search)
    return bool(finer or any(len(term) > 1 for term in search.components.keys() - before))
