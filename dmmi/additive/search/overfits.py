"""A check of each term's evidence against the noise that its rows really have.

The evidence takes the scatter of a term's score to be the dispersion times its Gram matrix. Where the noise
is uneven or heavy-tailed it is more, and a flexible term gains much from fitting a few rows. Here the scatter
is measured as a sandwich estimator does, from the residuals that a plainer fit leaves. A gain that k rows
carry then counts for at most about k, however far out they lie.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from dmmi._types import Floats
from dmmi.additive.prior.basis import Indicators
from dmmi.additive.search.candidate import Candidate
from dmmi.additive.search.gram import CellGram
from dmmi.additive.search.state import Expectations, Search
from dmmi.additive.tuning import TUNING


@dataclass(frozen=True)
class _Claim:
    """That a candidate's fit is better than a plainer one."""

    candidate: Candidate
    plainer: Floats
    """That fit's values."""
    margin: float
    """By how much the evidence prefers the candidate's fit."""
    charge: float
    """What that margin has paid for the term or for its kernel."""
    loses: int
    """If the claim fails, the candidate's priors are beaten from this one on. With 0 the term is banned."""


def undo_overfits(search: Search) -> bool:
    """Make the curves that fail the check plainer, and ban the terms that fail. Returns whether any did."""
    doubted = [candidate for candidate in search.active if _is_in_doubt(search, candidate)]
    search.prepare(doubted)
    expected = search.expectations()
    claims = [claim for candidate in doubted for claim in _claims(search, candidate, expected)]
    claims.sort(key=lambda claim: -claim.candidate.values.size)  # so that the threads end together
    scatters = search.scatters(
        [(claim.candidate, claim.candidate.values - claim.plainer) for claim in claims]
    )
    holds = search.runtime.run([(_holds, search, *both) for both in zip(claims, scatters, strict=True)])
    for candidate in doubted:
        candidate.checked = candidate.prior
    for claim, is_sound in zip(claims, holds, strict=True):
        if not is_sound and claim.loses:
            claim.candidate.beaten.update(claim.candidate.offer.priors[claim.loses :])
        elif not is_sound:
            search.ban(claim.candidate)
    return not all(holds)


def _is_in_doubt(search: Search, candidate: Candidate) -> bool:
    """A surface holds two main effects too, which must not go with it. A trait's noise is not its rows'."""
    fit = candidate.component
    assert fit
    is_exempt = fit.role == "minor" or isinstance(fit.basis, Indicators)
    is_exempt |= candidate.features in search.settings.surfaces or search.traits.issuperset(
        candidate.features
    )
    return candidate.checked is not candidate.prior and not is_exempt


def _claims(search: Search, candidate: Candidate, expected: Expectations) -> list[_Claim]:
    """A term is set against nothing, a curve against a line too, and a jagged curve against smooth ones."""
    fit = candidate.component
    assert fit
    claims = []
    if fit.role == "ordinary":
        margin = expected.charges.margin(candidate.features, fit.evidence)
        claims.append(
            _Claim(
                candidate,
                np.zeros_like(candidate.values),
                margin,
                fit.evidence - margin + fit.kernel_charge,
                0,
            )
        )
    priors = candidate.offer.priors
    if candidate.may_bend and candidate.prior in priors[1:]:
        place = priors.index(candidate.prior)
        smooth = [prior for prior in priors[:place] if prior.basis.shape == "smooth" != fit.basis.shape]
        sums = search.residual_sums(candidate)
        for rivals in filter(None, [priors[:1], smooth]):
            _, rival = search.choose(candidate, sums, expected, rivals)
            if (margin := fit.evidence - rival.evidence) > TUNING.overfit_slack:
                claims.append(
                    _Claim(candidate, rival.values, margin, fit.kernel_charge - rival.kernel_charge, place)
                )
    return claims


def _holds(search: Search, claim: _Claim, scatter: CellGram) -> bool:
    """The claim's evidence once more, for z-scores of covariance Σ in place of the identity.

    If the prior adds D to that covariance, the log Bayes factor is a gain, ½·zᵀ(Σ⁻¹ − (Σ + D)⁻¹)z, less a
    cost, ½·log(|Σ + D| / |Σ|).
    """
    candidate = claim.candidate
    assert candidate.prior
    assert candidate.component
    sums = candidate.partial_sums(search.residual_sums(candidate)) - candidate.cells.times(claim.plainer)
    dispersion = search.dispersion * search.discount(candidate.features)
    excess = CellGram(scatter.moments / search.dispersion - candidate.cells.moments)
    gain = cost = robust_gain = robust_cost = 0.0
    spectrum = candidate.spectrum(candidate.prior)
    for informed, z, covariance in spectrum.scores(
        candidate.component.ratio, sums / np.sqrt(dispersion), excess
    ):
        fit = float(z**2 @ (informed / (1 + informed)))
        # Even under even noise, a real term's part of the residuals adds to their scatter.
        covariance /= min(
            1 + TUNING.kurtosis * fit * candidate.component.discount / search.n_rows, TUNING.kurtosis
        )
        # Quiet rows earn no credit, since the fit does not weight them up.
        noise, vectors = np.linalg.eigh(covariance)
        noise = np.maximum(noise, 1.0)
        z = z @ vectors
        vectors *= np.sqrt(informed)[:, None]
        root = np.linalg.cholesky(np.diag(noise) + vectors.T @ vectors)
        whitened = solve_triangular(root, z, lower=True, check_finite=False) if len(z) else z
        gain += fit / 2
        cost += np.log1p(informed).sum() / 2
        robust_gain += (z @ (z / noise) - whitened @ whitened).item() / 2
        robust_cost += np.log(root.diagonal()).sum() - np.log(noise).sum() / 2
    if gain <= 0 or cost <= 0:
        return True
    # The margin is a gain in fit, less a charge and the cost of the freedom that the plainer fit lacks.
    share = np.clip((gain - claim.margin - claim.charge) / cost, 0.0, 1.0)
    claimed = claim.margin + claim.charge + share * cost
    return bool(claimed * robust_gain / gain - share * robust_cost - claim.charge > -TUNING.overfit_slack)
