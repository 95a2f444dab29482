"""What was asked of a fit."""

from dataclasses import field
from typing import Literal

import numpy as np

from dmmi._records import record
from dmmi._types import Floats, Ints
from dmmi.losses import Loss
from dmmi.terms import Cycle, Term

Features = tuple[int, ...]
"""A term's features, as ascending positions."""

Role = Literal["ordinary", "minor", "kept", "random"]
"""An ordinary term pays its charge, and minor ones pay one together. One that the user keeps, or a grouping's
intercepts, always stays."""


@record("additive.settings")
class Settings:
    """The estimator's checked parameters, with features given by position."""

    loss: Loss
    order: int
    shapes: tuple[str, ...]
    """For each feature: "auto", "linear", "smooth", "levels", "cyclic" or "bins"."""
    cycles: tuple[Cycle | None, ...]
    monotone: Ints
    terms: tuple[Features, ...] | None = None
    exclude: tuple[Features, ...] = ()
    keep: tuple[Features, ...] = ()
    surfaces: tuple[Features, ...] = ()
    max_terms: int | None = None
    extrapolate: bool = False
    learns_link: bool = False
    groupings: tuple[int, ...] = ()
    """The columns whose levels are groups. One that comes after the features is hidden."""
    bins: dict[int, Floats | int] = field(default_factory=dict)
    """By feature: its cuts, or the most ranges. With the latter it is a curve, until its cuts are learned."""
    fixed: tuple[Term, ...] = ()
    """Main effects that hold the user's values, and NaN where they are free."""

    def tied(self, position: int) -> tuple[float, ...]:
        """The knots of the feature's fixed effects."""
        held = (
            term.axes[0].knots[~np.isnan(term.on_knots)] for term in self.fixed if position in term.features
        )
        return tuple(next(held, np.empty(0)).tolist())

    def role(self, term: Features) -> Role:
        if len(term) == 1 and term[0] in self.groupings:
            return "random"
        return "kept" if term in self.keep else "ordinary"

    def allows(self, term: Features) -> bool:
        if term in self.keep or term in self.surfaces:
            return True
        if self.is_hidden(term):
            return len(term) == 1
        is_in_surface = len(term) == 1 and any(term[0] in surface for surface in self.surfaces)
        is_listed = len(term) <= self.order if self.terms is None else term in self.terms
        return is_listed and not is_in_surface and term not in self.exclude

    def is_hidden(self, term: Features) -> bool:
        """Whether this is a grouping's random intercept that is no feature's term."""
        return term[-1] >= len(self.monotone)
