"""What a model offers to the exports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dmmi._types import Floats
from dmmi.export._pieces import Pieces
from dmmi.losses import Linked, Loss, SplineLinked
from dmmi.terms import TermSum


@dataclass(frozen=True)
class SplineLink:
    """A tensor product of cubic B-splines. Outside its knots it holds its edge value, plus any slopes."""

    knots: Floats
    """(inputs, size + 4), with each end four times."""
    coefficients: Floats
    """`size` along each input."""
    edge_slopes: Floats | None = None
    """(inputs, 2): the slope below an input's first knot, and above its last."""


@dataclass(frozen=True)
class Recipe:
    """How a model predicts from encoded rows, in this order: sums, spline, bounds, any offset, link."""

    sums: tuple[TermSum, ...]
    """With the same terms on the same axes. One, or one for each of three or more classes or each index."""
    link: str = "identity"
    """As `Loss.link`."""
    bounds: tuple[float, float] | None = None
    """The range onto which the value is projected, on the link's scale."""
    spline: SplineLink | None = None
    """Joins the sums, which are then indices, into one value."""
    masses: tuple[Floats, ...] = ()
    """If they are known: for each term, the share of the training weight on each of its values."""
    fixed: Mapping[int, tuple[float, ...]] = field(default_factory=dict)
    """By feature, the knots whose effects the user fixed."""
    thresholds: tuple[float, ...] = ()
    """Of ordered classes: the log odds of each or a lower one are its threshold less the value."""
    pieces: Pieces | None = None
    """The link, if it was learned."""

    @staticmethod
    def of_loss(sums: tuple[TermSum, ...], loss: Loss, **more: Any) -> "Recipe":
        bounds = loss.bounds
        if bounds and isinstance(loss, Linked):
            low, high = loss.link_of(np.array(bounds)).tolist()
            bounds = low, high
        pieces = Pieces.of(loss.spline) if isinstance(loss, SplineLinked) else None
        return Recipe(sums, loss.link, bounds, thresholds=loss.thresholds, pieces=pieces, **more)
