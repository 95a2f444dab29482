"""Finer priors for the terms that strain against theirs: rougher kernels, more knots, and local detail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._settings import Features
from dmmi.additive.joint.variances import RatioPrior
from dmmi.additive.prior.basis import Basis
from dmmi.additive.prior.details import Details, choose_details, possible_details
from dmmi.additive.prior.priors import Candidate, Option, Priors, with_fixed
from dmmi.additive.search.candidates import Block, Blocks
from dmmi.additive.search.spectrum import Spectrum
from dmmi.additive.tuning import TUNING

_Found = tuple[Details, Floats] | None
"""A curve's details, strongest first, with each one's variance ratio."""


def refine(fit: Blocks, priors: Priors, blocks: Sequence[Block]) -> list[Block]:
    """Replace those of these blocks that need more freedom, and return the new ones."""
    fit.prepare(blocks)
    room = TUNING.table_cells - sum(block.values.size for block in fit.active)
    finer = _finer_curves(fit, priors, [block for block in blocks if len(block.features) == 1])
    for block in blocks:
        if len(block.features) > 1 and not block.candidate.is_finest and _strains(fit, block):
            kernel = block.choice.spectrum.option.kernel if block.choice else None
            candidate = priors.finer(block.candidate, kernel, block.options)
            growth = len(block.values) * fit.axes.layout([candidate.axes]).starts[-1] - block.values.size
            if growth <= room:
                finer[block.features], room = candidate, room - growth
    return [
        fit.add(finer[block.features])
        for block in blocks
        if finer.get(block.features, block.candidate) is not block.candidate
    ]


def _finer_curves(fit: Blocks, priors: Priors, blocks: Sequence[Block]) -> dict[Features, Candidate]:
    """Curves do not depend on each other here, so the costly steps run on threads."""
    needs = dict(zip(blocks, fit.runtime.run([(_needs, fit, priors, b) for b in blocks]), strict=True))
    details, sharpened = {}, set()
    for block, (_, found) in needs.items():
        details[block.features] = found
        if found is not None and len(knots := fit.sharpen(block, found[0].steps)):
            fit.axes.add_knots(block.features[0], knots)
            sharpened.add(block.features)
    calls = [
        (priors.candidate, block.features, resolution)
        for block, (resolution, _) in needs.items()
        if resolution > block.candidate.resolution or block.features in sharpened
    ]
    candidates = {block.features: block.candidate for block in blocks}
    candidates |= {candidate.features: candidate for candidate in fit.runtime.run(calls)}
    moved = [fit.add(candidate) for features, candidate in candidates.items() if features in sharpened]
    fit.prepare(moved)
    for block, found in zip(moved, fit.runtime.run([(_find_details, fit, b) for b in moved]), strict=True):
        details[block.features] = found
    return {features: _with_details(fit, own, details[features]) for features, own in candidates.items()}


def _needs(fit: Blocks, priors: Priors, block: Block) -> tuple[int, _Found]:
    """The resolution and the details that a curve should have."""
    strains, candidate = _strains(fit, block), block.candidate
    may_have_details = (strains or block.choice) and priors.may_have_details(block.features[0])
    return (
        candidate.resolution + int(strains and not candidate.is_finest),
        _find_details(fit, block) if may_have_details else None,
    )


def _strains(fit: Blocks, block: Block) -> bool:
    dof = 0.0 if block.choice is None else block.choice.dof / len(block.values)
    if len(block.features) > 1:
        return dof > TUNING.crowded * max(len(option.basis) for option in block.candidate.options)
    # A curve also strains if the residual has more structure from knot to knot than noise would.
    mass = block.cells.diagonal
    seen = mass > 1e-3 * mass.mean()
    squares = fit.residual_sums(block)[seen] ** 2 / (
        mass[seen] * fit.dispersion * fit.discount(block.features)
    )
    return dof > TUNING.curved or squares.sum() - len(squares) > 2.5 * np.sqrt(2.5 * len(squares))


def _with_details(fit: Blocks, candidate: Candidate, found: _Found) -> Candidate:
    """The candidate with more options: its smoother kernels plus the details that they lack."""
    if found is None:
        return candidate
    (position,) = candidate.features
    knots = fit.axes.marginal(position).axis.knots
    fit.axes.corners[position] = knots[np.add.outer(found[0].steps, [0, 1]).ravel()]
    plain = [option for option in candidate.options if not option.has_details]
    return replace(
        candidate,
        options=(
            *plain,
            *(
                _detailed(option, *found)
                for option in plain
                if option.kernel in ("linear", "smooth", "rough")
            ),
        ),
    )


def _detailed(option: Option, details: Details, ratios: Floats) -> Option:
    assert isinstance(option.basis, Basis)
    basis = with_fixed(option.basis, [details.functions], np.arange(len(ratios))[None], ratios)
    shape = (
        basis.shape if basis.shape in ("cyclic", "rough") else "steps" if len(details.steps) else "piecewise"
    )
    return Option(
        replace(basis, shape=shape), option.kernel, option.charge + details.charges.sum(), has_details=True
    )


def _find_details(fit: Blocks, block: Block) -> _Found:
    """What the block's smooth kernel lacks."""
    (number,) = block.candidate.axes
    possible = possible_details(fit.axes.marginals[number], fit.axes.is_on_knots(number))
    if not len(possible.charges):
        return None
    discount, sums = fit.discount(block.features), block.partial_sums(fit.residual_sums(block))
    # The noise where each detail lies, or a few outliers would pass for one.
    reach = possible.functions.T**2
    noise = discount * np.maximum(
        fit.square_sums(block) @ reach / (block.cells.mass @ reach + 1e-300), fit.dispersion
    )
    mass, shares = block.cells.mass, block.cells.mass / block.cells.mass.sum(axis=1, keepdims=True)
    grams = block.cells.of_functions(np.eye(mass.shape[1])) - mass[:, None] * shares[:, :, None]
    centred = sums - shares * sums.sum(axis=1, keepdims=True)
    option = next(option for option in block.candidate.options if option.kernel == "smooth")
    spectrum, basis = block.spectrum(option), option.basis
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
        chosen = np.argsort(-(ratios * (block.cells.mass[0] @ reach)).astype(np.float32), kind="stable")[
            : np.count_nonzero(ratios)
        ]
        if attempt < 2:
            spectrum = Spectrum(_detailed(option, possible.take(chosen), ratios[chosen]), block.cells)
    return possible.take(chosen), ratios[chosen]
