"""Finer priors for the terms that strain against theirs: rougher kernels, more knots, and local detail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.prior.basis import Basis
from dmmi.additive.prior.catalogue import Catalogue, Offer, Prior, with_fixed
from dmmi.additive.prior.details import Details, choose_details, possible_details
from dmmi.additive.search.candidates import Candidate, Candidates
from dmmi.additive.search.spectrum import Spectrum
from dmmi.additive.tuning import TUNING

_Found = tuple[Details, Floats] | None
"""A curve's details, strongest first, with each one's variance ratio."""


def refine(fit: Candidates, catalogue: Catalogue, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Replace those of these candidates that need more freedom, and return the new ones."""
    fit.prepare(candidates)
    room = TUNING.table_cells - sum(candidate.values.size for candidate in fit.active)
    finer = _finer_curves(
        fit, catalogue, [candidate for candidate in candidates if len(candidate.features) == 1]
    )
    for candidate in candidates:
        if len(candidate.features) > 1 and not candidate.offer.is_finest and _strains(fit, candidate):
            kernel = candidate.choice.spectrum.prior.kernel if candidate.choice else None
            offer = catalogue.finer(candidate.offer, kernel, candidate.priors)
            growth = len(candidate.values) * fit.axes.layout([offer.axes]).starts[-1] - candidate.values.size
            if growth <= room:
                finer[candidate.features], room = offer, room - growth
    return [
        fit.add(finer[candidate.features])
        for candidate in candidates
        if finer.get(candidate.features, candidate.offer) is not candidate.offer
    ]


def _finer_curves(
    fit: Candidates, catalogue: Catalogue, candidates: Sequence[Candidate]
) -> dict[Features, Offer]:
    """Curves do not depend on each other here, so the costly steps run on threads."""
    needs = dict(
        zip(candidates, fit.runtime.run([(_needs, fit, catalogue, b) for b in candidates]), strict=True)
    )
    details, sharpened = {}, set()
    for candidate, (_, found) in needs.items():
        details[candidate.features] = found
        if found is not None and len(knots := fit.sharpen(candidate, found[0].steps)):
            fit.axes.add_knots(candidate.features[0], knots)
            sharpened.add(candidate.features)
    calls = [
        (catalogue.offer, candidate.features, resolution)
        for candidate, (resolution, _) in needs.items()
        if resolution > candidate.offer.resolution or candidate.features in sharpened
    ]
    offers = {candidate.features: candidate.offer for candidate in candidates}
    offers |= {offer.features: offer for offer in fit.runtime.run(calls)}
    moved = [fit.add(offer) for features, offer in offers.items() if features in sharpened]
    fit.prepare(moved)
    for candidate, found in zip(
        moved, fit.runtime.run([(_find_details, fit, b) for b in moved]), strict=True
    ):
        details[candidate.features] = found
    return {features: _with_details(fit, own, details[features]) for features, own in offers.items()}


def _needs(fit: Candidates, catalogue: Catalogue, candidate: Candidate) -> tuple[int, _Found]:
    """The resolution and the details that a curve should have."""
    strains, offer = _strains(fit, candidate), candidate.offer
    may_have_details = (strains or candidate.choice) and catalogue.may_have_details(candidate.features[0])
    return (
        offer.resolution + int(strains and not offer.is_finest),
        _find_details(fit, candidate) if may_have_details else None,
    )


def _strains(fit: Candidates, candidate: Candidate) -> bool:
    dof = 0.0 if candidate.choice is None else candidate.choice.dof / len(candidate.values)
    if len(candidate.features) > 1:
        return dof > TUNING.crowded * max(len(prior.basis) for prior in candidate.offer.priors)
    # A curve also strains if the residual has more structure from knot to knot than noise would.
    mass = candidate.cells.diagonal
    seen = mass > 1e-3 * mass.mean()
    squares = fit.residual_sums(candidate)[seen] ** 2 / (
        mass[seen] * fit.dispersion * fit.discount(candidate.features)
    )
    return dof > TUNING.curved or squares.sum() - len(squares) > 2.5 * np.sqrt(2.5 * len(squares))


def _with_details(fit: Candidates, offer: Offer, found: _Found) -> Offer:
    """The offer with more priors: its smoother kernels plus the details that they lack."""
    if found is None:
        return offer
    (position,) = offer.features
    knots = fit.axes.marginal(position).axis.knots
    fit.axes.corners[position] = knots[np.add.outer(found[0].steps, [0, 1]).ravel()]
    plain = [prior for prior in offer.priors if not prior.has_details]
    return replace(
        offer,
        priors=(
            *plain,
            *(_detailed(prior, *found) for prior in plain if prior.kernel in ("linear", "smooth", "rough")),
        ),
    )


def _detailed(prior: Prior, details: Details, ratios: Floats) -> Prior:
    assert isinstance(prior.basis, Basis)
    basis = with_fixed(prior.basis, [details.functions], np.arange(len(ratios))[None], ratios)
    shape = (
        basis.shape if basis.shape in ("cyclic", "rough") else "steps" if len(details.steps) else "piecewise"
    )
    return Prior(
        replace(basis, shape=shape), prior.kernel, prior.charge + details.charges.sum(), has_details=True
    )


def _find_details(fit: Candidates, candidate: Candidate) -> _Found:
    """What the candidate's smooth kernel lacks."""
    (number,) = candidate.offer.axes
    possible = possible_details(fit.axes.marginals[number], fit.axes.is_on_knots(number))
    if not len(possible.charges):
        return None
    discount, sums = fit.discount(candidate.features), candidate.partial_sums(fit.residual_sums(candidate))
    # The noise where each detail lies, or a few outliers would pass for one.
    reach = possible.functions.T**2
    noise = discount * np.maximum(
        fit.square_sums(candidate) @ reach / (candidate.cells.mass @ reach + 1e-300), fit.dispersion
    )
    mass, shares = (
        candidate.cells.mass,
        candidate.cells.mass / candidate.cells.mass.sum(axis=1, keepdims=True),
    )
    grams = candidate.cells.of_functions(np.eye(mass.shape[1])) - mass[:, None] * shares[:, :, None]
    centred = sums - shares * sums.sum(axis=1, keepdims=True)
    prior = next(prior for prior in candidate.offer.priors if prior.kernel == "smooth")
    spectrum, basis = candidate.spectrum(prior), prior.basis
    assert isinstance(basis, Basis)
    for attempt in range(3):  # details relieve the kernel, whose lower variance then shows more of them
        ratio = spectrum.choose(sums, fit.dispersion * discount, RatioPrior()).ratio
        smooth = basis.factors[0][basis.index[0]] * np.sqrt(basis.prior_variances(ratio))[:, None]
        ratios = np.max(
            [choose_details(possible, smooth, *own) for own in zip(grams, centred, noise, strict=True)],
            axis=0,
        )
        if not ratios.any():
            return None
        chosen = np.argsort(-(ratios * (candidate.cells.mass[0] @ reach)).astype(np.float32), kind="stable")[
            : np.count_nonzero(ratios)
        ]
        if attempt < 2:
            spectrum = Spectrum(_detailed(prior, possible.take(chosen), ratios[chosen]), candidate.cells)
    return possible.take(chosen), ratios[chosen]
