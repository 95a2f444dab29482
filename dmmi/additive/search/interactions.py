"""Which interactions to try next."""

from collections.abc import Sequence

import numpy as np

from dmmi.additive._settings import Features
from dmmi.additive.prior.catalogue import Catalogue, product_basis
from dmmi.additive.search.candidates import Candidates
from dmmi.additive.search.screening import Probes, screening_scores
from dmmi.additive.tuning import TUNING

_LEADING_PAIRS = 24


class Screen:
    """Proposes interactions. One that was tried comes again only if its score has clearly risen."""

    def __init__(self, fit: Candidates, catalogue: Catalogue) -> None:
        self._fit, self._catalogue = fit, catalogue
        self._tried: dict[Features, float] = {}

    def promising(self) -> list[Features]:
        fit, settings, charges = self._fit, self._fit.settings, self._fit.charges()
        strength = {
            term: np.float32(b.choice.score) for term, b in fit.candidates.items() if b.choice is not None
        }
        features = [position for position in fit.axes.varying if position not in settings.random]
        features.sort(key=lambda position: -strength.get((position,), 0.0))
        if settings.terms is not None:
            listed = [
                term for term in settings.terms if set(term) <= set(features) and term not in fit.candidates
            ]
            return [term for term in listed if settings.allows(term) and term not in self._tried]
        scores: dict[Features, float] = {}
        if settings.order > 1 and len(features) > 1:
            scores = self._scores([(position,) for position in features], features)
        if settings.order > 2 and len(features) > 2:
            pairs = sorted((term for term in strength if len(term) == 2), key=lambda term: -strength[term])
            pairs += [
                (a, b) for n, b in enumerate(features[:8]) for a in features[:n]
            ]  # a triple may have no pairs
            scores |= self._scores(
                list(dict.fromkeys(tuple(sorted(p)) for p in pairs))[:_LEADING_PAIRS], features
            )
        margins = {
            term: np.float32(score / fit.discount(term) - charges(term))
            for term, score in scores.items()
            if term not in fit.candidates and settings.allows(term) and score > self._tried.get(term, -np.inf)
        }
        best = sorted(
            (term for term in margins if margins[term] > -TUNING.screening_slack), key=lambda t: -margins[t]
        )
        best = best[: TUNING.candidates + len(strength) // 4]
        self._tried |= {term: 1.3 * scores[term] + 1 for term in best}
        return best

    @property
    def banned(self) -> list[Features]:
        return [term for term, score in self._tried.items() if score == np.inf]

    def ban(self, terms: Sequence[Features]) -> None:
        self._tried |= dict.fromkeys(terms, np.inf)

    def _scores(self, leaders: Sequence[Features], partners: Sequence[int]) -> dict[Features, float]:
        """The best products of a leader and a partner. On a wide table, only strong leaders are tried."""
        fit = self._fit
        work = TUNING.screening_work / (len(fit.axes.sample.y) * len(fit.intercept) * len(partners))
        width = int(np.clip(np.sqrt(work / len(leaders)), 2, 8))
        leaders = leaders[: max(32, int(4 * work / width**2))]
        right = self._probes([(position,) for position in partners], width)
        is_same = len(leaders[0]) == 1 and len(leaders) == len(partners)
        left = right if is_same else self._probes(leaders, width * len(leaders[0]))
        scores = screening_scores(left, right, fit.screening_sums(left, right), fit.dispersion)
        best: dict[Features, float] = {}
        for flat in np.argsort(-scores, axis=None, kind="stable")[: 1000 + 4 * len(fit.candidates)].tolist():
            leader, partner = leaders[flat // len(partners)], partners[flat % len(partners)]
            if partner not in leader:
                best.setdefault(tuple(sorted((*leader, partner))), scores.flat[flat])
        return best

    def _probes(self, terms: Sequence[Features], width: int) -> Probes:
        axes, knots = self._fit.axes, TUNING.pair_resolutions[0].knots
        is_wide = self._catalogue.is_wide  # then the main effects' own functions save making new ones
        numbers = [[axes.main[j] if is_wide else axes.coarse(j, knots) for j in term] for term in terms]
        bases = []
        for own in numbers:
            factors = [
                self._catalogue.factors(number, "smooth" if is_wide else "rough", own_shape=True)
                for number in own
            ]
            bases.append(product_basis([axes.marginals[number] for number in own], factors, width, "rough"))
        return Probes(bases, numbers, width)
