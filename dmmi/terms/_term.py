"""A term, and a sum of terms. X is encoded: in the user's units, with levels as codes and NaN for a gap."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from dmmi._precision import without_special
from dmmi._records import record
from dmmi._types import Floats
from dmmi.terms._axis import Axes, Axis, number_axes
from dmmi.terms._layout import Layout


@record("term")
class Term:
    """A function of a few features: a table of values, read by linear interpolation along each axis."""

    axes: tuple[Axis, ...]
    values: Floats
    """Of shape `[axis.size for axis in axes]`."""
    edge_slopes: tuple[float, float] | None = None
    """For a curve that goes on straight past its knots: its slope below the first, and above the last."""

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(axis.feature for axis in self.axes)

    @property
    def on_knots(self) -> Floats:
        """The values without the slots for missing, special and unseen values."""
        return self.values[tuple(slice(axis.missing) for axis in self.axes)]

    def at(self, columns: Floats) -> Floats:
        """The term at rows that hold only its own features, in its order."""
        axes = tuple(replace(axis, feature=column) for column, axis in enumerate(self.axes))
        return TermSum(0.0, (replace(self, axes=axes),)).total(columns)

    def times(self, factor: float) -> "Term":
        slopes = self.edge_slopes and (factor * self.edge_slopes[0], factor * self.edge_slopes[1])
        return replace(self, values=factor * self.values, edge_slopes=slopes)

    def on(self, axes: Sequence[Axis]) -> "Term":
        """The same term on axes that have all its knots, and perhaps more."""
        values = self.values
        for side, (old, new) in enumerate(zip(self.axes, axes, strict=True)):
            values = read_along(values, side, np.r_[old.knot_places(new.knots), old.missing : old.size])
        return replace(self, axes=tuple(axes), values=values)

    def past_edges(self, x: Floats) -> Floats:
        """What `edge_slopes` add to a curve's table at these values."""
        knots = self.axes[0].knots
        x = without_special(x, self.axes[0].special)
        below, above = self.edge_slopes or (0.0, 0.0)
        return below * np.fmin(x - knots[0], 0.0) + above * np.fmax(x - knots[-1], 0.0)


@record("term-sum")
class TermSum:
    intercept: float
    terms: tuple[Term, ...]

    @cached_property
    def _flat(self) -> tuple[Axes, Layout, Floats]:
        axes, terms = number_axes([term.axes for term in self.terms])
        values = np.concatenate([np.empty(0), *(term.values.ravel() for term in self.terms)])
        return Axes(axes), Layout(terms, [axis.size for axis in axes]), values

    def each(self, X: Floats) -> Floats:
        """(rows, terms)."""
        axes, layout, values = self._flat
        parts = layout.each(axes.places(X), values)
        for part, term in zip(parts, self.terms, strict=True):
            if term.edge_slopes:
                part += term.past_edges(X[:, term.features[0]])
        return parts.T

    def total(self, X: Floats) -> Floats:
        """The intercept plus the terms."""
        axes, layout, values = self._flat
        total = layout.total(axes.places(X), values)
        for term in self.terms:
            if term.edge_slopes:
                total += term.past_edges(X[:, term.features[0]])
        return total + self.intercept


def read_along(values: Floats, side: int, places: Floats) -> Floats:
    """A table interpolated along one side. Whole places give their values exactly."""
    below, above = (values.take(end(places).astype(np.intp), side) for end in (np.floor, np.ceil))
    return below + (places % 1).reshape(-1, *[1] * (values.ndim - side - 1)) * (above - below)


def discrete_knots(sums: Sequence[TermSum]) -> dict[int, Floats]:
    """By feature, every knot of its discrete axes."""
    knots: dict[int, Floats] = {}
    for axis in (axis for total in sums[:1] for term in total.terms for axis in term.axes if axis.discrete):
        knots[axis.feature] = np.union1d(knots.get(axis.feature, axis.knots), axis.knots)
    return knots


def share_among_features(
    terms: Sequence[tuple[int, ...]], importances: Floats, varies: Sequence[bool]
) -> Floats:
    """Each term's importance split evenly among its features that vary, scaled to sum to 1."""
    shares = np.zeros(len(varies))
    for term, importance in zip(terms, importances, strict=True):
        members = [feature for feature in term if varies[feature]]
        shares[members] += importance / (importances.max() or 1.0) / max(len(members), 1)
    return shares / (shares.sum() or 1.0)
