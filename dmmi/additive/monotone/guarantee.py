"""The guarantee that a sum of terms moves one way with a feature, whatever the other features are.

Between two neighbours among all the feature's knots, each term has a *least rise*: its smallest change in the
feature's direction, over every slot of its other axes. The guarantee holds if the least rises sum to zero or
more, and the main effect never falls by itself. A missing or special value, or a level with no knot, has no
place in the feature's order, and is free.

`directions` holds 1, -1 or 0 for each feature.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from dmmi._types import Floats, Ints
from dmmi.terms import Axis, Term, read_functions

_ROUNDING = 1e-13  # of the terms' largest values


def is_monotone(terms: Sequence[Term], directions: Ints, feature: int) -> bool:
    """Whether the guarantee holds for this feature, to rounding. It does for one with no direction."""
    direction = int(directions[feature])
    holders = [terms[number] for number in _holding(terms, feature)]
    if not direction or not holders:
        return True
    if any(direction * slope < 0 for slope in holders[0].edge_slopes or ()):
        return False
    size = sum(np.abs(term.values).max() for term in holders)
    return bool(np.all(_deficits(holders, feature, direction) <= _ROUNDING * size))


def repaired(terms: Sequence[Term], directions: Ints) -> list[Term]:
    """The terms, with whatever the guarantee lacks added to each feature's main effect.

    A feature with no main effect has it added to its first term. The term that is changed gains any of the
    feature's knots that it lacks, and keeps its mean over them.
    """
    terms = list(terms)
    for feature in np.flatnonzero(directions).tolist():
        if numbers := _holding(terms, feature):
            holders = [terms[number] for number in numbers]
            terms[numbers[0]] = _repaired_first(holders, feature, int(directions[feature]))
    return terms


def held_by_level(terms: Sequence[Term], number: int, mass: Floats, directions: Ints) -> Term:
    """An interaction in which no level of its other features falls by more than the other terms rise.

    Each level that does is projected by isotonic regression, under the weight `mass` of the term's cells.
    """
    term = terms[number]
    for side, axis in enumerate(term.axes):
        if not (direction := int(directions[axis.feature])):
            continue
        others = [terms[n] for n in _holding(terms, axis.feature) if n != number]
        knots = all_knots((each for holder in (term, *others) for each in holder.axes), axis.feature)
        slopes = sum(least_rises(other, axis.feature, direction, knots) for other in others) / np.diff(knots)
        interval = (axis.knots.searchsorted(knots[:-1], side="right") - 1).clip(0, axis.missing - 2)
        least = np.full(axis.missing - 1, np.inf)
        np.minimum.at(least, interval, np.maximum(slopes, 0.0))
        room = np.r_[0.0, np.cumsum(least * np.diff(axis.knots))]
        values = term.values.copy()
        profiles, weights = (np.moveaxis(table, side, -1)[..., : axis.missing] for table in (values, mass))
        rising = direction * profiles + room
        for cell in map(tuple, np.argwhere((np.diff(rising) < 0).any(axis=-1))):
            weight = weights[cell] + 1e-3 * (weights[cell].mean() or 1.0)
            profiles[cell] = direction * (isotonic_regression(rising[cell], weights=weight).x - room)
        term = replace(term, values=values)
    return term


def nearest_monotone(term: Term, mass: Floats, directions: Ints) -> Term:
    """A main effect's projection onto its direction, under the weight `mass`. Any other term as it is."""
    direction = directions[term.features[0]]
    if len(term.axes) > 1 or not direction:
        return term
    knots = slice(term.axes[0].missing)
    values = term.values.copy()
    values[knots] = isotonic_regression(values[knots], weights=mass[knots] + 1e-9, increasing=direction > 0).x
    return replace(term, values=values)


def all_knots(axes: Iterable[Axis], feature: int) -> Floats:
    """Every knot that these axes have on a feature."""
    return np.unique(np.concatenate([axis.knots for axis in axes if axis.feature == feature]))


def _holding(terms: Sequence[Term], feature: int) -> list[int]:
    """The numbers of the terms that hold a feature, with its main effect first."""
    numbers = [number for number, term in enumerate(terms) if feature in term.features]
    return sorted(numbers, key=lambda number: len(terms[number].axes) > 1)


def _deficits(holders: Sequence[Term], feature: int, direction: int) -> Floats:
    """How much more the first term must rise on each interval between the feature's knots."""
    knots = all_knots((axis for term in holders for axis in term.axes), feature)
    least = [least_rises(term, feature, direction, knots) for term in holders]
    deficits = np.maximum(-np.sum(least, axis=0), 0.0)
    return np.maximum(deficits, -least[0]) if len(holders[0].axes) == 1 else deficits


def least_rises(term: Term, feature: int, direction: int, knots: Floats) -> Floats:
    """On each interval between these knots."""
    return np.min(direction * np.diff(_profiles(term, feature, knots)), axis=0)


def _profiles(term: Term, feature: int, knots: Floats) -> Floats:
    """(cells of the other axes, knots): the term along one feature."""
    side = term.features.index(feature)
    axis = term.axes[side]
    table = np.moveaxis(term.values, side, -1).reshape(-1, axis.size)
    profiles = read_functions(np.array(table, np.float64, order="C"), axis.knot_places(knots))
    return profiles + term.past_edges(knots) if term.edge_slopes else profiles


def _repaired_first(holders: Sequence[Term], feature: int, direction: int) -> Term:
    term = holders[0]
    if term.edge_slopes:
        below, above = (slope if direction * slope > 0 else 0.0 for slope in term.edge_slopes)
        term = replace(term, edge_slopes=(below, above))
    deficits = _deficits([term, *holders[1:]], feature, direction)
    if not deficits.any():
        return term

    knots = all_knots((axis for each in holders for axis in each.axes), feature)
    lift = np.r_[0.0, np.cumsum(deficits)]
    profiles = _profiles(term, feature, knots) + direction * (lift - lift.mean())
    if len(term.axes) == 1:  # rounding must not leave a dip in a flat stretch
        profiles = direction * np.maximum.accumulate(direction * profiles, axis=1)

    side = term.features.index(feature)
    free = np.moveaxis(term.values, side, -1)[..., term.axes[side].missing :]
    values = np.concatenate([profiles.reshape(*free.shape[:-1], -1), free], axis=-1)
    axes = tuple(replace(axis, knots=knots) if axis.feature == feature else axis for axis in term.axes)
    return replace(term, axes=axes, values=np.ascontiguousarray(np.moveaxis(values, -1, side)))
