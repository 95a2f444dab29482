"""Finding numbers that are codes, such as a subject's: their effect jumps from each value to the next."""

import numpy as np

from dmmi._types import Floats
from dmmi.ssam._anova.fold import Fold
from dmmi.ssam._lasso.basis import BasisChunk
from dmmi.ssam._lasso.placement import RowValues
from dmmi.ssam.tuning import Tuning
from dmmi.terms import Layout, TermSum


def find_codes(fold: Fold, mains: TermSum) -> tuple[int, ...]:
    """The numbers with recurring values whose effect jumps: their main effect plus the mean residual."""
    candidates = [candidate for candidate in fold.knots.main if candidate.recurring]
    if not candidates:
        return ()
    layout = fold.knots.layout((candidate.axis.feature,) for candidate in candidates)
    sums, squares = fold.rows.sum(_residual_sums, fold.residual(mains), layout, fold.number)
    curves = {term.features[0]: term.values for term in mains.terms}
    codes = []
    for candidate, total in zip(candidates, layout.split(sums), strict=True):
        feature = candidate.axis.feature
        weight = fold.mass(candidate)
        seen = np.flatnonzero(weight[: candidate.axis.missing])
        effect = total[seen] / weight[seen] + (curves[feature][seen] if feature in curves else 0)
        noise = squares / weight.sum()
        if _jumps(effect, weight[seen], noise, fold.tuning):
            codes.append(feature)
    return tuple(codes)


def _residual_sums(
    chunk: BasisChunk, residual: RowValues, layout: Layout, fold: int | None
) -> tuple[Floats, float]:
    """The weighted residuals' sum at each slot, and their sum of squares."""
    values = residual(chunk)
    weighted = values * chunk.training_weight(fold)
    return layout.sum_rows(chunk.coordinates, weighted), float(weighted @ values)


def _jumps(effect: Floats, weight: Floats, noise: float, tuning: Tuning) -> bool:
    """Whether neighbouring values' effects differ by more than a curve and noise of this variance explain."""
    if len(effect) <= tuning.wild_jumps + 1:
        return False
    # Scaled by this, a difference between two neighbours has the mean square `noise` if it is only noise.
    precision = 1 / (1 / weight[1:] + 1 / weight[:-1])
    jumps = np.sort(precision * np.diff(effect) ** 2)
    squares = (effect - effect.mean()) ** 2
    if_shuffled = np.mean(precision * (squares[1:] + squares[:-1]))
    standard_error = noise * np.sqrt(3 / len(effect))
    excess = jumps.mean() - noise
    return bool(
        excess > tuning.code_errors * standard_error
        and excess > tuning.code_share * (if_shuffled - noise)
        and jumps[: -tuning.wild_jumps].mean() > noise
    )
