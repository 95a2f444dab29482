"""Finer priors for the terms that strain against theirs: rougher kernels, more knots, and local detail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.prior.basis import Basis
from dmmi.additive.prior.catalogue import Offer, Prior
from dmmi.additive.prior.details import Details, choose_details, possible_details
from dmmi.additive.prior.kernels import LINEAR, ROUGH, SMOOTH
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.spectrum import Spectrum
from dmmi.additive.search.state import Search
from dmmi.additive.tuning import TUNING

_Found = tuple[Details, Floats] | None
"""A curve's details, strongest first, with each one's variance ratio."""


def refine(search: Search, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Replace those of these candidates that need more freedom, and return the new ones."""
    search.prepare(candidates)
    room = TUNING.table_cells - sum(candidate.values.size for candidate in search.active)
    finer = _finer_curves(search, [candidate for candidate in candidates if candidate.is_main])
    for old in candidates:
        if old.prior and not (old.is_main or old.offer.is_finest) and _strains(search, old):
            offer = search.catalogue.finer(old.offer, old.prior.kernel, old.priors)
            growth = len(old.values) * search.axes.layout([offer.axes]).starts[-1] - old.values.size
            if growth <= room:
                finer[old.features] = offer
                room -= growth
    return [
        search.add(finer[c.features]) for c in candidates if finer.get(c.features, c.offer) is not c.offer
    ]


def _finer_curves(search: Search, curves: Sequence[Candidate]) -> dict[Features, Offer]:
    """Curves do not depend on each other here, so the costly steps run on threads."""
    run = search.runtime.run
    details, sharpened, calls = {}, set(), []
    for curve, (resolution, found) in zip(curves, run([(_needs, search, c) for c in curves]), strict=True):
        details[curve.features] = found
        if found is not None and len(knots := search.sharpen(curve, found[0].steps)):
            search.axes.add_knots(curve.features[0], knots)
            sharpened.add(curve.features)
        if resolution > curve.offer.resolution or curve.features in sharpened:
            calls.append((search.catalogue.offer, curve.features, resolution))
    offers = {offer.features: offer for offer in [*(curve.offer for curve in curves), *run(calls)]}
    moved = [search.add(offer) for term, offer in offers.items() if term in sharpened]
    search.prepare(moved)
    for curve, found in zip(moved, run([(_find_details, search, c) for c in moved]), strict=True):
        details[curve.features] = found
    return {term: _with_details(search, offer, details[term]) for term, offer in offers.items()}


def _needs(search: Search, curve: Candidate) -> tuple[int, _Found]:
    """The resolution and the details that a curve should have."""
    strains = _strains(search, curve)
    resolution = curve.offer.resolution + int(strains and not curve.offer.is_finest)
    may_have_details = (strains or curve.is_major) and search.catalogue.may_have_details(curve.features[0])
    return resolution, _find_details(search, curve) if may_have_details else None


def _strains(search: Search, candidate: Candidate) -> bool:
    dof = candidate.component.dof / len(candidate.values) if candidate.component else 0.0
    if not candidate.is_main:
        return dof > TUNING.crowded * max(len(prior.basis) for prior in candidate.offer.priors)
    # A curve also strains if the residual has more structure from knot to knot than noise would.
    mass = candidate.cells.diagonal
    seen = mass > 1e-3 * mass.mean()
    noise = mass[seen] * search.dispersion * search.discount(candidate.features)
    squares = search.residual_sums(candidate)[seen] ** 2 / noise
    return dof > TUNING.curved or squares.sum() - len(squares) > 2.5 * np.sqrt(2.5 * len(squares))


def _with_details(search: Search, offer: Offer, found: _Found) -> Offer:
    """The offer with more priors: its smoother kernels plus the details that they lack."""
    if found is None:
        return offer
    (position,) = offer.features
    knots = search.axes.marginal(position).axis.knots
    search.axes.corners[position] = knots[np.add.outer(found[0].steps, [0, 1]).ravel()]
    plain = [prior for prior in offer.priors if not prior.has_details]
    detailed = [_detailed(prior, *found) for prior in plain if prior.kernel in (LINEAR, SMOOTH, ROUGH)]
    return replace(offer, priors=(*plain, *detailed))


def _detailed(prior: Prior, details: Details, ratios: Floats) -> Prior:
    assert isinstance(prior.basis, Basis)
    basis = prior.basis.with_fixed([details.functions], ratios)
    if basis.shape not in ("cyclic", "rough"):
        basis = replace(basis, shape="steps" if len(details.steps) else "piecewise")
    return Prior(basis, prior.kernel, prior.charge + details.charges.sum(), has_details=True)


def _find_details(search: Search, curve: Candidate) -> _Found:
    """What the curve's smooth kernel lacks."""
    (number,) = curve.offer.axes
    possible = possible_details(search.axes.marginals[number], search.axes.is_on_knots(number))
    if not len(possible.charges):
        return None
    discount = search.discount(curve.features)
    sums = curve.partial_sums(search.residual_sums(curve))
    mass = curve.cells.mass
    # The noise where each detail lies, or a few outliers would pass for one.
    reach = possible.functions.T**2
    noise = discount * np.maximum(
        search.square_sums(curve) @ reach / (mass @ reach + 1e-300), search.dispersion
    )
    shares = mass / mass.sum(axis=1, keepdims=True)
    grams = curve.cells.of_slots() - mass[:, None] * shares[:, :, None]
    centred = sums - shares * sums.sum(axis=1, keepdims=True)
    outputs = list(zip(grams, map(possible.strengths, grams), centred, noise, strict=True))
    prior = next(prior for prior in curve.offer.priors if prior.kernel is SMOOTH)
    assert isinstance(prior.basis, Basis)
    found = None
    for _ in range(3):  # details relieve the kernel, whose lower variance then shows more of them
        spectrum = Spectrum(_detailed(prior, *found), curve.cells) if found else curve.spectrum(prior)
        ratio = spectrum.fit(sums, search.dispersion * discount, RatioPrior()).ratio
        smooth = prior.basis.curves * np.sqrt(prior.basis.prior_variances(ratio))[:, None]
        ratios = np.max([choose_details(possible, smooth, *output) for output in outputs], axis=0)
        if not ratios.any():
            return None
        strongest = np.argsort(-(ratios * (mass[0] @ reach)).astype(np.float32), kind="stable")
        chosen = strongest[: np.count_nonzero(ratios)]
        found = possible.take(chosen), ratios[chosen]
    return found
