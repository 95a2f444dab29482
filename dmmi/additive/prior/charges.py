"""What a term must gain to be in the model. It is learned from how many like it are."""

from collections import Counter
from collections.abc import Collection
from math import comb, log

from dmmi.additive._settings import Features, Settings
from dmmi.additive.tuning import TUNING


class Charges:
    """Terms are alike if they have the same order, and the same number of features with a main effect."""

    def __init__(self, active: Collection[Features], settings: Settings, is_lenient: bool = False) -> None:
        active = [term for term in active if not settings.is_hidden(term)]
        self._mains = {term[0] for term in active if len(term) == 1}.union(*settings.surfaces)
        self._n_features, self._active = len(settings.monotone), set(active)
        self._is_lenient = is_lenient
        self._found = Counter(map(self._kind, active))
        self._listed = None if settings.terms is None else Counter(map(self._kind, settings.terms))

    def _kind(self, term: Features) -> tuple[int, int]:
        return len(term), len(self._mains.intersection(term)) if len(term) > 1 else 0

    def __call__(self, term: Features) -> float:
        if len(term) == 1 and self._is_lenient:
            return TUNING.lenient_charge
        kind = order, with_main = self._kind(term)
        if self._listed is not None:
            possible = self._listed[kind]
        elif order == 1:
            possible = self._n_features
        else:
            without_main = max(0, self._n_features - len(self._mains))
            possible = comb(len(self._mains), with_main) * comb(without_main, order - with_main)
        others = self._found[kind] - (term in self._active)
        log_odds = log(max(possible - others, 1) / (others + TUNING.prior_count[order - 1]))
        return max(TUNING.charge[order - 1] + log_odds, TUNING.least_charge[order - 1])
