"""The same model as relativities: every term is zero wherever one of its features is at its base."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dmmi._parameters import refuse
from dmmi._precision import beside_special
from dmmi.data import Schema, encode_values, number_levels
from dmmi.export._recipe import Recipe
from dmmi.terms import Axis, Term, TermSum, discrete_knots, read_along


def find_bases(reference: Any, recipe: Recipe, schema: Schema, histograms: Any) -> dict[int, float]:
    """By feature in use, its encoded base."""
    used = sorted({feature for term in recipe.sums[0].terms for feature in term.features})
    if isinstance(reference, str) and reference == "heaviest":
        return {feature: _heaviest(feature, recipe, schema, histograms) for feature in used}
    if not (reference is None or isinstance(reference, Mapping)):
        raise refuse("reference", reference, "a dict from features to their base values", ["heaviest", None])
    given = {schema.find_feature(key, "reference"): value for key, value in (reference or {}).items()}
    return {
        feature: _encoded(given[feature], feature, recipe, schema) for feature in used if feature in given
    }


def _heaviest(feature: int, recipe: Recipe, schema: Schema, histograms: Any) -> float:
    if not recipe.masses:
        histogram = histograms.of(feature)
        return float(histogram.centres[histogram.shares.argmax()])
    holders = [
        pair for pair in zip(recipe.sums[0].terms, recipe.masses, strict=True) if feature in pair[0].features
    ]
    term, mass = min(holders, key=lambda pair: len(pair[0].axes))
    side = term.features.index(feature)
    axis = term.axes[side]
    along = np.moveaxis(mass, side, 0).reshape(axis.size, -1).sum(axis=1)
    knots = axis.knots
    column = schema.features[feature]
    if axis.cycle and column.kind == "datetime":
        knots = axis.cycle.dates_at(knots, column.mean, bool(column.calendar))
    return float(beside_special(knots, axis.special)[along[: axis.missing].argmax()])


def _encoded(value: Any, feature: int, recipe: Recipe, schema: Schema) -> float:
    label = schema.labels[feature]
    if np.ndim(value):
        raise ValueError(f"reference must give one value of {label!r}; got {value!r}.")
    encoded = np.array([np.nan]) if value is None else encode_values(schema, feature, value)
    if levels := number_levels(schema, discrete_knots(recipe.sums)).get(feature):
        encoded, is_unseen = levels.restore(encoded)
        if is_unseen.any():
            raise ValueError(f"{label!r} has no level {value!r}. Give reference one that to_tables() lists.")
    if np.isinf(encoded[0]):
        raise ValueError(f"reference must give a finite value of {label!r}; got {value!r}.")
    return schema.encoded_gap(feature) if np.isnan(encoded[0]) else float(encoded[0])


def rebased(total: TermSum, bases: Mapping[int, float]) -> TermSum:
    """What a term has at a base moves to the term without that feature, and at last to the intercept."""
    terms = {term.features: term for term in total.terms}
    intercept = total.intercept
    for order in range(max(map(len, terms), default=0), 0, -1):
        for features in [features for features in terms if len(features) == order]:
            term = terms[features]
            term = term.on([_with_knot(axis, bases.get(axis.feature, np.nan)) for axis in term.axes])
            for side in (side for side, feature in enumerate(features) if feature in bases):
                base = np.array([bases[features[side]]])
                if order == 1:
                    moved = term.at(base[None])
                    intercept += float(moved[0])
                else:
                    moved = read_along(term.values, side, term.axes[side].places(base))
                    lower = Term(term.axes[:side] + term.axes[side + 1 :], moved.squeeze(side))
                    terms[lower.features] = _added(terms.get(lower.features), lower)
                term = replace(term, values=term.values - moved)
            terms[features] = term
    return TermSum(intercept, tuple(terms.values()))


def _with_knot(axis: Axis, base: float) -> Axis:
    """So that a curve's table has a row for its base."""
    is_between = not (axis.is_stepped or axis.cycle) and axis.places(np.array([base]))[0] % 1 > 1e-9
    return replace(axis, knots=np.union1d(axis.knots, base)) if is_between else axis


def _added(term: Term | None, other: Term) -> Term:
    if term is None:
        return other
    axes = [
        replace(a, knots=np.union1d(a.knots, b.knots)) for a, b in zip(term.axes, other.axes, strict=True)
    ]
    term = term.on(axes)
    return replace(term, values=term.values + other.on(axes).values)
