"""Which interactions to try next."""

from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from dmmi.additive._settings import Features
from dmmi.additive.prior.basis import Indicators
from dmmi.additive.prior.catalogue import product_basis
from dmmi.additive.prior.kernels import ROUGH, SMOOTH
from dmmi.additive.search.batches import share_between
from dmmi.additive.search.screening import Probes, screening_scores
from dmmi.additive.search.state import Search
from dmmi.additive.tuning import TUNING

_LEADING_PAIRS = 24  # each costs a screening of all features
_NESTED = 0.99
_MOST_CROSSED = 4  # features of many levels, the strongest, whose pairs are tried


class Screen:
    """Proposes interactions. None comes twice."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._tried: set[Features] = set()

    def promising(self) -> list[Features]:
        search = self._search
        settings = search.settings
        strength = {term: np.float32(component.evidence) for term, component in search.components.items()}
        features = [position for position in search.axes.varying if not settings.is_hidden((position,))]
        features = [position for position in features if search.axes.may_have_effect(position).all()]
        features.sort(key=lambda position: -strength.get((position,), 0.0))
        if settings.terms is not None:
            return [term for term in settings.terms if set(term) <= set(features) and self._is_open(term)]
        many = list(filter(search.catalogue.has_many_levels, features))
        features = [position for position in features if position not in many]
        mains: list[Features] = [(position,) for position in features]
        pairs: list[Features] = []
        scores: dict[Features, float] = {}
        if settings.order > 1 and len(features) > 1:
            scores = self._scores(mains, features)
        if settings.order > 2:
            pairs = [term for term in strength if len(term) == 2 and set(term).isdisjoint(many)]
            pairs.sort(key=lambda term: -strength[term])
            # A triple may have no pairs, so those of the strongest features lead too.
            for places in sorted(combinations(range(min(8, len(features))), 2), key=max):
                pairs.append(tuple(sorted(features[place] for place in places)))
            pairs = list(dict.fromkeys(pairs))[:_LEADING_PAIRS]
        if pairs and len(features) > 2:
            scores |= self._scores(pairs, features)
        for position in many if mains else ():
            scores |= self._scores_by_level(position, mains + pairs)
        # Two features of many levels have no few functions on which to be screened, but such pairs are rare.
        for pair in combinations(many[:_MOST_CROSSED], 2):
            scores[tuple(sorted(pair))] = TUNING.beaten
        charges = search.expectations().charges
        margins = {
            term: np.float32(charges.margin(term, score / search.discount(term)))
            for term, score in scores.items()
            if term not in self._tried and self._is_open(term)
        }
        best = [term for term in margins if margins[term] > -TUNING.screening_slack]
        best = sorted(best, key=lambda term: -margins[term])[: TUNING.candidates + len(strength) // 4]
        self._tried.update(best)
        return best

    def _is_open(self, term: Features) -> bool:
        search = self._search
        is_new = term not in search.candidates and term not in search.banned
        return (
            is_new
            and search.settings.allows(term)
            and search.catalogue.has_room(term)
            and self._can_vary(term)
        )

    def _can_vary(self, term: Features) -> bool:
        """A level has no slope in a feature that is the same in all its rows, such as a shop's region."""
        axes = self._search.axes
        places = {position: axes.places[axes.main[position]] for position in term}
        return not any(
            share_between(places[other], places[position].astype(np.int64), axes.sample.repeats) > _NESTED
            for position, other in permutations(term, 2)
            if self._search.catalogue.has_many_levels(position)
        )

    def _scores_by_level(self, position: int, partners: Sequence[Features]) -> dict[Features, float]:
        """Of a slope and a bend for each level. With very many, only the strong partners are tried."""
        search = self._search
        axis = search.axes.marginal(position).axis
        partners = partners[: max(8, TUNING.level_cells // (axis.size * len(search.intercept)))]
        levels = Probes(
            [Indicators((axis,), np.ones(axis.unseen))], [[search.axes.main[position]]], axis.unseen
        )
        right = self._probes(partners, 3)
        (scores,) = screening_scores(levels, right, search.screening_sums(levels, right), search.dispersion)
        return {tuple(sorted((position, *term))): score for term, score in zip(partners, scores, strict=True)}

    def _scores(self, leaders: Sequence[Features], partners: Sequence[int]) -> dict[Features, float]:
        """The best products of a leader and a partner. On a wide table, only strong leaders are tried."""
        search = self._search
        work = TUNING.screening_work / (len(search.axes.sample.y) * len(search.intercept) * len(partners))
        width = int(np.clip(np.sqrt(work / len(leaders)), 2, 8))
        leaders = leaders[: max(32, int(4 * work / width**2))]
        right = self._probes([(position,) for position in partners], width)
        is_same = len(leaders[0]) == 1 and len(leaders) == len(partners)
        left = right if is_same else self._probes(leaders, width * len(leaders[0]))
        scores = screening_scores(left, right, search.screening_sums(left, right), search.dispersion)
        best: dict[Features, float] = {}
        for flat in np.argsort(-scores, axis=None, kind="stable")[
            : 1000 + 4 * len(search.candidates)
        ].tolist():
            leader, partner = leaders[flat // len(partners)], partners[flat % len(partners)]
            if partner not in leader:
                best.setdefault(tuple(sorted((*leader, partner))), scores.flat[flat])
        return best

    def _probes(self, terms: Sequence[Features], width: int) -> Probes:
        axes = self._search.axes
        catalogue = self._search.catalogue
        knots = TUNING.pair_resolutions[0].knots
        is_wide = catalogue.is_wide  # then the main effects' functions save making new ones
        numbers = [[axes.main[j] if is_wide else axes.coarse(j, knots) for j in term] for term in terms]
        bases = []
        for sides in numbers:
            factors = [
                catalogue.factors(side, SMOOTH if is_wide else ROUGH, with_curve=True) for side in sides
            ]
            bases.append(product_basis([axes.marginals[side] for side in sides], factors, width, "rough"))
        return Probes(bases, numbers, width)
