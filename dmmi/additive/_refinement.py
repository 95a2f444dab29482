"""Finer priors for the terms that strain against theirs: rougher kernels, more knots, and local detail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmmi._types import Floats
from dmmi.additive._basis import Basis
from dmmi.additive._blocks import Block, Blocks
from dmmi.additive._detail import Details, choose_details, possible_details
from dmmi.additive._evidence import Option, RatioPrior, Spectrum
from dmmi.additive._priors import Candidate, Priors, with_fixed
from dmmi.additive.tuning import TUNING


def refine(fit: Blocks, priors: Priors, blocks: Sequence[Block]) -> list[Block]:
    """Replace those of these blocks that need more freedom, and return the new ones."""
    fit.prepare(blocks)
    finer, room = [], TUNING.table_cells - sum(block.values.size for block in fit.active)
    for block in blocks:
        candidate, strains = block.candidate, _strains(fit, block)
        if not candidate.is_finest and strains:
            kernel = block.choice.spectrum.option.kernel if block.choice else None
            candidate = priors.finer(candidate, kernel, block.options)
            if len(block.features) > 1:
                growth = len(block.values) * fit.axes.layout([candidate.axes]).starts[-1] - block.values.size
                candidate, room = (candidate, room - growth) if growth <= room else (block.candidate, room)
        if (
            (strains or block.choice)
            and len(block.features) == 1
            and priors.may_have_details(block.features[0])
        ):
            candidate = _with_details(fit, priors, block, candidate)
        if candidate is not block.candidate:
            finer.append(candidate)
    return [fit.add(candidate) for candidate in finer]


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


def _with_details(fit: Blocks, priors: Priors, block: Block, candidate: Candidate) -> Candidate:
    """The candidate with more options: its smoother kernels plus the details that they lack."""
    (position,), found = block.features, _find_details(fit, block)
    if found is not None and len(knots := fit.sharpen(block, found[0].steps)):
        fit.axes.add_knots(position, knots)
        block = fit.add(candidate := priors.candidate(block.features, candidate.resolution))
        fit.prepare([block])
        found = _find_details(fit, block)
    if found is None:
        return candidate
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


def _find_details(fit: Blocks, block: Block) -> tuple[Details, Floats] | None:
    """What the block's smooth kernel lacks, strongest first, with each one's variance ratio."""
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
