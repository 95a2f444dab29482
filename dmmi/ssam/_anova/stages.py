"""The three stages. Each plans a fold's next lasso from what the stage before it found on that fold."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from dmmi._types import Floats
from dmmi.ssam._anova.codes import find_codes
from dmmi.ssam._anova.fold import Fold, Plan, StageFit
from dmmi.ssam._anova.screening import screen_pairs
from dmmi.terms import TermSum

# Of two identical features the first wins, by a margin that rounding cannot overturn.
_TIE_BREAK = 1e-5


def main_effects(fold: Fold, before: None) -> Plan:
    """Stage 1: a term for each feature."""
    terms = _allowed_terms(fold, pairs=[])
    return Plan("main effects", terms, _penalty(fold, terms), find_codes(fold, TermSum(0.0, ())))


def add_pairs(fold: Fold, before: StageFit) -> Plan:
    """Stage 2: all main effects again, and the pairs that were given or that best explain the residual."""
    mains = fold.term_sum(before)
    given = fold.settings.terms
    pairs = _promising_pairs(fold, mains) if given is None else [term for term in given if len(term) == 2]
    terms = _allowed_terms(fold, pairs)
    return Plan("pairs", terms, _penalty(fold, terms), find_codes(fold, mains))


def reweight(fold: Fold, before: StageFit) -> Plan:
    """Stage 3: the terms that are left, with less penalty on strong ones and more on doubtful ones."""
    fitted = fold.term_sum(before)
    importance = fold.importances(fitted)
    terms = tuple(term.features for term, size in zip(fitted.terms, importance, strict=True) if size > 0)
    importance = importance[importance > 0]
    # The importance that noise alone gives a term: about the residual's sd over √rows.
    noise = np.sqrt(2 * before.solution.objective / fold.shared.effective_rows)
    doubt = 1 + (fold.tuning.doubtful * noise / importance) ** 2
    codes = find_codes(fold, fitted) if before.plan.stage == "main effects" else before.plan.codes
    return Plan("reweighting", terms, _penalty(fold, terms) * doubt / np.sqrt(importance), codes)


STAGES: dict[str, Callable[..., Plan]] = {
    "main effects": main_effects,
    "pairs": add_pairs,
    "reweighting": reweight,
}


def _allowed_terms(fold: Fold, pairs: Sequence[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
    """The main effects that the settings allow, and these pairs, less those on a constant feature."""
    allowed = fold.settings.terms or [(feature,) for feature in range(len(fold.knots.main))]
    terms = [*(term for term in allowed if len(term) == 1), *pairs]
    return tuple(term for term in terms if all(map(fold.varies, fold.knots.axes(term))))


def _penalty(fold: Fold, terms: Sequence[tuple[int, ...]]) -> Floats:
    is_pair = np.array([len(term) == 2 for term in terms], dtype=bool)
    lateness = np.array([sum(term) for term in terms]) + is_pair
    return np.where(is_pair, fold.tuning.pair_penalty, 1.0) * (
        1 + _TIE_BREAK * lateness / len(fold.knots.main)
    )


def _promising_pairs(fold: Fold, mains: TermSum) -> Sequence[tuple[int, ...]]:
    """All pairs if they are few; else those that pass the screening, and those of the strongest features."""
    importance = np.zeros(len(fold.knots.main))
    importance[[term.features[0] for term in mains.terms]] = fold.importances(mains)
    ranked = np.argsort(-importance.astype(np.float32), kind="stable").tolist()  # rounded, so that twins tie
    features = [feature for feature in ranked if fold.varies(fold.knots.pair[feature])]
    if math.comb(len(features), 2) <= fold.tuning.screened_pairs:
        return list(itertools.combinations(sorted(features), 2))
    strongest = sorted(
        feature for feature in features[: fold.tuning.always_paired] if importance[feature] > 0
    )
    return sorted({*screen_pairs(fold, mains, features), *itertools.combinations(strongest, 2)})
