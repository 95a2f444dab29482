"""Whether a term stays: the one rule that the search and the joint fit both apply."""

from collections import Counter
from collections.abc import Collection
from math import comb, inf, log

from dmmi.additive._settings import Features, Settings
from dmmi.additive.tuning import TUNING


class Charges:
    """What a term must gain to be in a model that has the `active` terms: the log odds against it.

    They are learned from how many like it are in the model. Terms are alike if they have the same order,
    and the same number of features with a main effect.
    """

    def __init__(self, active: Collection[Features], settings: Settings, among_minor: bool = False) -> None:
        """`among_minor` says that the model has minor terms, which are not among the `active` ones."""
        self._least = (
            TUNING.least_charge if not among_minor else (TUNING.major_charge, *TUNING.least_charge[1:])
        )
        self._settings = settings
        self._active = {term for term in active if not settings.is_hidden(term)}
        self._mains = {term[0] for term in self._active if len(term) == 1}.union(*settings.surfaces)
        self._found = Counter(map(self._kind, self._active))
        self._listed = None if settings.terms is None else Counter(map(self._kind, settings.terms))

    def margin(self, term: Features, evidence: float) -> float:
        """By how much this log evidence passes the term's charge. The term stays if that is positive."""
        return evidence - self._charge(term) if self._settings.role(term) == "ordinary" else inf

    def _kind(self, term: Features) -> tuple[int, int]:
        return len(term), len(self._mains.intersection(term)) if len(term) > 1 else 0

    def _possible(self, order: int, with_main: int) -> int:
        n_features = len(self._settings.monotone)
        if self._listed is not None:
            return self._listed[order, with_main]
        if order == 1:
            return n_features
        without_main = max(0, n_features - len(self._mains))
        return comb(len(self._mains), with_main) * comb(without_main, order - with_main)

    def _charge(self, term: Features) -> float:
        kind = self._kind(term)
        others = self._found[kind] - (term in self._active)
        log_odds = log(max(self._possible(*kind) - others, 1) / (others + TUNING.prior_count))
        return max(log_odds, self._least[len(term) - 1])


def discount_charge(discount: float) -> float:
    """What a term pays because the noise that its rows share is only roughly known."""
    return TUNING.discount_charge * (1 - 1 / discount)
