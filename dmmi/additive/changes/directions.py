"""Restoring the guarantee of `monotone` after a model's tables have changed."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from dmmi.additive.changes.tables import with_terms
from dmmi.additive.model.fitted import AdditiveModel, Edit
from dmmi.additive.monotone.guarantee import all_knots, held_by_level, is_monotone, nearest_monotone, repaired
from dmmi.terms import Term

_PASSES = 50  # holding an interaction along one feature may break it along another


def broken_features(model: AdditiveModel) -> list[int]:
    directed = np.flatnonzero(model.monotone).tolist()
    return [feature for feature in directed if not is_monotone(model.sums[0].terms, model.monotone, feature)]


def on_all_knots(model: AdditiveModel, features: Iterable[int]) -> AdditiveModel:
    """The same model, whose terms all have the same knots on each of these features."""
    terms = model.sums[0].terms
    knots = {j: all_knots((axis for term in terms for axis in term.axes), j) for j in features}
    for number, term in enumerate(terms):
        axes = [replace(axis, knots=knots.get(axis.feature, axis.knots)) for axis in term.axes]
        if tuple(axis.size for axis in axes) != term.values.shape:
            model = with_terms(model, number, [term.on(axes)])
    return model


def with_interactions_held(model: AdditiveModel) -> tuple[AdditiveModel, list[Edit]]:
    """Wherever interactions outweigh a main effect that has its direction, they give way."""
    start = on_all_knots(model, broken_features(model))
    terms = list(start.sums[0].terms)
    directions = model.monotone
    for _ in range(_PASSES):
        broken = {j for j in np.flatnonzero(directions).tolist() if not is_monotone(terms, directions, j)}
        for number, term in enumerate(terms):
            if len(term.axes) > 1 and broken.intersection(term.features):
                terms[number] = held_by_level(terms, number, start.masses[number], directions)
        if not broken:
            break
    return _adjusted(model, repaired(terms, directions) if broken else terms)


def with_directions_restored(model: AdditiveModel) -> tuple[AdditiveModel, list[Edit]]:
    """Each main effect that has lost its direction becomes the nearest that has it. Then as above."""
    terms = list(model.sums[0].terms)
    for number, term in enumerate(terms):
        if len(term.axes) == 1 and not is_monotone([term], model.monotone, term.features[0]):
            nearest = nearest_monotone(term, model.masses[number], model.monotone)
            (terms[number],) = repaired([nearest], model.monotone)  # for its edge slopes
    model, of_mains = _adjusted(model, terms)
    model, of_interactions = with_interactions_held(model)
    return model, of_mains + of_interactions


def _adjusted(model: AdditiveModel, terms: list[Term]) -> tuple[AdditiveModel, list[Edit]]:
    edits = []
    for number, (old, new) in enumerate(zip(model.sums[0].terms, terms, strict=True)):
        if not (np.array_equal(old.on(new.axes).values, new.values) and old.edge_slopes == new.edge_slopes):
            model = with_terms(model, number, [new])
            edits.append(Edit("adjusted", new.features, "to keep a direction"))
    return model, edits
