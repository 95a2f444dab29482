"""From the additive estimators' parameters to settings, refusing what cannot hold."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from dmmi._parameters import check_flag, check_integer, is_number, refuse
from dmmi._types import Floats, Ints
from dmmi.additive._cyclic import Cyclic, cycle_of
from dmmi.additive._settings import Features, Settings
from dmmi.additive._tariffs import Bins, cuts_of, fixed_effects, is_list, with_special_values
from dmmi.data.table import Feature, Table
from dmmi.losses import Loss
from dmmi.terms import Cycle, Term

_FEATURE_SHAPES = ("linear", "smooth", "levels")
_MOST_ORDERED_LEVELS = 500
_BY_FEATURE = {
    "shapes": "their shapes",
    "monotone": "1 or -1",
    "special_values": "lists of values",
    "fixed": "dicts of their levels' effects",
}


def _is_mapping(value: Any) -> bool:
    return isinstance(value, Mapping) or (hasattr(value, "items") and hasattr(value, "index"))


def check_parameters(estimator: Any) -> None:
    """All that can be checked before any data is read."""
    check_integer("order", estimator.order, high=3)
    check_integer("max_terms", estimator.max_terms, also=[None])
    check_flag("extrapolate", estimator.extrapolate)
    for name in ("terms", "exclude", "keep"):
        terms = getattr(estimator, name)
        if terms is not None and (isinstance(terms, str | Mapping) or not hasattr(terms, "__len__")):
            raise refuse(name, terms, "a list of features and tuples of features", [None])
    if estimator.terms is not None and len(estimator.terms) == 0:
        raise refuse("terms", estimator.terms, "a list of at least one term", [None])
    for name, expected in _BY_FEATURE.items():
        if not (getattr(estimator, name) is None or _is_mapping(getattr(estimator, name))):
            raise refuse(name, getattr(estimator, name), f"a dict from features to {expected}", [None])
    for key, shape in _items(estimator.shapes):
        if not (
            isinstance(shape, Bins | Cyclic)
            or (isinstance(shape, str) and shape in (*_FEATURE_SHAPES, "surface"))
        ):
            expected = "dmmi.Bins(cuts) or dmmi.Cyclic(period)"
            raise refuse(f"The shape of {key!r}", shape, expected, [*_FEATURE_SHAPES, "surface"])
    for key, direction in _items(estimator.monotone):
        if not (is_number(direction) and direction in (1, -1, 0)):
            raise refuse(f"The direction of {key!r} in monotone", direction, "1 or -1")
    for key, values in _items(estimator.special_values):
        if not (is_list(values) and hasattr(values, "__len__")):
            raise refuse(f"The special values of {key!r}", values, "a list, such as [-1, -9]")
    for key, effects in _items(estimator.fixed):
        if not (_is_mapping(effects) and len(effects) > 1 and all(is_number(e) for _, e in effects.items())):
            expected = "a dict from two or more levels to finite numbers, which hold relative to each other"
            raise refuse(f"The fixed effects of {key!r}", effects, expected)


def _items(mapping: Any) -> list[tuple[Any, Any]]:
    return [] if mapping is None else list(mapping.items())


def features_of(estimator: Any, table: Table) -> tuple[Feature, ...]:
    return with_special_values(table, _items(estimator.special_values))


def settings_of(estimator: Any, table: Table, loss: Loss) -> Settings:
    shapes, cycles, surfaces = _shapes(estimator.shapes, table)
    bins = {
        (position := table.find_term(key, "shapes")[0]): cuts_of(shape, table, position)
        for key, shape in _items(estimator.shapes)
        if isinstance(shape, Bins)
    }
    monotone = _directions(estimator.monotone, table, shapes, loss)
    fixed = _fixed(estimator.fixed, table, shapes, bins, monotone, loss)
    held = tuple(term.features for term in fixed)
    for (position,) in held:
        shapes[position] = "bins" if position in bins else "levels"
    terms, exclude, keep = (
        _terms(getattr(estimator, name), table, name) for name in ("terms", "exclude", "keep")
    )
    for name, wanted in [("keep", keep), ("shapes", surfaces), ("fixed", held)]:
        if both := sorted(set(wanted) & set(exclude)):
            raise ValueError(f"The term {_name(both[0], table)} is in both {name} and exclude.")
    in_surface = {(position,) for surface in surfaces for position in surface}
    if both := sorted(in_surface.intersection(keep)):
        raise ValueError(f"keep names {_name(both[0], table)}, which is part of a surface. Keep the pair.")
    if both := sorted(in_surface.intersection(held)):
        raise ValueError(f"fixed names {_name(both[0], table)}, which is part of a surface. Drop either.")
    # An unshrunk interaction means something only beside its main effects and pairs.
    keep = tuple(sorted(_with_lower_terms(keep + held) - in_surface - set(exclude)))
    if estimator.max_terms is not None and len(keep) > estimator.max_terms:
        raise ValueError(
            f"keep asks for {len(keep)} terms, which is more than max_terms={estimator.max_terms}."
        )
    for name, term in [*(("keep", term) for term in keep), *(("shapes", term) for term in surfaces)]:
        for feature in (table.features[position] for position in term):
            if feature.low == feature.high and not (0 < feature.missing < 1 or feature.special):
                raise ValueError(f"{name} names {feature.label!r}, which is the same in every row.")
    allowed = None if estimator.terms is None else tuple(sorted(_with_lower_terms(terms)))
    return Settings(
        loss=loss,
        order=int(estimator.order) if allowed is None else max(map(len, allowed)),
        shapes=tuple(shapes),
        cycles=tuple(cycles),
        monotone=monotone,
        terms=allowed,
        exclude=exclude,
        keep=keep,
        surfaces=surfaces,
        max_terms=None if estimator.max_terms is None else int(estimator.max_terms),
        learns_link=getattr(estimator, "link", None) == "learned",
        extrapolate=bool(estimator.extrapolate),
        bins=bins,
        fixed=fixed,
    )


def _name(term: Features, table: Table) -> str:
    return " × ".join(repr(table.labels[position]) for position in term)


def _terms(terms: Any, table: Table, parameter: str) -> tuple[Features, ...]:
    found = () if terms is None else table.find_terms(terms, parameter)
    if long := [term for term in found if len(term) > 3]:
        raise ValueError(f"A term has at most 3 features, but {parameter} names {_name(long[0], table)}.")
    return found


def _with_lower_terms(terms: tuple[Features, ...]) -> set[Features]:
    return {part for term in terms for size in (1, 2, 3) for part in combinations(term, size)}


def _shapes(given: Any, table: Table) -> tuple[list[str], list[Cycle | None], tuple[Features, ...]]:
    shapes, surfaces = ["auto"] * len(table.features), set()
    cycles: list[Cycle | None] = [None] * len(shapes)
    for key, shape in _items(given):
        term = tuple(sorted(table.find_term(key, "shapes")))
        if (shape == "surface") != (len(term) == 2) or len(term) > 2:
            raise ValueError(
                f'shapes gives {key!r} the shape {shape!r}. A pair, and only a pair, is a "surface".'
            )
        feature = table.features[term[0]]
        if shape == "surface":
            surfaces.add(term)
        elif feature.special and (shape == "levels" or isinstance(shape, Cyclic)):
            raise ValueError(
                f"{feature.label!r} cannot have both special values and the shape {shape!r}. Replace them "
                "with NaN, or drop either."
            )
        elif isinstance(shape, Bins):
            shapes[term[0]] = "bins"
        elif isinstance(shape, Cyclic):
            shapes[term[0]], cycles[term[0]] = "cyclic", cycle_of(shape, feature)
        elif feature.kind == "levels" and shape != "levels":
            raise ValueError(f"shapes makes {feature.label!r} {shape}, but its levels have no order.")
        else:
            shapes[term[0]] = shape
    return shapes, cycles, tuple(sorted(surfaces))


def _fixed(
    given: Any, table: Table, shapes: list[str], bins: dict[int, Floats | int], monotone: Ints, loss: Loss
) -> tuple[Term, ...]:
    terms = {}
    for key, effects in _items(given):
        position = table.find_feature(key, "fixed")
        feature = table.features[position]
        if loss.n_outputs > 1:
            raise ValueError(f"fixed needs two classes, whose log odds it holds; y has {loss.n_outputs}.")
        if not (feature.has_levels or feature.kind == "boolean" or shapes[position] in ("levels", "bins")):
            raise ValueError(
                f"fixed names {feature.label!r}, which is a curve. Give it the shape dmmi.Bins(cuts) or "
                '"levels", or put its effect in the offset.'
            )
        if monotone[position]:
            raise ValueError(f"{feature.label!r} cannot be in both fixed and monotone. Drop it from one.")
        axis, values = fixed_effects(table, position, effects, bins.get(position))
        terms[position] = Term((axis,), values)
    return tuple(terms[position] for position in sorted(terms))


def _directions(given: Any, table: Table, shapes: list[str], loss: Loss) -> Ints:
    directions = np.zeros(len(table.features), np.int64)
    for key, direction in _items(given):
        position = table.find_feature(key, "monotone")
        feature, directions[position] = table.features[position], direction
        if direction == 0:
            continue
        if loss.n_outputs > 1:
            raise ValueError(
                f"monotone needs two classes, so that {feature.label!r} can raise the odds of one; "
                f"y has {loss.n_outputs}. If they are grades, pass ordered=True."
            )
        if feature.kind == "levels":
            raise ValueError(
                f"monotone names {feature.label!r}, whose levels have no order. "
                "Make it an ordered categorical."
            )
        if shapes[position] == "cyclic" or (shapes[position] == "levels" and not feature.has_levels):
            raise ValueError(
                f"{feature.label!r} cannot be both monotone and of the shape {shapes[position]!r}."
            )
        if len(feature.levels) > _MOST_ORDERED_LEVELS:
            raise ValueError(
                f"monotone names {feature.label!r}, which has {len(feature.levels):,} levels; the limit is "
                f"{_MOST_ORDERED_LEVELS}. Give it as a number."
            )
    return directions
