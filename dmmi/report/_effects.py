"""One term's effect with its band, as a labelled Dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dmmi._types import Floats
from dmmi.data import NumberLevels, encode_values
from dmmi.data.names import distinct
from dmmi.report._charts import combinations_of
from dmmi.report._effect_view import EffectView
from dmmi.report._grids import class_coordinate, coordinate, units_attribute
from dmmi.report._names import listing
from dmmi.report._view import Reference, View

if TYPE_CHECKING:
    import xarray as xr

_VARIABLES = ("value", "se", "lower", "upper")


def effect_dataset(
    view: EffectView, term: Any, at: Any, reference: Any, coverage: float, simultaneous: bool
) -> "xr.Dataset":
    import xarray as xr

    part, order = _find_term(view, term)
    features = view.parts[part]
    given = _by_feature(view, order, at, "at")
    axes = {axis.feature: view.points_of(axis) for axis in view.term(part).axes}
    axes |= {feature: _encode(view, feature, values) for feature, values in given.items()}
    rows = combinations_of([axes[feature] for feature in features])
    against = _reference(view, order, reference)
    base = against.rows(features, rows) if against else None
    value, se = view.model.effect(part, rows, base)
    multiplier = view.model.multiplier(coverage)
    if se is None:
        se = np.full_like(value, np.nan)
    elif simultaneous:
        multiplier = view.model.simultaneous_multiplier(coverage, part, rows, base)
    margin = multiplier * se

    classes = class_coordinate(view.schema.classes) if view.target.outputs else {}
    names = distinct((view.names[feature] for feature in features), taken=[*_VARIABLES, *classes])
    dims = dict(zip(features, names, strict=True))
    coords = {dims[j]: coordinate(dims[j], view.scale(j), axes[j]) for j in features}
    shape = [*(len(axes[j]) for j in features), *value.shape[1:]]
    units = units_attribute(view.target.units)
    columns = zip(_VARIABLES, (value, se, value - margin, value + margin), strict=True)
    variables = {name: ([*names, *classes], np.reshape(values, shape), units) for name, values in columns}
    attrs = {"term": view.part_names[part], "scale": view.target.on_link(), "coverage": coverage}
    if against:
        attrs["reference"] = against.text
    if simultaneous:
        attrs["band"] = "simultaneous"
    # A copy, so that editing the result cannot change the model's knots.
    dataset = xr.Dataset(variables, coords | classes, attrs).copy(deep=True)
    single = {dims[feature]: 0 for feature, values in given.items() if np.ndim(values) == 0}
    return dataset.transpose(*(dims[feature] for feature in order), ...).isel(single)


def against_reference(view: View, kind: str, term: Any, reference: Any) -> View:
    """The view in which a term's chart shows the difference from its effect at `reference`."""
    if kind != "term" or not isinstance(view, EffectView):
        raise ValueError('reference is for plot("term", ...) of an AdditiveRegressor or AdditiveClassifier.')
    if term is None:
        raise ValueError('With a reference, name the term too, as in plot("term", "age", reference=40).')
    against = _reference(view, _find_term(view, term)[1], reference)
    return replace(view, options=replace(view.options, reference=against))


def _find_term(view: EffectView, term: Any) -> tuple[int, Sequence[int]]:
    if (found := view.find_part(term)) is not None:
        return found
    labels = tuple(view.schema.labels[feature] for feature in view.schema.find_term(term, "effect()"))
    raise ValueError(
        f"The model has no term {term!r}. To estimate it whatever its evidence, fit with "
        f"keep={[labels[0] if len(labels) == 1 else labels]!r}. Its terms: {listing(view.part_names)}."
    )


def _by_feature(view: EffectView, order: Sequence[int], given: Any, parameter: str) -> dict[int, Any]:
    """An argument's entry for each feature that it speaks of."""
    if given is None:
        return {}
    names = [view.names[feature] for feature in order]
    if isinstance(given, Mapping):
        entries = {view.schema.find_feature(key, parameter): value for key, value in given.items()}
        if others := [view.names[feature] for feature in entries if feature not in order]:
            raise ValueError(f"{parameter} names {others[0]!r}, which is not among the term's {names}.")
        return entries
    if len(order) == 1:
        return {order[0]: given}
    if not (isinstance(given, tuple | list) and len(given) == len(order)):
        raise ValueError(
            f"For a term of several features, {parameter} must be a dict by feature, or have an entry for "
            f"each of {names}; got {given!r}."
        )
    return dict(zip(order, given, strict=True))


def _encode(view: EffectView, feature: int, values: Any) -> Floats:
    if np.ndim(values) == 0 and pd.isna(values):
        return np.array([np.nan])
    encoded = encode_values(view.schema, feature, values)
    scale = view.scale(feature)
    # A number that the model takes as levels has no effect between them.
    if scale.as_levels:
        encoded, is_unknown = NumberLevels.of(scale.centres, scale.feature.kind).restore(encoded)
        if is_unknown.any():
            levels = listing([scale.text(level) for level in scale.centres], "effect()")
            example = scale.text(encoded[is_unknown.argmax()])
            raise ValueError(f"{scale.name!r} has no level {example}. Its levels are {levels}.")
    return encoded


def _reference(view: EffectView, order: Sequence[int], reference: Any) -> Reference | None:
    given = _by_feature(view, order, reference, "reference")
    for feature, value in given.items():
        if np.ndim(value):
            raise ValueError(f"reference must be one value of {view.names[feature]!r}; got {value!r}.")
    values = {feature: _encode(view, feature, value)[0] for feature, value in given.items()}
    text = ", ".join(f"{view.names[feature]} = {value}" for feature, value in given.items())
    return Reference(values, text) if given else None
