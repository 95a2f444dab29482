"""What was asked of a fit."""

from dmmi._records import record
from dmmi._types import Ints
from dmmi.losses import Loss
from dmmi.terms import Cycle

Features = tuple[int, ...]
"""A term's features, as ascending positions."""


@record("additive.settings")
class Settings:
    """The estimator's checked parameters, with features given by position."""

    loss: Loss
    order: int
    shapes: tuple[str, ...]
    """For each feature: "auto", "linear", "smooth", "levels" or "cyclic"."""
    cycles: tuple[Cycle | None, ...]
    monotone: Ints
    terms: tuple[Features, ...] | None = None
    exclude: tuple[Features, ...] = ()
    keep: tuple[Features, ...] = ()
    surfaces: tuple[Features, ...] = ()
    max_terms: int | None = None
    extrapolate: bool = False
    random: tuple[int, ...] = ()
    """The column, if any, whose levels are the groups. If it comes after the features, it is hidden."""

    def allows(self, term: Features) -> bool:
        if term in self.keep or term in self.surfaces:
            return True
        if not set(term).isdisjoint(self.random):
            return len(term) == 1
        is_in_surface = len(term) == 1 and any(term[0] in surface for surface in self.surfaces)
        is_listed = len(term) <= self.order if self.terms is None else term in self.terms
        return is_listed and not is_in_surface and term not in self.exclude

    def is_hidden(self, term: Features) -> bool:
        """Whether this is the groups' random intercept, which is no feature's term."""
        return term[0] >= len(self.monotone)
