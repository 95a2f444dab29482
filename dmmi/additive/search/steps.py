"""Choosing the terms on a sample: a joint start, the main effects, and then rounds of interactions."""

from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from dmmi.additive.joint.mode import Joint, Point
from dmmi.additive.joint.selection import select_jointly
from dmmi.additive.rows.observed import in_chunks
from dmmi.additive.rows.problem import Problem
from dmmi.additive.search.backfit import Backfit
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.interactions import Screen
from dmmi.additive.search.link import with_link
from dmmi.additive.search.overfits import undo_overfits
from dmmi.additive.search.refinement import refine
from dmmi.additive.search.ridge import start_with_lines
from dmmi.additive.tuning import TUNING
from dmmi.losses import SplineLinked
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


def add_link(search: Backfit, bar: tqdm) -> None:
    """If the link bends, the terms are chosen again under it.

    It comes after the interactions. On the main effects alone, it would bend to imitate them.
    """
    point = _link_for(search, search.everything, TUNING.link_steps[0]) or _link_for_interactions(search)
    if point:
        _adopt_link(search, point)
        search.settle(search.everything)
        search.drop_idle_interactions()
        add_interactions(search, bar)
        if point := _link_for(search, search.everything, TUNING.link_steps[1]):
            _adopt_link(search, point)


def _link_for(search: Backfit, candidates: Sequence[Candidate], n_steps: int) -> Point | None:
    estimate = replace(search.estimate, components=tuple(c.component for c in candidates if c.component))
    joint = Joint(in_chunks(search.sample, search.runtime), len(search.sample.y), search.units, estimate)
    return with_link(joint, estimate, search.sample, n_steps)


def _link_for_interactions(search: Backfit) -> Point | None:
    """On few rows, interactions can hide a bend. A link replaces them if Akaike's criterion prefers it."""
    optional = [c for c in search.active if not c.is_main and search.settings.role(c.features) == "ordinary"]
    optional = [c for c in optional if c.features not in search.settings.surfaces]
    others = [candidate for candidate in search.everything if candidate not in optional]
    if not optional or not (point := _link_for(search, others, TUNING.link_steps[0])):
        return None
    assert isinstance(point.estimate.loss, SplineLinked)
    saved = sum(search.components[c.features].dof for c in optional) - point.estimate.loss.dof
    straight = point.estimate.loss.unlinked.deviance(search.sample.y, search.eta[0])
    return point if point.deviance < search.sample.weight @ straight + 2 * search.dispersion * saved else None


def _adopt_link(search: Backfit, point: Point) -> None:
    search.loss = point.estimate.loss
    search.adopt(point.estimate, point.rows)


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
